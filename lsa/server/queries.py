"""The read-only queries that both servers offer.

A client can name a document only by its exact id. Paths and path globs, which the library also
accepts, would let a request read or probe the file system.
"""

from codecs import getincrementaldecoder
from collections.abc import Sequence
from typing import Any

import numpy as np

from lsa.api.index import Index
from lsa.corpus.document import Document
from lsa.corpus.sources import escape_file_name
from lsa.errors import NotFoundError
from lsa.search.best_passage import read_head
from lsa.search.hits import Hit
from lsa.search.hybrid_scoring import RERANKED_DOCUMENTS
from lsa.search.snippets import get_hit_title
from lsa.server import schemas

# Two documents are near copies if the cosine of their TF-IDF vectors is at least this.
_MIN_COPY_SIMILARITY = 0.9
_PAGING_DEPTHS = 250, 1_250, schemas.MAX_RANK + schemas.MAX_TOP + 1


class SnapshotCache:
    """Provides the `index` argument of this module's functions: a view that no update changes.

    Otherwise a document could be removed after its id was checked, and the id be read as a path.
    """

    def __init__(self, index: Index) -> None:
        self._index, self._snapshot = index, Index(index.reader, index.path)

    def get_snapshot(self) -> Index:
        """Return a view of the current state. It is reused, with its caches, until an update."""
        snapshot, reader = self._snapshot, self._index.reader
        if snapshot.reader is not reader:
            snapshot = self._snapshot = Index(reader, snapshot.path)
        return snapshot


def search_documents(index: Index, request: schemas.SearchRequest) -> schemas.SearchResponse:
    stop, options = request.offset + request.top, _get_options(request)
    # With a phrase, the ranking below the reranked documents depends on `top`. Extending the list
    # at fixed depths makes consecutive pages neither repeat nor skip a hit.
    hits: dict[str, Hit] = {}
    for depth in (min(stop + 1, RERANKED_DOCUMENTS), *_PAGING_DEPTHS):
        for hit in index.search(request.query, top=depth, plain=request.plain, **options):
            hits.setdefault(hit.id, hit)
        if len(hits) > stop or len(hits) < depth:
            break
    page = list(enumerate(hits.values(), 1))[request.offset : stop]
    return schemas.SearchResponse(
        hits=[schemas.HitResult(**_get_fields(hit, rank=rank)) for rank, hit in page],
        has_more=len(hits) > stop and stop <= schemas.MAX_RANK,
        notices=list(index.parse_query(request.query, plain=request.plain).notices),
    )


def find_similar(index: Index, request: schemas.SimilarRequest) -> schemas.SimilarResponse:
    options = _get_options(request)
    _find_document(index, request.id)
    if not request.distinct:
        hits = index.similar(request.id, top=request.top, **options)
        return schemas.SimilarResponse(hits=[schemas.SimilarHit(**_get_fields(h)) for h in hits])
    depth = 2 * request.top
    while True:
        hits_by_id = {hit.id: hit for hit in index.similar(request.id, top=depth, **options)}
        groups = _group_copies(index, [request.id, *hits_by_id], request.top + 1)
        if len(groups) > request.top or len(hits_by_id) < depth or depth >= schemas.MAX_RANK:
            break
        depth = min(8 * depth, schemas.MAX_RANK)
    copies = groups.pop(request.id)
    results = [
        schemas.SimilarHit(**_get_fields(hits_by_id[id], rank=rank, copies=copy_ids))
        for rank, (id, copy_ids) in enumerate(groups.items(), 1)
    ]
    return schemas.SimilarResponse(hits=results, copies=copies)


