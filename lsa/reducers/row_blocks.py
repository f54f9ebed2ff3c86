"""Blockwise processing of a dense matrix, so that no temporary is as large as the matrix."""

from collections.abc import Callable, Iterator

import numpy as np

from lsa.runtime.blas import limit_blas_threads
from lsa.runtime.threads import map_in_threads, resolve_job_count

_BLOCK_ELEMENTS = 1 << 18
_MAX_THREADS = 16  # Memory bandwidth is saturated beyond this.


def split_rows(row_count: int, column_count: int, min_rows: int = 256) -> list[slice]:
    """Return equal row slices that fit in cache, with about `min_rows` rows or more for BLAS."""
    count = -(-row_count // max(min_rows, _BLOCK_ELEMENTS // max(column_count, 1)))
    count += count % 2 if 1 < count < row_count else 0  # An even count balances the threads.
    return [slice(row_count * i // count, row_count * (i + 1) // count) for i in range(count)]


def map_blocks[R](function: Callable[[slice], R], blocks: list[slice]) -> Iterator[R]:
    """Yield `function(block)` in order, in parallel if there is a block for every thread.

    Floating-point warnings are suppressed: callers detect NaN and overflow in the results.
    """
    function = np.errstate(invalid="ignore", over="ignore")(function)
    if len(blocks) < 2 or len(blocks) < min(resolve_job_count(), _MAX_THREADS):
        yield from map(function, blocks)
        return
    with limit_blas_threads(reuse_cores=True) as thread_count:
        yield from map_in_threads(function, blocks, min(thread_count, _MAX_THREADS))


def fill_rows(
    output: np.ndarray, function: Callable[[slice], np.ndarray], column_count: int
) -> np.ndarray:
    """Set `output[block] = function(block)`, in blocks sized for rows of `column_count` values."""

    def fill_block(block: slice) -> None:
        output[block] = function(block)

    list(map_blocks(fill_block, split_rows(len(output), column_count)))
    return output
