from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from lsa import PCA

X = np.random.default_rng(0).standard_normal((30_000, 40))


def test_fits_in_several_threads_agree_and_restore_the_blas_limit():
    expected, before = PCA().fit(X).components_, threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda _: PCA().fit(X), range(8)):
            np.testing.assert_allclose(model.components_, expected, atol=1e-9)
    assert threadpool_info() == before


def test_the_number_of_cores_changes_nothing():
    with threadpool_limits(1):
        single = PCA().fit(X)
    np.testing.assert_allclose(PCA().fit(X).explained_variance_, single.explained_variance_, 1e-13)
