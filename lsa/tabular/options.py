"""The options that control how a table is read and preprocessed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from lsa.errors import InputError
from lsa.streams.decoding import check_encoding
from lsa.validation import check_choice, check_count

ColumnKey = str | int  # A name or 1-based index; in a list, also a range or a glob.


@dataclass(frozen=True)
class TableOptions:
    """The keywords that the table functions share. docs/tables.md describes them."""

    target: ColumnKey | None = None
    columns: Sequence[ColumnKey] = ()
    drop: Sequence[ColumnKey] = ()
    keep: Sequence[ColumnKey] = ()
    carry: Sequence[ColumnKey] = ()
    category: Sequence[ColumnKey] = ()
    ordinal: Mapping[ColumnKey, Sequence[Any]] | Sequence[str] = ()  # Or strings "COLUMN=A,B,C".
    log: bool = False
    log_columns: Sequence[ColumnKey] = ()
    impute: bool = False
    missing: Sequence[str] = ()
    sheet: str | int | None = None
    header_row: int | None = None
    transpose: bool = False
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    memory: str | int | None = None
    jobs: int | None = None

    def __post_init__(self) -> None:
        for name in ("columns", "drop", "keep", "carry", "category", "log_columns", "missing"):
            value = getattr(self, name)
            values = (value,) if isinstance(value, str | int | float) else tuple(value)
            object.__setattr__(self, name, values)
        object.__setattr__(self, "ordinal", _parse_level_orders(self.ordinal))
        for name in ("impute", "log", "transpose"):
            check_choice(name, getattr(self, name), (True, False))
        if self.encoding is not None:
            check_encoding(self.encoding)
        if self.decimal is not None:
            check_choice("decimal", self.decimal, ("point", "comma"))
        if self.date_order is not None:
            check_choice("date_order", self.date_order, ("dmy", "mdy"))
        if self.header_row is not None:
            check_count("header_row", self.header_row, 0)

    @classmethod
    def split_keywords(cls, keywords: dict[str, Any]) -> tuple[Self, dict[str, Any]]:
        """Return the options among `keywords`, and the other keywords. None values are omitted."""
        others = {name: value for name, value in keywords.items() if value is not None}
        options = {
            field.name: others.pop(field.name) for field in fields(cls) if field.name in others
        }
        return cls(**options), others


def _parse_level_orders(orders: Any) -> dict[ColumnKey, list[str]]:
    if isinstance(orders, Mapping):
        return {key: list(map(str, levels)) for key, levels in orders.items()}
    parsed: dict[ColumnKey, list[str]] = {}
    for text in [orders] if isinstance(orders, str) else orders:
        key, _, levels = str(text).partition("=")
        if not levels:
            raise InputError(
                f'`ordinal` cannot be "{text}"; write it like "size=small,medium,large".'
            )
        parsed[key.strip()] = [
            level.strip() for level in levels.split(" < " if " < " in levels else ",")
        ]
    return parsed
