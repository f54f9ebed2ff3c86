import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse.linalg import svds
from sklearn import decomposition
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.metrics.pairwise import cosine_similarity
from threadpoolctl import threadpool_limits

from lsa import RandomizedSVD, TruncatedSVD

# The index terms of the nine titles in Deerwester et al. (1990).
TITLES = [
    "human interface computer",
    "computer user system response time survey",
    "interface user system eps",
    "human system system eps",
    "user response time",
    "trees",
    "trees graph",
    "trees graph minors",
    "survey graph minors",
]
VALUES = [3.340884, 2.541701, 2.353944, 1.644532, 1.504832, 1.306382, 0.845903, 0.560134, 0.363677]
COUNTER = CountVectorizer().fit(TITLES)
COUNTS = COUNTER.transform(TITLES)

both_solvers = pytest.mark.parametrize("reducer", [TruncatedSVD, RandomizedSVD])


@pytest.fixture(autouse=True, scope="module")
def limit_blas_threads():
    with threadpool_limits(1, "blas"):
        yield


@pytest.fixture(scope="module")
def corpus():
    rng = np.random.default_rng(0)
    present = rng.random((1500, 2500)) < 0.6 / np.arange(1, 2501) ** 0.5
    return TfidfTransformer().fit_transform(present).astype(np.float32)


@both_solvers
def test_n_components_above_the_rank_keeps_the_rank_with_one_notice(reducer, caplog):
    fitted = reducer(100).fit(COUNTS)
    assert_allclose(fitted.singular_values_, VALUES, atol=1e-6)
    assert_allclose(fitted.explained_variance_ratio_[:3], [0.36005, 0.20839, 0.17874], atol=1e-5)
    assert len(caplog.records) == 1
    assert_allclose(fitted.inverse_transform(fitted.transform(COUNTS)), COUNTS.toarray(), atol=1e-9)


@both_solvers
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(20, 10), (900, 600)])
def test_a_rank_three_matrix_has_three_components(reducer, dtype, shape):
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1]))).astype(dtype)
    assert reducer(5).fit(matrix).components_.shape == (3, shape[1])


def test_the_classic_query_has_its_published_cosines():
    fitted = TruncatedSVD(2).fit(COUNTS)
    query = fitted.transform(COUNTER.transform(["human computer"]))
    expected = [0.9981, 0.9375, 0.9984, 0.9866, 0.9076, -0.1242, -0.1064, -0.0988, 0.0500]
    assert_allclose(cosine_similarity(query, fitted.transform(COUNTS))[0], expected, atol=1e-4)


def test_at_full_rank_latent_cosines_are_tfidf_cosines():
    weights = TfidfTransformer().fit_transform(COUNTS)
    latent = TruncatedSVD(9).fit_transform(weights)
    assert_allclose(cosine_similarity(latent), cosine_similarity(weights), atol=1e-9)


@both_solvers
def test_fit_transform_equals_fit_then_transform(reducer, corpus):
    assert_array_equal(reducer(20).fit_transform(corpus), reducer(20).fit(corpus).transform(corpus))


@both_solvers
@pytest.mark.parametrize("n_components", [0.7, "elbow"])
def test_n_components_accepts_ratio_and_elbow(reducer, n_components):
    assert reducer(n_components).fit(sparse.csc_array(COUNTS)).n_components_ == 3


@pytest.mark.parametrize("k", [10, 100])
def test_randomized_error_is_at_most_scikit_learns(corpus, k):
    exact = np.linalg.eigvalsh((corpus @ corpus.T).toarray())[::-1][:k] ** 0.5
    actual, reference = RandomizedSVD(k).fit(corpus), decomposition.TruncatedSVD(k, random_state=0)
    error, reference_error = (
        np.abs(m.singular_values_ / exact - 1).max() for m in (actual, reference.fit(corpus))
    )
    assert error <= reference_error
    assert error / 1.5 <= actual.error_estimate_ <= 10 * error


def test_randomized_error_stays_small_on_a_flat_spectrum():
    matrix = sparse.random_array((3000, 2000), density=0.005, format="csr", rng=0)
    expected = svds(matrix, 50, return_singular_vectors=False, rng=0)[::-1]
    assert_allclose(RandomizedSVD(50).fit(matrix).singular_values_, expected, rtol=0.05)
