"""Convert an Outlook .msg file to a MIME message with oxmsg."""

import encodings.aliases
import io
from dataclasses import replace
from email.message import Message
from email.utils import format_datetime

import compressed_rtf
import olefile
import oxmsg
from oxmsg.storage import Storage

_RTF_BODY_PROPERTY = 0x1009
_PROPERTIES_STREAM = "__properties_version1.0"
_EMBEDDED_STORAGE = "__substg1.0_3701000D"
# oxmsg expects the 32-byte properties header of a file; that of an embedded item has 24 bytes.
_HEADER_PADDING = bytes(8)


def convert_outlook(data: bytes, message: Message) -> Message:
    """Fill the empty `message`, and return it. Its parts are instances of the same class."""
    # oxmsg names code page 950 "windows-950", which Python does not know.
    encodings.aliases.aliases.update({f"windows_{n}": f"cp{n}" for n in (874, 932, 936, 949, 950)})
    with olefile.OleFileIO(io.BytesIO(data)) as container:
        _fill_message(message, Storage.from_ole(container))
    return message


def _fill_message(message: Message, storage: Storage) -> None:
    item = oxmsg.Message(storage)
    recipients = (f"{r.name} <{r.email_address}>" for r in item.recipients)
    message["Content-Type"] = "multipart/mixed"
    message["Subject"], message["From"] = item.subject, item.sender or ""
    message["To"] = ", ".join(recipients).replace(" <>", "")
    message["Date"] = format_datetime(item.sent_date) if item.sent_date else ""
    subtype, body = ("plain", item.body) if item.body else ("html", item.html_body or "")
    _attach_part(message, f"text/{subtype}").set_payload(body.strip("\0").encode(errors="replace"))
    if not body and (rtf := item.properties.binary_prop_value(_RTF_BODY_PROPERTY)):
        _attach_part(message, "application/rtf").set_payload(compressed_rtf.decompress(rtf))
    for attachment, source in zip(
        item.attachments, storage.iter_attachment_storages(), strict=True
    ):
        embedded = next((s for s in source.storages if s.name == _EMBEDDED_STORAGE), None)
        if embedded is None:
            part = _attach_part(message, "application/octet-stream")
            part.add_header("Content-Disposition", "inline", filename=attachment.file_name or "")
            part.set_payload(attachment.file_bytes or b"")
        elif any(stream.name == _PROPERTIES_STREAM for stream in embedded.streams):
            forwarded = type(message)()
            _attach_part(message, "message/rfc822").attach(forwarded)
            _fill_message(forwarded, _pad_properties_header(embedded))
        else:
            _attach_part(message, "application/x-oleobject")


def _attach_part(parent: Message, content_type: str) -> Message:
    part = type(parent)()
    part["Content-Type"] = content_type
    parent.attach(part)
    return part


def _pad_properties_header(storage: Storage) -> Storage:
    streams = (
        replace(stream, bytes_=stream.bytes_[:24] + _HEADER_PADDING + stream.bytes_[24:])
        if stream.name == _PROPERTIES_STREAM
        else stream
        for stream in storage.streams
    )
    return replace(storage, streams=tuple(streams))
