"""From UTF-8 bytes to a sequence of term ids, and from that to word n-grams.

Large input goes through the compiled kernels. Small input gives the same result in Python and
numpy, without the cost of loading or compiling the kernels.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lsa.storage.string_array import (
    StringArray,
    build_offsets,
    concatenate_ranges,
    find_keys,
    hash_strings,
)
from lsa.text.analyzer import Analyzer
from lsa.text.count_matrix import group_keys, select_most_frequent
lazy from lsa.text.tokenizer_kernels import expand_chunks, intern_chunks
lazy from lsa.text.word_kernels import split_ascii_chunks, stem_ascii_words

_IDENTITY_TABLE = bytes(range(256))


@dataclass(frozen=True)
class TermSequence:
    """Segment s is `tokens[starts[s] : starts[s + 1]]`, and a token is `2 * term + is_variant`.

    Term t has the key `keys[t]` and the label `labels[t]`, which occurred `label_counts[t]` times.
    """

    tokens: np.ndarray
    starts: np.ndarray
    keys: np.ndarray
    labels: StringArray
    label_counts: np.ndarray


@dataclass(frozen=True)
class _ChunkedText:
    """Segment s is `chunk_ids[starts[s] : starts[s + 1]]`; chunk c is `word_ids[a:b]`.

    Here `a, b = word_ranges[:, c]`, `word_ids` index `words`, and `is_variant` is parallel to it.
    """

    chunk_ids: np.ndarray
    starts: np.ndarray
    word_ranges: np.ndarray
    word_ids: np.ndarray
    is_variant: np.ndarray
    words: StringArray


def extract_unigrams(
    data: np.ndarray, offsets: np.ndarray, analyzer: Analyzer, *, spelled: bool, compiled: bool
) -> TermSequence:
    """Return the terms of the whitespace-terminated segments `data[offsets[s] : offsets[s + 1]]`.

    Terms are sorted by key. A label is the term or, if `spelled`, its most frequent word.
    """
    text = (_split_compiled if compiled else _split_in_python)(data, offsets, analyzer)
    word_keys, terms, term_indices = _convert_words(text.words, analyzer, compiled)
    kept_words = np.flatnonzero(word_keys != hash_strings([""]))
    order, group_offsets = group_keys(word_keys[kept_words])
    term_by_word = np.full(len(text.words), -1, np.int32)
    term_by_word[kept_words[order]] = np.repeat(
        np.arange(len(group_offsets) - 1, dtype=np.int32), np.diff(group_offsets)
    )

    chunk_tokens = 2 * term_by_word[text.word_ids] + text.is_variant
    is_kept = chunk_tokens >= 0
    token_ranges = build_offsets(is_kept)[text.word_ranges]
    expand = _expand_compiled if compiled else _expand_in_numpy
    tokens, starts, chunk_counts = expand(
        text, chunk_tokens[is_kept].view(np.uint32), *token_ranges
    )

    # A cumulative sum of differences repeats the count of each chunk over its range of words.
    first, last = (np.bincount(ends, chunk_counts, len(is_kept) + 1) for ends in text.word_ranges)
    word_counts = np.bincount(text.word_ids, (first - last).cumsum()[:-1], len(text.words))
    best = kept_words[select_most_frequent(order, group_offsets, word_counts[kept_words])]
    labels = text.words.take(best) if spelled else terms.take(term_indices[best])
    return TermSequence(tokens, starts, word_keys[best], labels, word_counts[best].astype(np.int32))


def _split_in_python(data: np.ndarray, offsets: np.ndarray, analyzer: Analyzer) -> _ChunkedText:
    segments = [analyzer.find_chunks(data[a:b].tobytes()) for a, b in pairwise(offsets.tolist())]
    chunks, chunk_ids = _intern_in_python([chunk for segment in segments for chunk in segment])
    split = analyzer.split_chunks([chunk.decode(errors="surrogatepass") for chunk in chunks])
    words, word_ids = _intern_in_python(split.words)
    ends = build_offsets(split.counts)
    return _ChunkedText(
        chunk_ids,
        build_offsets(list(map(len, segments))),
        np.array([ends[:-1], ends[1:]]),
        word_ids,
        split.is_variant,
        StringArray.from_strings(words),
    )


def _intern_in_python[T](items: list[T]) -> tuple[list[T], np.ndarray]:
    ids = {item: index for index, item in enumerate(dict.fromkeys(items))}
    return list(ids), np.fromiter(map(ids.__getitem__, items), np.int64, len(items))


def _split_compiled(data: np.ndarray, offsets: np.ndarray, analyzer: Analyzer) -> _ChunkedText:
    chunk_data, chunk_ids, starts = intern_chunks(data, offsets, analyzer.byte_table)
    chunks = StringArray.from_buffer(chunk_data)
    word_data, counts, is_variant = chunk_data[:0], np.zeros(len(chunks), int), np.zeros(0, bool)
    if analyzer.byte_table is None:
        word_data, counts, is_variant = split_ascii_chunks(chunks)
    pending = np.flatnonzero(counts == 0)
    split = analyzer.split_chunks(chunks.take(pending).tolist())
    ends = counts.cumsum()
    ends[pending], counts[pending] = len(is_variant) + split.counts.cumsum(), split.counts

    word_data = np.concatenate([word_data, StringArray.from_strings(split.words).data])
    word_data, word_ids, _ = intern_chunks(word_data, offsets[:0], _IDENTITY_TABLE)
    return _ChunkedText(
        chunk_ids,
        starts,
        np.array([ends - counts, ends]),
        word_ids,
        np.concatenate([is_variant, split.is_variant]),
        StringArray.from_buffer(word_data),
    )


def _convert_words(
    words: StringArray, analyzer: Analyzer, compiled: bool
) -> tuple[np.ndarray, StringArray, np.ndarray]:
    """Return the term key of each word, the terms, and the index of each word's term in those."""
    stemmed, term_indices = None, np.arange(len(words))
    if compiled and analyzer.ascii_algorithms is not None:
        rules = analyzer.ascii_algorithms, analyzer.stop_words
        stemmed = stem_ascii_words(words, *rules, strip_hyphens=analyzer.byte_table is None)
    if stemmed is None:
        terms = analyzer.convert_words(words.tolist())
        return hash_strings(terms), StringArray.from_strings(terms), term_indices
    stems, keys = stemmed
    pending = np.flatnonzero(np.diff(stems.offsets) == 1)
    terms = analyzer.convert_words(words.take(pending).tolist())
    keys[pending], term_indices[pending] = hash_strings(terms), len(words) + np.arange(len(terms))
    return keys, StringArray.concatenate([stems, StringArray.from_strings(terms)]), term_indices


