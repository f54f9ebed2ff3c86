"""Extractive summarization by an SVD of one document's sentence-term matrix."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from lsa.api.index import Index, get_reader
from lsa.corpus.document import Document
from lsa.errors import InputError
from lsa.explore.arguments import load_documents, select_documents
from lsa.explore.boilerplate import strip_quotations
from lsa.explore.sentences import has_terminator, split_sentences
from lsa.index.fields import Where
from lsa.linalg.decompose import decompose
from lsa.text.languages import detect
from lsa.text.tokenizer import Tokenizer
from lsa.text.weighting import apply_weights, compute_global_weights
from lsa.validation import check_count

_MAX_CHARACTERS = 20_000_000
_MIN_COMPONENTS, _MAX_COMPONENTS = 10, 100
_FULL_WEIGHT_TERM_COUNT = 8  # A sentence with fewer distinct terms is down-weighted linearly.
_FRAGMENT_WEIGHT = 0.3


@dataclass(frozen=True)
class Sentence:
    """A sentence of a summary.

    Attributes:
        position: its position among the document's sentences, from 1.
        rank: its order of selection, from 1.
        score: the fraction of the latent variance that it adds to the sentences of lower rank.
    """

    position: int
    rank: int
    score: float
    text: str


def summarize(
    index: Index | None,
    document: str | os.PathLike[str] | Document | None = None,
    *,
    sentences: int = 3,
    where: Where = None,
) -> list[Sentence]:
    """Return the most representative sentences of a document, in document order.

    Args:
        index: Needed only for an id or for `where`.
        document: A file, which is read from disk; an id; or a `Document`.
        where: Instead of `document`, conditions on fields. The matches are summarized together.
    """
    check_count("sentences", sentences)
    reader = None if index is None else get_reader(index)
    if (document is None) == (where is None):
        raise InputError("Give either a document to summarize, or `where` to select several.")
    if document is None:
        reader = get_reader(index)
        text = _join_texts(reader.documents.take(np.flatnonzero(select_documents(reader, where))))
    else:
        text = _join_texts(
            [document] if isinstance(document, Document) else load_documents(reader, document)
        )
    languages = detect([text[:20_000]])
    texts = split_sentences(text, languages)
    if not texts:
        raise InputError("The document has no text, so there is nothing to summarize.")
    terms = list(map(Tokenizer(language=languages), texts))
    weights = np.minimum(1, np.array([len(set(each)) for each in terms]) / _FULL_WEIGHT_TERM_COUNT)
    weights *= [1 if has_terminator(sentence) else _FRAGMENT_WEIGHT for sentence in texts]
    n_components = min(max(_MIN_COMPONENTS, 2 * sentences), _MAX_COMPONENTS)
    selected = _select_sentences(_project_sentences(terms, n_components), weights, texts, sentences)
    return sorted(selected, key=lambda sentence: sentence.position)


def _join_texts(documents: Iterable[Document]) -> str:
    texts, length = [], 0
    for document in documents:
        texts.append(strip_quotations(document.text) or document.title)
        if (length := length + len(texts[-1])) > _MAX_CHARACTERS:
            raise InputError(
                f"A summary takes at most {_MAX_CHARACTERS:,} characters; summarize less text."
            )
    return "\n\n".join(texts)


def _project_sentences(terms: list[list[str]], n_components: int) -> np.ndarray:
    """Return the latent coordinates of the sentences' L2-normalized TF-IDF rows."""
    vocabulary: dict[str, int] = {}
    counters = [Counter(each) for each in terms]
    indices = [vocabulary.setdefault(term, len(vocabulary)) for each in counters for term in each]
    counts = np.array([count for each in counters for count in each.values()], np.int32)
    indptr = np.cumsum([0, *map(len, counters)])
    rows = sparse.csr_array((counts, indices, indptr), (len(terms), len(vocabulary)))
    frequencies = np.bincount(rows.indices, minlength=len(vocabulary))
    # A term that occurs in one sentence contributes to no similarity.
    shared_terms = np.flatnonzero(frequencies > 1)
    if not len(shared_terms):
        return np.zeros((len(terms), 1))
    idf = compute_global_weights("idf", frequencies[:, None], len(terms))
    rows = apply_weights(rows, "log", idf, np.ones(len(terms)))[:, shared_terms]
    return (rows @ decompose(rows, n_components, quiet=True).components.T).astype(np.float64)


def _select_sentences(
    points: np.ndarray, weights: np.ndarray, texts: list[str], count: int
) -> list[Sentence]:
    """Greedily select the sentence with the largest weighted sum of squared inner products.

    Its direction is then projected out of `points`, which prevents redundancy (Steinberger and
    Ježek). Of identical sentences, only the first is a candidate.
    """
    total_variance, selected = max(float(np.square(points).sum()), 1e-12), []
    is_candidate = np.zeros(len(texts), bool)
    is_candidate[list({text: i for i, text in reversed(list(enumerate(texts)))}.values())] = True
    for rank in range(1, min(count, int(is_candidate.sum())) + 1):
        centrality = np.einsum("ij,ij->i", points @ (points.T @ points), points)
        # Rounding breaks ties in favour of the earlier sentence.
        best = int(np.where(is_candidate, (centrality.round(9) + 1e-9) * weights, -1).argmax())
        direction = points[best] / max(float(np.linalg.norm(points[best])), 1e-6)
        projections = points @ direction
        points = points - np.outer(projections, direction)
        score = float(projections @ projections) / total_variance
        selected.append(Sentence(best + 1, rank, score, texts[best]))
        is_candidate[best] = False
    return selected
