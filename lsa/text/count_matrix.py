"""The term-document count matrix of a shard, and the merging of shards."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy from scipy import sparse

from lsa.storage.string_array import StringArray, build_offsets, find_keys, find_run_offsets


@dataclass(frozen=True)
class TermCounts:
    """Postings of consecutive documents in CSC layout, with terms sorted by hash key.

    Term t occurs `counts[a:b]` times in `documents[a:b]`, where `a, b = offsets[t : t + 2]`. Its
    display form is `labels[t]`, which occurred `label_counts[t]` times. `lengths` is the number of
    terms in each document.
    """

    keys: np.ndarray
    labels: StringArray
    label_counts: np.ndarray
    offsets: np.ndarray
    documents: np.ndarray
    counts: np.ndarray
    lengths: np.ndarray

    def to_csc(self) -> sparse.csc_array:
        """Return the counts without copying, shape (n_documents, n_terms)."""
        return build_csc_matrix(self.counts, self.documents, self.offsets, len(self.lengths))

    def slice_keys(self, min_key: int, max_key: int) -> TermCounts:
        """Return a view of the terms with `min_key <= key <= max_key`."""
        start = int(self.keys.searchsorted(np.uint64(min_key)))
        stop = int(self.keys.searchsorted(np.uint64(max_key), "right"))
        first, last = self.offsets[start], self.offsets[stop]
        return TermCounts(
            self.keys[start:stop],
            self.labels.slice(start, stop),
            self.label_counts[start:stop],
            self.offsets[start : stop + 1] - first,
            self.documents[first:last],
            self.counts[first:last],
            self.lengths,
        )

    def to_csr(self, keys: np.ndarray, columns: np.ndarray) -> sparse.csr_array:
        """Return the counts of the sorted `keys`, with `keys[i]` in column `columns[i]`."""
        positions = find_keys(keys, self.keys)
        term_by_column = np.full(len(keys) + 1, -1)
        term_by_column[np.append(columns, -1)[positions]] = np.arange(len(positions))
        present_columns = np.flatnonzero(term_by_column[:-1] >= 0)
        rows = self.to_csc()[:, term_by_column[present_columns]].tocsr()
        indices = present_columns.astype(np.int32)[rows.indices]
        return sparse.csr_array((rows.data, indices, rows.indptr), (len(self.lengths), len(keys)))


def group_terms(shards: Sequence[TermCounts]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Group the concatenated terms of `shards` by key.

    Returns their sort order by (key, shard), the offsets of the groups in that order, and the
    member of each group with the most frequent label.
    """
    order, group_offsets = group_keys(np.concatenate([shard.keys for shard in shards]), stable=True)
    return (
        order,
        group_offsets,
        select_most_frequent(
            order, group_offsets, np.concatenate([shard.label_counts for shard in shards])
        ),
    )


def group_keys(keys: np.ndarray, *, stable: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """Return the sort order of `keys`, and the offsets of the runs of equal keys in it."""
    order = np.argsort(keys, stable=stable)
    return order, find_run_offsets(keys[order])


def select_most_frequent(
    order: np.ndarray, group_offsets: np.ndarray, label_counts: np.ndarray
) -> np.ndarray:
    """Return the member of each group with the highest count; ties go to the lowest index."""
    # With the index packed below the count, one maximum yields the argmax.
    packed = (label_counts[order].astype(np.int64) << 32) - order
    return -np.maximum.reduceat(packed, group_offsets[:-1]) & 0xFFFFFFFF


def merge_counts(shards: Sequence[TermCounts], lengths: np.ndarray) -> TermCounts:
    """Merge the counts of consecutive shards, given their concatenated `lengths`."""
    order, group_offsets, representatives = group_terms(shards)
    document_offsets = build_offsets([len(shard.lengths) for shard in shards]).tolist()
    matrix = build_csc_matrix(
        np.concatenate([shard.counts for shard in shards]),
        np.concatenate(
            [
                shard.documents + first
                for shard, first in zip(shards, document_offsets, strict=False)
            ]
        ),
        build_offsets(np.concatenate([np.diff(shard.offsets) for shard in shards])),
        len(lengths),
    )[:, order]
    return TermCounts(
        np.concatenate([shard.keys for shard in shards])[representatives],
        StringArray.concatenate([shard.labels for shard in shards]).take(representatives),
        np.concatenate([shard.label_counts for shard in shards])[representatives],
        matrix.indptr[group_offsets],
        matrix.indices,
        matrix.data,
        lengths,
    )


def build_csc_matrix(
    counts: np.ndarray, documents: np.ndarray, offsets: np.ndarray, n_documents: int
) -> sparse.csc_array:
    # With int64 offsets, scipy would copy `documents` to int64 too.
    """Wrap posting arrays as a matrix of shape (n_documents, n_terms), without copying."""
    indptr = offsets.astype(np.int32, copy=False) if offsets[-1] < 2**31 else offsets
    return sparse.csc_array((counts, documents, indptr), (n_documents, len(offsets) - 1))
