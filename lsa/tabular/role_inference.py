"""Infer each column's role: a number, a category, or a column to copy to the output."""

import logging
import re
from collections import Counter
from enum import Enum

from lsa.errors import InputError, format_names
from lsa.tables.cell_types import MISSING_MARKERS, parse_plain_number
from lsa.tables.table import Table, normalize_name
from lsa.tabular.column_profile import (
    MAX_EXPLICIT_LEVELS,
    MAX_TRACKED_TOKENS,
    CellClass,
    TableProfile,
)
from lsa.tabular.options import TableOptions
from lsa.tabular.ordinal_scales import apply_level_order, infer_ordinal_columns
from lsa.tabular.schema import Column, Role, normalize_level

logger = logging.getLogger(__name__)

_ROLE_OPTIONS = ("target", "drop", "carry", "category", "ordinal", "keep")
# Recent dates as spreadsheet serial days, YYYYMMDD, Unix seconds and Unix milliseconds.
_DATE_RANGES = ((10_000, 80_000), (19_000_101, 21_001_231), (1e8, 5e9), (1e11, 5e12))
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+|#")
_ENTITY = (
    "(?:account|case|client|customer|employee|invoice|item|member|order|participant|passenger"
    "|patient|person|product|record|respondent|row|sample|serial|store|student|subject|ticket"
    "|transaction|user)"
)
_KEY_WORD = "(?:no|nr|num|number|code|key|#)"
_DOUBTFUL_ROLE_MESSAGES = {
    Role.number: "Used as measurements: %s. Give any that is an identifier to `carry`.",
    Role.identifier: "Carried as identifiers: %s. Give any that is a measurement to `keep`.",
    Role.category: "Used as categories: %s. Give any that is a measurement to `keep`.",
}


class NameHint(Enum):
    """What a column's name suggests. Each value is a pattern of its lowercase words."""

    date = r"(?!.*\bto date$)(?:.* )?(?:date|datum|fecha|timestamp|datetime|dob)|date(?: .*)?"
    identifier = (  # "index level" is pandas' __index_level_0__ in Parquet.
        rf"(?:.* )?(?:g?uu?id|id|zip|(?:zip|post|postal) ?code|phone(?: number)?)|id .*"
        rf"|(?:.* )?{_ENTITY} ?(?:id|{_KEY_WORD})|index(?: level)?|idx|row|unnamed|rownames"
        r"|serial|sku|isbn|fips|mrn|seqn|ssn|no|nr|#"
    )
    entity = _ENTITY  # Alone it usually heads identifiers, but "account" may be a balance.
    key_suffix = rf"(?:.* )?{_KEY_WORD}|.*id"  # "copy number" and "plasmid" are measurements.


def classify_name(table: Table, name: str) -> NameHint | None:
    if table.has_header and name == "1" == table.names[0] and "2" not in table.names:
        return NameHint.identifier  # The unnamed first column, which holds a data frame's index.
    words = " ".join(_WORD.findall(name)).lower()
    return next((hint for hint in NameHint if re.fullmatch(hint.value, words)), None)


def is_compact_date(value: float) -> bool:
    """Return whether `value` reads as YYYYMMDD."""
    return (
        1900 <= value // 10_000 <= 2100 and 1 <= value // 100 % 100 <= 12 and 1 <= value % 100 <= 31
    )


def resolve_role_options(table: Table, options: TableOptions) -> dict[str, set[str]]:
    """Map each column that an option names to the names of those options."""
    requests: dict[str, set[str]] = {}
    for option in _ROLE_OPTIONS:
        keys = getattr(options, option)
        if option == "target":
            names = [] if keys is None else [table.resolve_column(keys)]
        else:
            names = [name for key in keys for name in table.resolve_columns(key)]
        for name in names:
            requested = requests.setdefault(name, set())
            requested.add(option)
            if len(requested) > 1 and not requested.isdisjoint(("drop", "carry")):
                both = " and ".join(f"`{other}`" for other in _ROLE_OPTIONS if other in requested)
                raise InputError(f'Column "{name}" is given to {both}; choose one.')
    for name in (name for key in options.columns for name in table.resolve_columns(key)):
        requests.setdefault(name, {"columns"})
    return requests


