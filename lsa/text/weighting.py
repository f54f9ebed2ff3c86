"""Vocabulary pruning and term weighting: local weight times global weight, then normalization.

Queries use these formulas too, so this module imports only numpy.
"""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from lsa.errors import InputError
from lsa.validation import check_choice, check_count

if TYPE_CHECKING:
    from numpy.typing import DTypeLike
    from scipy import sparse

LOCAL_WEIGHTS = ("raw", "binary", "log", "bm25")
GLOBAL_WEIGHTS = ("idf", "entropy", "none")
BM25_K1 = 1.5
BM25_B = 0.75


@dataclass(frozen=True)
class VocabularyFilter:
    """Document frequency limits: an integer is a count, a float a fraction of the documents."""

    min_df: float = 1
    max_df: float = 1.0
    max_features: int | None = None

    def __post_init__(self) -> None:
        for name, value in (("min_df", self.min_df), ("max_df", self.max_df)):
            maximum = np.inf if isinstance(value, Integral) else 1
            if not isinstance(value, Real) or not 0 <= value <= maximum:
                raise InputError(
                    f"`{name}` cannot be {value!r}; give a document count or a fraction up to 1.0."
                )
        if self.max_features is not None:
            check_count("max_features", self.max_features)

    def match_frequencies(self, frequencies: np.ndarray, n_documents: int) -> np.ndarray:
        """Return the ascending indices of the terms within `min_df` and `max_df`."""
        min_count, max_count = (
            limit if isinstance(limit, Integral) else limit * n_documents
            for limit in (self.min_df, self.max_df)
        )
        return np.flatnonzero((frequencies >= min_count) & (frequencies <= max_count))

    def select_terms(self, frequencies: np.ndarray, n_documents: int) -> np.ndarray:
        """Return the indices of the selected terms, by descending document frequency.

        Ties go to the lower index. Callers order terms by key, so document order has no effect.
        """
        selected = self.match_frequencies(frequencies, n_documents)
        return selected[np.argsort(-frequencies[selected], stable=True)[: self.max_features]]


def check_weights(local_weight: str, global_weight: str) -> None:
    check_choice("local_weight", local_weight, LOCAL_WEIGHTS)
    check_choice("global_weight", global_weight, GLOBAL_WEIGHTS)


def compute_local_weights(
    scheme: str,
    counts: np.ndarray,
    relative_lengths: np.ndarray | float = 1.0,
    dtype: DTypeLike = np.float32,
) -> np.ndarray:
    """Return the weights of `counts`. BM25 uses document length / mean length too."""
    values = counts.astype(dtype)
    if scheme == "log":
        values += 1  # numpy vectorizes log but not log1p; exact for integer counts.
        return np.log(values, out=values)
    if scheme == "sublinear":
        return np.log(values, out=values) + 1
    if scheme == "binary":
        return np.sign(values, out=values)
    if scheme == "bm25":
        return saturate_counts(values, relative_lengths).astype(dtype, copy=False)
    return values


def saturate_counts(counts: Any, relative_lengths: Any) -> Any:
    """Return the BM25 weights of floating-point counts. Kernels call this on scalars."""
    damping = BM25_K1 * (1 - BM25_B) + BM25_K1 * BM25_B * relative_lengths
    return counts * (BM25_K1 + 1) / (counts + damping)


def compute_term_statistics(scheme: str, offsets: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the sums that `scheme` needs, one row per term. They are additive across shards.

    Column 0 is the document frequency; "entropy" adds Σ count and Σ count · ln count.
    """
    statistics = [np.diff(offsets).astype(np.float64)]
    if scheme == "entropy":
        values = counts.astype(np.float64)
        statistics += [
            np.add.reduceat(part, offsets[:-1]) for part in (values, values * np.log(values))
        ]
    return np.column_stack(statistics)


def compute_global_weights(
    scheme: str, statistics: np.ndarray, n_documents: int, dtype: DTypeLike = np.float32
) -> np.ndarray:
    """Return the idf or entropy weight of each term, which is always positive."""
    if scheme == "idf":
        weights = np.log((1 + n_documents) / (1 + statistics[:, 0])) + 1
    elif scheme == "unsmoothed_idf":
        weights = np.log(n_documents / statistics[:, 0]) + 1
    elif scheme == "entropy":
        totals = np.maximum(statistics[:, 1], 1)
        entropy = np.log(totals) - statistics[:, 2] / totals
        weights = 1 - entropy / np.log(n_documents + 1)
    else:
        weights = np.ones(len(statistics))
    return weights.astype(dtype)


def apply_weights(
    rows: sparse.csr_array,
    local_weight: str,
    weights: np.ndarray,
    relative_lengths: np.ndarray,
    norm: str | None = "l2",
) -> sparse.csr_array:
    """Replace the counts in `rows` by weights in place, and return `rows`."""
    row_sizes = np.diff(rows.indptr)
    lengths = np.repeat(relative_lengths, row_sizes) if local_weight == "bm25" else 1.0
    values = compute_local_weights(
        local_weight, rows.data, lengths, np.result_type(weights, np.float32)
    )
    values *= weights[rows.indices]
    if norm is not None:
        non_empty = row_sizes > 0
        norms = np.add.reduceat(values**2 if norm == "l2" else values, rows.indptr[:-1][non_empty])
        values /= np.repeat(np.sqrt(norms) if norm == "l2" else norms, row_sizes[non_empty])
    rows.data = values
    return rows
