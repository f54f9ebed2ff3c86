"""The methods of `Index` that compare documents: `similar`, `similar_many` and `compare`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lsa.api.searcher import Searcher, check_collection, list_texts
from lsa.corpus.document import Document
from lsa.errors import InputError
from lsa.index.index_reader import IndexReader
from lsa.validation import check_choice
lazy from lsa.indexing.frames import is_frame
lazy from lsa.search.comparison import Comparison, compare_items
lazy from lsa.search.document_similarity import (
    DocumentReference,
    QueryDocument,
    find_all_similar,
    find_similar,
    find_similar_to_examples,
    resolve_document,
)
lazy from lsa.search.hits import Hit
lazy from lsa.search.matching import MatchOptions, match_records
lazy from lsa.search.ranker import FieldFilter, PathFilter, Ranker
lazy from lsa.search.term_vector import get_full_text, vectorize_text
lazy from lsa.search.top_k import ResultFilter

# The mean document length, in terms, up to which records are matched by character n-grams too.
_MAX_SHORT_RECORD_LENGTH = 64
# From this many records on, one join with the whole index beats a search for each.
_MIN_JOINED_RECORDS = 256


class SimilaritySearcher(Searcher):
    """Document similarity, as cosines on one scale: a copy scores 1."""

    def similar(
        self,
        document: DocumentReference | Sequence[DocumentReference],
        *,
        unlike: DocumentReference | Sequence[DocumentReference] = (),
        top: int = 10,
        mode: str = "blend",
        path: PathFilter = None,
        where: FieldFilter = None,
        min_score: float | None = None,
        explain: bool = False,
    ) -> list[Hit]:
        """Return the documents most similar to one or several, which are never returned.

        Args:
            document: An id, a file that need not be in the index, a `Document`, or a list of them.
                With several, a score is the mean of the similarities.
            unlike: Negative examples. Half their mean similarity is subtracted from each score.
            mode: The cosine: "latent" in the latent space, "keyword" of TF-IDF vectors, or "blend".
            top, path, where, min_score, explain: As for `search`.
        """
        ranker = self._ranker
        result_filter = ranker.create_filter(top, path, min_score, where)
        positives, negatives = (
            [resolve_document(ranker.reader, item) for item in _list_items(items)]
            for items in (document, unlike)
        )
        if not positives:
            raise InputError("`document` cannot be empty; give at least one example.")
        return find_similar_to_examples(ranker, positives, negatives, mode, result_filter, explain)

    def similar_many(
        self,
        ids: Iterable[DocumentReference] | Mapping[Any, str] | None = None,
        *,
        top: int = 10,
        mode: str = "blend",
        path: PathFilter = None,
        where: FieldFilter = None,
        min_score: float | None = None,
        explain: bool = False,
        one_to_one: bool = False,
        ngrams: bool | None = None,
        text_column: str | Sequence[str] | None = None,
        id_column: str | None = None,
    ) -> list[list[Hit]]:
        """Return a list of hits for each of `ids`, or by default for every document.

        Args:
            ids: Ids or files, which get the result of `similar`; or records to match: `Document`s,
                a mapping from id to text, or a pandas or polars frame or series.
            one_to_one: Give each record one hit at most, and each document to one record at most.
            ngrams: Score records by the mean of their TF-IDF and trigram cosines. Default:
                if `mode` is "blend" and documents have at most 64 terms on average.
            text_column, id_column: The columns of a frame, as for `build`.
            top, mode, path, where, min_score, explain: As for `similar`.
        """
        options: dict[str, Any] = {"top": top, "mode": mode, "path": path, "where": where}
        options |= {"min_score": min_score, "explain": explain, "one_to_one": one_to_one}
        options |= {"ngrams": ngrams, "text_column": text_column, "id_column": id_column}
        return list(self.iter_similar(ids, **options))

    def iter_similar(
        self,
        ids: Iterable[DocumentReference] | Mapping[Any, str] | None = None,
        *,
        top: int = 10,
        mode: str = "blend",
        path: PathFilter = None,
        where: FieldFilter = None,
        min_score: float | None = None,
        explain: bool = False,
        one_to_one: bool = False,
        ngrams: bool | None = None,
        text_column: str | Sequence[str] | None = None,
        id_column: str | None = None,
    ) -> Iterator[list[Hit]]:
        """Yield the lists of `similar_many` one by one, so that they need not fit in memory."""
        ranker = self._ranker
        ranker.get_space(mode)  # Validates `mode` before the first item is requested.
        check_choice("one_to_one", one_to_one, (True, False))
        check_choice("ngrams", ngrams, (True, False, None))
        result_filter = ranker.create_filter(top, path, min_score, where)
        reader = ranker.reader
        ids = _convert_id_series(reader, ids)
        if is_frame(ids) or isinstance(ids, Mapping) or text_column or id_column:
            records = list_texts(ids, text_column, id_column)
            return _match_records(ranker, records, result_filter, mode, ngrams, one_to_one, explain)
        items = [] if ids is None else list(check_collection(ids, "ids"))
        documents = [item for item in items if isinstance(item, Document)]
        if ids is not None and len(documents) == len(items):
            records = [(document.id, get_full_text(document)) for document in documents]
            # One more hit is requested, in case a record is itself an indexed document.
            extended = replace(result_filter, top=result_filter.top + 1)
            results = _match_records(ranker, records, extended, mode, ngrams, one_to_one, explain)
            if one_to_one:
                return results
            pairs = zip(results, records, strict=True)
            return (_exclude_self(reader, hits, *record)[:top] for hits, record in pairs)
        if one_to_one or ngrams:
            name = "one_to_one" if one_to_one else "ngrams"
            raise InputError(f"`{name}` applies only to records from outside the index.")
        if ids is None:
            return find_all_similar(ranker, mode, result_filter, explain)
        queries = (resolve_document(reader, item) for item in items)
        return find_similar(ranker, queries, mode, result_filter, explain)

    def compare(
        self,
        rows: DocumentReference | Iterable[DocumentReference] | Mapping[Any, str],
        columns: DocumentReference | Iterable[DocumentReference] | Mapping[Any, str] | None = None,
        *,
        mode: str = "blend",
        text_column: str | Sequence[str] | None = None,
        id_column: str | None = None,
    ) -> Comparison:
        """Return the similarity of each of `rows` with each of `columns`, by default `rows`.

        An item is an id, a file, a `Document` or a plain text; a string is tried in that order.
        A mapping from label to text, a frame, or a series that is not ids, gives plain texts.
        Scores are those of `similar`.
        """
        ranker = self._ranker
        ranker.get_space(mode)
        if (text_column or id_column) and not (is_frame(rows) or is_frame(columns)):
            raise InputError("`text_column` and `id_column` apply only to a data frame.")

        def list_side(items: Any) -> list[DocumentReference]:
            items = _convert_id_series(ranker.reader, items)
            if not (is_frame(items) or isinstance(items, Mapping)):
                return _list_items(items)
            names = (text_column, id_column) if is_frame(items) else (None, None)
            return [Document(*record) for record in list_texts(items, *names)]

        right = None if columns is None else list_side(columns)
        return compare_items(ranker.reader, list_side(rows), right, mode)


def _list_items(items: Any) -> list[DocumentReference]:
    is_single = isinstance(items, str | bytes | os.PathLike | Document)
    return (
        [items]
        if is_single or not isinstance(items, Iterable)
        else list(check_collection(items, "document"))
    )


def _convert_id_series(reader: IndexReader, items: Any) -> Any:
    """Return a series of document ids as a list of strings, and any other `items` unchanged.

    A series that is mostly ids raises for the first unknown one, so that ids are never scored as
    texts. The exception is an index whose ids are its texts, where the other values are records.
    """
    if not is_frame(items) or len(getattr(items, "shape", ())) != 1:
        return items
    values = list(map(str, items))
    indices = list(map(reader.find_id, values))
    known = [(id, index) for id, index in zip(values, indices, strict=True) if index is not None]
    if len(known) == len(values):
        return values
    if 2 * len(known) >= len(values) and known[0][0] not in reader.get_full_text(known[0][1]):
        raise reader.make_not_found_error(values[indices.index(None)])
    return items


def _match_records(
    ranker: Ranker,
    records: list[tuple[str, str]],
    result_filter: ResultFilter,
    mode: str,
    ngrams: bool | None,
    one_to_one: bool,
    explain: bool,
) -> Iterator[list[Hit]]:
    reader = ranker.reader
    allows_ngrams = mode == "blend" and reader.tokenizer.ngram_range[0] == 1
    if ngrams and not allows_ngrams:
        raise InputError('`ngrams=True` needs `mode="blend"` and an index of single words.')
    if ngrams is None:
        ngrams = allows_ngrams and reader.mean_length <= _MAX_SHORT_RECORD_LENGTH
    if ngrams or one_to_one or len(records) >= _MIN_JOINED_RECORDS:
        options = MatchOptions(mode, ngrams, one_to_one, explain)
        return match_records(ranker, records, result_filter, options)
    queries = (QueryDocument(id, vectorize_text(reader, text), range(0)) for id, text in records)
    return find_similar(ranker, queries, mode, result_filter, explain)


def _exclude_self(reader: IndexReader, hits: list[Hit], id: str, text: str) -> list[Hit]:
    """Drop the hit with this id and text. An equal id alone may be a row number of another file."""
    if all(hit.id != id for hit in hits):
        return hits
    if reader.get_full_text(reader.get_document_index(id)).strip() != text.strip():
        return hits
    others = (hit for hit in hits if hit.id != id)
    return [replace(hit, rank=rank) for rank, hit in enumerate(others, 1)]
