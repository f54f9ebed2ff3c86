"""Verification of candidate pairs: a count filter, a word-level diff and a TF-IDF cosine."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lsa.explore.deduplication.shingles import (
    BATCH_BYTES,
    HashedTokens,
    mix_bits,
    normalize_unicode,
    sort_by_high_bits,
)
from lsa.index.index_reader import IndexReader
from lsa.runtime.threads import map_in_threads
from lsa.storage.string_array import build_offsets, find_run_offsets

if TYPE_CHECKING:
    from scipy import sparse

# One rare word can dominate a TF-IDF vector, so a small edit (one word plus this fraction, and at
# most one word in seven) only needs this cosine. Below it, the texts share only boilerplate.
_SMALL_EDIT_RATIO, _SMALL_EDIT_MIN_COSINE = 0.06, 0.5
# A larger edit needs a cosine within this margin of the threshold, or of the word similarity if
# a single changed word has put that below the threshold.
_COSINE_MARGIN = 0.1
# One word is a large fraction of a short text, so the allowed changes are those of a text that is
# this many words longer, or two thirds longer if that is less.
_LENGTH_PADDING = 7
# Edits count as scattered in a text of at least this length, with at most this mean run length.
_SCATTERED_MIN_LENGTH, _SCATTERED_MAX_RUN_LENGTH = 40, 3
_BATCH_PAIRS = 1 << 14
_MAX_RESIDENT_BYTES = 1 << 26


class WordDiff(NamedTuple):
    """Per pair: the longer text's word count, the changed words, and the runs that they form."""

    lengths: np.ndarray
    change_counts: np.ndarray
    run_counts: np.ndarray


