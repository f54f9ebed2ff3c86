"""Segments, deletions, and the inverted index over them.

The first segment, the *base*, has the documents on which the latent model was fitted. Each later
one has documents that were folded in. Terms are numbered once for the whole index: those of the
base in key order, then those that each later segment introduced.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lsa.index.columns import DeletedRows
from lsa.storage.array_file import StoredArray
from lsa.storage.index_directory import Snapshot
from lsa.storage.string_array import concatenate_ranges, find_keys


class PageEntry(NamedTuple):
    """A page's file name, its number of documents or terms, and its uncompressed size."""

    name: str
    item_count: int
    byte_count: int


@dataclass(frozen=True)
class SegmentEntry:
    """What the manifest records of a segment. The counts include deleted items.

    `term_count` is the number of terms that it introduced, and `record_count` the number of its
    entries in the file catalog.
    """

    files: list[str]
    document_pages: list[PageEntry]
    word_pages: list[PageEntry]
    document_count: int
    term_count: int
    record_count: int

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> SegmentEntry:
        pages = {
            name: list(map(PageEntry._make, stored[name]))
            for name in ("document_pages", "word_pages")
        }
        return cls(**{**stored, **pages})

    def to_dict(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def file_names(self) -> list[str]:
        return [*self.files, *(page.name for page in (*self.document_pages, *self.word_pages))]

    @property
    def live_count(self) -> int:
        return sum(page.item_count for page in self.document_pages)

    @property
    def live_bytes(self) -> int:
        return sum(page.byte_count for page in self.document_pages)


def _create_empty_indices() -> np.ndarray:
    return np.zeros(0, np.int64)


@dataclass(frozen=True)
class Deletions:
    """The ascending physical indices of what is deleted, counted over all segments.

    `terms` are those that no live document has. `tombstones`, of shape (n, 4), keep removed
    documents out when their file is read again.
    """

    documents: np.ndarray = field(default_factory=_create_empty_indices)
    terms: np.ndarray = field(default_factory=_create_empty_indices)
    records: np.ndarray = field(default_factory=_create_empty_indices)
    tombstones: np.ndarray = field(default_factory=lambda: np.zeros((0, 4), np.uint64))

    @classmethod
    def load(cls, snapshot: Snapshot) -> Deletions:
        name = snapshot.manifest["deletions"]
        return (
            cls(**{key: array[:] for key, array in snapshot.files[name].items()}) if name else cls()
        )

    def extend(self, new: Deletions, last: Segment) -> Deletions:
        """Add `new`, take its tombstones, and drop the indices after the segment `last`.

        Returns this object if that changes nothing, so that its file need not be written again.
        """
        stops = {
            "documents": last.document_stop,
            "terms": last.term_stop,
            "records": last.record_stop,
        }
        changes = {} if new.tombstones is self.tombstones else {"tombstones": new.tombstones}
        for name, stop in stops.items():
            indices, added = getattr(self, name), getattr(new, name)
            if len(added) or (len(indices) and indices[-1] >= stop):
                indices = np.union1d(indices, added)
                changes[name] = indices[indices < stop]
        return replace(self, **changes) if changes else self

    def to_arrays(self) -> dict[str, np.ndarray]:
        return {each.name: getattr(self, each.name) for each in fields(self)}


class Segment:
    """One segment's arrays, and the physical index ranges of its documents, terms and records."""

    def __init__(self, snapshot: Snapshot, entry: SegmentEntry, previous: Segment | None) -> None:
        self.entry, self.is_base = entry, previous is None
        self._files = [snapshot.files[name] for name in entry.files]
        self._arrays: dict[str, StoredArray] = {}
        self.first_document: int = previous.document_stop if previous else 0
        self.first_term: int = previous.term_stop if previous else 0
        self.first_record: int = previous.record_stop if previous else 0
        self.document_stop: int = self.first_document + entry.document_count
        self.term_stop: int = self.first_term + entry.term_count
        self.record_stop: int = self.first_record + entry.record_count

    def __getitem__(self, name: str) -> StoredArray:
        if (array := self._arrays.get(name)) is None:
            array = self._arrays[name] = next(file[name] for file in self._files if name in file)
        return array

    def read_postings(self) -> tuple[np.ndarray, ...]:
        """Return the offsets, documents and counts of all posting lists."""
        return tuple(self[f"postings.{name}"][:] for name in ("offsets", "documents", "counts"))

    def find_posting_lists(self, terms: np.ndarray) -> np.ndarray:
        """Return the index of each term's posting list in this segment, or -1."""
        if self.is_base:
            return np.where(terms < self.entry.term_count, terms, -1)
        sorted_terms, order = self._term_lookup
        return order[find_keys(sorted_terms, terms)]

    def find_posting_list(self, term: int) -> int:
        """The scalar form of `find_posting_lists`, which is several times faster."""
        if self.is_base:
            return term if term < self.entry.term_count else -1
        sorted_terms, order = self._term_lookup
        position = sorted_terms.searchsorted(term)
        is_present = position < len(sorted_terms) and sorted_terms.item(position) == term
        return order.item(position) if is_present else -1

    @cached_property
    def _term_lookup(self) -> tuple[np.ndarray, np.ndarray]:
        terms = self["terms.indices"][:]
        order = terms.argsort()
        return terms[order], np.append(order, -1)


class InvertedIndex:
    """Term lookup and postings over all segments, with live document indices."""

    def __init__(
        self, segments: Sequence[Segment], deleted: DeletedRows, dead_terms: np.ndarray
    ) -> None:
        self._segments, self._deleted, self._dead_terms = segments, deleted, dead_terms

    def find_keys(self, keys: np.ndarray) -> np.ndarray:
        """Return the index of the term with each key, or -1 if no live document has it."""
        base, *others = self._segments
        terms = self._mask_dead_terms(find_keys(base["terms.keys"], keys))
        for segment in others:
            if not len(missing := (terms < 0).nonzero()[0]):
                break
            rows = find_keys(segment["terms.keys"], keys[missing])
            if len(found := (rows >= 0).nonzero()[0]):
                indices = segment["terms.indices"].take(rows[found])
                terms[missing[found]] = self._mask_dead_terms(indices)
        return terms

    def get_postings(self, term: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the ascending indices of the documents that have `term`, and its count in each."""
        document_parts, count_parts = [], []
        for segment in self._segments:
            if (row := segment.find_posting_list(term)) >= 0:
                start, stop = segment["postings.offsets"][row : row + 2].tolist()
                document_parts.append(segment["postings.documents"][start:stop])
                count_parts.append(segment["postings.counts"][start:stop])
                if not segment.is_base:
                    document_parts[-1] = document_parts[-1] + segment.first_document
        documents, counts = (
            parts[0] if len(parts) == 1 else np.concatenate(parts)
            for parts in (document_parts, count_parts)
        )
        return self._drop_deleted(documents, counts)

    def count_documents(self, terms: np.ndarray, deleted: np.ndarray) -> np.ndarray:
        """Return each term's document frequency, not counting the physical indices `deleted`."""
        frequencies = np.zeros(len(terms), np.int64)
        for segment, positions, starts, sizes in self._locate_postings(terms):
            frequencies[positions] += sizes
            if len(deleted):
                postings = segment["postings.documents"].take(concatenate_ranges(starts, sizes))
                is_deleted = find_keys(deleted, postings + segment.first_document) >= 0
                owners = np.repeat(positions, sizes)[is_deleted]
                frequencies -= np.bincount(owners, minlength=len(terms))
        return frequencies

    def count_all_documents(self) -> np.ndarray:
        """Return the document frequency of every term."""
        frequencies = np.zeros(self._segments[-1].term_stop, np.int64)
        for segment in self._segments:
            offsets = segment["postings.offsets"][:]
            sizes = np.diff(offsets)
            if self._deleted:
                is_deleted = ~self._deleted.live_mask[segment.first_document :]
                postings = np.flatnonzero(is_deleted.take(segment["postings.documents"][:]))
                sizes -= np.diff(postings.searchsorted(offsets))
            rows = slice(len(sizes)) if segment.is_base else segment["terms.indices"][:]
            frequencies[rows] += sizes
        return frequencies

    def merge_postings(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the live documents and counts of all posting lists, in term order."""
        base, *others = self._segments
        base_offsets, documents, counts = base.read_postings()
        if others:
            parts = [
                (s["terms.indices"][:].repeat(np.diff(offsets)), rows + s.first_document, values)
                for s, (offsets, rows, values) in zip(
                    others, map(Segment.read_postings, others), strict=True
                )
            ]
            terms, new_documents, new_counts = map(np.concatenate, zip(*parts, strict=True))
            order = terms.argsort(stable=True)
            # Each posting goes at the end of its term's list; a new term's, after all the lists.
            positions = base_offsets.take(terms[order] + 1, mode="clip")
            documents = np.insert(documents, positions, new_documents[order])
            counts = np.insert(counts, positions, new_counts[order])
        return self._drop_deleted(documents, counts)

    def _drop_deleted(
        self, documents: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Convert postings from physical to live document indices."""
        if not self._deleted:
            return documents, counts
        documents = self._deleted.live_indices.take(documents)
        is_live = documents >= 0
        return documents[is_live], counts[is_live]

    def _locate_postings(
        self, terms: np.ndarray
    ) -> Iterator[tuple[Segment, np.ndarray, np.ndarray, np.ndarray]]:
        """Yield each segment, the positions in `terms` that it has, and their postings' ranges."""
        for segment in self._segments:
            rows = segment.find_posting_lists(terms)
            positions = (rows >= 0).nonzero()[0]
            starts = segment["postings.offsets"].take(rows[positions])
            stops = segment["postings.offsets"].take(rows[positions] + 1)
            yield segment, positions, starts, stops - starts

    def _mask_dead_terms(self, terms: np.ndarray) -> np.ndarray:
        if len(self._dead_terms):
            terms[find_keys(self._dead_terms, terms) >= 0] = -1
        return terms
