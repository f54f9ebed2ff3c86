"""Fit the latent model of a corpus by truncated SVD."""

from typing import Any

import numpy as np
from scipy import sparse

from lsa.index import defaults
from lsa.index.settings import Settings
from lsa.indexing.vectors import LatentModel
from lsa.linalg.decompose import decompose
from lsa.linalg.rows import RowShards
from lsa.runtime.memory import release_freed_memory
from lsa.shards.local import LocalShards

# Memory for one non-zero when the shards are stacked and the solver makes its own copy.
_BYTES_PER_STACKED_NONZERO = 32


def fit_svd(
    rows: RowShards, nonzero_count: int, settings: Settings, jobs: int, memory_bytes: int
) -> LatentModel:
    """Return the truncated SVD of `rows`, computed within `memory_bytes`."""
    row_count, term_count = rows.shape
    if not term_count:
        empty = np.zeros(0, np.float32)
        return LatentModel(np.zeros((0, 0), np.float32), empty, empty, 0.0)
    matrix: Any = rows
    stacked_bytes = _BYTES_PER_STACKED_NONZERO * nonzero_count
    # With the whole matrix in memory, the solver can iterate on its shorter dimension.
    prefers_stacked = row_count < term_count or len(rows.shards) < 4 * jobs
    is_local = isinstance(rows.shards, LocalShards)
    if is_local and prefers_stacked and stacked_bytes < memory_bytes // 3:
        matrix = sparse.vstack(list(rows.shards), format="csr")
        memory_bytes -= stacked_bytes // 4
    release_freed_memory()
    result = decompose(
        matrix,
        settings.n_components or defaults.choose_component_count(row_count),
        solver=settings.solver,
        jobs=jobs,
        memory=memory_bytes,
        quiet=settings.n_components is None,
    )
    singular_values = result.singular_values.astype(np.float32)
    energy = np.sum(singular_values.astype(np.float64) ** 2)
    return LatentModel(
        np.ascontiguousarray(result.components.T, np.float32),
        np.zeros_like(singular_values),
        singular_values,
        min(1.0, float(energy / result.squared_norm)),
    )
