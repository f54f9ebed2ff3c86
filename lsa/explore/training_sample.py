"""The documents on which topics and clusters are fitted, and their own latent space.

Every random choice downstream is a function of a document's content hash, not of its position, so
that adding or removing a few documents perturbs a fit only slightly.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsa.errors import InputError
from lsa.explore.deduplication.shingles import mix_bits
from lsa.explore.display import get_content_term_mask
from lsa.explore.sample import SAMPLE_SIZE, CorpusSample, normalize_rows
from lsa.index.index_reader import IndexReader
from lsa.runtime.threads import map_in_threads, resolve_job_count

# A document is an outlier if less than this fraction of its terms occurs in other documents.
MIN_SHARED_TERM_RATIO = 0.05
# Documents added since the index's model was fitted are held out while they are at most this many,
# or this fraction: too few to form a group, and the existing groups then stay exactly the same.
_MAX_HELD_OUT_COUNT, _MAX_HELD_OUT_RATIO = 5, 0.02
_OVERSAMPLING = 15
_ITERATION_BUDGET = 1_500_000  # Non-zeros times subspace iterations.
_MAX_SIZE_WITH_SINGLETONS = 1_000  # A larger sample's space omits terms of a single document.
_NEGLIGIBLE_NORM = 1e-3


class Projection(NamedTuple):
    """Maps the TF-IDF rows of a sample's terms to vectors: `rows[:, columns] @ matrix`."""

    columns: np.ndarray
    matrix: np.ndarray

    def transform(self, rows: sparse.csr_array) -> np.ndarray:
        """Return unit vectors for unit `rows`; zero for a row that is orthogonal to the space."""
        vectors = rows[:, self.columns] @ self.matrix
        return normalize_rows(vectors, _NEGLIGIBLE_NORM)


class TrainingSample(CorpusSample):
    """At most `size` documents of `mask`, without repeats and outliers, in the order of `keys`.

    Documents with equal term counts are repeats. Any prefix of the rows is a uniform sample.

    Attributes:
        keys: each row's content hash, uint64 and ascending.
        mask: whether each document of the index is selected.
    """

    def __init__(
        self, reader: IndexReader, mask: np.ndarray | None = None, size: int = SAMPLE_SIZE
    ) -> None:
        self.mask = np.ones(len(reader.lengths), bool) if mask is None else mask
        counts, is_content = reader.get_count_matrix(), get_content_term_mask(reader)
        # Integer arithmetic, so that the order of the terms has no effect.
        term_hashes = (reader.term_keys * is_content).astype(np.uint32)
        hashes = counts.astype(np.uint32, copy=False) @ term_hashes
        candidates = np.flatnonzero((hashes > 0) & self.mask)
        if not len(candidates):
            raise InputError("The selected documents have no words, other than stop words.")
        is_added = reader.is_folded_in[candidates]
        max_held_out = max(_MAX_HELD_OUT_COUNT, _MAX_HELD_OUT_RATIO * len(candidates))
        if is_added.sum() <= min(max_held_out, len(candidates) / 10):
            candidates = candidates[~is_added]
        keys = mix_bits(hashes[candidates].astype(np.uint64))
        keys, first_indices = np.unique(keys, return_index=True)
        self.keys = keys[:size]
        super().__init__(reader, candidates[first_indices[:size]])

        term_counts = np.diff(self.counts.indptr)
        is_shared = self.document_frequencies[self.counts.indices] > 1
        shared_counts = np.add.reduceat(is_shared, self.counts.indptr[:-1], dtype=np.int32)
        is_inlier = shared_counts >= MIN_SHARED_TERM_RATIO * term_counts
        if is_inlier.any() and not is_inlier.all():  # Unrelated documents are all kept.
            self.keys = self.keys[is_inlier]
            self._select_rows(is_inlier)

    def fit_projection(self, weights: np.ndarray) -> tuple[Projection, np.ndarray]:
        """Fit a truncated SVD of the rows, and return it with the rows' unit vectors.

        Component i is scaled by `weights[i]`. There are fewer than `len(weights)` if the index has
        fewer. The index's model reflects repeats, boilerplate and unselected documents, so it only
        initializes a subspace iteration.
        """
        min_df = 1 if len(self) <= _MAX_SIZE_WITH_SINGLETONS else 2
        columns = np.flatnonzero(
            self.document_frequencies >= min(min_df, int(self.document_frequencies.max()))
        )
        term_weights = np.sqrt(self.prose_weights)
        rows = sparse.csr_array(self.rows)
        rows.data = rows.data * term_weights[rows.indices]
        norms = np.sqrt(np.add.reduceat(np.square(rows.data), rows.indptr[:-1]))
        rows.data /= np.repeat(norms, np.diff(rows.indptr))
        rows = rows[:, columns]

        # The constant column keeps the rank above 0 if the index's vectors are all zero.
        vectors = np.ones((len(self), len(self.reader.singular_values) + 1), np.float32)
        vectors[:, 1:] = self.reader.vectors[self.document_indices]
        vectors[:, 0] = 0.01
        for _ in range(np.clip(_ITERATION_BUDGET // rows.nnz, 1, 3)):
            whitening = _compute_whitening(vectors.T @ vectors)
            basis = vectors @ whitening[:, : len(weights) + _OVERSAMPLING]
            term_vectors = _multiply_in_threads(rows.T, basis)
            vectors = _multiply_in_threads(rows, term_vectors)
        # Rayleigh-Ritz: basis.T @ vectors is the Gram matrix of term_vectors.
        rotation = _compute_whitening(basis.T @ vectors)[:, : len(weights)]
        rotation *= weights[: rotation.shape[1]]
        projection = Projection(columns, term_vectors @ rotation * term_weights[columns, None])
        return projection, normalize_rows(vectors @ rotation * norms[:, None], _NEGLIGIBLE_NORM)


def build_taper(full_count: float, zero_count: float) -> np.ndarray:
    """Return component weights that fall linearly from 1 at `full_count` to 0 at `zero_count`.

    A hard cutoff would change the subspace whenever two singular values swap order across it.
    """
    indices = np.arange(np.ceil(zero_count), dtype=np.float32)
    return np.minimum((zero_count - indices) / (zero_count - full_count), 1)


def _compute_whitening(gram: np.ndarray) -> np.ndarray:
    """Return W with `W.T @ gram @ W = I`, by descending eigenvalue, without the null space."""
    eigenvalues, eigenvectors = np.linalg.eigh(gram.astype(np.float64))
    kept = np.flatnonzero(eigenvalues > 1e-6 * eigenvalues[-1])[::-1]
    return (eigenvectors[:, kept] / np.sqrt(eigenvalues[kept])).astype(np.float32)


def _multiply_in_threads(matrix: sparse.sparray, dense: np.ndarray) -> np.ndarray:
    """Return `matrix @ dense` by column blocks, so that no kernel has to be compiled."""
    blocks = np.array_split(dense, min(resolve_job_count(), dense.shape[1] // 16 + 1), axis=1)
    return np.hstack(list(map_in_threads(matrix.__matmul__, blocks)))
