"""Run the examples of every page in order, as a reader would, and check the links between pages."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "corpora/README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SHELL_SYNTAX = re.compile(r"[|<>]|&&")


def run_command(line, cli):
    line = line.removeprefix("python3 scripts/run.py ")
    words = shlex.split(line, comments=True)
    if words[0] == "lsa" and not any(SHELL_SYNTAX.match(word) for word in words):
        result = cli(*words[1:])
        assert result.code == 0, f"{line}\n{result.err}"
    elif not shutil.which("sh"):
        pytest.skip("This page needs a POSIX shell.")
    else:
        function = f'lsa() {{ {shlex.quote(sys.executable)} -m lsa "$@"; }}\n'
        subprocess.run(["sh", "-e", "-c", function + line], check=True, capture_output=True)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_the_examples_run(page, cli, tmp_path):
    shutil.copytree(ROOT / "corpora", tmp_path / "corpora")
    names = {}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            for line in re.findall(r"^\$ (.*)", code.replace("\\\n", ""), re.MULTILINE):
                run_command(line, cli)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_references_are_current():
    script = ROOT / "scripts/write_reference.py"
    result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
