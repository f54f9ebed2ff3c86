"""Storage for one coordinate range of every vector in a Lanczos basis."""

import math
import mmap
from contextlib import suppress
from typing import Any

import numpy as np

_HUGE_PAGE_BYTES = 1 << 21


class BasisPartition:
    """Vectors stored as array rows and multiplied by BLAS. Unused capacity takes no memory."""

    def __init__(self, capacity: int, length: int, size: int, dtype: Any) -> None:
        """Reserve `length` of the `size` coordinates of `capacity` vectors."""
        self._vectors = allocate_pages((capacity, length), dtype)

    def write_vectors(self, start: int, columns: np.ndarray, gain: float = 1.0) -> None:
        """Store `gain * columns` as the vectors from index `start`."""
        rows = self._vectors[start : start + columns.shape[1]]
        np.multiply(columns.T, gain, out=rows, casting="same_kind")

    def compute_inner_products(self, first: int, start: int, end: int) -> np.ndarray:
        """Return the inner products of vectors `start:end` (rows) with vectors `first:end`."""
        return self._vectors[start:end] @ self._vectors[first:end].T

    def update_last_block(self, coefficients: np.ndarray, end: int, out: Any = None) -> None:
        """Overwrite the block that ends at `end` with linear combinations, and copy it to `out`.

        `coefficients` has shape (block width, m), and applies to the m vectors before `end`.
        `out` receives the vectors as columns, and is given only if they are normalized.
        """
        block = coefficients @ self._vectors[end - coefficients.shape[1] : end]
        self._vectors[end - len(block) : end] = block
        if out is not None:
            out[:] = block.T

    def combine_vectors(self, start: int, coefficients: np.ndarray, out: np.ndarray) -> None:
        """Set `out` to Q·coefficients, where the columns of Q are the vectors from `start`."""
        np.matmul(self._vectors[start : start + len(coefficients)].T, coefficients, out=out)


def allocate_pages(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Return zeros in an anonymous mapping, which unlike malloc is always released when freed."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    pages = mmap.mmap(-1, byte_count, access=mmap.ACCESS_COPY)
    if byte_count >= _HUGE_PAGE_BYTES:
        with suppress(AttributeError, OSError):  # Fewer page faults, where supported.
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype).reshape(shape)
