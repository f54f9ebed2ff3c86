"""Indexes in the user's cache directory: one for each source that is searched with `--in`."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from xxhash import xxh3_64_hexdigest

from lsa.api.index import Index, StrPath
from lsa.corpus.sources import Source
from lsa.errors import NotFoundError, StorageError
from lsa.index.segments import SegmentEntry
from lsa.indexing.update_plan import EmptySourceError
from lsa.storage.index_directory import MANIFEST, has_index, read_manifest
from lsa.storage.output_registry import get_cache_directory
from lsa.storage.transaction import delete_index

_INDEX_NAME = re.compile(r"[0-9a-f]{16}")


@dataclass(frozen=True)
class CachedIndex:
    """`source` and `documents` are None if the index is damaged or incomplete."""

    source: str | None
    documents: int | None
    bytes: int
    updated: str
    path: str


def cached_index(source: StrPath, **options: Any) -> Index:
    """Build or update the cached index of a directory or file; `options` are `Index.build`'s."""
    _delete_orphaned_indexes()
    directory = _get_index_directory(source)
    try:
        if has_index(directory) and "existing" not in options:
            return Index.open(directory).update(**options)
        return Index.build(source, path=directory, **options)
    except StorageError, EmptySourceError:
        # A cached index holds nothing but what its source has, so it is safe to discard.
        delete_index(directory)
        return Index.build(source, path=directory, **options)


def list_cache() -> list[CachedIndex]:
    """Describe the cached indexes, most recently updated first."""
    _delete_orphaned_indexes()
    indexes = map(_describe_index, _list_index_directories())
    return sorted(indexes, key=lambda index: index.updated, reverse=True)


def clear_cache(sources: Iterable[StrPath] | None = None) -> list[CachedIndex]:
    """Delete the cached indexes of `sources`, or all of them, and return their descriptions."""
    if sources is None:
        directories = _list_index_directories()
    else:
        sources = [sources] if isinstance(sources, str | os.PathLike) else sources
        directories = [_find_index_directory(source) for source in sources]
    cleared = list(map(_describe_index, directories))
    for directory in directories:
        delete_index(directory)
    _delete_orphaned_indexes()
    return cleared


def _delete_orphaned_indexes() -> None:
    """Delete each cached index whose source no longer exists, so that its text does not remain."""
    for directory in _list_index_directories():
        with suppress(StorageError, OSError):
            try:
                os.stat(read_manifest(directory)["sources"][0]["path"])
            except FileNotFoundError, NotADirectoryError:
                delete_index(directory)


def _get_index_directory(source: StrPath) -> Path:
    return get_cache_directory() / xxh3_64_hexdigest(os.fsencode(Source.from_path(source).path))


def _find_index_directory(source: StrPath) -> Path:
    if not (directory := _get_index_directory(source)).exists():
        raise NotFoundError(f'No index of "{source}" is cached; `lsa cache` lists those that are.')
    return directory


def _list_index_directories() -> list[Path]:
    return [path for path in get_cache_directory().glob("*/") if _INDEX_NAME.fullmatch(path.name)]


def _count_documents(manifest: dict[str, Any]) -> int:
    if manifest["version"] == 1:
        return int(manifest["arrays"]["documents.lengths"]["shape"][0])
    return sum(SegmentEntry.from_dict(segment).live_count for segment in manifest["segments"])


def _describe_index(directory: Path) -> CachedIndex:
    try:
        manifest = read_manifest(directory)
        source = manifest["sources"][0]["path"]
        document_count = _count_documents(manifest)
        modified = (directory / MANIFEST).stat().st_mtime
    except StorageError:
        source, document_count, modified = None, None, directory.stat().st_mtime
    size = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
    updated = datetime.fromtimestamp(modified).isoformat(" ", "seconds")
    return CachedIndex(source, document_count, size, updated, str(directory))
