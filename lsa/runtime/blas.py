"""The process-wide BLAS thread limit.

Idle BLAS threads spin-wait, so BLAS is limited to one thread while our own threads run.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from typing import Any

lazy from threadpoolctl import OpenBLASController, ThreadpoolController

_MAX_SERIAL_SIDE = 12  # BLAS never uses threads on a matrix with a side this short.
_MAX_SMALL_SIDE = 512
_reused_thread_count: ContextVar[int] = ContextVar("reused_thread_count", default=0)


class _LimitState:
    """Reference count of the limit: the first caller applies it and the last one restores it."""

    def __init__(self) -> None:
        self.limiters: dict[Any, Any] = {}
        self.reset_callers()

    def reset_callers(self) -> None:
        self.lock, self.caller_count = threading.Lock(), 0


_state = _LimitState()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_state.reset_callers)


@contextmanager
def limit_blas_threads(*, reuse_cores: bool = False) -> Iterator[int]:
    """Limit BLAS to one thread, and yield the previous `get_allowed_threads()`.

    Thread-safe and re-entrant. With `reuse_cores`, `get_allowed_threads` keeps returning that
    count to the calling thread inside the block, so nested code can run our own threads instead.
    """
    thread_count = get_allowed_threads()
    with _state.lock:
        if (controller := _get_controller()) not in _state.limiters:
            with _take_control():
                _state.limiters[controller] = controller.limit(limits=1)
        _state.caller_count += 1
    try:
        with _reused_thread_count.set(thread_count) if reuse_cores else nullcontext():
            yield thread_count
    finally:
        with _state.lock:
            _state.caller_count -= 1
            while _state.limiters and not _state.caller_count:
                with _take_control():
                    _state.limiters.popitem()[1].restore_original_limits()


@contextmanager
def _take_control() -> Iterator[None]:
    """Let this thread set OpenBLAS's limit; threadpoolctl ignores all but the first that did."""
    OpenBLASController.clear_controlling_thread(force=True)
    try:
        yield
    finally:
        OpenBLASController.clear_controlling_thread(force=True)


def limit_blas_for_small_fit(n_rows: int, n_columns: int) -> AbstractContextManager[object]:
    """Apply `limit_blas_threads` if decompositions of a matrix of this shape are small.

    BLAS threads gain nothing there. On a loaded machine they synchronize at each of LAPACK's
    short steps, which can make a fit a hundred times slower.
    """
    short_side, long_side = sorted((n_rows, n_columns))
    is_small = n_columns <= _MAX_SMALL_SIDE or short_side**2 * long_side <= _MAX_SMALL_SIDE**3
    if is_small and short_side > _MAX_SERIAL_SIDE:
        return limit_blas_threads(reuse_cores=True)
    return nullcontext()


def get_allowed_threads() -> int:
    """Return the BLAS thread count, so that a limit the user set also applies to our threads."""
    limits = (library.num_threads for library in _get_controller().lib_controllers)
    return _reused_thread_count.get() or min([os.process_cpu_count() or 1, *limits])


def _get_controller() -> Any:
    return _create_controller("scipy.linalg._fblas" in sys.modules)


@cache
def _create_controller(has_scipy_blas: bool) -> Any:
    """Find the loaded BLAS libraries. The argument is a cache key: scipy loads a second one."""
    return ThreadpoolController().select(user_api="blas")
