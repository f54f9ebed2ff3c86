"""Detect totals, subtotals and other statistics of a table's own rows, by their arithmetic.

A label such as "Total" or "Mean" selects the statistic to verify. An unlabeled row is a total if
it equals the sum of a run of rows in too many digits for chance.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lsa.tables.cell_types import CellType, classify_cell
from lsa.tables.table import clear_name, convert_to_mask
from lsa.tabular.cells import ParsedBatch

_PROBE_COLUMNS, _LABEL_COLUMNS, _TAIL_ROWS = 8, 3, 12
# Later rows are kept only if they are candidates; the rows between those are summed into one.
_MAX_UNMERGED_ROWS, _MAX_ROWS = 20_000, 200_000
_MAX_NESTING = 4
_MAX_SUM_ERROR = 5e-3  # Relative; caps the allowance for rounding.
_MIN_LOG_ODDS = 5.0  # Against a chance match, after correcting for the number of runs tried.
_MAX_FAILED_CHECKS = 25  # Then a label is taken for a category level, as "Average" can be.

_TOTAL = (
    r".*\b(?:(?:sub)?totals?|totale|totaal|sum|summe|summa|zwischensumme|gesamt\w*|итого)\b.*"
    r"|.*(?:合计|合計|小計).*|.* (?:result|ergebnis)|all|overall"
)
_MEAN = r"(?:.* )?(?:averages?|avg|means?|mittelwert)"
# Label pattern -> the functions that may have produced the row.
_STATISTICS: dict[str, list[Any]] = {
    _TOTAL: [np.sum],
    _MEAN: [np.mean],
    "(?:.* )?median": [np.median],
    r"s\.?d|std|(?:.* )?st(?:d|andard)?\.? ?dev(?:iation)?|standardabweichung": [
        np.std,
        partial(np.std, ddof=1),
    ],
    "var(?:iance)?": [np.var, partial(np.var, ddof=1)],
    "(?:.* )?min(?:imum)?": [np.min],
    "(?:.* )?max(?:imum)?": [np.max],
    "(?:.* )?count|n": [len],
    r"sem?|std\.? ?err(?:or)?|cv|rsd|range|iqr|mode|q[13]|\d\d?%|skew(?:ness)?|kurt(?:osis)?": [],
}
_LABEL_PATTERN = rf"(?i)^\s*(?:{'|'.join(_STATISTICS)})[:.\s]*$"
_MISLEADING_LABEL = re.compile(r"(?i)(grand |sub)?(totals?|sum|averages?|means?|median)[:.]?")
_REMARK = re.compile(r"(?i)(source|note|quelle|generated|exported|printed)s?\b.|[#*©`]|\(?\d+ rows")


class SummaryRows(NamedTuple):
    """Labels by line number."""

    excluded: dict[int, str]
    unverified: dict[int, str]  # Labeled as a total or an average that their values are not.


class _Rows(NamedTuple):
    values: np.ndarray  # (n_rows, n_probe_columns), NaN where missing.
    counts: np.ndarray  # The number of table rows that each row sums.
    lines: np.ndarray
    labels: np.ndarray  # A statistic's label; "" if the label cell is blank; otherwise None.


class SummaryRowDetector:
    """Collects a few numeric columns and the labels of each batch, in bounded memory."""

    def __init__(self, has_decimal_comma: bool = False) -> None:
        self._has_decimal_comma = has_decimal_comma
        self._probes: list[int] = []
        self._parts: list[_Rows] = []
        self._row_count = 0
        self._tail: list[tuple[int, pl.DataFrame]] = []

    def add_batch(self, batch: ParsedBatch) -> None:
        if not self._probes:
            self._select_probes(batch)
        values = np.full((len(self._probes), len(batch.lines)), np.nan)
        for block in batch.blocks:
            cells = block.alternate if self._has_decimal_comma else block.primary
            for index in np.flatnonzero(np.isin(block.column_indices, self._probes)):
                values[self._probes.index(block.column_indices[index])] = cells[index]
        rows = _Rows(values.T, np.ones(len(batch.lines)), batch.lines, _read_labels(batch.frame))
        if self._row_count + len(batch.lines) > _MAX_UNMERGED_ROWS:
            rows = _merge_rows(
                rows, _MAX_UNMERGED_ROWS - self._row_count, self._row_count < _MAX_ROWS
            )
        self._parts.append(rows)
        self._row_count += len(rows.lines)
        start = max(len(batch.lines) - _TAIL_ROWS - 1, 0)
        tail = [
            (int(batch.lines[i]), batch.frame.slice(i, 1)) for i in range(start, len(batch.lines))
        ]
        self._tail = (self._tail + tail)[-_TAIL_ROWS - 1 :]

    def find_rows(self) -> SummaryRows:
        parts = [part for part in self._parts if part.values.shape[1] == len(self._probes)]
        rows = _Rows(*map(np.concatenate, zip(*parts, strict=True)))
        is_summary = np.zeros(len(rows.lines), bool)
        for _ in range(_MAX_NESTING if self._probes else 0):  # A total skips its subtotals.
            remaining = np.flatnonzero(~is_summary)
            with np.errstate(all="ignore"):
                found = _match_summaries(_Rows(*(array[remaining] for array in rows)))
            if not found.any() or len(remaining) - found.sum() < 2:
                break
            is_summary[remaining[found]] = True
        excluded = {int(rows.lines[i]): rows.labels[i] or "" for i in np.flatnonzero(is_summary)}
        excluded |= self._find_remarks(excluded)
        label_counts = Counter(rows.labels.tolist())
        unverified = {
            int(line): label
            for line, label in zip(rows.lines.tolist(), rows.labels.tolist(), strict=True)
            if label and label_counts[label] == 1 and _MISLEADING_LABEL.fullmatch(label)
            if line not in excluded
        }
        return SummaryRows(dict(sorted(excluded.items())), unverified)

    def _select_probes(self, batch: ParsedBatch) -> None:
        """Select the first columns that are mostly numbers, and the locale that parses more."""
        counts = {}
        for block in batch.blocks:
            for position, index in enumerate(block.column_indices[: 4 * _PROBE_COLUMNS].tolist()):
                pair = [np.isfinite(cells[position]).sum() for cells in block[1:3]]
                if max(pair) > max(block.is_text[position].sum(), len(batch.lines) / 3):
                    counts[index] = pair
        self._probes = sorted(counts)[:_PROBE_COLUMNS]
        self._has_decimal_comma |= sum(second - first for first, second in counts.values()) > 0

    def _find_remarks(self, excluded: dict[int, str]) -> dict[int, str]:
        """Return the last rows that are notes: they have one cell, and no value to fit."""
        remarks, pending = dict[int, str](), {}
        for index in range(len(self._tail) - 1, 0, -1):
            line, row = self._tail[index]
            text, *others = ("" if cell is None else str(cell).strip() for cell in row.row(0))
            if line not in excluded:
                if any(others) or not others or classify_cell(text) is not CellType.text:
                    break
                pending[line] = text
            is_paragraph = line > self._tail[index - 1][0] + 1 and len(text.split()) > 2
            is_note = _REMARK.match(text) or _MISLEADING_LABEL.fullmatch(text)
            if line in excluded or is_paragraph or is_note:
                remarks |= pending
        return remarks


def _read_labels(frame: pl.DataFrame) -> np.ndarray:
    labels = np.full(frame.height, None, object)
    texts = [index for index, dtype in enumerate(frame.dtypes) if dtype == pl.String]
    for index in reversed(texts[:_LABEL_COLUMNS]):
        column = clear_name(frame.to_series(index))
        if index == 0 and 0 < 3 * column.null_count() < frame.height:
            labels[column.is_null().to_numpy() & (labels == None)] = ""  # noqa: E711
        is_category = column.head(200).n_unique() < 50  # Then matching each level once is faster.
        if (column.unique() if is_category else column).str.contains(_LABEL_PATTERN).any():
            is_label = convert_to_mask(column.str.contains(_LABEL_PATTERN))
            labels[is_label] = column.filter(is_label).str.strip_chars().to_list()
    return labels


def _merge_rows(rows: _Rows, unmerged_count: int, keep_candidates: bool) -> _Rows:
    """Sum the runs of rows between the candidates: labeled, very large, or among the last."""
    is_kept = np.zeros(len(rows.lines), bool)
    is_kept[: max(unmerged_count, 0)] = is_kept[-_TAIL_ROWS:] = True
    values = np.nan_to_num(rows.values) if np.isnan(rows.values.sum()) else rows.values
    if keep_candidates:
        sizes = np.abs(values[:, :3])
        is_kept |= rows.labels.astype(bool) | (sizes > 20 * sizes.mean(axis=0)).any(axis=1)
    starts = np.flatnonzero(is_kept | np.roll(is_kept, 1))
    sums = np.where(is_kept[starts, None], rows.values[starts], np.add.reduceat(values, starts))
    labels = np.where(is_kept[starts], rows.labels[starts], np.array(None))
    return _Rows(sums, np.add.reduceat(rows.counts, starts), rows.lines[starts], labels)


def _match_summaries(rows: _Rows) -> np.ndarray:
    """Return a mask of the rows that summarize other `rows`."""
    is_labeled = rows.labels != None  # noqa: E711
    statistics = {label: _find_statistic(label) for label in set(rows.labels[is_labeled])}
    is_total = is_labeled.copy()
    is_total[is_labeled] = [statistics[label] == _TOTAL for label in rows.labels[is_labeled]]
    is_unlikely, is_match = _search_sums(rows, is_total)
    reversed_matches = _search_sums(_Rows(*(array[::-1] for array in rows)), is_total[::-1])
    is_unlikely |= reversed_matches[0][::-1]
    is_match |= reversed_matches[1][::-1] | is_unlikely

    failures: Counter[str] = Counter()
    data_indices = np.flatnonzero(~rows.labels.astype(bool))
    for index in np.flatnonzero(is_labeled & ~is_match).tolist():
        if failures[label := rows.labels[index]] < _MAX_FAILED_CHECKS:
            runs = _list_adjacent_runs(data_indices, index)
            is_match[index] = any(_verify_row(rows, index, run, statistics[label]) for run in runs)
            failures[label] += not is_match[index]
    # A label that often marks other rows is a category level, whose matches are chance.
    totals, matches = Counter(rows.labels[is_labeled]), Counter(rows.labels[is_match])
    is_consistent = [matches[label] >= 0.75 * totals[label] for label in rows.labels[is_labeled]]
    is_match[is_labeled] &= np.array(is_consistent, bool)
    # A statistic that cannot be verified belongs to an adjacent one that was.
    has_merged_rows = rows.counts.max() > 1
    is_unverifiable = [
        index
        for index in np.flatnonzero(rows.labels.astype(bool)).tolist()
        if not _STATISTICS[statistic := statistics[rows.labels[index]]]
        or (has_merged_rows and statistic not in (_TOTAL, _MEAN))
    ]
    for index in is_unverifiable + is_unverifiable[::-1]:
        is_match[index] = is_match[max(index - 1, 0) : index + 2].any()
    return is_match | is_unlikely


def _find_statistic(label: str) -> str:
    """Return the key in `_STATISTICS` for a label. A blank label can only be a total's."""
    key = label.lower().rstrip(":. ")
    return next((pattern for pattern in _STATISTICS if re.fullmatch(pattern, key)), _TOTAL)


