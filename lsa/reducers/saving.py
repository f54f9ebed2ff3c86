"""The versioned, pickle-free file of a fitted reducer. docs/reducers.md specifies the format."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from lsa.errors import StorageError
from lsa.reducers.moments import Moments
from lsa.reducers.registry import REDUCERS, FittedReducer, get_model_class
from lsa.storage.archive import read_archive, write_archive

KIND = "model"
VERSION = 2

# Key in the file -> field of Moments.
_MOMENT_FIELDS = {
    "stream_counts": "counts",
    "stream_means": "means",
    "stream_root": "root",
    "stream_precision": "epsilon",
}


def load(path: str | os.PathLike[str]) -> Any:
    """Return the estimator that `Reducer.save` or a table result's `save` wrote to `path`."""
    return load_with_extra(path)[0]


def load_with_extra(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Any]]:
    """Return the estimator at `path`, and the `extra` that was saved with it."""
    fitted, extra = read_model(path)
    with _report_damage(path):
        return build_estimator(fitted), extra


def build_estimator(fitted: FittedReducer) -> Any:
    """Wrap `fitted` in its estimator class, which imports scikit-learn."""
    return REDUCERS[fitted.name].from_fitted(fitted)


def write_model(
    path: str | os.PathLike[str], fitted: FittedReducer, extra: Mapping[str, Any] | None = None
) -> None:
    """Replace `path` atomically. `extra` is the caller's JSON data, stored with the reducer."""
    state = {f"{name}_": value for name, value in fitted.model.to_state().items()}
    feature_count = state.pop("n_features_in_")
    state["n_components_"] = fitted.model.n_components
    if fitted.moments is not None:
        state |= {key: getattr(fitted.moments, field) for key, field in _MOMENT_FIELDS.items()}
    arrays = {key: value for key, value in state.items() if isinstance(value, np.ndarray)}
    content = {
        "reducer": fitted.name,
        "settings": _convert_to_json(fitted.parameters),
        "n_features_in": int(feature_count),
        "feature_names_in": fitted.feature_names,
        "output": fitted.output,
        "fitted": _convert_to_json({key: state[key] for key in state if key not in arrays}),
        "extra": dict(extra or {}),
    }
    write_archive(path, KIND, VERSION, content, arrays)


def read_model(path: str | os.PathLike[str]) -> tuple[FittedReducer, dict[str, Any]]:
    """Return the reducer in a file of any format version, and its `extra`."""
    content, arrays = read_archive(path, KIND, VERSION)
    with _report_damage(path):
        name = content["reducer"]
        if name not in REDUCERS:
            raise StorageError(
                f"{path} holds a {name}, which this lsa does not have. Upgrade lsa to open it."
            )
        stored = content["fitted"] | arrays
        state = {key.removesuffix("_"): value for key, value in stored.items()}
        state["n_features_in"], parameters = content["n_features_in"], dict(content["settings"])
        _migrate_version_1(name, state, parameters, content["extra"])
        model, moments = get_model_class(name).from_state(state), None
        if "stream_root" in state:
            fields = {field: state[key] for key, field in _MOMENT_FIELDS.items()}
            moments = Moments(**fields, classes=getattr(model, "classes", None))
        names, output = content["feature_names_in"], content["output"]
        return FittedReducer(name, parameters, model, names, output, moments), content["extra"]


@contextmanager
def _report_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError) as error:
        raise StorageError(f"{path} is damaged; fit the model and save it again.") from error


def _migrate_version_1(
    name: str, state: dict[str, Any], parameters: dict[str, Any], extra: Mapping[str, Any]
) -> None:
    """Add to `state` what version 1 stored elsewhere. Keys that are present are left unchanged."""
    for key in parameters.keys() & {"whiten", "kernel", "degree", "coef0"}:
        state.setdefault(key, parameters[key])
    # The scaling of an SVD or kernel PCA fitted by `reduce_table` was part of the table's schema.
    table = extra.get("table")
    if "scale" not in state and isinstance(table, dict) and table.get("spread"):
        state["scale"], parameters["scale"] = np.array(table["spread"], float), True
        if name == "KernelPCA":
            state["mean"] = np.array(table["shift"], float)


def _convert_to_json(value: Any) -> Any:
    """Convert numpy values, and replace objects such as estimators and generators with None."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple | range):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, dict):
        return {key: _convert_to_json(item) for key, item in value.items()}
    return value if isinstance(value, bool | int | float | str) else None
