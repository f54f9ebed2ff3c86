"""Extract PDF text with PDFium. It is not thread-safe, so this runs only in parser processes."""

import ctypes
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from lsa.corpus.content import ExtractedText, drop_placeholder_title
from lsa.corpus.limits import ExtractionError

_ENCRYPTION_ERRORS = (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
# PDFium replaces a hyphen and line break between letters by U+FFFE or U+0002.
_LINE_END_HYPHEN = re.compile(r"[\ufffe\x02](?:\r\n)?|-\r\n(?<=\w-\r\n)(?=\w)")
_BROKEN_WORD = re.compile(r"\b(\w*+)\ufffe(?=(\w*+))")
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")  # Glyphs with no Unicode mapping.
_SENTENCE_ENDS = tuple('.!?:"”。！？।')
_COMBINING_ACCENTS = dict(
    zip(
        "`´ˆ^˜~¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{re.escape(''.join(_COMBINING_ACCENTS))}]")
_TEXT_FIELD_TYPES = (
    raw.FPDF_FORMFIELD_TEXTFIELD,
    raw.FPDF_FORMFIELD_COMBOBOX,
    raw.FPDF_FORMFIELD_LISTBOX,
)


def extract_pdf(data: bytes) -> ExtractedText:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in _ENCRYPTION_ERRORS:
            raise ExtractionError("encrypted") from None
        raise ExtractionError("damaged", "it is truncated or is not a valid PDF") from None
    with document:
        document.init_forms()
        pages = [_extract_page(document, page_index) for page_index in range(len(document))]
        try:
            title = document.get_metadata_value("Title")
        except UnicodeError:
            title = ""
    failed_count = pages.count(None)
    if not any(page and not page.isspace() for page in pages):
        if failed_count or b"%%EOF" not in data[-2048:]:
            raise ExtractionError("damaged", "it is truncated or none of its pages can be read")
        raise ExtractionError("no text", "it may be a scan, which needs OCR first")
    page_error = ExtractionError("damaged", f"{failed_count} of {len(pages)} pages cannot be read")
    text = _join_broken_words("\f".join((page or "") + "\n" for page in pages))
    return ExtractedText(
        text, drop_placeholder_title(title), "page", errors=(page_error,) if failed_count else ()
    )


def _extract_page(document: pdfium.PdfDocument, page_index: int) -> str | None:
    try:
        page = document[page_index]
        text = _compose_accents(page.get_textpage())
        annotations = list(filter(None, _read_annotations(page, document.formenv)))
    except pdfium.PdfiumError:
        return None
    page.close()
    text = _LINE_END_HYPHEN.sub("\ufffe", text.replace("\xad\r\n", ""))
    text = _infer_paragraphs(_CONTROLS.sub(" ", text).splitlines())
    return "\n\n".join(
        [text, *(" ".join(note.split()) for note in annotations if note not in text)]
    )


def _compose_accents(text_page: pdfium.PdfTextPage) -> str:
    """Return the page's text, with each accent that is a glyph of its own put on its letter."""
    text = text_page.get_text_range()
    if not _ACCENT.search(text):
        return text
    characters = list(text)

    def get_horizontal_extent(text_index: int) -> tuple[float, float]:
        index = raw.FPDFText_GetCharIndexFromTextIndex(text_page, text_index)
        return text_page.get_charbox(index)[::2] if index >= 0 else (0.0, 0.0)

    for match in _ACCENT.finditer(text):
        index, accent = match.start(), _COMBINING_ACCENTS[match[0]]
        center = sum(get_horizontal_extent(index)) / 2
        # PDFium may emit a raised accent after its word, and add spaces around it.
        for offset in (1, -1) if match[0].isascii() else (1, -1, 2, *range(-2, -20, -1)):
            letter = characters[index + offset] if 0 <= index + offset < len(text) else ""
            composed = unicodedata.normalize("NFC", letter.replace("ı", "i") + accent)
            if not letter.isalpha() or len(composed) > 1:
                continue
            left, right = get_horizontal_extent(index + offset)
            if left < center < right or (offset == 1 and _is_accent_in_word(text, index)):
                characters[index + offset], characters[index] = composed, ""
                if abs(offset) > 1 and text[index + (1 if offset > 0 else -1)] == " ":
                    characters[index + (1 if offset > 0 else -1)] = ""
                break
    return "".join(characters)


def _is_accent_in_word(text: str, index: int) -> bool:
    """Return whether an accent before a vowel is neither ASCII markup nor the ´ of "l´eau"."""
    is_elision = re.search(r"(?i)\b(?:[dl]|qu|\w+ll)´$", text[max(index - 9, 0) : index + 1])
    return not text[index].isascii() and text[index + 1] in "aeiouı" and not is_elision


def _read_annotations(page: pdfium.PdfPage, form: Any) -> Iterator[str]:
    """Yield the values of filled form fields, except passwords, and the text of notes."""
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        if subtype != raw.FPDF_ANNOT_WIDGET:
            if subtype not in (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP):
                yield _read_string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        elif not form:
            yield _read_string(raw.FPDFAnnot_GetStringValue, annotation, b"V")
        elif raw.FPDFAnnot_GetFormFieldType(form, annotation) in _TEXT_FIELD_TYPES and not (
            raw.FPDFAnnot_GetFormFieldFlags(form, annotation) & raw.FPDF_FORMFLAG_TEXT_PASSWORD
        ):
            yield _read_string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)
        raw.FPDFPage_CloseAnnot(annotation)


def _read_string(function: Callable[..., int], *arguments: Any) -> str:
    """Call a PDFium function that returns a length, and fills a buffer with UTF-16."""
    byte_count = function(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (byte_count // 2 + 1))()
    function(*arguments, buffer, byte_count)
    return bytes(buffer).decode("utf-16-le", "replace").strip("\0 ")


def _join_broken_words(text: str) -> str:
    """Drop a line-end hyphen if the document has the joined word elsewhere, and otherwise keep it.

    The tokenizer indexes "insulin-dependent" as both halves and as one word, so none is lost.
    """
    if "\ufffe" not in text:
        return text
    lowercase = text.lower()
    words = sorted(set(re.findall(r"\w+", lowercase)))
    compounds = set(re.findall(r"\b(\w++)-(?=(\w++))", lowercase))

    def replace_break(match: re.Match[str]) -> str:
        left, right = match[1].lower(), match[2].lower()
        prefix = left + right[:3]  # Also matches other inflections.
        index = bisect_left(words, prefix)
        is_one_word = index < len(words) and words[index].startswith(prefix) and right.isalpha()
        return match[1] if is_one_word and (left, right) not in compounds else f"{match[1]}-"

    return _BROKEN_WORD.sub(replace_break, text).replace("\ufffe", "-")


def _infer_paragraphs(lines: list[str]) -> str:
    """Insert a paragraph break after each short line that ends a sentence."""
    lines = [line.rstrip() for line in lines]
    short_length = 0.85 * sorted(map(len, lines))[len(lines) * 3 // 4] if lines else 0
    return "\n".join(
        line + "\n" if len(line) < short_length and line.endswith(_SENTENCE_ENDS) else line
        for line in lines
    )
