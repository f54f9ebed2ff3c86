import os
import shutil
import subprocess
import sys

import pytest

import lsa


def list_cached_sources(cli):
    return [os.path.basename(row["source"]) for row in cli("cache", "--format", "json").rows]


def count_cached_indexes(tmp_path):
    return len(list((tmp_path / ".cache").glob("*/manifest.json")))


def test_cached_indexes_are_listed_repaired_and_cleared(cli, docs, write):
    assert cli("search", "okapi", "--in", "docs").code == 1
    write({"docs/new.txt": "An okapi grazes."})
    assert "docs/new.txt" in cli("search", "okapi", "--in", docs).out
    [cached] = cli("cache", "--format", "json").rows
    assert (cached["source"], cached["documents"]) == (str(docs.resolve()), 5)
    os.truncate(os.path.join(cached["path"], "manifest.json"), 10)
    assert cli("search", "okapi", "--in", "docs").code == 0
    assert cli("cache", "clear").code == 0
    assert not os.path.exists(cached["path"]) and cli("cache").out == ""


@pytest.mark.parametrize("command", ["cache", "search rocket --in docs"])
def test_next_use_of_the_cache_deletes_the_index_of_a_deleted_source(
    cli, docs, write, tmp_path, command
):
    write({"private/a.txt": "An okapi grazes."})
    lsa.cached_index("docs"), lsa.cached_index("private")
    shutil.rmtree("private")
    cli(*command.split())
    assert count_cached_indexes(tmp_path) == 1
    assert list_cached_sources(cli) == ["docs"]


def test_index_of_an_emptied_source_is_deleted(cli, docs, tmp_path):
    lsa.cached_index("docs")
    shutil.rmtree(docs)
    docs.mkdir()
    assert cli("search", "rocket", "--in", "docs").code == 2
    assert count_cached_indexes(tmp_path) == 0


def test_search_after_a_small_edit_loads_neither_scipy_nor_numba(cli, write, themed_texts):
    write({f"notes/{n}.txt": text * 3 for n, text in enumerate(themed_texts[:200])})
    lsa.cached_index("notes", n_components=4)
    write({"notes/7.txt": "An okapi grazes."})
    arguments = ["search", "okapi", "--in", "notes"]
    code = f"import sys; from lsa.cli.app import run; run({arguments}); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "notes/7.txt" in output and not {"scipy", "numba"} & set(output)
