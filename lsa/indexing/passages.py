"""Build the forward index that passage ranking reads, and the passages that the SVD is fitted on.

A document's `TOKENS` are its terms in text order, each a uint32: 30 bits of the term's key and two
flags. They do not depend on the vocabulary, so they are written once, with the text. A document
with sections or long text also has `CHECKPOINTS`: (byte offset, token offset) pairs, flattened.
"""

import re
from collections.abc import Iterable
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
lazy from scipy import sparse

from lsa.storage.string_array import (
    RaggedArray,
    concatenate_ranges,
    find_keys,
    find_run_offsets,
)
lazy from lsa.runtime.threads import map_in_threads
lazy from lsa.text.term_counter import count_sequences
lazy from lsa.text.weighting import apply_weights

if TYPE_CHECKING:
    from lsa.index.document_page import DocumentPage
    from lsa.index.settings import Settings
    from lsa.indexing.postings import LatentVocabulary
    from lsa.text.count_matrix import TermCounts
    from lsa.text.tokenizer import Tokenizer

TOKENS, CHECKPOINTS = "tokens", "checkpoints"
FLAG_BITS = 2
# A variant is an extra term of the preceding word, such as a part of a camelCase name.
VARIANT_FLAG, HEADING_FLAG = 1, 2
CHECKPOINT_BYTES = 2048
PASSAGE_TOKENS = 120
_MAX_FIT_PASSAGES = 20_000
_MAX_HEADING_BYTES = 300
_FIRST_LINE = re.compile(rb"\s*\S.*\n")
_IS_WHITESPACE = np.isin(np.arange(256), list(b" \t\r\n"))
_SCAN_STEP = 16
_BLOCK_TOKENS = 1 << 16  # `take` converts its indices to int64; a block of them stays in cache.


def hash_tokens(keys: Any) -> Any:
    """Return the token values, less their flag bits, of 64-bit term keys. Order is preserved."""
    return np.uint32(keys >> np.uint64(32 + FLAG_BITS))


def count_documents(
    page: DocumentPage, tokenizer: Tokenizer
) -> tuple[TermCounts, dict[str, RaggedArray]]:
    """Return the term counts of a page, and its `TOKENS` and `CHECKPOINTS` columns."""
    data, offsets = page.decompress(), page.offsets
    section_starts, headings = _find_headings(page, data)
    checkpoints = _merge_offsets(section_starts, _place_checkpoints(data, offsets))
    boundaries = _merge_offsets(offsets, checkpoints, headings.ravel())
    counts, sequences = count_sequences(data, offsets, boundaries, tokenizer)

    def count_tokens_before(byte_offsets: np.ndarray) -> np.ndarray:
        return sequences.offsets[boundaries.searchsorted(byte_offsets)]

    values = (hash_tokens(sequences.keys) << FLAG_BITS).repeat(2)  # By `2 * term + is_variant`.
    values[1::2] |= VARIANT_FLAG
    tokens = np.empty(len(sequences.tokens), np.uint32)
    for start in range(0, len(tokens), _BLOCK_TOKENS):
        block = slice(start, start + _BLOCK_TOKENS)
        values.take(sequences.tokens[block], out=tokens[block], mode="clip")
    starts, stops = count_tokens_before(headings).T
    tokens[concatenate_ranges(starts, stops - starts)] |= HEADING_FLAG
    token_offsets, owners = (
        count_tokens_before(offsets),
        offsets.searchsorted(checkpoints, "right") - 1,
    )
    pairs = checkpoints - offsets[owners], count_tokens_before(checkpoints) - token_offsets[owners]
    return counts, {
        TOKENS: RaggedArray(tokens, token_offsets),
        CHECKPOINTS: RaggedArray(
            np.column_stack(pairs).ravel(), 2 * checkpoints.searchsorted(offsets)
        ),
    }


def _merge_offsets(*arrays: np.ndarray) -> np.ndarray:
    """Return the distinct values in ascending order, several times as fast as `np.unique`."""
    values = np.sort(np.concatenate(arrays))
    return values[find_run_offsets(values)[:-1]]


