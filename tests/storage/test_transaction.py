"""Each fault is injected at every step of each kind of update in turn."""

import errno
import itertools
import json
import os
import shutil
import threading
from pathlib import Path

import pytest

from lsa import Document, Index, LsaError
from lsa.indexing import incremental
from lsa.storage import index_directory
from lsa.storage.array_file import ArrayFileWriter
from lsa.storage.transaction import begin_transaction

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

# For each kind of update: how to apply it, and the ids that it adds or removes.
UPDATES = {
    "refresh": (lambda index: index.refresh(), {"docs/new.txt"}),
    "add and merge": (lambda index: index.add([Document("b", "A tapir swims.")]), {"b"}),
    "remove": (lambda index: index.remove("docs/cat.txt"), {"docs/cat.txt"}),
    "upsert": (lambda index: index.upsert({"docs/dog.txt": "An ibex.", "c": "A yak."}), {"c"}),
    "update": (lambda index: index.update("docs/new.txt"), {"docs/new.txt"}),
}


@pytest.fixture
def stale(docs, write):
    """The directory of an index of four documents, whose source now has five."""
    Index.build("docs", path="index")
    write({"docs/new.txt": "An okapi grazes."})
    return docs.with_name("index")


@pytest.fixture
def segmented(stale, monkeypatch):
    """The same with a second segment, and with every later change folded in."""
    monkeypatch.setattr(incremental, "MIN_INCREMENTAL_BYTES", 0)
    monkeypatch.setattr(incremental, "MAX_CHANGED_FRACTION", 1)
    assert Index.open(stale).add([Document("a", "A zebra runs.")]).changes.incremental
    return stale


def inject_fault(step, fault, patch):
    """Call `fault` instead of the file system operation number `step`."""
    calls = itertools.count()

    def wrap(owner, name):
        real = getattr(owner, name)
        patch.setattr(
            owner, name, lambda *a, **k: fault() if next(calls) == step else real(*a, **k)
        )

    for name in ("__init__", "finish"):
        wrap(ArrayFileWriter, name)
    for name in ("mkdir", "chmod", "fsync", "replace", "unlink"):
        wrap(os, name)


def run_until_killed(step, function):
    """Run `function` in a child that dies at `step`, and return whether it finished first."""
    if not (child := os.fork()):
        try:
            inject_fault(step, lambda: os._exit(9), pytest.MonkeyPatch())
            function()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, 9)
    return code == 0


def list_unlisted_files(directory):
    listed = {*index_directory.read_manifest(directory)["files"], "manifest.json", "lsa.lock"}
    return set(os.listdir(directory)) - listed - {".gitignore"}


def restore_directory(directory):
    if not os.path.exists("original"):
        shutil.copytree(directory, "original")
    shutil.rmtree(directory)
    shutil.copytree("original", directory)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_kill_during_a_first_build_does_not_block_the_next(stale):
    for step in itertools.count():
        shutil.rmtree(stale)
        is_finished = run_until_killed(step, lambda: Index.build("docs", path=stale))
        assert len(Index.build("docs", path=stale)) == 5 and not list_unlisted_files(stale)
        if is_finished:
            break
    assert step > 8


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("kind", UPDATES)
def test_kill_at_any_step_leaves_the_old_or_the_new_index(segmented, kind):
    (update, changed_ids), before = UPDATES[kind], set(Index.open(segmented).ids)
    for step in itertools.count():
        restore_directory(segmented)
        is_finished = run_until_killed(step, lambda: update(Index.open(segmented)))
        index = Index.open(segmented)
        index.verify()
        assert set(index.ids) ^ before in ([changed_ids] if is_finished else [set(), changed_ids])
        assert "z" in index.add({"z": "A newt."}) and not list_unlisted_files(segmented)
        if is_finished:
            break
    assert step > 8


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
@pytest.mark.parametrize("kind", UPDATES)
def test_interrupt_or_full_disk_at_any_step_leaves_an_intact_index(segmented, error, kind):
    def raise_error():
        raise error

    (update, changed_ids), before = UPDATES[kind], set(Index.open(segmented).ids)
    failure_count = 0
    for step in range(24):
        restore_directory(segmented)
        index, allowed_changes = Index.open(segmented), [changed_ids]
        with pytest.MonkeyPatch.context() as patch:
            inject_fault(step, raise_error, patch)
            try:
                update(index)
            except type(error):
                allowed_changes.append(set())
                failure_count += 1
        for each in (index, Index.open(segmented)):
            each.verify()
            assert set(each.ids) ^ before in allowed_changes
    assert failure_count > 6


