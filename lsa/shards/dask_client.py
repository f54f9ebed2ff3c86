"""Connect to a Dask cluster, validate its workers, and detect their loss."""

import asyncio
import logging
import os
import socket
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping
from concurrent.futures import CancelledError, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from lsa.errors import ClusterError, import_extra
from lsa.runtime.memory import set_memory_reuse

_CONNECT_TIMEOUT = 5
_WORKER_TIMEOUT = 10  # Seconds that a cluster may have no worker.


class _WorkerLeftError(ConnectionError):
    pass


class DaskCluster:
    """A `distributed.Client`, whose waits time out if no worker remains."""

    def __init__(self, client: Any) -> None:
        self.client = client
        self._direct = self._can_reach_workers()

    def get_thread_counts(self) -> dict[str, int]:
        """Return each worker's number of threads, by address."""
        deadline = time.monotonic() + _WORKER_TIMEOUT
        while not (threads := self.client.nthreads()):
            if time.monotonic() > deadline:
                raise ClusterError("The cluster has no workers; start one with `dask worker`.")
            time.sleep(0.1)
        return dict(sorted(threads.items()))

    def wait_for_rescheduling(self) -> None:
        self.get_thread_counts()
        time.sleep(0.05)

    def wait_for_task(self, future: Any) -> None:
        """Return when a task has finished, or raise its error."""
        while True:
            try:
                error = future.exception(timeout=2)
            except TimeoutError:
                self.get_thread_counts()
                continue
            if error is not None:
                raise error
            return

    def gather_results(self, futures: list[Any]) -> list[Any]:
        fetch = partial(self.client.gather, futures, direct=self._direct, asynchronous=True)
        while True:
            workers = self.get_thread_counts()
            for future in futures:
                self.wait_for_task(future)
            with suppress(_WorkerLeftError):
                return self._await_transfer(fetch, workers)

    def broadcast_value(self, value: Any, workers: Collection[str]) -> dict[str, Any]:
        """Send a copy of `value` to each of `workers`, and return the futures by worker address."""
        options = {"direct": self._direct, "hash": False, "asynchronous": True}

        def scatter_value() -> Awaitable[list[Any]]:
            # Dask's own broadcast can wait for ever if a worker dies in the middle of it.
            return asyncio.gather(*(self.client.scatter([value], [w], **options) for w in workers))

        futures = self._await_transfer(scatter_value, workers)
        return {worker: future for worker, (future,) in zip(workers, futures, strict=True)}

    def check_workers(self, files: Mapping[str, str]) -> None:
        """Require this lsa version on every process, and each path of `files` (source → path)."""
        self.get_thread_counts()

        def get_version() -> str:  # Nested: pickled by value, so it runs without lsa.
            try:
                return str(getattr(__import__("lsa"), "__version__", "no lsa"))
            except ImportError:
                return "no lsa"

        versions = {
            f"The worker {address}": version
            for address, version in self.client.run(get_version).items()
        }
        versions["The scheduler"] = self.client.run_on_scheduler(get_version)
        expected = get_version()
        for process, version in versions.items():
            if version != expected:
                installed = version if version == "no lsa" else f"lsa {version}"
                raise ClusterError(
                    f"{process} has {installed}; install lsa-toolkit {expected} there."
                )
        for source, path in files.items():
            for worker, visible in self.client.run(os.path.exists, path).items():
                if not visible:
                    raise ClusterError(
                        f'The worker {worker} cannot see the source "{source}" ({path}). '
                        "Put it on a shared file system, at the same path on every machine."
                    )

    def set_worker_memory_reuse(self, enabled: bool) -> None:
        """Call `set_memory_reuse` on each worker. Failures only cost speed, and are ignored."""
        if self.client.status == "running":
            with suppress(OSError, CancelledError):
                self.client.run(set_memory_reuse, enabled, on_error="ignore", callback_timeout=2)

    def _await_transfer(self, start: Callable[[], Awaitable[Any]], workers: Collection[str]) -> Any:
        """Await `start()`; cancel it if one of `workers` leaves, as Dask retries for minutes."""

        async def run_transfer() -> Any:
            return await start()

        pending = asyncio.run_coroutine_threadsafe(run_transfer(), self.client.loop.asyncio_loop)
        while not wait([pending], timeout=0.5).done:
            if not self.get_thread_counts().keys() >= set(workers) and pending.cancel():
                raise _WorkerLeftError("a worker left during a transfer")
        return pending.result()

    def _can_reach_workers(self) -> bool:
        """Return whether workers accept connections; a firewall may expose only the scheduler."""
        if self.client.direct_to_workers is not None:
            return bool(self.client.direct_to_workers)
        addressing = import_extra("distributed.comm.addressing", "dask")
        try:
            for worker in self.get_thread_counts():
                socket.create_connection(addressing.get_address_host_port(worker), 1).close()
        except OSError, ValueError:
            return False
        return True


@contextmanager
def connect_cluster(client: Any, files: Mapping[str, str]) -> Iterator[DaskCluster]:
    """Yield a validated cluster for a `distributed.Client` or a scheduler address."""
    distributed = import_extra("distributed", "dask")
    with ExitStack() as stack:
        if isinstance(client, str):
            client = stack.enter_context(_open_client(distributed, client))
        elif not isinstance(client, distributed.Client):
            raise ClusterError(f"`client` must be a distributed.Client or an address: {client!r}.")
        try:
            cluster = DaskCluster(client)
            cluster.check_workers(files)
            cluster.set_worker_memory_reuse(True)
            stack.callback(cluster.set_worker_memory_reuse, False)
            yield cluster
        except distributed.KilledWorker as error:
            raise ClusterError("One shard keeps killing workers; give them more memory.") from error
        except (CancelledError, distributed.comm.CommClosedError) as error:
            raise ClusterError("The scheduler was lost. The index is unchanged.") from error


@contextmanager
def _open_client(distributed: Any, address: str) -> Iterator[Any]:
    if not address.strip():  # Given no address, Dask would start a cluster of its own.
        raise ClusterError("The scheduler's address is empty; give one such as tcp://host:8786.")
    log = logging.getLogger("distributed")
    level = log.level
    log.setLevel(logging.CRITICAL)  # Its failures are reported as ClusterError.
    try:
        try:
            client = distributed.Client(address, timeout=_CONNECT_TIMEOUT, set_as_default=False)
        except (OSError, ValueError) as error:
            raise ClusterError(
                f"Cannot reach a Dask scheduler at {address} ({error}). "
                "Check the address, and that `dask scheduler` runs there."
            ) from error
        with client:
            yield client
    finally:
        log.setLevel(level)
