"""Tables over arrays and data frames, memory-mapped .npy files, and transposed tables."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lsa.errors import InputError
from lsa.tables.parquet import decode_extension
from lsa.tables.table import (
    Batch,
    ScanOptions,
    Table,
    check_not_forked,
    clear_name,
    concat_columns,
    convert_to_text,
    get_batch_row_count,
    make_column_names,
)


def open_npy(path: Path, label: str) -> Table:
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except ValueError as error:
        raise InputError(f"{label} is damaged, or holds Python objects: {error}") from error
    return _open_array(array, label)


def open_data(data: Any) -> Table:
    """Open a pandas or polars data frame, an Arrow table or a NumPy array."""
    check_not_forked()
    if isinstance(data, np.ndarray):
        return _open_array(np.asarray(data), "the array")
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return _open_pandas(data)
    if isinstance(data, pl.LazyFrame):
        data = data.collect()
    if not hasattr(data, "__arrow_c_stream__") or hasattr(data, "iloc"):
        raise InputError(
            f"`table` must be a path, a data frame or an array, not a {type(data).__name__}."
        )
    frame = data if isinstance(data, pl.DataFrame) else pl.DataFrame(data)
    return _open_columns(list(map(decode_extension, frame)), frame.columns, "the data frame")


def transpose_table(table: Table) -> Table:
    """Load `table` and swap rows and columns. A first column of labels becomes the header."""
    frames = [batch.frame for batch in table.read_batches()]
    if not frames:
        raise InputError(f"{table.label} has no rows.")
    columns, names = list(map(clear_name, pl.concat(frames))), table.names
    labels = convert_to_text(columns[0]).str.strip_chars()
    numbers = labels.cast(pl.Float64, strict=False)
    is_sorted = numbers.is_sorted() or numbers.is_sorted(descending=True)
    is_axis = table.has_header and is_sorted and numbers.is_unique().all()  # Such as wavelengths.
    has_labels = len(columns) > 1 and (is_axis or numbers.null_count() > labels.null_count())
    columns = columns[has_labels:]
    is_numeric = all(column.dtype.is_numeric() for column in columns)
    cells = pl.concat(c.cast(pl.Float64) if is_numeric else convert_to_text(c) for c in columns)
    indices = np.arange(len(cells)).reshape(len(columns), -1).T
    new_columns = [cells.gather(row) for row in indices]
    header = labels.fill_null("").to_list() if has_labels else [""] * len(new_columns)
    hints = {}
    if table.has_header:
        new_columns.insert(0, pl.Series(names[has_labels:]))
        header.insert(0, "name")
        hints = {"name": "carry"}
    transposed = _open_columns(new_columns, header, f"{table.label} (transposed)")
    return replace(
        transposed,
        has_header=has_labels or table.has_header,
        delimiter=table.delimiter,
        sheet=table.sheet,
        role_hints=hints,
    )


def _open_columns(columns: list[pl.Series], header: list[str], label: str) -> Table:
    names = make_column_names(header, len(columns))
    frame = concat_columns(map(pl.Series.alias, columns, names, strict=True))

    def scan_frame(options: ScanOptions) -> Iterator[Batch]:
        batch_size = get_batch_row_count(len(names))
        for start in range(0, frame.height, batch_size):
            rows = frame.slice(start, batch_size)
            yield Batch(rows, np.arange(start, start + rows.height) + 1)

    return Table(label, names, scan_frame, frame.height)


def _open_pandas(frame: Any) -> Table:
    """Convert without pyarrow. An index other than 0, 1, 2... becomes the first columns."""
    index_columns = [
        ("index" if name is None else name, frame.index.get_level_values(level).to_series())
        for level, name in enumerate(frame.index.names)
    ]
    if frame.index.names == [None] and np.array_equal(frame.index, np.arange(len(frame))):
        index_columns = []
    header, columns = [], []
    for name, column in (*index_columns, *frame.items()):
        header.append(" ".join(map(str, name)) if isinstance(name, tuple) else str(name))
        columns.append(column)
    table = _open_columns(list(map(_convert_pandas_column, columns)), header, "the data frame")
    hints, ordered_levels = dict.fromkeys(table.names[: len(index_columns)], "carry"), {}
    for name, column in list(zip(table.names, columns, strict=True))[len(index_columns) :]:
        if column.dtype.name == "category" and column.dtype.ordered:
            ordered_levels[name] = [str(level) for level in column.dtype.categories]
        elif column.dtype.name == "category" and column.dtype.categories.dtype.kind in "iuf":
            hints[name] = "category"
    return replace(table, role_hints=hints, ordered_levels=ordered_levels)


def _convert_pandas_column(column: Any) -> pl.Series:
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufM":
        return _convert_to_series("", column.to_numpy())
    if column.dtype.kind == "m":
        return pl.Series(column.dt.total_seconds().to_numpy() / 86_400)  # In days, as in a sheet.
    cells = column.to_numpy(object, na_value=None) if column.hasnans else column.astype(object)
    if column.dtype.kind in "iuf":
        return pl.Series(list(cells), dtype=pl.Float64 if column.dtype.kind == "f" else pl.Int64)
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def _open_array(array: np.ndarray, label: str) -> Table:
    fields = array.dtype.names or ()
    kinds = {array.dtype[field].kind for field in fields} or {array.dtype.kind}
    if array.ndim not in ((1,) if fields else (1, 2)) or not kinds <= set("biufUSM"):
        raise InputError(
            f"{label} holds {array.dtype} values of shape {array.shape}; "
            "a table is real numbers in rows and columns."
        )
    if array.ndim == 1 and not fields:
        array = array[:, None]
    names = make_column_names(fields, len(fields) or array.shape[1])
    batch_size = get_batch_row_count(len(names))

    def scan_array(options: ScanOptions) -> Iterator[Batch]:
        for start in range(0, len(array), batch_size):
            rows = array[start : start + batch_size]
            columns = [rows[field] for field in fields] or list(np.ascontiguousarray(rows.T))
            frame = concat_columns(map(_convert_to_series, names, columns, strict=True))
            yield Batch(frame, np.arange(start, start + len(rows)) + 1)

    return Table(label, names, scan_array, len(array), has_header=bool(fields))


def _convert_to_series(name: str, values: np.ndarray) -> pl.Series:
    if values.dtype.kind == "f" and values.dtype.itemsize not in (4, 8):
        return pl.Series(name, values.astype(np.float64))
    if values.dtype.kind == "M" and values.dtype != "M8[D]":  # polars lacks most time units.
        return pl.Series(name, values.astype("M8[us]"))
    return pl.Series(name, np.ascontiguousarray(values, values.dtype.newbyteorder("=")))
