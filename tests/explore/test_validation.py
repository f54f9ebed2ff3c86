"""Argument and output path validation shared by the exploring functions."""

import pytest

import lsa
from lsa.errors import InputError

WRITERS = [(lsa.export, "table.csv"), (lsa.report, "page.html")]


@pytest.fixture
def index(tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "table.csv").write_text("pet,food\ncat,fish\ndog,meat\n")
    (tmp_path / "notes" / "page.html").write_text("<p>A cat eats fish.</p>")
    return lsa.Index.build(tmp_path / "notes", path=tmp_path / "index")


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (lsa.topics, []),
        (lsa.cluster, []),
        (lsa.duplicates, []),
        (lsa.evaluate, [{"1": "cat"}, {"1": {"a": 1}}]),
        (lsa.terms, ["cat"]),
        (lsa.summarize, ["id"]),
        *((write, [name]) for write, name in WRITERS),
    ],
)
def test_path_is_rejected_as_index(function, arguments):
    with pytest.raises(InputError, match=r"'some/path' is not an index.*lsa\.Index\.open"):
        function("some/path", *arguments)


@pytest.mark.parametrize(("write", "name"), WRITERS)
@pytest.mark.parametrize(("directory", "cause"), [("notes", "a source"), ("index", "inside the")])
def test_output_cannot_overwrite_index_or_source(index, tmp_path, write, name, directory, cause):
    with pytest.raises(InputError, match=cause):
        write(index, tmp_path / directory / name)


@pytest.mark.parametrize(("write", "name"), WRITERS)
def test_tilde_expands_to_home_directory(index, tmp_path, monkeypatch, write, name):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    write(index, f"~/{name}")
    assert (tmp_path / name).stat().st_size
    assert lsa.summarize(None, "~/notes/page.html")[0].text == "A cat eats fish."
