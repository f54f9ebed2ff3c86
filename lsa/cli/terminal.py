"""Terminal output: escaping of control characters, styles, line wrapping, notices and progress."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.progress import Progress

from lsa.progress import Advance

# C0 and C1 controls start escape sequences, and bidirectional overrides reorder displayed text.
_CONTROL_PATTERN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")
_MAX_LINE_WIDTH = 120


def escape_controls(text: str) -> str:
    """Backslash-escape surrogates and control characters, except tabs and newlines."""
    return _CONTROL_PATTERN.sub(_escape_match, escape_surrogates(text).replace("\r\n", "\n"))


def escape_surrogates(text: str) -> str:
    r"""Escape the undecodable bytes of a file name as \xNN, the form that document ids use."""
    return text if text.isascii() else _SURROGATE_PATTERN.sub(_escape_match, text)


def _escape_match(match: re.Match[str]) -> str:
    return ascii(match[0])[1:-1].replace(r"\udc", r"\x")


def format_single_line(text: str) -> str:
    """Collapse whitespace to single spaces and escape control characters."""
    return escape_controls(" ".join(text.split()))


def style_text(text: str, code: str) -> str:
    """Apply an ANSI SGR `code` ("1" is bold) if stdout is a terminal and NO_COLOR is unset."""
    use_color = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return f"\x1b[{code}m{text}\x1b[0m" if use_color and text else text


def find_line_spans(line: str, margin: int) -> list[tuple[int, int]]:
    """Word-wrap `line` to the terminal width minus `margin`, as (start, stop) offsets.

    Output to a pipe is not wrapped.
    """
    if not sys.stdout.isatty():
        return [(0, len(line))]
    width = max(20, min(shutil.get_terminal_size().columns, _MAX_LINE_WIDTH) - margin - 1)
    return [match.span() for match in re.finditer(rf"\S.{{,{width - 1}}}(?= |$)|\S+", line)]


def wrap_text(text: str, margin: int) -> str:
    """Escape and word-wrap `text`, indenting continuation lines by `margin` spaces."""
    line = format_single_line(text)
    spans = find_line_spans(line, margin)
    return f"\n{' ' * margin}".join(line[start:stop] for start, stop in spans)


def print_notice(message: str) -> None:
    print(format_single_line(message), file=sys.stderr)


@contextmanager
def show_progress_bar(label: str, total: float | None) -> Iterator[Advance]:
    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda amount: bar.advance(task, amount)
