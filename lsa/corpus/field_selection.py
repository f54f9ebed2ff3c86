"""Select the fields of a record that contain its id, title and text."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lsa.corpus.sources import ReadOptions
from lsa.errors import InputError, format_names, format_suggestion

SAMPLE_RECORD_COUNT = 200

_ID_NAMES = ("_id", "id", "doc_id", "docid", "document_id", "docno")
TITLE_NAMES = ("title", "subject", "headline")
TEXT_NAMES = ("text", "contents", "content", "body", "abstract", "full_text")

type _Sample = Sequence[Mapping[str, Any]]


class RecordFields(NamedTuple):
    id: str | None
    title: str | None
    text: tuple[str, ...]


def select_fields(
    sample: _Sample, options: ReadOptions, source_name: str, *, log_choice: bool = True
) -> RecordFields:
    """Return the fields that `options` names, and infer the others from `sample`."""
    names = list(dict.fromkeys(name for record in sample for name in record))
    if not names:
        raise InputError(f"{source_name} has no records with fields, so no column can be selected.")
    if options.id_column is None:
        id_field = _find_first_name(_ID_NAMES, names)
    else:
        id_field = _resolve_column(options.id_column, names, source_name)
    title_field = _find_first_name(TITLE_NAMES, names)
    text_fields = tuple(_resolve_column(name, names, source_name) for name in options.text_column)
    if not text_fields:
        candidates = [name for name in names if name not in (id_field, title_field)]
        text_field = _find_first_name(TEXT_NAMES, candidates)
        text_field = text_field or _infer_text_field(sample, candidates, title_field, source_name)
        if log_choice and _normalize_name(text_field) != "text" and len(candidates) > 1:
            message = 'The text of %s is taken from "%s"; `text_column` selects other columns.'
            logging.getLogger(__name__).warning(message, source_name, text_field)
        text_fields = (text_field,)
    title_field = title_field or "title"  # Records after the sample may have one.
    return RecordFields(id_field, None if title_field in text_fields else title_field, text_fields)


def find_fallback_text(
    record: Mapping[str, Any], fields: RecordFields, is_json: bool
) -> str | None:
    """Return the field with the text of a record in which the inferred text field is empty."""
    names = [name for name, value in record.items() if value and name not in fields[:2]]
    if (name := _find_first_name(TEXT_NAMES, names)) or not is_json or fields.text[0] in record:
        return name
    counts = {name: _count_words(flatten_value(record[name])[:2000]) for name in names}
    return max((n for n in names if counts[n] >= 3), key=counts.__getitem__, default=None)


def has_text_field(sample: _Sample) -> bool:
    """Return whether records have a field with a conventional text name, or with prose."""
    names = list({name for record in sample for name in record})
    return _find_first_name(TEXT_NAMES, names) is not None or any(
        _compute_mean_word_count(sample, name) >= 3 for name in names
    )


def _normalize_name(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")


def _find_first_name(candidates: Sequence[str], names: Sequence[str]) -> str | None:
    """Return the entry of `names` that matches the earliest of `candidates`, in any case."""
    normalized = {_normalize_name(name): name for name in reversed(names)}
    return next((c if c in names else normalized[c] for c in candidates if c in normalized), None)


def _resolve_column(column: str, names: Sequence[str], source_name: str) -> str:
    """Find `column` by its name, in any case, or by its 1-based position."""
    if column in names:
        return column
    if name := _find_first_name([_normalize_name(column)], names):
        return name
    if column.isdecimal() and 1 <= int(column) <= len(names):
        return names[int(column) - 1]
    suggestion = format_suggestion(column, names)
    hint = f"; it has {format_names(names)}." if suggestion == "." else suggestion
    raise InputError(f'No column "{column}" in {source_name}{hint}')


def _infer_text_field(
    sample: _Sample, names: Sequence[str], title_field: str | None, source_name: str
) -> str:
    """Return the only field whose mean word count is at least 3 and over a third of the maximum."""
    word_counts = {name: _compute_mean_word_count(sample, name) for name in names}
    max_count = max(word_counts.values(), default=0.0)
    longest = [name for name, count in word_counts.items() if count > 0 and count * 3 > max_count]
    prose_fields = [name for name in longest if word_counts[name] >= 3]
    if title_field is not None:  # A title is a better text than authors or a citation.
        prose_fields = [name for name in prose_fields if not _is_list_of_names(sample, name)]
    if len(prose_fields) == 1:
        return prose_fields[0]
    if len(longest) == len(names) == 1 and word_counts[longest[0]] < 3:
        return longest[0]
    if title_field is not None and not prose_fields:
        return title_field
    prose_fields += [title_field] if title_field else []
    raise InputError(
        f"The text column of {source_name} is ambiguous; choose from "
        f"{format_names(prose_fields or names or list(sample[0]))} with `text_column`."
    )


def _is_list_of_names(sample: _Sample, name: str) -> bool:
    """Return whether most words of a field are capitalized, initials or codes."""
    words = " ".join(flatten_value(record.get(name))[:2000] for record in sample).split()
    common_words = [w for w in words if len(w.strip(",.;:")) > 2 and not w.istitle()]
    return sum(not any(map(str.isdigit, word)) for word in common_words) < len(words) / 4


def _compute_mean_word_count(sample: _Sample, name: str) -> float:
    texts = [text[:2000] for record in sample if (text := flatten_value(record.get(name)))]
    return sum(map(_count_words, texts)) / max(len(texts), 1)


def _count_words(text: str) -> float:
    # Scripts from U+0E00 (Thai) on are written without spaces, at about two letters a word.
    spaced_count = sum(any(map(str.isalpha, word)) for word in text.split())
    return max(spaced_count, sum(letter >= "\u0e00" and letter.isalpha() for letter in text) / 2)


def flatten_value(value: Any) -> str:
    """Return the scalars in a JSON value as text, one on each line, without the keys."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return "\n".join(filter(None, map(flatten_value, items)))
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None or value != value else str(value)
