"""Lookup of reducers by name. A module is imported only when one of its reducers is used."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from lsa.reducers.model import Model
from lsa.reducers.moments import Moments
from lsa.reducers.validation import Matrix


class _Entry(NamedTuple):
    module: str  # In lsa.reducers; defines the next two, and `update_function`.
    model_class: str
    fit_function: str
    estimator_module: str  # In lsa.reducers.estimators.
    requires_target: bool = False
    update_function: str = ""  # Accumulates moments, if the reducer can be fitted in chunks.

    def import_symbol(self, name: str) -> Any:
        return getattr(import_module(f"lsa.reducers.{self.module}"), name)


_ENTRIES = {
    "TruncatedSVD": _Entry("svd", "SVDModel", "fit_truncated_svd", "linear"),
    "RandomizedSVD": _Entry("svd", "SVDModel", "fit_randomized_svd", "linear"),
    "PCA": _Entry("pca", "PCAModel", "fit_pca", "linear", False, "update_pca_moments"),
    "KernelPCA": _Entry("kernel_pca", "KernelPCAModel", "fit_kernel_pca", "kernel"),
    "LDA": _Entry("lda", "LDAModel", "fit_lda", "discriminant", True, "update_lda_moments"),
    "CorrelationFilter": _Entry(
        "correlation_filter", "CorrelationFilterModel", "fit_correlation_filter", "selectors"
    ),
    "BackwardElimination": _Entry(
        "backward_elimination",
        "BackwardEliminationModel",
        "fit_backward_elimination",
        "selectors",
        True,
    ),
    "ImportanceSelector": _Entry(
        "importance", "ImportanceModel", "fit_importance", "selectors", True
    ),
}


@dataclass(frozen=True)
class FittedReducer:
    """Everything that a saved reducer holds, without scikit-learn.

    Attributes:
        name: The estimator's class name.
        parameters: Its constructor arguments; omitted ones have their defaults.
        output: The container chosen with `set_output`.
        moments: The state from which `partial_fit` continues.
    """

    name: str
    parameters: dict[str, Any]
    model: Any
    feature_names: list[str] | None = None
    output: str | None = None
    moments: Moments | None = None


class _EstimatorClasses(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        entry = _ENTRIES["LDA" if name == "LinearDiscriminantAnalysis" else name]
        return getattr(import_module(f"lsa.reducers.estimators.{entry.estimator_module}"), name)

    def __contains__(self, name: object) -> bool:
        return name in _ENTRIES

    def __iter__(self) -> Iterator[str]:
        return iter(_ENTRIES)

    def __len__(self) -> int:
        return len(_ENTRIES)


REDUCERS = _EstimatorClasses()  # Name -> estimator class. Reading a value imports scikit-learn.


def get_model_class(name: str) -> type[Model]:
    entry = _ENTRIES[name]
    return entry.import_symbol(entry.model_class)


def fit_reducer(
    name: str, matrix: Matrix, target: np.ndarray | None = None, **parameters: Any
) -> FittedReducer:
    """Fit the reducer called `name`. An unsupervised one ignores `target`."""
    entry = _ENTRIES[name]
    data = (matrix, target) if entry.requires_target else (matrix,)
    model = entry.import_symbol(entry.fit_function)(*data, **parameters)
    return FittedReducer(name, parameters, model)


def fit_reducer_in_chunks(
    name: str, chunks: Iterable[tuple[Matrix, np.ndarray | None]], **parameters: Any
) -> FittedReducer:
    """Fit "PCA" or "LDA" to (matrix, target) chunks. No chunk is referenced after its turn."""
    entry, moments = _ENTRIES[name], None
    update_moments = entry.import_symbol(entry.update_function)
    for chunk in chunks:
        moments = update_moments(moments, *chunk[: 1 + entry.requires_target])
    return fit_reducer(name, moments, **parameters)
