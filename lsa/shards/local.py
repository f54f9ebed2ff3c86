"""Shards on this machine: in memory up to a limit, then in a temporary file."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from lsa.progress import track_items
from lsa.runtime.threads import map_in_threads, resolve_job_count
from lsa.shards.spill import SpillStore


class LocalShards[T]:
    """`Shards` processed by threads. Without a `spill`, all of them stay in memory."""

    def __init__(
        self, shards: Iterable[T], *, jobs: int | None = None, spill: SpillStore | None = None
    ) -> None:
        self.jobs = resolve_job_count(jobs)
        self._spill = spill
        self._store_shard = spill.store_item if spill else _make_loader
        self._loaders: list[Callable[[], T]] = list(map(self._store_shard, shards))

    def __len__(self) -> int:
        return len(self._loaders)

    def __iter__(self) -> Iterator[T]:
        return (load() for load in self._loaders)

    def map[R](self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        return map_in_threads(lambda load: function(load(), *args), self._loaders, self.jobs)

    def map_groups[R](self, function: Callable[..., R], *args: Any) -> list[R]:
        groups = self.split_groups()
        return list(map_in_threads(lambda group: function(group, *args), groups, len(groups)))

    def split_groups(self) -> list[Iterator[T]]:
        """Return an iterator for each job. Fixed groups make floating-point sums reproducible."""
        count = max(1, min(self.jobs, len(self)))
        return [(load() for load in self._loaders[group::count]) for group in range(count)]

    def derive[R](self, function: Callable[..., R], *args: Any) -> LocalShards[R]:
        results = track_items(self.map(function, *args), len(self))
        return LocalShards(results, jobs=self.jobs, spill=self._spill)

    def extend(self, function: Callable[..., T], items: Iterable[Any], *args: Any) -> None:
        results = map_in_threads(lambda item: function(item, *args), items, self.jobs)
        self._loaders += map(self._store_shard, results)

    def clear(self) -> None:
        self._loaders = []


def _make_loader[T](shard: T) -> Callable[[], T]:
    return lambda: shard