def _list_adjacent_runs(data_indices: np.ndarray, index: int) -> Iterator[np.ndarray]:
    """Yield the unlabeled rows of the group above `index`, of the one below, above it, and all."""
    above, below = data_indices[data_indices < index], data_indices[data_indices > index]
    for indices, order in ((above, -1), (below, 1)):
        run = indices[::order]
        yield run[np.abs(run - run[:1]) == np.arange(len(run))]
    yield above
    yield np.concatenate([above, below])


def _verify_row(rows: _Rows, index: int, run: np.ndarray, statistic: str) -> bool:
    """Return whether the row at `index` holds `statistic` of the rows `run`, as rounded."""
    row_count, matches = rows.counts[run].sum(), []
    units = _infer_rounding_units(rows.values[index])
    for value, unit, column in zip(rows.values[index], units, rows.values[run].T, strict=True):
        is_present = ~np.isnan(column)
        if np.isnan(value) or not (cells := column[is_present]).any():
            continue
        if statistic == _TOTAL:
            expected, tolerance = [cells.sum()], _compute_sum_tolerance(value, unit, row_count)
        else:
            tolerance = min(0.51 * unit, max(cells.std() / 4, 1e-9)) + 1e-9 * abs(value)
            expected = [function(cells) for function in _STATISTICS[statistic] if len(cells) > 1]
            if statistic == _MEAN:
                expected = [cells.sum() / rows.counts[run][is_present].sum()]
        matches.append(any(abs(value - result) <= tolerance for result in expected))
    if row_count < 3 or not rows.labels[index]:
        return all(matches) and len(matches) >= (1 if rows.labels[index] and row_count > 1 else 2)
    # A total's other cells may be rates or averages.
    return any(matches) if statistic == _TOTAL else 2 * sum(matches) > len(matches)


