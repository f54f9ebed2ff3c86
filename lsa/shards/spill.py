"""Store array-backed objects in memory up to a limit, and spill the rest to disk."""

import mmap
import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import IO, Any

_ALIGNMENT = 64


class SpillStore:
    """Up to `max_resident_bytes` in memory, then an unlinked temporary file in `directory`.

    Only raw array bytes reach the file. The pickle that describes them stays in memory, so
    nothing read from disk is ever executed.
    """

    def __init__(
        self, max_resident_bytes: int, directory: str | os.PathLike[str] | None = None
    ) -> None:
        self.available_bytes = max_resident_bytes
        self._directory = directory
        self._file: IO[bytes] | None = None
        # On Windows, mapping the file moves its position, so that must not happen during a write.
        self._position_lock = threading.Lock()

    def store_item[T](self, item: T) -> Callable[[], T]:
        """Store an object, and return a function that loads it."""
        buffers: list[pickle.PickleBuffer] = []
        header = pickle.dumps(item, protocol=5, buffer_callback=buffers.append)
        views = [buffer.raw() for buffer in buffers]
        size = sum(view.nbytes for view in views)
        if size <= self.available_bytes or size == 0:
            self.available_bytes -= size
            resident = _ResidentItem(item)
            weakref.finalize(resident, self._release_bytes, size)
            return resident
        return self._write_buffers(header, views)

    def _release_bytes(self, size: int) -> None:
        self.available_bytes += size

    def _write_buffers(self, header: bytes, views: list[memoryview]) -> Callable[[], Any]:
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        file, spans = self._file, []
        with self._position_lock:
            file.write(bytes(-file.seek(0, os.SEEK_END) % mmap.ALLOCATIONGRANULARITY))
            start = file.tell()
            for view in views:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                spans.append((file.tell() - start, view.nbytes))
                file.write(view)
            file.flush()
            size = file.tell() - start

        def load_item() -> Any:
            # Mapped on each use, so that the pages are unmapped when the caller drops the result.
            # Copy-on-write, so that the arrays are writable like those of a resident item.
            with self._position_lock:
                mapping = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY, offset=start)
            pages = memoryview(mapping)
            return pickle.loads(
                header, buffers=[pages[offset : offset + length] for offset, length in spans]
            )

        return load_item


class _ResidentItem[T]:
    def __init__(self, item: T) -> None:
        self.item = item

    def __call__(self) -> T:
        return self.item
