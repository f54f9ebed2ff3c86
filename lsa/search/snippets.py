"""Titles and one-line snippets with highlighted matches."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lsa.corpus.document import Document
from lsa.index.document_store import get_display_title
from lsa.text.segmentation import split_message

SNIPPET_WIDTH, PASSAGE_WIDTH = 220, 1500
_CONTEXT_WIDTH = 40
_SENTENCE_END = re.compile(r"[.!?।؟][\"')”]?\s+|[。！？]|\n\s*\n")
_SPACE = re.compile(r"\s+")


class Highlight(NamedTuple):
    """A match in a text. Each distinct term adds its weight to a window once."""

    start: int
    end: int
    term: str
    weight: float


class Snippet(NamedTuple):
    text: str
    highlights: tuple[tuple[int, int], ...] = ()


def get_hit_title(document: Document) -> str:
    """Return a document's title, else its subject line, else its first line."""
    return (
        document.title
        or split_message(document.text[:10_000]).subject
        or get_display_title(document)
    )


def extract_body(document: Document) -> str:
    """Return a document's text without mail headers or a first line that repeats its title."""
    message = split_message(document.text)
    if message.subject and message.body.strip():
        return message.body
    heading = re.match(r"\s*(.{1,200})\n\s*\n(?=\s*\S)", document.text[:1000])
    if heading and " ".join(heading[1].split()) == get_display_title(document):
        return document.text[heading.end() :]
    return document.text if document.text[:1000].strip() or not document.title else document.title


def select_best_window(highlights: Sequence[Highlight]) -> tuple[float, Sequence[Highlight]]:
    """Return the weight and members of the first best run of highlights that fits a snippet."""
    best, best_weight, stop = highlights[:0], 0.0, 0
    for first, highlight in enumerate(highlights):
        while stop < len(highlights) and (
            stop <= first or highlights[stop].end - highlight.start < SNIPPET_WIDTH - _CONTEXT_WIDTH
        ):
            stop += 1
        window = highlights[first:stop]
        weight = sum({item.term: item.weight for item in reversed(window)}.values()) * (
            1 + len(window) / 1000
        )
        if weight > best_weight:
            best, best_weight = window, weight
    # Leading repeats of later terms would only push the rest out of the snippet.
    while any(
        item.term == best[0].term and item.weight >= best[0].weight for item in best[1:]
    ) and best[0].weight < max(item.weight for item in best):
        best = best[1:]
    return best_weight, best


def extract_snippet(text: str, highlights: Sequence[Highlight], first: int, last: int) -> Snippet:
    """Return the text around `text[first:last]` on one line, with highlight offsets."""
    start = _find_start(text, first, last)
    stop = _find_stop(text, max(last, start + SNIPPET_WIDTH), last)
    line, spans = "…" * _is_inside_sentence(text, start), []
    for left, right in merge_spans(
        (m.start, m.end) for m in highlights if start <= m.start and m.end <= stop
    ):
        line += _SPACE.sub(" ", text[start:left])
        word, start = _SPACE.sub(" ", text[left:right]), right
        spans.append((len(line), len(line) + len(word)))
        line += word
    line += _SPACE.sub(" ", text[start:stop]).rstrip()
    return Snippet(line + "…" * _is_truncated(text, stop), tuple(spans))


def extract_passage(text: str, first: int = 0, last: int = 0) -> str:
    """Return at most PASSAGE_WIDTH characters around `text[first:last]`, in whole sentences."""
    start = max(0, min(first - PASSAGE_WIDTH // 3, len(text) - PASSAGE_WIDTH))
    stop = max(start + PASSAGE_WIDTH, last)
    if start and (
        match := _SENTENCE_END.search(text, start, first) or _SPACE.search(text, start, first)
    ):
        start = match.end()
    if stop < len(text):
        earliest = max(last, stop - PASSAGE_WIDTH // 3)
        ends = [match.end() for match in _SENTENCE_END.finditer(text, earliest, stop)]
        stop = ends[-1] if ends else _find_stop(text, stop, last)
    return text[start:stop].strip()


def extract_lead(text: str) -> Snippet:
    line = " ".join(text[: 10 * SNIPPET_WIDTH].split()) or " ".join(
        text.lstrip()[: 10 * SNIPPET_WIDTH].split()
    )
    stop = _find_stop(line, SNIPPET_WIDTH, 0)
    return Snippet(line[:stop] + "…" * _is_truncated(line, stop))


def _find_start(text: str, first: int, last: int) -> int:
    """Return the start of the sentence if it fits in the snippet, else that of a word."""
    earliest = max(0, min(first, last - SNIPPET_WIDTH))
    ends = [match.end() for match in _SENTENCE_END.finditer(text, earliest, first)]
    if ends or not earliest:
        start = ends[-1] if ends else 0
    else:
        start = max(earliest, first - 2 * _CONTEXT_WIDTH)
        start = space.end() if (space := _SPACE.search(text, start, first)) else start
    return first - len(text[start:first].lstrip())


def _find_stop(text: str, stop: int, last: int) -> int:
    if stop >= len(text):
        return len(text)
    spaces = [
        space.start() for space in _SPACE.finditer(text, max(last, stop - _CONTEXT_WIDTH), stop + 1)
    ]
    return spaces[-1] if spaces else stop


def _is_inside_sentence(text: str, start: int) -> bool:
    before = text[max(0, start - _CONTEXT_WIDTH) : start]
    ends = [match.end() for match in _SENTENCE_END.finditer(before)]
    return bool(before[ends[-1] if ends else 0 :].strip())


def _is_truncated(text: str, stop: int) -> bool:
    return bool(text[stop : stop + SNIPPET_WIDTH].strip()) and text[stop - 1] not in ".!?。"


def merge_spans(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Merge spans that touch or overlap, as CJK unigrams and bigrams do."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], end)
        else:
            merged.append((start, end))
    return merged
