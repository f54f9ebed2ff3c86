"""The arguments of an update: validated, with inputs separated into sources and documents."""

import operator
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import chain, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from lsa.corpus.document import Document, Metadata, Section, Skipped
from lsa.corpus.sources import Source
from lsa.errors import InputError
from lsa.indexing.custom_reducer import CustomReducer
from lsa.indexing.frames import is_frame, read_frame
from lsa.runtime.memory import resolve_memory_budget
from lsa.runtime.threads import resolve_job_count
from lsa.validation import check_choice
lazy from lsa.corpus.stream_sources import read_nltk_corpus

_CALL_OPTIONS = ("existing", "strict", "memory", "jobs", "client")
_MAX_PATH_LENGTH = 1000
_FIELD_CONVERTERS: dict[type, Any] = {
    bool: bool,
    int: int,
    float: float,
    str: str,
    datetime: lambda value: datetime.combine(value.date(), value.timetz()),
    date: lambda value: date.fromordinal(value.toordinal()),
}


class _FrameInput(NamedTuple):
    frame: Any
    text_column: Any
    id_column: Any


@dataclass(frozen=True, kw_only=True)
class UpdateRequest:
    """What to change in an index, and the resources to use.

    Attributes:
        removed: Ids or paths of the documents to remove.
        settings: The settings to change.
        previous_reducer: The reducer that was last passed to this `Index` object.
        existing: What to do with an existing index: "refresh" accepts no new source, "add"
            accepts any, and "replace" discards the index.
        scope: The real paths to compare with the file catalog. None means all the sources.
        incremental: Whether changes may be folded in, rather than refitting the model.
        replaces_ids: Whether a new document replaces the stored one that has its id.
        allows_empty: Whether a new index may have no documents.
        must_exist: Whether it is an error if the directory has no index.
    """

    sources: Sequence[Source] = ()
    documents: Iterator[Any] | _FrameInput | None = None
    removed: Sequence[Any] = ()
    removed_sources: Sequence[Source] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    reducer: CustomReducer | None = None
    previous_reducer: CustomReducer | None = None
    existing: str = "refresh"
    scope: Sequence[str] | None = None
    incremental: bool = False
    replaces_ids: bool = False
    allows_empty: bool = False
    must_exist: bool = False
    strict: bool = False
    memory: int | str | None = None
    jobs: int | None = None
    client: Any = None

    def __post_init__(self) -> None:
        check_choice("existing", self.existing, ("refresh", "add", "replace"))
        resolve_job_count(self.jobs)
        if self.memory is not None:
            resolve_memory_budget(self.memory)


def create_request(
    inputs: Any, options: Mapping[str, Any], operation: Mapping[str, Any]
) -> UpdateRequest:
    """Validate a user's `inputs` and `options`. `operation` has other `UpdateRequest` fields."""
    settings = dict(options)
    fields = {name: settings.pop(name) for name in _CALL_OPTIONS if name in settings}
    reducer, labels = settings.pop("reducer", None), settings.pop("labels", None)
    if reducer is not None and settings.get("n_components") is not None:
        raise InputError("With `reducer`, set `n_components` on the reducer itself.")
    if reducer is None and labels is not None:
        raise InputError("`labels` are for a supervised reducer; give the `reducer` with them.")
    if is_frame(inputs) and not _is_series_of_objects(inputs):
        # These options describe the frame, so they are not settings for reading the files.
        columns = settings.pop("text_column", None), settings.pop("id_column", None)
        sources: list[Source] = []
        documents: Any = _FrameInput(inputs, *columns)
    else:
        sources, documents = _partition_inputs(inputs)
    if operation["must_exist"]:  # The method, such as `add`, decides what `existing` is.
        check_choice("existing", fields.get("existing", "refresh"), ["refresh"])
    fields |= operation
    if fields.get("existing") == "add" and fields.get("scope") is not None:
        fields["scope"] = None if settings else [source.path for source in sources]
    return UpdateRequest(
        sources=sources,
        documents=documents,
        settings=settings,
        reducer=None if reducer is None else CustomReducer.from_estimator(reducer, labels),
        **fields,
    )


def convert_to_documents(request: UpdateRequest, first_id: int) -> Iterator[Document | Skipped]:
    """Validate the request's documents. One with no id gets `first_id` plus its position."""
    items: Iterable[Any] = request.documents or ()
    if isinstance(items, _FrameInput):
        items = read_frame(*items, first_id=None if request.replaces_ids else first_id)
    for position, item in enumerate(items):
        if isinstance(item, str):
            yield Document(str(first_id + position), item)
        else:
            yield item if isinstance(item, Skipped) else _validate_document(item, position)


