"""Decide, file by file, what an update reads and what it keeps from the stored index."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lsa.corpus.document import Skipped
from lsa.corpus.sources import Source
from lsa.corpus.walk import FileListing, SourceFile
from lsa.errors import InputError
from lsa.index.document_store import DocumentStore
from lsa.index.file_catalog import CatalogEntry, FileRecord

NO_FILE = FileRecord("", "", 0, False, -1, 0)


class EmptySourceError(InputError):
    """A source that had documents now has none."""


class StoredFile(NamedTuple):
    """A catalog record whose documents are the `indices` of `store`, so need no reading."""

    record: FileRecord
    store: DocumentStore
    indices: Sequence[int]
    record_index: int


@dataclass(frozen=True)
class Changes:
    """What an update did. The counts are of files; `ignored` counts omitted entries by reason.

    `rebuilt` means that the latent model was fitted again, and `incremental` that the changes
    were folded into the existing model. If both are false, nothing was written.
    """

    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    ignored: Counter[str] = field(default_factory=Counter)
    rebuilt: bool = False
    incremental: bool = False


@dataclass(frozen=True)
class UpdatePlan:
    """The files in the scope of an update.

    Attributes:
        steps: The files that the index will have, in the order of a fresh build.
        obsolete: The stored files that are read again or are gone, by path.
        unlisted: What the walk skipped, such as a pipe or an unreadable directory.
    """

    steps: Sequence[SourceFile | StoredFile] = ()
    obsolete: dict[str, StoredFile] = field(default_factory=dict)
    unlisted: Sequence[Skipped] = ()
    changes: Changes = field(default_factory=Changes)

    @property
    def files_to_read(self) -> list[SourceFile]:
        return [step for step in self.steps if isinstance(step, SourceFile)]


def create_stored_files(
    entries: Iterable[CatalogEntry], store: DocumentStore, removed: Collection[int] = ()
) -> list[StoredFile]:
    """Pair catalog entries with their documents in `store`, except the `removed` indices."""
    scanner, files = store.create_scanner(), []
    for record, record_index, first in entries:
        indices: Sequence[int] = range(first, first + record.document_count)
        if removed:
            indices = [index for index in indices if index not in removed]
        files.append(StoredFile(record, scanner, indices, record_index))
    return files


def plan_update(
    sources: Sequence[Source],
    listing: FileListing,
    stored_files: Iterable[StoredFile],
    reread_paths: Sequence[str] | None,
) -> UpdatePlan:
    """Compare `listing` with `stored_files`.

    Files under `reread_paths`, or all files if that is None, are read even if they are unchanged.
    """
    remaining = {file.record.path: file for file in stored_files if file.record.path}
    steps: list[SourceFile | StoredFile] = []
    obsolete, added_count = {}, 0
    reread_prefixes = ("",) if reread_paths is None else get_path_prefixes(reread_paths)
    for file in listing.files:
        if (stored := remaining.pop(file.path, None)) is None:
            steps.append(file)
            added_count += 1
        elif _is_unchanged(stored.record, file) and not is_below(file.path, reread_prefixes):
            steps.append(stored)
        else:
            steps.append(file)
            obsolete[file.path] = stored
    for stored in _find_unreachable_files(sources, listing.skipped, list(remaining.values())):
        steps.append(remaining.pop(stored.record.path))
    unchanged_count = len(steps) - added_count - len(obsolete)
    changes = Changes(added_count, len(obsolete), len(remaining), unchanged_count, listing.ignored)
    return UpdatePlan(steps, obsolete | remaining, listing.skipped, changes)


def get_path_prefixes(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(os.path.join(path, "") for path in paths)


def is_below(path: str, prefixes: tuple[str, ...]) -> bool:
    """Return whether `path` is at or below one of the results of `get_path_prefixes`."""
    return (path + os.sep).startswith(prefixes)


def check_no_source_emptied(
    sources: Sequence[Source],
    scope: Sequence[str] | None,
    plan: UpdatePlan,
    records: Iterable[FileRecord],
) -> None:
    """Refuse to empty a source that is wholly in `scope`: an unmounted drive looks the same."""
    if not plan.obsolete:
        return
    kept = (step.record for step in plan.steps if isinstance(step, StoredFile))
    non_empty = [record for record in (*kept, *records) if record.document_count]
    paths = {record.path for record in non_empty}
    previous = [file.record for file in plan.obsolete.values() if file.record.document_count]
    emptied = {record.source_index for record in previous}
    emptied -= {record.source_index for record in non_empty}
    emptied -= {record.source_index for record in previous if record.path in paths}  # Moved.
    for source_index in sorted(emptied - {NO_FILE.source_index}):
        if scope is not None and not is_below(sources[source_index].path, get_path_prefixes(scope)):
            continue
        raise EmptySourceError(
            f'The source "{sources[source_index].name}" no longer has any document, so the index '
            "is unchanged. Check that its drive is mounted, or drop it with `lsa index --remove`."
        )


def _is_unchanged(record: FileRecord, file: SourceFile) -> bool:
    if record[:5] != (file.id, file.path, file.fingerprint, file.has_records, file.source_index):
        return False
    return not (record.skipped and record.is_unreadable and _can_read_file(file.path))


def _can_read_file(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            file.read(1)
    except OSError:
        return False
    return True


def _find_unreachable_files(
    sources: Sequence[Source], skipped: list[Skipped], unlisted_files: list[StoredFile]
) -> list[StoredFile]:
    """Return the files that are unlisted only because a directory or link is unreadable now."""
    prefixes = get_path_prefixes(skip.path for skip in skipped if skip.reason == "unreadable")
    # Behind a broken link, a file's real path is elsewhere, but its id passes through the link.
    id_prefixes = tuple(
        Source.from_path(source.name + prefix[len(source.path) :]).name + "/"
        for prefix in prefixes
        for source in sources
        if prefix.startswith(os.path.join(source.path, ""))
    )
    return [
        file
        for file in unlisted_files
        if file.record.source_index != NO_FILE.source_index
        and (is_below(file.record.path, prefixes) or f"{file.record.id}/".startswith(id_prefixes))
    ]
