"""`Index`: build, open, save and update an index."""

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lsa.api.similarity import SimilaritySearcher
from lsa.corpus.document import Document, Skipped
from lsa.errors import InputError, StorageError
from lsa.index.index_reader import IndexReader, is_outdated
from lsa.storage.index_directory import Snapshot, has_index, open_snapshot, read_manifest
from lsa.text.tokenizer import Tokenizer
lazy from lsa.corpus.sources import Source
lazy from lsa.indexing.migration import migrate_index
lazy from lsa.indexing.request import UpdateRequest, create_request
lazy from lsa.indexing.update import update_index
lazy from lsa.storage.transaction import begin_transaction, copy_snapshot, delete_unmapped_files

if TYPE_CHECKING:
    from lsa.indexing.custom_reducer import CustomReducer
    from lsa.indexing.update_plan import Changes

type StrPath = str | os.PathLike[str]
type Inputs = StrPath | Document | Iterable[StrPath | Document] | Mapping[Any, str]


class _TemporaryDirectory:
    """A private directory that is deleted with this object, but not by a forked child."""

    def __init__(self) -> None:
        self.path, self._pid = Path(tempfile.mkdtemp(prefix="lsa-")), os.getpid()
        self.delete = weakref.finalize(self, self._delete_directory, self.path, self._pid)

    @property
    def is_usable(self) -> bool:
        return self._pid == os.getpid() and has_index(self.path)

    @staticmethod
    def _delete_directory(path: Path, creator_pid: int) -> None:
        if os.getpid() == creator_pid:
            shutil.rmtree(path, ignore_errors=True)


