"""The format-independent `Table`, and helpers for column names and polars columns."""

import os
import re
import unicodedata
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from lsa.errors import LsaError, NotFoundError, format_suggestion
from lsa.streams.decoding import decode_text

# Batch sizes do not depend on the memory budget, so floating-point sums are reproducible.
BATCH_BYTES = 4_000_000
BATCH_CELLS = 500_000

ColumnTypes = Mapping[str, type[pl.DataType]]
Row = tuple[int, list[str]]  # The line number on which a row starts, and its cells.

_polars_process_ids: set[int] = set()


class Batch(NamedTuple):
    frame: pl.DataFrame
    lines: np.ndarray  # Each row's 1-based line or row number in the file.


class ScanOptions(NamedTuple):
    """Performance hints for one pass over a table. They never change the batch boundaries."""

    # Columns to parse as numbers. They fall back to text in a batch that has other cells.
    types: ColumnTypes
    jobs: int
    available_bytes: int


@dataclass(frozen=True)
class Table:
    """An open table that can be scanned repeatedly."""

    label: str  # The table's name in messages.
    names: list[str]
    scan: Callable[[ScanOptions], Iterator[Batch]]
    row_count: int  # For a text file, an estimate from its size.
    sample: Sequence[Sequence[str]] = ()  # The first rows, if the format is untyped.
    has_header: bool = True
    delimiter: str | None = None
    sheet: str | None = None
    notes: list[str] = field(default_factory=list)
    header_line: int | None = None  # 0 for no header; None if the format has no header row.
    role_hints: Mapping[str, str] = field(default_factory=dict)  # Column -> "carry" or "category".
    ordered_levels: Mapping[str, list[str]] = field(default_factory=dict)

    def read_batches(
        self, types: ColumnTypes | None = None, jobs: int = 1, available_bytes: int = 0
    ) -> Iterator[Batch]:
        """Yield the non-empty rows, as text or in the file's types. See `ScanOptions`."""
        return self.scan(ScanOptions(types or {}, jobs, available_bytes))

    def format_location(self, line: int) -> str:
        return f"{'line' if self.delimiter else 'row'} {line} of {self.label}"

    def match_column(self, name: str) -> str | None:
        """Return the column called `name`, else the only one that differs in case or spacing."""
        candidates = self._names_by_key.get(_make_match_key(name), [])
        if name in candidates:
            return name
        closest = [other for other in candidates if normalize_name(other) == normalize_name(name)]
        candidates = closest or candidates
        return candidates[0] if len(candidates) == 1 else None

    def resolve_column(self, column: str | int) -> str:
        """Return the name of a column given by name or 1-based index, or raise NotFoundError."""
        text = str(column)
        if isinstance(column, str) and (name := self.match_column(text)) is not None:
            return name
        if text.isdecimal() and 1 <= int(text) <= len(self.names):
            return self.names[int(text) - 1]
        if text.isdecimal() or not self.has_header:
            hint = f"; columns are numbered 1 to {len(self.names)}."
        else:
            hint = format_suggestion(text, self.names)
        raise NotFoundError(f'No column "{text}" in {self.label}{hint}')

    def resolve_columns(self, selector: str | int) -> list[str]:
        """Expand a name, an index, a range (`a:d`, `2-5`), a glob or a list with commas.

        A column's exact name takes precedence over the other interpretations.
        """
        if not isinstance(selector, str) or self.match_column(selector) is not None:
            return [self.resolve_column(selector)]
        if "," in selector:
            parts = filter(None, map(str.strip, selector.split(",")))
            return [name for part in parts for name in self.resolve_columns(part)]
        if any(char in selector for char in "*?["):
            pattern = normalize_name(selector)
            if names := [name for name in self.names if fnmatchcase(normalize_name(name), pattern)]:
                return names
            raise NotFoundError(f'No column of {self.label} matches "{selector}".')
        if match := re.fullmatch(r"(\d+)-(\d+)", selector) or re.fullmatch("(.*):(.*)", selector):
            first, last = match[1].strip() or 1, match[2].strip() or len(self.names)
            start, end = sorted(self.names.index(self.resolve_column(key)) for key in (first, last))
            return self.names[start : end + 1]
        return [self.resolve_column(selector)]

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self.names:
            groups.setdefault(_make_match_key(name), []).append(name)
        return groups


