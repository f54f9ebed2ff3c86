"""Dispatch a file's bytes to the extractor of its format, which is imported on first use."""

import gzip
import io
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from pkgutil import resolve_name

from lsa.corpus import limits
from lsa.corpus.content import ExtractedText, clean_text, strip_ansi_codes
from lsa.corpus.document import DocumentBatch, Metadata
from lsa.corpus.format_detection import HEAD_BYTES, detect_format, get_extension
from lsa.corpus.limits import ExtractionError, classify_error
from lsa.corpus.sections import create_documents, find_underlined_headings, resolve_sections
from lsa.corpus.sources import ReadOptions
from lsa.corpus.walk import SourceFile
from lsa.streams.decoding import decode_file
lazy from lsa.corpus.formats.mail import extract_mail
lazy from lsa.corpus.formats.office import extract_office
lazy from lsa.corpus.formats.pdf import extract_pdf
lazy from lsa.corpus.formats.table_text import extract_parquet

# Their extractors run in linear time and cannot crash, so small files need no subprocess.
IN_PROCESS_FORMATS = ("text", "rst", "markdown", "json")

# Each takes the decoded text and the file name.
_TEXT_EXTRACTORS = {
    "bibtex": "references:extract_bibtex",
    "html": "html:extract_html",
    "json": "json_text:extract_json",
    "jsonl": "json_text:extract_json_lines",
    "latex": "latex:extract_latex",
    "markdown": "markdown:extract_markdown",
    "notebook": "json_text:extract_notebook",
    "references": "references:extract_tagged_references",
    "subtitles": "subtitles:extract_subtitles",
    "xml": "html:extract_xml",
}
# A file of these formats that its library cannot parse is still useful as plain text.
_PLAIN_TEXT_FALLBACK_FORMATS = ("bibtex", "latex", "references", "subtitles")
_OUTLOOK_STREAM = "__properties_version1.0".encode("utf-16-le")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def extract_text(
    data: bytes,
    name: str,
    file_format: str | None = None,
    encoding: str | None = None,
    depth: int = 0,
) -> ExtractedText:
    """Return the text of a file or attachment that is inside `depth` containers."""
    file_format = file_format or detect_format(data[:HEAD_BYTES], name, encoding)
    if file_format in ("text", "rst"):
        content = _extract_plain_text(data, name, file_format, encoding)
    elif depth > limits.MAX_NESTING_DEPTH:
        raise limits.make_nesting_error("it")
    elif file_format == "gzip":
        return _extract_gzip(data, name, encoding, depth + 1)
    elif file_format in _TEXT_EXTRACTORS:
        text, encoding = decode_file(data, encoding=encoding)
        content = _clean_content(_extract_markup(text, name, file_format))
        content = content._replace(encoding=encoding)
    else:
        content = _clean_content(_extract_binary(data, name, file_format, depth))
    if not content.title and (not content.text or content.text.isspace()):
        raise ExtractionError("empty" if file_format == "text" else "no text")
    return content


def _extract_plain_text(
    data: bytes, name: str, file_format: str, encoding: str | None
) -> ExtractedText:
    text, encoding = decode_file(data, encoding=encoding)
    text = strip_ansi_codes(text)
    has_headings = file_format == "rst" or name.lower().endswith((".txt", ".txt.gz", "readme"))
    sections = find_underlined_headings(text) if has_headings else ()
    title = sections[0].label if sections and file_format == "rst" else ""
    return ExtractedText(text, title, preserves_lines=True, sections=sections, encoding=encoding)


def _extract_markup(text: str, name: str, file_format: str) -> ExtractedText:
    extract = resolve_name(f"lsa.corpus.formats.{_TEXT_EXTRACTORS[file_format]}")
    if file_format not in _PLAIN_TEXT_FALLBACK_FORMATS:
        return extract(text, name)
    with suppress(Exception):
        if (content := extract(text, name)).text.strip():
            return content
    return ExtractedText(text, preserves_lines=True)


def _extract_binary(data: bytes, name: str, file_format: str, depth: int) -> ExtractedText:
    if file_format == "parquet":  # The table reader needs a path, which an attachment lacks.
        raise ExtractionError("unsupported")
    if file_format == "pdf":
        return extract_pdf(data)
    is_outlook = data.startswith(b"\xd0\xcf") and _OUTLOOK_STREAM in data
    if file_format == "office" and not (is_outlook and get_extension(name) not in ("doc", "xls")):
        return extract_office(data, name)
    return extract_mail(data, partial(extract_text, depth=depth + 1))


def _clean_content(content: ExtractedText) -> ExtractedText:
    title = " ".join(clean_text(content.title).replace("\0", "").split())
    entries = tuple(map(_clean_content, content.entries))
    content = content._replace(text=clean_text(content.text), title=title, entries=entries)
    return resolve_sections(content)


def _extract_gzip(data: bytes, name: str, encoding: str | None, depth: int) -> ExtractedText:
    with gzip.GzipFile(fileobj=io.BytesIO(data)) as stream:
        file_format = detect_format(stream.read(HEAD_BYTES), name, encoding)
        # Seeking measures the size without loading it, so a zip bomb cannot exhaust the memory.
        size = stream.seek(limits.MAX_TEXT_BYTES + 1)
        limits.check_size(size, limits.MAX_TEXT_BYTES, "the decompressed file")
        stream.seek(0)
        return extract_text(stream.read(), name, file_format, encoding, depth)


def get_file_metadata(file: SourceFile) -> Metadata:
    metadata: Metadata = {"modified": _EPOCH + timedelta(0, file.modified_seconds)}
    # A Maildir name, or a version number, has dots but no extension.
    if (extension := get_extension(file.id)).isalnum() and not extension.isdecimal():
        metadata["extension"] = extension
    return metadata


def parse_file(
    file: SourceFile, file_format: str, options: ReadOptions, data: bytes | None = None
) -> DocumentBatch:
    """Return the documents of one file, whose bytes are `data` if they are already loaded."""
    if file_format == "parquet":
        content = extract_parquet(file.path)
    else:
        if data is None:
            with open(file.path, "rb") as stream:
                data = stream.read()
        content = extract_text(data, file.id, file_format, options.encoding)
    metadata, path, split = get_file_metadata(file), file.path, options.split
    documents = [] if content.entries else create_documents(content, file.id, path, split, metadata)
    for number, entry in enumerate(content.entries, 1):
        id, location = f"{file.id}#{number}", f"reference {number}"
        documents += create_documents(entry, id, path, split, metadata, location)
    skipped = [error.to_skipped(path) for error in content.errors]
    return DocumentBatch(documents, skipped, content.encoding)


def parse_messages(
    file: SourceFile, messages: list[bytes], message_offset: int, split: str | None
) -> DocumentBatch:
    """Return a document for each message of an mbox, numbered from `message_offset + 1`."""
    documents, skipped, metadata = [], [], get_file_metadata(file)
    for number, message in enumerate(messages, message_offset + 1):
        id, location = f"{file.id}#{number}", f"message {number}"
        try:
            content = extract_text(message, file.id, "mail")
        except Exception as error:
            skipped.append(classify_error(error).to_skipped(file.path, location))
        else:
            documents += create_documents(content, id, file.path, split, metadata, location)
            skipped += [error.to_skipped(file.path, location) for error in content.errors]
    return DocumentBatch(documents, skipped)
