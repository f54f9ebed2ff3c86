"""Top-k selection inside kernels, by a min-heap of int64 keys.

A key has a score above the complemented index, so ties go to the lower index. A heap starts full of
placeholder keys, whose index bits are 0.
"""

from typing import Any

import numpy as np

from lsa.jit import prevent_inlining

INDEX_MASK = (1 << 32) - 1
MIN_POSITIVE_SCORE = float(np.finfo(np.float32).tiny)
_MAGNITUDE_MASK = (1 << 31) - 1
_BLOCK_VALUES = 128


def encode_key(score: Any, index: Any) -> Any:
    """Return the key of a float32 `score`. Flipping a negative magnitude orders the bits."""
    bits = np.int64(np.float32(score).view(np.int32))
    return ((bits ^ ((bits >> 31) & _MAGNITUDE_MASK)) << 32) + (INDEX_MASK - index)


def decode_score(key: Any) -> Any:
    return np.int32((key >> 32) ^ ((key >> 63) & _MAGNITUDE_MASK)).view(np.float32)


def decode_index(key: Any) -> Any:
    return INDEX_MASK - (key & INDEX_MASK)


def clear_heap(heap: np.ndarray, min_score: Any) -> None:
    """Fill `heap` with placeholders that any score of at least `min_score` replaces."""
    placeholder = encode_key(min_score, INDEX_MASK)
    for position in range(len(heap)):
        heap[position] = placeholder


@prevent_inlining
def push_key(heap: np.ndarray, key: Any) -> None:
    """Replace the lowest key by `key`, if that is higher."""
    if key > heap[0]:
        position, child = 0, 1
        while child < len(heap):
            child += heap[min(child + 1, len(heap) - 1)] < heap[child]
            if heap[child] >= key:
                break
            heap[position] = heap[child]
            position, child = child, 2 * child + 1
        heap[position] = key


@prevent_inlining
def sort_heap(heap: np.ndarray) -> int:
    """Sort `heap` by descending key, and return the number of keys that are not placeholders."""
    count = 0
    for size in range(len(heap) - 1, -1, -1):
        lowest = heap[0]
        if size:
            push_key(heap[:size], heap[size])
        heap[size] = lowest
        count += (lowest & INDEX_MASK) != 0
    return count


@prevent_inlining
def select_highest(values: np.ndarray, heap: np.ndarray) -> int:
    """Set `heap` to the sorted keys of the highest positive `values`, and return their number."""
    clear_heap(heap, MIN_POSITIVE_SCORE)
    threshold = decode_score(heap[0])
    for start in range(0, len(values), _BLOCK_VALUES):
        block, is_reached = values[start : start + _BLOCK_VALUES], False
        for offset in range(len(block)):  # Vectorized, unlike the loop below.
            is_reached |= block[offset] >= threshold
        for offset in range(len(block) if is_reached else 0):
            if block[offset] >= threshold:
                push_key(heap, encode_key(block[offset], start + offset))
                threshold = decode_score(heap[0])
    return sort_heap(heap)
