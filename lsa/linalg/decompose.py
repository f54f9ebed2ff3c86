"""The truncated singular value decomposition of any matrix."""

import logging
from typing import Any

import numpy as np
from scipy import sparse

from lsa.errors import InputError
from lsa.linalg import SOLVERS
from lsa.linalg.lanczos import create_random_generator
from lsa.linalg.rank_selection import RankSetting, check_components
from lsa.linalg.rows import RowShards
from lsa.linalg.solver_selection import Decomposition, SvdDispatcher
from lsa.linalg.workspace import estimate_min_bytes
from lsa.progress import track_stage
from lsa.runtime.threads import open_fork_join_pool, resolve_job_count
from lsa.validation import check_choice

log = logging.getLogger(__name__)

_MIN_PARALLEL_WORK = 10_000_000


def minimum_memory(n_columns: int, k: int, jobs: int | None = None) -> int:
    """Return the bytes that `decompose` needs for k components of any float32 `RowShards`."""
    return estimate_min_bytes(n_columns, k, np.float64, resolve_job_count(jobs))


def decompose(
    matrix: Any,
    n_components: RankSetting,
    *,
    solver: str = "lanczos",
    tol: float = 1e-4,
    random_state: Any = 0,
    jobs: int | None = None,
    memory: int | None = None,
    quiet: bool = False,
    center: np.ndarray | None = None,
    scale: np.ndarray | None = None,
) -> Decomposition:
    """Return the leading singular values and right vectors of `(matrix - center) / scale`.

    The matrix is dense, sparse or `RowShards`, and sparse input is never made dense. With
    "lanczos", every value is within `tol` of the exact one, relative. `memory` bounds the bytes
    allocated, the result included. Components with a zero singular value are dropped, with a
    notice unless `quiet`.
    """
    requested = check_components(n_components)
    check_choice("solver", solver, SOLVERS)
    if not (isinstance(tol, float | np.floating) and 0 < tol < 1):
        raise InputError(f"`tol` cannot be {tol!r}; give a number between 0 and 1, such as 1e-4.")
    matrix, jobs = _check_matrix(matrix), resolve_job_count(jobs)
    center, scale = (
        _check_column_vector(center, matrix, "center"),
        _check_column_vector(scale, matrix, "scale"),
    )
    jobs = jobs if _is_worth_threading(matrix, requested) else 1
    with track_stage("Factorising") as advance, open_fork_join_pool(jobs) as pool:
        rng = create_random_generator(random_state)
        dispatcher = SvdDispatcher(
            requested, solver == "randomized", float(tol), rng, pool, memory, advance
        )
        result = dispatcher.compute_svd(matrix, center, scale)
    count = len(result.singular_values)
    if not quiet and (count == 0 or (isinstance(requested, int) and count < requested)):
        log.warning("Kept k = %d, not %s: that is the rank of the data.", count, requested)
    return result


def _check_matrix(matrix: Any) -> Any:
    if isinstance(matrix, RowShards):
        return matrix
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise InputError(
            f"Cannot decompose {matrix.dtype} of shape {matrix.shape}; give a 2-D numeric array."
        )
    return matrix if matrix.dtype in (np.float32, np.float64) else matrix.astype(np.float64)


def _check_column_vector(vector: Any, matrix: Any, name: str) -> np.ndarray | None:
    if vector is None:
        return None
    if isinstance(matrix, RowShards):
        raise InputError(f"RowShards does not support `{name}`; pass one sparse matrix.")
    vector = np.asarray(vector, np.float64)
    is_valid = np.isfinite(vector).all() and (name == "center" or vector.all())
    if vector.shape != (matrix.shape[1],) or not is_valid:
        raise InputError(f"`{name}` must have one finite value per column; a scale cannot be 0.")
    return vector


def _is_worth_threading(matrix: Any, requested: RankSetting) -> bool:
    """Return whether the work is large enough to repay the cost of dispatching to threads."""
    if isinstance(matrix, RowShards):
        return True
    entry_count = (
        matrix.nnz if sparse.issparse(matrix) else matrix.size // 16
    )  # BLAS is 16x faster.
    return bool(
        entry_count * (30 + (requested if isinstance(requested, int) else 200))
        >= _MIN_PARALLEL_WORK
    )
