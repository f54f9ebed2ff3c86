"""Decompose a score into additive per-word contributions."""

from collections import defaultdict

import numpy as np

from lsa.search.hits import Contribution
from lsa.search.scoring import ScoringFunction
from lsa.search.term_vector import TermVector, vectorize_documents

_MAX_WORDS = 100
_BLOCK_TERMS = 1 << 13


def explain_score(function: ScoringFunction, document: int) -> tuple[Contribution, ...]:
    """Return contributions that sum to the document's score, largest first."""
    space, reader = function.space, function.space.reader
    vector = vectorize_documents(reader, document)
    is_shared, keyword = np.isin(vector.terms, function.terms), np.zeros(len(vector.terms))
    keyword[is_shared] = function.term_weights[function.terms.searchsorted(vector.terms[is_shared])]
    keyword[is_shared] *= function.posting_scorer.compute_weights(
        document, vector.counts[is_shared]
    )
    keyword *= function.keyword_scale
    if not space.inverse_norms[document]:
        keyword *= function.keyword_only_scale
    scale = function.latent_weight * float(space.inverse_norms[document])
    latent = scale * compute_latent_contributions(function, vector)
    centring = scale * float(reader.offset[: space.k] @ (function.direction * space.shrinkage))

    order = np.lexsort((-np.abs(keyword + latent), ~is_shared))
    order = order[(keyword[order] != 0) | (latent[order] != 0)]
    listed, unlisted = order[:_MAX_WORDS], order[_MAX_WORDS:]
    columns = (values[listed].tolist() for values in (is_shared, keyword, latent))
    words = reader.words.take(vector.terms[listed]).tolist()
    parts = [Contribution(*fields) for fields in zip(words, *columns, strict=True)]
    boosts = defaultdict[str, float](float)
    for label, documents, values in function.boosts:
        boosts[label] += function.keyword_scale * float(values[documents == document].sum())
    parts += (Contribution(label, False, value, 0.0) for label, value in boosts.items() if value)
    parts.sort(key=lambda part: -part.score)
    if len(unlisted):
        totals = float(keyword[unlisted].sum()), float(latent[unlisted].sum())
        parts.append(Contribution("(other words)", False, *totals))
    if centring:
        parts.append(Contribution("(centring)", False, 0.0, centring))
    return tuple(parts)


def compute_latent_contributions(function: ScoringFunction, vector: TermVector) -> np.ndarray:
    """Return each term's part of the product of `vector` with the query's direction."""
    space, reader = function.space, function.space.reader
    columns = reader.get_rows("latent_columns").take(vector.terms)
    weights, indices = vector.compute_weights(reader), (columns >= 0).nonzero()[0]
    direction = function.direction * space.shrinkage / (np.linalg.norm(weights[indices]) or 1)
    contributions = np.zeros(len(vector.terms))
    for block in np.array_split(indices, len(indices) // _BLOCK_TERMS + 1):
        products = reader.get_rows("basis").take(columns[block])[:, : space.k] @ direction
        contributions[block] = weights[block] * products
    return contributions
