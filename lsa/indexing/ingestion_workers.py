"""Run the read stage of a build in worker processes, while this process loads the kernels.

Reading many small files and importing scipy both hold the GIL, so threads cannot overlap them. A
worker returns a compressed shard, which is cheap to transfer.
"""

import gc
import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from queue import SimpleQueue
from typing import Any, Self

from lsa.corpus.limits import ExtractionError
from lsa.errors import LsaError
lazy from lsa.corpus.parser_pool import ParserPool

_TASK_TIMEOUT = 600.0


class IngestionWorkers:
    """Dispatches each task to the first idle process: a worker, or this one."""

    def __init__(self) -> None:
        self._workers: list[tuple[ParserPool, Future[None]]] = []  # With the future of its imports.
        self._idle: SimpleQueue[ParserPool | None] = SimpleQueue()  # None is this process.

    def resize(self, worker_count: int) -> None:
        """Start or stop processes until there are `worker_count`, without waiting for them."""
        while len(self._workers) < worker_count:
            pool = ParserPool(1)
            self._workers.append((pool, pool.submit(_TASK_TIMEOUT, _initialize_worker)))
        while len(self._workers) > worker_count:
            self._workers.pop()[0].close()

    def close(self) -> None:
        self.resize(0)

    @contextmanager
    def accept_tasks(self, worker_count: int, preload: Callable[[], None]) -> Iterator[Self]:
        """Allow `run_task` inside the block, and stop the workers after it.

        This process takes tasks once `preload`, which runs in a thread, has returned.
        """
        self.resize(worker_count)
        for pool, initialized in self._workers:
            initialized.add_done_callback(partial(self._mark_idle, pool))
        preloader = threading.Thread(target=self._run_preload, args=(preload,))
        preloader.start()
        try:
            yield self
        finally:
            self.close()
            preloader.join()

    def run_task[R](
        self, function: Callable[..., R], arguments: Any, local_task: Callable[[], R]
    ) -> R:
        """Return `function(*arguments)` from a worker, or else the equivalent `local_task()`."""
        pool = self._idle.get()
        try:
            if pool:
                # A task that fails in a worker is repeated here, where it raises its own error.
                with suppress(ExtractionError, LsaError):
                    task = pool.submit(_TASK_TIMEOUT, _call_and_capture_logs, function, arguments)
                    result, records = task.result()
                    for record in records:
                        logging.getLogger(record.name).log(record.levelno, record.getMessage())
                    return result
            return local_task()
        finally:
            self._idle.put(pool)

    def _mark_idle(self, pool: ParserPool, _: Future[None]) -> None:
        self._idle.put(pool)

    def _run_preload(self, preload: Callable[[], None]) -> None:
        with suppress(Exception):  # The stage that needs the module reports any error.
            preload()
        self._idle.put(None)


def _initialize_worker() -> None:
    gc.set_threshold(200_000)  # Documents form no reference cycles.
    import_module("lsa.indexing.ingestion")


class _ListHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.records: list[logging.LogRecord] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.records.append(record)


def _call_and_capture_logs[R](
    function: Callable[..., R], arguments: Any
) -> tuple[R, list[logging.LogRecord]]:
    handler, logger = _ListHandler(), logging.getLogger("lsa")
    logger.addHandler(handler)
    try:
        return function(*arguments), handler.records
    finally:
        logger.removeHandler(handler)
