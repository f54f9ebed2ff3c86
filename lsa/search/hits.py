"""Search result records."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

# Maps (document index, field name) to that field and any others that were read with it.
type FieldLoader = Callable[[int, str], Mapping[str, Any]]


@dataclass(frozen=True)
class Contribution:
    """One word's part of a score: `keyword` from the term match, `latent` from the cosine.

    `shared` is True if the query has the word too.
    """

    word: str
    shared: bool
    keyword: float
    latent: float

    @property
    def score(self) -> float:
        return self.keyword + self.latent


@dataclass(frozen=True, eq=False)
class Hit:
    """A search result. The document's text is read only when a field that needs it is accessed.

    Attributes:
        query: The id of the query or of the compared document; for a query with no id, its text.
        rank: The position in the results, from 1.
        path: The absolute path of the document's file, or None if it came from no file.
        title: The document's title, or else the start of its first line.
        snippet: The text that best matches the query; for a similar document, its opening.
        location: The heading or page of the match, such as "page 3", or empty.
        highlights: The (start, end) of each matching or related word in `snippet`.
        explanation: With `explain=True`, the parts of `score`, largest first.
        anchor: The HTML fragment of the matching section, without "#", or empty.
        passage: The text around the match, up to about 1,500 characters of one section.
        metadata: The document's fields.
    """

    query: str
    rank: int
    id: str
    path: str | None
    score: float
    title: str
    snippet: str
    location: str
    highlights: tuple[tuple[int, int], ...]
    explanation: tuple[Contribution, ...]
    # A plain default would be a class attribute, which `LazyHit.__getattr__` never sees.
    anchor: str = field(default_factory=str)
    passage: str = field(default_factory=str)
    metadata: dict[str, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[type[Hit], tuple[Any, ...]]:
        return Hit, tuple(getattr(self, item.name) for item in fields(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Hit) and self.__reduce__() == other.__reduce__()

    def __hash__(self) -> int:
        return hash((self.query, self.rank, self.id, self.score))

    def __repr__(self) -> str:
        return (
            f"Hit(rank={self.rank}, id={self.id!r}, score={self.score:.4f}, title={self.title!r})"
        )


class LazyHit(Hit):
    """A hit that calls `loader` for a missing field. `dataclasses.replace` passes `loaded`."""

    def __init__(
        self,
        query: str,
        rank: int,
        id: str,
        score: float,
        loader: FieldLoader | None = None,
        document_index: int = -1,
        **loaded: Any,
    ) -> None:
        state = self.__dict__  # Several times faster than `object.__setattr__` for each field.
        state["query"], state["rank"], state["id"], state["score"] = query, rank, id, score
        state["_loader"], state["_document_index"] = loader, document_index
        if loaded:
            state |= loaded

    if not TYPE_CHECKING:  # Otherwise type checkers would accept any attribute.

        def __getattr__(self, name: str) -> Any:
            if name not in self.__dataclass_fields__:
                raise AttributeError(f"'Hit' object has no attribute {name!r}")
            loaded = self._loader(self._document_index, name)
            for loaded_name, value in loaded.items():
                object.__setattr__(self, loaded_name, value)
            return loaded[name]


def create_hits(
    query: str,
    documents: Sequence[int],
    ids: Sequence[str],
    scores: Sequence[float],
    loader: FieldLoader,
) -> list[Hit]:
    """Return a query's hits."""
    rows = enumerate(zip(documents, ids, scores, strict=True), 1)
    return [LazyHit(query, rank, id, score, loader, index) for rank, (index, id, score) in rows]
