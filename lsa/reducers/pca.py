"""Principal component analysis, accurate on offset, badly scaled and nearly collinear columns."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lsa.errors import InputError
from lsa.linalg.rank_selection import RankSetting, check_components, normalize_signs, select_rank
from lsa.reducers.column_statistics import (
    RELATIVE_ZERO,
    ColumnStatistics,
    compute_column_statistics,
    sum_column_squares,
)
from lsa.reducers.model import CenteredLinearModel
from lsa.reducers.moments import GRAM_RESOLUTION, Moments, compute_moments
from lsa.reducers.row_blocks import fill_rows
from lsa.reducers.validation import Matrix, check_finite, check_row_count, is_sparse
from lsa.runtime.blas import limit_blas_for_small_fit
from lsa.validation import check_choice
lazy from lsa.linalg.decompose import decompose
lazy from lsa.linalg.sparse_matmul import center_dense_columns

log = logging.getLogger(__name__)

_MIN_ITERATIVE_SIZE = 1200  # With fewer rows or columns, a full eigendecomposition is as fast.
_MAX_SPARSE_CHUNK_COLUMNS = 5000


@dataclass(frozen=True, kw_only=True, eq=False)
class PCAModel(CenteredLinearModel):
    """`components` are orthonormal over the columns of `(X - mean) / scale`."""

    explained_variance: np.ndarray
    scale: np.ndarray | None
    whiten: bool

    @property
    def singular_values(self) -> np.ndarray:
        return np.sqrt(self.explained_variance * (self.n_samples_seen - 1))

    @property
    def loadings(self) -> np.ndarray:
        """RankSetting times their standard deviations, shape (n_features, n_components)."""
        return self.components.T * np.sqrt(self.explained_variance)

    @property
    def noise_variance(self) -> float:
        """The mean variance of the omitted components (Tipping and Bishop's probabilistic PCA)."""
        omitted_count = min(self.n_samples_seen, self.n_features_in) - self.n_components
        omitted_ratio = self.spectrum[self.n_components :].sum()
        if (uncomputed_ratio := 1 - self.spectrum.sum()) > RELATIVE_ZERO:
            omitted_ratio += uncomputed_ratio
        total = np.sum(self.var if self.scale is None else self.var / self.scale**2)
        return float(total * omitted_ratio / omitted_count) if omitted_count else 0.0

    @property
    def basis(self) -> np.ndarray:
        basis = self.components.T if self.scale is None else self.components.T / self.scale[:, None]
        return basis / np.sqrt(self.explained_variance) if self.whiten else basis

    @property
    def inverse_basis(self) -> np.ndarray:
        components = self.loadings.T if self.whiten else self.components
        return components if self.scale is None else components * self.scale

    @property
    def score_variances(self) -> np.ndarray | float:
        return 1.0 if self.whiten else self.explained_variance

    def compute_reconstruction_error(self, matrix: Matrix) -> np.ndarray:
        """Return each row's squared distance from its reconstruction, in the input's units."""
        check_finite(matrix)
        basis, inverse = self.basis, self.inverse_basis
        if is_sparse(matrix):  # Expand ‖x − mean − scores·inverse‖², so that rows stay sparse.
            rows, mean = center_dense_columns(matrix, self.mean)
            scores, overlaps = rows @ basis - mean @ basis, rows @ inverse.T - inverse @ mean
            squares = rows.multiply(rows) @ np.ones(len(mean)) - 2 * (rows @ mean) + mean @ mean
            squares += np.einsum("ij,ij->i", scores, scores @ (inverse @ inverse.T) - 2 * overlaps)
            return np.maximum(squares, 0)

        def compute_block(block: slice) -> np.ndarray:
            residuals = matrix[block] - self.mean
            residuals -= residuals @ basis @ inverse
            return sum_column_squares(residuals.T)

        return fill_rows(np.empty(len(matrix)), compute_block, matrix.shape[1])


def fit_pca(
    data: Matrix | Moments,
    n_components: RankSetting | None = None,
    *,
    scale: bool = False,
    indicator_features: Sequence[int] | None = None,
    whiten: bool = False,
    tol: float = 1e-4,
    random_state: Any = 0,
) -> PCAModel:
    """Fit to a matrix or to its moments. `n_components=None` keeps every nonzero component.

    `tol` and `random_state` apply only if `compute_pca_moments` leaves the matrix to Lanczos.
    """
    check_choice("whiten", whiten, (True, False))
    check_choice("scale", scale, (True, False))
    n_components = None if n_components is None else check_components(n_components)
    if not isinstance(data, Moments):
        data = compute_pca_moments(data, n_components, scale, indicator_features) or data
    if isinstance(data, Moments):
        statistics = data.compute_column_statistics()
    else:
        statistics = compute_column_statistics(data)
    divisors = statistics.compute_scale(indicator_features) if scale else None
    weights = _compute_weights(statistics, divisors)
    eigenvalues, components = _compute_eigenpairs(
        data, statistics, weights, n_components, tol=tol, random_state=random_state
    )
    count = len(components)
    if count == 0:
        raise InputError("The rows differ only by rounding error; PCA needs rows that differ.")
    if isinstance(n_components, int) and count < n_components:
        log.warning("Kept k = %d, not %d: that is the rank of the data.", count, n_components)
    spectrum = eigenvalues / np.sum((statistics.norms * weights) ** 2)
    return PCAModel(
        n_features_in=len(weights),
        components=components,
        explained_variance=eigenvalues[:count] / (statistics.row_count - 1),
        explained_variance_ratio=spectrum[:count],
        spectrum=spectrum,
        mean=statistics.mean,
        var=statistics.variance,
        scale=divisors,
        whiten=bool(whiten),
        n_samples_seen=statistics.row_count,
    )


def compute_pca_moments(
    matrix: Matrix,
    n_components: RankSetting | None,
    scale: bool,
    indicator_features: Sequence[int] | None,
) -> Moments | None:
    """Return moments that resolve `n_components`, or None if Lanczos on `matrix` is faster."""
    check_row_count(matrix)
    n_components = None if n_components is None else check_components(n_components)
    min_size = max(_MIN_ITERATIVE_SIZE, 20 * n_components) if type(n_components) is int else np.inf
    if is_sparse(matrix) or min(matrix.shape) >= min_size:
        return None

    def is_resolved(moments: Moments) -> bool:
        statistics = moments.compute_column_statistics()
        divisors = statistics.compute_scale(indicator_features) if scale else None
        root = moments.root * _compute_weights(statistics, divisors)
        values = np.maximum(np.linalg.eigvalsh(root.T @ root)[::-1], 0)
        return values[_select_count(values, n_components) - 1] > GRAM_RESOLUTION * values[0]

    return compute_moments(matrix, is_sufficient=None if n_components is None else is_resolved)


def update_pca_moments(moments: Moments | None, chunk: Matrix) -> Moments:
    """Add the rows of `chunk` to `moments`, which is None for the first chunk."""
    if is_sparse(chunk) and chunk.shape[1] > _MAX_SPARSE_CHUNK_COLUMNS:
        raise InputError(
            "partial_fit stores a dense scatter matrix, so sparse chunks may have at most "
            f"{_MAX_SPARSE_CHUNK_COLUMNS:,} columns, not {chunk.shape[1]:,}; "
            "stack the chunks and call fit."
        )
    chunk_moments = compute_moments(chunk)
    return chunk_moments if moments is None else moments.merge(chunk_moments)


def decompose_scatter(
    root: np.ndarray,
    noise: np.ndarray,
    max_rank: int,
    select_count: Callable[[np.ndarray], int] = len,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenvalues of rootᵀ root that exceed the noise, and the leading eigenvectors.

    Uses the smaller Gram matrix if it resolves every selected eigenvalue, else the SVD of `root`.

    Args:
        root: Shape (any, n_features).
        noise: The rounding error in the norm of each column.
        max_rank: An upper bound on the rank.
        select_count: Maps the descending eigenvalues to the number of eigenvectors (rows).
    """

    def exceeds_noise(values: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        return values > np.einsum("ij,ij,j->i", vectors, vectors, noise**2)

    is_wide = len(root) < root.shape[1]
    values, vectors = np.linalg.eigh(root @ root.T if is_wide else root.T @ root)
    values = np.maximum(values[::-1][:max_rank], 0)
    count = select_count(values)
    if values[count - 1] > GRAM_RESOLUTION * values[0]:
        vectors = np.ascontiguousarray(vectors.T[::-1][:count])
        if is_wide:
            vectors = vectors / np.sqrt(values[:count, None]) @ root
        if exceeds_noise(values[:count], vectors).all():
            return values[values > RELATIVE_ZERO * values[0]], vectors
    # LAPACK computes small singular values most accurately if column norms are descending.
    order = np.argsort(-sum_column_squares(root), kind="stable")
    _, singular_values, vectors = np.linalg.svd(root[:, order], full_matrices=False)
    values = singular_values[:max_rank] ** 2
    vectors = vectors[:max_rank].take(np.argsort(order), axis=1)
    is_nonzero = exceeds_noise(values, vectors) & (values > RELATIVE_ZERO**2 * values[0])
    return values[is_nonzero], vectors[is_nonzero][: select_count(values[is_nonzero])]


def _compute_weights(statistics: ColumnStatistics, divisors: np.ndarray | None) -> np.ndarray:
    """Return the factor applied to each centred column; 0 for a constant column."""
    if not statistics.is_varying.any():
        raise InputError(
            f"No column varies over the {statistics.row_count} rows; PCA needs rows that differ."
        )
    return statistics.is_varying / (1.0 if divisors is None else divisors)


def _select_count(eigenvalues: np.ndarray, n_components: RankSetting | None) -> int:
    return select_rank(eigenvalues, eigenvalues.sum(), n_components or max(len(eigenvalues), 1))


def _compute_eigenpairs(
    data: Matrix | Moments,
    statistics: ColumnStatistics,
    weights: np.ndarray,
    n_components: RankSetting | None,
    **lanczos_options: Any,
) -> tuple[np.ndarray, np.ndarray]:
    """Return all computed eigenvalues of the weighted scatter matrix, and the selected vectors."""
    max_rank = min(statistics.row_count - 1, int(statistics.is_varying.sum()))
    is_unweighted = np.all(weights == 1)
    if isinstance(data, Moments):
        root = data.root if is_unweighted else data.root * weights
        select_count = partial(_select_count, n_components=n_components)
        with limit_blas_for_small_fit(*root.shape):
            values, vectors = decompose_scatter(
                root, statistics.noise * weights, max_rank, select_count
            )
        return values, normalize_signs(vectors)
    # A huge divisor removes the rounding error of a constant column.
    divisors = None if is_unweighted else 1 / np.maximum(weights, 1e-250)
    result = decompose(
        data,
        n_components or max_rank,
        center=statistics.mean,
        scale=divisors,
        quiet=True,
        **lanczos_options,
    )
    return result.singular_values.astype(np.float64) ** 2, result.components
