"""The first stage of an update: files, stored documents and new ones become compressed shards."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from itertools import chain, filterfalse
from operator import attrgetter
from typing import Any, NamedTuple, cast

import numpy as np

from lsa.corpus.byte_ranges import is_single_document, split_byte_ranges
from lsa.corpus.document import Document, Skipped
from lsa.corpus.reader import CorpusReader, FileReadResult, is_plain_file
from lsa.corpus.walk import SourceFile
from lsa.errors import InputError
from lsa.index.document_page import DOCUMENT_OVERHEAD_BYTES, DocumentPage
from lsa.index.file_catalog import FileRecord, merge_records
from lsa.index.settings import Settings
from lsa.indexing.ingestion_workers import IngestionWorkers
from lsa.indexing.tombstones import RemovalFilter
from lsa.indexing.update_plan import NO_FILE, StoredFile
from lsa.progress import Advance, track_stage
from lsa.runtime.threads import map_in_threads
from lsa.shards.base import Shards
from lsa.storage.string_array import hash_strings
from lsa.text.languages import sample_non_latin_excerpts
lazy from lsa.text.term_counter import count_texts
lazy from lsa.text.tokenizer import Tokenizer

# Shards are the same for any memory budget and number of cores. Each stems its own words, so
# large ones repeat less work; a corpus of few shards gets half the size, to balance the cores.
SHARD_BYTES = 1 << 23
_MIN_FULL_SHARD_COUNT = 16
_MAX_NUMERIC_ID_LENGTH = 18


class _DocumentBatch(NamedTuple):
    """Documents in memory, from all or part of the file that `record` describes."""

    record: FileRecord
    documents: list[Document]


class DocumentShard(NamedTuple):
    page: DocumentPage
    records: list[tuple[Any, ...]]  # Of `FileRecord`. Plain tuples pickle several times as fast.
    id_keys: np.ndarray
    next_id: int  # One more than the largest numeric id.
    excerpts: list[str]  # Of non-Latin scripts, for language detection.


type _Item = SourceFile | _DocumentBatch
type _Step = _Item | StoredFile


class WorkerEstimator:
    """Allows a worker process for each full shard of plain files, up to `jobs - 1`."""

    def __init__(self, jobs: int) -> None:
        self._max_bytes, self._plain_bytes = (jobs - 1) * SHARD_BYTES, 0

    def add_files(self, files: Iterable[SourceFile]) -> int:
        """Return the number of workers for all the files added so far."""
        for file in files:
            if self._plain_bytes >= self._max_bytes:
                break
            self._plain_bytes += file.size * is_plain_file(file)
        return min(self._plain_bytes, self._max_bytes) // SHARD_BYTES


@dataclass(frozen=True)
class DocumentIngester:
    """Appends to `shards`. `filters` exclude removed documents from the files at their paths."""

    shards: Shards[DocumentShard]
    settings: Settings
    corpus_reader: CorpusReader
    filters: Mapping[str, RemovalFilter]
    is_remote: bool = False
    jobs: int = 1  # More than one starts worker processes for a large corpus.
    workers: IngestionWorkers = field(default_factory=IngestionWorkers)

    def ingest(
        self,
        steps: Sequence[SourceFile | StoredFile],
        previous: Mapping[str, StoredFile],
        documents: Iterable[Document | Skipped],
    ) -> list[FileRecord]:
        """Ingest files, then what has no file, and return the records in document order.

        A file that is unreadable now keeps its documents from `previous`.
        """
        files = [step for step in steps if _get_path(step)]
        fileless = [step for step in steps if not _get_path(step)]
        total_bytes = sum(map(_estimate_bytes, files))
        is_large = total_bytes >= _MIN_FULL_SHARD_COUNT * SHARD_BYTES
        shard_bytes = SHARD_BYTES if is_large else SHARD_BYTES // 2
        with track_stage("Reading", total_bytes or None) as advance:
            with self._start_workers(files) as workers:
                records = self._append(files, shard_bytes, advance, workers)
            records, retained = _retain_unreadable_files(records, previous)
            batches = (b for b in _split_documents(NO_FILE, documents) if b.record != NO_FILE)
            return records + self._append(chain(retained, fileless, batches), shard_bytes, advance)

    def _start_workers(
        self, steps: Sequence[_Step]
    ) -> AbstractContextManager[IngestionWorkers | None]:
        files = [step for step in steps if isinstance(step, SourceFile)]
        if self.jobs == 1 or self.is_remote or sum(file.size for file in files) < SHARD_BYTES // 8:
            return nullcontext()
        worker_count = WorkerEstimator(self.jobs).add_files(files)
        return self.workers.accept_tasks(worker_count, _preload_kernels)

    def _dispatch_shard(self, items: list[_Item], workers: IngestionWorkers) -> DocumentShard:
        """Create a shard in any process if it is mostly plain files, and otherwise in this one."""
        create_local = partial(
            create_shard,
            settings=self.settings,
            filters=self.filters,
            shared_reader=self.corpus_reader,
        )
        files = [item for item in items if isinstance(item, SourceFile)]
        parsed_files = list(filterfalse(is_plain_file, files))
        document_count = sum(len(i.documents) for i in items if isinstance(i, _DocumentBatch))
        if 2 * len(parsed_files) + document_count >= len(files):
            return create_local(items)
        if parsed_files:  # They share this process's parser pool.
            items = _replace_files(items, self.corpus_reader.read(parsed_files), self.filters)
        packed = [tuple(item) if isinstance(item, SourceFile) else item for item in items]
        arguments = packed, self.settings, self.filters
        return workers.run_task(_create_worker_shard, arguments, partial(create_local, items))

    def _append(
        self,
        steps: Iterable[_Step],
        shard_bytes: int,
        advance: Advance,
        workers: IngestionWorkers | None = None,
    ) -> list[FileRecord]:
        first = len(self.shards)
        groups = _group_by_shard(self._expand_steps(steps, shard_bytes, advance), shard_bytes)
        corpus_reader = None if self.is_remote else self.corpus_reader
        if workers:
            # The extra thread prepares a task while the others wait for theirs.
            dispatch = partial(self._dispatch_shard, workers=workers)
            self.shards.extend(lambda shard: shard, map_in_threads(dispatch, groups, self.jobs + 1))
        else:
            self.shards.extend(create_shard, groups, self.settings, self.filters, corpus_reader)
        if len(self.shards) == first:
            return []
        records = list(self.shards.map(attrgetter("records")))[first:]
        return merge_records(map(FileRecord._make, chain.from_iterable(records)))

    def _expand_steps(
        self, steps: Iterable[_Step], shard_bytes: int, advance: Advance
    ) -> Iterator[_Item]:
        """Yield items that each fit in a shard, unless they are one large document."""
        for step in steps:
            if isinstance(step, _DocumentBatch):
                yield step
            elif isinstance(step, StoredFile):
                yield from _split_documents(step.record, map(step.store.__getitem__, step.indices))
            elif (step.size <= shard_bytes and not step.has_records) or is_single_document(
                step, self.settings
            ):
                yield step
            else:
                ranges = split_byte_ranges(step, shard_bytes)
                if len(ranges) > 1 or (self.is_remote and step.size <= shard_bytes):
                    yield from ranges
                else:  # It may expand to any size, so it is split as it is read.
                    yield from (
                        _create_batch(r, self.filters) for r in self.corpus_reader.read(ranges)
                    )
            advance(_estimate_bytes(step))


def create_shard(
    items: list[_Item],
    settings: Settings,
    filters: Mapping[str, RemovalFilter],
    shared_reader: CorpusReader | None,
) -> DocumentShard:
    """Read the files among `items`, and pack all the documents in order."""
    with nullcontext(shared_reader) if shared_reader else CorpusReader(settings, jobs=1) as reader:
        # One call for all the files lets the reader parse them in parallel.
        results = reader.read_batch([item for item in items if isinstance(item, SourceFile)])
    batches = cast(list[_DocumentBatch], _replace_files(items, results, filters))
    documents = [document for batch in batches for document in batch.documents]
    ids = [document.id for document in documents]
    numeric_ids = [id for id in filter(str.isdecimal, ids) if len(id) <= _MAX_NUMERIC_ID_LENGTH]
    return DocumentShard(
        DocumentPage.pack(documents, settings.fields),
        [tuple(batch.record) for batch in batches],
        hash_strings(ids),
        max(map(int, numeric_ids), default=-1) + 1,
        sample_non_latin_excerpts([document.text for document in documents]),
    )


def _create_worker_shard(
    packed: list[Any], settings: Settings, filters: Mapping[str, RemovalFilter]
) -> DocumentShard:
    """Call `create_shard` with files that were pickled as plain tuples, which is faster."""
    items = [SourceFile._make(item) if type(item) is tuple else item for item in packed]
    return create_shard(items, settings, filters, None)


def _replace_files(
    items: list[_Item], results: Iterable[FileReadResult], filters: Mapping[str, RemovalFilter]
) -> list[_Item]:
    """Replace each file that has `results` by their batches. All its byte ranges share those."""
    batches: defaultdict[str, list[_Item]] = defaultdict(list)
    for result in results:
        batches[result.file.path].append(_create_batch(result, filters))
    replaced: list[_Item] = []
    for item in items:
        if isinstance(item, SourceFile) and item.path in batches:
            replaced += batches[item.path]
            batches[item.path].clear()
        else:
            replaced.append(item)
    return replaced


def _preload_kernels() -> None:
    """Import scipy, and load the tokenizer's kernels from their cache."""
    import_module("lsa.indexing.latent_model")
    import_module("scipy.linalg")
    count_texts(["word " * 20_000], Tokenizer(), jobs=1)  # Less would not use the kernels.


