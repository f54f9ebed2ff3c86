"""The query methods of `Index`."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lsa.corpus.document import Document
from lsa.errors import InputError, StorageError
from lsa.index.index_reader import IndexReader
from lsa.progress import track_items, track_stage
lazy from lsa.indexing.fold_in import project_texts
lazy from lsa.indexing.frames import is_frame, read_frame
lazy from lsa.search.best_passage import read_section
lazy from lsa.search.hits import Hit
lazy from lsa.search.query_analysis import Query
lazy from lsa.search.ranker import FieldFilter, PathFilter, Ranker
lazy from lsa.search.term_vector import get_full_text


class Searcher:
    """The read-only half of `Index`. An update swaps `reader`, so a query reads it just once."""

    _reader: IndexReader | None
    _cached_ranker: Ranker | None

    @property
    def reader(self) -> IndexReader:
        if (reader := self._reader) is None:
            raise StorageError("The index is closed.")
        return reader

    @reader.setter
    def reader(self, reader: IndexReader | None) -> None:
        self._reader, self._cached_ranker = reader, None

    @property
    def _ranker(self) -> Ranker:
        """Created by the first query, so that an update does not pay for it."""
        reader, ranker = self.reader, self._cached_ranker
        if ranker is None or ranker.reader is not reader:
            ranker = self._cached_ranker = Ranker(reader)
        return ranker

    def search(
        self,
        text: str,
        *,
        top: int = 10,
        mode: str = "blend",
        path: PathFilter = None,
        where: FieldFilter = None,
        min_score: float | None = None,
        explain: bool = False,
        plain: bool = False,
    ) -> list[Hit]:
        """Return the documents that best match a query; ties are in index order.

        Args:
            text: Words, and any `"exact phrase"`, `-excluded` word or `prefix*`. Unknown words
                are spell-corrected; `parse_query` reports how.
            top: The maximum number of hits. Unrelated documents are omitted.
            mode: "latent" for the plain latent cosine, "keyword" for BM25, or "blend" for both.
            path: A glob or several, one of which a document's path or id must match.
            where: Conditions on fields, such as "year>=2020", a list of them, or a mapping from
                field to value.
            min_score: The lowest score to return. Below 0, unrelated documents are included.
            explain: Whether to give each hit its `explanation`.
            plain: Whether to treat the operators in `text` as punctuation.
        """
        ranker, queries = self._ranker, [(_check_text(text), text)]
        result_filter = ranker.create_filter(top, path, min_score, where)
        return next(ranker.search_queries(queries, mode, None, result_filter, explain, plain))

    def search_many(
        self,
        texts: Iterable[str] | Mapping[Any, str],
        *,
        top: int = 10,
        mode: str = "blend",
        path: PathFilter = None,
        where: FieldFilter = None,
        min_score: float | None = None,
        explain: bool = False,
        plain: bool = False,
        components: int | None = None,
        text_column: str | None = None,
        id_column: str | None = None,
    ) -> list[list[Hit]]:
        """Return what `search` would for each text, faster.

        Args:
            texts: Queries; a mapping from id to query; or a pandas or polars frame or series.
            components: Rank with this many components, as an index built with that k would.
            text_column, id_column: The columns of a frame, as for `build`.
        """
        ranker, queries = self._ranker, list_texts(texts, text_column, id_column)
        result_filter = ranker.create_filter(top, path, min_score, where)
        results = ranker.search_queries(queries, mode, components, result_filter, explain, plain)
        with track_stage("Searching", 1):
            return list(track_items(results, len(queries)))

    def parse_query(self, text: str, *, plain: bool = False) -> Query:
        """Return how `search` reads `text`: its `terms`, and `notices` to show to the user."""
        (query,), _ = self._ranker.analyzer.analyze_queries([_check_text(text)], plain)
        return query

    def section(self, id: str | os.PathLike[str], name: str) -> Document:
        """Return one section of a document. `name` is a hit's `anchor` or `location`."""
        reader = self.reader
        return read_section(reader, reader.get_document_index(id), _check_text(name))

    def unknown_words(self, text: str) -> list[str]:
        """Return the words of a text, as typed, that no document has. Stop words are left out."""
        return self._ranker.analyzer.find_unknown_words(_check_text(text))

    def transform(
        self, texts: Iterable[str] | Mapping[Any, str], *, text_column: str | None = None
    ) -> np.ndarray:
        """Return the latent vectors of texts, shape (n_texts, k), comparable with `vectors`.

        `texts` may also be a mapping from id to text, or a frame with the column `text_column`.
        """
        return project_texts(
            self.reader, [text for _, text in list_texts(texts, text_column, None)]
        )


def list_texts(
    texts: Any, text_column: str | Sequence[str] | None, id_column: str | None
) -> list[tuple[str, str]]:
    """Return (id, text) pairs. A text that has no id is its own id."""
    if is_frame(texts):
        return [(row.id, get_full_text(row)) for row in read_frame(texts, text_column, id_column)]
    if text_column is not None or id_column is not None:
        raise InputError("`text_column` and `id_column` apply only to a data frame.")
    if isinstance(texts, Mapping):
        return [(str(id), _check_text(text)) for id, text in texts.items()]
    return [(_check_text(text), text) for text in check_collection(texts, "texts")]


def _check_text(text: object) -> str:
    if not isinstance(text, str):
        raise InputError(f"A text must be a string, not {text!r:.60}.")
    return text


def check_collection(items: Any, name: str) -> Iterable[Any]:
    if isinstance(items, str | bytes | os.PathLike | Document) or not isinstance(items, Iterable):
        raise InputError(f"`{name}` cannot be {items!r:.60}; give a list.")
    if hasattr(items, "columns"):
        raise InputError(f"`{name}` cannot be a data frame; give one of its columns.")
    return items