def _search_sums(rows: _Rows, is_total: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the rows that sum a run that ends just before them, or that sum all other rows.

    Returns a mask of matches that are too exact for chance, and one of matches among `is_total`.
    """
    values, count = np.nan_to_num(rows.values), len(rows.values)
    prefix_sums = np.vstack([np.zeros_like(values[:1]), np.cumsum(values, axis=0)])
    sizes = np.abs(values) / rows.counts[:, None]
    previous_sizes = sum(np.roll(sizes, shift, axis=0) for shift in (1, 2, 3)) / 3
    is_large = 2 * (sizes > 1.5 * previous_sizes).sum(axis=1) > (sizes > 0).sum(axis=1)
    indices = np.flatnonzero((is_large | is_total) & (rows.counts == 1))
    candidates, ends = values[indices], prefix_sums[indices]
    units, offsets = _infer_rounding_units(candidates), np.append(0, np.cumsum(rows.counts))
    is_present, norms = ~np.isnan(rows.values[indices]), np.linalg.norm(values, axis=0)
    # Each column proposes the start of the run whose sum is nearest; all columns then verify it.
    all_starts, resolution = [np.zeros(len(indices), int)], np.ones(values.shape[1])
    for column, sums in enumerate(prefix_sums.T):
        order, targets = np.argsort(sums), ends[:, column] - candidates[:, column]
        midpoints = (sums[order][1:] + sums[order][:-1]) / 2
        all_starts.append(order[np.searchsorted(midpoints, targets)])
        with suppress(ValueError):  # A constant column.
            resolution[column] = np.diff(np.unique(values[:, column])).min()

    is_unlikely, is_labeled_match = np.zeros((2, count), bool)
    hypotheses = [(starts, indices, ends - prefix_sums[starts]) for starts in all_starts]
    hypotheses.append((all_starts[0], np.full(len(indices), count), prefix_sums[-1] - candidates))
    for starts, stops, sums in hypotheses:
        errors = np.abs(sums - candidates)
        lengths = np.maximum(offsets[stops] - offsets[starts], 0)
        is_filled = is_present & ((candidates != 0) | (sums != 0))
        is_equal = is_filled & (
            errors <= _compute_sum_tolerance(candidates, units, lengths[:, None])
        )
        equal_counts, filled_counts = is_equal.sum(axis=1), is_filled.sum(axis=1)
        is_close = (equal_counts >= 2) & (2 * equal_counts > filled_counts) & (stops > starts)
        is_labeled = is_close & is_total[indices]
        is_labeled_match[indices] |= is_labeled & (equal_counts == filled_counts)
        is_whole_table = (stops == count) & (lengths > 5)
        is_end = (indices == 0) | (indices == count - 1)
        min_log_odds = _MIN_LOG_ODDS + 1.5 * (filled_counts - equal_counts)
        min_log_odds += np.log(np.where(is_whole_table, np.where(is_end, 2, count), 20 * count))
        # A cheap estimate first: the run's values are at most as large as the column's.
        log_ranges = np.log1p(2 * norms / np.maximum(resolution, errors))
        is_close &= (lengths > 2) & ((log_ranges * is_equal).sum(axis=1) > min_log_odds)
        for i in np.flatnonzero(is_close & ~is_unlikely[indices] & ~is_labeled_match[indices]):
            run = np.arange(starts[i], stops[i])
            addends = values[run[run != indices[i]]]
            if lengths[i] > len(run):  # Merged rows: assume that they vary as the first rows do.
                addends = values[:_TAIL_ROWS] * np.sqrt(lengths[i] / _TAIL_ROWS)
            addends = addends / np.maximum(resolution / 2, errors[i])
            log_odds = _compute_log_odds(addends[:, is_equal[i]], is_searched=not is_whole_table[i])
            is_unlikely[indices[i]] = log_odds > min_log_odds[i]
    return is_unlikely, is_labeled_match


def _infer_rounding_units(values: np.ndarray) -> np.ndarray:
    """Return the value of each number's last decimal digit: 1 for integers, and 0 beyond 1e-6."""
    units = np.zeros_like(values)
    for decimals in range(6, -1, -1):
        units[np.round(values, decimals) == values] = 10.0**-decimals
    return units


def _compute_sum_tolerance(totals: Any, units: Any, addend_count: Any) -> Any:
    """Allow for the rounding of each addend, and for single precision."""
    rounding_errors = units * np.sqrt(np.maximum(addend_count - 1, 0))
    return np.minimum(rounding_errors, _MAX_SUM_ERROR * np.abs(totals)) + 1e-6 * np.abs(totals)


def _compute_log_odds(addends: np.ndarray, is_searched: bool) -> float:
    """Return the log volume of the sums that `addends` could reach, in units of the tolerance.

    Collinear columns add no volume. A search for the run's start uses up the largest dimension.
    """
    if not np.isfinite(addends).all():
        return 0.0
    singular_values = np.linalg.svd(addends, compute_uv=False)
    return float(np.log1p(singular_values[int(is_searched) :] ** 2).sum() / 2)
