"""Change an index directory atomically: write new files, then replace the manifest."""

import errno
import gc
import logging
import os
import re
import shutil
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
lazy from filelock import FileLock, Timeout

from lsa.errors import StorageError
from lsa.storage.array_file import ArrayFile, ArrayFileWriter, FileEntry, open_private
from lsa.storage.index_directory import (
    KIND,
    MANIFEST,
    VERSION,
    Snapshot,
    compute_manifest_checksum,
    has_index,
    parse_manifest,
    read_manifest,
)
from lsa.storage.manifest import NewerFormatError, dump_manifest

log = logging.getLogger(__name__)

_LOCK = "lsa.lock"
_MARKER = ".gitignore"
_MARKER_TEXT = b"# An lsa index. It holds the text of its documents.\n*\n"
# An array file, a manifest draft, or a format 1 array directory.
_DATA_NAME = re.compile(r"[a-z]+-[0-9a-f]{16}\.(arrays|draft)|data-[0-9a-f]{8}")
# Created by file managers, by macOS on a foreign file system, and by NFS for an open file.
_SYSTEM_NAME = re.compile(r"\.DS_Store|Thumbs\.db|desktop\.ini|\._.*|\.nfs[0-9a-f]+")
_DISK_FULL_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LOCK_POLL_SECONDS = 0.005
_MAX_PENDING_SYNCS = 64  # Each holds a file descriptor.


class Transaction:
    """Exclusive write access to a directory. New files become visible on `commit`.

    Unless `durable`, the index is temporary, and nothing is synced to disk. Threads may write
    files concurrently.
    """

    def __init__(self, directory: Path, durable: bool) -> None:
        self.directory, self._durable = directory, durable
        self._entries: dict[str, FileEntry] = {}
        self._streams: list[IO[bytes]] = []
        self._close_lock, self._is_closed = threading.Lock(), False
        self._sync_executor = ThreadPoolExecutor(1)
        self._syncs: list[Future[None]] = []

    def create_file(self, kind: str) -> ArrayFileWriter:
        with self._close_lock:  # After a failure, a thread may still be running.
            if self._is_closed:
                raise StorageError(f"The update of {self.directory} has ended.")
            writer = ArrayFileWriter(self.directory / f"{kind}-{os.urandom(8).hex()}.arrays")
            self._streams.append(writer.stream)
        return writer

    def start_sync(self, writer: ArrayFileWriter) -> None:
        """Sync what has been written so far in the background, so that `commit` waits less."""
        if self._durable:
            self._syncs.append(self._sync_executor.submit(os.fsync, writer.stream.fileno()))

    def finish_file(self, writer: ArrayFileWriter) -> str:
        """Complete a file and return its name. It is synced while other work continues."""
        self._entries[writer.path.name] = writer.finish()
        self._sync_and_close(writer.stream)
        return writer.path.name

    def write_file(self, kind: str, arrays: Mapping[str, np.ndarray]) -> str:
        writer = self.create_file(kind)
        for name, array in arrays.items():
            writer.append(name, array)
        return self.finish_file(writer)

    def copy_file(self, file: ArrayFile) -> None:
        """Verify a file of another index, and copy it under its own name unless it is here."""
        file.verify()
        path = self.directory / file.path.name
        with suppress(StorageError):
            ArrayFile.open(path, file.entry).verify()
            return
        path.unlink(missing_ok=True)
        self._streams.append(stream := open(path, "xb", opener=open_private))  # noqa: SIM115
        stream.write(file.buffer)
        stream.flush()
        self._sync_and_close(stream)

    def commit(
        self, content: Mapping[str, Any], file_names: Iterable[str], previous: Snapshot | None
    ) -> Snapshot:
        """Publish a manifest of `content`. Each of `file_names` is new or in `previous`."""
        entries = (previous.manifest["files"] if previous else {}) | self._entries
        generation = os.urandom(8).hex()
        files = {name: entries[name] for name in file_names}
        manifest = {**content, "generation": generation, "files": files}
        checksum = compute_manifest_checksum(manifest)
        data = dump_manifest(KIND, VERSION, manifest | {"checksum": checksum})
        draft = self.directory / f"manifest-{generation}.draft"
        with open(draft, "xb", opener=open_private) as stream:
            stream.write(data)
            stream.flush()
            if self._durable:
                os.fsync(stream.fileno())
        while self._syncs:
            self._syncs.pop().result()
        self._sync_directory()
        os.replace(draft, self.directory / MANIFEST)
        self._sync_directory()
        manifest = parse_manifest(data, self.directory)
        # Windows cannot delete a mapped file, so a temporary index is held in memory there.
        in_memory = sys.platform == "win32" and not self._durable
        return Snapshot.from_manifest(self.directory, manifest, previous, in_memory=in_memory)

    def close(self) -> None:
        with self._close_lock:
            self._is_closed = True
        self._sync_executor.shutdown(cancel_futures=True)
        for stream in self._streams:
            with suppress(OSError):  # After a failed write, closing flushes and fails again.
                stream.close()

    def _sync_and_close(self, stream: IO[bytes]) -> None:
        def sync_stream() -> None:
            with stream:
                os.fsync(stream.fileno())

        if not self._durable:
            stream.close()
            return
        self._syncs.append(self._sync_executor.submit(sync_stream))
        if len(self._syncs) > _MAX_PENDING_SYNCS:  # They complete in order.
            self._syncs[-_MAX_PENDING_SYNCS].result()

    def _sync_directory(self) -> None:
        if self._durable:
            with suppress(OSError):  # Windows and some network file systems do not support it.
                descriptor = os.open(self.directory, os.O_RDONLY)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)


