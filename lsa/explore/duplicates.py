"""Groups of exact and near-duplicate documents."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from lsa.api.index import Index, get_reader
from lsa.explore.arguments import select_documents
from lsa.explore.deduplication.minhash import compute_fingerprints, find_candidate_pairs
from lsa.explore.deduplication.shingles import BATCH_BYTES
from lsa.explore.deduplication.star_clustering import StarClustering
from lsa.explore.deduplication.verification import PairVerifier
from lsa.index.document_store import DocumentStore
from lsa.index.fields import Where
from lsa.progress import track_stage
from lsa.search.snippets import get_hit_title
from lsa.storage.string_array import find_run_offsets
from lsa.validation import check_number

# Duplicates differ in word count by a factor of 2 at most; the rest allows for layout.
_MAX_SIZE_RATIO = 16


@dataclass(frozen=True)
class DuplicateGroup:
    """Documents that are all duplicates of one central member.

    Attributes:
        ids: the members, in index order.
        similarity: the lowest fraction of words that a member shares with the central member.
        exact: whether all members have identical titles and texts.
        title: the first member's title, or else its subject or first line.
    """

    ids: list[str]
    similarity: float
    exact: bool
    title: str


def duplicates(
    index: Index, *, threshold: float = 0.85, where: Where = None
) -> list[DuplicateGroup]:
    """Return the groups of exact and near duplicates, largest first, without blank documents.

    Args:
        threshold: The minimum fraction of shared words, from 0.5 to 1. A word is shared if it has
            the same left or right neighbor in both texts. Case, punctuation and layout are ignored.
        where: Conditions on fields that select the documents to compare.
    """
    check_number("threshold", threshold, 0.5, 1)
    reader = get_reader(index)
    indices = _drop_oversized_document(reader.documents, select_documents(reader, where))
    if len(indices) < 2:
        return []
    digests, signatures, histograms = compute_fingerprints(reader.documents, indices)
    _, first_rows, inverse = np.unique(digests, return_index=True, return_inverse=True)
    with track_stage("Comparing documents"):
        pairs, agreements = find_candidate_pairs(signatures, np.sort(first_rows), threshold)
        verifier = PairVerifier(reader, threshold)
        passed = verifier.apply_count_filter(histograms, pairs)
        del signatures, histograms  # Verification may load the whole TF-IDF matrix.
        stars = StarClustering(verifier, indices[pairs[passed]], agreements[passed])
    originals, centers = np.arange(len(reader.documents)), np.arange(len(reader.documents))
    similarities = np.ones(len(centers))
    originals[indices] = indices[first_rows[inverse]]
    centers[stars.documents] = stars.documents[stars.centers]
    similarities[stars.documents] = stars.similarities
    return _build_groups(reader.documents, originals, centers[originals], similarities[originals])


def _drop_oversized_document(documents: DocumentStore, mask: np.ndarray) -> np.ndarray:
    """Return the indices of `mask`, without a long document that no other approaches in size."""
    indices, sizes = np.flatnonzero(mask), np.diff(documents.offsets)[mask]
    if len(sizes) < 2:
        return indices
    return indices[sizes <= max(_MAX_SIZE_RATIO * np.partition(sizes, -2)[-2], BATCH_BYTES)]


def _build_groups(
    documents: DocumentStore, originals: np.ndarray, centers: np.ndarray, similarities: np.ndarray
) -> list[DuplicateGroup]:
    """Group documents by `centers`. `originals[d]` is the first document identical to d."""
    _, first_indices, inverse, sizes = np.unique_all(centers)
    members = np.flatnonzero(sizes[inverse] > 1)
    members = members[np.argsort(first_indices[inverse[members]], kind="stable")]
    bounds, ids = find_run_offsets(centers[members]), documents.ids.take(members).tolist()
    minima = np.minimum.reduceat(similarities[members], bounds[:-1]).tolist()
    exact = np.logical_and.reduceat((originals == centers)[members], bounds[:-1]).tolist()
    rows = zip(pairwise(bounds), minima, exact, documents.take(members[bounds[:-1]]), strict=True)
    groups = [
        DuplicateGroup(ids[start:stop], similarity, is_exact, get_hit_title(first))
        for (start, stop), similarity, is_exact, first in rows
        if first.title.strip() or first.text.strip()
    ]
    return sorted(groups, key=lambda group: -len(group.ids))
