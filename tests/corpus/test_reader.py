import io
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsa.corpus import limits
from lsa.corpus.byte_ranges import split_byte_ranges
from lsa.corpus.format_detection import MESSAGE_BOUNDARY
from lsa.corpus.reader import CorpusReader, read_file
from lsa.corpus.sources import ReadOptions, Source
from lsa.corpus.walk import list_files
from lsa.errors import InputError
from lsa.streams.chunks import align_chunks, read_blocks

MESSAGE = "From a@example.org Mon Jan  1 10:00:00 2024\nSubject: s\n\n{}\n\n"


def list_source(source):
    return list_files([Source.from_path(source)], ReadOptions()).files


def get_parts(result):
    return [(d.id, d.location, d.text.strip()) for d in result.documents]


def test_split_parts_have_line_locations(write, read_sources):
    write({"a.txt": "one\r\ntwo\r\n \r\n\r\nthree\r\n", "b.txt": "first\fsecond"})
    assert get_parts(read_sources("a.txt", split="paragraph")) == [
        ("a.txt#1", "lines 1-2", "one\ntwo"),
        ("a.txt#2", "line 5", "three"),
    ]
    assert get_parts(read_sources("a.txt", split="line"))[1:] == [
        ("a.txt#2", "line 2", "two"),
        ("a.txt#5", "line 5", "three"),
    ]
    assert list(read_sources(".", split="page").texts) == ["a.txt", "b.txt#1", "b.txt#2"]


def test_split_pages_keep_their_numbers(write, read_sources, samples):
    write(
        {
            "a.pdf": samples.create_pdf("one", "", "three"),
            "b.pptx": samples.create_pptx("", "two", "three"),
        }
    )
    assert get_parts(read_sources(".", split="page")) == [
        ("a.pdf#1", "page 1", "one"),
        ("a.pdf#3", "page 3", "three"),
        ("b.pptx#2", "slide 2", "two"),
        ("b.pptx#3", "slide 3", "three"),
    ]


def test_split_paragraphs_of_parsed_files(write, read_sources, samples):
    page = "A long line that runs on to the\nend.\nAnother long line that goes on\nand stops."
    write({"a.pdf": samples.create_pdf(page), "b.docx": samples.create_docx("one", "two")})
    assert [part[:2] for part in get_parts(read_sources(".", split="paragraph"))] == [
        ("a.pdf#1", "page 1, paragraph 1"),
        ("a.pdf#2", "page 1, paragraph 2"),
        ("b.docx#1", "paragraph 1"),
        ("b.docx#2", "paragraph 2"),
    ]


def test_long_file_split_by_line_is_streamed(write, read_sources, monkeypatch):
    write({"a.txt": "".join(f"line {n}\n\n" for n in range(2000))})
    whole = read_sources("a.txt", split="line").documents
    monkeypatch.setattr("lsa.corpus.reader._SMALL_FILE_BYTES", 0)
    monkeypatch.setattr("lsa.corpus.byte_ranges.CHUNK_BYTES", 500)
    monkeypatch.setattr(limits, "MAX_TEXT_BYTES", 2000)
    assert read_sources("a.txt", split="line").documents == whole
    assert read_sources("a.txt").reasons == {"a.txt": "oversized"}


@given(st.lists(st.integers(0, 900), max_size=12), st.integers(1, 1500))
def test_mbox_chunks_end_at_message_boundaries(lengths, size):
    messages = [MESSAGE.format("x" * length).encode() for length in lengths]
    blocks = read_blocks(io.BytesIO(b"".join(messages)), size)
    chunks = list(align_chunks(blocks, 10_000, MESSAGE_BOUNDARY))
    assert b"".join(chunks) == b"".join(messages)
    actual = [raw.strip() for chunk in chunks for raw in MESSAGE_BOUNDARY.split(chunk)]
    assert actual == [message.strip() for message in messages]


@pytest.mark.parametrize("name", ["a.jsonl", "a.mbox"])
def test_byte_ranges_give_the_documents_of_the_whole_file(write, name):
    lines = [json.dumps({"body": f"text {n}"}) if n % 7 else "{bad\r\n" for n in range(1, 200)]
    write({"a.jsonl": "\n".join(lines), "a.mbox": "".join(map(MESSAGE.format, range(50)))})
    (file,) = list_source(name)

    def read_ranges(files):
        results = list(reader.read(files))
        return [[item for result in results for item in result[field]] for field in (1, 2)]

    with CorpusReader(ReadOptions(), jobs=1) as reader:
        whole = read_ranges([file])
        assert len(whole[0]) >= 50
        for size in (1, 300, 1000):
            assert len(split_byte_ranges(file, size)) > 2
            assert read_ranges(split_byte_ranges(file, size)) == whole
    assert split_byte_ranges(file, file.size) == [file]


def test_threads_share_a_reader_and_keep_their_order(write):
    write({f"{n:02}.{'html' if n % 3 else 'txt'}": f"text {n}" for n in range(30)})
    files = list_source(".")
    with CorpusReader(ReadOptions(), jobs=2) as reader, ThreadPoolExecutor(3) as threads:
        batches = threads.map(lambda i: reader.read_batch(files[i : i + 10]), (0, 10, 20))
        texts = [result.documents[0].text for batch in batches for result in batch]
    assert texts == [f"text {n}" for n in range(30)]


def test_blocked_thread_does_not_block_other_batches(write):
    write({"a.txt": "text"})
    with CorpusReader(ReadOptions()) as reader, reader._batch_lock:
        assert reader.read_batch(list_source("."))[0].documents[0].text == "text"


def test_files_that_change_after_the_walk(write):
    write({"gone.txt": "text", "grown.txt": "text"})
    files = list_source(".")
    os.remove("gone.txt")
    write({"grown.txt": "text and more"})
    with CorpusReader(ReadOptions()) as reader:
        gone, grown = reader.read(files)
    assert (gone.skipped[0].reason, grown.documents[0].text) == ("unreadable", "text and more")


def test_read_file_gives_the_text_or_the_reason(write):
    write({"a.csv": "a,b\n1,2", "b.bin": bytes(100)})
    assert [document.text for document in read_file("a.csv")] == ["a,b\n1,2"]
    for name, message in [("b.bin", "binary"), (".", "is a directory"), ("c", "does not exist")]:
        with pytest.raises(InputError, match=message):
            read_file(name)


def test_script_needs_no_main_guard_and_plain_text_imports_no_parser(write):
    script = """
import sys
from lsa.corpus.reader import read_file
print(read_file("docs/a.txt")[0].text)
print(*{"anydoc", "bs4", "email", "numpy", "pypdfium2", "subprocess"} & set(sys.modules))
import os; os.chdir("docs")
print(read_file("a.html")[0].text)
"""
    shadow = "raise SystemExit"  # A file being indexed must never be imported.
    write(
        {
            "run.py": script,
            "docs/a.txt": "plain",
            "docs/a.html": "<p>page",
            "docs/pickle.py": shadow,
        }
    )
    done = subprocess.run([sys.executable, "run.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("plain\n\npage\n", "")
