import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info

from lsa.errors import InputError
from lsa.linalg.decompose import decompose, minimum_memory
from lsa.linalg.rows import RowShards
from lsa.shards.local import LocalShards
from lsa.shards.spill import SpillStore

SIZE, K = 2400, 40
RANKS = np.arange(SIZE)
SPECTRA = {
    "slow decay": lambda rng: (RANKS + 1.0) ** -0.2,
    "fast decay": lambda rng: 10.0 ** (-RANKS / 3.7),
    "flat": lambda rng: 1 - 0.3 * rng.random(SIZE),
    "low rank": lambda rng: (RANKS < 23) * rng.uniform(0.1, 1, SIZE),
    "all equal": lambda rng: np.ones(SIZE),
    "repeated": lambda rng: np.where(RANKS < 35, 1, 0.8 * rng.random(SIZE)),
    "nearly repeated": lambda rng: np.where(
        RANKS < 20, 1 + 1e-3 * RANKS / 20, rng.random(SIZE) / 2
    ),
    "one above equals": lambda rng: np.where(RANKS < 1, 1.001, np.where(RANKS < 2000, 1, 0.5)),
    "large gap": lambda rng: (RANKS + 1.0) ** -0.5 * np.where(RANKS < 5, 1, 3e-5),
    "extreme gap": lambda rng: (RANKS + 1.0) ** -0.5 * np.where(RANKS < 5, 1, 1e-10),
}


def make_matrix_with_spectrum(values, dtype, rng):
    """Return a block-diagonal matrix with about these singular values, and LAPACK's for it."""
    values = rng.permutation(values).reshape(-1, 1, 20)
    left, right = (np.linalg.qr(rng.normal(size=(len(values), n, 20)))[0] for n in (25, 20))
    blocks = ((left * values) @ right).astype(dtype)
    exact = np.linalg.svd(blocks.astype(np.float64), compute_uv=False)
    return sparse.csr_array(sparse.block_diag(list(map(sparse.coo_array, blocks)))), np.sort(
        exact.ravel()
    )[::-1]


def compute_lapack_values(matrix):
    dense = matrix.toarray() if sparse.issparse(matrix) else matrix
    return np.linalg.svd(dense.astype(np.float64), compute_uv=False)


def assert_matches_exact(result, matrix, exact, k):
    rank_tolerance = 1e-6 if matrix.dtype == np.float32 else 1e-12
    exact = exact[:k][exact[:k] > rank_tolerance * exact[0]]
    assert_allclose(result.singular_values, exact, rtol=1e-4)
    components = result.components.astype(np.float64)
    assert_allclose(components @ components.T, np.eye(len(components)), atol=100 * rank_tolerance)
    norms = np.linalg.norm(matrix.astype(np.float64) @ components.T, axis=0)
    assert_allclose(norms, exact, rtol=1e-4, atol=rank_tolerance * exact[0] / 10)


def make_row_shards(matrix, **settings):
    blocks = [matrix[start : start + 500] for start in range(0, matrix.shape[0], 500)]
    return RowShards(LocalShards(blocks, **settings), matrix.shape, np.float32)


@pytest.fixture(scope="module")
def text_like():
    return make_matrix_with_spectrum(
        SPECTRA["slow decay"](None), np.float32, np.random.default_rng(0)
    )


@pytest.mark.parametrize(("dtype", "wide"), [(np.float32, False), (np.float64, True)])
@pytest.mark.parametrize("spectrum", SPECTRA)
def test_sparse_values_match_lapack(spectrum, dtype, wide):
    rng = np.random.default_rng(1)
    matrix, exact = make_matrix_with_spectrum(SPECTRA[spectrum](rng), dtype, rng)
    matrix = matrix.T if wide else matrix
    assert_matches_exact(decompose(matrix, K), matrix, exact, K)


@pytest.mark.parametrize("shape", [(700, 450), (450, 700), (3000, 90), (30, 3000)])
@pytest.mark.parametrize(("dtype", "decades"), [(np.float32, 0.3), (np.float32, 5), (float, 11)])
def test_dense_values_match_lapack(shape, dtype, decades):
    rng, rank = np.random.default_rng(2), min(shape)
    left, right = (np.linalg.qr(rng.normal(size=(n, rank)))[0] for n in shape)
    values = 10.0 ** (-decades * np.minimum(RANKS[:rank] / 2, 1)) * 0.97 ** RANKS[:rank]
    matrix = ((left * values) @ right.T).astype(dtype)
    assert_matches_exact(decompose(matrix, 4), matrix, compute_lapack_values(matrix), 4)


