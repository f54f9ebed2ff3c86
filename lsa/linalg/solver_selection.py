"""Select the SVD method by the condition number σ₁/σₖ, which a Gram matrix squares.

The cheapest method runs first: Lanczos on BᵀB in the input's precision. If that cannot resolve
σₖ, it is repeated in float64. The last resort avoids BᵀB: QR, or Lanczos on the augmented matrix.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lsa.linalg.block_lanczos import Multiply
from lsa.linalg.lanczos import (
    Eigenpairs,
    InsufficientPrecisionError,
    LanczosOptions,
    compute_dense_eigenpairs,
    compute_top_eigenpairs,
)
from lsa.linalg.operators import (
    DenseOperator,
    GramOperator,
    LocalOperator,
    ShardedOperator,
    SparseOperator,
)
from lsa.linalg.rank_selection import (
    MAX_ELBOW_RANK,
    RankSetting,
    grow_rank_to_target,
    normalize_signs,
    select_rank,
)
from lsa.linalg.rows import RowShards
from lsa.linalg.workspace import check_workspace, is_small_problem
from lsa.progress import Advance
from lsa.runtime.threads import ForkJoinPool

_RANK_TOLERANCE = {np.dtype(np.float32): 1e-6, np.dtype(np.float64): 1e-12}  # Relative to σ₁.
_MAX_TINY_FLOPS = 500_000
_INITIAL_RANK = 32
_MIN_CONDITION_LIMIT = 1e4  # For the randomized solver, and for float64 with `tol` near epsilon.
_MAX_EXPLICIT_GRAM_SIZE = 2048
_QR_CHUNK_ROWS = 2048


@dataclass(frozen=True)
class Decomposition:
    """The truncated SVD of a matrix A, without U. `components.T` is C-contiguous."""

    components: np.ndarray  # (k, n_features), orthonormal rows.
    singular_values: np.ndarray  # Descending.
    residuals: np.ndarray  # max(‖Av − σu‖, ‖Aᵀu − σv‖) / σ.
    squared_norm: float  # ‖A‖², Frobenius.
    variance_ratios: np.ndarray  # σ² / ‖A‖², also where those two overflow.
    max_error: float  # An estimate of the largest relative error of a singular value.


class PartialSvd(NamedTuple):
    """Singular values of an operator's B, with relative residuals and relative error estimates."""

    values: np.ndarray
    vectors: np.ndarray  # Columns: right singular vectors of B, or of the input if `is_oriented`.
    residuals: np.ndarray
    errors: np.ndarray
    is_oriented: bool = False


