"""No call on an `Index` may lose documents, or bring back removed ones."""

import copy
import json
import os
import pickle
import shutil
from pathlib import Path

import pytest

from lsa import PCA, Document, Index, LsaError
from lsa.errors import StorageError


def write_records(path, texts, with_ids):
    records = ({"text": text} | ({"id": text} if with_ids else {}) for text in texts)
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


def test_save_over_another_index_needs_overwrite(tmp_path):
    Index.build({"only": "An okapi grazes."}, path=tmp_path / "index")
    other = Index.build(["A tapir swims."])
    with pytest.raises(StorageError, match="overwrite=True"):
        other.save(tmp_path / "index")
    assert Index.open(tmp_path / "index").ids == ["only"] and other.path is None
    other.save(tmp_path / "index", overwrite=True)
    assert Index.open(tmp_path / "index").ids == ["0"]


def test_save_to_its_own_path_is_refused_only_after_another_commit(tmp_path):
    index = Index.build(["An okapi grazes."], path=tmp_path / "index")
    index.save(index.path)
    Index.open(index.path).add(["A tapir swims."])
    with pytest.raises(StorageError, match="overwrite"):
        index.save(index.path)
    assert len(Index.open(index.path)) == 2


@pytest.mark.skipif(os.name != "posix", reason="elsewhere a mapped file cannot be deleted")
def test_update_after_the_directory_is_deleted_is_an_error_and_save_restores_it(tmp_path):
    index = Index.build(["An okapi grazes.", "A tapir swims."], path=tmp_path / "index")
    shutil.rmtree(index.path)
    for update in (lambda: index.add(["A yak."]), lambda: index.remove("0"), index.refresh):
        with pytest.raises(StorageError, match="No index"):
            update()
    index.save(index.path)
    assert index.add(["A yak."]).ids == ["0", "1", "2"]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda index: pickle.loads(pickle.dumps(index))]
)
def test_copy_of_a_temporary_index_is_independent(clone):
    original = Index.build(["An okapi grazes.", "A tapir swims."])
    first, second = clone(original), clone(original)
    assert first.add(["A yak."]).ids == ["0", "1", "2"]
    assert original.remove("0").ids == ["1"]
    original.close()
    assert second.remove("1").search("okapi")[0].id == "0"


def test_temporary_index_survives_the_deletion_of_its_directory():
    index = Index.build(["An okapi grazes."])
    shutil.rmtree(index.reader.directory)
    assert index.add(["A tapir swims."]).ids == ["0", "1"]


def test_closed_index_has_no_files_and_cannot_be_used():
    with Index.build(["An okapi grazes."]) as index:
        directory = index.reader.directory
    assert not directory.exists() and "Closed" in repr(index)
    for use in (lambda: index.search("okapi"), lambda: index.add(["A yak."])):
        with pytest.raises(StorageError, match="closed"):
            use()


def test_removing_a_source_keeps_documents_from_python(cli, docs, write):
    write({"more/a.txt": "An okapi grazes."})
    Index.build([Path("docs"), Path("more"), Document("note", "A tapir swims.")], path=".lsa")
    shutil.rmtree(docs)
    assert "not a source" in cli("index", "--remove", "other").err
    assert "0 changed, 4 gone, 1 unchanged" in cli("index", "--remove", "docs").err
    assert Index.open(".lsa").ids == ["more/a.txt", "note"]
    assert "Nothing has changed" in cli("index").err
    assert cli("index", "--remove", "more").code == 0 and Index.open(".lsa").ids == ["note"]


@pytest.mark.parametrize("with_ids", [True, False])
def test_removed_record_stays_out_until_it_changes_or_is_added_again(tmp_path, with_ids):
    path = tmp_path / "records.jsonl"
    write_records(path, ["okapi", "tapir"], with_ids)
    index = Index.build(path)
    index.remove(index.search("tapir")[0].id)
    for texts in (["okapi", "tapir", "yak"], ["ibex", "okapi", "tapir"]):
        write_records(path, texts, with_ids)
        assert [document.text for document in index.refresh()] == [t for t in texts if t != "tapir"]
    write_records(path, ["tapir", "tapir swims"], with_ids)
    assert [document.text for document in index.refresh()] == ["tapir swims"]
    assert [document.text for document in index.add(path)] == ["tapir", "tapir swims"]


def test_removing_one_of_two_equal_records_keeps_the_other(tmp_path):
    write_records(path := tmp_path / "records.jsonl", ["okapi", "okapi"], False)
    index = Index.build(path)
    index.remove(index.ids[1])
    write_records(path, ["okapi", "okapi", "yak"], False)
    assert [document.text for document in index.refresh()] == ["okapi", "yak"]


def test_removed_file_stays_out_until_its_content_changes(docs):
    index = Index.build("docs").remove("docs/cat.txt")
    (docs / "cat.txt").chmod(0o640)
    os.utime(docs / "cat.txt", (1, 1))
    assert "docs/cat.txt" not in index.refresh() and "docs/cat.txt" not in index.refresh(split=None)
    (docs / "cat.txt").write_text("A lynx.")
    assert "docs/cat.txt" in index.refresh()


@pytest.mark.parametrize("options", [{"solver": "lanczos"}, {"n_components": "auto"}])
def test_svd_option_replaces_a_custom_reducer(docs, options):
    index = Index.build("docs", reducer=PCA(2)).refresh(**options)
    assert index.vectors == pytest.approx(Index.build("docs").vectors, abs=1e-5)
    assert index.add(["A yak."]).info()["share"] is not None


@pytest.mark.parametrize(
    "options",
    [
        {"existing": "banana"},
        {"existing": "replace"},
        {"jobs": "2"},
        {"memory": "plenty"},
        {"scope": ()},
    ],
)
def test_invalid_option_is_refused_even_if_nothing_has_changed(docs, options):
    with pytest.raises(LsaError, match=r"existing|jobs|plenty|scope"):
        Index.build("docs").refresh(**options)
