"""Divide a memory budget among the stages of a build, or refuse a budget that is too small."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lsa.corpus.byte_ranges import sample_unstreamed_file
from lsa.corpus.walk import SourceFile
from lsa.index import defaults
from lsa.index.settings import Settings
from lsa.indexing.ingestion import SHARD_BYTES
from lsa.linalg.workspace import estimate_min_bytes
from lsa.runtime.memory import fit_job_count, resolve_memory_budget
from lsa.runtime.threads import resolve_job_count

# Measured memory use in bytes.
_PROCESS_BYTES = 190_000_000  # The interpreter and its libraries.
_BYTES_PER_FILE = 1200
_BYTES_PER_SHARD_BYTE = 12  # While a shard of ordinary documents is counted.
_BYTES_PER_DOCUMENT_BYTE = 7  # While one large document is counted.
_BYTES_PER_WIDE_CHARACTER = 130  # Added for a large document in a script without spaces.

_WIDE_LEAD_BYTE = 0xE0  # Starts a UTF-8 character of three or more bytes.
_LARGE_FILE_BYTES, _SAMPLE_BYTES = 1 << 20, 1 << 14


@dataclass(frozen=True)
class MemoryBudget:
    """`resident_bytes` of shards may stay in memory, and each stage may use `working_bytes`."""

    jobs: int
    resident_bytes: int
    working_bytes: int


def allocate_budget(
    memory: int | str | None,
    jobs: int | None,
    steps: Sequence[object],
    settings: Settings,
    text_bytes: int | None,
) -> MemoryBudget:
    """Divide `memory`. A tight budget is met with fewer jobs and more spilling.

    `steps` has one item a file, and `text_bytes` estimates the corpus size if it is known.
    """
    fixed_bytes = _PROCESS_BYTES + _BYTES_PER_FILE * len(steps)
    large_files = (s for s in steps if isinstance(s, SourceFile) and s.size > _LARGE_FILE_BYTES)
    job_bytes = max(
        [_BYTES_PER_SHARD_BYTE * SHARD_BYTES]
        + [_estimate_counting_bytes(file, settings) for file in large_files]
    )
    k = settings.n_components if isinstance(settings.n_components, int) else defaults.MAX_COMPONENTS
    term_count = settings.max_features
    if text_bytes is not None:
        term_count = min(term_count, text_bytes)

    def estimate_stage_bytes(jobs: int) -> int:
        return max(
            jobs * job_bytes, estimate_min_bytes(term_count, min(k, term_count), np.float64, jobs)
        )

    total_bytes = resolve_memory_budget(memory)
    if memory is None:  # Only an explicit budget is refused.
        total_bytes = max(total_bytes, fixed_bytes + estimate_stage_bytes(1))
    jobs = fit_job_count(
        total_bytes, resolve_job_count(jobs), lambda n: fixed_bytes + estimate_stage_bytes(n)
    )
    available_bytes = total_bytes - fixed_bytes
    resident_bytes = max(0, available_bytes - 2 * estimate_stage_bytes(jobs)) // 2
    return MemoryBudget(jobs, resident_bytes, available_bytes - resident_bytes)


def _estimate_counting_bytes(file: SourceFile, settings: Settings) -> int:
    """Estimate the memory for counting a large file, from a sample of its middle."""
    if not (sample := sample_unstreamed_file(file, _SAMPLE_BYTES)):
        return 0
    wide_count = (
        0
        if settings.split
        else np.count_nonzero(np.frombuffer(sample, np.uint8) >= _WIDE_LEAD_BYTE)
    )
    wide_bytes = _BYTES_PER_WIDE_CHARACTER * wide_count / len(sample)
    return int(file.size * (_BYTES_PER_DOCUMENT_BYTE + wide_bytes))
