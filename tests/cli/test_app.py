"""The process exit, and translation of the library's parameter names to command-line flags."""

import logging
import os
import subprocess
import sys
from typing import Annotated

import pytest
import typer

from lsa.cli.app import rewrite_parameters
from lsa.errors import InputError


def example_command(
    sources: Annotated[list[str], typer.Argument(metavar="[SOURCE]...")],
    n_components: Annotated[int, typer.Option("-k", "--components")] = 2,
    mode: str = "blend",
    ignore: bool = True,
    replace: Annotated[bool, typer.Option("--replace")] = False,
):
    """Declare one parameter of each kind."""


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("`n_components` cannot be 0", "--components cannot be 0"),
        ('Use `mode="latent"` or `n_components=5`.', "Use --mode latent or --components 5."),
        ("`replace=True`, `ignore=False`", "--replace, --no-ignore"),
        ('`existing="replace"`', "--replace"),
        ("`sources` is empty", "SOURCE is empty"),
        ("`other` and `lsa info`", "`other` and `lsa info`"),
        ('No document has "`mode`"; set `mode`.', 'No document has "`mode`"; set --mode.'),
    ],
)
def test_parameters_are_rewritten_to_flags(message, expected):
    app = typer.Typer()
    app.command()(example_command)
    assert rewrite_parameters(message, typer.main.get_command(app)) == expected


def test_errors_and_notices_name_the_flags_of_the_running_command(cli, monkeypatch):
    def raise_error(directory):
        logging.getLogger("lsa.example").warning("Set `excerpts=False`.")
        raise InputError("`title` is invalid.")

    monkeypatch.setattr("lsa.cli.report.open_index", raise_error)
    assert cli("report").err == "Set --no-excerpts.\nError: --title is invalid.\n"


def test_exit_waits_for_threads_runs_finalizers_and_flushes():
    script = """
import tempfile, threading
from lsa.cli import app

def run(arguments):
    global directory
    directory = tempfile.TemporaryDirectory()
    threading.Timer(0.1, print, [directory.name], {"end": ""}).start()
    return 1

app.run = run
app.main()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 1
    assert os.path.isabs(result.stdout)
    assert not os.path.exists(result.stdout)
