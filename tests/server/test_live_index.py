"""An index under `keep_current` follows its files and other writers."""

import shutil
import time

import pytest

from lsa import Index
from lsa.errors import InputError
from lsa.server.live_index import keep_current


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_hits(index, word, expected_ids):
    wait_until(lambda: [hit.id for hit in index.search(word, mode="keyword")] == expected_ids)


def test_created_changed_moved_and_deleted_files_are_applied(index, docs, write):
    write({"docs/early.txt": "walrus"})
    with keep_current(index):
        wait_for_hits(index, "walrus", ["docs/early.txt"])
        write({"docs/.gitignore": "*.log", "docs/a.log": "quokka", "docs/a/b/new.txt": "quokka"})
        wait_for_hits(index, "quokka", ["docs/a/b/new.txt"])
        write({"docs/a/b/new.txt": "narwhal"})
        wait_for_hits(index, "narwhal", ["docs/a/b/new.txt"])
        (docs / "a").rename(docs / "c")
        wait_for_hits(index, "narwhal", ["docs/c/b/new.txt"])
        shutil.rmtree(docs / "c")
        wait_for_hits(index, "narwhal", [])


def test_a_source_file_is_followed_across_atomic_saves(docs, write):
    index = Index.build(docs / "cat.txt", path=".lsa")
    with keep_current(index):
        for word in ("quokka", "narwhal"):
            write({"saved": word})
            (docs.parent / "saved").replace(docs / "cat.txt")
            wait_for_hits(index, word, index.ids)


def test_a_source_added_by_another_writer_is_watched(index, write):
    write({"more/a.txt": "quokka"})
    with keep_current(index):
        Index.open(".lsa").add("more")
        wait_for_hits(index, "quokka", ["more/a.txt"])
        write({"more/b.txt": "narwhal"})
        wait_for_hits(index, "narwhal", ["more/b.txt"])


def test_a_replaced_source_directory_is_watched_again(index, docs, write):
    write({"docs/early.txt": "walrus"})
    with keep_current(index):
        wait_for_hits(index, "walrus", ["docs/early.txt"])
        docs.rename("old-docs")
        write({"docs/a.txt": "quokka"})
        wait_for_hits(index, "quokka", ["docs/a.txt"])
        write({"docs/b.txt": "narwhal"})
        wait_for_hits(index, "narwhal", ["docs/b.txt"])


@pytest.mark.parametrize("state", ["missing", "empty", "deleted while serving"])
def test_an_unavailable_source_does_not_block_the_others(index, write, tmp_path, caplog, state):
    write({"more/a.txt": "quokka"})
    index.add("more")
    if state != "deleted while serving":
        shutil.rmtree("more")
    if state == "empty":
        (tmp_path / "more").mkdir()
    write({"docs/early.txt": "walrus"})
    with keep_current(index):
        wait_for_hits(index, "walrus", ["docs/early.txt"])
        if state == "deleted while serving":
            (tmp_path / "more").rename("unmounted")
        wait_until(lambda: 'The source "more"' in caplog.text)
        write({"docs/late.txt": "narwhal"})
        wait_for_hits(index, "narwhal", ["docs/late.txt"])
        assert "more/a.txt" in index
        write({"more/b.txt": "quokka"})
        wait_for_hits(index, "quokka", ["more/b.txt"])
    assert caplog.text.count('The source "more"') == 1


def test_without_watch_only_other_writers_change_the_index(index, write):
    write({"docs/unseen.txt": "narwhal"})
    with keep_current(index, watch=False):
        Index.open(".lsa").remove("old")
        wait_until(lambda: "old" not in index)
    assert "docs/unseen.txt" not in index


def test_a_failed_update_is_reported_and_retried(index, write, caplog):
    def raise_error(paths):
        raise OSError("No space left on device")

    write({"docs/a.txt": "quokka"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "update", raise_error)
        with keep_current(index):
            wait_until(lambda: "No space left" in caplog.text)
            patch.undo()
            wait_for_hits(index, "quokka", ["docs/a.txt"])


def test_a_failed_source_is_retried_without_a_change(index, write, caplog, monkeypatch):
    def raise_error(paths):
        raise InputError("Too little memory")

    monkeypatch.setattr("lsa.server.live_index._MAX_RETRY_SECONDS", 0.1)
    write({"docs/a.txt": "quokka"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(index, "update", raise_error)
        with keep_current(index):
            wait_until(lambda: "Too little memory" in caplog.text)
            patch.undo()
            wait_for_hits(index, "quokka", ["docs/a.txt"])
