import json

import pytest

from lsa.corpus.byte_ranges import split_byte_ranges
from lsa.corpus.reader import CorpusReader
from lsa.corpus.sources import ReadOptions, Source
from lsa.corpus.walk import list_files
from lsa.errors import InputError

ASCII_LINES = ["The harbour was calm all day."] * 8000


def read_results(name, **options):
    options = ReadOptions(**options)
    files = list_files([Source.from_path(name)], options).files
    with CorpusReader(options) as reader:
        return list(reader.read([part for f in files for part in split_byte_ranges(f, 50_000)]))


@pytest.mark.parametrize("extension", ["txt", "csv", "jsonl"])
@pytest.mark.parametrize(
    ("line", "encoding"),
    [
        ("El Niño warms the sea.", "windows-1252"),
        ("Вчера мы долго гуляли по городу.", "windows-1251"),
        ("今日は天気が良いので公園を散歩しました。", "iso-2022-jp"),
    ],
)
def test_encoding_is_detected_after_a_long_ascii_prefix(write, extension, line, encoding):
    lines = ["text", *ASCII_LINES, line]
    if extension == "jsonl":
        lines = [json.dumps({"text": text}, ensure_ascii=False) for text in lines]
    write({f"a.{extension}": "\n".join(lines).encode(encoding)})
    result = read_results(f"a.{extension}")[-1]
    assert result.documents[-1].text.endswith(line)
    assert line.encode(result.encoding) == line.encode(encoding)


def test_encoding_option_applies_to_files_that_are_not_utf8(write):
    text = "Crème brûlée"
    write({"a.txt": text.encode("mac-roman"), "b.txt": text, "c.html": text.encode("mac-roman")})
    results = read_results(".", encoding="mac-roman")
    assert [(r.documents[0].text, r.encoding) for r in results] == [
        (text, "mac-roman"),
        (text, ""),
        (text, "mac-roman"),
    ]


def test_encoding_option_reads_utf16_without_a_byte_order_mark(write):
    write({"a.txt": "plain text".encode("utf-16-be")})
    assert read_results("a.txt")[0].skipped[0].reason == "binary"
    assert read_results("a.txt", encoding="utf-16-be")[0].documents[0].text == "plain text"


def test_stray_byte_in_utf8_is_reported_and_can_be_overridden(write):
    write({"a.txt": "naïve café ".encode() + b"it\x92s"})
    assert read_results("a.txt")[0].encoding not in ("", "utf-8")
    assert read_results("a.txt", encoding="utf-8")[0].documents[0].text == "naïve café it\ufffds"


def test_markup_declaration_is_honoured(write):
    comment = f"<!--{' '.join(ASCII_LINES[:10])}-->"
    write({"a.html": f"{comment}<meta charset=iso-8859-15>{comment}5 €".encode("iso-8859-15")})
    assert read_results("a.html")[0].documents[0].text == "5 €"


@pytest.mark.parametrize("encoding", ["utf-9", "base64", 5])
def test_invalid_encoding_is_rejected(encoding):
    with pytest.raises(InputError, match="`encoding` cannot be"):
        ReadOptions(encoding=encoding)