@pytest.mark.parametrize("factor", [1e-30, 1e30])
@pytest.mark.parametrize(
    "convert", [lambda m: m, make_row_shards, lambda m: m[:400, :320].toarray()]
)
def test_magnitude_does_not_matter(text_like, convert, factor):
    plain, scaled = (
        decompose(convert(text_like[0] * np.float32(multiplier)), 5) for multiplier in (1, factor)
    )
    assert_allclose(scaled.singular_values, plain.singular_values * factor, rtol=1e-4)
    assert_allclose(scaled.variance_ratios, plain.variance_ratios, rtol=1e-4)


def test_components_in_rare_terms_stay_orthogonal():
    """The basis is small in the later partitions, except along five planted components."""
    rng = np.random.default_rng(0)
    values = rng.uniform(0.01, 0.15, 40_000)
    values[:3000] = np.arange(1, 3001) ** -0.2
    values[rng.choice(np.arange(10_000, 40_000), 5, replace=False)] = 0.45, 0.5, 0.6, 0.75, 0.9
    diagonal = sparse.diags_array(values.astype(np.float32) / 2**0.5)
    matrix = sparse.vstack([diagonal, diagonal], format="csr", dtype=np.float32)
    result = decompose(matrix, 100, jobs=2)
    assert_allclose(result.singular_values, np.sort(values)[:-101:-1], rtol=1e-5)
    components = result.components.astype(np.float64)
    assert_allclose(components @ components.T, np.eye(100), atol=3e-5)


def test_many_identical_documents_do_not_drift():
    rng, copies = np.random.default_rng(3), 300_000
    weights = np.float32(0.7) * np.ones(copies + 500, np.float32)
    columns = np.concatenate([np.zeros(copies, int), 1 + np.arange(500)])
    weights[copies:] = 50 + 300 * rng.random(500) ** 4
    matrix = sparse.csr_array((weights, columns, np.arange(len(columns) + 1)))
    exact = np.sort(np.sqrt(np.bincount(columns, weights.astype(float) ** 2)))[::-1]
    for convert in (matrix, matrix.T):
        assert_matches_exact(decompose(convert, 3), convert, exact, 3)


def test_noncanonical_read_only_indices_are_not_modified(text_like):
    matrix, exact = text_like
    cells = matrix.tocoo()
    rows, columns, halves = (np.tile(part, 2) for part in (cells.row, cells.col, cells.data / 2))
    order = np.lexsort([np.random.default_rng(4).random(len(rows)), rows])
    noncanonical = sparse.csr_array(matrix.shape, dtype=np.float32)
    noncanonical.data, noncanonical.indices = halves[order], columns[order].astype(np.int64)
    noncanonical.indptr = 2 * matrix.indptr.astype(np.int64)
    for part in (noncanonical.data, noncanonical.indices, noncanonical.indptr):
        part.flags.writeable = False
    result = decompose(noncanonical, 5)
    assert_matches_exact(result, matrix, exact, 5)
    assert result.squared_norm == pytest.approx(np.sum(exact**2))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64])
@pytest.mark.parametrize("convert", [np.asarray, sparse.coo_array])
def test_integers_are_converted_to_float64(convert, dtype):
    matrix = (200 * (np.random.default_rng(5).random((400, 300)) < 0.05)).astype(dtype)
    assert_matches_exact(decompose(convert(matrix), 5), matrix, compute_lapack_values(matrix), 5)


