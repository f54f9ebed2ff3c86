"""Linear discriminant analysis."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
lazy from sklearn import discriminant_analysis

from lsa.errors import InputError
from lsa.linalg.rank_selection import RankSetting, normalize_signs
from lsa.reducers.estimators.base import IncrementalReducer, ModelAttribute
from lsa.reducers.estimators.inputs import convert_target, convert_value_errors
from lsa.reducers.lda import LDAModel, check_lda_parameters, fit_lda, update_lda_moments
from lsa.reducers.moments import Moments
from lsa.reducers.registry import FittedReducer
from lsa.reducers.scatter_factors import ScatterFactors
from lsa.reducers.validation import Matrix, check_row_count, encode_labels

_DEFAULT_TOLERANCE = 1e-4


class LDA(ClassifierMixin, IncrementalReducer):
    """Project rows on the directions that best separate their classes, and classify them.

    Args:
        n_components: A count, a fraction of the separation such as 0.95, "elbow", or None for
            all. There are at most n_classes − 1.
        shrinkage: From 0 to 1, how far to shrink the within-class correlations toward zero;
            "auto" estimates it. It helps when there are few rows for the columns.
        priors: The class probabilities, in the order of `classes_`. By default, the frequencies.
        store_covariance: Store `covariance_`, as the solvers "lsqr" and "eigen" always do.
        solver, tol, covariance_estimator: scikit-learn's parameters. scikit-learn itself does the
            fit, with its own kind of shrinkage, if `solver` is "lsqr" or "eigen" and `shrinkage`
            or `priors` is given, or if `tol` or `covariance_estimator` is given.

    Attributes:
        components_: Shape (k, n_features), scaled to a pooled within-class variance of 1.
        scalings_: `components_.T`.
        explained_variance_ratio_: Each component's fraction of the between-class variance.
        spectrum_: The ratios of all components, kept or not.
        patterns_: Shape (k, n_features): the regression of the columns on the scores.
        classes_, priors_, means_: The sorted labels, their frequencies and their means.
        coef_, intercept_: Of `decision_function`, with one row if there are two classes.
        shrinkage_: The shrinkage used.
    """

    requires_target = True
    patterns_ = ModelAttribute()
    priors_ = ModelAttribute()
    means_ = ModelAttribute()
    shrinkage_ = ModelAttribute()

    def __init__(
        self,
        n_components: RankSetting | None = None,
        *,
        shrinkage: float | str | None = None,
        priors: Any = None,
        store_covariance: bool = False,
        solver: str = "svd",
        tol: float = _DEFAULT_TOLERANCE,
        covariance_estimator: Any = None,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.priors = priors
        self.store_covariance = store_covariance
        self.solver = solver
        self.tol = tol
        self.covariance_estimator = covariance_estimator

    @property
    def classes_(self) -> np.ndarray:
        source: Any = self.moments or self.model_
        return source.classes

    @property
    def scalings_(self) -> np.ndarray:
        return self.components_.T

    @property
    def xbar_(self) -> np.ndarray:
        return self.mean_

    @property
    def covariance_(self) -> np.ndarray:
        if self.model_.covariance is None:
            raise AttributeError("covariance_ needs a fit with `store_covariance=True`.")
        return self.model_.covariance

    @property
    def coef_(self) -> np.ndarray:
        return _reduce_binary(self.model_.decision_map[0])

    @property
    def intercept_(self) -> np.ndarray:
        return _reduce_binary(self.model_.decision_map[1]) - self.coef_ @ self.mean_

    def decision_function(self, X: Any) -> np.ndarray:
        """Return a score for each row and class; for two classes, the log odds of the second."""
        values = self.apply_to_matrix(self.model_.compute_decision_values, X)
        return values[:, 1] - values[:, 0] if values.shape[1] == 2 else values

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's most probable class, whatever `n_components` is."""
        return self.apply_to_matrix(self.model_.predict, X)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return posterior probabilities, shape (n_rows, n_classes)."""
        return self.apply_to_matrix(self.model_.predict_proba, X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the logarithm of `predict_proba(X)`, without underflow."""
        return self.apply_to_matrix(self.model_.predict_log_proba, X)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """Add a chunk of rows, which may bring new classes; `classes` is therefore unused."""
        if self._uses_scikit_learn:
            raise InputError(
                'partial_fit needs `solver="svd"` with default `tol` and `covariance_estimator`.'
            )
        return super().partial_fit(X, y)

    def fit_model(self, matrix: Matrix, y: Any) -> LDAModel:
        if self._uses_scikit_learn:
            return self._fit_with_scikit_learn(matrix, convert_target(y, self))
        model: Any = super().fit_model(matrix, y)
        if self.priors is None or model.covariance is None or model.shrinkage:
            return model
        # scikit-learn weights each class's covariance by its prior, which pooled moments cannot.
        labels = encode_labels(convert_target(y, self))[1]
        weights = (model.priors / np.bincount(labels))[labels]
        deviations = matrix - model.means[labels]
        return replace(model, covariance=(deviations.T * weights) @ deviations)

    def update_moments(self, moments: Moments | None, chunk: Matrix, y: Any) -> Moments:
        check_lda_parameters(self.n_components, self.shrinkage)
        return update_lda_moments(moments, chunk, convert_target(y, self))

    def solve_model(self, data: Moments) -> LDAModel:
        weighted = self._apply_priors(data)
        model = fit_lda(weighted, n_components=self.n_components, shrinkage=self.shrinkage)
        if not self.store_covariance and self.solver == "svd":
            return model
        scatter = data.root.T @ data.root
        shrunk = (1 - model.shrinkage) * scatter + model.shrinkage * np.diag(scatter.diagonal())
        return replace(model, covariance=shrunk / data.row_count)

    @property
    def _uses_scikit_learn(self) -> bool:
        if self.covariance_estimator is not None:
            return True
        if self.solver == "svd":
            return self.tol != _DEFAULT_TOLERANCE and self.shrinkage is None
        return bool(self.shrinkage) or self.priors is not None

    def _apply_priors(self, moments: Moments) -> Moments:
        """Return `moments` with class counts in proportion to `priors`."""
        if self.priors is None:
            return moments
        with convert_value_errors():
            priors = np.asarray(self.priors, np.float64)
        if priors.shape != moments.counts.shape:
            raise InputError(
                f"`priors` needs a value for each of the {len(moments.counts)} classes."
            )
        if not (np.all(priors >= 0) and 0 < priors.sum() < np.inf):
            raise InputError("The priors must be non-negative, and not all zero.")
        if abs(priors.sum() - 1) > 1e-5:
            warnings.warn(f"`priors` sum to {priors.sum():g}; normalizing them.", stacklevel=2)
        return replace(moments, counts=priors / priors.sum() * moments.row_count)

    def _fit_with_scikit_learn(self, matrix: Matrix, target: np.ndarray) -> LDAModel:
        """Return our model with scikit-learn's decision rule, covariance and directions."""
        check_row_count(matrix)
        moments = self._apply_priors(update_lda_moments(None, matrix, target))
        shrinkage = self.shrinkage or (None if self.covariance_estimator is None else "auto")
        model = fit_lda(moments, n_components=self.n_components, shrinkage=shrinkage)
        parameters = self.get_params(deep=False) | {"n_components": None, "priors": model.priors}
        reference = discriminant_analysis.LinearDiscriminantAnalysis(**parameters)
        with convert_value_errors():
            reference.fit(matrix, encode_labels(target)[1])
        coef, intercept = reference.coef_, reference.intercept_ + reference.coef_ @ model.mean
        if len(model.classes) == 2:
            coef, intercept = np.pad(coef, ((1, 0), (0, 0))), np.pad(intercept, (1, 0))
        covariance = getattr(reference, "covariance_", None)
        model = replace(model, class_coef=coef, class_intercept=intercept, covariance=covariance)
        if self.solver == "lsqr":  # It finds no directions, so ours remain.
            return model
        components = normalize_signs(reference.scalings_.T[: model.n_components].astype(float))
        factors = ScatterFactors.from_moments(moments, unit_within_scatter=False)
        weighted = components / np.where(factors.weights > 0, factors.weights, 1)
        return replace(
            model,
            components=components,
            patterns=factors.compute_patterns(weighted),
            explained_variance_ratio=reference.explained_variance_ratio_[: len(components)],
            spectrum=reference.explained_variance_ratio_,
        )


class LinearDiscriminantAnalysis(LDA):
    """`LDA` under scikit-learn's name, which also names its pipeline step and output columns."""

    @classmethod
    def load(cls, path: Any) -> Self:
        return cls.from_fitted(LDA.load(path).to_fitted())

    def to_fitted(self) -> FittedReducer:
        return replace(super().to_fitted(), name="LDA")


def _reduce_binary(values: np.ndarray) -> np.ndarray:
    """Return per-class values, or for two classes the single difference of the second and first."""
    return np.diff(values, axis=0) if len(values) == 2 else values
