"""Proximity features from the forward index: BM25 of the best window, and of query bigrams."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsa.indexing.passages import CHECKPOINTS, FLAG_BITS, HEADING_FLAG, TOKENS, hash_tokens
from lsa.jit import compile_kernel
from lsa.search.stored_parts import FIRST_ROW, StoredParts, find_part, read_rows
from lsa.text.weighting import saturate_counts

if TYPE_CHECKING:
    from lsa.index.index_reader import IndexReader

# The tokens in the window that locates a hit's passage.
PASSAGE_WINDOW = 32
# A token in a title or heading counts as this many.
HEADING_WEIGHT = 3.0
# This bounds the cost of a query.
MAX_QUERY_TERMS = 64
# Tokens are matched in chunks that overlap by a window. Half a window must divide the chunk size.
_CHUNK_TOKENS, _MAX_WINDOW = 4096, 256
_TABLE_SIZE = 1 << 12
_TOKENS_TYPE, _OFFSETS_TYPE = np.zeros(0, np.uint32), np.zeros(0, np.int64)
# A match is a token's position above its heading flag and the slot of its term.
_SLOT_MASK, _HEADING_BIT, _POSITION_SHIFT = 127, 128, 8


class TermMatcher(NamedTuple):
    """A query's terms, in slots from 1 on, and scratch space to score their matches.

    Attributes:
        table: An open-addressing table from token hash to slot, or 0.
        successors: The slot of the term that follows each one in the query, or 0.
        frequencies, contributions: Each term's count in the window, and its part of the score.
    """

    table: np.ndarray
    hashes: np.ndarray
    weights: np.ndarray
    successors: np.ndarray
    bigram_counts: np.ndarray
    frequencies: np.ndarray
    contributions: np.ndarray
    matches: np.ndarray

    @classmethod
    def allocate(cls) -> TermMatcher:
        size = MAX_QUERY_TERMS + 1
        return cls(
            np.zeros(_TABLE_SIZE, np.uint8),
            np.zeros(size, np.int64),
            np.zeros(size),
            np.zeros(size, np.int64),
            np.zeros(size),
            np.zeros(size),
            np.zeros(size),
            np.empty(_CHUNK_TOKENS + _MAX_WINDOW, np.int64),
        )


def open_tokens(reader: IndexReader) -> list[StoredParts]:
    """Return the offsets and the data of the token column, for `read_tokens`."""
    documents = reader.documents
    data, offsets = zip(*(page.get_stored_column(TOKENS) for page in documents.pages), strict=True)
    return [StoredParts(offsets, documents.page_offsets), StoredParts(data)]


def find_best_window(
    reader: IndexReader, keys: np.ndarray, weights: np.ndarray, document: int
) -> int | None:
    """Return the token offset of a document's first best window for the terms with `keys`."""
    tokens, matcher = reader.documents.get_ragged(TOKENS, document), TermMatcher.allocate()
    for slot, term in enumerate(np.argsort(-weights, stable=True)[:MAX_QUERY_TERMS], 1):
        insert_term(matcher, slot, keys[term], weights[term])
    offset = _find_best_window.call_or_interpret(4 * len(tokens), tokens, matcher)
    return int(offset) if offset >= 0 else None


def iter_byte_ranges(
    reader: IndexReader, document: int, offsets: Iterable[int], count: int
) -> Iterator[tuple[int, int]]:
    """Yield a range of the stored bytes that holds `count` tokens from each token offset."""
    checkpoints = reader.documents.get_ragged(CHECKPOINTS, document).tolist()
    bounds, token_offsets = (
        [0, *checkpoints[::2], get_byte_count(reader, document)],
        checkpoints[1::2],
    )
    for offset in offsets:
        first, last = (
            bisect_right(token_offsets, offset),
            bisect_left(token_offsets, offset + count),
        )
        yield bounds[first], bounds[last + 1]


def get_byte_count(reader: IndexReader, document: int) -> int:
    return reader.documents.offsets.item(document + 1) - reader.documents.offsets.item(document)


def read_tokens(offsets: np.ndarray, data: np.ndarray, document: Any, max_count: Any) -> np.ndarray:
    """Return the first tokens of a document, given the tables of `open_tokens`."""
    page = find_part(offsets, document)
    row = document - offsets[page, FIRST_ROW]
    bounds = read_rows(offsets, page, row, row + 2, _OFFSETS_TYPE)
    return read_rows(data, page, bounds[0], min(bounds[1], bounds[0] + max_count), _TOKENS_TYPE)


def insert_term(matcher: TermMatcher, slot: int, key: Any, weight: Any) -> None:
    token_hash = np.int64(hash_tokens(key))
    cell = token_hash % _TABLE_SIZE
    while matcher.table[cell]:
        cell = (cell + 1) % _TABLE_SIZE
    matcher.table[cell], matcher.hashes[slot] = slot, token_hash
    matcher.weights[slot], matcher.successors[slot] = weight, 0


