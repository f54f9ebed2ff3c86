"""Rank documents by cosine similarity to a document."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from lsa.corpus.document import Document
from lsa.index.index_reader import IndexReader
from lsa.indexing.vectors import LATENT_WEIGHT, compute_unit_vectors
from lsa.search.explain import explain_score
from lsa.search.hit_fields import LeadSnippetCache, build_hits, load_fields
from lsa.search.hits import Contribution, Hit, create_hits
from lsa.search.latent_space import LatentSpace
from lsa.search.ranker import Ranker
from lsa.search.scoring import ScoringFunction
from lsa.search.term_vector import TermVector, get_full_text, vectorize_documents, vectorize_text
from lsa.search.top_k import ResultFilter, ScoreBatch, clamp_scores, collect_top_k
lazy from lsa.corpus.reader import read_file
lazy from lsa.search.knn import find_all_neighbours

MIN_SIMILARITY = 0.01
LATENT_WEIGHTS = {"blend": LATENT_WEIGHT, "latent": 1.0, "keyword": 0.0}
# The weight of negative examples in a Rocchio query, relative to the positive ones.
_NEGATIVE_WEIGHT = 0.5

type DocumentReference = str | os.PathLike[str] | Document


class QueryDocument(NamedTuple):
    """A document used as a query. `excluded` holds its own indices, which are never returned."""

    id: str
    vector: TermVector
    excluded: range


def resolve_document(reader: IndexReader, document: DocumentReference) -> QueryDocument:
    """Resolve an id, an indexed or unindexed file, or a `Document`."""
    if isinstance(document, Document):
        index = reader.find_id(document.id)
        excluded = range(0) if index is None else range(index, index + 1)
        return QueryDocument(document.id, vectorize_text(reader, get_full_text(document)), excluded)
    name = os.fspath(document) if isinstance(document, os.PathLike) else str(document)
    indices = reader.find_documents(name)
    if len(indices) == 1:
        return _load_document(reader, indices[0])
    if len(indices) == len(reader.lengths):
        reader.get_document_index(name)  # No other document exists: raises, naming one part.
    if indices:
        excluded = range(indices[0], indices[-1] + 1)
        return QueryDocument(name, vectorize_documents(reader, indices[0], len(excluded)), excluded)
    if "\0" in name or not os.path.exists(os.path.expanduser(name)):
        raise reader.make_not_found_error(name)
    text = "\n".join(map(get_full_text, read_file(name)))
    return QueryDocument(name, vectorize_text(reader, text), range(0))


def find_similar(
    ranker: Ranker,
    documents: Iterable[QueryDocument],
    mode: str,
    result_filter: ResultFilter,
    explain: bool,
) -> Iterator[list[Hit]]:
    for document in documents:
        yield _rank_by_examples(
            ranker, document.id, [(document, 1.0)], mode, result_filter, explain
        )


def find_similar_to_examples(
    ranker: Ranker,
    positives: list[QueryDocument],
    negatives: list[QueryDocument],
    mode: str,
    result_filter: ResultFilter,
    explain: bool,
) -> list[Hit]:
    """Rank by the mean similarity to `positives`, less a part of that to `negatives`."""
    examples = [(document, 1 / len(positives)) for document in positives]
    examples += [(document, -_NEGATIVE_WEIGHT / len(negatives)) for document in negatives]
    query_id = ", ".join(document.id for document in positives)
    return _rank_by_examples(ranker, query_id, examples, mode, result_filter, explain)


def explain_similarity(
    ranker: Ranker, text: str, mode: str, document: int
) -> tuple[Contribution, ...]:
    """Return the contributions to the similarity of `text` and an indexed document."""
    query = QueryDocument("", vectorize_text(ranker.reader, text), range(0))
    return explain_score(_create_function(ranker, [(query, 1.0)], mode), document)


def find_all_similar(
    ranker: Ranker, mode: str, result_filter: ResultFilter, explain: bool
) -> Iterator[list[Hit]]:
    """Yield the hits of every document, in index order."""
    reader = ranker.reader
    ids = reader.documents.ids.tolist()
    if explain or result_filter.mask is not None:
        documents = (_load_document(reader, index) for index in range(len(ids)))
        yield from find_similar(ranker, documents, mode, result_filter, explain)
        return
    loader = LeadSnippetCache(reader).load_fields
    for index, row in enumerate(_search_all_pairs(mode, ranker.get_space(mode), result_filter)):
        if row is None:
            document = _load_document(reader, index)
            yield from find_similar(ranker, [document], mode, result_filter, explain)
        else:
            neighbours, scores = row
            yield create_hits(ids[index], neighbours, [ids[n] for n in neighbours], scores, loader)


def _load_document(reader: IndexReader, index: int) -> QueryDocument:
    vector = vectorize_documents(reader, index)
    return QueryDocument(reader.documents.ids[index], vector, range(index, index + 1))


def _rank_by_examples(
    ranker: Ranker,
    query_id: str,
    examples: list[tuple[QueryDocument, float]],
    mode: str,
    result_filter: ResultFilter,
    explain: bool,
) -> list[Hit]:
    function = _create_function(ranker, examples, mode)
    if not len(function.terms):
        return []
    space = function.space
    if mode == "latent":
        scores = np.zeros(space.reader.document_count, np.float32)
    else:
        scores = ranker.tfidf.accumulate_scores(function.terms, function.term_weights)
    if function.keyword_only_scale != 1:
        scores[space.inverse_norms == 0] *= function.keyword_only_scale
    for (_, _, excluded), _ in examples:
        scores[excluded.start : excluded.stop] = -np.inf
    scale, weight, min_cosine = np.array([[1], [function.latent_weight], [-np.inf]])
    batch = ScoreBatch(scores[None], scale, weight, min_cosine, function.direction[None])
    result = collect_top_k(space, batch, result_filter, MIN_SIMILARITY, max_score=1.0)
    loader = partial(load_fields, function, None, explain)
    return build_hits(space.reader, result, [query_id], [loader])[0]


def _create_function(
    ranker: Ranker, examples: list[tuple[QueryDocument, float]], mode: str
) -> ScoringFunction:
    """Return the weighted sum of a document's similarities to `examples`."""
    reader, space, mode_weight = ranker.reader, ranker.get_space(mode), LATENT_WEIGHTS[mode]
    terms = np.unique(np.concatenate([example.vector.terms for example, _ in examples]))
    weights, direction = np.zeros(len(terms), np.float32), np.zeros(space.k, np.float32)
    for (_, vector, _), factor in examples:
        weights[terms.searchsorted(vector.terms)] += factor * vector.compute_unit_weights(reader)
        direction += factor * space.compute_direction(vector)
    weights *= (1 - mode_weight) * reader.weights[terms]
    norm = float(np.linalg.norm(direction))
    if len(examples) == 1 or not norm:
        norm = float(norm > 0)  # Already exact, up to rounding.
    else:
        direction /= norm
    latent_weight = mode_weight * norm
    if mode == "latent" and not norm:
        terms = terms[:0]
    # Two documents with no latent vector use the TF-IDF cosine alone, so that copies score 1.
    scale = 1 / (1 - mode_weight) if mode == "blend" and not latent_weight else 1.0
    return ScoringFunction(ranker.tfidf, terms, weights, space, direction, latent_weight, (), scale)


def _search_all_pairs(
    mode: str, space: LatentSpace, result_filter: ResultFilter
) -> Iterator[tuple[list[int], list[float]] | None]:
    """Yield each document's neighbours and scores, or None if it needs a search of its own."""
    reader, min_score = space.reader, result_filter.get_min_score(MIN_SIMILARITY)
    if mode == "latent":
        vectors, rows = reader.vectors * space.inverse_norms[:, None], None
    else:
        vectors, rows = compute_unit_vectors(reader), reader.compute_tfidf_matrix()
    blocks = find_all_neighbours(vectors, rows, LATENT_WEIGHTS[mode], result_filter.top)
    for first, neighbours, scores in blocks:
        scores = clamp_scores(scores, 1.0)
        counts = ((neighbours >= 0) & (scores >= np.float64(min_score))).sum(axis=1)
        is_valid = (space.inverse_norms[first : first + len(counts)] > 0) | (mode == "keyword")
        is_valid |= (reader.lengths[first : first + len(counts)] == 0) & (min_score > 0)
        columns = (values.tolist() for values in (neighbours, scores, counts, is_valid))
        for indices, values, count, valid in zip(*columns, strict=True):
            yield (indices[:count], values[:count]) if valid else None
