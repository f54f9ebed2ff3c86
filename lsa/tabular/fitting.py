"""Fit a reducer to a prepared table: incrementally if the reducer allows, otherwise in memory."""

import logging
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import fields, replace
from itertools import chain
from statistics import median
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits
lazy from scipy.sparse import vstack

from lsa.errors import InputError
from lsa.progress import track_stage
from lsa.reducers.registry import FittedReducer, fit_reducer, fit_reducer_in_chunks
from lsa.runtime.threads import resolve_job_count
from lsa.tabular.column_profile import CellClass
from lsa.tabular.diagnostics import count_parallel_components
from lsa.tabular.methods import MAX_KERNEL_BYTES, METHODS, get_chunk_row_count
from lsa.tabular.preprocessing import PreparedTable
from lsa.tabular.schema import Role

logger = logging.getLogger(__name__)

_Batches = Iterator[tuple[Any, np.ndarray]]

_DEFAULT_VARIANCE_RATIO = 0.95
_MAX_CLASSES, _MAX_NUMERIC_CLASSES = 1000, 20
_MIN_ROWS_PER_FEATURE = 5  # With fewer, LDA shrinks its covariance estimate by default.
_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS = 20_000, 2_000_000
# The fields of a model that have an entry per component, and the axis of those entries.
_COMPONENT_AXES = {"components": 0, "patterns": 0, "dual_coef": 1, "intercept": 0, "residuals": 0}
_COMPONENT_AXES |= {"singular_values": 0, "eigenvalues": 0}
_COMPONENT_AXES |= {"explained_variance": 0, "explained_variance_ratio": 0}


