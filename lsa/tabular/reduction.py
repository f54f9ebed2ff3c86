"""Reduce a table to components: the implementation of `lsa reduce`."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lsa.errors import InputError
from lsa.linalg.rank_selection import check_components, normalize_signs
from lsa.linalg.varimax import compute_varimax_rotation
from lsa.reducers.lda import cross_validate_lda
from lsa.reducers.registry import FittedReducer
from lsa.tables.writer import write_table
from lsa.tabular import diagnostics
from lsa.tabular.fitting import RowSample, fit_components
from lsa.tabular.methods import REDUCTIONS, resolve_method
from lsa.tabular.options import TableOptions
from lsa.tabular.preprocessing import PreparedTable, check_level_count, prepare_table
from lsa.tabular.result import FilePath, TableResult, check_not_input
from lsa.validation import check_choice

logger = logging.getLogger(__name__)

NO_LOADINGS_MESSAGE = 'Kernel PCA is nonlinear, so it has no loadings; use `method="pca"`.'
NO_CONTRIBUTIONS_MESSAGE = 'Contributions and cos² are defined for `method="pca"` only.'
_STRONGEST_COUNT = 3


class Reduction(TableResult):
    """A table reduced to components."""

    def __init__(
        self,
        method: str,
        fitted: FittedReducer,
        data: PreparedTable,
        sample: RowSample,
        **options: Any,
    ) -> None:
        """`sample` has training rows for LDA's cross-validation. `options` are `TableResult`'s."""
        super().__init__(method, fitted, data, **options)
        self._sample = sample

    @cached_property
    def explained_variance_ratio(self) -> np.ndarray:
        ratios = self.model.explained_variance_ratio
        return ratios if self.rotation is None else ratios @ self.rotation**2

    @property
    def spectrum(self) -> np.ndarray:
        """The explained ratios of all computed components before rotation, kept or not."""
        return getattr(self.model, "spectrum", self.model.explained_variance_ratio)

    @cached_property
    def eigenvalues(self) -> np.ndarray:
        """Each component's variance; σ² for an SVD, and between/within scatter for LDA."""
        model = self.model
        if self.method == "lda":
            leading = self._between_scatter[0] / (model.n_samples_seen - len(model.classes))
        elif self.method == "kpca":
            leading = model.eigenvalues[0] / (model.n_samples_seen - 1)
        else:
            is_pca = self.method == "pca"
            leading = model.explained_variance[0] if is_pca else model.singular_values[0] ** 2
        return self.explained_variance_ratio * (leading / self.spectrum[0])

    @cached_property
    def dominant_rows(self) -> list[diagnostics.DominantRows]:
        """The outliers that hold most of a leading component's variance, before rotation."""
        return (
            [] if self.method == "kpca" else diagnostics.find_dominant_rows(self.data, self.model)
        )

    @cached_property
    def cross_validated_accuracy(self) -> float | None:
        """LDA's accuracy in stratified 5-fold cross-validation; None for other methods."""
        if self.method != "lda":
            return None
        return cross_validate_lda(*self._sample.get_rows(), self.fitted.parameters.get("shrinkage"))

    def loadings(self) -> pl.DataFrame:
        """Return one row per feature, with its loading on each component.

        For standardised PCA and for LDA, loadings are correlations with the scores.
        """
        return self._build_feature_frame(self._loadings)

    def compute_correlations(self) -> pl.DataFrame:
        """Return each feature's correlation with each component of a PCA or LDA."""
        if self.method == "lda":
            return self.loadings()
        return self._build_feature_frame(self._pca_correlations)

    def compute_contributions(self, rows: bool = False) -> pl.DataFrame:
        """Return the fraction of each PCA component's variance that is due to each feature.

        With `rows=True`, it is by row of the table instead, and null for incomplete rows.
        """
        squares = self._pca_coordinates**2
        if not rows:
            return self._build_feature_frame(squares / squares.sum(axis=0))
        total = self.model.n_samples_seen - 1
        return pl.concat(self._build_row_frames(lambda X, squares: squares / total))

    def compute_cos2(self, rows: bool = False) -> pl.DataFrame:
        """Return the fraction of each feature's variance that each PCA component explains.

        With `rows=True`, it is the fraction of each row's squared distance from the mean.
        """
        squares = self._pca_correlations**2
        if not rows:
            return self._build_feature_frame(squares)
        if self.rotation is not None:
            raise InputError("The cos² of rows needs unrotated components; omit `rotation`.")

        def compute_fractions(X: Any, squares: np.ndarray) -> np.ndarray:
            distances = diagnostics.compute_squared_distances(self.model, X)
            return squares * self.eigenvalues / np.where(distances > 0, distances, 1)[:, None]

        return pl.concat(self._build_row_frames(compute_fractions))

    def write_loadings(self, path: FilePath) -> None:
        check_not_input(path, self.data.reader.path)
        write_table([self.loadings()], path)

    def write_contributions(self, path: FilePath) -> None:
        """Write each feature's contribution to each component, and then its cos²."""
        check_not_input(path, self.data.reader.path)
        frames = {"contribution": self.compute_contributions(), "cos2": self.compute_cos2()}
        columns = [f[n].alias(f"{n}_{suffix}") for suffix, f in frames.items() for n in self.names]
        write_table([pl.DataFrame([frames["cos2"]["column"], *columns])], path)

    def summary(self) -> dict[str, Any]:
        ratios = self.explained_variance_ratio
        names = self.make_component_names(len(ratios), rotated=False)
        summary = super().summary() | {
            "components": len(ratios),
            "explained_variance_ratio": ratios.tolist(),
            "cumulative_variance_ratio": np.cumsum(ratios).tolist(),
            "eigenvalues": self.eigenvalues.tolist(),
            "strongest_columns": self._list_strongest_features(),
            "dominant_rows": [
                {
                    "component": names[found.component],
                    "share": found.share,
                    "count": found.row_count,
                    "lines": list(found.labels),
                    "labels": list(found.labels.values()),
                    "suspected_missing": found.sentinel,
                }
                for found in self.dominant_rows
            ],
        }
        if self.method == "lda":
            summary["cross_validated_accuracy"] = self.cross_validated_accuracy
            summary["majority_class_share"] = float(self.model.priors.max())
            summary["shrinkage"] = self.model.shrinkage
        return summary

    @cached_property
    def _loadings(self) -> np.ndarray:
        model = self.model
        if self.method == "kpca":
            raise InputError(NO_LOADINGS_MESSAGE)
        if self.method == "pca":
            return self._pca_coordinates if model.scale is None else self._pca_correlations
        if self.method != "lda":
            return model.components.T
        # Unless shrunk, the scores have a within-class variance of 1.
        squares = self._between_scatter + model.n_samples_seen - len(model.classes)
        if model.shrinkage:
            batches = self.data.read_training_rows("Measuring", with_target=True, quiet=True)
            squares = np.sum([(self.transform(X) ** 2).sum(axis=0) for X, _ in batches], axis=0)
        # correlation = regression slope × std(score) / std(column)
        score_std = np.sqrt(squares / (model.n_samples_seen - 1))
        return model.patterns.T * score_std / np.sqrt(np.where(model.var, model.var, 1))[:, None]

    @property
    def _between_scatter(self) -> np.ndarray:
        model = self.model
        return model.n_samples_seen * model.priors @ model.transform(model.means) ** 2

    @property
    def _pca_coordinates(self) -> np.ndarray:
        """The covariances of the weighted features with the unit-variance scores."""
        if self.method != "pca":
            raise InputError(NO_CONTRIBUTIONS_MESSAGE)
        return self.model.loadings if self.rotation is None else self.model.loadings @ self.rotation

    @property
    def _pca_correlations(self) -> np.ndarray:
        coordinates, model = self._pca_coordinates, self.model
        std = np.sqrt(model.var) / (1 if model.scale is None else model.scale)
        return coordinates / np.where(std > 0, std, 1)[:, None]

    def _list_strongest_features(self) -> list[list[dict[str, Any]]]:
        if self.method == "kpca":
            return []
        return [
            [
                {"column": self.features[index], "loading": float(loadings[index])}
                for index in np.argsort(-np.abs(loadings).round(9), kind="stable")[
                    :_STRONGEST_COUNT
                ]
            ]
            for loadings in self._loadings.T
        ]

    def _build_feature_frame(self, values: np.ndarray) -> pl.DataFrame:
        frame = pl.DataFrame(values, schema=self.names, orient="row")
        return frame.insert_column(0, pl.Series("column", self.features))

    def _build_row_frames(self, compute_values: Any) -> Iterator[pl.DataFrame]:
        """Yield `compute_values(X, squares of the unit-variance scores)` for each batch."""
        variances = self.model.score_variances if self.rotation is None else 1
        for batch in self.data.encode_batches("Measuring"):
            values = np.full((len(batch.lines), len(self.names)), np.nan)
            values[batch.is_complete] = compute_values(
                batch.X, self.transform(batch.X) ** 2 / variances
            )
            yield pl.DataFrame(values, schema=self.names, orient="row", nan_to_null=True)


