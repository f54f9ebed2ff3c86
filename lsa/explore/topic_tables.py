"""Topics per document, and their prevalence by category or over time."""

import logging
import math
import os
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
lazy import pandas as pd

from lsa.api.index import Index, get_reader
from lsa.errors import InputError
from lsa.explore.arguments import check_topic_count, select_documents
from lsa.explore.topics import Topic, find_topics
from lsa.explore.training_sample import TrainingSample
from lsa.index.fields import Where
from lsa.index.index_reader import IndexReader
from lsa.validation import check_choice

logger = logging.getLogger(__name__)

_PERIOD_DAYS = {"day": 1, "week": 7, "month": 30, "quarter": 91, "year": 365}
# Automatic bins are the finest that give at most one bin per this many documents, within limits.
_DOCUMENTS_PER_BIN, _MIN_BINS, _MAX_BINS = 50, 12, 40


@dataclass(frozen=True, eq=False)
class TopicWeights:
    """`weights[i, t - 1]` is the weight of topic t in document `ids[i]`.

    A row sums to 1, with its maximum at the document's main topic. It is 0 if there is none.
    """

    topics: list[Topic]
    ids: list[str]
    weights: np.ndarray

    def to_pandas(self) -> Any:
        """Return a DataFrame indexed by id, with a column for each topic number."""
        return _build_frame(self.weights, self.ids, "id")


@dataclass(frozen=True, eq=False)
class TopicTable:
    """`counts[i, t - 1]` documents have main topic t and `values[i]` as their `field`.

    Attributes:
        values: categories by descending size, or numbers, ranges or periods in ascending order.
        positions: the number or first date of each value; None for categories.
    """

    topics: list[Topic]
    field: str
    values: list[str]
    positions: list[Any] | None
    counts: np.ndarray

    @property
    def shares(self) -> np.ndarray:
        """`counts`, with each row scaled to sum to 1."""
        return self.counts / self.counts.sum(axis=1, keepdims=True)

    def to_pandas(self) -> Any:
        """Return `shares` as a DataFrame indexed by value, with a column for each topic number."""
        return _build_frame(self.shares, self.values, self.field)


def compute_topic_weights(
    index: Index, n_topics: int | None = None, *, where: Where = None
) -> TopicWeights:
    """Return each document's weights of the topics that `topics` gives for these arguments."""
    reader = get_reader(index)
    check_topic_count(reader, n_topics)
    mask = select_documents(reader, where)
    topics, classifier = find_topics(TrainingSample(reader, mask), n_topics)
    indices = np.flatnonzero(mask)
    ids = reader.documents.ids.take(indices).tolist()
    return TopicWeights(topics, ids, classifier.compute_weights(reader, indices))


def tabulate_topics(
    index: Index,
    by: str,
    n_topics: int | None = None,
    *,
    period: str | None = None,
    where: Where = None,
) -> TopicTable:
    """Count the documents of each topic for each value of a field.

    Args:
        by: A field, or "directory". Dates are grouped into periods, and many numbers into ranges.
        n_topics, where: As for `topics`.
        period: "day", "week", "month", "quarter" or "year". Default: selected from the dates.
    """
    reader = get_reader(index)
    check_topic_count(reader, n_topics)
    if period is not None:
        check_choice("period", period, _PERIOD_DAYS)
    mask = select_documents(reader, where)
    indices = np.flatnonzero(mask)
    values = np.array(_read_values(reader, by), object)[indices].tolist()
    bin_by_value, is_ordered = _bin_values(Counter(values), period, by)
    topics, classifier = find_topics(TrainingSample(reader, mask), n_topics)
    labels = classifier.predict_documents(reader, indices)

    bins = sorted(set(bin_by_value.values()))
    row_by_bin = {each: row for row, each in enumerate(bins)}
    row_by_value = {value: row_by_bin[each] for value, each in bin_by_value.items()}
    rows = np.array([row_by_value.get(value, -1) for value in values])
    is_counted = (rows >= 0) & (labels >= 0)
    if not is_counted.any():
        raise InputError(f'No selected document has both a topic and a value of "{by}".')
    if missing_count := np.count_nonzero(rows < 0):
        logger.warning('Documents without a valid "%s" are left out: %d.', by, missing_count)
    cells = rows[is_counted] * len(topics) + labels[is_counted]
    counts = np.bincount(cells, minlength=len(bins) * len(topics)).reshape(len(bins), -1)
    order = np.flatnonzero(counts.any(axis=1))
    positions, names = zip(*(bins[row] for row in order), strict=True)
    return TopicTable(
        topics, by, list(names), list(positions) if is_ordered else None, counts[order]
    )


