"""Weight the terms of a batch of queries, and accumulate BM25 scores from the stored postings."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsa.jit import compile_kernel
from lsa.jit.primitives import add_product
from lsa.search.stored_parts import StoredParts, read_rows, verify_reads
from lsa.text.weighting import BM25_K1, saturate_counts

if TYPE_CHECKING:
    from lsa.index.index_reader import IndexReader

# A term's idf in a window is estimated as if no window of this size had it twice.
_IDF_WINDOW = 16
_OFFSETS_TYPE, _POSTINGS_TYPE = np.zeros(0, np.int64), np.zeros(0, np.int32)


class QueryTerms(NamedTuple):
    """The terms of a batch in typed order: query q has those at `offsets[q : q + 2]`.

    Attributes:
        keys, terms: Each term's hash, and its index or -1 if it is unknown.
        factors: The multiplier of each term's weight.
    """

    offsets: np.ndarray
    keys: np.ndarray
    terms: np.ndarray
    factors: np.ndarray


class TermWeights(NamedTuple):
    """Arrays parallel to `QueryTerms.terms`. Only a known term's first occurrence has values.

    Attributes:
        counts: The occurrences of each term in its query.
        weights, window_weights: Each term's weight in BM25, and in the proximity features.
        window_idfs: Each term's idf over windows.
    """

    counts: np.ndarray
    weights: np.ndarray
    window_weights: np.ndarray
    window_idfs: np.ndarray


class KeywordScores(NamedTuple):
    """BM25, shape (n_queries, n_documents), and its upper bound if every term were known."""

    scores: np.ndarray
    ideal_scores: np.ndarray


class _Postings(NamedTuple):
    """Tables of `StoredParts`; `live_indices` is empty if no document is deleted."""

    offsets: np.ndarray
    documents: np.ndarray
    counts: np.ndarray
    first_documents: np.ndarray
    live_indices: np.ndarray
    lengths: np.ndarray
    mean_length: float


class Bm25Scorer:
    def __init__(self, reader: IndexReader) -> None:
        self._reader, segments, deleted = reader, reader.segments, reader.deleted_documents
        offsets, documents, counts = self._stored = [
            StoredParts([segment[f"postings.{name}"] for segment in segments])
            for name in ("offsets", "documents", "counts")
        ]
        self._postings = _Postings(
            offsets.table,
            documents.table,
            counts.table,
            np.array([segment.first_document for segment in segments], np.int64),
            deleted.live_indices if deleted else _POSTINGS_TYPE,
            reader.lengths,
            reader.mean_length,
        )

    def score_queries(
        self, queries: QueryTerms, is_blended: bool
    ) -> tuple[TermWeights, KeywordScores]:
        """With `is_blended`, a term's weight has its burstiness, and the logarithm of its count."""
        reader, term_count, query_count = self._reader, len(queries.terms), len(queries.offsets) - 1
        list_indices = np.array(
            [segment.find_posting_lists(queries.terms) for segment in reader.segments]
        )
        weights = TermWeights(*np.zeros((4, term_count)))
        scores = np.empty((query_count, reader.document_count), np.float32)
        out, slots = KeywordScores(scores, np.empty(query_count)), np.empty(4 * term_count + 1, int)
        step_count = scores.size + 10 * term_count * reader.document_count
        with verify_reads(self._stored):
            arguments = self._postings, queries, list_indices, is_blended, slots, weights, out
            _score_queries.call_or_interpret(step_count, *arguments)
        return weights, out


def compute_idf(document_frequencies: Any, document_count: int) -> Any:
    return np.log((document_count + 1) / (document_frequencies + 0.5))