def _get_path(step: SourceFile | StoredFile) -> str:
    return step.record.path if isinstance(step, StoredFile) else step.path


def _estimate_bytes(step: _Step) -> int:
    """Return a step's weight in the progress bar. Stored documents are quick to copy."""
    if isinstance(step, StoredFile):
        return DOCUMENT_OVERHEAD_BYTES * len(step.indices)
    return step.size if isinstance(step, SourceFile) else 0


def _create_batch(result: FileReadResult, filters: Mapping[str, RemovalFilter]) -> _DocumentBatch:
    file, documents = result.file, result.documents
    if file.path in filters:
        documents = filters[file.path].apply(documents)
    attributes = file.id, file.path, file.fingerprint, file.has_records, file.source_index
    record = FileRecord(*attributes, len(documents), tuple(result.skipped), result.encoding)
    return _DocumentBatch(record, documents)


def _split_documents(
    record: FileRecord, items: Iterable[Document | Skipped]
) -> Iterator[_DocumentBatch]:
    """Split any number of documents of one record into batches of an eighth of a shard."""
    documents: list[Document] = []
    skipped, size = list(record.skipped), 0
    for item in items:
        if isinstance(item, Skipped):
            skipped.append(item)
            continue
        documents.append(item)
        size += len(item.text) + DOCUMENT_OVERHEAD_BYTES
        if size > SHARD_BYTES // 8:
            yield _DocumentBatch(FileRecord(*record[:5], len(documents)), documents)
            documents, size = [], 0
    last = FileRecord(*record[:5], len(documents), tuple(skipped), record.encoding)
    yield _DocumentBatch(last, documents)


