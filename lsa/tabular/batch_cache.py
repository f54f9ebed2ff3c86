"""Repeated passes over a table: from memory if the parsed batches fit, otherwise from the file."""

import logging
import os
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from lsa.errors import InputError
from lsa.progress import track_stage
from lsa.runtime.threads import map_in_threads
from lsa.streams.chunks import detect_file_encoding
from lsa.tables.in_memory import open_data, transpose_table
from lsa.tables.reader import estimate_resident_bytes, open_table
from lsa.tables.table import Batch, ColumnTypes, Table, check_not_forked, get_batch_row_count
from lsa.tabular.budget import TableBudget
from lsa.tabular.cells import ParsedBatch
from lsa.tabular.column_profile import TableProfile
from lsa.tabular.options import TableOptions
from lsa.tabular.summary_rows import SummaryRowDetector

logger = logging.getLogger(__name__)

MemoryEstimator = Callable[[int, int], int]  # (row_count, feature_count) -> a reducer's bytes


class CachedTableReader:
    """An open table, with the batches of its first pass if the budget allows."""

    def __init__(self, source: Any, options: TableOptions) -> None:
        """`source` is a path, a data frame or an array. `path` is empty for the last two."""
        self.path = source if isinstance(source, str | os.PathLike) else ""
        resident_bytes = estimate_resident_bytes(self.path)
        self.budget = TableBudget(options.memory, options.jobs, resident_bytes)
        if resident_bytes:  # Check the budget before a workbook is loaded.
            self.budget.allocate_resources(0, 0, margin_bytes=resident_bytes + 20_000_000)
        self.table = _open_source(source, options)
        self.excluded_rows: dict[int, str] | None = None  # Labels of totals, by line number.
        self._has_decimal_comma = options.decimal == "comma"
        self._cache: list[ParsedBatch] | None = None
        self._cached_bytes = 0
        self._fingerprint = self._read_fingerprint()

    def build_profile(
        self,
        profile: TableProfile,
        types: ColumnTypes,
        estimate_bytes: MemoryEstimator,
        carried: Collection[str] = (),
    ) -> TableProfile:
        """Fill the empty `profile` in one pass, or a copy in a second if there are summary rows.

        Later passes keep the text of the tracked and `carried` columns.
        """
        self.clear_cache()
        row_count, width = self.table.row_count, len(self.table.names)
        self._types, self._profile, self._cache = types, profile, []
        # The row count is an estimate, and the feature count depends on the roles.
        min_bytes = estimate_bytes(row_count // 4, max(1, len(types) // 2))
        max_bytes = estimate_bytes(row_count * 3 // 2, width + 20 * len(profile.values))
        self.allocate_resources(row_count, min_bytes, max(max_bytes - min_bytes, 0))
        text_columns = [n for n in self.table.names if n in profile.values or n in carried]
        detector = (
            SummaryRowDetector(self._has_decimal_comma) if self.excluded_rows is None else None
        )
        with track_stage("Reading the table"):
            for batch in self._parse_file():
                profile.add_batch(batch)
                self._cache_batch(batch, text_columns)
                if detector:
                    detector.add_batch(batch)
        profile.flush_pending()
        if not profile.row_count:
            raise InputError(f"{self.table.label} has no rows.")
        if detector:
            self.excluded_rows, unverified = detector.find_rows()
            self._report_summary_rows(self.excluded_rows, unverified)
            if self.excluded_rows:
                return self.build_profile(profile.create_empty(), types, estimate_bytes, carried)
        return profile

    def allocate_resources(self, row_count: int, reducer_bytes: int, margin_bytes: int = 0) -> None:
        """Set `jobs` and the cache limit, and clear the cache if it exceeds that limit."""
        self.jobs, self._max_cache_bytes = self.budget.allocate_resources(
            row_count, len(self.table.names), reducer_bytes, margin_bytes
        )
        if self._cached_bytes > self._max_cache_bytes:
            self.clear_cache()

    def read_batches(self, column_count: int) -> Iterator[ParsedBatch]:
        """Make another pass, in batches sized for `column_count` columns."""
        check_not_forked()
        for batch in self._cache or self._parse_file():
            for start, stop in _split_range(len(batch.lines), column_count):
                yield batch.slice_rows(start, stop)

    def clear_cache(self) -> None:
        self._cache, self._cached_bytes = None, 0

    def _cache_batch(self, batch: ParsedBatch, text_columns: list[str]) -> None:
        if self._cache is None:
            return
        frame = pl.DataFrame([batch.frame.get_column(name) for name in text_columns])
        blocks = [block._replace(units=None) for block in batch.blocks]
        self._cache.append(ParsedBatch(frame, batch.lines, blocks))
        self._cached_bytes += _estimate_frame_bytes(frame) + batch.lines.nbytes
        for block in blocks:
            self._cached_bytes += block.primary.size * (
                9 if block.primary is block.alternate else 17
            )
        if self._cached_bytes > self._max_cache_bytes // 2:
            self.clear_cache()

    def _parse_file(self) -> Iterator[ParsedBatch]:
        if self._read_fingerprint() != self._fingerprint:
            raise InputError(f"{self.table.label} changed while it was in use; run this again.")
        batches = self.table.read_batches(self._types, self.jobs, self._max_cache_bytes // 3)
        if self.excluded_rows:
            batches = map(self._drop_excluded, batches)
        slices = (
            Batch(frame.slice(start, stop - start), lines[start:stop])
            for frame, lines in batches
            for start, stop in _split_range(len(lines), len(self.table.names))
        )
        return map_in_threads(self._profile.parse_batch, slices, self.jobs)

    def _drop_excluded(self, batch: Batch) -> Batch:
        is_data = ~np.isin(batch.lines, list(self.excluded_rows or ()))
        return batch if is_data.all() else Batch(batch.frame.filter(is_data), batch.lines[is_data])

    def _report_summary_rows(self, excluded: dict[int, str], unverified: dict[int, str]) -> None:
        unit = "line" if self.table.delimiter else "row"
        for rows, message in (
            (excluded, "Left out as totals, statistics or notes: %s."),
            (unverified, "Kept as data, since the values do not summarize other rows: %s."),
        ):
            names = [
                f"{unit} {n}" + f' "{text[:40]}"' * bool(text)
                for n, text in islice(rows.items(), 10)
            ]
            if names:
                others = f" and {len(rows) - 10:,} more" if len(rows) > 10 else ""
                logger.warning(message, ", ".join(names) + others)

    def _read_fingerprint(self) -> tuple[int, int] | None:
        status = os.stat(self.path) if os.path.isfile(self.path) else None
        return status and (status.st_size, status.st_mtime_ns)


def _open_source(source: Any, options: TableOptions) -> Table:
    file_options = {name: getattr(options, name) for name in ("sheet", "header_row", "encoding")}
    if not isinstance(source, str | os.PathLike):
        for name in (name for name, value in file_options.items() if value is not None):
            raise InputError(f"`{name}` applies to files, not to data in memory.")
        return transpose_table(open_data(source)) if options.transpose else open_data(source)
    table = open_table(source, transpose=options.transpose, **file_options)
    if table.delimiter and not options.encoding and os.path.isfile(source):
        # Detection reads up to the first non-ASCII byte, which in a large file may be all of it.
        is_ascii = all("".join(cells).isascii() for cells in (table.names, *table.sample))
        is_quick = not is_ascii or os.path.getsize(source) < 20_000_000
        if is_quick and not (encoding := detect_file_encoding(os.fspath(source))).startswith("utf"):
            table.notes.append(f"Read as {encoding}; if letters look wrong, set `encoding`.")
    return table


def _estimate_frame_bytes(frame: pl.DataFrame) -> int:
    # polars' estimate omits each string's 16-byte view, and unused buffer capacity.
    view_bytes = 16 * frame.dtypes.count(pl.String()) * frame.height
    return int(1.5 * frame.estimated_size()) + view_bytes + 1000 * frame.width


def _split_range(row_count: int, column_count: int) -> Iterator[tuple[int, int]]:
    """Split `range(row_count)` into equal (start, stop) ranges no longer than a batch."""
    count = -(-row_count // get_batch_row_count(column_count))
    return ((row_count * i // count, row_count * (i + 1) // count) for i in range(count))
