import errno
import json
import os
import random
import shutil
import sys

import numpy as np
import pytest

from lsa import Document, Index, LsaError
from lsa.indexing import ingestion


@pytest.fixture
def index(docs):
    return Index.build("docs", path="index")


@pytest.fixture
def opened_files(monkeypatch):
    """Record the names of the files that get opened, and fail those in `opened_files.locked`."""

    class Names(list):
        locked = frozenset()

    names, real_open = Names(), os.open

    def open_and_record(path, *arguments, **options):
        if f"{os.sep}docs{os.sep}" in os.fspath(path):
            names.append(os.path.basename(path))
            if names[-1] in names.locked:
                raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(os, "open", open_and_record)
    return names


def test_only_changed_files_are_read(index, docs, write, opened_files):
    assert not index.refresh().changes.rebuilt and opened_files == []
    (docs / "cat.txt").unlink()
    write({"docs/zoo.txt": "An okapi grazes.", "docs/dog.txt": "A dog barks."})
    changes = index.refresh().changes
    assert sorted(opened_files) == ["dog.txt", "zoo.txt"]
    assert (changes.added, changes.changed, changes.removed, changes.unchanged) == (1, 1, 1, 2)
    assert [hit.id for hit in index.search("okapi")] == ["docs/zoo.txt"]
    assert index.search("mouse") == []


