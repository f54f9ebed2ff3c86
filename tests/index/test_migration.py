"""Indexes as each release wrote them. They are never regenerated: a new format adds a directory."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import TruncatedSVD
from xxhash import xxh3_64_hexdigest

from lsa import PCA, Document, Index, LsaError, Tokenizer
from lsa.corpus.sources import ReadOptions, Source
from lsa.corpus.walk import SourceFile, list_files
from lsa.index.document_page import DocumentPage
from lsa.storage.index_directory import VERSION, compute_manifest_checksum, read_manifest
from lsa.storage.string_array import StringArray

SAVED = Path(__file__).with_name("saved")


@pytest.fixture(params=sorted(SAVED.glob("v*/*.json")), ids=lambda p: f"{p.parent.name}-{p.stem}")
def saved(request, tmp_path):
    """The directory of a copy of a saved index, and what is expected of it."""
    shutil.copytree(request.param.with_suffix(""), tmp_path / "index")
    return tmp_path / "index", json.loads(request.param.read_text("utf-8"))


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def edit_manifest(directory, **changes):
    manifest = read_manifest(directory) | changes
    manifest["checksum"] = compute_manifest_checksum(manifest)
    (directory / "manifest.json").write_text(json.dumps(manifest))


def assert_matches(index, expected):
    index.verify()
    assert [[d.id, d.title, d.text, d.location] for d in index] == expected["documents"]
    assert [[skip.path, skip.reason] for skip in index.skipped] == expected["skipped"]
    assert index.info()["settings"].items() >= expected["settings"].items()
    if "metadata" in expected:  # Format 1 has no fields or sections.
        assert [{k: repr(v) for k, v in d.metadata.items()} for d in index] == expected["metadata"]
        assert [list(map(list, d.sections)) for d in index] == expected["sections"]
    for query, id in expected["first_hits"].items():
        assert index.search(query)[0].id == id


def test_saved_index_is_migrated_in_place_once(saved):
    directory, expected = saved
    assert_matches(Index.open(directory), expected)
    migrated = read_files(directory)
    assert read_manifest(directory)["version"] == VERSION and not list(directory.glob("data-*"))
    assert_matches(Index.open(directory), expected)
    assert read_files(directory) == migrated


def test_migrated_index_equals_a_fresh_build_of_its_documents(saved):
    directory, expected = saved
    reducer = read_manifest(directory)["reducer"]
    if read_manifest(directory)["version"] == VERSION:
        edit_manifest(directory, tokenizer_version="old")
    index = Index.open(directory)
    settings = index.info()["settings"]
    options = {name: settings[name] for name in settings.keys() - {"text_column", "id_column"}}
    options |= {"include": (), "exclude": (), "reducer": reducer and PCA(**reducer["params"])}
    fresh = Index.build(list(index), **options)
    assert len(index.singular_values) == len(expected["singular_values"])
    np.testing.assert_allclose(index.vectors, fresh.vectors, atol=1e-5)


def test_read_only_saved_index_opens_and_is_not_modified(saved, monkeypatch):
    directory, expected = saved
    before = read_files(directory)
    monkeypatch.setattr(os, "access", lambda *_: False)  # A file mode would not stop root.
    index = Index.open(directory)
    assert_matches(index, expected)
    assert not index.reload() and read_files(directory) == before


def test_saved_index_can_be_changed_without_its_sources(saved):
    directory, expected = saved
    first, *rest = (id for id, *_ in expected["documents"])
    index = Index.open(directory).remove(first).add([Document("new", "An okapi grazes.")])
    assert sorted(index.ids) == sorted([*rest, "new"]) and index.search("okapi")[0].id == "new"
    assert index.search(next(reversed(expected["first_hits"])))


def test_format_1_index_with_a_foreign_reducer_keeps_its_vectors(tmp_path):
    shutil.copytree(SAVED / "v1/texts", directory := tmp_path / "index")
    edit_manifest(directory, reducer={"name": "Foreign", "params": None, "labels": {}})
    expected = json.loads((SAVED / "v1/texts.json").read_text("utf-8"))
    index = Index.open(directory)
    np.testing.assert_allclose(index.vectors, expected["vectors"], atol=1e-5)
    queries = index.transform(list(expected["first_hits"]))
    np.testing.assert_allclose(queries, expected["query_vectors"], atol=1e-5)


def test_corrupt_format_1_index_is_not_migrated(tmp_path):
    shutil.copytree(SAVED / "v1/texts", tmp_path / "index")
    [path] = tmp_path.glob("index/data-*/documents.ids.utf8.npy")
    content = path.read_bytes()
    path.write_bytes(content[:-2] + bytes([content[-2] ^ 1, 0]))
    with pytest.raises(LsaError, match="damaged"):
        Index.open(tmp_path / "index")
    assert read_manifest(tmp_path / "index")["version"] == 1 and path.exists()


@pytest.mark.parametrize("is_writable", [True, False])
def test_index_is_recounted_when_the_stemmer_changes(docs, monkeypatch, is_writable):
    Index.build("docs", path="index", stemmer=None).remove("docs/dog.txt")
    settings = read_manifest(Path("index"))["settings"] | {"stemmer": "snowball"}
    tokenizer = Tokenizer(language="english").to_dict()
    edit_manifest(Path("index"), settings=settings, tokenizer=tokenizer, tokenizer_version="old")
    monkeypatch.setattr(os, "access", lambda *_: is_writable)
    index = Index.open("index")
    assert [hit.id for hit in index.search("chasing", mode="keyword")] == ["docs/cat.txt"]
    assert (read_manifest(Path("index"))["tokenizer_version"] == "old") != is_writable
    assert len(index.reader.deletions.tombstones) == 1


def test_foreign_reducer_keeps_its_projection_through_a_migration(themed_texts, tmp_path):
    original = Index.build(themed_texts[:60], path=tmp_path / "index", reducer=TruncatedSVD(4))
    edit_manifest(tmp_path / "index", tokenizer_version="old")
    migrated = Index.open(tmp_path / "index")
    assert migrated.reader.manifest["tokenizer_version"] != "old"
    np.testing.assert_allclose(migrated.vectors, original.vectors, atol=1e-5)


def write_format_1(directory, documents, files):
    """Rewrite the format 1 fixture with other documents, and (file, count, skips) records."""
    shutil.copytree(SAVED / "v1/files", directory)
    manifest, page = read_manifest(directory), DocumentPage.pack(documents)
    skips = [[n, file.path, *skip] for n, (file, _, rows) in enumerate(files) for skip in rows]
    arrays = {
        **{f"documents.{n}": page.arrays[n] for n in ("offsets", "title_sizes", "path_documents")},
        "documents.blocks": page.arrays["frames.data"],
        "documents.block_offsets": page.arrays["frames.offsets"],
        "documents.block_documents": np.array([0, len(documents)]),
        "files.facts": np.array([[*file[3:6], count] for file, count, _ in files]),
        "files.skipped": np.frombuffer(json.dumps(skips).encode(), np.uint8),
    }
    for name, strings in {
        "documents.ids": page.ids,
        "documents.locations": page.locations,
        "documents.paths": page.paths,
        "files.ids": StringArray.from_strings([file.id for file, *_ in files]),
        "files.paths": StringArray.from_strings([file.path for file, *_ in files]),
    }.items():
        arrays |= {f"{name}.utf8": strings.data, f"{name}.offsets": strings.offsets}
    entries = dict(manifest["arrays"])
    for name, array in arrays.items():
        np.save(directory / manifest["generation"] / name, array)
        checksum = xxh3_64_hexdigest(array.tobytes())
        entries[name] = {"dtype": array.dtype.str, "shape": list(array.shape), "xxh3": checksum}
    sources = [{"name": file.id, "path": file.path} for file, *_ in files if file.path]
    settings = manifest["settings"] | {"split": None}
    edit_manifest(directory, arrays=entries, sources=sources, settings=settings)


def test_refresh_after_migration_rereads_files_and_keeps_removals(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = [{"id": n, "text": f"Record {word}.", "n": n} for n, word in enumerate("abcd")]
    write({"a.jsonl": "\n".join(map(json.dumps, records)), "b.md": "# Okapi", "c.txt": "A tapir."})
    sources = [Source.from_path(name) for name in ("a.jsonl", "b.md", "c.txt")]
    table, markdown, text = list_files(sources, ReadOptions()).files
    documents = [
        Document("0", "Record a.", path=table.path),
        Document("2", "Record c.", path=table.path),
        Document("b.md", "Okapi", path=markdown.path),
        Document("note", "From Python."),
    ]
    # Record 1 and c.txt were removed. Record 3 was skipped by the earlier release.
    no_file = SourceFile("", "", 0, 0, False, -1)
    files = [(table, 2, [["no text", "line 4: it has none"]]), (markdown, 1, []), (text, 0, [])]
    write_format_1(tmp_path / "index", documents, [*files, (no_file, 1, [])])
    index = Index.open("index")
    assert list(index) == documents
    with open("a.jsonl", "a") as stream:
        stream.write('\n{"id": 4, "text": "Record e."}')
    assert index.refresh().ids == ["0", "2", "3", "4", "b.md", "note"]
    assert index.document("2").metadata == {"n": 2} and index.document("b.md").sections
    assert not index.refresh().changes.rebuilt
    os.utime("a.jsonl", (1, 1))
    assert "1" not in index.refresh()
