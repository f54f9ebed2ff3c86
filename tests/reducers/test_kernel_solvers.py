import numpy as np
import pytest

from lsa.reducers import kernel_solvers

BASIS = np.linalg.qr(np.random.default_rng(0).standard_normal((300, 300)))[0]


def make_symmetric_matrix(*leading):
    return BASIS * np.append(leading, np.linspace(1, -2, 300 - len(leading))) @ BASIS.T


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_the_largest_pairs_are_returned_in_any_units(scale):
    values, vectors = kernel_solvers.compute_certified_eigenpairs(
        scale * make_symmetric_matrix(9, 7, 5), 3
    )
    assert values / scale == pytest.approx([9, 7, 5])
    assert np.abs(vectors.T @ BASIS[:, :3]) == pytest.approx(np.eye(3), abs=1e-8)


@pytest.mark.parametrize("missed", [9, 5 + 1e-9, 5])
def test_a_pair_missed_by_arpack_is_detected(monkeypatch, missed):
    eigenpairs = np.array([5.0, 7, 9]), BASIS[:, 2::-1]
    monkeypatch.setattr(kernel_solvers, "eigsh", lambda *args, **kwargs: eigenpairs)
    assert (
        kernel_solvers.compute_certified_eigenpairs(make_symmetric_matrix(9, 7, 5, missed), 3)
        is None
    )
