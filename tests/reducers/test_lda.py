import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.linalg import eigh
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import LeaveOneOut, cross_val_score
from sklearn.neighbors import NearestCentroid

from lsa import LDA
from lsa.errors import InputError
from lsa.reducers.lda import cross_validate_lda, fit_lda

X, Y = load_iris(return_X_y=True)


def make_blobs(row_count, column_count, classes, seed=0, separation=1.0):
    rng = np.random.default_rng(seed)
    centers, y = (
        separation * rng.standard_normal((classes, column_count)),
        np.arange(row_count) % classes,
    )
    return centers[y] + rng.standard_normal((row_count, column_count)), y


def subtract_class_means(X, y):
    return X - pd.DataFrame(X).groupby(y).transform("mean").to_numpy()


@pytest.mark.parametrize(
    "matrix",
    [
        X,
        np.column_stack([X, X[:, 1]]),
        np.column_stack([np.full(150, 0.1), X]),
        X * [1e-9, 1, 1e9, 1e3],
        X + 1e9,
        np.column_stack([X, X @ [0.3, 1, 2, 0] + 1e9]),
        np.column_stack([X, X[:, 0] * 2.54]).astype(np.float32),
        X @ np.vander([1, 1.01, 1.02, 1.03]),
    ],
    ids=["plain", "copy", "constant", "units", "offset", "sum", "float32", "ill-conditioned"],
)
def test_iris_result_is_invariant_to_column_transformations(matrix):
    model = LDA().fit(matrix, Y)
    assert_allclose(model.explained_variance_ratio_, [0.99121, 0.00879], atol=5e-6)
    assert_allclose(abs(model.transform(matrix)), abs(LDA().fit_transform(X, Y)), atol=1e-4)


@given(st.integers(2, 12), st.integers(1, 12), st.integers(0, 99))
def test_agrees_with_scikit_learn(classes, column_count, seed):
    X, y = make_blobs(101, column_count, classes, seed)
    actual, reference = LDA().fit(X, y), LinearDiscriminantAnalysis(solver="eigen").fit(X, y)
    assert_allclose(
        actual.explained_variance_ratio_, reference.explained_variance_ratio_, atol=1e-9
    )
    assert_allclose(actual.means_, reference.means_)
    within_residuals = subtract_class_means(actual.transform(X), y)
    assert_allclose(
        within_residuals.T @ within_residuals / (101 - classes),
        np.eye(actual.n_components_),
        atol=1e-8,
    )


@pytest.mark.parametrize("shrinkage", [None, "auto", 0.3])
def test_a_column_equal_to_the_label_separates_the_classes_fully(shrinkage):
    matrix = np.column_stack([make_blobs(150, 4, 3, separation=0.1)[0], Y])
    first = LDA(shrinkage=shrinkage).fit_transform(matrix, Y)[:, :1]
    assert np.abs(subtract_class_means(first, Y)).max() < 1e-5 * first.std()
    assert len(np.unique(first.round(-2))) == 3


@pytest.mark.parametrize("shape", [(60, 8), (20, 50)])
@pytest.mark.parametrize("shrinkage", [0.01, 0.5, 1])
def test_shrinkage_solves_the_shrunk_eigenproblem_in_any_units(shape, shrinkage):
    X, y = make_blobs(*shape, 4)
    within = subtract_class_means(X, y).T @ subtract_class_means(X, y)
    between = np.cov(X.T) * (len(X) - 1) - within
    shrunk = (1 - shrinkage) * within + shrinkage * np.diag(within.diagonal())
    values, vectors = (part[..., :-4:-1] for part in eigh(between, shrunk))
    units = np.logspace(-5, 5, shape[1])
    model = LDA(shrinkage=shrinkage).fit(X * units, y)
    assert_allclose(model.explained_variance_ratio_, values / values.sum())
    assert_allclose(abs(model.components_ * units), abs(vectors.T) * np.sqrt(len(X) - 4), 1e-5)


@pytest.mark.parametrize("shrinkage", [None, "auto"])
def test_more_columns_than_rows_still_classifies_new_rows(shrinkage, caplog):
    X, y = make_blobs(340, 500, 4, separation=0.4)
    scores = LDA(shrinkage=shrinkage).fit(X[:40], y[:40]).transform(X)
    centers = np.array([scores[:40][y[:40] == label].mean(axis=0) for label in range(4)])
    predictions = np.linalg.norm(scores[40:, None] - centers, axis=2).argmin(axis=1)
    assert np.mean(predictions == y[40:]) > 0.95
    assert ("shrinkage" in caplog.text) == (shrinkage is None)


