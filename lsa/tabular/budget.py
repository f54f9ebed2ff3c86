"""Divide a memory budget among threads, the reducer and cached batches. Does not import polars."""

from functools import cached_property
from typing import NamedTuple

from lsa.runtime.memory import fit_job_count, resolve_memory_budget
from lsa.runtime.threads import resolve_job_count

# Measured private memory, with a margin.
_BASE_BYTES = 400_000_000  # Libraries, one batch per pipeline stage, fitting chunks and a plot.
_BYTES_PER_EXTRA_JOB = 220_000_000
_BYTES_PER_COLUMN = 8_000
_BYTES_PER_CELL = 200
# A smaller job gains nothing from threads, and runs regardless of the available memory.
_SMALL_JOB_BYTES = 30_000_000


class ResourceAllocation(NamedTuple):
    jobs: int
    cache_bytes: int


class TableBudget:
    """The limits `memory` and `jobs`, for a table that occupies `resident_bytes` while open."""

    def __init__(self, memory: str | int | None, jobs: int | None, resident_bytes: int = 0) -> None:
        self._explicit_bytes = None if memory is None else resolve_memory_budget(memory)
        self._resident_bytes = resident_bytes
        self.jobs, self.max_jobs = jobs, resolve_job_count(jobs)

    @cached_property
    def total_bytes(self) -> int:
        return resolve_memory_budget() if self._explicit_bytes is None else self._explicit_bytes

    @property
    def polars_thread_count(self) -> int:
        """The size of polars' pool, each of whose threads buffers part of a Parquet file."""
        extra_jobs = max(self.total_bytes - _BASE_BYTES, 0) // _BYTES_PER_EXTRA_JOB
        return min(self.max_jobs, 2 + extra_jobs)

    def allocate_resources(
        self, row_count: int, column_count: int, reducer_bytes: int = 0, margin_bytes: int = 0
    ) -> ResourceAllocation:
        """Assign the memory that the reducer leaves to threads, and the rest to the cache.

        If one thread does not fit, the InputError suggests a budget that includes `margin_bytes`.
        """
        job_bytes = self._resident_bytes + _BYTES_PER_COLUMN * column_count + reducer_bytes
        is_small = job_bytes + _BYTES_PER_CELL * row_count * column_count <= _SMALL_JOB_BYTES
        if self._explicit_bytes is None and is_small:
            return ResourceAllocation(1, _SMALL_JOB_BYTES - job_bytes)

        def estimate_bytes(jobs: int) -> int:
            return _BASE_BYTES + job_bytes + (jobs - 1) * _BYTES_PER_EXTRA_JOB

        jobs = fit_job_count(self.total_bytes, self.max_jobs, estimate_bytes, margin_bytes)
        return ResourceAllocation(jobs, self.total_bytes - estimate_bytes(jobs))
