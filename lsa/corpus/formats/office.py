"""Extract Word, PowerPoint, OpenDocument, RTF and EPUB files with anydoc's document model."""

from collections.abc import Iterable, Iterator

import anydoc

from lsa.corpus.content import ExtractedText, drop_placeholder_title
from lsa.corpus.format_detection import get_extension
from lsa.corpus.formats.office_containers import SLIDE_MARKER, prepare_container
from lsa.corpus.formats.table_text import extract_workbook
from lsa.corpus.limits import ExtractionError
from lsa.corpus.sections import create_section_marker


def extract_office(data: bytes, name: str) -> ExtractedText:
    extension = get_extension(name)
    file_format = anydoc.format_from_bytes(data) or anydoc.format_from_extension(extension)
    if file_format is None or file_format in ("pdf", "csv"):
        raise ExtractionError("unsupported")
    data, title, auxiliary_text = prepare_container(data, file_format)
    title = drop_placeholder_title(title)
    if file_format in ("xlsx", "ods"):
        return extract_workbook(data, title)
    document = _parse_document(data, file_format)
    blocks = [*document.blocks, *(block for note in document.notes for block in note.blocks)]
    text = "\n\n".join(_iter_paragraphs(blocks)).replace("\f", "\n")
    if auxiliary_text and file_format != "odp":  # The master pages of slides have only prompts.
        text += f"\n\n{create_section_marker('headers, footers and comments')}{auxiliary_text}"
    if not text.replace(SLIDE_MARKER, "").strip():
        if file_format == "rtf" and data.count(b"{") > data.count(b"}"):
            raise ExtractionError("damaged", "it is truncated")
        raise ExtractionError("no text")
    title = title or _get_leading_heading(blocks)
    if text.startswith(SLIDE_MARKER):
        slides = text.removeprefix(SLIDE_MARKER).replace(SLIDE_MARKER, "\f")
        return ExtractedText(slides.lstrip("\n"), title, "slide")
    return ExtractedText(text.replace(SLIDE_MARKER, "").lstrip("\n"), title)


def _parse_document(data: bytes, file_format: anydoc.Format | None) -> anydoc.Document:
    try:
        return anydoc.to_document(data, file_format)
    except anydoc.EncryptedError:
        raise ExtractionError("encrypted") from None
    except anydoc.ResourceLimitError as error:
        raise ExtractionError("oversized", str(error)) from None
    except anydoc.UnsupportedError as error:
        raise ExtractionError("unsupported", str(error)) from None


def _get_leading_heading(blocks: Iterable[anydoc.Block]) -> str:
    for block in blocks:
        text = "".join(_iter_paragraphs([block])) if block.kind != "table" else "table"
        if text.replace(SLIDE_MARKER, "").strip():
            return _get_inline_text(block.content or ()) if block.kind == "heading" else ""
    return ""


def _iter_paragraphs(blocks: Iterable[anydoc.Block]) -> Iterator[str]:
    for block in blocks:
        if (content := block.content) is not None:
            text = _get_inline_text(content)
            if block.kind == "heading":
                text = create_section_marker(text) + text
        elif (table := block.table) is not None:
            rows = ("\t".join(map(_get_cell_text, row)).rstrip() for row in table.grid)
            text = "\n".join(filter(None, rows))
        elif (list_block := block.list) is not None:
            text = "\n".join(
                part for item in list_block.items for part in _iter_paragraphs(item.blocks)
            )
        elif (quoted_blocks := block.blocks) is not None:
            text = "\n\n".join(_iter_paragraphs(quoted_blocks))
        else:
            text = block.text or ""
        if text and not text.isspace():
            yield text


def _get_cell_text(slot: anydoc.CellSlot) -> str:
    return " ".join(_iter_paragraphs(cell.blocks)) if (cell := slot.cell) else ""


def _get_inline_text(inlines: Iterable[anydoc.Inline]) -> str:
    parts = []
    for inline in inlines:
        kind = inline.kind
        if kind == "text":
            parts.append(inline.text or "")
        elif kind == "link":
            parts.append(_get_inline_text(inline.content or ()))
        elif kind == "line_break":
            parts.append("\n")
        elif kind != "anchor" and (label := inline.alt or inline.text):
            parts.append(f" {label} ")
    return "".join(parts)
