"""Print rows of results as an aligned table, JSON Lines or CSV."""

import csv
import json
import math
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from io import StringIO
from numbers import Number
from typing import Annotated, Any

import typer

from lsa.cli.terminal import escape_controls, escape_surrogates, format_single_line, style_text
from lsa.tables.formulas import escape_formula

type Row = Mapping[str, Any]


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


FormatOption = Annotated[
    Format, typer.Option("--format", help="json is one object a line.", case_sensitive=False)
]


def print_rows(rows: Iterable[Row], format: str, columns: Sequence[str] | None = None) -> None:
    """Print `rows` in `format`. `columns` selects the table's columns; JSON and CSV have all."""
    if format == Format.table:
        _print_table(list(rows), columns)
        return
    for row_index, row in enumerate(rows):
        if format == Format.csv and row_index == 0:
            print(format_csv_line(row))
        print(format_csv_line(row.values()) if format == Format.csv else format_json_line(row))


def print_json(row: Row) -> None:
    print(format_json_line(row))


def format_json_line(row: Row) -> str:
    line = json.dumps(_convert_to_json(row), ensure_ascii=False, allow_nan=False)
    if escape_controls(line) == line:
        return line
    # The encoder escapes non-ASCII control characters only with ensure_ascii=True.
    return json.dumps(json.loads(line)).replace("\x7f", r"\u007f")


def format_csv_line(values: Iterable[Any]) -> str:
    buffer = StringIO()
    csv.writer(buffer, lineterminator="\n").writerow(map(_format_csv_cell, values))
    return buffer.getvalue()[:-1]


def format_count(count: int, noun: str) -> str:
    """Return a count and its pluralized noun, such as "1,200 documents"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _convert_to_json(value: Any) -> Any:
    """Convert arrays to lists and non-finite floats to None, and escape surrogates."""
    if isinstance(value, str):
        return escape_surrogates(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {_convert_to_json(key): _convert_to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_convert_to_json(item) for item in value]
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return _convert_to_json(value.tolist()) if hasattr(value, "tolist") else value


def _format_csv_cell(value: Any) -> Any:
    if isinstance(value, list | tuple):
        value = "; ".join(map(str, value))
    return escape_formula(escape_controls(value)) if isinstance(value, str) else value


def _print_table(rows: list[Row], columns: Sequence[str] | None) -> None:
    if not rows:
        return
    names = list(columns or rows[0])
    is_numeric = [isinstance(rows[0][name], Number) for name in names]
    lines = [[format_single_line(name) for name in names]]
    lines += [[_format_table_cell(row[name]) for name in names] for row in rows]
    widths = [max(map(_measure_width, column)) for column in zip(*lines, strict=True)]
    for line_index, cells in enumerate(lines):
        padded_cells = map(_pad_cell, cells, widths, is_numeric, strict=True)
        line = _truncate_line("  ".join(padded_cells).rstrip())
        print(line if line_index else style_text(line, "1"))


def _format_table_cell(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_table_cell, value))
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e7 else f"{value:.2e}"
    return "" if value is None else format_single_line(str(value))


def _pad_cell(cell: str, width: int, align_right: bool) -> str:
    padding = " " * (width - _measure_width(cell))
    return padding + cell if align_right else cell + padding


def _measure_width(text: str) -> int:
    """Count terminal columns: two for a wide character and none for a combining mark."""
    if text.isascii():
        return len(text)
    wide_count = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide_count - sum(unicodedata.category(char) == "Mn" for char in text)


def _truncate_line(line: str) -> str:
    """Truncate `line` to the terminal width. Output to a pipe is not truncated."""
    if not sys.stdout.isatty():
        return line
    max_width = shutil.get_terminal_size().columns
    if _measure_width(line) <= max_width:
        return line
    line = line[:max_width]
    while _measure_width(line) >= max_width:
        line = line[:-1]
    return line + "…"
