import signal
import subprocess
import sys

import pytest

from lsa.storage.atomic import replace_atomically

STALLED_WRITER = """
import sys
from lsa.storage.atomic import replace_atomically
with replace_atomically(sys.argv[1]) as draft:
    draft.write_text("partial")
    draft.with_name("scratch").write_text("scratch")
    print(flush=True)
    sys.stdin.read()
"""


def write_text(path, text):
    with replace_atomically(path) as draft:
        draft.write_text(text)


@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_next_write_removes_the_draft_of_a_killed_writer(tmp_path, signal_name):
    command = [sys.executable, "-c", STALLED_WRITER, tmp_path / "first.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        writer.send_signal(getattr(signal, signal_name, signal.SIGTERM))
        writer.wait()
    assert len(list(tmp_path.glob(".draft-*"))) == 1
    write_text(tmp_path / "second.csv", "complete")
    assert [path.name for path in tmp_path.iterdir()] == ["second.csv"]


def test_draft_of_a_live_writer_is_kept(tmp_path):
    with replace_atomically(tmp_path / "outer.txt") as draft:
        draft.write_text("outer")
        write_text(tmp_path / "inner.txt", "inner")
    contents = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert contents == {"outer.txt": "outer", "inner.txt": "inner"}
