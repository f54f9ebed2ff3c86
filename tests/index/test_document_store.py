from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lsa import Document
from lsa.corpus.document import Section
from lsa.index import document_page
from lsa.index.document_page import DocumentPage
from lsa.index.document_store import DocumentStore, get_display_title
from lsa.storage.string_array import RaggedArray, build_offsets

TEXTS = st.text("ab \né𝄞", max_size=40)
VALUES = st.one_of(
    TEXTS,
    st.integers(),
    st.floats(allow_nan=False),
    st.booleans(),
    st.dates(),
    st.datetimes(timezones=st.sampled_from([None, UTC])),
)


@st.composite
def draw_documents(draw):
    documents = []
    for index, text in enumerate(draw(st.lists(TEXTS, max_size=8))):
        offsets = sorted(draw(st.sets(st.integers(0, len(text)), max_size=3)))
        documents.append(
            Document(
                f"d{index}",
                text,
                draw(TEXTS),
                draw(st.sampled_from([None, "/a", "/b\udce9"])),
                draw(TEXTS),
                draw(st.dictionaries(st.sampled_from(["", "a:b", "é"]), VALUES)),
                tuple(Section(offset, draw(TEXTS), draw(TEXTS)) for offset in offsets),
            )
        )
    return documents


@pytest.fixture(scope="module")
def documents():
    sizes = np.random.default_rng(0).integers(0, 9000, 60)
    return [Document(f"d{n}", f"é{n} " * size, "título" * (n % 2)) for n, size in enumerate(sizes)]


@given(draw_documents(), st.randoms())
def test_documents_round_trip_through_splitting_and_selection(documents, random):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(document_page, "FRAME_BYTES", 16)
        patch.setattr(document_page, "PAGE_BYTES", random.choice([50, 600]))
        page = DocumentPage.pack(documents)
        store = DocumentStore(list(page.split()))
    assert list(store) == documents
    encoded = [f"{d.title}\n{d.text}\n".encode() for d in documents]
    for first in range(len(documents)):
        data, offsets = store.read_range(first, len(documents))
        assert data.tobytes() == b"".join(encoded[first:]) and offsets[1] == len(encoded[first])
        assert store.read_bytes(first, 1, 20) == encoded[first][1:20]
        assert store.get_title(first) == documents[first].title
    mask = np.array([random.random() < 0.6 for _ in documents], bool)
    expected = [document for document, is_kept in zip(documents, mask, strict=True) if is_kept]
    assert list(DocumentStore([page.select(mask)])) == expected


def test_section_offsets_are_bytes_in_the_store_and_characters_in_a_document():
    document = Document("a", "é one", "tí", sections=(Section(2, "One", "one"),))
    store = DocumentStore([DocumentPage.pack([document])])
    [section] = store.get_sections(0)
    assert store.read_bytes(0, section.offset) == b"one\n" and store[0] == document


def test_only_the_requested_fields_are_packed():
    metadata = {"day": date(2024, 5, 31), "time": datetime(2024, 5, 31, 12), "secret": "hunter2"}
    page = DocumentPage.pack([Document("a", "", metadata=metadata)], ["day", "time"])
    assert page.get_metadata(0) == {"day": metadata["day"], "time": metadata["time"]}
    assert not any(b"hunter2" in array.tobytes() for array in page.arrays.values())


def test_ragged_column_is_read_across_pages(documents, monkeypatch):
    monkeypatch.setattr(document_page, "PAGE_BYTES", 100_000)
    sizes = np.arange(len(documents)) % 5
    column = RaggedArray(np.arange(sizes.sum()), build_offsets(sizes))
    store = DocumentStore(list(DocumentPage.pack(documents).with_columns({"x": column}).split()))
    indices = np.random.default_rng(0).permutation(len(documents))
    taken, expected = store.take_ragged("x", indices), column.take(indices)
    assert len(store.pages) > 5
    np.testing.assert_equal((taken.data, taken.offsets), (expected.data, expected.offsets))
    assert store.get_ragged("x", 59, 1, 99).tolist() == column[59][1:].tolist()


@pytest.mark.parametrize("max_cached_frames", [1, 3, 1000])
def test_threads_can_share_a_store(documents, max_cached_frames):
    store = DocumentStore([DocumentPage.pack(documents)], None, max_cached_frames)
    indices = np.random.default_rng(1).integers(0, len(documents), 400)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(store.__getitem__, indices)) == [documents[i] for i in indices]


def test_display_title_skips_lines_without_words():
    texts = ["\n####\n/*\n Disk  driver\nmore", "???\n!!!", ""]
    assert [get_display_title(Document("a", text)) for text in texts] == ["Disk driver", "???", ""]
