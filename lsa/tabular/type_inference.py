"""Decide from names and first rows which columns are certainly numeric, and which to profile."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, compress, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from lsa.errors import InputError
from lsa.tables.cell_parsing import parse_numbers
from lsa.tables.cell_types import (
    NUMERIC_MISSING_MARKERS,
    CellType,
    classify_cell,
    parse_plain_number,
)
from lsa.tables.table import ColumnTypes, Table, convert_to_text
from lsa.tabular.role_inference import NameHint, classify_name, is_compact_date

_SAMPLE_ROWS = 50
_CODE = re.compile(r"0\d+|\d{16,}")
_UNAMBIGUOUS_POINT = re.compile(r"-?(?:0|\d{4,})\.\d+|-?\d*\.(?:\d\d?|\d{4,})(?:[eE][-+]?\d+)?")


class TypeHints(NamedTuple):
    types: ColumnTypes  # Columns that the reader may parse as numbers.
    tracked: set[str]  # Columns whose distinct values are counted, as they may not be measurements.
    date_columns: set[str]


def infer_type_hints(table: Table, text_columns: Collection[str]) -> TypeHints:
    """Examine the first rows. `text_columns` are tracked regardless of their values."""
    plain: dict[str, list[str]] = {}
    formatted: dict[str, list[str]] = {}
    tracked, date_columns = set(text_columns), set()
    has_point = has_comma = False
    for name, column in zip(table.names, _read_sample_columns(table), strict=True):
        cells = [cell for cell in column if cell.lower() not in NUMERIC_MISSING_MARKERS]
        values = [value for value in map(parse_plain_number, cells) if value is not None]
        is_plain = len(values) == len(cells)
        types = [CellType.number] * len(cells) if is_plain else list(map(classify_cell, cells))
        if 2 * types.count(CellType.date) > len(cells):
            date_columns.add(name)
        is_numeric = types.count(CellType.number) == len(cells) > 0
        if not is_numeric or _may_be_label(classify_name(table, name), cells, values):
            tracked.add(name)
            continue
        has_point = has_point or any(map(_UNAMBIGUOUS_POINT.fullmatch, cells))
        has_comma = has_comma or "," in "".join(cells)
        if name not in tracked:
            (plain if is_plain else formatted)[name] = cells
    tracked |= _find_unparseable(formatted)
    if table.delimiter is None or (has_point and not has_comma):
        return TypeHints(dict.fromkeys(plain, pl.Float64), tracked, date_columns)
    # "1.234" may be a grouped integer here. Parsing it as Int64 fails, so it arrives as text.
    integers = (name for name in plain if all(cell.lstrip("-").isdigit() for cell in plain[name]))
    return TypeHints(dict.fromkeys(integers, pl.Int64), tracked, date_columns)


def _read_sample_columns(table: Table) -> list[list[str]]:
    if table.sample:
        columns = zip(*table.sample[:_SAMPLE_ROWS], strict=True)
        return [list(map(str.strip, cells)) for cells in columns]
    batch = next(table.read_batches(), None)
    if batch is None:
        raise InputError(f"{table.label} has no rows.")
    texts = map(convert_to_text, batch.frame.head(_SAMPLE_ROWS).iter_columns())
    return [[(cell or "").strip() for cell in column] for column in texts]


def _find_unparseable(columns: Mapping[str, list[str]]) -> set[str]:
    """Return the columns with a cell that only resembles a number, such as 1.0.2."""
    if not columns:
        return set()
    names = [name for name, cells in columns.items() for _ in cells]
    primary, alternate, _ = parse_numbers(pl.Series(list(chain.from_iterable(columns.values()))))
    return set(compress(names, np.isnan(primary) & np.isnan(alternate)))


def _may_be_label(hint: NameHint | None, cells: Sequence[str], values: Sequence[float]) -> bool:
    """Return whether a numeric column's sample could be identifiers, row numbers or dates."""
    if len(values) < len(cells) or not all(map(float.is_integer, values)):
        return hint is NameHint.date
    is_consecutive = all(b - a == 1 for a, b in pairwise(values))
    has_codes = any(map(_CODE.fullmatch, cells)) or all(map(is_compact_date, values))
    return is_consecutive or has_codes or hint is not None