def _group_copies(index: Index, ids: list[str], max_groups: int) -> dict[str, list[str]]:
    """Cluster `ids` by the leader algorithm, and return the other members by leader, in order."""
    groups: dict[str, list[str]] = {}
    while ids and len(groups) < max_groups:
        leaders = ids[: max_groups - len(groups)]
        is_copy = np.asarray(index.compare(leaders, ids, mode="keyword")) >= _MIN_COPY_SIMILARITY
        is_free = np.ones(len(ids), bool)
        for position, leader in enumerate(leaders):
            if is_free[position]:
                is_free[position] = False
                groups[leader] = [ids[n] for n in np.flatnonzero(is_copy[position] & is_free)]
                is_free &= ~is_copy[position]
        ids = [ids[n] for n in np.flatnonzero(is_free)]
    return groups


def compare_items(index: Index, request: schemas.CompareRequest) -> schemas.CompareResponse:

    def resolve_items(items: Sequence[schemas.CompareItem]) -> list[str | Document]:
        for item in items:
            if item.id is not None:
                _find_document(index, item.id)
        return [Document("", item.text or "") if item.id is None else item.id for item in items]

    columns = resolve_items(request.columns) if request.columns else None
    comparison = index.compare(resolve_items(request.rows), columns, mode=request.mode)
    return schemas.CompareResponse(scores=np.asarray(comparison).tolist())


def read_document(
    index: Index, id: str, section: str | None, offset: int, max_bytes: int
) -> schemas.DocumentResponse:
    """Return at most `max_bytes` of a document's or a section's text, from the byte `offset`."""
    store, document_index = index.reader.documents, _find_document(index, id)
    # One byte more than is returned shows whether the text continues.
    if section and section != store.locations[document_index]:
        data = index.section(id, section).text.encode()[offset : offset + max_bytes + 1]
    else:
        start = len(store.get_title(document_index).encode()) + 1 + offset
        # The slice drops the newline that ends the stored text, or else a surplus byte.
        data = store.read_bytes(document_index, start, start + max_bytes + 2)[:-1]
    is_last = len(data) <= max_bytes
    # The decoder holds back a character that `max_bytes` splits, for the next request.
    decoder = getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(data[:max_bytes], is_last)
    path = store.get_path(document_index)
    return schemas.DocumentResponse(
        id=id,
        title=_read_title(index, document_index),
        path=path and escape_file_name(path),
        metadata=store.get_metadata(document_index),
        text=text,
        next_offset=None if is_last else offset + max_bytes - len(decoder.getstate()[0]),
    )


def list_documents(index: Index, request: schemas.ListRequest) -> schemas.ListResponse:
    mask = index.reader.fields.match(list(request.where) or None)
    matches = range(len(index)) if mask is None else np.flatnonzero(mask)
    documents = [
        schemas.DocumentSummary(id=index.reader.documents.ids[n], title=_read_title(index, n))
        for n in map(int, matches[request.offset :][: request.top])
    ]
    return schemas.ListResponse(documents=documents, total=len(matches))


def get_info(index: Index) -> schemas.InfoResponse:
    reader = index.reader
    return schemas.InfoResponse(
        documents=reader.document_count,
        terms=reader.term_count - len(reader.deletions.terms),
        components=reader.component_count,
        languages=list(reader.tokenizer.languages),
        fields=reader.fields.types,
    )


def _get_options(request: schemas.SearchRequest | schemas.SimilarRequest) -> dict[str, Any]:
    where = list(request.where) or None
    return {"mode": request.mode, "where": where, "min_score": request.min_score}


def _get_fields(hit: Hit, **overrides: Any) -> dict[str, Any]:
    fields = {name: getattr(hit, name) for name in schemas.HitResult.model_fields}
    return fields | {"path": hit.path and escape_file_name(hit.path)} | overrides


def _find_document(index: Index, id: str) -> int:
    """Return the document index for an exact `id`."""
    if (document_index := index.reader.find_id(id)) is None:
        raise NotFoundError(f'No document has the id "{id}".')
    return document_index


def _read_title(index: Index, document_index: int) -> str:
    head = read_head(index.reader, document_index)
    return get_hit_title(head) or index.reader.documents.ids[document_index]
