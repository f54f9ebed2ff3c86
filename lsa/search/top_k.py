"""Exact top-k selection that prunes by upper bounds, so that few cosines are computed.

Each block of documents passes through tests of increasing cost: whether a cosine of 1 would reach
the threshold, a bound from its sketch, one from its int8 vector, and the exact score.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lsa.indexing.vectors import QUANTIZATION_SCALE
from lsa.jit import compile_kernel
from lsa.jit.primitives import add_product, compute_integer_dot, get_array, prefetch
from lsa.search.heaps import (
    MIN_POSITIVE_SCORE,
    clear_heap,
    decode_index,
    decode_score,
    encode_key,
    push_key,
    select_highest,
    sort_heap,
)
from lsa.search.latent_space import (
    DocumentVectors,
    LatentSpace,
    compute_dot,
    get_physical_index,
    read_vector,
)
from lsa.search.stored_parts import FIRST_ROW, find_part, read_rows, verify_reads

# Exceeds the rounding error of a cosine, so that no bound prunes a top-k document.
_BOUND_TOLERANCE = 1e-4
_SCORE_TOLERANCE = 2e-6
_QUERY_SCALE = 32_000  # A query's unit vector is multiplied by this, and rounded to int16.
_BLOCK_DOCUMENTS = 2048
# Sketches are scanned if more than 1 in this many documents of a block are candidates.
_SKETCH_SCAN_RATIO = 16
_PREFETCH_DISTANCE, _PREFETCHED_LINES, _CACHE_LINE_BYTES = 8, 4, 64
_QUANTIZED_TYPE, _NO_MASK = np.zeros((0, 0), np.int8), np.zeros(0, bool)


@dataclass(frozen=True)
class ResultFilter:
    """Which documents to return. `mask`, shape (n_documents,), is True for the allowed ones."""

    top: int
    min_score: float | None = None
    mask: np.ndarray | None = None

    def get_min_score(self, default: float) -> float:
        """Return the score threshold. Only a negative `min_score` lowers it below `default`."""
        if self.min_score is None:
            return default
        return self.min_score if self.min_score < 0 else max(self.min_score, default)


class ScoreBatch(NamedTuple):
    """For each query, score(d) = keyword_scale · keyword_scores[d] + latent_weight · cosine.

    Attributes:
        keyword_scores: Shape (n_queries, n_documents). Positive where a document has a query term;
            -inf excludes a document.
        min_cosines: The cosine from which a document with no query term is returned.
        directions: The unit vectors that cosines are taken with, shape (n_queries, k).
    """

    keyword_scores: np.ndarray
    keyword_scales: np.ndarray
    latent_weights: np.ndarray
    min_cosines: np.ndarray
    directions: np.ndarray


class TopKResult(NamedTuple):
    """The hits of query q are at `offsets[q : q + 2]`, best first; ties are in index order."""

    offsets: np.ndarray
    documents: np.ndarray
    scores: np.ndarray


class _ScoreFilter(NamedTuple):
    mask: np.ndarray  # Empty if every document is allowed.
    min_score: float
    max_score: float


class _QuantizedVectors(NamedTuple):
    """The int8 vectors as a table of `StoredParts`, the norms before them, and any sketches."""

    table: np.ndarray
    inverse_norms: np.ndarray
    sketches: np.ndarray


class _Scratch(NamedTuple):
    heap: np.ndarray
    seeds: np.ndarray
    candidates: np.ndarray
    required_cosines: np.ndarray  # For each document of a block, the cosine that it needs.
    bounds: np.ndarray  # For each physical row of a block, a bound on its cosine.
    vector: np.ndarray  # The query's direction times the shrinkage.
    quantized_vector: np.ndarray  # That as int16.
    sketch: np.ndarray  # The sketch of the query's direction.


def collect_top_k(
    space: LatentSpace,
    batch: ScoreBatch,
    result_filter: ResultFilter,
    default_min_score: float = MIN_POSITIVE_SCORE,
    max_score: float = np.inf,
) -> TopKResult:
    """Return each query's top-k documents, and overwrite `batch.keyword_scores`.

    Scores within rounding error of `max_score` are set to it.
    """
    reader, top, query_count = space.reader, result_filter.top, len(batch.directions)
    min_score, mask = result_filter.get_min_score(default_min_score), result_filter.mask
    if min_score < 0:
        batch = batch._replace(min_cosines=np.full(query_count, -np.inf))
        mask = reader.lengths > 0 if mask is None else mask & (reader.lengths > 0)
    score_filter = _ScoreFilter(_NO_MASK if mask is None else mask, min_score, max_score)
    sketches = space.request_sketches(int(np.count_nonzero(batch.latent_weights)))
    quantized = _QuantizedVectors(space.quantized_vectors, reader.inverse_norms, sketches)
    scratch = _Scratch(
        np.empty(top, np.int64),
        np.empty(2 * top, np.int64),
        np.empty(max(_BLOCK_DOCUMENTS, 2 * top), np.uint32),
        np.empty(_BLOCK_DOCUMENTS, np.float32),
        np.empty(_BLOCK_DOCUMENTS, np.float32),
        np.empty(space.k, np.float32),
        np.zeros(space.quantized_width, np.int16),
        np.empty(space.k, np.float32),
    )
    size = query_count * top
    out = TopKResult(np.zeros(query_count + 1, int), np.empty(size, int), np.empty(size, "f4"))
    step_count = query_count * reader.document_count * (50 + space.k)
    with verify_reads(space.stored_arrays):
        _collect_top_k.call_or_interpret(
            step_count, batch, space.documents, quantized, score_filter, scratch, out
        )
    size = out.offsets[-1]
    return TopKResult(out.offsets, out.documents[:size], out.scores[:size])


def select_top_k(values: np.ndarray, k: int, minimum: float = MIN_POSITIVE_SCORE) -> np.ndarray:
    """Return the indices of the `k` highest values of at least `minimum`; ties in index order."""
    if k < len(values):
        minimum = max(minimum, np.partition(values, -k)[-k])
    indices = (values >= minimum).nonzero()[0]
    return indices[(-values[indices]).argsort(kind="stable")[:k]]


def clamp_scores(scores: np.ndarray, max_score: float) -> np.ndarray:
    """Return `scores` with those within rounding error of `max_score` set to it."""
    return np.where(scores > max_score - _SCORE_TOLERANCE, max_score, scores)


@compile_kernel
def _collect_top_k(
    batch: ScoreBatch,
    documents: DocumentVectors,
    quantized: _QuantizedVectors,
    score_filter: _ScoreFilter,
    scratch: _Scratch,
    out: TopKResult,
) -> None:
    heap, candidates = scratch.heap, scratch.candidates
    for query in range(len(batch.directions)):
        scores, weight = batch.keyword_scores[query], batch.latent_weights[query]
        scale, min_cosine = batch.keyword_scales[query], batch.min_cosines[query]
        for document in range(len(score_filter.mask)):
            scores[document] = scores[document] if score_filter.mask[document] else -np.inf
        margin = _quantize_query(batch.directions[query], documents.shrinkage, scratch)
        clear_heap(heap, score_filter.min_score)
        # The best documents by keywords are scored first, since they raise the threshold most.
        count, start = select_highest(scores, scratch.seeds), 0
        for i in range(count):
            candidates[i] = decode_index(scratch.seeds[i])
        while True:
            for i in range(count):
                document = candidates[i]
                cosine, keyword_score = 0.0, np.float64(scores[document])
                if weight:
                    cosine = compute_dot(scratch.vector, read_vector(documents, document))
                    cosine *= documents.inverse_norms[document]
                score = np.float64(np.float32(scale * keyword_score + weight * cosine))
                if score > score_filter.max_score - _SCORE_TOLERANCE:
                    score = np.float64(score_filter.max_score)
                if score >= score_filter.min_score and (keyword_score > 0 or cosine >= min_cosine):
                    push_key(heap, encode_key(score, np.int64(document)))
                scores[document] = -np.inf
            if start == len(scores):
                break
            stop, threshold = _find_block_end(documents, start), np.float64(decode_score(heap[0]))
            block, required = scores[start:stop], scratch.required_cosines
            count = _compute_required_cosines(block, scale, weight, min_cosine, threshold, required)
            if count:
                direction = batch.directions[query]
                count = _list_candidates(
                    documents, quantized, direction, start, stop, count, scratch
                )
            if count and weight:
                count = _prune_candidates(documents, quantized, margin, start, count, scratch)
            start = stop
        first = out.offsets[query]
        out.offsets[query + 1] = first + sort_heap(heap)
        for i in range(out.offsets[query + 1] - first):
            out.documents[first + i] = decode_index(heap[i])
            out.scores[first + i] = decode_score(heap[i])


def _quantize_query(direction: np.ndarray, shrinkage: np.ndarray, scratch: _Scratch) -> Any:
    """Set both vectors of `scratch`; return the maximum error of a quantized product."""
    # Rounding changes a component by at most 1/2, and a unit vector's L1 norm is at most √k.
    margin = QUANTIZATION_SCALE * np.sqrt(len(direction)) / 2
    for i in range(len(direction)):
        scratch.vector[i] = direction[i] * shrinkage[i]
        scratch.quantized_vector[i] = np.rint(np.float64(scratch.vector[i]) * _QUERY_SCALE)
        margin += abs(scratch.quantized_vector[i]) / 2
    return margin


def _find_block_end(documents: DocumentVectors, start: int) -> int:
    """Return the end of the documents from `start` in one segment and one block of its rows."""
    table, first_row = documents.vectors, get_physical_index(documents, start)
    next_part, stop_row = find_part(table, first_row) + 1, first_row + _BLOCK_DOCUMENTS
    if next_part < len(table):
        stop_row = min(stop_row, table[next_part, FIRST_ROW])
    stop = min(start + stop_row - first_row, len(documents.inverse_norms))
    while get_physical_index(documents, stop - 1) >= stop_row:
        stop -= 1
    return stop


def _compute_required_cosines(
    scores: np.ndarray, scale: Any, weight: Any, min_cosine: Any, threshold: Any, out: np.ndarray
) -> int:
    """Set `out` to the cosines that bring `scores` to `threshold`; count those of at most 1."""
    # With no latent part, the quotient only has to keep its sign.
    divisor, tolerance = max(weight, 1e-20), _BOUND_TOLERANCE * max(abs(threshold), weight)
    intercept = np.float32((threshold - tolerance) / divisor - _BOUND_TOLERANCE)
    slope, floor = np.float32(scale / divisor), np.float32(min_cosine - _BOUND_TOLERANCE)
    count = 0
    for i in range(len(scores)):
        required = intercept - slope * scores[i]  # NaN or infinity for an excluded document.
        out[i] = floor if (scores[i] <= 0) & (floor > required) else required
        count += out[i] <= 1
    return count


def _list_candidates(
    documents: DocumentVectors,
    quantized: _QuantizedVectors,
    direction: np.ndarray,
    start: int,
    stop: int,
    count: int,
    scratch: _Scratch,
) -> Any:
    """List those of a block's `count` candidates that no sketch rules out; return how many."""
    first_row = get_physical_index(documents, start)
    bounds = scratch.bounds[: get_physical_index(documents, stop - 1) + 1 - first_row]
    for i in range(len(bounds)):
        bounds[i] = 1
    if len(quantized.sketches) and count * _SKETCH_SCAN_RATIO > len(bounds):
        part = find_part(quantized.table, first_row)
        sketches = get_array(quantized.sketches[part], _QUANTIZED_TYPE)
        _scan_sketches(
            sketches,
            first_row - quantized.table[part, FIRST_ROW],
            direction,
            scratch.sketch,
            bounds,
        )
    if len(bounds) > stop - start:
        for i in range(stop - start):  # Skips the deleted rows.
            bounds[i] = bounds[get_physical_index(documents, start + i) - first_row]
    kept = np.uint64(0)
    for i in range(stop - start):
        if scratch.required_cosines[np.uint64(i)] <= bounds[np.uint64(i)]:
            scratch.candidates[kept] = start + i
            kept += np.uint64(1)
    return np.int64(kept)


