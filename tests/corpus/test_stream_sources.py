import gzip
import io

import pytest

from lsa.corpus.document import Document, Skipped
from lsa.corpus.sources import ReadOptions
from lsa.corpus.stream_sources import read_nltk_corpus, read_stream
from lsa.errors import InputError


def read_piped(data, **options):
    return list(read_stream(io.BytesIO(data), ReadOptions(**options)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_each_line_is_a_document(encoding):
    documents = read_piped("We met at the café\r\n\r\nfor lunch".encode(encoding))
    assert [(d.id, d.text) for d in documents] == [
        ("stdin#1", "We met at the café"),
        ("stdin#3", "for lunch"),
    ]


def test_json_lines_with_an_invalid_first_line():
    assert read_piped(gzip.compress(b'{"id": \n{"id": "a", "text": "one"}\n')) == [
        Document("a", "one", location="line 2"),
        Skipped("stdin", "damaged", "line 1: it is not valid JSON"),
    ]


def test_table_when_a_column_is_named():
    documents = read_piped(b"id,note\n1,first\n2,second\n", text_column="note")
    assert [(d.id, d.text, d.path) for d in documents] == [
        ("1", "first", None),
        ("2", "second", None),
    ]


def test_empty_and_binary_input():
    assert read_piped(b"") == []
    with pytest.raises(InputError, match="not text"):
        read_piped(bytes(100))


def test_nltk_readers(write, tmp_path, monkeypatch):
    import nltk.data
    from nltk.corpus.reader import PlaintextCorpusReader, TaggedCorpusReader

    monkeypatch.setattr(nltk.data, "path", [str(tmp_path)])
    write({"a.txt": "We met at the café.".encode("cp1252"), "b.pos": "The/DT cat/NN"})
    plain = PlaintextCorpusReader(str(tmp_path), r".*\.txt")
    assert list(read_nltk_corpus(plain)) == [Document("a.txt", "We met at the café.")]
    tagged = TaggedCorpusReader(str(tmp_path), r".*\.pos")
    assert list(read_nltk_corpus(tagged)) == [Document("b.pos", "The cat")]


class EndlessStream(io.RawIOBase):
    def readable(self):
        return True

    def readinto(self, buffer):
        buffer[:] = b"x" * len(buffer)
        return len(buffer)


def test_endless_line_is_an_error(monkeypatch):
    monkeypatch.setattr("lsa.corpus.limits.MAX_TEXT_BYTES", 9_000_000)
    with pytest.raises(InputError, match="a line exceeds the limit of 9 MB"):
        list(read_stream(EndlessStream(), ReadOptions()))