def test_automatic_shrinkage_helps_when_rows_are_few():
    X, y = make_blobs(1000, 50, 2, separation=0.4)
    accuracy = {}
    for shrinkage in (None, "auto"):
        scores = LDA(shrinkage=shrinkage).fit(X[:60], y[:60]).transform(X)
        accuracy[shrinkage] = NearestCentroid().fit(scores[:60], y[:60]).score(scores[60:], y[60:])
    assert accuracy["auto"] > accuracy[None] + 0.1


@given(
    st.lists(st.integers(1, 149), max_size=20, unique=True), st.sampled_from([None, "auto", 0.2])
)
def test_partial_fit_equals_fit_when_classes_appear_in_later_chunks(split_indices, shrinkage):
    labels, matrix = np.array(["virginica", "a", "mid"])[Y], np.column_stack([X, X[:, 0]]) + 1e6
    single_fit, chunked = LDA(shrinkage=shrinkage).fit(matrix, labels), LDA(shrinkage=shrinkage)
    for indices in np.split(np.arange(150), sorted(split_indices)):
        chunked.partial_fit(matrix[indices], labels[indices].tolist())
    assert list(chunked.classes_) == ["a", "mid", "virginica"]
    assert_allclose(chunked.transform(matrix), single_fit.transform(matrix), atol=1e-6)


def test_partial_fit_continues_after_save(tmp_path):
    labels = pd.Series(["b", "c", "a"])[Y]
    LDA().partial_fit(X[:90], labels[:90]).save(tmp_path / "model")
    model = LDA.load(tmp_path / "model").partial_fit(X[90:], labels[90:])
    assert_allclose(model.transform(X), LDA().fit_transform(X, Y), atol=1e-10)


@pytest.mark.parametrize(
    ("n_components", "k"), [(0.95, 1), (0.999, 2), ("elbow", 1), (1, 1), (3, 2)]
)
def test_n_components_accepts_count_ratio_and_elbow(n_components, k, caplog):
    model = LDA(n_components).fit(X, Y)
    assert (model.transform(X).shape[1], len(model.spectrum_)) == (k, 2)
    assert len(caplog.messages) == (n_components == 3)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.zeros(150), "one class"),
        (np.arange(150), "of its own"),
        (X[:, 0], "continuous"),
        (Y[1:], "150 rows but y has 149"),
        (pd.Series(["a", "b", None], dtype="string")[Y], "missing.*row 100"),
        (np.where(Y == 1, np.nan, Y), "row 50"),
        (np.array([1, "b", "c"], object)[Y], "mixes"),
    ],
)
def test_an_unusable_target_is_rejected(y, message):
    with pytest.raises(InputError, match=message):
        LDA().fit(X, y)


def test_classes_with_one_mean_are_rejected():
    with pytest.raises(InputError, match="same mean"):
        LDA().fit(np.vstack([X, X]), np.repeat([0, 1], 150))


@pytest.mark.parametrize("shrinkage", [-0.1, 2, "yes", np.nan])
def test_invalid_shrinkage_is_rejected(shrinkage):
    with pytest.raises(InputError, match="shrinkage"):
        LDA(shrinkage=shrinkage).fit(X, Y)


@given(st.integers(2, 6), st.integers(1, 8), st.integers(0, 99))
def test_posteriors_agree_with_scikit_learn_for_any_n_components(class_count, column_count, seed):
    X, y = make_blobs(83, column_count, class_count, seed)
    model, reference = fit_lda(X + 1e6, y, 1), LinearDiscriminantAnalysis().fit(X, y)
    assert_allclose(model.predict_proba(X + 1e6), reference.predict_proba(X), atol=1e-7)
    assert model.predict(X + 1e6).tolist() == reference.predict(X).tolist()


def test_cross_validated_accuracy_equals_scikit_learns_when_leaving_one_out():
    X, y = make_blobs(40, 5, 3, separation=0.5)
    expected = cross_val_score(LinearDiscriminantAnalysis(), X, y, cv=LeaveOneOut()).mean()
    assert cross_validate_lda(X, y, fold_count=40) == pytest.approx(expected)


def test_cross_validated_accuracy_is_near_chance_on_noise_and_ignores_spelling(caplog):
    X, y = make_blobs(60, 80, 3, separation=0)
    accuracy = cross_validate_lda(X, y)
    assert accuracy < 0.5
    assert cross_validate_lda(X, np.array(["z", "a", "m"], object)[y]) == accuracy
    assert not caplog.messages


def test_cross_validation_predicts_the_majority_for_a_fold_that_cannot_be_fitted():
    assert cross_validate_lda(np.array([[0.0], [0.1], [0.2], [9]]), np.array([0, 0, 0, 1])) == 0.75


def test_partial_fit_validates_parameters_at_once_and_reports_classes_before_solving():
    with pytest.raises(InputError, match="shrinkage"):
        LDA(shrinkage=2).partial_fit(X, Y)
    assert LDA().partial_fit(X[:5], Y[:5], classes=[0, 1, 2]).classes_.tolist() == [0]
