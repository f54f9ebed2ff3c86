"""Kernel principal component analysis."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from inspect import signature
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
lazy from sklearn import decomposition
lazy from sklearn.kernel_ridge import KernelRidge
lazy from sklearn.metrics.pairwise import pairwise_kernels

from lsa.errors import InputError
from lsa.linalg.rank_selection import RankSetting, check_components
from lsa.reducers.estimators.base import ModelAttribute, Reducer
from lsa.reducers.estimators.inputs import convert_value_errors
from lsa.reducers.kernel_functions import Kernel
from lsa.reducers.kernel_pca import KernelPCAModel, build_kernel_model, solve_kernel_pca
from lsa.reducers.kernel_solvers import KernelEigenpairs, select_count
from lsa.reducers.validation import Matrix, check_finite, check_row_count, convert_to_dense

_SOLVER_PARAMETERS = list(signature(solve_kernel_pca).parameters)[1:]


class KernelPCA(Reducer):
    """PCA in the feature space of a kernel, for nonlinear structure.

    Args:
        n_components: A count, a fraction of the variance such as 0.95, "elbow", or None for all.
            Beyond 2,000 rows, a fraction gives at most 500 components.
        kernel: "rbf" is exp(−γ‖x − y‖²), "poly" (γx·y + coef0)^degree, "sigmoid"
            tanh(γx·y + coef0), "linear" x·y, and "cosine" the cosine of the angle between x and y.
            With "precomputed", X is the kernel matrix. A function receives two rows and
            `kernel_params`, and runs in `n_jobs` threads.
        gamma: γ; by default 1 / n_features, which suits standardized columns.
        scale: Standardize each column first.
        indicator_features: As for `PCA`.
        fit_inverse_transform: Learn `inverse_transform` by kernel ridge regression, with the
            penalty `alpha`.
        remove_zero_eig: If False, pad the output to `n_components` with columns of zeros.
        memory: The limit for the exact kernel matrix, in bytes or like "4GB". By default 2 GB,
            or the free memory if that is less.
        n_landmarks: The number of rows that Nyström's method samples beyond that limit.
        random_state: Seeds the landmarks and the solver's starting vectors.
        eigen_solver, tol, max_iter, iterated_power, copy_X: scikit-learn's parameters. Every choice
            gives the converged result, and X is always copied.

    Attributes:
        eigenvalues_: Of the centred kernel matrix, descending. Only positive ones are kept.
        eigenvectors_: The corresponding columns, with a row for each row of `X_fit_`.
        explained_variance_ratio_: Their fractions of the sum of all positive eigenvalues.
        spectrum_: The ratios of all computed components, kept or not.
        X_fit_: The rows that new rows are compared with: all, or the landmarks.
        approximate_: Whether Nyström's method was used.
    """

    accepts_sparse = True
    eigenvalues_ = ModelAttribute()
    eigenvectors_ = ModelAttribute()
    X_transformed_fit_ = ModelAttribute()
    explained_variance_ = ModelAttribute()
    explained_variance_ratio_ = ModelAttribute()
    spectrum_ = ModelAttribute()
    X_fit_ = ModelAttribute()
    intercept_ = ModelAttribute()
    gamma_ = ModelAttribute()
    approximate_ = ModelAttribute()
    n_samples_seen_ = ModelAttribute()
    mean_ = ModelAttribute()
    scale_ = ModelAttribute()

    def __init__(
        self,
        n_components: RankSetting | None = None,
        *,
        kernel: Any = "rbf",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1.0,
        scale: bool = False,
        indicator_features: Any = None,
        memory: int | str | None = None,
        n_landmarks: int = 2000,
        random_state: Any = 0,
        kernel_params: dict[str, Any] | None = None,
        fit_inverse_transform: bool = False,
        alpha: float = 1.0,
        remove_zero_eig: bool = True,
        n_jobs: int | None = None,
        eigen_solver: str = "auto",
        tol: float = 0,
        max_iter: int | None = None,
        iterated_power: int | str = "auto",
        copy_X: bool = True,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.scale = scale
        self.indicator_features = indicator_features
        self.memory = memory
        self.n_landmarks = n_landmarks
        self.random_state = random_state
        self.kernel_params = kernel_params
        self.fit_inverse_transform = fit_inverse_transform
        self.alpha = alpha
        self.remove_zero_eig = remove_zero_eig
        self.n_jobs = n_jobs
        self.eigen_solver = eigen_solver
        self.tol = tol
        self.max_iter = max_iter
        self.iterated_power = iterated_power
        self.copy_X = copy_X

    @property
    def dual_coef_(self) -> np.ndarray:
        # In scikit-learn this attribute exists only for the inverse transform.
        model = self.model_
        return model.dual_coef if model.inverse_coef is None else model.inverse_coef

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the scores of X, reusing the kernel matrix where possible."""

        def fit_and_score(matrix: Matrix) -> np.ndarray:
            self.model_, scores = self._solve_model(matrix)
            if scores is None or np.abs(scores).max() > np.finfo(matrix.dtype).max:
                return self.model_.transform(matrix)
            return scores.astype(matrix.dtype, copy=False)

        self.model_ = None
        return self.apply_to_matrix(fit_and_score, X, reset=True)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """Return approximate pre-images of scores X. Requires `fit_inverse_transform=True`."""
        model = self.model_
        if model.inverse_coef is None:
            raise NotFittedError("inverse_transform needs a fit with `fit_inverse_transform=True`.")
        kernel = self._evaluate_pairwise(
            model.gamma, self.convert_scores(X), model.X_transformed_fit
        )
        rows = kernel @ model.inverse_coef
        return rows if model.scale is None else rows * model.scale + model.mean

    def fit_model(self, matrix: Matrix, y: Any) -> KernelPCAModel:
        return self._solve_model(matrix)[0]

    def _solve_model(self, matrix: Matrix) -> tuple[KernelPCAModel, np.ndarray | None]:
        if self.fit_inverse_transform and self.kernel == "precomputed":
            raise InputError("Cannot fit_inverse_transform with a precomputed kernel.")
        if self.kernel == "precomputed" or callable(self.kernel):
            model, scores = self._solve_custom_kernel(matrix)
        else:
            parameters = {name: getattr(self, name) for name in _SOLVER_PARAMETERS}
            model, scores = solve_kernel_pca(matrix, **parameters)
        if not self.remove_zero_eig and isinstance(self.n_components, Integral):
            model, scores = (
                _pad_components(model, min(int(self.n_components), matrix.shape[0])),
                None,
            )
        return (self._fit_inverse(model) if self.fit_inverse_transform else model), scores

    def _solve_custom_kernel(self, matrix: Matrix) -> tuple[KernelPCAModel, np.ndarray | None]:
        """Solve a precomputed or callable kernel with scikit-learn."""
        if self.scale:
            raise InputError("`scale=True` needs a built-in `kernel`; standardize X beforehand.")
        check_row_count(matrix)
        check_finite(matrix)
        gamma = self.gamma or 1 / matrix.shape[1]
        evaluate = partial(clone(self)._evaluate_pairwise, gamma)
        n_components = None if self.n_components is None else check_components(self.n_components)
        with convert_value_errors():
            result = _solve_precomputed(convert_to_dense(evaluate(matrix, None)), n_components)
        model, scores = build_kernel_model(
            result,
            Kernel("precomputed", gamma, self.degree, self.coef0),
            n_components,
            n_features_in=matrix.shape[1],
            X_fit=matrix.copy() if callable(self.kernel) else np.empty((0, matrix.shape[1])),
            approximate=False,
            n_samples_seen=matrix.shape[0],
        )
        if callable(self.kernel):
            state = {field.name: getattr(model, field.name) for field in fields(model)}
            model = _CallableKernelModel(**state, evaluate=evaluate)
        return model, scores

    def _fit_inverse(self, model: KernelPCAModel) -> KernelPCAModel:
        scores = model.eigenvectors * np.sqrt(model.eigenvalues)
        kernel = self._evaluate_pairwise(model.gamma, scores, None)
        with convert_value_errors():
            ridge = KernelRidge(self.alpha, kernel="precomputed")
            ridge.fit(kernel, convert_to_dense(model.X_fit))
        return replace(model, X_transformed_fit=scores, inverse_coef=ridge.dual_coef_)

    def _evaluate_pairwise(self, gamma: float, left: Matrix, right: Matrix | None) -> np.ndarray:
        built_in = {"gamma": gamma, "degree": self.degree, "coef0": self.coef0}
        parameters = (self.kernel_params or {}) if callable(self.kernel) else built_in
        return pairwise_kernels(
            left, right, self.kernel, filter_params=True, n_jobs=self.n_jobs, **parameters
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


@dataclass(frozen=True, kw_only=True, eq=False)
class _CallableKernelModel(KernelPCAModel):
    evaluate: Callable[[Matrix, Matrix], np.ndarray]

    def evaluate_kernel(self, rows: Matrix) -> np.ndarray:
        return self.evaluate(rows, self.X_fit)

    def to_state(self) -> dict[str, Any]:
        raise InputError('A callable `kernel` cannot be saved; use `kernel="precomputed"`.')


def _solve_precomputed(kernel: np.ndarray, n_components: RankSetting | None) -> KernelEigenpairs:
    kernel = kernel.astype(np.float64, copy=False)
    requested = n_components if isinstance(n_components, int) else None
    solver = decomposition.KernelPCA(
        requested, kernel="precomputed", remove_zero_eig=True, random_state=0
    ).fit(kernel)
    values, means = solver.eigenvalues_, kernel.mean(axis=0)
    total = max(np.trace(kernel) - means.sum(), values.sum())
    count = select_count(values, total, n_components)
    coefficients = solver.eigenvectors_[:, :count] / np.sqrt(values[:count])
    coefficients -= coefficients.mean(axis=0)
    return KernelEigenpairs(values, total, coefficients, -means @ coefficients)


def _pad_components(model: KernelPCAModel, count: int) -> KernelPCAModel:
    """Append components of zero variance, up to a total of `count`."""
    padding = (0, count - model.n_components)
    names = ("intercept", "eigenvalues", "explained_variance_ratio")
    padded: dict[str, Any] = {name: np.pad(getattr(model, name), padding) for name in names}
    return replace(model, dual_coef=np.pad(model.dual_coef, ((0, 0), padding)), **padded)
