"""HTML tables and Excel 2003 XML workbooks, which web applications export under the name .xls."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

lazy from selectolax.lexbor import LexborHTMLParser

from lsa.errors import InputError
from lsa.streams.decoding import decode_text
from lsa.tables.table import Row, Table, is_blank
from lsa.tables.workbook import create_sheet_table, resolve_sheet

_SPREADSHEET_NAMESPACE = "{urn:schemas-microsoft-com:office:spreadsheet}"
_MAX_COLUMNS = 16_384
_MAX_SPANNED_CELLS = 20_000_000  # Bounds the expansion of a small file with large spans.


class _Cell(NamedTuple):
    text: str
    column_span: int
    row_span: int
    column: int = 0  # 1-based; 0 means the next free column.


def open_markup(
    path: Path, label: str, sheet: str | int | None, header_row: int | None, encoding: str | None
) -> Table:
    """Open the table or worksheet given by name or 1-based index, or else the largest."""
    text = decode_text(path.read_bytes(), encoding=encoding)
    is_workbook = re.search(r"<(?:\w+:)?Workbook[\s>]", text[:4000]) and "<html" not in text[:4000]
    sheets = dict(_parse_workbook(text, label) if is_workbook else _parse_html(text))
    if not sheets:
        raise InputError(f"{label} is HTML or XML that contains no table.")
    if sheet is None:
        name = max(sheets, key=lambda name: sum(len(cells) for _, cells in sheets[name]))
    else:
        name = resolve_sheet(list(sheets), sheet, label)
    rows = list(_expand_spans(sheets[name], label))
    width = max((len(cells) for _, cells in rows), default=0)

    def read_rows() -> Iterator[Row]:
        return ((line, cells + [""] * (width - len(cells))) for line, cells in rows)

    others = [other for other in sheets if other != name and sheet is None]
    return create_sheet_table(label, name, others, read_rows, (len(rows), width), header_row)


def _parse_html(text: str) -> Iterator[tuple[str, list[tuple[int, list[_Cell]]]]]:
    def parse_cell(node: Any) -> _Cell:
        spans = (_parse_count(node.attributes.get(key), 1) for key in ("colspan", "rowspan"))
        return _Cell(" ".join(node.text().split()), *spans)

    document = LexborHTMLParser(text)
    document.strip_tags(["script", "style"])
    for line_break in document.css("br"):
        line_break.replace_with(" ")
    for index, table in enumerate(document.css("table"), 1):
        rows = (row for section in table.iter() for row in section.iter() if row.tag == "tr")
        cells = ([parse_cell(c) for c in row.iter() if c.tag in ("td", "th")] for row in rows)
        yield str(index), list(enumerate(cells, 1))


def _parse_workbook(text: str, label: str) -> Iterator[tuple[str, list[tuple[int, list[_Cell]]]]]:
    def get_count(element: ElementTree.Element, attribute: str) -> int:
        return _parse_count(element.get(_SPREADSHEET_NAMESPACE + attribute), 0)

    def parse_cell(cell: ElementTree.Element) -> _Cell:
        data = cell.find("{*}Data")
        value = "" if data is None else "".join(data.itertext())
        spans = get_count(cell, "MergeAcross") + 1, get_count(cell, "MergeDown") + 1
        return _Cell(value.removesuffix("T00:00:00.000"), *spans, get_count(cell, "Index"))

    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise InputError(f"{label} is a damaged XML workbook: {error}.") from error
    for index, worksheet in enumerate(root.iterfind("{*}Worksheet"), 1):
        rows, line = [], 0
        for row in worksheet.iterfind("{*}Table/{*}Row"):
            line = max(get_count(row, "Index"), line + 1)
            rows.append((line, list(map(parse_cell, row.iterfind("{*}Cell")))))
        yield worksheet.get(_SPREADSHEET_NAMESPACE + "Name", str(index)), rows


def _parse_count(text: str | None, minimum: int) -> int:
    return max(int(text), minimum) if text and text.isdecimal() and len(text) < 9 else minimum


def _expand_spans(rows: Iterable[tuple[int, list[_Cell]]], label: str) -> Iterator[Row]:
    """Yield the non-empty rows. A merged cell's text fills the first column of each of its rows."""
    merged: dict[int, tuple[int, str]] = {}  # Column index -> last line, and text.
    cell_count = 0
    for line, cells in rows:
        merged = {column: value for column, value in merged.items() if value[0] >= line}
        texts, column = {index: text for index, (_, text) in merged.items()}, 0
        for cell in cells:
            column = max(column, cell.column - 1)
            while column in texts:
                column += 1
            cell_count += cell.column_span - 1
            if column + cell.column_span > _MAX_COLUMNS or cell_count > _MAX_SPANNED_CELLS:
                raise InputError(f"Row {line} of {label} spans more cells than a sheet can hold.")
            for offset in range(cell.column_span):
                texts[column + offset] = "" if offset else cell.text
                if cell.row_span > 1:
                    merged[column + offset] = line + cell.row_span - 1, texts[column + offset]
        if not is_blank(cell.text for cell in cells):
            width = max(index for index, text in texts.items() if text) + 1
            yield line, [texts.get(index, "") for index in range(width)]
