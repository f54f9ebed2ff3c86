"""Fold-in: project weighted term vectors onto a latent model without refitting it.

Small inputs need only numpy, so that a query or a one-document update loads nothing else.
"""

from typing import TYPE_CHECKING

import numpy as np
lazy from scipy import sparse

from lsa.index.index_reader import IndexReader
from lsa.storage.string_array import build_offsets
from lsa.text.weighting import compute_local_weights
lazy from lsa.linalg.sparse_matmul import multiply_by_dense
lazy from lsa.text.term_counter import count_texts

if TYPE_CHECKING:
    from lsa.text.count_matrix import TermCounts

_MAX_NUMPY_NONZEROS = 10_000


def project_rows(
    values: np.ndarray,
    columns: np.ndarray,
    offsets: np.ndarray,
    basis: np.ndarray,
    offset: np.ndarray,
) -> np.ndarray:
    """Return `rows @ basis + offset` for unit rows in CSR form. An empty row maps to zero."""
    non_empty = np.diff(offsets) > 0
    if len(values) > _MAX_NUMPY_NONZEROS and basis.size:
        rows = sparse.csr_array((values, columns, offsets), (len(non_empty), len(basis)))
        vectors = multiply_by_dense(rows, basis, jobs=1)
    else:
        vectors = np.zeros((len(non_empty), basis.shape[1]), np.float32)
        products = basis.take(columns, axis=0) * values[:, None]
        vectors[non_empty] = np.add.reduceat(products, offsets[:-1][non_empty])
    if offset.any():
        vectors[non_empty] += offset
    return vectors


def compute_posting_weights(
    counts: TermCounts, global_weights: np.ndarray, local_weight: str, mean_length: float
) -> np.ndarray:
    """Return the TF-IDF weight of each posting in `counts`, before normalization."""
    lengths = counts.lengths[counts.documents] / mean_length if local_weight == "bm25" else 1.0
    values = compute_local_weights(local_weight, counts.counts, lengths)
    values *= np.repeat(global_weights, np.diff(counts.offsets))
    return values


def project_counts(reader: IndexReader, counts: TermCounts, terms: np.ndarray) -> np.ndarray:
    """Return the latent vectors of counted texts. `terms` has each key's term index, or -1."""
    basis_rows = np.full(len(terms), -1)
    basis_rows[terms >= 0] = reader.get_rows("latent_columns").take(terms[terms >= 0])
    is_latent = basis_rows >= 0
    weights = np.zeros(len(terms), np.float32)
    weights[is_latent] = reader.get_rows("weights").take(terms[is_latent])
    values = compute_posting_weights(counts, weights, reader.local_weight, reader.mean_length)
    columns = np.repeat(np.cumsum(is_latent, dtype=np.int32) - 1, np.diff(counts.offsets))
    postings = np.flatnonzero(values)
    postings = postings[counts.documents[postings].argsort(stable=True)]
    documents, values = counts.documents[postings], values[postings]
    values /= np.sqrt(np.bincount(documents, np.square(values))).astype(np.float32)[documents]
    offsets = build_offsets(np.bincount(documents, minlength=len(counts.lengths)))
    basis = reader.get_rows("basis").take(basis_rows[is_latent])
    return project_rows(values, columns[postings], offsets.astype(np.int32), basis, reader.offset)


def fold_in_terms(reader: IndexReader, terms: np.ndarray) -> np.ndarray:
    """Return a vector for each of `terms` on the scale of `reader.basis`, shape (n_terms, k).

    A latent term has its row of the basis. Any other is folded in as V = AᵀUΣ⁻¹: the sum of its
    documents' vectors, weighted by its TF-IDF weight in each, over the squared singular values.
    """
    basis_rows = reader.get_rows("latent_columns").take(terms)
    vectors = np.zeros((len(terms), reader.component_count), np.float32)
    vectors[basis_rows >= 0] = reader.get_rows("basis").take(basis_rows[basis_rows >= 0])
    squares = np.maximum(np.square(reader.singular_values), np.finfo(np.float32).tiny)
    for row in np.flatnonzero(basis_rows < 0):
        documents, counts = reader.get_postings(int(terms[row]))
        lengths = reader.lengths[documents] / reader.mean_length
        weights = compute_local_weights(reader.local_weight, counts, lengths)
        weights *= reader.get_rows("weights").take(terms[[row]]) / reader.norms[documents]
        vectors[row] = weights @ reader.get_rows("vectors").take(documents) / squares
    return vectors


def fold_in_rare_terms(
    reader: IndexReader, counts: TermCounts, terms: np.ndarray, is_selected: np.ndarray
) -> np.ndarray:
    """Return vectors from `fold_in_terms` for the selected texts; see `project_counts`."""
    posting_terms = np.repeat(terms, np.diff(counts.offsets))
    postings = np.flatnonzero(is_selected[counts.documents] & (posting_terms >= 0))
    used_terms, columns = np.unique(posting_terms[postings], return_inverse=True)
    documents = counts.documents[postings]
    values = compute_posting_weights(
        counts, np.ones(len(terms), np.float32), reader.local_weight, reader.mean_length
    )[postings]
    values *= reader.get_rows("weights").take(used_terms)[columns]
    values /= np.sqrt(np.bincount(documents, np.square(values)))[documents]
    vectors = np.zeros((len(is_selected), reader.component_count), np.float32)
    np.add.at(vectors, documents, values[:, None] * fold_in_terms(reader, used_terms)[columns])
    return vectors[is_selected]


def project_texts(reader: IndexReader, texts: list[str]) -> np.ndarray:
    """Return the latent vectors of texts, shape (n_texts, k).

    A text with no latent term gets a vector by folding in its other known terms.
    """
    blocks = [np.zeros((0, reader.component_count), np.float32)]
    for counts in count_texts(texts, reader.tokenizer) if texts else []:
        terms = reader.find_term_keys(counts.keys)
        blocks.append(vectors := project_counts(reader, counts, terms))
        if (is_zero := ~vectors.any(axis=1)).any():
            vectors[is_zero] = fold_in_rare_terms(reader, counts, terms, is_zero)
    return np.concatenate(blocks)
