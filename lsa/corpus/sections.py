"""Locate the sections of an extracted text, and split a text into documents.

Extractors insert a marker at the start of each section. Markers survive any later cleaning of
the text, and `resolve_sections` finally replaces them by offsets.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from lsa.corpus.content import ExtractedText
from lsa.corpus.document import Document, Metadata, Section

_MAX_LABEL_LENGTH = 120
# The delimiters are Unicode noncharacters, which are reserved for internal use.
_MARKER = re.compile("\ufdd0([^\ufdd0-\ufdd2]*+)\ufdd1([^\ufdd0-\ufdd2]*+)\ufdd2")
_UNDERLINE = re.compile(r"""\n([=\-~^*#+"'`])\1{2,}+[ \r]*+(?=\n|\Z)""")
_LINE = re.compile(r"([^\r\n]*+)(?:\r\n?|\n|\Z)")


def create_section_marker(label: str, anchor: str = "") -> str:
    label = " ".join(_MARKER.sub("", label[: 10 * _MAX_LABEL_LENGTH]).split())
    return f"\ufdd0{label[:_MAX_LABEL_LENGTH]}\ufdd1{anchor}\ufdd2" if label else ""


def resolve_sections(content: ExtractedText) -> ExtractedText:
    """Remove the markers, and set `sections` from them or, in a paged format, from the pages."""
    segments = _MARKER.split(content.text)  # A text, then label, anchor and text for each marker.
    text = "".join(segments[::3])
    if content.page_unit:
        pages = text.split("\f")
        offsets = accumulate((len(page) + 1 for page in pages), initial=0)
        sections = [
            Section(offset, f"{content.page_unit} {number}")
            for number, (offset, page) in enumerate(zip(offsets, pages, strict=False), 1)
            if page.strip()
        ]
    else:
        offsets = accumulate(map(len, segments[::3]))
        sections = [
            Section(offset + len(body) - len(body.lstrip()), label, anchor)
            for offset, label, anchor, body in zip(
                offsets, segments[1::3], segments[2::3], segments[3::3], strict=False
            )
            if body.strip()
        ]
    return content._replace(text=text, sections=tuple(sections))


def find_underlined_headings(text: str) -> tuple[Section, ...]:
    """Return the reStructuredText-style sections: a title, underlined to about its own length."""
    sections = []
    for match in _UNDERLINE.finditer(text):
        start = text.rfind("\n", 0, match.start()) + 1
        title, underline = text[start : match.start()].strip(), match[0].strip()
        previous_start = text.rfind("\n", 0, max(start - 1, 0)) + 1
        previous_line = text[previous_start:start].strip()
        if (
            previous_line in ("", underline)
            and len(title) - 2 <= len(underline) <= 2 * len(title) + 4
            and any(map(str.isalpha, title))
        ):
            label = re.sub(r":[\w:]+:(?=`)|`", "", title)  # :mod:`json` becomes json.
            sections.append(Section(start, label[:_MAX_LABEL_LENGTH]))
    return tuple(sections)


class _Part(NamedTuple):
    number: int  # In its id.
    location: str
    start: int
    stop: int


def create_documents(
    content: ExtractedText,
    id: str,
    path: str | None,
    split: str | None,
    metadata: Metadata,
    location: str = "",
) -> list[Document]:
    """Return `content` as one document or, under `split`, as the parts `id#1`, `id#2` and so on."""
    text, title, sections = content.text, content.title, content.sections
    metadata = metadata | content.metadata if content.metadata else metadata
    prefix = f"{location}, " if location else ""
    documents = []
    for part in _split_content(content, split) if split else ():
        # A part keeps the heading and anchor of its section. Its location already names a page.
        index = bisect_right(sections, part.start, key=attrgetter("offset")) - 1
        has_section = index >= 0 and not content.page_unit
        part_sections = (sections[index]._replace(offset=0),) if has_section else ()
        part_text = text[part.start : part.stop].replace("\r\n", "\n").strip("\r\n")
        part_id = f"{id}#{part.number}"
        part_location = (prefix + part.location).removesuffix(", ")
        documents.append(
            Document(part_id, part_text, title, path, part_location, metadata, part_sections)
        )
    return documents or [Document(id, text, title, path, location, metadata, sections)]


def _split_content(content: ExtractedText, split: str) -> Iterator[_Part]:
    """Pages and lines keep their numbers in the file; other parts are numbered consecutively."""
    text, page_unit = content.text, content.page_unit
    if split == "section" and not page_unit:
        yield from _split_sections(text, content.sections)
        return
    split_text = _split_lines if split == "line" else _split_paragraphs
    if content.preserves_lines and split != "page":
        yield from split_text(text, 0, len(text))
        return
    part_count = start = 0
    for page_number, page in enumerate(text.split("\f"), 1):
        page_label, stop = f"{page_unit or 'page'} {page_number}", start + len(page)
        if split in ("line", "paragraph"):
            for number, part in enumerate(split_text(text, start, stop), 1):
                part_count += 1
                location = (
                    f"{page_label}, {split} {number}" if page_unit else f"{split} {part_count}"
                )
                yield part._replace(number=part_count, location=location)
        elif page.strip() and (page_unit or len(page) < len(text)):
            yield _Part(page_number, page_label, start, stop)
        start = stop + 1


def _split_sections(text: str, sections: tuple[Section, ...]) -> Iterator[_Part]:
    """Yield the sections, and any text before the first."""
    if sections and text[: sections[0].offset].strip(" \t\r\n=-~^*#+"):
        sections = (Section(0, ""), *sections)
    stops = [*(section.offset for section in sections[1:]), len(text)]
    for number, (section, stop) in enumerate(zip(sections, stops, strict=False), 1):
        yield _Part(number, section.label, section.offset, stop)


def _split_lines(text: str, start: int, stop: int) -> Iterator[_Part]:
    for number, line in enumerate(_LINE.finditer(text, start, stop), 1):
        if line[1].strip():
            yield _Part(number, f"line {number}", *line.span(1))


def _split_paragraphs(text: str, start: int, stop: int) -> Iterator[_Part]:
    runs: list[list[_Part]] = []  # The first and last line of each paragraph.
    for line in _split_lines(text, start, stop):
        if runs and runs[-1][1].number == line.number - 1:
            runs[-1][1] = line
        else:
            runs.append([line, line])
    for number, (first, last) in enumerate(runs, 1):
        location = first.location if first is last else f"lines {first.number}-{last.number}"
        yield _Part(number, location, first.start, last.stop)
