"""Document fingerprints, and candidate pairs by MinHash with locality-sensitive hashing.

Two signatures agree at a position with probability equal to the Jaccard similarity of the texts'
word bigrams. Documents are sorted by each band of four positions and only adjacent ones are paired,
so the number of candidates is linear, whatever the boilerplate or the size of a group.
"""

import re
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from lsa.explore.deduplication.shingles import (
    BATCH_BYTES,
    HashedTokens,
    mix_bits,
    normalize_unicode,
    sort_by_high_bits,
)
from lsa.index.document_store import DocumentStore
from lsa.progress import track_items, track_stage
from lsa.runtime.threads import map_in_threads
from lsa.storage.string_array import find_run_offsets

_SIGNATURE_LENGTH = 128
_MULTIPLIERS = np.random.default_rng(0).integers(1 << 32, size=_SIGNATURE_LENGTH, dtype="u4") | 1
_HISTOGRAM_BITS = 6
_BATCH_PAIRS = 1 << 12
_BATCH_KEYS = 1 << 16
_MAX_WORD_BYTES = 1 << 10
_WHITESPACE, _CHARACTER_START = re.compile(rb"\s"), re.compile(rb"[^\x80-\xbf]")


class Fingerprints(NamedTuple):
    """Per document: a hash of its exact title and text, a MinHash signature, a token histogram."""

    digests: np.ndarray
    signatures: np.ndarray
    histograms: np.ndarray


def compute_fingerprints(documents: DocumentStore, indices: np.ndarray) -> Fingerprints:
    """Fingerprint the documents `indices` (ascending) in parallel, `BATCH_BYTES` at a time."""
    sizes = np.diff(documents.offsets)[indices]
    is_long = sizes > BATCH_BYTES

    def fingerprint_batch(bounds: tuple[int, int]) -> Fingerprints:
        batch = indices[slice(*bounds)]
        if is_long[bounds[0]]:
            return _fingerprint_long_document(documents, batch.item(), sizes.item(bounds[0]))
        array, offsets = documents.read_range(batch.item(0), batch.item(-1) + 1)
        data, rows = array.tobytes(), batch - batch[0]
        spans = zip(offsets[rows].tolist(), offsets[rows + 1].tolist(), strict=True)
        digests, minima, histograms = _fingerprint_texts([data[a:b] for a, b in spans])
        return Fingerprints(digests, minima.astype(np.uint16, order="C"), histograms)

    # A long document is a batch of its own: it crosses a multiple, and starts a new run.
    batch_keys = documents.offsets[indices] // BATCH_BYTES + is_long.cumsum()
    batches = list(pairwise(find_run_offsets(batch_keys).tolist()))
    with track_stage("Reading documents", 1):
        results = list(track_items(map_in_threads(fingerprint_batch, batches), len(batches)))
    return Fingerprints(*map(np.concatenate, zip(*results, strict=True)))


def _fingerprint_long_document(documents: DocumentStore, index: int, size: int) -> Fingerprints:
    """Combine the fingerprints of chunks, so that memory does not grow with the document."""

    def fingerprint_chunk(start: int) -> Fingerprints:
        data = documents.read_bytes(index, start, min(start + BATCH_BYTES + _MAX_WORD_BYTES, size))
        first = _find_word_boundary(data, 0) if start else 0
        return _fingerprint_texts([data[first : _find_word_boundary(data, BATCH_BYTES)]])

    starts = range(0, size, BATCH_BYTES)
    # The caller runs documents in parallel, so only a very long one needs threads of its own.
    chunks = map_in_threads(fingerprint_chunk, starts, None if len(starts) > 32 else 1)
    digests, minima, histograms = map(np.concatenate, zip(*chunks, strict=True))
    minima[~histograms.any(axis=1)] = np.iinfo(np.uint32).max  # An empty chunk has minimum 0.
    return Fingerprints(
        np.array([xxh3_64_intdigest(digests.tobytes())], np.uint64),
        minima.min(axis=0, keepdims=True).astype(np.uint16),
        histograms.sum(axis=0, keepdims=True, dtype=np.uint32),
    )


def _find_word_boundary(data: bytes, offset: int) -> int:
    """Return the first whitespace from `offset` or, if none is near, the first character start."""
    end = offset + _MAX_WORD_BYTES
    match = _WHITESPACE.search(data, offset, end) or _CHARACTER_START.search(data, offset, end)
    return match.start() if match else len(data)


