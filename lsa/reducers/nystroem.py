"""Nyström approximation of kernel PCA: PCA of all rows within the span of the landmarks."""

import numpy as np

from lsa.linalg.rank_selection import RankSetting
from lsa.progress import track_stage
from lsa.reducers.kernel_functions import KernelEvaluator, KernelMatrix, check_overflow
from lsa.reducers.kernel_solvers import MAX_COMPONENTS_FOR_RATIO, KernelEigenpairs, select_count
from lsa.reducers.moments import GRAM_RESOLUTION
from lsa.reducers.row_blocks import map_blocks, split_rows
from lsa.reducers.validation import Matrix


def solve_nystroem(
    rows: Matrix, evaluator: KernelEvaluator, n_components: RankSetting | None
) -> KernelEigenpairs:
    """Return approximate eigenpairs of the kernel of `rows`. The reference rows are landmarks."""
    matrix = KernelMatrix(evaluator, np.float64)
    check_overflow(matrix.row_means)
    landmark_values, basis = np.linalg.eigh(matrix.to_centered_array())
    magnitudes = np.abs(landmark_values)
    cutoff = max(GRAM_RESOLUTION * magnitudes.max(), matrix.estimate_noise())
    if evaluator.kernel.is_indefinite:  # Inverting eigenvalues near a sign change is unstable.
        cutoff = max(cutoff, float(np.median(magnitudes)))
    is_kept = magnitudes > cutoff
    signs, basis = np.sign(landmark_values[is_kept]), basis[:, is_kept]
    basis = (basis - basis.mean(axis=0)) / np.sqrt(magnitudes[is_kept])
    mean, scatter, squared_distance = _compute_kernel_moments(rows, evaluator, matrix.row_means)
    values, vectors = _solve_signed_eigenproblem(basis.T @ scatter @ basis, signs)
    trace = squared_distance - rows.shape[0] * signs @ (mean @ basis) ** 2
    total = max(trace - values[values < 0].sum(), values[values > 0].sum())
    values = values[values > GRAM_RESOLUTION * values.max(initial=0)]
    candidates = values[:MAX_COMPONENTS_FOR_RATIO] if isinstance(n_components, float) else values
    count = select_count(candidates, total, n_components)
    coefficients = basis @ (vectors[:, :count] / np.sqrt(values[:count]))
    return KernelEigenpairs(values, total, coefficients, -(matrix.row_means + mean) @ coefficients)


def _compute_kernel_moments(
    rows: Matrix, evaluator: KernelEvaluator, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return moments of the kernel between `rows` and the landmarks.

    These are the column means minus `shift`, the scatter matrix, and the total squared distance
    of `rows` from the landmarks' mean in feature space.
    """

    def sum_block(block: slice) -> tuple[np.ndarray, np.ndarray, float]:
        inputs = evaluator.prepare_rows(rows[block])
        kernel = evaluator.evaluate_pairs(inputs, evaluator.reference)
        means = kernel.mean(axis=1)
        squared_distance = np.sum(evaluator.evaluate_diagonal(inputs) - 2 * means + shift.mean())
        kernel -= shift
        kernel -= (means - shift.mean())[:, None]
        return kernel.sum(axis=0), kernel.T @ kernel, squared_distance

    size = len(shift)
    sums, scatter, squared_distance = np.zeros(size), np.zeros((size, size)), 0.0
    blocks = split_rows(rows.shape[0], size, 2 * size)
    with track_stage("Comparing rows with landmarks", len(blocks)) as advance:
        for block_sums, block_scatter, block_distance in map_blocks(sum_block, blocks):
            sums += block_sums
            scatter += block_scatter
            squared_distance += block_distance
            advance(1)
    check_overflow(scatter)
    return sums / rows.shape[0], scatter - np.outer(sums, sums / rows.shape[0]), squared_distance


def _solve_signed_eigenproblem(
    scatter: np.ndarray, signs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the descending eigenvalues Λ of F diag(signs) Fᵀ, given `scatter` = FᵀF, and W.

    F @ W is the matrix of eigenvectors times Λ.
    """
    values, vectors = np.linalg.eigh(scatter)
    root = vectors * np.sqrt(np.maximum(values, 0))
    if np.any(signs < 0):
        values, rotation = np.linalg.eigh(root.T * signs @ root)
        root = signs[:, None] * root @ rotation
    return values[::-1], root[:, ::-1]
