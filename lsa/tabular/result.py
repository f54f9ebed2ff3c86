"""A prepared table with its fitted reducer: output frames, model file and summary."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from lsa.errors import InputError
from lsa.reducers import saving
from lsa.reducers.registry import FittedReducer
from lsa.runtime.blas import limit_blas_threads
from lsa.runtime.threads import map_in_threads
from lsa.tables.table import deduplicate_names
from lsa.tables.writer import write_table
from lsa.tabular.diagnostics import compute_outlier_statistics
from lsa.tabular.encoding import EncodedBatch
from lsa.tabular.methods import METHODS, SELECTIONS
from lsa.tabular.preprocessing import PreparedTable
from lsa.tabular.schema import Column

FilePath = str | os.PathLike[str]


class TableResult:
    """The result of `reduce_table`, `select_table` and `apply_model`.

    Attributes:
        method: The method's name, such as "pca".
        reducer: The fitted estimator. Its input columns are `features`.
        model: The same fit, without importing scikit-learn.
        features: The names of the encoded columns, including category indicators.
        support: For each feature, False if a selection dropped it.
        names: The names of the components or selected features.
        rotation: The orthogonal matrix applied to the unit-variance scores of `reducer`, or None.
    """

    def __init__(
        self,
        method: str,
        fitted: FittedReducer,
        data: PreparedTable,
        *,
        features: list[str] | None = None,
        is_present: np.ndarray | None = None,
        rotation: np.ndarray | None = None,
        has_diagnostics: bool = False,
        prediction_name: str | None = None,
    ) -> None:
        """`is_present` masks the model's `features` that `data` has, if it lacks some."""
        self.method, self.fitted, self.model, self.data = method, fitted, fitted.model, data
        self.rotation, self._prediction_name = rotation, prediction_name
        self._diagnostic_names = ["T2", "residual"] if has_diagnostics else []
        self.features = features or data.schema.features
        self.support = np.ones(len(self.features), bool)
        if method in SELECTIONS:
            self.support = self.model.support
            self._is_selected = self.support if is_present is None else self.support[is_present]
            self.names = [self.features[index] for index in np.flatnonzero(self.support)]
        else:
            self.names = self.make_component_names(self.model.n_components)

    @cached_property
    def reducer(self) -> Any:
        return saving.build_estimator(self.fitted)

    @property
    def columns(self) -> tuple[Column, ...]:
        """The role and encoding of each column of the table."""
        return self.data.schema.columns

    @property
    def title(self) -> str:
        method = METHODS[self.method]
        title = method.title if self.rotation is None else f"Varimax-rotated {method.title}"
        if getattr(self.model, "scale", None) is None:
            return title
        return f"{title} of {'standardised' if method.is_centered else 'scaled'} columns"

    @property
    def output_names(self) -> list[str]:
        """The names of all new columns: `names`, then any diagnostics or prediction."""
        return [*self.names, *self._diagnostic_names, *filter(None, [self._prediction_name])]

    def make_component_names(self, count: int, rotated: bool = True) -> list[str]:
        prefix = "RC" if rotated and self.rotation is not None else METHODS[self.method].prefix
        return [f"{prefix}{index}" for index in range(1, count + 1)]

    def transform(self, X: Any) -> np.ndarray:
        """Return the output for encoded rows."""
        if self.method in SELECTIONS:
            return X[:, self._is_selected]
        if not X.shape[0]:
            return np.empty((0, len(self.names)))
        scores = np.asarray(self.model.transform(X))
        if self.rotation is None:
            return scores
        return scores / np.sqrt(self.model.score_variances) @ self.rotation

    def frames(self) -> Iterator[pl.DataFrame]:
        """Yield the output in batches: carried columns, new columns, and then the target."""
        return self._build_frames(parse_target=True)

    def frame(self) -> pl.DataFrame:
        """Return the whole output, with one row per data row of the table."""
        return pl.concat(self.frames())

    def write(self, path: FilePath) -> None:
        """Write the output as CSV, TSV, xlsx or Parquet; a .npy array gets the new columns only."""
        check_not_input(path, self.data.reader.path)
        suffix = Path(path).suffix.lower()
        with limit_blas_threads():  # Batches already run in parallel.
            if suffix == ".npy":
                arrays = map(self._transform_batch, self._encode_batches())
                write_table((pl.DataFrame(array, orient="row") for array in arrays), path)
            else:
                write_table(self._build_frames(parse_target=suffix in (".parquet", ".xlsx")), path)

    def save(self, path: FilePath) -> None:
        """Write the schema and the reducer as one model file, for `apply_model`."""
        check_not_input(path, self.data.reader.path)
        output = {
            "rotation": None if self.rotation is None else self.rotation.tolist(),
            "diagnostics": bool(self._diagnostic_names),
        }
        saving.write_model(
            path, self.fitted, {"table": self.data.schema.to_json(), "output": output}
        )

    def summary(self) -> dict[str, Any]:
        """Return the object that `--format json` prints."""
        data, table = self.data, self.data.table
        data.count_missing()
        excluded = data.reader.excluded_rows or {}
        used_names = (column.name for column in data.schema.used_columns)
        missing_counts = dict(zip(used_names, data.missing_counts.tolist(), strict=True))
        columns = [
            {
                "name": column.name,
                "role": str(column.role),
                "levels": list(column.levels) if column.is_used else [],
                "missing": missing_counts.get(column.name, 0),
            }
            for column in self.columns
        ]
        return {
            "table": table.label,
            "sheet": table.sheet,
            "method": self.method,
            "rows": data.row_count,
            "incomplete_rows": data.incomplete_count,
            "columns": columns,
            "notes": table.notes,
            "excluded_rows": [{"line": line, "label": label} for line, label in excluded.items()],
            "output_columns": self.output_names,
        }

    def _encode_batches(self, with_target: bool = False) -> Iterator[EncodedBatch]:
        is_dense = self.method in SELECTIONS
        return self.data.encode_batches("Writing", with_target=with_target, dense=is_dense)

    def _predict_batch(self, batch: EncodedBatch) -> pl.Series:
        """Return the predicted class of each row; null for incomplete rows."""
        classes = pl.Series(self.model.classes.tolist())
        if classes.dtype.is_float() and (classes == classes.round()).all():
            classes = classes.cast(pl.Int64)
        indices = np.full(len(batch.lines), np.nan)
        if len(batch.X):
            indices[batch.is_complete] = self.model.compute_decision_values(batch.X).argmax(axis=1)
        return classes.gather(pl.Series(indices, nan_to_null=True).cast(pl.UInt32))

    def _transform_batch(self, batch: EncodedBatch) -> np.ndarray:
        """Return the output for all rows. Incomplete rows get NaN, except for selected values."""
        values = self.transform(batch.X)
        if self._diagnostic_names:
            scores = values
            if self.rotation is not None:
                scores = values @ self.rotation.T * np.sqrt(self.model.score_variances)
            values = np.hstack([values, compute_outlier_statistics(self.model, batch.X, scores)])
        if len(values) == len(batch.is_complete):
            return values
        padded = np.full((len(batch.is_complete), values.shape[1]), np.nan)
        padded[batch.is_complete] = values
        if self.method in SELECTIONS and batch.incomplete_rows is not None:
            padded[~batch.is_complete] = self.transform(batch.incomplete_rows)
        return padded

    def _build_frames(self, parse_target: bool) -> Iterator[pl.DataFrame]:
        integer_indices = self._find_integer_outputs()

        def build_frame(batch: EncodedBatch) -> pl.DataFrame:
            carried, target = self._split_carried(batch, parse_target)
            names = deduplicate_names(self.output_names, batch.carried.columns)
            values = np.ascontiguousarray(self._transform_batch(batch).T)
            new = [pl.Series(*pair, nan_to_null=True) for pair in zip(names, values, strict=False)]
            if self._prediction_name:
                new.append(self._predict_batch(batch).alias(names[-1]))
            for index in integer_indices:
                new[index] = new[index].cast(pl.Int64)
            return pl.DataFrame([*carried, *new, *target])

        batches = self._encode_batches(with_target=parse_target)
        return map_in_threads(build_frame, batches, self.data.reader.jobs)

    def _split_carried(
        self, batch: EncodedBatch, parse_target: bool
    ) -> tuple[list[pl.Series], list[pl.Series]]:
        """Return the carried columns, and the target if any. Text becomes Int64 if lossless."""
        target, columns = self.data.schema.target, {}
        for column in batch.carried.iter_columns():
            values = self.data.profile.values.get(column.name)
            is_integer = values and values.filled_count and values.all_integers
            is_text = column.dtype == pl.String
            columns[column.name] = column.cast(pl.Int64) if is_text and is_integer else column
        if target is None:
            return list(columns.values()), []
        column = columns.pop(target.name)
        if parse_target and column.dtype == pl.String and not (target.levels or target.is_date):
            column = pl.Series(target.name, batch.y, nan_to_null=True)
        return list(columns.values()), [column]

    def _find_integer_outputs(self) -> list[int]:
        if self.method not in SELECTIONS:
            return []
        is_integer = np.array([*map(self.data.is_integer_valued, self.data.schema.feature_columns)])
        return np.flatnonzero(is_integer[self._is_selected]).tolist()


def check_not_input(path: FilePath, *inputs: FilePath) -> None:
    """Raise InputError if `path` is one of the files `inputs`, under any name."""
    for source in inputs:
        if os.path.isfile(path) and os.path.isfile(source) and os.path.samefile(path, source):
            raise InputError(f"Writing {path} would replace the input; choose another name.")
