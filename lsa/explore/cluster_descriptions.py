"""Describe groups of documents by their distinctive, coherent words and typical members."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lsa.corpus.document import Document
from lsa.explore.display import find_readable_terms, format_title, merge_bigrams
from lsa.explore.sample import CorpusSample, Postings, build_indicator_matrix
from lsa.text.segmentation import has_unspaced_script

_CANDIDATES_PER_WORD = 4
# The text that decides which CJK bigrams are merged: this many documents, and characters of each.
_CONTEXT_DOCUMENTS, _CONTEXT_CHARACTERS = 12, 2_000
_MAX_NPMI = 0.65  # A higher NPMI indicates a name or a fixed phrase, not a topic.
_PINNED_WORDS = 3  # The top-scoring words are never dropped for coherence.
_SCORE_WEIGHT = 0.08  # Weight of a word's log score against its mean NPMI.
_MAX_OPTIMIZED_WORDS = 30


class GroupDescription(NamedTuple):
    words: list[str]
    weights: list[float]
    ids: list[str]
    titles: list[str]


def describe_groups(
    sample: CorpusSample, labels: np.ndarray, n_groups: int, n_words: int, n_documents: int
) -> list[GroupDescription]:
    """Describe each group in `range(n_groups)`. `labels` has an entry for each row of `sample`."""
    descriptions = []
    n_candidates = _CANDIDATES_PER_WORD * n_words
    for members, columns, scores in iter_top_terms(sample, labels, n_groups, n_candidates):
        words = _get_display_words(sample, members, columns)
        columns, scores = columns[list(words)], scores[list(words)]
        selected = _select_coherent_terms(sample.get_postings(columns), scores, n_words)
        typical = _find_typical_documents(sample, members, columns[selected], n_documents)
        descriptions.append(
            GroupDescription(
                np.array(list(words.values()), object)[selected].tolist(),
                (scores[selected] / scores.max(initial=0)).tolist(),
                [document.id for document in typical.values()],
                list(typical),
            )
        )
    return descriptions


def compute_group_coherences(
    sample: CorpusSample, labels: np.ndarray, n_groups: int
) -> list[float]:
    """Return the mean pairwise NPMI of each group's ten top-scoring terms."""
    groups = iter_top_terms(sample, labels, n_groups, 10)
    matrices = (_compute_npmi(sample.get_postings(columns)) for _, columns, _ in groups)
    return [float(npmi.sum()) / max(npmi.size - len(npmi), 1) for npmi in matrices]


def iter_top_terms(
    sample: CorpusSample, labels: np.ndarray, n_groups: int, n_terms: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yield each group's member rows, top columns and their scores, in descending score order.

    A score is the term's mean weight in the group, times its log lift, times its prose weight.
    """
    indicator = build_indicator_matrix(labels, n_groups).T.tocsr()
    sums = indicator @ sample.rows
    corpus_means = sample.rows.T @ np.full(len(sample), 1 / len(sample), np.float32)
    for group in range(n_groups):
        members = indicator.indices[slice(*indicator.indptr[group : group + 2])]
        entries = slice(*sums.indptr[group : group + 2])
        columns, means = sums.indices[entries], sums.data[entries] / len(members)
        # The constant ranks the terms of a group that is the whole corpus, where every lift is 1.
        scores = means * (np.log(means / corpus_means[columns]).clip(0) + 0.01)
        scores *= sample.prose_weights[columns]
        top = np.arange(len(columns))
        if len(top) > 10 * n_terms:
            top = np.argpartition(-scores, 10 * n_terms)[: 10 * n_terms]
        top = top[np.lexsort((columns[top], -scores[top]))]
        terms = sample.term_indices[columns[top]]
        top = top[find_readable_terms(sample.reader.words, terms, n_terms) or slice(n_terms)]
        yield members, columns[top], scores[top]


def _get_display_words(
    sample: CorpusSample, members: np.ndarray, columns: np.ndarray
) -> dict[int, str]:
    """Map positions in `columns` to words. Several CJK bigrams may merge into one word."""
    words = sample.reader.words.take(sample.term_indices[columns]).tolist()
    if not any(map(has_unspaced_script, words)):
        return dict(enumerate(words))
    documents = _find_typical_documents(sample, members, columns, _CONTEXT_DOCUMENTS).values()
    context = "\n".join(document.text[:_CONTEXT_CHARACTERS] for document in documents)
    return merge_bigrams(words, context)


def _find_typical_documents(
    sample: CorpusSample, members: np.ndarray, columns: np.ndarray, count: int
) -> dict[str, Document]:
    """Return the `count` members that best cover `columns`, keyed by title; one per mail thread."""
    postings = sample.get_postings(columns)
    coverage = np.bincount(postings.documents, np.sqrt(postings.weights), len(sample))[members]
    top = members[np.argsort(-coverage, kind="stable")[: 10 * count]]
    by_subject: dict[str, tuple[str, Document]] = {}
    for document in sample.reader.documents.take(sample.document_indices[top]):
        title = format_title(document)
        by_subject.setdefault(title.removeprefix("Re: "), (title, document))
        if len(by_subject) == count:
            break
    return dict(by_subject.values())


def _select_coherent_terms(postings: Postings, scores: np.ndarray, count: int) -> np.ndarray:
    """Return `count` ascending positions in `scores`, by backward elimination on score and NPMI."""
    if len(scores) <= count or not _PINNED_WORDS < count <= _MAX_OPTIMIZED_WORDS:
        return np.arange(min(len(scores), count))
    npmi, bonuses = _compute_npmi(postings), _SCORE_WEIGHT * np.log(scores)
    npmi_sums, selected = npmi.sum(axis=1), np.ones(len(scores), bool)
    bonuses[:_PINNED_WORDS] = np.inf
    for n_others in range(len(scores) - 1, count - 1, -1):
        worst = (npmi_sums / n_others + bonuses).argmin()
        npmi_sums -= npmi[worst]
        bonuses[worst], selected[worst] = np.inf, False
    return np.flatnonzero(selected)


def _compute_npmi(postings: Postings) -> np.ndarray:
    """Return the terms' normalized pointwise mutual information, clipped, with a zero diagonal."""
    n_terms, n_documents = postings.shape
    occurs = np.zeros((n_terms, n_documents + -n_documents % 64), bool)
    occurs[postings.terms, postings.documents] = True
    bitsets = np.packbits(occurs, axis=1).view(np.uint64)
    cooccurrences = np.bitwise_count(bitsets[:, None] & bitsets).sum(axis=2, dtype=np.uint32)
    joint = (cooccurrences + 1e-6) / (n_documents + 1)
    npmi = np.log(joint / np.outer(joint.diagonal(), joint.diagonal())) / -np.log(joint)
    np.fill_diagonal(npmi, 0)
    return npmi.clip(0, _MAX_NPMI)
