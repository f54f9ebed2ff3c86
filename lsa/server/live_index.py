"""Keep an open index current: apply changes to its source files, and take up other writers'."""

import logging
import os
import stat
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress

import watchfiles

from lsa.api.index import Index
from lsa.errors import InputError
from lsa.indexing.update_plan import get_path_prefixes, is_below
from lsa.runtime.memory import release_freed_memory

logger = logging.getLogger(__name__)

_POLL_INTERVAL_MS = 100
# A burst of events is applied after _QUIET_MS without one, or at the latest after _DEBOUNCE_MS.
_QUIET_MS, _DEBOUNCE_MS = 20, 200
# The operating system may drop events in a larger burst, so that the sources are walked instead.
_MAX_CHANGED_PATHS = 2_000
_MIN_RETRY_SECONDS, _MAX_RETRY_SECONDS = 0.5, 30


@contextmanager
def keep_current(index: Index, *, watch: bool = True) -> Iterator[None]:
    """Update `index` in a background thread. Without `watch`, only reload it, and never write."""
    stop_event = threading.Event()
    thread = threading.Thread(target=_run_updates, args=(index, watch, stop_event), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def _run_updates(index: Index, watch: bool, stop_event: threading.Event) -> None:
    """Apply changes until `stop_event` is set. After a failure, retry with exponential backoff."""
    retry_seconds, last_message = _MIN_RETRY_SECONDS, ""
    source_errors: dict[str, str] = {}
    source_retry_time = time.monotonic() + _MAX_RETRY_SECONDS
    while not stop_event.is_set():
        try:
            index.reload()
            with closing(_watch_sources(index, watch, stop_event)) as batches:
                for paths in batches:
                    if paths is not None and time.monotonic() >= source_retry_time:
                        source_retry_time = time.monotonic() + _MAX_RETRY_SECONDS
                        paths.update(source_errors)
                    _apply_changes(index, paths, source_errors)
                    retry_seconds, last_message = _MIN_RETRY_SECONDS, ""
        except Exception as error:  # The thread must outlive any one failed update.
            if str(error) != last_message:
                logger.warning("Cannot update the index; serving its last state. %s", error)
            last_message = str(error)
            stop_event.wait(retry_seconds)
            retry_seconds = min(2 * retry_seconds, _MAX_RETRY_SECONDS)


def _apply_changes(index: Index, paths: set[str] | None, source_errors: dict[str, str]) -> None:
    """Reload `index`, and update it from `paths`, or from all its sources for None.

    A source that cannot be updated, such as a missing one, does not block the others. It stays in
    `source_errors`, with the message, until a walk succeeds; any change below it starts one.
    """
    is_reloaded = index.reload()
    if paths is None or len(paths) > _MAX_CHANGED_PATHS:
        _update_sources(index, None, source_errors)
    elif paths:
        failed_sources = {source for source in source_errors if _select_below(paths, source)}
        _update_sources(index, paths | failed_sources, source_errors)
    elif not is_reloaded:
        return
    release_freed_memory()


def _update_sources(index: Index, paths: set[str] | None, source_errors: dict[str, str]) -> None:
    """Apply `paths` in one commit, or after an InputError in one commit for each source."""
    roots = set(index.reader.source_paths) if paths is None else paths
    previous_errors = {source: source_errors.pop(source) for source in roots & set(source_errors)}
    with suppress(InputError):
        index.update(paths)
        return
    for source in index.reader.source_paths:
        try:
            if scope := _select_below(roots, source):
                index.update(scope)
        except InputError as error:
            source_errors[source] = str(error)
            if str(error) != previous_errors.get(source):
                logger.warning("Cannot update a source; serving its last state. %s", error)


def _select_below(paths: set[str], source: str) -> list[str]:
    prefixes = get_path_prefixes([source])
    return [path for path in paths if is_below(path, prefixes)]


def _watch_sources(
    index: Index, watch: bool, stop_event: threading.Event
) -> Generator[set[str] | None]:
    """Yield the changed paths after each poll interval or burst of events.

    The first item is None, for any change made before the watch began. The generator ends if a
    source is added or removed, or a source directory is replaced, since the watch is then stale.
    Sources that are files are polled, because an editor's rename would end a watch on them.
    """
    sources = index.reader.source_paths
    index_prefixes = get_path_prefixes([os.path.realpath(index.reader.directory)])
    statuses = {path: _get_status(path) for path in sources if watch}
    directories = [path for path in statuses if os.path.isdir(path)]
    needs_walk = bool(statuses)
    for paths in _watch_directories(directories, stop_event):
        previous, statuses = statuses, {path: _get_status(path) for path in statuses}
        changed_sources = {path for path in statuses if statuses[path] != previous[path]}
        if index.reader.source_paths != sources or any(map(os.path.isdir, changed_sources)):
            return
        paths = {path for path in paths if not is_below(path, index_prefixes)}
        yield None if needs_walk else paths | changed_sources
        needs_walk = False


def _watch_directories(directories: list[str], stop_event: threading.Event) -> Iterator[set[str]]:
    if not directories:
        while not stop_event.wait(_POLL_INTERVAL_MS / 1000):
            yield set()
        return
    for changes in watchfiles.watch(
        *directories,
        watch_filter=None,  # The index applies its own ignore rules.
        debounce=_DEBOUNCE_MS,
        step=_QUIET_MS,
        rust_timeout=_POLL_INTERVAL_MS,
        yield_on_timeout=True,
        stop_event=stop_event,
        ignore_permission_denied=True,
    ):
        yield {path for _, path in changes}


def _get_status(path: str) -> tuple[int, ...]:
    """Return a value that changes when a file is modified, or when a directory is replaced."""
    try:
        status = os.stat(path)
    except OSError:
        return ()
    if stat.S_ISDIR(status.st_mode):
        return (status.st_ino,)
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