@contextmanager
def begin_transaction(directory: Path, *, durable: bool = True) -> Iterator[Transaction]:
    """Lock a directory that is new, empty or an index. Uncommitted files are removed."""
    _check_index_directory(directory)
    is_created = not directory.exists()
    try:
        with _lock_directory(directory):
            _delete_unlisted_files(directory)
            transaction = Transaction(directory, durable)
            try:
                yield transaction
            except OSError as error:
                if error.errno in _DISK_FULL_ERRORS:  # A failed write has no file name of its own.
                    error.filename = error.filename or str(directory)
                raise
            finally:
                transaction.close()
                _delete_unlisted_files(directory)
                if not has_index(directory):
                    (directory / _MARKER).unlink(missing_ok=True)
                    with suppress(OSError):
                        (directory / _LOCK).unlink()
    finally:
        if is_created:
            with suppress(OSError):  # This succeeds only if the directory is empty.
                directory.rmdir()


def copy_snapshot(snapshot: Snapshot, transaction: Transaction) -> Snapshot:
    """Commit a verified copy of `snapshot`, and return it."""
    for file in snapshot.files.values():
        transaction.copy_file(file)
    content = {k: v for k, v in snapshot.manifest.items() if k not in ("format", "version")}
    return transaction.commit(content, snapshot.files, snapshot)


def delete_index(directory: Path) -> None:
    """Remove an index and its directory, once no writer holds it."""
    with begin_transaction(directory):
        (directory / MANIFEST).unlink(missing_ok=True)
    shutil.rmtree(directory, ignore_errors=True)


def delete_unmapped_files(directory: Path) -> None:
    """On Windows, remove the obsolete files that the writer itself had mapped until now."""
    if sys.platform == "win32" and _list_unlisted_files(directory):
        gc.collect()
        with _lock_directory(directory):
            _delete_unlisted_files(directory)


def _check_index_directory(directory: Path) -> None:
    """Refuse a directory with anything but an index of a known version, or the remains of one."""
    if not directory.exists():
        return
    if not directory.is_dir():
        raise StorageError(f"{directory} is a file; an index needs a new or empty directory.")
    names = set(os.listdir(directory))
    marker = (directory / _MARKER).read_bytes() if (directory / _MARKER).is_file() else None
    try:
        names -= set(read_manifest(directory).get("files", ()))
        is_index = True
    except NewerFormatError:
        raise
    except StorageError:
        is_index = marker == _MARKER_TEXT
    names = {name for name in names if not _SYSTEM_NAME.fullmatch(name)}
    if is_index:
        expected = {MANIFEST, _MARKER, _LOCK, *filter(_DATA_NAME.fullmatch, names)}
    else:  # A first build may have been killed while it wrote the marker.
        expected = {_LOCK, _MARKER} if _LOCK in names and not marker else {_LOCK}
    if names - expected:
        raise StorageError(
            f'{directory} holds "{min(names - expected)}", which is no part of an index. '
            "Give the index a new or empty directory."
        )


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    directory.mkdir(0o700, parents=True, exist_ok=True)
    lock = FileLock(directory / _LOCK, mode=0o600)
    try:
        acquired = lock.acquire(timeout=0)
    except Timeout:
        log.warning("Waiting for another process that is writing to %s.", directory)
        acquired = lock.acquire(poll_interval=_LOCK_POLL_SECONDS)
    with acquired:
        with suppress(OSError):  # Some file systems have no modes.
            directory.chmod(0o700)
        marker = directory / _MARKER
        if not marker.exists() or not marker.stat().st_size:
            with open(marker, "wb", opener=open_private) as file:
                file.write(_MARKER_TEXT)
        yield


def _list_unlisted_files(directory: Path) -> list[Path]:
    """Return the data files that the manifest does not list: obsolete, or a killed writer's."""
    try:
        manifest = read_manifest(directory) if has_index(directory) else {}
    except StorageError:
        return []  # With a damaged manifest, the current files are unknown.
    listed = {manifest.get("generation"), *manifest.get("files", ())}
    return [directory / n for n in set(os.listdir(directory)) - listed if _DATA_NAME.fullmatch(n)]


def _delete_unlisted_files(directory: Path) -> None:
    # Windows keeps the files that a reader has mapped; the next writer removes them.
    for path in _list_unlisted_files(directory):
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        else:
            with suppress(PermissionError):
                path.unlink()
