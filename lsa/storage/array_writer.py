"""Write a group of arrays to the files of a transaction, a few rows at a time."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from lsa.storage.array_file import ArrayFileWriter
from lsa.storage.string_array import RaggedArray
from lsa.storage.transaction import Transaction

_MAX_BUFFERED_BYTES = 1 << 20  # A larger array is streamed to a file of its own.
_SYNC_INTERVAL_BYTES = 1 << 22


class ArrayWriter:
    """Writes arrays whose rows arrive interleaved. Small arrays share one file.

    Threads may append to different arrays concurrently.
    """

    def __init__(self, transaction: Transaction, kind: str) -> None:
        self._transaction, self._kind = transaction, kind
        self._buffers: dict[str, list[np.ndarray]] = {}
        self._total_bytes: Counter[str] = Counter()
        self._unsynced_bytes: Counter[str] = Counter()
        self._writers: dict[str, ArrayFileWriter] = {}
        self._last_offsets: dict[str, int] = {}

    def append(self, name: str, rows: np.ndarray) -> None:
        """Add rows to an array. The first call sets its dtype and row shape."""
        self._buffers.setdefault(name, []).append(rows)
        self._total_bytes[name] += rows.nbytes
        if self._total_bytes[name] > _MAX_BUFFERED_BYTES:
            if name not in self._writers:
                self._writers[name] = self._transaction.create_file(self._kind)
            for buffered in self._buffers.pop(name):
                # In parts, so that the disk writes one while the next is copied.
                for part in np.array_split(buffered, buffered.nbytes // _SYNC_INTERVAL_BYTES + 1):
                    self._writers[name].append(name, part)
                    self._unsynced_bytes[name] += part.nbytes
                    if self._unsynced_bytes[name] > _SYNC_INTERVAL_BYTES:
                        self._start_sync(name)

    def append_all(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, rows in arrays.items():
            self.append(name, rows)

    def append_offsets(self, name: str, offsets: np.ndarray) -> None:
        """Add items, whose `offsets` start at 0, after the items that the array describes."""
        last = self._last_offsets.get(name, 0)
        self.append(name, offsets[name in self._last_offsets :].astype(np.int64) + last)
        self._last_offsets[name] = last + int(offsets[-1])

    def append_ragged(self, name: str, items: RaggedArray) -> None:
        self.append(f"{name}.data", items.data)
        self.append_offsets(f"{name}.offsets", items.offsets)

    def start_syncs(self) -> None:
        """Sync all that has been streamed in the background, so that the commit waits less."""
        for name in +self._unsynced_bytes:
            self._start_sync(name)

    def _start_sync(self, name: str) -> None:
        self._transaction.start_sync(self._writers[name])
        self._unsynced_bytes[name] = 0

    def finish(self) -> list[str]:
        """Complete the arrays, and return the names of their files."""
        shared = self._transaction.create_file(self._kind)
        for name, buffers in self._buffers.items():
            for rows in buffers:
                shared.append(name, rows)
        return list(map(self._transaction.finish_file, [shared, *self._writers.values()]))
