"""Kernel access to an array that is stored in parts, one for each segment or page.

A kernel cannot verify checksums. It flags the rows that it reads, and `verify_reads` checks them
before the result is used. A kernel must therefore stay in bounds whatever the stored values are.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from lsa.jit.primitives import get_array

if TYPE_CHECKING:
    from lsa.storage.array_file import StoredArray

# The columns of a table: the `id` of a part's values, its first row in the whole array, the `id`
# of the flags, the index of its first flag, and log2 of the rows that share a flag.
_VALUES, FIRST_ROW, _FLAGS, _FIRST_FLAG, _SHIFT = range(5)
_UNREAD, _PENDING, _VERIFIED = range(3)
_PENDING_RUN = re.compile(b"\1+")
_BYTES_PER_FLAG = 1 << 15
_FLAGS_TYPE = np.zeros(0, np.uint8)


class StoredParts:
    """`table` is what a kernel takes. `first_rows` defaults to that of the concatenated `parts`."""

    def __init__(self, parts: Sequence[StoredArray], first_rows: Sequence[int] = ()) -> None:
        self._parts = parts
        self._shifts = [(_BYTES_PER_FLAG // max(p.row_bytes, 1) >> 1).bit_length() for p in parts]
        runs = [
            bytes([_VERIFIED if part.is_verified else _UNREAD]) * ((len(part) >> shift) + 1)
            for part, shift in zip(parts, self._shifts, strict=True)
        ]
        self._first_flags = list(accumulate(map(len, runs), initial=0))
        self._flags = bytearray().join(runs)
        self._flag_array = np.frombuffer(self._flags, np.uint8)
        columns = (
            [id(part.unverified_values) for part in parts],
            first_rows or accumulate(map(len, parts), initial=0),
            [id(self._flag_array)] * len(parts),
            self._first_flags,
            self._shifts,
        )
        self.table = np.array(list(zip(*columns, strict=False)), np.int64).reshape(-1, len(columns))

    def verify_reads(self) -> None:
        """Raise StorageError if any rows that a kernel has read fail their checksum."""
        stop = 0
        while (start := self._flags.find(_PENDING, stop)) >= 0:
            part = bisect_right(self._first_flags, start) - 1
            first, shift = self._first_flags[part], self._shifts[part]
            run = _PENDING_RUN.match(self._flags, start, self._first_flags[part + 1])
            stop = run.end() if run else start + 1  # Another thread may have verified the run.
            self._parts[part][(start - first) << shift : (stop - first) << shift]  # Verifies them.
            self._flag_array[start:stop] = _VERIFIED


@contextmanager
def verify_reads(arrays: Sequence[StoredParts]) -> Iterator[None]:
    """Verify `arrays` after the block, even if corrupt values made it raise another error."""
    try:
        yield
    finally:
        for array in arrays:
            array.verify_reads()


def find_part(table: np.ndarray, row: Any) -> int:
    """Return the last part whose first row is at most `row`."""
    low, high = 0, len(table)
    while high - low > 1:
        middle = (low + high) >> 1
        if table[middle, FIRST_ROW] <= row:
            low = middle
        else:
            high = middle
    return low


def read_rows(table: np.ndarray, part: int, start: Any, stop: Any, like: np.ndarray) -> np.ndarray:
    """Return those of a part's rows from `start` to `stop` that exist. `like` gives the type."""
    values = get_array(table[part, _VALUES], like)
    first = min(max(start, 0), len(values))
    last = min(max(stop, first), len(values))
    flags, shift = get_array(table[part, _FLAGS], _FLAGS_TYPE), table[part, _SHIFT]
    for unit in range(first >> shift, ((last - 1) >> shift) + 1):
        if flags[table[part, _FIRST_FLAG] + unit] == _UNREAD:
            flags[table[part, _FIRST_FLAG] + unit] = _PENDING
    return values[first:last]


def read_row(table: np.ndarray, row: Any, like: np.ndarray) -> np.ndarray:
    """Return a row of the whole array, or an element if it has one dimension. It must exist."""
    part = find_part(table, row)
    start = row - table[part, FIRST_ROW]
    return read_rows(table, part, start, start + 1, like)[0]
