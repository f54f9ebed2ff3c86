"""Cache-line-aligned dense arrays, in the layout that the SIMD kernels require."""

from typing import Any

import numpy as np

from lsa.jit.primitives import VECTOR_WIDTH

# Vectors multiplied at once. In float32, one panel row fills a cache line.
PANEL_WIDTH = VECTOR_WIDTH
_CACHE_LINE_BYTES = 64


def allocate_aligned(n_rows: int, n_columns: int, dtype: Any) -> np.ndarray:
    """Return an uninitialized C-ordered array that starts on a cache line."""
    byte_count = n_rows * n_columns * np.dtype(dtype).itemsize
    buffer = np.empty(byte_count + _CACHE_LINE_BYTES, np.uint8)
    start = -buffer.ctypes.data % _CACHE_LINE_BYTES
    return buffer[start : start + byte_count].view(dtype).reshape(n_rows, n_columns)


def allocate_aligned_zeros(n_rows: int, n_columns: int, dtype: Any) -> np.ndarray:
    array = allocate_aligned(n_rows, n_columns, dtype)
    array.fill(0)
    return array


def extract_panel(block: np.ndarray, start: int) -> np.ndarray:
    """Return `PANEL_WIDTH` columns from `start`, aligned and zero-padded; copy only if required."""
    columns = block[:, start : start + PANEL_WIDTH]
    is_aligned = columns.flags.c_contiguous and not columns.ctypes.data % _CACHE_LINE_BYTES
    if columns.shape[1] == PANEL_WIDTH and is_aligned:
        return columns
    panel = allocate_aligned(len(columns), PANEL_WIDTH, columns.dtype)
    copy_columns(columns, panel[:, : columns.shape[1]])
    panel[:, columns.shape[1] :] = 0
    return panel


def copy_columns(source: np.ndarray, target: np.ndarray) -> None:
    """Copy between arrays of one shape and a few columns.

    Where possible each row is copied as one opaque item, since numpy's loop over a short row takes
    several times as long as the copy.
    """
    has_contiguous_rows = source.strides[1] == target.strides[1] == source.itemsize
    if source.size and source.dtype == target.dtype and has_contiguous_rows:
        row_dtype = f"V{source.shape[1] * source.itemsize}"
        source, target = source.view(row_dtype), target.view(row_dtype)
    target[...] = source


def split_range(length: int, count: int) -> list[slice]:
    """Partition `range(length)` into `count` slices whose sizes differ by at most one."""
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
