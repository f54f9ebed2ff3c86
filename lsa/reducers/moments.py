"""Group means and the scatter matrix, accurate under any offsets, units and collinearity.

The scatter matrix (XᵀX of the centred rows) is stored as a square root R with RᵀR = scatter.
R preserves twice as many digits, is no larger than a wide X, and merges across chunks by stacking.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
lazy from scipy import sparse

from lsa.reducers.column_statistics import ColumnStatistics, sum_column_squares
from lsa.reducers.row_blocks import map_blocks, split_rows
from lsa.reducers.validation import Matrix, check_sums_of_squares, convert_to_dense
from lsa.runtime.blas import limit_blas_for_small_fit

# A float64 XᵀX resolves eigenvalues down to this fraction of the largest, to eight digits.
GRAM_RESOLUTION = 1e-8
_SHIFT_SAMPLE_SIZE = 1024
_MAX_DENSE_INDICATOR_GROUPS = 8


@dataclass(frozen=True)
class Moments:
    """Sufficient statistics for PCA, LDA, correlations and least squares."""

    counts: np.ndarray  # (n_groups,)
    means: np.ndarray  # (n_groups, n_features)
    root: np.ndarray  # (any, n_features); rootᵀ root is the within-group scatter matrix.
    epsilon: float  # Machine epsilon of the input.
    classes: np.ndarray | None = None  # The label of each group, for LDA.

    @property
    def row_count(self) -> int:
        return round(self.counts.sum())

    @property
    def mean(self) -> np.ndarray:
        return self.means[0] + self.counts @ (self.means - self.means[0]) / self.row_count

    def compute_column_statistics(self) -> ColumnStatistics:
        """Return the column statistics of moments that have a single group."""
        return ColumnStatistics.from_sums_of_squares(
            sum_column_squares(self.root), self.mean, self.row_count, self.epsilon
        )

    def merge(self, other: Moments) -> Self:
        """Combine two sets of rows by Chan's pairwise update. Both must have the same groups."""
        counts = self.counts + other.counts
        fractions = other.counts / np.maximum(counts, 1)
        differences = other.means - self.means
        weights = np.sqrt(self.counts * fractions)
        root = np.vstack([self.root, other.root, (weights[:, None] * differences)[weights > 0]])
        if len(root) > 2 * root.shape[1]:
            root = compute_triangular_root(root)
        means = self.means + fractions[:, None] * differences
        epsilon = max(self.epsilon, other.epsilon)
        return replace(self, counts=counts, means=means, root=root, epsilon=epsilon)

    def reindex_groups(self, indices: np.ndarray, classes: np.ndarray) -> Self:
        """Move group i to `indices[i]` among `classes`. The other classes get no rows."""
        counts = np.zeros(len(classes), np.int64)
        means = np.zeros((len(classes), self.means.shape[1]))
        counts[indices], means[indices] = self.counts, self.means
        return replace(self, counts=counts, means=means, classes=classes)


def compute_moments(
    matrix: Matrix,
    *,
    groups: np.ndarray | None = None,
    target: np.ndarray | None = None,
    is_sufficient: Callable[[Moments], bool] | None = None,
) -> Moments:
    """Compute moments in one pass, and refine ill-conditioned directions in a second.

    Args:
        matrix: Shape (n_rows, n_features). NaN and infinity raise InputError.
        groups: Each row's group index, from 0 with no gaps. By default, one group.
        target: Appended to `matrix` as a last column.
        is_sufficient: Receives the one-pass moments; returning True skips the second pass.
    """
    with limit_blas_for_small_fit(*matrix.shape):
        with np.errstate(invalid="ignore", over="ignore"):
            shifted = _ShiftedMatrix(matrix, groups, target)
            is_wide = matrix.shape[0] <= shifted.column_count
            corrections, product = shifted.center_rows() if is_wide else shifted.compute_scatter()
            means = shifted.shifts + corrections
            squares = sum_column_squares(product) if is_wide else product.diagonal()
            check_sums_of_squares(matrix, means, squares)
        epsilon = float(np.finfo(matrix.dtype).eps)
        create_moments = partial(Moments, shifted.counts, means, epsilon=epsilon)
        if is_wide:
            return create_moments(product)
        factorization = _ScatterFactorization(product)
        moments = create_moments(factorization.root)
        if factorization.unresolved_count == 0 or (is_sufficient and is_sufficient(moments)):
            return moments
        return create_moments(factorization.refine_root(shifted))


def compute_triangular_root(root: np.ndarray) -> np.ndarray:
    """Return the upper triangular R of the QR factorization, so that RᵀR = rootᵀ root."""
    with limit_blas_for_small_fit(*root.shape):
        return np.asarray(np.linalg.qr(root, mode="r"))


