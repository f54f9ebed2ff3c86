"""Blend BM25 with the latent cosine, after proximity reranking and Rocchio feedback.

docs/ranking.md gives the formulas and the evidence for the constants.
"""

from typing import Any, NamedTuple

import numpy as np

from lsa.indexing.passages import hash_tokens
from lsa.jit import compile_kernel
from lsa.search.bm25 import KeywordScores, QueryTerms, TermWeights
from lsa.search.heaps import (
    clear_heap,
    decode_index,
    encode_key,
    push_key,
    select_highest,
    sort_heap,
)
from lsa.search.latent_space import DocumentVectors, LatentSpace, read_vector, write_unit_vector
from lsa.search.passage_scoring import (
    HEADING_WEIGHT,
    MAX_QUERY_TERMS,
    TermMatcher,
    find_slot,
    insert_term,
    read_tokens,
    remove_terms,
    score_proximity,
)
from lsa.search.stored_parts import StoredParts, verify_reads
from lsa.search.top_k import ScoreBatch

# This many of the best documents by BM25 are reranked, and this many of those give feedback.
RERANKED_DOCUMENTS, FEEDBACK_DOCUMENTS = 50, 10
# A document with no query term is returned from this cosine on.
MIN_COSINE = 0.4
# A query's candidates of over _HUGE_DOCUMENT_TOKENS share a budget, which bounds its cost.
_HUGE_DOCUMENT_TOKENS, _TOKEN_BUDGET = 1 << 18, 1 << 25
_MAX_MEAN_LENGTH = 5000  # The proximity weights stop growing at this mean document length.
_EPSILON = 1e-9


class _Constants(NamedTuple):
    """Passed to the kernel, so that the benchmarks can vary them without compiling it again."""

    # The tokens in a window: about a sentence, and about a paragraph.
    short_window: int = 16
    long_window: int = 128
    heading_weight: float = HEADING_WEIGHT
    # The weights of the three proximity features relative to BM25, at a mean document length of
    # 100 terms. They grow as that length to the power `length_exponent`.
    short_window_weight: float = 0.7
    long_window_weight: float = 0.35
    bigram_weight: float = 0.2
    length_exponent: float = 0.3
    # The weight of the latent cosine. Rare terms hardly affect the components, so it is reduced
    # below `full_coverage`.
    latent_weight: float = 0.55
    full_coverage: float = 0.1
    # Rocchio feedback: the weight of the centroid relative to the query, and the softmax
    # temperature of the document weights, as a fraction of the maximum keyword score.
    feedback_weight: float = 3.0
    feedback_temperature: float = 0.1


CONSTANTS = _Constants()


class PassageGains(NamedTuple):
    """What reranking added to keyword scores, shape (n_queries, RERANKED_DOCUMENTS); 0-padded."""

    documents: np.ndarray
    gains: np.ndarray


class _Tokens(NamedTuple):
    """The tables of `open_tokens`, and the documents' lengths."""

    offsets: np.ndarray
    data: np.ndarray
    lengths: np.ndarray
    mean_length: float


def blend_scores(
    space: LatentSpace,
    stored_tokens: list[StoredParts],
    queries: QueryTerms,
    weights: TermWeights,
    keyword: KeywordScores,
    min_reranked_scores: np.ndarray,
) -> tuple[ScoreBatch, PassageGains]:
    """Rerank `keyword.scores` in place, from `min_reranked_scores` on, and add the latent part."""
    reader, query_count = space.reader, len(keyword.scores)
    directions, coverages = space.compute_directions(queries.offsets, queries.terms, weights.counts)
    batch = ScoreBatch(
        keyword.scores,
        np.empty(query_count),
        np.empty(query_count),
        np.empty(query_count),
        directions,
    )
    shape = query_count, RERANKED_DOCUMENTS
    passages = PassageGains(np.zeros(shape, np.int64), np.zeros(shape, np.float32))
    offsets, data = stored_tokens
    tokens = _Tokens(offsets.table, data.table, reader.lengths, reader.mean_length)
    scratch = (
        TermMatcher.allocate(),
        np.empty(max(MAX_QUERY_TERMS, RERANKED_DOCUMENTS), np.int64),
        np.empty((RERANKED_DOCUMENTS, 3)),
        np.empty(FEEDBACK_DOCUMENTS, np.int64),
        np.empty(space.k),
    )
    inputs = queries, weights.window_weights, keyword.ideal_scores, coverages, min_reranked_scores
    token_count = min(reader.document_count, RERANKED_DOCUMENTS) * reader.mean_length
    step_count = query_count * (10 * token_count + 20 * space.k + reader.document_count)
    with verify_reads([*stored_tokens, *space.stored_arrays]):
        _blend_scores.call_or_interpret(
            step_count, CONSTANTS, tokens, space.documents, *inputs, *scratch, batch, passages
        )
    return batch, passages


