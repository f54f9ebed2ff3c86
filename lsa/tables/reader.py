"""Open a table of any supported format, detected from its content and not from its name."""

import os
import re
import shutil
import sys
import tempfile
import weakref
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from lsa.errors import InputError
from lsa.tables.delimited import open_delimited
from lsa.tables.in_memory import open_npy, transpose_table
from lsa.tables.parquet import open_parquet
from lsa.tables.table import Table, check_not_forked, concat_columns, convert_to_text
lazy from lsa.tables.markup import open_markup
lazy from lsa.tables.workbook import open_workbook

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MARKUP_START = re.compile(
    rb"[\x80-\xff]{0,3}\s*<(?:\?xml|!doctype|!--|(?:html|head|meta|style|body|div|table|h[1-6]"
    rb"|(?:\w+:)?workbook)[\s>])",
    re.IGNORECASE,
)


def open_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    transpose: bool = False,
) -> Table:
    """Open a CSV or TSV file (gzipped or not), a workbook, an HTML table, Parquet or .npy.

    `-` is standard input. `header_row` is the 1-based row of column names, or 0 for none. By
    default it is detected, as is the `encoding` of a text file.
    """
    label = os.fspath(path)
    options: dict[str, Any] = {"sheet": sheet, "header_row": header_row, "encoding": encoding}
    options["transpose"] = transpose
    if label == "-":
        return open_stream(sys.stdin.buffer, "standard input", **options)
    if os.path.isdir(path):
        raise InputError(f"{label} is a directory; give a table file.")
    if not os.path.exists(path):
        raise InputError(f"There is no file {label}.")
    if os.path.isfile(path):
        return _open_file(Path(path), label, **options)
    with open(path, "rb") as pipe:
        return open_stream(pipe, label, **options)


def open_stream(stream: BinaryIO, label: str, **options: Any) -> Table:
    """Open a table through a temporary copy of `stream`. `options` are those of `open_table`."""
    directory = tempfile.TemporaryDirectory()
    path = Path(directory.name, "table")
    with open(path, "wb") as file:
        shutil.copyfileobj(stream, file)
    table = _open_file(path, label, **options)
    weakref.finalize(table, directory.cleanup)
    return table


def read_text_rows(
    path: str | os.PathLike[str], *, sheet: str | int | None = None
) -> Iterator[pl.DataFrame]:
    """Yield a table in batches of bounded size, every column as text; empty cells are null."""
    table = open_table(path, sheet=sheet)
    for batch in table.read_batches():
        yield concat_columns(map(convert_to_text, batch.frame.iter_columns()))


def estimate_resident_bytes(path: str | os.PathLike[str]) -> int:
    """Estimate the memory that an open table occupies. Only workbooks are loaded whole."""
    if not os.path.isfile(path):
        return 0
    with open(path, "rb") as file:
        if not file.read(4).startswith(_WORKBOOK_SIGNATURES):
            return 0
    try:
        with zipfile.ZipFile(path) as archive:
            return 3 * sum(member.file_size for member in archive.infolist())
    except zipfile.BadZipFile:
        return 10 * os.path.getsize(path)


def _open_file(path: Path, label: str, transpose: bool = False, **options: Any) -> Table:
    table = _open_by_content(path, label, **options)
    if not transpose:
        return table
    if table.header_line:  # Rows of text below the header are columns, not units to skip.
        options["header_row"] = table.header_line
        table = _open_by_content(path, label, **options)
    return transpose_table(table)


def _open_by_content(
    path: Path,
    label: str,
    sheet: str | int | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
) -> Table:
    check_not_forked()
    with open(path, "rb") as file:
        prefix = file.read(1024)
    if prefix.startswith(_WORKBOOK_SIGNATURES):
        return open_workbook(path, label, sheet, header_row)
    if _MARKUP_START.match(prefix.replace(b"\0", b"")):  # UTF-16 has NUL bytes.
        return open_markup(path, label, sheet, header_row, encoding)
    if sheet is not None:
        raise InputError(f'{label} is not a workbook, so it has no sheet "{sheet}".')
    # A CSV file's first column may be called PAR1.
    if prefix.startswith(b"PAR1") and not prefix[4:5].isalnum() and prefix[4:5] not in b",;\t_ ":
        return open_parquet(path, label)
    if prefix.startswith(b"\x93NUMPY"):
        return open_npy(path, label)
    return open_delimited(path, label, header_row, encoding)
