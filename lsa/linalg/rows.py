"""Row partitions of a CSR matrix: shards that may be remote, and zero-copy views for kernels."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from lsa.shards.base import Shards

_MIN_NNZ_PER_JOB = 25_000
_ROW_COST_IN_NNZ = 8


@dataclass(frozen=True)
class RowShards:
    """CSR blocks that stack vertically to a matrix of `shape`. Put frequent columns first."""

    shards: Shards[Any]
    shape: tuple[int, int]
    dtype: Any


class CsrView(NamedTuple):
    """Consecutive CSR rows, as a kernel's first three arguments. `indptr` need not start at 0."""

    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @classmethod
    def from_matrix(cls, matrix: Any, rows: slice | None = None) -> CsrView:
        indptr = matrix.indptr if rows is None else matrix.indptr[rows.start : rows.stop + 1]
        return cls(*map(np.ascontiguousarray, (indptr, matrix.indices, matrix.data)))


def partition_rows(matrix: Any, jobs: int) -> list[slice]:
    """Split the rows of a CSR matrix into at most `jobs` ranges of about equal cost."""
    n_rows, count = matrix.shape[0], max(1, min(jobs, matrix.nnz // _MIN_NNZ_PER_JOB))
    cumulative_cost = matrix.indptr + _ROW_COST_IN_NNZ * np.arange(n_rows + 1)
    boundaries = np.searchsorted(cumulative_cost, cumulative_cost[-1] * np.arange(1, count) / count)
    return [slice(start, stop) for start, stop in pairwise([0, *boundaries.tolist(), n_rows])]
