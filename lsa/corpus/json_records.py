"""Read records from JSON Lines and from lists in JSON files."""

import json
import logging
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Any

import msgspec

from lsa.corpus import limits
from lsa.corpus.byte_ranges import open_line_chunks
from lsa.corpus.content import repair_surrogates
from lsa.corpus.document import DocumentBatch
from lsa.corpus.field_selection import (
    SAMPLE_RECORD_COUNT,
    TEXT_NAMES,
    has_text_field,
    select_fields,
)
from lsa.corpus.format_detection import JSON_ARRAY_START
from lsa.corpus.limits import ExtractionError
from lsa.corpus.records import BATCH_RECORD_COUNT, Record, RecordConverter
from lsa.corpus.sources import ReadOptions
from lsa.corpus.walk import SourceFile

_SAMPLE_CHUNK_BYTES = 1 << 16
_decode_strict_json = msgspec.json.Decoder().decode


def read_json_lines(file: SourceFile, options: ReadOptions) -> Iterator[DocumentBatch]:
    # Every byte range samples the start of the file, so that all select the same fields.
    whole_file = file._replace(start=0, stop=None)
    with open_line_chunks(whole_file, options.encoding, _SAMPLE_CHUNK_BYTES) as chunks:
        sample = sample_json_lines(chunks)
    if not sample:
        raise ExtractionError("damaged", "it does not have a JSON object on each line")
    fields = select_fields(sample, options, file.id, log_choice=not file.start)
    converter = RecordConverter(fields, file.id, file.path, "line", options)
    with open_line_chunks(file, options.encoding) as chunks:
        for batch in convert_json_lines(chunks, converter, file.record_offset):
            yield batch._replace(encoding=chunks.encoding)


def read_json_file(file: SourceFile, options: ReadOptions) -> Iterator[DocumentBatch] | None:
    """Return the records of a JSON file, or None if it has no list of records with text."""
    with open_line_chunks(file, options.encoding) as chunks:
        text = join_json_chunks(chunks)
    try:
        values = find_record_list(parse_json(text))
    except ValueError, RecursionError:
        if options.text_column or options.id_column or JSON_ARRAY_START.match(text[:99].encode()):
            raise
        message = "%s is not valid JSON, so it is indexed as one document."
        logging.getLogger(__name__).warning(message, file.id)
        return None
    sample = [value for value in values[:SAMPLE_RECORD_COUNT] if isinstance(value, dict)]
    if not (options.text_column or options.id_column or has_text_field(sample)):
        return None
    batches = convert_json_array(values, file.id, file.path, options)
    return (batch._replace(encoding=chunks.encoding) for batch in batches)


def join_json_chunks(chunks: Iterable[bytes | None]) -> str:
    """Load a JSON text at once, which JSON Lines does not require."""
    data = bytearray()
    for chunk in chunks:
        if chunk is None or len(data) + len(chunk) > limits.MAX_TEXT_BYTES:
            raise limits.make_size_error("a JSON file, unlike JSON Lines,", limits.MAX_TEXT_BYTES)
        data += chunk
    return data.decode()


def find_record_list(value: Any) -> list[Any]:
    """Return `value` if it is a list, else the list of objects in it that has most of its text.

    An object with no such list, or with a text field of its own, gives an empty list.
    """
    while isinstance(value, dict) and value:
        if any(isinstance(value.get(name), str) for name in TEXT_NAMES):
            return []
        sizes = {name: len(msgspec.json.encode(child)) for name, child in value.items()}
        largest = max(sizes, key=sizes.__getitem__)
        # Sibling lists, such as "train" and "test", are concatenated. The fields are inferred
        # from the first records, so lists with other keys than the largest come last.
        lists = [v for v in value.values() if isinstance(v, list) and v and type(v[0]) is dict]
        if isinstance(value[largest], list) and lists:
            keys = max(lists, key=lambda records: records is value[largest])[0].keys()
            lists.sort(key=lambda records: records[0].keys() != keys)
            return [record for records in lists for record in records]
        value = value[largest] if 2 * sizes[largest] > sum(sizes.values()) else None
    return value if isinstance(value, list) else []


def sample_json_lines(chunks: Iterable[bytes | None]) -> list[dict[str, Any]]:
    """Return the non-empty objects among the first `SAMPLE_RECORD_COUNT` non-blank lines."""
    lines = (line for chunk in chunks if chunk for line in chunk.splitlines() if line.strip())
    records = map(parse_json_line, islice(lines, SAMPLE_RECORD_COUNT))
    return [record for record in records if isinstance(record, dict) and record]


def convert_json_lines(
    chunks: Iterable[bytes | None], converter: RecordConverter, line_offset: int = 0
) -> Iterator[DocumentBatch]:
    for chunk in chunks:
        records: list[Record] = [limits.make_size_error("it", limits.MAX_TEXT_BYTES)]
        if chunk is not None:
            records = list(map(parse_json_line, chunk.splitlines()))
        first_line = line_offset + 1
        yield converter.convert_records(zip(count(first_line), count(first_line), records))
        line_offset += len(records)


def convert_json_array(
    values: list[Any], name: str, path: str | None, options: ReadOptions
) -> Iterator[DocumentBatch]:
    records = list(map(_check_object, values))
    sample = [record for record in records[:SAMPLE_RECORD_COUNT] if isinstance(record, dict)]
    fields = select_fields(sample, options, name)
    converter = RecordConverter(fields, name, path, "record", options)
    for start in range(0, len(records), BATCH_RECORD_COUNT):
        batch = records[start : start + BATCH_RECORD_COUNT]
        yield converter.convert_records(zip(count(start + 1), count(start + 1), batch))


def parse_json_line(line: bytes) -> Record:
    """Parse a line of UTF-8, tolerating a byte-order mark and a trailing comma."""
    try:
        if type(record := _decode_strict_json(line)) is dict:
            return record
    except ValueError, RecursionError:
        pass
    if not (text := line.decode().strip("\ufeff\x1a \t,")):
        return None
    try:
        return _check_object(parse_json(text))
    except ValueError, RecursionError:
        return ExtractionError("damaged", "it is not valid JSON")


def parse_json(text: str) -> Any:
    """Parse JSON. msgspec has no lenient mode, so `json` parses what it rejects.

    Real exports need that: `json.dumps` writes NaN, and a truncated emoji is a lone surrogate.
    """
    try:
        return _decode_strict_json(text)
    except ValueError:
        value = json.loads(text, strict=False)
        return json.loads(repair_surrogates(json.dumps(value, ensure_ascii=False)))


def _check_object(value: Any) -> Record:
    return value if type(value) is dict else ExtractionError("damaged", "it is not a JSON object")
