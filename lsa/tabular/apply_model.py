"""Transform new rows with a saved model: the implementation of `lsa apply`."""

import logging
import os
from dataclasses import replace
from typing import Any

import numpy as np

from lsa.errors import InputError, NotFoundError, StorageError, format_names
from lsa.reducers.registry import FittedReducer
from lsa.reducers.saving import read_model
from lsa.tables.cell_types import MISSING_MARKERS
from lsa.tables.table import Table
from lsa.tabular.batch_cache import CachedTableReader
from lsa.tabular.column_profile import TableProfile
from lsa.tabular.encoding import CategoryEncoder
from lsa.tabular.locale_inference import infer_locales
from lsa.tabular.methods import METHODS, SELECTIONS
from lsa.tabular.options import TableOptions
from lsa.tabular.preprocessing import PreparedTable, check_log_domain, normalize_markers
from lsa.tabular.result import FilePath, TableResult
from lsa.tabular.schema import CARRIED_ROLES, Column, Role, TableSchema
from lsa.tabular.type_inference import infer_type_hints

logger = logging.getLogger(__name__)

_FIT_ONLY_OPTIONS = (
    "target",
    "columns",
    "drop",
    "keep",
    "category",
    "ordinal",
    "log",
    "log_columns",
    "impute",
)
_KERNEL_TRANSFORM_BYTES = 100_000_000


def apply_model(model: FilePath, table: Any, **options: Any) -> TableResult:
    """Preprocess a table with a model's schema, matching columns by name, and transform it.

    An LDA model also gives the predicted class.

    Args:
        model: A file written by `--save`, or by the `save` method of a result or a reducer.
        table: A CSV, TSV, xlsx, Parquet or .npy file, a data frame or an array.
        options: How to read the table, such as `sheet` and `memory`, and `diagnostics=True`
            for PCA; see docs/tables.md.
    """
    table_options, unknown = TableOptions.split_keywords(options)
    has_diagnostics = unknown.pop("diagnostics", False)
    for name in (*unknown, *(name for name in _FIT_ONLY_OPTIONS if name in options)):
        raise InputError(f"`{name}` does not apply to a saved model.")
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"`model` must be a file from `save`, not a {type(model).__name__}.")
    fitted, extra = read_model(model)
    method = next(name for name in METHODS if METHODS[name].reducer == fitted.name)
    schema = (
        TableSchema.from_json(extra["table"], model) if "table" in extra else _make_schema(fitted)
    )
    if len(schema.features) != fitted.model.n_features_in:
        raise StorageError(f"{model} is damaged; fit the model and save it again.")
    fitted = replace(fitted, feature_names=None, output=None)  # It receives plain arrays.
    model_bytes = 4 * os.path.getsize(model) + _KERNEL_TRANSFORM_BYTES * (method == "kpca")
    required_schema, is_present = schema, None
    if method in SELECTIONS and schema.has_header:
        required_schema, is_present = _drop_unselected(schema, fitted.model.support)
    if has_diagnostics and method != "pca":
        raise InputError(f"`diagnostics` needs a PCA model, and {model} holds {fitted.name}.")
    accepts_sparse = METHODS[method].accepts_sparse
    data = prepare_with_schema(table, required_schema, table_options, model_bytes, accepts_sparse)
    output = extra.get("output", {}) if "table" in extra else {}
    prediction_name = None
    if method == "lda" and fitted.model.class_coef is not None:  # Format 1 stores no classifier.
        prediction_name = f"predicted_{schema.target.name if schema.target else 'class'}"
    return TableResult(
        method,
        fitted,
        data,
        features=schema.features,
        is_present=is_present,
        rotation=np.array(output["rotation"]) if output.get("rotation") else None,
        has_diagnostics=bool(has_diagnostics or output.get("diagnostics")),
        prediction_name=prediction_name,
    )


