import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import decomposition
from sklearn.datasets import load_iris

from lsa import PCA
from lsa.errors import InputError

IRIS = load_iris().data


def make_data(deviations, row_count=2000, column_count=None, seed=0):
    """Return centred data whose principal components have exactly these standard deviations."""
    rng = np.random.default_rng(seed)
    scores = rng.standard_normal((row_count, len(deviations)))
    scores = np.linalg.qr(scores - scores.mean(axis=0))[0] * np.sqrt(row_count - 1)
    components = np.linalg.qr(
        rng.standard_normal((column_count or len(deviations), len(deviations)))
    )[0]
    return scores * deviations @ components.T


def compute_lapack_variances(X, scale=False):
    centered = X - X.mean(axis=0, dtype=np.float64)
    centered -= centered.mean(axis=0)
    centered /= centered.std(axis=0, ddof=1) if scale else 1
    return np.linalg.svd(centered, compute_uv=False) ** 2 / (len(X) - 1)


def test_standardised_iris():
    model = PCA(scale=True).fit(IRIS)
    assert_allclose(
        model.explained_variance_ratio_, [0.72962, 0.22851, 0.03669, 0.00518], atol=5e-6
    )
    correlations = np.corrcoef(IRIS.T, model.transform(IRIS).T)[:4, 4:]
    assert_allclose(model.loadings_, correlations, atol=1e-10)


@pytest.mark.parametrize("whiten", [False, True])
def test_agrees_with_scikit_learn(whiten):
    actual, reference = (
        PCA(2, whiten=whiten),
        decomposition.PCA(2, whiten=whiten, svd_solver="full"),
    )
    scores = actual.fit_transform(IRIS)
    assert_allclose(scores, reference.fit_transform(IRIS), atol=1e-10)
    assert_allclose(actual.inverse_transform(scores), reference.inverse_transform(scores))
    for name in ("components_", "explained_variance_", "singular_values_", "mean_"):
        assert_allclose(getattr(actual, name), getattr(reference, name))


@given(st.integers(3, 40), st.integers(1, 40), st.booleans(), st.integers(0, 99))
def test_any_shape_offset_and_units_agree_with_lapack(row_count, column_count, scale, seed):
    rng = np.random.default_rng(seed)
    X = (rng.standard_normal((row_count, column_count)) + 1e4) * 10 ** rng.uniform(
        -3, 3, column_count
    )
    model = PCA(scale=scale).fit(X)
    expected = compute_lapack_variances(X, scale)[: min(row_count - 1, column_count)]
    assert_allclose(model.explained_variance_, expected, rtol=1e-6)
    assert_allclose(model.transform(X).var(axis=0, ddof=1), expected, rtol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1e9)])
def test_an_offset_changes_no_variance(dtype, offset, container):
    X = container((make_data([3, 2, 1]) + offset).astype(dtype))
    model = PCA().fit(X)
    scores = model.transform(X)
    assert_allclose(model.explained_variance_, [9, 4, 1], rtol=1e-4)
    assert_allclose(scores.var(axis=0, ddof=1), [9, 4, 1], rtol=1e-4)
    assert_allclose(scores.mean(axis=0), 0, atol=1e-5)


@pytest.mark.parametrize("shape", [(3000, 11), (40, 300), (40_000, 60)])
def test_ill_conditioned_data_keeps_its_small_variances(shape):
    deviations = 10.0 ** -np.arange(11)
    X = make_data(deviations, *shape)
    for n_components in (None, 11, 3):
        assert_allclose(
            PCA(n_components).fit(X).explained_variance_, deviations[:n_components] ** 2, rtol=1e-4
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("noise", [0, 1e-14, 1e-12, 1e-10, 1e-8, 1e-6, 1e-4])
def test_whitening_nearly_low_rank_data_gives_unit_variance(noise, dtype):
    X = (make_data([5, 2, 1] + [noise] * 5) + 3).astype(dtype)
    scores = PCA(whiten=True).fit_transform(X)
    assert scores.shape[1] >= 3
    assert_allclose(np.cov(scores.T), np.eye(scores.shape[1]), atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(500, 8), (10, 50)])
