"""Force-directed 2D layout of a k-NN graph, with the heavy-tailed kernels of LargeVis and UMAP.

Neighbors attract and random pairs repel (negative sampling). Members of a cluster also attract
weakly; otherwise mail threads and near-duplicates would form disconnected components.
"""

import numpy as np

from lsa.explore.sample import build_indicator_matrix, count_group_sizes, normalize_rows

_ITERATIONS = 400
_POSITIVE_SAMPLES, _NEGATIVE_SAMPLES = 2, 8  # Per document and iteration.
_CROSS_CLUSTER_WEIGHT = 0.3
_CLUSTER_ATTRACTION = 0.25
_GRAVITY = 0.002


def compute_layout(vectors: np.ndarray, neighbors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return deterministic positions in the unit square, shape (n_documents, 2).

    Args:
        neighbors: Each row's nearest rows, best first, padded with -1.
        labels: Each row's cluster, or -1.
    """
    n, rng = len(vectors), np.random.default_rng(0)
    labels, rows = labels + 1, np.arange(n)
    # In a small corpus only the first few neighbors are related.
    neighbors = neighbors[:, : max(1, n // 6)]
    neighbors = np.where(neighbors < 0, rows[:, None], neighbors)
    same_cluster = labels[neighbors] == labels[:, None]
    edge_weights = np.where(same_cluster, 1, _CROSS_CLUSTER_WEIGHT).astype(np.float32)
    # A small corpus needs more space for each title, and less between its clusters.
    edge_weights *= (n + 20) / (n + 100)
    gravity = _GRAVITY + 1 / (n + 30)
    sizes = count_group_sizes(labels, labels.max() + 1)
    members, cluster_starts = np.argsort(labels, kind="stable"), (sizes.cumsum() - sizes)[labels]
    # Positions are complex numbers, so that one array operation updates both coordinates.
    points = _initialize_positions(vectors, labels, rng)
    for learning_rate in np.linspace(1, 0, _ITERATIONS, endpoint=False, dtype=np.float32):
        force = -gravity * points
        for _ in range(_POSITIVE_SAMPLES):
            edges = rows, (neighbors.shape[1] * rng.random(n) ** 1.5).astype(int)
            force += edge_weights[edges] * _compute_attraction(points[neighbors[edges]] - points)
        peers = members[cluster_starts + (rng.random(n) * sizes[labels]).astype(int)]
        force += _CLUSTER_ATTRACTION * _compute_attraction(points[peers] - points)
        shuffled = np.tile(points[rng.permutation(n)], 2)
        for shift in rng.integers(n, size=_NEGATIVE_SAMPLES):
            force += _compute_repulsion(points - shuffled[shift : shift + n])
        points += learning_rate * force
    return _fit_to_unit_square(np.column_stack([points.real, points.imag]))


def _initialize_positions(
    vectors: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Return each document's cluster centroid on two principal components, plus Gaussian noise."""
    centroids = normalize_rows(build_indicator_matrix(labels, labels.max() + 1).T @ vectors)
    left = np.linalg.svd(centroids - centroids.mean(axis=0), full_matrices=False)[0]
    projected = np.pad(left, [(0, 0), (0, 2)])[:, :2] * np.sqrt(len(centroids))
    positions = 4 * projected[labels] + rng.normal(scale=0.3, size=(len(labels), 2))
    return (positions @ [1, 1j]).astype(np.complex64)


def _compute_attraction(displacements: np.ndarray) -> np.ndarray:
    return displacements * (0.5 / (1 + displacements.real**2 + displacements.imag**2))


def _compute_repulsion(displacements: np.ndarray) -> np.ndarray:
    squares = displacements.real**2 + displacements.imag**2
    return displacements * (0.5 / ((0.05 + squares) * (1 + squares)))


def _fit_to_unit_square(points: np.ndarray) -> np.ndarray:
    """Rotate the principal axis to horizontal, and scale uniformly to [0, 1]."""
    points = points - points.mean(axis=0)
    points = points @ np.linalg.eigh(points.T @ points)[1][:, ::-1]
    points -= points.min(axis=0)
    return points / max(float(points.max()), 1e-9)
