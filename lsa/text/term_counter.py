"""Count the terms of many documents at once, with the same result as `Tokenizer.__call__`."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from lsa.runtime.threads import map_in_threads, resolve_job_count
from lsa.storage.string_array import StringArray, build_offsets, concatenate_ranges
from lsa.text.analyzer import Analyzer, create_analyzer
from lsa.text.count_matrix import TermCounts, merge_counts
from lsa.text.term_sequence import TermSequence, extract_unigrams, generate_sequences
from lsa.text.tokenizer import Tokenizer
lazy from lsa.text import cjk_bigrams
lazy from lsa.text.tokenizer_kernels import build_postings

# Smaller input is counted without scipy or the kernels. Once those are imported, the kernels are
# faster from a fraction of this size.
_MIN_COMPILED_BYTES, _WARM_FRACTION = 50_000, 0.04
# Unspaced scripts yield two words per character, so this bounds the memory of one pass.
_MAX_WIDE_CHARACTERS = 250_000
_MIN_WIDE_FRACTION = 1e-3  # Wide characters per byte, below which `expand_bigrams` does not pay.
# Each shard stems its own vocabulary, so larger shards repeat less work.
_MIN_SHARD_CHARACTERS = 1 << 20
_MAX_SHARD_CHARACTERS = 1 << 25
_ENCODE_BATCH_SIZE = 128
_SIZE_SAMPLE_TEXTS = 10_000


@dataclass(frozen=True)
class TokenSequences:
    """The unigrams of consecutive segments in text order, without stop words.

    Segment s is `tokens[offsets[s] : offsets[s + 1]]`. A token is `2 * term + is_variant`, and a
    term is an index into `keys`. Variants are camelCase parts and solid compounds, which follow the
    words they come from.
    """

    keys: np.ndarray
    tokens: np.ndarray
    offsets: np.ndarray


def count_texts(
    texts: list[str], tokenizer: Tokenizer | Analyzer, jobs: int | None = None
) -> list[TermCounts]:
    """Split `texts` into consecutive shards, and count those in parallel."""
    shards = list(_split_shards(texts, resolve_job_count(jobs)))
    return list(
        map_in_threads(lambda shard: count_terms(*encode_texts(shard), tokenizer), shards, jobs)
    )


def _split_shards(texts: list[str], jobs: int) -> Iterator[list[str]]:
    """Yield shards of about equal size. With many texts, one random text stands for each run."""
    run_length = len(texts) // _SIZE_SAMPLE_TEXTS + 1
    indices = np.arange(0, len(texts), run_length)
    if run_length > 1:  # Reading the length of every text would miss the cache once for each.
        indices += np.random.default_rng(0).integers(np.minimum(len(texts) - indices, run_length))
    offsets = run_length * build_offsets([len(texts[index]) for index in indices.tolist()])
    total = int(offsets[-1])
    n_shards = min(
        jobs * (total // (jobs * _MAX_SHARD_CHARACTERS) + 1), total // _MIN_SHARD_CHARACTERS + 1
    )
    runs = offsets.searchsorted(np.arange(1, n_shards) * (total // n_shards))
    boundaries = (run_length * runs).tolist()
    for start, stop in zip([0, *boundaries], [*boundaries, len(texts)], strict=True):
        yield texts[start:stop]


def encode_texts(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return `texts` as the UTF-8 bytes and offsets that `count_terms` takes."""
    parts: list[bytes] = []
    sizes: list[int] = []
    for start in range(0, len(texts), _ENCODE_BATCH_SIZE):
        batch = texts[start : start + _ENCODE_BATCH_SIZE]
        if all(map(str.isascii, batch)):  # Byte sizes equal lengths, so encode in one call.
            sizes += map(len, batch)
            parts.append("\n".join(batch).encode())
        else:
            parts += (text.encode(errors="replace") for text in batch)
            sizes += map(len, parts[-len(batch) :])
    data = np.frombuffer(b"\n".join([*parts, b""]), np.uint8)
    return data, build_offsets(np.array(sizes, np.int64) + 1)


def count_terms(
    data: np.ndarray, offsets: np.ndarray, tokenizer: Tokenizer | Analyzer, *, spelled: bool = False
) -> TermCounts:
    """Count the newline-terminated documents `data[offsets[d] : offsets[d + 1]]`.

    The label of a term is the term or, if `spelled`, its most frequent surface form.
    """
    batches = _count_batches(data, offsets, offsets, create_analyzer(tokenizer), spelled)
    return _merge_batches([counts for counts, _ in batches])


