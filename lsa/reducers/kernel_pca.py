"""Kernel PCA: exact if the kernel matrix fits in memory, else by Nyström approximation."""

import logging
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from lsa.errors import InputError
from lsa.linalg.lanczos import create_random_generator
from lsa.linalg.rank_selection import RankSetting, check_components, normalize_signs
from lsa.reducers.column_statistics import compute_column_statistics, standardize_columns
from lsa.reducers.kernel_functions import KERNELS, Kernel, KernelEvaluator, check_overflow
from lsa.reducers.kernel_solvers import (
    KernelEigenpairs,
    needs_full_eigendecomposition,
    solve_exact_kernel,
)
from lsa.reducers.model import Model
from lsa.reducers.nystroem import solve_nystroem
from lsa.reducers.row_blocks import fill_rows
from lsa.reducers.validation import (
    Matrix,
    check_finite,
    check_row_count,
    convert_to_dense,
    is_sparse,
)
from lsa.runtime.blas import limit_blas_for_small_fit
from lsa.runtime.memory import format_size, resolve_memory_budget
from lsa.validation import check_choice, check_count, check_number

log = logging.getLogger(__name__)

_DEFAULT_MEMORY_BYTES = 2 * 10**9
_MAX_SPARSE_DENSITY = 0.1  # Denser matrices are multiplied faster by BLAS.
_CSR_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True, kw_only=True, eq=False)
class KernelPCAModel(Model):
    """The map `kernel((X - mean) / scale, X_fit) @ dual_coef + intercept`.

    If `kernel` is "precomputed", X holds the kernel values and `X_fit` has no rows.
    """

    kernel: str
    gamma: float
    degree: float
    coef0: float
    X_fit: Matrix  # The training rows or the landmarks, after any standardization.
    dual_coef: np.ndarray  # (len(X_fit), n_components)
    intercept: np.ndarray
    eigenvalues: np.ndarray
    explained_variance_ratio: np.ndarray
    spectrum: np.ndarray  # The ratios of all computed components, including those not kept.
    approximate: bool
    n_samples_seen: int
    mean: np.ndarray | None = None
    scale: np.ndarray | None = None
    # The kernel ridge regression from scores back to rows, if it was fitted.
    X_transformed_fit: np.ndarray | None = None
    inverse_coef: np.ndarray | None = None

    @property
    def n_components(self) -> int:
        return len(self.eigenvalues)

    @property
    def explained_variance(self) -> np.ndarray:
        return self.eigenvalues / (self.n_samples_seen - 1)

    @property
    def eigenvectors(self) -> np.ndarray:
        """Of the centred kernel matrix, one row for each row of `X_fit`."""
        if not self.approximate:
            return self.dual_coef * np.sqrt(self.eigenvalues)
        scores = replace(self, mean=None, scale=None).transform(self.X_fit)
        return scores / np.sqrt(np.where(self.eigenvalues > 0, self.eigenvalues, 1))

    def transform(self, matrix: Matrix) -> np.ndarray:
        check_finite(matrix)

        def score_block(block: slice) -> np.ndarray:
            return self.evaluate_kernel(matrix[block]) @ self.dual_coef + self.intercept

        scores = np.empty((matrix.shape[0], self.n_components), matrix.dtype)
        column_count = max(len(self.dual_coef), 0 if is_sparse(self.X_fit) else matrix.shape[1])
        check_overflow(fill_rows(scores, score_block, column_count))
        return scores

    def evaluate_kernel(self, rows: Matrix) -> np.ndarray:
        """Return the kernel between `rows` and `X_fit`, up to terms that centring removes."""
        if self.kernel == "precomputed":
            return rows
        if self.scale is not None:
            rows = standardize_columns(convert_to_dense(rows), self.mean, self.scale)
        evaluator = self._evaluator
        return evaluator.evaluate_pairs(evaluator.prepare_rows(rows), evaluator.reference)

    def to_state(self) -> dict[str, Any]:
        state = super().to_state()
        if is_sparse(self.X_fit):
            rows = state.pop("X_fit")
            state |= {f"X_fit_{part}": getattr(rows, part) for part in _CSR_PARTS}
        return state

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        if "X_fit_data" in state:
            parts = tuple(state[f"X_fit_{part}"] for part in _CSR_PARTS)
            rows = sparse.csr_array(parts, (len(parts[2]) - 1, state["n_features_in"]))
            rows.check_format()
            state = {**state, "X_fit": rows}
        return super().from_state(state)

    @cached_property
    def _evaluator(self) -> KernelEvaluator:
        kernel = Kernel(self.kernel, self.gamma, self.degree, self.coef0)
        return KernelEvaluator(kernel, self.X_fit)


def fit_kernel_pca(matrix: Matrix, **parameters: Any) -> KernelPCAModel:
    """Return only the model of `solve_kernel_pca`."""
    return solve_kernel_pca(matrix, **parameters)[0]


