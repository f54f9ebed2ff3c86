"""CSV and TSV files. polars parses well-formed chunks, and the csv module parses the others."""

import io
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path

import numpy as np
import polars as pl

from lsa.errors import InputError
from lsa.runtime.threads import map_in_threads
from lsa.streams.chunks import DECOMPRESSION_ERRORS, GZIP_MAGIC, TextChunks, count_line_feeds
from lsa.tables.cell_types import CellType, classify_cell
from lsa.tables.dialect import (
    MAX_ROW_BYTES,
    WHITESPACE_DELIMITER,
    detect_delimiter,
    parse_sep_directive,
    split_rows,
)
from lsa.tables.header_detection import Layout, detect_layout, read_head
from lsa.tables.table import (
    BATCH_BYTES,
    Batch,
    ColumnTypes,
    Row,
    ScanOptions,
    Table,
    clear_name,
    convert_to_mask,
    get_batch_row_count,
    is_blank,
    make_column_names,
    make_text_batch,
)

_QUOTE, _LINE_FEED = b'"\n'
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 2000, 400_000
_TOKEN = re.compile(r"\S+")

_Chunk = tuple[int, bytes]  # A first line number, and the text of whole rows.


def open_delimited(path: Path, label: str, header_row: int | None, encoding: str | None) -> Table:
    """Detect the delimiter and header of a text table, which may be gzipped."""
    read_chunks = partial(_read_chunks, path, label, encoding)
    with closing(read_chunks(BATCH_BYTES)) as chunks:
        lines = _split_lines(chunks)
        sample_lines = _read_sample_lines(lines, label)
        if delimiter := parse_sep_directive(sample_lines[0]) if sample_lines else None:
            sample_lines[0] = "\n"
        else:
            start = max((header_row or 0) - 1, 0)
            delimiter = detect_delimiter(sample_lines[start:] or sample_lines)
        head = read_head(split_rows(chain(sample_lines, lines), delimiter, 1, label), header_row)
    layout = detect_layout(head, label, header_row)
    width = Counter(len(cells) for _, cells in layout.body).most_common(1)[0][0]
    header = _pad_header_for_row_names(layout, width)
    if delimiter == WHITESPACE_DELIMITER and header:
        line = layout.header_line
        header = _split_aligned_header(sample_lines[line - 1 : line + 20], width) or header
        if len(header) > max(len(cells) for _, cells in layout.body):
            raise InputError(
                f"Line {line} of {label} has {len(header)} names, but the rows have {width} cells. "
                "Put quotation marks around any name that contains a space."
            )
    names = make_column_names(header, len(header) or width)
    width = max(width, len(names))
    row_bytes = sum(len(",".join(cells)) + 1 for _, cells in layout.body) / len(layout.body)
    # A string cell takes 16 bytes however short it is, so chunks are limited in cells too.
    chunk_bytes = min(int(row_bytes * get_batch_row_count(width) * 0.9), BATCH_BYTES)
    first_line = layout.body[0][0]
    reader = _Reader(partial(read_chunks, chunk_bytes), label, delimiter, names, width, first_line)
    sample = [reader.pad_row(row)[1] for row in layout.body]
    with open(path, "rb") as file:
        compression_ratio = 4 if file.read(len(GZIP_MAGIC)) == GZIP_MAGIC else 1
    row_count = int(path.stat().st_size * compression_ratio / row_bytes)
    return Table(
        label,
        names,
        reader.scan,
        row_count,
        sample,
        bool(header),
        delimiter,
        notes=layout.notes,
        header_line=layout.header_line,
    )


def _read_chunks(
    path: Path, label: str, encoding: str | None, chunk_bytes: int
) -> Generator[bytes]:
    """Yield the file as UTF-8 chunks of whole lines."""
    try:
        with open(path, "rb") as file:
            chunks = TextChunks(
                file, chunk_bytes=chunk_bytes, max_line_bytes=MAX_ROW_BYTES, encoding=encoding
            )
            for chunk in chunks:
                if chunk is None:
                    raise InputError(f"{label} has a line of over 64 MB, so it is not a table.")
                yield chunk
    except DECOMPRESSION_ERRORS as error:
        raise InputError(f"{label} is truncated or damaged: {error}.") from error


def _split_lines(chunks: Iterable[bytes]) -> Iterator[str]:
    return map(bytes.decode, chain.from_iterable(map(io.BytesIO, chunks)))


