"""Base classes of the frozen results that the fit functions return."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from lsa.reducers.row_blocks import fill_rows
from lsa.reducers.validation import Matrix, check_finite, is_sparse
lazy from lsa.linalg.sparse_matmul import center_dense_columns, multiply_by_dense

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True, eq=False)
class Model(ABC):
    """A fitted transformation. Field names are keys in saved files: do not rename them."""

    n_features_in: int

    @property
    @abstractmethod
    def n_components(self) -> int:
        """The number of output columns."""

    @abstractmethod
    def transform(self, matrix: Matrix) -> Matrix:
        """Map (n_rows, n_features_in) to (n_rows, n_components), in the dtype of `matrix`."""

    def to_state(self) -> dict[str, Any]:
        """Return the fields as arrays and JSON values."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        """Invert `to_state`. Fields that an earlier format lacks take their defaults."""
        names = {field.name for field in fields(cls)} & state.keys()
        return cls(**{name: state[name] for name in names})


@dataclass(frozen=True, kw_only=True, eq=False)
class CenteredLinearModel(Model):
    """The affine map `(X - mean) @ basis`."""

    components: np.ndarray  # (n_components, n_features)
    explained_variance_ratio: np.ndarray
    spectrum: np.ndarray  # The ratios of all computed components, including those not kept.
    mean: np.ndarray
    var: np.ndarray
    n_samples_seen: int

    @property
    def n_components(self) -> int:
        return len(self.components)

    @property
    def basis(self) -> np.ndarray:
        """Shape (n_features, n_components)."""
        return self.components.T

    @property
    @abstractmethod
    def inverse_basis(self) -> np.ndarray:
        """Shape (n_components, n_features); maps scores back to centred rows."""

    @property
    def score_variances(self) -> np.ndarray | float:
        return 1.0

    def transform(self, matrix: Matrix) -> np.ndarray:
        basis = self.basis
        if self._cancellation_factor <= (1e2 if matrix.dtype == np.float32 else 1e4):
            scores = project_rows(matrix, basis, self.mean)
        elif is_sparse(matrix):
            shifted, remaining_mean = center_dense_columns(matrix, self.mean)
            scores = project_rows(shifted, basis, remaining_mean).astype(matrix.dtype, copy=False)
        else:
            scores = np.empty((len(matrix), basis.shape[1]), matrix.dtype)
            fill_rows(scores, lambda block: (matrix[block] - self.mean) @ basis, matrix.shape[1])
        check_scores(scores, matrix)
        return scores

    def inverse_transform(self, scores: np.ndarray) -> np.ndarray:
        rows = scores @ self.inverse_basis.astype(scores.dtype, copy=False)
        rows += self.mean.astype(rows.dtype, copy=False)
        return rows

    @cached_property
    def _cancellation_factor(self) -> float:
        """The amplification of rounding error if computed as `X @ basis - mean @ basis`."""
        basis = self.basis
        mean_squares = np.einsum("ij,ij,i->j", basis, basis, self.mean**2 + self.var)
        return float(np.sqrt(np.max(mean_squares / self.score_variances, initial=0)))


@dataclass(frozen=True, kw_only=True, eq=False)
class SelectorModel(Model):
    """A subset of the input columns."""

    dropped: np.ndarray  # Column indices in order of removal.

    @property
    def n_components(self) -> int:
        return self.n_features_in - len(self.dropped)

    @property
    def support(self) -> np.ndarray:
        """Boolean mask of the selected columns."""
        mask = np.ones(self.n_features_in, bool)
        mask[self.dropped] = False
        return mask

    @property
    def ranking(self) -> np.ndarray:
        """1 for selected columns, 2 for the last one dropped, and so on up to the first."""
        ranks = np.ones(self.n_features_in, np.int64)
        ranks[self.dropped[::-1]] = np.arange(2, len(self.dropped) + 2)
        return ranks

    def transform(self, matrix: Matrix) -> Matrix:
        check_finite(matrix)
        selected = np.flatnonzero(self.support)
        return matrix[:, selected] if is_sparse(matrix) else matrix.take(selected, axis=1)


def warn_if_empty[M: SelectorModel](model: M) -> M:
    """Return `model`, after logging a notice if it selects no column."""
    if model.n_components == 0:
        log.warning("Every column was dropped, so the output has none.")
    return model


def project_rows(matrix: Matrix, basis: np.ndarray, mean: np.ndarray | None = None) -> np.ndarray:
    """Return `matrix @ basis - mean @ basis` in the dtype of `matrix`."""
    weights = basis.astype(matrix.dtype, copy=False)
    with np.errstate(invalid="ignore"):
        scores = multiply_by_dense(matrix, weights) if is_sparse(matrix) else matrix @ weights
    if mean is not None:
        # einsum avoids waking BLAS threads, which would busy-wait on the sparse kernel's cores.
        scores -= np.einsum("i,ij->j", mean, basis).astype(scores.dtype)
    return scores


def check_scores(scores: np.ndarray, matrix: Matrix) -> None:
    """Reject a non-finite `matrix` without scanning it: NaN propagates to every score of a row."""
    if not np.isfinite(scores[:, :1]).all():
        check_finite(matrix)