@compile_kernel
def _blend_scores(
    constants: _Constants,
    tokens: _Tokens,
    vectors: DocumentVectors,
    queries: QueryTerms,
    window_weights: np.ndarray,
    ideal_scores: np.ndarray,
    coverages: np.ndarray,
    min_reranked_scores: np.ndarray,
    matcher: TermMatcher,
    heap: np.ndarray,
    features: np.ndarray,
    feedback_heap: np.ndarray,
    centroid: np.ndarray,
    batch: ScoreBatch,
    passages: PassageGains,
) -> None:
    length_factor = (min(tokens.mean_length, _MAX_MEAN_LENGTH) / 100) ** constants.length_exponent
    for query in range(len(coverages)):
        scores, documents = batch.keyword_scores[query], passages.documents[query]
        count = 0
        for rank in range(select_highest(scores, heap[: len(documents)])):
            documents[rank] = decode_index(heap[rank])
            count += scores[documents[rank]] >= min_reranked_scores[query]
        best_score = np.float64(scores[documents[0]]) if count else 0.0

        term_count = _load_terms(queries, query, window_weights, heap[:MAX_QUERY_TERMS], matcher)
        _compute_features(constants, tokens, documents[:count], matcher, term_count, features)
        remove_terms(matcher, term_count)
        short_max = long_max = max_score = _EPSILON
        for rank in range(count):
            short_max = max(short_max, features[rank, 0])
            long_max = max(long_max, features[rank, 1])
        clear_heap(feedback_heap, 0.0)
        for rank in range(count):
            gain = constants.short_window_weight * features[rank, 0] / short_max
            gain += constants.long_window_weight * features[rank, 1] / long_max
            gain += constants.bigram_weight * features[rank, 2] / short_max
            passages.gains[query, rank] = gain * best_score * length_factor
            scores[documents[rank]] += passages.gains[query, rank]
            max_score = max(max_score, np.float64(scores[documents[rank]]))
            push_key(feedback_heap, encode_key(scores[documents[rank]], rank))

        total_weight = 0.0
        for i in range(len(centroid)):
            centroid[i] = 0
        for position in range(sort_heap(feedback_heap)):
            document = documents[decode_index(feedback_heap[position])]
            relative_score = np.float64(scores[document]) / max_score
            weight = np.exp((relative_score - 1) / constants.feedback_temperature)
            total_weight += weight
            vector = read_vector(vectors, document)
            weight *= vectors.inverse_norms[document]
            for i in range(len(centroid)):
                centroid[i] += weight * vector[i]
        direction = batch.directions[query]
        factor = constants.feedback_weight / max(total_weight, _EPSILON)
        for i in range(len(centroid)):
            centroid[i] = direction[i] + factor * centroid[i] * vectors.shrinkage[i]
        write_unit_vector(centroid, direction)

        # The best BM25 score as a fraction of its upper bound makes queries comparable.
        calibration = min(best_score / max(ideal_scores[query], _EPSILON), 1.0)
        confidence = min(coverages[query] / constants.full_coverage, 1.0)
        latent_weight = calibration * constants.latent_weight * confidence
        batch.latent_weights[query] = latent_weight
        batch.keyword_scales[query] = max((calibration - latent_weight) / max_score, _EPSILON)
        batch.min_cosines[query] = MIN_COSINE / max(confidence, _EPSILON)


def _load_terms(
    queries: QueryTerms, query: int, weights: np.ndarray, heap: np.ndarray, matcher: TermMatcher
) -> Any:
    """Give `matcher` a query's `len(heap)` highest-weighted terms; return their number."""
    span = slice(queries.offsets[query], queries.offsets[query + 1])
    keys, terms, term_weights = queries.keys[span], queries.terms[span], weights[span]
    heap = heap[: len(terms)]
    clear_heap(heap, 0.0)
    for i in range(len(terms)):
        if term_weights[i] > 0:
            push_key(heap, encode_key(term_weights[i], i))
    count = sort_heap(heap)
    for rank in range(count):
        i = decode_index(heap[rank])
        insert_term(matcher, rank + 1, keys[i], term_weights[i])
    previous = 0
    for i in range(len(terms)):
        if terms[i] >= 0:
            slot = find_slot(matcher, np.int64(hash_tokens(keys[i])))
            if slot and slot != previous:
                matcher.successors[previous] = slot
            previous = slot
    return count


def _compute_features(
    constants: _Constants,
    tokens: _Tokens,
    documents: np.ndarray,
    matcher: TermMatcher,
    term_count: int,
    features: np.ndarray,
) -> None:
    """Set row i of `features` to the proximity features of `documents[i]`."""
    huge_count = 0
    for document in documents:
        huge_count += tokens.lengths[document] > _HUGE_DOCUMENT_TOKENS
    max_count = max(_TOKEN_BUDGET // max(huge_count, 1), _HUGE_DOCUMENT_TOKENS)
    for rank in range(len(documents)):
        features[rank, 0], features[rank, 1], features[rank, 2] = score_proximity(
            read_tokens(tokens.offsets, tokens.data, documents[rank], max_count),
            matcher,
            term_count,
            tokens.lengths[documents[rank]] / tokens.mean_length,
            constants.short_window,
            constants.long_window,
            constants.heading_weight,
        )
