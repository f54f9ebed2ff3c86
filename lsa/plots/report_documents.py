"""The per-document part of a report: text, keywords, map positions and nearest neighbours."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any
from unicodedata import normalize
from urllib.parse import quote

import numpy as np

from lsa.corpus.document import Document
from lsa.explore.display import is_readable
from lsa.explore.force_layout import compute_layout
from lsa.explore.sample import CorpusSample, compute_unit_vectors
from lsa.indexing.vectors import LATENT_WEIGHT
from lsa.progress import track_stage
from lsa.search.knn import find_all_neighbours

_LAYOUT_NEIGHBOUR_COUNT, _LISTED_NEIGHBOUR_COUNT = 20, 6
_KEYWORD_COUNT = 12


def compute_length_limit(lengths: np.ndarray, budget: int) -> int:
    """Return the largest limit such that `np.minimum(lengths, limit).sum() <= budget`.

    The result is `budget` if no length has to be limited.
    """
    lengths = np.sort(lengths).astype(np.int64)
    # Entry i is the limit if the i shortest lengths stay whole and the rest are equal.
    limits = (budget - (lengths.cumsum() - lengths)) // np.arange(len(lengths), 0, -1)
    exceeded = np.flatnonzero(lengths > limits)
    return int(limits[exceeded[0]]) if len(exceeded) else budget


def load_documents(sample: CorpusSample, text_budget: int) -> tuple[list[Document], list[int], int]:
    """Return the sample's documents, truncated to `text_budget` characters in all.

    Also returns the positions of the truncated documents, and their length.
    """
    store = sample.reader.documents
    limit = compute_length_limit(np.diff(store.offsets)[sample.document_indices], text_budget)
    documents, truncated_positions = [], []
    for position, document in enumerate(store.take(sample.document_indices)):
        if len(document.text) > limit:
            truncated_positions.append(position)
        documents.append(replace(document, text=normalize("NFC", document.text[:limit])))
    return documents, truncated_positions, limit


def format_file_url(path: str | None, directory: Path) -> str:
    """Return the URL of `path` relative to `directory`, or "" if it has none."""
    if not path or Path(path).drive != directory.drive:
        return ""
    return quote(os.fsencode(os.path.relpath(path, directory).replace(os.sep, "/")))


def find_originals(ids: Sequence[str], duplicate_ids: Sequence[Sequence[str]]) -> np.ndarray:
    """Return, for each of `ids`, the position of the first that is in the same duplicate group."""
    positions, originals = {id: position for position, id in enumerate(ids)}, np.arange(len(ids))
    for group in duplicate_ids:
        members = [positions[id] for id in group if id in positions]
        originals[members] = min(members, default=0)
    return originals


def compute_map(sample: CorpusSample, labels: np.ndarray, originals: np.ndarray) -> dict[str, Any]:
    """Return each document's 2-D position, nearest neighbours and similarities in percent.

    Only `originals` enter the k-NN graph, so that copies cannot fill a list of neighbours. A copy
    gets the position and the neighbours of its original.
    """
    distinct, inverse = np.unique(originals, return_inverse=True)
    vectors = compute_unit_vectors(sample.reader, sample.document_indices[distinct])
    with track_stage("Drawing the map"):
        rows = sample.compute_indexed_rows()[distinct]
        batches = find_all_neighbours(vectors, rows, LATENT_WEIGHT, _LAYOUT_NEIGHBOUR_COUNT)
        _, index_batches, score_batches = zip(*batches, strict=True)
        scores = np.concatenate(score_batches)
        neighbours = np.where(scores >= 0.01, np.concatenate(index_batches), -1)
        points = compute_layout(vectors, neighbours, labels[distinct])
    points = points[inverse].astype(np.float64).round(4)
    listed = neighbours[inverse, :_LISTED_NEIGHBOUR_COUNT]
    percentages = np.where(listed >= 0, 100 * scores[inverse, :_LISTED_NEIGHBOUR_COUNT], 0)
    return {
        "x": points[:, 0].tolist(),
        "y": points[:, 1].tolist(),
        "originals": originals.tolist(),
        "neighbours": np.where(listed >= 0, distinct[listed], -1).tolist(),
        "scores": percentages.round().astype(int).tolist(),
    }


def select_keywords(sample: CorpusSample) -> list[list[str]]:
    """Return each document's highest-weighted words."""
    rows, words = sample.rows, sample.reader.words.take(sample.term_indices).tolist()
    # A word with a document frequency of 1 is often a typing error.
    is_eligible = np.array(list(map(is_readable, words)), bool) & (sample.document_frequencies > 1)
    term_weights = is_eligible * sample.prose_weights * np.log1p(sample.document_frequencies)
    weights = rows.data * term_weights[rows.indices]
    keywords = []
    for start, stop in pairwise(rows.indptr.tolist()):
        top = start + np.argsort(-weights[start:stop], kind="stable")[:_KEYWORD_COUNT]
        keywords.append([words[column] for column in rows.indices[top[weights[top] > 0]]])
    return keywords