class PairVerifier:
    """Decides whether pairs of document indices, shape (n_pairs, 2), are near duplicates."""

    def __init__(self, reader: IndexReader, threshold: float) -> None:
        self._reader, self._threshold = reader, threshold
        self._byte_sizes = np.diff(reader.documents.offsets)

    def apply_count_filter(self, histograms: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        """Return a mask that is False where the token histograms already prove a mismatch."""
        batches = np.array_split(pairs, len(pairs) // _BATCH_PAIRS + 1)
        bounds = (count_min_changes(*histograms[batch.T]) for batch in batches)
        return np.concatenate([self._is_within_threshold(*bound) for bound in bounds])

    def compute_similarities(self, pairs: np.ndarray) -> np.ndarray:
        """Return each pair's fraction of shared words, or 0 if the pair is rejected."""
        batches = self._split_by_bytes(pairs, _MAX_RESIDENT_BYTES)
        return np.concatenate([[], *map(self._verify_batch, batches)])

    def _verify_batch(self, pairs: np.ndarray) -> np.ndarray:
        lengths, changes, runs = self._diff_documents(pairs)
        accepted = self._is_within_threshold(lengths, changes)
        similarities = 1 - changes / lengths.clip(1)
        # A shared template leaves contiguous differences, so scattered ones are edits. They skip
        # the cosine test, since the idf of a text's own words falls with each copy of it.
        is_scattered = lengths >= _SCATTERED_MIN_LENGTH
        is_scattered &= changes <= _SCATTERED_MAX_RUN_LENGTH * runs
        is_small = changes <= np.minimum(1 + _SMALL_EDIT_RATIO * lengths, lengths / 7)
        min_cosines = np.minimum(self._threshold, np.where(changes == 1, similarities, 1))
        min_cosines -= _COSINE_MARGIN
        min_cosines[is_small] = min_cosines[is_small].clip(max=_SMALL_EDIT_MIN_COSINE)
        if (needs_cosine := accepted & (changes > 0) & ~is_scattered).any():
            left, right = pairs[needs_cosine].T
            cosines = (self._tfidf[left] * self._tfidf[right]).sum(axis=1)
            accepted[needs_cosine] = cosines >= min_cosines[needs_cosine]
        return np.where(accepted, similarities, 0)

    def _is_within_threshold(self, lengths: np.ndarray, changes: np.ndarray) -> np.ndarray:
        padded_lengths = lengths + np.minimum(_LENGTH_PADDING, 2 * lengths / 3)
        return (changes <= (1 - self._threshold) * padded_lengths + 1e-9) & (lengths > 0)

    def _diff_documents(self, pairs: np.ndarray) -> WordDiff:
        # Reading in index order decompresses each block once.
        read_text = self._reader.documents.create_scanner().get_full_text
        indices = sorted({*pairs.ravel().tolist()})
        texts = {index: normalize_unicode(read_text(index).encode()) for index in indices}
        diffs = map_in_threads(
            lambda batch: diff_words(*([texts[i] for i in side] for side in batch.T.tolist())),
            self._split_by_bytes(pairs, BATCH_BYTES),
        )
        return WordDiff(*np.hstack(list(diffs)))

    def _split_by_bytes(self, pairs: np.ndarray, batch_bytes: int) -> list[np.ndarray]:
        bounds = find_run_offsets(self._byte_sizes[pairs].sum(axis=1).cumsum() // batch_bytes)
        return [pairs[start:stop] for start, stop in pairwise(bounds.tolist())]

    @cached_property
    def _tfidf(self) -> sparse.csr_array:
        return self._reader.compute_tfidf_matrix()


def count_min_changes(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the longer length and a lower bound on the changed words, for pairs of histograms.

    A bucket collision can hide a difference but cannot create one.
    """
    lengths = np.maximum(left.sum(1, np.int64), right.sum(1, np.int64))
    return lengths, lengths - np.minimum(left, right).sum(1, np.int64)


def diff_words(left_texts: Sequence[bytes], right_texts: Sequence[bytes]) -> WordDiff:
    """Compare texts pairwise. A word is changed if the other text has neither of its bigrams.

    The change count is at least the size of the multiset difference of the words.
    """
    tokens, n_pairs = HashedTokens([*left_texts, *right_texts]), len(left_texts)
    sentinels, right_start = tokens.offsets[:-1], tokens.offsets[n_pairs]

    def count_per_text(mask: np.ndarray) -> np.ndarray:
        return np.add.reduceat(mask, sentinels, dtype=np.int64).reshape(2, n_pairs)

    # Salting by pair lets one sort match the tokens of all pairs.
    salts = mix_bits(np.tile(np.arange(n_pairs, dtype=np.uint64), 2))[tokens.text_indices]
    order, runs, matches = _count_matches(tokens.hashes + salts, right_start)
    pair_indices = tokens.text_indices[order[runs[:-1]]] % n_pairs
    shared_counts = np.bincount(pair_indices, matches, n_pairs).astype(np.int64)
    order, runs, matches = _count_matches(tokens.bigrams + salts, right_start)
    is_unmatched = np.empty(len(order), bool)
    is_unmatched[order] = np.repeat(matches == 0, np.diff(runs))
    is_changed = is_unmatched & np.roll(is_unmatched, 1)
    is_changed[sentinels] = False
    changes = count_per_text(is_changed)
    run_counts = count_per_text(is_changed & ~np.roll(is_changed, 1))
    worse_side = np.lexsort((run_counts, changes), axis=0)[1], np.arange(n_pairs)
    sizes = np.diff(tokens.offsets).reshape(2, n_pairs).max(axis=0)
    change_counts = np.maximum(changes[worse_side], sizes - shared_counts)
    return WordDiff(sizes - 1, change_counts, run_counts[worse_side])


def _count_matches(keys: np.ndarray, split: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Intersect the multisets `keys[:split]` and `keys[split:]`.

    Returns the sorting permutation, the bounds of each run of equal keys, and each run's count.
    """
    order, sorted_keys = sort_by_high_bits(keys)
    runs = find_run_offsets(sorted_keys)
    left_counts = np.diff(build_offsets(order < split)[runs])
    return order, runs, np.minimum(left_counts, np.diff(runs) - left_counts)
