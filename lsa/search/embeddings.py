"""Texts and documents as matrix rows whose inner products are the scores of `similar`."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsa.index.index_reader import IndexReader
from lsa.indexing.fold_in import fold_in_rare_terms, project_counts
from lsa.indexing.vectors import compute_inverse_norms, compute_shrinkage
from lsa.search.document_similarity import LATENT_WEIGHTS
from lsa.text.analyzer import WHITESPACE_TABLE, Analyzer, split_each_chunk
from lsa.text.count_matrix import TermCounts, merge_counts
from lsa.text.segmentation import extract_character_ngrams
from lsa.text.term_counter import count_texts
from lsa.text.tokenizer import Tokenizer
from lsa.text.weighting import apply_weights, compute_global_weights, compute_term_statistics

# The weight of the character trigram cosine; the TF-IDF cosine of the terms has the rest.
NGRAM_WEIGHT = 0.5
_NGRAM_LENGTH = 3


class Embeddings(NamedTuple):
    """A score is the inner product of `vectors` and that of `rows`, mixed by `latent_weight`."""

    vectors: np.ndarray
    rows: sparse.csr_array
    latent_weight: float

    def select(self, indices: np.ndarray) -> Embeddings:
        return Embeddings(self.vectors[indices], self.rows[indices], self.latent_weight)


def embed_texts(
    reader: IndexReader, texts: list[str], mode: str, is_external: np.ndarray
) -> Embeddings:
    """Return a row for each text. An external text with no latent term is placed by fold-in."""
    counts = _count_all(texts, reader.tokenizer)
    terms = reader.find_term_keys(counts.keys)
    vectors = project_counts(reader, counts, terms)
    is_folded = is_external & ~vectors.any(axis=1)
    if mode != "keyword" and is_folded.any():
        vectors[is_folded] = _scale_to_unit(fold_in_rare_terms(reader, counts, terms, is_folded))
    return _combine(reader, vectors, _weight_counts(reader, counts, terms), mode)


def embed_records(
    reader: IndexReader, texts: list[str], documents: np.ndarray, mode: str, ngrams: bool
) -> Embeddings:
    """Return a row for each of `texts`, followed by one for each of the index's `documents`."""
    counts = _count_all(texts, reader.tokenizer)
    terms = reader.find_term_keys(counts.keys)
    # Terms that the index lacks get further columns.
    unknown = np.flatnonzero(terms < 0)
    columns, width = terms.copy(), reader.term_count + len(unknown)
    columns[unknown] = reader.term_count + np.arange(len(unknown))

    def stack_rows(queries: sparse.csr_array, indexed: sparse.csr_array) -> sparse.csr_array:
        arrays = queries.data, columns.astype(np.int32)[queries.indices], queries.indptr
        indexed.resize(indexed.shape[0], width)
        return sparse.vstack([sparse.csr_array(arrays, (len(texts), width)), indexed], "csr")

    tfidf = reader.compute_tfidf_matrix()[documents]
    rows = stack_rows(_weight_counts(reader, counts, terms), tfidf)
    if not ngrams:
        vectors = np.concatenate([project_counts(reader, counts, terms), reader.vectors[documents]])
        return _combine(reader, vectors, rows, mode)
    stems = reader.tokenizer.terms(reader.words.tolist()) + counts.labels.take(unknown).tolist()
    term_counts = stack_rows(counts.to_csc().tocsr(), reader.get_count_matrix().tocsr())
    ngram_rows = _weight_ngrams(term_counts, stems, len(texts))
    ngram_rows = ngram_rows[np.concatenate([np.arange(len(texts)), len(texts) + documents])]
    ngram_rows.data *= np.float32(NGRAM_WEIGHT**0.5)
    rows.data *= np.float32((1 - NGRAM_WEIGHT) ** 0.5)
    rows = sparse.hstack([rows, ngram_rows], "csr")
    return Embeddings(np.zeros((rows.shape[0], 0), np.float32), rows, 0.0)


def _count_all(texts: list[str], tokenizer: Tokenizer | Analyzer) -> TermCounts:
    shards = count_texts(texts, tokenizer)
    return merge_counts(shards, np.concatenate([shard.lengths for shard in shards]))


def _weight_counts(reader: IndexReader, counts: TermCounts, terms: np.ndarray) -> sparse.csr_array:
    """Return unit TF-IDF rows over `counts.keys`. An unknown term has document frequency 1."""
    scheme = reader.global_weight
    statistics = compute_term_statistics(scheme, np.arange(2), np.ones(1))
    weights = compute_global_weights(scheme, statistics, reader.document_count or 1)
    weights = weights.repeat(len(terms))
    weights[terms >= 0] = reader.get_rows("weights").take(terms[terms >= 0])
    lengths = counts.lengths / reader.mean_length
    return apply_weights(counts.to_csc().tocsr(), reader.local_weight, weights, lengths)


def _weight_ngrams(
    term_counts: sparse.csr_array, stems: Sequence[str], query_count: int
) -> sparse.csr_array:
    """Return unit TF-IDF rows of the terms' trigrams, with the idf of the non-query rows."""
    extract = partial(extract_character_ngrams, min_n=_NGRAM_LENGTH, max_n=_NGRAM_LENGTH)
    analyzer = Analyzer(WHITESPACE_TABLE, partial(split_each_chunk, extract))
    unigrams = ["" if " " in stem else stem for stem in stems]
    counts = term_counts @ _count_all(unigrams, analyzer).to_csc().tocsr()
    frequencies = np.bincount(counts.indices[counts.indptr[query_count] :], None, counts.shape[1])
    idf = compute_global_weights("idf", frequencies[:, None], counts.shape[0] - query_count)
    return apply_weights(counts, "log", idf, np.ones(0))


def _scale_to_unit(vectors: np.ndarray) -> np.ndarray:
    return vectors * compute_inverse_norms(vectors, np.ones(vectors.shape[1], "f4"), None)[:, None]


def _combine(
    reader: IndexReader, vectors: np.ndarray, rows: sparse.csr_array, mode: str
) -> Embeddings:
    """Shrink and normalize the latent `vectors` in place, as `mode` requires."""
    weight, energy_ratio = LATENT_WEIGHTS[mode], reader.energy_ratio
    shrinkage = compute_shrinkage(reader.singular_values, energy_ratio if mode == "blend" else None)
    inverse_norms = compute_inverse_norms(vectors, shrinkage, energy_ratio)
    vectors *= shrinkage
    vectors *= inverse_norms[:, None]
    if mode == "blend" and not inverse_norms.all():
        # Further columns give two rows with no latent vector their whole TF-IDF cosine.
        factors = (inverse_norms == 0) * np.float32((weight / (1 - weight)) ** 0.5)
        rows = sparse.hstack([rows, sparse.diags_array(factors).tocsr() @ rows], "csr")
    return Embeddings(vectors, rows, weight)
