"""Read line-based files and mailboxes in chunks, and split them into independent byte ranges.

The planning functions ignore files that are unreadable or unsupported: the reader reports those.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from lsa.corpus import limits
from lsa.corpus.format_detection import (
    HEAD_BYTES,
    JSON_LINES_START,
    MESSAGE_BOUNDARY,
    TABLE_EXTENSIONS,
    detect_format,
    get_extension,
)
from lsa.corpus.limits import ExtractionError
from lsa.corpus.sources import ReadOptions
from lsa.corpus.walk import SourceFile
from lsa.streams.chunks import (
    GZIP_MAGIC,
    TextChunks,
    align_chunks,
    count_line_feeds,
    read_blocks,
    transcode_wide_blocks,
)
from lsa.streams.decoding import decode_utf8, get_wide_encoding

CHUNK_BYTES = 2 * limits.MB
_CONTAINER_FORMATS = ("mbox", "gzip", "references", "bibtex")


@contextmanager
def open_line_chunks(
    file: SourceFile, encoding: str | None, chunk_bytes: int | None = None
) -> Iterator[TextChunks]:
    """Open the byte range of `file` as UTF-8 chunks of whole lines."""
    with open(file.path, "rb") as stream:
        stream.seek(file.start)
        yield TextChunks(
            stream,
            chunk_bytes=chunk_bytes or CHUNK_BYTES,
            max_line_bytes=limits.MAX_TEXT_BYTES,
            encoding=encoding,
            byte_count=file.range_bytes,
        )


def read_message_chunks(file: SourceFile) -> Iterator[list[bytes] | None]:
    """Yield the byte range of an mbox as lists of raw messages; None is an oversized message."""
    with open(file.path, "rb") as stream:
        stream.seek(file.start)
        blocks, _ = transcode_wide_blocks(read_blocks(stream, CHUNK_BYTES, file.range_bytes))
        for chunk in align_chunks(blocks, limits.MAX_TEXT_BYTES, MESSAGE_BOUNDARY):
            yield None if chunk is None else MESSAGE_BOUNDARY.split(chunk)


def sample_unstreamed_file(file: SourceFile, sample_bytes: int) -> bytes:
    """Return bytes from the middle of a text file that is loaded at once; b"" for any other."""
    if not file.has_records and file.size <= limits.MAX_TEXT_BYTES:
        with suppress(OSError, ExtractionError), open(file.path, "rb") as stream:
            if detect_format(stream.read(HEAD_BYTES), file.id) not in ("mbox", "pdf", "office"):
                stream.seek(file.size // 2)
                return stream.read(sample_bytes)
    return b""


def is_single_document(file: SourceFile, options: ReadOptions) -> bool:
    if file.has_records or options.split:
        return False
    with suppress(OSError, ExtractionError), open(file.path, "rb") as stream:
        return detect_format(stream.read(HEAD_BYTES), file.id) not in _CONTAINER_FORMATS
    return True


def split_byte_ranges(file: SourceFile, range_bytes: int) -> list[SourceFile]:
    """Split a JSON Lines source or an mbox into ranges of about `range_bytes`.

    Reading the ranges gives the same documents as reading the file. Any other file is returned
    as one range.
    """
    if file.size <= range_bytes or get_extension(file.id) in TABLE_EXTENSIONS:
        return [file]
    ranges = []
    with suppress(OSError, ExtractionError, UnicodeError), open(file.path, "rb") as stream:
        head = stream.read(HEAD_BYTES)
        if file.has_records:
            is_splittable = JSON_LINES_START.match(head + stream.read(limits.MB)) is not None
        else:
            is_splittable = detect_format(head, file.id) == "mbox"
        if is_splittable and not (head.startswith(GZIP_MAGIC) or get_wide_encoding(head)):
            stream.seek(0)
            ranges = list(_find_ranges(file, stream, range_bytes))
    return ranges if len(ranges) > 1 else [file]


def _find_ranges(file: SourceFile, stream: BinaryIO, range_bytes: int) -> Iterator[SourceFile]:
    boundary = None if file.has_records else MESSAGE_BOUNDARY
    blocks = read_blocks(stream, min(range_bytes // 32 + 1, CHUNK_BYTES))
    start = stop = record_offset = record_count = 0
    for chunk in align_chunks(blocks, limits.MAX_TEXT_BYTES, boundary):
        if chunk is None:  # Its length is unknown, so the remainder is one range.
            stop = stream.seek(0, io.SEEK_END)
            break
        if boundary is None and decode_utf8(chunk) is None:
            raise UnicodeError  # Another encoding has to be detected once, for the whole file.
        if stop - start >= range_bytes:
            yield file._replace(start=start, stop=stop, record_offset=record_offset)
            start, record_offset = stop, record_count
        stop += len(chunk)
        record_count += len(boundary.split(chunk)) if boundary else _count_lines(chunk)
    yield file._replace(start=start, stop=stop, record_offset=record_offset)


def _count_lines(chunk: bytes) -> int:
    return len(chunk.splitlines()) if b"\r" in chunk else count_line_feeds(chunk)
