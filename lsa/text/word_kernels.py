"""Compiled passes over the distinct ASCII chunks and words of a shard, which release the GIL.

Splitting mirrors `segmentation`, which a property test verifies. Stemming and hashing call the C
functions inside PyStemmer and xxhash, so they have no second implementation.
"""

import ctypes
from collections.abc import Collection
from functools import cache, lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from lsa.jit import compile_kernel
from lsa.jit.primitives import call_function, load_byte
from lsa.storage.string_array import StringArray, hash_strings
from lsa.text.cjk_bigrams import WORD_MARKER
from lsa.text.stemming import MAX_WORD_LENGTH
from lsa.text.tokenizer_kernels import is_digit, is_letter, is_lower

_APOSTROPHE, _AMPERSAND, _HYPHEN, _PERIOD, _PLUS, _HASH = b"'&-.+#"
_MAX_STEM_GROWTH = 4  # Bytes reserved for a stem beyond the length of its word.


def split_ascii_chunks(chunks: StringArray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the NUL-terminated words and variants of the ASCII and marked CJK `chunks`.

    Also returns the number of them in each chunk, which is 0 for any other chunk, and whether each
    is a variant.
    """
    out, is_variant = np.empty(5 * len(chunks.data), np.uint8), np.zeros(len(chunks.data), bool)
    counts = np.zeros(len(chunks), np.int64)
    size = _split_ascii_chunks(chunks.data, chunks.offsets, out, counts, is_variant)
    return out[:size], counts, is_variant[: counts.sum()]


def _find_run_end(data: Any, position: int) -> int:
    while is_letter(data[position]) or is_digit(data[position]):
        position += 1
    return position


def _is_abbreviation(data: Any, start: int, end: int, max_length: int) -> bool:
    result = 0 < end - start <= max_length
    for position in range(start, min(end, start + max_length)):
        result &= is_letter(data[position])
    return result


def _find_word_end(data: Any, start: int) -> int:
    end = _find_run_end(data, start)
    if _is_abbreviation(data, start, end, 1):
        suffix = 2 if data[end] == _PLUS and data[end + 1] == _PLUS else int(data[end] == _HASH)
        if suffix and not is_letter(data[end + suffix]):
            return end + suffix
    if data[end] == _AMPERSAND and _is_abbreviation(data, start, end, 3):
        next_end = _find_run_end(data, end + 1)
        end = next_end if _is_abbreviation(data, end + 1, next_end, 2) else end
    while (data[end] == _APOSTROPHE and is_letter(data[end + 1])) or (
        data[end] == _PERIOD and is_digit(data[end - 1]) and is_digit(data[end + 1])
    ):
        end = _find_run_end(data, end + 1)
    return end


def _append_word(data: Any, start: int, end: int, out: Any, size: int) -> int:
    """Write `data[start:end]` in lower case and a NUL at `out[size]`; return the new size."""
    for position in range(start, end):
        byte = data[np.uint64(position)]
        out[np.uint64(size + position - start)] = byte | 32 * is_letter(byte)
    out[size + end - start] = 0
    return size + end - start + 1


@compile_kernel
def _split_ascii_chunks(
    data: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
    counts: np.ndarray,
    is_variant: np.ndarray,
) -> int:
    size = total = 0
    for chunk in range(len(counts)):
        first, last = offsets[chunk], offsets[chunk + 1] - 1
        is_ascii = is_plain = True
        for position in range(first, last):
            byte = data[np.uint64(position)]
            is_ascii &= byte < 128
            is_plain &= is_lower(byte) | is_digit(byte)
        if is_plain or data[first] == WORD_MARKER:
            size = _append_word(data, first + (not is_plain), last, out, size)
            counts[chunk], total = 1, total + 1
        if is_plain or not is_ascii:
            continue
        chunk_start, start = total, first
        while start < last:  # Words.
            end = start + 1
            if is_letter(data[start]) or is_digit(data[start]):
                end = _find_word_end(data, start)
                size, total = _append_word(data, start, end, out, size), total + 1
            start = end
        variant_start, start = total, first
        while start < last:  # Parts of camelCase words: only their boundaries are upper case.
            end, part_start = _find_run_end(data, start), start
            for position in range(start + 1, end + 1):
                is_upper = is_letter(data[position]) and not is_lower(data[position])
                if is_upper or (position == end and part_start > start):
                    size, total = _append_word(data, part_start, position, out, size), total + 1
                    part_start = position
            start = end + 1
        start = first
        while start < last:  # Two-part hyphenated words.
            end = _find_run_end(data, start)
            is_head = is_letter(data[start]) and (start == first or data[start - 1] != _HYPHEN)
            if is_head and data[end] == _HYPHEN:
                tail_end = _find_run_end(data, end + 1)
                if data[tail_end] != _HYPHEN:
                    size, total = _append_word(data, start, tail_end, out, size), total + 1
            start = end + 1
        for index in range(variant_start, total):
            is_variant[index] = True
        counts[chunk] = total - chunk_start
    return size


def stem_ascii_words(
    words: StringArray,
    algorithms: tuple[str, ...],
    stop_words: Collection[str],
    strip_hyphens: bool,
) -> tuple[StringArray, np.ndarray] | None:
    """Return the stem and its key for each word, by the one or no Snowball algorithm given.

    The stem is empty for possible `stop_words` and for words that are too long, have an apostrophe
    or are not ASCII. Returns None if the C functions are not exported, as on Windows.
    """
    if (libraries := _load_libraries()) is None:
        return None
    snowball, xxhash = libraries
    functions = snowball.sb_stemmer_stem, snowball.sb_stemmer_length, xxhash.XXH3_64bits
    addresses = [ctypes.cast(function, ctypes.c_void_p).value for function in functions]
    stop_filter = _build_bloom_filter(frozenset(stop_words))
    out = np.empty(len(words.data) + _MAX_STEM_GROWTH * len(words), np.uint8)
    offsets, keys = np.zeros(len(words) + 1, np.int64), np.empty(len(words), np.uint64)
    stemmer = snowball.sb_stemmer_new(algorithms[0].encode(), None) if algorithms else None
    if algorithms and not stemmer:
        return None
    try:
        arguments = words.data, words.offsets, stop_filter, strip_hyphens, stemmer or 0
        _stem_words(*arguments, *addresses, out, offsets, keys)
    finally:
        snowball.sb_stemmer_delete(stemmer)
    return StringArray(out[: offsets[-1]], offsets), keys


@lru_cache(maxsize=8)
def _build_bloom_filter(words: frozenset[str]) -> np.ndarray:
    """Return a Bloom filter with one hash function: false positives only cost time."""
    table = np.zeros(1 << 16, bool)
    table[hash_strings(words).astype(np.uint16)] = True
    return table


@cache
def _load_libraries() -> tuple[Any, Any] | None:
    try:
        paths = (import_module(name).__file__ for name in ("Stemmer", "xxhash._xxhash"))
        snowball, xxhash = map(ctypes.CDLL, paths)
        snowball.sb_stemmer_new.restype = xxhash.XXH3_64bits.restype = ctypes.c_void_p
        snowball.sb_stemmer_delete.argtypes = [ctypes.c_void_p]
    except AttributeError, ImportError, OSError:
        return None
    return snowball, xxhash


@compile_kernel
def _stem_words(
    data: np.ndarray,
    offsets: np.ndarray,
    stop_filter: np.ndarray,
    strip_hyphens: bool,
    stemmer: int,
    stem_function: int,
    length_function: int,
    hash_function: int,
    out: np.ndarray,
    out_offsets: np.ndarray,
    keys: np.ndarray,
) -> None:
    size = 0
    for word in range(len(keys)):
        # The word is copied to where its stem will be.
        address, word_length, is_plain = np.int64(out.ctypes.data) + size, 0, True
        for position in range(offsets[word], offsets[word + 1] - 1):
            out[np.uint64(size + word_length)] = byte = data[np.uint64(position)]
            word_length += not (strip_hyphens and byte == _HYPHEN)
            is_plain &= (byte < 128) & (byte != _APOSTROPHE)
        length, word_key = word_length, call_function(hash_function, address, word_length, 0)
        is_plain &= length <= MAX_WORD_LENGTH and not stop_filter[np.uint16(word_key)]
        if is_plain and stemmer:
            address = call_function(stem_function, stemmer, address, length)
            length = call_function(length_function, stemmer, 0, 0) & 0xFFFFFFFF  # A C int.
        if is_plain and address and length <= word_length + _MAX_STEM_GROWTH:
            for i in range(length):
                out[np.uint64(size + i)] = byte = load_byte(address + i)
                is_plain &= byte < 128
            if is_plain:
                keys[word] = call_function(hash_function, address, length, 0)
                size += length
        out[size] = 0
        size += 1
        out_offsets[word + 1] = size
