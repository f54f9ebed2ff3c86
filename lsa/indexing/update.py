"""Apply an update request to an index directory in one transaction."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from lsa.corpus.document import Document, Skipped
from lsa.corpus.option_checks import check_options_apply
from lsa.corpus.sources import Source, escape_file_name
from lsa.corpus.walk import FileListing, SourceFile, list_files
from lsa.errors import InputError, NotFoundError, format_names
from lsa.index.file_catalog import CatalogEntry, FileRecord, load_skipped
from lsa.index.index_reader import IndexReader, is_outdated
from lsa.index.segments import Deletions
from lsa.index.settings import Settings
from lsa.indexing.custom_reducer import CustomReducer
from lsa.indexing.request import UpdateRequest, convert_to_documents
from lsa.indexing.segment_writer import UpdateContext
from lsa.indexing.tombstones import (
    RemovalFilter,
    create_removal_filters,
    create_tombstones,
    discard_tombstones,
)
from lsa.indexing.update_plan import (
    Changes,
    StoredFile,
    UpdatePlan,
    check_no_source_emptied,
    create_stored_files,
    get_path_prefixes,
    is_below,
    plan_update,
)
from lsa.progress import track_stage
from lsa.runtime.threads import resolve_job_count
from lsa.storage.index_directory import has_index, open_snapshot
from lsa.storage.transaction import Transaction, begin_transaction
lazy from lsa.indexing import incremental
lazy from lsa.indexing.build import build_index
lazy from lsa.indexing.incremental import IncrementalUpdate, ingest_in_memory
lazy from lsa.indexing.ingestion import WorkerEstimator
lazy from lsa.indexing.migration import migrate_index, recover_tombstones

log = logging.getLogger(__name__)

_MAX_PATH_SEARCHES = 100  # For more paths, decoding the whole catalog is faster.


def update_index(
    directory: Path, request: UpdateRequest, current: IndexReader | None, *, durable: bool
) -> tuple[IndexReader, Changes]:
    """Apply `request`; if anything fails, the directory keeps the index that it had.

    `current` is an earlier reader, whose open files are reused.
    """
    with begin_transaction(directory, durable=durable) as transaction:
        reader = None
        if request.existing != "replace" and (request.must_exist or has_index(directory)):
            snapshot = open_snapshot(directory, current.snapshot if current else None)
            if current and snapshot is current.snapshot:
                reader = current
            elif is_outdated(snapshot):
                reader = migrate_index(snapshot, transaction, request)
            else:
                reader = IndexReader(snapshot)
        context = _create_context(transaction, request, reader)
        with closing(context.workers):
            reader, changes = _Updater(context).run()
    if request.settings.get("fields") and len(reader.documents):
        names = reader.manifest["settings"]["fields"]
        if unknown := [name for name in names if name not in reader.fields.types]:
            log.warning("No document has these `fields`: %s.", format_names(unknown))
    return reader, changes


def _create_context(
    transaction: Transaction, request: UpdateRequest, reader: IndexReader | None
) -> UpdateContext:
    manifest = reader.manifest if reader else {"sources": [], "settings": {}, "reducer": None}
    sources = [Source(**source) for source in manifest["sources"]]
    known_paths = {source.path for source in sources}
    new_sources = {s.path: s for s in reversed(request.sources) if s.path not in known_paths}
    if reader and request.existing == "refresh" and (new_sources or request.documents is not None):
        content = ", ".join(reader.source_paths) or "documents that came from no file"
        raise InputError(
            f"The index at {reader.directory} is of {content}. To index the new source as well, "
            'use `existing="add"`; to start again, `existing="replace"`.'
        )
    for removed in request.removed_sources:
        matches = [s for s in sources if s.path == removed.path]
        if not (matches := matches or [s for s in sources if s.name == removed.name]):
            names = format_names([source.name for source in sources]) or "none"
            raise NotFoundError(f'"{removed.name}" is not a source of the index; it has {names}.')
        sources.remove(matches[0])
    sources += sorted(new_sources.values(), key=request.sources.index)
    settings = Settings(**manifest["settings"])
    reducer = request.reducer
    if (
        not reducer
        and manifest["reducer"]
        and not {"n_components", "solver"} & set(request.settings)
    ):
        reducer = request.previous_reducer or CustomReducer.from_dict(manifest["reducer"])
    settings = settings.updated(request.settings) if request.settings else settings
    check_options_apply(
        request.settings, settings, sources, request.documents is not None or not sources
    )
    return UpdateContext(transaction, request, reader, sources, settings, reducer)


def _restore_fingerprint(file: StoredFile) -> StoredFile:
    fingerprint = file.record.fingerprint
    return file._replace(record=file.record._replace(fingerprint=max(fingerprint, ~fingerprint)))


class _Updater:
    """Plans an update, and chooses between doing nothing, an incremental update and a rebuild."""

    def __init__(self, context: UpdateContext) -> None:
        self._context, self._request, self._reader = context, context.request, context.reader
        request, reader = self._request, self._reader
        self._stored_settings = context.settings
        if reader and request.settings:
            self._stored_settings = Settings(**reader.manifest["settings"])
        self._scope = request.scope
        if self._scope and (
            context.settings.follow_links or context.settings != self._stored_settings
        ):
            self._scope = None
        self._documents: Iterable[Document | Skipped] | None = None
        if request.documents is not None:
            first_id = reader.manifest["next_id"] if reader else 0
            self._documents = convert_to_documents(request, first_id)
        self._tombstones = (reader.deletions if reader else Deletions()).tombstones
        self._removed: set[int] = set()

    def run(self) -> tuple[IndexReader, Changes]:
        context, reader = self._context, self._reader
        if reader:
            self._resolve_removals(reader)
        plan = self._create_plan()
        if reader and self._is_current(reader, plan):
            self._check_strict(reader.skipped if self._request.strict else [])
            return reader, plan.changes
        filters = self._create_filters(reader, plan) if reader else {}
        if reader and self._can_fold_in(reader, plan):
            changed = replace(plan, steps=plan.files_to_read)
            added = ingest_in_memory(context, changed, self._documents or (), filters)
            self._check_records(plan, added.records)
            obsolete = (index for file in plan.obsolete.values() for index in file.indices)
            update = IncrementalUpdate(context, reader, added, {*self._removed, *obsolete})
            if not update.needs_refit():
                reader = update.commit(plan, self._tombstones)
                return reader, replace(plan.changes, incremental=True)
            # The rebuild reuses what has just been read.
            read = {file.record.path: file for file in added.to_stored_files()}
            steps = [read.pop(s.path) if isinstance(s, SourceFile) else s for s in plan.steps]
            plan, self._documents = replace(plan, steps=[*steps, *read.values()]), None

        plan = self._add_unscanned_files(plan)
        check_records = partial(self._check_records, plan)
        reader = build_index(
            context, plan, self._documents, self._tombstones, filters, check_records
        )
        return reader, replace(plan.changes, rebuilt=True)

    def _create_filters(self, reader: IndexReader, plan: UpdatePlan) -> dict[str, RemovalFilter]:
        """Return the filters of the files to read. Adding a source discards its tombstones."""
        paths = [file.path for file in plan.files_to_read]
        if any(file.record.fingerprint < 0 for file in plan.obsolete.values()):
            recovered = recover_tombstones(plan, self._context.settings)
            self._tombstones = np.concatenate([self._tombstones, recovered])
        if self._request.existing == "add" and self._request.sources:
            prefixes = get_path_prefixes(source.path for source in self._request.sources)
            restored = [path for path in paths if is_below(path, prefixes)]
            self._tombstones = discard_tombstones(self._tombstones, restored)
        return create_removal_filters(self._tombstones, paths, reader) if paths else {}

    def _resolve_removals(self, reader: IndexReader) -> None:
        """Find the documents that the request removes or replaces, and add their tombstones."""
        for name in self._request.removed:
            if not (indices := reader.find_documents(name)):
                raise reader.make_not_found_error(name)
            self._removed.update(indices)
        if is_upsert := self._request.replaces_ids and self._documents is not None:
            self._documents = documents = list(self._documents or ())
            ids = (document.id for document in documents if isinstance(document, Document))
            self._removed.update(index for index in map(reader.find_id, ids) if index is not None)
        if self._removed:
            removed = reader.documents.take(sorted(self._removed))
            if len(new := create_tombstones(removed, any_content=is_upsert)):
                self._tombstones = np.concatenate([self._tombstones, new])

    def _create_plan(self) -> UpdatePlan:
        context, reader, scope = self._context, self._reader, self._scope
        unlisted = load_skipped(reader.manifest["unlisted"]) if reader else ()
        is_read_alike = context.settings.reads_like(self._stored_settings)
        if scope is not None and not scope:
            if not is_read_alike and reader and reader.source_paths:
                raise InputError(
                    "These settings change how files are read; give them to refresh()."
                )
            return UpdatePlan(unlisted=unlisted)
        with track_stage("Listing files"):
            listing = list_files(
                context.sources,
                context.settings,
                excluded_directories=[os.path.realpath(context.transaction.directory)],
                only_paths=scope,
                on_listed=self._create_worker_starter(),
            )
        if not reader:
            return plan_update(context.sources, listing, (), ())
        if scope is None:
            entries = reader.catalog.load_entries()
        else:
            prefixes = get_path_prefixes(scope)
            entries = self._find_entries(reader, scope, listing)
            listing.skipped[:0] = (skip for skip in unlisted if not is_below(skip.path, prefixes))
        reread = [s.path for s in self._request.sources] if self._request.existing == "add" else []
        stored_files = self._create_stored_files(reader, entries)
        return plan_update(
            context.sources, listing, stored_files, reread if is_read_alike else None
        )

    def _create_worker_starter(self) -> Callable[[list[SourceFile]], None] | None:
        """Start the workers during the listing, if every file will be read on this machine.

        Under a `memory` limit, their number is known only after the listing.
        """
        request, workers = self._request, self._context.workers
        if self._reader or request.client is not None or request.memory is not None:
            return None
        estimator = WorkerEstimator(resolve_job_count(request.jobs))
        return lambda files: workers.resize(estimator.add_files(files))

    def _find_entries(
        self, reader: IndexReader, scope: Sequence[str], listing: FileListing
    ) -> list[CatalogEntry]:
        """Return the catalog entries that are in `scope`, or that a link in it leads to."""
        prefixes = get_path_prefixes(scope)
        linked = {file.path for file in listing.files if not is_below(file.path, prefixes)}
        if len(scope) + len(linked) > _MAX_PATH_SEARCHES:
            entries = reader.catalog.load_entries()
        else:
            entries = reader.catalog.find_entries([*scope, *linked])
        return [e for e in entries if e.record.path in linked or is_below(e.record.path, prefixes)]

    def _create_stored_files(
        self, reader: IndexReader, entries: Iterable[CatalogEntry]
    ) -> list[StoredFile]:
        files = create_stored_files(entries, reader.documents, self._removed)
        reducer = self._context.reducer
        if reducer and reducer.params is None and reducer.estimator is None:
            # With no way to refit, the unchanged files of a migrated index are not read again.
            files = [_restore_fingerprint(file) for file in files]
        if not self._request.removed_sources:
            return files
        positions = {source.path: i for i, source in enumerate(self._context.sources)}
        new_indices = {i: positions.get(path, -1) for i, path in enumerate(reader.source_paths)}
        records = (
            file.record._replace(source_index=new_indices.get(file.record.source_index, -1))
            for file in files
        )
        return [file._replace(record=record) for file, record in zip(files, records, strict=True)]

    def _add_unscanned_files(self, plan: UpdatePlan) -> UpdatePlan:
        """Extend a plan by the stored files outside its scope, and the documents with no file."""
        if not (reader := self._reader):
            return plan
        planned = {file.record_index for file in plan.obsolete.values()}
        planned.update(step.record_index for step in plan.steps if isinstance(step, StoredFile))
        entries = (e for e in reader.catalog.load_entries() if e.record_index not in planned)
        return replace(plan, steps=[*self._create_stored_files(reader, entries), *plan.steps])

    def _is_current(self, reader: IndexReader, plan: UpdatePlan) -> bool:
        context, changes = self._context, plan.changes
        if (
            changes.added
            or plan.obsolete
            or self._documents is not None
            or self._removed
            or tuple(plan.unlisted) != load_skipped(reader.manifest["unlisted"])
            or [source.path for source in context.sources] != reader.source_paths
            or self._changes_model(reader)
        ):
            return False
        if self._request.incremental:
            return True
        indices = (step.record_index for step in plan.steps if isinstance(step, StoredFile))
        is_in_order = all(previous < index for previous, index in pairwise(indices))
        return is_in_order and len(reader.segments) == 1 and not reader.deleted_documents

    def _changes_model(self, reader: IndexReader) -> bool:
        return (
            self._context.settings != self._stored_settings
            or self._request.reducer is not None
            or (self._context.reducer is None) != (reader.manifest["reducer"] is None)
        )

    def _can_fold_in(self, reader: IndexReader, plan: UpdatePlan) -> bool:
        """Return whether the request allows an incremental update, and fits in one segment."""
        request = self._request
        if not request.incremental or request.client is not None or self._changes_model(reader):
            return False
        if reader.manifest["fitted_bytes"] < incremental.MIN_INCREMENTAL_BYTES:
            return False
        available = incremental.MAX_SEGMENT_BYTES - sum(file.size for file in plan.files_to_read)
        if self._documents is not None:
            iterator: Iterator[Document | Skipped] = iter(self._documents)
            head = []
            for item in iterator:
                head.append(item)
                available -= len(getattr(item, "text", "")) + incremental.DOCUMENT_OVERHEAD_BYTES
                if available < 0:
                    break
            self._documents = chain(head, iterator)
        return available >= 0

    def _check_records(self, plan: UpdatePlan, records: list[FileRecord]) -> None:
        """Refuse the update if the `records` of what it has read suggest a mistake."""
        check_no_source_emptied(self._context.sources, self._scope, plan, records)
        skipped = [*plan.unlisted, *(skip for record in records for skip in record.skipped)]
        if (
            not self._request.allows_empty
            and not self._reader
            and not any(record.document_count for record in records)
        ):
            names = ", ".join(f'"{source.name}"' for source in self._context.sources)
            reasons = Counter(skip.reason for skip in skipped) + plan.changes.ignored
            counts = ", ".join(f"{count:,} {reason}" for reason, count in reasons.most_common())
            examples = (f" ({escape_file_name(s.path)}: {s.detail})" for s in skipped if s.detail)
            cause = f"left out {counts}{next(examples, '')}" if counts else "it is empty"
            raise InputError(f"No documents in {names or 'the input'}: {cause}.")
        self._check_strict(skipped)

    def _check_strict(self, skipped: list[Skipped]) -> None:
        if self._request.strict and (errors := [s for s in skipped if s.reason != "empty"]):
            listed = ", ".join(f"{escape_file_name(s.path)} ({s.reason})" for s in errors[:5])
            more = f" and {len(errors) - 5:,} more" if len(errors) > 5 else ""
            raise InputError(
                f"With `strict=True`, nothing may be skipped, but these were: {listed}{more}."
            )
