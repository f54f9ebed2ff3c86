"""The immutable scoring function that every query and every mode reduces to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lsa.search.latent_space import LatentSpace
from lsa.search.posting_scorer import PostingScorer

MODES = ("blend", "latent", "keyword")


class Boost(NamedTuple):
    """A score component that adds `values[i]` to document `documents[i]`."""

    label: str
    documents: np.ndarray
    values: np.ndarray


class ScoringFunction(NamedTuple):
    """score(d) = keyword_scale · (Σ term_weights · postings + boosts) + latent_weight · cosine.

    Attributes:
        terms: Term indices, ascending.
        direction: The unit vector in `space` that the cosine is taken with.
        keyword_only_scale: Multiplies the keyword part of a document that has no latent vector.
        window_idfs: For a search, the weight of each of `terms` in locating a hit's passage.
    """

    posting_scorer: PostingScorer
    terms: np.ndarray
    term_weights: np.ndarray
    space: LatentSpace
    direction: np.ndarray
    latent_weight: float
    boosts: Sequence[Boost] = ()
    keyword_only_scale: float = 1.0
    keyword_scale: float = 1.0
    window_idfs: np.ndarray | None = None
