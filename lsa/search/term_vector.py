"""Sparse term count vectors of texts and of stored documents."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from lsa.corpus.document import Document
from lsa.index.index_reader import IndexReader
from lsa.storage.string_array import find_run_offsets
from lsa.text.weighting import (
    compute_global_weights,
    compute_local_weights,
    compute_term_statistics,
)

# Scanning this many postings takes about as long as tokenizing one byte.
_POSTINGS_PER_BYTE = 500
_SCAN_CHUNK_SIZE = 1 << 20


class TermVector(NamedTuple):
    """Ascending term indices, their counts, and the counts of out-of-vocabulary terms."""

    terms: np.ndarray
    counts: np.ndarray
    unknown_counts: np.ndarray

    def compute_weights(self, reader: IndexReader) -> np.ndarray:
        """Return each term's TF-IDF weight, before normalization."""
        length = self._get_relative_length(reader)
        local_weights = compute_local_weights(reader.local_weight, self.counts, length)
        return local_weights * reader.weights[self.terms]

    def compute_unit_weights(self, reader: IndexReader) -> np.ndarray:
        """Return L2-normalized weights. An unknown term has document frequency 1 in the norm."""
        weights = self.compute_weights(reader)
        squared_norm = float(np.square(weights, dtype=np.float64).sum())
        if len(self.unknown_counts):
            scheme, length = reader.global_weight, self._get_relative_length(reader)
            statistics = compute_term_statistics(scheme, np.arange(2), np.ones(1))
            unknown = compute_local_weights(reader.local_weight, self.unknown_counts, length)
            unknown *= compute_global_weights(scheme, statistics, len(reader.lengths))
            squared_norm += float(np.square(unknown).sum())
        return weights / squared_norm**0.5 if squared_norm else weights

    def _get_relative_length(self, reader: IndexReader) -> float:
        if reader.local_weight != "bm25":
            return 1.0
        return float(self.counts.sum() + self.unknown_counts.sum()) / reader.mean_length


def get_full_text(document: Document) -> str:
    return f"{document.title}\n{document.text}" if document.title else document.text


def vectorize_text(reader: IndexReader, text: str) -> TermVector:
    counter = Counter(reader.tokenizer(text))
    terms = reader.find_terms(counter)
    counts = np.fromiter(counter.values(), np.int32, len(counter))
    order = terms.argsort()
    terms, counts = terms[order], counts[order]
    first = terms.searchsorted(0)
    return TermVector(terms[first:], counts[first:], counts[:first])


def vectorize_documents(reader: IndexReader, first: int, count: int = 1) -> TermVector:
    """Return the summed term vector of `count` documents from index `first`.

    A short document is tokenized again; otherwise all postings are scanned.
    """
    offsets = reader.documents.offsets
    if (
        count == 1
        and (offsets[first + 1] - offsets[first]) * _POSTINGS_PER_BYTE < reader.posting_count
    ):
        return vectorize_text(reader, reader.get_full_text(first))
    postings, chunks = reader.posting_documents, [np.zeros(0, np.intp)]
    for start in range(0, len(postings), _SCAN_CHUNK_SIZE):
        documents = postings[start : start + _SCAN_CHUNK_SIZE]
        mask = (
            documents == first if count == 1 else (documents >= first) & (documents < first + count)
        )
        chunks.append(start + np.flatnonzero(mask))
    indices = np.concatenate(chunks)
    terms = reader.posting_offsets.searchsorted(indices, "right") - 1
    starts = find_run_offsets(terms)[:-1]
    counts = np.add.reduceat(reader.posting_counts[indices], starts, dtype=np.int32)
    return TermVector(terms[starts], counts, counts[:0])
