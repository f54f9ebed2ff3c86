"""Compiled CSR products: the Gram product AᵀA·X, and A·X.

Repeatedly adding the same float32 rounds in the same direction, so the error grows linearly with
the term count. Sums are therefore blocked: none accumulates more than `MAX_SUM_TERMS` terms.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from lsa.jit import compile_kernel
from lsa.jit.primitives import add_scaled, load_vector, make_zeros, prefetch, store_vector
from lsa.linalg.aligned_arrays import (
    PANEL_WIDTH,
    allocate_aligned_zeros,
    copy_columns,
    extract_panel,
)
from lsa.linalg.rows import CsrView

MAX_SUM_TERMS = 2048
_CACHED_ROWS = 256  # Rows of X that stay in cache while A·X passes over them in column strips.
# Entries ahead whose dense row is prefetched. It hides a cache miss, and the branch misprediction
# at the end of each sparse row, which stops the processor's own lookahead.
_PREFETCH_DISTANCE = 128


def profile_shards(shards: Iterable[Any], n_columns: int) -> tuple[float, np.ndarray]:
    """Return the squared Frobenius norm of CSR shards, and the entry count of each column."""
    counts, scratch = np.zeros(n_columns, np.int64), np.zeros(n_columns)
    return sum(_profile_rows(*_get_view(shard), counts, scratch) for shard in shards), counts


def merge_profiles(profiles: list[tuple[float, np.ndarray]]) -> tuple[float, np.ndarray]:
    """Return the total squared norm, and the indices of columns that need blocked summation."""
    squared_norms, counts = zip(*profiles, strict=True)
    return float(sum(squared_norms)), np.flatnonzero(sum(counts) > MAX_SUM_TERMS)


def multiply_gram(shards: Iterable[Any], block: np.ndarray, long_columns: np.ndarray) -> np.ndarray:
    """Return the sum of AᵀA·block over CSR shards A, in the dtype of `block`.

    `long_columns` comes from `merge_profiles`. This function may run on a Dask worker.
    """
    size, width = block.shape
    panels = [extract_panel(block, start) for start in range(0, width, PANEL_WIDTH)]
    outputs = [allocate_aligned_zeros(size, PANEL_WIDTH, block.dtype) for _ in panels]
    totals = [allocate_aligned_zeros(len(long_columns), PANEL_WIDTH, block.dtype) for _ in panels]
    for shard in shards:
        view = _get_view(shard)
        for panel, out, long_totals in zip(panels, outputs, totals, strict=True):
            _accumulate_gram(*view, panel, out, long_columns, long_totals)
    for out, long_totals in zip(outputs, totals, strict=True):
        out[long_columns] = long_totals
    if len(outputs) == 1:
        return outputs[0][:, :width]
    product = np.empty((size, len(outputs) * PANEL_WIDTH), block.dtype)
    for out, columns in zip(outputs, np.hsplit(product, len(outputs)), strict=True):
        copy_columns(out, columns)
    return product[:, :width]


def _get_view(shard: Any) -> CsrView:
    return shard if isinstance(shard, CsrView) else CsrView.from_matrix(shard)


def _limit_distance(distance: int, indices: np.ndarray, stop: Any) -> Any:
    """Return a prefetch distance that stays within `indices` from every entry before `stop`."""
    return min(np.uint64(distance), np.uint64(len(indices)) - stop)


@compile_kernel
def _accumulate_gram(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    panel: np.ndarray,
    out: np.ndarray,
    long_columns: np.ndarray,
    long_totals: np.ndarray,
) -> None:
    """Add AᵀA·panel to `out` in one pass. Row `long_columns[i]` is flushed to `long_totals[i]`."""
    n_rows = len(indptr) - 1
    for row in range(n_rows):
        start, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        distance = _limit_distance(_PREFETCH_DISTANCE, indices, stop)
        product, i = make_zeros(panel), start
        while i < stop:
            end, partial_sum = min(i + np.uint64(MAX_SUM_TERMS), stop), make_zeros(panel)
            for entry in range(i, end):
                prefetch(panel, indices[entry + distance] * PANEL_WIDTH)
                vector = load_vector(panel, indices[entry] * PANEL_WIDTH)
                partial_sum = add_scaled(partial_sum, data[entry], vector)
            product, i = add_scaled(product, 1, partial_sum), end
        for entry in range(start, stop):
            prefetch(out, indices[entry + distance] * PANEL_WIDTH)
            offset = indices[entry] * PANEL_WIDTH
            store_vector(out, offset, add_scaled(load_vector(out, offset), data[entry], product))
        if row % MAX_SUM_TERMS == MAX_SUM_TERMS - 1 or row == n_rows - 1:
            for slot in range(len(long_columns)):
                offset, target = long_columns[slot] * PANEL_WIDTH, slot * PANEL_WIDTH
                total = add_scaled(load_vector(long_totals, target), 1, load_vector(out, offset))
                store_vector(long_totals, target, total)
                store_vector(out, offset, make_zeros(out))


@compile_kernel
def accumulate_gather(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, panel: np.ndarray, out: np.ndarray
) -> None:
    """Add A·panel to `out`, for a `panel` that is in cache and has at most `MAX_SUM_TERMS` rows."""
    one = np.uint64(1)
    for row in range(len(indptr) - 1):
        i, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        # Two accumulators hide the latency of the addition.
        even, odd = load_vector(out, row * PANEL_WIDTH), make_zeros(panel)
        while i + one < stop:
            j = i + one
            even = add_scaled(even, data[i], load_vector(panel, indices[i] * PANEL_WIDTH))
            odd = add_scaled(odd, data[j], load_vector(panel, indices[j] * PANEL_WIDTH))
            i = j + one
        if i < stop:
            even = add_scaled(even, data[i], load_vector(panel, indices[i] * PANEL_WIDTH))
        store_vector(out, row * PANEL_WIDTH, add_scaled(even, 1, odd))


@compile_kernel
def compute_product(
    indptr: np.ndarray, indices: np.ndarray, data: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to A·dense. `dense` must have at least `PANEL_WIDTH` columns."""
    k = dense.shape[1]
    max_distance = max(_PREFETCH_DISTANCE * PANEL_WIDTH // k, 8)
    for row in range(len(indptr) - 1):
        for column in range(k):
            out[row, column] = 0
        for first in range(indptr[row], indptr[row + 1], _CACHED_ROWS):
            start, stop = np.uint64(first), np.uint64(min(first + _CACHED_ROWS, indptr[row + 1]))
            distance = _limit_distance(max_distance, indices, stop)
            row_offset, column = row * k, 0
            # The last SIMD vector overlaps its predecessor, so it is loaded before any store.
            tail = load_vector(out, row_offset + k - PANEL_WIDTH)
            while column + 4 * PANEL_WIDTH < k:
                a, b, c, d = make_zeros(out), make_zeros(out), make_zeros(out), make_zeros(out)
                for entry in range(start, stop):
                    ahead = indices[entry + distance] * k + column
                    for line in range(4):
                        prefetch(dense, ahead + line * PANEL_WIDTH)
                    source, value = indices[entry] * k + column, data[entry]
                    a = add_scaled(a, value, load_vector(dense, source))
                    b = add_scaled(b, value, load_vector(dense, source + PANEL_WIDTH))
                    c = add_scaled(c, value, load_vector(dense, source + 2 * PANEL_WIDTH))
                    d = add_scaled(d, value, load_vector(dense, source + 3 * PANEL_WIDTH))
                for partial_sum in (a, b, c, d):
                    target = row_offset + column
                    store_vector(out, target, add_scaled(load_vector(out, target), 1, partial_sum))
                    column += PANEL_WIDTH
            while column < k:
                offset, a = min(column, k - PANEL_WIDTH), make_zeros(out)
                for entry in range(start, stop):
                    ahead = indices[entry + distance] * k + offset
                    prefetch(dense, ahead + PANEL_WIDTH - 1)
                    a = add_scaled(a, data[entry], load_vector(dense, indices[entry] * k + offset))
                target = row_offset + offset
                previous = tail if offset == k - PANEL_WIDTH else load_vector(out, target)
                store_vector(out, target, add_scaled(previous, 1, a))
                column += PANEL_WIDTH


@compile_kernel
def _profile_rows(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    counts: np.ndarray,
    scratch: np.ndarray,
) -> float:
    """Add each column's entry count to `counts`, and return the sum of squares.

    Duplicate entries are summed before squaring, in the zeroed dense row `scratch`.
    """
    squared_norm = 0.0
    for row in range(len(indptr) - 1):
        start, stop = np.uint64(indptr[row]), np.uint64(indptr[row + 1])
        for entry in range(start, stop):
            column = np.uint64(indices[entry])
            scratch[column] += data[entry]
            counts[column] += 1
        for entry in range(start, stop):
            column = np.uint64(indices[entry])
            squared_norm += scratch[column] * scratch[column]
            scratch[column] = 0.0
    return squared_norm
