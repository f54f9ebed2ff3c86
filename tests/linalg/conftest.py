import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def limit_blas():
    """Threaded BLAS on small matrices is very slow when other tests share the cores."""
    with threadpool_limits(1, "blas"):
        yield
