"""Export an index's matrices, with their labels, to array and table formats."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy_format
lazy import polars as pl
lazy from scipy.io import mmwrite

from lsa.api.index import Index, get_reader
from lsa.errors import InputError
from lsa.explore.arguments import (
    check_output_path,
    count_term_documents,
    read_fields,
    select_documents,
)
from lsa.index.fields import Where, name_field_columns, parse_instant
from lsa.storage.atomic import replace_atomically
from lsa.validation import check_choice
lazy from lsa.explore.topic_tables import compute_topic_weights
lazy from lsa.tables.writer import write_table

MATRIX_NAMES = ("documents", "terms", "tfidf", "topics")
_ARRAY_SUFFIXES = (".npy", ".npz", ".mtx")
_TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx")
_MAX_DENSE_CELLS = 1 << 27
_BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class LabeledMatrix:
    """A dense array or CSR matrix.

    Attributes:
        labels: maps "ids", "terms" or "topics" to the row labels, then to any column labels.
        singular_values: those of the columns, if they are latent components.
        metadata: each field's value for each row, or None.
    """

    values: Any
    labels: dict[str, list[str]]
    singular_values: np.ndarray | None = None
    metadata: dict[str, list[Any]] = field(default_factory=dict)


def export(
    index: Index,
    path: str | os.PathLike[str],
    *,
    what: str = "documents",
    n_topics: int | None = None,
    where: Where = None,
    fields: Iterable[str] | None = None,
) -> list[Path]:
    """Write a matrix in the format given by the suffix of `path`, and return the files written.

    .npy and .mtx cannot store labels, which are written to `PATH.labels.json`.

    Args:
        path: Ends in .npy, .npz, .mtx, .csv, .tsv, .parquet or .xlsx.
        what: "documents" or "terms" for their latent vectors, "tfidf", or "topics" for each
            document's topic weights.
        n_topics: As for `topics`.
        where: Conditions on fields that select the documents, or the terms that occur in them.
        fields: The documents' fields to write. Default: all, except that "tfidf" has none.
    """
    path = Path(os.path.expanduser(path))
    if not path.name.lower().endswith(_ARRAY_SUFFIXES + _TABLE_SUFFIXES):
        raise InputError(
            f"Cannot write {path}; end its name in .npy, .npz, .mtx, .csv, .tsv, .parquet or .xlsx."
        )
    check_output_path(get_reader(index), path)
    matrix = build_labeled_matrix(index, what, n_topics, where, fields)
    if path.suffix.lower() == ".npz":
        with replace_atomically(path) as draft, open(draft, "wb") as file:
            _write_npz(matrix, file)
    elif path.suffix.lower() in _ARRAY_SUFFIXES:
        return [path, _write_with_sidecar(matrix, path)]
    else:
        write_table(iter_frames(matrix), path)
    return [path]


def build_labeled_matrix(
    index: Index, what: str, n_topics: int | None, where: Where, fields: Iterable[str] | None
) -> LabeledMatrix:
    """Return the matrix that `export` writes. Terms are in alphabetical order."""
    check_choice("what", what, MATRIX_NAMES)
    if n_topics is not None and what != "topics":
        raise InputError(f'`n_topics` applies to "topics", not to "{what}".')
    reader = get_reader(index)
    mask, singular_values = select_documents(reader, where), reader.singular_values
    if what != "tfidf" and not len(singular_values):
        raise InputError('The index has no latent components, so no vectors; export "tfidf".')
    if what == "terms":
        if fields:
            raise InputError("`fields` applies to documents, and terms have none.")
        order = reader.words.argsort()
        is_exported = (reader.latent_columns >= 0) & (count_term_documents(reader, mask) > 0)
        order = order[is_exported[order]]
        vectors = reader.basis[reader.latent_columns[order]]
        vectors *= singular_values
        return LabeledMatrix(vectors, {"terms": reader.words.take(order).tolist()}, singular_values)

    indices = np.flatnonzero(mask)
    labels = {"ids": reader.documents.ids.take(indices).tolist()}
    metadata = read_fields(reader, indices, fields or () if what == "tfidf" else fields)
    rows = slice(None) if where is None else indices
    if what == "documents":
        return LabeledMatrix(reader.vectors[rows], labels, singular_values, metadata)
    if what == "topics":
        result = compute_topic_weights(index, n_topics, where=where)
        labels["topics"] = [", ".join(topic.words[:3]) for topic in result.topics]
        return LabeledMatrix(result.weights, labels, None, metadata)
    order = reader.words.argsort()
    order = order[count_term_documents(reader, mask)[order] > 0]
    tfidf = reader.compute_tfidf_matrix()[rows][:, order]
    tfidf.sort_indices()
    labels["terms"] = reader.words.take(order).tolist()
    return LabeledMatrix(tfidf, labels, None, metadata)


def iter_frames(matrix: LabeledMatrix) -> Iterator[pl.DataFrame]:
    """Yield `matrix` in batches: a row for each dense vector, or for each non-zero sparse entry."""
    labels = [pl.Series(key[:-1], values, pl.String) for key, values in matrix.labels.items()]
    is_dense = isinstance(matrix.values, np.ndarray)
    prefix = "topic" if "topics" in matrix.labels else "LSA"
    names = (
        [f"{prefix}{i + 1}" for i in range(matrix.values.shape[1])]
        if is_dense
        else ["term", "weight"]
    )
    field_columns = [
        pl.Series(column, _unify_types(matrix.metadata[name]), strict=False)
        for name, column in name_field_columns(matrix.metadata, {"id", *names}).items()
    ]
    if is_dense:
        step = _BATCH_CELLS // len(names)
        for start in range(0, len(matrix.values), step):
            batch = slice(start, start + step)
            frame = pl.DataFrame(matrix.values[batch], names, orient="row")
            frame.insert_column(0, labels[0][batch])
            yield frame.hstack([column[batch] for column in field_columns])
        return
    coo, (ids, terms), step = matrix.values.tocoo(), labels, _BATCH_CELLS // 4
    for start in range(0, max(coo.nnz, 1), step):
        batch = slice(start, start + step)
        columns = [terms.gather(coo.col[batch]), pl.Series("weight", coo.data[batch])]
        id_column, *others = (column.gather(coo.row[batch]) for column in (ids, *field_columns))
        yield pl.DataFrame([id_column, *columns, *others])


def _unify_types(values: list[Any]) -> list[Any]:
    """Convert a field's values to one type: float, datetime (naive as UTC), or else str."""
    types = {
        (type(value), getattr(value, "tzinfo", None) is None)
        for value in values
        if value is not None
    }
    if len(types) <= 1:
        return values
    if all(kind in (int, float) for kind, _ in types):
        convert: Any = float
    elif all(issubclass(kind, date) for kind, _ in types):
        return [value and parse_instant(value.isoformat()) for value in values]
    else:
        convert = str
    return [None if value is None else convert(value) for value in values]