@pytest.mark.parametrize("shape", [(900, 300), (300, 900)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_centring_matches_a_dense_copy(convert, dtype, shape):
    rng = np.random.default_rng(6)
    matrix = (rng.random(shape) * (rng.random(shape) < 0.2)).astype(dtype)
    matrix[:, 7] += 1e4
    center, scale = matrix.mean(axis=0, dtype=float), rng.uniform(0.5, 2, shape[1])
    standard = (matrix - center) / scale
    result = decompose(convert(matrix), 8, center=center, scale=scale)
    assert_allclose(result.singular_values, compute_lapack_values(standard)[:8], rtol=1e-4)
    norms = np.linalg.norm(standard @ result.components.T, axis=0)
    assert_allclose(norms, result.singular_values, rtol=1e-4)
    assert result.squared_norm == pytest.approx(np.sum(standard**2), rel=1e-5)


@pytest.mark.parametrize(("jobs", "fraction"), [(1, 0.55), (3, 1)])
def test_any_budget_and_cores_give_the_same_values(text_like, jobs, fraction):
    matrix, exact = text_like
    rows = make_row_shards(matrix, jobs=jobs, spill=SpillStore(0))
    memory = int(fraction * minimum_memory(SIZE, 70, jobs))
    assert_matches_exact(decompose(rows, 70, jobs=jobs, memory=memory), matrix, exact, 70)


@pytest.mark.parametrize("spectrum", ["large gap", "repeated", "low rank"])
def test_minimum_memory_suffices_for_hard_spectra(spectrum):
    rng = np.random.default_rng(7)
    matrix, exact = make_matrix_with_spectrum(SPECTRA[spectrum](rng), np.float32, rng)
    assert_matches_exact(
        decompose(make_row_shards(matrix), K, memory=minimum_memory(SIZE, K)), matrix, exact, K
    )


def test_too_little_memory_is_rejected(text_like):
    with pytest.raises(InputError, match="MB more memory"):
        decompose(text_like[0], K, memory=100_000)


def test_a_variance_ratio_keeps_the_fewest_components_that_reach_it(text_like):
    matrix, exact = text_like
    variance_ratios = np.cumsum(exact**2) / np.sum(exact**2)
    assert (
        len(decompose(matrix, float(variance_ratios[89] + variance_ratios[90]) / 2).components)
        == 91
    )


def test_the_elbow_finds_planted_components():
    rng = np.random.default_rng(8)
    values = np.where(RANKS < 7, 10 - RANKS / 2, (RANKS + 1.0) ** -0.3)
    assert (
        len(decompose(make_matrix_with_spectrum(values, np.float32, rng)[0], "elbow").components)
        == 7
    )


def test_residuals_are_those_of_the_components(text_like):
    result, matrix = decompose(text_like[0], K), text_like[0].astype(np.float64)
    components, squares = result.components.T, result.singular_values**2
    actual = (
        np.linalg.norm(matrix.T @ (matrix @ components) - components * squares, axis=0) / squares
    )
    assert_allclose(result.residuals, actual, atol=2e-5)
    assert components.flags.c_contiguous


@pytest.mark.parametrize("matrix", [np.zeros((500, 400)), sparse.csr_array((500, 400))])
def test_zeros_have_no_components(matrix, caplog):
    assert decompose(matrix, 3, quiet=True).components.shape == (0, 400)
    assert not caplog.records


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("convert", [lambda m: m, make_row_shards, lambda m: m[:50, :50].toarray()])
def test_entries_that_are_not_finite_are_rejected(text_like, convert, bad):
    matrix = text_like[0].copy()
    matrix.data[3] = bad
    with pytest.raises(InputError, match="NaN or infinity"):
        decompose(convert(matrix), 2)


@pytest.mark.parametrize(
    "setting", [{"tol": 0}, {"solver": "qr"}, {"random_state": "x"}, {"scale": np.zeros(3)}]
)
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        decompose(np.eye(3), 2, **setting)


def test_threads_agree_and_restore_the_blas_limit(text_like):
    expected, before = decompose(text_like[0], 5), threadpool_info()
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(lambda _: decompose(text_like[0], 5), range(3)):
            assert_array_equal(result.components, expected.components)
    assert threadpool_info() == before


def test_another_process_agrees_and_small_input_loads_no_kernel(text_like, tmp_path):
    sparse.save_npz(tmp_path / "matrix.npz", text_like[0])
    script = (
        "import sys, numpy, scipy.sparse; from lsa.linalg.decompose import decompose\n"
        "matrix = scipy.sparse.load_npz('matrix.npz'); decompose(matrix[:500], 5)\n"
        "assert not {'llvmlite', 'sklearn'} & set(sys.modules)\n"
        "numpy.save('components', decompose(matrix, 20).components)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "components.npy"), decompose(text_like[0], 20).components)


@pytest.mark.parametrize("spectrum", ["slow decay", "repeated", "low rank", "large gap"])
@pytest.mark.parametrize("k", [K, 100])
def test_the_randomized_solver_estimates_its_error(spectrum, k):
    rng = np.random.default_rng(9)
    matrix, exact = make_matrix_with_spectrum(SPECTRA[spectrum](rng), np.float32, rng)
    result = decompose(matrix, k, solver="randomized")
    error = np.abs(result.singular_values / exact[: len(result.components)] - 1).max()
    assert error <= 1.5 * result.max_error + 1e-5
    assert result.max_error < 0.1
