"""Extract mail: the subject as the title; the body, addresses and attachments as the text."""

import email
import re
from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.utils import parsedate_to_datetime
from typing import Any, cast

from lsa.corpus import limits
from lsa.corpus.content import ExtractedText, repair_surrogates, strip_base64
from lsa.corpus.document import Metadata
from lsa.corpus.format_detection import MESSAGE_BOUNDARY
from lsa.corpus.limits import ExtractionError, classify_error
from lsa.corpus.sections import create_section_marker
from lsa.streams.decoding import decode_text, decode_utf8, detect_encoding, get_wide_encoding
lazy from lsa.corpus.formats.html import render_html
lazy from lsa.corpus.formats.outlook import convert_outlook

# Takes the bytes and the file name of an attachment.
type AttachmentExtractor = Callable[[bytes, str], ExtractedText]

_ENCRYPTED_TYPES = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_IGNORED_TYPES = re.compile(r"(image|audio|video|font)/|text/css|.*(javascript|signature|pgp-keys)")
_ENCODED_WORDS = re.compile(r"(?:=\?[^?\s]++\?[bBqQ]\?[^?]*+\?=(?: (?==\?))?)++")
_ESCAPED_FROM_LINE = re.compile(rb"\n>(>*From )")
# Apple Mail's first line. A property list follows the message.
_EMLX_LENGTH = re.compile(rb"(\d{1,12}) *\r?\n")
_ADDRESS = re.compile(r'(?<![^\s<(",])[^\s<>()"@,]++@[^\s<>()",]++')
_SOFT_LINE_BREAK = re.compile(r"(?<!\n--) \r?\n(?:>+ ?| )?")  # RFC 3676.
_BINARY_MAGIC = (b"%PDF-", b"PK\x03\x04", b"\xd0\xcf", b"\x1f\x8b")  # Under a wrong text/* type.
_MAX_MIME_DEPTH = 100  # Of multiparts and messages together; far below the recursion limit.
_TRUNCATED_TYPE = "application/x-nesting-limit"


class _DepthLimitedMessage(Message):
    """Reports a part past a nesting limit as a leaf, so that the parser does not recurse."""

    mime_depth = forward_depth = 0

    def attach(self, payload: Any) -> None:
        payload.mime_depth = self.mime_depth + 1
        payload.forward_depth = self.forward_depth + (self.get_content_maintype() == "message")
        super().attach(payload)

    def get_content_type(self) -> str:
        if self.forward_depth > limits.MAX_NESTING_DEPTH or self.mime_depth > _MAX_MIME_DEPTH:
            return _TRUNCATED_TYPE
        return super().get_content_type()


def extract_mail(data: bytes, extract_attachment: AttachmentExtractor) -> ExtractedText:
    """Extract one MIME or Outlook message, or all those of an attached mbox as one text."""
    messages = _parse_messages(data)
    collector = _TextCollector(extract_attachment)
    for message in messages:
        collector.add_message(message, is_root=message is messages[0])
    return ExtractedText(
        "\n\n".join(filter(None, collector.texts)),
        _get_header(messages[0], "Subject"),
        errors=tuple(collector.errors),
        metadata=_get_metadata(messages[0]),
    )


def _parse_messages(data: bytes) -> list[Message]:
    if data.startswith(b"\xd0\xcf"):
        return [convert_outlook(data, _DepthLimitedMessage())]
    data = decode_text(data).encode() if get_wide_encoding(data) else data
    data = data.removeprefix(BOM_UTF8).lstrip()
    if length := _EMLX_LENGTH.match(data):
        data = data[length.end() : length.end() + int(length[1])]
    raw_messages = [data]
    if data.startswith(b"From "):
        raw_messages = [_ESCAPED_FROM_LINE.sub(rb"\n\1", m) for m in MESSAGE_BOUNDARY.split(data)]
    return [email.message_from_bytes(raw, _DepthLimitedMessage) for raw in raw_messages]


def _get_metadata(message: Message) -> Metadata:
    """Return the sender's address, or else name, and the date in UTC."""
    metadata: Metadata = {}
    if sender := repair_surrogates(_get_header(message, "From")):
        addresses = _ADDRESS.findall(sender)
        metadata["sender"] = (
            addresses[-1].lower() if addresses else sender.split("<")[0].strip('" ')
        )
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(_get_header(message, "Date"))
        metadata["date"] = date.replace(tzinfo=date.tzinfo or UTC).astimezone(UTC)
    return metadata


