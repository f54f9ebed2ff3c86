"""An immutable, memory-mapped file of named arrays, in which every read is checksum-verified.

The file has the arrays' bytes, one XXH3-64 for each 64 KiB block of those bytes, and a JSON table
of the arrays. A block is verified the first time that it is read, so a search checks what it uses
and nothing else.
"""

import json
import mmap
import os
import sys
from collections.abc import Iterator, Mapping
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64, xxh3_64_hexdigest, xxh3_64_intdigest

from lsa.errors import StorageError

_BLOCK_SHIFT = 16
_BLOCK_BYTES = 1 << _BLOCK_SHIFT
_ALIGNMENT = 64
# After this many gathers, verifying the whole array is cheaper than checking each gather.
_MAX_PARTIAL_READS = 500
# A mapping needs no open descriptor, and an index can have more files than the descriptor limit.
_MMAP_OPTIONS: dict[str, Any] = {} if sys.platform == "win32" else {"trackfd": False}


class FileEntry(NamedTuple):
    """What a manifest records of a file. `checksum` covers the bytes after `data_size`."""

    size: int
    data_size: int
    checksum: str


def make_damage_error(directory: Path, cause: str) -> StorageError:
    return StorageError(
        f"The index at {directory} is damaged: {cause}. "
        "Build it again with `lsa index SOURCE --replace`."
    )


