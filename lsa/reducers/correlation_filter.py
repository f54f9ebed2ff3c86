"""Greedy removal of columns that are highly correlated with an earlier column."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lsa.reducers.model import SelectorModel, warn_if_empty
from lsa.reducers.moments import Moments, compute_moments
from lsa.reducers.row_blocks import split_rows
from lsa.reducers.validation import check_row_count
from lsa.validation import check_number

_MAX_STORED_COLUMNS = 5000
_TOLERANCE = 1e-12


@dataclass(frozen=True, kw_only=True, eq=False)
class CorrelationFilterModel(SelectorModel):
    correlations: np.ndarray | None  # None for more than _MAX_STORED_COLUMNS columns.
    duplicates: dict[int, int]  # Dropped column -> the most correlated selected column before it.
    duplicate_correlations: dict[int, float]  # Dropped column -> that correlation.

    def to_state(self) -> dict[str, Any]:
        state = super().to_state()
        correlations = state.pop("duplicate_correlations")
        rows = [[*pair, correlations[pair[0]]] for pair in self.duplicates.items()]
        return state | {"duplicates": rows}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return super().from_state({**state, **_index_duplicates(state["duplicates"])})


def fit_correlation_filter(matrix: np.ndarray, threshold: float = 0.9) -> CorrelationFilterModel:
    """Scan left to right, dropping columns with |r| > `threshold` against a selected column."""
    check_number("threshold", threshold, 0, 1)
    check_row_count(matrix)
    column_count = matrix.shape[1]
    root, is_varying = _normalize_root(compute_moments(matrix, is_sufficient=lambda _: True))
    correlations = _multiply_root(root) if column_count <= _MAX_STORED_COLUMNS else None
    duplicates = list(_find_duplicates(root, correlations, is_varying, threshold))
    dropped = [*np.flatnonzero(~is_varying), *(column for column, _, _ in duplicates)]
    model = CorrelationFilterModel(
        n_features_in=column_count,
        dropped=np.array(dropped, np.int64),
        correlations=correlations,
        **_index_duplicates(duplicates),
    )
    return warn_if_empty(model)


def compute_correlations(moments: Moments) -> np.ndarray:
    """Return Pearson's r for all pairs, 0 for a constant column. Overwrites `moments.root`."""
    return _multiply_root(_normalize_root(moments)[0])


def _normalize_root(moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Scale the columns of `moments.root` to unit norm in place; also return `is_varying`."""
    statistics, root = moments.compute_column_statistics(), moments.root
    root *= statistics.is_varying / statistics.nonzero_norms
    return root, statistics.is_varying


def _multiply_root(root: np.ndarray) -> np.ndarray:
    correlations = root.T @ root
    np.fill_diagonal(correlations, 1)
    return np.clip(correlations, -1, 1, out=correlations)


def _find_duplicates(
    root: np.ndarray, correlations: np.ndarray | None, is_varying: np.ndarray, threshold: float
) -> Iterator[tuple[int, int, float]]:
    """Yield (column, original, correlation), computing correlations by block if not given."""
    limit, is_selected = min(threshold + _TOLERANCE, 1 - _TOLERANCE), is_varying.copy()
    for block in split_rows(len(is_varying), len(is_varying)):
        if correlations is None:
            rows = root[:, block].T @ root[:, : block.stop]
        else:
            rows = correlations[block, : block.stop]
        magnitudes = np.abs(rows)
        magnitudes[:, block] = np.tril(magnitudes[:, block], -1)
        for row in np.flatnonzero(magnitudes.max(axis=1) > limit).tolist():
            original = int(np.argmax(magnitudes[row] * is_selected[: block.stop]))
            if is_selected[original] and magnitudes[row, original] > limit:
                is_selected[block.start + row] = False
                yield block.start + row, original, float(max(-1, min(1, rows[row, original])))


def _index_duplicates(rows: list[tuple[int, int, float]]) -> dict[str, Any]:
    return {
        "duplicates": {column: original for column, original, _ in rows},
        "duplicate_correlations": {column: correlation for column, _, correlation in rows},
    }
