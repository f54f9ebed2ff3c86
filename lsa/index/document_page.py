"""A page: everything that is stored for a run of consecutive documents, in one bounded file.

Removing a document rewrites its page without it, which takes its text off the disk.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from compression import zstd
from datetime import date, datetime
from functools import cached_property
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from lsa.corpus.document import Document, Metadata, Section
from lsa.storage.string_array import (
    RaggedArray,
    StringArray,
    build_offsets,
    decode_utf8,
    find_run_offsets,
)

PAGE_BYTES = 1 << 21  # Of uncompressed text. One larger document is a page of its own.
FRAME_BYTES = 1 << 16  # Large enough to compress well, small enough to read for one snippet.
DOCUMENT_OVERHEAD_BYTES = 200  # The cost of a document beyond its text, in bytes of text.
_COMPRESSION_LEVEL = -1
_COLUMN_PREFIX = "columns."

# A field's value is stored as its `str`, with the name of its type.
FIELD_PARSERS: dict[str, Any] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": "True".__eq__,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}


class DocumentPage:
    """Documents in the arrays that docs/index-format.md lists, in memory or in an `ArrayFile`.

    The text of document d is the bytes `offsets[d : d + 2]` of the concatenated Zstandard frames:
    its title, a newline, its text and a newline. A *column* is a ragged array with one item a
    document.
    """

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.arrays = arrays

    def __reduce__(self) -> tuple[Any, ...]:
        return DocumentPage, (self.arrays,)

    @classmethod
    def pack(
        cls, documents: Sequence[Document], field_names: Collection[str] | None = None
    ) -> DocumentPage:
        """Encode and compress documents, keeping only the fields in `field_names` if given."""
        lines = [line.encode("utf-8", "replace") for d in documents for line in (d.title, d.text)]
        line_sizes = np.fromiter(map(len, lines), np.int64, len(lines))
        title_sizes, offsets = line_sizes[::2], build_offsets(line_sizes + 1)[::2].copy()
        data = memoryview(b"\n".join([*lines, b""]))
        del lines
        frames = [data[start : start + FRAME_BYTES] for start in range(0, len(data), FRAME_BYTES)]
        paths = np.array([document.path or "" for document in documents], object)
        path_documents = find_run_offsets(paths)
        field_keys, field_columns = _pack_fields(documents, field_names)
        columns = {
            "ids": StringArray.from_strings([document.id for document in documents]),
            "locations": StringArray.from_strings([document.location for document in documents]),
            **_pack_sections(documents, title_sizes),
            **field_columns,
        }
        arrays = {
            "offsets": offsets,
            "title_sizes": title_sizes.astype(np.int32),
            "path_documents": path_documents,
            **StringArray.from_strings(paths[path_documents[:-1]].tolist()).to_arrays("paths"),
            **field_keys.to_arrays("field_keys"),
            **_join_frames(list(map(_compress_frame, frames)), list(map(len, frames))),
        }
        return cls(arrays).with_columns(columns)

    def with_columns(self, columns: Mapping[str, RaggedArray]) -> DocumentPage:
        arrays = dict(self.arrays)
        for name, column in columns.items():
            arrays |= column.to_arrays(_COLUMN_PREFIX + name)
        return DocumentPage(arrays)

    def __len__(self) -> int:
        return len(self.arrays["title_sizes"])

    @cached_property
    def offsets(self) -> np.ndarray:
        return self.arrays["offsets"][:]

    @cached_property
    def title_sizes(self) -> np.ndarray:
        return self.arrays["title_sizes"][:]

    @cached_property
    def frame_offsets(self) -> list[int]:
        """The uncompressed offsets of the frames."""
        return self.arrays["frame_offsets"][:].tolist()

    @cached_property
    def ids(self) -> StringArray:
        return StringArray.load(self.arrays, "columns.ids")

    @cached_property
    def locations(self) -> StringArray:
        return StringArray.load(self.arrays, "columns.locations")

    @cached_property
    def section_offsets(self) -> RaggedArray:
        """For each document, the byte offsets of its sections in its title and text."""
        return self.load_column("section_offsets")

    @cached_property
    def paths(self) -> StringArray:
        """The path of each run of documents in `path_documents`; "" for no file."""
        return StringArray.load(self.arrays, "paths")

    @cached_property
    def path_documents(self) -> np.ndarray:
        return self.arrays["path_documents"][:]

    @cached_property
    def field_keys(self) -> list[tuple[str, str]]:
        """The (type name, field name) for which each value of the "field_codes" column stands."""
        keys = StringArray.load(self.arrays, "field_keys").tolist()
        return [(type_name, name) for type_name, _, name in (key.partition(":") for key in keys)]

    @cached_property
    def field_codes(self) -> RaggedArray:
        return self.load_column("field_codes")

    def load_column(self, name: str) -> RaggedArray:
        return RaggedArray.load(self.arrays, _COLUMN_PREFIX + name)

    def get_column_arrays(self, name: str) -> tuple[Any, np.ndarray]:
        """Return a column's data, which is read only when it is sliced, and its offsets."""
        data, offsets = self.get_stored_column(name)
        return data, offsets[:]

    def get_stored_column(self, name: str) -> tuple[Any, Any]:
        """Return a column's data and offsets, without reading either."""
        prefix = _COLUMN_PREFIX + name
        return self.arrays[f"{prefix}.data"], self.arrays[f"{prefix}.offsets"]

    def get_path(self, index: int) -> str | None:
        return self.paths[int(self.path_documents.searchsorted(index, "right")) - 1] or None

    def get_sections(self, index: int) -> list[Section]:
        """Return a document's sections, with byte offsets into its title and text."""
        if not len(offsets := self.section_offsets[index]):
            return []
        names = self._read_strings("section_names", index)
        return list(map(Section, offsets.tolist(), names[::2], names[1::2], strict=True))

    def list_section_labels(self) -> list[str]:
        """Return the label of each section in `section_offsets.data`."""
        return decode_utf8(self.load_column("section_names").data).split("\0")[:-1:2]

    def get_metadata(self, index: int) -> Metadata:
        if not len(codes := self.field_codes[index]):
            return {}
        keys = map(self.field_keys.__getitem__, codes.tolist())
        entries = zip(keys, self._read_strings("field_values", index), strict=True)
        return {name: FIELD_PARSERS[type_name](text) for (type_name, name), text in entries}

    def decompress_frame(self, frame: int) -> bytes:
        return zstd.decompress(self._read_frame(frame))

    def decompress(self, start: int = 0, stop: int | None = None) -> np.ndarray:
        """Return the uncompressed bytes from `start` to `stop`, as a new uint8 array."""
        bounds = self.frame_offsets
        stop = bounds[-1] if stop is None else stop
        data = np.empty(stop - start, np.uint8)
        for frame in self.find_frames(start, stop):
            first, last = max(bounds[frame], start), min(bounds[frame + 1], stop)
            chunk = np.frombuffer(self.decompress_frame(frame), np.uint8)
            data[first - start : last - start] = chunk[first - bounds[frame] : last - bounds[frame]]
        return data

    def find_frames(self, start: int, stop: int) -> range:
        """Return the frames that overlap the uncompressed bytes from `start` to `stop`."""
        bounds = self.frame_offsets
        return range(bisect_right(bounds, start) - 1, bisect_left(bounds, stop))

    def split(self) -> Iterator[DocumentPage]:
        """Yield consecutive pages of between half and all of PAGE_BYTES of text each."""
        cost = self.offsets[1:] + DOCUMENT_OVERHEAD_BYTES * np.arange(len(self))
        # A small corpus has small shards; its pages can be small too, and quicker to rewrite.
        page_bytes = min(max(cost.max(initial=0) // 4 + 1, PAGE_BYTES // 2), PAGE_BYTES)
        is_large = np.diff(self.offsets) > page_bytes
        bounds = find_run_offsets(2 * (cost // page_bytes) - is_large).tolist()
        for start, stop in pairwise(bounds):
            is_whole = stop - start == len(self)
            yield self if is_whole else self.select(np.ones(stop - start, bool), start)

    def select(self, mask: np.ndarray, start: int = 0) -> DocumentPage:
        """Return a page of the documents `start + i` for which `mask[i]` is true."""
        stop = start + len(mask)
        offsets = self.offsets[start : stop + 1]
        runs = np.repeat(np.arange(len(self.paths)), np.diff(self.path_documents))[start:stop][mask]
        path_documents = find_run_offsets(runs)
        arrays = {
            "offsets": build_offsets(np.diff(offsets)[mask]),
            "title_sizes": self.title_sizes[start:stop][mask],
            "path_documents": path_documents,
            **self.paths.take(runs[path_documents[:-1]]).to_arrays("paths"),
            **StringArray.load(self.arrays, "field_keys").to_arrays("field_keys"),
            **self._select_frames(offsets, mask),
        }
        for name in self.arrays:
            if name.startswith(_COLUMN_PREFIX) and (prefix := name.removesuffix(".data")) != name:
                column = RaggedArray.load(self.arrays, prefix).slice(start, stop)
                arrays |= column.compress(mask).to_arrays(prefix)
        return DocumentPage(arrays)

    def _select_frames(self, offsets: np.ndarray, mask: np.ndarray) -> dict[str, np.ndarray]:
        """Copy the frames that are kept whole, and recompress those that are kept in part."""
        frames = self.find_frames(offsets.item(0), offsets.item(-1))
        bounds = self.frame_offsets[frames.start : frames.stop + 1]
        kept_before = np.interp(bounds, offsets, build_offsets(np.diff(offsets) * mask))
        kept_sizes = np.diff(kept_before).round().astype(int).tolist()
        compressed: list[Any] = []
        for frame, (start, stop), size in zip(frames, pairwise(bounds), kept_sizes, strict=True):
            if size == stop - start:
                compressed.append(self._read_frame(frame))
            elif size:
                edges = offsets.clip(start, stop) - start
                data = np.frombuffer(self.decompress_frame(frame), np.uint8)[edges[0] : edges[-1]]
                compressed.append(_compress_frame(data[np.repeat(mask, np.diff(edges))].data))
        return _join_frames(compressed, [size for size in kept_sizes if size])

    def _read_frame(self, frame: int) -> memoryview:
        start, stop = self.arrays["frames.offsets"][frame : frame + 2].tolist()
        return self.arrays["frames.data"][start:stop].data

    def _read_strings(self, column: str, index: int) -> list[str]:
        data, offsets = self.get_column_arrays(column)
        return decode_utf8(data[offsets.item(index) : offsets.item(index + 1) - 1]).split("\0")


def _compress_frame(data: memoryview) -> bytes:
    return zstd.compress(data, _COMPRESSION_LEVEL)


def _join_frames(frames: list[Any], text_sizes: list[int]) -> dict[str, np.ndarray]:
    joined = RaggedArray(
        np.frombuffer(b"".join(frames), np.uint8), build_offsets([*map(len, frames)])
    )
    return {**joined.to_arrays("frames"), "frame_offsets": build_offsets(text_sizes)}


def _group_strings(strings: list[str], offsets: np.ndarray) -> RaggedArray:
    """Return a column whose item d has the NUL-terminated strings `offsets[d : d + 2]`."""
    encoded = StringArray.from_strings(strings)
    return RaggedArray(encoded.data, encoded.offsets[offsets])


def _pack_sections(
    documents: Sequence[Document], title_sizes: np.ndarray
) -> dict[str, RaggedArray]:
    section_counts = np.zeros(len(documents), np.int64)
    byte_offsets: list[int] = []
    names: list[str] = []
    for index, document in enumerate(documents):
        if sections := document.sections:
            section_counts[index] = len(sections)
            spans = pairwise([0, *(section.offset for section in sections)])
            sizes = (len(document.text[a:b].encode(errors="replace")) for a, b in spans)
            byte_offsets += (title_sizes.item(index) + 1 + offset for offset in accumulate(sizes))
            names += chain.from_iterable(section[1:] for section in sections)
    offsets = build_offsets(section_counts)
    return {
        "section_offsets": RaggedArray(np.array(byte_offsets, np.int64), offsets),
        "section_names": _group_strings(names, 2 * offsets),
    }


def _pack_fields(
    documents: Sequence[Document], field_names: Collection[str] | None
) -> tuple[StringArray, dict[str, RaggedArray]]:
    """Return the distinct "type:name" keys, and the columns of each document's codes and values."""
    rows = [document.metadata for document in documents]
    if field_names is not None:
        rows = [{name: row[name] for name in row if name in field_names} for row in rows]
    values = list(chain.from_iterable(map(dict.values, rows)))
    keys = list(zip(map(type, values), chain.from_iterable(rows), strict=True))
    codes = {key: code for code, key in enumerate(dict.fromkeys(keys))}
    offsets = build_offsets(np.fromiter(map(len, rows), np.int64, len(rows)))
    return StringArray.from_strings([f"{kind.__name__}:{name}" for kind, name in codes]), {
        "field_codes": RaggedArray(np.fromiter(map(codes.get, keys), np.int32, len(keys)), offsets),
        "field_values": _group_strings(list(map(str, values)), offsets),
    }
