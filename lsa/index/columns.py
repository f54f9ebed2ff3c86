"""Views that join the arrays of several segments or pages, and read only what is asked for."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from lsa.storage.array_file import StoredArray
from lsa.storage.string_array import StringArray

# For more strings than both of these, it is faster to join the pages and gather from the result.
_MAX_SINGLE_READS, _MAX_SINGLE_READ_FRACTION = 100, 0.002


class DeletedRows:
    """Maps between *physical* row indices and *live* ones, which skip the deleted rows."""

    def __init__(self, indices: np.ndarray, physical_count: int) -> None:
        """`indices` are the physical indices of the deleted rows, in ascending order."""
        self.indices, self._physical_count = indices, physical_count

    def __len__(self) -> int:
        return len(self.indices)

    def to_physical(self, live_indices: np.ndarray) -> np.ndarray:
        if not len(self):
            return live_indices
        return live_indices + self._live_counts.searchsorted(live_indices, "right")

    def to_live(self, physical_indices: np.ndarray) -> np.ndarray:
        """Return the number of live rows before each physical index."""
        return physical_indices - self.indices.searchsorted(physical_indices)

    @cached_property
    def live_mask(self) -> np.ndarray:
        mask = np.ones(self._physical_count, bool)
        mask[self.indices] = False
        return mask

    @cached_property
    def live_indices(self) -> np.ndarray:
        """The live index of each physical row, or -1: a lookup table for long posting lists."""
        indices = np.cumsum(self.live_mask, dtype=np.int32) - 1
        indices[self.indices] = -1
        return indices

    @cached_property
    def _live_counts(self) -> np.ndarray:
        return self.indices - np.arange(len(self))


class LazyArray:
    """The live rows of one array of every segment. The first segment's rows are never copied."""

    def __init__(self, parts: Sequence[StoredArray], deleted: DeletedRows | None = None) -> None:
        self._base, *self._tail_parts = parts
        self._deleted = deleted or None
        self.shape = (sum(map(len, parts)) - len(deleted or ()), *self._base.shape[1:])

    def __len__(self) -> int:
        return self.shape[0]

    def take(self, indices: np.ndarray) -> np.ndarray:
        """Return the rows at non-negative `indices`."""
        if self._deleted:
            indices = self._deleted.to_physical(indices)
        base_count = len(self._base)
        if not self._tail_parts or not len(in_tail := (indices >= base_count).nonzero()[0]):
            return self._base.take(indices)
        if not base_count:
            return self._tail.take(indices, axis=0)
        rows = self._base.take(np.minimum(indices, base_count - 1))
        rows[in_tail] = self._tail.take(indices[in_tail] - base_count, axis=0)
        return rows

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply a function that returns one row for each input row, and join its live results."""
        result = function(self._base[:])
        if self._tail_parts and len(self._tail):
            result = np.concatenate([result, function(self._tail)])
        return result[self._deleted.live_mask] if self._deleted else result

    def read(self) -> np.ndarray:
        """Return every live row, as a read-only array."""
        return self._rows

    @cached_property
    def _rows(self) -> np.ndarray:
        rows = self.map(lambda block: block)
        rows.flags.writeable = False
        return rows

    @cached_property
    def _tail(self) -> np.ndarray:
        return np.concatenate([part[:] for part in self._tail_parts])


class StringColumn:
    """The strings of consecutive pages. `load_page(p)` returns those at `offsets[p : p + 2]`."""

    def __init__(self, load_page: Callable[[int], StringArray], offsets: list[int]) -> None:
        self._load_page, self._offsets = load_page, offsets
        self._pages: dict[int, StringArray] = {}

    def __len__(self) -> int:
        return self._offsets[-1]

    def __getitem__(self, index: int) -> str:
        page = bisect_right(self._offsets, index) - 1
        if (strings := self._pages.get(page)) is None:
            strings = self._pages[page] = self._load_page(page)
        return strings[index - self._offsets[page]]

    def read(self) -> StringArray:
        """Return every string in one array."""
        return self._strings

    def take(self, indices: np.ndarray) -> StringArray:
        if self._prefers_single_reads(len(indices)):
            return StringArray.from_strings(self.take_strings(indices))
        return self._strings.take(indices)

    def take_strings(self, indices: np.ndarray) -> list[str]:
        if self._prefers_single_reads(len(indices)):
            return list(map(self.__getitem__, indices.tolist()))
        return self._strings.take(indices).tolist()

    def _prefers_single_reads(self, count: int) -> bool:
        return count <= max(_MAX_SINGLE_READS, _MAX_SINGLE_READ_FRACTION * len(self))

    def tolist(self) -> list[str]:
        return self._strings.tolist()

    def find(self, string: str, *, substring: bool = False) -> list[int]:
        return self._strings.find(string, substring=substring)

    def argsort(self) -> np.ndarray:
        return self._strings.argsort()

    @cached_property
    def _strings(self) -> StringArray:
        pages = list(map(self._load_page, range(len(self._offsets) - 1)))
        return StringArray.concatenate(pages or [StringArray.from_strings([])])
