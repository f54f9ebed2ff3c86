"""Detect a file's format from its magic bytes and, failing that, from its extension."""

import os
import re
from contextlib import suppress

from lsa.corpus.limits import MB, ExtractionError
from lsa.corpus.sources import ReadOptions
from lsa.streams.chunks import read_blocks, transcode_wide_blocks
from lsa.streams.decoding import decode_text, get_wide_encoding

HEAD_BYTES = 8192

_EXTENSIONS_BY_FORMAT = {
    "pdf": "pdf",
    "office": "doc docx docm dotx ppt pps pptx pptm ppsx xls xlsx xlsm xlsb odt ods odp rtf epub",
    "html": "html htm xhtml shtml",
    "xml": "xml svg rss atom fodt fodp",
    "markdown": "md markdown mdown mkd mdx rmd qmd",
    "rst": "rst rest",
    "latex": "tex ltx",
    "bibtex": "bib bibtex",
    "references": "ris nbib medline ciw",
    "subtitles": "srt vtt ass ssa",
    "mail": "eml emlx mht mhtml",
    "mbox": "mbox mbx",
    "notebook": "ipynb",
    "json": "json",
    "jsonl": "jsonl ndjson",
    "parquet": "parquet pq",
    "unsupported": "zip tar tgz bz2 xz zst 7z rar pst ost pages numbers key djvu mobi azw3 "
    "xps oxps chm one wpd vsdx pub",
}
FORMAT_BY_EXTENSION = {
    extension: file_format
    for file_format, extensions in _EXTENSIONS_BY_FORMAT.items()
    for extension in extensions.split()
}
WORKBOOK_EXTENSIONS = ("xlsx", "xlsm", "xlsb", "xls", "ods")
TABLE_EXTENSIONS = ("csv", "tsv", "tab", "parquet", "pq", *WORKBOOK_EXTENSIONS)
BINARY_FORMATS = ("pdf", "office", "parquet")

_MAGIC_BYTES = re.compile(
    rb"(?P<pdf>%PDF-\d)|(?P<office>PK\x03\x04|\xd0\xcf\x11\xe0|\{\\rtf)|(?P<gzip>\x1f\x8b)"
    rb"|(?P<parquet>PAR1\x15)|(?P<postscript>%!PS)"
)
# Word 1 to 5, Write, WordPerfect and Excel 2 to 4, which predate the OLE container.
_LEGACY_OFFICE = re.compile(rb"[\xdb\x9b]\xa5|[12]\xbe\0\0|\xfe[247]\0|\xffWPC|\x09[\0\2\4\10].\0")
# The "From " line that starts a message in an mbox file, followed by a header.
_MESSAGE_START = rb"From (?:[^\n]{0,250}\d:\d\d[^\n]{0,40}|\S{0,250} ?\r?)\n[!-9;-~]{1,80}:"
MESSAGE_BOUNDARY = re.compile(rb"\n(?=" + _MESSAGE_START + rb")")
_HEADER = rb"[A-Za-z][\w-]{0,80}+:[^\n]*+\n(?:[ \t][^\n]*+\n)*+"
_MAILDIR_NAME = re.compile(r"(?:.*/)?(?:(?:cur|new)/[^/]++|[^/:;!]*+[:;!]2,[A-Za-z]*+)")
# A delivery header, or a MIME header under which the raw body is not the text.
_MAIL_HEADER = (
    rb"(?i:(?:Delivered-To|Received): |Content-Transfer-Encoding: *+(?:base64|quoted)"
    rb"|Content-Type: *+(?:multipart/|text/html|text/plain;[^:]{0,100}flowed))"
)
_BOM = rb"(?:\xef\xbb\xbf)?\s*+"
# Publishers put a few lines before the first RIS record, whose separator may not be ASCII.
_REFERENCES = (
    rb"(?P<references>(?:(?:Provider|Database|Content|Tagformat|Record #|\d+\.).*+\s++)*+"
    rb"TY[^\w\n]{3,12}[A-Z]{2,8}\s|PMID[^\w\n:]{2,6}\d++\s++[A-Z]{2}|FN (?:Clarivate|Thomson|ISI))"
)
_TXT_SIGNATURES = re.compile(_BOM + _REFERENCES)
_TEXT_SIGNATURES = re.compile(
    rb"(?P<mbox>%s)|(?P<mail>(?i:MIME-Version|Return-Path): |(?:%s)*?%s)"
    % (_MESSAGE_START, _HEADER, _MAIL_HEADER)
    + rb"|%s(?:(?P<html><(?i:!doctype html|html[\s>]))|%s)" % (_BOM, _REFERENCES)
)
_MARKUP_SIGNATURES = re.compile(_BOM + rb"(?:(?P<xml><\?xml|<Workbook)|(?P<html><[!a-zA-Z]))")
JSON_LINES_START = re.compile(_BOM + rb"\{.*\}[ \r,]*\n\s*+\{")
JSON_ARRAY_START = re.compile(_BOM + rb"\[\s*+\{\s*+\"")
_REPORT_SIGNATURE = b'<meta name="generator" content="lsa report">'
_TEXT_BYTE_VALUES = bytes([*range(7, 16), 26, 27, *range(32, 256)])


