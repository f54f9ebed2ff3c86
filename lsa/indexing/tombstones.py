"""Keep a removed document out of the index when its file is read again.

A tombstone has the hashes of the path, the id and the content of a document, and a flag that
says whether the id is only a position in the file (`file#3`), which other edits can shift.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np
from xxhash import xxh3_64_intdigest

from lsa.corpus.document import Document
from lsa.index.index_reader import IndexReader

_POSITIONAL_ID = re.compile(r"#\d+$")
_ANY = 0  # In place of a hash, matches every value.


@dataclass
class RemovalFilter:
    """The (id hash, content hash) pairs that are excluded from one file."""

    keys: set[tuple[int, int]] = field(default_factory=set)

    def apply(self, documents: list[Document]) -> list[Document]:
        def is_kept(document: Document) -> bool:
            id_key, content_key = _hash_name(document.id), _hash_content(document)
            return self.keys.isdisjoint(
                [(id_key, content_key), (id_key, _ANY), (_ANY, content_key)]
            )

        return list(filter(is_kept, documents))


def create_tombstones(documents: Iterable[Document], *, any_content: bool) -> np.ndarray:
    """Return tombstones for the `documents` that have a path.

    With `any_content` they match by id alone, for a document that another one has replaced.
    """
    rows = [
        (
            _hash_name(document.path),
            _hash_name(document.id),
            _ANY if any_content else _hash_content(document),
            not any_content and bool(_POSITIONAL_ID.search(document.id)),
        )
        for document in documents
        if document.path
    ]
    return np.array(rows, np.uint64).reshape(-1, 4)


def discard_tombstones(tombstones: np.ndarray, paths: Collection[str]) -> np.ndarray:
    if not len(tombstones):
        return tombstones
    return tombstones[~np.isin(tombstones[:, 0], np.fromiter(map(_hash_name, paths), np.uint64))]


def create_removal_filters(
    tombstones: np.ndarray, paths: Iterable[str], reader: IndexReader
) -> dict[str, RemovalFilter]:
    """Return a filter for each of `paths` that has a tombstone."""
    rows_by_path = defaultdict(list)
    for path_key, *row in tombstones.tolist():
        rows_by_path[path_key].append(row)
    filters: dict[str, RemovalFilter] = defaultdict(RemovalFilter)
    for path in paths if rows_by_path else ():
        rows = rows_by_path.get(_hash_name(path), [])
        has_positional = any(is_positional for *_, is_positional in rows)
        kept = reader.documents.take(reader.find_path(path)) if has_positional else ()
        kept_contents = set(map(_hash_content, kept))
        for id_key, content_key, is_positional in rows:
            # A copy of the removed document that is still in the index must stay in it.
            ignores_id = is_positional and content_key not in kept_contents
            filters[path].keys.add((_ANY if ignores_id else id_key, content_key))
    return dict(filters)


def _hash_name(name: str) -> int:
    return xxh3_64_intdigest(name.encode(errors="surrogatepass"))


def _hash_content(document: Document) -> int:
    return xxh3_64_intdigest(f"{document.title}\n{document.text}".encode(errors="replace"))
