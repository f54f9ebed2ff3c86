"""Numerically stable kernel functions, and a kernel matrix stored as its lower triangle."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.spatial.distance import cdist

from lsa.errors import InputError
from lsa.reducers.row_blocks import map_blocks, split_rows
from lsa.reducers.validation import Matrix, convert_to_dense, is_sparse
from lsa.runtime.threads import ForkJoinPool

KERNELS = ("rbf", "poly", "sigmoid", "cosine", "linear")
# Thresholds on KernelEvaluator.max_exponent_term.
_EXPM1_BELOW = 1e-3  # The RBF kernel is close to 1, so exp(x) − 1 preserves more digits.
_DIRECT_DISTANCES_ABOVE = 1e8  # ‖x‖² + ‖y‖² − 2x·y would cancel.
_CENTERED_TOLERANCE = 1e-9  # Rows with a relative mean below this need no centred copy.
_MIN_EXPONENT = -50.0  # Avoids subnormal results, which would slow every later product.


@dataclass(frozen=True)
class Kernel:
    name: str
    gamma: float
    degree: float
    coef0: float

    @property
    def is_indefinite(self) -> bool:
        is_poly = self.name == "poly"
        return self.name == "sigmoid" or (is_poly and (self.coef0 < 0 or self.degree % 1 != 0))


class KernelInputs(NamedTuple):
    """Rows normalized and translated so that the kernel is a function of their dot products."""

    rows: Matrix
    half_squares: np.ndarray  # Half of each row's scaled dot product with itself.

    def take_rows(self, indices: slice | np.ndarray) -> Self:
        return type(self)(self.rows[indices], self.half_squares[indices])


class KernelEvaluator:
    """Evaluates a kernel, up to additive terms that centring in feature space removes.

    Attributes:
        reference: The training rows or landmarks that other rows are compared with.
        max_exponent_term: The largest γ‖x‖² in `reference` for the RBF kernel, else 0.
    """

    def __init__(self, kernel: Kernel, reference_rows: Matrix) -> None:
        self.kernel, self._is_sparse = kernel, is_sparse(reference_rows)
        self._product_scale = {"rbf": 2 * kernel.gamma, "cosine": 1, "linear": 1}.get(
            kernel.name, kernel.gamma
        )
        with np.errstate(over="ignore", invalid="ignore"):
            self._origin = self._choose_origin(self._normalize_rows(reference_rows))
            self.reference = self.prepare_rows(reference_rows)
        is_rbf = kernel.name == "rbf"
        self.max_exponent_term = float(self.reference.half_squares.max()) if is_rbf else 0.0

    def prepare_rows(self, rows: Matrix) -> KernelInputs:
        rows = self._normalize_rows(rows if self._is_sparse else convert_to_dense(rows))
        rows = rows.astype(np.float64, copy=False) if self._origin is None else rows - self._origin
        return KernelInputs(rows, _sum_row_squares(rows) * (self._product_scale / 2))

    def evaluate_pairs(
        self, left: KernelInputs, right: KernelInputs, out: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the kernel of every pair, shape (n_left, n_right)."""
        if self.max_exponent_term > _DIRECT_DISTANCES_ABOVE:
            distances = cdist(
                convert_to_dense(left.rows), convert_to_dense(right.rows), "sqeuclidean"
            )
            return np.exp(np.maximum(-self.kernel.gamma * distances, _MIN_EXPONENT), out=out)
        if self._is_sparse:
            products = np.positive(convert_to_dense(left.rows @ right.rows.T), out=out)
        else:
            products = np.matmul(left.rows, right.rows.T, out=out)
        products *= self._product_scale
        return self._apply_nonlinearity(products, left.half_squares[:, None], right.half_squares)

    def evaluate_diagonal(self, inputs: KernelInputs) -> np.ndarray:
        """Return k(x, x) for each row."""
        half_squares = inputs.half_squares
        return self._apply_nonlinearity(2 * half_squares, half_squares, half_squares)

    def _apply_nonlinearity(
        self, products: np.ndarray, left_squares: np.ndarray, right_squares: np.ndarray
    ) -> np.ndarray:
        """Convert scaled dot products to kernel values, in place."""
        name = self.kernel.name
        if name in ("cosine", "linear"):
            return products
        if name == "rbf":
            products -= left_squares
            products -= right_squares
            if -4 * self.max_exponent_term < _MIN_EXPONENT:
                np.clip(products, _MIN_EXPONENT, 0, out=products)
            exponential = np.expm1 if self.max_exponent_term < _EXPM1_BELOW else np.exp
            return exponential(products, out=products)
        products += self.kernel.coef0
        if name == "sigmoid":
            return np.tanh(products, out=products)
        products[...] = _compute_power(products, self.kernel.degree)
        return products

    def _choose_origin(self, rows: Matrix) -> np.ndarray | None:
        """Return the mean if the centred kernel is translation invariant, to avoid cancellation."""
        if self.kernel.name not in ("rbf", "cosine", "linear") or self._is_sparse:
            return None
        mean = rows.mean(axis=0, dtype=np.float64)
        is_centered = np.abs(mean).max() < _CENTERED_TOLERANCE * np.abs(rows[0]).max()
        return None if self.kernel.name == "rbf" and is_centered else mean

    def _normalize_rows(self, rows: Matrix) -> Matrix:
        if self.kernel.name != "cosine":
            return rows
        norms = np.sqrt(_sum_row_squares(rows))
        divisors = np.where(norms > 0, norms, 1)[:, None]
        return rows.multiply(1 / divisors).tocsr() if is_sparse(rows) else rows / divisors


