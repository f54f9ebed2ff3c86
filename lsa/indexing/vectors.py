"""The latent model, and the per-document arrays that search derives from latent vectors."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from lsa.index.index_reader import IndexReader

# The weight of the latent cosine in a document similarity; the TF-IDF cosine has the rest.
LATENT_WEIGHT = 1 / 3
# A quantized vector is the unit vector times this, rounded to int8.
QUANTIZATION_SCALE = 127
_SIMD_BYTES = 32
_BLOCK_ROWS = 512  # A block stays in the CPU cache while every array is derived from it.
# A unit row whose projection is shorter than this lies outside the latent space: the direction
# of that projection is the solver's rounding error.
_MIN_PROJECTION_NORM = 1e-3


@dataclass(frozen=True)
class LatentModel:
    """The affine map from a unit TF-IDF row to its latent vector, `row @ basis + offset`.

    `energy_ratio` is the fraction of the squared Frobenius norm that the components capture. It
    is None for a custom reducer, whose `singular_values` are the column norms of the vectors.
    """

    basis: np.ndarray
    offset: np.ndarray
    singular_values: np.ndarray
    energy_ratio: float | None


def derive_vector_arrays(
    vectors: np.ndarray, singular_values: np.ndarray, energy_ratio: float | None
) -> dict[str, np.ndarray]:
    """Return the segment arrays for float32 latent vectors, by name."""
    shrinkage, row_count = compute_shrinkage(singular_values, energy_ratio), len(vectors)
    inverse_norms, shrunk_inverse_norms = np.empty((2, row_count), np.float32)
    quantized = np.empty((row_count, quantize_vectors(vectors[:0]).shape[1]), np.int8)
    for start in range(0, row_count, _BLOCK_ROWS):
        rows = slice(start, start + _BLOCK_ROWS)
        block = vectors[rows]
        inverse_norms[rows] = compute_inverse_norms(block, np.ones_like(shrinkage), energy_ratio)
        shrunk_inverse_norms[rows] = compute_inverse_norms(block, shrinkage, energy_ratio)
        quantized[rows] = quantize_vectors(block * (QUANTIZATION_SCALE * inverse_norms[rows, None]))
    return {
        "vectors": vectors,
        "inverse_norms": inverse_norms,
        "shrunk_inverse_norms": shrunk_inverse_norms,
        "quantized_vectors": quantized,
    }


def quantize_vectors(rows: np.ndarray) -> np.ndarray:
    """Round rows to int8, and pad them with zeros to a multiple of the SIMD width."""
    row_count, k = rows.shape
    quantized = np.zeros((row_count, k + -k % _SIMD_BYTES), np.int8)
    quantized[:, :k] = np.rint(rows)
    return quantized


def compute_shrinkage(singular_values: np.ndarray, energy_ratio: float | None) -> np.ndarray:
    """Return the factor `1 - τ / σ²` for each component; τ estimates the first truncated σ².

    All factors are 1 if nothing was truncated, or if the model is not an SVD.
    """
    squares = singular_values.astype(np.float64) ** 2
    if not energy_ratio or not len(squares):
        return np.ones(len(squares), np.float32)
    truncated_energy = squares.sum() * (1 - energy_ratio) / energy_ratio
    # τ is slightly below the last σ², so that tied components keep a positive factor.
    threshold = min(squares[-1] * len(squares) / (len(squares) + 1), truncated_energy)
    return (1 - threshold / squares).astype(np.float32)


def get_min_squared_norm(energy_ratio: float | None) -> float:
    """Return the squared norm up to which a vector has no direction."""
    return _MIN_PROJECTION_NORM**2 if energy_ratio else float(np.finfo(np.float32).tiny)


def compute_inverse_norms(
    rows: np.ndarray, shrinkage: np.ndarray, energy_ratio: float | None
) -> np.ndarray:
    """Return `1 / ‖row * shrinkage‖` for each row, or 0 if it is outside the latent space."""
    is_inside = np.einsum("ij,ij->i", rows, rows) > get_min_squared_norm(energy_ratio)
    norms = np.sqrt(np.einsum("ij,j->i", np.square(rows), shrinkage * shrinkage))
    return np.divide(1, norms, out=np.zeros_like(norms), where=is_inside)


def compute_unit_vectors(reader: IndexReader) -> np.ndarray:
    """Return the shrunk vectors that `similar` compares, shape (n, k), each of norm 1 or 0."""
    vectors = reader.vectors * compute_shrinkage(reader.singular_values, reader.energy_ratio)
    vectors *= reader.shrunk_inverse_norms[:, None]
    return vectors
