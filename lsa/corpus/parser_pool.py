"""Run parsers in subprocesses, so that a hang or crash affects only one file.

`multiprocessing` is not used: it imports the user's script again, and a daemonic process such
as a Dask worker cannot start its children. Run as a module, this file is the subprocess.
"""

import contextlib
import faulthandler
import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import IO, Any, cast

lazy import psutil

from lsa.corpus import limits
from lsa.corpus.limits import ExtractionError, classify_error
from lsa.errors import LsaError

_POLL_SECONDS = 0.2
_PIPE_BYTES = 1 << 20  # Each read of a response waits for the GIL, so fewer reads are faster.


class ParserPool:
    """Up to `jobs` parser processes, started on demand and monitored by a watchdog thread."""

    def __init__(self, jobs: int) -> None:
        self._executor = ThreadPoolExecutor(jobs, thread_name_prefix="lsa-parser")
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._idle: list[_ParserProcess] = []
        self._busy: set[_ParserProcess] = set()
        threading.Thread(target=self._run_watchdog, name="lsa-watchdog", daemon=True).start()

    def submit[R](self, timeout: float, function: Callable[..., R], *arguments: Any) -> Future[R]:
        """Call a module-level function in a subprocess. Any failure is an `ExtractionError`."""
        return self._executor.submit(self._run_task, timeout, function, arguments)

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            for parser in (*self._idle, *self._busy):
                parser.process.kill()
        self._executor.shutdown(cancel_futures=True)
        while self._idle:
            self._idle.pop().close()

    def _run_task[R](self, timeout: float, function: Callable[..., R], arguments: Any) -> R:
        # An earlier file may have corrupted a reused process, so a crash is retried in a new one.
        reuse = True
        while True:
            parser = self._acquire_process(reuse)
            try:
                result = parser.call_function(timeout, function, arguments)
            except EOFError, OSError, pickle.UnpicklingError:
                self._release_process(parser, is_alive=False)
                if parser.call_count == 1 or parser.limit_error:
                    raise parser.get_failure() from None
                reuse = False
            else:
                self._release_process(parser, is_alive=True)
                if isinstance(result, ExtractionError):
                    raise result
                return cast(R, result)

    def _acquire_process(self, reuse: bool) -> _ParserProcess:
        with self._lock:
            self._check_open()
            if self._idle and not reuse:
                self._idle.pop().close()
            parser = self._idle.pop() if self._idle and reuse else _ParserProcess()
            self._busy.add(parser)
        return parser

    def _release_process(self, parser: _ParserProcess, *, is_alive: bool) -> None:
        with self._lock:
            self._busy.remove(parser)
            if is_alive and not parser.limit_error:
                self._idle.append(parser)
                return
        parser.close()
        self._check_open()

    def _check_open(self) -> None:
        if self._closed.is_set():
            raise LsaError("The reader was closed while it was reading.")

    def _run_watchdog(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            with self._lock:
                for parser in self._busy:
                    parser.enforce_limits()


class _ParserProcess:
    """A subprocess that receives pickled calls on stdin and returns results on stdout."""

    def __init__(self) -> None:
        # -P keeps the current directory, which may be the one being indexed, off `sys.path`.
        command = [sys.executable, "-P", "-m", "lsa.corpus.parser_pool", str(os.getpid())]
        package_root = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
        import_paths = [*filter(os.path.isabs, sys.path), package_root]
        # Parsers use no BLAS, whose threads would be started by importing numpy.
        environment = {"PYTHONPATH": os.pathsep.join(import_paths), "OPENBLAS_NUM_THREADS": "1"}
        try:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pipesize=_PIPE_BYTES,
                stderr=subprocess.DEVNULL,
                env=os.environ | environment,
                start_new_session=True,  # Only the parent receives Ctrl-C; it closes the pool.
            )
        except OSError as error:
            raise LsaError(f"Cannot start a parser process: {error}.") from error
        self._requests = cast(IO[bytes], self.process.stdin)
        self._responses = cast(IO[bytes], self.process.stdout)
        self.call_count = 0
        self.limit_error: ExtractionError | None = None
        self._is_ready = False
        self._timeout, self._poll_count = limits.PARSER_TIMEOUT_SECONDS, 0

    def call_function(self, timeout: float, function: Callable[..., Any], arguments: Any) -> Any:
        self.call_count += 1
        if not self._is_ready:
            self._is_ready = pickle.load(self._responses)
        self._timeout, self._poll_count = timeout, 0
        pickle.dump((timeout, function, arguments), self._requests)
        self._requests.flush()
        return pickle.load(self._responses)

    def enforce_limits(self) -> None:
        """Kill the process if it exceeds its timeout or the memory limit.

        Time is counted in polls, so that a system suspend or Ctrl-Z does not count against it.
        """
        max_bytes = limits.MAX_PARSER_MEMORY_BYTES
        if self._poll_count * _POLL_SECONDS > self._timeout:
            detail = f"its parser timed out after {self._timeout:.0f} s"
            self.limit_error = ExtractionError("damaged", detail)
        elif self._is_ready and self._poll_count and self._get_resident_bytes() > max_bytes:
            self.limit_error = limits.make_size_error("its parser's memory", max_bytes)
        self._poll_count += 1
        if self.limit_error:
            self.process.kill()

    def _get_resident_bytes(self) -> int:
        try:
            return int(psutil.Process(self.process.pid).memory_info().rss)
        except psutil.Error:
            return 0

    def get_failure(self) -> Exception:
        if not self._is_ready:
            return LsaError(
                f'The parser process did not start; check that "{sys.executable} -m lsa" runs.'
            )
        return self.limit_error or ExtractionError("damaged", "its parser crashed")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        for pipe in (self._requests, self._responses):
            with contextlib.suppress(OSError):
                pipe.close()


def _serve_requests(parent_pid: int) -> None:
    # Redirect stdout, so that a parser's own output cannot corrupt the responses.
    responses = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    if os.name == "posix":
        threading.Thread(target=_exit_with_parent, args=(parent_pid,), daemon=True).start()
    response: object = True  # The first response signals readiness.
    while True:
        pickle.dump(response, responses)
        responses.flush()
        del response
        try:
            timeout, function, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        # Terminates an orphaned process whose parser never releases the GIL.
        faulthandler.dump_traceback_later(2 * timeout + 5, exit=True)
        try:
            response = function(*arguments)
        except Exception as error:
            response = classify_error(error)
        faulthandler.cancel_dump_traceback_later()


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(_POLL_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    _serve_requests(int(sys.argv[1]))
