import base64
import gzip
import json
import random
import struct

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsa.corpus import limits
from lsa.corpus.extraction import extract_text
from lsa.corpus.formats.markdown import extract_markdown

RANDOM_BYTES = random.Random(0).randbytes(3000)
BASE64 = base64.b64encode(RANDOM_BYTES).decode()


def extract_words(data, name):
    content = extract_text(data.encode() if isinstance(data, str) else data, name)
    return content.title, " ".join(content.text.split())


def test_mixed_directory_gives_texts_titles_and_skip_reasons(write, read_sources, samples):
    pdf = samples.create_pdf("tidal power", title="Tides")
    lock = f"/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>/ID[<33><33>]"
    odt_encryption = {"META-INF/manifest.xml": "<m:encryption-data/>", "styles.xml": RANDOM_BYTES}
    drm = {"META-INF/encryption.xml": '<CipherReference URI="c.xhtml"/>'}
    write(
        {
            "a.pdf": pdf,
            "pdf-with-no-suffix": pdf,
            "a.docx": samples.create_docx("first", "second", title="R&amp;D"),
            "b.docx": samples.create_docx("body", title="Microsoft Word - b.doc"),
            "a.pptx": samples.create_pptx("slide one", "slide two"),
            "a.xlsx": samples.create_xlsx(Birds=[["wren", 3]]),
            "a.odt": samples.create_odt("open text"),
            "a.epub": samples.create_epub("Saga", "chapter"),
            "a.rtf": rb"{\rtf1\ansi caf\'e9 {\b noir}}",
            "page.doc": "<html><p>saved by a web site</p>",
            "a.html.gz": gzip.compress(b"<title>Zipped</title><p>page</p>"),
            "a.txt.gz": gzip.compress("naïve".encode("utf-16")),
            "a.csv": "name,text\nwren,small bird\n",
            "a.jsonl": '{"id": 1, "text": "caf\\u00e9\\nnoir"}\n',
            "scan.pdf": samples.create_pdf("", title="Scan"),
            "locked.pdf": samples.create_pdf("secret", trailer=lock),
            "locked.docx": b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"),
            "locked.epub": samples.create_epub("Saga", "chapter", **drm),
            "locked.odt": samples.create_odt("", **odt_encryption),
            "cut.pdf": pdf[:150],
            "cut.docx": samples.create_docx("first")[:200],
            "cut.txt.gz": gzip.compress(BASE64.encode())[:500],
            "cut.rtf": rb"{\rtf1\ansi{\fonttbl{\f0 Ari",
            "cut.ipynb": '{"cells": [',
            "noise.pdf": RANDOM_BYTES,
            "noise": RANDOM_BYTES,
            "a.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR",
            "a.zip": samples.create_zip({"a.txt": "text"}),
            "blank.html": "<script>app()</script>",
            "blank.txt": " \n",
            "empty.pdf": "",
        }
    )
    pl.DataFrame({"bird": ["wren"], "eggs": [6]}).write_parquet("a.parquet")
    result = read_sources(".")
    assert result.texts == {
        "a.pdf": "tidal power",
        "pdf-with-no-suffix": "tidal power",
        "a.docx": "first second",
        "b.docx": "body",
        "a.pptx": "slide one slide two",
        "a.xlsx": "Birds wren 3",
        "a.odt": "open text",
        "a.epub": "Saga chapter",
        "a.rtf": "café noir",
        "page.doc": "saved by a web site",
        "a.html.gz": "page",
        "a.txt.gz": "naïve",
        "a.csv": "name,text wren,small bird",
        "a.jsonl": "1 café noir",
        "a.parquet": "bird eggs wren 6",
    }
    assert {d.id: d.title for d in result.documents if d.title} == {
        "a.pdf": "Tides",
        "pdf-with-no-suffix": "Tides",
        "a.docx": "R&D",
        "a.epub": "Saga",
        "a.html.gz": "Zipped",
    }
    assert result.reasons == {
        **dict.fromkeys(["scan.pdf", "blank.html"], "no text"),
        **dict.fromkeys(["locked.pdf", "locked.docx", "locked.epub", "locked.odt"], "encrypted"),
        **dict.fromkeys(["cut.pdf", "cut.docx", "cut.txt.gz", "cut.ipynb", "noise.pdf"], "damaged"),
        **dict.fromkeys(["noise", "a.png"], "binary"),
        **dict.fromkeys(["blank.txt", "empty.pdf"], "empty"),
        "cut.rtf": "damaged",
        "a.zip": "unsupported",
    }


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("We met at the café for lunch.", "cp1252"),
        ("We met at the café for lunch.", "utf-8-sig"),
        ("We met at the café for lunch.", "utf-16"),
        ("We met at the café for lunch.", "utf-32"),
        ("Вчера мы долго гуляли по городу и говорили о книгах.", "cp1251"),
        ("今日は天気が良いので、公園を散歩しました。", "shift_jis"),
    ],
)
def test_common_encodings_are_decoded(text, encoding):
    assert extract_words(text.encode(encoding), "a.txt") == ("", text)