def _read_sample_lines(lines: Iterator[str], label: str) -> list[str]:
    """Consume the first lines, and raise InputError if they are binary data."""
    sample, character_count = [], 0
    for line in islice(lines, _SAMPLE_LINES):
        sample.append(line)
        character_count += len(line)
        if character_count > _SAMPLE_CHARACTERS and len(sample) >= 8:
            break
    prefix = "".join(sample[:20])[:2000]
    control_count = sum(map(prefix.count, "\0\1\2\3\4\5\6\7"))
    if prefix.startswith("%PDF") or control_count > 2 + len(prefix) / 100:
        raise InputError(f"{label} is not a table; give a CSV, TSV, xlsx, Parquet or .npy file.")
    return sample


def _pad_header_for_row_names(layout: Layout, width: int) -> list[str]:
    """Prepend an empty name if the first column holds row names, for which R writes no header."""
    if len(layout.header) != width - 1 or not layout.header:
        return layout.header
    rows = [cells for _, cells in layout.body if len(cells) == width]
    labels = {cells[0].strip() for cells in rows}
    are_names = all(
        text.isdecimal() or classify_cell(text) is not CellType.number for text in labels
    )
    if not (are_names and len(labels) == len(layout.body) > 2 and any(r[-1].strip() for r in rows)):
        return layout.header
    layout.notes.append("The header is one cell short, so the first column is read as row names.")
    return ["", *layout.header]


def _split_aligned_header(lines: list[str], width: int) -> list[str]:
    """Split `lines[0]`, whose names may contain spaces, at the column boundaries of the others."""
    spans = ([token.span() for token in _TOKEN.finditer(line)] for line in lines[1:])
    rows = [row for row in spans if len(row) == width]
    if not rows or '"' in lines[0] or lines[0].lstrip().startswith("# "):
        return []
    header = lines[0].rstrip()
    if len(names := re.split(r"\s{2,}", header.strip())) == width:
        return names
    starts = [min(row[index][0] for row in rows) for index in range(width)]
    ends = [max(row[index][1] for row in rows) for index in range(width)]
    name_starts, name_ends = zip(*(token.span() for token in _TOKEN.finditer(header)), strict=True)
    has_row_names = ends[0] < name_starts[0]
    if set(ends[has_row_names:]) <= set(name_ends) and ends[-1] == len(header):  # Right-aligned.
        boundaries = ends[:-1]
    elif set(starts) <= set(name_starts) and starts[0] == name_starts[0]:  # Left-aligned.
        boundaries = starts[1:]
    else:
        return []
    return [header[start:end].strip() for start, end in pairwise([0, *boundaries, len(header)])]


