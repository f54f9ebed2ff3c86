"""The role and encoding of each column. A saved model stores them, to preprocess new data alike."""

import re
from dataclasses import asdict, dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any, Self

from lsa.errors import StorageError
from lsa.tables.table import deduplicate_names, normalize_name

# Role values and dataclass field names are keys in the model file, except as mapped below.
VERSION = 2  # Version 1 lacks `Column.encoding` and `Column.log_offset`, and has their defaults.
_LOCALE_KEY = "second_reading"  # Stores `Column.alternate_locale`.

_INSIGNIFICANT_SUFFIX = re.compile(r"\.$|(?<=\d)\.0$")
_BOOLEAN_CODES = {"false": "0", "true": "1"}


class Role(StrEnum):
    number = "number"
    category = "category"
    ordinal = "ordinal"
    target = "target"
    identifier = "identifier"
    date = "date"
    text = "text"
    dropped = "dropped"
    empty = "empty"


class Encoding(StrEnum):
    dummy = "dummy"  # An indicator for each level but the first.
    one_hot = "one_hot"  # An indicator for each level.
    ordinal = "ordinal"  # The level's 1-based rank.


CARRIED_ROLES = (Role.identifier, Role.date, Role.text)  # Copied to the output unchanged.


@dataclass(frozen=True)
class Column:
    name: str
    role: Role
    levels: tuple[str, ...] = ()  # Of a category or a non-numeric target.
    unit: str = ""
    is_date: bool = False  # Its values are days since 1970-01-01.
    alternate_locale: bool = False  # Parsed with a decimal comma, or with the day first.
    fill: float | None = None  # The imputed value, or the index of the imputed level.
    encoding: Encoding = Encoding.dummy  # Of `levels`.
    log_offset: float | None = None  # If set, a value x is replaced with ln(x + log_offset).

    @property
    def is_used(self) -> bool:
        return self.role in (Role.number, Role.category, Role.ordinal)

    @property
    def first_indicator(self) -> int:
        """The index of the first level that has an indicator."""
        return int(self.encoding is Encoding.dummy)

    @property
    def features(self) -> list[str]:
        """The names of the matrix columns that encode this column."""
        if self.role is Role.category:
            return [f"{self.name}_{level}" for level in self.levels[self.first_indicator :]]
        return [self.name] if self.is_used else []


@dataclass(frozen=True)
class TableSchema:
    columns: tuple[Column, ...]
    missing: tuple[str, ...] = ()  # The user's additional missing-value markers.
    has_header: bool = True
    delimiter: str | None = None

    @cached_property
    def used_columns(self) -> list[Column]:
        return [column for column in self.columns if column.is_used]

    @cached_property
    def target(self) -> Column | None:
        return next((column for column in self.columns if column.role is Role.target), None)

    @cached_property
    def feature_columns(self) -> list[Column]:
        """For each feature, the column that it encodes."""
        return [column for column in self.used_columns for _ in column.features]

    @cached_property
    def features(self) -> list[str]:
        """The feature names. An indicator is renamed if a column of the table has its name."""
        categories = (column for column in self.used_columns if column.role is Role.category)
        indicators = [name for column in categories for name in column.features]
        renamed = iter(deduplicate_names(indicators, (column.name for column in self.columns)))
        return [next(renamed) if c.role is Role.category else c.name for c in self.feature_columns]

    @cached_property
    def indicator_features(self) -> list[int]:
        return [i for i, column in enumerate(self.feature_columns) if column.role is Role.category]

    def to_json(self) -> dict[str, Any]:
        data = asdict(self)
        for column in data["columns"]:
            column[_LOCALE_KEY] = column.pop("alternate_locale")
        return {"version": VERSION, **data}

    @classmethod
    def from_json(cls, data: Any, path: object) -> Self:
        """Invert `to_json`. `path` names the model file in errors."""
        try:
            if data["version"] > VERSION:
                raise StorageError(f"{path} was written by a newer lsa. Upgrade lsa to open it.")
            columns = tuple(_parse_column(dict(column)) for column in data["columns"])
            return cls(columns, tuple(data["missing"]), data["has_header"], data["delimiter"])
        except (KeyError, TypeError, ValueError) as error:
            raise StorageError(f"{path} is damaged; fit the model and save it again.") from error


def _parse_column(data: dict[str, Any]) -> Column:
    data["alternate_locale"] = data.pop(_LOCALE_KEY)
    data["role"], data["levels"] = Role(data["role"]), tuple(data["levels"])
    data["encoding"] = Encoding(data.get("encoding", Encoding.dummy))
    return Column(**data)


def normalize_level(value: str) -> str:
    """Return a key shared by variants of one category level: "Red" and "RED.", true and 1.0."""
    key = normalize_name(value.strip("\0"))  # Fixed-width exports pad with NUL.
    key = _INSIGNIFICANT_SUFFIX.sub("", key) or key
    return _BOOLEAN_CODES.get(key, key)
