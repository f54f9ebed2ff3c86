"""The topics of a corpus, or its unrotated latent components."""

import logging
from dataclasses import dataclass

import numpy as np

from lsa.api.index import Index, get_reader
from lsa.errors import InputError
from lsa.explore.arguments import check_topic_count, select_documents
from lsa.explore.classifier import GroupClassifier
from lsa.explore.cluster_descriptions import describe_groups
from lsa.explore.display import format_title
from lsa.explore.group_fitting import fit_by_kmeans, fit_by_varimax
from lsa.explore.sample import count_group_sizes, sample_documents
from lsa.explore.training_sample import TrainingSample
from lsa.index.fields import Where
from lsa.index.index_reader import IndexReader
from lsa.progress import track_stage
from lsa.runtime.blas import limit_blas_threads
from lsa.search.heaps import MIN_POSITIVE_SCORE
from lsa.search.top_k import select_top_k
from lsa.validation import check_count

logger = logging.getLogger(__name__)

_DEFAULT_TOPIC_COUNT = 20
# So few topics must each be broad, while the leading components are often narrow cliques.
_MAX_BROAD_TOPICS = 10
_SHARE_SAMPLE_SIZE = 100_000
_RELATIVE_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Topic:
    """A topic or, with `raw=True`, a latent component.

    Attributes:
        topic: its number, from 1.
        share: the fraction of the assigned documents whose main topic it is; for a component, its
            fraction of the squared Frobenius norm.
        words, weights: its top words and their scores relative to the first; for a component,
            their signed loadings.
        ids, titles: its typical documents.
    """

    topic: int
    share: float
    words: list[str]
    weights: list[float]
    ids: list[str]
    titles: list[str]


def topics(
    index: Index,
    n_topics: int | None = None,
    *,
    words: int = 10,
    documents: int = 3,
    raw: bool = False,
    where: Where = None,
) -> list[Topic]:
    """Return the topics of a corpus, by number. Repeated documents count once in the fit.

    Args:
        n_topics: Default: 20, or the square root of the number of documents if that is less.
        words, documents: The number of top words and of typical documents for each topic.
        raw: Return the unrotated latent components, in order, instead of topics.
        where: Conditions on fields, such as "year>=2020", that select the documents.
    """
    reader = get_reader(index)
    check_topic_count(reader, n_topics)
    check_count("words", words)
    check_count("documents", documents, 0)
    if not raw:
        sample = TrainingSample(reader, select_documents(reader, where))
        return find_topics(sample, n_topics, words, documents)[0]
    if where is not None:
        raise InputError("`raw=True` lists the components of the whole index; drop `where`.")
    count = min(n_topics or _DEFAULT_TOPIC_COUNT, len(reader.singular_values))
    if n_topics and count < n_topics:
        _log_topic_shortfall(reader, count, n_topics)
    return [_describe_component(reader, component, words, documents) for component in range(count)]


def find_topics(
    sample: TrainingSample, n_topics: int | None, n_words: int = 10, n_documents: int = 3
) -> tuple[list[Topic], GroupClassifier]:
    """Return the topics in the order of their numbers, and the model that assigns them."""
    reader = sample.reader
    n_groups = n_topics or min(_DEFAULT_TOPIC_COUNT, max(round(len(sample) ** 0.5), 2))
    n_groups = min(n_groups, len(reader.singular_values))
    with track_stage("Finding topics"), limit_blas_threads():
        fit_groups = fit_by_kmeans if n_groups <= _MAX_BROAD_TOPICS else fit_by_varimax
        classifier, sample_labels = fit_groups(sample, n_groups)
        counted = sample_documents(sample.mask, _SHARE_SAMPLE_SIZE)
        sizes = count_group_sizes(
            classifier.predict_documents(reader, counted), classifier.n_groups
        )
    shares = (sizes / max(sizes.sum(), 1)).tolist()
    descriptions = describe_groups(sample, sample_labels, len(sizes), n_words, n_documents)
    if n_topics and len(sizes) < n_topics:
        _log_topic_shortfall(reader, len(sizes), n_topics)
    return [Topic(i + 1, shares[i], *each) for i, each in enumerate(descriptions)], classifier


def _log_topic_shortfall(reader: IndexReader, count: int, n_topics: int) -> None:
    message = (
        "The documents support only %d of the %d topics requested; the index has %d components."
    )
    logger.warning(message, count, n_topics, len(reader.singular_values))


def _describe_component(
    reader: IndexReader, component: int, n_words: int, n_documents: int
) -> Topic:
    terms = np.flatnonzero((reader.latent_columns >= 0) & (reader.document_frequencies > 0))
    loadings = reader.basis[:, component][reader.latent_columns[terms]]
    top_terms = _select_top_positive(np.abs(loadings), n_words)
    top_documents = _select_top_positive(reader.vectors[:, component], n_documents)
    documents = list(reader.documents.take(top_documents))
    squares = reader.singular_values.astype(np.float64) ** 2
    return Topic(
        component + 1,
        float(squares[component] / squares.sum() * (reader.energy_ratio or 1)),
        reader.words.take(terms[top_terms]).tolist(),
        loadings[top_terms].tolist(),
        [document.id for document in documents],
        list(map(format_title, documents)),
    )


def _select_top_positive(values: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` largest values that exceed rounding error."""
    return select_top_k(
        values, count, max(_RELATIVE_TOLERANCE * float(np.abs(values).max()), MIN_POSITIVE_SCORE)
    )
