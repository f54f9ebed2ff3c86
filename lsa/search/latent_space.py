"""An index's latent space: query fold-in, cosines, and the arrays that bound cosines."""

from functools import cached_property
from threading import Lock
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lsa.indexing.vectors import (
    QUANTIZATION_SCALE,
    compute_inverse_norms,
    compute_shrinkage,
    get_min_squared_norm,
)
from lsa.jit import compile_kernel
from lsa.jit.primitives import add_product
from lsa.search.inner_product_bounds import compute_sketches
from lsa.search.stored_parts import StoredParts, read_row, verify_reads
from lsa.text.weighting import compute_local_weights

if TYPE_CHECKING:
    from lsa.index.index_reader import IndexReader
    from lsa.index.segments import Segment
    from lsa.search.term_vector import TermVector
    from lsa.storage.array_file import StoredArray

_BLOCK_ROWS = 1 << 12
# With the residual norm, these must be a multiple of the 4 that the scan multiplies at once.
_SKETCH_COMPONENTS = 31
_MIN_SKETCHED_DOCUMENTS, _MIN_SKETCHED_COMPONENTS = 2000, 3 * _SKETCH_COMPONENTS
# Building the sketches costs about as much as this many scans without them.
_SCANS_BEFORE_SKETCHING = 32
_MATRIX_TYPE = np.zeros((0, 0), np.float32)
_WEIGHTS_TYPE, _COLUMNS_TYPE = np.zeros(0, np.float32), np.zeros(0, np.int32)
# Sketches by a segment's vectors and then by shrinkage, so that they survive an update.
_sketches_by_segment: WeakKeyDictionary[StoredArray, dict[bytes, np.ndarray]] = WeakKeyDictionary()


class DocumentVectors(NamedTuple):
    """What a kernel needs for a document's direction, `vector * shrinkage * inverse norm`.

    `vectors` is a table of `StoredParts`. `physical_indices` is empty if no document is deleted.
    """

    vectors: np.ndarray
    physical_indices: np.ndarray
    inverse_norms: np.ndarray
    shrinkage: np.ndarray


class _Projection(NamedTuple):
    """The latent model. The first three are tables of `StoredParts`."""

    weights: np.ndarray
    columns: np.ndarray
    basis: np.ndarray
    basis_row_count: int
    offset: np.ndarray
    shrinkage: np.ndarray
    min_squared_norm: float
    is_orthonormal: bool