def infer_columns(
    table: Table, profile: TableProfile, requests: dict[str, set[str]], options: TableOptions
) -> list[Column]:
    """Return each column's role and levels. `requests` is from `resolve_role_options`."""
    orders = {name: list(levels) for name, levels in table.ordered_levels.items()}
    for key, levels in dict(options.ordinal).items():  # type: ignore[arg-type]
        orders |= {name: list(levels) for name in table.resolve_columns(key)}
    columns, doubtful = {}, dict[Role, list[str]]()
    for name in table.names:
        requested = requests.get(name, set())
        is_categorical = not requested.isdisjoint(("category", "ordinal")) or name in orders
        is_categorical |= table.role_hints.get(name) == "category"
        column, is_doubtful = _infer_column(name, requested, is_categorical, profile, table)
        if options.columns and not requested and column.is_used:
            column, is_doubtful = Column(name, Role.dropped), False
        if (
            column.levels
            and name in orders
            and ("ordinal" in requested or "category" not in requested)
        ):
            column = apply_level_order(column, orders[name])
        if is_doubtful:
            doubtful.setdefault(column.role, []).append(name)
        columns[name] = column
    columns |= infer_ordinal_columns(
        [
            column
            for name, column in columns.items()
            if column.levels and name not in orders and "category" not in requests.get(name, ())
        ]
    )
    for role, names in doubtful.items():
        logger.warning(_DOUBTFUL_ROLE_MESSAGES[role], format_names(names))
    # A single level carries no information, and its missing values would exclude rows.
    return [
        Column(c.name, Role.text) if c.role is Role.category and len(c.levels) < 2 else c
        for c in columns.values()
    ]


def _infer_column(
    name: str, requested: set[str], is_categorical: bool, profile: TableProfile, table: Table
) -> tuple[Column, bool]:
    """Return a column, and whether the evidence for its role is weak."""
    if "drop" in requested or "carry" in requested:
        return Column(name, Role.dropped if "drop" in requested else Role.text), False
    if not profile.count_present(name):
        if requested - {"columns"}:
            raise InputError(f'Column "{name}" of {table.label} has no values.')
        return Column(name, Role.empty), False
    if name not in profile.values:
        return Column(name, Role.number), False
    role, is_doubtful = Role.number if _is_numeric(name, profile) else Role.category, False
    if not requested and table.role_hints.get(name) == "carry":
        role = Role.identifier
    elif is_categorical and (requested or not profile.values[name].overflowed):
        role = Role.category
    elif not requested:
        role, is_doubtful = _infer_role(name, role is Role.number, profile, table)
    if role is Role.category and profile.values[name].overflowed:
        raise InputError(
            f'Column "{name}" has over {MAX_EXPLICIT_LEVELS:,} distinct values, or long ones, so '
            "it cannot be a category. By default it is copied to the output."
        )
    levels = _collect_levels(name, profile) if role is Role.category else ()
    is_date = role is Role.number and name in profile.date_columns
    role = Role.target if "target" in requested else role
    return Column(name, role, levels, is_date=is_date), is_doubtful


def _is_numeric(name: str, profile: TableProfile) -> bool:
    """Distinguish numbers with a few invalid cells from labels of which some are numbers."""
    values, number_count = profile.values[name], profile.count_cells(name, CellClass.number)
    text_count = profile.count_cells(name, CellClass.text)
    unit_counts = [count for count, _ in profile.units.get(name, {}).values()]
    minority_count = number_count - max([number_count - sum(unit_counts), *unit_counts])
    has_repeats = not values.overflowed and 2 * len(values.levels) <= number_count
    if 3 * minority_count > number_count and has_repeats:
        return False  # Such as 1st, 2nd and 3rd.
    if len(unit_counts) > 4 and 10 * minority_count > number_count:
        return False  # Such as seats 12A to 31F.
    token_count = len(profile.tokens.get(name, ()))
    if token_count > MAX_TRACKED_TOKENS and 10 * text_count > number_count:
        return False  # Alphanumeric codes, of which some are all digits.
    has_many_values = values.overflowed or len(values.levels) > 3 * token_count + 1
    return number_count > text_count or (number_count > 1 and token_count <= 3 and has_many_values)


