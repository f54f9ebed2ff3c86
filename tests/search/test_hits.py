import gc
import pickle
from dataclasses import FrozenInstanceError, asdict, replace

import pytest

from lsa import Hit, Index
from lsa.index.document_page import DocumentPage


def test_a_hit_is_a_plain_record_that_outlives_its_index(docs):
    hit = Index.build("docs").search("mouse", explain=True)[0]
    gc.collect()
    assert isinstance(hit, Hit)
    assert asdict(hit)["snippet"] == "The cat chased a mouse through the barn."
    assert (hit.query, hit.rank, hit.id) == ("mouse", 1, "docs/cat.txt")
    assert hit.path == str((docs / "cat.txt").resolve())
    copy = pickle.loads(pickle.dumps(hit))
    assert len({hit, copy, replace(hit, rank=2)}) == 2
    assert not hasattr(hit, "text")
    with pytest.raises(FrozenInstanceError):
        hit.score = 1


def test_no_text_is_read_until_it_is_needed(docs, monkeypatch):
    index = Index.build("docs")
    monkeypatch.setattr(DocumentPage, "decompress_frame", lambda *_: pytest.fail("Text was read."))
    assert [hit.path is not None for hit in index.search("barn cat")] == [True, True]


def test_a_hit_keeps_its_text_through_an_update():
    index = Index.build({"a": "cat", "b": "dog"})
    hit = index.search("cat")[0]
    index.remove("a")
    assert (hit.snippet, index.search("cat")) == ("cat", [])
