"""Eigensolvers for an exact centred kernel matrix: LAPACK, certified ARPACK and block Lanczos."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator
from scipy.linalg import eigh
from scipy.linalg.blas import dgemm, dsymv
from scipy.linalg.lapack import spotrf
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from lsa.linalg.lanczos import LanczosOptions, compute_top_eigenpairs
from lsa.linalg.rank_selection import RankSetting, grow_rank_to_target, select_rank
from lsa.progress import track_stage
from lsa.reducers.kernel_functions import KernelEvaluator, KernelMatrix, check_overflow
from lsa.runtime.blas import limit_blas_for_small_fit, limit_blas_threads
from lsa.runtime.threads import open_fork_join_pool

MAX_COMPONENTS_FOR_RATIO = 500
_ELBOW_COMPONENTS = 50
_MAX_LAPACK_ROWS = 300  # Up to this size LAPACK is fastest for any number of components.
_MAX_LAPACK_ROWS_FOR_RATIO = 2000
_ARPACK_RESTARTS = 20
_ARPACK_MIN_GAP = 1e-6
_CHOLESKY_MARGIN = 1e-3  # Far above the float32 rounding error of a factorization of that size.
_MIN_FLOAT32_ROWS = 2000
_MAX_FLOAT32_COLUMNS = 256  # With more, recomputing the kernel in float64 would cost too much.
_NEGATIVE_SPECTRUM_SAMPLE = 1000
_TOLERANCE = 1e-5

# Descending eigenvalues, eigenvectors as columns, and the sum of all positive eigenvalues.
type _Eigensystem = tuple[np.ndarray, np.ndarray, float]


@dataclass(frozen=True)
class KernelEigenpairs:
    """Scores are `kernel(rows, reference) @ coefficients + intercept`."""

    values: np.ndarray  # All computed positive eigenvalues, descending.
    total: float  # The sum of all positive eigenvalues, computed or not.
    coefficients: np.ndarray  # (n_reference_rows, n_components)
    intercept: np.ndarray
    scores: np.ndarray | None = None  # Of the reference rows, if the kernel was in float64.


def needs_full_eigendecomposition(row_count: int, n_components: RankSetting | None) -> bool:
    if isinstance(n_components, float):
        return row_count <= _MAX_LAPACK_ROWS_FOR_RATIO
    count = _ELBOW_COMPONENTS if isinstance(n_components, str) else n_components
    return count is None or row_count <= max(_MAX_LAPACK_ROWS, 12 * count)


def select_count(values: np.ndarray, total: float, n_components: RankSetting | None) -> int:
    """Return how many of the descending eigenvalues to keep."""
    if n_components is None or len(values) == 0:
        return len(values)
    candidates = values[:_ELBOW_COMPONENTS] if n_components == "elbow" else values
    return select_rank(candidates, total, n_components)


def solve_exact_kernel(
    evaluator: KernelEvaluator, n_components: RankSetting | None, rng: Generator
) -> KernelEigenpairs:
    """Solve the eigenproblem of the reference rows' kernel with the fastest suitable method."""
    row_count, column_count = evaluator.reference.rows.shape
    is_full = needs_full_eigendecomposition(row_count, n_components)
    suits_float32 = (
        row_count >= _MIN_FLOAT32_ROWS
        and column_count <= _MAX_FLOAT32_COLUMNS
        and evaluator.max_exponent_term < 1e3
    )
    if not is_full and suits_float32 and (result := _solve_float32(evaluator, n_components, rng)):
        return result
    matrix = KernelMatrix(evaluator, np.float64)
    check_overflow(matrix.row_means)
    certified = None
    if isinstance(n_components, int) and max(200, 25 * n_components - 1) < row_count <= 1300:
        # At these sizes ARPACK is faster than both LAPACK and block Lanczos.
        with limit_blas_threads(reuse_cores=True):
            certified = compute_certified_eigenpairs(matrix.to_centered_array(), n_components)
    if certified is not None:
        values, vectors = certified
        total = max(matrix.centered_trace + _estimate_negative_sum(evaluator), values.sum())
    elif is_full:
        with limit_blas_for_small_fit(row_count, row_count):
            values, vectors, total = _solve_with_lapack(matrix, evaluator, n_components)
    else:
        values, vectors, total = _solve_with_lanczos(matrix, evaluator, n_components, rng)
    values = values[values > matrix.estimate_noise(values[0])]
    return _build_eigenpairs(matrix, (values, vectors, total), n_components)