def test_a_stray_control_byte_does_not_make_a_text_binary():
    assert "kept" in extract_words("word " * 100 + "\0\x01 kept", "a")[1]
    assert "kept" in extract_words("a short line\0 of text is kept", "a")[1]


def test_ansi_codes_are_stripped():
    assert extract_words("\x1b[1;31merror\x1b[0m here", "a.log")[1] == "error here"


def test_html_gives_visible_text():
    page = (
        '<meta charset="iso-8859-1"><title> A\n title </title><style>p {color: red}</style>'
        '<script src="a.js"/><h1>Head</h1><p><b>W</b>ord &amp; 5 \x80<!-- note --></p>'
        f'<table><td>a<td>b</table>c<br>d<img src="data:image/png;base64,{BASE64}">'
        "<script>var hidden</script><pre>x\ny</pre>"
    )
    content = extract_text(page.encode("latin-1"), "a.html")
    assert (content.title, content.text) == ("A title", "Head\n\nWord & 5 €\n\na b\n\nc\nd\n\nx\ny")


def test_xml_gives_its_character_data():
    drawing = '<svg><style>a{}</style><path d="M0 0"/><text>one</text><text>two</text></svg>'
    assert extract_words(drawing, "a.svg") == ("", "one two")
    assert extract_words("<feed><![CDATA[<p>news</p>]]></feed>", "a.xml") == ("", "news")


def test_json_escapes_are_decoded():
    assert (
        extract_words(r'{"a": "x\ny \ud83d\ude00 \ud83d \\n"}', "a.json")[1]
        == '{"a": "x y 😀 \ufffd \\n"}'
    )


def test_markdown_markup_is_stripped_outside_code():
    page = (
        "```sh\n# not a title\n```\n# The **real** title ##\n"
        f"[![badge](http://x/b.svg)](http://x) ![map](data:image/png;base64,{BASE64})\n"
        '<div align="center">_very_ snake_case &eacute; `<b>` List<Item></div>\n'
        "<!-- note\n-->\n<script>\nhidden()\n</script>\n[text][ref] m[i][j]\n\n[ref]: http://x/y\n"
    )
    assert extract_words(page, "a.md") == (
        "The real title",
        "# not a title The real title badge map very snake_case é <b> List<Item> text m[i][j]",
    )


@pytest.mark.parametrize(
    ("page", "title"),
    [
        ('---\ntitle: "Front"\n---\n# Heading', "Front"),
        ("Underlined\r\n===\r\ntext", "Underlined"),
        ("## Learning C#\ntext", "Learning C#"),
        ("no heading", ""),
    ],
)
def test_markdown_titles(page, title):
    assert extract_words(page, "a.md")[0] == title


MARKDOWN_TOKENS = [
    "\n",
    "\n",
    "```",
    "---",
    "a: b",
    "<!--",
    "-->",
    "[",
    "](",
    ")",
    "<p",
    ">",
    "`",
    "# ",
    "&#10;",
]


@given(st.lists(st.sampled_from(MARKDOWN_TOKENS), max_size=30).map("".join))
def test_markdown_preserves_line_numbers(page):
    assert extract_markdown(page, "a.md").text.count("\n") == page.count("\n")


def test_notebook_gives_prose_code_and_printed_text():
    outputs = [
        {"text": ["\x1b[31mprinted\x1b[0m\n"]},
        {"data": {"image/png": BASE64, "text/plain": ["<Figure size 640x480>"]}},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Study\n", "prose \ud83d"]},
        {"cell_type": "code", "source": "plot()", "outputs": outputs},
    ]
    text = "Study prose \ufffd plot() printed"
    assert extract_words(json.dumps({"cells": cells}), "a.ipynb") == ("Study", text)


