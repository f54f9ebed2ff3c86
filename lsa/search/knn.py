"""Exact k-nearest neighbours of many rows, without an n × n array."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsa.validation import check_count
lazy from lsa.search.all_pairs import AllPairsSearch

type Neighbours = tuple[np.ndarray, np.ndarray]

# In sparse multiplications. Below this, brute force finishes before the kernel's set-up would.
_MAX_BRUTE_FORCE_COST, _COST_PER_PAIR = 60_000_000, 6
_BLOCK_SCORES = 1 << 20
_HASH_BLOCK_ROWS = 4096


class NeighbourJoin(NamedTuple):
    """The arguments of `find_all_neighbours`, reduced to the distinct non-zero rows."""

    vectors: np.ndarray
    rows: sparse.csr_array
    latent_weight: float
    top: int
    query_count: int | None
    min_score: float


def find_all_neighbours(
    vectors: np.ndarray,
    sparse_rows: sparse.csr_array | None,
    latent_weight: float,
    top: int,
    *,
    query_count: int | None = None,
    min_score: float = -2.0,
    jobs: int | None = None,
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Yield `(first_row, indices, scores)` for consecutive blocks of rows.

    A score is `latent_weight` times the inner product of `vectors` plus `1 - latent_weight` times
    that of `sparse_rows`, and is at most 1. `indices` and `scores` have `top` columns, by
    descending score and then row, padded with -1 and 0. A row is not its own neighbour, and zero
    rows are excluded. With `query_count`, only that many leading rows get neighbours, and only
    from the other rows.
    """
    check_count("top", top)
    if sparse_rows is None or latent_weight == 1:
        sparse_rows = sparse.csr_array((len(vectors), 0), dtype=np.float32)
    if latent_weight == 0:
        vectors = vectors[:, :0]
    sources = _select_sources(vectors, sparse_rows, top, query_count)
    searched = np.flatnonzero(sources == np.arange(len(sources)))
    if len(searched) < len(sources):
        vectors, sparse_rows = vectors[searched], sparse_rows[searched]
    sources = sources[:query_count]
    searched_queries = None if query_count is None else int(searched.searchsorted(query_count))
    top_count = min(top, len(vectors) - (searched_queries or 1))
    blocks = _search_neighbours(
        NeighbourJoin(vectors, sparse_rows, latent_weight, top_count, searched_queries, min_score),
        jobs,
    )

    # A source precedes the rows that share its result, so it is cached before they need it.
    shared = np.setdiff1d(sources[sources != np.arange(len(sources))], [-1])
    cache, first_row, searched_count = _create_padding(len(shared), top), 0, 0
    for indices, scores in chain(blocks, [_create_padding(0, 0)]):
        rows = searched[searched_count : searched_count + len(indices)]
        stop_row = int(rows[-1]) + 1 if len(rows) else len(sources)
        block = _create_padding(stop_row - first_row, top)
        target, is_found = (rows - first_row, slice(indices.shape[1])), indices >= 0
        is_found &= scores >= min_score
        block[0][target] = np.where(is_found, searched[indices], -1)
        block[1][target] = np.where(is_found, scores.clip(-1, 1), 0)
        new = slice(*shared.searchsorted([first_row, stop_row]))
        copies = np.flatnonzero(np.isin(sources[first_row:stop_row], shared))
        for cached, values in zip(cache, block, strict=True):
            cached[new] = values[shared[new] - first_row]
            values[copies] = cached[shared.searchsorted(sources[first_row + copies])]
        if stop_row > first_row:
            yield first_row, *block
        first_row, searched_count = stop_row, searched_count + len(rows)


