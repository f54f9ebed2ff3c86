"""Sparse-times-dense multiplication, and centring that keeps a matrix sparse."""

from typing import Any

import numpy as np
from scipy import sparse

from lsa.errors import InputError
from lsa.linalg.aligned_arrays import PANEL_WIDTH, extract_panel
from lsa.linalg.rows import CsrView, partition_rows
from lsa.runtime.threads import map_in_threads, resolve_job_count
lazy from lsa.linalg.csr_kernels import compute_product

MIN_COMPILED_NNZ = 50_000  # Below this, scipy finishes before a kernel has loaded.
_TASKS_PER_JOB = 4  # Page faults in the output make the cost of a row range hard to predict.


def multiply_by_dense(matrix: Any, dense: np.ndarray, *, jobs: int | None = None) -> np.ndarray:
    """Return `matrix @ dense` as an array. A C-ordered `dense` is not copied."""
    if matrix.shape[1] != len(dense):
        raise InputError(f"Cannot multiply {matrix.shape[1]} columns by {len(dense)} rows.")
    dtype, k = np.result_type(matrix.dtype, dense.dtype, np.float32), dense.shape[1]
    dense = dense.astype(dtype, copy=False)
    if not sparse.issparse(matrix) or matrix.nnz < MIN_COMPILED_NNZ:
        return np.asarray(matrix @ dense)
    matrix = matrix.tocsr()
    if matrix.dtype not in (np.float32, np.float64):
        matrix = matrix.astype(dtype)
    dense = extract_panel(dense, 0) if k < PANEL_WIDTH else np.ascontiguousarray(dense)
    out = np.empty((matrix.shape[0], dense.shape[1]), dtype)

    def multiply_rows(rows: slice) -> None:
        compute_product(*CsrView.from_matrix(matrix, rows), dense, out[rows])

    jobs = resolve_job_count(jobs)
    list(map_in_threads(multiply_rows, partition_rows(matrix, _TASKS_PER_JOB * jobs), jobs))
    return np.ascontiguousarray(out[:, :k])


def center_dense_columns(matrix: Any, center: np.ndarray) -> tuple[Any, np.ndarray]:
    """Subtract `center` from the columns of a sparse matrix that are more than half full.

    Return a float64 CSR copy, and `center` with those columns set to zero. Only such a column can
    have a mean that is large relative to its spread, so the remaining centre can be subtracted
    after a product without cancellation error. The number of entries at most doubles.
    """
    matrix = sparse.csr_array(matrix).astype(np.float64)
    n_rows, n_columns = matrix.shape
    is_dense = np.bincount(matrix.indices, minlength=n_columns) > n_rows / 2
    if is_dense.any():
        ones = sparse.csr_array(np.ones((n_rows, 1)))
        matrix = matrix - ones @ sparse.csr_array((center * is_dense)[None])
    return matrix, center * ~is_dense
