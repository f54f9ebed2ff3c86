import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from lsa.errors import InputError
from lsa.linalg.csr_kernels import merge_profiles, multiply_gram, profile_shards
from lsa.linalg.sparse_matmul import multiply_by_dense
from lsa.linalg.split_matrix import SplitMatrix
from lsa.runtime.threads import open_fork_join_pool


@pytest.fixture(scope="module")
def matrix():
    """Rows that are empty, short and very long, and a column in nearly all of them."""
    rng = np.random.default_rng(0)
    dense = rng.random((2600, 2300), np.float32)
    dense[2:, 1:] *= dense[2:, 1:] < 0.01
    dense[1] = dense[-1] = 0
    return sparse.csr_array(dense + (dense > 0))


@pytest.mark.parametrize("k", [0, 1, 16, 17, 64, 65, 80, 200])
def test_projection_matches_scipy(matrix, k):
    basis = np.random.default_rng(k).random((matrix.shape[1], k), np.float32)
    product = multiply_by_dense(matrix, basis, jobs=2)
    assert product.dtype == np.float32
    assert_allclose(product, matrix @ basis.astype(float), rtol=1e-5)


def test_projection_rejects_a_basis_of_another_size(matrix):
    with pytest.raises(InputError, match="2300 columns"):
        multiply_by_dense(matrix, np.ones((5, 20)))


@pytest.mark.parametrize("width", [3, 16, 40])
def test_gram_product_matches_scipy(matrix, width):
    block = np.random.default_rng(width).random((matrix.shape[1], width), np.float32)
    group = [matrix[:2200], matrix[2200:]]
    squared_norm, long_columns = merge_profiles([profile_shards(group, matrix.shape[1])])
    assert long_columns.tolist() == [0]
    assert squared_norm == pytest.approx(np.sum(matrix.data.astype(float) ** 2))
    expected = matrix.T @ (matrix @ block.astype(float))
    assert_allclose(multiply_gram(group, block, long_columns), expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("jobs", "width", "dtype"), [(1, 16, np.float32), (3, 40, np.float32), (9, 3, np.float64)]
)
@pytest.mark.parametrize("row_count", [100, 2600, 5200])
def test_split_matrix_products_match_scipy(matrix, row_count, jobs, width, dtype):
    columns = sparse.vstack([matrix, matrix], format="csr")[:row_count].tocsc()
    block = np.random.default_rng(width).random((columns.shape[1], width)).astype(dtype)
    expected = columns @ block.astype(float)
    with open_fork_join_pool(jobs) as pool:
        split = SplitMatrix(columns, pool)
        assert split.squared_norm == pytest.approx(np.sum(columns.data.astype(float) ** 2))
        assert_allclose(split.multiply_block(block), expected, rtol=1e-5)
        assert_allclose(split.multiply_gram(block), columns.T @ expected, rtol=1e-5)
