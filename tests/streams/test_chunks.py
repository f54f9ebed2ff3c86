import gzip
import io
import re
from itertools import repeat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsa.streams.chunks import TextChunks, align_chunks, count_line_feeds


def read_chunks(data, chunk_bytes, max_line_bytes=10_000, **options):
    file = io.BytesIO(data)
    return list(TextChunks(file, chunk_bytes=chunk_bytes, max_line_bytes=max_line_bytes, **options))


@given(
    st.text("aé\u0a0d😀\r\n", max_size=40),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.booleans(),
    st.integers(1, 30),
)
def test_chunks_are_whole_utf8_lines(text, encoding, is_gzipped, chunk_bytes):
    data = f"x{text}".encode(encoding)
    chunks = read_chunks(gzip.compress(data) if is_gzipped else data, chunk_bytes)
    expected = re.sub("\r\n?", "\n", f"x{text}").removesuffix("\n") + "\n"
    assert b"".join(chunks).decode() == expected
    assert all(chunk.endswith(b"\n") for chunk in chunks)


@pytest.mark.parametrize("chunk_bytes", [16, 1000, 100_000])
def test_one_encoding_is_detected_for_any_chunk_size(chunk_bytes):
    text = "plain\n" * 500 + "ж\n" + "Вчера мы долго гуляли по городу и говорили о книгах.\n" * 3
    assert b"".join(read_chunks(text.encode("cp1251"), chunk_bytes)).decode() == text


@given(st.lists(st.sampled_from([0, 5, 999, 1000, 2500]), max_size=8), st.integers(1, 400))
def test_only_oversized_lines_are_replaced_by_none(lengths, chunk_bytes):
    lines = [b"x" * length + b"\n" for length in lengths]
    chunks = read_chunks(b"".join(lines), chunk_bytes, max_line_bytes=1000)
    actual = [line for chunk in chunks for line in (chunk.splitlines(True) if chunk else [None])]
    assert actual == [line if len(line) <= 1000 else None for line in lines]


def test_endless_line_is_reported_when_the_limit_is_exceeded():
    assert next(align_chunks(repeat(b"x" * 100), 1000)) is None


def test_byte_count_limits_the_range():
    assert b"".join(read_chunks(b"one\ntwo\nthree\n", 5, byte_count=8)) == b"one\ntwo\n"


def test_count_line_feeds_equals_bytes_count():
    data = b"some text\n" * 50_000 + b"end"
    assert count_line_feeds(data) == data.count(b"\n")
