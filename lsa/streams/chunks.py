"""Read a file of any size in chunks of whole lines, decompressed and transcoded to UTF-8.

A block is the result of one read. A chunk ends at a record boundary, such as a line feed.
"""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, BinaryIO

lazy import numpy as np

from lsa.streams.decoding import decode_file, get_wide_encoding

GZIP_MAGIC = b"\x1f\x8b"
DECOMPRESSION_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)

_MAX_BOUNDARY_BYTES = 400  # The longest match of a `boundary` pattern, lookahead included.
_DETECTION_BYTES = 1_000_000
_CPU_CACHE_BYTES = 120_000
_NON_ASCII = re.compile(rb"[\x80-\xff\x1b]")


class TextChunks:
    """Iterate over a text file as UTF-8 chunks of about `chunk_bytes` that end with a line feed.

    CRLF and CR become LF. None stands for a line longer than `max_line_bytes`. One encoding is
    applied to the whole file, chosen by `decode_file` at the first non-ASCII line; the `encoding`
    attribute is None until then. `byte_count` limits how much of `file` is read.
    """

    def __init__(
        self,
        file: BinaryIO,
        *,
        chunk_bytes: int,
        max_line_bytes: int,
        encoding: str | None = None,
        byte_count: int | None = None,
    ) -> None:
        self._blocks = read_blocks(file, chunk_bytes, byte_count)
        self._max_line_bytes, self._requested_encoding = max_line_bytes, encoding
        self.encoding: str | None = None

    def __iter__(self) -> Iterator[bytes | None]:
        blocks, self.encoding = transcode_wide_blocks(self._blocks, self._requested_encoding)
        chunks = align_chunks(_normalize_newlines(blocks), self._max_line_bytes)
        return chunks if self.encoding else self._transcode_chunks(chunks)

    def _transcode_chunks(self, chunks: Iterator[bytes | None]) -> Iterator[bytes | None]:
        for chunk in chunks:
            if chunk is None or _is_plain_ascii(chunk):
                yield chunk
                continue
            lookahead: deque[bytes | None] = deque([chunk.removeprefix(codecs.BOM_UTF8)])
            sample = _read_sample(chunk, chunks, lookahead)
            self.encoding = decode_file(sample, encoding=self._requested_encoding)[1]
            while lookahead:
                yield self._transcode_chunk(lookahead.popleft())
            yield from map(self._transcode_chunk, chunks)

    def _transcode_chunk(self, chunk: bytes | None) -> bytes | None:
        if chunk is None or _is_plain_ascii(chunk):
            return chunk
        return chunk.decode(self.encoding or "utf-8", "replace").encode(errors="replace")


def _is_plain_ascii(chunk: bytes) -> bool:
    """ISO-2022 is also 7-bit, but has escape sequences."""
    return chunk.isascii() and not (0x1B in chunk and b"\x1b$" in chunk)


def _read_sample(
    chunk: bytes, chunks: Iterator[bytes | None], lookahead: deque[bytes | None]
) -> bytes:
    """Return the lines from the first non-ASCII line of `chunk` on, for encoding detection.

    The result does not depend on the chunk size. Chunks read ahead are added to `lookahead`.
    """
    match = _NON_ASCII.search(chunk)
    sample = bytearray(chunk[chunk.rfind(b"\n", 0, match.start() if match else 0) + 1 :])
    while len(sample) < _DETECTION_BYTES and (following := next(chunks, b"")) != b"":
        lookahead.append(following)
        sample += following or b""
    return bytes(sample[: sample.find(b"\n", _DETECTION_BYTES - 1) + 1 or None])


def read_blocks(file: BinaryIO, block_bytes: int, byte_count: int | None = None) -> Iterator[bytes]:
    """Yield up to `byte_count` bytes of `file`, gunzipped if it starts with the gzip magic."""
    stream: Any = file if hasattr(file, "peek") else io.BufferedReader(file)  # type: ignore[type-var]
    if stream.peek(2).startswith(GZIP_MAGIC):
        stream = gzip.GzipFile(fileobj=stream)
    remaining = sys.maxsize if byte_count is None else byte_count
    while block := stream.read(min(block_bytes, remaining)):
        # A block that ends with a line passes through `align_chunks` without another copy.
        block += stream.readline(min(block_bytes, remaining - len(block)))
        remaining -= len(block)
        yield block


