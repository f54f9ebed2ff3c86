"""TruncatedSVD, RandomizedSVD and PCA."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy from sklearn import decomposition
lazy from sklearn.decomposition._pca import _infer_dimension

from lsa.errors import InputError
from lsa.linalg.rank_selection import RankSetting, check_components
from lsa.reducers.estimators.base import IncrementalReducer, LinearReducer, ModelAttribute
from lsa.reducers.moments import Moments
from lsa.reducers.pca import PCAModel, compute_pca_moments, fit_pca, update_pca_moments
from lsa.reducers.svd import SVDModel, fit_randomized_svd, fit_truncated_svd
from lsa.reducers.validation import Matrix, check_finite, convert_to_dense

_DEFAULT_TOLERANCE = 1e-4
_MIN_TOLERANCE = 1e-10  # Stands in for scikit-learn's `tol=0`, which means machine precision.
_MAX_DENSIFIED_ELEMENTS = 1_000_000


class TruncatedSVD(LinearReducer):
    """The leading singular vectors of a dense or sparse matrix, which is not centred.

    Args:
        n_components: A count, a fraction of the squared Frobenius norm, or "elbow". Components
            with a singular value of zero are dropped.
        scale: Divide each column by its standard deviation first.
        tol: The largest relative error of a singular value; 0 means 1e-10. By default 1e-4, or 0
            if `algorithm` is "arpack".
        algorithm, n_iter, n_oversamples, power_iteration_normalizer: scikit-learn's solver
            parameters. Every choice runs block Lanczos to convergence.

    Attributes:
        components_: The right singular vectors, shape (k, n_features).
        singular_values_: Descending.
        explained_variance_: The variance of each output column, with n degrees of freedom.
        explained_variance_ratio_: σ² divided by the squared Frobenius norm.
        residuals_: max(‖Av − σu‖, ‖Aᵀu − σv‖) / σ.
    """

    accepts_sparse = True
    singular_values_ = ModelAttribute()
    explained_variance_ = ModelAttribute()
    residuals_ = ModelAttribute()
    error_estimate_ = ModelAttribute()
    scale_ = ModelAttribute()

    def __init__(
        self,
        n_components: RankSetting = 2,
        *,
        scale: bool = False,
        tol: float | None = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
        algorithm: str = "auto",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.algorithm = algorithm
        self.n_iter = n_iter
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer

    def fit_model(self, matrix: Matrix, y: Any) -> SVDModel:
        return fit_truncated_svd(
            matrix,
            self.n_components,
            scale=self.scale,
            tol=_resolve_tolerance(self.tol, self.algorithm),
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )


class RandomizedSVD(TruncatedSVD):
    """`TruncatedSVD` with a small, fixed number of passes over the matrix.

    The leading components are exact and the last are approximate. `error_estimate_` estimates the
    largest relative error of a singular value. A request for more accuracy (a positive `tol`,
    `algorithm="arpack"`, `n_iter` above 5 or `n_oversamples` above 10) runs to convergence.
    """

    def fit_model(self, matrix: Matrix, y: Any) -> SVDModel:
        if self.tol or self.algorithm == "arpack" or self.n_iter > 5 or self.n_oversamples > 10:
            return super().fit_model(matrix, y)
        return fit_randomized_svd(
            matrix,
            self.n_components,
            scale=self.scale,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )


class PCA(IncrementalReducer):
    """Project rows on the directions of greatest variance. Sparse input stays sparse.

    Args:
        n_components: A count, a fraction of the variance such as 0.95, "elbow", "mle" for
            Minka's estimate, or None for all. Components with zero variance are dropped.
        scale: Divide each column by its standard deviation first.
        indicator_features: Indices of 0/1 columns that encode categories. With `scale`, each is
            divided by the square root of its frequency, as in factor analysis of mixed data.
        whiten: Give each output column a variance of 1.
        tol, random_state: As for `TruncatedSVD`, whose solver handles sparse and very large input.
        svd_solver, iterated_power, n_oversamples, power_iteration_normalizer, copy: scikit-learn's
            parameters. Every choice gives the converged result, and X is never modified.

    Attributes:
        components_: Orthonormal rows, shape (k, n_features), over the scaled columns if `scale`.
        loadings_: Components times their standard deviations, shape (n_features, k). With `scale`,
            these are the correlations between columns and scores.
        explained_variance_: The variance of each component, with n − 1 degrees of freedom.
        explained_variance_ratio_: Its fraction of the total.
        noise_variance_: The mean variance of the omitted components.
        spectrum_: The ratios of all computed components, kept or not.
        mean_, var_, scale_: Of each column; `scale_` is None unless `scale`.
    """

    accepts_sparse = True
    explained_variance_ = ModelAttribute()
    singular_values_ = ModelAttribute()
    loadings_ = ModelAttribute()
    noise_variance_ = ModelAttribute()
    scale_ = ModelAttribute()

    def __init__(
        self,
        n_components: RankSetting | None = None,
        *,
        scale: bool = False,
        indicator_features: Any = None,
        whiten: bool = False,
        tol: float | None = None,
        random_state: Any = 0,
        svd_solver: str = "auto",
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        copy: bool = True,
    ) -> None:
        self.n_components = n_components
        self.scale = scale
        self.indicator_features = indicator_features
        self.whiten = whiten
        self.tol = tol
        self.random_state = random_state
        self.svd_solver = svd_solver
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.copy = copy

    @property
    def n_samples_(self) -> int:
        return self.n_samples_seen_

    def reconstruction_error(self, X: Any) -> np.ndarray:
        """Return each row's squared distance from its reconstruction, in the units of X."""
        return self.apply_to_matrix(self.model_.compute_reconstruction_error, X)

    def get_covariance(self) -> np.ndarray:
        """Return the covariance matrix of the probabilistic PCA model, in the units of X."""
        reference, scale = self._build_probabilistic_model()
        return reference.get_covariance() * np.outer(scale, scale)

    def get_precision(self) -> np.ndarray:
        """Return the inverse of `get_covariance()`."""
        reference, scale = self._build_probabilistic_model()
        return reference.get_precision() / np.outer(scale, scale)

    def score_samples(self, X: Any) -> np.ndarray:
        """Return each row's log-likelihood under the probabilistic PCA model."""
        reference, scale = self._build_probabilistic_model()

        def score_rows(matrix: Matrix) -> np.ndarray:
            check_finite(matrix)
            return reference.score_samples((convert_to_dense(matrix) - self.mean_) / scale)

        return self.apply_to_matrix(score_rows, X) - np.log(scale).sum()

    def score(self, X: Any, y: Any = None) -> float:
        """Return the mean of `score_samples(X)`."""
        return float(self.score_samples(X).mean())

    def compute_moments(self, matrix: Matrix, y: Any) -> Moments | None:
        if self.n_components == "mle":
            _check_mle_shape(*matrix.shape)
        is_precise = _resolve_tolerance(self.tol, self.svd_solver) <= _MIN_TOLERANCE
        if is_precise and np.prod(matrix.shape) <= _MAX_DENSIFIED_ELEMENTS:
            matrix = convert_to_dense(matrix)  # LAPACK gives the vectors to machine precision.
        requested = None if self._needs_full_spectrum else self.n_components
        return compute_pca_moments(matrix, requested, self.scale, self.indicator_features)

    def update_moments(self, moments: Moments | None, chunk: Matrix, y: Any) -> Moments:
        if self.n_components is not None and not self._needs_full_spectrum:
            check_components(self.n_components)
        return update_pca_moments(moments, chunk)

    def solve_model(self, data: Matrix | Moments) -> PCAModel:
        model = fit_pca(
            data,
            None if self._needs_full_spectrum else self.n_components,
            scale=self.scale,
            indicator_features=self.indicator_features,
            whiten=self.whiten,
            tol=_resolve_tolerance(self.tol, self.svd_solver),
            random_state=self.random_state,
        )
        if not self._needs_full_spectrum:
            return model
        count = _estimate_dimension(model) if self.n_components == "mle" else 0
        names = ("components", "explained_variance", "explained_variance_ratio")
        return replace(model, **{name: getattr(model, name)[:count] for name in names})

    @property
    def _needs_full_spectrum(self) -> bool:
        """Whether `n_components` is one of the two values that `fit_pca` does not resolve."""
        return self.n_components in ("mle", 0) and not isinstance(self.n_components, bool)

    def _build_probabilistic_model(self) -> tuple[Any, np.ndarray]:
        """Return scikit-learn's PCA with this fit over standardized columns, and their scale."""
        model, reference = self.model_, decomposition.PCA(whiten=self.model_.whiten)
        reference.components_, reference.n_components_ = model.components, model.n_components
        reference.explained_variance_ = model.explained_variance
        reference.noise_variance_ = model.noise_variance
        reference.mean_ = np.zeros(model.n_features_in)
        return reference, np.ones(model.n_features_in) if model.scale is None else model.scale


def _resolve_tolerance(tol: float | None, solver: str) -> float:
    if tol is None:
        return _DEFAULT_TOLERANCE if solver in ("auto", "randomized") else _MIN_TOLERANCE
    return float(tol) or _MIN_TOLERANCE


def _check_mle_shape(row_count: int, column_count: int) -> None:
    if row_count < column_count:
        raise InputError("n_components='mle' is only supported if n_samples >= n_features.")


def _estimate_dimension(model: PCAModel) -> int:
    """Return Minka's estimate of the dimension, given a model with every nonzero component."""
    _check_mle_shape(model.n_samples_seen, model.n_features_in)
    variances = np.zeros(model.n_features_in)
    variances[: model.n_components] = model.explained_variance
    return int(_infer_dimension(variances, model.n_samples_seen))
