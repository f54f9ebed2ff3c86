"""Variable-length items in two flat arrays that can be memory-mapped, and helpers for offsets.

An *offsets* array has n + 1 ascending entries: item i spans `offsets[i]` to `offsets[i + 1]`.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from xxhash import xxh3_64_intdigest


@dataclass(frozen=True)
class RaggedArray:
    """A sequence of arrays: item i is `data[offsets[i] : offsets[i + 1]]`."""

    data: np.ndarray
    offsets: np.ndarray

    @classmethod
    def load(cls, arrays: Any, name: str) -> Self:
        """Read the two arrays that `to_arrays(name)` returned."""
        return cls(arrays[f"{name}.data"][:], arrays[f"{name}.offsets"][:])

    def to_arrays(self, name: str) -> dict[str, np.ndarray]:
        return {f"{name}.data": self.data, f"{name}.offsets": self.offsets}

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        sizes = np.concatenate([np.diff(part.offsets) for part in parts])
        return cls(np.concatenate([part.data for part in parts]), build_offsets(sizes))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> Any:
        return self.data[self.offsets.item(index) : self.offsets.item(index + 1)]

    def slice(self, start: int, stop: int) -> Self:
        """Return the items from `start` to `stop`, sharing `data`."""
        offsets = self.offsets[start : stop + 1]
        return type(self)(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])

    def compress(self, mask: np.ndarray) -> Self:
        """Return the items for which the boolean `mask` is true."""
        if mask.all():
            return self
        sizes = np.diff(self.offsets)
        return type(self)(self.data[np.repeat(mask, sizes)], build_offsets(sizes[mask]))

    def take(self, indices: np.ndarray) -> Self:
        starts = self.offsets[indices]
        sizes = self.offsets[indices + 1] - starts
        return type(self)(self.data[concatenate_ranges(starts, sizes)], build_offsets(sizes))


class StringArray(RaggedArray):
    """A sequence of strings, stored as UTF-8 with a NUL after each."""

    @classmethod
    def from_strings(cls, strings: Collection[str]) -> StringArray:
        """Encode strings. A NUL inside one becomes U+FFFD, since it would end the string."""
        joined = "\0".join(strings) + "\0" if len(strings) else ""
        array = cls.from_buffer(np.frombuffer(joined.encode(errors="surrogatepass"), np.uint8))
        if len(array) != len(strings):
            return cls.from_strings([string.replace("\0", "\ufffd") for string in strings])
        return array

    @classmethod
    def from_buffer(cls, data: np.ndarray) -> StringArray:
        """Wrap a uint8 array of NUL-terminated strings."""
        return cls(data, np.append(0, np.flatnonzero(data == 0) + 1))

    def __getitem__(self, index: int) -> str:
        return decode_utf8(self.data[self.offsets.item(index) : self.offsets.item(index + 1) - 1])

    def find(self, string: str, *, substring: bool = False) -> list[int]:
        """Return the indices of the items that equal `string`, or with `substring`, contain it."""
        pattern = re.escape(string.encode(errors="surrogatepass"))
        matches = re.finditer(pattern if substring else pattern + b"\0", self.data.data)
        starts = np.array([match.start() for match in matches], np.int64)
        indices = self.offsets[:-1].searchsorted(starts, "right") - 1
        return (indices if substring else indices[self.offsets[indices] == starts]).tolist()

    def argsort(self) -> np.ndarray:
        """Return the permutation that sorts the strings by code point."""
        # Presorting on the first 8 bytes in numpy gives Timsort a nearly sorted list.
        padded = np.append(self.data, np.zeros(8, np.uint8))
        prefixes = np.ndarray(len(self.data), ">u8", padded, strides=(1,))[self.offsets[:-1]]
        prefix_order = np.argsort(prefixes.astype(np.uint64))
        strings = self.take(prefix_order).tolist()
        return prefix_order[sorted(range(len(strings)), key=strings.__getitem__)]

    def tolist(self) -> list[str]:
        return decode_utf8(self.data[:-1]).split("\0") if len(self) else []


def decode_utf8(data: np.ndarray) -> str:
    """Decode a uint8 array, keeping the surrogates that represent non-UTF-8 file names."""
    return data.tobytes().decode("utf-8", "surrogatepass")


def hash_strings(strings: Collection[str]) -> np.ndarray:
    """Return the XXH3-64 of each string: the key by which terms and ids are sorted and found."""
    return np.fromiter(map(xxh3_64_intdigest, map(str.encode, strings)), np.uint64, len(strings))


def find_keys(sorted_keys: Any, keys: np.ndarray) -> np.ndarray:
    """Return the index of each of `keys` in `sorted_keys`, or -1 if it is absent."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    indices = np.minimum(sorted_keys.searchsorted(keys), len(sorted_keys) - 1)
    return np.where(sorted_keys.take(indices) == keys, indices, -1)


def build_offsets(sizes: np.ndarray | Sequence[int]) -> np.ndarray:
    """Return the offsets of consecutive items that have these sizes."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, dtype=np.int64, out=offsets[1:])
    return offsets


def split_by_size(sizes: np.ndarray, max_total: int) -> list[int]:
    """Return the offsets of runs of `sizes` that sum to at most `max_total`, or have one item."""
    totals, offsets = build_offsets(sizes), [0]
    while offsets[-1] < len(sizes):
        stop = int(totals.searchsorted(totals[offsets[-1]] + max_total, "right")) - 1
        offsets.append(max(stop, offsets[-1] + 1))
    return offsets


def find_run_offsets(values: np.ndarray) -> np.ndarray:
    """Return the offsets of the runs of equal adjacent values."""
    if not len(values):
        return np.zeros(1, np.int64)
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]]))


def concatenate_ranges(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the concatenation of `range(start, start + size)` for each pair."""
    offsets = build_offsets(sizes)
    return np.repeat(starts - offsets[:-1], sizes) + np.arange(offsets[-1])
