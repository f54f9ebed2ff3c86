"""Prepare the zip, OLE and RTF containers of Office files, and read what anydoc omits."""

import io
import re
import struct
import zipfile
from contextlib import suppress
from typing import NamedTuple
from xml.etree import ElementTree

lazy import olefile

from lsa.corpus import limits
from lsa.corpus.limits import ExtractionError

SLIDE_MARKER = "\ue000slide\ue000"

_MEDIA = re.compile(r"(?i)(^|/)(media|pictures|embeddings)/.*(?<!xml)$|\.(png|jpe?g|gif|mp[34])$")
_METADATA = re.compile(r"docProps/core\.xml|meta\.xml|.*\.opf")
_SLIDE = re.compile(r"ppt/slides/[^/]+\.xml")
_MARKER_SHAPE = (
    '<p:sp><p:nvSpPr><p:cNvPr id="0" name=""/><p:cNvSpPr/><p:nvPr/></p:nvSpPr><p:spPr/><p:txBody>'
    f"<a:bodyPr/><a:p><a:r><a:t>{SLIDE_MARKER}</a:t></a:r></a:p></p:txBody></p:sp>"
).encode()
_ENCRYPTION_MANIFESTS = {
    "META-INF/encryption.xml": rb'URI="[^"]*\.x?html?"',  # Many e-books obfuscate only their fonts.
    "META-INF/manifest.xml": rb":encryption-data\b",
}
_MAX_MEDIA_BYTES = 8 * limits.MB
_AUXILIARY_PARTS = re.compile(r"word/(?:header|footer|comments)\d*\.xml|styles\.xml")
_RTF_AUXILIARY_GROUPS = re.compile(rb"\{\s*\\(?:(?:header|footer)[lrf]?|\*\\annotation)(?![a-z])")
# In the file information block of a Word 97 file: the character counts of the body, footnotes,
# headers, macros, comments, endnotes, text boxes and header text boxes, which are stored in turn.
_WORD_STORY_LENGTHS, _WORD_STORY_OFFSET = struct.Struct("<8I"), 0x4C
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")
_WORD_97_MAGIC = b"\xec\xa5"


class Container(NamedTuple):
    """`data` is the parser's input. `auxiliary_text` has headers, footers and comments."""

    data: bytes
    title: str = ""
    auxiliary_text: str = ""


def prepare_container(data: bytes, file_format: str) -> Container:
    if data.startswith(b"PK"):
        return _prepare_zip(data, mark_slides=file_format == "pptx")
    if data.startswith(b"\xd0\xcf"):
        return Container(_prepare_ole(data))
    # Without its control word, a header is an ordinary group of paragraphs.
    return Container(_RTF_AUXILIARY_GROUPS.sub(rb"{\\par ", data))


def _prepare_ole(data: bytes) -> bytes:
    """Reject encrypted and obsolete files, and extend a Word file's body over all its stories."""
    if _ENCRYPTED_STREAM in data:
        raise ExtractionError("encrypted")
    buffer = io.BytesIO(data)
    with olefile.OleFileIO(buffer, write_mode=True) as container:
        is_word = container.exists("WordDocument")
        stream = bytearray(container.openstream("WordDocument").read() if is_word else b"")
        is_powerpoint_95 = container.exists("PersistentStorage Directory")
        if is_powerpoint_95 or (is_word and not stream.startswith(_WORD_97_MAGIC)):
            raise ExtractionError("unsupported", "it is older than Office 97")
        if is_word and not stream[0x0B] & 1:  # That bit marks an encrypted file.
            length = sum(_WORD_STORY_LENGTHS.unpack_from(stream, _WORD_STORY_OFFSET))
            _WORD_STORY_LENGTHS.pack_into(stream, _WORD_STORY_OFFSET, length, *[0] * 7)
            container.write_stream("WordDocument", bytes(stream))
        return buffer.getvalue()


def _prepare_zip(data: bytes, mark_slides: bool) -> Container:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = [part for part in archive.infolist() if not _MEDIA.search(part.filename)]
        if any(part.flag_bits & 1 for part in parts) or _has_encrypted_parts(archive):
            raise ExtractionError("encrypted")
        unzipped_bytes = sum(part.file_size for part in parts)
        limits.check_size(unzipped_bytes, limits.MAX_UNZIPPED_BYTES, "the unzipped file")
        media_bytes = sum(part.file_size for part in archive.infolist()) - unzipped_bytes
        if mark_slides or media_bytes > _MAX_MEDIA_BYTES:
            data = _rewrite_archive(archive, parts)
        metadata = next((part for part in parts if _METADATA.fullmatch(part.filename)), None)
        title = _read_title(archive.read(metadata)) if metadata else ""
        xml_parts = (archive.read(p) for p in parts if _AUXILIARY_PARTS.fullmatch(p.filename))
        paragraphs = dict.fromkeys(text for xml in xml_parts for text in _read_paragraphs(xml))
    return Container(data, title, "\n".join(paragraphs))


def _read_title(xml: bytes) -> str:
    with suppress(ElementTree.ParseError, ValueError, LookupError):  # The text may be intact.
        return ElementTree.fromstring(xml.lstrip()).findtext(".//{*}title", "")
    return ""


def _read_paragraphs(xml: bytes) -> list[str]:
    """Return the paragraphs of a WordprocessingML or OpenDocument part, except page numbers."""
    root = ElementTree.fromstring(xml)
    for element in root.iter():
        tag = element.tag.rpartition("}")[2]
        if tag in ("tab", "ptab", "br", "s", "line-break"):
            element.text = " "
        elif tag in ("instrText", "delText", "posOffset", "align", "binary-data"):
            element.text = ""
        elif tag == "p":
            element.tail = "\n"
    paragraphs = root.iterfind(".//{*}p")
    lines = (line for p in paragraphs for line in "".join(p.itertext()).split("\n"))
    return [
        " ".join(line.split()) for line in lines if any(map(str.isalpha, line)) or len(line) > 4
    ]


def _has_encrypted_parts(archive: zipfile.ZipFile) -> bool:
    for name, pattern in _ENCRYPTION_MANIFESTS.items():
        if name in archive.NameToInfo:
            with archive.open(name) as stream:
                if re.search(pattern, stream.read(limits.MB)):
                    return True
    return False


def _rewrite_archive(archive: zipfile.ZipFile, parts: list[zipfile.ZipInfo]) -> bytes:
    """Drop the media, and mark the start of each slide, which the parser does not report."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as output:
        for part in parts:
            body = archive.read(part)
            if _SLIDE.fullmatch(part.filename):
                body = re.sub(
                    rb"<p:spTree\b[^<>]*>", lambda tag: tag[0] + _MARKER_SHAPE, body, count=1
                )
            output.writestr(part.filename, body)
    return buffer.getvalue()
