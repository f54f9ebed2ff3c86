"""CorrelationFilter, BackwardElimination and ImportanceSelector."""

from typing import Any

import numpy as np
from sklearn.feature_selection import SelectorMixin

from lsa.linalg.rank_selection import RankSetting
from lsa.reducers.backward_elimination import BackwardEliminationModel, fit_backward_elimination
from lsa.reducers.correlation_filter import CorrelationFilterModel, fit_correlation_filter
from lsa.reducers.estimators.base import ModelAttribute, Reducer
from lsa.reducers.estimators.inputs import convert_target, convert_value_errors
from lsa.reducers.importance import ImportanceModel, fit_importance
from lsa.reducers.validation import Matrix


class Selector(SelectorMixin, Reducer):
    """A reducer that returns a subset of the columns. `dropped_` lists the others, worst first."""

    dropped_ = ModelAttribute()
    ranking_ = ModelAttribute()

    def transform(self, X: Any) -> Any:
        """Return the selected columns of X, unchanged and in their original order."""
        model = self.model_
        if type(X) is np.ndarray and X.dtype in (np.float32, np.float64) and X.flags.c_contiguous:
            return self.apply_to_matrix(model.transform, X)
        with convert_value_errors():
            return super().transform(X)

    def _get_support_mask(self) -> np.ndarray:
        return self.model_.support


class CorrelationFilter(Selector):
    """Keep a column unless it is constant, or too correlated with a column kept before it.

    Columns are scanned from left to right, so put the preferred ones first.

    Args:
        threshold: The largest absolute correlation between two kept columns. At 1, only exact
            copies are dropped, in any units.

    Attributes:
        duplicates_: Maps the index of each column dropped as a duplicate to that of the most
            correlated kept column. Constant columns are not listed.
        duplicate_correlations_: Maps the same indices to that correlation.
        correlations_: Pearson's r for all pairs, 0 for a constant column. None beyond 5,000
            columns, where the matrix is computed by block.
    """

    duplicates_ = ModelAttribute()
    duplicate_correlations_ = ModelAttribute()
    correlations_ = ModelAttribute()

    def __init__(self, threshold: float = 0.9) -> None:
        self.threshold = threshold

    def fit_model(self, matrix: Matrix, y: Any) -> CorrelationFilterModel:
        return fit_correlation_filter(matrix, self.threshold)


class BackwardElimination(Selector):
    """Fit y by ordinary least squares, drop the column with the highest p-value, and repeat.

    y holds numbers, or two labels, which are encoded as 0 and 1.

    Args:
        alpha: The significance level: the highest p-value that a kept column may have.
        fit_intercept: Fit a constant term, which is never dropped.

    Attributes:
        history_: A `Step` for each dropped column, in order.
        pvalues_: Each column's p-value in the final fit, or when it was dropped.
        coef_, intercept_: The final fit; a dropped column's coefficient is 0.
    """

    requires_target = True
    history_ = ModelAttribute()
    pvalues_ = ModelAttribute()
    coef_ = ModelAttribute()
    intercept_ = ModelAttribute()

    def __init__(self, alpha: float = 0.05, *, fit_intercept: bool = True) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept

    def fit_model(self, matrix: Matrix, y: Any) -> BackwardEliminationModel:
        target = convert_target(y, self)
        return fit_backward_elimination(
            matrix, target, self.alpha, fit_intercept=self.fit_intercept
        )


class ImportanceSelector(Selector):
    """Fit a model to the standardized columns, and keep the most important.

    Args:
        n_components: A count, a fraction of the total importance such as 0.95, or "elbow".
            If None, `threshold` decides.
        estimator: A scikit-learn model with `feature_importances_` or `coef_`. By default a random
            forest, which classifies unless y is numeric with fractions or over 20 values.
        threshold: The minimum importance to keep: a fraction of the total, "mean" or "median".
        groups: A label for each column, such as the category that an indicator encodes. A group
            counts as one column with the summed importance, and is kept or dropped whole.
        random_state: Seeds the default forest.

    Attributes:
        importances_: Each column's fraction of the total; 0 for a constant column.
        estimator_: The fitted model. It is not saved.
    """

    accepts_sparse = requires_target = True
    importances_ = ModelAttribute()
    estimator_ = ModelAttribute()

    def __init__(
        self,
        n_components: RankSetting | None = None,
        *,
        estimator: Any = None,
        threshold: float | str = "mean",
        groups: Any = None,
        random_state: Any = 0,
    ) -> None:
        self.n_components = n_components
        self.estimator = estimator
        self.threshold = threshold
        self.groups = groups
        self.random_state = random_state

    def fit_model(self, matrix: Matrix, y: Any) -> ImportanceModel:
        return fit_importance(matrix, convert_target(y, self), **self.get_params(deep=False))
