"""The similarity matrix of ids, files, documents and plain texts."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from lsa.corpus.document import Document
from lsa.errors import InputError
from lsa.index.index_reader import IndexReader
from lsa.search.document_similarity import DocumentReference
from lsa.search.term_vector import get_full_text
from lsa.search.top_k import clamp_scores
lazy from lsa.corpus.reader import read_file
lazy from lsa.search.embeddings import embed_texts

log = logging.getLogger(__name__)

MAX_SCORES = 100_000_000
_BLOCK_SCORES = 1 << 22
_MAX_PATH_LENGTH = 4096
_DOCUMENT_SUFFIXES = frozenset([".txt", ".md", ".rst", ".pdf", ".docx", ".odt", ".html", ".eml"])


@dataclass(frozen=True, eq=False)
class Comparison:
    """`scores[i, j]` is the similarity of `rows[i]` and `columns[j]`; `np.asarray` gives it too.

    A label is an id, a file's name as given, or the plain text itself.
    """

    rows: list[str]
    columns: list[str]
    scores: np.ndarray

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.scores, dtype, copy=copy)

    def __getitem__(self, index: Any) -> Any:
        return self.scores[index]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scores.shape

    def to_pandas(self) -> Any:
        """Return `scores` as a DataFrame labelled by `rows` and `columns`."""
        return pd.DataFrame(self.scores, self.rows, self.columns)


class _Item(NamedTuple):
    label: str
    text: str
    is_external: bool


def compare_items(
    reader: IndexReader,
    rows: Sequence[DocumentReference],
    columns: Sequence[DocumentReference] | None,
    mode: str,
) -> Comparison:
    """Score each of `rows` against each of `columns`, or if that is None against `rows`."""
    shape = len(rows), len(rows if columns is None else columns)
    if shape[0] * shape[1] > MAX_SCORES:
        raise InputError(
            f"A {shape[0]:,} × {shape[1]:,} matrix exceeds the limit of {MAX_SCORES:,} scores; "
            "`similar_many` (lsa similar --queries) lists only the best."
        )
    items = [_resolve_item(reader, item) for item in [*rows, *(columns or ())]]
    is_external = np.array([item.is_external for item in items], bool)
    vectors, tfidf, weight = embed_texts(reader, [item.text for item in items], mode, is_external)
    right = slice(0 if columns is None else len(rows), None)
    right_vectors, right_tfidf = vectors[right].T.astype(np.float64), tfidf[right].T.tocsr()
    scores, step = np.empty(shape, np.float32), _BLOCK_SCORES // (shape[1] + 1) + 1
    for start in range(0, len(rows), step):
        block = slice(start, min(start + step, len(rows)))
        scores[block] = weight * (vectors[block] @ right_vectors)
        scores[block] += (1 - weight) * (tfidf[block] @ right_tfidf).toarray()
        scores[block] = clamp_scores(scores[block], 1.0)
    labels = [item.label for item in items]
    return Comparison(labels[: len(rows)], labels[right], scores)


def _resolve_item(reader: IndexReader, item: DocumentReference) -> _Item:
    """Read a string as an id, else as a path, else as a plain text."""
    if isinstance(item, Document):
        return _Item(item.id, get_full_text(item), True)
    if isinstance(item, int | np.integer):
        return _Item(str(item), reader.get_full_text(reader.get_document_index(str(item))), False)
    if not isinstance(item, str | os.PathLike):
        raise InputError(f"Cannot compare {item!r:.60}; give an id, a path, a Document or a text.")
    name = os.fspath(item)
    is_valid_path = 0 < len(name) < _MAX_PATH_LENGTH and "\0" not in name
    is_file = is_valid_path and os.path.isfile(os.path.expanduser(name))
    is_path = is_file or not isinstance(item, str) or (is_valid_path and _is_path_like(name))
    index = reader.find_id(name)
    if indices := [index] if index is not None else reader.find_documents(name) if is_path else []:
        return _Item(name, "\n".join(map(reader.get_full_text, indices)), False)
    if is_file:
        return _Item(name, "\n".join(map(get_full_text, read_file(name))), True)
    if is_path:
        raise reader.make_not_found_error(name)
    if len(name.split()) == 1 and not (reader.find_terms(reader.tokenizer(name)) >= 0).any():
        log.warning('"%.60s" is no id, file or indexed word; it is compared as a text.', name)
    return _Item(name, name, True)


def _is_path_like(name: str) -> bool:
    """Return whether `name` looks like a path, so that a mistyped one is not scored as a text."""
    directory, has_spaces = os.path.dirname(name), len(name.split()) > 1
    if directory and os.path.isdir(directory):
        return not has_spaces or bool(os.path.splitext(name)[1][1:].isalnum())
    return not has_spaces and os.path.splitext(name)[1].lower() in _DOCUMENT_SUFFIXES
