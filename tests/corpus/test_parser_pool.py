import multiprocessing
import os
import subprocess
import sys
import time
from contextlib import closing
from importlib import import_module

import psutil
import pytest

from lsa.corpus import limits
from lsa.corpus.parser_pool import ParserPool
from lsa.corpus.reader import read_file
from lsa.errors import LsaError

CRASHING_PARSERS = """
import os
from lsa.corpus import extraction

def parse_file(file, *rest):
    if "crash" in file.id:
        os._exit(9)
    return extraction.parse_file(file, *rest)

def parse_messages(file, messages, *rest):
    if b"crash" in b"".join(messages):
        os._exit(9)
    return extraction.parse_messages(file, messages, *rest)
"""


@pytest.fixture
def crashing_parsers(tmp_path_factory, monkeypatch):
    directory = tmp_path_factory.mktemp("modules")
    (directory / "crashing_parsers.py").write_text(CRASHING_PARSERS)
    monkeypatch.syspath_prepend(directory)
    for name in ("parse_file", "parse_messages"):
        parser = getattr(import_module("crashing_parsers"), name)
        monkeypatch.setattr(f"lsa.corpus.reader.{name}", parser)


def test_crash_skips_only_one_file_or_message(write, read_sources, crashing_parsers):
    mbox = "".join(f"From a 10:00\nSubject: s\n\n{body}\n\n" for body in ("one", "crash", "three"))
    write({"a.html": "first", "crash.html": "x", "z.html": "last", "m.mbox": mbox})
    result = read_sources(".")
    assert list(result.texts.values()) == ["first", "one", "three", "last"]
    assert [(skip.reason, skip.detail) for skip in result.skipped] == [
        ("damaged", "its parser crashed"),
        ("damaged", "message 2: its parser crashed"),
    ]


def test_timeout_fails_only_one_task():
    with closing(ParserPool(1)) as pool:
        hung, after = pool.submit(0.1, time.sleep, 600), pool.submit(60, abs, -1)
        assert "timed out" in hung.exception().detail
        assert after.result() == 1


def test_parser_memory_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "MAX_PARSER_MEMORY_BYTES", 1000)
    with closing(ParserPool(1)) as pool:
        assert pool.submit(60, time.sleep, 600).exception().reason == "oversized"


def test_parser_output_is_discarded(capfd):
    with closing(ParserPool(1)) as pool:
        assert pool.submit(60, os.write, 1, b"noise").result() == 5
    assert capfd.readouterr() == ("", "")


def test_close_terminates_running_tasks():
    pool = ParserPool(1)
    child = pool.submit(60, os.getpid).result()
    busy = pool.submit(600, time.sleep, 600)
    pool.close()
    assert busy.cancelled() or isinstance(busy.exception(), LsaError)
    assert not psutil.pid_exists(child)


def test_process_that_cannot_start_is_an_error_and_not_a_damaged_file(write, monkeypatch):
    write({"a.html": "page"})
    monkeypatch.setenv("PYTHONHASHSEED", "not a number")
    with pytest.raises(LsaError, match="did not start"):
        read_file("a.html")


@pytest.mark.skipif(os.name != "posix", reason="elsewhere a child ends after its file")
def test_parser_processes_exit_with_their_parent():
    script = """
import os, time
from lsa.corpus.parser_pool import ParserPool
pool = ParserPool(1)
child = pool.submit(60, os.getpid).result()
pool.submit(600, time.sleep, 600)
time.sleep(0.1)
print(child, flush=True)
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    with pytest.raises(psutil.NoSuchProcess):
        for _ in range(600):
            if child.status() == psutil.STATUS_ZOMBIE:
                raise psutil.ZombieProcess(child.pid)
            time.sleep(0.05)


def test_daemonic_worker_can_read(write):
    write({"a.html": "<p>page"})
    with multiprocessing.get_context("spawn").Pool(1) as workers:
        assert workers.apply(read_file, ["a.html"])[0].text == "page"
