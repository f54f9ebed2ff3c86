"""Infer a table's schema, and iterate over its rows as numeric matrices."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lsa.errors import InputError, format_names
from lsa.progress import track_stage
from lsa.runtime.threads import map_in_threads
from lsa.tables.table import Table
from lsa.tabular.batch_cache import CachedTableReader, MemoryEstimator
from lsa.tabular.column_profile import CellClass, TableProfile
from lsa.tabular.encoding import BatchEncoder, EncodedBatch
from lsa.tabular.locale_inference import infer_locales
from lsa.tabular.methods import Method
from lsa.tabular.options import TableOptions
from lsa.tabular.role_inference import infer_columns, resolve_role_options
from lsa.tabular.schema import CARRIED_ROLES, Column, Encoding, Role, TableSchema, normalize_level
from lsa.tabular.type_inference import infer_type_hints

logger = logging.getLogger(__name__)

_MAX_DENSE_INDICATORS = 500  # With more, methods that accept a sparse matrix get one.
_MAX_DENSE_LEVELS = 2000  # For the other methods, whose cost grows with the square or the cube.
_SPARSE_BYTES_PER_ENTRY = 100  # Batches, their concatenation, and the solver's copies.


class PreparedTable:
    """A table with a schema. `incomplete_count` and `missing_counts` are set by the first pass."""

    def __init__(
        self,
        reader: CachedTableReader,
        profile: TableProfile,
        schema: TableSchema,
        estimate_bytes: MemoryEstimator,
        accepts_sparse: bool = False,
    ) -> None:
        self.reader, self.profile, self.schema = reader, profile, schema
        self.table, self.row_count = reader.table, profile.row_count
        self.incomplete_count = 0
        self.missing_counts = np.zeros(len(schema.used_columns), int)
        self._width = max(len(schema.features), len(self.table.names))
        self._is_counted = False
        self.is_sparse = (
            accepts_sparse
            and len(schema.indicator_features) > _MAX_DENSE_INDICATORS
            and not any(c.role is Role.category and c.first_indicator for c in schema.columns)
        )
        reducer_bytes = estimate_bytes(self.row_count, len(schema.features))
        if self.is_sparse:
            reducer_bytes = _SPARSE_BYTES_PER_ENTRY * self.row_count * len(schema.used_columns)
        reader.allocate_resources(self.row_count, reducer_bytes)

    def encode_batches(
        self, stage: str, *, with_target: bool = False, dense: bool = False
    ) -> Iterator[EncodedBatch]:
        """Yield all rows, with the same batch boundaries from the cache as from the file."""
        sparse = self.is_sparse and not dense
        encoder = BatchEncoder(
            self.schema, self.profile.column_indices, with_target=with_target, sparse=sparse
        )
        incomplete_count, missing_counts = 0, np.zeros_like(self.missing_counts)
        batches = self.reader.read_batches(len(self.table.names) if sparse else self._width)
        with track_stage(stage, self.row_count) as advance:
            for batch in map_in_threads(encoder.encode_batch, batches, self.reader.jobs):
                incomplete_count += len(batch.is_complete) - batch.X.shape[0]
                missing_counts += batch.missing_counts
                yield batch
                advance(len(batch.is_complete))
        if incomplete_count and not self._is_counted:
            logger.warning(
                'Rows with missing values: %s; column "%s" lacks %s. '
                "Fit with `impute=True` to fill them in, or give the column to `drop`.",
                f"{incomplete_count:,} of {self.row_count:,}",
                self.schema.used_columns[int(missing_counts.argmax())].name,
                f"{missing_counts.max():,}",
            )
        self.incomplete_count, self.missing_counts = incomplete_count, missing_counts
        self._is_counted = True

    def read_training_rows(
        self, stage: str, *, with_target: bool, quiet: bool = False, dense: bool = False
    ) -> Iterator[tuple[Any, np.ndarray]]:
        """Yield (X, y) of the complete rows. y is empty unless `with_target`."""
        row_count = unlabeled_count = 0
        for batch in self.encode_batches(stage, with_target=with_target, dense=dense):
            X, y = batch.X, np.empty(0) if batch.y is None else batch.y[batch.is_complete]
            if (is_unlabeled := np.isnan(y)).any():
                X, y = X[~is_unlabeled], y[~is_unlabeled]
                unlabeled_count += int(is_unlabeled.sum())
            if X.shape[0]:
                row_count += X.shape[0]
                yield X, y
        if row_count < 2:
            raise InputError(
                f"{self.table.label} has {row_count} complete {'row' if row_count else 'rows'}, "
                "but at least 2 are needed."
            )
        if unlabeled_count and not quiet:
            logger.warning("Rows with no target, left out of the fit: %s.", f"{unlabeled_count:,}")

    def count_missing(self) -> None:
        """Set `incomplete_count` and `missing_counts`, unless a pass has done so."""
        for _ in () if self._is_counted else self.encode_batches("Checking"):
            pass

    def enable_imputation(self) -> None:
        """Set each used column's `fill` to its mean or most frequent level."""
        encoder = BatchEncoder(self.schema, self.profile.column_indices)
        used = self.schema.used_columns
        sums, counts = np.zeros((2, len(used)))
        level_counts = {i: np.zeros(len(c.levels), int) for i, c in enumerate(used) if c.levels}
        for batch in self.reader.read_batches(len(self.table.names)):
            values = encoder.gather_values(batch)[0]
            is_present = ~np.isnan(values)
            sums += values.sum(axis=1, where=is_present)
            counts += is_present.sum(axis=1)
            for index, totals in level_counts.items():
                totals += np.bincount(
                    values[index, is_present[index]].astype(int), None, len(totals)
                )
        fills = {
            column.name: float(level_counts[i].argmax() if column.levels else sums[i] / counts[i])
            for i, column in enumerate(used)
        }
        columns = tuple(replace(c, fill=fills.get(c.name)) for c in self.schema.columns)
        self.schema = replace(self.schema, columns=columns)

    def is_integer_valued(self, column: Column) -> bool:
        """Return whether every encoded value of `column` is an exactly representable integer."""
        if column.levels or column.log_offset is not None:
            return bool(column.levels)
        profile, index = self.profile, self.profile.column_indices[column.name]
        has_missing = profile.count_cells(column.name, CellClass.number) < self.row_count
        return bool(
            max(-profile.minima[index], profile.maxima[index]) < 2**53
            and not (has_missing and column.fill is not None)
            and not profile.count_cells(column.name, CellClass.fractional)
        )


