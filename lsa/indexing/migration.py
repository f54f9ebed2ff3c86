"""Open an index of format 1, or one that another tokenizer version wrote, by rebuilding it.

Both have the documents' text and the settings, so the sources need not exist.
"""

import json
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate, chain
from typing import TYPE_CHECKING, Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from lsa.corpus.document import Document, Skipped
from lsa.corpus.sources import Source
from lsa.errors import InputError
from lsa.index.document_page import DocumentPage
from lsa.index.document_store import DocumentStore
from lsa.index.file_catalog import CatalogEntry, FileRecord, load_skipped
from lsa.index.index_reader import IndexReader
from lsa.index.segments import Deletions
from lsa.storage.array_file import make_damage_error
from lsa.storage.index_directory import Snapshot
from lsa.storage.string_array import RaggedArray, StringArray
lazy from lsa.corpus.reader import CorpusReader
lazy from lsa.corpus.walk import list_files
lazy from lsa.index.settings import Settings
lazy from lsa.indexing.build import build_index
lazy from lsa.indexing.custom_reducer import CustomReducer
lazy from lsa.indexing.segment_writer import UpdateContext
lazy from lsa.indexing.tombstones import create_tombstones
lazy from lsa.indexing.update_plan import UpdatePlan, create_stored_files, plan_update

if TYPE_CHECKING:
    from lsa.indexing.request import UpdateRequest
    from lsa.storage.transaction import Transaction

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _StoredContent:
    """What a rebuild needs. Term `term_keys[t]` has row `latent_columns[t]` of `basis`."""

    documents: DocumentStore
    entries: list[CatalogEntry]
    unlisted: tuple[Skipped, ...]
    tombstones: np.ndarray
    term_keys: np.ndarray
    latent_columns: np.ndarray
    basis: np.ndarray
    offset: np.ndarray


def migrate_index(
    snapshot: Snapshot, transaction: Transaction, request: UpdateRequest
) -> IndexReader:
    """Commit a rebuild of `snapshot` through `transaction`, with the resources of `request`."""
    manifest = snapshot.manifest
    log.warning("Rebuilding the index at %s for this version of lsa.", snapshot.directory)
    content = _load_format_1(snapshot) if manifest["version"] == 1 else _load_current(snapshot)
    reducer = manifest["reducer"] and CustomReducer.from_dict(manifest["reducer"])
    if reducer and reducer.params is None:  # It cannot be fitted again, so its map is kept.
        is_latent = content.latent_columns >= 0
        keys, basis = content.term_keys[is_latent], content.basis[content.latent_columns[is_latent]]
        reducer = replace(reducer, stored_map=(keys, basis, content.offset))
    sources = [Source(**source) for source in manifest["sources"]]
    request = replace(request, client=None, allows_empty=True)
    settings = Settings(**manifest["settings"])
    context = UpdateContext(transaction, request, None, sources, settings, reducer)
    files, tombstones = create_stored_files(content.entries, content.documents), content.tombstones
    # A table may well gain rows before the next refresh, and its removals would then be unknown.
    tables = [f.record.path for f in files if f.record.has_records and f.record.fingerprint < 0]
    if tables:
        with suppress(InputError):  # A source is missing.
            plan = plan_update(sources, list_files(sources, settings, only_paths=tables), files, ())
            tombstones = np.concatenate([tombstones, recover_tombstones(plan, settings)])
    plan = UpdatePlan(files, {}, content.unlisted)
    return build_index(context, plan, None, tombstones, {}, lambda records: None)


