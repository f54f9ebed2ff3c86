"""Gram operators: the product BᵀB·X for a sharded, dense or sparse input.

B is the input, centred and scaled as requested, divided by `scale_factor` to avoid overflow, and
transposed if `is_transposed`, so that the solver's vectors have the shorter dimension.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from lsa.errors import InputError
from lsa.linalg.aligned_arrays import split_range
from lsa.linalg.rows import CsrView, RowShards, partition_rows
from lsa.linalg.sparse_matmul import MIN_COMPILED_NNZ, center_dense_columns, multiply_by_dense
from lsa.runtime.threads import ForkJoinPool
from lsa.shards.local import LocalShards
lazy from lsa.linalg.csr_kernels import merge_profiles, multiply_gram, profile_shards
lazy from lsa.linalg.split_matrix import SplitMatrix

# With a squared norm in this range, no significant quantity overflows or underflows float32.
_MIN_SQUARED_NORM, _MAX_SQUARED_NORM = 1e-20, 1e20
_CACHED_CELLS = 1 << 18
_DENSE_CHUNK_ROWS = 4096


class GramOperator:
    shape: tuple[int, int]
    squared_norm: float  # ‖B‖², Frobenius.
    scale_factor = 1.0
    is_transposed = False
    is_compiled = False  # Products run in compiled kernels.
    cancellation_norm = 0.0  # The squared norm of the implicit centring term; it adds error.
    copied_bytes = 0

    def __init__(self, pool: ForkJoinPool) -> None:
        self.pool = pool

    def multiply_gram(self, block: np.ndarray) -> np.ndarray:
        """Return BᵀB·block."""
        raise NotImplementedError

    def _needs_rescaling(self) -> bool:
        return not _MIN_SQUARED_NORM < self.squared_norm < _MAX_SQUARED_NORM

    def _sum_products(self, products: list[np.ndarray]) -> np.ndarray:
        """Sum the threads' partial products, in place in the first if it is writable."""
        total = products[0] if products[0].flags.writeable else products[0].copy()

        def add_rows(rows: slice) -> None:
            for product in products[1:]:
                total[rows] += product[rows]

        if len(products) > 1:
            jobs = min(self.pool.jobs, 1 + len(products) * total.size // _CACHED_CELLS)
            self.pool.map(add_rows, split_range(len(total), jobs))
        return total


class ShardedOperator(GramOperator):
    """CSR shards that are multiplied where they are stored, and never concatenated."""

    is_compiled = True

    def __init__(self, rows: RowShards, pool: ForkJoinPool) -> None:
        super().__init__(pool)
        self.shape, self._shards = rows.shape, rows.shards
        self._profile_shards()
        if self._needs_rescaling():
            self.scale_factor = _round_to_power_of_two(math.sqrt(self.squared_norm))
            self._shards = self._shards.derive(_divide_exactly, self.scale_factor)
            self._profile_shards()

    def _map_groups[R](self, function: Callable[..., R], *args: Any) -> list[R]:
        if isinstance(self._shards, LocalShards):  # Its own threads would start for each product.
            return self.pool.map(lambda group: function(group, *args), self._shards.split_groups())
        return self._shards.map_groups(function, *args)

    def _profile_shards(self) -> None:
        profiles = self._map_groups(profile_shards, self.shape[1])
        self.squared_norm, self._long_columns = merge_profiles(profiles)

    def multiply_gram(self, block: np.ndarray) -> np.ndarray:
        return self._sum_products(self._map_groups(multiply_gram, block, self._long_columns))


class LocalOperator(GramOperator):
    """A matrix in this process's memory. B is `matrix` − uvᵀ, where (u, v) is `shift`."""

    matrix: Any
    shift: tuple[np.ndarray, np.ndarray] | None = None

    def _set_matrix(self, matrix: Any) -> None:
        self.matrix, self.shape = matrix, matrix.shape
        self.squared_norm = self._compute_squared_norm()
        if self._needs_rescaling():
            entries = matrix.data if sparse.issparse(matrix) else matrix
            max_magnitude = max(entries.max(initial=0), -entries.min(initial=0))
            self.scale_factor = _round_to_power_of_two(float(max_magnitude))
            if max_magnitude:
                self.matrix = _divide_exactly(matrix, self.scale_factor)
                self.copied_bytes += entries.nbytes
                self.squared_norm = self._compute_squared_norm()

    def _compute_squared_norm(self) -> float:
        raise NotImplementedError

    def multiply_block(self, block: np.ndarray) -> np.ndarray:
        """Return B·block."""
        product = self._multiply_matrix(block)
        if self.shift:
            product -= np.outer(self.shift[0], self.shift[1] @ block)
        return product

    def _multiply_matrix(self, block: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def multiply_transposed(self, block: np.ndarray) -> np.ndarray:
        """Return Bᵀ·block."""
        product = self.matrix.T @ block
        if self.shift:
            product -= np.outer(self.shift[1], self.shift[0] @ block)
        return product

    def iterate_dense_chunks(self, row_count: int) -> Iterator[np.ndarray]:
        """Yield B as float64 arrays of `row_count` rows."""
        for start in range(0, self.shape[0], row_count):
            chunk = self.matrix[start : start + row_count]
            chunk = np.asarray(chunk.toarray() if sparse.issparse(chunk) else chunk, np.float64)
            if self.shift:
                chunk -= np.outer(self.shift[0][start : start + row_count], self.shift[1])
            yield chunk


class DenseOperator(LocalOperator):
    def __init__(
        self, source: np.ndarray, center: Any, scale: Any, dtype: Any, pool: ForkJoinPool
    ) -> None:
        super().__init__(pool)
        if center is not None or scale is not None:
            matrix = np.empty(source.shape, dtype)
            for rows in split_range(len(source), 1 + source.size // _CACHED_CELLS):
                chunk = source[rows] - (np.float64(0) if center is None else center)
                matrix[rows] = chunk if scale is None else chunk / scale
        else:
            matrix = source if source.flags.forc else np.ascontiguousarray(source)
        self.copied_bytes = 0 if matrix is source else matrix.nbytes
        self.is_transposed = matrix.shape[0] < matrix.shape[1]
        self._set_matrix(matrix.T if self.is_transposed else matrix)

    def _compute_squared_norm(self) -> float:
        entries = self.matrix.ravel("K")

        def sum_squares(span: slice) -> float:
            with np.errstate(over="ignore", invalid="ignore"):
                return float(entries[span] @ entries[span])

        return sum(self.pool.map(sum_squares, split_range(entries.size, 1 + entries.size // 2**16)))

    def _partition_chunks(self, max_rows: int) -> list[list[np.ndarray]]:
        """Split B into chunks of at most `max_rows` rows, assigned round-robin to the threads."""
        jobs = min(self.pool.jobs, self.shape[0])
        ranges = split_range(self.shape[0], jobs * math.ceil(self.shape[0] / (max_rows * jobs)))
        return [[self.matrix[rows] for rows in ranges[job::jobs]] for job in range(jobs)]

    def multiply_gram(self, block: np.ndarray) -> np.ndarray:
        def multiply_chunks(chunks: list[np.ndarray]) -> np.ndarray:
            total = np.zeros(block.shape[::-1], block.dtype)
            for chunk in chunks:
                chunk = chunk.astype(block.dtype, copy=False)
                total += (block.T @ chunk.T) @ chunk
            return total.T

        partitions = self._partition_chunks(max(256, _CACHED_CELLS // len(block)))
        return self._sum_products(self.pool.map(multiply_chunks, partitions))

    def compute_gram_matrix(self, dtype: Any) -> np.ndarray:
        """Return BᵀB as an explicit array."""

        def multiply_chunks(chunks: list[np.ndarray]) -> np.ndarray:
            total = np.zeros((self.shape[1],) * 2, dtype)
            for chunk in chunks:
                chunk = chunk.astype(dtype, copy=False)
                total += chunk.T @ chunk
            return total

        partitions = self._partition_chunks(_DENSE_CHUNK_ROWS)
        return self._sum_products(self.pool.map(multiply_chunks, partitions))

    def _multiply_matrix(self, block: np.ndarray) -> np.ndarray:
        n_rows, jobs = self.shape[0], self.pool.jobs
        product = np.empty((n_rows, block.shape[1]), block.dtype)

        def multiply_rows(rows: slice) -> None:
            product[rows] = self.matrix[rows] @ block

        chunk_count = jobs * math.ceil(n_rows / (_DENSE_CHUNK_ROWS * jobs))
        self.pool.map(multiply_rows, split_range(n_rows, chunk_count))
        return product


class SparseOperator(LocalOperator):
    """A sparse matrix, centred implicitly inside its products so that it stays sparse."""

    _split: Any = None  # A SplitMatrix, if `matrix` is CSC.

    def __init__(self, source: Any, center: Any, scale: Any, pool: ForkJoinPool) -> None:
        super().__init__(pool)
        matrix, self.is_transposed = source, source.shape[0] < source.shape[1]
        if center is not None:
            matrix, center = center_dense_columns(matrix, center)
        elif scale is not None:
            matrix = sparse.csr_array(matrix).astype(np.float64)
        if scale is not None:
            matrix.data /= scale[matrix.indices]
            center = None if center is None else center / scale
        self.is_compiled = matrix.nnz >= MIN_COMPILED_NNZ
        if not self.is_compiled or matrix.format not in ("csr", "csc"):
            matrix = matrix.T.tocsr().T if self.is_transposed else matrix.tocsr()
        matrix = matrix.T if self.is_transposed else matrix
        matrix = (sparse.csr_array if matrix.format == "csr" else sparse.csc_array)(matrix)
        if not self.is_compiled:
            matrix = matrix.astype(np.float64)  # scipy's sums are not blocked, so float32 drifts.
            matrix.sum_duplicates()
        is_compressed = source.format in ("csr", "csc")
        is_shared = is_compressed and np.may_share_memory(matrix.data, source.data)
        copy_count = (not is_shared) + (matrix.format == "csc")  # A SplitMatrix is a copy.
        matrix_bytes = matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes
        self.copied_bytes = copy_count * matrix_bytes
        self._set_matrix(matrix)
        self._transposed = self.matrix.T
        if center is not None and center.any():
            self._set_shift(center / self.scale_factor)

    def _compute_squared_norm(self) -> float:
        if not self.is_compiled:
            with np.errstate(over="ignore", invalid="ignore"):
                return float(np.square(self.matrix.data).sum())
        if self.matrix.format == "csc":
            self._split = SplitMatrix(self.matrix, self.pool)
            return self._split.squared_norm
        partitions = partition_rows(self.matrix, self.pool.jobs)
        self._views = [CsrView.from_matrix(self.matrix, rows) for rows in partitions]
        profiles = self.pool.map(lambda view: profile_shards([view], self.shape[1]), self._views)
        squared_norm, self._long_columns = merge_profiles(profiles)
        return squared_norm

    def _multiply_matrix(self, block: np.ndarray) -> np.ndarray:
        if self._split:
            return self._split.multiply_block(block)
        return multiply_by_dense(self.matrix, block, jobs=self.pool.jobs)

    def _set_shift(self, center: np.ndarray) -> None:
        ones = np.ones(self.shape[self.is_transposed])
        u, v = self.shift = (center, ones) if self.is_transposed else (ones, center)
        # With p = Mᵀu − ‖u‖²v/2, (M − uvᵀ)ᵀ(M − uvᵀ) = MᵀM − pvᵀ − vpᵀ.
        self._correction = np.stack([self._transposed @ u - (u @ u) / 2 * v, v])
        self.squared_norm = max(0.0, self.squared_norm - 2 * float(self._correction[0] @ v))
        self.cancellation_norm = float((u @ u) * (v @ v))

    def multiply_gram(self, block: np.ndarray) -> np.ndarray:
        if self._split:
            product = self._split.multiply_gram(block)
        elif self.is_compiled:
            columns = self._long_columns
            products = self.pool.map(lambda v: multiply_gram([v], block, columns), self._views)
            product = self._sum_products(products)
        else:
            product = self._transposed @ (self.matrix @ block)
        if self.shift:
            product -= self._correction.T @ (self._correction @ block)[::-1]
        return product


def _round_to_power_of_two(magnitude: float) -> float:
    """Round down to a power of two, by which floating-point division is exact."""
    if not math.isfinite(magnitude):
        raise InputError("The matrix contains NaN or infinity; remove or fill those entries first.")
    return math.ldexp(0.5, math.frexp(magnitude)[1])


def _divide_exactly(matrix: Any, power_of_two: float) -> Any:
    exponent = 1 - math.frexp(power_of_two)[1]
    if not sparse.issparse(matrix):
        return np.ldexp(matrix, exponent)
    data = np.ldexp(matrix.data, exponent)
    return type(matrix)((data, matrix.indices, matrix.indptr), matrix.shape)
