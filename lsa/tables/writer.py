"""Write a table batch by batch, in the format that the file name's suffix selects."""

import datetime
import gzip
import io
import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
lazy import xlsxwriter

from lsa.errors import InputError
from lsa.storage.atomic import replace_atomically
from lsa.tables.formulas import FORMULA_START, escape_formula
from lsa.tables.table import (
    check_not_forked,
    clear_name,
    concat_columns,
    convert_to_text,
    deduplicate_names,
)

Frames = Iterable[pl.DataFrame]

_SEPARATORS = {"": ",", ".csv": ",", ".txt": ",", ".tsv": "\t", ".tab": "\t"}
_MAX_SHEET_ROWS, _MAX_SHEET_COLUMNS, _MAX_CELL_CHARACTERS = 1_048_576, 16_384, 32_767
_SIGNED_NUMBER = r"^[-+]+$|^[-+]\p{Sc}?[0-9.,' ]+(?:[eE][-+]?[0-9]+)?%?$"  # Never a formula.
_ISO_TIMESTAMP = r"^(?:19(?:0[1-9]|[1-9]\d)|2\d{3})-\d\d-\d\d(?: \d\d:\d\d:[0-5]\d(?:\.0+)?)?$"
_LOSSLESS_NUMBER = r"^(?:0|-?[1-9][0-9]{0,10})(?:\.[0-9]{0,3}[1-9])?$"
_TERMINAL_CONTROLS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def write_table(frames: Frames, path: str | os.PathLike[str]) -> None:
    """Write frames with equal columns as one table, replacing `path` atomically.

    The suffix selects CSV, TSV (either may add .gz), xlsx, Parquet or .npy, and `-` writes CSV to
    standard output. A .npy array gets the numeric columns only. A failed write raises OSError.
    """
    check_not_forked()
    if os.fspath(path) == "-":
        for index, frame in enumerate(frames):
            text = _escape_frame(frame).write_csv(include_header=index == 0)
            if sys.stdout.isatty():
                text = pl.Series([text]).str.replace_all(_TERMINAL_CONTROLS, "\ufffd")[0]
            sys.stdout.write(text)
        return
    write_frames = _select_writer(path)
    with replace_atomically(path) as draft:
        write_frames(frames, draft)


def check_table_path(path: str | os.PathLike[str]) -> None:
    """Raise InputError if `write_table` does not support the suffix of `path`."""
    if os.fspath(path) != "-":
        _select_writer(path)


def _select_writer(path: str | os.PathLike[str]) -> Callable[[Frames, Path], None]:
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if separator := _SEPARATORS.get(suffix):
        return partial(_write_delimited, separator=separator, compress=name.endswith(".gz"))
    writers = {".parquet": _write_parquet, ".npy": _write_npy, ".xlsx": _write_xlsx}
    if Path(name).suffix not in writers:
        raise InputError(
            f"Cannot write {path}; end its name in .csv, .tsv, .xlsx, .parquet or .npy."
        )
    return writers[suffix]


def _write_delimited(frames: Frames, path: Path, separator: str, compress: bool) -> None:
    with open(path, "wb") as raw, gzip.GzipFile("", "wb", 4, raw, 0) if compress else raw as file:
        for index, frame in enumerate(frames):
            buffer = io.BytesIO()
            _escape_frame(frame).write_csv(buffer, separator=separator, include_header=index == 0)
            file.write(buffer.getbuffer())


def _escape_frame(frame: pl.DataFrame) -> pl.DataFrame:
    """Escape the names and cells that a spreadsheet would evaluate as formulas."""
    names = deduplicate_names(map(escape_formula, frame.columns))
    return concat_columns(map(pl.Series.alias, map(_escape_column, frame), names, strict=True))


def _escape_column(column: pl.Series) -> pl.Series:
    if column.dtype.is_numeric():
        return column
    text = convert_to_text(clear_name(column))
    is_formula = text.str.contains(FORMULA_START)
    if not is_formula.any():
        return text
    is_formula &= ~text.str.contains(_SIGNED_NUMBER)
    return ("'" + text).zip_with(is_formula.fill_null(False), text)


def _write_parquet(frames: Frames, path: Path) -> None:
    # polars can stream many files into one Parquet file, but cannot append to one.
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as directory:
        parts, row_group_size = [], 4096
        for index, frame in enumerate(frames):
            parts.append(Path(directory, f"{index}.arrow").absolute())
            frame.write_ipc(buffer := io.BytesIO())
            parts[-1].write_bytes(buffer.getbuffer())
            row_group_size = max(row_group_size, frame.height)
        query = pl.scan_ipc(parts, glob=False) if parts else pl.LazyFrame()
        with _DeferredErrorFile(path, "w") as file:
            query.sink_parquet(file, row_group_size=row_group_size)


