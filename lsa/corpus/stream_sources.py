"""Read documents that come from no file: standard input, and nltk corpus readers."""

import logging
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, BinaryIO

from lsa.corpus import limits
from lsa.corpus.byte_ranges import CHUNK_BYTES
from lsa.corpus.content import repair_surrogates
from lsa.corpus.document import Document, DocumentBatch, Skipped
from lsa.corpus.field_selection import select_fields
from lsa.corpus.format_detection import HEAD_BYTES, JSON_ARRAY_START, is_binary
from lsa.corpus.json_records import (
    convert_json_array,
    convert_json_lines,
    find_record_list,
    join_json_chunks,
    parse_json,
    sample_json_lines,
)
from lsa.corpus.records import RecordConverter, convert_lines
from lsa.corpus.sources import ReadOptions
from lsa.errors import InputError, LsaError
from lsa.streams.chunks import TextChunks
from lsa.streams.decoding import decode_text
lazy from lsa.corpus.table_records import read_table_records

_STDIN_NAME = "stdin"


def read_stream(stream: BinaryIO, options: ReadOptions) -> Iterator[Document | Skipped]:
    """Yield JSON records; else table rows, if `options` names a column; else plain lines."""
    try:
        chunks = TextChunks(
            stream,
            chunk_bytes=CHUNK_BYTES,
            max_line_bytes=limits.MAX_TEXT_BYTES,
            encoding=options.encoding,
        )
        for documents, skipped, _ in _convert_chunks(map(_check_chunk, chunks), options):
            yield from documents
            yield from skipped
        if chunks.encoding not in (None, "utf-8", "utf-16", "utf-32") and not options.encoding:
            message = "Standard input is not UTF-8, and was read as %s; `encoding` overrides that."
            logging.getLogger(__name__).warning(message, chunks.encoding)
    except LsaError:
        raise
    except Exception as error:
        cause = limits.classify_error(error)
        message = f"Standard input cannot be read: {cause.detail or cause.reason}."
        raise InputError(message) from error


def _check_chunk(chunk: bytes | None) -> bytes:
    """A line of a stream may never end, so an oversized one is an error, and is not skipped."""
    if chunk is None:
        raise limits.make_size_error("a line", limits.MAX_TEXT_BYTES)
    return chunk


def _convert_chunks(chunks: Iterator[bytes], options: ReadOptions) -> Iterator[DocumentBatch]:
    first_chunk = next(chunks, b"")
    head, chunks = first_chunk[:HEAD_BYTES], chain([first_chunk], chunks)
    if JSON_ARRAY_START.match(head) or (head.startswith(b"{") and b"\n{" not in first_chunk):
        text = join_json_chunks(chunks)
        with suppress(ValueError):
            if values := find_record_list(parse_json(text)):
                return convert_json_array(values, _STDIN_NAME, None, options)
        if JSON_ARRAY_START.match(head):
            raise InputError("Standard input starts as a JSON array, but is not valid JSON.")
        chunks = iter([text.encode()])
    # A majority vote tolerates both an invalid first record and an object quoted in plain text.
    lines = [line for line in head.splitlines() if line.strip()]
    object_count = sum(b"{" in line.lstrip()[:4] for line in lines)
    if 2 * object_count >= len(lines) and (sample := sample_json_lines([first_chunk])):
        fields = select_fields(sample, options, "standard input")
        converter = RecordConverter(fields, _STDIN_NAME, None, "line", options)
        return convert_json_lines(chunks, converter)
    if lines and (options.text_column or options.id_column):
        return _convert_table(chunks, options)
    if is_binary(head) or head.startswith(b"%PDF-"):
        raise InputError("Standard input is not text; save it as a file, and name that file.")
    return convert_lines(chunks, _STDIN_NAME, None, {})


def _convert_table(chunks: Iterable[bytes], options: ReadOptions) -> Iterator[DocumentBatch]:
    with tempfile.TemporaryDirectory() as directory:
        table_path = os.path.join(directory, _STDIN_NAME)
        with open(table_path, "wb") as file:
            file.writelines(chunks)
        try:
            yield from read_table_records(table_path, _STDIN_NAME, None, options)
        except InputError as error:
            raise InputError(str(error).replace(table_path, _STDIN_NAME)) from None


def read_nltk_corpus(corpus_reader: Any) -> Iterator[Document]:
    """Yield a document for each of the reader's `fileids()`, with that id."""
    for file_id in corpus_reader.fileids():
        text = _read_nltk_text(corpus_reader, file_id)
        yield Document(repair_surrogates(str(file_id)), repair_surrogates(text))


def _read_nltk_text(reader: Any, file_id: str) -> str:
    # The raw text of an annotated corpus contains tags, so its words are joined instead.
    # A plain-text corpus is read raw, which keeps its layout and needs no tokenizer data.
    is_plain = any("Plaintext" in base.__name__ for base in type(reader).__mro__)
    if hasattr(reader, "words") and not (is_plain and hasattr(reader, "raw")):
        try:
            return " ".join(reader.words(file_id))
        except LookupError:  # The reader requires nltk data that is not installed.
            if not hasattr(reader, "raw"):
                raise
    try:
        raw = reader.raw(file_id)
    except UnicodeDecodeError:  # Readers default to UTF-8.
        with reader.abspath(file_id).open() as stream:
            raw = stream.read()
    return decode_text(raw) if isinstance(raw, bytes) else str(raw)
