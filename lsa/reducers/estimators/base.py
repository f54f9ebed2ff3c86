"""Base classes that expose a frozen model through scikit-learn's transformer interface."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from lsa.errors import InputError, StorageError
from lsa.reducers import saving
from lsa.reducers.estimators.inputs import check_features, check_solver_parameters, convert_matrix
from lsa.reducers.moments import Moments
from lsa.reducers.registry import REDUCERS, FittedReducer
from lsa.reducers.validation import Matrix, NonFiniteError, check_finite, check_row_count


class ModelAttribute:
    """Exposes `estimator.model_.name` as `estimator.name_`. Assignment replaces the model."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._field = name.removesuffix("_")

    def __get__(self, estimator: Reducer | None, owner: type) -> Any:
        return self if estimator is None else getattr(estimator.model_, self._field)

    def __set__(self, estimator: Reducer, value: Any) -> None:
        estimator.model_ = replace(estimator.model_, **{self._field: value})


class Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A scikit-learn transformer to fewer columns, with `save` and `load`."""

    accepts_sparse: ClassVar[bool] = False
    requires_target: ClassVar[bool] = False
    n_components_ = ModelAttribute()
    _model: Any = None

    @property
    def model_(self) -> Any:
        """The frozen result of the fit, which does not depend on scikit-learn."""
        if self._model is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return self._model

    @model_.setter
    def model_(self, model: Any) -> None:
        self._model = model

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to an array or data frame, and to the target y if the reducer is supervised."""
        self._model = None  # A failed fit must not leave the previous model in use.
        self._model = self.apply_to_matrix(lambda matrix: self.fit_model(matrix, y), X, reset=True)
        return self

    def transform(self, X: Any) -> Any:
        """Return the scores, shape (n_rows, n_components_), in the precision of X."""
        return self.apply_to_matrix(self.model_.transform, X)

    def save(self, path: str | os.PathLike[str], extra: Mapping[str, Any] | None = None) -> None:
        """Write one pickle-free file. `saving.load_with_extra` returns the JSON data in `extra`."""
        fitted, name = self.to_fitted(), type(self).__name__
        if REDUCERS.get(name) is not type(self):
            raise InputError(
                f"This {name} cannot be saved, since only lsa's own reducers can be "
                f"loaded again: {', '.join(REDUCERS)}."
            )
        saving.write_model(path, fitted, extra)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a reducer of this class from a file that `save` wrote."""
        reducer = saving.load(path)
        if not isinstance(reducer, cls):
            name = type(reducer).__name__
            raise StorageError(f"{path} holds a {name}, not a {cls.__name__}; use {name}.load.")
        return reducer

    # The remaining methods serve subclasses and the saving code.

    def fit_model(self, matrix: Matrix, y: Any) -> Any:
        raise NotImplementedError

    def apply_to_matrix[R](
        self, function: Callable[[Matrix], R], X: Any, *, reset: bool = False
    ) -> R:
        # `reset` records the columns of X; otherwise they must match those of the fit.
        if reset:
            check_solver_parameters(self)
        matrix = convert_matrix(X, self, accept_sparse=self.accepts_sparse)
        check_features(self, X, matrix.shape[1], reset=reset)
        try:
            return function(matrix)
        except NonFiniteError:
            check_finite(matrix, getattr(self, "feature_names_in_", None))  # Adds the column name.
            raise

    def convert_scores(self, X: Any) -> np.ndarray:
        scores = convert_matrix(X, self, accept_sparse=False, min_columns=0)
        if scores.shape[1] != self.n_components_:
            raise InputError(
                f"X has {scores.shape[1]} columns, but {type(self).__name__} has "
                f"{self.n_components_} components; pass the output of transform."
            )
        check_finite(scores)
        return scores

    def to_fitted(self) -> FittedReducer:
        names = getattr(self, "feature_names_in_", None)
        return FittedReducer(
            type(self).__name__,
            self.get_params(deep=False),
            self.model_,
            None if names is None else list(names),
            getattr(self, "_sklearn_output_config", {}).get("transform"),
        )

    @classmethod
    def from_fitted(cls, fitted: FittedReducer) -> Self:
        estimator = cls(**fitted.parameters).set_output(transform=fitted.output)
        estimator.model_, estimator.n_features_in_ = fitted.model, fitted.model.n_features_in
        if fitted.feature_names is not None:
            estimator.feature_names_in_ = np.array(fitted.feature_names, dtype=object)
        return estimator

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.accepts_sparse
        tags.target_tags.required = self.requires_target
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class LinearReducer(Reducer):
    """A reducer whose scores are an affine function of the input."""

    components_ = ModelAttribute()
    explained_variance_ratio_ = ModelAttribute()

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return the least-squares reconstruction of scores X, shape (n_rows, n_features)."""
        return self.model_.inverse_transform(self.convert_scores(X))


class IncrementalReducer(LinearReducer):
    """A reducer fitted from moments. `partial_fit` accumulates them, and the first use solves.

    A chunk may therefore be a single row or class, and many chunks cost one decomposition.
    """

    mean_ = ModelAttribute()
    var_ = ModelAttribute()
    spectrum_ = ModelAttribute()
    _moments: Moments | None = None
    _is_incremental = False  # Moments can contain the centred rows, so `fit` does not save them.

    @property
    def model_(self) -> Any:
        if self._model is None and self._is_incremental:
            self._model = self.solve_model(self._moments)
        return super().model_

    @model_.setter
    def model_(self, model: Any) -> None:
        self._model = model

    @property
    def moments(self) -> Moments | None:
        return self._moments

    @property
    def n_samples_seen_(self) -> int:
        return self._moments.row_count if self._moments else self.model_.n_samples_seen

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a chunk of rows. The result equals that of one `fit` on all the chunks."""
        previous = self._moments
        if previous is None and self._model is not None:
            raise InputError(
                f"This {type(self).__name__} has no stored moments to update; "
                "start a new one, and give it every chunk through partial_fit."
            )
        self._moments = self.apply_to_matrix(
            lambda matrix: self.update_moments(previous, matrix, y), X, reset=previous is None
        )
        self._model, self._is_incremental = None, True
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to an array or data frame, discarding any earlier chunks."""
        self._moments, self._is_incremental = None, False
        return super().fit(X, y)

    def fit_model(self, matrix: Matrix, y: Any) -> Any:
        moments = self.compute_moments(matrix, y)
        model, self._moments = self.solve_model(moments or matrix), moments
        return model

    def compute_moments(self, matrix: Matrix, y: Any) -> Moments | None:
        check_row_count(matrix)
        return self.update_moments(None, matrix, y)

    def update_moments(self, moments: Moments | None, chunk: Matrix, y: Any) -> Moments:
        raise NotImplementedError

    def solve_model(self, data: Matrix | Moments) -> Any:
        raise NotImplementedError

    def to_fitted(self) -> FittedReducer:
        return replace(super().to_fitted(), moments=self._moments if self._is_incremental else None)

    @classmethod
    def from_fitted(cls, fitted: FittedReducer) -> Self:
        estimator = super().from_fitted(fitted)
        estimator._moments, estimator._is_incremental = fitted.moments, fitted.moments is not None
        return estimator

    def __sklearn_is_fitted__(self) -> bool:
        return self._is_incremental or super().__sklearn_is_fitted__()
