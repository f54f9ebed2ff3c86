"""The columns of a document-term matrix: selecting terms from counts, and looking them up."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from lsa.errors import InputError
from lsa.runtime.threads import map_in_threads
from lsa.storage.string_array import StringArray, find_keys, hash_strings
from lsa.text.count_matrix import TermCounts, group_keys
from lsa.text.weighting import VocabularyFilter, compute_term_statistics


@dataclass(frozen=True)
class Vocabulary:
    """Column c is `terms[c]`. The term with the sorted hash `keys[i]` is in column `columns[i]`."""

    terms: StringArray | np.ndarray
    keys: np.ndarray
    columns: np.ndarray

    @classmethod
    def from_terms(cls, terms: Sequence[str]) -> Self:
        keys = hash_strings(terms)
        columns = np.argsort(keys)
        return cls(StringArray.from_strings(terms), keys[columns], columns)

    def compute_statistics(self, shards: Sequence[TermCounts], global_weight: str) -> np.ndarray:
        """Return `compute_term_statistics` of each column, summed over `shards`."""
        parts = [compute_term_statistics(global_weight, s.offsets, s.counts) for s in shards]
        totals = np.zeros((len(self.keys), parts[0].shape[1]))
        for shard, statistics in zip(shards, parts, strict=True):
            positions = find_keys(self.keys, shard.keys)
            totals[self.columns[positions[positions >= 0]]] += statistics[positions >= 0]
        return totals


def select_vocabulary(
    shards: Sequence[TermCounts],
    vocabulary_filter: VocabularyFilter,
    global_weight: str,
    *,
    sklearn_ranking: Literal["binary", "count"] | None = None,
    jobs: int | None = None,
) -> tuple[Vocabulary, np.ndarray]:
    """Return the terms that pass the filter in alphabetical order, and their term statistics.

    `max_features` ranks by document frequency, or as scikit-learn does for a matrix of the kind
    `sklearn_ranking`: by column sum.
    """
    keys = np.concatenate([shard.keys for shard in shards])
    if not len(keys):
        raise InputError("The texts contain no terms: they are empty or only stop words.")
    order, group_offsets = group_keys(keys, stable=True)
    scheme = "entropy" if sklearn_ranking == "count" else global_weight  # Adds the total count.
    parts = map_in_threads(
        lambda s: compute_term_statistics(scheme, s.offsets, s.counts), shards, jobs
    )
    statistics = np.add.reduceat(np.concatenate(list(parts)).take(order, 0), group_offsets[:-1])
    document_count = sum(len(shard.lengths) for shard in shards)
    selected = vocabulary_filter.match_frequencies(statistics[:, 0], document_count)
    if not len(selected):
        raise InputError("No term is within the limits; lower `min_df` or raise `max_df`.")
    max_features = vocabulary_filter.max_features or len(selected)
    if max_features < len(selected) and not sklearn_ranking:
        selected = np.sort(vocabulary_filter.select_terms(statistics[:, 0], document_count))

    members = order[group_offsets[selected]]
    labels = StringArray.concatenate([shard.labels for shard in shards])
    alphabetical = sort_strings(labels, members)
    if max_features < len(selected):
        # scikit-learn breaks ties by an unstable sort of the totals in alphabetical order.
        ranking = np.argsort(-statistics[selected[alphabetical], int(sklearn_ranking == "count")])
        alphabetical = alphabetical[np.sort(ranking[:max_features])]
    columns = np.full(len(selected), -1)
    columns[alphabetical] = np.arange(len(alphabetical))
    is_kept = columns >= 0
    terms = labels.take(members[alphabetical])
    return Vocabulary(terms, keys[members[is_kept]], columns[is_kept]), statistics[
        selected[alphabetical]
    ]


def sort_strings(strings: StringArray, indices: np.ndarray) -> np.ndarray:
    """Return the permutation that sorts the distinct `strings[indices]` by code point.

    This is a most-significant-digit radix sort. Each pass sorts the still tied strings by one
    integer: the start of their group, then as many further bytes as fit.
    """
    padded = np.append(strings.data, np.zeros(8, np.uint8))
    words = np.ndarray(len(strings.data) + 1, ">u8", padded, strides=(1,))
    starts, ends = strings.offsets[indices], strings.offsets[indices + 1]
    order, tied = np.arange(len(indices)), np.arange(len(indices))
    groups, depth, width = np.zeros(len(indices), np.uint64), 0, 8
    while len(tied):
        members = order[tied]
        positions = np.minimum(starts[members] + depth, ends[members] - 1)
        # Bytes after a terminating NUL belong to another string, but never decide an order.
        codes = words[positions].astype(np.uint64) >> np.uint64(64 - 8 * width) | groups
        permutation = np.argsort(codes)
        order[tied], codes = members[permutation], codes[permutation]
        is_repeat = np.append(False, codes[1:] == codes[:-1])
        is_tied = is_repeat | np.append(is_repeat[1:], False)
        depth, width = depth + width, (64 - len(indices).bit_length()) // 8
        tied = tied[is_tied]
        groups = (~is_repeat[is_tied]).cumsum(dtype=np.uint64) << np.uint64(8 * width)
    return order