@dataclass(frozen=True)
class SvdDispatcher:
    """The parameters of one `decompose` call, and the methods that it tries in order."""

    n_components: RankSetting
    is_randomized: bool
    tol: float
    rng: np.random.Generator
    pool: ForkJoinPool
    memory: int | None
    advance: Advance

    def compute_svd(self, matrix: Any, center: Any, scale: Any) -> Decomposition:
        dtype, max_rank = np.dtype(matrix.dtype), min(matrix.shape)
        if max_rank == 0:
            return _make_empty_result(matrix.shape[1], dtype)
        is_local = not isinstance(matrix, RowShards)
        is_tiny = is_local and max(matrix.shape) * max_rank**2 <= _MAX_TINY_FLOPS
        precision = np.dtype(np.float64) if is_tiny else dtype
        operator = self._create_operator(matrix, center, scale, precision)
        if operator.squared_norm == 0:
            return _make_empty_result(matrix.shape[1], dtype)
        svd = None if is_tiny else self._try_gram(operator, precision, dtype)
        if svd is None and precision == np.float32:
            if center is not None or scale is not None:
                del operator
                operator = self._create_operator(matrix, center, scale, np.float64)
            svd = self._try_gram(operator, np.dtype(np.float64), dtype)
        if svd is None:
            assert isinstance(operator, LocalOperator)
            solve = partial(self._solve_without_gram, operator, is_tiny)
            svd = self._solve_to_required_rank(operator, dtype, solve)
        return self._build_result(operator, svd, dtype)

    def _create_operator(self, matrix: Any, center: Any, scale: Any, dtype: Any) -> GramOperator:
        if isinstance(matrix, RowShards):
            return ShardedOperator(matrix, self.pool)
        if sparse.issparse(matrix):
            return SparseOperator(matrix, center, scale, self.pool)
        return DenseOperator(matrix, center, scale, dtype, self.pool)

    def _get_available_bytes(self, operator: GramOperator) -> int | None:
        return None if self.memory is None else self.memory - operator.copied_bytes

    def _try_gram(
        self, operator: GramOperator, precision: np.dtype, dtype: np.dtype
    ) -> PartialSvd | None:
        """Solve on BᵀB in `precision`. Return None if σ₁²/σₖ² is too large for that."""
        is_double = precision == np.float64
        max_condition = self.tol / float(np.finfo(precision).eps) / (100 if is_double else 1)
        if is_double or self.is_randomized:
            max_condition = max(max_condition, _MIN_CONDITION_LIMIT)
        if precision != dtype or (isinstance(operator, ShardedOperator) and is_double):
            max_condition = math.inf  # float64 resolves every value above float32's rank tolerance.
        if max_condition <= 1:
            return None
        with suppress(InsufficientPrecisionError):
            # For a ratio or the elbow, the last value computed is not the last one kept.
            early_limit = max_condition if isinstance(self.n_components, int) else math.inf
            solve = partial(self._solve_gram, operator, precision, dtype, early_limit)
            svd = self._solve_to_required_rank(operator, dtype, solve)
            variances = svd.values**2
            last = variances[select_rank(variances, operator.squared_norm, self.n_components) - 1]
            norm = variances[0] + operator.cancellation_norm
            if max_condition == math.inf or last * max_condition >= norm:
                return svd
        return None

    def _solve_gram(
        self, operator: GramOperator, precision: Any, dtype: Any, max_condition: float, k: int
    ) -> PartialSvd:
        size, memory = operator.shape[1], self._get_available_bytes(operator)
        multiply_gram: Multiply = operator.multiply_gram
        result_dtype = precision if operator.is_transposed else dtype
        fixed_passes, is_small = self.is_randomized, is_small_problem(size, k)
        is_narrow = size <= min(32 * (k + 10), _MAX_EXPLICIT_GRAM_SIZE)
        if isinstance(operator, DenseOperator) and (is_narrow or is_small):
            check_workspace(2 * self.pool.jobs * size * size * precision.itemsize, memory, k)
            gram = operator.compute_gram_matrix(precision)
            multiply_gram, fixed_passes = partial(np.matmul, gram), False
            if is_small:
                return _convert_eigenpairs(compute_dense_eigenpairs(gram, k, result_dtype))

        def multiply_block(block: np.ndarray) -> np.ndarray:
            self.advance(1)
            return multiply_gram(block)

        options = LanczosOptions(
            self.pool,
            is_semidefinite=True,
            cancellation_norm=operator.cancellation_norm,
            fixed_passes=fixed_passes,
            is_sharded=isinstance(operator, ShardedOperator),
            max_condition=max_condition,
            result_dtype=result_dtype,
            is_compiled=operator.is_compiled,
        )
        # A relative error in σ² halves in σ, so `tol` has a safety factor of two.
        return _convert_eigenpairs(
            self._run_lanczos(multiply_block, size, k, precision, memory, options)
        )

    def _solve_without_gram(self, operator: LocalOperator, is_tiny: bool, k: int) -> PartialSvd:
        """Use QR for a small problem, else Lanczos on [[0, B], [Bᵀ, 0]], with eigenvalues ±σ."""
        n_rows, memory = operator.shape[0], self._get_available_bytes(operator)
        if is_tiny or is_small_problem(operator.shape[1], 2 * k):
            return _solve_by_qr(operator, k, memory)

        def multiply_augmented(block: np.ndarray) -> np.ndarray:
            upper, lower = block[:n_rows], block[n_rows:]
            return np.vstack([operator.multiply_block(lower), operator.multiply_transposed(upper)])

        options = LanczosOptions(self.pool, cancellation_norm=operator.cancellation_norm**0.5)
        values, vectors, residuals, errors = self._run_lanczos(
            multiply_augmented, sum(operator.shape), k, np.float64, memory, options
        )
        values = np.maximum(values, 0)
        right = vectors[:n_rows] if operator.is_transposed else vectors[n_rows:]
        residuals, errors = _make_relative(residuals, values), _make_relative(errors, values)
        return PartialSvd(values, right * 2**0.5, residuals, errors, is_oriented=True)

    def _run_lanczos(
        self, multiply: Multiply, size: int, k: int, dtype: Any, memory: Any, options: Any
    ) -> Eigenpairs:
        shared = {"tol": self.tol, "random_state": self.rng, "memory": memory, "options": options}
        return compute_top_eigenpairs(multiply, size, k, dtype=dtype, **shared)

    def _solve_to_required_rank(
        self, operator: GramOperator, dtype: np.dtype, solve: Callable[[int], PartialSvd]
    ) -> PartialSvd:
        """Call `solve(k)` with a k large enough for `select_rank` to apply `n_components`."""
        requested, max_rank = self.n_components, min(operator.shape)
        if not isinstance(requested, float):
            return solve(min(max_rank, requested if isinstance(requested, int) else MAX_ELBOW_RANK))

        def solve_rank(k: int) -> PartialSvd:
            return solve(max_rank if is_small_problem(operator.shape[1], k) else k)

        def get_spectrum(svd: PartialSvd) -> tuple[np.ndarray, float, float]:
            floor = (_RANK_TOLERANCE[dtype] * svd.values[0]) ** 2
            return svd.values**2, operator.squared_norm, floor

        return grow_rank_to_target(solve_rank, get_spectrum, requested, _INITIAL_RANK, max_rank)

    def _build_result(self, operator: GramOperator, svd: PartialSvd, dtype: Any) -> Decomposition:
        """Truncate to the selected rank, and undo the operator's transposition and scaling."""
        norm = math.sqrt(svd.values[0] ** 2 + operator.cancellation_norm)
        values = svd.values[svd.values > _RANK_TOLERANCE[dtype] * norm]
        k = select_rank(values**2, operator.squared_norm, self.n_components)
        if k == 0:
            return _make_empty_result(operator.shape[not operator.is_transposed], dtype)
        values, vectors = values[:k], svd.vectors[:, :k]
        if operator.is_transposed and not svd.is_oriented:
            assert isinstance(operator, LocalOperator)
            required_bytes = sum(operator.shape) * k * vectors.itemsize
            check_workspace(required_bytes, self._get_available_bytes(operator), k)
            vectors /= values.astype(vectors.dtype)
            vectors = operator.multiply_block(vectors)
        is_derived = svd.is_oriented or operator.is_transposed
        if is_derived and (vectors.dtype == np.float64 or values[0] > 10 * values[-1]):
            _reorthonormalize_columns(vectors, self.rng)
        return Decomposition(
            normalize_signs(np.ascontiguousarray(vectors, dtype).T, self.pool),
            _unscale_values(values, operator.scale_factor, dtype),
            svd.residuals[:k],
            operator.squared_norm * operator.scale_factor * operator.scale_factor,
            values**2 / operator.squared_norm,
            float(svd.errors[:k].max()),
        )


