"""Read relevance judgements (qrels) in TREC format, or from a table such as BEIR's."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, Any

from lsa.errors import InputError
from lsa.streams.decoding import decode_text
lazy from lsa.tables.reader import open_table
lazy from lsa.tables.table import convert_to_text

if TYPE_CHECKING:
    from lsa.tables.table import Table

# Grades by query id and then by document id.
type Qrels = dict[str, dict[str, int]]
# A location for error messages, and the fields (query id, document id, grade).
type _Row = tuple[str, Sequence[str]]

# trec_eval allocates a counter for every grade up to the maximum.
_MAX_GRADE = 1000
_TREC_LINE = re.compile(r"""([^\s,;|"]+)\s+(?:Q?[\d.]+\s+)?(\S+)\s+(\S+)""")
_HINT = 'give a query id, a document id and a grade, as in "1 0 doc7 2" or a table of the three'
_QUERY_HEADER = re.compile(r"(query|topic|question)(id|no)?|qid")
_DOCUMENT_HEADER = re.compile(r"(corpus|doc|document|passage)(id|no)?|pid|did")
_GRADE_HEADER = re.compile(r"score|rel|relevance|relevant|grade|label|judge?ment")


def load_qrels(qrels: str | os.PathLike[str] | Mapping[Any, Mapping[Any, Any]]) -> Qrels:
    """Read qrels from a file, or validate a mapping of them."""
    if isinstance(qrels, Mapping):
        return {
            str(query): {str(id): _parse_grade(g, f'query "{query}"') for id, g in grades.items()}
            for query, grades in qrels.items()
            if grades
        }
    result: Qrels = {}
    for location, (query, document, text) in _read_rows(qrels):
        if not (query and document and text):
            raise InputError(f"A value is missing on {location}; {_HINT}.")
        grade = _parse_grade(text, location)
        if result.setdefault(query, {}).setdefault(document, grade) != grade:
            raise InputError(
                f'Document "{document}" gets a second grade for query "{query}" on {location}; '
                "keep one of the two."
            )
    if not result:
        raise InputError(f"{qrels} holds no judgements; {_HINT}.")
    return result


def _parse_grade(value: Any, location: str) -> int:
    """Return `value` as an integer grade. Every negative grade becomes -1."""
    try:
        grade = float(
            value.replace("−", "-").replace(",", ".") if isinstance(value, str) else value
        )
    except ValueError, TypeError:
        grade = float("nan")
    if not grade.is_integer() or grade > _MAX_GRADE:
        raise InputError(
            f'The grade "{value}" on {location} is not an integer up to {_MAX_GRADE:,}.'
        )
    # trec_eval treats all negative grades as unjudged, but can crash on those below -1.
    return max(int(grade), -1)


def _read_rows(path: str | os.PathLike[str]) -> Iterator[_Row]:
    """Read the file as TREC qrels if at least half of its lines match, and otherwise as a table."""
    all_lines = enumerate(map(str.strip, decode_text(Path(path).read_bytes()).splitlines()), 1)
    lines = {number: line for number, line in all_lines if line and not line.startswith("#")}
    # A line with two tabs is a table row, whose ids may contain spaces.
    is_trec = [line.count("\t") < 2 and bool(_TREC_LINE.fullmatch(line)) for line in lines.values()]
    return (
        _read_trec_rows(lines, path) if 2 * sum(is_trec) >= len(lines) else _read_table_rows(path)
    )


def _read_trec_rows(lines: dict[int, str], path: object) -> Iterator[_Row]:
    field_count = mode([len(line.split()) for line in list(lines.values())[:99]] or [0])
    for position, (line_number, line) in enumerate(lines.items()):
        if position == 0 and _GRADE_HEADER.fullmatch(line.split()[-1].lower()):
            continue
        match = _TREC_LINE.fullmatch(line)
        # A four-field line with a field missing would otherwise parse as a three-field line.
        if not match or len(line.split()) != field_count:
            raise InputError(f"Line {line_number} of {path} is unlike the others; {_HINT}.")
        yield f"line {line_number} of {path}", match.groups()


def _read_table_rows(path: str | os.PathLike[str]) -> Iterator[_Row]:
    table = open_table(path)
    if table.has_header and re.fullmatch(r"-?[0-9]+(_[0-9])?", table.names[-1]):
        table = open_table(path, header_row=0)
    names = _select_columns(table)
    for frame, line_numbers in table.read_batches():
        columns = (convert_to_text(frame[name]).fill_null("").str.strip_chars() for name in names)
        for line_number, *cells in zip(line_numbers.tolist(), *columns, strict=True):
            if not _GRADE_HEADER.fullmatch(cells[2].lower()):
                yield table.format_location(line_number), cells


def list_used_columns(table: Table) -> list[str]:
    """Return the column names, without the empty last column that trailing delimiters create."""
    last_index = len(table.names) - 1
    is_unused = table.sample and not any("".join(row[last_index:]) for row in table.sample)
    return table.names[:last_index] if is_unused else table.names


def _select_columns(table: Table) -> list[str]:
    """Return the query, document and grade columns, by header or else by position."""
    names = list_used_columns(table)
    names_by_key = {re.sub(r"[\W_]", "", name.lower()): name for name in names}
    # Longest first: if both "query_id" and "query" exist, the latter is the query's text.
    keys = sorted(names_by_key, key=len, reverse=True)
    matches = [
        next((names_by_key[key] for key in keys if header.fullmatch(key)), "")
        for header in (_QUERY_HEADER, _DOCUMENT_HEADER, _GRADE_HEADER)
    ]
    if all(matches):
        return matches
    if len(names) == 4 and all(re.fullmatch(r"Q?\d(\.\d)?", row[1]) for row in table.sample):
        names = [names[0], *names[2:]]  # TREC's iteration field is unused.
    if len(names) != 3:
        raise InputError(f"{table.label} does not look like relevance judgements; {_HINT}.")
    unmatched = (name for name in names if name not in matches)
    return [name or next(unmatched) for name in matches]