def check_not_forked() -> None:
    """Raise in a child forked after its parent used polars, whose thread pool would deadlock."""
    if _polars_process_ids - {os.getpid()}:
        raise LsaError(
            "Tables cannot be read or written in a process forked after its parent used them; "
            'use threads, or multiprocessing.get_context("spawn").'
        )
    _polars_process_ids.add(os.getpid())


def normalize_name(text: str) -> str:
    """Apply NFKC and case folding, and collapse whitespace."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _make_match_key(name: str) -> str:
    """Normalize a name, treating an underscore between words as a space."""
    return re.sub(r"(?<=[^\W_])_(?=[^\W_])", " ", normalize_name(name))


def deduplicate_names(names: Iterable[str], reserved: Iterable[str] = ()) -> list[str]:
    """Append `_2`, `_3`... to each name that is repeated or in `reserved`."""
    names, seen, result = list(names), set(reserved), []
    suffixes = dict.fromkeys(names, 1)
    for name in names:
        candidate = name
        while candidate in seen or (candidate != name and candidate in suffixes):
            suffixes[name] += 1
            candidate = f"{name}_{suffixes[name]}"
        seen.add(candidate)
        result.append(candidate)
    return result


def make_column_names(header: Sequence[str], column_count: int) -> list[str]:
    """Return unique, trimmed names. An unnamed column gets its 1-based index."""
    cells = [*header, *[""] * (column_count - len(header))]
    names = (" ".join(unicodedata.normalize("NFC", cell).split()) for cell in cells)
    return deduplicate_names(name or str(index) for index, name in enumerate(names, 1))


def get_batch_row_count(column_count: int) -> int:
    return max(16, BATCH_CELLS // max(column_count, 1))


def concat_columns(columns: Iterable[pl.Series]) -> pl.DataFrame:
    """Build a frame. Given an iterator directly, polars stacks every 1,000 columns vertically."""
    return pl.DataFrame(list(columns))


def clear_name(column: pl.Series) -> pl.Series:
    """Remove a column's name, since polars expressions treat a name such as "^a$" as a regex."""
    return column.alias("")


def convert_to_text(column: pl.Series) -> pl.Series:
    """Convert a column of any type to strings."""
    if column.dtype == pl.Binary:
        cells = [_decode_binary(cell) if cell else None for cell in column]
    elif column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Object):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
    else:
        return column.cast(pl.String)
    return pl.Series(column.name, cells, pl.String)


def _decode_binary(cell: bytes) -> str:
    """Decode text. polars reads Parquet's UUID type as 16 bytes, which have RFC 4122's variant."""
    if len(cell) == 16 and cell[8] >> 6 == 2 and "\ufffd" in cell.decode(errors="replace"):
        return str(uuid.UUID(bytes=cell))
    return decode_text(cell)


def convert_to_mask(condition: pl.Series) -> np.ndarray:
    """Convert a boolean column to an array in which nulls are False."""
    return condition.cast(pl.UInt8).to_numpy() == 1  # Unlike `fill_null`, this runs no query.


def make_text_batch(rows: Sequence[Row], names: Sequence[str]) -> Batch:
    """Build a batch of strings from rows that have one cell per name. Empty cells become null."""
    columns = zip(*(cells for _, cells in rows), strict=True)
    frame = concat_columns(
        pl.Series(name, [cell or None for cell in column], pl.String)
        for name, column in zip(names, columns, strict=True)
    )
    return Batch(frame, np.array([line for line, _ in rows]))


def is_blank(cells: Iterable[str]) -> bool:
    return not any(map(str.strip, cells))
