"""Varimax rotation, spherical k-means and the force-directed layout."""

import numpy as np
import pytest
from scipy.stats import ortho_group
from sklearn.metrics import adjusted_rand_score, silhouette_score
from sklearn.neighbors import NearestNeighbors
from statsmodels.multivariate.factor_rotation import rotate_factors

from lsa.explore.force_layout import compute_layout
from lsa.explore.kmeans import find_nearest_centroids, fit_kmeans, select_cluster_count
from lsa.explore.sample import normalize_rows
from lsa.linalg.varimax import compute_varimax_rotation


def make_blobs(count, seed, size=40):
    expected_labels = np.arange(count * size) % count
    noise = np.random.default_rng(seed).normal(scale=0.12, size=(len(expected_labels), 20))
    return normalize_rows(np.eye(20)[expected_labels] + noise).astype(np.float32), expected_labels


@pytest.mark.parametrize("seed", range(3))
def test_varimax_agrees_with_statsmodels(seed):
    loadings = make_blobs(4, seed)[0][:, :4] @ ortho_group.rvs(4, random_state=seed)
    expected = rotate_factors(loadings, "varimax")[1]
    rotation = compute_varimax_rotation(loadings, max_iterations=500, tolerance=1e-12)
    assert np.abs(rotation.T @ expected).max(axis=1) == pytest.approx(1, abs=1e-4)
    assert ((loadings @ rotation).mean(axis=0) > 0).all()


@pytest.mark.parametrize("count", [2, 3, 5, 8, 12])
def test_kmeans_recovers_synthetic_clusters_and_their_count(count):
    points, expected_labels = make_blobs(count, seed=count)
    keys = np.arange(len(points), dtype=np.uint64)
    assert select_cluster_count(points, keys) == count
    assert (
        adjusted_rand_score(
            expected_labels, find_nearest_centroids(points, fit_kmeans(points, keys, count))
        )
        == 1
    )


def test_layout_separates_clusters_with_or_without_labels():
    points, expected_labels = make_blobs(6, seed=0)
    neighbors = NearestNeighbors(n_neighbors=12).fit(points).kneighbors(return_distance=False)
    positions = compute_layout(points, neighbors, expected_labels)
    assert silhouette_score(positions, expected_labels) > 0.6
    assert (positions.min(), positions.max()) == (0, 1)
    assert np.array_equal(positions, compute_layout(points, neighbors, expected_labels))
    unlabeled_positions = compute_layout(points, neighbors, np.zeros_like(expected_labels))
    assert silhouette_score(unlabeled_positions, expected_labels) > 0.3
