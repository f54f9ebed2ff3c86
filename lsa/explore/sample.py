"""Document samples with their TF-IDF rows, and the array operations that all groupings use."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsa.explore.boilerplate import extract_boilerplate
from lsa.explore.display import get_content_term_mask
from lsa.index.index_reader import IndexReader
from lsa.indexing.vectors import compute_inverse_norms, compute_shrinkage
from lsa.storage.string_array import concatenate_ranges
from lsa.text.weighting import apply_weights, compute_global_weights

SAMPLE_SIZE = 20_000
# Boilerplate is estimated from this many documents, truncated to this many characters.
_BOILERPLATE_DOCUMENTS, _BOILERPLATE_CHARACTERS = 1_000, 20_000


class Postings(NamedTuple):
    """A COO matrix of `shape` (n_terms, n_documents), cheaper to construct than scipy's."""

    terms: np.ndarray
    documents: np.ndarray
    weights: np.ndarray
    shape: tuple[int, int]


class CorpusSample:
    """The TF-IDF rows of some documents of an index.

    Attributes:
        document_indices: the document of each row.
        term_indices: the terms that occur in them, ascending, without negations.
        document_frequencies, idf: for each of `term_indices`, within the sample.
        counts: raw CSR counts, shape (len(self), len(term_indices)).
        rows: `counts` as L2-normalized log-tf x idf, whatever the index's weighting, because that
            ranks descriptive words best.
    """

    def __init__(self, reader: IndexReader, document_indices: np.ndarray) -> None:
        self.reader, self.document_indices = reader, document_indices
        self.term_indices = np.flatnonzero(get_content_term_mask(reader))
        self.counts = reader.get_count_matrix()[document_indices].tocsr()[:, self.term_indices]
        self._select_rows(slice(None))

    def _select_rows(self, selection: np.ndarray | slice) -> None:
        """Keep the selected rows and the terms that occur in them, and compute their weights."""
        self.document_indices, counts = self.document_indices[selection], self.counts[selection]
        frequencies = np.bincount(counts.indices, minlength=counts.shape[1])
        columns = np.flatnonzero(frequencies)
        self.counts, self.term_indices = counts[:, columns], self.term_indices[columns]
        self.document_frequencies = frequencies[columns]
        self.idf = compute_global_weights("idf", self.document_frequencies[:, None], len(self))
        self.rows = self._weight_counts("log", self.idf)

    def __len__(self) -> int:
        return len(self.document_indices)

    def compute_indexed_rows(self) -> sparse.csr_array:
        """Return `rows` under the index's own local and global weights."""
        return self._weight_counts(self.reader.local_weight, self.reader.weights[self.term_indices])

    def get_postings(self, columns: np.ndarray) -> Postings:
        """Return the non-zero entries of `rows[:, columns]`, transposed."""
        sizes, csc = self.document_frequencies[columns], self._rows_csc
        entries = concatenate_ranges(csc.indptr[columns], sizes)
        terms = np.repeat(np.arange(len(columns)), sizes)
        return Postings(terms, csc.indices[entries], csc.data[entries], (len(columns), len(self)))

    @cached_property
    def prose_weights(self) -> np.ndarray:
        """Per-term weight: about 1 for a term of running text, 0.01 for a boilerplate term."""
        reader, subset = self.reader, slice(_BOILERPLATE_DOCUMENTS)
        documents = reader.documents.take(np.sort(self.document_indices[subset]))
        texts = (document.text[:_BOILERPLATE_CHARACTERS] for document in documents)
        tokenizer, boilerplate = reader.tokenizer, extract_boilerplate(texts)
        word_counts = Counter(tokenizer.words(boilerplate) + tokenizer.find_variants(boilerplate))
        terms = reader.find_terms(tokenizer.terms(list(word_counts)))
        # Shifting by 1 sends unknown terms (-1) to bin 0.
        bins = np.bincount(terms + 1, list(word_counts.values()), len(reader.words) + 1)
        boilerplate_counts, counts = bins[self.term_indices + 1], self.counts[subset]
        totals = np.bincount(counts.indices, counts.data, len(self.term_indices))
        prose_ratios = 1 - boilerplate_counts / np.maximum(totals, boilerplate_counts).clip(1)
        # Additive smoothing, with the mean ratio of the rare terms as the prior.
        rare_ratios = prose_ratios[(totals > 0) & (totals <= 3)]
        prior = rare_ratios.mean() if len(rare_ratios) else 1.0
        return (((prose_ratios * totals + prior) / (totals + 1)) ** 2 + 0.01).astype(np.float32)

    @cached_property
    def _rows_csc(self) -> sparse.csc_array:
        return self.rows.tocsc()

    def _weight_counts(self, local_weight: str, weights: np.ndarray) -> sparse.csr_array:
        lengths = self.reader.lengths[self.document_indices] / self.reader.mean_length
        return apply_weights(sparse.csr_array(self.counts), local_weight, weights, lengths)


def sample_documents(candidates: np.ndarray, size: int = SAMPLE_SIZE) -> np.ndarray:
    """Return at most `size` indices at which `candidates` is true, ascending, with a fixed seed."""
    indices = np.flatnonzero(candidates)
    if len(indices) <= size:
        return indices
    return np.sort(np.random.default_rng(0).choice(indices, size, replace=False))


def compute_unit_vectors(reader: IndexReader, document_indices: np.ndarray) -> np.ndarray:
    """Return the documents' latent coordinates after shrinkage, at unit or zero length."""
    energy_ratio = reader.energy_ratio
    vectors = reader.vectors[document_indices]
    shrinkage = compute_shrinkage(reader.singular_values, energy_ratio)
    scales = compute_inverse_norms(vectors, shrinkage, energy_ratio)
    return vectors * shrinkage * (scales * (reader.lengths[document_indices] > 0))[:, None]


def normalize_rows(rows: np.ndarray, min_norm: float = 0) -> np.ndarray:
    """Return L2-normalized rows. A row whose norm is at most `min_norm` becomes zero."""
    norms = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
    return rows / np.where(norms > min_norm, norms, np.inf)


def build_indicator_matrix(labels: np.ndarray, n_groups: int) -> sparse.csr_array:
    """Return the one-hot encoding of `labels`, shape (n_documents, n_groups). -1 is a zero row."""
    assigned = labels >= 0
    indptr = np.concatenate([[0], np.cumsum(assigned)]).astype(np.int32)
    ones, indices = np.ones(indptr[-1], np.float32), labels[assigned].astype(np.int32)
    return sparse.csr_array((ones, indices, indptr), (len(labels), n_groups))


def count_group_sizes(labels: np.ndarray, n_groups: int) -> np.ndarray:
    return np.bincount(labels + 1, minlength=n_groups + 1)[1:]