def solve_kernel_pca(
    matrix: Matrix,
    n_components: RankSetting | None = None,
    *,
    kernel: str = "rbf",
    gamma: float | None = None,
    degree: float = 3,
    coef0: float = 1.0,
    scale: bool = False,
    indicator_features: Sequence[int] | None = None,
    memory: int | str | None = None,
    n_landmarks: int = 2000,
    random_state: Any = 0,
) -> tuple[KernelPCAModel, np.ndarray | None]:
    """Return the model, and the float64 scores of `matrix` if the solver produced them."""
    function = _create_kernel(kernel, gamma, degree, coef0, matrix.shape[1])
    check_choice("scale", scale, (True, False))
    check_count("n_landmarks", n_landmarks, 2)
    n_components = None if n_components is None else check_components(n_components)
    check_row_count(matrix)
    check_finite(matrix)
    rng, row_count = create_random_generator(random_state), matrix.shape[0]
    if is_sparse(matrix) and (scale or matrix.nnz > _MAX_SPARSE_DENSITY * np.prod(matrix.shape)):
        matrix = matrix.toarray()
    mean = divisors = None
    if scale:
        statistics = compute_column_statistics(matrix)
        mean, divisors = statistics.mean, statistics.compute_scale(indicator_features)
    rows = standardize_columns(matrix, mean, divisors)
    is_approximate = _exceeds_memory(row_count, n_components, memory, n_landmarks)
    if is_approximate:
        reference = rows[np.sort(rng.choice(row_count, n_landmarks, replace=False))]
        with limit_blas_for_small_fit(row_count, n_landmarks):
            result = solve_nystroem(rows, KernelEvaluator(function, reference), n_components)
    else:
        reference = rows.copy()
        result = solve_exact_kernel(KernelEvaluator(function, reference), n_components, rng)
    return build_kernel_model(
        result,
        function,
        n_components,
        n_features_in=matrix.shape[1],
        X_fit=reference,
        approximate=is_approximate,
        n_samples_seen=row_count,
        mean=mean,
        scale=divisors,
    )


def build_kernel_model(
    result: KernelEigenpairs, kernel: Kernel, n_components: RankSetting | None, **fields: Any
) -> tuple[KernelPCAModel, np.ndarray | None]:
    """Return the model of `result` and any scores, with normalized signs."""
    count = result.coefficients.shape[1]
    if count == 0:
        raise InputError(
            f"The {kernel.name} kernel finds no difference between the rows; "
            "standardize the columns, or try another `gamma` or `kernel`."
        )
    spectrum = result.values / result.total
    _warn_if_short(spectrum[:count], n_components)
    dual_coef = np.ascontiguousarray(normalize_signs(result.coefficients.T.copy()).T)
    signs = np.sign(np.einsum("ij,ij->j", dual_coef, result.coefficients))
    model = KernelPCAModel(
        kernel=kernel.name,
        gamma=kernel.gamma,
        degree=kernel.degree,
        coef0=kernel.coef0,
        dual_coef=dual_coef,
        intercept=result.intercept * signs,
        eigenvalues=result.values[:count],
        explained_variance_ratio=spectrum[:count],
        spectrum=spectrum,
        **fields,
    )
    return model, None if result.scores is None else result.scores * signs


def _create_kernel(
    name: str, gamma: float | None, degree: float, coef0: float, column_count: int
) -> Kernel:
    gamma = 1 / column_count if gamma is None else gamma
    check_choice("kernel", name, KERNELS)
    check_number("gamma", gamma, 0, sys.float_info.max)
    check_number("coef0", coef0, -sys.float_info.max, sys.float_info.max)
    check_number("degree", degree, 0, sys.float_info.max)
    return Kernel(name, float(gamma), float(degree), float(coef0))


def _exceeds_memory(
    row_count: int, n_components: RankSetting | None, memory: int | str | None, n_landmarks: int
) -> bool:
    """Return whether landmarks must replace the exact kernel matrix, and log a notice if so."""
    budget = None if memory is None else resolve_memory_budget(memory)
    if row_count <= n_landmarks:
        return False
    # Half a float64 matrix; LAPACK adds the full matrix, the eigenvectors and its workspace.
    is_full = needs_full_eigendecomposition(row_count, n_components)
    required_bytes = row_count**2 * (36 if is_full else 4)
    if required_bytes <= (budget or min(_DEFAULT_MEMORY_BYTES, resolve_memory_budget())):
        return False
    log.warning(
        "The exact kernel of %s rows would take %s, so it is approximated from %s landmarks "
        "(Nyström's method).",
        f"{row_count:,}",
        format_size(required_bytes),
        f"{n_landmarks:,}",
    )
    return True


def _warn_if_short(ratios: np.ndarray, n_components: RankSetting | None) -> None:
    """Log a notice if the kept components fall short of the requested count or ratio."""
    count = len(ratios)
    if isinstance(n_components, int) and count < n_components:
        log.warning("Kept k = %d, not %d: no other eigenvalue is positive.", count, n_components)
    elif isinstance(n_components, float) and ratios.sum() < n_components - 1e-6:
        log.warning(
            "Stopped at %d components, which hold %.1f%% of the variance, not %g%%; "
            "lower `gamma`, or give `n_components` as a count.",
            count,
            100 * ratios.sum(),
            100 * n_components,
        )