def get_extension(name: str) -> str:
    """Return the lower-case extension without its dot, ignoring a final ".gz"."""
    _, dot, extension = name.rpartition("/")[2].lower().removesuffix(".gz").rpartition(".")
    return extension if dot else ""


def read_head(path: str, byte_count: int, encoding: str | None = None) -> bytes:
    """Return about `byte_count` leading bytes, with gzip, UTF-16 and UTF-32 decoded."""
    with open(path, "rb") as file:
        blocks, _ = transcode_wide_blocks(read_blocks(file, byte_count), encoding)
        return next(blocks, b"")


def detect_record_format(name: str, path: str, options: ReadOptions) -> str | None:
    """Return how a file that is named as a source stores records: "table", "jsonl" or "json".

    None means that it has none. Whether a "json" file has any is known only after parsing it.
    """
    extension = get_extension(name)
    named_format = FORMAT_BY_EXTENSION.get(extension)
    columns = [*options.text_column, *filter(None, [options.id_column])]
    if extension in TABLE_EXTENSIONS:
        return "table"
    if named_format not in (None, "json", "jsonl") or not (
        named_format or columns or not extension
    ):
        return None
    try:
        head = read_head(path, MB, options.encoding)
    except Exception:  # The reader reports the error.
        head = b""
    if JSON_LINES_START.match(head):
        return "jsonl"
    if JSON_ARRAY_START.match(head) or named_format == "json":
        return "json"
    if named_format is None and columns and _has_columns(head[:HEAD_BYTES], columns):
        return "table"
    return named_format


def _has_columns(head: bytes, columns: list[str]) -> bool:
    """Return whether a text is delimited, and has one of `columns` in its first lines."""
    lines = decode_text(head).casefold().splitlines()[:20]
    cells = {cell.strip(' "') for line in lines for cell in re.split(r"[\t,;|]", line)}
    is_delimited = any(all(sep in line for line in lines[:-1] if line) for sep in "\t,;|")
    return any(name.casefold() in cells or (name.isdecimal() and is_delimited) for name in columns)


def detect_format(head: bytes, name: str, encoding: str | None = None) -> str:
    """Return the format of a file that starts with `head`; raise if it has no extractor."""
    extension = get_extension(name)
    named_format = FORMAT_BY_EXTENSION.get(extension)
    if not head:
        raise ExtractionError("empty")
    if match := _MAGIC_BYTES.match(head):
        file_format = str(match.lastgroup)
        if file_format == "postscript" or (file_format, named_format) == ("office", "unsupported"):
            raise ExtractionError("unsupported")
        return file_format
    if named_format == "pdf" and b"%PDF-" in head:
        return "pdf"
    if (encoding or head[0] in b"\xff\xfe\0") and (wide := get_wide_encoding(head, encoding)):
        head = head[:HEAD_BYTES].decode(wide, "ignore").encode()
    if named_format in ("mail", "mbox"):  # A body may be 8-bit UTF-16, or binary.
        head = re.split(rb"\n\r?\n", head, maxsplit=1)[0]
    if is_binary(head):
        if named_format == "office" and _LEGACY_OFFICE.match(head):
            raise ExtractionError("unsupported", "it is older than Office 95")
        if named_format not in BINARY_FORMATS:
            raise ExtractionError("unsupported" if named_format == "unsupported" else "binary")
    elif named_format and named_format not in (*BINARY_FORMATS, "unsupported"):
        return named_format
    elif signature_format := _match_text_signature(head, name, extension):
        return signature_format
    elif named_format not in BINARY_FORMATS or extension in ("doc", "xls", "rtf"):
        return "text"
    raise ExtractionError("damaged", f"it lacks the signature of a .{extension} file")


def _match_text_signature(head: bytes, name: str, extension: str) -> str | None:
    """Mail has no extension, exports are named .txt, and markup gets saved as .doc or .xls."""
    signatures = _TXT_SIGNATURES if extension in ("txt", "patch", "diff") else _TEXT_SIGNATURES
    match = signatures.match(head, 0, HEAD_BYTES)
    if not match and extension in ("doc", "xls"):
        match = _MARKUP_SIGNATURES.match(head)
    may_be_maildir = "cur/" in name or "new/" in name or "2," in name
    if not match and may_be_maildir and extension != "txt" and _MAILDIR_NAME.fullmatch(name):
        return "mail" if re.match(rb"(?:%s)*?(?i:From|Subject):" % _HEADER, head) else None
    return match and match.lastgroup


def is_binary(head: bytes) -> bool:
    """Return whether over 1% of `head` is control bytes."""
    sample = head[:HEAD_BYTES] if head.find(0, 0, HEAD_BYTES) >= 0 else head[:256]
    return len(sample.translate(None, _TEXT_BYTE_VALUES)) > len(sample) // 100 + (len(sample) >= 24)


def is_report(path: str | os.PathLike[str]) -> bool:
    """Return whether a regular file is a page that `lsa report` wrote."""
    with suppress(OSError), open(path, "rb", buffering=0) as file:
        return _REPORT_SIGNATURE in file.read(1_000)
    return False