def _solve_by_qr(operator: LocalOperator, k: int, memory: int | None) -> PartialSvd:
    """Reduce B to a triangular factor by chunked QR (TSQR), and take its SVD by LAPACK."""
    n_rows, size = operator.shape
    chunk_rows = max(_QR_CHUNK_ROWS, 4 * size)
    check_workspace(8 * size * (4 * min(chunk_rows, n_rows) + 6 * size), memory, k)
    triangle: Any = np.zeros((0, size))
    for chunk in operator.iterate_dense_chunks(chunk_rows):
        triangle = np.linalg.qr(np.vstack([triangle, chunk]), mode="r")
    _, values, vectors = np.linalg.svd(triangle)
    noise = _make_relative(np.finfo(float).eps * values[0], values[:k])
    return PartialSvd(values[:k], np.ascontiguousarray(vectors[:k].T), noise, noise)


def _unscale_values(values: np.ndarray, scale_factor: float, dtype: np.dtype) -> np.ndarray:
    """Return `values * scale_factor` in `dtype`, or in float64 if they are out of its range."""
    with np.errstate(over="ignore"):
        values, limits = values * scale_factor, np.finfo(dtype)
    return values.astype(dtype) if limits.tiny < values[-1] and values[0] < limits.max else values


def _reorthonormalize_columns(vectors: np.ndarray, rng: np.random.Generator) -> None:
    """Apply Cholesky QR in place, if a random probe shows a loss of orthogonality."""
    probe = rng.standard_normal(vectors.shape[1], vectors.dtype)
    if np.abs((vectors @ probe) @ vectors - probe).max() < 1000 * np.finfo(vectors.dtype).eps:
        return
    inverse_factor = np.linalg.inv(np.linalg.cholesky(vectors.T @ vectors)).T
    for rows in np.array_split(vectors, 1 + len(vectors) // 4096):
        rows[:] = rows @ inverse_factor


def _convert_eigenpairs(pairs: Eigenpairs) -> PartialSvd:
    """Convert eigenpairs of BᵀB to singular values and right vectors of B."""
    squares = np.maximum(pairs.values, 0)
    residuals, errors = (_make_relative(e, squares) for e in (pairs.residuals, pairs.errors))
    return PartialSvd(np.sqrt(squares), pairs.vectors, residuals, errors / 2)


def _make_relative(errors: Any, values: np.ndarray) -> np.ndarray:
    """Return `errors / values`, capped at 1."""
    return errors / np.maximum(np.maximum(values, errors), np.finfo(float).tiny)


def _make_empty_result(n_columns: int, dtype: np.dtype) -> Decomposition:
    empty = np.zeros(0, dtype)
    return Decomposition(np.zeros((n_columns, 0), dtype).T, empty, empty, 0.0, empty, 0.0)
