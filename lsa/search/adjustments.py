"""Adjust a query's BM25 scores for file names, exclusions, phrases and verbatim names."""

from itertools import islice

import numpy as np

from lsa.index.index_reader import IndexReader
from lsa.search.bm25 import compute_idf
from lsa.search.file_names import FileNameMatcher
from lsa.search.hybrid_scoring import RERANKED_DOCUMENTS
from lsa.search.phrases import find_candidates, find_matches
from lsa.search.query_analysis import Query
from lsa.search.scoring import Boost
from lsa.search.top_k import ResultFilter


def add_file_name_scores(
    reader: IndexReader, file_names: FileNameMatcher, query: Query, scores: np.ndarray
) -> list[Boost]:
    """Add a term's idf to the `scores` of documents that have it in their file name only."""
    boosts = []
    for term in dict.fromkeys(query.terms):
        if len(named := file_names.find_documents(term)):
            index = reader.find_terms([term]).item()
            in_text = reader.get_postings(index)[0] if index >= 0 else named[:0]
            documents = np.setdiff1d(named, in_text, assume_unique=True)
            weight = compute_idf(len(in_text) + len(documents), reader.document_count)
            boosts.append(Boost("(file name)", documents, np.full(len(documents), weight)))
            scores[documents] += weight
    return boosts


def apply_operators(
    reader: IndexReader,
    query: Query,
    scores: np.ndarray,
    result_filter: ResultFilter,
) -> Boost | None:
    """Set `scores` to -inf where the query's operators exclude, and boost exact matches."""
    for term in reader.find_terms(query.excluded_terms).tolist():
        if term >= 0:
            scores[reader.get_postings(term)[0]] = -np.inf
    for phrase in query.excluded:
        matches = find_matches(reader, phrase, find_candidates(reader, phrase))
        scores[[document for document, _, _ in matches]] = -np.inf
    phrases = query.required or ((query.name,) if query.name else ())
    if not phrases:
        return None
    documents = find_candidates(reader, phrases[0])
    for phrase in phrases[1:]:
        documents = np.intersect1d(documents, find_candidates(reader, phrase), assume_unique=True)
    documents = documents[scores[documents] >= 0]
    if result_filter.mask is not None:
        documents = documents[result_filter.mask[documents]]
    if query.name and not query.name.terms and query.terms:
        documents = documents[scores[documents] > 0]
    # Reading text is slow, so it stops once enough of the best documents are known to match.
    # Non-negative float32 values have the order of their bits, and integers sort much faster.
    documents = np.sort(documents - (scores[documents].view(np.int32).astype(np.int64) << 32))
    documents &= 0xFFFFFFFF
    verified = (
        document
        for document, _, _ in find_matches(reader, phrases[0], documents)
        if all(any(find_matches(reader, other, np.array([document]))) for other in phrases[1:])
    )
    documents = np.fromiter(islice(verified, max(RERANKED_DOCUMENTS, result_filter.top)), np.intp)
    if query.required:
        kept = scores[documents]
        scores[:] = -np.inf
        scores[documents] = kept
        if kept.all():
            return None
    if not len(documents):
        return None
    value = 2 * float(scores.max(initial=0)) or 1.0
    scores[documents] += value
    return Boost(f'"{phrases[0].text}"', documents, np.full(len(documents), value))
