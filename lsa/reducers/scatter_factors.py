"""Fisher's discriminants, from square roots of the within-class and between-class scatter."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lsa.errors import InputError
from lsa.reducers.column_statistics import RELATIVE_ZERO, ColumnStatistics, sum_column_squares
from lsa.reducers.moments import Moments
from lsa.reducers.pca import decompose_scatter

# A component with zero within-class variance cannot be scaled to a within-class variance of 1,
# so it is scaled to this total standard deviation.
_PERFECT_SEPARATION_SCALE = 1e3
_MIN_CANONICAL_CORRELATION = 1e-7
_MIN_WITHIN_SINGULAR_VALUE = 1e-4  # scikit-learn's default `tol`.
_MEAN_TOLERANCE = 100 * np.finfo(np.float64).eps  # Relative rounding error of a class mean.


@dataclass(frozen=True)
class ScatterFactors:
    """Square roots of the within-class and between-class scatter of the weighted columns."""

    within: np.ndarray  # (any, n_features)
    between: np.ndarray  # (n_classes, n_features)
    weights: np.ndarray  # The factor applied to each column; 0 for a constant column.
    noise: np.ndarray  # The rounding error in the norm of each weighted column.
    statistics: ColumnStatistics  # Of the unweighted columns.

    @classmethod
    def from_moments(cls, moments: Moments, *, unit_within_scatter: bool) -> Self:
        """Weight columns to a total scatter of 1, or a within-class scatter of 1 for shrinkage."""
        row_count, mean = moments.row_count, moments.mean
        between = np.sqrt(moments.counts)[:, None] * (moments.means - mean)
        within_squares = sum_column_squares(moments.root)
        statistics = ColumnStatistics.from_sums_of_squares(
            within_squares + sum_column_squares(between), mean, row_count, moments.epsilon
        )
        noise = np.maximum(statistics.noise, _MEAN_TOLERANCE * np.sqrt(row_count) * np.abs(mean))
        is_varying = statistics.norms > noise
        if not is_varying.any():
            raise InputError("No column varies; LDA needs rows that differ.")
        norms = statistics.nonzero_norms
        if unit_within_scatter:
            norms = np.sqrt(np.maximum(within_squares, RELATIVE_ZERO * norms**2))
        weights = is_varying / norms
        return cls(moments.root * weights, between * weights, weights, noise * weights, statistics)

    @property
    def max_rank(self) -> int:
        """An upper bound on the rank of the total scatter."""
        return min(self.statistics.row_count - 1, int(np.count_nonzero(self.weights)))

    @property
    def degrees_of_freedom(self) -> int:
        return self.statistics.row_count - len(self.between)

    def estimate_shrinkage(self) -> float:
        """Return the oracle approximating shrinkage (OAS) of Chen, Wiesel, Eldar and Hero (2010).

        Unlike the Ledoit-Wolf estimate it needs only the scatter, so it is independent of chunking.
        """
        root = self.within
        gram = root @ root.T if len(root) < root.shape[1] else root.T @ root
        squared_norm, trace = np.vdot(gram, gram), np.trace(gram)
        # The trace equals the number of varying columns, since each has a scatter of 1.
        dispersion = squared_norm - trace**2 / max(trace, 1)
        if dispersion <= 0:
            return 1.0
        intensity = (squared_norm + trace**2) / ((self.degrees_of_freedom + 1) * dispersion)
        return min(1.0, float(intensity))

    def compute_discriminants(self, shrinkage: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the components as rows, and their descending between/within scatter ratios."""
        vectors = self._compute_canonical_vectors(shrinkage)
        within = (1 - shrinkage) * sum_column_squares(self.within @ vectors.T)
        within += shrinkage * sum_column_squares(vectors.T)
        ratios = sum_column_squares(self.between @ vectors.T) / np.maximum(within, RELATIVE_ZERO)
        is_perfect = within < RELATIVE_ZERO
        if is_perfect.any():
            # These ratios are all infinite. Order by margin, the limit as shrinkage tends to 0.
            squares, rotation = np.linalg.eigh(vectors[is_perfect] @ vectors[is_perfect].T)
            vectors[is_perfect] = rotation.T @ vectors[is_perfect]
            squares = np.maximum(squares, RELATIVE_ZERO * squares[-1])
            ratios[is_perfect] = squares[-1] / squares / RELATIVE_ZERO
            within[is_perfect] = _PERFECT_SEPARATION_SCALE**-2
        order = np.argsort(-ratios, kind="stable")
        return (vectors * np.sqrt(self.degrees_of_freedom / within)[:, None])[order], ratios[order]

    def compute_within_whitening(self) -> np.ndarray:
        """Return rows that whiten the range of the within-class covariance, for unweighted columns.

        Columns are first scaled to equal within-class variance, as in scikit-learn's SVD solver.
        """
        squares = sum_column_squares(self.within)
        scales = np.where(squares > RELATIVE_ZERO, squares, np.inf) ** -0.5
        _, values, basis = np.linalg.svd(self.within * scales, full_matrices=False)
        rank = np.count_nonzero(values[: self.degrees_of_freedom] > _MIN_WITHIN_SINGULAR_VALUE)
        gains = np.sqrt(self.degrees_of_freedom) / values[:rank, None]
        return gains * basis[:rank] * (scales * self.weights)

    def compute_patterns(self, components: np.ndarray) -> np.ndarray:
        """Return the least-squares coefficients of the unweighted columns on the scores."""
        total = np.vstack([self.within, self.between])
        scores = total @ components.T
        norms = np.sqrt(sum_column_squares(scores))
        scores /= norms
        coefficients = np.linalg.solve(scores.T @ scores, scores.T @ total) / norms[:, None]
        return coefficients / np.where(self.weights > 0, self.weights, 1)

    def _compute_canonical_vectors(self, shrinkage: float) -> np.ndarray:
        """Return the discriminant directions, each with a total scatter of 1.

        Whitening by the total scatter preserves the null space of the within-class scatter,
        which holds the most discriminative directions.
        """
        total = np.vstack([np.sqrt(1 - shrinkage) * self.within, self.between])
        eigenvalues, basis = decompose_scatter(total, self.noise, self.max_rank)
        basis /= np.sqrt(eigenvalues[: len(basis), None] + shrinkage)
        _, correlations, rotation = np.linalg.svd(self.between @ basis.T, full_matrices=False)
        count = np.count_nonzero(correlations[: len(self.between) - 1] > _MIN_CANONICAL_CORRELATION)
        if count == 0:
            raise InputError("The classes all have the same mean, so no component separates them.")
        return rotation[:count] @ basis
