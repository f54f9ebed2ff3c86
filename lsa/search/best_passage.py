"""Find the passage of a hit that best matches the query, reading little of a long document."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from lsa.corpus.document import Document, Section
from lsa.errors import NotFoundError, format_suggestion
from lsa.index.index_reader import IndexReader
from lsa.indexing.passages import CHECKPOINT_BYTES
from lsa.search import passage_scoring
from lsa.search.explain import compute_latent_contributions
from lsa.search.phrases import Phrase, find_matches
from lsa.search.query_analysis import Query
from lsa.search.scoring import ScoringFunction
from lsa.search.snippets import (
    PASSAGE_WIDTH,
    Highlight,
    Snippet,
    extract_body,
    extract_lead,
    extract_passage,
    extract_snippet,
    select_best_window,
)
from lsa.search.term_vector import get_full_text, vectorize_text
from lsa.storage.string_array import hash_strings

_HEAD_BYTES = 1 << 14
# Checkpoints are at whitespace, so text without any can have a byte range of any size.
_MAX_REGION_BYTES = 1 << 21
_MIN_SECTION_LENGTH = 200
_RELATED_TERMS = 4
_PHRASE_WEIGHT = 1e3


class NamedSection(NamedTuple):
    """A `Section`, and a `name` that no other section of its document has."""

    offset: int
    label: str
    anchor: str
    name: str


_NO_SECTION = NamedSection(0, "", "", "")


class Passage(NamedTuple):
    text: str
    snippet: Snippet
    section: NamedSection = _NO_SECTION


class _Fragment(NamedTuple):
    """Text that a passage may span. Only `text[start:stop]` is searched; the rest is context."""

    text: str
    start: int
    stop: int
    sections: list[NamedSection]  # With character offsets into `text`.

    def slice_text(self, first: int, last: int) -> _Fragment:
        sections = [
            section._replace(offset=section.offset - first)
            for section in self.sections
            if section.offset < last
        ]
        start, stop = (min(max(offset, first), last) - first for offset in (self.start, self.stop))
        return _Fragment(self.text[first:last], start, stop, sections)


def read_head(reader: IndexReader, index: int) -> Document:
    """Return a document's title and the first _HEAD_BYTES of its text."""
    title = reader.documents.get_title(index)
    start = len(title.encode()) + 1
    stop = min(start + _HEAD_BYTES, passage_scoring.get_byte_count(reader, index) - 1)
    text = reader.documents.read_bytes(index, start, stop).decode(errors="ignore")
    return Document("", text, title)


def name_sections(sections: list[Section]) -> list[NamedSection]:
    """Name sections by label. The repeats of a label, in any case, are numbered: "Example (2)"."""
    labels, counts, named = {s.label.casefold() for s in sections}, Counter[str](), []
    for section in sections:
        name, key = section.label, section.label.casefold()
        counts[key] += 1
        if name and counts[key] > 1:
            while f"{key} ({counts[key]})" in labels:
                counts[key] += 1
            name = f"{name} ({counts[key]})"
        named.append(NamedSection(*section, name))
    return named


def read_section(reader: IndexReader, index: int, name: str) -> Document:
    """Return the first section whose anchor, or else whose name in any case, is `name`."""
    documents, sections = reader.documents, name_sections(reader.documents.get_sections(index))
    labels = {section.label.casefold() for section in sections}
    names = [section.name.casefold() for section in sections]
    anchors, id = [section.anchor for section in sections], documents.ids[index]
    if not name or (name not in anchors and name.casefold() not in names):
        if not sections:
            raise NotFoundError(f'"{id}" has no sections.')
        known = [part for section in sections for part in (section.name, section.anchor) if part]
        raise NotFoundError(f'"{id}" has no section "{name}"{format_suggestion(name, known)}')
    row = anchors.index(name) if name in anchors else names.index(name.casefold())
    offsets = [*(s.offset for s in sections), passage_scoring.get_byte_count(reader, index) - 1]
    # A bare heading, such as one of several signatures of a function, includes what follows it.
    for stop in offsets[row + 1 :]:
        text = documents.read_bytes(index, offsets[row], stop).decode().rstrip()
        if " ".join(text.rpartition("\n")[2].split()).casefold() not in labels:
            break
    return Document(
        id,
        text,
        documents.get_title(index),
        documents.get_path(index),
        sections[row].name,
        documents.get_metadata(index),
        (Section(0, sections[row].label, sections[row].anchor),),
    )


def extract_opening(document: Document) -> Passage:
    body = extract_body(document)
    return Passage(extract_passage(body), extract_lead(body))


def find_best_passage(function: ScoringFunction, query: Query, index: int) -> Passage:
    """Prefer the query's phrase, then its terms, then the terms closest to it in latent space."""
    reader = function.space.reader
    terms = list(dict.fromkeys(query.terms))
    indices = reader.find_terms(terms)
    terms = [term for term, is_known in zip(terms, indices >= 0, strict=True) if is_known]
    assert function.window_idfs is not None
    idf = function.window_idfs[function.terms.searchsorted(indices[indices >= 0])]
    weights = dict(zip(terms, idf.tolist(), strict=True))
    region = _find_region(reader, weights, index)
    if phrase := (query.required[0] if query.required else query.name):
        # The best window need not have the phrase.
        matches = (match[1:] for match in find_matches(reader, phrase, np.array([index])))
        if passage := _select_passage(reader, index, region, weights, phrase) or _select_passage(
            reader, index, next(matches, None), weights, phrase
        ):
            return passage
    if passage := _select_passage(reader, index, region, weights):
        return passage
    head = read_head(reader, index)
    weights = _find_related_terms(function, head)
    region = _find_region(reader, weights, index)
    return _select_passage(reader, index, region, weights) or extract_opening(head)


