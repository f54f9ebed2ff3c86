"""Read queries from JSON, TREC topics, a table, or one query a line."""

import html
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from lsa.corpus.content import strip_ansi_codes
from lsa.errors import InputError
from lsa.evaluation.id_alignment import normalize_numeric_id
from lsa.evaluation.qrels import list_used_columns
from lsa.streams.decoding import decode_text
lazy from lsa.tables.reader import open_stream
lazy from lsa.tables.table import convert_to_text

if TYPE_CHECKING:
    from lsa.tables.table import Table

# (id, text) pairs, before ids are checked for uniqueness.
type _Pairs = Iterable[tuple[str, str]]

_ID_FIELDS = ("_id", "id", "qid", "query_id", "query-id")
_TEXT_FIELDS = ("text", "query", "question")
_TABLE_SUFFIXES = (".csv", ".xlsx", ".xls", ".ods", ".parquet")
_HEADER_LINE = re.compile(r"(?:q|query|topic)?[-_]?id\W+(?:text|query|question|title)", re.I)
_ID_AND_TEXT = re.compile(r"([A-Za-z_-]*[0-9][\w-]*?)[.:,;)]?(?:\s+|(?<=[:,;]))(.+)")

_TOPIC_START = re.compile(r"<top(?:ic)?(\s[^<>]*)?>", re.I)
_TOPIC_NUMBER_ATTRIBUTE = re.compile(r"""\b(?:number|num|id)\s*=\s*["']([^"']+)""", re.I)
# In classic TREC topics a field has no closing tag, and may start with a label such as "Number:".
_TOPIC_NUMBER = re.compile(r"<num>\s*+(?:number\s*:)?\s*+([^\s<]+)", re.I)
_TOPIC_TEXT_FIELDS = [
    re.compile(rf"<{tag}>\s*(?:(?:topic|description)\s*:)?(.*?)(?=</?\w[^<>]*>|\Z)", re.I | re.S)
    for tag in (r"query", r"(?:\w\w-)?title", r"desc(?:ription)?")
]


def read_queries(path: str | os.PathLike[str], judged_ids: Collection[str] = ()) -> dict[str, str]:
    """Return query texts by id. A query without an id gets its line number.

    `judged_ids`, the query ids of the qrels, decide whether a line such as "747 engines" starts
    with an id.
    """
    data, source = Path(path).read_bytes(), f'"{path}"'
    if Path(path).suffix.lower() in _TABLE_SUFFIXES:
        return _collect_queries(_parse_table(data, source), source)
    return _collect_queries(_parse_text(data, source, judged_ids), source)


def read_query_stream(stream: BinaryIO) -> dict[str, str]:
    """Return the queries on standard input, in any of the text formats of `read_queries`."""
    return _collect_queries(_parse_text(stream.read(), "Standard input", ()), "Standard input")


def _collect_queries(pairs: _Pairs, source: str) -> dict[str, str]:
    queries: dict[str, str] = {}
    for id, text in pairs:
        if queries.setdefault(id, text) != text:
            raise InputError(f'{source} has two queries with the id "{id}"; make ids unique.')
    if not queries:
        raise InputError(f"{source} holds no queries.")
    return {id: strip_ansi_codes(text) for id, text in queries.items()}


def _parse_text(data: bytes, source: str, judged_ids: Collection[str]) -> _Pairs:
    """Detect the format of a text file and parse it."""
    content = decode_text(data)
    if "\0" in content:
        raise InputError(f"{source} is not text; give JSON Lines, or one query a line, in UTF-8.")
    all_lines = enumerate(map(str.strip, re.split("\r\n?|\n", content)), 1)
    lines = {line_number: line for line_number, line in all_lines if line}
    if not lines:
        return ()
    json_value, first_line = _parse_json(content), next(iter(lines.values()))
    if isinstance(json_value, list):
        return _parse_records(dict(enumerate(json_value, 1)), "Item", source)
    if isinstance(json_value, dict) and len(lines) > 1:
        return _parse_records({1: json_value}, "Line", source)
    object_count = sum(line.lstrip("[ ").startswith("{") for line in lines.values())
    if 2 * object_count >= len(lines) or first_line in "[{":
        return _parse_records({n: _parse_json(line) for n, line in lines.items()}, "Line", source)
    if _TOPIC_START.search(content):
        return _parse_trec_topics(content, source)
    has_tabs = 2 * sum("\t" in line for line in lines.values()) >= len(lines)
    if has_tabs or (_HEADER_LINE.fullmatch(first_line) and " " not in first_line):
        return _parse_table(data, source)
    return _parse_lines(lines, judged_ids)


