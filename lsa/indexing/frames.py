"""Convert a pandas or polars frame or Series to documents, importing neither library."""

from collections.abc import Iterator, Sequence
from typing import Any

from lsa.corpus.document import Document
from lsa.errors import InputError, format_names
lazy from lsa.corpus.document import convert_fields
lazy from lsa.corpus.field_selection import SAMPLE_RECORD_COUNT, flatten_value, select_fields
lazy from lsa.corpus.sources import ReadOptions

_BATCH_ROWS = 5000


def is_frame(value: object) -> bool:
    """Return whether `value` is a pandas or polars DataFrame, LazyFrame or Series."""
    names = {(each.__module__.partition(".")[0], each.__name__) for each in type(value).__mro__}
    return any(
        library in ("pandas", "polars") and name in ("DataFrame", "LazyFrame", "Series")
        for library, name in names
    )


def read_frame(
    frame: Any,
    text_column: str | Sequence[str] | None = None,
    id_column: str | None = None,
    *,
    first_id: int | None = 0,
) -> Iterator[Document]:
    """Yield one document for each row, in order. Other columns become its metadata.

    Columns are chosen as for a CSV file. Without an id column, the ids are the labels of a pandas
    index other than the default one, or else the row numbers from `first_id`; if that is None,
    rows without ids are an error. A missing text is an empty one.
    """
    is_pandas = hasattr(frame, "iloc")
    if not is_pandas and hasattr(frame, "collect"):
        frame = frame.collect()
    if len(frame.shape) == 1:
        frame, text_column = frame.to_frame("text"), "text"
    if is_pandas and id_column is not None and id_column in frame.index.names:
        frame = frame if id_column in frame.columns else frame.reset_index(id_column)
    names = list(map(str, frame.columns))
    if repeated := {name for name in names if names.count(name) > 1}:
        raise InputError(f"The frame has several columns named {format_names(sorted(repeated))}.")
    if not len(frame):
        return
    options: dict[str, Any] = {"text_column": text_column, "id_column": id_column}
    sample = _read_rows(frame, names, 0, SAMPLE_RECORD_COUNT)
    id_field, title_field, text_fields = select_fields(sample, ReadOptions(**options), "the frame")
    other_names = [name for name in names if name not in (id_field, title_field, *text_fields)]
    has_labels = is_pandas and not _has_default_index(frame)
    if first_id is None and id_field is None and not has_labels:
        raise InputError("The rows need ids; name their column with `id_column`.")
    for start in range(0, len(frame), _BATCH_ROWS):
        rows = _read_rows(frame, names, start, start + _BATCH_ROWS)
        if id_field:
            labels = [row[id_field] for row in rows]
        elif has_labels:
            labels = frame.index[start : start + _BATCH_ROWS].tolist()
        else:
            labels = [(first_id or 0) + start + offset for offset in range(len(rows))]
        for number, (label, row) in enumerate(zip(labels, rows, strict=True), start + 1):
            id = "/".join(map(flatten_value, label if isinstance(label, tuple) else [label]))
            if not id:
                raise InputError(f"Row {number:,} of the frame has no id.")
            text = flatten_value([row[name] for name in text_fields])
            title = flatten_value(row.get(title_field)) if title_field else ""
            fields = convert_fields({name: row[name] for name in other_names})
            yield Document(id, text, title, metadata=fields)


def _has_default_index(frame: Any) -> bool:
    index = frame.index
    return type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)


def _read_rows(frame: Any, names: list[str], start: int, stop: int) -> list[dict[str, Any]]:
    """Return rows as dicts of Python values, with None for every kind of missing value."""
    if not hasattr(frame, "iloc"):
        return list(frame[start:stop].to_dicts())
    batch = frame.iloc[start:stop]
    rows = batch.astype(object).where(batch.notna(), None).to_numpy().tolist()
    return [
        {
            name: cell.tolist() if hasattr(cell, "tolist") else cell
            for name, cell in zip(names, row, strict=True)
        }
        for row in rows
    ]
