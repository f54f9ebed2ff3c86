"""Locate the header and the first data row among the first rows of a sheet or text file."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise, zip_longest
from statistics import median_low
from typing import NamedTuple

from lsa.errors import InputError
from lsa.tables.cell_types import CellType, classify_cell, parse_plain_number
from lsa.tables.table import Row, is_blank

_MAX_HEAD_ROWS, _MAX_HEAD_CELLS, _MIN_HEAD_ROWS = 200, 10_000, 8
_TYPE_VOTE_COUNT = 9  # The number of cells whose majority decides a column's type.
_MAX_NAME_LENGTH = 40
_UNIT = re.compile(r"\(.*\)|\[.*\]|[^\w?]{1,2}|°.|[kcmµn]?[mgls][23²³]?|.{1,3}/.{1,3}|years?|days?")
_CENSORED_VALUE = re.compile(r"\s*[<>≤≥]=? ?-?[.,]?\d")  # Such as "<0.1".
_DIGITS, _NON_WORD = re.compile(r"\d+"), re.compile(r"[\W_]+")
_SURVEY_FIELDS = {"startdate", "enddate", "responseid", "recordeddate", "progress", "finished"}
_ANSWER_KINDS = {"Response", "Open-Ended Response"}
_LABEL_COLUMN_NAME = re.compile(
    r"(?i)(?:sample|spectrum|subject|gene|compound|wavelength|time)?[ _]?(?:id|name|label)?s?"
)

_Cells = Sequence[str]


class Layout(NamedTuple):
    header: list[str]  # Empty if the table has none.
    body: list[Row]  # The data rows within the head.
    notes: list[str]
    header_line: int  # 0 if the table has no header.


class _RowProfile(NamedTuple):
    """How a row's cells compare with the types of the numeric and date columns."""

    match_count: int
    mismatch_count: int
    filled_count: int  # Non-empty cells in all columns.


def read_head(rows: Iterable[Row], header_row: int | None = None) -> list[Row]:
    """Return enough non-empty rows, from `header_row` on, for `detect_layout`."""
    head: list[Row] = []
    cell_count = 0
    for line, cells in rows:
        if is_blank(cells) or line < (header_row or 0):
            continue
        head.append((line, cells))
        cell_count += len(cells)
        if len(head) >= (_MAX_HEAD_ROWS if cell_count < _MAX_HEAD_CELLS else _MIN_HEAD_ROWS):
            break
    return head


def detect_layout(head: Sequence[Row], label: str, header_row: int | None = None) -> Layout:
    """Split `head` into header and body. `header_row` is the header's line, or 0 for no header."""
    if header_row and (not head or head[0][0] != header_row):
        raise InputError(f"Row {header_row} of {label} is empty, so it cannot be the header.")
    if not head:
        raise InputError(f"{label} is empty.")
    header_index: int | None
    if header_row != 0 and (survey_row_count := _count_survey_header_rows(head)):
        header_index, body_index = 0, survey_row_count
    elif header_row is None:
        header_index, body_index = _locate_header(head)
    else:
        header_index, body_index = (0, 1) if header_row else (None, 0)
    if body_index >= len(head):
        raise InputError(f"{label} has a header but no rows.")
    notes = []
    if skipped := [head[index][0] for index in range(body_index) if index != header_index]:
        lines = ", ".join(map(str, skipped)) if len(skipped) < 6 else f"up to {skipped[-1]}"
        notes.append(
            f"Skipped as titles, units or extra headers: row{'s' * (len(skipped) > 1)} {lines}."
        )
    line, cells = head[body_index if header_index is None else header_index]
    if header_index is None:
        hint = f"; if row {line} names them, use `header_row={line}`" * (header_row is None)
        notes.append(f"There is no header, so columns are numbered from 1{hint}.")
    elif header_row is None and len(_extract_numbers(cells)) > len(cells) / 2:
        notes.append(f"Row {line} is the header; if it is data, use `header_row=0`.")
    header, header_line = ([], 0) if header_index is None else (cells, line)
    return Layout(header, list(head[body_index:]), notes, header_line)


def _count_survey_header_rows(head: Sequence[Row]) -> int:
    """Return the number of header rows of a survey export, or 0 for any other table.

    Qualtrics repeats the names as questions and may add a row of JSON import ids. SurveyMonkey
    adds a row of answer kinds. Column types cannot show this if there are few responses.
    """
    rows = [cells for _, cells in head[:3]]
    for index, cells in enumerate(rows[1:], 2):
        if all(cell.startswith('{"ImportId"') for cell in cells if cell):
            return index
    if len(rows) < 2:
        return 0
    pairs = ([_NON_WORD.sub("", c).lower() for c in pair] for pair in zip(*rows[:2], strict=False))
    repeated = {name for name, label in pairs if name == label}
    has_answer_kinds = not rows[1][0] and not _ANSWER_KINDS.isdisjoint(rows[1])
    return 2 if has_answer_kinds or len(repeated & _SURVEY_FIELDS) > 1 else 0


