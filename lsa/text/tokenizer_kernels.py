"""Compiled passes over every byte and token: chunk interning, term expansion and counting."""

from typing import Any

import numpy as np

from lsa.jit import compile_kernel
from lsa.jit.primitives import (
    count_trailing_zeros,
    load_nonzero_mask,
    load_uint64,
    multiply_and_fold,
    prefetch,
)

_ONE = np.uint64(1)
# Each has a zero byte before a non-zero one, so no chunk cancels it in `_hash_chunk`.
_HASH_SEEDS = np.uint64(0x9E3779B97F4A0015), np.uint64(0xD1B54A32D19200ED)
_PREFIX_MASKS = np.array([(1 << 8 * min(max(n, 0), 8)) - 1 for n in range(-8, 17)], np.uint64)
_WINDOW_BYTES = 1 << 12  # Small enough for the scratch arrays to stay in the L1 cache.
_APOSTROPHE, _AMPERSAND, _HYPHEN, _PERIOD, _PLUS, _HASH = map(np.uint8, b"'&-.+#")


def intern_chunks(
    data: np.ndarray, offsets: np.ndarray, byte_table: bytes | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split separator-terminated `data` into chunks, and assign each distinct chunk an id.

    `byte_table` maps each byte to its replacement, and separators to 0. None selects the chunks of
    `analyzer.CHUNK_PATTERN`, lower-cased except at camelCase boundaries. Returns the distinct
    NUL-terminated chunks, the sequence of ids, and the number of chunks before each of `offsets`.
    """
    # Sized for the worst case; pages that are never written are never allocated.
    folded = np.empty(len(data) + 80, np.uint8)
    chunks = np.empty(len(data) + 8, np.uint8)
    chunk_ids = np.empty(len(data) // 2 + 1, np.uint32)
    scratch = np.empty(_WINDOW_BYTES + 4, np.uint8), folded, *np.empty((2, _WINDOW_BYTES + 4), "u8")
    starts = np.append(offsets, np.iinfo(np.int64).max)
    table = np.zeros((1 << max(14, min(19, len(data).bit_length() - 6)), 2), np.uint64)
    replacements = np.frombuffer(byte_table or b"", np.uint8)
    state = np.zeros(5, np.int64)
    while not _intern_chunks(data, replacements, *scratch, table, chunks, chunk_ids, starts, state):
        new_table = np.zeros((4 * len(table), 2), np.uint64)
        _rehash_table(table, new_table)
        table = new_table
    segment, _, token_count, _, used_bytes = state
    starts[segment:] = token_count
    return chunks[:used_bytes], chunk_ids[:token_count], starts[:-1]


def is_lower(byte: Any) -> Any:
    return np.uint8(byte - np.uint8(97)) < np.uint8(26)


def is_letter(byte: Any) -> Any:
    return is_lower(np.uint8(byte | np.uint8(32)))


def is_digit(byte: Any) -> Any:
    return np.uint8(byte - np.uint8(48)) < np.uint8(10)


def _may_be_digit(byte: Any) -> Any:
    return is_digit(byte) | (byte > np.uint8(127))


def _is_word_byte(byte: Any) -> Any:
    return is_letter(byte) | _may_be_digit(byte)


def _fold_byte(left2: Any, left: Any, byte: Any, right: Any, right2: Any) -> Any:
    """Return `byte` as it is in its chunk, or 0. Unlike branches or a table, this vectorizes."""
    is_boundary = (is_letter(left2) & is_lower(left)) | (
        (is_letter(left) | is_digit(left)) & is_lower(right) & is_lower(right2)
    )
    is_infix = (byte == _APOSTROPHE) | (byte == _AMPERSAND) | (byte == _HYPHEN)
    is_kept = (
        _is_word_byte(byte)
        | (_is_word_byte(left) & ((is_infix & _is_word_byte(right)) | (byte == _PLUS)))
        | (_is_word_byte(left) & (byte == _HASH))
        | (_is_word_byte(left2) & (left == _PLUS) & (byte == _PLUS))
        | (_may_be_digit(left) & (byte == _PERIOD) & _may_be_digit(right))
    )
    lowered = np.uint8(byte | np.uint8(is_letter(byte) & ~is_boundary) << np.uint8(5))
    return np.uint8(lowered * np.uint8(is_kept))


def _fold_window(data: Any, start: int, replacements: Any, padded: Any, out: Any) -> int:
    """Fold up to `_WINDOW_BYTES` of `data` from `start` into `out`, and return how many."""
    size = min(_WINDOW_BYTES, len(data) - start)
    if len(replacements):
        for i in range(np.uint64(size)):
            out[i] = replacements[data[np.uint64(start) + i]]
        return size
    padded[0] = padded[1] = padded[size + 2] = padded[size + 3] = 0
    source, target = data[max(start - 2, 0) : start + size + 2], padded[max(2 - start, 0) :]
    for i in range(len(source)):
        target[i] = source[i]
    for i in range(size):
        out[i] = _fold_byte(padded[i], padded[i + 1], padded[i + 2], padded[i + 3], padded[i + 4])
    return size


def _hash_chunk(data: Any, start: Any, size: Any) -> Any:
    """Return a non-zero 64-bit hash in the manner of wyhash, with no branch up to 16 bytes."""
    key = np.uint64(0)
    while True:
        remaining = np.uint64(min(size, 16))
        low = load_uint64(data, start) & _PREFIX_MASKS[remaining + np.uint64(8)]
        high = load_uint64(data, start + 8) & _PREFIX_MASKS[remaining]
        key = multiply_and_fold(low ^ _HASH_SEEDS[0], high ^ _HASH_SEEDS[1] ^ key)
        if size <= 16:
            return multiply_and_fold(key, _HASH_SEEDS[0]) | _ONE
        start, size = start + 16, size - 16


def _compute_slot(key: Any, table: Any) -> Any:
    return (key >> np.uint64(32)) & np.uint64(len(table) - 1)


@compile_kernel
def _intern_chunks(
    data: np.ndarray,
    replacements: np.ndarray,
    padded: np.ndarray,
    folded: np.ndarray,
    boundaries: np.ndarray,
    keys: np.ndarray,
    table: np.ndarray,
    chunks: np.ndarray,
    chunk_ids: np.ndarray,
    starts: np.ndarray,
    state: np.ndarray,
) -> bool:
    """Resume from `state`; return False if the open-addressing hash `table` must grow first.

    A slot is (hash, id): a chunk is identified by its hash alone, as a term is in an index. Byte
    offsets in `starts` are replaced by token counts as they are passed.
    """
    segment, position, token_count, chunk_count, used_bytes = state
    while position < len(data) and 3 * chunk_count + 2 * _WINDOW_BYTES <= 2 * len(table):
        # Fold windows until one has a separator, and stop after its last separator.
        folded_size = window_size = 0
        while not window_size and position + folded_size < len(data):
            previous_size, out = folded_size, folded[folded_size:]
            folded_size += _fold_window(data, position + folded_size, replacements, padded, out)
            window_size = folded_size
            while window_size > previous_size and folded[window_size - 1]:
                window_size -= 1
            window_size *= window_size > previous_size
        window_size = window_size or folded_size
        for i in range(64):
            folded[np.uint64(window_size + i)] = 0

        # Extracting boundaries from a bit mask avoids a branch misprediction at each.
        boundary_count, carry = np.uint64(0), np.uint64(0)
        for base in range(0, window_size, 64):
            inside = load_nonzero_mask(folded, base)
            changes, carry = inside ^ (inside << _ONE | carry), inside >> np.uint64(63)
            while changes:
                boundaries[boundary_count] = np.uint64(base) + count_trailing_zeros(changes)
                boundary_count += _ONE
                changes &= changes - _ONE

        # Hashing the whole window first overlaps the cache misses of its table lookups.
        for token in range(np.int64(boundary_count) // 2):
            start = np.int64(boundaries[np.uint64(2 * token)])
            key = _hash_chunk(folded, start, np.int64(boundaries[np.uint64(2 * token + 1)]) - start)
            keys[np.uint64(token)] = key
            prefetch(table, np.uint64(2) * _compute_slot(key, table))

        for token in range(np.int64(boundary_count) // 2):
            start, key = np.int64(boundaries[np.uint64(2 * token)]), keys[np.uint64(token)]
            while starts[np.uint64(segment)] <= position + start:
                starts[np.uint64(segment)] = token_count
                segment += 1
            slot = _compute_slot(key, table)
            while table[slot, 0] != key and table[slot, 0]:
                slot = (slot + _ONE) & np.uint64(len(table) - 1)
            if not table[slot, 0]:
                table[slot, 0], table[slot, 1] = key, chunk_count
                size = np.int64(boundaries[np.uint64(2 * token + 1)]) - start
                for i in range(size + 1):
                    chunks[np.uint64(used_bytes + i)] = folded[np.uint64(start + i)]
                used_bytes += size + 1
                chunk_count += 1
            chunk_ids[np.uint64(token_count)] = np.uint32(table[slot, 1])
            token_count += 1
        position += window_size
    state[0], state[1], state[2] = segment, position, token_count
    state[3], state[4] = chunk_count, used_bytes
    return position == len(data)


@compile_kernel
def _rehash_table(table: np.ndarray, new_table: np.ndarray) -> None:
    for old_slot in range(len(table)):
        if table[old_slot, 0]:
            slot = _compute_slot(table[old_slot, 0], new_table)
            while new_table[slot, 0]:
                slot = (slot + _ONE) & np.uint64(len(new_table) - 1)
            new_table[slot, 0], new_table[slot, 1] = table[old_slot, 0], table[old_slot, 1]


def expand_chunks(
    chunk_ids: np.ndarray, starts: np.ndarray, records: np.ndarray, tokens: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Replace each chunk in `chunk_ids` by its tokens; return those and the updated `starts`.

    `records[c]` is (first token, offset in `tokens`, token count, occurrences) for chunk c; the
    last is computed here.
    """
    out, new_starts = np.empty(3 * len(chunk_ids) + 1, np.uint32), np.zeros_like(starts)
    _expand_chunks(chunk_ids, starts, records, tokens, out, new_starts)
    if new_starts[-1] >= len(out):
        out, records[:, 3] = np.empty(new_starts[-1] + 1, np.uint32), 0
        _expand_chunks(chunk_ids, starts, records, tokens, out, new_starts)
    return out[: new_starts[-1]], new_starts


@compile_kernel
def _expand_chunks(
    chunk_ids: np.ndarray,
    starts: np.ndarray,
    records: np.ndarray,
    tokens: np.ndarray,
    out: np.ndarray,
    new_starts: np.ndarray,
) -> None:
    """Write as many tokens as `out` has capacity for; `new_starts` counts them all."""
    size, capacity = np.uint64(0), np.uint64(len(out))
    for segment in range(1, len(starts)):
        for i in range(starts[segment - 1], starts[segment]):
            chunk = chunk_ids[np.uint64(i)]
            count = np.uint64(records[chunk, 2])
            records[chunk, 3] += 1
            if size + count < capacity:
                out[size] = records[chunk, 0]  # Unconditional: stop words are unpredictable.
                if count > _ONE:
                    for j in range(_ONE, count):
                        out[size + j] = tokens[records[chunk, 1] + j]
            size += count
        new_starts[segment] = size


def build_postings(
    tokens: np.ndarray, starts: np.ndarray, term_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Count the terms `tokens >> 1` of each document; return CSC (offsets, documents, counts)."""
    # Per term: the last document seen, and a posting count that then becomes a write position.
    cursors = np.zeros((term_count, 2), np.int32)
    _count_postings(tokens, starts, cursors)
    offsets = np.zeros(term_count + 1, np.int32)
    np.cumsum(cursors[:, 1], out=offsets[1:])
    cursors[:, 0], cursors[:, 1] = 0, offsets[:-1]
    documents, counts = np.empty(offsets[-1], np.int32), np.zeros(offsets[-1], np.int32)
    _write_postings(tokens, starts, cursors, documents, counts)
    return offsets, documents, counts


def _advance_cursor(cursors: Any, token: Any, document: int) -> Any:
    """Start a posting unless the term of `token` has one for `document`; return its position."""
    term = np.uint64(token) >> _ONE
    cursors[term, 1] += cursors[term, 0] != document + 1
    cursors[term, 0] = document + 1
    return np.uint64(cursors[term, 1] - 1)


@compile_kernel
def _count_postings(tokens: np.ndarray, starts: np.ndarray, cursors: np.ndarray) -> None:
    for document in range(len(starts) - 1):
        for i in range(starts[document], starts[document + 1]):
            _advance_cursor(cursors, tokens[np.uint64(i)], document)


@compile_kernel
def _write_postings(
    tokens: np.ndarray,
    starts: np.ndarray,
    cursors: np.ndarray,
    documents: np.ndarray,
    counts: np.ndarray,
) -> None:
    for document in range(len(starts) - 1):
        for i in range(starts[document], starts[document + 1]):
            position = _advance_cursor(cursors, tokens[np.uint64(i)], document)
            documents[position] = document
            counts[position] += 1
