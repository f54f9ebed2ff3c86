"""Shards that live on the workers of a Dask cluster.

Every shard is the result of a task, so the scheduler recomputes it if its worker dies.
"""

import pickle
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from itertools import cycle
from typing import Any

from xxhash import xxh3_64

from lsa.errors import ClusterError
from lsa.shards.dask_client import DaskCluster

_MAX_ATTEMPTS = 5
_RESULTS_PER_THREAD = 3


class DaskShards[T]:
    """`Shards` whose functions run on the worker that stores each shard."""

    def __init__(self, cluster: DaskCluster) -> None:
        self._cluster = cluster
        self._futures: list[Any] = []
        self._source_hashes: list[int] = []

    def __len__(self) -> int:
        return len(self._futures)

    def __iter__(self) -> Iterator[T]:
        return self._fetch_contents(self._futures)

    def extend(self, function: Callable[..., T], items: Iterable[Any], *args: Any) -> None:
        # Round-robin assignment balances every later pass over the threads.
        threads = self._cluster.get_thread_counts()
        owners = cycle(w for i in range(max(threads.values())) for w in threads if i < threads[w])

        def submit_items() -> Iterator[Any]:
            for item, owner in zip(items, owners, strict=False):
                call = pickle.dumps((item, *args))  # The scheduler forwards bytes unread.
                self._futures.append(self._submit_task(_create_shard, function, call, owner=owner))
                yield self._submit_task(_get_source_hash, self._futures[-1])

        self._source_hashes += self._fetch_results(submit_items())

    def derive[R](self, function: Callable[..., R], *args: Any) -> DaskShards[R]:
        arguments = self._submit_task(_return_value, _TaskPayload(args))
        derived: DaskShards[R] = DaskShards(self._cluster)
        derived._source_hashes = self._source_hashes.copy()
        derived._futures = [
            self._submit_task(_apply_to_shard, function, future, arguments, owner=owner)
            for future, owner in zip(self._futures, self._locate_shards(), strict=True)
        ]
        return derived  # Not awaited, so that fetching overlaps computation.

    def map[R](self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        arguments = self._submit_task(_return_value, _TaskPayload(args))
        tasks = (
            self._submit_task(_apply_to_shard, function, future, arguments, owner=owner)
            for future, owner in zip(self._futures, self._locate_shards(), strict=True)
        )
        return self._fetch_contents(tasks)

    def map_groups[R](self, function: Callable[..., R], *args: Any) -> list[R]:
        for _ in range(_MAX_ATTEMPTS):
            groups = self._group_futures()
            try:
                # Scattered arguments bypass the scheduler, but are lost with their worker.
                arguments = self._cluster.broadcast_value(
                    _TaskPayload(args), {owner for owner, _ in groups}
                )
                tasks = [
                    self._submit_task(
                        _apply_to_group, function, arguments[owner], *futures, owner=owner
                    )
                    for owner, futures in groups
                ]
                return self._cluster.gather_results(tasks)
            except (CancelledError, OSError, KeyError) as error:
                last_error = error
        raise ClusterError(f"The cluster keeps losing workers: {last_error!r}.") from last_error

    def clear(self) -> None:
        self._futures, self._source_hashes = [], []

    def _fetch_contents(self, tasks: Iterable[Any]) -> Iterator[Any]:
        for payload, source_hash in zip(
            self._fetch_results(tasks), self._source_hashes, strict=True
        ):
            if payload.source_hash != source_hash:
                raise ClusterError(
                    "A worker was lost, and a source had changed by the time its part was read "
                    "again. The index is unchanged; run the command once more."
                )
            yield payload.content

    def _group_futures(self) -> list[tuple[str, list[Any]]]:
        by_worker = defaultdict(list)
        for future, owner in zip(self._futures, self._locate_shards(), strict=True):
            by_worker[owner].append(future)
        threads = self._cluster.get_thread_counts()
        group_counts = {
            owner: min(threads.get(owner, 1), len(by_worker[owner])) for owner in by_worker
        }
        return [
            (owner, by_worker[owner][i::n]) for owner, n in group_counts.items() for i in range(n)
        ]

    def _locate_shards(self) -> list[str]:
        """Return the address of a worker for each shard, waiting for any being recomputed."""
        while True:
            for future in self._futures:
                if future.status != "finished":
                    self._cluster.wait_for_task(future)
            holders = self._cluster.client.who_has(self._futures) if self._futures else {}
            if all(holders.get(future.key) for future in self._futures):
                return [min(holders[future.key]) for future in self._futures]
            self._cluster.wait_for_rescheduling()

    def _submit_task(
        self, function: Callable[..., Any], *args: Any, owner: str | None = None
    ) -> Any:
        placement = {"workers": [owner], "allow_other_workers": True} if owner else {}
        with warnings.catch_warnings():
            # Dask advises scattering large arguments, but those could not be recomputed.
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._cluster.client.submit(function, *args, pure=False, **placement)

    def _fetch_results(self, tasks: Iterable[Any]) -> Iterator[Any]:
        """Yield the results in order, submitting only enough tasks to keep the workers busy."""
        # Batched fetches save round trips, which cost more than a small task.
        batch_size = _RESULTS_PER_THREAD * sum(self._cluster.get_thread_counts().values())
        pending: list[Any] = []
        for task in tasks:
            pending.append(task)
            if len(pending) == 2 * batch_size:
                yield from self._cluster.gather_results(pending[:batch_size])
                del pending[:batch_size]
        yield from self._cluster.gather_results(pending)


class _TaskPayload:
    """Content that is opaque to Dask's graph traversal, with the hash of its source shard."""

    def __init__(self, content: Any, source_hash: int = 0, size: int = 0) -> None:
        self.content, self.source_hash, self._size = content, source_hash, size

    def __sizeof__(self) -> int:
        self._size = self._size or 1 + sum(
            buffer.nbytes for buffer in _extract_buffers(self.content)
        )
        return self._size


def _extract_buffers(content: Any) -> list[memoryview]:
    buffers: list[pickle.PickleBuffer] = []
    pickle.dumps(content, protocol=5, buffer_callback=buffers.append)
    return [buffer.raw() for buffer in buffers]


def _create_shard(function: Callable[..., Any], call: bytes) -> _TaskPayload:
    shard, source_hash = function(*pickle.loads(call)), xxh3_64()
    buffers = _extract_buffers(shard)
    for buffer in buffers:
        source_hash.update(buffer)
    return _TaskPayload(shard, source_hash.intdigest(), sum(buffer.nbytes for buffer in buffers))


def _apply_to_shard(
    function: Callable[..., Any], shard: _TaskPayload, arguments: _TaskPayload
) -> _TaskPayload:
    return _TaskPayload(function(shard.content, *arguments.content), shard.source_hash)


def _apply_to_group[R](
    function: Callable[..., R], arguments: _TaskPayload, *shards: _TaskPayload
) -> R:
    return function([shard.content for shard in shards], *arguments.content)


def _get_source_hash(shard: _TaskPayload) -> int:
    return shard.source_hash


def _return_value[T](value: T) -> T:
    return value
