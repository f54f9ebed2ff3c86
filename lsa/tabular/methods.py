"""The reducers available for tables, by method name, with their parameters and memory estimates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from lsa.errors import InputError
from lsa.validation import check_choice

CHUNK_CELLS = 2_000_000
MAX_KERNEL_BYTES = 2 * 10**9  # Fixed, so that kernel PCA gives the same result on any machine.
_BUDGETED_CHUNK_BYTES = 80_000_000  # Already part of the base budget.


def get_chunk_row_count(feature_count: int) -> int:
    """Return the rows per incremental update. A merge costs as much as 4 rows per feature."""
    return max(CHUNK_CELLS // feature_count, 4 * feature_count)


def _estimate_incremental_bytes(row_count: int, feature_count: int) -> int:
    chunk_rows = min(row_count, get_chunk_row_count(feature_count))
    total = 8 * feature_count * (3 * chunk_rows + 14 * min(row_count, feature_count))
    return max(0, total - _BUDGETED_CHUNK_BYTES)


def _estimate_dense_bytes(
    row_count: int, feature_count: int, copies: float, fixed_bytes: int = 0
) -> int:
    workspace_rows = copies * row_count + 10 * min(row_count, feature_count)
    return int(8 * feature_count * workspace_rows) + 64 * row_count + fixed_bytes


def _estimate_kernel_bytes(row_count: int, feature_count: int) -> int:
    kernel_bytes = max(36 * min(row_count, 2000) ** 2, 4 * row_count**2 + 16_000 * row_count)
    if 4 * row_count**2 > MAX_KERNEL_BYTES:  # The Nyström approximation with 2,000 landmarks.
        kernel_bytes = 400_000_000
    return _estimate_dense_bytes(row_count, feature_count, 3, kernel_bytes)


@dataclass(frozen=True)
class Method:
    reducer: str  # Its name in the registry.
    title: str
    parameters: tuple[str, ...]
    estimate_bytes: Callable[[int, int], int]  # From the row count and feature count.
    prefix: str = ""  # Of its component names.
    is_supervised: bool = False
    is_incremental: bool = False
    is_centered: bool = True
    accepts_sparse: bool = False
    drops_first_level: bool = False  # Dummy coding, for methods that collinearity disturbs.

    @property
    def explained_quantity(self) -> str:
        """The quantity of which `explained_variance_ratio` gives fractions."""
        if self.is_supervised:
            return "separation between classes"
        return "variance" if self.is_centered else "sum of squares"


_estimate_svd_bytes = partial(_estimate_dense_bytes, copies=4)
_estimate_selector_bytes = partial(_estimate_dense_bytes, copies=1.5)
REDUCTIONS = {
    "pca": Method(
        "PCA",
        "PCA",
        ("scale", "whiten", "rotation", "diagnostics"),
        _estimate_incremental_bytes,
        "PC",
        is_incremental=True,
        accepts_sparse=True,
    ),
    "kpca": Method(
        "KernelPCA",
        "Kernel PCA",
        ("scale", "kernel", "gamma", "degree", "coef0"),
        _estimate_kernel_bytes,
        "KPC",
    ),
    "lda": Method(
        "LDA",
        "LDA",
        ("scale", "shrinkage"),
        _estimate_incremental_bytes,
        "LD",
        is_supervised=True,
        is_incremental=True,
    ),
    "svd": Method(
        "TruncatedSVD",
        "Truncated SVD",
        ("scale",),
        _estimate_svd_bytes,
        "SV",
        is_centered=False,
        accepts_sparse=True,
    ),
    "randomized": Method(
        "RandomizedSVD",
        "Randomized SVD",
        ("scale",),
        _estimate_svd_bytes,
        "SV",
        is_centered=False,
        accepts_sparse=True,
    ),
}
SELECTIONS = {
    "correlation": Method(
        "CorrelationFilter",
        "Correlation filter",
        ("threshold",),
        _estimate_selector_bytes,
        drops_first_level=True,
    ),
    "backward": Method(
        "BackwardElimination",
        "Backward elimination",
        ("alpha", "fit_intercept"),
        _estimate_selector_bytes,
        is_supervised=True,
        drops_first_level=True,
    ),
    "importance": Method(
        "ImportanceSelector",
        "Selection by importance",
        ("n_components", "threshold", "estimator"),
        partial(_estimate_dense_bytes, copies=3, fixed_bytes=150_000_000),
        accepts_sparse=True,
        is_supervised=True,
    ),
}
_KERNEL_PARAMETERS = {
    "rbf": ("gamma",),
    "poly": ("gamma", "degree", "coef0"),
    "sigmoid": ("gamma", "coef0"),
    "cosine": (),
    "linear": (),
}
METHODS = REDUCTIONS | SELECTIONS


def resolve_method(
    name: str, methods: Mapping[str, Method], parameters: Mapping[str, Any], target: object
) -> Method:
    """Return `methods[name]`, after validating `parameters` and `target` for it."""
    check_choice("method", name, methods)
    method = methods[name]
    for parameter in parameters:
        if parameter not in method.parameters:
            owners = [other for other in methods if parameter in methods[other].parameters]
            hint = f"; it applies to {' and '.join(owners)}" if owners else ""
            raise InputError(f"Method {name} has no parameter `{parameter}`{hint}.")
    if name == "kpca":
        check_choice("kernel", kernel := parameters.get("kernel", "rbf"), _KERNEL_PARAMETERS)
        for parameter in parameters.keys() - {"scale", "kernel", *_KERNEL_PARAMETERS[kernel]}:
            owners = [other for other, names in _KERNEL_PARAMETERS.items() if parameter in names]
            raise InputError(
                f"The {kernel} kernel has no `{parameter}`; set `kernel` to {' or '.join(owners)}."
            )
    if {"n_components", "threshold"} <= parameters.keys():
        raise InputError("Both `n_components` and `threshold` set the column count; choose one.")
    if method.is_supervised and target is None:
        raise InputError(f"Method {name} needs a target column; name it with `target`.")
    return method
