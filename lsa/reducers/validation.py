"""Validation of the matrices and targets that the fit functions receive."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from numbers import Real
from typing import Any

import numpy as np

from lsa.errors import InputError

type Matrix = Any  # A two-dimensional float32 or float64 numpy array or scipy CSR matrix.

_MAX_MAGNITUDE = 1e140  # Sums of squares of larger values, or of their reciprocals, lose range.


class NonFiniteError(InputError):
    """A matrix contains NaN or infinity."""


def is_sparse(matrix: object) -> bool:
    """Return whether `matrix` is a scipy sparse matrix, without importing scipy."""
    return "scipy.sparse" in sys.modules and import_module("scipy.sparse").issparse(matrix)


def convert_to_dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if is_sparse(matrix) else matrix


def check_row_count(matrix: Matrix) -> None:
    """Require the two rows that a variance needs."""
    if matrix.shape[0] < 2:
        raise InputError(f"X has {matrix.shape[0]} sample(s), but a fit needs at least 2 rows.")


def check_column_indices(name: str, indices: np.ndarray, column_count: int) -> None:
    is_integer = indices.ndim == 1 and indices.dtype.kind in "iu"
    if not is_integer or indices.min() < 0 or indices.max() >= column_count:
        raise InputError(f"`{name}` must be a list of column indices below {column_count}.")


def check_finite(matrix: Matrix, feature_names: Sequence[str] | None = None) -> None:
    """Raise NonFiniteError with the row and column of the first NaN or infinity."""
    values = matrix.data if is_sparse(matrix) else matrix
    if values.flags.forc:  # A dot product is the fastest scan, but overflow is a false positive.
        flat = values.ravel("K")
        if np.isfinite(np.vdot(flat, flat)):
            return
    if np.isfinite(values).all():
        return
    if is_sparse(matrix):
        entries = matrix.tocoo()
        first = np.argmin(np.isfinite(entries.data))
        row, column, value = entries.row[first], entries.col[first], entries.data[first]
    else:
        row, column = np.unravel_index(np.argmin(np.isfinite(matrix)), matrix.shape)
        value = matrix[row, column]
    label = column if feature_names is None else f'"{feature_names[column]}"'
    raise NonFiniteError(
        f"X has {'NaN' if np.isnan(value) else 'infinity'} in row {row}, column {label} "
        "(counting from 0); impute it or drop the row."
    ) from None


def check_sums_of_squares(matrix: Matrix, means: np.ndarray, sums_of_squares: np.ndarray) -> None:
    """Detect NaN, infinity, overflow and underflow from the columns' sums of squares."""
    in_range = sums_of_squares.max() < _MAX_MAGNITUDE**2  # False for NaN.
    if in_range and sums_of_squares.min() < _MAX_MAGNITUDE**-2:
        magnitudes = np.abs(np.atleast_2d(means)).max(axis=0)
        is_tiny = (magnitudes > 0) & (magnitudes < 1 / _MAX_MAGNITUDE)
        in_range = not np.any(is_tiny & (sums_of_squares < _MAX_MAGNITUDE**-2))
    if not in_range:
        check_finite(matrix)
        raise InputError(
            "Some values are too large or too small to square (beyond about 1e±140); rescale them."
        )


def validate_target(target: np.ndarray, row_count: int) -> np.ndarray:
    """Return a target vector that has one value for each row, with boxed numbers unboxed."""
    if len(target) != row_count:
        raise InputError(
            f"X has {row_count} rows but y has {len(target)}; give one value for each row."
        )
    if target.dtype.kind == "O" and len(target) and isinstance(target[0], Real):
        with suppress(TypeError):  # Unary plus fails on a non-number, and the labels stay objects.
            target = np.array([+value for value in target])
    if (row := _find_missing_value(target)) is not None:
        raise InputError(
            f"y is missing, NaN or infinity in row {row} (counting from 0); "
            "impute it or drop the row."
        )
    return target


def encode_labels(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct labels, and the index of each row's label among them."""
    if target.dtype.kind != "O":
        classes = np.unique(target)
        return classes, np.searchsorted(classes, target)
    try:
        index_by_label = {label: index for index, label in enumerate(sorted(set(target)))}
    except TypeError as error:
        raise InputError("y mixes labels of different types; convert them all to str.") from error
    class_indices = np.fromiter(map(index_by_label.__getitem__, target), np.int64, len(target))
    return np.fromiter(index_by_label, object, len(index_by_label)), class_indices


def _find_missing_value(target: np.ndarray) -> int | None:
    if target.dtype.kind in "fmM":
        is_finite = np.isfinite(target)
        return None if is_finite.all() else int(is_finite.argmin())
    if target.dtype.kind == "O" and any(map(_is_missing, set(target))):
        return next(row for row, value in enumerate(target) if _is_missing(value))
    return None


def _is_missing(value: object) -> bool:
    equals_itself = value == value  # False for NaN; pandas.NA for pandas.NA.
    return value is None or not (isinstance(equals_itself, bool | np.bool_) and equals_itself)
