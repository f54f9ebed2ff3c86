"""Cauchy–Schwarz upper bounds on inner products, from narrow sketches of the rows.

An inner product is at most that of the leading coordinates plus the product of the residual norms.
A sketch is those coordinates and that norm.
"""

import numpy as np

# Added to each squared residual norm. It raises a bound by more than the float32 rounding error of
# an inner product of rows with norm at most 1.
_ROUNDING_MARGIN = np.float32(1e-4)


def compute_sketches(leading: np.ndarray, squared_norms: np.ndarray | float) -> np.ndarray:
    """Return the sketches of rows, given their `leading` coordinates in an orthonormal basis."""
    squared_residuals = squared_norms - np.einsum("ij,ij->i", leading, leading)
    return np.column_stack([leading, compute_residual_norms(squared_residuals)])


def compute_residual_norms(squared_residuals: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(squared_residuals, 0) + _ROUNDING_MARGIN)