def prepare_table(source: Any, options: TableOptions, method: Method) -> PreparedTable:
    """Profile a table, and infer the schema with which `method` is fitted to it."""
    reader = CachedTableReader(source, options)
    table = reader.table
    requests = resolve_role_options(table, options)
    profile = _profile_columns(reader, requests, options, method)
    columns = infer_columns(table, profile, requests, options)
    if mostly_empty := _find_mostly_empty(columns, requests, profile, options):
        columns = [Column(c.name, Role.text) if c.name in mostly_empty else c for c in columns]
        if not profile.values.keys() >= mostly_empty:  # Their text was not kept.
            requests |= {name: {"carry"} for name in mostly_empty}
            profile = _profile_columns(reader, requests, options, method)
    numeric = [c for c in columns if c.role in (Role.number, Role.target) and not c.levels]
    resolved = infer_locales(numeric, profile, table, options)
    resolved |= _select_log_columns(resolved, profile, table, options)
    if not method.drops_first_level:
        categories = (column for column in columns if column.role is Role.category)
        resolved |= {c.name: replace(c, encoding=Encoding.one_hot) for c in categories}
    columns = [resolved.get(column.name, column) for column in columns]
    schema = TableSchema(tuple(columns), tuple(options.missing), table.has_header, table.delimiter)
    if not schema.features:
        raise InputError(_explain_no_features(table, columns))
    check_level_count(schema, method)
    prepared = PreparedTable(reader, profile, schema, method.estimate_bytes, method.accepts_sparse)
    if options.impute:
        prepared.enable_imputation()
    return prepared


