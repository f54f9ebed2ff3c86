"""Per-column statistics for role and locale inference, collected in one pass in bounded memory."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from lsa.tables.cell_types import DATE_PATTERN
from lsa.tables.table import Batch, convert_to_mask, convert_to_text
from lsa.tabular.cells import CellBlock, ParsedBatch, parse_cells

_MAX_INFERRED_LEVELS = 100
MAX_EXPLICIT_LEVELS = 5000
MAX_TRACKED_TOKENS = 25  # Distinct non-numeric cells, or units, per column.
_MAX_LEVEL_LENGTH = 300
_CPU_CACHE_CELLS = 16_000
_RAW = pl.col("text")
_STRIPPED = _RAW.str.strip_chars()
_VALUE_EXPRESSIONS = [
    _STRIPPED,
    _RAW.cast(pl.Int64, strict=False).cast(pl.String).ne_missing(_RAW).alias("is_non_integer"),
    (_STRIPPED != "").alias("is_filled"),
    (_STRIPPED.str.len_chars() > _MAX_LEVEL_LENGTH).alias("is_long"),
]
_ROLE_HINT_EXPRESSIONS = [
    _STRIPPED.str.contains(f"(?i){DATE_PATTERN}").alias("is_date"),
    _STRIPPED.str.contains("^(?:0[0-9]{3,}|[0-9]{16,})$").alias("is_code"),
]


class CellClass(IntEnum):
    """Overlapping classes of cells. Primary and alternate are the locales of `ParseCandidates`."""

    number = 0
    text = 1
    primary_only = 2
    alternate_only = 3
    ambiguous = 4
    fractional = 5


class CellExample(NamedTuple):
    text: str
    line: int
    row: int  # 1-based, among the data rows.


@dataclass
class ValueCounts:
    """The distinct text values of a column that may not be a measurement."""

    is_explicit: bool  # The user gave its role, so dates and codes are not counted.
    levels: Counter[str] = field(default_factory=Counter)  # Incomplete once `overflowed`.
    overflowed: bool = False
    filled_count: int = 0
    date_count: int = 0
    code_count: int = 0  # Digit strings that a float would alter: "0042", or 16 digits or more.
    all_integers: bool = True  # Every value round-trips through int64.
    _pending: Counter[str] = field(default_factory=Counter)

    def add_column(self, column: pl.Series) -> None:
        """Count a batch's cells. Small value sets are buffered, so each is classified once."""
        values, counts = _count_values(column)
        if len(values) > _MAX_INFERRED_LEVELS:
            self._classify_values(values, counts.to_numpy())
            return
        self._pending.update(dict(zip(values.to_list(), counts.to_list(), strict=True)))
        if len(self._pending) > _MAX_INFERRED_LEVELS:
            self.flush_pending()

    def flush_pending(self) -> None:
        pending, self._pending = self._pending, Counter()
        values = pl.Series(list(pending), dtype=pl.String)
        self._classify_values(values, np.array([*pending.values()], int))

    def _classify_values(self, values: pl.Series, counts: np.ndarray) -> None:
        expressions = _VALUE_EXPRESSIONS + ([] if self.is_explicit else _ROLE_HINT_EXPRESSIONS)
        stripped, *conditions = values.to_frame("text").select_seq(expressions).get_columns()
        is_non_integer, is_filled, is_long, *hints = map(convert_to_mask, conditions)
        self.all_integers &= not is_non_integer.any()
        self.filled_count += int(counts[is_filled].sum())
        if hints:
            self.date_count += int(counts[hints[0]].sum())
            self.code_count += int(counts[hints[1]].sum())
        max_levels = MAX_EXPLICIT_LEVELS if self.is_explicit else _MAX_INFERRED_LEVELS
        # Allow up to ten padding variants of each level.
        self.overflowed |= len(stripped) > 10 * max_levels or bool(is_long.any())
        if not self.overflowed:
            for level, count in zip(stripped.to_list(), counts.tolist(), strict=True):
                if level:
                    self.levels[level] += count
            self.overflowed = len(self.levels) > max_levels