def reduce_table(
    table: Any, method: str = "pca", n_components: int | float | str | None = None, **options: Any
) -> Reduction:
    """Read a table, preprocess its columns and fit a reducer.

    Args:
        table: A CSV, TSV, xlsx, Parquet or .npy file, a data frame or an array.
        method: "pca", "kpca", "lda", "svd" or "randomized".
        n_components: A count, a fraction of the variance, "elbow", or for PCA "parallel". By
            default, 95% of the variance, but no more components than the table has used columns.
        options: The command's options, such as `target="species"`, `drop=["id"]`, `scale=False`
            and `rotation="varimax"`; docs/tables.md lists them.
    """
    table_options, parameters = TableOptions.split_keywords(options)
    reducer = resolve_method(method, REDUCTIONS, parameters, table_options.target)
    if n_components == "parallel" and method != "pca":
        raise InputError('`n_components="parallel"` applies to `method="pca"` only.')
    if n_components not in (None, "parallel"):
        check_components(n_components)
    rotation, has_diagnostics = (
        parameters.pop("rotation", None),
        parameters.pop("diagnostics", False),
    )
    check_choice("diagnostics", has_diagnostics, (True, False))
    if rotation is not None:
        check_choice("rotation", rotation, ["varimax"])
    data, sample = prepare_table(table, table_options, reducer), RowSample()
    fitted = fit_components(data, method, n_components, parameters, sample)
    matrix = _compute_varimax(fitted.model.loadings) if rotation else None
    result = Reduction(
        method, fitted, data, sample, rotation=matrix, has_diagnostics=has_diagnostics
    )
    for found in result.dominant_rows[:1]:
        _report_dominant_rows(found, f"{reducer.prefix}{found.component + 1}")
    if not any(found.sentinel for found in result.dominant_rows[:1]):
        diagnostics.report_sentinel_columns(data)
    return result


