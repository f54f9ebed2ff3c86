import io
import os
import subprocess
import sys

import pytest


def get_info(cli, *arguments):
    return cli("info", "--format", "json", *arguments).rows[0]


def test_index_then_info_and_show_from_a_directory_below(cli, docs, monkeypatch):
    result = cli("index", "docs", "-k", 3)
    assert (result.code, result.out) == (0, "") and "4 documents" in result.err
    monkeypatch.chdir(docs / "space")
    summary = get_info(cli)
    assert (summary["documents"], summary["components"], summary["skipped"]) == (4, 3, [])
    assert summary["singular_values"] == sorted(summary["singular_values"], reverse=True)
    assert cli("show", "docs/space/mars").out == cli("show", "mars").out
    assert cli("show", "mars").out == "A rocket left orbit for Mars.\n"
    assert "Nothing has changed" in cli("index").err


def test_index_is_at_the_flag_else_the_variable(cli, docs, monkeypatch):
    monkeypatch.setenv("LSA_INDEX", "variable")
    cli("index", "docs")
    cli("index", "docs/space", "-i", "flag")
    assert (get_info(cli)["documents"], get_info(cli, "-i", "flag")["documents"]) == (4, 2)
    assert not os.path.exists(".lsa")


def test_skipped_files_are_counted_and_listed(cli, docs, write):
    write({"docs/cut.pdf": b"%PDF-1.4\n1 0 obj", "docs/a.bin": bytes(99), "docs/.hidden": "x"})
    result = cli("index", "docs")
    assert "1 binary (1 .bin); 1 damaged (1 .pdf)" in result.err and "1 hidden" in result.err
    skipped = {os.path.basename(skip["path"]): skip["reason"] for skip in get_info(cli)["skipped"]}
    assert skipped == {"a.bin": "binary", "cut.pdf": "damaged"}
    assert "cut.pdf" in cli("info").out
    assert cli("index", "--strict").code == 2


def test_flags_reach_the_settings_and_persist_through_a_refresh(cli, docs, write):
    write({"stop.txt": "Barn\nrocket\n"})
    flags = "--stop-words stop.txt --stemmer none --ngrams 2 --local-weight bm25 --max-df 0.9"
    assert cli("index", "docs", *flags.split(), "--language", "de", "-k", "0.5").code == 0
    cli("index", "--solver", "randomized", "--exclude", "dog*")
    summary = get_info(cli)
    expected = {
        "stop_words": ["Barn", "rocket"],
        "stemmer": None,
        "ngram_range": [1, 2],
        "local_weight": "bm25",
        "max_df": 0.9,
        "language": "german",
        "n_components": 0.5,
        "solver": "randomized",
    }
    assert expected.items() <= summary["settings"].items() and summary["documents"] == 3


def test_files_that_are_not_utf8_are_named_with_their_encoding(cli, docs, write):
    write({"docs/menu.txt": "Un café très chaud à la crème, s'il vous plaît.".encode("cp1252")})
    message = cli("index", "docs").err
    [(path, encoding)] = get_info(cli)["encodings"].items()
    assert f"menu.txt ({encoding})" in message and "--encoding" in message
    assert path.endswith("menu.txt") and "menu.txt" in cli("info").out
    assert "Not UTF-8" not in cli("index", "--encoding", "cp1252").err


def test_standard_input_is_a_source(cli, monkeypatch):
    lines = b'{"_id": "a", "title": "Okapi", "text": "It grazes."}\n{"id": 7, "text": "A tapir."}\n'
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BytesIO(lines.replace(b'"id"', b'"_id"')))
    )
    assert cli("index", "-").code == 0
    assert cli("show", "a").out == "Okapi\n\nIt grazes.\n"


def test_showing_a_skipped_file_gives_the_reason(cli, docs, write):
    write({"docs/program": bytes(99)})
    cli("index", "docs")
    assert "left out of the index: binary" in cli("show", "docs/program").err


@pytest.mark.skipif(sys.platform != "linux", reason="other systems want valid names")
def test_stray_byte_of_a_name_is_spelled_alike_everywhere(cli, docs, write):
    write({"docs/caf\udce9.txt": "okapi", "docs/caf\udce9.bin": bytes(9)})
    cli("index", "docs")
    (row,) = cli("search", "okapi", "--format", "json").rows
    assert row["id"] == r"docs/caf\xe9.txt" and row["path"].endswith(row["id"])
    assert r"caf\xe9.bin" in cli("info").out


@pytest.mark.skipif(sys.platform == "win32", reason="no name there holds a control character")
def test_stored_text_and_names_emit_no_escape_sequences(cli, docs, write):
    write(
        {
            "docs/\x1b[2J.txt": "red \x1b[31m text " * 2 + "plain words " * 40,
            "docs/\x1b[1m.bin": bytes(9),
        }
    )
    outputs = [
        cli("index", "docs"),
        cli("info"),
        cli("show", "docs/\x1b[2J.txt"),
        cli("show", "\x1b"),
    ]
    assert "red" in outputs[2].out
    assert not any("\x1b" in result.out + result.err for result in outputs)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("info", "No index here or above"),
        ("index", "No index here or above"),
        ("info -i docs", "No index at"),
        ("index missing", "does not exist"),
        ("index empty", "it is empty"),
        ("index docs -i docs", "no part of an index"),
        ("index docs -k 0", "-k cannot be"),
        ("index docs --language klingon", "no language"),
        ("index docs --stop-words absent.txt", "absent.txt"),
        ("index docs --memory 1MB", "is too small"),
        ("index docs --add --replace", "not both"),
        ("index docs --jobs many", "--jobs"),
        ("index docs --colour", "--colour"),
        ("indx", "indx"),
    ],
)
def test_error_is_one_line_and_exit_2(cli, docs, arguments, message):
    os.mkdir("empty")
    result = cli(*arguments.split())
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err and not os.path.exists(".lsa")


def test_default_build_loads_no_heavy_library_and_an_idle_refresh_none_at_all(docs):
    def list_loaded_modules():
        code = (
            "import sys; from lsa.cli.app import run; run(['index', 'docs']); print(*sys.modules)"
        )
        return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())

    assert not list_loaded_modules() & {"sklearn", "nltk", "polars", "rich"}
    assert not list_loaded_modules() & {"scipy", "llvmlite"}


def test_closed_pipe_is_no_error(cli, write):
    write({"long.txt": "many words\n" * 100_000})
    cli("index", "long.txt", "--fields", "none")
    command = [sys.executable, "-m", "lsa", "show", "long.txt"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_comments_in_a_file_of_stop_words_are_not_stop_words(cli, docs, write):
    write({"stop.txt": "# for the moon directory\ncat | as in barn\nc#\n"})
    cli("index", "docs", "--stop-words", "stop.txt")
    assert cli("info", "--format", "json").rows[0]["settings"]["stop_words"] == ["c#", "cat"]


def test_file_in_parts_is_shown_with_its_title_once(cli, write):
    write({"a.md": "# Moon\n\nIt has craters.\n\nIt has no air.\n"})
    cli("index", "a.md", "--split", "paragraph")
    assert cli("show", "a.md").out.count("Moon") == 1


def test_unused_numpy_submodules_load_on_first_use(docs):
    script = """
import sys, numpy
from lsa.cli.app import run
run(["index", "docs"])
import scipy.sparse
assert "numpy.f2py.f2py2e" not in sys.modules
numpy.testing.assert_equal(numpy.polynomial.Polynomial([1, 2])(3), 7)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