class ArrayFile(Mapping[str, "StoredArray"]):
    """The arrays in `buffer`, which is the content of the file at `path`. Threads may share it."""

    def __init__(self, path: Path, entry: FileEntry, buffer: bytes | mmap.mmap) -> None:
        self.path, self.entry, self.buffer = path, entry, buffer
        self._arrays: dict[str, StoredArray] = {}

    @classmethod
    def open(cls, path: Path, entry: FileEntry, *, in_memory: bool = False) -> ArrayFile:
        try:
            with open(path, "rb", buffering=0) as file:
                if os.fstat(file.fileno()).st_size != entry.size:
                    raise make_damage_error(path.parent, f"{path.name} has the wrong size")
                if in_memory:
                    return cls(path, entry, file.read())
                buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, **_MMAP_OPTIONS)
                return cls(path, entry, buffer)
        except FileNotFoundError:
            raise make_damage_error(path.parent, f"{path.name} is missing") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayFile, (self.path, self.entry, bytes(self.buffer))

    def __getitem__(self, name: str) -> StoredArray:
        if (array := self._arrays.get(name)) is None:
            dtype, shape, offset = self._footer[1][name]
            values = np.frombuffer(self.buffer, dtype, prod(shape), offset).reshape(shape)
            array = self._arrays[name] = StoredArray(self._verifier, values, offset)
        return array

    def __iter__(self) -> Iterator[str]:
        return iter(self._footer[1])

    def __len__(self) -> int:
        return len(self._footer[1])

    def verify(self) -> None:
        """Check the whole file again, even the blocks that have passed before."""
        checksums, _ = self._parse_footer()
        _BlockVerifier(self.path, self._get_data(), checksums).verify_range(0, self.entry.data_size)

    @cached_property
    def _verifier(self) -> _BlockVerifier:
        return _BlockVerifier(self.path, self._get_data(), self._footer[0])

    @cached_property
    def _footer(self) -> tuple[np.ndarray, dict[str, Any]]:
        return self._parse_footer()

    def _get_data(self) -> memoryview:
        return memoryview(self.buffer)[: self.entry.data_size]

    def _parse_footer(self) -> tuple[np.ndarray, dict[str, Any]]:
        footer = self.buffer[self.entry.data_size :]
        if xxh3_64_hexdigest(footer) != self.entry.checksum:
            raise make_damage_error(self.path.parent, f"{self.path.name} fails its checksum")
        checksums = np.frombuffer(footer, "<u8", -(-self.entry.data_size // _BLOCK_BYTES))
        return checksums, json.loads(footer[checksums.nbytes :])


class _BlockVerifier:
    """Records which blocks of a file have passed their checksum."""

    def __init__(self, path: Path, data: memoryview, checksums: np.ndarray) -> None:
        self._path, self._data, self._checksums = path, data, checksums
        self._is_verified = bytearray(len(checksums))

    def verify_range(self, start: int, stop: int) -> None:
        """Verify the blocks that overlap the bytes from `start` to `stop`."""
        block, end = start >> _BLOCK_SHIFT, (stop + _BLOCK_BYTES - 1) >> _BLOCK_SHIFT
        while (block := self._is_verified.find(0, block, end)) >= 0:
            data = self._data[block << _BLOCK_SHIFT : (block + 1) << _BLOCK_SHIFT]
            if xxh3_64_intdigest(data) != self._checksums.item(block):
                raise make_damage_error(self._path.parent, f"{self._path.name} fails its checksum")
            self._is_verified[block] = 1

    def verify_rows(self, starts: np.ndarray, row_bytes: int) -> None:
        """Verify the `row_bytes` bytes at each of `starts`. A row spans at most two blocks."""
        blocks = np.concatenate([starts, starts + (row_bytes - 1)]) >> _BLOCK_SHIFT
        pending = blocks[np.frombuffer(self._is_verified, np.uint8)[blocks] == 0]
        for block in set(pending.tolist()):
            self.verify_range(block << _BLOCK_SHIFT, (block << _BLOCK_SHIFT) + 1)


class StoredArray:
    """One array of an `ArrayFile`. As with an ndarray, `[start:stop]` and `take` read rows."""

    def __init__(self, verifier: _BlockVerifier, values: np.ndarray, offset: int) -> None:
        self._verifier, self.unverified_values, self._offset = verifier, values, offset
        self.shape, self.dtype = values.shape, values.dtype
        self.row_bytes = values.itemsize * prod(values.shape[1:])
        self.is_verified = not values.size
        self._partial_reads = 0

    def __len__(self) -> int:
        return len(self.unverified_values)

    def __getitem__(self, rows: slice) -> np.ndarray:
        if not self.is_verified:
            start, stop, _ = rows.indices(len(self.unverified_values))
            offset, row_bytes = self._offset, self.row_bytes
            self._verifier.verify_range(offset + start * row_bytes, offset + stop * row_bytes)
            self.is_verified = stop - start == len(self.unverified_values)
        return self.unverified_values[rows]

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Return the rows at non-negative `indices`."""
        rows = self.unverified_values.take(indices, axis=0)
        if not self.is_verified:
            self._partial_reads += 1
            is_small = (
                self.unverified_values.nbytes <= _BLOCK_BYTES * np.size(indices) // 4 + _BLOCK_BYTES
            )
            if (
                is_small
                or self._partial_reads > _MAX_PARTIAL_READS
                or self.row_bytes > _BLOCK_BYTES
            ):
                return self[:].take(indices, axis=0)
            starts = np.ravel(indices).astype(np.int64) * self.row_bytes + self._offset
            self._verifier.verify_rows(starts, self.row_bytes)
        return rows

    def searchsorted(self, values: np.ndarray) -> np.ndarray:
        """Return the left insertion points of `values` in this sorted array."""
        indices = self.unverified_values.searchsorted(values)
        if not self.is_verified:
            # A binary search is right if the two elements around its result are intact.
            self.take(np.concatenate([indices - 1, indices]).clip(0, len(self) - 1))
        return indices


class ArrayFileWriter:
    """Streams arrays to a new file that only its owner may read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.stream = open(path, "xb", opener=open_private)  # noqa: SIM115
        self._table: dict[str, list[Any]] = {}
        self._size = 0
        self._block_hash = xxh3_64()
        self._checksums: list[int] = []

    def append(self, name: str, rows: np.ndarray) -> None:
        """Start the array `name`, or extend it if it was the last one written."""
        if name not in self._table:
            self._write(memoryview(bytes(-self._size % _ALIGNMENT)))
            self._table[name] = [rows.dtype.str, [0, *rows.shape[1:]], self._size]
        dtype, shape, _ = self._table[name]
        shape[0] += len(rows)
        self._write(np.ascontiguousarray(rows, dtype).reshape(-1).view(np.uint8).data)

    def finish(self) -> FileEntry:
        """Write the footer and flush the stream, which stays open for an fsync."""
        if self._size % _BLOCK_BYTES:
            self._checksums.append(self._block_hash.intdigest())
        footer = np.array(self._checksums, "<u8").tobytes() + json.dumps(self._table).encode()
        self.stream.write(footer)
        self.stream.flush()
        return FileEntry(self._size + len(footer), self._size, xxh3_64_hexdigest(footer))

    def _write(self, data: memoryview) -> None:
        self.stream.write(data)
        while len(data):
            chunk_size = min(len(data), _BLOCK_BYTES - self._size % _BLOCK_BYTES)
            self._block_hash.update(data[:chunk_size])
            self._size += chunk_size
            data = data[chunk_size:]
            if not self._size % _BLOCK_BYTES:
                self._checksums.append(self._block_hash.intdigest())
                self._block_hash.reset()


def open_private(path: str, flags: int) -> int:
    """An `opener` that creates files with mode 0600."""
    return os.open(path, flags, 0o600)
