"""The kernel that updates each row's top-k heap from a tile of upper bounds.

Each row has one of `heaps`, with fixed-point scores, whose root gives its pruning threshold.
"""

from typing import Any

import numpy as np

from lsa.jit import compile_kernel
from lsa.jit.primitives import add_product
from lsa.search.heaps import INDEX_MASK, push_key

_FIXED_POINT_SCALE = float(1 << 30)


def create_heaps(row_count: int, top: int, min_score: float) -> np.ndarray:
    """Return heaps of placeholder keys, which only a score from about `min_score` replaces."""
    fixed_point = int(min(max(min_score - 1e-6, -1.5), 1.5) * _FIXED_POINT_SCALE)
    return np.full((row_count, top), fixed_point << 32, np.int64)


def decode_heaps(heaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices and scores in `heaps`, best first, padded with -1 and 0."""
    keys = np.sort(heaps)[:, ::-1]
    is_used = keys & INDEX_MASK > 0
    return np.where(is_used, INDEX_MASK - (keys & INDEX_MASK), -1), np.where(
        is_used, keys >> 32, 0
    ) / _FIXED_POINT_SCALE


def _push_neighbour(heaps: np.ndarray, row: int, score: Any, index: int) -> float:
    """Replace the root of `heaps[row]` if the neighbour is better; return the new threshold."""
    fixed_point = np.int64(np.ceil(score * _FIXED_POINT_SCALE))
    push_key(heaps[row], (fixed_point << 32) + (INDEX_MASK - index))
    return ((heaps[row, 0] >> 32) - 1) / _FIXED_POINT_SCALE


@compile_kernel
def scan_tile(
    upper_bounds: np.ndarray,
    first_row: int,
    first_column: int,
    dense: np.ndarray,
    sparse_rows: tuple[np.ndarray, np.ndarray, np.ndarray],
    postings: tuple[np.ndarray, np.ndarray, np.ndarray],
    row_order: np.ndarray,
    thresholds: np.ndarray,
    heaps: np.ndarray,
    first_heap: int,
    sparse_scores: np.ndarray,
    flags: np.ndarray,
    candidates: np.ndarray,
) -> None:
    """Score each pair whose bound reaches the threshold of either row, and push it to both heaps.

    `upper_bounds` bounds the inner products of `dense` rows. The sparse part is exact, from all
    rows as CSR (`sparse_rows`) and the columns of the tile as CSC (`postings`). A diagonal tile
    scores each pair once. The last three arrays are zeroed scratch space with one element per
    column, padded to a multiple of 8.
    """
    offsets, terms, values = sparse_rows
    starts, columns, weights = postings
    width, words = upper_bounds.shape[1], flags.view(np.uint64)
    column_thresholds = thresholds[first_column:]
    for position in range(len(upper_bounds)):
        row = first_row + position
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            term, value = np.uint32(terms[entry]), values[entry]
            for posting in range(np.uint64(starts[term]), np.uint64(starts[term + 1])):
                sparse_scores[np.uint32(columns[posting])] += value * weights[posting]
        row_threshold = thresholds[row]
        for column in range(width):
            threshold = (
                column_thresholds[column]
                if column_thresholds[column] < row_threshold
                else row_threshold
            )
            flags[column] = upper_bounds[position, column] + sparse_scores[column] >= threshold
        count = 0
        for word in range(len(words)):
            if words[word]:
                for column in range(8 * word, 8 * word + 8):
                    candidates[np.uint64(count)] = column
                    count += flags[np.uint64(column)]
        for candidate in range(count):
            column = candidates[candidate]
            other = first_column + column
            if other <= row < first_column + width:
                continue
            total = np.float32(0)
            for dimension in range(dense.shape[1]):
                left, right = dense[row, dimension], dense[other, dimension]
                total = add_product(total, left, right)
            score = np.float64(total + sparse_scores[column])
            if score >= thresholds[row]:
                thresholds[row] = _push_neighbour(heaps, row - first_heap, score, row_order[other])
            if score >= thresholds[other]:
                thresholds[other] = _push_neighbour(
                    heaps, other - first_heap, score, row_order[row]
                )
        for column in range(width):
            sparse_scores[column] = 0
