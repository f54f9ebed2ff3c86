import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.datasets import load_iris
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier

from lsa import ImportanceSelector
from lsa.errors import InputError

X = np.random.default_rng(0).standard_normal((300, 6))
Y = 5 * X[:, 4] + 4 * X[:, 1] + 0.1 * X[:, 0]


@pytest.mark.parametrize(
    ("y", "classifies"), [(Y + 1e12, False), (np.where(Y > 0, "up", "down"), True), (Y > 0, True)]
)
def test_the_forest_suits_the_target_and_is_invariant_to_offsets_and_units(y, classifies):
    rescaled = np.column_stack([X * [1, 1e-12, 1, 1, 1, 1] + [0, 0, 0, 0, 1e9, 0], np.ones(300)])
    model = ImportanceSelector().fit(rescaled, y)
    assert is_classifier(model.estimator_) == classifies
    assert model.get_support(indices=True).tolist() == [1, 4]
    assert (model.dropped_[0], model.importances_[6]) == (6, 0)
    assert np.all(np.diff(model.importances_[model.dropped_]) >= 0)


def test_noise_with_many_values_does_not_outrank_a_weak_flag():
    rng = np.random.default_rng(0)
    flag = rng.random(4000) < 0.5
    y = rng.random(4000) < 0.25 + 0.4 * flag
    model = ImportanceSelector(1).fit(np.column_stack([rng.random((4000, 2)), flag]), y)
    assert model.get_support(indices=True).tolist() == [2]


def test_a_custom_estimator_gives_its_importances_and_is_left_unfitted():
    iris, labels = load_iris(return_X_y=True)
    tree = DecisionTreeClassifier(max_depth=2, random_state=0)
    model = ImportanceSelector(estimator=tree).fit(iris, labels)
    assert not hasattr(tree, "tree_")
    assert_allclose(model.importances_, tree.fit(iris, labels).feature_importances_)


@pytest.mark.parametrize(
    ("parameters", "kept"),
    [
        ({"n_components": 1}, [4]),
        ({"n_components": 0.95}, [1, 4]),
        ({"n_components": "elbow"}, [1, 4]),
        ({"n_components": 9}, [0, 1, 2, 3, 4, 5]),
        ({"threshold": 0.005}, [0, 1, 4]),
        ({"threshold": "median"}, [0, 1, 4]),
    ],
)
def test_coefficients_rank_in_common_units(parameters, kept):
    model = ImportanceSelector(estimator=LinearRegression(), **parameters)
    assert model.fit(X * np.logspace(-6, 6, 6), Y).get_support(indices=True).tolist() == kept


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"estimator": KNeighborsRegressor()}, Y, "neither"),
        ({"estimator": "forest"}, Y, "scikit-learn model"),
        ({"threshold": "most"}, Y, "threshold"),
        ({}, np.zeros(300), "only one"),
    ],
)
def test_invalid_parameters_and_targets_are_rejected(parameters, y, message):
    with pytest.raises(InputError, match=message):
        ImportanceSelector(**parameters).fit(X, y)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_group_is_ranked_by_its_sum_and_kept_whole(container):
    levels = np.arange(300) % 6
    matrix = np.column_stack([X[:, :2] + 1e9, np.eye(7)[levels]])
    target = 3 * (levels < 3) + X[:, 0]
    model = ImportanceSelector(1, groups=["a", "b", *"c" * 7]).fit(container(matrix), target)
    assert model.importances_.argmax() == 0
    assert model.dropped_.tolist() == [1, 0]
    assert model.transform(container(matrix)).shape == (300, 7)
