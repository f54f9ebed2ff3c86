"""Truncated SVD of an uncentred matrix, by the converged or the randomized solver."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lsa.linalg.rank_selection import RankSetting
from lsa.reducers.column_statistics import compute_column_statistics, standardize_columns
from lsa.reducers.model import Model, check_scores, project_rows
from lsa.reducers.validation import Matrix, check_finite, is_sparse
from lsa.validation import check_choice
lazy from lsa.linalg.decompose import decompose


@dataclass(frozen=True, kw_only=True, eq=False)
class SVDModel(Model):
    """The linear map `(X / scale) @ components.T`."""

    components: np.ndarray  # (n_components, n_features), the right singular vectors.
    singular_values: np.ndarray
    explained_variance_ratio: np.ndarray  # σ² divided by the squared Frobenius norm.
    residuals: np.ndarray  # max(‖Av − σu‖, ‖Aᵀu − σv‖) / σ
    explained_variance: np.ndarray | None = None  # Of the scores, over n. Format 1 lacks it.
    error_estimate: float | None = None  # The largest relative error of a singular value.
    scale: np.ndarray | None = None

    @property
    def n_components(self) -> int:
        return len(self.components)

    def transform(self, matrix: Matrix) -> np.ndarray:
        scores = project_rows(standardize_columns(matrix, None, self.scale), self.components.T)
        check_scores(scores, matrix)
        return scores

    def inverse_transform(self, scores: np.ndarray) -> np.ndarray:
        rows = scores @ self.components.astype(scores.dtype, copy=False)
        return rows if self.scale is None else np.multiply(rows, self.scale, out=rows)


def fit_truncated_svd(
    matrix: Matrix,
    n_components: RankSetting = 2,
    *,
    scale: bool = False,
    tol: float = 1e-4,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> SVDModel:
    """Run block Lanczos until every singular value has a relative error below `tol`."""
    return _fit_svd(matrix, n_components, scale, tol=tol, random_state=random_state, jobs=n_jobs)


def fit_randomized_svd(
    matrix: Matrix,
    n_components: RankSetting = 2,
    *,
    scale: bool = False,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> SVDModel:
    """Run a fixed number of block Krylov iterations, and estimate the remaining error."""
    return _fit_svd(
        matrix, n_components, scale, solver="randomized", random_state=random_state, jobs=n_jobs
    )


def _fit_svd(matrix: Matrix, n_components: RankSetting, scale: bool, **options: Any) -> SVDModel:
    check_choice("scale", scale, (True, False))
    check_finite(matrix)
    is_scaled = scale and matrix.shape[0] > 1
    divisors = compute_column_statistics(matrix).compute_scale() if is_scaled else None
    matrix = standardize_columns(matrix, None, divisors)
    result = decompose(matrix, n_components, **options)
    return SVDModel(
        n_features_in=matrix.shape[1],
        components=result.components,
        singular_values=result.singular_values,
        explained_variance_ratio=result.variance_ratios.astype(result.components.dtype),
        explained_variance=_compute_score_variances(
            matrix, result.components, result.singular_values
        ),
        residuals=result.residuals,
        error_estimate=result.max_error,
        scale=divisors,
    )


@np.errstate(over="ignore", invalid="ignore")
def _compute_score_variances(
    matrix: Matrix, components: np.ndarray, singular_values: np.ndarray
) -> np.ndarray:
    """Return σ²/n − (mean·v)², projecting the rows only where that difference would cancel."""
    row_count, column_count = matrix.shape
    if is_sparse(matrix):
        sums = np.bincount(matrix.indices, matrix.data, column_count).astype(matrix.dtype)
    else:
        sums = np.ones(row_count, matrix.dtype) @ matrix
    mean_squares = singular_values**2 / row_count
    variances = mean_squares - np.einsum("ij,j->i", components, sums / row_count) ** 2
    for index in np.flatnonzero(variances < mean_squares / 2):
        variances[index] = (matrix @ components[index]).var(dtype=np.float64)
    return variances
