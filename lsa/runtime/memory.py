"""Memory budgets, and control of when glibc's allocator returns freed memory to the system."""

import ctypes
import os
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

lazy import psutil

from lsa.errors import InputError

_DEFAULT_BUDGET_FRACTION = 0.6
_SIZE_PATTERN = re.compile(r"(\d+\.?\d*|\.\d+)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)
# For cgroup v2 and v1: the mount point, the limit file, and the memory.stat key of unevictable use.
_CGROUP_FILES = (
    ("/sys/fs/cgroup", "memory.max", "anon"),
    ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
)
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # mallopt(3) parameters.
_MIN_MMAP_THRESHOLD, _MAX_MMAP_THRESHOLD = 1 << 17, 1 << 25  # The range of glibc's dynamic value.


def resolve_memory_budget(memory: int | str | None = None) -> int:
    """Return `memory` in bytes: "1GB" is 10⁹, "512MiB" is 2²⁹, None is 60% of available memory."""
    if memory is None:
        return int(_DEFAULT_BUDGET_FRACTION * _measure_available_memory())
    match = _SIZE_PATTERN.fullmatch(str(memory).strip())
    if match is None:
        raise InputError(f'"{memory}" is not an amount of memory; write it like 700MB or 2GB.')
    amount, prefix, is_binary = match.groups()
    exponent = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    return int(float(amount) * (1024 if is_binary else 1000) ** exponent)


def fit_job_count(
    budget_bytes: int, max_jobs: int, estimate_bytes: Callable[[int], int], margin_bytes: int = 0
) -> int:
    """Return the largest job count up to `max_jobs` whose `estimate_bytes(jobs)` is in budget.

    If one job does not fit, raise InputError suggesting its estimate plus `margin_bytes`.
    """
    for jobs in range(max_jobs, 0, -1):
        if estimate_bytes(jobs) <= budget_bytes:
            return jobs
    raise InputError(
        f"A memory budget of {format_size(budget_bytes)} is too small for this job; "
        f"it needs `memory={format_size(estimate_bytes(1) + margin_bytes)}` or more."
    )


def format_size(byte_count: float) -> str:
    """Format bytes as whole megabytes, rounded up, in a form `resolve_memory_budget` parses."""
    return f"{-int(-byte_count // 10**6)}MB"


def release_freed_memory() -> None:
    """Return the allocator's free pages, which accumulate in per-thread arenas, to the system."""
    _call_libc("malloc_trim", 0)


def use_single_arena() -> None:
    """Make new threads share glibc's main arena, the only one that `malloc_trim` fully shrinks."""
    _call_libc("mallopt", _M_ARENA_MAX, 1)


def set_memory_reuse(enabled: bool) -> None:
    """Suspend or restore the MALLOC_TRIM_THRESHOLD_ setting that Dask gives its workers.

    Under that setting every temporary array gets new pages, and page faults take a quarter of a
    build's time.
    """
    if (configured := os.environ.get("MALLOC_TRIM_THRESHOLD_", "")).isdecimal():
        mmap_threshold = _MAX_MMAP_THRESHOLD if enabled else _MIN_MMAP_THRESHOLD
        _call_libc("mallopt", _M_MMAP_THRESHOLD, mmap_threshold)
        _call_libc("mallopt", _M_TRIM_THRESHOLD, 4 * mmap_threshold if enabled else int(configured))
        release_freed_memory()


def _call_libc(name: str, *arguments: int) -> None:
    """Call a glibc function; do nothing on a platform that lacks it."""
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)


def _measure_available_memory() -> int:
    return min([psutil.virtual_memory().available, *_read_cgroup_headroom()])


def _read_cgroup_headroom() -> Iterator[int]:
    """Yield the unused bytes under the limit of this process's cgroup and of each ancestor."""
    membership = Path("/proc/self/cgroup")
    lines = membership.read_text().splitlines() if membership.exists() else []
    groups = [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    levels = {level for group in (Path(), *groups) for level in (group, *group.parents)}
    for root, limit_file, usage_key in _CGROUP_FILES:
        for directory in (Path(root, level) for level in levels):
            try:
                limit = int((directory / limit_file).read_text())
                usage = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
            except OSError, ValueError:  # The controller is absent, or the limit is "max".
                continue
            yield limit - int(usage.get(usage_key, 0))
