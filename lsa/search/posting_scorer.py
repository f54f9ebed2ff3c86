"""Term-at-a-time TF-IDF cosines over cached, weighted posting lists."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from lsa.index.index_reader import IndexReader
from lsa.storage.string_array import build_offsets, split_by_size
from lsa.text.weighting import compute_local_weights

_MAX_CACHE_BYTES = 128_000_000
_CACHE_ENTRY_BYTES = 500
_CHUNK_POSTINGS = 1 << 15
# A term in more than 1 in this many documents is faster to accumulate as a dense array.
_DENSE_RATIO = 8


class WeightedPostings(NamedTuple):
    """One term's local weights in `documents`, or in all documents if that is None."""

    documents: np.ndarray | None
    weights: np.ndarray


class PostingScorer:
    """Posting lists under one local weight, divided by the document norm if `normalize`."""

    def __init__(self, reader: IndexReader, local_weight: str, *, normalize: bool = False) -> None:
        self.reader, self._local_weight, self._normalize = reader, local_weight, normalize
        self._cache: dict[int, WeightedPostings] = {}
        self._cached_bytes = 0

    def _get_postings(self, terms: np.ndarray) -> list[WeightedPostings]:
        cache, term_list = self._cache, terms.tolist()
        if missing := set(term_list).difference(cache):
            cache.update(self._load_postings(missing))
            # No lock: a race at worst miscounts `_cached_bytes` or loads a term twice.
            if self._cached_bytes > _MAX_CACHE_BYTES:
                self._cache, self._cached_bytes = {}, 0
        return [cache[term] for term in term_list]

    def accumulate_scores(self, terms: np.ndarray, term_weights: np.ndarray) -> np.ndarray:
        """Return Σ term weight · posting weight, shape (n_documents,)."""
        scores, postings = (
            np.zeros(self.reader.document_count, np.float32),
            self._get_postings(terms),
        )
        sparse = []
        for (documents, weights), factor in zip(postings, term_weights.tolist(), strict=True):
            if documents is None:
                scores += factor * weights
            else:
                sparse.append((documents, weights, len(weights), factor))
        if sparse:
            document_lists, weight_lists, sizes, factors = zip(*sparse, strict=True)
            products = np.concatenate(weight_lists)
            products *= np.array(factors, np.float32).repeat(sizes)
            np.add.at(scores, np.concatenate(document_lists), products)
        return scores

    def compute_weights(self, documents: np.ndarray | int, counts: np.ndarray) -> np.ndarray:
        """Return the weight of each count in its document."""
        reader = self.reader
        lengths: np.ndarray | float = 1.0
        if self._local_weight == "bm25":
            lengths = reader.lengths.take(documents).astype(np.float32) / reader.mean_length
        weights = compute_local_weights(self._local_weight, counts, lengths)
        return weights / reader.norms.take(documents) if self._normalize else weights

    def _load_postings(self, terms: set[int]) -> Iterator[tuple[int, WeightedPostings]]:
        """Yield each term with its postings. Short lists are weighted together."""
        term_list, lists = list(terms), list(map(self.reader.get_postings, terms))
        sizes = np.array([len(documents) for documents, _ in lists])
        for start, stop in pairwise(split_by_size(sizes, _CHUNK_POSTINGS)):
            weighted = self._weigh_postings(lists[start:stop], build_offsets(sizes[start:stop]))
            yield from zip(term_list[start:stop], weighted, strict=True)

    def _weigh_postings(
        self, lists: list[tuple[np.ndarray, np.ndarray]], offsets: np.ndarray
    ) -> Iterator[WeightedPostings]:
        document_lists, count_lists = zip(*lists, strict=True)
        documents = np.concatenate(document_lists, dtype=np.intp)
        counts, document_count = np.concatenate(count_lists), self.reader.document_count
        weights = self.compute_weights(documents, counts)
        for start, stop in pairwise(offsets.tolist()):
            if (stop - start) * _DENSE_RATIO > document_count:
                dense = np.zeros(document_count, np.float32)
                dense[documents[start:stop]] = weights[start:stop]
                self._cached_bytes += dense.nbytes + _CACHE_ENTRY_BYTES
                yield WeightedPostings(None, dense)
            else:
                sparse = documents[start:stop].copy(), weights[start:stop].copy()
                self._cached_bytes += sparse[0].nbytes + sparse[1].nbytes + _CACHE_ENTRY_BYTES
                yield WeightedPostings(*sparse)
