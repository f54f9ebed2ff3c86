"""The documents' fields as sorted columns, and `where` conditions on them."""

import os
import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from lsa.corpus.document import MetadataValue
from lsa.errors import InputError, NotFoundError, format_names, format_suggestion
from lsa.index.document_page import FIELD_PARSERS
from lsa.index.document_store import DocumentStore
from lsa.storage.string_array import StringArray

type Where = str | Iterable[str] | Mapping[str, Any] | None

_OPERATOR = re.compile(r"!=|<=|>=|==|=|<|>")
_YEAR_OR_MONTH = re.compile(r"(\d{4})(?:-(\d\d))?")
_BOOLEANS = {"true": True, "false": False}
# Values of one kind are compared with each other.
_KINDS = {"int": "number", "float": "number", "date": "time", "datetime": "time"}
_KIND_EXAMPLES = {"number": "a number", "time": "a date, as 2024-05-31", "bool": "true or false"}
_MAX_CACHED_MASKS = 16


class Condition(NamedTuple):
    field: str
    operator: str
    operand: str


class _SortedColumn(NamedTuple):
    """A field's values of one kind: document d has `values[codes[d]]`, or none if that is -1."""

    values: list[Any]
    codes: np.ndarray


class FieldIndex:
    """Evaluates conditions. A field's column is built from the pages when it is first used."""

    def __init__(self, documents: DocumentStore) -> None:
        self._documents = documents
        self._columns: dict[str, dict[str, _SortedColumn]] = {}
        self._masks: dict[tuple[Condition, ...], np.ndarray] = {}

    @cached_property
    def _type_counts(self) -> dict[str, Counter[str]]:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for page in self._documents.pages:
            code_counts = np.bincount(page.field_codes.data).tolist()
            for (type_name, name), count in zip(page.field_keys, code_counts, strict=False):
                if count:
                    counts[name][type_name] += count
        return dict(counts)

    @cached_property
    def types(self) -> dict[str, str]:
        """Each field's type name. "float" may include integers, and "datetime" dates."""
        widened = {
            frozenset({"int", "float"}): "float",
            frozenset({"date", "datetime"}): "datetime",
        }
        return {
            name: min(counts) if len(counts) == 1 else widened.get(frozenset(counts), "mixed")
            for name, counts in self._type_counts.items()
        }

    def get_values(self, name: str) -> list[MetadataValue | None]:
        """Return each document's value of a field, or None where it has none."""
        values = np.full(len(self._documents), None, object)
        for type_name, indices, texts in self._read_field(name):
            values[indices] = list(map(FIELD_PARSERS[type_name], texts))
        return values.tolist()

    def match(self, where: Where) -> np.ndarray | None:
        """Return the read-only boolean mask of the documents that satisfy `where`, if it is given.

        Every condition must hold, except that several `=` on one field are alternatives. A
        document without the field satisfies only `!=`.
        """
        if where is None:
            return None
        conditions = tuple(self._parse_where(where))
        if (mask := self._masks.get(conditions)) is None:
            mask = np.ones(len(self._documents), bool)
            alternatives: dict[str, np.ndarray] = {}
            for condition in conditions:
                matches = self._evaluate_condition(condition)
                if condition.operator == "=":
                    alternatives[condition.field] = matches | alternatives.get(
                        condition.field, False
                    )
                else:
                    mask &= matches
            for matches in alternatives.values():
                mask &= matches
            mask.flags.writeable = False
            if len(self._masks) >= _MAX_CACHED_MASKS:
                self._masks = {}
            self._masks[conditions] = mask
        return mask

    def _parse_where(self, where: Any) -> Iterator[Condition]:
        if isinstance(where, Mapping):
            for name, value in where.items():
                is_scalar = isinstance(value, str) or not isinstance(value, Iterable)
                operands = [value] if is_scalar else list(value)
                yield from (Condition(str(name), "=", str(operand)) for operand in operands)
                if not operands:  # An empty list of alternatives matches nothing.
                    yield Condition(str(name), "none", "")
            return
        is_single = isinstance(where, str | bytes | os.PathLike) or not isinstance(where, Iterable)
        for text in [where] if is_single else where:
            yield self._parse_condition(text)

    def _parse_condition(self, text: object) -> Condition:
        """Split `text` at the first operator that follows a field name, which may contain one."""
        splits = []
        for match in _OPERATOR.finditer(text if isinstance(text, str) else ""):
            name, operand = match.string[: match.start()], match.string[match.end() :]
            splits.append(Condition(name.strip(), match[0].replace("==", "="), operand.strip()))
        if not splits or not splits[-1].field:
            raise InputError(
                f"`where` cannot be {text!r:.80}; write FIELD=VALUE, or use !=, <, <=, > or >=."
            )
        return next((split for split in splits if split.field in self.types), splits[0])

    def _evaluate_condition(self, condition: Condition) -> np.ndarray:
        name, operator, operand = condition
        columns = self._get_columns(name)
        mask = np.zeros(len(self._documents), bool)
        if operator == "none":
            return mask
        ranges = {
            kind: found
            for kind, column in columns.items()
            if (found := _find_range(kind, column.values, operand))
        }
        if not ranges:
            expected = " or ".join(_KIND_EXAMPLES[kind] for kind in columns)
            raise InputError(f'`where` compares "{name}" with "{operand}"; give {expected}.')
        if len(ranges) > 1 and operator not in ("=", "!="):
            ranges.pop("str", None)  # A stray "n/a" among numbers is neither small nor large.
        for kind, (start, stop) in ranges.items():
            values, codes = columns[kind]
            low, high = {
                "<": (0, start),
                "<=": (0, stop),
                ">": (stop, len(values)),
                ">=": (start, len(values)),
            }.get(operator, (start, stop))
            mask |= (codes >= low) & (codes < high)
        return ~mask if operator == "!=" else mask

    def _get_columns(self, name: str) -> dict[str, _SortedColumn]:
        if name not in self._columns:
            indices_by_kind: dict[str, list[np.ndarray]] = defaultdict(list)
            keys_by_kind: dict[str, list[Any]] = defaultdict(list)
            for type_name, indices, texts in self._read_field(name):
                kind = _KINDS.get(type_name, type_name)
                parse = parse_instant if kind == "time" else FIELD_PARSERS[type_name]
                indices_by_kind[kind].append(indices)
                keys_by_kind[kind] += map(parse, texts)
            columns = {}
            for kind, keys in keys_by_kind.items():
                values = sorted(set(keys))
                ranks = dict(zip(values, range(len(values)), strict=True))
                codes = np.full(len(self._documents), -1, np.min_scalar_type(-len(values) - 1))
                codes[np.concatenate(indices_by_kind[kind])] = list(map(ranks.get, keys))
                columns[kind] = _SortedColumn(values, codes)
            self._columns[name] = columns
        return self._columns[name]

    def _read_field(self, name: str) -> Iterator[tuple[str, np.ndarray, list[str]]]:
        """Yield (type name, document indices, stored texts) for each page and type of a field."""
        if name not in self.types:
            known = (
                f"Its fields are {format_names(self.types, 40)}." if self.types else "It has none."
            )
            suggestion = format_suggestion(str(name), self.types)
            raise NotFoundError(f'The index has no field "{name}"{suggestion} {known}')
        for page, first in zip(self._documents.pages, self._documents.page_offsets, strict=False):
            for code, (type_name, field_name) in enumerate(page.field_keys):
                if field_name == name:
                    entries = np.flatnonzero(page.field_codes.data == code)
                    texts = StringArray.from_buffer(page.load_column("field_values").data)
                    rows = page.field_codes.offsets.searchsorted(entries, "right") - 1
                    yield type_name, first + rows, texts.take(entries).tolist()


