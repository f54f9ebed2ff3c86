"""Spherical k-means with deterministic annealing, and selection of k by modularity.

`points` are unit vectors in random order, so a prefix is a sample. `keys` are their uint64 hashes.
"""

import numpy as np

from lsa.explore.deduplication.shingles import hash_to_exponential
from lsa.explore.sample import build_indicator_matrix, normalize_rows

_SEEDING_SAMPLE_SIZE = 4_000
# Deterministic annealing avoids poor local optima without restarts, whose winner could change.
_INVERSE_TEMPERATURES = np.geomspace(6, 25, 40, dtype=np.float32)
_MAX_ANNEALED_CLUSTERS = 64
_MAX_ITERATIONS = 20
_TOLERANCE = 0.003  # Converged when at most this fraction of the points changes cluster.
_BLOCK_CELLS = 1 << 22
# Widely spaced, so that a few more documents rarely change the selection.
_CANDIDATE_COUNTS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 20, 30)
_MODULARITY_SAMPLE_SIZE = 2_000
# Modularity has a noisy plateau. The penalty per unit of log k selects its start, and a soft argmax
# at this temperature averages the noise.
_COUNT_PENALTY, _COUNT_TEMPERATURE = 0.03, 0.008


def fit_kmeans(points: np.ndarray, keys: np.ndarray, n_clusters: int) -> np.ndarray:
    """Return `n_clusters` centroids, or fewer if there are too few distinct points."""
    subset = points[: max(_SEEDING_SAMPLE_SIZE, 3 * n_clusters)]
    seeds = _seed_centroids(subset, keys[: len(subset)], n_clusters)
    if len(seeds) <= _MAX_ANNEALED_CLUSTERS:
        annealed = _anneal_centroids(subset, seeds)
        # Centroids merge if there are many more of them than natural clusters.
        if len(np.unique(find_nearest_centroids(subset, annealed))) == len(seeds):
            seeds = annealed
    return _run_lloyd(points, seeds)


def find_nearest_centroids(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    step = max(1, _BLOCK_CELLS // len(centroids))
    blocks = (points[start : start + step] for start in range(0, len(points), step))
    return np.concatenate([(block @ centroids.T).argmax(axis=1) for block in blocks])


def select_cluster_count(points: np.ndarray, keys: np.ndarray) -> int:
    """Return the count that maximizes the penalized Newman modularity of the k-NN graph."""
    points = points[:_MODULARITY_SAMPLE_SIZE]
    n_points = len(points)
    if n_points < 3:
        return n_points
    cosines = points @ points.T
    np.fill_diagonal(cosines, -np.inf)
    n_neighbors = int(np.clip(n_points // 8, 1, 10))
    sources = np.repeat(np.arange(n_points), n_neighbors)
    targets = np.argpartition(cosines, -n_neighbors, axis=1)[:, -n_neighbors:].ravel()
    weights = cosines[sources, targets].clip(0) + 1e-6
    weights /= weights.sum()

    def compute_modularity(count: int) -> float:
        labels = find_nearest_centroids(points, fit_kmeans(points, keys, count))
        left, right = labels[sources], labels[targets]
        degrees = np.bincount(left, weights, count) + np.bincount(right, weights, count)
        return weights[left == right].sum() - np.square(degrees / 2).sum()

    counts = [count for count in _CANDIDATE_COUNTS if count <= (n_points + 1) // 2]
    log_counts = np.log(counts)
    scores = np.array(list(map(compute_modularity, counts))) - _COUNT_PENALTY * log_counts
    mean = np.average(log_counts, weights=np.exp((scores - scores.max()) / _COUNT_TEMPERATURE))
    return counts[np.abs(log_counts - mean).argmin()]


def _seed_centroids(points: np.ndarray, keys: np.ndarray, n_clusters: int) -> np.ndarray:
    """Greedy k-means++, sampling by exponential race so that a new point rarely alters a draw."""
    selected, distances = [], np.full(len(points), 2, np.float32)
    for draw in range(n_clusters):
        eligible = np.flatnonzero(distances > 1e-5)
        if not len(eligible):
            break
        arrivals = hash_to_exponential(keys[eligible], draw) / distances[eligible]
        candidates = eligible[np.argpartition(arrivals, min(3, len(eligible) - 1))[:4]]
        candidate_distances = np.minimum(distances, 1 - points[candidates] @ points.T)
        best = candidate_distances.sum(axis=1).argmin()
        selected.append(candidates[best])
        distances = candidate_distances[best]
    return points[selected]


def _anneal_centroids(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Run one iteration of soft k-means at each of the falling temperatures."""
    for inverse_temperature in _INVERSE_TEMPERATURES:
        responsibilities = np.exp(inverse_temperature * centroids @ points.T)
        responsibilities /= responsibilities.sum(axis=0)
        centroids = normalize_rows(responsibilities @ points)
    return centroids


def _run_lloyd(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    labels = np.full(len(points), -1)
    for _ in range(_MAX_ITERATIONS):
        previous_labels, labels = labels, find_nearest_centroids(points, centroids)
        sums = build_indicator_matrix(labels, len(centroids)).T @ points
        centroids = np.where(sums.any(axis=1, keepdims=True), normalize_rows(sums), centroids)
        if np.mean(previous_labels != labels) <= _TOLERANCE:
            break
    return centroids