def _is_series_of_objects(frame: Any) -> bool:
    is_series = not hasattr(frame, "collect") and len(frame.shape) == 1
    return is_series and isinstance(next(iter(frame), None), os.PathLike | Document)


def _partition_inputs(inputs: Any) -> tuple[list[Source], Iterator[Any] | None]:
    """Return the sources, and a lazy iterator over the other items if there are any.

    A string on its own is a path; a string in a collection is a text.
    """
    items = _iterate_inputs(inputs)
    head = list(islice(items, 1))
    if isinstance(inputs, list | tuple) or (head and isinstance(head[0], os.PathLike)):
        head += items
    if head and all(isinstance(item, str) and _is_existing_path(item) for item in head):
        raise InputError(
            f'Strings in a list are texts, but "{head[0]}" names a file or directory. Pass '
            "pathlib.Path objects to index files, or lsa.Document objects to index these words."
        )
    sources = [Source.from_path(item) for item in head if isinstance(item, os.PathLike)]
    head = [item for item in head if not isinstance(item, os.PathLike)]
    return sources, chain(head, items) if head else None


def _iterate_inputs(inputs: Any) -> Iterator[Any]:
    if isinstance(inputs, str):
        return iter([_LiteralPath(inputs)])
    if isinstance(inputs, os.PathLike | Document):
        return iter([inputs])
    if isinstance(inputs, Mapping):
        return (Document(id, text) for id, text in inputs.items())
    if hasattr(inputs, "fileids"):
        return read_nltk_corpus(inputs)
    if isinstance(inputs, bytes) or hasattr(inputs, "columns") or not isinstance(inputs, Iterable):
        raise InputError(f"Expected paths, texts or Documents, not a {type(inputs).__name__}.")
    return iter(inputs)


class _LiteralPath(os.PathLike[str]):
    """A path without normalization: `Path("")` would mean the current directory."""

    def __init__(self, path: str) -> None:
        self._path = path

    def __fspath__(self) -> str:
        return self._path


def _is_existing_path(text: str) -> bool:
    return len(text) < _MAX_PATH_LENGTH and os.path.exists(text)


def _validate_document(item: Any, position: int) -> Document:
    """Return `item` with a string id and title and a real path, or raise InputError."""
    if not isinstance(item, Document):
        raise InputError(f"Item {position} is {item!r:.40}, which is not a text or a Document.")
    if not isinstance(item.text, str):
        raise InputError(f'The text of "{item.id}" is {item.text!r:.40}, which is not a string.')
    id = str(item.id)
    if not id or "\0" in id or id.encode(errors="replace").decode() != id:
        raise InputError(f"{id!r} cannot be an id; give non-empty, valid Unicode without NUL.")
    is_plain = item.path is None and item.metadata == {} and item.sections == ()
    if is_plain and id is item.id and isinstance(item.title, str) and item.location == "":
        return item
    return Document(
        id,
        item.text,
        str(item.title or ""),
        os.path.realpath(item.path) if item.path else None,
        str(item.location or ""),
        _validate_metadata(item),
        _validate_sections(item),
    )


def _validate_metadata(document: Document) -> Metadata:
    """Return the fields as built-in values, without the missing ones (None, NaN and NaT)."""
    if not isinstance(document.metadata, Mapping):
        raise InputError(f'The metadata of "{document.id}" must be a mapping from name to value.')
    metadata = {}
    for name, value in document.metadata.items():
        if isinstance(value, np.datetime64) and np.datetime_data(value.dtype)[0].endswith("s"):
            value = value.astype("datetime64[us]")  # A finer unit would convert to an integer.
        value = value.item() if isinstance(value, np.generic) else value
        if value is None or (isinstance(value, float | datetime) and value != value):
            continue
        if type(value) not in _FIELD_CONVERTERS:  # Such as an enum or a pandas Timestamp.
            base = next((base for base in _FIELD_CONVERTERS if isinstance(value, base)), None)
            if base is None:
                raise InputError(
                    f'The field "{name}" of "{document.id}" is {value!r:.40}; give a string, '
                    "number, boolean, date or datetime."
                )
            value = _FIELD_CONVERTERS[base](value)
        metadata[str(name)] = value
    return metadata


def _validate_sections(document: Document) -> tuple[Section, ...]:
    try:
        sections = tuple(Section(*section) for section in document.sections)
        bounds = [-1, *(operator.index(s.offset) for s in sections), len(document.text) + 1]
    except TypeError:
        bounds = [0, 0]
    if any(previous >= offset for previous, offset in pairwise(bounds)):
        raise InputError(
            f'The sections of "{document.id}" must be (offset, label) or (offset, label, anchor), '
            "with ascending offsets within its text."
        )
    return tuple(Section(int(s.offset), str(s.label), str(s.anchor)) for s in sections)