def hash_rows(vectors: np.ndarray, sparse_rows: sparse.csr_array) -> np.ndarray:
    """Return a uint64 for each row, equal for rows that have the same score with every other.

    Columns that occur in one row only are ignored, since they add to no score.
    """
    rng = np.random.default_rng(0)
    dense_factors = rng.integers(1 << 63, size=vectors.shape[1], dtype=np.uint64) * 2 + 1
    sparse_factors = rng.integers(1 << 63, size=sparse_rows.shape[1], dtype=np.uint64) * 2 + 1
    sparse_factors[np.bincount(sparse_rows.indices, minlength=len(sparse_factors)) < 2] = 0
    hashes = np.zeros(len(vectors), np.uint64)
    for start in range(0, len(vectors), _HASH_BLOCK_ROWS):
        block = slice(start, start + _HASH_BLOCK_ROWS)
        rows = sparse_rows[block]
        rows.data = rows.data.astype(np.float32).view(np.uint32).astype(np.uint64)
        bits = np.ascontiguousarray(vectors[block], np.float32).view(np.uint32)
        hashes[block] = np.einsum("ij,j->i", bits, dense_factors) + rows @ sparse_factors
    return hashes


def _select_sources(
    vectors: np.ndarray, rows: sparse.csr_array, top: int, query_count: int | None
) -> np.ndarray:
    """Return the row that is searched in place of each: itself, an earlier copy, or -1 if zero.

    Ties go to the earlier row, so a row with `top + 1` earlier copies is nobody's neighbour, and
    has the neighbours of the last of those. Without this, copies would defeat all pruning.
    """
    sources = np.full(len(vectors), -1)
    non_zero = np.flatnonzero(vectors.any(axis=1) | (np.diff(rows.indptr) > 0))
    hashes = hash_rows(vectors, rows)[non_zero] + (non_zero < (query_count or 0))
    order = np.argsort(hashes, stable=True)
    group_starts = hashes[order].searchsorted(hashes[order])
    positions = np.minimum(np.arange(len(order)), group_starts + top)
    sources[non_zero[order]] = non_zero[order[positions]]
    return sources


def _create_padding(row_count: int, top: int) -> Neighbours:
    return np.full((row_count, top), -1, np.int32), np.zeros((row_count, top), np.float32)


def _search_neighbours(join: NeighbourJoin, jobs: int | None) -> Iterable[Neighbours]:
    vectors, rows, query_count = join.vectors, join.rows, join.query_count
    if join.top < 1 or query_count == 0:
        return ()
    query_rows, document_rows = slice(query_count), slice(query_count or 0, None)
    query_frequencies, document_frequencies = (
        np.bincount(indices, minlength=rows.shape[1]).astype(np.float64)
        for indices in (rows[query_rows].indices, rows[document_rows].indices)
    )
    pair_count = len(vectors[query_rows]) * len(vectors[document_rows])
    cost = _COST_PER_PAIR * pair_count + query_frequencies @ document_frequencies
    if cost <= _MAX_BRUTE_FORCE_COST:
        return _search_brute_force(join)
    return AllPairsSearch(join, jobs)


def _search_brute_force(join: NeighbourJoin) -> Iterator[Neighbours]:
    vectors, rows, latent_weight, top, query_count, _ = join
    # BLAS rounding depends on the position in a tile. With float64, equal rows tie in float32.
    first_document, row_count = query_count or 0, query_count or len(vectors)
    vectors, columns = vectors.astype(np.float64), rows[first_document:].T.tocsr()
    step = max(1, _BLOCK_SCORES // columns.shape[1])
    for first_row in range(0, row_count, step):
        block = slice(first_row, min(first_row + step, row_count))
        scores = (latent_weight * vectors[block] @ vectors[first_document:].T).astype(np.float32)
        scores += (1 - latent_weight) * (rows[block] @ columns).toarray()
        if query_count is None:
            np.fill_diagonal(scores[:, first_row:], -np.inf)
        row, column = np.nonzero(scores >= np.partition(scores, -top)[:, [-top]])
        order = np.lexsort((-scores[row, column], row))
        starts = row.searchsorted(np.arange(len(scores)))
        indices = column[order[starts[:, None] + np.arange(top)]]
        yield indices + first_document, np.take_along_axis(scores, indices, axis=1)