def name_field_columns(field_names: Iterable[str], reserved: Container[str]) -> dict[str, str]:
    """Return each field's output column: its name, or "metadata.NAME" if that is `reserved`."""
    return {name: f"metadata.{name}" if name in reserved else name for name in field_names}


def _find_range(kind: str, values: list[Any], operand: str) -> tuple[int, int] | None:
    """Return the range of sorted `values` that equal `operand`; None if it is not of `kind`."""
    key: Any = operand
    try:
        if kind == "time":
            start, stop = _parse_period(operand)
            return bisect_left(values, start), bisect_right(values, stop)
        if kind == "bool":
            key = _BOOLEANS[operand.lower()]
        elif kind == "number":
            key = float(operand)
            with suppress(ValueError):
                key = int(operand)  # Exact beyond 2⁵³.
    except ValueError, KeyError, OverflowError:
        return None
    return (bisect_left(values, key), bisect_right(values, key)) if key == key else None


def parse_instant(text: str) -> datetime:
    """Parse an ISO 8601 date or time. One without a time zone is taken as UTC."""
    instant = datetime.fromisoformat(text)
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)


def _parse_period(text: str) -> tuple[datetime, datetime]:
    """Return the first and last instant of a year, a month, a day or a single time."""
    if match := _YEAR_OR_MONTH.fullmatch(text):
        year, month = int(match[1]), int(match[2] or 12)
        first = date(year, month if match[2] else 1, 1)
        last = date(year, 12, 31) if month == 12 else date(year, month + 1, 1) - timedelta(1)
    else:
        try:
            first = last = date.fromisoformat(text)
        except ValueError:
            return parse_instant(text), parse_instant(text)
    return datetime.combine(first, time.min, UTC), datetime.combine(last, time.max, UTC)