class _TextCollector:
    """Collects the texts of a MIME tree, and the errors of its unreadable parts."""

    def __init__(self, extract_attachment: AttachmentExtractor) -> None:
        self._extract_attachment = extract_attachment
        self.texts: list[str] = []
        self.errors: list[ExtractionError] = []

    def add_message(self, message: Message, *, is_root: bool = False) -> None:
        if is_root and _is_encrypted(message):
            raise ExtractionError("encrypted")
        names = ("From", "To", "Cc") if is_root else ("Subject", "From", "To", "Cc")
        headers = "\n".join(filter(None, (_get_header(message, name) for name in names)))
        body_index = len(self.texts)
        self.add_part(message)
        # The headers follow the body, so that a preview starts with the body.
        self.texts.insert(body_index + 1, headers)

    def add_part(self, part: Message) -> None:
        if _is_encrypted(part):
            self.errors.append(ExtractionError("encrypted", "a part of the message"))
        elif part.get_content_type() == _TRUNCATED_TYPE:
            self.errors.append(limits.make_nesting_error("a part of the message"))
        elif part.get_content_type() == "application/x-oleobject":
            self.errors.append(ExtractionError("unsupported", "an embedded OLE object"))
        elif not part.is_multipart():
            self._add_leaf_part(part)
        elif part.get_content_subtype() == "alternative":
            self._add_longest_alternative(cast(list[Message], part.get_payload()))
        else:
            is_message = part.get_content_maintype() == "message"
            for child in cast(list[Message], part.get_payload()):
                self.add_message(child) if is_message else self.add_part(child)

    def _add_longest_alternative(self, alternatives: list[Message]) -> None:
        """Add the version with the most distinct words: text/plain is often only a placeholder."""
        collectors = [_TextCollector(self._extract_attachment) for _ in alternatives]
        for collector, alternative in zip(collectors, alternatives, strict=True):
            collector.add_part(alternative)
        if collectors:
            longest = max(collectors, key=lambda c: len(set(" ".join(c.texts).split())))
            self.texts += longest.texts
            self.errors += longest.errors

    def _add_leaf_part(self, part: Message) -> None:
        content_type, charset = part.get_content_type(), part.get_content_charset()
        file_name = _decode_header(part.get_filename() or "")
        body = cast(bytes, part.get_payload(decode=True))
        if not body or _IGNORED_TYPES.match(content_type):
            return
        if content_type == "text/plain" and not file_name:
            text = _decode_charset(body, charset)
            if str(part.get_param("format")).lower() == "flowed":
                deletes_space = str(part.get_param("delsp")).lower() == "yes"
                text = _SOFT_LINE_BREAK.sub("" if deletes_space else " ", text)
            self.texts.append(_clean_body(text))
        elif content_type == "text/html" and not file_name:
            self.texts.append(render_html(_decode_charset(body, charset)).text)
        elif content_type.startswith("text/") and charset and not body.startswith(_BINARY_MAGIC):
            text = _decode_charset(body, charset)
            self._add_attachment(text.encode("utf-8", "replace"), file_name)
        else:
            self._add_attachment(body, file_name)

    def _add_attachment(self, data: bytes, file_name: str) -> None:
        try:
            content = self._extract_attachment(data, file_name)
        except Exception as error:
            reason = classify_error(error).reason
            if reason not in ("binary", "empty"):
                self.errors.append(ExtractionError(reason, f"attachment {file_name}".rstrip()))
            self.texts.append(file_name)
        else:
            heading = "\n".join(filter(None, (file_name, content.title)))
            marker = create_section_marker(f"attachment {file_name}" if file_name else "")
            self.texts += [marker + heading, _clean_body(content.text.replace("\f", "\n"))]
            self.errors += content.errors


def _is_encrypted(part: Message) -> bool:
    is_signed = part.get_param("smime-type") == "signed-data"
    return part.get_content_type() in _ENCRYPTED_TYPES and not is_signed


def _decode_charset(data: bytes, charset: str | None) -> str:
    """Decode with a MIME `charset`, unless it is invalid or the bytes identify their encoding."""
    if charset and not get_wide_encoding(data) and (data.isascii() or decode_utf8(data) is None):
        if charset == "utf-16":  # The byte order is not declared.
            charset = detect_encoding(data)
        with suppress(ValueError, LookupError):
            return data.decode(charset).removeprefix("\ufeff")
    return decode_text(data)


def _clean_body(text: str) -> str:
    return strip_base64(text.replace("\r\n", "\n")).strip()


def _get_header(message: Message, name: str) -> str:
    values = (value for key, value in message.raw_items() if key.lower() == name.lower())
    return _decode_header(next(values, ""))


def _decode_header(value: str) -> str:
    """Decode RFC 2047 encoded words and raw 8-bit bytes."""
    if not value.isascii():
        value = decode_text(value.encode("utf-8", "surrogateescape"))
    text = " ".join(value.replace("\0", "").split())
    return _ENCODED_WORDS.sub(_decode_encoded_words, text) if "=?" in text else text


def _decode_encoded_words(match: re.Match[str]) -> str:
    try:
        words = decode_header(match[0])
    except HeaderParseError:
        return ""
    return "".join(
        word if isinstance(word, str) else _decode_charset(word, charset) for word, charset in words
    )
