"""Document clustering: each document's cluster, the clusters' labels, and prediction."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsa.api.index import Index, get_reader
from lsa.api.searcher import list_texts
from lsa.errors import InputError
from lsa.explore.arguments import check_has_components, read_fields, select_documents
from lsa.explore.classifier import GroupClassifier
from lsa.explore.cluster_descriptions import describe_groups
from lsa.explore.group_fitting import fit_by_kmeans
from lsa.explore.sample import SAMPLE_SIZE, count_group_sizes
from lsa.explore.training_sample import TrainingSample
from lsa.index.fields import Where
from lsa.index.index_reader import IndexReader
from lsa.progress import track_stage
from lsa.runtime.blas import limit_blas_threads
from lsa.validation import check_count

logger = logging.getLogger(__name__)

_MAX_CLUSTERS = 10_000
_MIN_SAMPLE_PER_CLUSTER = 20


@dataclass(frozen=True)
class Cluster:
    """One cluster. `label` joins the first three `words`; `titles` are of typical documents."""

    cluster: int
    size: int
    label: str
    words: list[str]
    titles: list[str]


@dataclass(frozen=True, eq=False)
class Clustering:
    """Document `ids[i]` is in cluster `labels[i]`, and has the field values `metadata[name][i]`.

    `clusters[c - 1]` describes cluster c. An unassigned document has label 0.
    """

    clusters: list[Cluster]
    ids: list[str]
    labels: np.ndarray
    metadata: dict[str, list[Any]]
    _classifier: GroupClassifier

    def members(self, cluster: int) -> list[str]:
        """Return the ids of the documents in the cluster with this number."""
        return [self.ids[index] for index in np.flatnonzero(self.labels == cluster)]

    def predict(self, texts: Iterable[str], *, text_column: Any = None) -> np.ndarray:
        """Return the cluster number of each text, or 0 if it has nothing in common with any.

        `texts` is a list of strings, a Series, or a data frame with `text_column`.
        """
        pairs = list_texts(texts, text_column, None)
        return self._classifier.predict_texts([text for _, text in pairs]) + 1

    def __repr__(self) -> str:
        return f"<Clustering of {len(self.ids):,} documents in {len(self.clusters):,} clusters>"


def cluster(
    index: Index,
    n_clusters: int | None = None,
    *,
    where: Where = None,
    fields: Iterable[str] | None = None,
) -> Clustering:
    """Cluster the documents deterministically. Repeated documents count once in the fit.

    Args:
        n_clusters: Default: selected by modularity, up to 30.
        where: Conditions on fields, such as "year>=2020", that select the documents.
        fields: The fields to return in `metadata`. Default: all.
    """
    reader = get_reader(index)
    check_has_components(reader, "clusters")
    mask = select_documents(reader, where)
    check_cluster_count(reader, n_clusters, mask)
    indices = np.flatnonzero(mask)
    metadata = read_fields(reader, indices, fields)
    sample_size = max(SAMPLE_SIZE, _MIN_SAMPLE_PER_CLUSTER * (n_clusters or 0))
    clusters, labels, classifier = find_clusters(
        TrainingSample(reader, mask, sample_size), n_clusters
    )
    if n_clusters and len(clusters) < n_clusters:
        message = "The documents are distinct enough for only %d of %d clusters."
        logger.warning(message, len(clusters), n_clusters)
    ids = reader.documents.ids.take(indices).tolist()
    return Clustering(clusters, ids, labels[indices] + 1, metadata, classifier)


def check_cluster_count(
    reader: IndexReader, n_clusters: int | None, mask: np.ndarray | None = None
) -> None:
    if n_clusters is None:
        return
    check_count("n_clusters", n_clusters)
    lengths = reader.lengths if mask is None else reader.lengths[mask]
    if n_clusters > (maximum := min(int(np.count_nonzero(lengths)), _MAX_CLUSTERS)):
        raise InputError(
            f"`n_clusters` cannot be {n_clusters:,}; these documents allow at most {maximum:,}."
        )


def find_clusters(
    sample: TrainingSample, n_clusters: int | None
) -> tuple[list[Cluster], np.ndarray, GroupClassifier]:
    """Return the clusters, each indexed document's label (from 0, or -1), and the model."""
    with track_stage("Clustering"), limit_blas_threads():
        classifier, sample_labels = fit_by_kmeans(sample, n_clusters)
        labels = np.full(len(sample.mask), -1)
        labels[sample.mask] = classifier.predict_documents(
            sample.reader, np.flatnonzero(sample.mask)
        )
        sizes = count_group_sizes(labels, classifier.n_groups).tolist()
        descriptions = describe_groups(sample, sample_labels, len(sizes), 10, 3)
    clusters = [
        Cluster(label + 1, sizes[label], ", ".join(words[:3]), words, titles)
        for label, (words, _, _, titles) in enumerate(descriptions)
    ]
    return clusters, labels, classifier
