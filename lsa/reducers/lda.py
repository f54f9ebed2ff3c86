"""Fisher's linear discriminant analysis. Columns may be collinear, constant or outnumber rows."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from lsa.errors import InputError
from lsa.linalg.rank_selection import RankSetting, check_components, normalize_signs, select_rank
from lsa.reducers.column_statistics import sum_column_squares
from lsa.reducers.model import CenteredLinearModel, check_scores
from lsa.reducers.moments import Moments, compute_moments
from lsa.reducers.row_blocks import fill_rows
from lsa.reducers.scatter_factors import ScatterFactors
from lsa.reducers.validation import Matrix, check_row_count, encode_labels, validate_target
from lsa.runtime.blas import limit_blas_for_small_fit
from lsa.validation import check_number

log = logging.getLogger(__name__)

_MAX_FRACTIONAL_LABELS = 20


@dataclass(frozen=True, kw_only=True, eq=False)
class LDAModel(CenteredLinearModel):
    """`components` are scaled to a pooled within-class variance of 1."""

    patterns: np.ndarray  # (n_components, n_features), the regression of the columns on the scores.
    classes: np.ndarray
    means: np.ndarray  # (n_classes, n_features)
    priors: np.ndarray
    shrinkage: float
    # Decision values are `(X - mean) @ class_coef.T + class_intercept`. Format 1 has neither.
    class_coef: np.ndarray | None = None
    class_intercept: np.ndarray | None = None
    covariance: np.ndarray | None = None  # Within classes; stored only on request.

    @property
    def inverse_basis(self) -> np.ndarray:
        return self.patterns

    @property
    def decision_map(self) -> tuple[np.ndarray, np.ndarray]:
        """`class_coef` and `class_intercept`, derived from `components` if they are not stored."""
        if self.class_coef is None or self.class_intercept is None:
            return _compute_decision_map(self, self.components)
        return self.class_coef, self.class_intercept

    def compute_decision_values(self, matrix: np.ndarray) -> np.ndarray:
        """Return log posteriors up to a constant for each row, shape (n_rows, n_classes)."""
        coef, intercept = self.decision_map
        values = np.empty((len(matrix), len(coef)))
        fill_rows(values, lambda block: (matrix[block] - self.mean) @ coef.T, max(coef.shape))
        check_scores(values, matrix)
        return np.add(values, intercept, out=values)

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        """Return the most probable label of each row, using all discriminants, kept or not."""
        return self.classes[self.compute_decision_values(matrix).argmax(axis=1)]

    def predict_log_proba(self, matrix: np.ndarray) -> np.ndarray:
        values = self.compute_decision_values(matrix)
        values -= values.max(axis=1, keepdims=True)
        return values - np.log(np.exp(values).sum(axis=1, keepdims=True))

    def predict_proba(self, matrix: np.ndarray) -> np.ndarray:
        """Return posterior probabilities, shape (n_rows, n_classes), in the order of `classes`."""
        return np.exp(self.predict_log_proba(matrix))

    def to_state(self) -> dict[str, Any]:
        labels = self.classes.tolist()
        if not all(isinstance(label, str | int | float) for label in labels):
            labels = list(map(str, labels))  # JSON has no dates, for example.
        return super().to_state() | {"classes": labels}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> Self:
        return super().from_state({**state, "classes": np.array(state["classes"])})


def fit_lda(
    data: Matrix | Moments,
    target: np.ndarray | None = None,
    n_components: RankSetting | None = None,
    *,
    shrinkage: float | str | None = None,
) -> LDAModel:
    """Fit to a matrix and its class labels, or to the result of `update_lda_moments`."""
    n_components = check_lda_parameters(n_components, shrinkage)
    if not isinstance(data, Moments):
        assert target is not None
        check_row_count(data)
        data = update_lda_moments(None, data, target)
    model = _solve_lda(data, n_components, shrinkage)
    count, class_count = model.n_components, len(model.classes)
    if isinstance(n_components, int) and count < n_components:
        message = "Kept k = %d, not %d: that is the rank of the %d class means."
        log.warning(message, count, n_components, class_count)
    max_rank = min(data.row_count - 1, int(np.count_nonzero(model.var)))
    if not shrinkage and max_rank > data.row_count - class_count:
        log.warning(
            "With %d columns and only %d rows, any classes are separable; "
            '`shrinkage="auto"` generalizes better to new rows.',
            model.n_features_in,
            data.row_count,
        )
    return model


def check_lda_parameters(n_components: object, shrinkage: object) -> RankSetting | None:
    """Validate both parameters, and return `n_components` as a plain value."""
    if shrinkage not in (None, "auto"):
        check_number("shrinkage", shrinkage, 0, 1)
    return None if n_components is None else check_components(n_components)


def cross_validate_lda(
    matrix: np.ndarray,
    target: np.ndarray,
    shrinkage: float | str | None = None,
    fold_count: int = 5,
) -> float:
    """Return the accuracy under stratified k-fold cross-validation with a fixed seed.

    A fold whose training rows cannot be fitted predicts their most frequent class.
    """
    check_row_count(matrix)
    labels = _encode_classes(validate_target(target, len(matrix)))[1]
    # Classes are ordered by first appearance, so that their spelling does not affect the folds.
    first_rows = np.unique(labels, return_index=True)[1]
    order = np.lexsort((np.random.default_rng(0).random(len(labels)), first_rows[labels]))
    folds = [order[start::fold_count] for start in range(min(fold_count, len(order)))]
    fold_moments = [update_lda_moments(None, matrix[rows], labels[rows]) for rows in folds]
    correct_count = 0
    for index, rows in enumerate(folds):
        training = reduce(_merge_moments, fold_moments[:index] + fold_moments[index + 1 :])
        assert training.classes is not None
        try:
            predictions = _solve_lda(training, None, shrinkage).predict(matrix[rows])
        except InputError:
            predictions = training.classes[training.counts.argmax()]
        correct_count += int(np.count_nonzero(predictions == labels[rows]))
    return correct_count / len(labels)


def update_lda_moments(moments: Moments | None, chunk: Matrix, target: np.ndarray) -> Moments:
    """Add the rows of `chunk` to `moments`, which is None for the first. Classes may be new."""
    classes, groups = _encode_classes(validate_target(target, chunk.shape[0]))
    chunk_moments = replace(compute_moments(chunk, groups=groups), classes=classes)
    return chunk_moments if moments is None else _merge_moments(moments, chunk_moments)


def _solve_lda(
    moments: Moments, n_components: RankSetting | None, shrinkage: float | str | None
) -> LDAModel:
    assert moments.classes is not None
    _check_class_count(moments.row_count, len(moments.classes))
    with limit_blas_for_small_fit(*moments.root.shape):
        factors = ScatterFactors.from_moments(moments, unit_within_scatter=bool(shrinkage))
        intensity = factors.estimate_shrinkage() if shrinkage == "auto" else float(shrinkage or 0)
        discriminants, ratios = factors.compute_discriminants(intensity)
        count = select_rank(ratios, ratios.sum(), n_components or len(ratios))
        components = normalize_signs(discriminants[:count])
        spectrum = ratios / ratios.sum()
        model = LDAModel(
            n_features_in=len(factors.weights),
            components=components * factors.weights,
            patterns=factors.compute_patterns(components),
            explained_variance_ratio=spectrum[:count],
            spectrum=spectrum,
            mean=factors.statistics.mean,
            var=factors.statistics.variance,
            n_samples_seen=moments.row_count,
            classes=moments.classes,
            means=moments.means,
            priors=moments.counts / moments.row_count,
            shrinkage=intensity,
        )
        whitening = discriminants * factors.weights
        if not intensity and factors.max_rank > factors.degrees_of_freedom:
            # The discriminants then lie in the null space of the within-class scatter, where
            # the training classes separate by chance. The pseudo-inverse generalizes better.
            pseudo_inverse_root = factors.compute_within_whitening()
            whitening = pseudo_inverse_root if len(pseudo_inverse_root) else whitening
        coef, intercept = _compute_decision_map(model, whitening)
    return replace(model, class_coef=coef, class_intercept=intercept)


def _compute_decision_map(
    model: LDAModel, discriminants: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return Bayes' rule for Gaussian classes with the maximum-likelihood pooled covariance."""
    row_count = model.n_samples_seen
    whitening = discriminants * np.sqrt(row_count / (row_count - len(model.classes)))
    centroids = (model.means - model.mean) @ whitening.T
    with np.errstate(divide="ignore"):  # A prior of 0 rules its class out.
        return centroids @ whitening, np.log(model.priors) - sum_column_squares(centroids.T) / 2


