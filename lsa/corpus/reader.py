"""Read listed files into documents, in order, using several cores."""

import logging
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple, Self

from lsa.corpus import limits
from lsa.corpus.byte_ranges import open_line_chunks, read_message_chunks
from lsa.corpus.document import Document, DocumentBatch, Skipped
from lsa.corpus.extraction import IN_PROCESS_FORMATS, get_file_metadata, parse_file, parse_messages
from lsa.corpus.format_detection import (
    BINARY_FORMATS,
    FORMAT_BY_EXTENSION,
    HEAD_BYTES,
    TABLE_EXTENSIONS,
    detect_format,
    detect_record_format,
    get_extension,
    read_head,
)
from lsa.corpus.limits import ExtractionError, classify_error
from lsa.corpus.records import convert_lines
from lsa.corpus.sources import ReadOptions, Source
from lsa.corpus.walk import SourceFile, list_files
from lsa.errors import InputError, LsaError
from lsa.runtime.threads import resolve_job_count
lazy from lsa.corpus.json_records import read_json_file, read_json_lines
lazy from lsa.corpus.parser_pool import ParserPool
lazy from lsa.corpus.table_records import read_table_records

_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)
_SMALL_FILE_BYTES = limits.MB  # The format of a larger file is detected before it is loaded.
_READ_AHEAD_BYTES = 16 * limits.MB  # Input processed while waiting for a slow parser task.
_BATCH_LOCK_TIMEOUT = 0.25  # A thread that takes longer is blocked on a disk or a parser.
_RECORD_SUFFIXES = tuple(f".{extension}" for extension in (*TABLE_EXTENSIONS, "jsonl", "ndjson"))
_FIVE_WORDS = re.compile(r"\b(?:[^\W\d]{2,}+[,.]? (?:[aI] )?){4}[^\W\d]")


class FileReadResult(NamedTuple):
    """The documents of a file, or of its next few megabytes.

    `encoding` is that of a text file that is not UTF-8, and otherwise "".
    """

    file: SourceFile
    documents: list[Document]
    skipped: list[Skipped]
    encoding: str = ""


class _ParserTask(NamedTuple):
    """A file submitted to the pool, or its `messages` that follow the first `message_offset`."""

    file: SourceFile
    future: Future[DocumentBatch]
    messages: Sequence[bytes] = ()
    message_offset: int = 0


type _PendingResult = FileReadResult | _ParserTask


