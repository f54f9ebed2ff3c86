import numpy as np
import pytest
from numpy.testing import assert_allclose

from lsa.linalg.lanczos import compute_top_eigenpairs


@pytest.mark.parametrize("size", [40, 1000])
@pytest.mark.parametrize(("dtype", "magnitude"), [(np.float32, 1e25), (np.float64, 1.0)])
def test_the_largest_values_of_an_indefinite_operator_are_found(size, dtype, magnitude):
    diagonal = (magnitude * np.random.default_rng(0).normal(-1, 1, size)).astype(dtype)[:, None]
    result = compute_top_eigenpairs(lambda block: diagonal * block, size, 5, dtype=dtype)
    assert_allclose(result.values, np.sort(diagonal.ravel())[::-1][:5], rtol=1e-4)
    actual = np.linalg.norm((diagonal - result.values) * result.vectors, axis=0)
    assert_allclose(result.residuals, actual, atol=1e-5 * magnitude)


def test_a_zero_operator_gives_orthonormal_vectors():
    result = compute_top_eigenpairs(np.zeros_like, 1000, 20)
    assert not result.values.any()
    assert_allclose(result.vectors.T @ result.vectors, np.eye(20), atol=1e-12)