def _read_values(reader: IndexReader, field: str) -> list[Any]:
    if field != "directory" or field in reader.fields.types:
        return reader.fields.get_values(field)
    directories = [os.path.dirname(path) for path in reader.documents.paths.tolist()]
    root = os.path.commonpath([*filter(None, directories)] or [""])
    names = [os.path.relpath(each, root) if each else None for each in directories]
    return np.repeat(np.array(names, object), np.diff(reader.documents.path_documents)).tolist()


def _bin_values(
    counts: Counter[Any], period: str | None, field: str
) -> tuple[dict[Any, tuple[Any, str]], bool]:
    """Map each valid value to its bin's (sort key, name), and say whether the bins are ordered.

    If most values are dates, or most are numbers, the others (such as "n/a") are invalid.
    """
    del counts[None]
    max_bins = min(max(counts.total() // _DOCUMENTS_PER_BIN, _MIN_BINS), _MAX_BINS)
    dates = {value: _convert_to_date(value) for value in counts if isinstance(value, date)}
    if 2 * sum(counts[value] for value in dates) > counts.total():
        span = (max(dates.values()) - min(dates.values())).days
        fitting = (name for name, days in _PERIOD_DAYS.items() if span < max_bins * days)
        period = period or next(fitting, "year")
        return {value: _get_period(day, period) for value, day in dates.items()}, True
    if period is not None:
        raise InputError(f'`period` applies to dates, and "{field}" is not a date field.')
    numbers = [value for value in counts if type(value) in (int, float) and math.isfinite(value)]
    if 2 * sum(counts[value] for value in numbers) <= counts.total():
        return {value: (-count, str(value)) for value, count in counts.items()}, False
    is_integer = all(isinstance(value, int) for value in numbers)
    if len(numbers) <= (_MAX_BINS if is_integer else max_bins):
        return {value: (value, str(value)) for value in numbers}, True
    min_width = max(numbers) / max_bins - min(numbers) / max_bins
    power = 10.0 ** math.floor(math.log10(min_width))
    width = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= min_width)
    starts = {value: math.floor(round(value / width, 9)) * width for value in numbers}
    return {v: (s, f"{s:.12g} to <{s + width:.12g}") for v, s in starts.items()}, True


def _convert_to_date(value: date) -> date:
    """Return the calendar date, in UTC if `value` has a time zone, as `where` compares it."""
    if not isinstance(value, datetime):
        return value
    return (value.astimezone(UTC) if value.tzinfo else value).date()


def _get_period(day: date, period: str) -> tuple[date, str]:
    """Return the first date and the name of the period that contains `day`."""
    match period:
        case "year":
            return date(day.year, 1, 1), str(day.year)
        case "quarter":
            quarter = (day.month - 1) // 3
            return date(day.year, 3 * quarter + 1, 1), f"{day.year}-Q{quarter + 1}"
        case "month":
            return day.replace(day=1), day.isoformat()[:7]
        case "week":
            return day - timedelta(day.weekday()), day.strftime("%G-W%V")
    return day, day.isoformat()


def _build_frame(values: np.ndarray, row_labels: list[str], row_name: str) -> Any:
    columns = pd.RangeIndex(1, values.shape[1] + 1, name="topic")
    return pd.DataFrame(values, pd.Index(row_labels, name=row_name), columns)