def check_level_count(schema: TableSchema, method: Method) -> None:
    if len(schema.indicator_features) > _MAX_DENSE_LEVELS and not method.accepts_sparse:
        largest = max(schema.used_columns, key=lambda column: len(column.levels))
        raise InputError(
            f"{method.title} takes at most {_MAX_DENSE_LEVELS:,} category levels in all, and "
            f'"{largest.name}" has {len(largest.levels):,}. Give it to `carry`, or use pca, svd or '
            "importance."
        )


def check_log_domain(column: Column, profile: TableProfile) -> None:
    minimum = profile.minima[profile.column_indices[column.name]]
    if column.log_offset is not None and (minimum < 0 or minimum + column.log_offset == 0):
        raise InputError(
            f'Column "{column.name}" has the value {minimum:g}, which has no logarithm. Add it to '
            "`missing`, or fit with only the other columns in `log_columns`."
        )


def _profile_columns(
    reader: CachedTableReader, requests: dict[str, set[str]], options: TableOptions, method: Method
) -> TableProfile:
    table = reader.table
    carried = {name for name in requests if "carry" in requests[name]}
    dropped = {name for name in requests if "drop" in requests[name]}
    # A numeric column that is only selected needs no value counts.
    named = {name for name in requests if requests[name] not in ({"drop"}, {"columns"})}
    hints = infer_type_hints(table, {*named, *table.role_hints, *table.ordered_levels})
    profile = TableProfile(
        [name for name in table.names if name not in carried and name not in dropped],
        {name: name in requests for name in hints.tracked},
        {name for name in hints.date_columns & requests.keys() if "category" not in requests[name]},
        normalize_markers(options.missing),
    )
    if not profile.names:
        raise InputError(f"Every column of {table.label} is given to `drop` or `carry`.")
    return reader.build_profile(profile, hints.types, method.estimate_bytes, carried)


def _find_mostly_empty(
    columns: list[Column],
    requests: dict[str, set[str]],
    profile: TableProfile,
    options: TableOptions,
) -> set[str]:
    """Return the columns that would exclude over half of the rows, unless all would."""
    used = [column for column in columns if column.is_used]
    names = []
    for column in used:
        present_count = profile.count_present(column.name)
        if column.levels:  # "None" is a level, although it is not a value among numbers.
            keys = set(map(normalize_level, column.levels))
            levels = profile.values[column.name].levels
            present_count = sum(n for text, n in levels.items() if normalize_level(text) in keys)
        is_imputed = options.impute and column.role is not Role.category
        if 2 * present_count < profile.row_count and column.name not in requests and not is_imputed:
            names.append(column.name)
    if not 0 < len(names) < len(used):
        return set()
    logger.warning(
        "Carried through, since most cells are empty: %s. Give a column to `keep` to fit it.",
        format_names(names),
    )
    return set(names)


def _select_log_columns(
    numeric: dict[str, Column], profile: TableProfile, table: Table, options: TableOptions
) -> dict[str, Column]:
    """Set `log_offset`: 1 in all transformed columns if any has a zero, and otherwise 0."""
    names = [name for key in options.log_columns for name in table.resolve_columns(key)]
    eligible = {n: c for n, c in numeric.items() if c.role is Role.number and not c.is_date}
    if others := [name for name in names if name not in eligible]:
        raise InputError(f"`log_columns` needs numeric columns in use, not {format_names(others)}.")
    names = list(eligible) if options.log else names
    offset = float(any(profile.minima[profile.column_indices[name]] == 0 for name in names))
    columns = {name: replace(eligible[name], log_offset=offset) for name in names}
    for column in columns.values():
        check_log_domain(column, profile)
    return columns


def normalize_markers(markers: Iterable[object]) -> set[str]:
    return {str(marker).strip().lower() for marker in markers}


def _explain_no_features(table: Table, columns: list[Column]) -> str:
    if len(columns) == 1 and table.delimiter and columns[0].role in CARRIED_ROLES:
        return f"{table.label} has a single column of text; separate cells by commas or tabs."
    roles = ", ".join(f"{column.name} ({column.role})" for column in columns[:8])
    return (
        f"{table.label} has no numbers or categories to reduce, only {roles}"
        f"{', ...' * (len(columns) > 8)}. Give a column to `keep` to use it anyway."
    )
