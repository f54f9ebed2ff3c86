"""Read access to one commit of an index. docs/index-format.md describes the stored arrays."""

import json
import os
from collections.abc import Collection
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from lsa.corpus.document import Skipped
from lsa.errors import NotFoundError
from lsa.index.columns import DeletedRows, LazyArray, StringColumn
from lsa.index.document_page import DocumentPage
from lsa.index.document_store import DocumentStore
from lsa.index.file_catalog import FileCatalog, load_skipped
from lsa.index.segments import Deletions, InvertedIndex, Segment, SegmentEntry
from lsa.storage.index_directory import VERSION, Snapshot
from lsa.storage.string_array import StringArray, build_offsets, hash_strings
from lsa.text.tokenizer import Tokenizer
lazy from lsa.index.fields import FieldIndex
lazy from lsa.text.count_matrix import build_csc_matrix
lazy from lsa.text.weighting import apply_weights

if TYPE_CHECKING:
    from scipy import sparse


_TERM_ARRAYS = ("weights", "latent_columns")


class _WholeArray:
    """An attribute that reads and verifies every row of the array that has its name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, reader: IndexReader, owner: type | None = None) -> np.ndarray:
        return reader.get_rows(self._name).read()


class IndexReader:
    """An immutable view over all segments, in which the live documents are numbered from 0.

    Array attributes are read whole; `get_rows` reads parts of the same arrays.

    Attributes:
        lengths: The number of terms in each document, shape (n_documents,).
        norms: The norm of each document's TF-IDF vector over all terms.
        words: The most frequent spelling of each term; "" if no live document has the term.
        weights: The global weight of each term, shape (n_terms,).
        latent_columns: The row of `basis` for each term, or -1 if it is not a latent term.
        basis, offset: A unit row over the latent terms has the vector `row @ basis + offset`.
            Shapes (n_latent_terms, k) and (k,); k may be 0.
        vectors: The latent vector of each document, shape (n_documents, k).
        inverse_norms, shrunk_inverse_norms, quantized_vectors: See `lsa.indexing.vectors`.
    """

    lengths, norms, weights, latent_columns = (_WholeArray() for _ in range(4))
    basis, vectors, quantized_vectors = (_WholeArray() for _ in range(3))
    inverse_norms, shrunk_inverse_norms = (_WholeArray() for _ in range(2))

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.directory = snapshot, snapshot.directory
        manifest = self.manifest = snapshot.manifest
        self.segments: list[Segment] = []
        for entry in map(SegmentEntry.from_dict, manifest["segments"]):
            previous = self.segments[-1] if self.segments else None
            self.segments.append(Segment(snapshot, entry, previous))
        base, last = self.segments[0], self.segments[-1]
        self.deletions = Deletions.load(snapshot)
        self.deleted_documents = DeletedRows(self.deletions.documents, last.document_stop)
        self.inverted_index = InvertedIndex(
            self.segments, self.deleted_documents, self.deletions.terms
        )
        self.catalog = FileCatalog(self.segments, self.deleted_documents, self.deletions.records)
        self.get_postings = self.inverted_index.get_postings
        self.find_term_keys = self.inverted_index.find_keys
        self.document_count = last.document_stop - len(self.deleted_documents)
        self.term_count = last.term_stop
        self.offset, self.singular_values = base["offset"][:], base["singular_values"][:]
        self.component_count = len(self.singular_values)
        self.energy_ratio: float | None = manifest["energy_ratio"]
        self.local_weight: str = manifest["settings"]["local_weight"]
        self.global_weight: str = manifest["settings"]["global_weight"]
        self.mean_length: float = manifest["total_length"] / max(self.document_count, 1) or 1.0
        self.source_paths: list[str] = [source["path"] for source in manifest["sources"]]
        self._rows: dict[str, LazyArray] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return IndexReader, (self.snapshot,)

    def get_rows(self, name: str) -> LazyArray:
        """Return a view of the array attribute `name` that reads only the requested rows."""
        if (rows := self._rows.get(name)) is None:
            segments = self.segments[:1] if name == "basis" else self.segments
            deleted = None if name in (*_TERM_ARRAYS, "basis") else self.deleted_documents
            rows = self._rows[name] = LazyArray([segment[name] for segment in segments], deleted)
        return rows

    @cached_property
    def documents(self) -> DocumentStore:
        pages = [page for segment in self.segments for page in segment.entry.document_pages]
        return DocumentStore(
            [DocumentPage(self.snapshot.files[page.name]) for page in pages],
            [page.item_count for page in pages],
        )

    def get_full_text(self, index: int) -> str:
        return self.documents.get_full_text(index)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return load_tokenizer(self.manifest)

    @cached_property
    def words(self) -> StringColumn:
        pages = [page for segment in self.segments for page in segment.entry.word_pages]
        files = [self.snapshot.files[page.name] for page in pages]
        offsets = list(accumulate((page.item_count for page in pages), initial=0))
        return StringColumn(lambda page: StringArray.load(files[page], "words"), offsets)

    @cached_property
    def fields(self) -> FieldIndex:
        return FieldIndex(self.documents)

    @cached_property
    def skipped(self) -> list[Skipped]:
        return [*load_skipped(self.manifest["unlisted"]), *self.catalog.iter_skipped()]

    @cached_property
    def term_keys(self) -> np.ndarray:
        """The hash of each term, which is the same in every index."""
        base, *others = self.segments
        new_keys = (s["terms.keys"][:][s["terms.indices"][:] >= s.first_term] for s in others)
        return np.concatenate([base["terms.keys"][:], *new_keys])

    @property
    def folded_in_count(self) -> int:
        """The number of live documents added since the model was fitted. They are the last ones."""
        return self.document_count - self.segments[0].entry.live_count

    @property
    def is_folded_in(self) -> np.ndarray:
        return np.arange(self.document_count) >= self.segments[0].entry.live_count

    def find_terms(self, terms: Collection[str]) -> np.ndarray:
        """Return the index of each term, or -1 if no document has it."""
        return self.find_term_keys(hash_strings(terms))

    def get_document_frequencies(self, terms: np.ndarray) -> np.ndarray:
        return self.inverted_index.count_documents(terms, self.deletions.documents)

    @cached_property
    def document_frequencies(self) -> np.ndarray:
        return self.inverted_index.count_all_documents()

    @property
    def posting_count(self) -> int:
        """The number of stored postings, including those of deleted documents."""
        return sum(len(segment["postings.counts"]) for segment in self.segments)

    @cached_property
    def posting_offsets(self) -> np.ndarray:
        """With `posting_documents` and `posting_counts`, the counts as CSC arrays."""
        return build_offsets(self.document_frequencies)

    @property
    def posting_documents(self) -> np.ndarray:
        return self._postings[0]

    @property
    def posting_counts(self) -> np.ndarray:
        return self._postings[1]

    @cached_property
    def _postings(self) -> tuple[np.ndarray, np.ndarray]:
        return self.inverted_index.merge_postings()

    def get_count_matrix(self) -> sparse.csc_array:
        """Return the raw counts, shape (n_documents, n_terms). Its arrays must not be changed."""
        documents, counts = self._postings
        return build_csc_matrix(counts, documents, self.posting_offsets, self.document_count)

    def compute_tfidf_matrix(self) -> sparse.csr_array:
        """Return the weighted matrix over all terms, with rows of unit norm."""
        rows, relative_lengths = self.get_count_matrix().tocsr(), self.lengths / self.mean_length
        return apply_weights(rows, self.local_weight, self.weights, relative_lengths)

    def find_id(self, id: str) -> int | None:
        """Return the index of the document that has exactly this id."""
        key = hash_strings([id.encode(errors="replace").decode()])
        deleted = self.deleted_documents
        for segment in self.segments:
            keys, row = segment["id_keys"], segment["id_keys"].searchsorted(key).item()
            while row < len(keys) and keys[row : row + 1] == key:
                physical = segment["id_order"][row : row + 1] + segment.first_document
                index = deleted.to_live(physical)
                is_live = index < self.document_count and deleted.to_physical(index) == physical
                if is_live and self.documents.ids[index.item()] == id:
                    return index.item()
                row += 1
        return None

    def find_path(self, path: str | os.PathLike[str]) -> list[int]:
        """Return the indices of the documents from a file, however its path is spelled."""
        offsets, real_path = self.documents.path_documents, _resolve_path(os.fspath(path))
        runs = self.documents.paths.find(real_path) if real_path else []
        return [index for run in runs for index in range(offsets[run], offsets[run + 1])]

    def find_documents(self, document: str | os.PathLike[str]) -> list[int]:
        """Return the indices for an id, a path, or `path#part`; none if it is unknown."""
        name = os.fspath(document) if isinstance(document, os.PathLike) else str(document)
        if (index := self.find_id(name)) is not None:
            return [index]
        if indices := self.find_path(name):
            return indices
        path, separator, part = name.rpartition("#")
        indices = self.find_path(path) if path else []
        return [index for index in indices if self.documents.ids[index].endswith(separator + part)]

    def get_document_index(self, document: str | os.PathLike[str]) -> int:
        """Return the one index that `find_documents` gives, or raise NotFoundError."""
        indices = self.find_documents(document)
        if len(indices) > 1:
            example = self.documents.ids[indices[0]]
            raise NotFoundError(
                f'"{document}" holds {len(indices):,} documents; name one, such as "{example}".'
            )
        if not indices:
            raise self.make_not_found_error(document)
        return indices[0]

    def make_not_found_error(self, document: object) -> NotFoundError:
        ids, name = self.documents.ids, str(document)
        path = _resolve_path(name)
        if skip := next((skip for skip in self.skipped if skip.path == path), None):
            return NotFoundError(f'"{name}" was left out of the index: {skip.reason}.')
        if not len(ids):
            return NotFoundError(f'No document "{name}" in the index, which is empty.')
        example = ids[(ids.find(name, substring=True) or [0])[0]]
        return NotFoundError(f'No document "{name}" in the index; ids look like "{example}".')


def is_outdated(snapshot: Snapshot) -> bool:
    """Return whether an index must be migrated before it is read."""
    manifest = snapshot.manifest
    if manifest["version"] < VERSION:
        return True
    return manifest["tokenizer_version"] != load_tokenizer(manifest).version


def load_tokenizer(manifest: dict[str, Any]) -> Tokenizer:
    """Return a manifest's tokenizer. Successive commits share one, with its warm caches."""
    return _create_tokenizer(json.dumps(manifest["tokenizer"]))


@lru_cache(maxsize=4)
def _create_tokenizer(settings_json: str) -> Tokenizer:
    return Tokenizer.from_dict(json.loads(settings_json))


def _resolve_path(name: str) -> str:
    return "" if "\0" in name else os.path.realpath(os.path.expanduser(name))