def transcode_wide_blocks(
    blocks: Iterator[bytes], encoding: str | None = None
) -> tuple[Iterator[bytes], str | None]:
    """Return `blocks`, in UTF-8 if they are UTF-16 or UTF-32, and the name of that encoding."""
    first_block = next(blocks, b"")
    while len(first_block) < 4 and (block := next(blocks, b"")):  # The longest byte-order mark.
        first_block += block
    blocks = chain([first_block], blocks)
    if (encoding := get_wide_encoding(first_block, encoding)) is None:
        return blocks, None
    return map(str.encode, codecs.iterdecode(blocks, encoding, "replace")), encoding


def _normalize_newlines(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Convert CRLF and CR to LF, and end the last line with LF."""
    last_byte = b"\n"
    for block in filter(None, blocks):
        is_split_crlf, last_byte = last_byte == b"\r" and block.startswith(b"\n"), block[-1:]
        block = block[is_split_crlf:]
        yield block.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in block else block
    if last_byte not in b"\r\n":
        yield b"\n"


def align_chunks(
    blocks: Iterable[bytes], max_record_bytes: int, boundary: re.Pattern[bytes] | None = None
) -> Iterator[bytes | None]:
    """Regroup `blocks` into chunks that end where `boundary` (default: a line feed) does.

    None stands for a record longer than `max_record_bytes`. It is yielded as soon as the limit
    is exceeded; the rest of the record is discarded if the caller continues.
    """
    buffer, is_discarding = bytearray(), False
    for block in blocks:
        if not (buffer or boundary) and block.endswith(b"\n") and len(block) <= max_record_bytes:
            yield block
            continue
        start = max(len(buffer) - _MAX_BOUNDARY_BYTES, 0)
        buffer += block
        if is_discarding or len(buffer) > max_record_bytes:
            end = _find_record_end(buffer, start, boundary, last=False)
            if not is_discarding and (end or len(buffer) - _MAX_BOUNDARY_BYTES) > max_record_bytes:
                is_discarding = True
                yield None
            if is_discarding:
                del buffer[: end or -_MAX_BOUNDARY_BYTES]
                is_discarding, start = not end, 0
        if end := _find_record_end(buffer, start, boundary, last=True):
            chunk = buffer[:end]
            del buffer[:end]
            yield bytes(chunk)
    if buffer and not is_discarding:
        yield None if len(buffer) > max_record_bytes else bytes(buffer)


def _find_record_end(
    buffer: bytearray, start: int, boundary: re.Pattern[bytes] | None, *, last: bool
) -> int:
    """Return the offset after the first or last boundary from `start` on; 0 if there is none."""
    if boundary is None:
        return (buffer.rfind(b"\n", start) if last else buffer.find(b"\n", start)) + 1
    ends = [match.end() for match in boundary.finditer(buffer, start)] or [0]
    return ends[-1 if last else 0]


def count_line_feeds(data: bytes) -> int:
    """Return `data.count(b"\\n")`, several times faster, by comparing cache-sized slices."""
    codes = np.frombuffer(data, np.uint8)
    starts = range(0, len(data), _CPU_CACHE_BYTES)
    return sum(int(np.count_nonzero(codes[i : i + _CPU_CACHE_BYTES] == 10)) for i in starts)


def detect_file_encoding(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """Return the encoding in which `TextChunks` reads the file at `path`."""
    with open(path, "rb") as file:
        size = _DETECTION_BYTES
        chunks = TextChunks(file, chunk_bytes=size, max_line_bytes=100 * size, encoding=encoding)
        return next((chunks.encoding for _ in chunks if chunks.encoding), "utf-8")