class KernelMatrix:
    """The kernel among an evaluator's reference rows, as row panels up to the diagonal block."""

    def __init__(self, evaluator: KernelEvaluator, dtype: type) -> None:
        self.size, self.dtype = len(evaluator.reference.half_squares), dtype
        with np.errstate(over="ignore"):
            inputs = KernelInputs(*(part.astype(dtype, copy=False) for part in evaluator.reference))
        self._blocks = split_rows(self.size, self.size)
        ends = np.cumsum([(block.stop - block.start) * block.stop for block in self._blocks])
        # A single allocation is backed by huge pages, which avoids most page faults.
        buffers = np.split(np.empty(ends[-1], dtype), ends[:-1])
        self._panels = {
            block.start: buffer.reshape(-1, block.stop)
            for block, buffer in zip(self._blocks, buffers, strict=True)
        }

        def fill_panel(block: slice) -> np.ndarray:
            """Return the contribution of the panel and its transpose to the row sums."""
            rows, earlier_rows = inputs.take_rows(block), inputs.take_rows(slice(block.start))
            panel = self._panels[block.start]
            evaluator.evaluate_pairs(rows, earlier_rows, panel[:, : block.start])
            evaluator.evaluate_pairs(rows, rows, panel[:, block])  # A symmetric product (SYRK).
            sums = np.ones(len(panel), panel.dtype) @ panel
            sums[block] = panel @ np.ones(block.stop, dtype)
            return sums

        self.row_means = np.zeros(self.size)
        for sums in map_blocks(fill_panel, self._blocks):
            with np.errstate(invalid="ignore"):
                self.row_means[: len(sums)] += sums / self.size
        diagonals = [panel.diagonal(start) for start, panel in self._panels.items()]
        self.diagonal = np.concatenate(diagonals)

    @property
    def centered_trace(self) -> float:
        return float(self.diagonal.sum(dtype=np.float64) - self.row_means.sum())

    def estimate_noise(self, largest_eigenvalue: float = 0.0) -> float:
        """Return the largest eigenvalue that float64 rounding could produce."""
        uncentered_norm = max(np.abs(self.row_means).sum(), np.abs(self.diagonal).max())
        return float(max(1e-12 * largest_eigenvalue, 1e-14 * uncentered_norm))

    def multiply_vectors(self, vectors: np.ndarray, pool: ForkJoinPool | None = None) -> np.ndarray:
        vectors, pool = np.ascontiguousarray(vectors, self.dtype), pool or ForkJoinPool()

        def multiply_panels(thread_index: int) -> np.ndarray:
            product = np.zeros(vectors.shape)
            for block in self._blocks[thread_index :: pool.jobs]:
                panel = self._panels[block.start]
                product[block] += panel @ vectors[: block.stop]
                product[: block.start] += panel[:, : block.start].T @ vectors[block]
            return product

        first, *others = pool.map(multiply_panels, range(min(pool.jobs, len(self._blocks))))
        return sum(others, first)

    def multiply_centered(self, vectors: np.ndarray, pool: ForkJoinPool) -> np.ndarray:
        """Return H K H @ vectors, where H is the centring matrix."""
        averaging = np.full(self.size, 1 / self.size)
        product = self.multiply_vectors(vectors - averaging @ vectors, pool)
        return (product - averaging @ product).astype(vectors.dtype, copy=False)

    def to_centered_array(self) -> np.ndarray:
        """Return H K H as a full float64 array."""
        array = np.empty((self.size, self.size))
        for block in self._blocks:
            panel = self._panels[block.start]
            array[block, : block.stop] = panel
            array[: block.start, block] = panel[:, : block.start].T
        array -= self.row_means
        array -= (self.row_means - self.row_means.mean())[:, None]
        return array


def check_overflow(values: np.ndarray) -> None:
    if not np.isfinite(values).all():
        raise InputError(
            "The kernel overflows; standardize the columns, or lower `gamma` or `degree`."
        )


def _sum_row_squares(rows: Matrix) -> np.ndarray:
    if is_sparse(rows):
        return rows.multiply(rows) @ np.ones(rows.shape[1])
    return np.einsum("ij,ij->i", rows, rows, dtype=np.float64)


def _compute_power(base: np.ndarray, degree: float) -> np.ndarray:
    """Exponentiate by squaring, which is many times faster than `np.power`."""
    if degree % 1 or degree == 0:
        return np.power(base, degree)
    if degree == 1:
        return base
    result = np.square(_compute_power(base, degree // 2))
    return np.multiply(result, base, out=result) if degree % 2 else result
