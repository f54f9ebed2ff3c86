"""Read records from a CSV file, workbook or Parquet file that is named as a source."""

import logging
from collections.abc import Callable, Iterator, Mapping
from functools import partial, reduce
from itertools import count
from operator import or_

import polars as pl

from lsa.corpus.document import BOOLEANS, DocumentBatch
from lsa.corpus.field_selection import SAMPLE_RECORD_COUNT, select_fields
from lsa.corpus.format_detection import WORKBOOK_EXTENSIONS, get_extension
from lsa.corpus.limits import ExtractionError
from lsa.corpus.records import BATCH_RECORD_COUNT, RecordConverter
from lsa.corpus.sources import ReadOptions
from lsa.errors import InputError, NotFoundError
from lsa.streams.chunks import detect_file_encoding
from lsa.tables.cell_parsing import parse_dates, parse_numbers
from lsa.tables.cell_types import NUMERIC_MISSING_MARKERS, CellType, classify_cell
from lsa.tables.reader import open_table
from lsa.tables.table import Table, clear_name, concat_columns, convert_to_text

_SECONDS_PER_DAY = 86_400
# A leading zero or plus sign marks a code or a telephone number, and so do over 15 digits.
_CODE_PATTERN = r"^(?:0\d|\+|\d{16})"
_ISO_PATTERN = r"^[12]\d{3}-\d\d-\d\d(?:[ T]\d\d:\d\d:\d\d)?$"

type _CellParser = Callable[[pl.Series], pl.Series]


def read_table_records(
    table_path: str, name: str, path: str | None, options: ReadOptions
) -> Iterator[DocumentBatch]:
    """Read the table at `table_path`. Its documents belong to the source `name` at `path`."""
    table = _open_table(table_path, options)
    for note in table.notes:
        logging.getLogger(__name__).warning("%s: %s", name, note)
    encoding = detect_file_encoding(table_path, options.encoding) if table.delimiter else None
    converter, row_count = None, 0
    for frame, lines in table.read_batches():
        if converter is None:
            sample = concat_columns(map(_strip_cells, frame.head(SAMPLE_RECORD_COUNT))).to_dicts()
            fields = select_fields(sample, options, name)
            unit = "line" if table.delimiter else "row"
            converter = RecordConverter(fields, name, path, unit, options, is_json=False)
            text_names = {fields.id, fields.title, *fields.text}
            parsers = _infer_cell_parsers(table, frame, text_names - {fields.id}, fields.id, name)
        columns = [
            _strip_cells(column) if column.name in text_names else _convert_column(column, parsers)
            for column in frame
        ]
        for start in range(0, len(frame), BATCH_RECORD_COUNT):
            rows = zip(
                *(c.slice(start, BATCH_RECORD_COUNT).to_list() for c in columns), strict=True
            )
            # Without its blank cells, a row of totals or units is skipped for having no text.
            records = (
                {key: cell for key, cell in zip(table.names, row, strict=True) if cell is not None}
                for row in rows
            )
            line_numbers = lines[start : start + BATCH_RECORD_COUNT].tolist()
            numbered = zip(count(row_count + start + 1), line_numbers, records, strict=False)
            yield converter.convert_records(numbered)._replace(encoding=encoding)
        row_count += len(frame)


def _open_table(path: str, options: ReadOptions) -> Table:
    """Open a table. One that its library cannot open is skipped, like any damaged file."""
    sheet = options.sheet if get_extension(path) in WORKBOOK_EXTENSIONS else None
    try:
        return open_table(path, sheet=sheet, encoding=options.encoding)
    except NotFoundError as error:
        raise InputError(str(error)) from None
    except InputError as error:
        if error.__cause__ is None:
            raise
        if type(error.__cause__).__name__ == "PasswordError":
            raise ExtractionError("encrypted") from None
        raise ExtractionError("damaged", " ".join(str(error.__cause__).split())[:200]) from None


def _strip_cells(column: pl.Series) -> pl.Series:
    cells = convert_to_text(clear_name(column)).str.strip_chars()
    return cells.replace("", None).alias(column.name)


