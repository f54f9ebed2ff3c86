"""Lazy loading of the fields of hits that need the stored document."""

from collections.abc import Iterable
from itertools import pairwise, starmap
from typing import Any

from lsa.index.index_reader import IndexReader
from lsa.search.best_passage import Passage, extract_opening, find_best_passage, read_head
from lsa.search.explain import explain_score
from lsa.search.hits import FieldLoader, Hit, create_hits
from lsa.search.query_analysis import Query
from lsa.search.scoring import ScoringFunction
from lsa.search.snippets import get_hit_title
from lsa.search.top_k import TopKResult

_CACHE_BLOCK_DOCUMENTS = 64


def build_hits(
    reader: IndexReader,
    result: TopKResult,
    query_ids: Iterable[str],
    loaders: Iterable[FieldLoader],
) -> list[list[Hit]]:
    """Return the lazy hits of each query."""
    ids = reader.documents.ids.take_strings(result.documents)
    documents, scores = result.documents.tolist(), result.scores.tolist()
    spans = starmap(slice, pairwise(result.offsets.tolist()))
    return [
        create_hits(query_id, documents[span], ids[span], scores[span], loader)
        for query_id, span, loader in zip(query_ids, spans, loaders, strict=True)
    ]


def load_fields(
    function: ScoringFunction, query: Query | None, explain: bool, index: int, field: str
) -> dict[str, Any]:
    """Load a hit's field. Its passage matches `query`, or without one is the document's opening."""
    reader = function.space.reader
    match field:
        case "path":
            return {field: reader.documents.get_path(index)}
        case "metadata":
            return {field: reader.documents.get_metadata(index)}
        case "explanation":
            return {field: explain_score(function, index) if explain else ()}
        case "title":
            return {field: get_hit_title(read_head(reader, index))}
    if query is None:
        return _describe_passage(reader, index, extract_opening(read_head(reader, index)))
    return _describe_passage(reader, index, find_best_passage(function, query, index))


def _describe_passage(reader: IndexReader, index: int, passage: Passage) -> dict[str, Any]:
    # A part of a split file has its own location, which may repeat its section's label.
    labels = dict.fromkeys([reader.documents.locations[index], passage.section.name])
    return {
        "snippet": passage.snippet.text,
        "highlights": passage.snippet.highlights,
        "passage": passage.text,
        "location": ", ".join(filter(None, labels)),
        "anchor": passage.section.anchor,
    }


class LeadSnippetCache:
    """Hit fields for an all-pairs search, in which every document is a hit many times."""

    def __init__(self, reader: IndexReader) -> None:
        self._reader = reader
        self._fields: dict[int, dict[str, Any]] = {}

    def load_fields(self, index: int, field: str) -> dict[str, Any]:
        reader = self._reader
        if field == "metadata":
            return {field: reader.documents.get_metadata(index)}
        if index not in self._fields:
            # Adjacent documents share a compressed block, so they are read together.
            start = index - index % _CACHE_BLOCK_DOCUMENTS
            for member in range(start, min(start + _CACHE_BLOCK_DOCUMENTS, reader.document_count)):
                head = read_head(reader, member)
                self._fields[member] = _describe_passage(reader, member, extract_opening(head)) | {
                    "path": reader.documents.get_path(member),
                    "title": get_hit_title(head),
                    "explanation": (),
                }
        return self._fields[index]