def _fingerprint_texts(texts: list[bytes]) -> Fingerprints:
    """Return fingerprints whose signatures are not yet truncated to 16 bits."""
    digests = np.fromiter(map(xxh3_64_intdigest, texts), np.uint64, len(texts))
    tokens = HashedTokens(map(normalize_unicode, texts))
    return Fingerprints(digests, _compute_signatures(tokens), compute_histograms(tokens))


def compute_histograms(tokens: HashedTokens) -> np.ndarray:
    """Return each text's token counts in 64 hash buckets, shape (n_texts, 64)."""
    buckets = (tokens.hashes >> 64 - _HISTOGRAM_BITS).view(np.int64)
    keys = tokens.text_indices << _HISTOGRAM_BITS | buckets
    counts = np.bincount(keys, minlength=len(tokens) << _HISTOGRAM_BITS).reshape(len(tokens), -1)
    counts[:, 0] -= 1  # Exclude the sentinel.
    return counts.astype(np.min_scalar_type(counts.max()))


def _compute_signatures(tokens: HashedTokens) -> np.ndarray:
    """Return the MinHash signature of each text's bigram multiset, as a row of uint32."""
    keys = np.sort(tokens.text_indices.view(np.uint64) << 32 | tokens.bigrams >> 32)
    # Adding the occurrence number to a repeated bigram turns the multiset into a set.
    runs = find_run_offsets(keys)
    occurrences = np.arange(len(keys)) - np.repeat(runs[:-1], np.diff(runs))
    shingles = (keys + occurrences.view(np.uint64)).astype(np.uint32) * _MULTIPLIERS[0]
    shingles ^= shingles >> 15
    minima = [np.minimum.reduceat(shingles * each, tokens.offsets[:-1]) for each in _MULTIPLIERS]
    return np.array(minima).T


def find_candidate_pairs(
    signatures: np.ndarray, rows: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs among `rows` that may reach `threshold`, and their signatures' agreement.

    The pairs have shape (n_pairs, 2) and are sorted by descending agreement.
    """
    bigram_overlap = max(1 - 2 * (1 - threshold), 0)  # One changed word changes two bigrams.
    # The expected Jaccard similarity, minus a margin for the variance of the estimate.
    min_agreement = max(bigram_overlap / (2 - bigram_overlap) - 0.2, 0.1)
    n_rows = len(signatures)

    def find_adjacent_pairs(bands: np.ndarray) -> np.ndarray:
        # Two positions of the band form the bucket. A hash of all four orders the bucket.
        bands = bands.take(rows, axis=1)
        order, keys = sort_by_high_bits(bands >> 32 << 32 | mix_bits(bands) >> 32)
        same_bucket = keys[:, 1:] ^ keys[:, :-1] < 1 << 32
        endpoints = rows[order[:, :-1][same_bucket]], rows[order[:, 1:][same_bucket]]
        pair_keys = np.minimum(*endpoints) * n_rows + np.maximum(*endpoints)
        return pair_keys[_compute_agreements(signatures, pair_keys) >= min_agreement]

    bands, step = signatures.view(np.uint64).T, max(1, _BATCH_KEYS // n_rows)
    batches = (bands[start : start + step] for start in range(0, len(bands), step))
    pair_keys = np.sort(np.concatenate(list(map_in_threads(find_adjacent_pairs, batches))))
    pair_keys = pair_keys[find_run_offsets(pair_keys)[:-1]]
    agreements = _compute_agreements(signatures, pair_keys)
    order = np.argsort(-agreements, kind="stable")
    return np.column_stack(np.divmod(pair_keys[order], n_rows)), agreements[order]


def _compute_agreements(signatures: np.ndarray, pair_keys: np.ndarray) -> np.ndarray:
    """Return the fraction of equal positions for pairs encoded as `left * n_rows + right`."""
    counts = np.empty(len(pair_keys), np.uint8)
    for start in range(0, len(pair_keys), _BATCH_PAIRS):
        left, right = np.divmod(pair_keys[start : start + _BATCH_PAIRS], len(signatures))
        equal = signatures.take(left, axis=0) == signatures.take(right, axis=0)
        counts[start : start + _BATCH_PAIRS] = np.einsum("ij->i", equal.view(np.uint8))
    return counts / np.float32(_SIGNATURE_LENGTH)