def test_components_beyond_the_rank_are_dropped_with_one_notice(shape, dtype, caplog):
    assert PCA(5).fit((make_data([3, 2, 1], *shape) + 100).astype(dtype)).n_components_ == 3
    assert ["Kept k = 3" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_components", [None, 4])
def test_a_constant_column_is_not_scaled_into_noise(container, n_components):
    X = container(np.column_stack([IRIS, np.resize([0.1 + 0.2, 0.3], 150), np.full(150, 1e30)]))
    model = PCA(n_components, scale=True).fit(X)
    assert_allclose(model.spectrum_, PCA(scale=True).fit(IRIS).spectrum_)
    assert_allclose(model.transform(X), PCA(scale=True).fit_transform(IRIS), atol=1e-6)


@pytest.mark.parametrize(("n_components", "k"), [(0.5, 2), (0.95, 3), ("elbow", 3), (4, 4)])
def test_n_components_accepts_count_ratio_and_elbow(n_components, k):
    model = PCA(n_components).fit(make_data([10, 9, 8, 1, 0.9, 0.8, 0.7]))
    assert (model.n_components_, len(model.spectrum_)) == (k, 7)


@pytest.mark.parametrize("scale", [False, True])
def test_sparse_input_gives_the_dense_result(scale):
    X = sparse.random_array((300, 40), density=0.1, format="csr", rng=0)
    actual, dense = PCA(4, scale=scale).fit(X), PCA(4, scale=scale).fit(X.toarray())
    assert_allclose(actual.explained_variance_ratio_, dense.explained_variance_ratio_, rtol=1e-6)
    assert_allclose(actual.transform(X), dense.transform(X.toarray()), atol=1e-4)
    assert_allclose(dense.reconstruction_error(X), dense.reconstruction_error(X.toarray()))


def test_sparse_input_is_never_made_dense():
    X = sparse.random_array((20_000, 10_000), density=2e-4, format="csr", rng=0)
    PCA(2).fit(X[:3000])  # Excludes the solver's one-time allocations.
    tracemalloc.start()
    PCA(2).fit(X).reconstruction_error(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20_000 * 10_000


def test_few_components_of_a_large_square_table():
    deviations = 0.8 ** np.arange(30)
    model = PCA(5).fit(make_data(deviations, 1300, 1250) + 1e6)
    assert_allclose(
        model.explained_variance_ratio_, deviations[:5] ** 2 / (deviations @ deviations), 1e-4
    )


def test_reconstruction_errors_add_up_to_the_variance_left_out():
    errors = PCA(2).fit(IRIS).reconstruction_error(IRIS)
    assert errors.shape == (150,)
    assert_allclose(errors.sum() / 149, compute_lapack_variances(IRIS)[2:].sum())


@given(st.lists(st.integers(1, 199), max_size=30, unique=True), st.booleans())
def test_partial_fit_equals_fit_for_any_chunks(split_indices, scale):
    X = make_data([100, 1, 1e-2, 1e-6], row_count=200, column_count=6) + 1e3
    single_fit, chunked = PCA(scale=scale).fit(X), PCA(scale=scale)
    for chunk in np.split(X, sorted(split_indices)):
        chunked.partial_fit(chunk)
    assert_allclose(chunked.explained_variance_, single_fit.explained_variance_, rtol=1e-6)
    assert_allclose(chunked.components_, single_fit.components_, atol=1e-6)


def test_partial_fit_continues_after_fit_solve_error_and_save(tmp_path):
    model = PCA().fit(IRIS[:50]).partial_fit(sparse.csr_array(IRIS[50:100]))
    assert_allclose(model.explained_variance_, compute_lapack_variances(IRIS[:100]))
    with pytest.raises(InputError, match="NaN"):
        model.partial_fit(IRIS * np.nan)
    model.save(tmp_path / "model")
    model = PCA.load(tmp_path / "model").partial_fit(IRIS[100:])
    assert_allclose(model.explained_variance_, compute_lapack_variances(IRIS))


def test_sparse_chunks_too_wide_for_a_dense_scatter_are_rejected():
    with pytest.raises(InputError, match="stack the chunks"):
        PCA(2).partial_fit(sparse.eye_array(100_000))


def test_a_fit_that_kept_no_moments_rejects_chunks():
    with pytest.raises(InputError, match="start a new one"):
        PCA(2).fit(sparse.csr_array(IRIS)).partial_fit(IRIS)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.full((5, 2), 0.1), "No column varies"),
        (IRIS[:1], "1 sample"),
        (IRIS * 1e200, "too large"),
        (IRIS * 1e-200, "too small"),
        (sparse.csr_array(IRIS * 1e200), "too large"),
    ],
)
def test_unusable_data_is_rejected(X, message):
    with pytest.raises(InputError, match=message):
        PCA().fit(X)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_missing_value_in_sparse_rows_is_located(value, offset):
    X = np.random.default_rng(0).standard_normal((30, 4)) + offset
    model = PCA(2).fit(X)
    X[7, 2] = value
    with pytest.raises(InputError, match="row 7, column 2"):
        model.transform(sparse.csr_array(X))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_indicator_features_get_the_weights_of_famd(container):
    indicators = np.eye(4)[np.digitize(IRIS[:, 0], [5, 5.5, 7])]
    weighted = [IRIS / IRIS.std(axis=0), indicators / np.sqrt(indicators.mean(axis=0))]
    expected = np.linalg.eigvalsh(np.cov(np.hstack(weighted).T, ddof=0))[::-1][:7]
    model = PCA(scale=True, indicator_features=range(4, 8))
    model.fit(container(np.hstack([IRIS, indicators])))
    assert_allclose(model.explained_variance_, expected)


@pytest.mark.parametrize("indices", [[0], [4], [-1], [0.5]])
def test_invalid_indicator_features_are_rejected(indices):
    with pytest.raises(InputError, match="indicator_features"):
        PCA(scale=True, indicator_features=indices).fit(IRIS)
