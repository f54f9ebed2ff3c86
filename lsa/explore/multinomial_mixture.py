"""A mixture of multinomial term distributions, fitted by EM from an initial grouping.

Distance-based clustering favours tight cliques, such as messages with the same signature. Term
distributions favour a broad shared vocabulary, which is closer to a reader's idea of a topic.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lsa.explore.sample import CorpusSample, count_group_sizes

# Weight of the corpus distribution in each group's distribution (Jelinek-Mercer smoothing).
_SMOOTHING = 0.1
# E-step softmax temperature, as a fraction of the mean margin of a document's best group. With
# hard assignments, no document would leave a group whose distribution contains its own terms.
_TEMPERATURE_RATIO = 0.15


class MixtureFit(NamedTuple):
    """The result of EM. If no iteration was completed, `labels` are the initial ones.

    Attributes:
        log_ratios: log(P(term | group) / P(term)), shape (n_columns, n_groups), divided by the mean
            margin of a document's best group over all groups; None without any iteration.
    """

    labels: np.ndarray
    log_ratios: np.ndarray | None


class MultinomialMixture:
    """Fits group labels to the L1-normalized rows of a sample, without its rare terms.

    Attributes:
        columns: the columns of `sample.rows` that are used.
    """

    def __init__(self, sample: CorpusSample) -> None:
        min_df = int(np.clip(len(sample) // 2000, 2, 5))
        self.columns = np.flatnonzero(sample.document_frequencies >= min_df)
        self._rows = rows = sample.rows[:, self.columns]
        rows.data *= sample.prose_weights[self.columns][rows.indices]
        totals = rows.sum(axis=1)
        self._has_terms = totals > 0
        rows.data /= np.repeat(np.where(self._has_terms, totals, 1), np.diff(rows.indptr))
        corpus_sums = rows.T @ np.ones((len(sample), 1), np.float32)
        self._background = _normalize_columns(corpus_sums) + 1e-12

    def compute_information(self, labels: np.ndarray, n_groups: int) -> np.ndarray:
        """Return each group's size times its KL divergence from the corpus distribution."""
        sums = self._sum_by_label(labels, n_groups)
        return (sums * self._compute_log_ratios(sums)).sum(axis=0)

    def fit(self, initial: MixtureFit, n_groups: int, max_iterations: int) -> MixtureFit:
        """Run EM from `initial.labels`, stopping before any iteration that would empty a group."""
        result, scores = initial, None
        is_non_empty = count_group_sizes(initial.labels, n_groups) > 0
        for _ in range(max_iterations if self._has_terms.any() else 0):
            if scores is None:
                sums = self._sum_by_label(initial.labels, n_groups)
            else:
                responsibilities = np.exp((scores / _TEMPERATURE_RATIO).clip(-30))
                responsibilities /= np.einsum("ij->i", responsibilities)[:, None]
                sums = self._rows.T @ responsibilities
            log_ratios = self._compute_log_ratios(sums)
            scores = self._rows @ log_ratios
            best_groups = scores.argmax(axis=1)
            labels = np.where(self._has_terms, best_groups, initial.labels)
            if not count_group_sizes(labels, n_groups)[is_non_empty].all():
                break
            scores -= np.take_along_axis(scores, best_groups[:, None], axis=1)
            margin = max(-float(scores.sum()) / (self._has_terms.sum() * n_groups), 1e-6)
            scores /= margin
            result = MixtureFit(labels, log_ratios / np.float32(margin))
        return result

    def _sum_by_label(self, labels: np.ndarray, n_groups: int) -> np.ndarray:
        """Return each term's total weight in each group, shape (len(columns), n_groups)."""
        rows = self._rows
        # COO sums duplicate entries. Label -1 goes to row 0, which is dropped.
        groups = np.repeat((labels + 1).astype(np.int32), np.diff(rows.indptr))
        sums = sparse.coo_array((rows.data, (groups, rows.indices)), (n_groups + 1, rows.shape[1]))
        return sums.toarray()[1:].T

    def _compute_log_ratios(self, sums: np.ndarray) -> np.ndarray:
        return np.log(_normalize_columns(sums) / self._background + _SMOOTHING)


def _normalize_columns(matrix: np.ndarray) -> np.ndarray:
    return matrix / np.maximum(np.einsum("ij->j", matrix), 1e-12)