def compute_certified_eigenpairs(
    matrix: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the `count` largest eigenpairs by ARPACK, or None if one may have been missed.

    Single-vector Lanczos can miss a copy of a repeated eigenvalue. `matrix` is overwritten.
    """
    start = np.random.default_rng(0).standard_normal(len(matrix))
    operator = LinearOperator(matrix.shape, partial(dsymv, 1.0, matrix.T), dtype=matrix.dtype)
    try:
        values, vectors = eigsh(
            operator, count, which="LA", v0=start, tol=1e-10, maxiter=_ARPACK_RESTARTS
        )
    except ArpackError:
        return None
    values, vectors = values[::-1], vectors[:, ::-1]
    if np.min(values - np.append(values[1:], 0)) <= _ARPACK_MIN_GAP * abs(values[0]):
        return None
    # No eigenvalue ≥ λₖ was missed iff I − (A − VΛVᵀ) / λₖ is positive definite; tested by
    # Cholesky factorization.
    factor = 1 / values[-1]
    deflated = dgemm(factor, vectors * values, vectors.T, -factor, matrix.T, overwrite_c=True)
    np.fill_diagonal(deflated, (deflated.diagonal() + 1) * (1 - _CHOLESKY_MARGIN))
    failed = spotrf(deflated.astype(np.float32), lower=True, overwrite_a=True, clean=False)[1]
    return None if failed else (values, vectors)


def _solve_float32(
    evaluator: KernelEvaluator, n_components: RankSetting | None, rng: Generator
) -> KernelEigenpairs | None:
    """Solve in half the time and memory, or return None if rounding would affect the result."""
    matrix = KernelMatrix(evaluator, np.float32)
    magnitude = float(np.abs(matrix.diagonal).mean())
    in_range = 1e-12 < magnitude < 1e12 and np.isfinite(matrix.row_means).all()
    if not in_range or abs(matrix.centered_trace) < 1e-2 * magnitude * matrix.size:
        return None
    values, vectors, total = _solve_with_lanczos(matrix, evaluator, n_components, rng)
    if evaluator.kernel.name == "rbf":
        magnitude *= 1 + evaluator.reference.half_squares.mean()
    # Independent rounding errors of e in each entry move an eigenvalue by at most about 2e√n.
    error = float(np.finfo(np.float32).eps) * max(magnitude * np.sqrt(matrix.size), values[0])
    if values[select_count(values, total, n_components) - 1] < 1e3 * error:
        return None
    return _build_eigenpairs(matrix, (values[values > 1e2 * error], vectors, total), n_components)


def _solve_with_lapack(
    matrix: KernelMatrix, evaluator: KernelEvaluator, n_components: RankSetting | None
) -> _Eigensystem:
    size, centered = matrix.size, matrix.to_centered_array()
    is_definite = not evaluator.kernel.is_indefinite
    if isinstance(n_components, int) and 5 * n_components < size and is_definite:
        indices = (size - n_components, size - 1)
        values, vectors = eigh(centered, subset_by_index=indices, check_finite=False)
        if len(values) == n_components:  # LAPACK may return fewer if the last eigenvalue is tied.
            return values[::-1], vectors[:, ::-1], matrix.centered_trace
    values, vectors = np.linalg.eigh(centered)
    return values[::-1], vectors[:, ::-1], values[values > 0].sum()


def _solve_with_lanczos(
    matrix: KernelMatrix,
    evaluator: KernelEvaluator,
    n_components: RankSetting | None,
    rng: Generator,
) -> _Eigensystem:
    total = matrix.centered_trace + _estimate_negative_sum(evaluator)
    if total <= matrix.estimate_noise():
        return np.zeros(1), np.zeros((matrix.size, 1)), total
    count = n_components if isinstance(n_components, int) else _ELBOW_COMPONENTS
    with (
        track_stage("Computing kernel components"),
        limit_blas_threads(reuse_cores=True) as thread_count,
        open_fork_join_pool(thread_count) as pool,
    ):
        options = LanczosOptions(pool, cancellation_norm=float(np.abs(matrix.row_means).sum()))

        def solve_rank(rank: int) -> _Eigensystem:
            pairs = compute_top_eigenpairs(
                partial(matrix.multiply_centered, pool=pool),
                matrix.size,
                rank,
                dtype=matrix.dtype,
                tol=_TOLERANCE if matrix.dtype is np.float32 else _TOLERANCE**2,
                random_state=rng,
                options=options,
            )
            values = pairs.values.astype(np.float64)
            return values, pairs.vectors, max(total, values[values > 0].sum())

        def get_spectrum(eigensystem: _Eigensystem) -> tuple[np.ndarray, float, float]:
            values, _, total_variance = eigensystem
            return values, total_variance, matrix.estimate_noise(values[0])

        if not isinstance(n_components, float):
            return solve_rank(count)
        return grow_rank_to_target(
            solve_rank, get_spectrum, n_components, count, MAX_COMPONENTS_FOR_RATIO, growth=4
        )


def _estimate_negative_sum(evaluator: KernelEvaluator) -> float:
    """Estimate the absolute sum of the negative eigenvalues from a sample of the rows."""
    if not evaluator.kernel.is_indefinite:
        return 0.0
    row_count = len(evaluator.reference.half_squares)
    sample_size = min(_NEGATIVE_SPECTRUM_SAMPLE, row_count // 4)
    indices = np.random.default_rng(0).permutation(row_count)[:sample_size]
    sample = evaluator.reference.take_rows(indices)
    kernel = evaluator.evaluate_pairs(sample, sample)
    kernel -= kernel.mean(axis=0)
    with limit_blas_for_small_fit(*kernel.shape):
        values = np.linalg.eigvalsh(kernel - kernel.mean(axis=1)[:, None])
    return float(-values[values < 0].sum() * row_count / sample_size)


def _build_eigenpairs(
    matrix: KernelMatrix, eigensystem: _Eigensystem, n_components: RankSetting | None
) -> KernelEigenpairs:
    values, vectors, total = eigensystem
    count = select_count(values, total, n_components)
    coefficients = vectors[:, :count] / np.sqrt(values[:count])
    coefficients -= coefficients.mean(axis=0)
    intercept = -matrix.row_means @ coefficients
    is_float64 = matrix.dtype is np.float64
    scores = matrix.multiply_vectors(coefficients) + intercept if is_float64 else None
    return KernelEigenpairs(values, total, coefficients, intercept, scores)
