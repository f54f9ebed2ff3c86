"""Related terms, by latent cosine and co-occurrence. This module imports numpy only."""

import logging
import os
from dataclasses import dataclass

import numpy as np

from lsa.api.index import Index, get_reader
from lsa.corpus.document import Document
from lsa.errors import InputError
from lsa.explore.arguments import (
    check_has_components,
    count_term_documents,
    load_documents,
    select_documents,
)
from lsa.explore.boilerplate import strip_quotations
from lsa.explore.display import find_readable_terms, format_title, get_content_term_mask
from lsa.index.fields import Where
from lsa.index.index_reader import IndexReader
from lsa.indexing.fold_in import fold_in_terms
from lsa.indexing.vectors import LATENT_WEIGHT, compute_shrinkage
from lsa.search.heaps import MIN_POSITIVE_SCORE
from lsa.search.top_k import select_top_k
from lsa.storage.string_array import concatenate_ranges
from lsa.text.weighting import compute_local_weights
from lsa.validation import check_count

logger = logging.getLogger(__name__)

_CANDIDATE_COUNT = 300
# Scores are multiplied by df / (df + this), because a rare term is close to others by chance.
_PRIOR_DOCUMENT_COUNT = 3
_MIN_SCORE = 1e-3
_MAX_QUERY_WORDS = 10
# The subject of a text comes from this fraction of the documents, the nearest ones, within limits.
_NEIGHBOR_RATIO, _MIN_NEIGHBORS, _MAX_NEIGHBORS = 0.05, 5, 50
_SUBJECT_TERM_COUNT = 100
_ABSENT_TERM_FACTOR = 0.25  # For a term outside the text; its strongest term has factor 1.
_MAX_TEXT_CHARACTERS = 1_000_000
_BLOCK_CELLS = 1 << 17  # Below the threading threshold of BLAS, which stalls on a busy machine.
_BATCH_POSTINGS = 1 << 16


@dataclass(frozen=True)
class RelatedTerm:
    """A word, its similarity to the query (at most 1), and its document frequency."""

    rank: int
    word: str
    score: float
    documents: int


def terms(
    index: Index,
    word: str | os.PathLike[str] | Document,
    *,
    top: int = 10,
    where: Where = None,
) -> list[RelatedTerm]:
    """Return the words most related to a word, or the words for the subject of a text.

    The score blends the latent cosine with the cosine of the TF-IDF columns. A word that the
    index does not contain gives an empty list and a notice.

    Args:
        word: One or several words, which the result leaves out; or a text of more than ten
            different words, an id, a file or a `Document`, whose own words it may include.
        where: Conditions on fields that select the documents in which words co-occur.
    """
    reader = get_reader(index)
    check_count("top", top)
    check_has_components(reader, "related words")
    mask = select_documents(reader, where)
    frequencies = count_term_documents(reader, mask)
    text, is_document = _resolve_text(reader, word)
    query_terms, counts, is_subject = _count_query_terms(reader, text, is_document, frequencies)
    if not len(query_terms):
        return []
    if is_subject:
        weights = compute_local_weights("log", counts) * reader.weights[query_terms]
        n_neighbors = int(np.clip(_NEIGHBOR_RATIO * mask.sum(), _MIN_NEIGHBORS, _MAX_NEIGHBORS))
        query_column = _compute_subject_column(reader, query_terms, weights, mask, n_neighbors)
        prior_count = n_neighbors / 5
        term_factors = np.full(len(frequencies), _ABSENT_TERM_FACTOR)
        term_factors[query_terms] += (1 - _ABSENT_TERM_FACTOR) * weights / weights.max()
    else:
        _, documents, values = _compute_unit_columns(reader, query_terms, mask)
        query_column = np.bincount(documents, values, len(mask)).astype(np.float32)
        term_factors, prior_count = np.ones(len(frequencies)), _PRIOR_DOCUMENT_COUNT
        term_factors[query_terms] = 0
    term_factors *= get_content_term_mask(reader)
    query_column /= np.linalg.norm(query_column)
    if is_subject or where is not None:
        # Fold in the query as a term that occurs in the documents of its column.
        documents = np.flatnonzero(query_column)
        query_vectors = query_column[None, documents] @ reader.vectors[documents]
        query_vectors /= np.maximum(reader.singular_values**2, 1e-30)
    else:
        query_vectors = fold_in_terms(reader, query_terms)

    latent_terms, cosines = _compute_latent_cosines(reader, query_vectors)
    frequencies = frequencies[latent_terms]
    confidences = term_factors[latent_terms] * frequencies / (frequencies + prior_count)
    best = select_top_k(cosines * confidences, _CANDIDATE_COUNT + 3 * top, -1)
    best = best[confidences[best] > 0]
    candidates, frequencies = latent_terms[best], frequencies[best]
    n_batches = reader.get_document_frequencies(candidates).sum() // _BATCH_POSTINGS + 1
    direct = []
    for batch in np.array_split(candidates, n_batches):
        columns, documents, values = _compute_unit_columns(reader, batch, mask)
        direct.append(np.bincount(columns, query_column[documents] * values, len(batch)))
    scores = LATENT_WEIGHT * cosines[best] + (1 - LATENT_WEIGHT) * np.concatenate(direct)
    scores *= confidences[best]
    order = select_top_k(scores, len(scores), _MIN_SCORE)
    order = order[find_readable_terms(reader.words, candidates[order], top)]
    return [
        RelatedTerm(rank, reader.words[candidates[i]], float(scores[i]), int(frequencies[i]))
        for rank, i in enumerate(order, 1)
    ]


