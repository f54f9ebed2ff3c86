"""Encode parsed batches as numeric matrices according to a schema."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
lazy from scipy.sparse import csr_array

from lsa.tables.table import clear_name, convert_to_text
from lsa.tabular.cells import ParsedBatch
from lsa.tabular.schema import CARRIED_ROLES, Role, TableSchema, normalize_level


class EncodedBatch(NamedTuple):
    X: Any  # The complete rows, shape (is_complete.sum(), n_features); dense or CSR.
    incomplete_rows: (
        np.ndarray | None
    )  # The other rows, with NaN; None if there are none, or sparse.
    is_complete: np.ndarray
    y: np.ndarray | None  # For all rows: the target's value or level index, or NaN.
    carried: pl.DataFrame  # For all rows: the carried columns and the target, as read.
    missing_counts: np.ndarray  # By used column, before imputation.
    lines: np.ndarray


class BatchEncoder:
    """`column_indices` maps names to `CellBlock.column_indices`. `y` is set if `with_target`.

    `sparse` output requires one-hot categories.
    """

    def __init__(
        self,
        schema: TableSchema,
        column_indices: Mapping[str, int],
        *,
        with_target: bool = False,
        sparse: bool = False,
    ) -> None:
        self._used, self._sparse = schema.used_columns, sparse
        self._widths = np.array([len(column.features) for column in self._used])
        self._log_indices = [i for i, c in enumerate(self._used) if c.log_offset is not None]
        columns = [*self._used, *([schema.target] if with_target and schema.target else [])]
        self._is_alternate = np.array([column.alternate_locale for column in columns])
        self._destinations = np.full(len(column_indices), -1)  # Parsed column -> row of values.
        self._categories = {}
        for index, column in enumerate(columns):
            if column.levels:
                self._categories[index] = column.name, CategoryEncoder(column.levels)
            else:
                self._destinations[column_indices[column.name]] = index
        self._carried = [c.name for c in schema.columns if c.role in (*CARRIED_ROLES, Role.target)]
        self._fill_values = np.array([column.fill for column in self._used], float)

    def gather_values(self, batch: ParsedBatch) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the numbers or level indices, shape (n_used_columns, n_rows), and the target's.

        The first array may be a view of `batch`.
        """
        used_count, first_block = len(self._used), batch.blocks[0]
        is_zero_copy = not self._is_alternate[:used_count].any() and np.array_equal(
            self._destinations[first_block.column_indices], np.arange(used_count)
        )
        is_zero_copy &= not self._log_indices
        offset = used_count * is_zero_copy
        values = np.empty((len(self._is_alternate) - offset, len(batch.lines)))
        for block in batch.blocks[int(is_zero_copy) :]:
            destinations = self._destinations[block.column_indices]
            for source, is_alternate in ((block.primary, False), (block.alternate, True)):
                mask = (destinations >= 0) & (self._is_alternate[destinations] == is_alternate)
                values[destinations[mask] - offset] = source if mask.all() else source[mask]
        for index, (name, encoder) in self._categories.items():
            values[index - offset] = encoder.encode_column(batch.frame.get_column(name))
        for index in self._log_indices:
            values[index] = np.log(values[index] + self._used[index].log_offset)
        target = values[-1].copy() if len(self._is_alternate) > used_count else None
        return first_block.primary if is_zero_copy else values[:used_count], target

    def encode_batch(self, batch: ParsedBatch) -> EncodedBatch:
        values, y = self.gather_values(batch)
        is_complete, missing_counts = np.ones(values.shape[1], bool), np.zeros(len(values), int)
        incomplete_rows = None
        if (is_missing := np.isnan(values)).any():
            values = np.where(is_missing, self._fill_values[:, None], values)
            is_complete, missing_counts = ~np.isnan(values).any(axis=0), is_missing.sum(axis=1)
            values, incomplete = values[:, is_complete], values[:, ~is_complete]
            if not self._sparse:  # A missing category is missing in each of its indicators.
                has_nan = np.isnan(incomplete).repeat(self._widths, axis=0)
                incomplete_rows = np.where(has_nan, np.nan, self._expand_levels(incomplete)).T
        carried = pl.DataFrame([batch.frame.get_column(name) for name in self._carried])
        X = self._build_csr(values) if self._sparse else self._expand_levels(values).T
        return EncodedBatch(
            X, incomplete_rows, is_complete, y, carried, missing_counts, batch.lines
        )

    def _expand_levels(self, values: np.ndarray) -> np.ndarray:
        """Replace each row of level indices in `values` with indicators or with ranks."""
        if not any(column.levels for column in self._used):
            return values
        rows = [
            row == np.arange(column.first_indicator, len(column.levels))[:, None]
            if column.role is Role.category
            else row[None] + (column.role is Role.ordinal)
            for row, column in zip(values, self._used, strict=True)
        ]
        return np.concatenate(rows, dtype=float)

    def _build_csr(self, values: np.ndarray) -> Any:
        """Return a matrix that stores one entry per row and used column."""
        is_category = np.array([column.role is Role.category for column in self._used])
        is_ordinal = np.array([column.role is Role.ordinal for column in self._used])
        indices = np.cumsum(self._widths) - self._widths + np.where(is_category, values.T, 0)
        data = np.where(is_category, 1, values.T + is_ordinal)
        offsets = np.arange(0, data.size + 1, len(values), dtype=np.int32)
        shape = len(data), self._widths.sum()
        return csr_array((data.ravel(), indices.ravel().astype(np.int32), offsets), shape=shape)


class CategoryEncoder:
    """Maps cells to level indices, ignoring case and padding unless a level matches exactly."""

    def __init__(self, levels: Sequence[str]) -> None:
        self._enum = pl.Enum(levels)
        self._exact = {level: float(index) for index, level in enumerate(levels)}
        self._normalized = {normalize_level(level): index for level, index in self._exact.items()}

    def find_level(self, text: str) -> float | None:
        return self._exact.get(text.strip(), self._normalized.get(normalize_level(text)))

    def encode_column(self, column: pl.Series) -> np.ndarray:
        """Return float level indices, with NaN for missing and unknown values."""
        text = convert_to_text(clear_name(column))
        exact = text.cast(self._enum, strict=False)
        if exact.null_count() == text.null_count():
            return exact.to_physical().to_numpy().astype(float)
        spellings = text.drop_nulls().unique()
        indices = np.array([*map(self.find_level, spellings), None], float)
        codes = text.cast(pl.Enum(spellings)).to_physical().cast(pl.Int32).fill_null(-1)
        return indices[codes.to_numpy()]