def _group_by_shard(items: Iterable[_Item], shard_bytes: int) -> Iterator[list[_Item]]:
    group: list[_Item] = []
    group_bytes = 0
    for item in items:
        if isinstance(item, _DocumentBatch):
            size = sum(len(document.text) + DOCUMENT_OVERHEAD_BYTES for document in item.documents)
        else:
            stop = item.size if item.stop is None else item.stop
            size = stop - item.start + DOCUMENT_OVERHEAD_BYTES
        if group and group_bytes + size > shard_bytes:
            yield group
            group, group_bytes = [], 0
        group.append(item)
        group_bytes += size
    if group:
        yield group


def _retain_unreadable_files(
    records: list[FileRecord], previous: Mapping[str, StoredFile]
) -> tuple[list[FileRecord], list[StoredFile]]:
    """Separate the files that are unreadable now but have stored documents, which they keep."""
    read_records, retained = [], []
    for record in records:
        stored = previous.get(record.path) if record.skipped and record.is_unreadable else None
        if not (stored and stored.indices) or (
            record.document_count and stored.record.is_unreadable
        ):
            read_records.append(record)
        elif record.document_count:
            raise InputError(f'"{record.id}" could be read only in part; the index is unchanged.')
        else:
            skipped = (
                replace(s, detail=f"{s.detail}; its old text is kept") for s in record.skipped
            )
            retained.append(stored._replace(record=record._replace(skipped=tuple(skipped))))
    return read_records, retained