class _ShiftedMatrix:
    """A matrix read in float64, minus an estimate of each group's mean to avoid cancellation."""

    def __init__(
        self, matrix: Matrix, groups: np.ndarray | None, target: np.ndarray | None
    ) -> None:
        self._matrix, self._groups, self._target = matrix, groups, target
        self.column_count = matrix.shape[1] + (target is not None)
        self.counts = np.array([matrix.shape[0]]) if groups is None else np.bincount(groups)
        self.shifts = self._estimate_means()

    def center_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return `means - shifts`, and all rows centred on their group means."""
        rows = self._read_shifted_rows(slice(None))
        corrections = self._sum_by_group(rows, slice(None)) / self.counts[:, None]
        rows -= corrections if self._groups is None else corrections[self._groups]
        return corrections, rows

    def compute_scatter(self, basis: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Return `means - shifts` and XᵀX of the centred rows, or [X, XB]ᵀ XB for a basis B."""

        def multiply_block(block: slice) -> tuple[np.ndarray, np.ndarray]:
            rows = self._read_shifted_rows(block)
            sums = self._sum_by_group(rows, block)
            if basis is None:
                return sums, rows.T @ rows
            scores = rows @ basis
            return sums, np.vstack([rows.T @ scores, scores.T @ scores])

        # With fewer rows, adding the partial results would cost more than computing them.
        min_rows = max(self.column_count, len(self.counts))
        blocks = split_rows(self._matrix.shape[0], self.column_count, min_rows)
        partial_results = map_blocks(multiply_block, blocks)
        sums, scatter = next(partial_results)
        for block_sums, block_scatter in partial_results:
            sums += block_sums
            scatter += block_scatter
        left = right = sums / np.sqrt(self.counts)[:, None]
        if basis is not None:
            right = right @ basis
            left = np.hstack([left, right])
        scatter -= left.T @ right
        return sums / self.counts[:, None], scatter

    def _estimate_means(self) -> np.ndarray:
        """Average a sample relative to each group's first row, which is exact for a constant."""
        step = max(1, self._matrix.shape[0] // _SHIFT_SAMPLE_SIZE)
        if self._groups is None:
            rows = self._read_rows(slice(0, None, step))
            first_rows = rows[:1].astype(np.float64)
            return first_rows + np.ones(len(rows)) @ (rows - first_rows) / len(rows)
        order = np.argsort(self._groups, kind="stable")
        group_starts = np.cumsum(self.counts) - self.counts
        first_rows = self._read_rows(order[group_starts]).astype(np.float64)
        sample = order[::step]
        deviations = self._read_rows(sample) - first_rows[self._groups[sample]]
        sample_counts = np.bincount(self._groups[sample], minlength=len(first_rows))
        sums = self._sum_by_group(deviations, sample)
        return first_rows + sums / np.maximum(sample_counts, 1)[:, None]

    def _read_rows(self, indices: slice | np.ndarray) -> np.ndarray:
        rows = convert_to_dense(self._matrix[indices])
        return rows if self._target is None else np.column_stack([rows, self._target[indices]])

    def _read_shifted_rows(self, block: slice) -> np.ndarray:
        if self._groups is None:
            return self._read_rows(block) - self.shifts
        shifts = self.shifts.take(self._groups[block], axis=0)
        return np.subtract(self._read_rows(block), shifts, out=shifts)

    def _sum_by_group(self, rows: np.ndarray, indices: slice | np.ndarray) -> np.ndarray:
        row_count, group_count = len(rows), len(self.counts)
        if self._groups is None:
            return np.ones((1, row_count)) @ rows
        groups = self._groups[indices]
        if group_count <= _MAX_DENSE_INDICATOR_GROUPS:
            return (groups == np.arange(group_count)[:, None]).astype(np.float64) @ rows
        indicator = (np.ones(row_count), groups, np.arange(row_count + 1))
        return sparse.csc_array(indicator, shape=(group_count, row_count)) @ rows


class _ScatterFactorization:
    """A square root of a scatter matrix, computed from its correlation matrix for scale invariance.

    Attributes:
        unresolved_count: The number of eigenvalues below GRAM_RESOLUTION times the largest.
    """

    def __init__(self, scatter: np.ndarray) -> None:
        self._norms = norms = np.sqrt(np.maximum(scatter.diagonal(), 0))
        self._divisors = divisors = np.where(norms > 0, norms, 1)[:, None]
        correlation = scatter / divisors / divisors.T
        try:  # The shifted matrix is positive definite only if every eigenvalue is resolved.
            np.fill_diagonal(correlation, 1 - GRAM_RESOLUTION * len(norms))
            np.linalg.cholesky(correlation)
            np.fill_diagonal(correlation, 1)
            self.unresolved_count, self.root = 0, np.linalg.cholesky(correlation).T * norms
        except np.linalg.LinAlgError:
            np.fill_diagonal(correlation, 1)
            values, self._vectors = np.linalg.eigh(correlation)
            self._singular_values = np.sqrt(np.maximum(values, 0))[:, None]
            self.unresolved_count = int(np.searchsorted(values, GRAM_RESOLUTION * values[-1]))
            self.root = self._singular_values * self._vectors.T * norms

    def refine_root(self, matrix: _ShiftedMatrix) -> np.ndarray:
        """Recompute the unresolved eigenspace from `matrix`, by a block Cholesky step."""
        count = self.unresolved_count
        unresolved, resolved = self._vectors[:, :count], self._vectors[:, count:]
        products = matrix.compute_scatter(unresolved / self._divisors)[1]
        cross_products, inner_products = products[:-count], products[-count:]
        coupling = resolved.T @ (cross_products / self._divisors) / self._singular_values[count:]
        # The Schur complement is graded, so it is equilibrated before its eigendecomposition.
        norms = np.sqrt(np.maximum(inner_products.diagonal(), 1e-100))
        complement = (inner_products - coupling.T @ coupling) / norms / norms[:, None]
        values, vectors = np.linalg.eigh(complement)
        complement_root = np.sqrt(np.maximum(values, 0))[:, None] * vectors.T * norms
        root = np.vstack([complement_root, coupling]) @ unresolved.T * self._norms
        root[count:] += self.root[count:]
        return root