def _convert_column(column: pl.Series, parsers: Mapping[str, _CellParser]) -> pl.Series:
    if column.name in parsers:
        return parsers[column.name](_drop_missing_markers(column))
    if column.dtype.is_decimal():
        return column.cast(pl.Float64)
    return _strip_cells(column) if column.dtype in (pl.String, pl.Binary) else column


def _drop_missing_markers(column: pl.Series) -> pl.Series:
    cells = _strip_cells(clear_name(column))
    return cells.set(cells.str.to_lowercase().is_in(list(NUMERIC_MISSING_MARKERS)), None)


def _infer_cell_parsers(
    table: Table,
    first_frame: pl.DataFrame,
    text_names: set[str | None],
    id_name: str | None,
    source_name: str,
) -> dict[str, _CellParser]:
    """Return a parser for each untyped column in which it accepts every cell, in all batches."""
    numbers = [_parse_point_numbers, _parse_comma_numbers][:: -1 if table.delimiter == ";" else 1]
    dates = [
        partial(_parse_date_cells, is_day_first=is_day_first) for is_day_first in (False, True)
    ]
    all_parsers: list[_CellParser] = [_parse_booleans, _parse_integers, *numbers, *dates]
    candidates = {
        column.name: all_parsers
        for column in first_frame
        if column.dtype == pl.String and column.name not in {id_name, *text_names}
    }
    differing_names = set()  # Columns whose dates depend on the order of day and month.
    for frame, _ in table.read_batches() if candidates else ():
        has_text = [frame[name].is_not_null() for name in frame.columns if name in text_names]
        for name, parsers in candidates.items():
            if not parsers:
                continue
            cells = _drop_missing_markers(frame[name].filter(reduce(or_, has_text))).drop_nulls()
            if len(cells) and classify_cell(cells[0]) == CellType.text:
                parsers = [parser for parser in parsers if parser is _parse_booleans]
            if cells.str.contains(_CODE_PATTERN).any():
                parsers = [parser for parser in parsers if parser in dates]
            cells = cells.unique()
            # A few cells eliminate most parsers, at a fraction of the cost.
            parsers = [p for p in parsers if len(cells) < 100 or not p(cells.head(10)).has_nulls()]
            candidates[name] = parsers = [p for p in parsers if not p(cells).has_nulls()]
            if parsers == dates and not dates[0](cells).equals(dates[1](cells)):
                differing_names.add(name)
        if not any(candidates.values()):
            break
    for name in sorted(differing_names):
        if len(candidates[name]) == 2:
            candidates[name] = []
            message = (
                'The dates in "%s" of %s may be day-first or month-first, so they are kept as '
                "text; write them as 2024-01-31."
            )
            logging.getLogger(__name__).warning(message, name, source_name)
    return {name: parsers[0] for name, parsers in candidates.items() if parsers}


def _parse_booleans(cells: pl.Series) -> pl.Series:
    return cells.str.to_lowercase().replace_strict(BOOLEANS, default=None, return_dtype=pl.Boolean)


def _parse_integers(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.Int64, strict=False)


def _parse_number_cells(cells: pl.Series, convention: int) -> pl.Series:
    """A currency or percent sign is accepted. Other units are not, since they may differ."""
    candidates = parse_numbers(cells.fill_null(""))
    has_unit = candidates.units.str.contains(r"\p{L}").fill_null(False)
    return pl.Series(candidates[convention], nan_to_null=True).set(has_unit, None)


_parse_point_numbers = partial(_parse_number_cells, convention=0)
_parse_comma_numbers = partial(_parse_number_cells, convention=1)


def _parse_date_cells(cells: pl.Series, is_day_first: bool) -> pl.Series:
    """Return dates, or datetimes if any cell has a time. A time with no date is rejected."""
    if cells.str.contains(_ISO_PATTERN).all():  # Far faster than trying every format.
        cells_with_time = cells.str.replace("T", " ").str.replace(r"^(.{10})$", "$1 00:00:00")
        times = cells_with_time.str.to_datetime("%F %T", time_unit="ms", strict=False)
    else:
        days = pl.Series(parse_dates(cells.fill_null(""))[is_day_first], nan_to_null=True)
        days = days.set(cells.str.contains(r"^\d\d?:").fill_null(False), None)
        times = (days * _SECONDS_PER_DAY * 1000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
    return times if cells.str.contains(":").any() else times.cast(pl.Date)
