"""The largest eigenpairs of a symmetric operator: the block Lanczos driver and stopping rule."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lsa.errors import InputError, LsaError
from lsa.linalg.aligned_arrays import PANEL_WIDTH
from lsa.linalg.basis_storage import BasisPartition
from lsa.linalg.block_lanczos import BlockLanczos, Multiply, RitzPairs, compute_descending_eigh
from lsa.linalg.orthonormal_basis import OrthonormalBasis
from lsa.linalg.workspace import check_workspace, choose_basis_shape, is_small_problem
from lsa.runtime.threads import ForkJoinPool
lazy from lsa.linalg.panel_storage import PanelPartition

_LARGE_K = 64
_STRICT_STEPS = 200  # After this many steps, an eigenvalue hidden in a cluster has emerged.
_CLUSTER_CONFIRMATION_STEPS = 2
_FIXED_PASSES_TOLERANCE = 0.08  # Of an eigenvalue, which is 4% of a singular value.
_MAX_STEPS = 100_000
_NOISE_MULTIPLE = 4
_MAX_RESIDUAL = 25  # In units of `tol`. A Ritz value converges well before its vector.


class Eigenpairs(NamedTuple):
    values: np.ndarray  # (k,), descending.
    vectors: np.ndarray  # (size, k).
    residuals: np.ndarray  # (k,): ‖Mv − λv‖.
    errors: np.ndarray  # (k,): the estimated absolute error of each value.


class InsufficientPrecisionError(ArithmeticError):
    """λ₁/λₖ exceeds `max_condition`, so the working precision cannot resolve λₖ."""


@dataclass(frozen=True)
class LanczosOptions:
    pool: ForkJoinPool = field(default_factory=ForkJoinPool)
    is_semidefinite: bool = False  # No eigenvalue is negative.
    cancellation_norm: float = 0.0  # The norm of terms that cancel inside a product.
    fixed_passes: bool = False  # Randomized block Krylov: stop after a fixed number of products.
    is_sharded: bool = False
    max_condition: float = math.inf
    result_dtype: Any = None
    is_compiled: bool = False  # The operator runs compiled kernels, so ours cost no extra import.


def compute_top_eigenpairs(
    multiply: Multiply,
    size: int,
    k: int,
    *,
    dtype: Any = np.float64,
    tol: float = 1e-4,
    random_state: Any = 0,
    memory: int | None = None,
    options: LanczosOptions | None = None,
) -> Eigenpairs:
    """Return the k algebraically largest eigenpairs; `multiply` maps (size, b) to (size, b).

    Each value has a relative error within `tol`, or an absolute one within the rounding of λ₁.
    """
    options, k, dtype = options or LanczosOptions(), min(k, size), np.dtype(dtype)
    if is_small_problem(size, k):
        check_workspace(5 * size * size * dtype.itemsize, memory, k)
        matrix = _materialize_operator(multiply, size, dtype)
        return compute_dense_eigenpairs(matrix, k, options.result_dtype)
    fixed_width, power_iterations, step_count = _plan_fixed_passes(k, options.is_sharded)
    width = fixed_width if options.fixed_passes else PANEL_WIDTH
    capacity, width = choose_basis_shape(size, k, width, dtype, options.pool.jobs, memory)
    rng, storage = create_random_generator(random_state), _choose_storage(dtype, options)
    basis = OrthonormalBasis((size, capacity), width, dtype, rng, options.pool, storage)
    lanczos = BlockLanczos(multiply, basis, options.cancellation_norm)
    if options.fixed_passes:
        lanczos.initialize_basis(power_iterations)
        ritz = _run_fixed_passes(lanczos, k, step_count * fixed_width // width)
        margin = max(tol * abs(ritz.values[k - 1]), ritz.estimate_errors(k, 1).max())
    else:
        lanczos.initialize_basis(_choose_power_iterations(k, options))
    if not options.fixed_passes or ritz.has_unresolved_cluster(k, margin + lanczos.noise):
        ritz = _iterate_to_convergence(lanczos, k, tol, max_condition=options.max_condition)
        if _has_cluster(lanczos, ritz, k, tol):
            # Close values can look repeated merely because their residuals are still large.
            ritz = _iterate_to_convergence(lanczos, k, tol, min_steps=_CLUSTER_CONFIRMATION_STEPS)
        if _has_cluster(lanczos, ritz, k, tol):
            ritz = _find_repeated_eigenvalues(lanczos, ritz, k, tol)
    vectors = basis.extract_vectors(ritz.coefficients[:, :k], options.result_dtype or dtype)
    gain, noise = lanczos.gain, lanczos.noise
    residuals, errors = ritz.residuals[:k] + noise, ritz.estimate_errors(k, 1) + noise
    return Eigenpairs(ritz.values[:k] / gain, vectors, residuals / gain, errors / gain)


def create_random_generator(random_state: Any) -> np.random.Generator:
    """Return a `Generator` for a seed, None, a `Generator` or a `RandomState`."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"`random_state` cannot be {random_state!r}; give a non-negative integer, or None."
        ) from error