def refit_reduction(result: Reduction, method: str, n_components: int) -> Reduction:
    """Fit `method` to the same prepared table, with the same parameters if it is the same."""
    check_level_count(result.data.schema, REDUCTIONS[method])
    parameters = dict(result.fitted.parameters) if result.method == method else {}
    parameters.pop("n_components", None)
    fitted = fit_components(
        result.data, method, n_components, parameters, sample := RowSample(), quiet=True
    )
    return Reduction(method, fitted, result.data, sample)


def _compute_varimax(loadings: np.ndarray) -> np.ndarray:
    """Return the varimax rotation under Kaiser normalization, by descending explained variance."""
    norms = np.linalg.norm(loadings, axis=1, keepdims=True)
    normalized = loadings / np.where(norms > 1e-12 * norms.max(), norms, np.inf)
    rotation = compute_varimax_rotation(normalized, 1000, 1e-12)
    rotation = rotation[:, np.argsort(-((loadings @ rotation) ** 2).sum(axis=0), kind="stable")]
    rotated = (loadings @ rotation).T
    return rotation * np.sign((normalize_signs(rotated.copy()) * rotated).sum(axis=1))


def _report_dominant_rows(found: diagnostics.DominantRows, component: str) -> None:
    if found.sentinel:
        remedy = f"If {found.sentinel} marks a missing value, use `missing={found.sentinel}`."
    else:
        remedy = "Check those values; `log=True` suits columns that are skewed."
    labels = ", ".join(f'"{label}"' for label in found.labels.values())
    labels += ", ..." * (found.row_count > len(found.labels))
    subject = "1 row holds" if found.row_count == 1 else f"{found.row_count:,} rows hold"
    logger.warning("%s %.0f%% of %s: %s. %s", subject, 100 * found.share, component, labels, remedy)