class TableProfile:
    """Statistics of the columns `names`. The last axis of each array follows `names`.

    Distinct values are counted for the keys of `tracked`, which maps to `ValueCounts.is_explicit`.
    """

    def __init__(
        self,
        names: Sequence[str],
        tracked: dict[str, bool],
        date_columns: Collection[str],
        missing: Collection[str],
    ) -> None:
        self.names, self.date_columns, self.missing = list(names), date_columns, missing
        self.column_indices = {name: index for index, name in enumerate(names)}
        self.values = {name: ValueCounts(tracked[name]) for name in names if name in tracked}
        self.row_count = 0
        self.examples: dict[tuple[str, CellClass], CellExample] = {}  # The first of each class.
        self.tokens: dict[str, set[str]] = {}  # Distinct non-numeric cells.
        self.units: dict[str, dict[str, tuple[int, CellExample]]] = {}  # Count and first cell.
        self.minima, self.maxima = np.full(len(names), np.inf), np.full(len(names), -np.inf)
        self.is_consecutive = np.ones(len(names), bool)  # Each value is the previous one plus 1.
        self._last_values = np.zeros(len(names))
        self._counts = np.zeros((len(CellClass), len(names)), int)

    def count_cells(self, name: str, cell_class: CellClass) -> int:
        return int(self._counts[cell_class, self.column_indices[name]])

    def count_present(self, name: str) -> int:
        return self.count_cells(name, CellClass.number) + self.count_cells(name, CellClass.text)

    def create_empty(self) -> TableProfile:
        """Return a profile of the same columns, with no rows."""
        tracked = {name: values.is_explicit for name, values in self.values.items()}
        return TableProfile(self.names, tracked, self.date_columns, self.missing)

    def parse_batch(self, batch: Batch) -> ParsedBatch:
        return parse_cells(batch, self.names, self.date_columns, self.missing)

    def add_batch(self, batch: ParsedBatch) -> None:
        by_name = dict(zip(batch.frame.columns, batch.frame.get_columns(), strict=True))
        for block in batch.blocks:
            columns = [by_name[self.names[index]] for index in block.column_indices.tolist()]
            self._update_counts(block, columns, batch.lines)
            self._update_statistics(block)
            if block.units is not None:
                self._update_units(block, block.units, columns, batch.lines)
        for name, values in self.values.items():
            values.add_column(by_name[name])
        self.row_count += len(batch.lines)

    def flush_pending(self) -> None:
        for values in self.values.values():
            values.flush_pending()

    def _update_counts(self, block: CellBlock, columns: list[pl.Series], lines: np.ndarray) -> None:
        for cell_class, mask in _classify_cells(block).items():
            if not mask.any():
                continue
            counts = _count_true_by_row(mask)
            if cell_class not in (CellClass.number, CellClass.fractional):
                is_first = (counts > 0) & (self._counts[cell_class, block.column_indices] == 0)
                for index in np.flatnonzero(is_first):
                    example = self._make_example(columns[index], mask[index], lines)
                    self.examples[columns[index].name, cell_class] = example
            self._counts[cell_class, block.column_indices] += counts
        for index in np.flatnonzero(block.is_text.any(axis=1)):
            tokens = self.tokens.setdefault(columns[index].name, set())
            if len(tokens) <= MAX_TRACKED_TOKENS:
                values = _count_values(columns[index].filter(block.is_text[index]))[0]
                tokens.update(text.strip()[:60] for text in values[: 10 * MAX_TRACKED_TOKENS])

    def _update_statistics(self, block: CellBlock) -> None:
        indices, values = block.column_indices, block.primary
        if (is_candidate := self.is_consecutive[indices]).any():
            previous = self._last_values[indices] if self.row_count else values[:, 0] - 1
            steps = np.diff(values[is_candidate], axis=1, prepend=previous[is_candidate, None])
            self.is_consecutive[indices[is_candidate]] = (steps == 1).all(axis=1)
        parsed = (
            values
            if block.alternate is values
            else np.where(np.isnan(values), block.alternate, values)
        )
        self.minima[indices] = np.fmin(self.minima[indices], np.fmin.reduce(parsed, axis=1))
        self.maxima[indices] = np.fmax(self.maxima[indices], np.fmax.reduce(parsed, axis=1))
        self._last_values[indices] = values[:, -1]

    def _update_units(
        self, block: CellBlock, units: pl.Series, columns: list[pl.Series], lines: np.ndarray
    ) -> None:
        has_unit = ~(np.isnan(block.primary) & np.isnan(block.alternate))
        has_unit &= units.is_not_null().to_numpy().reshape(has_unit.shape)
        for index in np.flatnonzero(has_unit.any(axis=1)).tolist():
            column, cell_units = columns[index], units.slice(index * len(lines), len(lines))
            seen = self.units.setdefault(column.name, {})
            distinct = cell_units.filter(has_unit[index]).unique(maintain_order=True)
            for unit in distinct.head(MAX_TRACKED_TOKENS + 1):
                if unit in seen or len(seen) <= MAX_TRACKED_TOKENS:
                    mask = convert_to_mask(cell_units == unit) & has_unit[index]
                    count, example = seen.get(unit) or (0, self._make_example(column, mask, lines))
                    seen[unit] = count + int(mask.sum()), example

    def _make_example(self, column: pl.Series, mask: np.ndarray, lines: np.ndarray) -> CellExample:
        index = int(mask.argmax())
        text = str(column[index]).strip()[:60]
        return CellExample(text, int(lines[index]), self.row_count + index + 1)


def _classify_cells(block: CellBlock) -> dict[CellClass, np.ndarray]:
    has_primary = ~np.isnan(block.primary)
    masks = {CellClass.text: block.is_text, CellClass.number: has_primary}
    if block.primary is block.alternate:
        is_fractional = _mask_fractional(block.primary)
        return masks | {CellClass.fractional: is_fractional, CellClass.primary_only: is_fractional}
    has_alternate = ~np.isnan(block.alternate)
    return masks | {
        CellClass.number: has_primary | has_alternate,
        CellClass.primary_only: has_primary & ~has_alternate,
        CellClass.alternate_only: has_alternate & ~has_primary,
        CellClass.ambiguous: has_primary & has_alternate & (block.primary != block.alternate),
        CellClass.fractional: _mask_fractional(np.fmin(block.primary, block.alternate)),
    }


def _count_values(column: pl.Series) -> list[pl.Series]:
    """Return the distinct values as text, and their counts."""
    return convert_to_text(column).rename("text").value_counts().get_columns()


def _mask_fractional(values: np.ndarray) -> np.ndarray:
    """Mark the non-integers, in blocks of rows that fit the CPU cache."""
    mask, step = np.empty(values.shape, bool), max(1, _CPU_CACHE_CELLS // values.shape[1])
    for start in range(0, len(values), step):
        rows = values[start : start + step]
        np.greater(rows, np.floor(rows), out=mask[start : start + step])
    return mask


def _count_true_by_row(mask: np.ndarray) -> np.ndarray:
    """Return `mask.sum(axis=1)`, with a fast path for uniform rows, which are the majority."""
    counts = mask.all(axis=1) * mask.shape[1]
    is_mixed = mask.any(axis=1) & (counts == 0)
    counts[is_mixed] = mask[is_mixed].sum(axis=1)
    return counts