def _parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return None


def _parse_records(records: Mapping[int, object], unit: str, source: str) -> _Pairs:
    for position, record in records.items():
        fields = record if isinstance(record, dict) else {"text": record}
        text = next((fields[name] for name in _TEXT_FIELDS if name in fields), None)
        id = next((fields[name] for name in _ID_FIELDS if fields.get(name) is not None), position)
        if not isinstance(text, str):
            example = '{"_id": "1", "text": "moon"}'
            raise InputError(f"{unit} {position} of {source} is not a query like {example}.")
        yield str(id), text


def _parse_trec_topics(content: str, source: str) -> _Pairs:
    parts = _TOPIC_START.split(content)
    for position, (attributes, body) in enumerate(zip(parts[1::2], parts[2::2], strict=True), 1):
        id_match = _TOPIC_NUMBER.search(body) or _TOPIC_NUMBER_ATTRIBUTE.search(attributes or "")
        text_matches = (pattern.search(body) for pattern in _TOPIC_TEXT_FIELDS)
        text = next((match[1] for match in text_matches if match and match[1].strip()), None)
        if not id_match or text is None:
            raise InputError(
                f"Topic {position} of {source} needs a <num> and a <title> or <query>."
            )
        yield id_match[1], " ".join(html.unescape(text).split())


def _parse_lines(lines: Mapping[int, str], judged_ids: Collection[str]) -> _Pairs:
    """Parse one query a line, splitting off a leading id only where there is evidence for one."""
    numbered = [(str(line_number), line) for line_number, line in lines.items()]
    texts = list(lines.values())
    has_header = len(texts) > 1 and bool(_HEADER_LINE.fullmatch(texts[0]))
    prefixed = [(match[1], match[2]) for match in map(_ID_AND_TEXT.fullmatch, texts) if match]
    if len(prefixed) <= 0.9 * (len(texts) - has_header):
        return numbered
    if judged_ids:
        expected_ids = set(map(normalize_numeric_id, judged_ids))
        return max(
            (prefixed, numbered),
            key=lambda pairs: len(expected_ids & {normalize_numeric_id(id) for id, _ in pairs}),
        )
    # A leading year or model number belongs to the query; the sequence 1, 2, 3... does not.
    digits = [re.sub(r"^\D*0*", "", id) for id, _ in prefixed]
    is_sequence = len(texts) > 1 and digits == [str(n + 1) for n in range(len(texts))]
    return prefixed if has_header or is_sequence else numbered


def _parse_table(data: bytes, source: str) -> Iterator[tuple[str, str]]:
    table = open_stream(BytesIO(data), source)
    id_column = next(filter(None, map(table.match_column, _ID_FIELDS)), None)
    text_column = next(filter(None, map(table.match_column, _TEXT_FIELDS)), None)
    names = list_used_columns(table)
    if text_column and not id_column and names[1:] == [text_column]:
        id_column = names[0]
    if not text_column:
        if len(names) > 2 or names == [id_column]:
            raise InputError(f'{source} needs two columns, or columns named "id" and "text".')
        if table.has_header and not id_column:  # A first row without a known name is a query.
            table = open_stream(BytesIO(data), source, header_row=0)
            names = table.names[: len(names)]
        id_column = id_column or (_infer_id_column(table, names) if len(names) == 2 else None)
        text_column = next((name for name in names if name != id_column), names[0])
    for frame, line_numbers in table.read_batches():
        texts = convert_to_text(frame[text_column]).fill_null("").str.strip_chars()
        ids = (
            convert_to_text(frame[id_column]).str.strip_chars() if id_column else [""] * len(frame)
        )
        for id, line_number, text in zip(ids, line_numbers.tolist(), texts, strict=True):
            if "\t" in text and len(table.names) == 1:
                raise InputError(
                    f"Line {line_number} of {source} has a tab, but not every line does; "
                    "give an id, a tab and a query on each line, or one query a line."
                )
            if text:
                yield id or str(line_number), text


def _infer_id_column(table: Table, names: list[str]) -> str:
    """Return the first of two unnamed columns, or the second if only the first contains spaces."""
    frame, _ = next(iter(table.read_batches()))
    has_spaces = [
        convert_to_text(frame[n]).str.strip_chars().str.contains(" ").any() for n in names
    ]
    return names[bool(has_spaces[0] and not has_spaces[1])]
