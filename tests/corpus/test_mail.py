import gzip
import struct
from email.message import EmailMessage

import compressed_rtf
import pytest

from lsa.corpus.extraction import extract_text
from lsa.corpus.limits import ExtractionError

FROM_LINE = b"From a@example.org Mon Jan  1 10:00:00 2024\n"


def create_message(subject, body):
    mail = EmailMessage()
    mail["Subject"], mail["From"] = subject, "Zoë <zoe@example.org>"
    mail.set_content(body)
    return mail


def test_message_gives_its_body_once_and_its_attachments(write, read_sources, samples):
    mail = create_message("Grüße aus Köln, " * 6, "see the web version")
    mail.add_alternative("<p>the <b>full</b> story is told here</p>", subtype="html")
    mail.add_attachment(samples.create_pdf("tidal power"), "application", "pdf", filename="a.pdf")
    mail.add_attachment(b"%PDF-1.4 cut", "application", "pdf", filename="cut.pdf")
    mail.add_attachment(b"\x89PNG\0\0", "image", "png", filename="logo.png")
    mail.add_attachment("привет", charset="koi8-r", filename="note.txt")
    mail.add_attachment(create_message("Forwarded", "inner body"))
    write({"a.eml": bytes(mail)})
    result = read_sources("a.eml")
    assert result.documents[0].title == ("Grüße aus Köln, " * 6).strip()
    assert result.texts["a.eml"] == (
        "the full story is told here Zoë <zoe@example.org> a.pdf tidal power cut.pdf "
        "note.txt привет inner body Forwarded Zoë <zoe@example.org>"
    )
    assert [(s.reason, s.detail) for s in result.skipped] == [("damaged", "attachment cut.pdf")]


def test_raw_header_bytes_and_unknown_charsets_are_decoded():
    raw = "Subject: Köln\nContent-Type: text/plain; charset=no-such\n\nschön".encode()
    assert extract_text(raw, "a.eml")[:2] == ("schön", "Köln")


def test_encrypted_message_is_rejected():
    with pytest.raises(ExtractionError, match="encrypted"):
        extract_text(b"Content-Type: application/pkcs7-mime\n\nMIAG", "a.eml")


@pytest.mark.parametrize("name", ["a.mbox", "Inbox", "a.mbox.gz", "windows.mbox"])
def test_mailbox_gives_a_document_a_message(write, read_sources, name):
    bodies = [b"From here on\nNote: one\n>From two\n", b"three\n"]
    mbox = b"\n".join(FROM_LINE + b"Subject: s%d\n\n%s" % pair for pair in enumerate(bodies))
    mbox = mbox.replace(b"\n", b"\r\n") if name == "windows.mbox" else mbox
    write({name: gzip.compress(mbox) if name.endswith(".gz") else mbox})
    assert [(d.id, d.title, d.text, d.location) for d in read_sources(".").documents] == [
        (f"{name}#1", "s0", "From here on\nNote: one\nFrom two", "message 1"),
        (f"{name}#2", "s1", "three", "message 2"),
    ]


def test_news_article_with_no_extension_stays_plain_text(write, read_sources):
    write({"1234": "From: a@example.org\nSubject: cars\n\nbody"})
    assert read_sources(".").texts == {"1234": "From: a@example.org Subject: cars body"}


@pytest.mark.parametrize("is_forwarded", [True, False])
def test_deep_nesting_loses_only_the_parts_past_the_limit(is_forwarded):
    level = "Content-Type: multipart/mixed; boundary=b{0}x\n\n--b{0}x\n\nnote{0}\n--b{0}x\n"
    level += "Content-Type: message/rfc822\n\n" * is_forwarded
    content = extract_text("".join(map(level.format, range(2000))).encode(), "a.eml")
    assert content.text.split() == [f"note{n}" for n in range(9 if is_forwarded else 100)]
    assert {error.reason for error in content.errors} == {"oversized"}


BASE64_MESSAGE = (
    "Date: 2 Jan 2024 10:00\nSubject: s\nContent-Transfer-Encoding: base64\n\nb3dscw==\n"
)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("message", BASE64_MESSAGE),
        ("cur/17.M1.host:2,S", "X-Spam: no\nSubject: s\n\nowls"),
        ("1.emlx", f"{len(BASE64_MESSAGE)}   \n{BASE64_MESSAGE}<?xml version='1.0'?><plist/>"),
        ("a.eml", "Subject: s\nContent-Type: text/plain; format=flowed; delsp=yes\n\now \nls"),
        ("a.eml", f"\ufeff{BASE64_MESSAGE}".encode("utf-16-be")),
        ("a.eml", b"Subject: s\nContent-Type: text/plain; charset=utf-16\n\n\xfe\xff\0o\0w\0l\0s"),
        ("a.eml", b"Subject: s\nContent-Type: text/plain; charset=utf-16be\n\n\0o\0w\0l\0s"),
        ("a.eml", b"Subject: s\nContent-Type: text/plain; charset=utf-7\n\n+AG8-wls"),
    ],
    ids=range(8),
)
def test_message_variants_give_the_body(name, data):
    content = extract_text(data.encode() if isinstance(data, str) else data, name)
    assert (content.title, content.text) == ("s", "owls")


def create_outlook_storage(strings, header_bytes=32, rtf=None):
    streams = {
        f"{id:04X}001F": text.ljust(2048).encode("utf-16-le") for id, text in strings.items()
    }
    if rtf:
        streams["10090102"] = compressed_rtf.compress(rtf)
    properties = bytes(header_bytes) + b"".join(struct.pack("<I12x", int(t, 16)) for t in streams)
    streams = {f"__substg1.0_{tag}": data for tag, data in streams.items()}
    return streams | {"__properties_version1.0": properties}


def embed_storage(parent, child):
    attachment = create_outlook_storage({}, 8) | {"__substg1.0_3701000D": child}
    return parent | {"__attach_version1.0_#00000000": attachment}


def test_items_embedded_in_an_outlook_message_are_read(samples):
    inner = create_outlook_storage({0x0037: "Agenda", 0x1000: "rooks"}, 24)
    inner = embed_storage(inner, {"CONTENTS": b"a drawing"})
    middle = embed_storage(create_outlook_storage({0x0037: "Fwd", 0x1000: "crows"}, 24), inner)
    outer = embed_storage(create_outlook_storage({0x1000: "owls"}), middle)
    content = extract_text(samples.create_ole(outer), "a.msg")
    assert content.text.split() == ["owls", "crows", "Fwd", "rooks", "Agenda"]
    assert [error.detail for error in content.errors] == ["an embedded OLE object"]


@pytest.mark.parametrize("is_rtf", [False, True])
def test_outlook_message_gives_its_subject_and_body(samples, is_rtf):
    strings = {0x0037: "Grüße", 0x0C1F: "ann@example.org"} | ({} if is_rtf else {0x1000: "owls"})
    storage = create_outlook_storage(strings, rtf=rb"{\rtf1 owls}" * is_rtf)
    content = extract_text(samples.create_ole(storage), "a.msg")
    assert (content.title, content.metadata) == ("Grüße", {"sender": "ann@example.org"})
    assert "owls" in content.text.split()


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le"])
def test_byte_order_of_a_utf16_body_is_detected(encoding):
    body = "Owls hunt mice at night."
    header = b"Content-Type: text/plain; charset=utf-16\n\n"
    assert extract_text(header + body.encode(encoding), "a.eml").text == body
