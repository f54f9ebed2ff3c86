import csv
import io
import shlex
import subprocess
import sys

import pytest

HEAVY = {"scipy", "numba", "sklearn", "nltk", "rich", "polars", "pandas", "matplotlib"}


@pytest.fixture
def indexed(cli, docs):
    assert cli("index", "docs").code == 0


def test_every_format_gives_the_same_hits(cli, indexed, docs):
    rows = cli("search", "moon", "rocket", "--format", "json").rows
    assert [row["id"] for row in rows] == ["docs/space/moon.txt", "docs/space/mars"]
    assert list(rows[0])[:7] == ["query", "rank", "id", "path", "score", "title", "snippet"]
    assert rows[0]["path"] == str((docs / "space/moon.txt").resolve())
    table = csv.DictReader(io.StringIO(cli("search", "moon rocket", "--format", "csv").out))
    assert [float(row["score"]) for row in table] == [row["score"] for row in rows]
    run = cli("search", "moon rocket", "--format", "trec").out.splitlines()
    assert run[1].split()[:4] == ["moon%20rocket", "Q0", "docs/space/mars", "2"]
    assert "  2. " in cli("search", "moon rocket").out


def test_options_reach_the_ranking(cli, indexed):
    def search_rows(*options):
        return cli("search", "moon rocket barn", "--format", "json", *options).rows

    assert len(search_rows("-n", 1)) == len(search_rows("--path", "mars")) == 1
    assert len(search_rows("--min-score", search_rows()[1]["score"])) == 2
    assert search_rows("--mode", "keyword")[0]["score"] > 1
    for row in search_rows("--explain"):
        assert sum(part["score"] for part in row["explanation"]) == pytest.approx(row["score"])
    assert "moon (shared)" in cli("search", "moon", "--explain").out


def test_no_hits_exits_1_and_says_why(cli, indexed):
    result = cli("search", "zyzzyva qwxz")
    assert (result.code, result.out) == (1, "")
    assert '"zyzzyva", "qwxz"' in result.err
    assert "stop words" in cli("search", "the").err
    assert "filters" in cli("search", "moon", "--path", "*.pdf").err
    partly = cli("search", "zyzzyva moon")
    assert (partly.code, '"zyzzyva"' in partly.err) == (0, True)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["moon", "--queries", "q.txt"],
        ["--queries", "missing.txt"],
        ["moon", "-i", "nowhere"],
        ["moon", "--in", "nowhere"],
        ["moon", "--explain", "--format", "trec"],
    ],
)
def test_an_error_is_one_line_and_exits_2(cli, indexed, arguments):
    result = cli("search", *arguments)
    assert (result.code, result.out, result.err.count("\n")) == (2, "", 1)


def test_a_file_of_queries_succeeds_even_if_some_have_no_hits(cli, indexed, write):
    write({"q.txt": "mouse\nqwxz\nmars\n"})
    result = cli("search", "--queries", "q.txt", "-n", 1, "--format", "json")
    assert [(row["query"], row["id"]) for row in result.rows] == [
        ("1", "docs/cat.txt"),
        ("3", "docs/space/mars"),
    ]
    assert (result.code, '"2"' in result.err) == (0, True)


def test_a_folder_is_searched_with_no_set_up(cli, docs, write):
    assert "Indexed 4 documents" in cli("search", "mouse", "--in", "docs").err
    assert cli("search", "mouse", "--in", "docs").err == ""
    write({"docs/new.txt": "A quokka."})
    assert "new.txt" in cli("search", "quokka", "--in", "docs").out
    assert not (docs.parent / ".lsa").exists()


def test_text_stays_text(cli, write, monkeypatch):
    write({"a.jsonl": '{"_id": "=1+1 \\u001b[2J", "text": "=moon \\u009b2J\\u202e [red]x"}\n'})
    cli("index", "a.jsonl")
    for format in "table", "json", "csv", "trec":
        assert not {"\x1b", "\x9b", "\u202e"} & set(cli("search", "moon", "--format", format).out)
    assert ",=" not in cli("search", "moon", "--format", "csv").out
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "=\x1b[1;33mmoon\x1b[0m \\x9b2J" in cli("search", "moon").out


def test_a_search_loads_no_heavy_library(indexed):
    script = (
        "import sys; from lsa.cli.app import run\n"
        "assert run(['search', 'moon café', '--explain', '--path', '*.txt']) == 0\n"
        "assert run(['similar', 'docs/cat.txt']) == 0\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    loaded = set(result.stderr.decode(errors="replace").split())
    assert "numpy" in loaded
    assert not HEAVY & loaded
    assert "lsa.indexing.migration" not in loaded


def test_a_piped_table_of_queries_keeps_its_ids(cli, indexed, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"q7\tmouse\nq3\tmars\n")))
    rows = cli("search", "--queries", "-", "-n", 1, "--format", "json").rows
    assert {row["query"]: row["id"] for row in rows} == {
        "q7": "docs/cat.txt",
        "q3": "docs/space/mars",
    }


