import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lsa.errors import InputError
from lsa.linalg.rank_selection import check_components, normalize_signs, select_rank


@pytest.mark.parametrize(
    ("n_components", "count"),
    [(2, 2), (9, 5), (0.5, 1), (0.51, 2), (0.9, 2), (0.999, 5), ("elbow", 2)],
)
def test_count_follows_the_setting(n_components, count):
    assert select_rank(np.array([50, 40, 4, 3, 3]), 100, n_components) == count


@pytest.mark.parametrize("n_components", [0, -1, 1.0, 2.5, True, None, "knee", float("nan")])
def test_other_settings_are_rejected(n_components):
    with pytest.raises(InputError, match="n_components"):
        check_components(n_components)


def test_signs_do_not_depend_on_rounding():
    rows = np.array([[0.1, -0.9], [-0.7, 0.7000001], [0.7, -0.7000001]])
    assert_array_equal(np.sign(normalize_signs(rows)), [[-1, 1], [1, -1], [1, -1]])
