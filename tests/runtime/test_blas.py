from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from threadpoolctl import threadpool_limits

from lsa.runtime.blas import get_allowed_threads, limit_blas_threads


def test_the_last_thread_to_leave_restores_the_limit_that_another_applied():
    import_module("numpy")
    with threadpool_limits(2), ThreadPoolExecutor(1) as executor:
        expected, first = get_allowed_threads(), limit_blas_threads()
        executor.submit(first.__enter__).result()
        assert get_allowed_threads() == 1
        with limit_blas_threads():
            executor.submit(first.__exit__, None, None, None).result()
            assert get_allowed_threads() == 1
        assert get_allowed_threads() == expected
