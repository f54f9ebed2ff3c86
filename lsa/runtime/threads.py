"""The two parallel maps: a lazy one for pipelines, and a fork-join one for numerical inner loops.

Threads never outlive their call or `with` block, so a forked child inherits no dead pool.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from queue import Empty, SimpleQueue
from typing import Any

from lsa.runtime.blas import limit_blas_threads
from lsa.validation import check_count


def resolve_job_count(jobs: int | None = None) -> int:
    """Return the thread count for `jobs`. None and -1 mean every core this process may use."""
    if jobs is None or jobs == -1:
        return os.process_cpu_count() or 1
    check_count("jobs", jobs)
    return int(jobs)


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], jobs: int | None = None
) -> Iterator[R]:
    """Yield `function(item)` in input order, reading at most `jobs + 2` items ahead."""
    jobs = resolve_job_count(jobs)
    if jobs == 1 or (isinstance(items, Sized) and len(items) <= 1):
        yield from map(function, items)
        return
    executor = ThreadPoolExecutor(jobs)
    try:
        yield from executor.map(function, items, buffersize=jobs + 1)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


class ForkJoinPool:
    """Runs short tasks on `jobs` threads: the caller, and the others in `run_worker`.

    Each thread takes the next task when it is idle, so a slow core delays no more than one task.
    """

    def __init__(self, jobs: int = 1) -> None:
        self.jobs = jobs
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()

    def map[T, R](self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Return `function(item)` for each item. After an exception, no further item starts."""
        if self.jobs == 1 or len(items) < 2:
            return [function(item) for item in items]
        results: list[Any] = [None] * len(items)
        errors: list[BaseException] = []
        completions: SimpleQueue[None] = SimpleQueue()

        def run_task(index: int) -> None:
            try:
                if not errors:
                    results[index] = function(items[index])
            except BaseException as error:
                errors.append(error)
            finally:
                completions.put(None)

        for index in range(len(items)):
            self._tasks.put(partial(run_task, index))
        with suppress(Empty):
            while task := self._tasks.get_nowait():
                task()
        for _ in items:
            completions.get()
        if errors:
            raise errors[0]
        return results

    def run_worker(self) -> None:
        """Run tasks until `stop_workers` is called."""
        while task := self._tasks.get():
            task()
            del task  # It refers to the caller's arrays.

    def stop_workers(self) -> None:
        for _ in range(self.jobs - 1):
            self._tasks.put(None)


@contextmanager
def open_fork_join_pool(jobs: int | None) -> Iterator[ForkJoinPool]:
    """Yield a pool of `jobs` threads, with BLAS limited to one thread inside the block."""
    pool = ForkJoinPool(resolve_job_count(jobs))
    import_module("scipy.linalg")  # Its own BLAS must be loaded before the limit is applied.
    with limit_blas_threads(), ThreadPoolExecutor(pool.jobs) as executor:
        try:
            for _ in range(pool.jobs - 1):
                executor.submit(pool.run_worker)
            yield pool
        finally:
            pool.stop_workers()
