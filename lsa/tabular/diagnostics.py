"""Statistics that qualify a fit: dominant rows, parallel analysis and Hotelling's T²."""

import logging
import re
from typing import Any, NamedTuple

import numpy as np

from lsa.errors import format_names
from lsa.tabular.encoding import BatchEncoder, EncodedBatch
from lsa.tabular.preprocessing import PreparedTable
from lsa.tabular.schema import Role

logger = logging.getLogger(__name__)

_CHECKED_COMPONENTS = 5
_MAX_NAMED_ROWS = 10
_EXTREME_DEVIATIONS = 6 * 1.4826  # Six standard deviations, in median absolute deviations.
_SENTINEL = re.compile(r"-?(?:9{3,}(?:\.9+)?|8{4,})|-99(?:\.9+)?")
_LARGE_ROW_COUNT = 50_000


class DominantRows(NamedTuple):
    """A few rows that hold most of one component's variance."""

    component: int  # 0-based.
    share: float
    row_count: int
    labels: dict[int, str]  # By line number, for the first rows only.
    sentinel: str | None  # A value of theirs that looks like a missing-value code.


def find_dominant_rows(data: PreparedTable, model: Any) -> list[DominantRows]:
    """Find outliers that together hold over half of the variance of a leading component.

    They must be at most 1% of the rows (or 10 rows), or 20% if they have a code such as -999.
    """
    sentinels = _list_sentinels(data)
    if data.row_count > _LARGE_ROW_COUNT and not sentinels and _has_bounded_columns(data, model):
        return []  # Saves a pass over a large table.
    count = min(model.n_components, _CHECKED_COMPONENTS)
    row_count, extreme_counts, extreme_squares, squares = 0, *np.zeros((3, count))
    labels: list[dict[int, str]] = [{} for _ in range(count)]
    found_sentinels: dict[int, float] = {}
    for batch in data.encode_batches("Checking"):
        if not batch.X.shape[0]:
            continue
        scores = model.transform(batch.X)[:, :count]
        if not row_count:
            center = np.median(scores, axis=0)
            limit = _EXTREME_DEVIATIONS * np.median(np.abs(scores - center), axis=0)
        deviations = np.abs(scores - center)
        is_extreme = deviations > np.maximum(limit, 1e-9 * deviations.max(axis=0))
        # Only the extremes of a heavy tail count, not everything beyond the limit.
        is_extreme &= deviations > 0.1 * deviations.max(axis=0)
        row_count += len(scores)
        squares += (deviations**2).sum(axis=0)
        extreme_counts += is_extreme.sum(axis=0)
        extreme_squares += (deviations**2 * is_extreme).sum(axis=0)
        for component in np.flatnonzero(is_extreme.any(axis=0)).tolist():
            indices = np.flatnonzero(is_extreme[:, component])
            labels[component] |= get_row_labels(
                batch, indices[: _MAX_NAMED_ROWS - len(labels[component])], data
            )
            rows = batch.X[indices]
            for value in sentinels:
                if (rows == value).sum() >= len(indices) / 2:
                    found_sentinels[component] = value
    shares, results = extreme_squares / np.where(squares > 0, squares, 1), []
    for component in np.flatnonzero(shares > 0.5).tolist():
        sentinel = found_sentinels.get(component)
        max_count = min(0.2 * row_count, np.inf if sentinel else max(10, 0.01 * row_count))
        if extreme_counts[component] <= max_count:
            text = None if sentinel is None else f"{sentinel:.15g}"
            share, extreme_count = float(shares[component]), int(extreme_counts[component])
            results.append(DominantRows(component, share, extreme_count, labels[component], text))
    return results


def report_sentinel_columns(data: PreparedTable) -> None:
    """Log a warning for each code such as -999 that lies far outside its column's other values."""
    for sentinel in _list_sentinels(data):
        if names := _find_sentinel_columns(data, sentinel):
            logger.warning(
                "%(code)s is far from the other values of %(names)s. "
                "If it marks a missing value, use `missing=%(code)s`.",
                {"code": f"{sentinel:.15g}", "names": format_names(names)},
            )