def _expand_in_numpy(
    text: _ChunkedText, tokens: np.ndarray, first: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Replace chunk c by `tokens[first[c] : last[c]]`; return tokens, starts and chunk counts."""
    sizes = (last - first)[text.chunk_ids]
    expanded = tokens[concatenate_ranges(first[text.chunk_ids], sizes)]
    return expanded, build_offsets(sizes)[text.starts], np.bincount(text.chunk_ids)


def _expand_compiled(
    text: _ChunkedText, tokens: np.ndarray, first: np.ndarray, last: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    records = np.zeros((len(first), 4), np.uint32)
    records[:, 0], records[:, 1] = np.append(tokens, np.uint32(0))[first], first
    records[:, 2] = last - first
    return *expand_chunks(text.chunk_ids, text.starts, records, tokens), records[:, 3]


def generate_sequences(
    unigrams: TermSequence, analyzer: Analyzer, *, spelled: bool
) -> Iterator[TermSequence]:
    """Yield a sequence for each n-gram length of `analyzer`, and one for its phrases."""
    min_n, max_n = analyzer.ngram_range
    if min_n == 1:
        yield unigrams
    if max_n == 1 and not analyzer.phrases:
        return
    labels = unigrams.labels.tolist()
    terms = analyzer.convert_words(labels) if spelled else labels
    is_primary = unigrams.tokens % 2 == 0
    term_ids, starts = unigrams.tokens[is_primary] // 2, build_offsets(is_primary)[unigrams.starts]
    max_length = max(min_n, int(np.diff(starts).max(initial=0)))
    for n in range(max(min_n, 2), min(max_n, max_length) + 1):
        yield _extract_ngrams(term_ids, starts, n, terms, labels)
    if analyzer.phrases and not min_n <= 2 <= max_n:
        halves = [half for phrase in analyzer.phrases for half in phrase.split(" ")]
        pairs = find_keys(unigrams.keys, hash_strings(halves)).reshape(-1, 2)
        allowed_codes = pairs[(pairs >= 0).all(axis=1)] @ [len(terms), 1]
        yield _extract_ngrams(term_ids, starts, 2, terms, labels, allowed_codes)


def _extract_ngrams(
    term_ids: np.ndarray,
    starts: np.ndarray,
    n: int,
    terms: list[str],
    labels: list[str],
    allowed_codes: np.ndarray | None = None,
) -> TermSequence:
    """Number the n-grams by extending their prefixes: a code is `prefix * len(terms) + term`."""
    positions = concatenate_ranges(starts[:-1], np.maximum(np.diff(starts) - n + 1, 0))
    ngram_ids = term_ids[positions].astype(np.int64)
    for shift in range(1, n):
        codes = ngram_ids * len(terms) + term_ids[positions + shift]
        if allowed_codes is not None:
            is_allowed = np.isin(codes, allowed_codes)
            positions, codes = positions[is_allowed], codes[is_allowed]
        _, ngram_ids, counts = np.unique(codes, return_inverse=True, return_counts=True)
    examples = np.empty(len(counts), np.int64)
    examples[ngram_ids] = positions

    def join_members(names: list[str]) -> list[str]:
        table = np.array(names, object)
        members = (table[term_ids[examples + shift]] for shift in range(n))
        return list(map(" ".join, zip(*members, strict=True)))

    ngram_labels = join_members(labels)
    return TermSequence(
        2 * ngram_ids.astype(np.uint32),
        positions.searchsorted(starts),
        hash_strings(ngram_labels if terms is labels else join_members(terms)),
        StringArray.from_strings(ngram_labels),
        counts.astype(np.int32),
    )
