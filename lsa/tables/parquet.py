"""Parquet files, read in bounded memory however large their row groups are."""

import io
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from lsa.errors import InputError
from lsa.tables.table import (
    Batch,
    ScanOptions,
    Table,
    clear_name,
    concat_columns,
    convert_to_text,
    get_batch_row_count,
    make_column_names,
)

_MAX_SLICE_ROWS = 1 << 20  # The largest row group that common writers produce.
_MIN_TILE_BYTES = 16_000_000
# pandas period frequency -> the NumPy time unit of its ordinal, and that unit's count per period.
_PERIOD_UNITS = {unit: (unit, 1) for unit in ("Y", "M", "D", "h", "s", "ms", "us", "ns")}
_PERIOD_UNITS |= {"A": ("Y", 1), "Q": ("M", 3), "W": ("D", 7), "H": ("h", 1), "S": ("s", 1)}
_PERIOD_UNITS |= {"min": ("m", 1), "T": ("m", 1)}
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_DECODING_OVERHEAD = 4  # Peak memory as a multiple of the decoded size.


def open_parquet(path: Path, label: str) -> Table:
    reader = _Reader(path, label)
    return Table(label, reader.names, reader.scan, reader.row_count)


def decode_extension(column: pl.Series) -> pl.Series:
    """Convert an Arrow extension column: a period to its start, an interval to text such as
    "(0, 5]", and any other type to its storage."""
    if not isinstance(dtype := column.dtype, pl.BaseExtension):
        return column
    storage = clear_name(column).ext.storage()
    if dtype.ext_name() == "pandas.period":
        storage = _decode_periods(storage, json.loads(dtype.ext_metadata() or "{}").get("freq", ""))
    elif dtype.ext_name() == "pandas.interval":
        closed = json.loads(dtype.ext_metadata() or "{}").get("closed")
        left, right = (convert_to_text(storage.struct.field(side)) for side in ("left", "right"))
        opening, closing = "(["[closed in ("left", "both")], ")]"[closed in ("right", "both")]
        storage = opening + left + ", " + right + closing
    elif dtype.ext_name() == "arrow.bool8":
        storage = storage != 0
    return storage.alias(column.name)


def _decode_periods(ordinals: pl.Series, frequency: str) -> pl.Series:
    base, _, anchor = frequency.lstrip("0123456789").partition("-")
    counts = ordinals.fill_null(0).to_numpy()
    starts: np.ndarray
    if base == "B":
        starts = np.busday_offset(np.datetime64("1970-01-01"), counts)
    elif base in _PERIOD_UNITS:
        unit, length = _PERIOD_UNITS[base]
        starts = (counts * length).astype(f"M8[{unit}]")
    else:
        return ordinals
    if anchor in _MONTHS:  # The month in which the fiscal year ends.
        starts = starts.astype("M8[M]") + np.timedelta64(_MONTHS.index(anchor) - 11, "M")
    elif anchor in _WEEKDAYS:  # The week's last day. Week 1 of W-SUN starts on 1969-12-29.
        starts = starts + np.timedelta64(_WEEKDAYS.index(anchor) - 10, "D")
    is_date = base in ("Y", "A", "Q", "M", "W", "B", "D")
    return pl.Series(starts.astype("M8[D]" if is_date else "M8[us]")).set(ordinals.is_null(), None)


class _Reader:
    """Reads long row slices, in tiles of a few columns if memory is short.

    polars decodes a whole row group to return any of its rows, so short slices would be slow.
    """

    def __init__(self, path: Path, label: str) -> None:
        self.label = label
        self.query = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
        schema = self._collect_query(self.query.head(0)).schema
        self.names = make_column_names(schema.names(), len(schema))
        self.row_count = self._collect_query(self.query.select(pl.len())).item()
        self.cell_bytes = 8
        if text_count := sum(not (t.is_numeric() or t.is_temporal()) for t in schema.dtypes()):
            numeric_bytes = 8 * self.row_count * (len(schema) - text_count)
            text_bytes = max(path.stat().st_size - numeric_bytes, 0)
            self.cell_bytes = 16 + 3 * text_bytes // max(self.row_count * text_count, 1)
        max_rows = max(16, _MIN_TILE_BYTES // self.cell_bytes)
        self.batch_size = min(get_batch_row_count(len(schema)), max_rows)

    def scan(self, options: ScanOptions) -> Iterator[Batch]:
        tile_bytes = max(_MIN_TILE_BYTES, options.available_bytes // _DECODING_OVERHEAD)
        max_rows = min(_MAX_SLICE_ROWS, tile_bytes // self.cell_bytes)
        slice_rows = self.batch_size * max(1, -(-max_rows // self.batch_size))
        column_bytes = self.cell_bytes * max(1, min(slice_rows, self.row_count))
        tile_width, line = max(1, tile_bytes // column_bytes), 1
        for start in range(0, self.row_count, slice_rows):
            for frame in self._read_slice(self.query.slice(start, slice_rows), tile_width):
                frame.columns = self.names
                yield Batch(frame, np.arange(line, line + frame.height))
                line += frame.height

    def _read_slice(self, rows: pl.LazyFrame, tile_width: int) -> Iterator[pl.DataFrame]:
        """Yield the batches of `rows`, spooled to disk unless `tile_width` covers every column."""
        width = len(self.names)
        if tile_width >= width:
            yield from self._collect_query(rows).iter_slices(self.batch_size)
            return
        with tempfile.TemporaryFile() as spool:
            extents: list[list[tuple[int, int]]] = []  # Offset and size, by tile and batch.
            for start in range(0, width, tile_width):
                extents.append([])
                tile = rows.select(pl.nth(range(start, min(start + tile_width, width))))
                for frame in self._collect_query(tile).iter_slices(self.batch_size):
                    frame.write_ipc_stream(buffer := io.BytesIO())
                    extents[-1].append((spool.tell(), spool.write(buffer.getbuffer())))
            for batch_extents in zip(*extents, strict=True):
                columns = []
                for offset, size in batch_extents:
                    spool.seek(offset)
                    columns += pl.read_ipc_stream(spool.read(size)).get_columns()
                yield pl.DataFrame(columns)

    def _collect_query(self, query: pl.LazyFrame) -> pl.DataFrame:
        try:
            frame = query.collect()
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{self.label} is a damaged Parquet file: {error}") from error
        has_extension = any(dtype.is_extension() for dtype in frame.dtypes)
        return concat_columns(map(decode_extension, frame)) if has_extension else frame