def test_full_disk_is_reported_with_the_index_directory(stale, cli, monkeypatch):
    def raise_error(*_):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(ArrayFileWriter, "append", raise_error)
    result = cli("index", "-i", stale)
    assert (result.code, result.err) == (2, f"Error: No space left: {stale}\n")
    assert not list_unlisted_files(stale)


def test_failed_sync_is_not_committed(stale, monkeypatch):
    def fsync(descriptor):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        Index.open(stale).refresh()
    assert len(Index.open(stale)) == 4


def test_open_index_answers_after_its_files_are_deleted(stale):
    index, expected = Index.open(stale), Index.open(stale).search("rocket")
    Index.open(stale).refresh()
    assert index.search("rocket") == expected != []


@pytest.mark.skipif(os.name != "posix", reason="elsewhere a mapped file may stay")
def test_reader_that_races_a_writer_opens_the_new_commit(stale, monkeypatch):
    real = index_directory.Snapshot.from_manifest

    def open_after_commit(*arguments):
        monkeypatch.setattr(index_directory.Snapshot, "from_manifest", real)
        Index.open(stale).refresh()
        return real(*arguments)

    monkeypatch.setattr(index_directory.Snapshot, "from_manifest", open_after_commit)
    assert len(Index.open(stale)) == 5


def test_second_writer_waits_while_searches_continue(stale, caplog):
    writer = threading.Thread(target=Index.open(stale).refresh)
    with begin_transaction(stale):
        writer.start()
        while "Waiting" not in caplog.text and writer.is_alive():
            writer.join(0.01)
        assert len(Index.open(stale)) == 4
    writer.join()
    assert len(Index.open(stale)) == 5


def test_concurrent_writers_lose_no_document(segmented):
    def add_documents(name):
        index = Index.open(segmented)
        for number in range(8):
            index.add({f"{name}{number}": f"Text {number} of writer {name}."})
        index.remove(f"{name}3")

    writers = [threading.Thread(target=add_documents, args=name) for name in "xyz"]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    expected = {f"{name}{number}" for name in "xyz" for number in range(8) if number != 3}
    assert {id for id in Index.open(segmented).ids if id[0] in "xyz"} == expected


@pytest.mark.parametrize(
    "name", ["notes.txt", ".gitignore", "manifest.json", "data-00000000/results.npy"]
)
def test_directory_with_other_content_is_refused_and_unchanged(docs, write, name):
    write({f"other/{name}": '{"version": 1}'})
    other = docs.with_name("other")
    before = sorted(other.rglob("*")), other.stat().st_mode
    for attempt in (
        lambda: Index.build("docs", path=other, existing="replace"),
        lambda: Index.build("docs").save(other, overwrite=True),
    ):
        with pytest.raises(LsaError, match="no part of an index"):
            attempt()
    assert (sorted(other.rglob("*")), other.stat().st_mode) == before


def test_system_files_do_not_block_a_refresh(stale, write):
    write({f"index/{name}": "x" for name in (".DS_Store", "._manifest.json", ".nfs00a1")})
    assert len(Index.open(stale).refresh()) == 5


def test_failed_first_build_leaves_no_directory(docs):
    with pytest.raises(LsaError):
        Index.build("missing", path="index")
    assert not Path("index").exists()


def test_truncated_or_missing_file_is_reported_on_open(segmented):
    for path in [*segmented.glob("*.arrays"), segmented / "manifest.json"]:
        content = path.read_bytes()
        for size in (0, 20, len(content) - 1):
            path.write_bytes(content[:size])
            with pytest.raises(LsaError, match="damaged"):
                Index.open(segmented)
        path.unlink()
        with pytest.raises(LsaError, match=r"missing|No index"):
            Index.open(segmented)
        path.write_bytes(content)


def test_replace_repairs_a_damaged_manifest(stale):
    (stale / "manifest.json").write_text("{")
    Index.build("docs", path=stale, existing="replace").verify()
    assert not list_unlisted_files(stale)


def test_newer_index_is_neither_read_nor_overwritten(stale):
    manifest = json.loads((stale / "manifest.json").read_text())
    manifest["version"] = index_directory.VERSION + 1
    (stale / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(LsaError, match="newer"):
        Index.open(stale)
    with pytest.raises(LsaError, match="newer"):
        Index.build("docs", path=stale, existing="replace")


@pytest.mark.skipif(os.name != "posix", reason="needs file modes")
def test_only_the_owner_may_read_an_index_and_git_ignores_it(segmented):
    assert not any(path.stat().st_mode & 0o077 for path in [segmented, *segmented.rglob("*")])
    assert "*" in (segmented / ".gitignore").read_text().splitlines()