def compute_dense_eigenpairs(matrix: np.ndarray, k: int, dtype: Any = None) -> Eigenpairs:
    """Return the k largest eigenpairs of a symmetric array, by LAPACK."""
    values, vectors = compute_descending_eigh(matrix, k, k)
    noise = np.full(k, np.finfo(matrix.dtype).eps * np.abs(values).max())
    vectors = np.ascontiguousarray(vectors, dtype or matrix.dtype)
    return Eigenpairs(values[:k], vectors, noise, noise)


def _plan_fixed_passes(k: int, is_sharded: bool) -> tuple[int, int, int]:
    """Return the randomized solver's block width, power iteration count and step count.

    Narrow blocks halve the cost of orthogonalization. Wide blocks minimize the passes over shards,
    which may be on disk or on other machines.
    """
    blocks_per_k = 5 if is_sharded else 14
    width = PANEL_WIDTH * math.ceil((k + 10) / (blocks_per_k * PANEL_WIDTH))
    return width, 3 if k >= _LARGE_K else 1, math.ceil((2.2 * k + 50) / width)


def _choose_power_iterations(k: int, options: LanczosOptions) -> int:
    """Return the initial power iteration count. For a small k, only compiled products pay off."""
    if not options.is_semidefinite:
        return 0
    return 4 if k >= _LARGE_K else 3 if options.is_compiled else 0


def _choose_storage(dtype: np.dtype, options: LanczosOptions) -> type[BasisPartition]:
    if not (options.is_compiled and dtype == np.float32):
        return BasisPartition
    return PanelPartition


def _materialize_operator(multiply: Multiply, size: int, dtype: np.dtype) -> np.ndarray:
    matrix, width = np.empty((size, size), dtype), 4 * PANEL_WIDTH
    for start in range(0, size, width):
        identity_columns = np.eye(size, min(width, size - start), -start, dtype)
        matrix[:, start : start + width] = multiply(identity_columns)
    return matrix


def _compute_margin(lanczos: BlockLanczos, value: float, tol: float) -> float:
    """Return the absolute difference within which two eigenvalues near `value` count as equal."""
    return max(tol * abs(value), lanczos.noise)


def _has_cluster(lanczos: BlockLanczos, ritz: RitzPairs, k: int, tol: float) -> bool:
    return ritz.has_unresolved_cluster(k, _compute_margin(lanczos, ritz.values[k - 1], tol))


