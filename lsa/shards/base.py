"""The protocol shared by in-memory, spilled and Dask shard collections."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol


class Shards[T](Protocol):
    """An ordered collection of shards.

    A function may run in another process, so it must be importable and must not rely on side
    effects. Shards may be mapped from disk, so it must not modify them.
    """

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[T]:
        """Yield the shards in order, with bounded prefetching."""

    def map[R](self, function: Callable[..., R], *args: Any) -> Iterator[R]:
        """Yield `function(shard, *args)` for each shard, in order."""

    def map_groups[R](self, function: Callable[..., R], *args: Any) -> list[R]:
        """Return `function(shards, *args)` for each worker's group of shards.

        This lets a worker reduce all its shards into one accumulator, and return only that.
        """

    def derive[R](self, function: Callable[..., R], *args: Any) -> Shards[R]:
        """Return a new collection of `function(shard, *args)`, stored where each was computed."""

    def extend(self, function: Callable[..., Any], items: Iterable[Any], *args: Any) -> None:
        """Append the shard `function(item, *args)` for each item, with bounded read-ahead."""

    def clear(self) -> None:
        """Release the shards."""
