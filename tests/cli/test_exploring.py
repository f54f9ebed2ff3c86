"""`lsa topics`, `terms`, `cluster`, `summarize` and `report`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ARTICLES = Path(__file__).parents[2] / "corpora" / "articles"
TINY_CORPORA = {
    "one": ["Cats chase mice."],
    "one word": ["cats"],
    "two identical": ["Cats chase mice."] * 2,
    "two unrelated": ["Cats chase mice.", "Rockets reach orbit."],
    "three": ["Cats chase mice.", "Cats eat fish.", "Rockets reach orbit."],
    "with empty": ["Cats chase mice.", "the", ""],
    "numbers": ["cats 1 2", "3 4", "4 5"],
    "japanese": ["猫が魚を食べる。cats", "猫は鼠を追う。", "ロケットが軌道に乗る。"],
    "hostile": ["\x1b[31mcats =1+1 </script>", "cats \x1b]0;x\x07 dogs"],
}


def build_index(cli, texts, *options):
    lines = (json.dumps({"id": f"d{i}", "text": text}) for i, text in enumerate(texts))
    Path("texts.jsonl").write_text("\n".join(lines))
    assert cli("index", "texts.jsonl", *options).code == 0


def test_each_command_outputs_its_fields(cli):
    cli("index", ARTICLES)
    topics = cli("topics", "-n", 4, "--words", 5, "--format", "json").rows
    assert [(t["topic"], len(t["words"]), len(t["ids"])) for t in topics] == [
        (number, 5, 3) for number in (1, 2, 3, 4)
    ]
    assert topics[0]["words"][0] in cli("topics", "-n", 4).out
    assert cli("terms", "moon", "-n", 1, "--format", "csv").out.startswith("rank,word,score")
    rows = cli("cluster", "--clusters", 3, "--format", "json").rows
    assert len({row["id"] for row in rows}) == 42
    assert {row["cluster"] for row in rows} == {1, 2, 3}
    assert sum(row["size"] for row in cli("cluster", "--summary", "--format", "json").rows) == 42
    report = cli("report", "-o", "out.html", "--format", "json").rows[0]
    assert (report["mapped"], report["bytes"]) == (42, Path("out.html").stat().st_size)


@pytest.mark.parametrize("texts", TINY_CORPORA.values(), ids=TINY_CORPORA)
def test_every_command_handles_tiny_corpus(cli, texts):
    build_index(cli, texts)
    for command in (["topics"], ["topics", "--raw"], ["cluster"], ["summarize", "d0"], ["report"]):
        for format in ("table", "json", "csv"):
            outcome = cli(*command, "--format", format)
            assert (outcome.code, outcome.err) == (0, "")
            assert outcome.out.strip()
            assert "\x1b" not in outcome.out
    assert len(cli("cluster", "--format", "json").rows) == len(texts)
    related = cli("terms", "cats")
    assert related.out if related.code == 0 else "No related words" in related.err


def test_topics_wrap_to_terminal_width(cli, monkeypatch):
    shutil.copytree(ARTICLES, "a")
    cli("index", "a")
    piped = cli("topics").out
    monkeypatch.setenv("COLUMNS", "56")
    monkeypatch.setenv("NO_COLOR", "1")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    wrapped = cli("topics").out
    assert wrapped.split() == piped.split()
    assert max(map(len, wrapped.splitlines())) <= 56 < max(map(len, piped.splitlines()))


def test_index_without_components_gives_error(cli):
    build_index(cli, ["Cats purr.", "Dogs bark."], "--min-df", 2)
    for command in (["topics"], ["cluster"], ["terms", "cats"]):
        outcome = cli(*command)
        assert outcome.code == 2
        assert "no latent components" in outcome.err
    assert cli("summarize", "d0").out == "Cats purr.\n"
    assert cli("report").code == 0


def test_summarize_file_needs_no_index(cli):
    assert "Moon" in cli("summarize", ARTICLES / "space" / "apollo-11.md").out
    missing = cli("summarize", "absent.txt")
    assert missing.code == 2
    assert 'no file "absent.txt"' in missing.err


@pytest.mark.parametrize(
    ("command", "forbidden_modules"),
    [
        ("terms cats", "scipy numba sklearn nltk"),
        ("topics", "numba sklearn nltk"),
        ("cluster", "numba sklearn nltk"),
        ("duplicates", "scipy numba sklearn nltk"),
        ("summarize d0", "numba sklearn scipy.stats"),
    ],
)
def test_commands_import_only_required_libraries(cli, command, forbidden_modules):
    build_index(cli, TINY_CORPORA["three"])
    script = (
        f"import sys; from lsa.cli.app import run; assert run({command.split()}) == 0; "
        f"assert not sys.modules.keys() & {forbidden_modules.split()}"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
