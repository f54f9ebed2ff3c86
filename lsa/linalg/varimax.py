"""Kaiser's varimax rotation, shared by topics and table loadings."""

import numpy as np


def compute_varimax_rotation(
    loadings: np.ndarray, max_iterations: int = 40, tolerance: float = 3e-3
) -> np.ndarray:
    """Return the orthogonal R, shape (k, k), that maximizes the varimax criterion of loadings @ R.

    `loadings` has shape (n, k) and is not row-normalized here. Iteration stops when the criterion
    improves by a relative amount below `tolerance`; the default suffices to assign each row to
    its largest column. Signs are chosen so that each rotated column has a non-negative skew.
    """
    rotation, criterion = np.eye(loadings.shape[1], dtype=loadings.dtype), 0.0
    for _ in range(max_iterations):
        rotated = loadings @ rotation
        squares = rotated * rotated
        gradient = loadings.T @ (rotated * (squares - squares.mean(axis=0)))
        left, singular_values, right = np.linalg.svd(gradient)
        if singular_values.sum() <= criterion * (1 + tolerance):
            break
        rotation, criterion = left @ right, singular_values.sum()
    rotated = loadings @ rotation
    return np.where((rotated * rotated * rotated).sum(axis=0) < 0, -rotation, rotation)
