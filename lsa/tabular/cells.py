"""Parse the cells of many columns in one operation, so that cost depends on cells, not columns."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import polars as pl

from lsa.tables.cell_parsing import parse_dates, parse_numbers
from lsa.tables.cell_types import NUMERIC_MISSING_MARKERS
from lsa.tables.table import Batch, clear_name, convert_to_mask, convert_to_text

_MISSING_PATTERN = f"(?i)^(?:{'|'.join(map(pl.escape_regex, sorted(NUMERIC_MISSING_MARKERS)))})$"


class CellBlock(NamedTuple):
    """The parsed cells of some columns. Arrays of cells have shape (n_columns, n_rows)."""

    column_indices: np.ndarray  # Into the `names` passed to `parse_cells`.
    primary: np.ndarray  # See `ParseCandidates`. For typed columns, `alternate is primary`.
    alternate: np.ndarray
    is_text: np.ndarray  # True where a cell is neither a number nor missing.
    units: pl.Series | None = None  # In the order of `primary.flat`; None if no cell has one.


class ParsedBatch(NamedTuple):
    frame: pl.DataFrame
    lines: np.ndarray
    blocks: list[CellBlock]

    def slice_rows(self, start: int, stop: int) -> ParsedBatch:
        """Return a view of some rows, without units."""
        rows = slice(start, stop)
        blocks = [
            CellBlock(indices, primary[:, rows], alternate[:, rows], is_text[:, rows])
            for indices, primary, alternate, is_text, _ in self.blocks
        ]
        return ParsedBatch(self.frame.slice(start, stop - start), self.lines[start:stop], blocks)


def parse_cells(
    batch: Batch, names: Sequence[str], date_columns: Collection[str], missing: Collection[str]
) -> ParsedBatch:
    """Parse the columns `names` as numbers or dates. `missing` has additional lowercase markers."""
    columns = {column.name: column for column in batch.frame.get_columns()}
    groups: dict[str, list[int]] = {"typed": [], "text": [], "dates": []}
    for index, name in enumerate(names):
        is_typed = columns[name].dtype.is_float() or columns[name].dtype.is_integer()
        groups["typed" if is_typed else "dates" if name in date_columns else "text"].append(index)
    blocks = []
    for kind, indices in groups.items():
        if group := [clear_name(columns[names[index]]) for index in indices]:
            blocks.append(
                _convert_typed(np.array(indices), group, missing)
                if kind == "typed"
                else _parse_text(np.array(indices), group, missing, are_dates=kind == "dates")
            )
    return ParsedBatch(batch.frame, batch.lines, blocks)


def _convert_typed(
    indices: np.ndarray, columns: list[pl.Series], missing: Collection[str]
) -> CellBlock:
    values = np.empty((len(columns), len(columns[0])))
    for row, column in zip(values, columns, strict=True):
        row[:] = column.to_numpy()
    if missing:
        values[np.isin(values, _parse_sentinels(missing))] = np.nan
    is_infinite = np.isinf(values)
    if is_infinite.any():
        values[is_infinite] = np.nan
    return CellBlock(indices, values, values, is_infinite)


def _parse_sentinels(missing: Collection[str]) -> list[float]:
    """Return the missing-value markers that are numbers, such as -999."""
    return pl.Series(list(missing)).cast(pl.Float64, strict=False).drop_nulls().to_list()


def _parse_text(
    indices: np.ndarray, columns: list[pl.Series], missing: Collection[str], *, are_dates: bool
) -> CellBlock:
    stacked = pl.concat(map(convert_to_text, columns), rechunk=True).to_frame("cell")
    cells, has_digit = stacked.select_seq(_build_cleanup(frozenset(missing))).get_columns()
    if has_digit.any():
        primary, alternate, units = (parse_dates if are_dates else parse_numbers)(cells)
    else:
        primary, alternate, units = *np.full((2, len(cells)), np.nan), cells.clear()
    is_text = np.isnan(primary) & np.isnan(alternate) & convert_to_mask(cells != "")
    primary, alternate, is_text = (
        a.reshape(len(columns), -1) for a in (primary, alternate, is_text)
    )
    has_units = units.null_count() < len(units)
    return CellBlock(indices, primary, alternate, is_text, units if has_units else None)


@lru_cache
def _build_cleanup(missing: frozenset[str]) -> list[pl.Expr]:
    """Return expressions for the stripped cell (null if missing), and whether it has a digit."""
    text = pl.col("cell").str.strip_chars()
    is_missing = text.str.contains(_MISSING_PATTERN)
    if missing:  # Numeric markers match by value, so -999 also matches "-999.0".
        number = text.str.replace(",", ".").cast(pl.Float64, strict=False)
        is_missing |= text.str.to_lowercase().is_in(list(missing))
        is_missing |= number.is_in(_parse_sentinels(missing)).fill_null(False)
    return [pl.when(~is_missing).then(text), pl.col("cell").str.contains(r"\d").alias("digit")]
