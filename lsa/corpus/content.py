"""The result of text extraction, and the cleaning that every format shares."""

import re
from html import unescape
from string import ascii_letters, digits
from typing import NamedTuple

from lsa.corpus.document import Metadata, Section
from lsa.corpus.limits import ExtractionError

_BASE64 = re.compile(
    r"(?<![\w+/])(?:data:[\w/+.;=-]{0,100};base64,[\w+/=%]*+"
    r"|(?:[A-Za-z0-9+/]{60,}+=*+(?:\r?\n)?)++(?:[A-Za-z0-9+/]++=++)?)",
    re.ASCII,
)
_BASE64_ALPHABET_TO_A = bytes.maketrans(f"{ascii_letters}{digits}+/".encode(), b"a" * 64)
_ANSI_CODES = re.compile(r"\x1b\[[\d;]*+[mK]")
_PLACEHOLDER_TITLE = re.compile(
    r"(?i)untitled.{0,12}|no title|title|unknown|\(?anonymous\)?|document ?\d*|slide ?\d+"
    r"|(powerpoint )?presentation\d*|microsoft \w+ - .*"
    r"|\S+\.(docx?|dvi|indd|pdf|pptx?|rtf|tex|xlsx?)"
)
HTML_INLINE_TAGS = "a|abbr|b|code|del|em|font|i|ins|kbd|mark|s|small|span|strong|sub|sup|u"
HTML_BLOCK_TAGS = (
    "article|audio|blockquote|body|br|button|center|dd|details|div|dl|dt|figcaption|figure|footer|"
    "h[1-6]|head|header|hr|html|iframe|img|input|li|link|meta|ol|p|path|picture|pre|section|source|"
    "summary|svg|table|tbody|td|th|thead|title|tr|ul|video"
)
_HTML_EVIDENCE = re.compile(rf"<(?i:/(?:{HTML_INLINE_TAGS}|{HTML_BLOCK_TAGS})>|br ?/?>|p>|img )")
_HTML_MARKUP = re.compile(
    r"<(script|style)\b[^<>]*+>(?:[^<]++|<(?!/?\1))*+</\1>|<!--(?:[^<-]++|<(?!!--)|-(?!->))*+-->"
    rf"|<!doctype[^<>]*+>|</?(?:{HTML_INLINE_TAGS}|({HTML_BLOCK_TAGS}))(?:\s[^<>]*+)?/?>",
    re.IGNORECASE,
)
_HTML_ENTITY = re.compile(r"&#?\w{2,30};")
_C1_CONTROLS = re.compile("[\x80-\x9f]")


class ExtractedText(NamedTuple):
    """A file's text, with blank lines between paragraphs and form feeds between pages.

    `page_unit` is the format's name for a page ("slide"), or "" if it has no pages.
    `preserves_lines` means that line numbers in `text` are those of the file.
    `errors` lists the pages or attachments that could not be read.
    `entries` has the references of a bibliography, each of which becomes a document.
    `encoding` is that of a text file.
    """

    text: str
    title: str = ""
    page_unit: str = ""
    preserves_lines: bool = False
    errors: tuple[ExtractionError, ...] = ()
    metadata: Metadata | None = None
    sections: tuple[Section, ...] = ()
    entries: tuple[ExtractedText, ...] = ()
    encoding: str = ""


def clean_text(text: str) -> str:
    """Remove ANSI codes, soft hyphens and lone surrogates from a parser's output."""
    if not text.isascii():
        # Like browsers, read text that was declared as Latin-1 as Windows-1252.
        text = _C1_CONTROLS.sub(lambda c: c[0].encode("latin-1").decode("cp1252", "ignore"), text)
        text = repair_surrogates(text).replace("\xad", "")
    return strip_ansi_codes(text)


def drop_placeholder_title(title: str) -> str:
    """Return the stripped `title`, or "" if it is an application's default."""
    return "" if _PLACEHOLDER_TITLE.fullmatch(title.strip()) else title.strip()


def repair_surrogates(text: str) -> str:
    """Join surrogate pairs and replace lone surrogates, which UTF-8 cannot encode."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def strip_ansi_codes(text: str) -> str:
    """Remove terminal colour codes, which would become part of the adjacent tokens."""
    return _ANSI_CODES.sub("", text) if "\x1b" in text else text


def strip_html(text: str) -> str:
    """Return the visible text of a record's field, which may or may not be HTML.

    Unlike an HTML parser, this keeps `List<Item>`, `<ann@example.org>` and line breaks.
    """
    if "<" in text and _HTML_EVIDENCE.search(text):
        text = _HTML_MARKUP.sub(lambda match: "\n" if match[2] else "", text).strip()
    if "&" in text:
        text = _HTML_ENTITY.sub(lambda match: unescape(match[0]).replace("\xa0", " "), text)
    return text


def strip_base64(text: str) -> str:
    """Remove base64 data, keeping its line breaks."""
    # This test is twenty times as fast as the regular expression.
    masked = text.encode("ascii", "replace").translate(_BASE64_ALPHABET_TO_A)
    if b"a" * 60 not in masked and "base64," not in text:
        return text
    return _BASE64.sub(_replace_base64, text)


def _replace_base64(match: re.Match[str]) -> str:
    run = match[0]
    # Hashes and gene sequences are in a single case, and long paths have many slashes.
    is_base64 = run not in (run.lower(), run.upper()) and run.count("/") * 12 < len(run)
    return "\n" * run.count("\n") if is_base64 or run.startswith("data:") else run
