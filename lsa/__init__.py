"""Latent Semantic Analysis: search a directory by meaning, and reduce numeric tables.

Public names load on first use, so that a search never pays for importing scikit-learn.
"""

from typing import Any
lazy import importlib.metadata

lazy from lsa.api.cache import cached_index, clear_cache, list_cache
lazy from lsa.api.index import Index
lazy from lsa.corpus.document import Document, Section, Skipped
lazy from lsa.errors import LsaError
lazy from lsa.evaluation.evaluator import Evaluation, evaluate
lazy from lsa.explore.clusters import Cluster, Clustering, cluster
lazy from lsa.explore.duplicates import DuplicateGroup, duplicates
lazy from lsa.explore.export import export
lazy from lsa.explore.summary import Sentence, summarize
lazy from lsa.explore.terms import RelatedTerm, terms
lazy from lsa.explore.topic_tables import (
    TopicTable,
    TopicWeights,
    compute_topic_weights,
    tabulate_topics,
)
lazy from lsa.explore.topics import Topic, topics
lazy from lsa.index.settings import Settings
lazy from lsa.plots.report import Report, report
lazy from lsa.plots.tables import plot_table
lazy from lsa.plots.topics import plot_topics
lazy from lsa.reducers.estimators.base import Reducer
lazy from lsa.reducers.estimators.discriminant import LDA, LinearDiscriminantAnalysis
lazy from lsa.reducers.estimators.kernel import KernelPCA
lazy from lsa.reducers.estimators.linear import PCA, RandomizedSVD, TruncatedSVD
lazy from lsa.reducers.estimators.selectors import (
    BackwardElimination,
    CorrelationFilter,
    ImportanceSelector,
)
lazy from lsa.search.comparison import Comparison
lazy from lsa.search.hits import Contribution, Hit
lazy from lsa.tabular.apply_model import apply_model
lazy from lsa.tabular.reduction import reduce_table
lazy from lsa.tabular.selection import select_table
lazy from lsa.text.tokenizer import Tokenizer
lazy from lsa.text.vectorizer import TfidfVectorizer

__all__ = [  # noqa: RUF022 - In the order of docs/python.md.
    "Index",
    "Settings",
    "Document",
    "Section",
    "Skipped",
    "Hit",
    "Contribution",
    "Comparison",
    "cached_index",
    "list_cache",
    "clear_cache",
    "evaluate",
    "Evaluation",
    "topics",
    "Topic",
    "compute_topic_weights",
    "TopicWeights",
    "tabulate_topics",
    "TopicTable",
    "plot_topics",
    "terms",
    "RelatedTerm",
    "duplicates",
    "DuplicateGroup",
    "cluster",
    "Clustering",
    "Cluster",
    "summarize",
    "Sentence",
    "export",
    "report",
    "Report",
    "Tokenizer",
    "TfidfVectorizer",
    "Reducer",
    "TruncatedSVD",
    "RandomizedSVD",
    "PCA",
    "KernelPCA",
    "LinearDiscriminantAnalysis",
    "LDA",
    "CorrelationFilter",
    "BackwardElimination",
    "ImportanceSelector",
    "reduce_table",
    "select_table",
    "apply_model",
    "plot_table",
    "LsaError",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.metadata.version("lsa-toolkit")
    raise AttributeError(f"module 'lsa' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
