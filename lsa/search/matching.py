"""Record linkage: the nearest indexed documents of many external texts, or a one-to-one match."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lsa.search.document_similarity import MIN_SIMILARITY, explain_similarity
from lsa.search.embeddings import NGRAM_WEIGHT, Embeddings, embed_records
from lsa.search.hit_fields import LeadSnippetCache
from lsa.search.hits import Contribution, Hit, create_hits
from lsa.search.knn import find_all_neighbours, hash_rows
from lsa.search.ranker import Ranker
from lsa.search.top_k import ResultFilter, clamp_scores

# Candidates per query in the first round of a one-to-one match, and in all queries of any round.
_INITIAL_CANDIDATES, _MAX_EDGES = 8, 1 << 21


class MatchOptions(NamedTuple):
    mode: str
    ngrams: bool
    one_to_one: bool
    explain: bool


def match_records(
    ranker: Ranker,
    records: Sequence[tuple[str, str]],
    result_filter: ResultFilter,
    options: MatchOptions,
) -> Iterator[list[Hit]]:
    """Yield the hits of each (id, text), in order."""
    reader, mask = ranker.reader, result_filter.mask
    documents = np.arange(reader.document_count) if mask is None else np.flatnonzero(mask)
    if not records or not len(documents):
        yield from ([] for _ in records)
        return
    texts = [text for _, text in records]
    embeddings = embed_records(reader, texts, documents, options.mode, options.ngrams)
    min_score = result_filter.get_min_score(MIN_SIMILARITY)
    if options.one_to_one:
        indices, scores = _assign_greedily(embeddings, len(texts), min_score)
        blocks = iter([(0, indices[:, None], scores[:, None])])
    else:
        blocks = _search_documents(embeddings, len(texts), result_filter.top, min_score)
    ids, load_fields = reader.documents.ids.tolist(), LeadSnippetCache(reader).load_fields
    for first, indices, scores in blocks:
        counts = (indices >= 0).sum(axis=1).tolist()
        neighbours = documents[np.maximum(indices - len(texts), 0)].tolist()
        rows = zip(neighbours, clamp_scores(scores, 1.0).tolist(), counts, strict=True)
        for row, (found, values, count) in enumerate(rows, first):
            (id, text), found, loader = records[row], found[:count], load_fields
            if options.explain:
                totals = dict(zip(found, values, strict=False))
                loader = partial(_load_explained, ranker, options, text, totals, load_fields)
            yield create_hits(id, found, [ids[index] for index in found], values[:count], loader)


def _search_documents(
    embeddings: Embeddings, query_count: int, top: int, min_score: float
) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    # The margin keeps a copy, whose score is 1 only up to rounding, when `min_score` is 1.
    min_score = min_score if min_score != 1 else 1 - 1e-6
    return find_all_neighbours(*embeddings, top, query_count=query_count, min_score=min_score)


def _assign_greedily(
    embeddings: Embeddings, query_count: int, min_score: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return each query's row (or -1) and score, taking pairs by descending score.

    Identical rows form one node with a capacity. A query whose candidates were all taken gets new
    ones among the free documents in the next round.
    """
    members: defaultdict[tuple[int, bool], deque[int]] = defaultdict(deque)
    for row, key in enumerate(hash_rows(embeddings.vectors, embeddings.rows).tolist()):
        members[key, row < query_count].append(row)
    queries = [rows for (_, is_query), rows in members.items() if is_query]
    documents = [rows for (_, is_query), rows in members.items() if not is_query]
    assigned, assigned_scores = np.full(query_count, -1), np.zeros(query_count, np.float32)
    top = _INITIAL_CANDIDATES
    while queries and documents:
        nodes = queries + documents
        subset = embeddings.select(np.array([rows[0] for rows in nodes]))
        _, *parts = zip(*_search_documents(subset, len(queries), top, min_score), strict=True)
        indices, scores = map(np.concatenate, parts)
        edges = np.flatnonzero(indices >= 0)
        edges = edges[np.argsort(-scores.take(edges), stable=True)]
        columns = edges // top, indices.take(edges), scores.take(edges)
        for query, document, score in zip(*(each.tolist() for each in columns), strict=True):
            while nodes[query] and nodes[document]:
                row = nodes[query].popleft()
                assigned[row], assigned_scores[row] = nodes[document].popleft(), score
        has_more = (indices[:, -1] >= 0).tolist()
        queries = [rows for rows, more in zip(queries, has_more, strict=True) if rows and more]
        documents = list(filter(None, documents))
        top = max(_INITIAL_CANDIDATES, min(4 * top, _MAX_EDGES // (len(queries) + 1)))
    return assigned, assigned_scores


def _load_explained(
    ranker: Ranker,
    options: MatchOptions,
    text: str,
    totals: dict[int, float],
    load_fields: Any,
    index: int,
    field: str,
) -> dict[str, Any]:
    """Load the field of a hit. The n-grams' contribution is what the words leave of the score."""
    if field != "explanation":
        return {field: load_fields(index, field)[field]}
    if not options.ngrams:
        return {field: explain_similarity(ranker, text, options.mode, index)}
    parts = [
        Contribution(part.word, part.shared, (1 - NGRAM_WEIGHT) * part.keyword, 0.0)
        for part in explain_similarity(ranker, text, "keyword", index)
    ]
    remainder = totals[index] - sum(part.score for part in parts)
    parts.append(Contribution("(character n-grams)", False, remainder, 0.0))
    return {field: tuple(sorted(parts, key=lambda part: -part.score))}
