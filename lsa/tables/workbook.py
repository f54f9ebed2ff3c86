"""Sheets of xlsx, xls, xlsb and ods workbooks."""

import datetime
import io
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import polars as pl
import python_calamine as calamine

from lsa.errors import InputError, NotFoundError
from lsa.tables.header_detection import detect_layout, read_head
from lsa.tables.table import (
    Batch,
    ScanOptions,
    Table,
    concat_columns,
    get_batch_row_count,
    make_column_names,
    normalize_name,
)

_ODS_NAMESPACE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class _VerticalMerge(NamedTuple):
    """A cell merged over several rows. Indices are 0-based, and `last_row` is inclusive."""

    column: int
    first_row: int
    last_row: int


def open_workbook(path: Path, label: str, sheet: str | int | None, header_row: int | None) -> Table:
    """Open the sheet given by name or 1-based index, or else the first that holds a table."""
    try:
        with open(path, "rb") as file, calamine.load_workbook(file) as book:
            if sheet is None:
                grid = _find_table(book, label)
            else:
                grid = _load_sheet(book, resolve_sheet(book.sheet_names, sheet, label))
            other_sheets = [
                name for name in book.sheet_names if name != grid.name and sheet is None
            ]
    except calamine.PasswordError as error:
        raise InputError(f"{label} is encrypted; save a copy without a password.") from error
    except calamine.CalamineError as error:
        cause = str(error).rstrip(".")
        raise InputError(f"{label} is damaged, or is not a workbook: {cause}.") from error
    read_rows = partial(_read_rows, grid, _list_merges(path, grid))
    shape = grid.height, grid.width
    return create_sheet_table(label, grid.name, other_sheets, read_rows, shape, header_row)


def create_sheet_table(
    label: str,
    sheet: str,
    other_sheets: list[str],
    read_rows: Callable[[], Iterator[tuple[int, list[Any]]]],
    shape: tuple[int, int],
    header_row: int | None,
) -> Table:
    """Detect the header of a grid. `read_rows` yields (row number, cells) of its non-empty rows."""
    text_rows = ((line, list(map(_format_cell, row))) for line, row in read_rows())
    layout = detect_layout(read_head(text_rows, header_row), label, header_row)
    names = make_column_names(layout.header, shape[1])
    if other_sheets:
        layout.notes.append(f"Other sheets, which `sheet` selects: {', '.join(other_sheets)}.")

    def scan_sheet(options: ScanOptions) -> Iterator[Batch]:
        rows = (row for row in read_rows() if row[0] >= layout.body[0][0])
        while chunk := list(islice(rows, get_batch_row_count(4 * len(names)))):
            columns = zip(names, zip(*(row for _, row in chunk), strict=True), strict=True)
            frame = concat_columns(
                _convert_to_series(name, cells, name in options.types) for name, cells in columns
            )
            yield Batch(frame, np.array([line for line, _ in chunk]))

    sample, has_header = [cells for _, cells in layout.body], bool(layout.header)
    return Table(
        label,
        names,
        scan_sheet,
        shape[0],
        sample,
        has_header,
        None,
        sheet,
        layout.notes,
        layout.header_line,
    )


def resolve_sheet(names: list[str], sheet: str | int, label: str) -> str:
    """Return the one of `names` that `sheet` gives by name or 1-based index."""
    by_key = {str(index): name for index, name in enumerate(names, 1)}
    if isinstance(sheet, str):
        by_key |= {normalize_name(name): name for name in names}
    if (name := by_key.get(normalize_name(str(sheet)))) is None:
        raise NotFoundError(f'No sheet "{sheet}" in {label}; it has {", ".join(names)}.')
    return name


def _find_table(book: calamine.CalamineWorkbook, label: str) -> calamine.CalamineSheet:
    """Return the first visible sheet of at least 2 columns and 4 rows, or else the largest."""
    largest = None
    for metadata in book.sheets_metadata:
        if metadata.visible == calamine.SheetVisibleEnum.Visible:
            sheet = _load_sheet(book, metadata.name)
            if sheet.width > 1 and sheet.height > 3:
                return sheet
            if largest is None or sheet.height * sheet.width > largest.height * largest.width:
                largest = sheet
    if largest is None:
        raise InputError(f"{label} has no visible sheet; name one with `sheet`.")
    return largest


def _load_sheet(book: calamine.CalamineWorkbook, name: str) -> calamine.CalamineSheet:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _list_merges(path: Path, sheet: calamine.CalamineSheet) -> list[_VerticalMerge]:
    try:
        ranges = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        return list(_read_ods_merges(path, sheet.name))
    return [
        _VerticalMerge(left, top, bottom) for (top, left), (bottom, _) in ranges if bottom > top
    ]


def _read_ods_merges(path: Path, sheet_name: str) -> Iterator[_VerticalMerge]:
    """Parse the merged cells of an ods sheet, which calamine does not report."""

    def get_count(element: ElementTree.Element, attribute: str) -> int:
        return int(element.get(f"{_ODS_NAMESPACE}number-{attribute}", 1))

    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    if b"number-rows-spanned" not in content:
        return
    is_selected, row = False, 0
    for event, element in ElementTree.iterparse(io.BytesIO(content), ("start", "end")):
        if event == "start" and element.tag == f"{_ODS_NAMESPACE}table":
            is_selected, row = element.get(f"{_ODS_NAMESPACE}name") == sheet_name, 0
        elif event == "end" and element.tag == f"{_ODS_NAMESPACE}table-row":
            column = 0
            for cell in element if is_selected else ():
                if (row_span := get_count(cell, "rows-spanned")) > 1:
                    yield _VerticalMerge(column, row, row + row_span - 1)
                column += get_count(cell, "columns-repeated")
            row += get_count(element, "rows-repeated")
            element.clear()


def _read_rows(
    sheet: calamine.CalamineSheet, merges: list[_VerticalMerge]
) -> Iterator[tuple[int, list[Any]]]:
    """Yield each non-empty row with its 1-based index. Merged cells repeat in each row."""
    if sheet.start is None:
        return
    merges_by_row: dict[int, list[tuple[int, int]]] = {}
    for column, first_row, last_row in merges:
        if 0 <= column - sheet.start[1] < sheet.width:
            merges_by_row.setdefault(first_row, []).append((column - sheet.start[1], last_row))
    active: list[tuple[int, int, Any]] = []
    for index, row in enumerate(sheet.iter_rows()):
        cells = row[-sheet.width :]
        active = [merge for merge in active if merge[1] >= index]
        active += [(column, last, cells[column]) for column, last in merges_by_row.get(index, ())]
        if any(not isinstance(cell, str) or cell.strip() for cell in cells):
            for column, _, value in active:
                cells[column] = value
            yield index + 1, cells


def _convert_to_series(name: str, cells: Sequence[Any], is_numeric: bool) -> pl.Series:
    if is_numeric and all(type(cell) in (float, int) or cell == "" for cell in cells):
        return pl.Series(name, [None if cell == "" else float(cell) for cell in cells], pl.Float64)
    return pl.Series(name, [_format_cell(cell) or None for cell in cells], pl.String)


def _format_cell(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e21:
        return str(int(cell))
    if isinstance(cell, datetime.timedelta):
        return str(cell.total_seconds() / 86400)  # In days, as the sheet stores it.
    return str(cell)
