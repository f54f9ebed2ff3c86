"""Remove the text of individual documents from a report's data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lsa.corpus.document import Document

# Two would not be enough: a reply quotes the message that it answers.
MIN_DOCUMENT_COUNT = 3


def redact_report(
    data: dict[str, Any],
    documents: Sequence[Document],
    duplicate_ids: Iterable[Sequence[str]],
    is_split: bool,
) -> None:
    """Replace titles with ids, and drop texts, links, keywords and parser messages, in place.

    A cluster, topic or directory keeps only the words that `MIN_DOCUMENT_COUNT` of its documents
    contain. The members of a list in `duplicate_ids` count as one document, and so do the parts
    of a document if `is_split`.

    Args:
        documents: The mapped documents, in the order of the map.
    """
    for group in data["duplicates"]["groups"]:
        group["title"] = group["ids"][0]
    for file in data["skipped"]["files"] if data["skipped"] else ():
        file["detail"] = ""
    if not data["map"]:
        return
    data["map"] |= {
        "titles": data["map"]["ids"],
        "texts": [""] * len(documents),
        "urls": [""] * len(documents),
        "keywords": [[]] * len(documents),
        "truncatedIndices": [],
    }
    original_ids = {id: ids[0] for ids in duplicate_ids for id in ids}
    texts = [_get_origin_and_text(document, original_ids, is_split) for document in documents]
    for kind, grouping in data["groupings"].items():
        members: list[list[tuple[str, str]]] = [[] for _ in grouping["names"]]
        for label, text in zip(grouping["labels"], texts, strict=True):
            if label >= 0:
                members[label].append(text)
        for label, words in enumerate(grouping["words"]):
            words = grouping["words"][label] = [w for w in words if _is_common(w, members[label])]
            if kind in ("cluster", "topic"):
                grouping["names"][label] = ", ".join(words[:3]) or f"{kind} {label + 1}"
    for topic in data["topics"]:
        topic["titles"] = topic["ids"]


def _get_origin_and_text(
    document: Document, original_ids: Mapping[str, str], is_split: bool
) -> tuple[str, str]:
    """Return the id under which `document` is counted, and its lower-cased text."""
    id = original_ids.get(document.id, document.id)
    origin = (id.rpartition("#")[0] or id) if is_split else id
    return origin, f"{document.title}\n{document.text}".lower()


def _is_common(word: str, texts: Iterable[tuple[str, str]]) -> bool:
    origins = set()
    for origin, text in texts:
        if word.lower() in text:
            origins.add(origin)
            if len(origins) == MIN_DOCUMENT_COUNT:
                return True
    return False
