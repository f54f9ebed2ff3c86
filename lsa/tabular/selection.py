"""Feature selection on a table: the implementation of `lsa select`."""

from typing import Any

import numpy as np

from lsa.tabular.diagnostics import report_sentinel_columns
from lsa.tabular.fitting import fit_table
from lsa.tabular.methods import SELECTIONS, resolve_method
from lsa.tabular.options import TableOptions
from lsa.tabular.preprocessing import prepare_table
from lsa.tabular.result import TableResult


class Selection(TableResult):
    """A table restricted to the selected features."""

    @property
    def kept(self) -> list[str]:
        return self.names

    @property
    def dropped(self) -> list[str]:
        """The dropped features, in order of removal."""
        return [self.features[index] for index in self.model.dropped]

    def evidence(self) -> list[dict[str, Any]]:
        """Return the selection statistic of each dropped feature, then of each selected one."""
        indices = [*self.model.dropped.tolist(), *self.support.nonzero()[0].tolist()]
        return [
            {"column": self.features[i], "kept": bool(self.support[i]), **self._get_statistics(i)}
            for i in indices
        ]

    def summary(self) -> dict[str, Any]:
        selection = {"kept": self.kept, "dropped": self.dropped, "evidence": self.evidence()}
        return super().summary() | selection

    def _get_statistics(self, index: int) -> dict[str, Any]:
        if self.method == "backward":
            return {"p_value": float(self.model.pvalues[index])}
        if self.method == "importance":
            return {"importance": float(self.model.importances[index])}
        original = self.model.duplicates.get(index)
        return {
            "duplicate_of": None if original is None else self.features[original],
            "correlation": self.model.duplicate_correlations.get(index),
        }


def select_table(table: Any, method: str, **options: Any) -> Selection:
    """Read a table, preprocess its columns and select among them.

    Args:
        table: A CSV, TSV, xlsx, Parquet or .npy file, a data frame or an array.
        method: "correlation", "backward" or "importance". The last two need a `target`.
        options: The command's options, such as `target="price"`, `threshold=0.8` and
            `fit_intercept=False`; docs/tables.md lists them.
    """
    table_options, parameters = TableOptions.split_keywords(options)
    selector = resolve_method(method, SELECTIONS, parameters, table_options.target)
    data = prepare_table(table, table_options, selector)
    report_sentinel_columns(data)
    if method == "importance" and data.schema.indicator_features:  # Select categories whole.
        widths = [len(column.features) for column in data.schema.used_columns]
        parameters["groups"] = np.arange(len(widths)).repeat(widths).tolist()
    return Selection(method, fit_table(data, method, parameters), data)
