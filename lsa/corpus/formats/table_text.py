"""Extract a workbook or Parquet file as one text, with a line for each row."""

import io
from collections.abc import Iterator

import python_calamine as calamine
lazy import polars as pl

from lsa.corpus import limits
from lsa.corpus.content import ExtractedText, strip_base64
from lsa.corpus.field_selection import flatten_value
from lsa.corpus.limits import ExtractionError
lazy from lsa.tables.reader import read_text_rows


def extract_workbook(data: bytes, title: str) -> ExtractedText:
    """Return a page for each sheet. calamine needs a tenth of the memory that anydoc does."""
    try:
        with calamine.load_workbook(io.BytesIO(data)) as workbook:
            sheets = [
                (sheet.name, "\n".join(_read_sheet_rows(workbook, sheet)))
                for sheet in workbook.sheets_metadata
            ]
    except calamine.PasswordError:
        raise ExtractionError("encrypted") from None
    if not any(text for _, text in sheets):
        raise ExtractionError("no text")
    pages = (f"{name}\n\n{text}\n" if text else "" for name, text in sheets)
    return ExtractedText("\f".join(pages), title, "sheet")


def _read_sheet_rows(
    workbook: calamine.CalamineWorkbook, metadata: calamine.SheetMetadata
) -> Iterator[str]:
    if metadata.typ != calamine.SheetTypeEnum.WorkSheet:
        return
    sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
    for row in sheet.iter_rows() if sheet.start else ():
        if line := "\t".join([flatten_value(cell) for cell in row if cell != ""]):
            yield line.replace("\f", " ")


def extract_parquet(path: str) -> ExtractedText:
    lines: list[str] = []
    byte_count = 0
    for frame in read_text_rows(path):
        rows = frame.select(pl.concat_str(pl.all(), separator="\t", ignore_nulls=True)).to_series()
        byte_count += int(rows.str.len_bytes().sum())
        limits.check_size(byte_count, limits.MAX_TEXT_BYTES, "its text")
        lines += rows if lines else ["\t".join(frame.columns), *rows]
    if not byte_count:
        raise ExtractionError("no text")
    return ExtractedText(strip_base64("\n".join(lines)))