def _locate_header(head: Sequence[Row]) -> tuple[int | None, int]:
    """Return the indices in `head` of the header, if any, and of the first data row."""
    rows = [cells for _, cells in head]
    lower_half = rows[len(rows) // 2 :]  # Titles are at the top, so these rows are data.
    typical_width = median_low(map(_count_filled, lower_half))
    column_types = _infer_column_types(lower_half) or _infer_column_types(rows[1:])
    profiles = []
    for cells, next_cells in zip_longest(rows, rows[1:], fillvalue=()) if column_types else ():
        profiles.append(_profile_row(cells, column_types))
        if _is_data_row(profiles[-1], typical_width) or _starts_label_sequence(cells, next_cells):
            break
    else:
        return _locate_text_header(rows, typical_width)

    start = len(profiles) - 1
    wide = [index for index in range(start) if _is_wide_row(rows[index], typical_width)]
    candidates = [i for i in wide if profiles[i].mismatch_count >= max(1, profiles[i].match_count)]
    if candidates:
        return _select_header(head, profiles, candidates)
    if _is_numeric_header(rows[start], rows[start + 1 :]):
        return start, start + 1
    for index in wide:  # A saved data frame whose only numeric column is its unnamed index.
        if not profiles[index].match_count and not rows[index][0].strip():
            return index, index + 1
    while start and _is_sparse_data_row(profiles[start - 1], rows[start - 1], rows[start]):
        start -= 1
    return None, start


def _count_filled(cells: _Cells) -> int:
    return len(list(filter(str.strip, cells)))


def _infer_column_types(rows: Sequence[_Cells]) -> dict[int, CellType]:
    """Return the majority type of each column for which it is not text, by column index."""
    column_types: dict[int, CellType] = {}
    for index, cells in enumerate(zip_longest(*rows, fillvalue="")):
        types = (type_ for type_ in map(classify_cell, cells) if type_ is not CellType.missing)
        votes = list(islice(types, _TYPE_VOTE_COUNT))
        if (majority := max(votes, key=votes.count, default=CellType.text)) is not CellType.text:
            column_types[index] = majority
    return column_types


def _profile_row(cells: _Cells, column_types: dict[int, CellType]) -> _RowProfile:
    types = {index: classify_cell(cells[index]) for index in column_types if index < len(cells)}
    matches = [t is column_types[index] for index, t in types.items() if t is not CellType.missing]
    return _RowProfile(matches.count(True), matches.count(False), _count_filled(cells))


def _is_data_row(row: _RowProfile, typical_width: int) -> bool:
    is_key_value = row.filled_count <= 2 < typical_width  # Such as "Exported on, 2024-05-01".
    is_wide = 2 * row.filled_count > typical_width
    return row.match_count > row.mismatch_count and is_wide and not is_key_value


def _starts_label_sequence(cells: _Cells, next_cells: _Cells) -> bool:
    """Return whether two rows have labels that differ only in digits, such as "s1" and "s2"."""
    if not next_cells or cells[0] == next_cells[0]:
        return False
    return (
        _count_filled(cells) >= max(2, _count_filled(next_cells))
        and _DIGITS.sub("0", cells[0]) == _DIGITS.sub("0", next_cells[0])
        and classify_cell(cells[0]) is CellType.text
    )


def _is_sparse_data_row(row: _RowProfile, cells: _Cells, next_cells: _Cells) -> bool:
    is_plausible = row.match_count > row.mismatch_count or row.filled_count == len(cells)
    return len(cells) == len(next_cells) and is_plausible


def _is_wide_row(cells: _Cells, typical_width: int) -> bool:
    filled_count = _count_filled(cells) + (not cells[0].strip())
    return filled_count >= min(typical_width, 2) and 2 * filled_count >= typical_width


def _select_header(
    head: Sequence[Row], profiles: Sequence[_RowProfile], candidates: list[int]
) -> tuple[int, int]:
    """Select the column names from among rows of metadata, group names, names and units."""

    def score_row(index: int) -> tuple[bool, int, bool]:
        cells = [cell.strip() for cell in head[index][1]]
        follows_blank_row = index > 0 and head[index][0] > head[index - 1][0] + 1
        unique_count = len(set(cells) - {""}) + (not cells[0])
        is_all_text = not profiles[index].match_count
        return is_all_text, unique_count, follows_blank_row and not _is_unit_row(cells)

    header_index = max(candidates, key=score_row)
    start = header_index + 1
    while start < len(profiles) - 1 and _is_subheader(profiles[start], head[start][1]):
        start += 1
    return header_index, start


def _is_subheader(row: _RowProfile, cells: _Cells) -> bool:
    if set(map(str.strip, cells)) <= {
        "",
        "-",
        "--",
        "---",
    }:  # A separator, or units that are all "-".
        return True
    if row.match_count or any(map(_CENSORED_VALUE.match, cells)):
        return False
    return row.mismatch_count > 1 or (row.mismatch_count == 1 and _is_unit_row(cells))


def _is_unit_row(cells: _Cells) -> bool:
    return all(map(_UNIT.fullmatch, filter(None, map(str.strip, cells))))


def _is_numeric_header(cells: _Cells, rows: Sequence[_Cells]) -> bool:
    """Recognize years, times, wavelengths or column indices above `rows` that are unlike them."""
    numbers, body = _extract_numbers(cells), [_extract_numbers(row) for row in rows[:20]]
    if len(numbers) < 2 or not body or not _is_monotonic(numbers):
        return False
    if _is_labeled_axis(cells, rows[:20], body):
        return True
    if all(number.is_integer() and 1800 <= number <= 2100 for number in numbers):
        return not all(1800 <= number <= 2100 for row in body for number in row)
    if len(numbers) >= 3 and _has_integers_above_fractions(cells, rows[:20]):
        return True
    if _is_evenly_spaced(numbers) and not any(map(_is_evenly_spaced, body)):
        has_fractions = any(not number.is_integer() for row in body for number in row)
        is_index = numbers[0] in (0, 1) and numbers[1] == numbers[0] + 1
        return len(numbers) >= 5 or (is_index and has_fractions)
    return len(numbers) >= 12 and not any(map(_is_monotonic, body))


def _is_labeled_axis(cells: _Cells, rows: Sequence[_Cells], body: list[list[float]]) -> bool:
    """Recognize a word and monotonic numbers, such as "sample,400.5,401", above named rows."""
    labels = [row[0].strip() for row in (cells, *rows)]
    if (
        any(classify_cell(label) is not CellType.text for label in labels)
        or labels[0] in labels[1:]
    ):
        return False
    patterns, numbers = [_DIGITS.sub("0", label) for label in labels], _extract_numbers(cells)
    if _LABEL_COLUMN_NAME.fullmatch(labels[0]):
        return True
    if len(numbers) < 3 or len(rows) < 3:
        return False
    values = [value for row in body for value in row] or numbers
    is_disjoint = min(numbers) > max(values) or max(numbers) < min(values)
    has_other_label = len(set(patterns[1:])) == 1 and patterns[0] != patterns[1]
    is_only_monotonic = 2 * sum(map(_is_monotonic, body)) < len(body)
    return is_only_monotonic and (has_other_label or is_disjoint or _is_evenly_spaced(numbers))


def _has_integers_above_fractions(cells: _Cells, rows: Sequence[_Cells]) -> bool:
    def has_fractions(column: _Cells) -> bool:
        numbers = _extract_numbers(column)
        return sum(not number.is_integer() for number in numbers) > max(2, 0.7 * len(numbers))

    return all(
        cell.strip().removeprefix("-").isdecimal() and has_fractions(column)
        for cell, *column in zip_longest(cells, *rows, fillvalue="")
        if _extract_numbers([cell])
    )


def _extract_numbers(cells: _Cells) -> list[float]:
    """Return the values of the cells that are plain numbers, with either decimal mark."""
    values = (parse_plain_number(cell.replace(",", ".")) for cell in cells)
    return [value for value in values if value is not None]


def _is_monotonic(numbers: Sequence[float]) -> bool:
    pairs = list(pairwise(numbers))
    return all(a < b for a, b in pairs) or all(a > b for a, b in pairs)


def _is_evenly_spaced(numbers: Sequence[float]) -> bool:
    steps = {round(b - a, 9) for a, b in pairwise(numbers)}
    return len(steps) == 1 and 0 not in steps and (len(numbers) > 2 or steps == {1})


def _locate_text_header(rows: Sequence[_Cells], typical_width: int) -> tuple[int | None, int]:
    """In a table of text, the first wide row is the header unless it resembles the others."""
    widths = (_count_filled(row) + (not row[0].strip()) for row in rows)
    start = next(index for index, width in enumerate(widths) if width >= min(typical_width, 3))
    for index, cell in enumerate(rows[start]):
        column = [row[index] for row in rows[start + 1 :] if index < len(row)]
        is_prose = column and _is_prose(cell) and median_low(map(len, column)) > 20
        if is_prose or (cell.strip() and column.count(cell) > 1):
            return None, start
    return start, start + 1


def _is_prose(cell: str) -> bool:
    text = cell.strip()
    if text.endswith(("?", ":")):  # A questionnaire's column names are its questions.
        return False
    return len(text) > _MAX_NAME_LENGTH or (len(text.split()) > 2 and text[-1] in ".!")