def _write_npy(frames: Frames, path: Path) -> None:
    # The header holds the row count, so the rows are spooled until it is known.
    with tempfile.TemporaryFile(dir=path.parent) as spool, open(path, "wb") as file:
        shape, dtype = (0, 0), None
        for frame in frames:
            rows = np.ascontiguousarray(frame.select(pl.selectors.numeric()).to_numpy(), dtype)
            shape, dtype = (shape[0] + len(rows), rows.shape[1]), rows.dtype
            spool.write(rows.data)
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        spool.seek(0)
        shutil.copyfileobj(spool, file)


class _DeferredErrorFile(io.FileIO):
    """A file that discards writes after the first OSError and raises that error on exit.

    polars would convert the error to text, and ZipFile would fail again in its finalizer.
    """

    error: OSError | None = None

    def write(self, data: Any, /) -> int:
        remaining = memoryview(data).cast("B")
        byte_count = len(remaining)
        try:
            while remaining and self.error is None:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error.with_traceback(None)
        if remaining:
            self.seek(len(remaining), os.SEEK_CUR)
        return byte_count

    def __exit__(self, *exception: Any) -> None:
        self.close()
        if self.error is not None:
            raise self.error from None


def _write_xlsx(frames: Frames, path: Path) -> None:
    options = {"constant_memory": True, "use_zip64": True, "strings_to_urls": False}
    with (
        tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as directory,
        _DeferredErrorFile(path, "w") as file,
    ):
        book = xlsxwriter.Workbook(file, options | {"tmpdir": directory})
        sheet = book.add_worksheet()
        try:
            _fill_sheet(book, sheet, frames)
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            file.error = error.args[0]
            traceback.clear_frames(error.args[0].__traceback__)  # Finalize ZipFile while open.
        finally:
            for spool in (sheet.fh, sheet.row_data_fh):  # xlsxwriter leaks these on failure.
                with suppress(OSError):
                    spool.close()


def _fill_sheet(book: Any, sheet: Any, frames: Frames) -> None:
    date_format = book.add_format({"num_format": "yyyy-mm-dd"})
    time_format = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})

    def write_timestamp(sheet: Any, row: int, column: int, value: Any, _: None) -> Any:
        is_date = value.time() == datetime.time()
        return sheet.write_datetime(row, column, value, date_format if is_date else time_format)

    # xlsxwriter's default handler would write "=..." and "{=...}" as formulas.
    sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
    sheet.add_write_handler(datetime.datetime, write_timestamp)
    row_index = 1
    for frame in frames:
        if row_index + frame.height > _MAX_SHEET_ROWS or frame.width > _MAX_SHEET_COLUMNS:
            raise InputError(
                f"A sheet holds at most {_MAX_SHEET_ROWS:,} rows and {_MAX_SHEET_COLUMNS:,} "
                "columns; write .csv or .parquet instead."
            )
        if row_index == 1:
            sheet.write_row(0, 0, frame.columns)
        cells = concat_columns(_convert_for_sheet(column).alias(column.name) for column in frame)
        for column_index, dtype in enumerate(cells.dtypes):
            if dtype == pl.Datetime:  # A date that is wider than its column displays as ####.
                sheet.set_column(column_index, column_index, 19)
        for row in cells.iter_rows():
            sheet.write_row(row_index, 0, row)
            row_index += 1


def _convert_for_sheet(column: pl.Series) -> pl.Series:
    """Convert a column to numbers, timestamps or booleans if that is lossless, else to text."""
    cells = clear_name(column)
    if cells.dtype.is_float():
        return cells.set(~cells.is_finite().fill_null(True), None)
    text = convert_to_text(cells)
    if (text.str.len_chars() > _MAX_CELL_CHARACTERS).any():
        raise InputError(
            f'Column "{column.name}" has text of over {_MAX_CELL_CHARACTERS:,} characters, the '
            "limit of a sheet's cell; write .csv or .parquet instead."
        )
    if text.null_count() < len(text) and text.str.contains(_ISO_TIMESTAMP).all():
        padded = (text + " 00:00:00").str.head(19)
        timestamps = padded.str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False)
        return timestamps if timestamps.null_count() == text.null_count() else text
    if text.is_in(["true", "false"]).all():
        return text == "true"
    return text.cast(pl.Float64) if text.str.contains(_LOSSLESS_NUMBER).all() else text
