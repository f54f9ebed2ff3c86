"""Match query terms against file names, which are not indexed so that copies stay identical."""

import os
import re
from functools import cached_property

import numpy as np

from lsa.index.index_reader import IndexReader
from lsa.storage.string_array import StringArray, concatenate_ranges, decode_utf8
from lsa.text.normalization import fold_text

_MAX_TOKENIZED_NAMES = 500
_MAX_PREFIX_LENGTH = 6
_CACHED_TERMS = 1 << 14


class FileNameMatcher:
    """A file's name, less its extension, counts for its first document if the id contains it."""

    def __init__(self, reader: IndexReader) -> None:
        self._reader = reader
        self._matches: dict[str, np.ndarray] = {}

    @cached_property
    def has_names(self) -> bool:
        """False if no name can match, as in an index of records, so that queries skip names."""
        names = self._names
        if len(names) <= _MAX_TOKENIZED_NAMES:
            return any(map(self._get_name, range(len(names))))
        return re.search(r"[^\W\d]", self._folded_names) is not None

    def find_documents(self, term: str) -> np.ndarray:
        """Return the ascending indices of the documents whose file name has `term`."""
        if (documents := self._matches.get(term)) is None:
            if len(self._matches) > _CACHED_TERMS:
                self._matches = {}
            documents = self._matches[term] = self._search_names(term)
        return documents

    def _search_names(self, term: str) -> np.ndarray:
        """Tokenize only the names that contain the start of `term`; stemming changes its end."""
        prefix = term[: max(2, min(len(term) - 1, _MAX_PREFIX_LENGTH))]
        folded, rows, row, start = self._folded_names, [], 0, 0
        for _ in range(_MAX_TOKENIZED_NAMES):
            if (offset := folded.find(prefix, start)) < 0:
                break
            row += folded.count("\0", start, offset)
            if term in self._reader.tokenizer(self._get_name(row)):
                rows.append(row)
            start = folded.index("\0", offset)
        return self._reader.documents.path_documents[rows]

    def _get_name(self, row: int) -> str:
        """Return a name less its extension, or "" if it is a serial number or names no document."""
        documents, name = self._reader.documents, self._names[row]
        if name.isdigit() or name not in documents.ids[documents.path_documents.item(row)]:
            return ""
        return name.rpartition(".")[0] or name

    @cached_property
    def _names(self) -> StringArray:
        """The last component of each of `documents.paths`."""
        paths = self._reader.documents.paths
        stops = paths.offsets[1:]
        component_starts = np.append(0, (paths.data == ord(os.sep)).nonzero()[0] + 1)
        starts = component_starts[component_starts.searchsorted(stops) - 1]
        starts = np.maximum(starts, paths.offsets[:-1])
        return StringArray.from_buffer(paths.data[concatenate_ranges(starts, stops - starts)])

    @cached_property
    def _folded_names(self) -> str:
        return fold_text(decode_utf8(self._names.data))
