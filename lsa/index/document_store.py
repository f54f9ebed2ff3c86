"""Read stored documents by index, across the pages of all segments."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from lsa.corpus.document import Document, Metadata, Section
from lsa.index.columns import StringColumn
from lsa.index.document_page import DocumentPage
from lsa.storage.string_array import RaggedArray, StringArray, build_offsets

_WORD_CHARACTER = re.compile(r"[^\W_]")
_MAX_CACHED_FRAMES = 512


class DocumentStore:
    """The documents of consecutive pages. Threads may share a store.

    A document's *stored bytes* are the UTF-8 of its title, a newline, its text and a newline.
    """

    def __init__(
        self,
        pages: Sequence[DocumentPage],
        page_sizes: Iterable[int] | None = None,
        max_cached_frames: int = _MAX_CACHED_FRAMES,
    ) -> None:
        """`page_sizes` are the pages' document counts, given so that no page has to be read."""
        self.pages = pages
        self.page_offsets = list(accumulate(page_sizes or map(len, pages), initial=0))
        self.ids = StringColumn(lambda page: pages[page].ids, self.page_offsets)
        self.locations = StringColumn(lambda page: pages[page].locations, self.page_offsets)
        self._decompress_frame = lru_cache(max_cached_frames)(DocumentPage.decompress_frame)
        self._get_column_arrays = cache(DocumentPage.get_column_arrays)
        self._columns: dict[str, tuple[list[Any], np.ndarray, np.ndarray]] = {}

    def __len__(self) -> int:
        return self.page_offsets[-1]

    def __iter__(self) -> Iterator[Document]:
        return self.take(range(len(self)))

    def __getitem__(self, index: int) -> Document:
        page, row = self._locate_document(index)
        data = self._read_page_bytes(page, page.offsets.item(row), page.offsets.item(row + 1) - 1)
        text_start = page.title_sizes.item(row) + 1
        sections = page.get_sections(row)
        return Document(
            page.ids[row],
            data[text_start:].decode(),
            data[: text_start - 1].decode(),
            page.get_path(row),
            page.locations[row],
            page.get_metadata(row),
            _convert_to_character_offsets(sections, data, text_start) if sections else (),
        )

    def take(self, indices: Iterable[int] | np.ndarray) -> Iterator[Document]:
        """Yield documents without filling the cache. Ascending `indices` read each frame once."""
        return map(self.create_scanner().__getitem__, indices)

    def create_scanner(self) -> DocumentStore:
        """Return a store of the same pages that caches only the last few frames."""
        sizes = (stop - start for start, stop in pairwise(self.page_offsets))
        return DocumentStore(self.pages, sizes, max_cached_frames=2)

    def read_bytes(self, index: int, start: int = 0, stop: int | None = None) -> bytes:
        """Return a range of a document's stored bytes, decompressing only the frames it needs."""
        page, row = self._locate_document(index)
        first, last = page.offsets.item(row), page.offsets.item(row + 1)
        return self._read_page_bytes(
            page, first + start, last if stop is None else min(first + stop, last)
        )

    def read_range(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the stored bytes of the documents from `first` to `last`, and their offsets."""
        bounds, chunks = self.page_offsets, [np.zeros(0, np.uint8)]
        for page_index in range(bisect_right(bounds, first) - 1, bisect_left(bounds, last)):
            page, page_start = self.pages[page_index], bounds[page_index]
            rows = max(first - page_start, 0), min(last - page_start, len(page))
            chunks.append(page.decompress(*map(page.offsets.item, rows)))
        data = chunks[1] if len(chunks) == 2 else np.concatenate(chunks)
        return data, self.offsets[first : last + 1] - self.offsets[first]

    def get_full_text(self, index: int) -> str:
        """Return a document's title, a newline and its text."""
        return self.read_bytes(index)[:-1].decode()

    def get_title(self, index: int) -> str:
        page, row = self._locate_document(index)
        return self.read_bytes(index, 0, page.title_sizes.item(row)).decode()

    def get_path(self, index: int) -> str | None:
        page, row = self._locate_document(index)
        return page.get_path(row)

    def get_metadata(self, index: int) -> Metadata:
        page, row = self._locate_document(index)
        return page.get_metadata(row)

    def get_sections(self, index: int) -> list[Section]:
        """Return a document's sections, with offsets into its stored bytes."""
        page, row = self._locate_document(index)
        return page.get_sections(row)

    def get_ragged(
        self, name: str, index: int, start: int = 0, stop: int | None = None
    ) -> np.ndarray:
        """Return a range of one document's item of the column `name`."""
        page, row = self._locate_document(index)
        data, offsets = self._get_column_arrays(page, name)
        first, last = offsets.item(row), offsets.item(row + 1)
        return data[first + start : last if stop is None else min(first + stop, last)]

    def take_ragged(self, name: str, indices: np.ndarray) -> RaggedArray:
        """Return the items of the column `name` for one or more documents."""
        if name not in self._columns:
            data, offsets = zip(*(page.get_column_arrays(name) for page in self.pages), strict=True)
            self._columns[name] = (
                list(data),
                np.concatenate(offsets),
                np.array(self.page_offsets[1:]),
            )
        page_data, page_relative_offsets, page_stops = self._columns[name]
        pages = page_stops.searchsorted(indices, "right")
        rows = indices + pages  # Each page has one more offset than documents.
        starts, stops = page_relative_offsets[rows], page_relative_offsets[rows + 1]
        spans = zip(pages.tolist(), starts.tolist(), stops.tolist(), strict=True)
        items = [page_data[page][start:stop] for page, start, stop in spans] or [page_data[0][:0]]
        return RaggedArray(np.concatenate(items), build_offsets(stops - starts))

    @cached_property
    def offsets(self) -> np.ndarray:
        """The offsets of the documents' stored bytes, shape (n_documents + 1,)."""
        return _concatenate_offsets([page.offsets for page in self.pages])

    @cached_property
    def paths(self) -> StringArray:
        """The path of each run of documents in `path_documents`; "" for no file."""
        return StringColumn(lambda page: self.pages[page].paths, self.page_offsets).read()

    @cached_property
    def path_documents(self) -> np.ndarray:
        return _concatenate_offsets([page.path_documents for page in self.pages])

    def _locate_document(self, index: int) -> tuple[DocumentPage, int]:
        page_index = bisect_right(self.page_offsets, index) - 1
        return self.pages[page_index], int(index) - self.page_offsets[page_index]

    def _read_page_bytes(self, page: DocumentPage, start: int, stop: int) -> bytes:
        chunks = []
        for frame in page.find_frames(start, stop) if start < stop else ():
            data, frame_start = self._decompress_frame(page, frame), page.frame_offsets[frame]
            chunks.append(data[max(start - frame_start, 0) : stop - frame_start])
        return b"".join(chunks)


def get_display_title(document: Document, width: int = 100) -> str:
    """Return a document's title or, if it has none, the start of its first line with a word."""
    lines = document.text[:2000].lstrip().split("\n")
    line = document.title or next(filter(_WORD_CHARACTER.search, lines), lines[0])
    line = " ".join(line.split())
    return line if document.title or len(line) <= width else line[: width - 1] + "…"


def _concatenate_offsets(parts: list[np.ndarray]) -> np.ndarray:
    return build_offsets(np.concatenate([np.zeros(0, np.int64), *map(np.diff, parts)]))


def _convert_to_character_offsets(
    sections: list[Section], data: bytes, text_start: int
) -> tuple[Section, ...]:
    spans = pairwise([text_start, *(section.offset for section in sections)])
    offsets = accumulate(len(data[start:stop].decode()) for start, stop in spans)
    return tuple(Section(offset, *s[1:]) for offset, s in zip(offsets, sections, strict=True))
