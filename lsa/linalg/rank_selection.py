"""Rank selection (a count, a variance ratio or the elbow), and the components' sign convention."""

from collections.abc import Callable
from numbers import Integral, Real

import numpy as np

from lsa.errors import InputError
from lsa.runtime.threads import ForkJoinPool

RankSetting = int | float | str

MAX_ELBOW_RANK = 300  # The elbow is located among this many components, not the full spectrum.
_ROUNDING_TOLERANCE = 1e-9
_SIGN_TIE_TOLERANCE = 1e-3
_CHUNK_CELLS = 1 << 20


def check_components(n_components: object) -> RankSetting:
    """Validate `n_components`, and return it as a plain int, a float in (0, 1) or "elbow"."""
    if isinstance(n_components, str):
        if n_components == "elbow":
            return n_components
    elif isinstance(n_components, Integral):
        if int(n_components) >= 1 and not isinstance(n_components, bool):
            return int(n_components)
    elif isinstance(n_components, Real) and 0 < float(n_components) < 1:
        return float(n_components)
    raise InputError(
        f"`n_components` cannot be {n_components!r}; give a positive integer, "
        'a variance ratio between 0 and 1 such as 0.95, or "elbow".'
    )


def select_rank(variances: np.ndarray, total_variance: float, n_components: RankSetting) -> int:
    """Return how many of the descending `variances` to keep for `n_components`."""
    requested = check_components(n_components)
    variances = np.asarray(variances, np.float64)
    if isinstance(requested, str):
        return _find_elbow(variances[:MAX_ELBOW_RANK])
    if isinstance(requested, float):
        target = (requested - _ROUNDING_TOLERANCE) * total_variance
        requested = int(np.searchsorted(np.cumsum(variances), target)) + 1
    return min(requested, len(variances))


def grow_rank_to_target[R](
    solve: Callable[[int], R],
    get_spectrum: Callable[[R], tuple[np.ndarray, float, float]],
    ratio: float,
    initial_rank: int,
    max_rank: int,
    growth: float = 1.5,
) -> R:
    """Call `solve(k)` with increasing k until its variances sum to `ratio` of the total.

    `get_spectrum` maps a result to its descending variances, the total variance, and the floor
    below which a variance is zero. Growth also stops at that floor and at `max_rank`.
    """
    k = initial_rank
    while True:
        result = solve(min(k, max_rank))
        variances, total_variance, floor = get_spectrum(result)
        k, deficit = len(variances), ratio * total_variance - variances.sum()
        if deficit <= 0 or k >= max_rank or variances[-1] <= floor:
            return result
        # Later variances are smaller, so at least deficit / variances[-1] more are required.
        k = int(max(2 * k, k + growth * deficit / variances[-1]))
        del result


def _find_elbow(variances: np.ndarray) -> int:
    """Count the components before the point farthest below the scree plot's chord (Kneedle)."""
    if len(variances) < 3:
        return min(1, len(variances))
    distances = np.linspace(variances[0], variances[-1], len(variances)) - variances
    if distances.max() <= _ROUNDING_TOLERANCE * variances[0]:  # A concave curve has no elbow.
        return len(variances)
    return int(distances.argmax())


def normalize_signs(components: np.ndarray, pool: ForkJoinPool | None = None) -> np.ndarray:
    """Negate rows in place so that each one's largest-magnitude entry is positive; return them.

    If two entries have the same magnitude within rounding error, the first decides.
    """
    if components.size == 0:
        return components
    pool = pool or ForkJoinPool()
    # A chunk stays in cache from the maximum to the minimum.
    chunk_count = min(1 + components.size // _CHUNK_CELLS, components.shape[1])
    chunks = np.array_split(components, chunk_count, axis=1)
    extremes = pool.map(lambda chunk: (chunk.max(axis=1), -chunk.min(axis=1)), chunks)
    positive, negative = np.max(extremes, axis=0)
    negate = negative > positive
    for row in np.flatnonzero(np.abs(positive - negative) <= _SIGN_TIE_TOLERANCE * positive):
        magnitudes = np.abs(components[row])
        first = np.argmax(magnitudes >= (1 - _SIGN_TIE_TOLERANCE) * magnitudes.max())
        negate[row] = components[row, first] < 0
    signs = np.where(negate, -1, 1).astype(components.dtype)[:, None]
    pool.map(lambda chunk: np.multiply(chunk, signs, out=chunk), chunks)
    return components