def _resolve_text(reader: IndexReader, word: object) -> tuple[str, bool]:
    """Return the text that `word` stands for, and whether it is that of a document."""
    if isinstance(word, Document):
        return _get_content(word), True
    if not isinstance(word, os.PathLike):
        if not isinstance(word, str) or not word.strip():
            raise InputError(f'{word!r:.60} is not a word; give one, such as "engine".')
        # An indexed word wins over an id or a file of the same name.
        is_word = word.isalnum() and (reader.find_terms(reader.tokenizer(word)) >= 0).any()
        if is_word or not (reader.find_id(word) is not None or os.path.isfile(word)):
            return word, False
    return "\n".join(map(_get_content, load_documents(reader, word))), True


def _get_content(document: Document) -> str:
    """Return the title and text, without a mail message's headers, quotations and signature."""
    return f"{format_title(document)}\n{strip_quotations(document.text)}"


def _count_query_terms(
    reader: IndexReader, text: str, is_document: bool, frequencies: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the known terms of `text`, their counts, and whether to look for its subject."""
    spans = reader.tokenizer.spans(text[:_MAX_TEXT_CHARACTERS])
    # CJK text yields unigrams and bigrams. Drop each unigram that a bigram covers.
    covered = {offset for start, end, _ in spans for offset in range(start, end) if end - start > 1}
    spans = [span for span in spans if span[1] - span[0] > 1 or span[0] not in covered]
    indices = reader.find_terms([term for *_, term in spans])
    is_known = (indices >= 0) & (frequencies[indices] > 0)
    is_subject = is_document or len({term for *_, term in spans}) > _MAX_QUERY_WORDS
    if not spans:
        logger.warning('The index leaves out stop words and punctuation, such as "%.60s".', text)
    elif not is_subject and not is_known.all():
        unknown = (f'"{text[slice(*spans[i][:2])]}"' for i in np.flatnonzero(~is_known))
        logger.warning("No document has %s.", ", ".join(unknown))
    return *np.unique_counts(indices[is_known]), is_subject


def _compute_subject_column(
    reader: IndexReader, terms: np.ndarray, weights: np.ndarray, mask: np.ndarray, n_neighbors: int
) -> np.ndarray:
    """Return a weight for each document: its TF-IDF cosine to the text, if among the highest."""
    top_terms = select_top_k(weights, _SUBJECT_TERM_COUNT, 0)
    columns, documents, values = _read_columns(reader, terms[top_terms], mask)
    weights = (weights * reader.weights[terms])[top_terms]
    cosines = np.bincount(documents, values * weights[columns], len(mask))
    nearest = select_top_k(cosines, n_neighbors, MIN_POSITIVE_SCORE)
    column = np.zeros(len(mask), np.float32)
    column[nearest] = cosines[nearest]
    return column


def _read_columns(
    reader: IndexReader, terms: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return TF-IDF columns, divided by their idf, as COO: position in `terms`, document, value."""
    starts = reader.posting_offsets[terms]
    sizes = reader.posting_offsets[terms + 1] - starts
    entries, columns = concatenate_ranges(starts, sizes), np.repeat(np.arange(len(terms)), sizes)
    is_selected = mask[reader.posting_documents[entries]]
    entries, columns = entries[is_selected], columns[is_selected]
    documents = reader.posting_documents[entries]
    lengths = reader.lengths[documents] / reader.mean_length
    values = compute_local_weights(reader.local_weight, reader.posting_counts[entries], lengths)
    return columns, documents, values / reader.norms[documents]


def _compute_unit_columns(
    reader: IndexReader, terms: np.ndarray, mask: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    columns, documents, values = _read_columns(reader, terms, mask)
    return columns, documents, values / np.sqrt(np.bincount(columns, values * values))[columns]


def _compute_latent_cosines(
    reader: IndexReader, query_vectors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the term of each row of the basis, and its cosine to the sum of `query_vectors`."""
    singular_values = reader.singular_values
    metric = np.square(singular_values * compute_shrinkage(singular_values, reader.energy_ratio))
    query = (query_vectors / np.sqrt(query_vectors**2 @ metric + 1e-30)[:, None]).sum(axis=0)
    query = query * metric / np.sqrt(query**2 @ metric + 1e-30)
    step = _BLOCK_CELLS // len(singular_values) + 1
    blocks = (reader.basis[start : start + step] for start in range(0, len(reader.basis), step))
    cosines = [block @ query / np.sqrt(np.square(block) @ metric + 1e-30) for block in blocks]
    latent_terms = np.flatnonzero(reader.latent_columns >= 0)
    terms_by_row = np.empty_like(latent_terms)
    terms_by_row[reader.latent_columns[latent_terms]] = latent_terms
    return terms_by_row, np.concatenate(cosines)
