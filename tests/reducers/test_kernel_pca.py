import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.sparse.linalg import eigsh
from sklearn import decomposition
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import KernelCenterer

from lsa import PCA, KernelPCA
from lsa.errors import InputError
from lsa.reducers.kernel_functions import KERNELS


def make_data(row_count, column_count=4, seed=0):
    return np.random.default_rng(seed).standard_normal((row_count, column_count)) * np.linspace(
        1.3, 0.5, column_count
    )


def compute_centered_kernel(X, kernel, **parameters):
    return KernelCenterer().fit_transform(pairwise_kernels(X, metric=kernel, **parameters))


@pytest.mark.parametrize("row_count", [100, 400, 1000])
@pytest.mark.parametrize("kernel", KERNELS)
def test_agrees_with_scikit_learn_on_old_and_new_rows(kernel, row_count):
    X, new_rows = make_data(row_count) + 0.3, make_data(20, seed=1)
    actual = KernelPCA(3, kernel=kernel)
    reference = decomposition.KernelPCA(3, kernel=kernel, eigen_solver="dense")
    scores, expected = actual.fit_transform(X), reference.fit_transform(X)
    signs = np.sign(np.sum(scores * expected, axis=0))
    assert_allclose(actual.eigenvalues_, reference.eigenvalues_)
    assert_allclose(scores * signs, expected, atol=1e-6)
    assert_allclose(actual.transform(new_rows) * signs, reference.transform(new_rows), atol=1e-6)


@pytest.mark.parametrize(
    ("kernel", "parameters"),
    [
        ("rbf", {}),
        ("rbf", {"gamma": 1e-4}),
        ("rbf", {"gamma": 5}),
        ("poly", {"degree": 4}),
        ("sigmoid", {}),
    ],
)
def test_eigenvalues_of_a_larger_table_are_within_1e_4(kernel, parameters):
    X = make_data(2100)
    model = KernelPCA(6, kernel=kernel, **parameters)
    scores = model.fit_transform(X)
    expected = eigsh(compute_centered_kernel(X, kernel, **parameters), 6, which="LA", tol=1e-8)[0][
        ::-1
    ]
    assert_allclose(model.eigenvalues_, expected, rtol=1e-4)
    assert_allclose(scores, model.transform(X), atol=1e-9)
    assert_allclose(scores.var(axis=0, ddof=1), model.explained_variance_, rtol=1e-3)
    assert_allclose(scores.mean(axis=0) / scores.std(axis=0), 0, atol=1e-4)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1e9)])
def test_an_offset_does_not_change_the_rbf_kernel(dtype, offset):
    X = make_data(200)
    shifted = KernelPCA(5).fit((X + offset).astype(dtype))
    assert_allclose(shifted.eigenvalues_, KernelPCA(5).fit(X).eigenvalues_, rtol=1e-3)


@pytest.mark.parametrize("k", [2, 5, 6])
def test_no_copy_of_a_repeated_eigenvalue_is_missed(k):
    angles = np.arange(400) * np.pi / 200
    circle = 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    expected = np.linalg.eigvalsh(compute_centered_kernel(circle, "rbf"))[::-1]
    assert_allclose(KernelPCA(k).fit(circle).eigenvalues_, expected[:k])


def test_a_nearly_flat_rbf_kernel_is_linear_pca():
    X = make_data(200) * 1e-9
    expected = PCA().fit(X).explained_variance_ / 2
    assert_allclose(KernelPCA().fit(X).explained_variance_, expected)


def test_a_very_narrow_rbf_kernel_is_the_identity():
    X = make_data(100) * 1e9
    model = KernelPCA()
    scores = model.fit_transform(X)
    assert_allclose(model.eigenvalues_, np.ones(99))
    assert_allclose(model.transform(X), scores, atol=1e-9)


