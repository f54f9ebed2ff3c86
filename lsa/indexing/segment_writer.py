"""Write the files of one segment, and commit segments as the new state of an index."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsa.corpus.document import Skipped
from lsa.corpus.sources import Source
from lsa.errors import InputError, format_names
from lsa.index.document_page import DocumentPage
from lsa.index.document_store import DocumentStore
from lsa.index.file_catalog import FileRecord, dump_skipped, write_records
from lsa.index.index_reader import IndexReader
from lsa.index.segments import Deletions, PageEntry, SegmentEntry
from lsa.index.settings import Settings
from lsa.indexing.custom_reducer import CustomReducer
from lsa.indexing.ingestion_workers import IngestionWorkers
from lsa.indexing.passages import count_documents
from lsa.indexing.request import UpdateRequest
from lsa.runtime.threads import map_in_threads
from lsa.storage.array_writer import ArrayWriter
from lsa.storage.string_array import RaggedArray, StringArray
from lsa.storage.transaction import Transaction
from lsa.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from lsa.text.count_matrix import TermCounts

log = logging.getLogger(__name__)

WORD_PAGE_TERMS = 1 << 15  # Erasing a word rewrites one page.


@dataclass(frozen=True)
class UpdateContext:
    """An update in progress: the stored index if there is one, and what the new one is to have."""

    transaction: Transaction
    request: UpdateRequest
    reader: IndexReader | None
    sources: Sequence[Source]
    settings: Settings
    reducer: CustomReducer | None
    workers: IngestionWorkers = field(default_factory=IngestionWorkers)

    def commit(
        self,
        segments: Sequence[SegmentEntry],
        deletions: Deletions,
        unlisted: Iterable[Skipped],
        values: Mapping[str, Any],
    ) -> IndexReader:
        """Publish `segments`. `values` has the manifest keys that depend on the documents."""
        arrays = deletions.to_arrays()
        deletions_file = None
        if self.reader and deletions is self.reader.deletions:
            deletions_file = self.reader.manifest["deletions"]
        elif any(map(len, arrays.values())):
            deletions_file = self.transaction.write_file("deletions", arrays)
        content = {
            "sources": list(map(asdict, self.sources)),
            "settings": self.settings.to_dict(),
            **values,
            "unlisted": dump_skipped(unlisted),
            "segments": [segment.to_dict() for segment in segments],
            "deletions": deletions_file,
        }
        names = [name for segment in segments for name in segment.file_names]
        names += [deletions_file] if deletions_file else []
        previous = self.reader.snapshot if self.reader else None
        return IndexReader(self.transaction.commit(content, names, previous))


class CountedPage(NamedTuple):
    """A page's term counts, and the per-document columns that ranking stores with its text."""

    counts: TermCounts
    columns: dict[str, RaggedArray]


def count_page(page: DocumentPage, tokenizer: Tokenizer) -> CountedPage:
    return CountedPage(*count_documents(page, tokenizer))


class SegmentWriter:
    """Collects the arrays and pages of a segment. Callers add theirs to `arrays`."""

    def __init__(self, transaction: Transaction) -> None:
        self._transaction = transaction
        self.arrays = ArrayWriter(transaction, "segment")
        self._document_pages: list[PageEntry] = []
        self._word_pages: list[PageEntry] = []
        self._record_count = 0

    def write_documents(
        self, pages: Iterable[DocumentPage], counted: Iterable[CountedPage], jobs: int | None
    ) -> Iterator[CountedPage]:
        """Yield each of `counted` once its documents and columns are written as bounded pages."""

        def write_shard(pair: tuple[DocumentPage, CountedPage]) -> tuple[CountedPage, list[Any]]:
            parts = pair[0].with_columns(pair[1].columns).split()
            return pair[1], [write_page(self._transaction, part) for part in parts]

        for shard, entries in map_in_threads(write_shard, zip(pages, counted, strict=True), jobs):
            self._document_pages += entries
            yield shard

    def write_id_table(self, id_keys: np.ndarray) -> None:
        order = np.argsort(id_keys, stable=True).astype(np.int32)
        self.arrays.append("id_keys", id_keys[order])
        self.arrays.append("id_order", order)

    def write_postings(self, counts: TermCounts) -> None:
        """Append posting lists, whose keys are all greater than those written before."""
        self.arrays.append("terms.keys", counts.keys)
        self.arrays.append_offsets("postings.offsets", counts.offsets)
        self.arrays.append("postings.documents", counts.documents.astype(np.int32, copy=False))
        self.arrays.append("postings.counts", counts.counts)

    def write_new_terms(self, words: StringArray, weights: np.ndarray) -> None:
        """Append the terms that no earlier segment has."""
        self.arrays.append("weights", weights)
        for start in range(0, len(words), WORD_PAGE_TERMS):
            page = words.slice(start, min(start + WORD_PAGE_TERMS, len(words)))
            self._word_pages.append(write_word_page(self._transaction, page))

    def write_catalog(self, records: Sequence[FileRecord]) -> None:
        write_records(records, self.arrays)
        self._record_count = len(records)

    def finish(self) -> SegmentEntry:
        return SegmentEntry(
            self.arrays.finish(),
            self._document_pages,
            self._word_pages,
            sum(page.item_count for page in self._document_pages),
            sum(page.item_count for page in self._word_pages),
            self._record_count,
        )


def write_page(transaction: Transaction, page: DocumentPage) -> PageEntry:
    name = transaction.write_file("documents", page.arrays)
    return PageEntry(name, len(page), page.offsets.item(-1))


def write_word_page(transaction: Transaction, words: StringArray) -> PageEntry:
    name = transaction.write_file("words", words.to_arrays("words"))
    return PageEntry(name, len(words), len(words.data))


def check_unique_ids(
    documents: DocumentStore, id_keys: np.ndarray, taken: Sequence[str] = ()
) -> None:
    """Raise InputError if an id repeats in `documents`, or if some ids are already `taken`."""
    order = np.argsort(id_keys)
    ties = np.flatnonzero(np.diff(id_keys[order]) == 0)
    repeated = list(taken)
    if len(ties):
        counts = Counter(documents.ids.take(np.union1d(order[ties], order[ties + 1])).tolist())
        repeated += (id for id, count in counts.items() if count > 1)
    if repeated:
        remedy = "replace the indexed ones with upsert()" if taken else "name another `id_column`"
        raise InputError(
            f"Each document needs a unique id, but these repeat: {format_names(repeated)}. "
            f"Make them unique, or {remedy}."
        )


def warn_about_empty_documents(documents: DocumentStore, lengths: np.ndarray) -> None:
    if len(empty := np.flatnonzero(lengths == 0)):
        names = format_names(documents.ids.take(empty).tolist())
        log.warning("These documents are empty or only stop words, so match no text: %s.", names)
