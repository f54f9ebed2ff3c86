"""The two ways to fit groups: by varimax, for coherence, and by k-means, for coverage.

Both refine their initial labels with a multinomial mixture, and return the classifier together
with the label of each row of the sample.
"""

import numpy as np

from lsa.explore.classifier import GroupClassifier, LinearModel, build_classifier
from lsa.explore.cluster_descriptions import compute_group_coherences
from lsa.explore.kmeans import find_nearest_centroids, fit_kmeans, select_cluster_count
from lsa.explore.multinomial_mixture import MixtureFit, MultinomialMixture
from lsa.explore.sample import count_group_sizes, normalize_rows
from lsa.explore.training_sample import Projection, TrainingSample, build_taper
from lsa.linalg.varimax import compute_varimax_rotation

# Cliques, such as one author's messages, occupy components, so more are rotated than are kept.
_COMPONENTS_PER_GROUP = 3
_MIN_DOCUMENTS_PER_COMPONENT = 100
_ROTATION_SAMPLE_SIZE = 4_000
# Broad topics lie in the leading components; later ones add mostly noise.
_COMPONENTS_PER_CLUSTER, _MIN_COMPONENTS = 3, 60
_INITIAL_ITERATIONS, _FINAL_ITERATIONS = 3, 5
# The cost of EM is linear in the cluster count, and small clusters gain little from it.
_MAX_REFINED_CLUSTERS = 64


def fit_by_varimax(sample: TrainingSample, n_groups: int) -> tuple[GroupClassifier, np.ndarray]:
    n_components = _count_rotated_components(len(sample), n_groups)
    projection, vectors = sample.fit_projection(np.ones(n_components, np.float32))
    n_groups, mixture = min(n_groups, vectors.shape[1]), MultinomialMixture(sample)
    model, fit = _initialize_by_varimax(sample, mixture, projection, vectors, n_groups)
    fit = mixture.fit(fit, n_groups, _INITIAL_ITERATIONS)
    return build_classifier(sample, model, fit, mixture.columns)


def fit_by_kmeans(
    sample: TrainingSample, n_clusters: int | None
) -> tuple[GroupClassifier, np.ndarray]:
    """Fit `n_clusters` groups or, if that is None, a number selected by modularity."""
    n_components = max(_MIN_COMPONENTS, _COMPONENTS_PER_CLUSTER * (n_clusters or 0))
    projection, vectors = sample.fit_projection(
        build_taper(0.6 * n_components, 1.25 * n_components)
    )
    # Subtracting the whole mean would give a corpus of identical documents zero vectors.
    center, non_zero = 0.9 * vectors.mean(axis=0), vectors.any(axis=1)
    points, keys = normalize_rows(vectors[non_zero] - center), sample.keys[non_zero]
    centroids = fit_kmeans(points, keys, n_clusters or select_cluster_count(points, keys))
    labels, n_groups = np.full(len(sample), -1), len(centroids)
    labels[non_zero] = find_nearest_centroids(points, centroids)
    model = LinearModel(projection, centroids.T, -centroids @ center)
    mixture, fit = MultinomialMixture(sample), MixtureFit(labels, None)
    if 1 < n_groups <= _MAX_REFINED_CLUSTERS:
        # Neither initialization is best on every corpus, so both get a few iterations.
        trials = [(model, fit)]
        if n_groups <= vectors.shape[1]:
            trials.append(_initialize_by_varimax(sample, mixture, projection, vectors, n_groups))
        model, fit = max(
            ((model, mixture.fit(fit, n_groups, _INITIAL_ITERATIONS)) for model, fit in trials),
            key=lambda trial: (
                np.count_nonzero(count_group_sizes(trial[1].labels, n_groups)),
                mixture.compute_information(trial[1].labels, n_groups).sum(),
            ),
        )
        fit = mixture.fit(fit, n_groups, _FINAL_ITERATIONS)
    return build_classifier(sample, model, fit, mixture.columns)


def _initialize_by_varimax(
    sample: TrainingSample,
    mixture: MultinomialMixture,
    projection: Projection,
    vectors: np.ndarray,
    n_groups: int,
) -> tuple[LinearModel, MixtureFit]:
    """Label each row of `vectors` by the largest of the best `n_groups` rotated components."""
    n_rotated = min(_count_rotated_components(len(sample), n_groups), vectors.shape[1])
    # Whiten the components, then apply Kaiser normalization to the documents.
    scales = 1 / np.linalg.norm(vectors[:, :n_rotated], axis=0)
    points = normalize_rows(vectors[:, :n_rotated] * scales)
    rotation = compute_varimax_rotation(points[:_ROTATION_SAMPLE_SIZE], 200, 1e-5)
    if n_rotated > n_groups:
        labels = (points @ rotation).argmax(axis=1)
        scores = mixture.compute_information(labels, n_rotated)
        scores *= compute_group_coherences(sample, labels, n_rotated)
        rotation = rotation[:, np.argsort(-scores, kind="stable")[:n_groups]]
    coefficients = np.zeros((vectors.shape[1], n_groups), np.float32)
    coefficients[:n_rotated] = rotation * (scales / scales.mean())[:, None]
    labels = np.where(vectors.any(axis=1), (vectors @ coefficients).argmax(axis=1), -1)
    return LinearModel(projection, coefficients, np.zeros(n_groups)), MixtureFit(labels, None)


def _count_rotated_components(n_documents: int, n_groups: int) -> int:
    # Rounded down to a multiple of 5, so that a few more documents rarely change the count.
    supported_count = n_documents // (5 * _MIN_DOCUMENTS_PER_COMPONENT) * 5
    return max(n_groups, min(_COMPONENTS_PER_GROUP * n_groups, supported_count))
