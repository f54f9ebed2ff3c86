"""The fitted model behind topics and clusters, which assigns indexed documents and new texts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsa.explore.cluster_descriptions import iter_top_terms
from lsa.explore.deduplication.shingles import hash_to_exponential
from lsa.explore.display import get_content_term_mask
from lsa.explore.multinomial_mixture import MixtureFit
from lsa.explore.sample import count_group_sizes
from lsa.explore.training_sample import MIN_SHARED_TERM_RATIO, Projection, TrainingSample
from lsa.index.index_reader import IndexReader
from lsa.storage.string_array import find_keys
from lsa.text.tokenizer import Tokenizer
from lsa.text.weighting import apply_weights
lazy from lsa.text.term_counter import count_texts

_BATCH_CELLS = 1 << 21
# A group's number is a hash of this many top terms, weighted by this power of their scores.
_NUMBERING_TERMS, _NUMBERING_POWER = 30, 5
_MAX_HASH_NUMBERED_GROUPS = 1_000  # The cost is quadratic. Beyond it, the seeds' order is kept.


class LinearModel(NamedTuple):
    """Group scores in a latent space: `projection.transform(rows) @ coefficients + intercepts`."""

    projection: Projection
    coefficients: np.ndarray
    intercepts: np.ndarray


class TermModel(NamedTuple):
    """Group scores as the mean of `log_ratios` over a row's `columns`, weighted by `weights`."""

    columns: np.ndarray
    weights: np.ndarray
    log_ratios: np.ndarray