def remove_terms(matcher: TermMatcher, count: int) -> None:
    """Empty the table, which has the slots up to `count`."""
    for slot in range(1, count + 1):
        cell = matcher.hashes[slot] % _TABLE_SIZE
        while matcher.table[cell]:
            matcher.table[cell], cell = 0, (cell + 1) % _TABLE_SIZE


def find_slot(matcher: TermMatcher, token_hash: Any) -> Any:
    """Return the slot of the term with this hash, or 0."""
    cell = token_hash & (_TABLE_SIZE - 1)
    while matcher.table[cell] and matcher.hashes[matcher.table[cell]] != token_hash:
        cell = (cell + 1) & (_TABLE_SIZE - 1)
    return np.int64(matcher.table[cell])


def score_proximity(
    tokens: np.ndarray,
    matcher: TermMatcher,
    term_count: int,
    relative_length: float,
    short_window: int,
    long_window: int,
    heading_weight: float,
) -> tuple[Any, Any, Any]:
    """Return a document's best short window score, best long window score and bigram score."""
    short_score = long_score = bigram_score = 0.0
    for start in range(0, len(tokens), _CHUNK_TOKENS):
        matches = _find_matches(tokens[start : start + _CHUNK_TOKENS + long_window], matcher)
        score, _ = _score_windows(matches, matcher, short_window, heading_weight)
        short_score = max(short_score, score)
        score, _ = _score_windows(matches, matcher, long_window, heading_weight)
        long_score = max(long_score, score)
        for i in range(len(matches) - 1):
            slot, position = matches[i] & _SLOT_MASK, matches[i] >> _POSITION_SHIFT
            is_adjacent = matches[i + 1] >> _POSITION_SHIFT == position + 1
            is_successor = (matches[i + 1] & _SLOT_MASK) == matcher.successors[slot]
            matcher.bigram_counts[slot] += is_adjacent & is_successor & (position < _CHUNK_TOKENS)
    for slot in range(1, term_count + 1):
        count = matcher.bigram_counts[slot]
        if count > 0:
            weight = (matcher.weights[slot] + matcher.weights[matcher.successors[slot]]) / 2
            bigram_score += weight * saturate_counts(count, relative_length)
            matcher.bigram_counts[slot] = 0
    return short_score, long_score, bigram_score


@compile_kernel
def _find_best_window(tokens: np.ndarray, matcher: TermMatcher) -> int:
    best_score, best_offset = 0.0, -1
    for start in range(0, len(tokens), _CHUNK_TOKENS):
        matches = _find_matches(tokens[start : start + _CHUNK_TOKENS + PASSAGE_WINDOW], matcher)
        score, offset = _score_windows(matches, matcher, PASSAGE_WINDOW, HEADING_WEIGHT)
        if score > best_score * (1 + 1e-9):
            best_score, best_offset = score, start + offset
    return best_offset


def _find_matches(tokens: np.ndarray, matcher: TermMatcher) -> np.ndarray:
    """Return the matches among `tokens`, in text order."""
    matches, count = matcher.matches, np.uint64(0)
    for position in range(len(tokens)):  # Branch-free, since matches are unpredictable.
        matches[count] = position
        count += np.uint64(matcher.table[(tokens[position] >> FLAG_BITS) & (_TABLE_SIZE - 1)] != 0)
    size = 0
    for i in range(np.int64(count)):
        token = np.int64(tokens[matches[i]])
        slot = find_slot(matcher, token >> FLAG_BITS)
        heading_bit = _HEADING_BIT if token & HEADING_FLAG else 0
        matches[size] = matches[i] << _POSITION_SHIFT | heading_bit | slot
        size += slot != 0
    return matches[:size]


def _score_windows(
    matches: np.ndarray, matcher: TermMatcher, size: int, heading_weight: float
) -> tuple[Any, Any]:
    """Return the score and offset of the first best window. Windows overlap by half."""
    half, first = size // 2, 0
    score, best_score, best_offset = 0.0, 0.0, 0
    for match in matches:
        offset = max((match >> _POSITION_SHIFT) // half - 1, 0) * half
        while matches[first] >> _POSITION_SHIFT < offset:
            score += _update_frequency(matcher, matches[first], -1.0, heading_weight)
            first += 1
        score += _update_frequency(matcher, match, 1.0, heading_weight)
        if score > best_score * (1 + 1e-9):  # The running sum has rounding error.
            best_score, best_offset = score, offset
    for match in matches[first:]:
        matcher.frequencies[match & _SLOT_MASK] = matcher.contributions[match & _SLOT_MASK] = 0
    return best_score, best_offset


def _update_frequency(matcher: TermMatcher, match: Any, sign: float, heading_weight: float) -> Any:
    """Add a match to the window, or with a negative `sign` remove it; return the score's change."""
    slot = match & _SLOT_MASK
    matcher.frequencies[slot] += sign * (heading_weight if match & _HEADING_BIT else 1.0)
    previous = matcher.contributions[slot]
    current = matcher.weights[slot] * saturate_counts(matcher.frequencies[slot], 1.0)
    matcher.contributions[slot] = current
    return current - previous