def test_gene_sequences_and_hashes_are_not_stripped_as_base64():
    kept = f"{'ACGT' * 30} {'0a1b' * 16}"
    assert extract_words(f"{kept} {BASE64}", "a.md")[1] == kept


def test_decompressed_size_is_limited(samples, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 10_000)
    monkeypatch.setattr(limits, "MAX_UNZIPPED_BYTES", 10_000)
    for name, data in [
        ("a.gz", gzip.compress(b"a" * 10_001)),
        ("a.docx", samples.create_docx("a" * 10_001)),
    ]:
        with pytest.raises(limits.ExtractionError) as caught:
            extract_text(data, name)
        assert caught.value.reason == "oversized"
    pictures = samples.create_docx("text", **{"word/media/a.bmp": bytes(9_000_000)})
    assert extract_words(pictures, "a.docx")[1] == "text"


def test_pdf_line_end_hyphens_are_kept_unless_the_word_is_known(samples):
    page = "an example of insulin-\ndependent cases and COVID-\n19 with more exam-\nples to come"
    expected = "an example of insulin-dependent cases and COVID-19 with more examples to come"
    assert extract_words(samples.create_pdf(page), "a.pdf")[1] == expected


@pytest.mark.parametrize(
    ("operand", "expected"),
    [
        (r"[(r) -110 (\302) 443 (esum) -110 (\302) 443 (e)]", "résumé"),
        (r"[(cafe) 443 (\302) -110 (s)]", "cafés"),
        (r"[(r\302esum\302e)]", "résumé"),
        (r"[(don\302t spill l\302eau x^a)]", "don´t spill l´eau x^a"),
    ],
)
def test_pdf_accent_glyphs_are_composed(samples, operand, expected):
    assert extract_words(samples.create_pdf(operand), "a.pdf")[1] == expected


def test_pdf_fields_and_notes_are_text(samples):
    box = "/Rect[50 50 200 70]"
    annotations = f"/Annots[<</Subtype/Widget/FT/Tx/T(a)/V(Puffin){box}>>"
    annotations += f"<</Subtype/Widget/FT/Tx/Ff 8192/T(b)/V(password){box}>>"
    annotations += f"<</Subtype/Text/Contents(pay first){box}>>]"
    pdf = samples.create_pdf("Boat:", catalog="/AcroForm<</Fields[]>>", page_entries=annotations)
    assert extract_words(pdf, "a.pdf")[1] == "Boat: Puffin pay first"


def test_headers_and_footers_are_text(samples):
    part = '<r xmlns="w"><p><t>Ac</t><t>me</t><tab/><instrText>PAGE</instrText>Ltd</p><p>1</p></r>'
    for data in [
        samples.create_docx("body", **{"word/header1.xml": part, "word/footer2.xml": part}),
        samples.create_odt("body", **{"styles.xml": part}),
        rb"{\rtf1 body{\footer Acme Ltd\par}}",
    ]:
        assert extract_words(data, "a.doc")[1] == "body Acme Ltd"


def test_word_97_headers_are_text(samples):
    stream = bytearray(4096)
    struct.pack_into("<HH", stream, 0, 0xA5EC, 0xC1)
    struct.pack_into("<3I", stream, 0x4C, 5, 0, 5)
    struct.pack_into("<2I", stream, 0x1A2, 0, 21)  # The piece table, of one 8-bit piece.
    stream[2048:2058] = b"body\rAcme\r"
    table = struct.pack("<B3IHIH", 2, 16, 0, 10, 0, 2048 * 2 | 1 << 30, 0)
    data = samples.create_ole({"0Table": table, "WordDocument": bytes(stream)})
    assert extract_words(data, "a.doc")[1] == "body Acme"


def test_obsolete_office_files_are_unsupported(write, read_sources, samples):
    word_6 = samples.create_ole({"WordDocument": b"\xdc\xa5"})
    write({"2.doc": b"\xdb\xa5" + bytes(99), "4.xls": b"\x09\x04\x06" + bytes(99), "6.doc": word_6})
    assert read_sources(".").reasons == dict.fromkeys(["2.doc", "4.xls", "6.doc"], "unsupported")


def test_markup_saved_as_a_workbook_gives_its_cells():
    for markup in ("<table><tr><td>wren</td></tr></table>", '<?xml version="1.0"?><D>wren</D>'):
        assert extract_words(markup, "a.xls")[1] == "wren"