class RowSample:
    """Collects a seeded sample of the training rows, in bounded memory."""

    def __init__(self) -> None:
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []

    def collect_rows(self, batches: _Batches, row_count: int) -> _Batches:
        """Yield `batches` unchanged, and keep a sample of their `row_count` rows."""
        random = np.random.default_rng(0)
        for X, y in batches:
            max_rows = min(_MAX_SAMPLE_ROWS, max(_MAX_SAMPLE_CELLS // X.shape[1], 2000))
            is_sampled = random.random(len(X)) * row_count < max_rows
            self._parts.append((X[is_sampled], y[is_sampled]))
            yield X, y

    def get_rows(self) -> tuple[np.ndarray, np.ndarray]:
        matrices, targets = zip(*self._parts, strict=True)
        return np.concatenate(matrices), np.concatenate(targets)


def fit_components(
    data: PreparedTable,
    method: str,
    n_components: int | float | str | None,
    parameters: dict[str, Any],
    sample: RowSample,
    quiet: bool = False,
) -> FittedReducer:
    """Fit a reduction method with the defaults for tables. LDA's rows are added to `sample`.

    If `quiet`, an integer `n_components` may exceed the rank without a notice.
    """
    schema, parameters = data.schema, dict(parameters)
    scale = parameters.pop("scale", method in ("pca", "kpca"))
    if method != "lda":  # LDA is invariant to scaling.
        parameters["scale"] = scale
    elif "shrinkage" not in parameters and _has_few_rows(data):
        parameters["shrinkage"] = "auto"
    if method in ("pca", "kpca") and scale and schema.indicator_features:
        parameters["indicator_features"] = schema.indicator_features
    if method == "kpca":
        parameters["memory"] = MAX_KERNEL_BYTES

    def fit_count(count: int | float | str | None) -> FittedReducer:
        settings = parameters | {"n_components": count}
        return fit_table(data, method, settings, sample if method == "lda" else None)

    if n_components == "parallel":
        if data.is_sparse:
            raise InputError('`n_components="parallel"` supports at most 500 category levels.')
        fitted = fit_count(None)
        return _truncate_components(fitted, _run_parallel_analysis(fitted.model, data))
    if quiet and isinstance(n_components, int) and not data.is_sparse:
        return _truncate_components(fit_count(None), n_components)
    if n_components is not None:
        return fit_count(n_components)
    max_count = len(schema.used_columns)
    if (method == "kpca" or data.is_sparse) and max_count < data.row_count - 1:
        fitted = fit_count(max_count)  # Reaching the ratio could take thousands of components.
        ratios = np.cumsum(fitted.model.explained_variance_ratio)
        return _truncate_components(fitted, 1 + int(np.sum(ratios < _DEFAULT_VARIANCE_RATIO)))
    return _truncate_components(fit_count(_DEFAULT_VARIANCE_RATIO), max_count)


def fit_table(
    data: PreparedTable,
    method_name: str,
    parameters: dict[str, Any],
    sample: RowSample | None = None,
) -> FittedReducer:
    """Fit the reducer of a method to the complete rows."""
    method, budget, target = METHODS[method_name], data.reader.budget, data.schema.target
    if method.is_supervised:
        _check_target(data, method_name)
    if method_name in ("svd", "randomized"):
        parameters = parameters | {"n_jobs": budget.jobs}
    feature_count, chunk_size = len(data.schema.features), data.row_count
    if method.is_incremental:
        chunk_size = min(get_chunk_row_count(feature_count), chunk_size)

    def decode_labels(y: np.ndarray) -> np.ndarray:
        levels = target.levels if method.is_supervised and target else ()
        return np.array(levels, object)[y.astype(int)] if levels else y

    is_sparse = data.is_sparse and method.accepts_sparse
    batches = data.read_training_rows(
        "Fitting", with_target=method.is_supervised, dense=not is_sparse
    )
    if sample is not None:
        batches = sample.collect_rows(batches, data.row_count)
    is_limited = budget.max_jobs < resolve_job_count()
    with threadpool_limits(budget.max_jobs) if is_limited else nullcontext():
        chunks = (
            _stack_sparse(batches)
            if is_sparse
            else _rechunk_rows(batches, chunk_size, feature_count)
        )
        X, y, is_last = first_chunk = next(chunks)
        if is_last:
            with track_stage("Fitting"):
                return fit_reducer(method.reducer, X, decode_labels(y), **parameters)
        labeled_chunks = ((X, decode_labels(y)) for X, y, _ in chain([first_chunk], chunks))
        return fit_reducer_in_chunks(method.reducer, labeled_chunks, **parameters)


def _has_few_rows(data: PreparedTable) -> bool:
    schema = data.schema
    rank = len(schema.features) - sum(c.role is Role.category for c in schema.used_columns)
    if data.row_count < 10 * _MIN_ROWS_PER_FEATURE * rank:
        data.count_missing()
    return rank > 1 and data.row_count - data.incomplete_count < _MIN_ROWS_PER_FEATURE * rank


def _run_parallel_analysis(model: Any, data: PreparedTable) -> int:
    variances = model.var / (1 if model.scale is None else model.scale**2)
    # The indicators of a category with m levels span m - 1 dimensions, which share its variance.
    widths = [len(column.features) for column in data.schema.used_columns]
    null_variances = []
    for group in np.split(variances, np.cumsum(widths)[:-1]):
        rank = max(int(np.count_nonzero(group)) - 1, 1)
        null_variances += [group.sum() / rank] * rank
    count = count_parallel_components(
        model.explained_variance, np.array([v for v in null_variances if v]), model.n_samples_seen
    )
    if not count:
        logger.warning("Parallel analysis found no component stronger than chance; kept the first.")
    return max(count, 1)


def _truncate_components(fitted: FittedReducer, count: int) -> FittedReducer:
    model = fitted.model
    if count >= model.n_components:
        return fitted
    arrays = {
        field.name: getattr(model, field.name).take(range(count), _COMPONENT_AXES[field.name])
        for field in fields(model)
        if field.name in _COMPONENT_AXES and getattr(model, field.name) is not None
    }
    parameters = fitted.parameters | {"n_components": count}
    return replace(fitted, model=replace(model, **arrays), parameters=parameters)


def _check_target(data: PreparedTable, method_name: str) -> None:
    """Reject a target that the method cannot use, and report one that it may misinterpret."""
    target = data.schema.target
    assert target is not None
    values, name = data.profile.values[target.name], target.name
    class_count = len(target.levels or values.levels)
    has_fractions = not target.levels and data.profile.count_cells(name, CellClass.fractional)
    if method_name == "backward" and len(target.levels) > 2:
        raise InputError(
            f'Column "{name}" has {class_count} labels, but least squares needs numbers or two '
            'labels; use `method="importance"`.'
        )
    if method_name == "backward" and not has_fractions and 2 < class_count <= _MAX_NUMERIC_CLASSES:
        logger.warning(
            'The %d integers in "%s" are fitted as a quantity. If they are class codes, the '
            'result depends on their numbering; use `method="importance"`.',
            class_count,
            name,
        )
    if method_name != "lda":
        return
    is_continuous = not target.levels and class_count > _MAX_NUMERIC_CLASSES
    has_small_classes = is_continuous and median(values.levels.values()) < 5
    if (
        values.overflowed
        or class_count > _MAX_CLASSES
        or (is_continuous and has_fractions)
        or has_small_classes
    ):
        raise InputError(
            f'Column "{name}" has too many distinct values to be classes, which LDA needs. If it '
            'is continuous, bin the values or use `method="pca"`.'
        )
    if is_continuous:
        logger.warning(
            'Each of the %d values of "%s" is treated as a class. If the column is continuous, '
            'bin the values or use `method="pca"`.',
            class_count,
            name,
        )


def _stack_sparse(batches: _Batches) -> Iterator[tuple[Any, np.ndarray, bool]]:
    matrices, targets = zip(*batches, strict=True)
    yield vstack(matrices, format="csr"), np.concatenate(targets), True


def _rechunk_rows(
    batches: _Batches, chunk_size: int, feature_count: int
) -> Iterator[tuple[np.ndarray, np.ndarray, bool]]:
    """Yield (X, y, is_last) of `chunk_size` rows, so that sums are independent of batch boundaries.

    The buffers are reused for the next chunk.
    """
    X, y, filled = np.empty((chunk_size, feature_count), order="F"), np.zeros(chunk_size), 0
    for rows, targets in batches:
        while len(rows):
            if filled == chunk_size:
                yield X, y, False
                filled = 0
            count = min(len(rows), chunk_size - filled)
            X[filled : filled + count] = rows[:count]
            if len(targets):
                y[filled : filled + count] = targets[:count]
            rows, targets, filled = rows[count:], targets[count:], filled + count
    yield X[:filled], y[:filled], True