class CorpusReader:
    """A thread-safe file reader with a pool of up to `jobs` parser processes.

    With `suggest_records`, the first table of texts that is read as one document is logged.
    """

    def __init__(
        self, options: ReadOptions, *, jobs: int | None = None, suggest_records: bool = True
    ) -> None:
        self._options, self._jobs = options, resolve_job_count(jobs)
        self._pool: ParserPool | None = None
        self._pool_lock, self._batch_lock = threading.Lock(), threading.Lock()
        self._is_closed, self._may_suggest_records = False, suggest_records

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._pool_lock:
            self._is_closed = True
        if self._pool:
            self._pool.close()

    def read(self, files: Sequence[SourceFile]) -> Iterator[FileReadResult]:
        """Yield at least one result for each file, in order. Errors are reported in `skipped`."""
        queue: deque[tuple[_PendingResult, int]] = deque()
        queued_bytes = 0
        for file in files:
            for pending in self._start_file(file):
                if not queue and isinstance(pending, FileReadResult):
                    yield pending
                    continue
                # The cap allows a queued task for every process, whatever the file sizes.
                task_bytes = min(file.size + 1000, _READ_AHEAD_BYTES // (2 * self._jobs))
                queue.append((pending, task_bytes))
                queued_bytes += task_bytes
                while queue and (queued_bytes > _READ_AHEAD_BYTES or _is_done(queue[0][0])):
                    pending, task_bytes = queue.popleft()
                    queued_bytes -= task_bytes
                    yield self._wait_for_result(pending)
        while queue:
            yield self._wait_for_result(queue.popleft()[0])

    def read_batch(self, files: Sequence[SourceFile]) -> list[FileReadResult]:
        """Like `read`, but one thread at a time, unless the thread that has the lock is blocked.

        Concurrent reads of cached files only contend for the GIL.
        """
        has_lock = bool(files) and self._batch_lock.acquire(timeout=_BATCH_LOCK_TIMEOUT)
        try:
            return list(self.read(files))
        finally:
            if has_lock:
                self._batch_lock.release()

    def _start_file(self, file: SourceFile) -> Iterator[_PendingResult]:
        options = self._options
        try:
            if file.has_records and (batches := _read_records(file, options)):
                yield from _wrap_batches(file, batches)
                return
            file_format, data = _probe_file(file, options)
            if data is not None:
                yield self._create_result(file, parse_file(file, file_format, options, data))
            elif file_format == "mbox":
                yield from self._start_mailbox(file)
            elif file_format == "lines":
                yield from _wrap_batches(file, _read_lines(file, options))
            else:
                future = self._submit_task(file.size, parse_file, file, file_format, options)
                yield _ParserTask(file, future)
        except LsaError:
            raise
        except Exception as error:
            yield FileReadResult(file, [], [classify_error(error).to_skipped(file.path)])

    def _create_result(self, file: SourceFile, batch: DocumentBatch) -> FileReadResult:
        if self._may_suggest_records and _is_table_of_texts(file, batch.documents):
            self._may_suggest_records = False
            message = '"%s" is indexed as one document; name it as a source to index each row.'
            logging.getLogger(__name__).warning(message, file.id)
        return _attach_file(file, batch)

    def _start_mailbox(self, file: SourceFile) -> Iterator[_PendingResult]:
        message_count = file.record_offset
        for messages in read_message_chunks(file):
            if messages is None:
                message_count += 1
                error = limits.make_size_error("it", limits.MAX_TEXT_BYTES)
                skipped = error.to_skipped(file.path, f"message {message_count}")
                yield FileReadResult(file, [], [skipped])
            else:
                yield self._submit_messages(file, messages, message_count)
                message_count += len(messages)
        if message_count == file.record_offset:
            raise ExtractionError("empty")

    def _submit_messages(self, file: SourceFile, messages: list[bytes], offset: int) -> _ParserTask:
        arguments = file, messages, offset, self._options.split
        future = self._submit_task(sum(map(len, messages)), parse_messages, *arguments)
        return _ParserTask(file, future, messages, offset)

    def _submit_task(
        self, byte_count: int, function: Callable[..., DocumentBatch], *arguments: Any
    ) -> Future[DocumentBatch]:
        with self._pool_lock:
            if self._is_closed:
                raise LsaError("The reader was closed while it was reading.")
            self._pool = self._pool or ParserPool(self._jobs)
            timeout = limits.PARSER_TIMEOUT_SECONDS + byte_count / limits.MB
            return self._pool.submit(timeout, function, *arguments)

    def _wait_for_result(self, pending: _PendingResult) -> FileReadResult:
        if isinstance(pending, FileReadResult):
            return pending
        file, future, messages, message_offset = pending
        try:
            return self._create_result(file, future.result())
        except ExtractionError as error:
            if len(messages) <= 1:
                location = f"message {message_offset + 1}" if messages else ""
                return FileReadResult(file, [], [error.to_skipped(file.path, location)])
        # One of the messages crashed the parser, so each is retried separately.
        numbered = enumerate(messages, message_offset)
        tasks = [self._submit_messages(file, [message], offset) for offset, message in numbered]
        results = [self._wait_for_result(task) for task in tasks]
        documents = [document for result in results for document in result.documents]
        return FileReadResult(file, documents, [s for result in results for s in result.skipped])


def is_plain_file(file: SourceFile) -> bool:
    """Return whether, by its name, a file is text or JSON Lines that needs no parser process."""
    extension = get_extension(file.id)
    file_format = FORMAT_BY_EXTENSION.get(extension, "text")
    if extension in TABLE_EXTENSIONS:
        return False
    return file_format == "jsonl" if file.has_records else file_format in IN_PROCESS_FORMATS


def _read_records(file: SourceFile, options: ReadOptions) -> Iterator[DocumentBatch] | None:
    """Return None for a JSON file that turns out to have no list of records."""
    if not file.size:
        raise ExtractionError("empty")
    record_format = detect_record_format(file.id, file.path, options)
    if record_format == "table":
        return read_table_records(file.path, file.id, file.path, options)
    return (read_json_file if record_format == "json" else read_json_lines)(file, options)


def _read_lines(file: SourceFile, options: ReadOptions) -> Iterator[DocumentBatch]:
    with open_line_chunks(file, options.encoding) as chunks:
        for batch in convert_lines(chunks, file.id, file.path, get_file_metadata(file)):
            yield batch._replace(encoding=chunks.encoding)


def _is_table_of_texts(file: SourceFile, documents: list[Document]) -> bool:
    """Return whether a table that was read as one document has sentences in several rows."""
    if len(documents) != 1 or not file.id.lower().endswith(_RECORD_SUFFIXES):
        return False
    lines = documents[0].text[:20_000].splitlines()[:20]
    return sum(1 for line in lines if _FIVE_WORDS.search(line)) >= max(2, len(lines) // 3)


def _attach_file(file: SourceFile, batch: DocumentBatch) -> FileReadResult:
    documents, skipped, encoding = batch
    return FileReadResult(file, documents, skipped, "" if encoding == "utf-8" else encoding or "")


def _wrap_batches(file: SourceFile, batches: Iterator[DocumentBatch]) -> Iterator[FileReadResult]:
    results = (_attach_file(file, batch) for batch in batches if batch.documents or batch.skipped)
    # A byte range may consist of blank lines, so only a whole file is reported as empty.
    skipped = [Skipped(file.path, "empty")] if file.stop is None else []
    yield next(results, FileReadResult(file, [], skipped))
    yield from results


def _is_done(pending: _PendingResult) -> bool:
    return isinstance(pending, FileReadResult) or pending.future.done()


def _probe_file(file: SourceFile, options: ReadOptions) -> tuple[str, bytes | None]:
    """Return the file's format and, if it is to be extracted in this process, its bytes."""
    descriptor = os.open(file.path, _OPEN_FLAGS)
    try:
        # Requesting one extra byte detects the end of the file without a second system call.
        requested_bytes = file.size + 1 if file.size < _SMALL_FILE_BYTES else HEAD_BYTES
        data = os.read(descriptor, requested_bytes)
        file_format = inner_format = detect_format(data, file.id, options.encoding)
        if file_format in IN_PROCESS_FORMATS and len(data) == file.size < requested_bytes:
            return file_format, data
        if file_format == "gzip":
            inner_format = detect_format(
                read_head(file.path, HEAD_BYTES, options.encoding), file.id
            )
        if inner_format == "mbox":
            return "mbox", None
        if inner_format == "text" and options.split == "line":
            return "lines", None
        is_binary = file_format in BINARY_FORMATS
        max_bytes = limits.MAX_BINARY_FILE_BYTES if is_binary else limits.MAX_TEXT_BYTES
        limits.check_size(os.fstat(descriptor).st_size, max_bytes)
        if file_format not in ("text", "rst"):
            return file_format, None
        with open(descriptor, "rb", buffering=0, closefd=False) as stream:
            stream.seek(0)
            return file_format, stream.read()
    finally:
        os.close(descriptor)


def read_file(path: str | os.PathLike[str], options: ReadOptions | None = None) -> list[Document]:
    """Return the documents of one file, read as if it were found in a directory."""
    source, options = Source.from_path(path), options or ReadOptions()
    if os.path.isdir(source.path):
        raise InputError(f'"{source.name}" is a directory; name one file.')
    listing = list_files([source], options)
    with CorpusReader(options, suggest_records=False) as reader:
        results = list(reader.read([file._replace(has_records=False) for file in listing.files]))
    if documents := [document for result in results for document in result.documents]:
        return documents
    skipped = (listing.skipped or [s for result in results for s in result.skipped])[0]
    detail = f" ({skipped.detail})" if skipped.detail else ""
    raise InputError(f'No text can be read from "{source.name}": {skipped.reason}{detail}.')