def _infer_role(
    name: str, is_numeric: bool, profile: TableProfile, table: Table
) -> tuple[Role, bool]:
    """Return the role of a column that no option names, and whether the evidence is weak."""
    values, hint = profile.values[name], classify_name(table, name)
    if 2 * values.date_count > profile.count_present(name):
        return Role.date, False
    level_count = len(values.levels)
    is_unique = level_count == values.filled_count > 1
    is_varied = values.overflowed or is_unique or level_count > max(10, values.filled_count / 2)
    is_first = name == table.names[0]
    if not is_numeric:
        is_label = is_unique or is_first or hint not in (None, NameHint.date)
        return Role.category if not is_varied else Role.identifier if is_label else Role.text, False
    index = profile.column_indices[name]
    minimum, maximum = profile.minima[index], profile.maxima[index]
    if hint is NameHint.date and any(
        low <= minimum <= maximum <= high for low, high in _DATE_RANGES
    ):
        return Role.date, False
    if profile.count_cells(name, CellClass.fractional):
        return Role.number, False
    samples = [minimum, maximum, *filter(None, map(parse_plain_number, values.levels))]
    if all(map(is_compact_date, samples)):
        return Role.date, False
    is_padded = is_unique and any(len(level) > 1 and level[0] == "0" for level in values.levels)
    if values.code_count or is_padded:
        return Role.identifier, False
    is_counter = profile.is_consecutive[index] and profile.row_count > 2
    if hint in (NameHint.identifier, NameHint.entity):
        is_doubtful = not is_varied or (hint is NameHint.entity and not is_counter)
        return Role.identifier if is_varied else Role.category, is_doubtful
    is_row_number = is_counter and minimum in (0, 1)
    if is_row_number and (is_first or hint is not None or not table.has_header):
        return Role.identifier, False
    if is_counter and is_first and profile.row_count >= 10:
        return Role.identifier, True
    may_be_unique = is_unique or (
        values.overflowed and maximum - minimum >= values.filled_count - 1
    )
    return Role.number, is_row_number or (may_be_unique and hint is NameHint.key_suffix)


def _collect_levels(name: str, profile: TableProfile) -> tuple[str, ...]:
    """Return a category's sorted levels, each in its most frequent spelling."""
    levels, markers = profile.values[name].levels, MISSING_MARKERS.union(profile.missing)
    counts = {text: count for text, count in levels.items() if text.lower() not in markers}
    # Among other uppercase region codes, NA is North America or Namibia.
    are_codes = all(text.isalpha() and text.isupper() and 1 < len(text) < 6 for text in counts)
    has_regions = not {"EU", "EMEA", "APAC", "US", "ZA", "DE", "GB"}.isdisjoint(counts)
    if "NA" in levels and "na" not in profile.missing and are_codes and has_regions:
        counts["NA"] = levels["NA"]
    variants: dict[str, Counter[str]] = {}
    for text in sorted(counts):
        variants.setdefault(normalize_level(text), Counter())[text] = counts[text]
    if len(variants) == 1 and all(len(text) <= 2 for text in counts):  # Genotypes: AA, Aa and aa.
        return tuple(sorted(counts))
    if merged := [group for group in variants.values() if len(group) > 1]:
        spellings = " and ".join(f'"{text}"' for text in merged[0])
        others = f", and likewise {len(merged) - 1} more" if len(merged) > 1 else ""
        logger.warning('In column "%s", %s count as one value%s.', name, spellings, others)
    return tuple(sorted((g.most_common(1)[0][0] for g in variants.values()), key=normalize_name))