def _convert_to_array(values: list[Any]) -> np.ndarray:
    """Return a field as an array that loads without pickle: missing is NaN, NaT or ""."""
    array = pl.Series(_unify_types(values), strict=False).to_numpy()
    if array.dtype != object:
        return array
    return np.array(["" if value is None else str(value) for value in values])


def _write_npz(matrix: LabeledMatrix, file: BinaryIO) -> None:
    values = matrix.values
    arrays: dict[str, Any] = {key: np.array(labels, str) for key, labels in matrix.labels.items()}
    arrays |= {f"metadata.{name}": _convert_to_array(v) for name, v in matrix.metadata.items()}
    if matrix.singular_values is not None:
        arrays["singular_values"] = matrix.singular_values
    if isinstance(values, np.ndarray):
        np.savez(file, vectors=values, **arrays)
    else:  # These are the keys that scipy.sparse.load_npz reads.
        arrays |= {key: getattr(values, key) for key in ("data", "indices", "indptr", "shape")}
        np.savez(file, format=b"csr", _is_array=True, **arrays)


def _write_with_sidecar(matrix: LabeledMatrix, path: Path) -> Path:
    """Write `path` and its labels file, replacing neither until both are complete."""
    labels_path = path.with_name(f"{path.name}.labels.json")
    labels: dict[str, Any] = dict(matrix.labels)
    if matrix.singular_values is not None:
        labels["singular_values"] = matrix.singular_values.tolist()
    if matrix.metadata:
        labels["metadata"] = matrix.metadata
    with (
        replace_atomically(labels_path) as labels_draft,
        replace_atomically(path) as draft,
        open(draft, "wb") as file,
    ):
        labels_draft.write_text(json.dumps(labels, default=lambda day: day.isoformat()) + "\n")
        if path.suffix.lower() == ".npy":
            # np.save reports a full disk as a short write, without the errno.
            array = np.ascontiguousarray(_convert_to_dense(matrix.values))
            npy_format.write_array_header_1_0(file, npy_format.header_data_from_array_1_0(array))
            file.write(array.data)
        else:
            mmwrite(file, matrix.values, symmetry="general")
    return labels_path


def _convert_to_dense(values: Any) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return values
    cell_count = values.shape[0] * values.shape[1]
    if cell_count > _MAX_DENSE_CELLS:
        raise InputError(
            f"As .npy, the TF-IDF matrix would take {4 * cell_count / 1e9:,.1f} GB, nearly all "
            "zeros; write .npz or .mtx instead."
        )
    return values.toarray()