def _find_related_terms(function: ScoringFunction, document: Document) -> dict[str, float]:
    """Return the terms that contribute most to the latent cosine, and their contributions."""
    reader, text = function.space.reader, get_full_text(document)
    vector = vectorize_text(reader, text)
    contributions = compute_latent_contributions(function, vector)
    best = [
        i for i in np.argsort(-contributions, stable=True)[:_RELATED_TERMS] if contributions[i] > 0
    ]
    terms = reader.tokenizer.terms(reader.words.take(vector.terms[best]).tolist())
    return dict(zip(terms, contributions[best].tolist(), strict=True))


def _find_region(
    reader: IndexReader, weights: Mapping[str, float], index: int
) -> tuple[int, int] | None:
    """Return a byte range that has the document's best window, or None if no term occurs."""
    if (size := passage_scoring.get_byte_count(reader, index)) <= CHECKPOINT_BYTES:
        return 0, size
    if not weights:
        return None
    keys, values = hash_strings(weights), np.array(list(weights.values()))
    if (offset := passage_scoring.find_best_window(reader, keys, values, index)) is None:
        return None
    count = passage_scoring.PASSAGE_WINDOW
    return next(passage_scoring.iter_byte_ranges(reader, index, [offset], count))


def _select_passage(
    reader: IndexReader,
    index: int,
    region: tuple[int, int] | None,
    weights: Mapping[str, float],
    phrase: Phrase | None = None,
) -> Passage | None:
    """Return the best passage in the body, else one in the title or mail headers, else None."""
    for fragments in _read_fragments(reader, index, *region) if region else ():
        best_weight, best = 0.0, None
        for fragment in fragments:
            highlights = _find_highlights(reader, fragment, weights, phrase)
            weight, window = select_best_window(highlights)
            if weight > best_weight:
                best_weight, best = weight, (fragment, highlights, window)
        if best:
            (text, _, _, sections), highlights, window = best
            span = window[0].start, max(highlight.end for highlight in window)
            snippet = extract_snippet(text, highlights, *span)
            started = [section for section in sections if section.offset <= span[0]]
            return Passage(extract_passage(text, *span), snippet, *started[-1:])
    return None


def _find_highlights(
    reader: IndexReader, fragment: _Fragment, weights: Mapping[str, float], phrase: Phrase | None
) -> list[Highlight]:
    """Return the matches in a fragment, in order; none if it lacks `phrase`."""
    text, start, stop, sections = fragment
    spans = reader.tokenizer.spans(text[start:stop])
    matches = [(first, last, term, weights[term]) for first, last, term in spans if term in weights]
    if phrase:
        if not (span := phrase.find_span(text[start:stop])):
            return []
        matches.append((*span, "", _PHRASE_WEIGHT))
    headings = [
        range(offset - start, offset - start + len(label))
        for offset, label, *_ in sections
        if offset >= 0 and label and text.startswith(label[:20], offset)
    ]
    return sorted(
        Highlight(
            start + first, start + last, term, weight * (1 + any(first in h for h in headings))
        )
        for first, last, term, weight in matches
    )


def _read_fragments(
    reader: IndexReader, index: int, start: int, stop: int
) -> Iterator[list[_Fragment]]:
    """Yield a byte range split at its sections: first less title and mail headers, then whole."""
    documents, title = reader.documents, reader.documents.get_title(index)
    text_start, size = len(title.encode()) + 1, passage_scoring.get_byte_count(reader, index) - 1
    start, stop = (min(max(offset, text_start), size) for offset in (start, stop))
    stop = min(stop, start + _MAX_REGION_BYTES)
    first, last = max(start - PASSAGE_WIDTH, text_start), min(stop + PASSAGE_WIDTH, size)
    sections, get_offset = name_sections(documents.get_sections(index)), attrgetter("offset")
    rows = (bisect_right(sections, offset, key=get_offset) for offset in (first, last - 1))
    sections = sections[max(next(rows) - 1, 0) : next(rows)]
    cuts = sorted({first, start, stop, last, *(max(s.offset, first) for s in sections)})
    pieces = [documents.read_bytes(index, *span).decode(errors="ignore") for span in pairwise(cuts)]
    offsets = dict(zip(cuts, accumulate(map(len, pieces), initial=0), strict=True))
    # A section that began before `first` gets a negative offset.
    sections = [section._replace(offset=offsets.get(section.offset, -1)) for section in sections]
    whole = _Fragment("".join(pieces), offsets[start], offsets[stop], sections)
    body = extract_body(Document("", whole.text, title)) if first == text_start else whole.text
    body_start = len(whole.text) - len(body) if whole.text.endswith(body) else 0
    yield _split_at_sections(whole.slice_text(body_start, len(whole.text)))
    if first == text_start:
        yield _split_at_sections(whole)
        yield [_Fragment(f"{title}\n{body}", 0, len(title), [])]


def _split_at_sections(fragment: _Fragment) -> list[_Fragment]:
    """A bare heading joins the next section, as does a short one with no heading (a subtitle)."""
    cuts = [0]
    for previous, section in pairwise([_NO_SECTION, *fragment.sections]):
        text = fragment.text[max(previous.offset, 0) : max(section.offset, 0)].strip()
        has_heading_and_body = text.startswith(previous.label[:20]) and (
            "\n" in text or not previous.label
        )
        if text and (has_heading_and_body or len(text) > _MIN_SECTION_LENGTH):
            cuts.append(section.offset)
    parts = (fragment.slice_text(*span) for span in pairwise([*cuts, len(fragment.text)]))
    return [part for part in parts if part.start < part.stop]
