"""Exact top-k search over all pairs of rows: a tiled join, pruned by upper bounds."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy import sparse

from lsa.progress import track_stage
from lsa.runtime.blas import limit_blas_threads
from lsa.runtime.threads import map_in_threads, resolve_job_count
from lsa.search import tile_kernel
from lsa.search.knn import NeighbourJoin
from lsa.search.upper_bounds import build_sketches, order_by_similarity, partition_rows

_BLOCK_ROWS, _TILE_ROWS = 2048, 256
# Beyond this, rows are searched in bands, and a pair in two bands is scored twice.
_MAX_RESIDENT_NEIGHBOURS = 1 << 25


class AllPairsSearch:
    """A top-k join of non-zero rows.

    Each band is reordered so that a block contains similar rows. In a self-join, pairs within
    blocks are scored first, which brings the pruning thresholds close to their final values early.
    """

    def __init__(self, join: NeighbourJoin, jobs: int | None) -> None:
        vectors, rows, latent_weight, top, query_count, min_score = join
        self.top, self.jobs = top, resolve_job_count(jobs)
        self.query_count, self.min_score = query_count, min_score
        n = query_count or len(vectors)
        self.bands = _split_range(0, n, max(_MAX_RESIDENT_NEIGHBOURS // top, 1))
        partition = partition_rows(vectors, rows, latent_weight)
        with limit_blas_threads():
            sketches = build_sketches(partition, top)
            orders = [band.start + order_by_similarity(sketches[band]) for band in self.bands]
        # Documents are shuffled, so that the first of their blocks gives useful thresholds.
        documents = n + np.random.default_rng(0).permutation(len(vectors) - n)
        self.row_order = np.concatenate([*orders, documents])
        self.sketches = sketches[self.row_order]
        self.dense = partition.dense[self.row_order]
        self.sparse_rows = partition.sparse_rows[self.row_order]
        # A fixed summation order makes the scores exactly symmetric.
        self.sparse_rows.sort_indices()
        self.block_rows = min(_BLOCK_ROWS, max(_TILE_ROWS, n // (4 * self.jobs)))

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the neighbour indices and scores of consecutive blocks of rows."""
        for band in self.bands:
            heaps = self._search_band(band)
            positions = np.argsort(self.row_order[band])
            for block in _split_range(0, len(positions), _BLOCK_ROWS):
                yield tile_kernel.decode_heaps(heaps[positions[block]])

    def _search_band(self, band: slice) -> np.ndarray:
        n, size = len(self.row_order), band.stop - band.start
        heaps = tile_kernel.create_heaps(size, self.top, self.min_score)
        thresholds = np.full(n, np.inf, np.float32)
        thresholds[band] = self.min_score - 1e-6
        blocks = _split_range(band.start, band.stop, self.block_rows)
        if self.query_count is None:
            rounds = [
                [(blocks[a], blocks[b]) for a, b in pairs]
                for pairs in _schedule_rounds(len(blocks))
            ]
            other_ranges = [(0, band.start), (band.stop, n)]
        else:
            rounds, other_ranges = [], [(self.query_count, n)]
        for start, stop in other_ranges:
            others = _split_range(start, stop, _BLOCK_ROWS)
            rounds += [[(block, other) for block in blocks] for other in others]

        def compare_pair(pair: tuple[slice, slice]) -> None:
            self._compare_blocks(*pair, thresholds, heaps, band.start)

        with (
            track_stage("Comparing documents", sum(map(len, rounds))) as advance,
            limit_blas_threads(),
        ):
            for pairs in rounds:
                for _ in map_in_threads(compare_pair, pairs, self.jobs):
                    advance(1)
        return heaps

    def _compare_blocks(
        self,
        rows: slice,
        columns: slice,
        thresholds: np.ndarray,
        heaps: np.ndarray,
        first_heap: int,
    ) -> None:
        width = columns.stop - columns.start
        sparse_rows, postings = (
            _get_arrays(self.sparse_rows),
            _get_arrays(self.sparse_rows[columns].tocsc()),
        )
        scratch = [np.zeros(width + 8 - width % 8, dtype) for dtype in ("f4", "u1", "u4")]
        tile = np.empty((_TILE_ROWS, width), np.float32)
        right = self.sketches[columns].T
        for block in _split_range(rows.start, rows.stop, _TILE_ROWS):
            bounds = np.matmul(self.sketches[block], right, out=tile[: block.stop - block.start])
            matrices = self.dense, sparse_rows, postings
            top_k_state = self.row_order, thresholds, heaps, first_heap
            tile_kernel.scan_tile(
                bounds, block.start, columns.start, *matrices, *top_k_state, *scratch
            )


def _get_arrays(matrix: sparse.csr_array | sparse.csc_array) -> tuple[np.ndarray, ...]:
    """Return (indptr, indices, data) with int32 indices if possible, to reuse one kernel."""
    dtype = np.int32 if matrix.nnz < 1 << 31 else np.int64
    return np.asarray(matrix.indptr, dtype), np.asarray(matrix.indices, dtype), matrix.data


def _split_range(start: int, stop: int, max_length: int) -> list[slice]:
    """Split a range into slices of about equal length, at most `max_length`."""
    count = -(-(stop - start) // max_length)
    ends = [start + (stop - start) * index // max(count, 1) for index in range(count + 1)]
    return [slice(*block) for block in pairwise(ends)]


def _schedule_rounds(count: int) -> Iterator[list[tuple[int, int]]]:
    """Yield all pairs of `count` blocks in rounds, nearest first.

    The pairs of a round are disjoint, so its threads never write to the same row.
    """
    for xor_mask in range(1 << (count - 1).bit_length()):
        yield [
            (block, block ^ xor_mask) for block in range(count) if block <= block ^ xor_mask < count
        ]
