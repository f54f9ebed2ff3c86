"""Merge the shards' counts into the vocabulary and postings, one range of term keys at a time."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from lsa.index.settings import Settings
from lsa.indexing.fold_in import compute_posting_weights
from lsa.indexing.segment_writer import CountedPage, SegmentWriter
from lsa.progress import track_items
from lsa.runtime.threads import map_in_threads
from lsa.shards.local import LocalShards
from lsa.text.count_matrix import TermCounts, merge_counts
from lsa.text.weighting import compute_global_weights, compute_term_statistics

# Memory for merging, per posting and per term of one shard.
_BYTES_PER_POSTING = 40
_BYTES_PER_TERM = 120
_MIN_RANGE_BYTES, _MAX_RANGE_BYTES = 10_000_000, 100_000_000
# Small ranges reuse freed memory, and one is written while the next ones are merged.
_RANGES_PER_JOB = 4
_COLUMN_BATCH_TERMS = 1 << 20


@dataclass(frozen=True)
class LatentVocabulary:
    """The latent terms: the one with `keys[i]`, which are sorted, is column `columns[i]`."""

    keys: np.ndarray
    columns: np.ndarray
    weights: np.ndarray  # By column.
    posting_count: int


def write_postings(
    shards: LocalShards[CountedPage],
    lengths: np.ndarray,
    settings: Settings,
    writer: SegmentWriter,
    memory_bytes: int,
) -> LatentVocabulary:
    """Write the terms, postings and norms within `memory_bytes`, and select the latent terms."""
    total_bytes = sum(
        _BYTES_PER_POSTING * len(counts.documents) + _BYTES_PER_TERM * len(counts.keys)
        for counts, _ in shards
    )
    # Keys are hashes, so equal key ranges have about equal numbers of postings.
    range_bytes = min(memory_bytes // (shards.jobs + 2), _MAX_RANGE_BYTES)
    preferred_count = min(_RANGES_PER_JOB * shards.jobs, total_bytes // _MIN_RANGE_BYTES)
    range_count = max(preferred_count, total_bytes // range_bytes + 1)
    ranges = pairwise(2**64 * i // range_count for i in range(range_count + 1))
    merged = map_in_threads(partial(_merge_range, shards, lengths, settings), ranges, shards.jobs)

    vocabulary_filter = settings.create_vocabulary_filter(len(lengths))
    squared_norms, term_count = np.zeros(len(lengths)), 0
    # The (key, term index, document frequency, weight) of the latent terms selected so far.
    selected: list[np.ndarray] = [np.zeros(0, dtype) for dtype in ("u8", "i8", "i8", "f4")]
    for counts, weights, squares in track_items(merged, range_count):
        writer.write_postings(counts)
        writer.write_new_terms(counts.labels, weights)
        squared_norms += squares
        new = counts.keys, term_count + np.arange(len(weights)), np.diff(counts.offsets), weights
        term_count += len(weights)
        selected = [np.append(*pair) for pair in zip(selected, new, strict=True)]
        kept = vocabulary_filter.select_terms(selected[2], len(lengths))
        selected = [values[kept] for values in selected]
    writer.arrays.append("lengths", lengths)
    writer.arrays.append("norms", np.sqrt(squared_norms).astype(np.float32))

    keys, terms, frequencies, weights = selected
    for start in range(0, max(term_count, 1), _COLUMN_BATCH_TERMS):
        columns = np.full(min(_COLUMN_BATCH_TERMS, term_count - start), -1, np.int32)
        in_batch = np.flatnonzero((terms >= start) & (terms < start + len(columns)))
        columns[terms[in_batch] - start] = in_batch
        writer.arrays.append("latent_columns", columns)
    order = np.argsort(keys)
    return LatentVocabulary(keys[order], order, weights, int(frequencies.sum()))


def _merge_range(
    shards: LocalShards[CountedPage],
    lengths: np.ndarray,
    settings: Settings,
    key_range: tuple[int, int],
) -> tuple[TermCounts, np.ndarray, np.ndarray]:
    """Return a range's counts, its global weights, and its part of each squared document norm."""
    min_key, max_key = key_range[0], key_range[1] - 1
    counts = merge_counts([shard.counts.slice_keys(min_key, max_key) for shard in shards], lengths)
    statistics = compute_term_statistics(settings.global_weight, counts.offsets, counts.counts)
    weights = compute_global_weights(settings.global_weight, statistics, len(lengths))
    mean_length = lengths.sum() / max(len(lengths), 1) or 1.0
    values = compute_posting_weights(counts, weights, settings.local_weight, mean_length)
    return (
        counts,
        weights,
        np.bincount(counts.documents, np.square(values, out=values), len(lengths)),
    )