class LatentSpace:
    """The first `n_components` components of an index, with or without singular value shrinkage.

    A direction is a float32 vector of norm 1 or 0. Call `verify_reads(space.stored_arrays)` around
    a kernel that takes `documents` or `quantized_vectors`.
    """

    def __init__(
        self, reader: IndexReader, *, shrunk: bool, n_components: int | None = None
    ) -> None:
        values, energy_ratio = reader.singular_values, reader.energy_ratio
        self.reader, self.k = reader, len(values) if n_components is None else n_components
        self._shrunk, self._is_truncated = shrunk, self.k < len(values)
        if energy_ratio and self._is_truncated:
            energy_ratio *= float(np.square(values[: self.k]).sum() / np.square(values).sum())
        self.shrinkage = compute_shrinkage(values[: self.k], energy_ratio if shrunk else None)
        base = reader.segments[0]
        vectors, quantized, weights, columns, basis = self.stored_arrays = [
            *(
                StoredParts([segment[name] for segment in reader.segments])
                for name in ("vectors", "quantized_vectors", "weights", "latent_columns")
            ),
            StoredParts([base["basis"]]),
        ]
        self._vectors, self.quantized_vectors = vectors.table, quantized.table
        self.quantized_width = base["quantized_vectors"].shape[1]
        self._projection = _Projection(
            weights.table,
            columns.table,
            basis.table,
            len(base["basis"]),
            reader.offset,
            self.shrinkage,
            get_min_squared_norm(reader.energy_ratio),
            bool(reader.energy_ratio),
        )
        has_sketches = base["vectors"] in _sketches_by_segment and not self._is_truncated
        self._scan_count = _SCANS_BEFORE_SKETCHING if has_sketches else 0
        self._sketches: list[np.ndarray] = []
        self._sketch_addresses = np.zeros(0, np.int64)
        self._sketch_lock = Lock()

    @cached_property
    def inverse_norms(self) -> np.ndarray:
        """1 / norm of each document's vector in this space, or 0 if it has no direction."""
        reader = self.reader
        if not self._is_truncated:
            return reader.shrunk_inverse_norms if self._shrunk else reader.inverse_norms
        starts = range(0, len(reader.lengths), _BLOCK_ROWS)
        blocks = (reader.vectors[start : start + _BLOCK_ROWS, : self.k] for start in starts)
        return np.concatenate(
            [compute_inverse_norms(block, self.shrinkage, reader.energy_ratio) for block in blocks]
        )

    @cached_property
    def documents(self) -> DocumentVectors:
        deleted = self.reader.deleted_documents
        physical_indices = np.flatnonzero(deleted.live_mask if deleted else [])
        return DocumentVectors(self._vectors, physical_indices, self.inverse_norms, self.shrinkage)

    def compute_direction(self, vector: TermVector) -> np.ndarray:
        """Return the direction of one text."""
        offsets = np.array([0, len(vector.terms)])
        return self.compute_directions(offsets, vector.terms, vector.counts)[0][0]

    def compute_directions(
        self, offsets: np.ndarray, terms: np.ndarray, counts: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fold in texts. Text t has the `terms` at `offsets[t : t + 2]` whose count is not 0.

        Returns:
            Each text's direction, and its coverage: the norm in this space of its unit TF-IDF
            vector. With a reducer other than the SVD, latent terms count in full.
        """
        reader, text_count = self.reader, len(offsets) - 1
        lengths: Any = 1.0
        if reader.local_weight == "bm25":
            totals = np.diff(np.append(0, counts.cumsum())[offsets])
            lengths = totals.repeat(np.diff(offsets)) / reader.mean_length
        weights = compute_local_weights(reader.local_weight, counts, lengths, np.float64)
        out = np.zeros((text_count, self.k), np.float32), np.zeros(text_count)
        with verify_reads(self.stored_arrays):
            arguments = self._projection, offsets, terms, weights, np.empty(self.k), *out
            _fold_in_texts.call_or_interpret((len(terms) + 4 * text_count) * self.k, *arguments)
        return out

    def request_sketches(self, scan_count: int) -> np.ndarray:
        """Count `scan_count` scans, and return the `id` of each segment's sketches, if any.

        They are built after _SCANS_BEFORE_SKETCHING scans of a large index.
        Each column is a sketch of `inner_product_bounds`, times QUANTIZATION_SCALE, as int8.
        """
        self._scan_count += scan_count
        is_amortized = not self._sketches and self._scan_count > _SCANS_BEFORE_SKETCHING
        is_large = self.reader.document_count >= _MIN_SKETCHED_DOCUMENTS
        is_high_rank = self.k >= _MIN_SKETCHED_COMPONENTS
        # One thread builds them. The others do not wait, so a forked child cannot deadlock.
        if is_amortized and is_large and is_high_rank and self._sketch_lock.acquire(blocking=False):
            try:
                self._sketches = self._sketches or [*map(self._load_sketches, self.reader.segments)]
                self._sketch_addresses = np.array(list(map(id, self._sketches)), np.int64)
            finally:
                self._sketch_lock.release()
        return self._sketch_addresses

    def _load_sketches(self, segment: Segment) -> np.ndarray:
        vectors = segment["vectors"]
        inverse_norms = segment["shrunk_inverse_norms" if self._shrunk else "inverse_norms"]
        cache, width = _sketches_by_segment.setdefault(vectors, {}), _SKETCH_COMPONENTS
        if (sketches := cache.get(self.shrinkage.tobytes())) is None:
            sketches = np.empty((width + 1, len(vectors)), np.int8)
            for start in range(0, len(vectors), _BLOCK_ROWS):
                rows = slice(start, start + _BLOCK_ROWS)
                block = vectors[rows][:, : self.k]
                scales = inverse_norms[rows]
                if self._is_truncated:
                    scales = compute_inverse_norms(block, self.shrinkage, self.reader.energy_ratio)
                leading = block[:, :width] * self.shrinkage[:width] * scales[:, None]
                sketches[:, rows] = np.rint(compute_sketches(leading, 1.0).T * QUANTIZATION_SCALE)
            if not self._is_truncated:
                cache[self.shrinkage.tobytes()] = sketches
        return sketches


def get_physical_index(documents: DocumentVectors, document: Any) -> Any:
    if len(documents.physical_indices):
        return documents.physical_indices[np.uint64(document)]
    return np.int64(document)


def read_vector(documents: DocumentVectors, document: Any) -> np.ndarray:
    return read_row(documents.vectors, get_physical_index(documents, document), _MATRIX_TYPE)


def compute_dot(left: np.ndarray, right: np.ndarray) -> Any:
    """Return the product of `left` with the start of `right`, summed in float64."""
    total = np.float64(0)
    for i in range(len(left)):
        total = add_product(total, np.float64(left[i]), np.float64(right[i]))
    return total


def write_unit_vector(vector: np.ndarray, out: np.ndarray) -> None:
    scale = 1 / max(np.sqrt(compute_dot(vector, vector)), 1e-30)
    for i in range(len(vector)):
        out[i] = scale * vector[i]


@compile_kernel
def _fold_in_texts(
    projection: _Projection,
    offsets: np.ndarray,
    terms: np.ndarray,
    local_weights: np.ndarray,
    point: np.ndarray,
    directions: np.ndarray,
    coverages: np.ndarray,
) -> None:
    for text in range(len(coverages)):
        squared_norm = latent_squared_norm = 0.0
        for i in range(len(point)):
            point[i] = 0
        for entry in range(offsets[text], offsets[text + 1]):
            if not local_weights[entry]:
                continue
            term = terms[entry]
            weight = local_weights[entry] * read_row(projection.weights, term, _WEIGHTS_TYPE)
            column = np.int64(read_row(projection.columns, term, _COLUMNS_TYPE))
            squared_norm += weight * weight
            if 0 <= column < projection.basis_row_count:
                latent_squared_norm += weight * weight
                row = read_row(projection.basis, column, _MATRIX_TYPE)
                for i in range(len(point)):
                    point[i] += weight * row[i]
        if not latent_squared_norm:
            continue
        scale = 1 / np.sqrt(latent_squared_norm)
        for i in range(len(point)):
            point[i] = scale * point[i] + projection.offset[i]
        point_squared_norm = compute_dot(point, point)
        if point_squared_norm > projection.min_squared_norm:
            fraction = point_squared_norm if projection.is_orthonormal else 1.0
            coverages[text] = np.sqrt(fraction * latent_squared_norm / squared_norm)
            for i in range(len(point)):
                point[i] *= projection.shrinkage[i]
            write_unit_vector(point, directions[text])