@pytest.mark.skipif(os.name != "posix", reason="needs a change time")
def test_edit_that_keeps_the_size_and_time_is_noticed(index, docs):
    before = (docs / "cat.txt").stat()
    (docs / "cat.txt").write_text((docs / "cat.txt").read_text().replace("mouse", "goose"))
    os.utime(docs / "cat.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "goose" in index.refresh().document("docs/cat.txt").text


@pytest.mark.parametrize("seed", range(3))
def test_after_any_edits_a_refresh_equals_a_fresh_build(
    docs, write, themed_texts, seed, monkeypatch
):
    monkeypatch.setattr(ingestion, "SHARD_BYTES", 4000)
    rng = random.Random(seed)
    records = "".join(json.dumps({"id": n, "text": themed_texts[n]}) + "\n" for n in range(50))
    write({"records.jsonl": records})
    sources = [docs, docs.with_name("records.jsonl")]
    index = Index.build(sources, path="index")
    for _ in range(3):
        write(
            {
                f"docs/{rng.randrange(40)}.txt": rng.choice([*themed_texts[:9], ""])
                for _ in range(12)
            }
        )
        rng.choice(sorted(docs.glob("*.txt"))).unlink()
        index.refresh()
    fresh = Index.build(sources)
    assert (list(index), index.skipped) == (list(fresh), fresh.skipped)
    np.testing.assert_allclose(index.singular_values, fresh.singular_values, rtol=1e-4)
    assert [hit.id for hit in index.search("t1w3 t0w9")] == [
        h.id for h in fresh.search("t1w3 t0w9")
    ]


def test_deleted_text_leaves_the_disk(index, docs, write, tmp_path):
    def read_index_bytes():
        return b"".join(file.read_bytes() for file in (tmp_path / "index").rglob("*.arrays"))

    write({"docs/secret.txt": "xylophonic"})
    assert b"xylophonic" in (index.refresh() and read_index_bytes())
    (docs / "secret.txt").unlink()
    index.refresh()
    assert b"xylophon" not in read_index_bytes() and b"secret" not in read_index_bytes()


def test_given_settings_stay_and_automatic_ones_are_chosen_again(docs, write, themed_texts):
    given = Index.build("docs", path="given", n_components=2, stemmer=None)
    automatic = Index.build("docs", path="automatic")
    write({f"docs/{n}.txt": text for n, text in enumerate(themed_texts[:80])})
    assert (len(given.refresh().singular_values), given.tokenizer.stemmer) == (2, None)
    assert len(automatic.refresh().singular_values) > 4
    assert len(given.refresh(n_components="auto").singular_values) > 4


def test_changed_read_options_reread_every_file(index, write):
    write({"docs/cat.txt": "First part.\n\nSecond part."})
    assert "docs/dog.txt#1" in index.refresh().refresh(split="paragraph").ids
    assert index.document("./docs/cat.txt#2").text.strip() == "Second part."


def test_changed_read_options_are_not_stored_without_rereading(index):
    with pytest.raises(LsaError, match="refresh"):
        index.remove("docs/cat.txt", split="line")
    assert index.refresh(split="line").ids[0] == "docs/cat.txt#1"


def test_refresh_from_another_directory_keeps_the_ids(index, docs, write, monkeypatch):
    write({"docs/new.txt": "okapi"})
    monkeypatch.chdir(docs / "space")
    assert "docs/new.txt" in Index.build("..", path="../../index").ids


def test_other_sources_need_add_or_replace(index, write):
    write({"more/a.txt": "okapi"})
    with pytest.raises(LsaError, match='existing="add"'):
        Index.build("more", path="index")
    assert len(index.add("more")) == 5
    assert len(Index.build("more", path="index")) == 5
    assert Index.build("more", path="index", existing="replace").ids == ["more/a.txt"]


def test_added_and_removed_documents_persist_through_a_refresh(index, write):
    index.add([Document("note", "An okapi grazes."), "A tapir swims."]).remove("docs/cat.txt")
    write({"docs/new.txt": "ibex"})
    reopened = Index.open("index").refresh()
    assert {"note", "1", "docs/new.txt"} < set(reopened.ids) and "docs/cat.txt" not in reopened
    assert reopened.add(["A new text."]).ids[-1] == "2"
    assert "docs/cat.txt" in reopened.add("docs")


def test_remove_with_an_unknown_id_removes_nothing(index):
    with pytest.raises(LsaError, match='No document "cow"'):
        index.remove(["docs/cat.txt", "cow"])
    assert len(Index.open("index")) == 4


@pytest.mark.parametrize("remains", [None, {}, {"docs/.keep": "x"}, {"docs/cat.txt": ""}])
def test_missing_or_emptied_source_empties_nothing(index, docs, write, remains):
    write({"more/a.txt": "okapi"})
    index.add("more")
    shutil.rmtree(docs)
    if remains is not None:
        docs.mkdir()
        write(remains)
    with pytest.raises(LsaError, match="mounted"):
        index.refresh()
    assert len(Index.open("index")) == 5


def test_file_that_cannot_be_read_keeps_its_text_until_it_can(index, write, opened_files):
    write({"docs/cat.txt": "A lynx now."})
    opened_files.locked = {"cat.txt"}
    for _ in range(2):
        assert "mouse" in index.refresh().document("docs/cat.txt").text
        assert [skip.reason for skip in index.skipped] == ["unreadable"]
    opened_files.locked = set()
    assert index.refresh().document("docs/cat.txt").text == "A lynx now."
    assert index.skipped == []


def test_directory_that_cannot_be_listed_keeps_its_documents(index, docs, monkeypatch):
    real_scandir = os.scandir

    def scandir(path):
        if str(path).endswith("space"):
            raise OSError(errno.EIO, "Input/output error")
        return real_scandir(path)

    monkeypatch.setattr(os, "scandir", scandir)
    (docs / "cat.txt").unlink()
    assert index.refresh().ids == ["docs/dog.txt", "docs/space/mars", "docs/space/moon.txt"]


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_link_to_an_unmounted_drive_keeps_its_documents(docs, write, tmp_path):
    write({"drive/a.txt": "okapi"})
    (docs / "link").symlink_to(tmp_path / "drive")
    index = Index.build("docs", follow_links=True)
    shutil.rmtree(tmp_path / "drive")
    assert "docs/link/a.txt" in index.refresh().ids


def test_index_is_not_indexed(docs):
    Index.build("docs", path="docs/index", ignore=False)
    assert not Index.open("docs/index").refresh().changes.rebuilt


def test_strict_refuses_a_skipped_file_and_changes_nothing(index, write):
    write({"docs/junk.bin": bytes(range(256))})
    with pytest.raises(LsaError, match=r"junk.bin \(binary\)"):
        index.refresh(strict=True)
    assert Index.open("index").skipped == []


@pytest.mark.skipif(sys.platform != "linux", reason="other systems want valid names")
def test_error_spells_a_name_that_is_not_utf8_as_its_id_does(write, docs):
    write({os.fsdecode(b"docs/caf\xe9.bin"): bytes(100)})
    with pytest.raises(LsaError, match=r"caf\\xe9.bin"):
        Index.build("docs", strict=True)