def _run_fixed_passes(lanczos: BlockLanczos, k: int, step_count: int) -> RitzPairs:
    """Run `step_count` steps, and up to half as many more if the spectrum is flat."""
    for count in (step_count, step_count // 4, step_count // 4):
        for _ in range(count):
            if lanczos.is_full:
                _restart_basis(lanczos, lanczos.compute_ritz_pairs(k), k)
            lanczos.run_step()
        ritz = lanczos.compute_ritz_pairs(k)
        allowed = _FIXED_PASSES_TOLERANCE * np.abs(ritz.values[:k]) + lanczos.noise
        if np.all(ritz.estimate_errors(k, 1) <= allowed):
            break
    return ritz


def _restart_basis(lanczos: BlockLanczos, ritz: RitzPairs, k: int) -> None:
    """Keep k Ritz vectors and a third of the remaining blocks, which accelerate convergence."""
    extra_blocks = (lanczos.ritz_count - k) // lanczos.width
    dropped_blocks = max(1, extra_blocks - math.ceil(extra_blocks / 3))
    lanczos.restart(ritz, lanczos.ritz_count - lanczos.width * dropped_blocks)


def _iterate_to_convergence(
    lanczos: BlockLanczos,
    k: int,
    tol: float,
    *,
    max_condition: float = math.inf,
    min_value: float = -math.inf,
    min_steps: int = 1,
) -> RitzPairs:
    """Iterate until the first k values converge, or all down to the first one ≤ `min_value`."""
    width, first_step, converged = lanczos.width, lanczos.step_count, 0
    interval = max(min_steps, math.ceil((k + 2 * width - lanczos.ritz_count) / width))
    while lanczos.step_count - first_step < _MAX_STEPS:
        previous_step, previously_converged = lanczos.step_count, converged
        if lanczos.is_full:
            _restart_basis(lanczos, lanczos.compute_ritz_pairs(k), k)
        while lanczos.step_count < previous_step + interval and not lanczos.is_full:
            lanczos.run_step()
        ritz = lanczos.compute_ritz_pairs(k)
        required = min(k, 1 + int(np.count_nonzero(ritz.values > min_value)))
        upper_bound = ritz.values[required - 1] + 4 * ritz.residuals[required - 1]
        if max_condition < math.inf and upper_bound * max_condition < ritz.values[0]:
            raise InsufficientPrecisionError
        is_strict = lanczos.step_count - first_step < _STRICT_STEPS
        converged = _count_converged(lanczos, ritz, required, tol, is_strict)
        if converged == required:
            return ritz
        gained, elapsed = converged - previously_converged, lanczos.step_count - previous_step
        interval = _choose_check_interval(lanczos, required - converged, gained, elapsed)
        if lanczos.is_full:
            _restart_basis(lanczos, ritz, k)
    raise LsaError(f"Lanczos did not converge to `tol={tol:g}`; give a larger tolerance.")


def _count_converged(
    lanczos: BlockLanczos, ritz: RitzPairs, k: int, tol: float, is_strict: bool
) -> int:
    """Count the first k values that are within `tol`, or whose residual is rounding error."""
    allowed, residuals = tol * np.abs(ritz.values[:k]), ritz.residuals[:k]
    safety_factor = math.sqrt(lanczos.basis.size / lanczos.width) if is_strict else 2
    errors = np.maximum(ritz.estimate_errors(k, safety_factor), residuals / _MAX_RESIDUAL)
    floor = lanczos.noise * np.where(is_strict & (allowed > lanczos.noise), 1, _NOISE_MULTIPLE)
    return int(((errors <= allowed) | (residuals <= floor)).sum())


def _choose_check_interval(lanczos: BlockLanczos, remaining: int, gained: int, elapsed: int) -> int:
    """Return the steps until the next convergence check.

    Extrapolates linearly: `gained` values converged in `elapsed` steps, and `remaining` have not.
    """
    block_count = lanczos.ritz_count // lanczos.width
    if 8 * lanczos.ritz_count**2 < lanczos.basis.size:  # A check costs far less than a step.
        return 1
    if gained <= 0:
        return max(1, block_count // 2)
    step_count = remaining * elapsed / gained
    if (lanczos.ritz_count + step_count * lanczos.width) ** 2 > 4 * lanczos.basis.size:
        step_count += 0.5  # If the estimate is short, a second check costs more than one step.
    return max(1, min(block_count, math.ceil(step_count)))


def _find_repeated_eigenvalues(
    lanczos: BlockLanczos, ritz: RitzPairs, k: int, tol: float
) -> RitzPairs:
    """Lock the k pairs and restart from random blocks, until no larger eigenvalue is found.

    One start block finds an eigenvalue's multiplicity only up to the block width.
    """
    values, coefficients, residuals = ritz.values[:k], ritz.coefficients[:, :k], ritz.residuals[:k]
    while True:
        lanczos.lock_vectors(coefficients)
        locked_count, width = lanczos.locked_count, lanczos.width
        min_value = values[-1] + _compute_margin(lanczos, values[-1], tol)
        extra = _iterate_to_convergence(lanczos, width, tol, min_value=min_value)
        new_count = int(np.count_nonzero(extra.values[:width] > min_value))
        if not new_count:
            return RitzPairs(values, np.eye(locked_count, k), residuals, width)
        values = np.concatenate([values, extra.values[:new_count]])
        residuals = np.concatenate([residuals, extra.residuals[:new_count]])
        coefficients = np.zeros((locked_count + lanczos.ritz_count, k + new_count))
        coefficients[:k, :k] = np.eye(k)
        coefficients[locked_count:, k:] = extra.coefficients[:, :new_count]
        order = np.argsort(-values, kind="stable")[:k]
        values, coefficients, residuals = values[order], coefficients[:, order], residuals[order]
