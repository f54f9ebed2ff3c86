"""Star clustering of candidate pairs: every member of a group is a duplicate of its center."""

import numpy as np

from lsa.explore.deduplication.verification import PairVerifier
from lsa.storage.string_array import find_keys

# Candidates are tried in descending order of agreement, so later ones would be rejected too.
_MAX_REJECTIONS = 3
_MAX_DROPPED_RATIO = 0.1


class StarClustering:
    """Merges stars greedily, in rounds, so that the verifier receives large batches.

    Unlike connected components, stars do not join the two ends of a chain of small edits.

    Attributes:
        documents: the documents that occur in `pairs`, by descending priority as a center.
        centers: for each of `documents`, the position of its center in `documents`.
        similarities: for each of `documents`, its similarity to that center.
    """

    def __init__(self, verifier: PairVerifier, pairs: np.ndarray, agreements: np.ndarray) -> None:
        documents, _, endpoints, degrees = np.unique_all(pairs.ravel())
        # An original is closer to its copies than they are to each other.
        mean_agreements = np.bincount(endpoints, np.repeat(agreements, 2)) / degrees
        order = np.argsort(-mean_agreements, kind="stable")
        self.documents, self.centers = documents[order], np.arange(len(documents))
        self.similarities = np.ones(len(documents))
        self._verifier, self._pairs = verifier, np.argsort(order)[endpoints].reshape(-1, 2)
        self._rejected_keys = np.empty(0, np.int64)
        self._rejection_counts = np.zeros(len(documents), np.int64)
        while len(merges := self._propose_merges()):
            self._apply_merges(*merges.T)

    def _propose_merges(self) -> np.ndarray:
        """Return rows of (target center, source center). No center is both in one round."""
        left, right = self.centers[self._pairs].T
        targets, sources = np.minimum(left, right), np.maximum(left, right)
        rejections = np.minimum(self._rejection_counts[targets], self._rejection_counts[sources])
        active = (rejections < _MAX_REJECTIONS) & (targets != sources)
        self._pairs, targets, sources = self._pairs[active], targets[active], sources[active]
        pair_keys = self._encode_pairs(targets, sources)
        untried = np.flatnonzero(find_keys(self._rejected_keys, pair_keys) < 0)
        best = untried[np.sort(np.unique(sources[untried], return_index=True)[1])]
        merges, used_sources, used_targets = [], set(), set()
        for target, source in zip(targets[best].tolist(), sources[best].tolist(), strict=True):
            if target not in used_sources and source not in used_targets:
                merges.append((target, source))
                used_sources.add(source)
                used_targets.add(target)
        return np.array(merges)

    def _apply_merges(self, targets: np.ndarray, sources: np.ndarray) -> None:
        """Merge each star whose center, and nearly all of whose members, match the target."""
        count = len(self.documents)
        new_centers, similarities = np.full(count, -1), np.zeros(count)
        similarities[sources] = self._verify_pairs(targets, sources)
        new_centers[sources] = np.where(similarities[sources] > 0, targets, -1)
        members = np.flatnonzero(new_centers[self.centers] >= 0)
        leaves = members[self.centers[members] != members]
        similarities[leaves] = self._verify_pairs(new_centers[self.centers[leaves]], leaves)
        old_centers = self.centers[members]
        excess = np.bincount(old_centers, (similarities[members] == 0) - _MAX_DROPPED_RATIO, count)
        members = members[excess[old_centers] < 1e-9]
        matched = similarities[members] > 0
        self.centers[members] = np.where(matched, new_centers[self.centers[members]], members)
        self.similarities[members] = np.where(matched, similarities[members], 1)

        rejected = self.centers[sources] != targets
        endpoints = np.append(targets[rejected], sources[rejected])
        self._rejection_counts += np.bincount(endpoints, minlength=count)
        self._rejection_counts[targets[~rejected]] = 0
        rejected_keys = self._encode_pairs(targets, sources)[rejected]
        self._rejected_keys = np.sort(np.append(self._rejected_keys, rejected_keys))

    def _verify_pairs(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return self._verifier.compute_similarities(self.documents[np.column_stack([left, right])])

    def _encode_pairs(self, targets: np.ndarray, sources: np.ndarray) -> np.ndarray:
        return targets * len(self.documents) + sources
