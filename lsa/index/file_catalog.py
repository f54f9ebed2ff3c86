"""Which file produced which documents, so that an update reads only the files that changed."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import astuple
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lsa.corpus.document import Skipped
from lsa.index.columns import DeletedRows
from lsa.index.segments import Segment
from lsa.storage.string_array import StringArray, build_offsets

if TYPE_CHECKING:
    from lsa.storage.array_writer import ArrayWriter


class FileRecord(NamedTuple):
    """A file as it was when it was read. Records are in the order of their documents.

    The first five fields are those of `SourceFile`. Documents from Python or standard input have
    a record with an empty `path`. `encoding` is empty unless the file was text other than UTF-8.
    """

    id: str
    path: str
    fingerprint: int
    has_records: bool
    source_index: int
    document_count: int
    skipped: tuple[Skipped, ...] = ()
    encoding: str = ""

    @property
    def is_unreadable(self) -> bool:
        return any(skip.reason == "unreadable" for skip in self.skipped)


class CatalogEntry(NamedTuple):
    """A stored record, its physical index, and the live index of its first document."""

    record: FileRecord
    record_index: int
    first_document: int


class FileCatalog:
    """The live records of all segments. Their document counts exclude removed documents."""

    def __init__(
        self, segments: Sequence[Segment], deleted_documents: DeletedRows, deleted: np.ndarray
    ) -> None:
        self._segments, self._deleted_documents = segments, deleted_documents
        self._deleted_records = deleted

    def load_entries(self, first_segment: int = 0) -> list[CatalogEntry]:
        return [
            entry
            for segment in self._segments[first_segment:]
            for entry in self._load_rows(segment, np.arange(segment.entry.record_count))
        ]

    def find_entries(self, paths: Collection[str]) -> list[CatalogEntry]:
        """Return a superset of the entries at or below `paths`, without decoding the others."""
        entries = []
        for segment in self._segments:
            stored = StringArray.load(segment, "files.paths")
            rows = {row for path in paths for row in stored.find(path, substring=True)}
            entries += self._load_rows(segment, np.array(sorted(rows), np.int64))
        return entries

    def iter_skipped(self) -> Iterator[Skipped]:
        for segment in self._segments:
            for skips, _ in self._load_notes(segment).values():
                yield from skips

    def iter_encodings(self) -> Iterator[tuple[str, str]]:
        """Yield the (path, encoding) of each file that was not read as UTF-8."""
        for segment in self._segments:
            for row, (_, encoding) in self._load_notes(segment).items():
                if encoding:
                    yield StringArray.load(segment, "files.paths")[row], encoding

    def _load_rows(self, segment: Segment, rows: np.ndarray) -> list[CatalogEntry]:
        rows = rows[~np.isin(rows + segment.first_record, self._deleted_records)]
        if not len(rows):
            return []
        ids, paths = (StringArray.load(segment, f"files.{name}") for name in ("ids", "paths"))
        if len(rows) < len(ids):
            ids, paths = ids.take(rows), paths.take(rows)
        offsets = segment["files.document_offsets"][:] + segment.first_document
        starts, stops = (self._deleted_documents.to_live(offsets[rows + i]) for i in (0, 1))
        columns = [*segment["files.attributes"].take(rows).T.tolist(), (stops - starts).tolist()]
        records = list(map(FileRecord, ids.tolist(), paths.tolist(), *columns, strict=True))
        for row, (skips, encoding) in self._load_notes(segment).items():
            if (position := rows.searchsorted(row)) < len(rows) and rows[position] == row:
                records[position] = records[position]._replace(skipped=skips, encoding=encoding)
        indices = (rows + segment.first_record).tolist()
        return list(map(CatalogEntry, records, indices, starts.tolist(), strict=True))

    def _load_notes(self, segment: Segment) -> dict[int, tuple[tuple[Skipped, ...], str]]:
        """Return the skips and encoding of each live record that has either, by its row."""
        deleted = set(self._deleted_records.tolist())
        return {
            row: (load_skipped(skips), encoding)
            for row, skips, encoding in json.loads(segment["files.notes"][:].tobytes())
            if row + segment.first_record not in deleted
        }


def write_records(records: Sequence[FileRecord], arrays: ArrayWriter) -> None:
    columns: list[Any] = [[record[i] for record in records] for i in range(6)]
    ids, paths, *attributes, counts = columns
    arrays.append_ragged("files.ids", StringArray.from_strings(ids))
    arrays.append_ragged("files.paths", StringArray.from_strings(paths))
    arrays.append("files.attributes", np.array(attributes, np.int64).T)
    arrays.append("files.document_offsets", build_offsets(counts))
    notes = [
        (row, dump_skipped(record.skipped), record.encoding)
        for row, record in enumerate(records)
        if record.skipped or record.encoding
    ]
    arrays.append("files.notes", np.frombuffer(json.dumps(notes).encode(), np.uint8))


def merge_records(records: Iterable[FileRecord]) -> list[FileRecord]:
    """Merge the consecutive records of a file that was read in several batches."""
    merged: list[FileRecord] = []
    for record in records:
        if merged and merged[-1].path == record.path:
            last = merged.pop()
            record = last._replace(
                document_count=last.document_count + record.document_count,
                skipped=last.skipped + record.skipped,
                encoding=record.encoding or last.encoding,
            )
        merged.append(record)
    return merged


def dump_skipped(skipped: Iterable[Skipped]) -> list[Any]:
    return list(map(astuple, skipped))


def load_skipped(rows: Iterable[Any]) -> tuple[Skipped, ...]:
    return tuple(Skipped(*row) for row in rows)