@dataclass(frozen=True, eq=False)
class GroupClassifier:
    """Scores a document by `term_model` or, if it has none of those terms, by `linear_model`.

    It holds no reference to the index. A document stays unassigned, with label -1, if too few of
    its terms are in `term_keys`, the hashes of the training sample's terms.
    """

    tokenizer: Tokenizer
    term_keys: np.ndarray
    ignored_keys: np.ndarray
    idf: np.ndarray
    linear_model: LinearModel
    term_model: TermModel | None

    @property
    def n_groups(self) -> int:
        return len(self.linear_model.intercepts)

    def predict_documents(self, reader: IndexReader, indices: np.ndarray) -> np.ndarray:
        """Return a label for each of the documents `indices`."""
        batches = self._iter_scores(reader.get_count_matrix()[indices], reader.term_keys)
        return _select_labels(batches)

    def predict_texts(self, texts: list[str]) -> np.ndarray:
        shards = count_texts(texts, self.tokenizer) if texts else []
        return _select_labels(
            batch for shard in shards for batch in self._iter_scores(shard.to_csc(), shard.keys)
        )

    def compute_weights(self, reader: IndexReader, indices: np.ndarray) -> np.ndarray:
        """Return the sparsemax of the scores, shape (len(indices), n_groups); 0 if unassigned."""
        batches = self._iter_scores(reader.get_count_matrix()[indices], reader.term_keys)
        return np.concatenate([compute_sparsemax(s) * mask[:, None] for s, mask in batches])

    def _iter_scores(
        self, counts: sparse.csc_array, keys: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield batches of (scores, is_assigned). `keys` are the hashes of the columns."""
        order = np.argsort(self.term_keys)
        positions = find_keys(self.term_keys[order], keys)
        known = np.flatnonzero(positions >= 0)
        all_rows, columns = counts.tocsr(), order[positions[known]].astype(np.int32)
        is_content = ~np.isin(keys, self.ignored_keys)
        step = max(1, _BATCH_CELLS // max(self.n_groups, 64))
        for start in range(0, counts.shape[0], step):
            batch = all_rows[start : start + step]
            term_counts = batch.sign() @ is_content.astype(np.int32)
            batch = batch[:, known]
            shape = batch.shape[0], len(self.term_keys)
            rows = sparse.csr_array((batch.data, columns[batch.indices], batch.indptr), shape)
            scores, is_scored = self._compute_scores(
                apply_weights(rows, "log", self.idf, np.ones(0))
            )
            yield scores, is_scored & (np.diff(rows.indptr) >= MIN_SHARED_TERM_RATIO * term_counts)

    def _compute_scores(self, rows: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
        scores = np.zeros((rows.shape[0], self.n_groups), np.float32)
        is_scored = np.zeros(len(scores), bool)
        if self.term_model is not None:
            columns, weights, log_ratios = self.term_model
            weighted = rows[:, columns]
            weighted.data *= weights[weighted.indices]
            totals = weighted.sum(axis=1)
            is_scored = totals > 0
            scores = weighted @ log_ratios / np.where(is_scored, totals, 1)[:, None]
        projection, coefficients, intercepts = self.linear_model
        remaining = np.flatnonzero(~is_scored)
        vectors = projection.transform(rows[remaining])
        scores[remaining] = vectors @ coefficients + intercepts
        is_scored[remaining] = vectors.any(axis=1)
        return scores, is_scored


def build_classifier(
    sample: TrainingSample, linear_model: LinearModel, fit: MixtureFit, columns: np.ndarray
) -> tuple[GroupClassifier, np.ndarray]:
    """Drop the empty groups and number the others. Return the classifier and the sample's labels.

    `fit` was initialized from `linear_model`, and its `log_ratios` are for the sample's `columns`.
    """
    projection, coefficients, intercepts = linear_model
    groups = np.flatnonzero(count_group_sizes(fit.labels, len(intercepts)))
    labels = np.where(fit.labels >= 0, groups.searchsorted(fit.labels), -1)
    numbers = _compute_stable_numbers(sample, labels, len(groups))
    groups, reader, term_model = groups[np.argsort(numbers)], sample.reader, None
    if fit.log_ratios is not None:
        term_model = TermModel(columns, sample.prose_weights[columns], fit.log_ratios[:, groups])
    classifier = GroupClassifier(
        reader.tokenizer,
        reader.term_keys[sample.term_indices],
        reader.term_keys[~get_content_term_mask(reader)],
        sample.idf,
        LinearModel(projection, coefficients[:, groups], intercepts[groups]),
        term_model,
    )
    return classifier, np.append(numbers, -1)[labels]


def compute_sparsemax(scores: np.ndarray) -> np.ndarray:
    """Return each row's Euclidean projection onto the probability simplex."""
    sums = np.sort(scores, axis=1)[:, ::-1].cumsum(axis=1)
    thresholds = (sums - 1) / np.arange(1, scores.shape[1] + 1, dtype=scores.dtype)
    return (scores - thresholds.max(axis=1, keepdims=True)).clip(0)


def _select_labels(batches: Iterator[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    labels = (np.where(is_assigned, scores.argmax(axis=1), -1) for scores, is_assigned in batches)
    return np.concatenate([np.zeros(0, np.int64), *labels])


def _compute_stable_numbers(
    sample: TrainingSample, labels: np.ndarray, n_groups: int
) -> np.ndarray:
    """Return a permutation of the groups by weighted rendezvous hashing of their top terms.

    Any sort order, such as by size, shifts many groups when one changes. Here each (group, number)
    pair has a cost that depends on that group alone, and the cheapest free pairs are matched.
    """
    if n_groups > _MAX_HASH_NUMBERED_GROUPS:
        return np.arange(n_groups)
    costs, keys = np.empty((n_groups, n_groups)), sample.reader.term_keys[sample.term_indices]
    top_terms = iter_top_terms(sample, labels, n_groups, _NUMBERING_TERMS)
    for group, (_, columns, scores) in enumerate(top_terms):
        weights = scores.astype(np.float64) ** _NUMBERING_POWER
        arrivals = hash_to_exponential(keys[columns], np.arange(n_groups)[:, None])
        costs[group] = (arrivals * (weights.sum() / weights)).min(axis=1)
    numbers = np.empty(n_groups, np.int64)
    for _ in range(n_groups):
        group, number = divmod(int(costs.argmin()), n_groups)
        numbers[group], costs[group], costs[:, number] = number, np.inf, np.inf
    return numbers
