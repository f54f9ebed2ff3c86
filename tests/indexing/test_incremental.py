import json
import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import lsa
from lsa import Document, Index, LsaError
from lsa.index import document_page
from lsa.indexing import incremental, segment_writer


@pytest.fixture(autouse=True)
def use_small_pages(monkeypatch):
    """Give a small corpus several pages, and let it be updated incrementally."""
    monkeypatch.setattr(incremental, "MIN_INCREMENTAL_BYTES", 0)
    monkeypatch.setattr(document_page, "PAGE_BYTES", 20_000)
    monkeypatch.setattr(document_page, "FRAME_BYTES", 3000)
    monkeypatch.setattr(segment_writer, "WORD_PAGE_TERMS", 100)


@pytest.fixture
def index(themed_texts, tmp_path):
    return Index.build(themed_texts[:300], path=tmp_path / "index", n_components=8)


@pytest.fixture
def directory_index(themed_texts, write, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    write({f"docs/{n // 10}/{n}.txt": text for n, text in enumerate(themed_texts[:100])})
    return Index.build("docs", path="index", n_components=4)


def read_index_bytes(index):
    return b"".join(path.read_bytes() for path in index.path.iterdir())


def get_keyword_scores(index, query):
    return {hit.id: hit.score for hit in index.search(query, mode="keyword", top=1000)}


def get_counts_by_key(reader):
    matrix = reader.get_count_matrix().tocoo()
    ids = reader.documents.ids.take(matrix.row).tolist()
    return dict(zip(zip(ids, reader.term_keys[matrix.col], strict=True), matrix.data, strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_random_updates_keep_keyword_statistics_exact(index, themed_texts, seed, monkeypatch):
    monkeypatch.setattr(incremental, "MAX_CHANGED_FRACTION", 1)
    rng, expected = random.Random(seed), {document.id: document for document in index}
    for step in range(50):
        recent = list(expected)[-8:] if rng.random() < 0.6 else list(expected)
        text = f"{rng.choice(themed_texts)[: rng.randrange(200)]} rare{rng.randrange(12)}"
        if (action := rng.random()) < 0.35:
            index.remove(removed := rng.sample(recent, rng.randint(1, 3)))
            expected = {id: document for id, document in expected.items() if id not in removed}
        else:
            id = rng.choice(recent) if action < 0.55 else f"new{step}"
            expected.pop(id, None)
            expected[id] = Document(id, text, metadata={"step": step})
            index.upsert([expected[id]])
        assert index.changes.incremental
    reader, fresh = Index.open(index.path).reader, Index.build(list(expected.values()))
    assert list(reader.documents) == list(fresh) and len(reader.segments) <= 7
    assert [reader.find_id(id) for id in expected] == list(range(len(expected)))
    assert reader.mean_length == pytest.approx(fresh.reader.mean_length)
    assert get_counts_by_key(reader) == get_counts_by_key(fresh.reader)
    frequencies = reader.get_document_frequencies(np.arange(reader.term_count))
    np.testing.assert_array_equal(frequencies, reader.document_frequencies)
    np.testing.assert_array_equal(
        reader.find_term_keys(reader.term_keys[frequencies > 0]), np.flatnonzero(frequencies)
    )
    assert Counter(filter(None, reader.words.tolist())) == Counter(fresh.reader.words.tolist())
    for query in ("t1w3 rare4", "rare1 rare2 rare3 t0w1"):
        assert get_keyword_scores(index, query) == pytest.approx(get_keyword_scores(fresh, query))
    np.testing.assert_allclose(index.vectors, index.transform([d.text for d in index]), atol=1e-5)
    shuffled = np.random.default_rng(seed).permutation(len(expected))
    np.testing.assert_array_equal(
        reader.get_rows("vectors").take(shuffled), index.vectors[shuffled]
    )


def test_added_document_is_found_by_new_words_and_is_similar_to_its_theme(index, themed_texts):
    singular_values = index.singular_values
    index.add({"new": f"okapi {themed_texts[301]}"})
    assert index.search("okapi")[0].id == "new" and index.info()["folded_in"] == 1
    assert int(index.similar("new")[0].id) % 6 == 301 % 6
    assert index.reader.is_folded_in.nonzero()[0].tolist() == [300]
    np.testing.assert_array_equal(index.singular_values, singular_values)


def test_update_writes_only_small_files(index):
    before = set(index.path.iterdir())
    index.add(["An okapi grazes."])
    new_files = set(index.path.iterdir()) - before
    assert before <= set(index.path.iterdir())
    assert sum(path.stat().st_size for path in new_files) < 10_000


@pytest.mark.parametrize("is_folded_in", [False, True])
def test_removed_document_leaves_the_disk(index, is_folded_in):
    secret = Document("qqid", "xylophonic", "zygomatic", "/qqpath", metadata={"key": "hunter2"})
    index.add([secret, Document("other", "A tapir swims.")])
    if not is_folded_in:
        index.refresh()
    strings = [b"qqid", b"xylophon", b"zygomat", b"qqpath", b"hunter2"]
    assert all(string in read_index_bytes(index) for string in strings)
    assert index.remove("qqid").changes.incremental
    assert [string for string in strings if string in read_index_bytes(index)] == []
    assert index.search("xylophonic") == [] and index.search("tapir")[0].id == "other"
    assert index.add({"again": "xylophonic"}).search("xylophonic")[0].id == "again"


def test_model_is_refitted_when_a_tenth_has_changed(index, themed_texts):
    assert index.add(themed_texts[300:330]).changes.incremental
    assert index.add(themed_texts[330:340]).changes.rebuilt and index.info()["folded_in"] == 0
    fresh = Index.build(themed_texts[:340], n_components=8)
    assert list(index) == list(fresh)
    np.testing.assert_allclose(index.singular_values, fresh.singular_values, rtol=1e-4)
    assert index.remove(index.ids[:30]).changes.incremental
    assert index.remove(index.ids[:10]).changes.rebuilt and len(index) == 300
    assert index.add([" ".join(themed_texts[:60])]).changes.rebuilt


def test_refresh_after_updates_equals_a_fresh_build(directory_index, write):
    write({"docs/0/new.txt": "An okapi grazes.", "docs/3/33.txt": "A tapir swims."})
    assert directory_index.update().changes.incremental
    assert not directory_index.update().changes.incremental
    assert (
        directory_index.refresh().changes.rebuilt and not directory_index.refresh().changes.rebuilt
    )
    fresh = Index.build("docs", n_components=4)
    assert list(directory_index) == list(fresh)
    np.testing.assert_allclose(directory_index.vectors, fresh.vectors, atol=1e-5)


def test_update_of_given_paths_examines_only_those(directory_index, write):
    write({f"docs/{name}": "An okapi grazes." for name in ("a.txt", "b.txt", ".c", "1/10.txt")})
    Path("docs/2/20.txt").unlink()
    shutil.move("docs/9", "docs/moved")
    Path("docs/0/1.txt").unlink()
    changes = directory_index.update(
        ["docs/a.txt", "docs/.c", "docs/1/10.txt", "docs/2/20.txt"]
    ).changes
    assert (changes.added, changes.changed, changes.removed, changes.incremental) == (1, 1, 1, True)
    assert {hit.id for hit in directory_index.search("okapi")} == {"docs/a.txt", "docs/1/10.txt"}
    assert "docs/0/1.txt" in directory_index and "docs/2/20.txt" not in directory_index
    directory_index.update(["docs/9", "docs/moved", "docs/0", "docs/b.txt", "elsewhere"])
    assert sorted(directory_index.ids) == sorted(Index.build("docs", n_components=1).ids)


def test_update_of_a_whole_source_that_is_now_empty_is_refused(directory_index):
    shutil.move("docs", "unmounted")
    Path("docs").mkdir()
    with pytest.raises(LsaError, match="mounted"):
        directory_index.update("docs")
    assert len(Index.open("index")) == 100


def test_skipped_files_follow_incremental_updates(directory_index, write):
    write({"docs/junk.bin": bytes(range(256))})
    assert [skip.reason for skip in directory_index.update("docs/junk.bin").skipped] == ["binary"]
    assert len(directory_index.add(["An okapi grazes."]).skipped) == 1
    Path("docs/junk.bin").unlink()
    assert directory_index.update("docs/junk.bin").skipped == []


def test_cached_index_folds_in_an_edit(directory_index, write, tmp_path, monkeypatch):
    monkeypatch.setenv("LSA_CACHE", str(tmp_path / "cache"))
    lsa.cached_index("docs")
    write({"docs/5/50.txt": "An okapi grazes."})
    index = lsa.cached_index("docs")
    assert index.changes.incremental and index.search("okapi")[0].id == "docs/5/50.txt"


def test_add_refuses_an_existing_id_and_upsert_replaces_it(index):
    for documents in ({"7": "An okapi."}, [Document("x", "An okapi."), Document("x", "A yak.")]):
        with pytest.raises(LsaError, match="repeat"):
            index.add(documents)
    assert len(index.upsert({"7": "An okapi.", "x": "A yak."})) == 301
    assert index.document("7").text == "An okapi." and index.add(["A newt."]).ids[-1] == "300"


def test_upserted_record_is_not_duplicated_when_its_file_changes(write, tmp_path):
    def write_records(*texts):
        lines = (json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(texts))
        write({"records.jsonl": "".join(lines)})

    write_records("A cat.", "A dog.")
    index = Index.build(tmp_path / "records.jsonl").upsert({"0": "A lynx."})
    write_records("A tiger.", "A dog.", "A yak.")
    assert {d.id: d.text for d in index.refresh()} == {"0": "A lynx.", "1": "A dog.", "2": "A yak."}


def test_reload_takes_up_the_commits_of_another_writer(index):
    reader = Index.open(index.path)
    assert not reader.reload()
    index.add({"new": "An okapi grazes."}).remove("0")
    assert reader.search("okapi") == [] and reader.document("0").text
    assert reader.reload() and reader.ids == index.ids and reader.search("okapi")[0].id == "new"


def test_index_can_start_empty_and_become_empty(tmp_path):
    index = Index.create(tmp_path / "index", stemmer=None)
    for mode in ("blend", "keyword", "latent"):
        assert index.search("okapi", mode=mode) == []
    assert (index.ids, index.info()["documents"], index.transform(["okapi"]).shape) == (
        [],
        0,
        (1, 0),
    )
    index.add(["the"]).add(["An okapi grazes."])
    assert index.search("okapi")[0].id == "1" and index.tokenizer.stemmer is None
    assert len(index.remove(index.ids)) == 0 and Index.open(index.path).search("okapi") == []
    with pytest.raises(LsaError, match="has an index"):
        Index.create(index.path)
