import threading

import pytest

from lsa.runtime.threads import open_fork_join_pool


@pytest.mark.parametrize("jobs", [1, 2, 5])
@pytest.mark.parametrize("item_count", [0, 1, 3, 200])
def test_results_are_in_input_order(jobs, item_count):
    with open_fork_join_pool(jobs) as pool:
        assert pool.map(str, range(item_count)) == list(map(str, range(item_count)))


def test_a_blocked_task_does_not_delay_the_others():
    last_task_ran = threading.Event()

    def run_task(index):
        if index == 9:
            last_task_ran.set()
        return index > 0 or last_task_ran.wait(timeout=30)

    with open_fork_join_pool(2) as pool:
        assert all(pool.map(run_task, range(10)))


def test_an_exception_reaches_the_caller_and_leaves_the_pool_usable():
    initial_threads = set(threading.enumerate())
    with open_fork_join_pool(3) as pool:
        with pytest.raises(ZeroDivisionError):
            pool.map(lambda divisor: 1 / divisor, range(-20, 20))
        assert pool.map(abs, [-1, -2]) == [1, 2]
    assert set(threading.enumerate()) <= initial_threads
