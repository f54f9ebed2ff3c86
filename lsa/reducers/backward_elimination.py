"""Backward elimination: drop the least significant column of an OLS fit, and repeat."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import stdtr

from lsa.errors import InputError
from lsa.reducers.column_statistics import ColumnStatistics, get_relative_zero, sum_column_squares
from lsa.reducers.model import SelectorModel, warn_if_empty
from lsa.reducers.moments import Moments, compute_moments, compute_triangular_root
from lsa.reducers.validation import check_row_count, encode_labels, validate_target
from lsa.runtime.blas import limit_blas_for_small_fit
from lsa.validation import check_choice, check_number

# Refactorize when a diagonal entry of (XᵀX)⁻¹ falls to this fraction of its factorized value.
_REFACTORIZATION_RATIO = 1e-8


class Step(NamedTuple):
    column: int  # The index of the dropped column.
    pvalue: float  # Before removal; 1 if the column is constant or collinear with earlier ones.
    adjusted_r2: float  # After removal.


@dataclass(frozen=True, kw_only=True, eq=False)
class BackwardEliminationModel(SelectorModel):
    history: list[Step]
    pvalues: np.ndarray  # In the final fit, or at removal.
    coef: np.ndarray  # 0 for a dropped column.
    intercept: float

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return super().from_state({**state, "history": [Step(*row) for row in state["history"]]})


def fit_backward_elimination(
    matrix: np.ndarray, target: np.ndarray, alpha: float = 0.05, *, fit_intercept: bool = True
) -> BackwardEliminationModel:
    """Drop columns until every p-value is at most `alpha`. Two labels are encoded as 0 and 1."""
    check_number("alpha", alpha, 0, 1)
    check_choice("fit_intercept", fit_intercept, (True, False))
    check_row_count(matrix)
    row_count, column_count = matrix.shape
    moments = compute_moments(matrix, target=_encode_target(validate_target(target, row_count)))
    with limit_blas_for_small_fit(row_count, column_count):
        regression, redundant_columns = _fit_full_regression(moments, fit_intercept)
        history = [Step(column, 1.0, regression.adjusted_r2) for column in redundant_columns]
        while len(regression.columns):
            position, pvalue = regression.find_least_significant()
            if pvalue <= alpha:
                break
            column = int(regression.columns[position])
            regression.remove_column(position)
            history.append(Step(column, pvalue, regression.adjusted_r2))
    dropped = np.array([step.column for step in history], np.int64)
    pvalues, coef = np.ones(column_count), np.zeros(column_count)
    pvalues[dropped] = [step.pvalue for step in history]
    pvalues[regression.columns] = regression.compute_pvalues()
    coef[regression.columns] = regression.coefficients
    model = BackwardEliminationModel(
        n_features_in=column_count,
        dropped=dropped,
        history=history,
        pvalues=pvalues,
        coef=coef,
        intercept=float(moments.mean[-1] - moments.mean[:-1] @ coef) if fit_intercept else 0.0,
    )
    return warn_if_empty(model)


class DowndatedLeastSquares:
    """OLS of the last column of `root` on `columns`. Removing one of p columns costs O(p²).

    Args:
        root: A square root of the scatter matrix of the features and the target.
        columns: Indices of linearly independent features.
        degrees_of_freedom: The row count, minus 1 if `root` is centred.
        min_variance: The variance of the target's rounding error.
    """

    _inverse_root: np.ndarray  # Times its transpose, this is (XᵀX)⁻¹.
    _projection: np.ndarray  # Qᵀy for the orthonormal basis Q = X @ _inverse_root.
    _residual_squares: float
    _variances: np.ndarray  # The diagonal of (XᵀX)⁻¹.
    _factorized_variances: np.ndarray  # `_variances` at the last factorization.

    def __init__(
        self, root: np.ndarray, columns: np.ndarray, degrees_of_freedom: int, min_variance: float
    ) -> None:
        self.columns = columns
        self._root, self._total_df, self._min_variance = root, degrees_of_freedom, min_variance
        self._total_squares = float(root[:, -1] @ root[:, -1])
        self._factorize_root()

    @property
    def coefficients(self) -> np.ndarray:
        return self._inverse_root @ self._projection

    @property
    def adjusted_r2(self) -> float:
        residual_variance = self._residual_squares / self._residual_df
        return float(1 - residual_variance * self._total_df / self._total_squares)

    def compute_pvalues(self) -> np.ndarray:
        return 2 * stdtr(self._residual_df, -self._compute_t_statistics())

    def find_least_significant(self) -> tuple[int, float]:
        """Return the position in `columns` of the largest p-value, and that p-value."""
        statistics = self._compute_t_statistics()
        position = int(statistics.argmin())
        return position, float(2 * stdtr(self._residual_df, -statistics[position]))

    def remove_column(self, position: int) -> None:
        """Downdate by a Householder reflection that maps the column to the last basis vector."""
        reflector = self._inverse_root[position] / np.sqrt(self._variances[position])
        reflector[-1] += np.copysign(1, reflector[-1])
        reflector /= np.sqrt(abs(reflector[-1]))
        projection = self._projection - (reflector @ self._projection) * reflector
        self._projection = projection[:-1]
        self._residual_squares += projection[-1] ** 2
        remaining = np.arange(len(self.columns)) != position
        self.columns = self.columns[remaining]
        self._factorized_variances = self._factorized_variances[remaining]
        inverse_root = self._inverse_root[remaining, :-1]
        inverse_root -= np.outer((self._inverse_root @ reflector)[remaining], reflector[:-1])
        self._inverse_root, self._variances = inverse_root, sum_column_squares(inverse_root.T)
        if np.any(self._variances < _REFACTORIZATION_RATIO * self._factorized_variances):
            self._factorize_root()

    @property
    def _residual_df(self) -> int:
        return self._total_df - len(self.columns)

    def _compute_t_statistics(self) -> np.ndarray:
        # In an exact fit, the lower bound keeps rounding error from appearing significant.
        variance = max(self._residual_squares / self._residual_df, self._min_variance)
        return np.abs(self.coefficients) / np.sqrt(self._variances * variance)

    def _factorize_root(self) -> None:
        triangle = compute_triangular_root(self._root[:, [*self.columns, -1]])
        self._inverse_root = np.linalg.inv(triangle[:-1, :-1])
        self._projection, self._residual_squares = triangle[:-1, -1], float(triangle[-1, -1] ** 2)
        self._variances = self._factorized_variances = sum_column_squares(self._inverse_root.T)


def _fit_full_regression(
    moments: Moments, fit_intercept: bool
) -> tuple[DowndatedLeastSquares, list[int]]:
    """Return the fit on all independent columns, and the other columns with constants first."""
    row_count = moments.row_count
    is_varying = moments.compute_column_statistics().is_varying
    # The target is float64 whatever the dtype of the features.
    target = replace(moments, epsilon=float(np.finfo(np.float64).eps)).compute_column_statistics()
    if not target.is_varying[-1]:
        raise InputError("The target is constant, so no column can predict it.")
    root = moments.root * np.append(is_varying[:-1], True)
    if not fit_intercept:
        root = np.vstack([np.sqrt(row_count) * moments.mean, root])
    statistics = ColumnStatistics.from_sums_of_squares(
        sum_column_squares(root), moments.mean, row_count, moments.epsilon
    )
    nonzero = np.flatnonzero(statistics.is_varying[:-1])
    degrees_of_freedom = row_count - bool(fit_intercept)
    independent = nonzero[
        _find_independent_columns(root[:, nonzero], statistics.noise[nonzero], degrees_of_freedom)
    ]
    if len(independent) >= degrees_of_freedom:
        raise InputError(
            f"Only {row_count} rows for {len(nonzero)} columns: least squares fits them exactly "
            "and has no p-values. Add rows, or select by correlation or importance first."
        )
    redundant = np.setdiff1d(np.arange(root.shape[1] - 1), independent).tolist()
    redundant.sort(key=lambda column: bool(is_varying[column]))
    noise = max(target.noise[-1], get_relative_zero(moments.epsilon) * target.norms[-1])
    regression = DowndatedLeastSquares(root, independent, degrees_of_freedom, noise**2 / row_count)
    return regression, redundant


def _find_independent_columns(root: np.ndarray, noise: np.ndarray, max_count: int) -> np.ndarray:
    """Return the columns whose Gram-Schmidt residual exceeds the propagated `noise`."""
    max_count = min(max_count, *root.shape)
    basis, basis_noise = np.zeros((max_count, len(root))), np.zeros((max_count, max_count))
    independent: list[int] = []
    for column in range(root.shape[1]):
        count = len(independent)
        if count == max_count:
            break
        residual, coefficients = root[:, column], np.zeros(count)
        for _ in range(2):  # Classical Gram-Schmidt needs one reorthogonalization.
            overlap = basis[:count] @ residual
            residual, coefficients = residual - overlap @ basis[:count], coefficients + overlap
        # The contribution of each original column's noise to the residual.
        residual_noise = np.append(-coefficients @ basis_noise[:count, :count], noise[column])
        norm = np.sqrt(residual @ residual)
        if norm**2 > residual_noise @ residual_noise:
            basis[count], basis_noise[count, : count + 1] = residual / norm, residual_noise / norm
            independent.append(column)
    return np.array(independent, np.int64)


def _encode_target(target: np.ndarray) -> np.ndarray:
    if target.dtype.kind in "biuf":
        return target.astype(np.float64, copy=False)
    classes, class_indices = encode_labels(target)
    if len(classes) > 2:
        raise InputError(
            f"The target has {len(classes)} labels, but least squares needs numbers or two "
            "labels; select by importance instead."
        )
    return class_indices.astype(np.float64)