@compile_kernel
def _score_queries(
    postings: _Postings,
    queries: QueryTerms,
    list_indices: np.ndarray,
    is_blended: bool,
    slots: np.ndarray,
    weights: TermWeights,
    out: KeywordScores,
) -> None:
    """`list_indices[s, i]` is the posting list of term i in segment s, or -1."""
    document_count = len(postings.lengths)
    window_count = postings.mean_length * document_count / _IDF_WINDOW
    for query in range(len(out.scores)):
        start, stop = queries.offsets[query], queries.offsets[query + 1]
        scores, total = out.scores[query], 0.0
        for document in range(len(scores)):
            scores[document] = 0
        _count_terms(queries.terms, start, stop, slots, weights.counts)
        for i in range(start, stop):
            if queries.terms[i] < 0:
                total += queries.factors[i] * np.log(2.0) * compute_idf(0, document_count)
            count = weights.counts[i]
            if count == 0:
                continue
            frequency, occurrences, burstiness = _compute_statistics(postings, list_indices, i)
            factor, weight = queries.factors[i] * count, compute_idf(frequency, document_count)
            if is_blended:
                factor, weight = queries.factors[i] * np.log1p(count), weight * burstiness
            weight *= factor
            weights.weights[i] = weight
            weights.window_idfs[i] = np.log1p(window_count / (occurrences + 0.5))
            weights.window_weights[i] = factor * weights.window_idfs[i] * np.sqrt(burstiness)
            total += weight
            for segment in range(len(list_indices)):
                documents, counts = _read_postings(postings, segment, list_indices[segment, i])
                for entry in range(len(documents)):
                    index = _get_live_index(postings, segment, documents[entry])
                    if index < len(scores):
                        length = postings.lengths[index] * (1 / postings.mean_length)
                        scores[index] += weight * saturate_counts(np.float64(counts[entry]), length)
        out.ideal_scores[query] = (BM25_K1 + 1) * total


def _count_terms(
    terms: np.ndarray, start: int, stop: int, slots: np.ndarray, counts: np.ndarray
) -> None:
    """Count the repeats among `terms[start:stop]`, by an open-addressing table in `slots`."""
    size = 1
    while size < 2 * (stop - start):
        size *= 2
    for slot in range(size):
        slots[slot] = -1
    for i in range(start, stop):
        slot = terms[i] & (size - 1)
        while slots[slot] >= 0 and terms[slots[slot]] != terms[i]:
            slot = (slot + 1) & (size - 1)
        if slots[slot] < 0:
            slots[slot] = i
        counts[slots[slot]] += terms[i] >= 0


def _compute_statistics(
    postings: _Postings, list_indices: np.ndarray, i: int
) -> tuple[Any, Any, Any]:
    """Return the document frequency, collection frequency and burstiness of term `i`.

    Burstiness is its mean BM25 weight at mean document length, smoothed by one extra document with
    count 1. It ranges from 1, for a term that never repeats, to k1 + 1.
    """
    frequency, occurrences, total = 0, np.int64(0), 1.0
    for segment in range(len(list_indices)):
        documents, counts = _read_postings(postings, segment, list_indices[segment, i])
        frequency += len(counts)
        for entry in range(len(counts)):  # Vectorized, since deletions are subtracted afterwards.
            occurrences += counts[entry]
            total = add_product(total, 1.0, saturate_counts(np.float64(counts[entry]), 1.0))
        for entry in range(len(counts) if len(postings.live_indices) else 0):
            if _get_live_index(postings, segment, documents[entry]) >= len(postings.lengths):
                frequency, occurrences = frequency - 1, occurrences - counts[entry]
                total -= saturate_counts(np.float64(counts[entry]), 1.0)
    return frequency, occurrences, total / (frequency + 1)


def _read_postings(postings: _Postings, segment: int, row: Any) -> tuple[np.ndarray, np.ndarray]:
    bounds = read_rows(postings.offsets, segment, row, row + 2, _OFFSETS_TYPE)
    start, stop = bounds[0], bounds[len(bounds) - 1]  # Equal if `row` is -1.
    documents = read_rows(postings.documents, segment, start, stop, _POSTINGS_TYPE)
    return documents, read_rows(postings.counts, segment, start, stop, _POSTINGS_TYPE)


def _get_live_index(postings: _Postings, segment: int, document: Any) -> Any:
    """Return an unsigned index, which is out of bounds for a deleted document."""
    index = np.uint32(postings.first_documents[segment] + document)
    if index < len(postings.live_indices):
        return np.uint32(postings.live_indices[index])
    return index
