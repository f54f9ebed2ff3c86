"""Conversion of array-likes and data frames to the arrays that the fit functions accept."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from lsa.errors import InputError
from lsa.reducers.validation import Matrix, is_sparse
from lsa.validation import check_choice, check_count, check_number

_FLOAT_DTYPES = (np.float64, np.float32)

_SOLVER_CHOICES = {
    "algorithm": ("auto", "arpack", "randomized"),
    "svd_solver": ("auto", "full", "covariance_eigh", "arpack", "randomized"),
    "eigen_solver": ("auto", "dense", "arpack", "randomized"),
    "solver": ("svd", "lsqr", "eigen"),
    "power_iteration_normalizer": ("auto", "QR", "LU", "none"),
}
_SOLVER_COUNTS = ("n_iter", "n_oversamples", "iterated_power", "max_iter")


def check_solver_parameters(estimator: Any) -> None:
    """Validate those of scikit-learn's solver parameters that `estimator` has."""
    for name, choices in _SOLVER_CHOICES.items():
        check_choice(name, getattr(estimator, name, choices[0]), choices)
    for name in _SOLVER_COUNTS:
        if (value := getattr(estimator, name, None)) not in (None, "auto"):
            check_count(name, value, 0)
    if (tol := getattr(estimator, "tol", None)) is not None:
        check_number("tol", tol, 0)


@contextmanager
def convert_value_errors() -> Iterator[None]:
    """Re-raise scikit-learn's ValueError as InputError."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error


def convert_matrix(
    X: Any, estimator: object, *, accept_sparse: bool, min_columns: int = 1
) -> Matrix:
    """Return X as a float array or CSR matrix, copied only if necessary. NaN is not rejected."""
    if _is_float_frame(X):
        X = np.asarray(X)  # `check_array` on a frame takes longer than a small fit.
    is_native = type(X) is np.ndarray or (accept_sparse and is_sparse(X) and X.format == "csr")
    is_float_matrix = is_native and X.ndim == 2 and X.dtype in _FLOAT_DTYPES
    if is_float_matrix and X.shape[0] >= 1 and X.shape[1] >= min_columns:
        return X
    if getattr(X, "ndim", 2) == 1:
        raise InputError(
            f"X is a vector of {X.shape[0]} values, not a matrix. Reshape your data with "
            "reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row."
        )
    try:
        matrix = check_array(
            X,
            accept_sparse="csr" if accept_sparse else False,
            dtype=list(_FLOAT_DTYPES),
            ensure_all_finite=False,
            ensure_min_features=min_columns,
            estimator=type(estimator).__name__,
            input_name="X",
        )
    except (ValueError, TypeError) as error:
        _check_numeric_columns(X)
        if isinstance(error, TypeError):  # scikit-learn's estimator checks expect this type.
            raise
        raise InputError(str(error)) from error
    return np.where(X.mask, np.nan, matrix) if np.ma.is_masked(X) else matrix


def convert_target(y: Any, estimator: object) -> np.ndarray:
    if y is None:
        name = type(estimator).__name__
        raise InputError(f"{name} requires y to be passed, but the target y is None.")
    if type(y) is np.ndarray and y.ndim == 1:
        return y
    with convert_value_errors():
        return column_or_1d(y, warn=True)


def check_features(estimator: Any, X: Any, column_count: int, *, reset: bool) -> None:
    """Set `n_features_in_` and `feature_names_in_` if `reset`, else require X to match them."""
    if type(X) is np.ndarray and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = column_count
        if estimator.n_features_in_ == column_count:
            return
    with convert_value_errors():
        validate_data(estimator, X, "no_validation", reset=reset, skip_check_array=True)


def _is_float_frame(X: Any) -> bool:
    if not (hasattr(X, "columns") and hasattr(X, "dtypes")):
        return False
    # pandas dtypes have `kind`, which excludes its nullable Float64 here; polars dtypes do not.
    return all(
        dtype in _FLOAT_DTYPES if hasattr(dtype, "kind") else str(dtype) in ("Float32", "Float64")
        for dtype in set(X.dtypes)
    )


def _check_numeric_columns(X: Any) -> None:
    """Raise InputError that names a data frame's first non-numeric column, if it has one."""
    for name in getattr(X, "columns", ()):
        values = np.asarray(X[name])
        with suppress(ValueError, TypeError):
            if values.dtype.kind in "biufOUS":
                values.astype(np.float64)
                continue
        raise InputError(f'Column "{name}" does not hold numbers; encode it or drop it.')
