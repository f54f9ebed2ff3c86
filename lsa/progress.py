"""Progress reporting for long operations. Nothing is shown unless `progress_display` is set."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

type Advance = Callable[[float], None]
type Display = Callable[[str, float | None], AbstractContextManager[Advance]]

progress_display: ContextVar[Display | None] = ContextVar("progress_display", default=None)
_current_advance: ContextVar[Advance | None] = ContextVar("current_advance", default=None)


@contextmanager
def track_stage(label: str, total: float | None = None) -> Iterator[Advance]:
    """Display a stage of `total` units, and yield a callback that takes the units just done."""
    display = progress_display.get()
    if display is None:
        yield lambda amount: None
    else:
        with display(label, total) as advance, _current_advance.set(advance):
            yield advance


def track_items[T](items: Iterable[T], item_count: int) -> Iterator[T]:
    """Yield `items`, advancing the current stage by `1 / item_count` after each."""
    advance = _current_advance.get()
    for item in items:
        yield item
        if advance is not None:
            advance(1 / item_count)
