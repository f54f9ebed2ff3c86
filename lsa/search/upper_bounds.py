"""Upper bounds on document similarities, for pruning the all-pairs search.

A score is a dense inner product (latent vector and frequent terms) plus a sparse one (rare terms).
By Cauchy–Schwarz, the dense part is at most the inner product on the leading principal components
plus the product of the residual norms. A sketch is those coordinates and that norm, so one narrow
matrix product bounds a tile of scores.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lsa.search.inner_product_bounds import compute_residual_norms, compute_sketches

# The fraction of rows above which a term is cheaper as a dense column.
_MIN_DENSE_FREQUENCY = 0.07
_MAX_DENSE_TERMS = 256
_SAMPLE_ROWS, _SAMPLE_QUERIES = 8192, 96
# The cost of scoring a candidate pair, in sketch columns: fixed, and per dense column. It is
# doubled, because either row can admit the pair.
_CANDIDATE_COST, _CANDIDATE_COLUMN_COST = 2500, 12
_BLOCK_ROWS = 8192
_WIDTHS = (15, 31, 47, 63, 79, 95, 127, 159, 191, 255, 383)


@dataclass(frozen=True)
class DenseSparsePartition:
    """Rows whose scores are `dense @ dense.T + sparse_rows @ sparse_rows.T`."""

    dense: np.ndarray
    sparse_rows: sparse.csr_array


def partition_rows(
    vectors: np.ndarray, rows: sparse.csr_array, latent_weight: float
) -> DenseSparsePartition:
    """Move frequent terms to the dense part, and drop the terms that occur in one row only."""
    n, k = vectors.shape
    frequencies = np.bincount(rows.indices, minlength=rows.shape[1])
    frequent = np.argsort(-frequencies, kind="stable")[:_MAX_DENSE_TERMS]
    frequent = frequent[frequencies[frequent] > _MIN_DENSE_FREQUENCY * n]
    frequencies[frequent] = 0
    latent_scale, keyword_scale = np.sqrt([latent_weight, 1 - latent_weight], dtype=np.float32)
    # The vectorized inner product is fastest on a multiple of 32 columns.
    dense = np.zeros((n, -(-(k + len(frequent)) // 32) * 32), np.float32)
    np.multiply(vectors, latent_scale, out=dense[:, :k])
    dense[:, k : k + len(frequent)] = (rows[:, frequent] * keyword_scale).toarray()
    return DenseSparsePartition(
        dense, (rows[:, np.flatnonzero(frequencies > 1)] * keyword_scale).astype(np.float32)
    )


def build_sketches(partition: DenseSparsePartition, top: int) -> np.ndarray:
    """Return narrow rows whose inner products are upper bounds on those of `partition.dense`."""
    dense = partition.dense
    sample = np.random.default_rng(0).permutation(len(dense))[:_SAMPLE_ROWS]
    rows = dense[sample]
    components = np.linalg.eigh((rows.T @ rows).astype(np.float64))[1][:, ::-1].astype(np.float32)
    components = components[:, : _choose_sketch_width(partition, sample, components, top)]
    blocks = (dense[start : start + _BLOCK_ROWS] for start in range(0, len(dense), _BLOCK_ROWS))
    return np.concatenate(
        [compute_sketches(b @ components, np.einsum("ij,ij->i", b, b)) for b in blocks]
    )


def _choose_sketch_width(
    partition: DenseSparsePartition, sample: np.ndarray, components: np.ndarray, top: int
) -> int:
    """Return the number of components with the lowest estimated search cost on `sample`."""
    dense, queries = partition.dense, sample[:_SAMPLE_QUERIES]
    thresholds, sparse_scores = [], []
    for batch in np.array_split(queries, -(-len(queries) // 16)):
        batch_scores = (partition.sparse_rows @ partition.sparse_rows[batch].T).T.toarray()
        scores = batch_scores + dense[batch] @ dense.T
        rank = max(len(dense) - top - 1, 0)
        thresholds.append(np.partition(scores, rank)[:, rank])
        sparse_scores.append(batch_scores[:, sample])
    score_gaps = np.concatenate(thresholds)[:, None] - np.concatenate(sparse_scores)
    # Update the bounds incrementally, until the width alone exceeds the lowest cost.
    rotated, query_rows = dense[sample] @ components, slice(len(queries))
    squared_residuals = np.square(rotated).sum(axis=1)
    best_width, min_cost, previous_width = 0, np.inf, 0
    for width in [*(width for width in _WIDTHS if width < len(components)), len(components)]:
        if width >= min_cost:
            break
        added, previous_width = rotated[:, previous_width:width], width
        score_gaps -= added[query_rows] @ added.T
        squared_residuals -= np.einsum("ij,ij->i", added, added)
        residual_norms = compute_residual_norms(squared_residuals)
        is_candidate = np.outer(residual_norms[query_rows], residual_norms) >= score_gaps
        candidate_cost = _CANDIDATE_COST + _CANDIDATE_COLUMN_COST * len(components)
        cost = width + np.count_nonzero(is_candidate) / is_candidate.size * candidate_cost
        best_width, min_cost = (width, cost) if cost < min_cost else (best_width, min_cost)
    return best_width


def order_by_similarity(sketches: np.ndarray, leaf_size: int = 256) -> np.ndarray:
    """Return the leaf order of a PCA tree (median splits), in which similar rows are adjacent."""
    pending, leaves = [np.arange(len(sketches))], []
    while pending:
        indices = pending.pop()
        if len(indices) <= leaf_size:
            leaves.append(indices)
            continue
        points = sketches[indices]
        sample = points[:: max(1, len(indices) // 512)]
        centred = sample - sample.mean(axis=0)
        direction = centred[0]
        for _ in range(8):
            direction = (centred @ direction) @ centred
            direction /= max(np.linalg.norm(direction), 1e-20)
        half = len(indices) // 2
        pending += np.split(indices[np.argpartition(points @ direction, half)], [half])
    return np.concatenate(leaves)