def recover_tombstones(plan: UpdatePlan, settings: Settings) -> np.ndarray:
    """Return tombstones for what was removed, under format 1, from the files that `plan` rereads.

    Format 1 did not record removals. They are the documents that an unchanged file has and the
    index lacks, provided that this release divides the file in the same way.
    """
    removed: list[Document] = []
    with CorpusReader(settings) as reader:
        for file in plan.files_to_read:
            stored = plan.obsolete.get(file.path)
            if not stored or stored.record.fingerprint != ~file.fingerprint:
                continue
            texts = {d.id: d.text for d in map(stored.store.__getitem__, stored.indices)}
            if file.id in texts or (stored.record.skipped and not texts):
                continue
            skipped_locations = {skip.detail.partition(":")[0] for skip in stored.record.skipped}
            absent, match_count = [], 0
            for document in chain.from_iterable(r.documents for r in reader.read([file])):
                if document.id in texts:
                    match_count += not settings.split or document.text == texts[document.id]
                elif document.location not in skipped_locations:
                    absent.append(document)
            removed += absent if match_count == len(texts) else []
    return create_tombstones(removed, any_content=False)


def _load_current(snapshot: Snapshot) -> _StoredContent:
    reader = IndexReader(snapshot)
    return _StoredContent(
        reader.documents,
        reader.catalog.load_entries(),
        load_skipped(snapshot.manifest["unlisted"]),
        reader.deletions.tombstones,
        reader.term_keys,
        reader.latent_columns,
        reader.basis,
        reader.offset,
    )


def _load_format_1(snapshot: Snapshot) -> _StoredContent:
    def load_array(name: str) -> np.ndarray:
        path = snapshot.directory / snapshot.manifest["generation"] / f"{name}.npy"
        expected = snapshot.manifest["arrays"][name]
        try:
            array = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
        except PermissionError:
            raise
        except Exception as error:  # numpy's header parser raises many types.
            raise make_damage_error(snapshot.directory, f"{path.name} cannot be read") from error
        checksum = xxh3_64_hexdigest(array.reshape(-1).view(np.uint8).data)
        if {"dtype": array.dtype.str, "shape": list(array.shape), "xxh3": checksum} != expected:
            raise make_damage_error(snapshot.directory, f"{path.name} fails its checksum")
        return array

    def load_strings(name: str) -> StringArray:
        return StringArray(load_array(f"{name}.utf8"), load_array(f"{name}.offsets"))

    offsets = load_array("documents.offsets")
    no_items = RaggedArray(np.zeros(0, np.int32), np.zeros_like(offsets))
    page = DocumentPage(
        {
            "offsets": offsets,
            "title_sizes": load_array("documents.title_sizes"),
            "path_documents": load_array("documents.path_documents"),
            **load_strings("documents.paths").to_arrays("paths"),
            "frames.data": load_array("documents.blocks"),
            "frames.offsets": load_array("documents.block_offsets"),
            "frame_offsets": offsets[load_array("documents.block_documents")],
        }
    ).with_columns(
        {
            "ids": load_strings("documents.ids"),
            "locations": load_strings("documents.locations"),
            "section_offsets": no_items,
            "field_codes": no_items,
        }
    )
    skipped: dict[int, list[Any]] = {}  # By record; -1 is the walk's own.
    for record_index, *row in json.loads(load_array("files.skipped").tobytes()):
        skipped.setdefault(record_index, []).append(row)
    facts = load_array("files.facts").tolist()
    firsts = accumulate((row[3] for row in facts), initial=0)
    ids, paths = load_strings("files.ids").tolist(), load_strings("files.paths").tolist()
    entries = []
    for index, (id, path, row, first) in enumerate(zip(ids, paths, facts, firsts, strict=False)):
        record = FileRecord(id, path, *row)._replace(skipped=load_skipped(skipped.get(index, ())))
        # Format 1 has no sections or fields. A negative fingerprint matches no file, so the next
        # refresh reads each again, and `recover_tombstones` can tell whether it has changed.
        record = record._replace(fingerprint=~record.fingerprint) if path else record
        entries.append(CatalogEntry(record, index, first))
    model = ("terms.keys", "terms.columns", "latent.basis", "latent.offset")
    unlisted = load_skipped(skipped.get(-1, ()))
    return _StoredContent(
        DocumentStore([page]), entries, unlisted, Deletions().tombstones, *map(load_array, model)
    )
