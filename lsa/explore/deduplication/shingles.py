"""Vectorized 64-bit hashing of words and word bigrams, ignoring case, punctuation and layout."""

import string
from collections.abc import Iterable

import numpy as np

from lsa.storage.string_array import build_offsets, concatenate_ranges
from lsa.text.normalization import compile_unicode_pattern, fold_text
from lsa.text.segmentation import separate_clusters

BATCH_BYTES = 1 << 19  # The arrays for this much text fit in the CPU cache.
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_SEPARATOR = b" \xff "  # 0xFF never occurs in UTF-8.
_NON_ASCII_PUNCTUATION = r"[\p{P}--\p{ASCII}]+"
# Quotes and emphasis are deleted. Infixes belong to a word between letters (10.5, a@example.org),
# and suffixes after a letter (C#). Both map to the lowest codes; other non-letters map to a space.
_DELETED, _INFIXES, _SUFFIXES = b"'\"`*", b".:/@_", b"+#"
_AFFIXES = _INFIXES + _SUFFIXES
_LETTERS = (string.ascii_letters + string.digits).encode() + bytes(range(128, 256))
_TRANSLATION_TABLE = bytes(
    _AFFIXES.index(byte) if byte in _AFFIXES else byte if byte in _LETTERS else ord(" ")
    for byte in range(256)
).lower()


class HashedTokens:
    """The concatenated tokens of several texts, each text preceded by a sentinel with hash 0.

    A number, address or path is one token. Stop words are kept, and nothing is stemmed.

    Attributes:
        offsets: the position of each sentinel, followed by the total length.
        hashes: the hash of each token.
        bigrams: the hash of each token together with the next.
        text_indices: the text to which each token belongs.
    """

    def __init__(self, texts: Iterable[bytes]) -> None:
        """Tokenize `texts`, which must be results of `normalize_unicode`."""
        joined = _SEPARATOR.join([b"", *texts, bytes(8)]).translate(_TRANSLATION_TABLE, _DELETED)
        data = np.frombuffer(joined, np.uint8)
        in_token, affixes = data > ord(" "), np.flatnonzero(data < len(_AFFIXES))
        is_suffix = data[affixes] >= len(_INFIXES)
        in_token[affixes] = in_token[affixes - 1] & (in_token[affixes + 1] | is_suffix)
        edges = np.flatnonzero(in_token[1:] != in_token[:-1]) + 1
        hashes = _hash_spans(data, edges[::2], edges[1::2])
        self.offsets = np.flatnonzero(data[edges[::2]] == _SEPARATOR[1])
        hashes[self.offsets] = 0
        self.hashes, self.bigrams = hashes[:-1], mix_bits(hashes[:-1]) + hashes[1:]
        self.text_indices = np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def __len__(self) -> int:
        return len(self.offsets) - 1


def normalize_unicode(text: bytes) -> bytes:
    """Case-fold UTF-8 `text`, drop non-ASCII punctuation, and space out unspaced scripts."""
    if text.isascii():
        return text
    unpunctuated = compile_unicode_pattern(_NON_ASCII_PUNCTUATION).sub(
        " ", fold_text(text.decode())
    )
    return separate_clusters(unpunctuated).encode()


def mix_bits(keys: np.ndarray) -> np.ndarray:
    """Apply a multiply-xorshift finalizer to uint64 `keys`, so high bits depend on all bits."""
    keys = keys * _MULTIPLIER
    keys ^= keys >> 32
    keys *= _MULTIPLIER
    return keys


def hash_to_exponential(keys: np.ndarray, salts: np.ndarray | int) -> np.ndarray:
    """Return a standard exponential variate that is a fixed function of each key and salt."""
    bits = mix_bits(mix_bits(keys + np.asarray(salts, np.uint64)))
    return -np.log(((bits >> 11) + 1) * 2.0**-53)


def sort_by_high_bits(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort hashes along the last axis. Return the permutation and the sorted, truncated hashes.

    The index replaces the low bits of each key, because sort is several times faster than argsort.
    """
    bits = keys.shape[-1].bit_length()
    packed = keys >> bits << bits | np.arange(keys.shape[-1], dtype=np.uint64)
    packed.sort()
    return (packed & (1 << bits) - 1).view(np.int64), packed >> bits << bits


def _hash_spans(data: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Hash each `data[start:stop]` in 8-byte chunks. `data` needs 7 bytes of trailing padding."""
    chunks = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))

    def hash_chunks(offsets: np.ndarray, remaining: np.ndarray) -> np.ndarray:
        # The shift discards bytes past the span; `remaining` makes the hash position-dependent.
        shifts = (64 - 8 * np.minimum(remaining, 8)).view(np.uint64)
        return mix_bits(mix_bits(chunks[offsets] << shifts) + remaining.view(np.uint64))

    sizes = stops - starts
    hashes, long = hash_chunks(starts, sizes), np.flatnonzero(sizes > 8)
    counts = (sizes[long] - 1) // 8
    skipped = 8 * concatenate_ranges(np.ones_like(long), counts)
    tails = hash_chunks(starts[long].repeat(counts) + skipped, sizes[long].repeat(counts) - skipped)
    hashes[long] += np.add.reduceat(tails, build_offsets(counts)[:-1])
    return hashes
