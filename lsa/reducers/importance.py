"""Feature selection by the importances of a supervised model.

The model comes from scikit-learn, which is imported to fit but not to transform.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from sklearn.base import clone
lazy from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from lsa.errors import InputError
from lsa.linalg.rank_selection import RankSetting, check_components, select_rank
from lsa.reducers.column_statistics import (
    RELATIVE_ZERO,
    compute_column_statistics,
    standardize_columns,
)
from lsa.reducers.model import SelectorModel, warn_if_empty
from lsa.reducers.row_blocks import fill_rows
from lsa.reducers.validation import (
    Matrix,
    check_row_count,
    encode_labels,
    is_sparse,
    validate_target,
)
from lsa.runtime.blas import get_allowed_threads
from lsa.validation import check_number
lazy from lsa.linalg.sparse_matmul import center_dense_columns

log = logging.getLogger(__name__)

_MAX_NUMERIC_CLASSES = 20  # A numeric target with more distinct values is regressed on.
_MAX_CLASSES = 1000
_MAX_ROWS_PER_TREE = 10_000
_MIN_PARALLEL_ELEMENTS = 10_000


@dataclass(frozen=True, kw_only=True, eq=False)
class ImportanceModel(SelectorModel):
    importances: np.ndarray  # Sums to 1; 0 for a constant column.
    estimator: Any = None  # The fitted scikit-learn model. It is saved as None.


def fit_importance(
    matrix: Matrix,
    target: np.ndarray,
    n_components: RankSetting | None = None,
    *,
    estimator: Any = None,
    threshold: float | str = "mean",
    groups: Sequence[int] | None = None,
    random_state: Any = 0,
) -> ImportanceModel:
    """Keep the `n_components` most important columns or, if None, those that reach `threshold`.

    `groups` gives each column a group label. A group then counts as one column, with the sum of
    its members' importances, and is kept or dropped whole.
    """
    n_components = None if n_components is None else check_components(n_components)
    if threshold not in ("mean", "median"):
        check_number("threshold", threshold, 0, 1)
    check_row_count(matrix)
    row_count, column_count = matrix.shape
    target = validate_target(target, row_count)
    if groups is not None and np.shape(groups) != (column_count,):
        raise InputError(f"`groups` must have one label for each of the {column_count} columns.")
    features, varying = _standardize_features(matrix, np.float32 if estimator is None else float)
    if estimator is None:
        estimator, target = _create_forest(features.size, target, random_state)
    else:
        estimator = _clone_estimator(estimator)
    try:
        estimator.fit(features, target)
    except ValueError as error:
        raise InputError(str(error)) from error
    importances = np.zeros(column_count)
    importances[varying] = _extract_importances(estimator)
    group_of = np.arange(column_count) if groups is None else encode_labels(np.asarray(groups))[1]
    totals, candidates = np.bincount(group_of, importances), np.unique(group_of[varying])
    ranked = candidates[np.argsort(-totals[candidates], kind="stable")]
    count = _select_count(totals[ranked], n_components, threshold)
    removal_order = np.full(len(totals), -1)  # Constant groups are removed first.
    removal_order[ranked[::-1]] = np.arange(len(ranked))
    columns = np.argsort(removal_order[group_of], kind="stable")
    model = ImportanceModel(
        n_features_in=column_count,
        dropped=columns[~np.isin(group_of[columns], ranked[:count])],
        importances=importances,
        estimator=estimator,
    )
    return warn_if_empty(model)


def _standardize_features(matrix: Matrix, dtype: type) -> tuple[Matrix, np.ndarray]:
    """Return the standardized non-constant columns, and their indices.

    Trees work in float32, where a large offset would erase a column's variation, and linear
    coefficients are comparable only on a common scale.
    """
    statistics = compute_column_statistics(matrix)
    varying = np.flatnonzero(statistics.is_varying)
    if len(varying) == 0:
        raise InputError("No column varies, so none can be more important than another.")
    mean, scale = statistics.mean[varying], statistics.compute_scale()[varying]
    if is_sparse(matrix):  # Only a column that is mostly nonzero can have a large offset.
        centered = center_dense_columns(matrix[:, varying], mean)[0]
        scaled = standardize_columns(centered, None, scale).astype(dtype).tocsc()
        scaled.indices, scaled.indptr = scaled.indices.astype("i4"), scaled.indptr.astype("i4")
        return scaled, varying
    features: np.ndarray = np.empty((len(matrix), len(varying)), dtype, order="F")
    fill_rows(features, lambda block: (matrix[block, varying] - mean) / scale, len(varying))
    return features, varying


def _clone_estimator(estimator: Any) -> Any:
    if not hasattr(estimator, "get_params") or isinstance(estimator, type):
        raise InputError(
            f"`estimator` cannot be {estimator!r}; give a scikit-learn model, "
            "such as ExtraTreesClassifier()."
        )
    return clone(estimator)


def _create_forest(
    element_count: int, target: np.ndarray, random_state: Any
) -> tuple[Any, np.ndarray]:
    """Return a random forest regressor or classifier, and the target encoded for it."""
    classes, class_indices = encode_labels(target)
    if len(classes) < 2:
        raise InputError("The target has only one class or value, so no column can predict it.")
    row_count = len(target)
    parameters = {
        # Small leaves fit noise, which biases impurity importance toward high-cardinality columns.
        "min_samples_leaf": int(np.clip(row_count // 500, 1, 20)),
        "max_samples": _MAX_ROWS_PER_TREE if row_count > _MAX_ROWS_PER_TREE else None,
        "n_jobs": get_allowed_threads() if element_count >= _MIN_PARALLEL_ELEMENTS else 1,
        "random_state": random_state,
    }
    if classes.dtype.kind in "iuf" and (len(classes) > _MAX_NUMERIC_CLASSES or np.any(classes % 1)):
        centered = target - target.mean(dtype=np.float64)
        return RandomForestRegressor(max_features=0.5, **parameters), centered / centered.std()
    if len(classes) > _MAX_CLASSES:
        raise InputError(
            f"The target has {len(classes):,} distinct labels, and the forest accepts at most "
            f"{_MAX_CLASSES:,}; is it an identifier, or numbers stored as text?"
        )
    return RandomForestClassifier(**parameters), class_indices


def _extract_importances(estimator: Any) -> np.ndarray:
    """Return `feature_importances_` or the absolute `coef_`, normalized to a sum of 1."""
    name, importances = type(estimator).__name__, getattr(estimator, "feature_importances_", None)
    if importances is None and hasattr(estimator, "coef_"):
        importances = np.abs(np.atleast_2d(estimator.coef_)).sum(axis=0)
    if importances is None:
        raise InputError(
            f"{name} has neither feature_importances_ nor coef_; "
            "give a tree ensemble or a linear model as `estimator`."
        )
    if not importances.sum() > 0:
        raise InputError(f"{name} gives every column an importance of 0, so none can be selected.")
    return importances / importances.sum(dtype=np.float64)


def _select_count(
    importances: np.ndarray, n_components: RankSetting | None, threshold: float | str
) -> int:
    """Return how many of the descending `importances` to keep."""
    if n_components is None:
        averages: dict[Any, Any] = {"mean": importances.mean(), "median": np.median(importances)}
        min_importance = averages.get(threshold, threshold)
        return int(np.count_nonzero(importances >= min_importance - RELATIVE_ZERO))
    count = select_rank(importances, 1.0, n_components)
    if isinstance(n_components, int) and count < n_components:
        log.warning("Kept %d columns, not %d: the others are constant.", count, n_components)
    return count