@dataclass(frozen=True)
class _Reader:
    read_chunks: Callable[[], Iterator[bytes]]
    label: str
    delimiter: str
    names: list[str]
    width: int  # Exceeds len(names) if rows end with a delimiter.
    first_line: int

    def scan(self, options: ScanOptions) -> Iterator[Batch]:
        def parse_part(part: _Chunk | list[Row]) -> Batch | None:
            if isinstance(part, list):
                return self._parse_rows(part)
            return self._parse_chunk(*part, options.types)

        batches = map_in_threads(parse_part, self._split_body(), options.jobs)
        return (batch for batch in batches if batch is not None and batch.frame.height)

    def pad_row(self, row: Row) -> Row:
        """Return the row with one cell per column. Surplus cells must be blank."""
        (line, cells), column_count = row, len(self.names)
        if len(cells) == column_count:
            return row
        if not is_blank(cells[column_count:]):
            raise InputError(
                f"Line {line} of {self.label} has {len(cells)} cells, but the table has "
                f"{column_count} columns. Name every column, and put quotation marks around any "
                f'cell that contains "{self.delimiter}".'
            )
        return line, cells[:column_count] + [""] * (column_count - len(cells))

    def _split_body(self) -> Iterator[_Chunk | list[Row]]:
        """Yield chunks of whole rows; from the first invalid quoting on, lists of split rows."""
        chunks, line, remainder = self._read_body_chunks(), self.first_line, b""
        for chunk in chunks:
            chunk = remainder + chunk
            end = self._find_last_row_end(chunk)
            if end is None or len(chunk) - end > MAX_ROW_BYTES:
                remainder = chunk
                break
            chunk, remainder = chunk[:end], chunk[end:]
            if chunk:
                yield line, chunk
                line += count_line_feeds(chunk)
        rows, character_count = [], 0
        lines = _split_lines(chain([remainder], chunks))
        for row in split_rows(lines, self.delimiter, line, self.label):
            rows.append(row)
            character_count += sum(map(len, row[1]))
            if character_count >= BATCH_BYTES or 4 * len(rows) >= get_batch_row_count(self.width):
                yield rows
                rows, character_count = [], 0
        yield rows

    def _read_body_chunks(self) -> Iterator[bytes]:
        skip_count = self.first_line - 1
        for chunk in self.read_chunks():
            if skip_count:
                *skipped, chunk = chunk.split(b"\n", skip_count)
                skip_count -= len(skipped)
            yield chunk

    def _find_last_row_end(self, chunk: bytes) -> int | None:
        """Return the offset after the last whole row, or None if quote parity cannot give it."""
        if self.delimiter == WHITESPACE_DELIMITER:
            return None
        if b'"' not in chunk:
            return len(chunk)
        codes = np.frombuffer(chunk, np.uint8)
        quotes = np.flatnonzero(codes == _QUOTE)
        # A chunk ends with a line feed, so index -1 is a valid stand-in for the preceding byte.
        adjacent = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
        if not np.isin(adjacent, [_QUOTE, _LINE_FEED, ord(self.delimiter)]).all():
            return None
        line_ends = np.flatnonzero(codes == _LINE_FEED)
        row_ends = line_ends[np.searchsorted(quotes, line_ends) % 2 == 0]
        return int(row_ends[-1]) + 1 if len(row_ends) else 0

    def _parse_chunk(self, line: int, data: bytes, types: ColumnTypes) -> Batch | None:
        """Try polars with `types`, then polars with strings, then the csv module."""
        for attempted_types in (types, {}) if types else ({},):
            try:
                frame = self._read_csv(data, attempted_types)
            except pl.exceptions.PolarsError:
                continue
            surplus = frame.get_columns()[len(self.names) :]
            if any(column.null_count() < frame.height for column in surplus):
                break
            frame = frame.drop(column.name for column in surplus) if surplus else frame
            batch = _drop_blank_rows(Batch(frame, _compute_line_numbers(frame, data, line)))
            # Parsed as numbers, a row of NA is indistinguishable from an empty row.
            if not attempted_types or batch.frame.height == frame.height or b"NA" not in data:
                return batch
        return self._parse_rows(split_rows(_split_lines([data]), self.delimiter, line, self.label))

    def _read_csv(self, data: bytes, types: ColumnTypes) -> pl.DataFrame:
        names = [*self.names, *(f"\n{index}" for index in range(len(self.names), self.width))]
        schema = {f"column_{i}": types.get(name, pl.String) for i, name in enumerate(names, 1)}
        # polars infers the width and compression from the first line. Unless that line is
        # regular, prepend a header, at the cost of a copy.
        first_line = data[: data.find(b"\n")]
        is_regular = (
            first_line
            and first_line[:1] in b"-0123456789"
            and b'"' not in first_line
            and first_line.count(self.delimiter.encode()) == self.width - 1
        )
        header = b"" if is_regular else f"{self.delimiter.join(schema)}\n".encode()
        numeric = [name for name, dtype in schema.items() if dtype != pl.String]
        frame = pl.read_csv(
            header + data,
            has_header=not is_regular,
            separator=self.delimiter,
            schema=schema,
            null_values=dict.fromkeys(numeric, "NA") if numeric and b"N" in data else None,
        )
        frame.columns = names
        return frame

    def _parse_rows(self, rows: Iterable[Row]) -> Batch | None:
        padded = [self.pad_row(row) for row in rows if not is_blank(row[1])]
        return make_text_batch(padded, self.names) if padded else None


def _compute_line_numbers(frame: pl.DataFrame, data: bytes, first_line: int) -> np.ndarray:
    lines = np.arange(first_line, first_line + frame.height)
    if b'"' in data and count_line_feeds(data) > frame.height:
        embedded = pl.sum_horizontal(pl.selectors.string().str.count_matches("\n", literal=True))
        lines[1:] += np.cumsum(frame.select(embedded).to_series().to_numpy()[:-1], dtype=int)
    return lines


def _drop_blank_rows(batch: Batch) -> Batch:
    is_blank_row = np.ones(batch.frame.height, bool)
    for column in map(clear_name, batch.frame.iter_columns()):
        if column.dtype == pl.String:
            is_blank_row &= ~convert_to_mask(column.str.contains(r"\S"))
        else:
            is_blank_row &= column.has_nulls() and column.is_null().to_numpy()
        if not is_blank_row.any():
            return batch
    return Batch(batch.frame.filter(~is_blank_row), batch.lines[~is_blank_row])
