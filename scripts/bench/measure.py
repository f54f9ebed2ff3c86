"""Time a call or a whole process, and format the comparison."""

import contextlib
import logging
import os
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

HEADER = "| job | input | lsa | peer | peer's | ratio | check |\n|---|---|---|---|---|---|---|"
LSA = str(Path(sys.executable).with_name("lsa"))


@dataclass
class Timing:
    seconds: float
    result: Any = None
    peak: int = 0  # Bytes resident; for a call, beyond what was resident before it.
    private: int = 0  # Of those, the bytes that no file backs.

    def __str__(self):
        duration = f"{self.seconds * 1e3:.3g} ms" if self.seconds < 0.1 else f"{self.seconds:.2f} s"
        return f"{duration}, {self.peak / 1e6:,.0f} MB" if self.peak >= 1e6 else duration


@dataclass
class Row:
    """One comparison: of two Timings, or of two scores where higher is better."""

    job: str
    input: str
    ours: Timing | float
    peer: str = ""
    theirs: Timing | float | None = None
    check: str = ""

    def __str__(self):
        if self.theirs is None:
            ratio = ""
        elif isinstance(self.ours, Timing):
            ratio = f"{self.theirs.seconds / self.ours.seconds:.2f}x"
        else:
            ratio = f"{self.ours / self.theirs:.3f}x"
        ours, theirs = (
            f"{side:.3f}" if isinstance(side, float) else str(side or "")
            for side in (self.ours, self.theirs)
        )
        cells = [self.job, self.input, ours, self.peer, theirs, ratio, self.check]
        return f"| {' | '.join(cells)} |"


def time_call(function, repeats=3):
    """Return the best of several calls, with the last result and the highest memory."""
    process = psutil.Process()
    before, best = process.memory_info().rss, float("inf")
    with _monitor_memory(process, children=False) as measured:
        for _ in range(repeats):
            result = None  # Or the last result would count toward this call's memory.
            start = time.perf_counter()
            result = function()
            best = min(best, time.perf_counter() - start)
    return Timing(best, result, max(0, measured.peak - before))


def time_warm(function):
    """Time a call once if it is slow, or else at its best once its libraries have loaded."""
    logging.disable(logging.WARNING)
    with warnings.catch_warnings(action="ignore"):
        timing = time_call(function, 1)
        if timing.seconds < 3:
            timing = time_call(function, min(200, 1 + int(0.4 / timing.seconds)))
    logging.disable(logging.NOTSET)
    return timing


def time_process(*command, repeats=3, before=None, cwd=None):
    """Return the best of several runs, with the output and the process tree's highest memory."""
    runs = []
    for _ in range(repeats):
        if before:
            before()
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            start = time.perf_counter()
            child = subprocess.Popen(list(map(os.fspath, command)), stdout=out, stderr=err, cwd=cwd)
            with _monitor_memory(psutil.Process(child.pid), children=True) as run:
                code = child.wait()
                run.seconds = time.perf_counter() - start
            out.seek(0)
            err.seek(0)
            errors = err.read()
            if code not in (0, 1) or b"Traceback" in errors:
                raise RuntimeError(f"{command} failed:\n{errors.decode()}")
            run.result = out.read().decode()
        runs.append(run)
    return min(runs, key=lambda run: run.seconds)


def time_alternately(measurements, round_count):
    """Return the best `Timing` of each function in turn, so that a slow period affects them all."""
    rounds = [[measure() for measure in measurements] for _ in range(round_count)]
    return [min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True)]


def create_peer_environment(directory, *requirements, python=sys.executable):
    """Install a peer that cannot share our environment in `directory`, and return its Python."""
    uv = sys.executable, "-m", "uv", "--quiet"
    if not directory.exists():
        subprocess.run([*uv, "venv", "--no-project", "--python", python, directory], check=True)
    install = "pip", "install", "--compile-bytecode", "--python", directory, *requirements
    subprocess.run([*uv, *install], check=True)
    return directory / "bin" / "python"


def create_gensim_environment(data):
    """Return a Python that has gensim, which has no wheel after 3.13."""
    return create_peer_environment(data.work / "gensim-venv", "gensim", python=">=3.11,<3.14")


def get_peer_command(name, python=sys.executable):
    """Return the command that runs one of the scripts in `peers`."""
    return python, Path(__file__).with_name("peers") / f"{name}.py"


@contextlib.contextmanager
def _monitor_memory(process, children):
    measured, done = Timing(0.0), threading.Event()

    def sample_memory():
        processes, sample_count = [process], 0
        while not done.wait(0.02):
            with contextlib.suppress(psutil.Error):
                if children and sample_count % 10 == 0:
                    processes = [process, *process.children(recursive=True)]
                sample_count += 1
                usage = [member.memory_info() for member in processes if member.is_running()]
                resident = sum(info.rss for info in usage)
                shared = sum(getattr(info, "shared", 0) for info in usage)
                measured.peak = max(measured.peak, resident)
                measured.private = max(measured.private, resident - shared)

    monitor = threading.Thread(target=sample_memory)
    monitor.start()
    try:
        yield measured
    finally:
        done.set()
        monitor.join()
