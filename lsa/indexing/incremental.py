"""Apply a small change in time proportional to it: one new segment, and a list of deletions.

New documents are folded into the existing latent model. The new segment absorbs the preceding
ones while they are less than twice its size, so an index has O(log n) segments, and a document is
rewritten O(log n) times.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate

import numpy as np

from lsa.corpus.document import Document, Skipped
from lsa.corpus.reader import CorpusReader
from lsa.index.document_page import DOCUMENT_OVERHEAD_BYTES
from lsa.index.document_store import DocumentStore
from lsa.index.file_catalog import CatalogEntry, FileRecord
from lsa.index.index_reader import IndexReader
from lsa.index.segments import Deletions, PageEntry, Segment, SegmentEntry
from lsa.indexing.fold_in import compute_posting_weights, project_counts
from lsa.indexing.ingestion import DocumentIngester, DocumentShard
from lsa.indexing.segment_writer import (
    SegmentWriter,
    UpdateContext,
    check_unique_ids,
    count_page,
    warn_about_empty_documents,
    write_page,
    write_word_page,
)
from lsa.indexing.tombstones import RemovalFilter
from lsa.indexing.update_plan import StoredFile, UpdatePlan, create_stored_files
from lsa.indexing.vectors import derive_vector_arrays
from lsa.runtime.threads import map_in_threads
from lsa.shards.local import LocalShards
from lsa.storage.string_array import StringArray, build_offsets, find_keys
from lsa.text.weighting import compute_global_weights, compute_term_statistics
lazy from lsa.text.count_matrix import merge_counts

# The model is refitted once this fraction of the corpus has been added or removed.
MAX_CHANGED_FRACTION = 0.1
# An index with less text than this is always rebuilt, which is quick.
MIN_INCREMENTAL_BYTES = 100_000
# A later segment is built in memory, so it has at most about this much text.
MAX_SEGMENT_BYTES = 32_000_000
_MERGE_RATIO = 2
# The manifest keys that change only when the model is fitted.
_FIT_KEYS = ("tokenizer", "tokenizer_version", "reducer", "energy_ratio", "fitted_bytes")


@dataclass(frozen=True)
class IngestedDocuments:
    """Shards in memory, and the records that describe them."""

    shards: Sequence[DocumentShard]
    records: list[FileRecord]

    @cached_property
    def store(self) -> DocumentStore:
        return DocumentStore([shard.page for shard in self.shards])

    @cached_property
    def id_keys(self) -> np.ndarray:
        return np.concatenate([np.zeros(0, np.uint64), *(shard.id_keys for shard in self.shards)])

    @property
    def text_bytes(self) -> int:
        return sum(shard.page.offsets.item(-1) for shard in self.shards)

    def to_stored_files(self) -> list[StoredFile]:
        firsts = accumulate((record.document_count for record in self.records), initial=0)
        pairs = zip(self.records, firsts, strict=False)
        return create_stored_files((CatalogEntry(r, -1, first) for r, first in pairs), self.store)


def ingest_in_memory(
    context: UpdateContext,
    plan: UpdatePlan,
    documents: Iterable[Document | Skipped],
    filters: Mapping[str, RemovalFilter],
) -> IngestedDocuments:
    shards: LocalShards[DocumentShard] = LocalShards([], jobs=1)
    with CorpusReader(context.settings, jobs=context.request.jobs) as corpus_reader:
        ingester = DocumentIngester(shards, context.settings, corpus_reader, filters)
        records = ingester.ingest(plan.steps, plan.obsolete, documents)
    return IngestedDocuments(list(shards), records)


class IncrementalUpdate:
    """Adds `added` to the index of `reader`, and deletes the live document indices `removed`."""

    def __init__(
        self,
        context: UpdateContext,
        reader: IndexReader,
        added: IngestedDocuments,
        removed: Collection[int],
    ) -> None:
        self._context, self._reader, self._added = context, reader, added
        self._removed = np.array(sorted(removed), np.int64)
        self._document_count = reader.document_count + len(added.store) - len(removed)
        # For each page that loses documents, the mask of those that it keeps.
        self._page_masks: dict[int, np.ndarray] = {}
        if removed:
            store = reader.documents
            pages = np.searchsorted(store.page_offsets, self._removed, "right") - 1
            for page in set(pages.tolist()):
                mask = self._page_masks[page] = np.ones(len(store.pages[page]), bool)
                mask[self._removed[pages == page] - store.page_offsets[page]] = False

    def needs_refit(self) -> bool:
        """Return whether too much will have changed since the fit, in documents or in bytes."""

        def exceeds_limit(fitted: int, live: Sequence[int], added: int) -> bool:
            removed, folded_in = fitted - live[0], sum(live[1:]) + added
            return max(removed, folded_in) > MAX_CHANGED_FRACTION * max(fitted, sum(live) + added)

        reader, added = self._reader, self._added
        counts, sizes = zip(*self._live_sizes, strict=True)
        fitted_count = reader.segments[0].entry.document_count
        return exceeds_limit(fitted_count, counts, len(added.store)) or exceeds_limit(
            reader.manifest["fitted_bytes"], sizes, added.text_bytes
        )

    def commit(self, plan: UpdatePlan, tombstones: np.ndarray) -> IndexReader:
        reader, added = self._reader, self._added
        self._check_ids()
        kept_count = self._count_kept_segments()
        last_kept = reader.segments[kept_count - 1]
        obsolete_records = {file.record_index for file in plan.obsolete.values()}
        total_length = reader.manifest["total_length"]
        new_segments, new_terms = [], np.zeros(0, np.int64)
        if added.records:
            merged = self._absorb_segments(kept_count, obsolete_records)
            segment, new_terms, lengths = self._write_segment(merged, last_kept.term_stop)
            added_lengths = lengths[len(lengths) - len(added.store) :]
            warn_about_empty_documents(added.store, added_lengths)
            total_length += int(added_lengths.sum())
            new_segments.append(segment)
        physical = reader.deleted_documents.to_physical(self._removed)
        dead_terms = np.zeros(0, np.int64)
        if len(physical):
            dead_terms = self._find_dead_terms(physical, last_kept, new_terms)
            total_length -= int(reader.get_rows("lengths").take(self._removed).sum())
        records = np.fromiter(obsolete_records, np.int64)
        deletions = reader.deletions.extend(
            Deletions(physical, dead_terms, records, tombstones), last_kept
        )
        segments = [*self._rewrite_pages(kept_count, dead_terms), *new_segments]
        values = {key: reader.manifest[key] for key in _FIT_KEYS} | {
            "total_length": total_length,
            "next_id": max([reader.manifest["next_id"], *(s.next_id for s in added.shards)]),
        }
        return self._context.commit(segments, deletions, plan.unlisted, values)

    @cached_property
    def _live_sizes(self) -> list[tuple[int, int]]:
        """Each segment's number of documents and bytes of text, once `removed` are gone."""
        sizes, first_page = [], 0
        for segment in self._reader.segments:
            count, size = segment.entry.live_count, segment.entry.live_bytes
            stop_page = first_page + len(segment.entry.document_pages)
            for page, mask in self._page_masks.items():
                if first_page <= page < stop_page:
                    count -= int(np.count_nonzero(~mask))
                    size -= np.diff(self._reader.documents.pages[page].offsets)[~mask].sum()
            sizes.append((int(count), int(size)))
            first_page = stop_page
        return sizes

    def _check_ids(self) -> None:
        reader, added = self._reader, self._added
        is_suspect = np.zeros(len(added.id_keys), bool)
        for segment in reader.segments:
            is_suspect |= find_keys(segment["id_keys"], added.id_keys) >= 0
        ids = added.store.ids.take(np.flatnonzero(is_suspect)).tolist()
        free = {None, *self._removed.tolist()}
        taken = [id for id in ids if reader.find_id(id) not in free]
        check_unique_ids(added.store, added.id_keys, taken)
        if self._context.reducer:  # A missing label would otherwise fail only at the next fit.
            self._context.reducer.get_labels(added.store.ids.tolist())

    def _count_kept_segments(self) -> int:
        """Return how many leading segments the new one does not absorb."""
        kept_count = len(self._reader.segments)
        size = self._added.text_bytes + DOCUMENT_OVERHEAD_BYTES * max(len(self._added.store), 1)
        while kept_count > 1 and self._added.records:
            count, text_bytes = self._live_sizes[kept_count - 1]
            previous_size = text_bytes + DOCUMENT_OVERHEAD_BYTES * count
            if previous_size >= _MERGE_RATIO * size or previous_size + size > MAX_SEGMENT_BYTES:
                break
            kept_count, size = kept_count - 1, size + previous_size
        return kept_count

    def _absorb_segments(self, first: int, obsolete_records: Collection[int]) -> IngestedDocuments:
        """Return the live contents of the segments from `first` on, followed by `added`."""
        reader = self._reader
        if first == len(reader.segments):
            return self._added
        entries = (
            e for e in reader.catalog.load_entries(first) if e.record_index not in obsolete_records
        )
        files = create_stored_files(entries, reader.documents, set(self._removed.tolist()))
        plan = UpdatePlan([*files, *self._added.to_stored_files()])
        return ingest_in_memory(self._context, plan, (), {})

    def _write_segment(
        self, documents: IngestedDocuments, first_term: int
    ) -> tuple[SegmentEntry, np.ndarray, np.ndarray]:
        """Write a segment; return its entry, its term indices and its document lengths."""
        reader, writer = self._reader, SegmentWriter(self._context.transaction)
        count = partial(count_page, tokenizer=reader.tokenizer)
        pages = documents.store.pages
        results = map_in_threads(count, pages, self._context.request.jobs)
        counted = list(writer.write_documents(pages, results, jobs=1))
        counts = counted[0].counts
        if len(counted) > 1:
            shards = [each.counts for each in counted]
            counts = merge_counts(shards, np.concatenate([shard.lengths for shard in shards]))
        writer.write_id_table(documents.id_keys)
        writer.write_postings(counts)

        terms = reader.find_term_keys(counts.keys)
        terms[terms >= first_term] = -1  # The absorbed segments' terms are numbered again.
        is_new = terms < 0
        vectors = project_counts(reader, counts, terms)
        writer.arrays.append_all(
            derive_vector_arrays(vectors, reader.singular_values, reader.energy_ratio)
        )
        statistics = compute_term_statistics(reader.global_weight, counts.offsets, counts.counts)
        weights = compute_global_weights(reader.global_weight, statistics, self._document_count)
        weights[~is_new] = reader.get_rows("weights").take(terms[~is_new])
        values = compute_posting_weights(counts, weights, reader.local_weight, reader.mean_length)
        squared_norms = np.bincount(counts.documents, np.square(values), len(counts.lengths))
        terms[is_new] = first_term + np.arange(np.count_nonzero(is_new))
        writer.write_new_terms(counts.labels.compress(is_new), weights[is_new])
        writer.arrays.append("latent_columns", np.full(np.count_nonzero(is_new), -1, np.int32))
        writer.arrays.append("terms.indices", terms)
        writer.arrays.append("lengths", counts.lengths)
        writer.arrays.append("norms", np.sqrt(squared_norms).astype(np.float32))
        writer.write_catalog(documents.records)
        return writer.finish(), terms, counts.lengths

    def _find_dead_terms(
        self, removed: np.ndarray, last_kept: Segment, new_terms: np.ndarray
    ) -> np.ndarray:
        """Return the terms of the kept segments that only the physical indices `removed` had.

        The segments after `last_kept` are absorbed, and `new_terms` are the terms left of them.
        """
        reader, keys = self._reader, [np.zeros(0, np.uint64)]
        for page, mask in self._page_masks.items():
            removed_page = reader.documents.pages[page].select(~mask)
            keys.append(count_page(removed_page, reader.tokenizer).counts.keys)
        terms = np.setdiff1d(reader.find_term_keys(np.concatenate(keys)), np.append(new_terms, -1))
        terms = terms[terms < last_kept.term_stop]
        absorbed = np.arange(last_kept.document_stop, reader.segments[-1].document_stop)
        deleted = np.union1d(reader.deletions.documents, np.append(removed, absorbed))
        # A term with more postings than there are deleted documents is certainly alive.
        terms = terms[reader.inverted_index.count_documents(terms, deleted[:0]) <= len(deleted)]
        return terms[reader.inverted_index.count_documents(terms, deleted) == 0]

    def _rewrite_pages(self, kept_count: int, dead_terms: np.ndarray) -> list[SegmentEntry]:
        """Rewrite the pages of the kept segments that have a removed document or a dead term."""
        reader, transaction = self._reader, self._context.transaction
        if not self._page_masks:
            return [segment.entry for segment in reader.segments[:kept_count]]
        entries, page_index = [], 0
        for segment in reader.segments[:kept_count]:
            document_pages = []
            for entry in segment.entry.document_pages:
                if (mask := self._page_masks.get(page_index)) is None:
                    document_pages.append(entry)
                elif mask.any():
                    page = reader.documents.pages[page_index].select(mask)
                    document_pages.append(write_page(transaction, page))
                page_index += 1
            word_pages = list(segment.entry.word_pages)
            firsts = accumulate(
                (page.item_count for page in word_pages), initial=segment.first_term
            )
            for position, first in zip(range(len(word_pages)), firsts, strict=False):
                if len(dead_terms):
                    word_pages[position] = self._erase_words(
                        word_pages[position], dead_terms - first
                    )
            entries.append(
                replace(segment.entry, document_pages=document_pages, word_pages=word_pages)
            )
        return entries

    def _erase_words(self, entry: PageEntry, rows: np.ndarray) -> PageEntry:
        """Replace the words at those `rows` that are in the page by empty strings."""
        if not len(rows := rows[(rows >= 0) & (rows < entry.item_count)]):
            return entry
        words = StringArray.load(self._reader.snapshot.files[entry.name], "words")
        sizes = np.diff(words.offsets)
        is_kept = np.ones(len(words), bool)
        is_kept[rows] = False
        data = words.data[np.repeat(is_kept, sizes) | (words.data == 0)]
        erased = StringArray(data, build_offsets(np.where(is_kept, sizes, 1)))
        return write_word_page(self._context.transaction, erased)
