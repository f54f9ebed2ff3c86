"""A cache-blocked layout for products with a CSC matrix B whose row lengths are skewed.

A row-by-row Gram product accesses two random cache lines of the dense blocks for each entry, and
the blocks exceed a second-level cache. When B is a transposed document-term matrix, most entries
belong to a few frequent terms. Those head rows stay in column order, so that their random accesses
go to a small intermediate block, and the large blocks are read sequentially. Only the remaining
tail rows are converted to CSR.
"""

from functools import partial
from operator import call
from typing import Any

import numpy as np
from scipy import sparse

from lsa.jit import compile_kernel
from lsa.jit.primitives import add_scaled, load_vector, make_zeros, store_vector
from lsa.linalg.aligned_arrays import (
    PANEL_WIDTH,
    allocate_aligned_zeros,
    copy_columns,
    extract_panel,
)
from lsa.linalg.csr_kernels import (
    MAX_SUM_TERMS,
    accumulate_gather,
    merge_profiles,
    multiply_gram,
    profile_shards,
)
from lsa.linalg.rows import CsrView, partition_rows
from lsa.linalg.sparse_matmul import multiply_by_dense
from lsa.runtime.threads import ForkJoinPool

_HEAD_ROWS = MAX_SUM_TERMS  # 128 KB of float32 panel rows, which fits any second-level cache.
_HEAD_TASKS_PER_JOB = 2
_MIN_NNZ_PER_ITEM = 4  # Limits the tasks that each allocate an item for every row or column.


class SplitMatrix:
    """B, split into its longest rows (the head) and the others (the tail)."""

    def __init__(self, matrix: Any, pool: ForkJoinPool) -> None:
        self._pool, columns = pool, matrix.T  # `columns` is CSR, with a row for each column of B.
        n_rows, n_columns = matrix.shape
        max_jobs = 1 + matrix.nnz // (_MIN_NNZ_PER_ITEM * n_rows)
        ranges = partition_rows(columns, min(pool.jobs, max_jobs))
        views = [CsrView.from_matrix(columns, span) for span in ranges]
        profiles = pool.map(lambda view: profile_shards([view], n_rows), views)
        self.squared_norm = merge_profiles(profiles)[0]
        # counts[i, row] is the number of the row's entries in the first i ranges of columns.
        counts = np.cumsum([np.zeros(n_rows, np.int64), *(pair[1] for pair in profiles)], axis=0)
        head_count = min(_HEAD_ROWS, n_rows)
        self._head_rows = np.sort(np.argpartition(-counts[-1], head_count - 1)[:head_count])
        head_offsets = counts[:, self._head_rows].sum(axis=1)
        counts[:, self._head_rows] = 0
        index_dtype = columns.indices.dtype
        slots = np.full(n_rows, -1, index_dtype)
        slots[self._head_rows] = np.arange(head_count)
        tail_indptr = np.concatenate([[0], np.cumsum(counts[-1])]).astype(index_dtype)
        counts += tail_indptr[:-1]
        head_indptr = np.zeros(n_columns + 1, index_dtype)
        head = np.empty(head_offsets[-1], matrix.dtype), np.empty(head_offsets[-1], index_dtype)
        tail = np.empty(tail_indptr[-1], matrix.dtype), np.empty(tail_indptr[-1], index_dtype)

        def split_columns(i: int) -> None:
            cursors = ranges[i].start, head_offsets[i], counts[i]
            _split_entries(*views[i], slots, *cursors, head_indptr, *head, *tail)

        pool.map(split_columns, range(len(ranges)))
        self._head = sparse.csr_array((*head, head_indptr), (n_columns, head_count))
        self._tail = sparse.csr_array((*tail, tail_indptr), matrix.shape)
        tail_lengths = np.diff(columns.indptr) - np.diff(head_indptr)
        self._long_columns = np.flatnonzero(tail_lengths > MAX_SUM_TERMS)
        self._head_ranges = partition_rows(self._head, _HEAD_TASKS_PER_JOB * pool.jobs)
        max_jobs = 1 + self._tail.nnz // (_MIN_NNZ_PER_ITEM * n_columns)
        tail_ranges = partition_rows(self._tail, min(pool.jobs, max_jobs))
        self._tails = [CsrView.from_matrix(self._tail, rows) for rows in tail_ranges]

    def multiply_gram(self, block: np.ndarray) -> np.ndarray:
        """Return BᵀB·block."""
        if block.shape[1] <= PANEL_WIDTH:
            return self._multiply_panel(extract_panel(block, 0))[:, : block.shape[1]]
        product = np.empty(block.shape, block.dtype)
        for start in range(0, block.shape[1], PANEL_WIDTH):
            columns = slice(start, start + PANEL_WIDTH)
            copy_columns(self.multiply_gram(block[:, columns]), product[:, columns])
        return product

    def multiply_block(self, block: np.ndarray) -> np.ndarray:
        """Return B·block."""
        product = multiply_by_dense(self._tail, block, jobs=self._pool.jobs)

        def multiply_head(start: int) -> None:
            scores = self._scatter_head(extract_panel(block, start), slice(0, len(block)))
            columns = product[:, start : start + PANEL_WIDTH]
            columns[self._head_rows] = scores[:, : columns.shape[1]]

        self._pool.map(multiply_head, range(0, block.shape[1], PANEL_WIDTH))
        return product

    def _multiply_panel(self, panel: np.ndarray) -> np.ndarray:
        tasks = [partial(multiply_gram, [tail], panel, self._long_columns) for tail in self._tails]
        tasks += [partial(self._scatter_head, panel, columns) for columns in self._head_ranges]
        results = self._pool.map(call, tasks)  # The short head tasks even out the threads' loads.
        products, scores = results[: len(self._tails)], results[len(self._tails) :]
        head_scores = scores.pop()
        for partial_scores in scores:
            head_scores += partial_scores

        def finish_product(columns: slice) -> None:
            total = products[0][columns]
            for product in products[1:]:
                total += product[columns]
            accumulate_gather(*CsrView.from_matrix(self._head, columns), head_scores, total)

        self._pool.map(finish_product, self._head_ranges)
        return products[0]

    def _scatter_head(self, panel: np.ndarray, columns: slice) -> np.ndarray:
        """Return the head rows of B[:, columns]·panel[columns]."""
        shape = len(self._head_rows), PANEL_WIDTH, panel.dtype
        block_sum, total = allocate_aligned_zeros(*shape), allocate_aligned_zeros(*shape)
        view = CsrView.from_matrix(self._head, columns)
        _accumulate_scatter(*view, panel[columns], block_sum, total)
        return total