def _find_headings(page: DocumentPage, data: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the byte offsets of the sections, and the (start, stop) of titles and headings."""
    section_counts = np.diff(page.section_offsets.offsets)
    starts = page.section_offsets.data + page.offsets[:-1].repeat(section_counts)
    stops = np.minimum(starts + _MAX_HEADING_BYTES, page.offsets[1:].repeat(section_counts))
    follows_space = _IS_WHITESPACE[data[starts - 1]]
    match_line = partial(_FIRST_LINE.match, data.data)
    lines = map(match_line, starts.tolist(), stops.tolist(), strict=True)
    sections = compress(zip(lines, page.list_section_labels(), strict=True), follows_space)
    headings = [
        line.span()
        for line, label in sections
        if line and (words := label.split(maxsplit=1)) and words[0].encode() in line[0]
    ]
    rows = page.title_sizes.nonzero()[0]
    titles = np.column_stack([page.offsets[rows], page.offsets[rows] + page.title_sizes[rows] + 1])
    spans = np.concatenate([titles, np.array(headings, np.int64).reshape(-1, 2)])
    return starts[follows_space], spans


def _place_checkpoints(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return offsets that follow whitespace, about CHECKPOINT_BYTES apart in long documents."""
    counts = (np.diff(offsets) - 1) // CHECKPOINT_BYTES
    pending = offsets[:-1].repeat(counts)
    pending += concatenate_ranges(np.ones_like(counts), counts) * CHECKPOINT_BYTES
    stops, found = offsets[1:].repeat(counts), [pending[:0]]
    for _ in range(CHECKPOINT_BYTES // _SCAN_STEP):
        if not len(pending):
            break
        is_space = _IS_WHITESPACE[data.take(pending[:, None] + np.arange(_SCAN_STEP), mode="clip")]
        has_space, candidates = is_space.any(axis=1), pending + is_space.argmax(axis=1) + 1
        found.append(candidates[has_space & (candidates < stops)])
        pending, stops = pending[~has_space] + _SCAN_STEP, stops[~has_space]
    return np.concatenate(found)


def should_fit_passages(document_count: int, mean_length: float, settings: Settings) -> bool:
    """Return whether documents are too few and too long to show which terms occur together."""
    has_only_unigrams = settings.ngram_range == (1, 1) and not settings.phrases
    is_long = mean_length >= 4 * PASSAGE_TOKENS
    return has_only_unigrams and is_long and document_count <= _MAX_FIT_PASSAGES // 2


def build_passage_rows(
    pages: Iterable[RaggedArray],
    token_count: float,
    vocabulary: LatentVocabulary,
    local_weight: str,
    jobs: int,
) -> sparse.csr_array:
    """Return unit TF-IDF rows of the passages in `TOKENS` columns, or of an even sample of them."""
    sample_ratio = min(_MAX_FIT_PASSAGES * PASSAGE_TOKENS / token_count, 1)
    term_hashes = hash_tokens(vocabulary.keys)

    def count_passages(tokens: RaggedArray) -> tuple[sparse.csr_array, np.ndarray]:
        starts, sizes = _sample_passages(tokens.offsets, sample_ratio)
        hashes = tokens.data[concatenate_ranges(starts, sizes)] >> FLAG_BITS
        # Sorted (hash, passage) pairs give the counts as runs, and make the search sequential.
        pairs = np.sort(hashes.astype(np.int64) << 32 | np.arange(len(sizes)).repeat(sizes))
        runs = find_run_offsets(pairs)
        pairs, counts = pairs[runs[:-1]], np.diff(runs).astype(np.int32)
        terms = find_keys(term_hashes, (pairs >> 32).astype(np.uint32))
        is_latent = terms >= 0
        rows, columns = pairs[is_latent], vocabulary.columns[terms[is_latent]]
        coordinates = rows.astype(np.int32), columns.astype(np.int32)
        shape = len(sizes), len(term_hashes)
        return sparse.csr_array((counts[is_latent], coordinates), shape), sizes

    blocks, block_sizes = zip(*map_in_threads(count_passages, pages, jobs), strict=True)
    rows, sizes = sparse.vstack(blocks, format="csr"), np.concatenate(block_sizes)
    return apply_weights(rows, local_weight, vocabulary.weights, sizes / sizes.mean())


def _sample_passages(offsets: np.ndarray, sample_ratio: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the token offsets and sizes of evenly spaced passages, at least one a document."""
    lengths = np.diff(offsets)
    counts = np.maximum(np.rint(lengths / PASSAGE_TOKENS), 1).astype(np.int64)
    sample_counts = np.ceil(counts * sample_ratio).astype(np.int64)
    samples = concatenate_ranges(np.zeros_like(counts), sample_counts)
    documents = np.arange(len(lengths)).repeat(sample_counts)
    lengths, counts = lengths[documents], counts[documents]
    indices = samples * counts // sample_counts[documents]
    starts, stops = indices * lengths // counts, (indices + 1) * lengths // counts
    return offsets[documents] + starts, stops - starts
