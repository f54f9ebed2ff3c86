"""Kernel calls, and the cache, which fresh processes exercise on a package written by the test."""

import shutil
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from lsa import jit
from lsa.jit import compile_kernel
from lsa.jit.primitives import (
    add_product,
    add_scaled,
    count_trailing_zeros,
    get_array,
    load_byte,
    load_nonzero_mask,
    load_scalar,
    load_uint64,
    load_vector,
    make_zeros,
    multiply_and_fold,
    prefetch,
    store_vector,
)

KERNEL = """
from demo.constants import FACTOR
from lsa import jit
from lsa.jit import compile_kernel

@compile_kernel
def scale_value(value):
    return FACTOR * value
"""
SCRIPT = "import sys, demo.kernel as k; print(k.scale_value(10), int('numba' not in sys.modules))"


@pytest.fixture
def run_kernel(tmp_path, write, monkeypatch):
    """Return a function that gives the kernel's result and 1 if it was loaded without numba."""
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    write({"demo/kernel.py": KERNEL, "demo/constants.py": "from demo.base import FACTOR"})
    write({"demo/base.py": "FACTOR = 2", "demo/__init__.py": ""})

    def run_script():
        output = subprocess.check_output([sys.executable, "-B", "-c", SCRIPT], cwd=tmp_path)
        return tuple(map(int, output.split()))

    assert run_script() == (20, 0)
    return run_script


def test_a_change_to_an_indirect_import_invalidates_the_cache(run_kernel, write):
    assert run_kernel() == (20, 1)
    write({"demo/base.py": "FACTOR = 3"})
    assert run_kernel() == (30, 0)


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:500] + bytes([data[500] ^ 1]) + data[501:],
    ],
    ids=["empty", "truncated", "flipped bit"],
)
def test_a_corrupt_entry_is_a_miss_and_is_rewritten(run_kernel, tmp_path, corrupt):
    (path,) = tmp_path.rglob("*.kernel")
    path.write_bytes(corrupt(path.read_bytes()))
    assert [run_kernel(), run_kernel()] == [(20, 0), (20, 1)]


@pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME applies to Linux.")
def test_an_unwritable_package_uses_the_user_cache(run_kernel, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    shutil.rmtree(tmp_path / "demo/__pycache__")
    (tmp_path / "demo/__pycache__").write_text("A file blocks the directory, even for root.")
    assert [run_kernel(), run_kernel()] == [(20, 0), (20, 1)]
    assert len(list((tmp_path / "user").rglob("*.kernel"))) == 1


class Affine(NamedTuple):
    matrix: np.ndarray
    offset: float
    is_negated: bool


@compile_kernel
def sum_affine(affine, repeat_count):
    total = 0.0
    for row in range(affine.matrix.shape[0]):
        for column in range(affine.matrix.shape[1]):
            total += (row + 1) * affine.matrix[row, column] + affine.offset
    return repeat_count * (-total if affine.is_negated else total)


def test_arrays_of_any_layout_and_nested_scalars_reach_the_kernel():
    matrix = np.random.default_rng(0).random((5, 8))
    for view in matrix, matrix.T, matrix[::2, ::-3], matrix[:0], (9 * matrix).astype("i2"):
        expected = (np.arange(1, len(view) + 1) @ view).sum() + 0.25 * view.size
        assert sum_affine(Affine(view, 0.25, True), np.int32(-3)) == pytest.approx(3 * expected)


@compile_kernel
def apply_primitives(data, values, address, bits, out):
    bits[0], bits[1] = load_uint64(data, 3), load_nonzero_mask(data, 5)
    bits[2], bits[3] = multiply_and_fold(bits[0], bits[1]), count_trailing_zeros(bits[1])
    bits[4] = load_byte(data.ctypes.data + 7)
    prefetch(values, 1000)
    vector = add_scaled(make_zeros(values), load_scalar(values, 21), load_vector(values, 2))
    store_vector(out, 1, vector)
    out[0] = add_product(values[0, 0], values[0, 1], get_array(address, values)[1, 2])


@pytest.mark.parametrize("seed", range(5))
def test_intrinsics_equal_their_python_definitions(seed):
    rng = np.random.default_rng(seed)
    data = rng.integers(256, size=80, dtype=np.uint8) * (rng.random(80) < 0.5)
    values, other = rng.random((3, 10)), rng.random((2, 4))
    compiled, interpreted = ((np.zeros(5, np.uint64), np.zeros(17)) for _ in range(2))
    apply_primitives(data, values, id(other), *compiled)
    apply_primitives.function(data, values, id(other), *interpreted)
    np.testing.assert_array_equal(compiled[0], interpreted[0])
    np.testing.assert_allclose(compiled[1], interpreted[1], rtol=1e-14)


@compile_kernel
def unpack_pair(values):
    first, second = values
    return first < second


def test_an_exception_in_a_kernel_is_raised():
    assert unpack_pair(np.arange(2)) is True
    with pytest.raises(RuntimeError, match="unpack_pair"):
        unpack_pair(np.arange(3))


@pytest.mark.skipif(sys.platform == "win32", reason="cannot fork")
def test_a_child_forked_during_a_compilation_can_compile(run_kernel, tmp_path):
    script = """
import os, signal, threading, time
from demo.kernel import scale_value
from lsa import jit
threading.Thread(target=scale_value, args=(0.5,)).start()
while not (jit._lock.locked() or scale_value._linked):
    time.sleep(0.001)
if not os.fork():
    signal.alarm(60)
    os._exit(scale_value(True))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).strip() == b"2"


def test_small_calls_are_interpreted_until_they_have_cost_a_compilation(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(jit, "_COMPILATION_COST_RATIO", 3)
    for expected in [False, False, False, True], [False, True]:  # A cold cache, then a warm one.
        monkeypatch.setattr(jit.Kernel, "_is_any_linked", False)
        kernel = compile_kernel(unpack_pair.function)
        for is_linked in expected:
            assert kernel.call_or_interpret(jit.MAX_INTERPRETED_STEPS, np.arange(2))
            assert bool(kernel._linked) == is_linked