def _scan_sketches(
    sketches: np.ndarray, start: Any, direction: np.ndarray, sketch: np.ndarray, out: np.ndarray
) -> None:
    """Set `out` to bounds on the cosines of `direction` with the sketched rows from `start`."""
    width, margin = len(sketches), 0.0
    for i in range(width):
        sketch[i] = direction[i] / QUANTIZATION_SCALE
    residual = direction[width - 1 :]
    sketch[width - 1] = np.sqrt(compute_dot(residual, residual)) / QUANTIZATION_SCALE
    for i in range(width):
        margin += abs(sketch[i]) / 2
    for i in range(len(out)):
        out[i] = margin
    for row in range(0, width, 4):
        a, b, c, d = sketch[row], sketch[row + 1], sketch[row + 2], sketch[row + 3]
        for i in range(len(out)):
            column = np.uint64(start + i)
            total = add_product(out[i], a, np.float32(sketches[row, column]))
            total = add_product(total, b, np.float32(sketches[row + 1, column]))
            total = add_product(total, c, np.float32(sketches[row + 2, column]))
            out[i] = add_product(total, d, np.float32(sketches[row + 3, column]))


def _prune_candidates(
    documents: DocumentVectors,
    quantized: _QuantizedVectors,
    margin: Any,
    start: int,
    count: int,
    scratch: _Scratch,
) -> Any:
    """Keep the candidates whose int8 vectors allow their required cosine; return how many."""
    candidates, width, kept = scratch.candidates, len(scratch.quantized_vector), np.uint64(0)
    first_row = get_physical_index(documents, candidates[0])
    row_count = get_physical_index(documents, candidates[count - 1]) + 1 - first_row
    part = find_part(quantized.table, first_row)
    first = first_row - quantized.table[part, FIRST_ROW]
    rows = read_rows(quantized.table, part, first, first + row_count, _QUANTIZED_TYPE)
    for i in range(count):
        ahead = candidates[np.uint64(min(i + _PREFETCH_DISTANCE, count - 1))]
        offset = (get_physical_index(documents, ahead) - first_row) * width
        for line in range(_PREFETCHED_LINES):
            prefetch(rows, offset + line * _CACHE_LINE_BYTES)
        document = candidates[i]
        offset = (get_physical_index(documents, document) - first_row) * width
        # A row is the unit vector before shrinkage, so the norms convert its product.
        bound = compute_integer_dot(rows, offset, scratch.quantized_vector) + margin
        limit = np.float64(scratch.required_cosines[np.uint64(document - start)])
        limit *= np.float64(quantized.inverse_norms[document]) * (QUANTIZATION_SCALE * _QUERY_SCALE)
        candidates[kept] = document
        kept += np.uint64(not bound * documents.inverse_norms[document] < limit)
    return np.int64(kept)
