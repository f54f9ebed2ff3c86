"""The solver's memory estimate, and the Lanczos basis size that fits a budget."""

from typing import Any

import numpy as np

from lsa.errors import InputError
from lsa.linalg.aligned_arrays import PANEL_WIDTH
from lsa.linalg.orthonormal_basis import PARTITION_LENGTH
from lsa.runtime.memory import format_size, resolve_memory_budget

_RESTART_BLOCKS = 4  # A restart needs capacity for this many blocks beyond k vectors.
_ASSUMED_AVAILABLE_BYTES = 200_000_000


def is_small_problem(size: int, k: int) -> bool:
    """Return whether LAPACK on the full (size, size) matrix is faster than Lanczos for k pairs."""
    return size <= 3 * k + 10 * PANEL_WIDTH


def estimate_min_bytes(size: int, k: int, dtype: Any, jobs: int, width: int = PANEL_WIDTH) -> int:
    """Return the workspace of the smallest basis that can restart with blocks of `width`."""
    return _estimate_bytes(size, k, k + _RESTART_BLOCKS * width, width, dtype, jobs)


def choose_basis_shape(
    size: int, k: int, width: int, dtype: Any, jobs: int, memory: int | None
) -> tuple[int, int]:
    """Return the basis capacity and the block width, at most `width`, that fit in `memory`."""
    # Text converges within about 3.5k vectors. Beyond that, a restart is cheaper than growth.
    capacity = min(4 * k + 16 * PANEL_WIDTH, size - width)
    budget = _resolve_budget(_estimate_bytes(size, k, capacity, width, dtype, jobs), memory)
    check_workspace(estimate_min_bytes(size, k, dtype, jobs), budget, k)
    if estimate_min_bytes(size, k, dtype, jobs, width) > budget:
        width = PANEL_WIDTH
    while _estimate_bytes(size, k, capacity, width, dtype, jobs) > budget:
        capacity -= 1
    return capacity, width


def check_workspace(required_bytes: int, memory: int | None, k: int) -> None:
    """Raise InputError if `required_bytes` exceeds `memory`, or the default budget for None."""
    if (deficit := required_bytes - _resolve_budget(required_bytes, memory)) > 0:
        raise InputError(
            f"Computing {k:,} components needs {format_size(deficit)} more memory than is "
            "available; request fewer, or allow more memory."
        )


def _resolve_budget(required_bytes: int, memory: int | None) -> int:
    if memory is not None:
        return memory
    return required_bytes if required_bytes < _ASSUMED_AVAILABLE_BYTES else resolve_memory_budget()


def _estimate_bytes(size: int, k: int, capacity: int, width: int, dtype: Any, jobs: int) -> int:
    """Sum the basis, the product blocks, the restart buffers and the projected eigenproblem."""
    # Each thread has one block in use, and its allocator retains the previous one.
    block_vectors = (2 * jobs + 3) * width * (1 if width == PANEL_WIDTH else 2)
    restart_cells = min(size, PARTITION_LENGTH * jobs) * (2 * k + capacity) // 3
    cell_count = size * (capacity + block_vectors) + restart_cells + 6 * capacity**2
    return np.dtype(dtype).itemsize * cell_count