def _merge_moments(left: Moments, right: Moments) -> Moments:
    """Merge moments whose classes may differ."""
    known, classes = left.classes, right.classes
    assert known is not None and classes is not None
    # dtype=object stops numpy from converting numbers to strings when the label types differ.
    same_kind = (known.dtype.kind in "biuf") == (classes.dtype.kind in "biuf")
    labels = np.concatenate([known, classes], dtype=None if same_kind else object)
    classes, indices = _encode_classes(labels)
    return left.reindex_groups(indices[: len(known)], classes).merge(
        right.reindex_groups(indices[len(known) :], classes)
    )


def _encode_classes(target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    classes, indices = encode_labels(target)
    if classes.dtype.kind == "f" and np.count_nonzero(classes % 1) > _MAX_FRACTIONAL_LABELS:
        raise InputError(
            f"The target is continuous, with {len(classes)} distinct values, but LDA needs "
            "classes; bin the values, or use PCA."
        )
    return classes, indices


def _check_class_count(row_count: int, class_count: int) -> None:
    if class_count < 2:
        raise InputError("The target has only one class; LDA needs at least two.")
    if row_count == class_count:
        raise InputError(
            f"Each of the {row_count} rows is in a class of its own. The number of samples must "
            "be more than the number of classes."
        )
