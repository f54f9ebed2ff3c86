"""Delimiter detection, and a row splitter that tolerates invalid quoting."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from lsa.errors import InputError
from lsa.tables.cell_types import CellType, classify_cell
from lsa.tables.table import Row, is_blank

MAX_ROW_BYTES = 64_000_000
WHITESPACE_DELIMITER = " "  # Matches any run of spaces and tabs.
_NO_DELIMITER = "\x1f"  # For a table of one column.
_DELIMITERS = ("\t", ";", ",", "|")
_SAMPLE_ROWS, _SAMPLE_COLUMNS = 100, 40
_SEP_DIRECTIVE = re.compile(r'"?sep=(.)"?[,;\t]*', re.IGNORECASE)


class _DelimiterScore(NamedTuple):
    consistency: float = 0.0  # The fraction of rows that have the most common cell count.
    numeric_fraction: float = 0.0
    splits_first_row: bool = False


def parse_sep_directive(line: str) -> str | None:
    """Return the delimiter that an Excel directive such as `sep=;` declares."""
    match = _SEP_DIRECTIVE.fullmatch(line.rstrip("\n"))
    return match[1] if match and match[1].isascii() else None


def detect_delimiter(lines: list[str]) -> str:
    """Return the delimiter with the most consistent cell counts, and then the most numbers."""
    text = "".join(lines)
    scores = {
        delimiter: _score_delimiter(lines, delimiter) if delimiter in text else _DelimiterScore()
        for delimiter in _DELIMITERS
    }
    best = max(scores, key=scores.__getitem__)
    consistency, numeric_fraction, splits_first_row = scores[best]
    if consistency < 0.9 or not splits_first_row:
        spaces = _score_delimiter(lines, WHITESPACE_DELIMITER)
        if spaces.consistency > max(consistency, 0.7) and spaces.numeric_fraction >= 0.5:
            return WHITESPACE_DELIMITER
    if consistency >= 0.9 or (consistency and (splits_first_row or numeric_fraction > 0.2)):
        return best
    return _NO_DELIMITER  # Commas in a single column of sentences are punctuation.


def _score_delimiter(lines: list[str], delimiter: str) -> _DelimiterScore:
    rows = []
    with suppress(InputError):  # The sample ends inside a quoted cell, or the delimiter is wrong.
        for _, cells in islice(split_rows(lines, delimiter, 1, ""), _SAMPLE_ROWS):
            if not is_blank(cells):
                rows.append(cells)
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    if not widths:
        return _DelimiterScore()
    width, row_count = widths.most_common(1)[0]
    first_index = next(index for index, cells in enumerate(rows) if len(cells) == width)
    types = [classify_cell(cell) for row in rows[-10:] for cell in row[:_SAMPLE_COLUMNS]]
    consistency = row_count / len(rows)
    if row_count > 2 and row_count >= 0.8 * (len(rows) - first_index):  # Ignore title rows.
        consistency = 0.9 + consistency / 10
    return _DelimiterScore(consistency, types.count(CellType.number) / len(types), len(rows[0]) > 1)


def split_rows(lines: Iterable[str], delimiter: str, first_line: int, label: str) -> Iterator[Row]:
    """Yield each row with its line number, counting from `first_line`.

    A line with invalid quoting, as in many TSV files, is split literally if that gives as many
    cells as the previous row has.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    source, pushed_back, row_lines = iter(lines), deque[str](), list[str]()
    quote_padding = re.compile(f'" +(?=[{re.escape(delimiter)}\n])')

    def feed_lines() -> Iterator[str]:
        while text := pushed_back.popleft() if pushed_back else next(source, ""):
            row_lines.append(text)
            if delimiter == WHITESPACE_DELIMITER:
                yield text.replace("\t", " ").strip().removeprefix("# ") + "\n"
            else:
                yield quote_padding.sub('"', text) if len(row_lines) == 1 and '" ' in text else text

    line, width = first_line, None
    while True:
        reader = csv.reader(feed_lines(), delimiter=delimiter, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                yield line, cells
                line, width = line + len(row_lines), len(cells) or width
                row_lines.clear()
            return
        except csv.Error as error:
            cells = row_lines[0].rstrip("\n").split(delimiter)
            is_literal = delimiter in ("\t", _NO_DELIMITER) or not any(
                cell.count('"') % 2 for cell in cells
            )
            if width not in (None, len(cells)) or not is_literal:
                raise InputError(
                    f"Line {line} of {label} opens a quotation mark that is not closed at the end "
                    'of a cell. Close it, and write any " inside a quoted cell as "".'
                ) from error
            yield line, cells
            line += 1
            pushed_back.extendleft(reversed(row_lines[1:]))
            row_lines.clear()
