"""The unit of indexing with its typed metadata, and the record of an input that was skipped."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, NamedTuple

type MetadataValue = str | int | float | bool | date | datetime
type Metadata = dict[str, MetadataValue]

_MAX_NESTED_FIELD_COUNT = 50  # A larger object is probably keyed by data, not by field names.
_ISO_DATE = re.compile(r"[12]\d{3}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]{0,13} ?(?:Z|[+-][\d:]{2,5})?)?")
# Without leading zeros or a plus sign, which mark codes and telephone numbers.
_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,17})(\.\d{1,17})?", re.ASCII)
BOOLEANS = {"true": True, "false": False}


class Section(NamedTuple):
    """A part of a document, from the character `offset` in its text to the next section.

    `label` is a heading or a page ("page 3"). `anchor` is the HTML fragment, or else "".
    """

    offset: int
    label: str
    anchor: str = ""


@dataclass(frozen=True, slots=True)
class Document:
    """A text with a unique id. Both `title` and `text` are indexed.

    `path` is the real path of the source file, and `location` the position in it ("page 3").
    `metadata` has the other fields of a record or file; a missing value is an absent key.
    `sections` are in ascending order of offset.
    """

    id: str
    text: str
    title: str = ""
    path: str | None = None
    location: str = ""
    metadata: Metadata = field(default_factory=dict, hash=False)
    sections: tuple[Section, ...] = ()


@dataclass(frozen=True, slots=True)
class Skipped:
    """A file or record that was not indexed. `reason` is a fixed phrase, such as "encrypted"."""

    path: str
    reason: str
    detail: str = ""


class DocumentBatch(NamedTuple):
    """Consecutive documents of one input. `encoding` is that of a text file, if known."""

    documents: list[Document]
    skipped: list[Skipped]
    encoding: str | None = None


def convert_fields(
    fields: Mapping[str, Any], *, is_typed: bool = True, prefix: str = ""
) -> Metadata:
    """Return the non-missing values. `{"a": {"b": 1}}` becomes the field "a.b".

    ISO 8601 strings become dates. With `is_typed=False`, so do numbers and booleans.
    """
    metadata: Metadata = {}
    for key, value in fields.items():
        name = prefix + key
        if isinstance(value, str):
            if value := value.strip():
                metadata[name] = _parse_string(value, is_typed)
        elif isinstance(value, int):
            metadata[name] = value if -(2**63) <= value < 2**63 else str(value)
        elif isinstance(value, (float, date)):
            if value == value:
                metadata[name] = value
        elif isinstance(value, dict) and len(value) <= _MAX_NESTED_FIELD_COUNT and not prefix:
            metadata |= convert_fields(value, is_typed=is_typed, prefix=f"{name}.")
        elif isinstance(value, list | dict):
            if text := _join_scalars(value):
                metadata[name] = text
        elif value is not None:
            metadata[name] = str(value)
    return metadata


def _parse_string(text: str, is_typed: bool) -> MetadataValue:
    if text[4:5] == "-" and _ISO_DATE.fullmatch(text):
        try:
            return date.fromisoformat(text) if len(text) == 10 else datetime.fromisoformat(text)
        except ValueError:
            return text
    if is_typed:
        return text
    if number := _NUMBER.fullmatch(text):
        return float(text) if number[1] else int(text)
    return BOOLEANS.get(text.lower(), text)


def _join_scalars(container: list[Any] | dict[Any, Any]) -> str:
    """Join the scalars in a container with "; ". YAML aliases may repeat a nested container."""
    stack: list[Any] = [container]
    scalars, visited_ids = [], set()
    while stack:
        value = stack.pop()
        if not isinstance(value, list | dict):
            scalars += [] if value is None or value == "" else [str(value)]
        elif id(value) not in visited_ids:
            visited_ids.add(id(value))
            stack += reversed(value.values() if isinstance(value, dict) else value)
    return "; ".join(scalars)