def _find_sentinel_columns(data: PreparedTable, sentinel: float) -> list[str]:
    """Return the columns whose other values span less than their distance from `sentinel`."""
    profile, columns = data.profile, data.schema.used_columns
    ranges = {  # The minimum and maximum of the other values, by index into `columns`.
        index: (np.inf, -np.inf)
        for index, column in enumerate(columns)
        if not column.levels and column.log_offset is None
        for position in [profile.column_indices[column.name]]
        if sentinel in (profile.minima[position], profile.maxima[position])
    }
    encoder = BatchEncoder(data.schema, profile.column_indices)
    for batch in data.reader.read_batches(len(data.table.names)) if ranges else ():
        values = encoder.gather_values(batch)[0]
        for index, (low, high) in list(ranges.items()):
            others = values[index][(values[index] != sentinel) & ~np.isnan(values[index])]
            low, high = ranges[index] = others.min(initial=low), others.max(initial=high)
            if max(low - sentinel, sentinel - high) <= high - low:
                del ranges[index]
        if not ranges:
            break
    return [columns[index].name for index, (low, high) in ranges.items() if low < high]


def get_row_labels(batch: EncodedBatch, indices: np.ndarray, data: PreparedTable) -> dict[int, str]:
    """Map line numbers to identifiers, or to "line N", for `indices` into the complete rows."""
    names = [c.name for c in data.schema.columns if c.role is Role.identifier]
    names += [c.name for c in data.schema.columns if c.role in (Role.date, Role.text)]
    unit, labels = "line" if data.table.delimiter else "row", {}
    for index in np.flatnonzero(batch.is_complete)[indices].tolist():
        line = int(batch.lines[index])
        cell = batch.carried.get_column(names[0])[index] if names else None
        labels[line] = f"{unit} {line}" if cell is None else str(cell).strip()[:40]
    return labels


def _list_sentinels(data: PreparedTable) -> list[float]:
    """Return the column minima and maxima that are conventional missing-value codes."""
    extremes = np.unique([data.profile.minima, data.profile.maxima]).tolist()
    return [value for value in extremes if _SENTINEL.fullmatch(f"{value:.15g}")]


def _has_bounded_columns(data: PreparedTable, model: Any) -> bool:
    """Return whether every numeric column is within 7 standard deviations of its mean.

    To hold half of a column's variance, 1% of the rows must lie beyond that.
    """
    columns, profile = data.schema.feature_columns, data.profile
    features = [i for i, c in enumerate(columns) if not c.levels and c.log_offset is None]
    indices = [profile.column_indices[columns[feature].name] for feature in features]
    if not hasattr(model, "var"):
        return False
    distances = np.abs([profile.minima[indices], profile.maxima[indices]] - model.mean[features])
    return bool((distances <= 7 * np.sqrt(model.var[features]) + 1e-9).all())


def count_parallel_components(
    eigenvalues: np.ndarray, variances: np.ndarray, row_count: int
) -> int:
    """Horn's parallel analysis: count the leading `eigenvalues` that exceed chance.

    The threshold is the 95th percentile for uncorrelated normal columns with these `variances`.
    Bartlett's decomposition draws their scatter matrix at a cost independent of `row_count`.
    """
    random, width, freedom = np.random.default_rng(0), len(variances), row_count - 1
    height = min(width, freedom)
    simulated = []
    for _ in range(int(np.clip(2e9 / (height**2 * width), 3, 300))):
        root = np.triu(random.standard_normal((height, width)), 1)
        np.fill_diagonal(root, np.sqrt(random.chisquare(freedom - np.arange(height))))
        root *= np.sqrt(variances) / np.linalg.norm(root, axis=0)
        simulated.append(np.linalg.eigvalsh(root @ root.T)[::-1])
    count = min(height, len(eigenvalues))
    is_above = eigenvalues[:count] > np.quantile(simulated, 0.95, axis=0)[:count]
    return int(np.append(is_above, False).argmin())


def compute_outlier_statistics(model: Any, X: Any, scores: np.ndarray) -> np.ndarray:
    """Return Hotelling's T² and the squared residual (Q) of each row under a PCA, shape (n, 2).

    The residual is in the units of the fit, so standardised if the columns were.
    """
    t_squared = (scores**2 / model.score_variances).sum(axis=1)
    explained = (scores**2 * (model.explained_variance / model.score_variances)).sum(axis=1)
    return np.column_stack(
        [t_squared, np.maximum(compute_squared_distances(model, X) - explained, 0)]
    )


def compute_squared_distances(model: Any, X: Any) -> np.ndarray:
    """Return each row's squared distance from the mean, in the scaled columns of a PCA."""
    weights = np.ones(X.shape[1]) if model.scale is None else model.scale**-2.0
    if isinstance(X, np.ndarray):
        return (X - model.mean) ** 2 @ weights
    weighted_mean = model.mean * weights
    return X.multiply(X) @ weights - 2 * (X @ weighted_mean) + model.mean @ weighted_mean