def test_a_sigmoid_kernel_gives_finite_output_from_its_positive_eigenvalues(caplog):
    X = make_data(80) * 3
    values = np.linalg.eigvalsh(compute_centered_kernel(X, "sigmoid"))[::-1]
    assert values[-1] < -1
    model = KernelPCA(80, kernel="sigmoid").fit(X)
    assert_allclose(model.eigenvalues_, values[values > 1e-10], rtol=1e-6)
    assert_allclose(model.explained_variance_ratio_.sum(), 1)
    assert np.isfinite(model.transform(X)).all()
    assert "positive" in caplog.text


@pytest.mark.parametrize("row_count", [200, 2100])
@pytest.mark.parametrize("kernel", ["rbf", "cosine"])
def test_a_ratio_keeps_the_fewest_sufficient_components(row_count, kernel):
    X = make_data(row_count)
    model = KernelPCA(0.98, kernel=kernel).fit(X)
    cumulative = np.cumsum(model.eigenvalues_) / np.trace(compute_centered_kernel(X, kernel))
    assert cumulative[-2] < 0.98 <= cumulative[-1]
    assert_allclose(np.cumsum(model.explained_variance_ratio_), cumulative, rtol=1e-5)


def test_an_unreachable_ratio_stops_with_a_notice(caplog):
    model = KernelPCA(0.95, memory="1MB", n_landmarks=50).fit(make_data(400, 30))
    assert model.n_components_ == 49
    assert f"hold {model.explained_variance_ratio_.sum():.1%}" in caplog.text


@pytest.mark.parametrize("row_count", [200, 1000])
def test_the_elbow_of_five_clusters_is_four(row_count):
    X = 5 * np.eye(5)[np.arange(row_count) % 5] + 0.2 * make_data(row_count, 5)
    assert KernelPCA("elbow").fit(X).n_components_ == 4


@pytest.mark.parametrize("kernel", KERNELS)
def test_landmarks_approximate_the_exact_result(kernel, tmp_path):
    X = make_data(1000)
    values = np.linalg.eigvalsh(compute_centered_kernel(X, kernel))[::-1]
    exact = KernelPCA(3, kernel=kernel).fit(X)
    model = KernelPCA(3, kernel=kernel, memory="1MB", n_landmarks=300).fit(X)
    model.save(tmp_path / "model")
    scores = KernelPCA.load(tmp_path / "model").transform(X)
    assert (exact.approximate_, model.approximate_) == (False, True)
    assert_allclose(model.eigenvalues_, values[:3], rtol=5e-3)
    for reducer in (model, exact):
        assert_allclose(reducer.explained_variance_ratio_, values[:3] / values.clip(0).sum(), 0.03)
    assert np.abs(np.corrcoef(scores.T, exact.transform(X).T).diagonal(3)).min() > 0.999
    assert_allclose(scores.mean(axis=0), 0, atol=1e-6)


def test_80000_rows_use_landmarks_and_log_a_notice(caplog):
    model = KernelPCA(2, n_landmarks=100).fit(make_data(80_000))
    assert model.X_fit_.shape == (100, 4)
    assert "Nyström" in caplog.text


@pytest.mark.parametrize(
    ("parameters", "X", "message"),
    [
        ({"kernel": "gauss"}, make_data(9), "choose from rbf"),
        ({"gamma": -1}, make_data(9), "gamma"),
        ({"degree": -1}, make_data(9), "degree"),
        ({"memory": "lots"}, make_data(9), "memory"),
        ({"kernel": "poly", "degree": 99}, make_data(9) * 1e9, "overflows"),
        ({}, np.ones((9, 2)), "no difference"),
        ({"n_components": 2}, np.ones((2100, 2)), "no difference"),
        ({"memory": 1, "n_landmarks": 5}, np.ones((9, 2)), "no difference"),
        ({"kernel": "sigmoid"}, make_data(9) + 1e3, "no difference"),
    ],
)
def test_invalid_parameters_and_data_are_rejected(parameters, X, message):
    with pytest.raises(InputError, match=message):
        KernelPCA(**parameters).fit(X)
