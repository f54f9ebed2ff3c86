"""The block Lanczos recurrence, with thick restarts (Wu and Simon 2000) and locking."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
lazy from scipy.linalg import get_lapack_funcs

from lsa.errors import InputError
from lsa.linalg.aligned_arrays import PANEL_WIDTH
from lsa.linalg.orthonormal_basis import OrthonormalBasis

type Multiply = Callable[[np.ndarray], np.ndarray]

_START_PERTURBATION = 1e-3
# The next block is reorthogonalized if a step amplified rounding error by more than the first of
# these, or if the loss of orthogonality exceeds the second, in units of rounding error.
_MAX_AMPLIFICATION = 2000
_MAX_ORTHOGONALITY_LOSS = 50
_MIN_SCIPY_ORDER = 128  # From this order, an eigenproblem repays the import of scipy.linalg.
_MAX_FLOAT32_CONDITION = 200  # float32 LAPACK is accurate up to this λ₁/λₖ.
# Ritz values form a cluster if their spread is within this many residuals, and this fraction.
_CLUSTER_RESIDUALS = 30
_CLUSTER_RELATIVE_SPREAD = 0.02


@dataclass(frozen=True)
class RitzPairs:
    """Ritz values in descending order. The Ritz vectors are Q·coefficients, for the basis Q."""

    values: np.ndarray
    coefficients: np.ndarray
    residuals: np.ndarray
    block_width: int

    @property
    def _max_cluster_size(self) -> int:
        """A block resolves a cluster as large as its width; this leaves a safety margin."""
        return 3 * self.block_width // 4

    def estimate_errors(self, k: int, safety_factor: float) -> np.ndarray:
        """Estimate how far each of the first k Ritz values is below its eigenvalue.

        The estimate is residual² / gap, with the gap measured `_max_cluster_size` values down. It
        is capped at `safety_factor` × residual; the factor allows for a larger eigenvalue hidden
        among many equal ones, which contributes little to their residuals.
        """
        values, residuals = self.values[:k], self.residuals[:k]
        gap_ends = np.minimum(np.arange(len(values)) + self._max_cluster_size, len(self.values) - 1)
        gaps = np.maximum(values - self.values[gap_ends], np.finfo(float).tiny)
        return residuals * (np.minimum(residuals, safety_factor * gaps) / gaps)

    def has_unresolved_cluster(self, k: int, margin: float) -> bool:
        """Return whether an eigenvalue above λₖ + `margin` may have a higher multiplicity."""
        size = self._max_cluster_size
        if k <= size:
            return False
        windows = sliding_window_view(self.values[:k], size)
        largest, magnitude = windows[:, 0], np.abs(windows[:, 0])
        residuals = np.median(sliding_window_view(self.residuals[:k], size), axis=1)
        spread = np.minimum(_CLUSTER_RESIDUALS * residuals, _CLUSTER_RELATIVE_SPREAD * magnitude)
        is_cluster = largest - windows[:, -1] <= spread + 1e-4 * magnitude
        return bool(np.any(is_cluster & (largest > self.values[k - 1] + margin)))


class BlockLanczos:
    """A Krylov basis Q and the projection QᵀMQ of a symmetric operator M.

    The first `locked_count` vectors are deflated. All values are those of `gain`·M, whose norm is
    near 1, so that their squares stay within float32.
    """

    def __init__(self, multiply: Multiply, basis: OrthonormalBasis, cancellation_norm: float):
        self.basis, self.width = basis, basis.width
        self.gain, self.norm, self.locked_count, self.step_count = 0.0, 0.0, 0, 0
        self._multiply, self._cancellation_norm = multiply, cancellation_norm
        self._projection = np.zeros((basis.capacity, basis.capacity), basis.dtype)
        self._coupled_start = 0  # The first vector that the last block is coupled to.
        self._pending_reorthogonalizations = 0

    @property
    def noise(self) -> float:
        """The rounding error of one product."""
        epsilon = float(np.finfo(self.basis.dtype).eps)
        return epsilon * (self.norm + self._cancellation_norm * self.gain)

    @property
    def ritz_count(self) -> int:
        """The number of Ritz pairs: unlocked vectors that have been multiplied by M."""
        return self.basis.count - self.width - self.locked_count

    @property
    def is_full(self) -> bool:
        return self.basis.count + self.width > self.basis.capacity

    def initialize_basis(self, power_iterations: int = 0) -> None:
        """Start from a random block, orthogonal to the locked vectors.

        The first Lanczos steps only damp the many small eigenvalues. Power iterations do the same,
        and add no vectors to store and orthogonalize against.
        """
        basis = self.basis
        self._reset_projection()
        block = basis.draw_random_block()
        for _ in range(power_iterations):
            basis.count, block = 0, self._apply_operator(block)
            basis.append_block(block, 0, reorthogonalize=False, noise=0.0, gain=self.gain)
            block = basis.block
        if power_iterations:  # A steep spectrum damps requested directions below rounding error.
            block = block + basis.draw_random_block(_START_PERTURBATION)
        basis.count = self.locked_count
        basis.append_block(block, 0, reorthogonalize=True, noise=0.0)

    def run_step(self) -> None:
        """Multiply the last block by M, and append the orthonormalized product to the basis.

        Reorthogonalization is periodic: a reorthogonalized block propagates no error, so every
        second block suffices unless a step amplifies rounding error too much.
        """
        basis, count, width = self.basis, self.basis.count, self.width
        pending = self._pending_reorthogonalizations
        reorthogonalize = pending > 0 or self.locked_count > 0
        product = self._apply_operator(basis.block)
        projections, coupling, orthogonality_loss = basis.append_block(
            product,
            self._coupled_start,
            reorthogonalize=reorthogonalize,
            noise=self.noise,
            gain=self.gain,
        )
        last, diagonal_block = slice(count - width, count), projections[-width:]
        self._projection[last, last] = (diagonal_block + diagonal_block.T) / 2
        self._projection[count : count + width, last] = coupling
        norms = np.linalg.norm(coupling, axis=1)
        self.norm = max(self.norm, np.linalg.norm(diagonal_block, axis=1).max(), norms.max())
        pending = pending - 1 if reorthogonalize else 1
        is_amplified = norms.min() * _MAX_AMPLIFICATION < self.norm
        if is_amplified or orthogonality_loss > _MAX_ORTHOGONALITY_LOSS * self.noise:
            pending = max(pending, 1)
        self._pending_reorthogonalizations = pending
        self._coupled_start, self.step_count = count - width, self.step_count + 1

    def compute_ritz_pairs(self, k: int) -> RitzPairs:
        """Return all Ritz values (Rayleigh-Ritz), the first k of them to full accuracy.

        There are k vectors and residuals, or all of them if the basis is full and must restart.
        """
        end = self.basis.count - self.width
        active = slice(self.locked_count, end)
        lower, vector_count = self._projection[active, active], end if self.is_full else k
        values, coefficients = compute_descending_eigh(lower, k, vector_count)
        self.norm = max(self.norm, values[0], -values[-1])
        coupling = self._projection[end : end + self.width, self._coupled_start : end]
        coupled = coefficients[self._coupled_start - self.locked_count :]
        residuals = np.linalg.norm(coupling.astype(np.float64) @ coupled, axis=0)
        return RitzPairs(values, coefficients, residuals, self.width)

    def restart(self, ritz: RitzPairs, keep_count: int) -> None:
        """Thick restart: shrink the basis to `keep_count` Ritz vectors and the last block."""
        start, end = self.locked_count, self.basis.count - self.width
        kept, coefficients = slice(start, start + keep_count), ritz.coefficients[:, :keep_count]
        coupling = self._projection[end : end + self.width, start:end] @ coefficients
        self.basis.compress(coefficients, start)
        self._reset_projection()
        self._projection[kept, kept] = np.diag(ritz.values[:keep_count])
        self._projection[kept.stop : kept.stop + self.width, kept] = coupling

    def lock_vectors(self, coefficients: np.ndarray) -> None:
        """Lock the vectors Q·coefficients, and start again in their orthogonal complement."""
        padded = np.pad(coefficients, [(0, 0), (0, -coefficients.shape[1] % PANEL_WIDTH)])
        self.basis.compress(padded)
        self.locked_count = padded.shape[1]
        self.initialize_basis()

    def _reset_projection(self) -> None:
        self._projection[:] = 0
        self._coupled_start, self._pending_reorthogonalizations = self.locked_count, 2

    def _apply_operator(self, block: np.ndarray) -> np.ndarray:
        product = self._multiply(block.astype(self.basis.dtype, copy=False))
        if not self.gain:
            max_magnitude = float(np.abs(product).max())
            if not math.isfinite(max_magnitude):
                raise InputError("The operator gave NaN or infinity; scale its input down.")
            self.gain = math.ldexp(1.0, -math.frexp(max_magnitude)[1])
        return product


def compute_descending_eigh(
    lower: np.ndarray, k: int, vector_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return all eigenvalues of a symmetric matrix, largest first, and `vector_count` eigenvectors.

    Only the lower triangle is read. float32 input is solved in float32 if that resolves the k-th
    eigenvalue, else in float64.
    """
    if len(lower) < _MIN_SCIPY_ORDER:
        values, vectors = np.linalg.eigh(lower.astype(np.float64, copy=False))
        return values[::-1], vectors[:, ::-1][:, :vector_count]
    # The stages of LAPACK's syevd, which would back-transform every eigenvector.
    names = "sytrd", "sytrd_lwork", "stevd", "ormqr"
    sytrd, sytrd_lwork, stevd, ormqr = get_lapack_funcs(names, [lower])
    work_size = int(sytrd_lwork(len(lower), lower=True)[0])
    reflectors, diagonal, subdiagonal, scales, _ = sytrd(lower, lower=True, lwork=work_size)
    values, vectors, status = stevd(diagonal, subdiagonal)
    if status:
        raise np.linalg.LinAlgError(f"LAPACK's stevd failed with status {status}.")
    is_resolved = np.abs(values).max() <= _MAX_FLOAT32_CONDITION * abs(float(values[-k]))
    if lower.dtype == np.float32 and not is_resolved:
        return compute_descending_eigh(lower.astype(np.float64), k, vector_count)
    vectors = vectors[:, ::-1][:, :vector_count].copy()
    operands = "L", "N", np.asfortranarray(reflectors[1:, :-1]), scales, vectors[1:]
    vectors[1:] = ormqr(*operands, lwork=int(ormqr(*operands, lwork=-1)[1][0]))[0]
    return values[::-1].astype(np.float64), vectors
