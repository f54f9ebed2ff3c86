"""Fit the latent model with a user's linear scikit-learn transformer instead of the SVD."""

import json
import posixpath
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
lazy from scipy import sparse
lazy from sklearn.base import clone
lazy from sklearn.utils import get_tags

from lsa.errors import InputError
from lsa.indexing.vectors import LatentModel
from lsa.runtime.memory import format_size
from lsa.storage.string_array import find_keys
lazy from lsa.reducers.registry import REDUCERS

if TYPE_CHECKING:
    from lsa.linalg.rows import RowShards

_BYTES_PER_DENSE_ENTRY = 24  # The dense matrix and a typical estimator's copies of it.
_PROBE_BATCH_SIZE = 512


@dataclass(frozen=True)
class CustomReducer:
    """A transformer, and each document's class label by id.

    Attributes:
        params: The parameters from which lsa can recreate one of its own reducers, or else None.
        estimator: The transformer, if it was given in this process.
        stored_map: The (term keys, basis rows, offset) of an earlier fit, to use without fitting.
    """

    name: str
    params: dict[str, Any] | None
    labels: dict[str, str]
    estimator: Any = None
    stored_map: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    @classmethod
    def from_estimator(
        cls, reducer: Any, labels: Mapping[str, Any] | Sequence[Any] | None
    ) -> CustomReducer:
        if not all(hasattr(reducer, method) for method in ("fit", "transform", "get_params")):
            raise InputError(f"`reducer` must be a scikit-learn transformer, not {reducer!r}.")
        labels = {} if labels is None else labels
        pairs = labels.items() if isinstance(labels, Mapping) else enumerate(labels)
        name, params = type(reducer).__name__, None
        if type(reducer) is _get_reducer_class(name):
            with suppress(TypeError):
                params = json.loads(json.dumps(reducer.get_params(deep=False)))
        return cls(name, params, {str(id): str(label) for id, label in pairs}, reducer)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> CustomReducer:
        return cls(**stored)

    def to_dict(self) -> dict[str, Any]:
        return {"name": self.name, "params": self.params, "labels": self.labels}

    def fit(
        self, rows: RowShards, column_keys: np.ndarray, ids: Sequence[str], memory_bytes: int
    ) -> LatentModel:
        """Return the affine map for `rows`, whose terms have `column_keys`, and documents `ids`."""
        matrix = sparse.csr_matrix(sparse.vstack(list(rows.shards)))
        if self.stored_map:
            keys, stored_basis, offset = self.stored_map
            stored_rows = find_keys(keys, column_keys)
            basis = stored_basis[stored_rows] * (stored_rows >= 0)[:, None]
        else:
            basis, offset = self._fit_estimator(matrix, ids, memory_bytes)
        return LatentModel(basis, offset, np.linalg.norm(matrix @ basis + offset, axis=0), None)

    def _fit_estimator(
        self, matrix: Any, ids: Sequence[str], memory_bytes: int
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.estimator is not None:
            reducer = clone(self.estimator)
        elif self.params is not None:
            reducer = _get_reducer_class(self.name)(**self.params)
        else:
            raise InputError(
                f"This index was built with a {self.name}, which cannot be stored; "
                "update it in Python with Index.refresh(reducer=...)."
            )
        tags = get_tags(reducer)
        dense_bytes = _BYTES_PER_DENSE_ENTRY * matrix.shape[0] * matrix.shape[1]
        if not tags.input_tags.sparse and dense_bytes > memory_bytes:
            raise InputError(
                f"{self.name} needs a dense matrix and {format_size(dense_bytes)} of memory; "
                "lower `max_features`."
            )
        data = matrix if tags.input_tags.sparse else matrix.toarray()
        reducer.fit(
            data, self.get_labels(ids) if self.labels or tags.target_tags.required else None
        )
        basis, offset = _extract_affine_map(reducer, data)
        vectors = matrix[:20] @ basis + offset
        expected = _convert_to_dense(reducer.transform(data[:20]))
        if not np.allclose(expected, vectors, atol=1e-3 * np.abs(expected).max(initial=0)):
            raise InputError(f"{self.name} is not linear, so an index cannot use it.")
        return basis, offset

    def get_labels(self, ids: Sequence[str]) -> list[str]:
        """Return each document's class: its entry in `labels`, or without those its directory."""
        if not self.labels:
            return [posixpath.dirname(id) for id in ids]
        try:
            return [self.labels[id] for id in ids]
        except KeyError as error:
            raise InputError(f'`labels` has no class for document "{error.args[0]}".') from None


def _get_reducer_class(name: str) -> Any:
    return REDUCERS.get(name)


def _extract_affine_map(reducer: Any, data: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return a fitted reducer's `(basis, offset)`, by transforming zero and each unit vector."""
    feature_count = data.shape[1]
    probes = sparse.eye(feature_count + 1, feature_count, k=-1, dtype=np.float32, format="csr")
    images = []
    for start in range(0, feature_count + 1, _PROBE_BATCH_SIZE):
        batch = probes[start : start + _PROBE_BATCH_SIZE]
        images.append(reducer.transform(batch if sparse.issparse(data) else batch.toarray()))
    stacked = np.vstack(list(map(_convert_to_dense, images)))
    return stacked[1:] - stacked[0], stacked[0]


def _convert_to_dense(matrix: Any) -> np.ndarray:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float32)