def prepare_with_schema(
    source: Any,
    schema: TableSchema,
    options: TableOptions,
    model_bytes: int = 0,
    accepts_sparse: bool = False,
) -> PreparedTable:
    """Profile a table, and validate its cells against a saved `schema`."""
    reader = CachedTableReader(source, options)
    table, missing = reader.table, normalize_markers([*schema.missing, *options.missing])
    carried = {name for key in options.carry for name in table.resolve_columns(key)}
    carried |= {name for name, hint in table.role_hints.items() if hint == "carry"}
    columns = _match_columns(schema, table, carried)
    numeric = [column for column in columns if column.is_used and not column.levels]
    text_columns = [c.name for c in columns if c.levels or c.role in (*CARRIED_ROLES, Role.target)]
    profile = TableProfile(
        [column.name for column in columns if column.role is not Role.dropped],
        dict.fromkeys(text_columns, True),
        {column.name for column in numeric if column.is_date},
        missing,
    )
    profile = reader.build_profile(
        profile, infer_type_hints(table, text_columns).types, lambda *_: model_bytes
    )

    is_same_dialect = table.delimiter == schema.delimiter
    resolved = infer_locales(
        numeric, profile, table, options, is_saved=True, is_same_dialect=is_same_dialect
    )
    for column in columns:
        if column.role is Role.target:  # Levels make the encoder copy its cells without parsing.
            resolved[column.name] = Column(column.name, Role.target, column.levels or ("",))
        elif column.is_used and column.levels:
            _report_unseen_levels(column, profile)
        elif column.is_used:
            check_log_domain(column, profile)
    columns = [resolved.get(column.name, column) for column in columns]
    schema = replace(schema, columns=tuple(columns), missing=tuple(missing))
    return PreparedTable(reader, profile, schema, lambda *_: model_bytes, accepts_sparse)


def _drop_unselected(schema: TableSchema, support: np.ndarray) -> tuple[TableSchema, np.ndarray]:
    """Drop the columns that have no selected feature. Also return a mask of remaining features."""
    names = np.array([column.name for column in schema.feature_columns], object)
    unselected = set(names) - set(names[support]) if support.any() else set()
    columns = (Column(c.name, Role.dropped) if c.name in unselected else c for c in schema.columns)
    return replace(schema, columns=tuple(columns)), np.array([n not in unselected for n in names])


def _make_schema(fitted: FittedReducer) -> TableSchema:
    """Return the all-numeric schema of a reducer that was fitted to an array or a data frame."""
    names = fitted.feature_names or [str(i + 1) for i in range(fitted.model.n_features_in)]
    columns = tuple(Column(name, Role.number) for name in names)
    return TableSchema(columns, has_header=fitted.feature_names is not None)


def _match_columns(schema: TableSchema, table: Table, carried: set[str]) -> list[Column]:
    """Return the schema's columns under the table's names, followed by its other columns."""
    if schema.has_header:
        names = {column.name: table.match_column(column.name) for column in schema.columns}
    else:
        names = _match_by_position(schema, table)
    if absent := [column.name for column in schema.used_columns if names.get(column.name) is None]:
        hint = "" if table.has_header else " The table seems to have no header."
        raise NotFoundError(
            f"{table.label} lacks columns that the model needs: {format_names(absent, 30)}.{hint}"
        )
    matched = {
        name: replace(column, name=name)
        # Used columns come last, so they win if two saved names match one column.
        for column in sorted(schema.columns, key=lambda column: column.is_used)
        if (name := names.get(column.name)) is not None
    }
    order = {names.get(column.name): index for index, column in enumerate(schema.columns)}
    columns = (matched.get(name, Column(name, Role.dropped)) for name in table.names)
    return sorted(
        (replace(c, role=Role.text) if c.name in carried and not c.is_used else c for c in columns),
        key=lambda column: order.get(column.name, len(order)),
    )


def _match_by_position(schema: TableSchema, table: Table) -> dict[str, str | None]:
    for columns in (schema.columns, schema.used_columns):
        if len(columns) == len(table.names):
            if table.has_header:
                logger.warning("The model has no column names, so columns are matched by position.")
            return dict(zip((column.name for column in columns), table.names, strict=True))
    raise InputError(
        f"The model matches columns by position, and {table.label} has {len(table.names)}. Give "
        f"all {len(schema.columns)} that it was fitted on, or the {len(schema.used_columns)} that "
        "it uses."
    )


def _report_unseen_levels(column: Column, profile: TableProfile) -> None:
    encoder, values = CategoryEncoder(column.levels), profile.values[column.name]
    markers = MISSING_MARKERS.union(profile.missing)
    unseen = [
        v for v in values.levels if encoder.find_level(v) is None and v.lower() not in markers
    ]
    if unseen or values.overflowed:
        logger.warning(
            'Column "%s" has values that the model has not seen, which count as missing: %s.',
            column.name,
            format_names(sorted(unseen), 5) or "too many to list",
        )