def count_sequences(
    data: np.ndarray, offsets: np.ndarray, boundaries: np.ndarray, tokenizer: Tokenizer
) -> tuple[TermCounts, TokenSequences]:
    """Return `count_terms(..., spelled=True)`, and the terms between consecutive `boundaries`.

    `boundaries` are ascending byte offsets that include `offsets`; each follows ASCII whitespace.
    """
    batches = _count_batches(data, offsets, boundaries, create_analyzer(tokenizer), True)
    counts, unigrams = zip(*batches, strict=True)
    tokens = unigrams[0].tokens
    if len(unigrams) > 1:
        first_terms = build_offsets([len(batch.keys) for batch in unigrams[:-1]]).tolist()
        pairs = zip(unigrams, first_terms, strict=True)
        tokens = np.concatenate([batch.tokens + 2 * first_term for batch, first_term in pairs])
    keys = np.concatenate([batch.keys for batch in unigrams])
    sizes = np.concatenate([np.diff(batch.starts) for batch in unigrams])
    return _merge_batches(counts), TokenSequences(keys, tokens, build_offsets(sizes))


def _merge_batches(batches: Sequence[TermCounts]) -> TermCounts:
    if len(batches) == 1:
        return batches[0]
    return merge_counts(batches, np.concatenate([batch.lengths for batch in batches]))


def _count_batches(
    data: np.ndarray, offsets: np.ndarray, boundaries: np.ndarray, analyzer: Analyzer, spelled: bool
) -> Iterator[tuple[TermCounts, TermSequence]]:
    """Yield the counts and unigrams of consecutive batches of documents."""
    is_warm = "lsa.text.word_kernels" in sys.modules
    compiled, wide_count = len(data) >= _MIN_COMPILED_BYTES * (_WARM_FRACTION if is_warm else 1), 0
    if compiled and analyzer.byte_table is None:
        wide_count = cjk_bigrams.count_wide_characters(data)
    first_segments = boundaries.searchsorted(offsets, "right") - 1
    first_segments[0] = 0
    byte_limits = np.linspace(0, len(data), wide_count // _MAX_WIDE_CHARACTERS + 2)[1:-1]
    limits = np.unique([*offsets.searchsorted(byte_limits), len(offsets) - 1]).tolist()
    for first, last in pairwise([0, *limits]):
        batch = data[offsets[first] : offsets[last]]
        segments = boundaries[first_segments[first] : first_segments[last] + 1] - offsets[first]
        if wide_count > _MIN_WIDE_FRACTION * len(data):
            batch, segments = cjk_bigrams.expand_bigrams(batch, segments)
        unigrams = extract_unigrams(batch, segments, analyzer, spelled=spelled, compiled=compiled)
        starts = unigrams.starts[first_segments[first : last + 1] - first_segments[first]]
        sequences = generate_sequences(replace(unigrams, starts=starts), analyzer, spelled=spelled)
        counts = [_count_sequence(sequence, compiled) for sequence in sequences]
        is_sorted = len(counts) == 1 and analyzer.ngram_range[0] == 1
        yield (counts[0] if is_sorted else _sort_terms(counts)), unigrams


def _count_sequence(sequence: TermSequence, compiled: bool) -> TermCounts:
    """Return the postings of `sequence`, with its terms in their given order."""
    lengths, term_count = np.diff(sequence.starts).astype(np.int32), len(sequence.keys)
    if compiled:
        postings = build_postings(sequence.tokens, sequence.starts, term_count)
    else:
        documents = np.repeat(np.arange(len(lengths)), lengths)
        codes, counts = np.unique(
            (sequence.tokens // 2).astype(np.int64) << 32 | documents, return_counts=True
        )
        offsets = (codes >> 32).searchsorted(np.arange(term_count + 1))
        postings = offsets.astype(np.int32), codes.astype(np.int32), counts.astype(np.int32)
    return TermCounts(sequence.keys, sequence.labels, sequence.label_counts, *postings, lengths)


def _sort_terms(parts: list[TermCounts]) -> TermCounts:
    """Combine counts of disjoint terms in the same documents, and sort the terms by key."""
    keys = np.concatenate([part.keys for part in parts])
    order = np.argsort(keys)
    sizes = np.concatenate([np.diff(part.offsets) for part in parts])
    positions = concatenate_ranges(build_offsets(sizes)[order], sizes[order])
    return TermCounts(
        keys[order],
        StringArray.concatenate([part.labels for part in parts]).take(order),
        np.concatenate([part.label_counts for part in parts])[order],
        build_offsets(sizes[order]).astype(np.int32),
        np.concatenate([part.documents for part in parts])[positions],
        np.concatenate([part.counts for part in parts])[positions],
        np.sum([part.lengths for part in parts], axis=0, dtype=np.int32),
    )
