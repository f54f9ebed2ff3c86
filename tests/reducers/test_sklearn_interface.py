"""scikit-learn's constructor arguments, methods and attributes, checked against scikit-learn."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import decomposition, discriminant_analysis
from sklearn.covariance import OAS
from sklearn.datasets import load_wine
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

import lsa
from lsa.errors import InputError
from lsa.reducers import saving

RAW, Y = load_wine(return_X_y=True)
X = scale(RAW)
SPARSE = sparse.random_array((900, 400), density=0.03, format="csr", rng=0)
PAIRS = [
    (lsa.TruncatedSVD, decomposition.TruncatedSVD),
    (lsa.RandomizedSVD, decomposition.TruncatedSVD),
    (lsa.PCA, decomposition.PCA),
    (lsa.KernelPCA, decomposition.KernelPCA),
    (lsa.LinearDiscriminantAnalysis, discriminant_analysis.LinearDiscriminantAnalysis),
]


def assert_equal_up_to_sign(actual, expected, atol=1e-7):
    assert_allclose(actual * np.sign(np.sum(actual * expected, axis=0)), expected, atol=atol)


@pytest.mark.parametrize(("reducer_class", "reference_class"), PAIRS)
def test_every_argument_and_public_attribute_of_scikit_learn_exists(reducer_class, reference_class):
    reference = reference_class().fit(X, Y)
    reducer = reducer_class(**reference.get_params()).fit(X, Y)
    assert {name for name in dir(reference) if name[0] != "_"} <= set(dir(reducer))


@pytest.mark.parametrize(
    "reducer",
    [
        lsa.PCA(svd_solver="lobpcg"),
        lsa.TruncatedSVD(n_iter=-1),
        lsa.RandomizedSVD(tol="high"),
        lsa.KernelPCA(eigen_solver="full"),
        lsa.LDA(solver="arpack"),
        lsa.LDA(priors=[0.5, 0.5]),
    ],
    ids=repr,
)
def test_an_invalid_solver_parameter_is_named(reducer):
    name = repr(reducer).partition("(")[2].partition("=")[0]
    with pytest.raises(InputError, match=f"`{name}`"):
        reducer.fit(X, Y)


@pytest.mark.parametrize("reducer_class", [lsa.TruncatedSVD, lsa.RandomizedSVD])
@pytest.mark.parametrize("matrix", [SPARSE, SPARSE.T, RAW + 1e4], ids=["tall", "wide", "offset"])
def test_svd_with_arpack_equals_scikit_learns(reducer_class, matrix):
    reducer = reducer_class(5, algorithm="arpack")
    reference = decomposition.TruncatedSVD(5, algorithm="arpack", random_state=0)
    assert_allclose(reducer.fit_transform(matrix), reference.fit_transform(matrix), atol=1e-6)
    assert_allclose(reducer.explained_variance_, reference.explained_variance_, rtol=1e-6)


@pytest.mark.parametrize("n_components", [0, 3, 13, "mle"])
def test_probabilistic_pca_equals_scikit_learns(n_components):
    reducer, reference = lsa.PCA(n_components).fit(X), decomposition.PCA(n_components).fit(X)
    assert reducer.transform(X).shape[1] == reference.n_components_
    assert reducer.noise_variance_ == pytest.approx(reference.noise_variance_)
    assert_allclose(reducer.get_precision(), reference.get_precision(), atol=1e-9)
    assert_allclose(reducer.score_samples(X), reference.score_samples(X))


def test_scaled_pca_scores_rows_in_their_own_units():
    reducer = lsa.PCA(4, scale=True).fit(RAW)
    expected = stats.multivariate_normal(reducer.mean_, reducer.get_covariance()).logpdf(RAW)
    assert_allclose(reducer.score_samples(RAW), expected)
    assert_allclose(reducer.get_covariance() @ reducer.get_precision(), np.eye(13), atol=1e-9)


def test_noise_variance_includes_components_that_lanczos_did_not_compute():
    expected = decomposition.PCA(3, svd_solver="full").fit(SPARSE.toarray()).noise_variance_
    assert lsa.PCA(3).fit(SPARSE).noise_variance_ == pytest.approx(expected)


@pytest.mark.parametrize(
    "parameters",
    [
        {"kernel": "linear"},
        {"kernel": "rbf", "gamma": 0.05},
        {"kernel": "poly", "degree": 2.5, "coef0": 9},
        {
            "kernel": lambda x, y, rate: np.exp(-rate * abs(x - y).sum()),
            "kernel_params": {"rate": 1},
        },
    ],
    ids=["linear", "rbf", "fractional degree", "callable"],
)
def test_kernel_pca_and_its_inverse_equal_scikit_learns(parameters):
    parameters = {"n_components": 3, "fit_inverse_transform": True, "alpha": 0.1, **parameters}
    training, new_rows = X[::4] / 4, X[1::20] / 4
    reducer = lsa.KernelPCA(**parameters).fit(training)
    reference = decomposition.KernelPCA(**parameters).fit(training)
    scores = reducer.transform(new_rows)
    assert_allclose(scores, reference.transform(new_rows), atol=1e-8)
    assert_allclose(reducer.eigenvectors_, reference.eigenvectors_, atol=1e-8)
    assert_allclose(reducer.inverse_transform(scores), reference.inverse_transform(scores), 1e-6)


def test_the_kernel_inverse_undoes_scaling_with_landmarks_and_after_saving(tmp_path):
    reducer = lsa.KernelPCA(13, kernel="linear", scale=True, memory=1, n_landmarks=60)
    reducer.set_params(fit_inverse_transform=True, alpha=1e-9).fit(RAW).save(tmp_path / "model")
    loaded = saving.load(tmp_path / "model")
    assert_allclose(loaded.inverse_transform(loaded.transform(RAW)), RAW, rtol=1e-4)


@pytest.mark.parametrize("kernel", ["rbf", "cosine", "linear", "poly"])
def test_sparse_kernel_pca_gives_the_dense_result_and_can_be_saved(kernel, tmp_path):
    training, new_rows = SPARSE[:400], SPARSE[400:420]
    lsa.KernelPCA(3, kernel=kernel).fit(training).save(tmp_path / "model")
    loaded = saving.load(tmp_path / "model")
    dense = lsa.KernelPCA(3, kernel=kernel).fit(training.toarray())
    assert sparse.issparse(loaded.X_fit_)
    for rows in (new_rows, new_rows.toarray()):
        assert_allclose(loaded.transform(rows), dense.transform(rows), atol=1e-7)


def test_a_precomputed_kernel_can_be_saved_and_a_callable_one_only_pickled(tmp_path):
    kernel, new_kernel = laplacian_kernel(X[:40]), laplacian_kernel(X[40:50], X[:40])
    expected = decomposition.KernelPCA(2, kernel="precomputed").fit(kernel).transform(new_kernel)
    lsa.KernelPCA(2, kernel="precomputed").fit(kernel).save(tmp_path / "model")
    assert_allclose(saving.load(tmp_path / "model").transform(new_kernel), expected)
    reducer = pickle.loads(pickle.dumps(lsa.KernelPCA(2, kernel=np.dot).fit(X[:40])))
    assert_equal_up_to_sign(reducer.transform(X), lsa.PCA(2).fit(X[:40]).transform(X))
    with pytest.raises(InputError, match="cannot be saved"):
        reducer.save(tmp_path / "model")


def test_zero_eigenvalues_are_kept_on_request():
    scores = lsa.KernelPCA(4, kernel="linear", remove_zero_eig=False).fit_transform(X[:, :2])
    assert_array_equal(scores.any(axis=0), [True, True, False, False])


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize(
    "parameters",
    [
        {"store_covariance": True},
        {"store_covariance": True, "tol": 0.6},
        {"solver": "eigen"},
        {"solver": "eigen", "shrinkage": 0.2},
        {"solver": "lsqr", "shrinkage": "auto"},
        {"solver": "lsqr", "covariance_estimator": OAS()},
    ],
    ids=str,
)
def test_lda_equals_scikit_learns_also_after_saving(parameters, class_count, tmp_path):
    labels = np.array(["b", "a", "c"])[Y % class_count]
    lsa.LinearDiscriminantAnalysis(**parameters).fit(RAW, labels).save(tmp_path / "model")
    reducer = lsa.LinearDiscriminantAnalysis.load(tmp_path / "model")
    reference = discriminant_analysis.LinearDiscriminantAnalysis(**parameters).fit(RAW, labels)
    assert_allclose(reducer.predict_proba(RAW), reference.predict_proba(RAW), atol=1e-8)
    assert_allclose(reducer.covariance_, reference.covariance_)
    assert reducer.score(RAW, labels) == reference.score(RAW, labels)
    decisions = RAW @ reducer.coef_.T + reducer.intercept_
    assert_allclose(reducer.decision_function(RAW), decisions.squeeze(), atol=1e-8)
    if reference.solver != "lsqr":
        first_scores = reducer.transform(RAW)[:, 0], reference.transform(RAW)[:, 0]
        assert abs(np.corrcoef(first_scores)[0, 1]) == pytest.approx(1)


@pytest.mark.parametrize("solver", ["svd", "eigen"])
def test_lda_priors_have_scikit_learns_meaning(solver):
    parameters = {"solver": solver, "priors": [0.7, 0.2, 0.1]}
    reducer = lsa.LDA(**parameters).fit(X, Y)
    reference = discriminant_analysis.LinearDiscriminantAnalysis(**parameters).fit(X, Y)
    assert_allclose(reducer.predict_proba(X), reference.predict_proba(X), atol=1e-9)
    assert_allclose(reducer.explained_variance_ratio_, reference.explained_variance_ratio_)


def test_lda_covariance_is_weighted_by_priors():
    parameters = {"store_covariance": True, "priors": [0.1, 0.1, 0.8]}
    reference = discriminant_analysis.LinearDiscriminantAnalysis(**parameters).fit(X, Y)
    assert_allclose(lsa.LDA(**parameters).fit(X, Y).covariance_, reference.covariance_)


@pytest.mark.parametrize("column_count", [22, 23, 60])
def test_lda_predicts_as_scikit_learn_with_too_few_rows(column_count):
    labels = np.arange(60) % 3
    matrix = np.random.default_rng(0).normal(size=(60, column_count)) + labels[:, None] / 2
    matrix *= np.arange(1, column_count + 1)
    reducer = lsa.LDA().fit(matrix[:24], labels[:24])
    reference = discriminant_analysis.LinearDiscriminantAnalysis().fit(matrix[:24], labels[:24])
    assert_allclose(reducer.predict_proba(matrix), reference.predict_proba(matrix), atol=1e-7)


def test_a_grid_search_uses_scikit_learns_step_names():
    pipeline = make_pipeline(lsa.PCA(random_state=0), lsa.LinearDiscriminantAnalysis())
    grid = {"pca__n_components": [1, 5], "lineardiscriminantanalysis__shrinkage": [None, 0.1]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(X, Y)
    assert search.best_params_["pca__n_components"] == 5
    assert search.best_score_ > 0.9