class Index(SimilaritySearcher):
    """Documents, searchable by meaning and by keyword. Make one with `build`, `create` or `open`.

    An index that has been saved or opened has a `path`, and each change is written there at once.
    `changes` tells what the last update did to its files. Threads may search during an update.
    """

    changes: Changes | None = None

    def __init__(self, reader: IndexReader | None, path: Path | None) -> None:
        self.reader, self.path = reader, path
        self._reducer: CustomReducer | None = None
        self._temporary_directory: _TemporaryDirectory | None = None
        self._write_lock = threading.Lock()

    @classmethod
    def build(
        cls,
        inputs: Inputs,
        *,
        path: StrPath | None = None,
        existing: str = "refresh",
        reducer: Any = None,
        labels: Mapping[str, Any] | Sequence[Any] | None = None,
        **options: Any,
    ) -> Self:
        """Index paths, texts, `Document`s or a data frame.

        Args:
            inputs: A directory or file; a collection of `Path`s, texts (whose ids are "0", "1"...)
                or `Document`s; a mapping from id to text; a pandas or polars frame or Series; or
                an nltk corpus reader.
            path: The directory to build in. Without one, the index is temporary until `save`.
            existing: If `path` has an index: "refresh" it, which accepts no new source, "add" to
                it, or "replace" it.
            reducer: A linear transformer to use instead of the SVD, such as `PCA(100)`.
            labels: For a supervised reducer, each document's class by id. Default: its directory.
            options: Any of `Settings`, such as `n_components` or `language`; a `tokenizer`; and
                for this call alone `strict`, `memory`, `jobs` and a Dask `client` or address.
        """
        options |= {"existing": existing, "reducer": reducer, "labels": labels}
        return cls(None, _make_absolute(path))._update(inputs, options, is_new=True)

    @classmethod
    def create(cls, path: StrPath | None = None, **options: Any) -> Self:
        """Start an empty index, with the `options` of `build`. `path` must not have an index."""
        directory = _make_absolute(path)
        if directory and has_index(directory) and options.get("existing") != "replace":
            raise StorageError(
                f'{directory} has an index already; open it, or give `existing="replace"`.'
            )
        return cls(None, directory)._update((), options, is_new=True, allows_empty=True)

    @classmethod
    def open(cls, path: StrPath) -> Self:
        """Map a saved index. Until `reload`, it answers as it was, whatever other writers do.

        An index of an earlier format is rebuilt from its stored text: in place, or if it is
        read-only in a temporary directory.
        """
        index = cls(None, _make_absolute(path))
        assert index.path is not None
        index._load_snapshot(open_snapshot(index.path))
        return index

    def reload(self) -> bool:
        """Switch to the latest commit in `path`, and return whether another writer had made one."""
        with self._write_lock:
            current = self.reader.snapshot
            if self.path is None:
                return False
            snapshot = open_snapshot(self.path, current)
            if snapshot is current or (current.directory != self.path and is_outdated(snapshot)):
                return False
            self._load_snapshot(snapshot)
            return True

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Copy the index to a new or empty directory, and make that its `path`.

        A directory that has any other index, or a later commit of this one, needs `overwrite`.
        """
        directory = Path(os.path.abspath(os.path.expanduser(path)))
        with self._write_lock:
            snapshot = self.reader.snapshot
            with begin_transaction(directory) as transaction:
                if has_index(directory) and not overwrite and not _has_commit(directory, snapshot):
                    raise StorageError(
                        f"{directory} has another index; give `overwrite=True` to replace it."
                    )
                self.reader = IndexReader(copy_snapshot(snapshot, transaction))
            self.path, self._temporary_directory = directory, None
            delete_unmapped_files(directory)

    def close(self) -> None:
        """Release the index's files, and delete them if it is temporary. Later use is an error."""
        with self._write_lock:
            self.reader = None
            if self._temporary_directory:
                self._temporary_directory.delete()

    def refresh(self, **options: Any) -> Self:
        """Read the files that are new or changed, drop those that are gone, and refit the model.

        The result is that of a fresh build. Settings are kept unless `options`, which are those of
        `build`, change them.
        """
        return self._update((), options)

    def update(self, paths: StrPath | Iterable[StrPath] | None = None, **options: Any) -> Self:
        """Like `refresh`, but fold the changes in, which takes time in proportion to them.

        With `paths`, only those files and directories are examined; they need not exist any more.
        """
        scope = None
        if paths is not None:
            scope = sorted({real for path in _make_list(paths) for real in _resolve_change(path)})
        return self._update((), options, incremental=True, scope=scope)

    def add(self, inputs: Inputs, **options: Any) -> Self:
        """Index more of what `build` takes, by fold-in. An id that the index has is an error.

        The model is refitted once a tenth of the corpus has changed.
        """
        return self._update(inputs, options, existing="add", incremental=True, scope=())

    def upsert(self, inputs: Inputs, **options: Any) -> Self:
        """Like `add`, but a document replaces the one that has its id, in the same commit."""
        return self._update(
            inputs, options, existing="add", incremental=True, scope=(), replaces_ids=True
        )

    def remove(self, ids: StrPath | Iterable[StrPath], **options: Any) -> Self:
        """Drop documents, by id or path, and delete their stored text.

        One from a file stays out until its own content changes, or the file is added again.
        """
        return self._update((), options, incremental=True, scope=(), removed=_make_list(ids))

    def remove_sources(self, sources: StrPath | Iterable[StrPath], **options: Any) -> Self:
        """Drop sources, which need not exist any more, and `refresh` the others."""
        removed = list(map(Source.from_path, _make_list(sources)))
        return self._update((), options, removed_sources=removed)

    def verify(self) -> None:
        """Read the whole index, and raise `StorageError` if any of it fails its checksum."""
        self.reader.snapshot.verify()

    def document(self, id: StrPath) -> Document:
        """Return the stored document that has this id, or that came from this file."""
        reader = self.reader
        return reader.documents[reader.get_document_index(id)]

    def info(self) -> dict[str, Any]:
        """Return the index's sizes, fields, settings, singular values, and what it skipped."""
        reader = self.reader
        return {
            "path": self.path and str(self.path),
            "sources": list(reader.source_paths),
            "documents": reader.document_count,
            "folded_in": reader.folded_in_count,
            "terms": reader.term_count - len(reader.deletions.terms),
            "latent_terms": len(reader.get_rows("basis")),
            "components": reader.component_count,
            "share": reader.energy_ratio,
            "languages": list(reader.tokenizer.languages),
            "fields": dict(reader.fields.types),
            "bytes": sum(file.entry.size for file in reader.snapshot.files.values()),
            "format_version": reader.manifest["version"],
            "settings": deepcopy(reader.manifest["settings"]),
            "singular_values": reader.singular_values.tolist(),
            "empty": reader.documents.ids.take(np.flatnonzero(reader.lengths == 0)).tolist(),
            "encodings": dict(reader.catalog.iter_encodings()),
            "skipped": [
                {"path": s.path, "reason": s.reason, "detail": s.detail} for s in reader.skipped
            ],
        }

    @property
    def ids(self) -> list[str]:
        """The documents' ids, in the order of the rows of `vectors`."""
        return self.reader.documents.ids.tolist()

    @property
    def vectors(self) -> np.ndarray:
        """The documents' latent vectors, shape (n_documents, k), read-only."""
        return self.reader.vectors

    @property
    def singular_values(self) -> np.ndarray:
        return self.reader.singular_values

    @property
    def tokenizer(self) -> Tokenizer:
        """The tokenizer that the index was built with, and that queries use."""
        return self.reader.tokenizer

    @property
    def skipped(self) -> list[Skipped]:
        """The files and records that were not indexed, each with its reason."""
        return list(self.reader.skipped)

    def __len__(self) -> int:
        return self.reader.document_count

    def __iter__(self) -> Iterator[Document]:
        return iter(self.reader.documents)

    def __contains__(self, id: StrPath) -> bool:
        return bool(self.reader.find_documents(id))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of a temporary index gets a directory of its own when it is first changed.
        return (
            type(self),
            (self.reader, self.path),
            {"changes": self.changes, "_reducer": self._reducer},
        )

    def __repr__(self) -> str:
        location = f" at {self.path}" if self.path else ""
        try:
            return f"<Index of {len(self):,} documents, k={self.reader.component_count}{location}>"
        except StorageError:
            return f"<Closed Index{location}>"

    def _load_snapshot(self, snapshot: Snapshot) -> None:
        if not is_outdated(snapshot):
            self.reader = IndexReader(snapshot)
            return
        request = UpdateRequest(incremental=True, scope=(), must_exist=True)
        if os.access(snapshot.directory, os.W_OK):
            with suppress(OSError, StorageError):  # Such as a full disk, or a foreign file there.
                self.reader, _ = update_index(snapshot.directory, request, None, durable=True)
                return
        self._temporary_directory = _TemporaryDirectory()
        with begin_transaction(self._temporary_directory.path, durable=False) as transaction:
            self.reader = migrate_index(snapshot, transaction, request)

    def _update(
        self, inputs: Inputs, options: dict[str, Any], *, is_new: bool = False, **operation: Any
    ) -> Self:
        with self._write_lock:
            operation |= {"previous_reducer": self._reducer, "must_exist": not is_new}
            request = create_request(inputs, options, operation)
            directory = self.path or self._get_temporary_directory(is_new)
            self.reader, self.changes = update_index(
                directory, request, None if is_new else self.reader, durable=self.path is not None
            )
            self._reducer = request.reducer or self._reducer
            delete_unmapped_files(directory)
        return self

    def _get_temporary_directory(self, is_new: bool) -> Path:
        """Return this object's own directory. If it has none, make one that has its index."""
        if not (self._temporary_directory and self._temporary_directory.is_usable):
            temporary = _TemporaryDirectory()
            if not is_new:
                with begin_transaction(temporary.path, durable=False) as transaction:
                    self.reader = IndexReader(copy_snapshot(self.reader.snapshot, transaction))
            self._temporary_directory = temporary
        return self._temporary_directory.path


def get_reader(index: object) -> IndexReader:
    """Return the reader of a user's `index` argument."""
    if not isinstance(index, Index):
        raise InputError(
            f"{index!r:.60} is not an index; get one from lsa.Index.open or lsa.Index.build."
        )
    return index.reader


def _has_commit(directory: Path, snapshot: Snapshot) -> bool:
    try:
        return bool(read_manifest(directory)["files"].keys() == snapshot.files.keys())
    except StorageError, KeyError:  # It is damaged, or of format 1.
        return False


def _make_absolute(path: StrPath | None) -> Path | None:
    return None if path is None else Path(os.path.abspath(os.path.expanduser(path)))


def _make_list(items: Any) -> list[Any]:
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def _resolve_change(path: StrPath) -> list[str]:
    """Return the real paths to examine when `path` has changed: for a link, also its target."""
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise InputError(f"`paths` cannot contain {path!r:.60}; give files or directories.")
    parent, name = os.path.split(os.path.abspath(os.path.expanduser(path)))
    parent = os.path.realpath(parent)
    path = os.path.join(parent, name)
    return [parent] if name == ".gitignore" else [path, os.path.realpath(path)]