def test_in_refuses_an_index_flag_but_not_the_variable(cli, docs, monkeypatch):
    assert "not both" in cli("search", "moon", "--in", "docs", "-i", "other").err
    monkeypatch.setenv("LSA_INDEX", "other")
    assert cli("search", "moon", "--in", "docs").code == 0


def test_the_hint_about_skipped_files_leads_to_the_cached_index(cli, docs, write):
    write({"docs/program": b"\0\1\2" * 50})
    command = shlex.split(cli("search", "moon", "--in", "docs").err.split("`")[1])
    assert "program" in cli(*command[1:]).out


def test_an_excluded_word_needs_no_quotes(cli, indexed):
    def search_ids(*arguments):
        return [row["id"] for row in cli("search", "--format", "json", *arguments).rows]

    assert search_ids("barn", "-mouse") == search_ids("-mouse barn") == ["docs/dog.txt"]
    assert search_ids("barn", "-night", "-into", "-n1", "-i.lsa") == search_ids("barn")[:1]
    assert search_ids("barn", "-mouse", "--plain")[0] == "docs/cat.txt"
    assert "only excludes" in cli("search", "-mouse").err


def test_a_leading_dash_is_searched_or_explained(cli, indexed):
    for argument in "-m", "-40":
        result = cli("search", "barn", argument)
        assert (result.code, "put the whole query in quotes" in result.err) == (2, True)
    assert cli("search", "-40 barn").code == cli("search", "barn", "-_thread").code == 0
    assert cli("search", "barn", "-n=2").code == 2
    assert "quotes" not in cli("search", "barn", "--bogus").err + cli("search", "barn", "-n").err
    assert "the option is --explain" in cli("search", "barn", "-explain").err


def test_no_hits_names_the_operators_as_the_cause(cli, indexed):
    result = cli("search", "barn", "-barn", "--mode", "keyword")
    assert (result.code, "--plain turns them off" in result.err) == (1, True)


def test_corrections_are_reported(cli, indexed, write):
    result = cli("search", "rockte")
    assert (result.code, result.err) == (0, 'No document has "rockte"; searching for "rocket".\n')
    write({"q.txt": "moon\nrockte\n"})
    assert cli("search", "--queries", "q.txt").err.startswith('Query "2": No document has')


def test_fields_are_printed_and_filtered(cli, write):
    write({"a.csv": "id,text,score,year\na,moon rock,5,1969\nb,moon dust,7,1972\n"})
    cli("index", "a.csv")
    (row,) = cli("search", "moon", "--where", "year>1970", "--format", "json").rows
    assert (row["id"], row["metadata"]) == ("b", {"score": 7, "year": 1972})
    (row,) = csv.DictReader(io.StringIO(cli("search", "dust", "-n", 1, "--format", "csv").out))
    assert (row["year"], row["metadata.score"], row["passage"]) == ("1972", "7", "moon dust")
    assert cli("show", "a", "--format", "json").rows[0]["metadata"]["year"] == 1969
    assert cli("show", "a", "--format", "csv").out.endswith(",5,1969\n")
    assert "year: 1969" in cli("show", "a").err


@pytest.mark.parametrize("arguments", [["m.html#b"], ["m.html", "--section", "faults"]])
def test_show_finds_a_section_of_a_split_file(cli, write, arguments):
    write({"m.html": '<h2 id="a">Care</h2><p>Wipe it.</p><h2 id="b">Faults</h2><p>Reset it.</p>'})
    cli("index", "m.html", "--split", "section")
    text = cli("show", *arguments).out
    assert ("Reset it." in text, "Wipe" in text) == (True, False)
    assert cli("show", "m.html#c").code == 2


def test_a_hit_names_a_section_that_show_prints(cli, write):
    sections = '<h2 id="a">Care</h2><p>Wipe it.</p><h2 id="b">Faults</h2><p>Reset the fuse.</p>'
    write({"m.html": f"<html><body><main>{sections}</main></body></html>"})
    cli("index", "m.html")
    assert "m.html#b (Faults)" in cli("search", "fuse").out
    for arguments in ["m.html#b"], ["m.html", "--section", "faults"]:
        text = cli("show", *arguments).out
        assert ("Reset the fuse." in text, "Wipe" in text) == (True, False)
    assert cli("show", "m.html#c").code == 2
