"""Validation and resolution of the arguments that the exploring functions share."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from lsa.corpus.document import Document
from lsa.errors import InputError, NotFoundError
from lsa.index.fields import Where
from lsa.index.index_reader import IndexReader
from lsa.validation import check_count
lazy from lsa.corpus.reader import read_file


def check_has_components(reader: IndexReader, result_name: str) -> None:
    """Require a latent model with at least one component."""
    if not len(reader.singular_values):
        raise InputError(
            f"The index has no latent components, so no {result_name}: its documents have no "
            "words, or min_df and max_df exclude them all. Add documents, or widen those limits."
        )


def check_topic_count(reader: IndexReader, n_topics: int | None) -> None:
    if n_topics is not None:
        check_count("n_topics", n_topics)
    check_has_components(reader, "topics")


def select_documents(reader: IndexReader, where: Where) -> np.ndarray:
    """Return the boolean mask of the documents that satisfy `where`. At least one must."""
    if where is None:
        return np.ones(len(reader.documents), bool)
    mask = reader.fields.match(where)
    if mask is None or not mask.any():
        raise InputError("No document satisfies `where`.")
    return mask


def count_term_documents(reader: IndexReader, mask: np.ndarray) -> np.ndarray:
    """Return each term's document frequency among the documents of `mask`."""
    if mask.all():
        return np.diff(reader.posting_offsets)
    return np.diff(
        np.flatnonzero(mask[reader.posting_documents]).searchsorted(reader.posting_offsets)
    )


def read_fields(
    reader: IndexReader, indices: np.ndarray, fields: Iterable[str] | None
) -> dict[str, list[Any]]:
    """Return the documents' values of `fields` (default: all), with None for a missing value."""
    if not isinstance(fields, Iterable | None):
        raise InputError(f"`fields` cannot be {fields!r}; give a list of field names.")
    selected = [fields] if isinstance(fields, str) else fields
    names = reader.fields.types if selected is None else selected
    return {
        name: np.array(reader.fields.get_values(name), object)[indices].tolist() for name in names
    }


def load_documents(
    reader: IndexReader | None, document: str | os.PathLike[str]
) -> Iterable[Document]:
    """Read `document` from disk if it names a file, and from the index otherwise."""
    # An integer is an id, which `os.path.exists` would interpret as a file descriptor.
    name = os.fspath(document) if isinstance(document, os.PathLike) else str(document)
    is_file = os.path.exists(name) or os.path.exists(os.path.expanduser(name))
    if is_file and not (reader and _is_record_id(reader, name)):
        return read_file(name)
    if reader is None:
        raise NotFoundError(f'There is no file "{name}", and no index to find it in.')
    return reader.documents.take(reader.find_documents(name) or [reader.get_document_index(name)])


def _is_record_id(reader: IndexReader, name: str) -> bool:
    """Return whether `name` is the id of a document that did not come from the file `name`."""
    index = reader.find_id(name)
    return index is not None and reader.documents.get_path(index) != os.path.realpath(name)


def check_output_path(reader: IndexReader, path: Path) -> None:
    """Reject a `path` that is inside the index directory or is one of the index's sources."""
    real_path = os.path.realpath(path)
    if Path(real_path).is_relative_to(os.path.realpath(reader.directory)):
        raise InputError(f"Cannot write {path} inside the index; choose another directory.")
    source_paths = map(os.path.realpath, reader.source_paths)
    if os.path.isfile(real_path) and (real_path in source_paths or reader.find_path(path)):
        raise InputError(f"{path} is a source of the index; choose another name.")
