"""Column means, norms and scales, accurate under large offsets. Sparse input stays sparse."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lsa.errors import InputError
from lsa.reducers.row_blocks import map_blocks, split_rows
from lsa.reducers.validation import Matrix, check_column_indices, check_sums_of_squares, is_sparse

RELATIVE_ZERO = 1e-12  # A float64 norm below this fraction of the largest is rounding error.


def get_relative_zero(epsilon: float) -> float:
    """Return the relative norm that counts as zero for input with machine epsilon `epsilon`."""
    return 1e-6 if epsilon > RELATIVE_ZERO else RELATIVE_ZERO


def sum_column_squares(matrix: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", matrix, matrix)


@dataclass(frozen=True)
class ColumnStatistics:
    """Per-column statistics, each of shape (n_features,).

    Attributes:
        norms: Euclidean norm of the centred column; 0 if the column is constant within rounding.
        noise: Upper bound on the part of `norms` that is due to rounding of the input.
    """

    row_count: int
    mean: np.ndarray
    norms: np.ndarray
    noise: np.ndarray

    @classmethod
    def from_sums_of_squares(
        cls, sums_of_squares: np.ndarray, mean: np.ndarray, row_count: int, epsilon: float
    ) -> Self:
        norms = np.sqrt(np.maximum(sums_of_squares, 0))
        offset_noise = epsilon * np.sqrt(row_count) * np.abs(mean)
        noise = np.maximum(get_relative_zero(epsilon) * norms, offset_noise)
        is_varying = norms > noise
        return cls(row_count, mean, norms * is_varying, noise * is_varying)

    @property
    def is_varying(self) -> np.ndarray:
        return self.norms > 0

    @property
    def nonzero_norms(self) -> np.ndarray:
        """`norms` with 1 for constant columns, for use as a divisor."""
        return np.where(self.is_varying, self.norms, 1)

    @property
    def variance(self) -> np.ndarray:
        return self.norms**2 / (self.row_count - 1)

    def compute_scale(self, indicator_features: Sequence[int] | None = None) -> np.ndarray:
        """Return each column's divisor: its standard deviation, or 1 if it is constant.

        An indicator column of frequency p is divided by √p instead (with the same n − 1
        correction), the weighting of factor analysis of mixed data (FAMD).
        """
        variance = self.variance
        if indicator_features is not None and len(indices := np.asarray(indicator_features)):
            check_column_indices("indicator_features", indices, len(variance))
            frequency = self.mean[indices]
            if np.any(self.is_varying[indices] & ((frequency <= 0) | (frequency >= 1))):
                raise InputError("`indicator_features` must list only columns of zeros and ones.")
            variance[indices] = np.abs(frequency) * self.row_count / (self.row_count - 1)
        return np.where(self.is_varying, np.sqrt(variance), 1)


def compute_column_statistics(matrix: Matrix) -> ColumnStatistics:
    """Apply the corrected two-pass algorithm in float64. Raises InputError on NaN or overflow."""
    row_count, column_count = matrix.shape
    with np.errstate(invalid="ignore", over="ignore"):
        if is_sparse(matrix):
            if not matrix.has_canonical_format:
                matrix = matrix.copy()
                matrix.sum_duplicates()
            columns = matrix.indices
            shift = np.bincount(columns, matrix.data, column_count) / row_count
            deviations = matrix.data - shift[columns]
            zero_counts = row_count - np.bincount(columns, minlength=column_count)
            sums = np.bincount(columns, deviations, column_count) - zero_counts * shift
            squares = np.bincount(columns, deviations**2, column_count) + zero_counts * shift**2
        else:
            shift = matrix.mean(axis=0, dtype=np.float64)

            def sum_block(block: slice) -> np.ndarray:
                deviations = matrix[block] - shift
                return np.stack([deviations.sum(axis=0), sum_column_squares(deviations)])

            partial_sums = map_blocks(sum_block, split_rows(row_count, column_count, 16))
            sums, squares = sum(partial_sums, np.zeros((2, column_count)))
        mean, squares = shift + sums / row_count, squares - sums**2 / row_count
    check_sums_of_squares(matrix, mean, squares)
    epsilon = float(np.finfo(matrix.dtype).eps)
    return ColumnStatistics.from_sums_of_squares(squares, mean, row_count, epsilon)


def standardize_columns(
    matrix: Matrix, mean: np.ndarray | None, scale: np.ndarray | None
) -> Matrix:
    """Return `(matrix - mean) / scale` in the dtype of `matrix`, or `matrix` if `scale` is None.

    `mean` must be None for a sparse matrix.
    """
    if scale is None:
        return matrix
    scale = scale.astype(matrix.dtype)
    if is_sparse(matrix):
        return matrix.multiply(1 / scale).tocsr()
    if mean is None:
        return matrix / scale
    centered = matrix - mean.astype(matrix.dtype)
    return np.divide(centered, scale, out=centered)