@compile_kernel
def _split_entries(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    slots: np.ndarray,
    first_column: int,
    head_cursor: int,
    tail_cursors: np.ndarray,
    head_indptr: np.ndarray,
    head_data: np.ndarray,
    head_indices: np.ndarray,
    tail_data: np.ndarray,
    tail_indices: np.ndarray,
) -> None:
    """Copy CSC columns to the head, as row `slots[row]`, or if that is negative to the CSR tail."""
    for column in range(len(indptr) - 1):
        for entry in range(np.uint64(indptr[column]), np.uint64(indptr[column + 1])):
            row = np.uint64(indices[entry])
            if slots[row] >= 0:
                head_indices[head_cursor], head_data[head_cursor] = slots[row], data[entry]
                head_cursor += 1
            else:
                target = np.uint64(tail_cursors[row])
                tail_indices[target], tail_data[target] = first_column + column, data[entry]
                tail_cursors[row] += 1
        head_indptr[first_column + column + 1] = head_cursor


@compile_kernel
def _accumulate_scatter(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    panel: np.ndarray,
    block_sum: np.ndarray,
    total: np.ndarray,
) -> None:
    """Add Aᵀ·panel to `total`, by blocked summation in the zeroed scratch array `block_sum`."""
    n_rows = len(indptr) - 1
    for row in range(n_rows):
        vector = load_vector(panel, row * PANEL_WIDTH)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            offset = indices[entry] * PANEL_WIDTH
            store_vector(
                block_sum, offset, add_scaled(load_vector(block_sum, offset), data[entry], vector)
            )
        if row % MAX_SUM_TERMS == MAX_SUM_TERMS - 1 or row == n_rows - 1:
            for offset in range(0, block_sum.size, PANEL_WIDTH):
                flushed = add_scaled(load_vector(total, offset), 1, load_vector(block_sum, offset))
                store_vector(total, offset, flushed)
                store_vector(block_sum, offset, make_zeros(block_sum))
