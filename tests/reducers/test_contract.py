"""The contract that every reducer satisfies."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.utils import estimator_checks

import lsa
from lsa.errors import InputError
from lsa.reducers import saving
from lsa.reducers.estimators.base import LinearReducer
from lsa.reducers.registry import REDUCERS

X, Y = load_iris(return_X_y=True)
NAMES = ["sepal length", "sepal width", "petal length", "pétale"]
PARAMETERS = {
    "TruncatedSVD": {"n_components": 3},
    "RandomizedSVD": {"n_components": 3},
    "PCA": {"n_components": 3, "scale": True, "whiten": True},
    "KernelPCA": {"n_components": 3},
}
LINEAR = [name for name in REDUCERS if issubclass(REDUCERS[name], LinearReducer)]


def create_reducer(name):
    return REDUCERS[name](**PARAMETERS.get(name, {}))


@pytest.fixture(params=list(REDUCERS))
def reducer(request):
    return create_reducer(request.param)


@pytest.fixture(params=list(REDUCERS), scope="module")
def fitted(request):
    return create_reducer(request.param).fit(X, Y)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", REDUCERS)
def test_scikit_learn_checks_pass_with_default_arguments(name):
    estimator_checks.check_estimator(REDUCERS[name]())


def test_the_registry_lists_the_public_reducers():
    assert len(REDUCERS) == 8
    assert all(REDUCERS[name] is getattr(lsa, name) for name in REDUCERS)


def test_a_second_fit_and_fit_transform_give_the_same_output(fitted):
    refitted = clone(fitted)
    assert_allclose(refitted.fit_transform(X, Y), fitted.transform(X), atol=1e-10)
    assert_array_equal(refitted.transform(X), fitted.transform(X))


@pytest.mark.parametrize("order", "CF")
def test_input_is_neither_modified_nor_referenced(reducer, order):
    matrix = X.copy(order)
    matrix.flags.writeable = False
    scores = reducer.fit(matrix, Y).transform(matrix)
    matrix.flags.writeable = True
    matrix[:] = 0
    assert_allclose(reducer.transform(X), scores, atol=1e-12)


def test_a_row_transforms_identically_alone_in_a_batch_and_from_threads(fitted):
    with ThreadPoolExecutor(4) as pool:
        single = list(pool.map(lambda row: fitted.transform(row[None])[0], X))
    assert_allclose(single, fitted.transform(X), atol=1e-12)


def test_precision_is_kept(fitted):
    float32_scores = fitted.transform(X.astype(np.float32))
    assert float32_scores.dtype == np.float32
    assert_allclose(float32_scores, fitted.transform(X), atol=1e-4)


def test_saving_and_pickling_change_nothing(fitted, tmp_path):
    fitted.save(tmp_path / "model", extra={"columns": ["é"]})
    loaded, extra = saving.load_with_extra(tmp_path / "model")
    assert extra == {"columns": ["é"]}
    for copy in (loaded, type(fitted).load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert_array_equal(copy.transform(X), fitted.transform(X))
        assert copy.get_params() == fitted.get_params()
        for name in set(dir(fitted)) - {"estimator_", "model_"}:
            if name.endswith("_") and not name.startswith("_"):
                np.testing.assert_equal(getattr(copy, name), getattr(fitted, name), name)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_data_frames_keep_their_names(reducer, library, tmp_path):
    frame = library.DataFrame(dict(zip(NAMES, X.T, strict=True)))
    reducer.set_output(transform=library.__name__)
    first = reducer.fit_transform(frame, Y)
    reducer.save(tmp_path / "model")
    loaded = saving.load(tmp_path / "model")
    assert list(loaded.feature_names_in_) == NAMES
    for output in (first, loaded.transform(frame)):
        assert isinstance(output, library.DataFrame)
        assert list(output.columns) == list(reducer.get_feature_names_out())
        assert_allclose(output.to_numpy(), first.to_numpy(), atol=1e-10)
    with pytest.raises(InputError, match="same order"):
        loaded.transform(frame[NAMES[::-1]])


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_missing_value_is_located(fitted, value):
    invalid = X.copy()
    invalid[7, 2] = value
    for call in (fitted.transform, lambda rows: clone(fitted).fit(rows, Y)):
        with pytest.raises(InputError, match="row 7, column 2"):
            call(invalid)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (pd.DataFrame({"size": X[:, 0], "kind": "iris"}), '"kind" does not hold numbers'),
        (pl.DataFrame({"size": X[:, 0], "kind": "iris"}), '"kind" does not hold numbers'),
        (pd.DataFrame({"size": X[:, 0], "day": pd.to_datetime(Y)}), '"day" does not hold numbers'),
        (np.ma.masked_equal(X, 4.9), "row 1, column 0"),
        (X[:, 0], "vector of 150"),
    ],
)
def test_non_numeric_input_is_rejected(reducer, matrix, message):
    with pytest.raises(InputError, match=message):
        reducer.fit(matrix, Y)


def test_a_different_column_count_is_rejected(fitted):
    with pytest.raises(InputError, match="3 features"):
        fitted.transform(X[:, :3])


def test_a_failed_fit_leaves_nothing_to_use_or_save(fitted, tmp_path):
    reducer = pickle.loads(pickle.dumps(fitted))
    with pytest.raises(InputError):
        reducer.fit(X[:, :3] * np.nan, Y)
    for call in (lambda: reducer.transform(X[:, :3]), lambda: reducer.save(tmp_path / "model")):
        with pytest.raises(NotFittedError):
            call()


@pytest.mark.parametrize(
    "name", [n for n in REDUCERS if "n_components" in create_reducer(n).get_params()]
)
@pytest.mark.parametrize("n_components", [0, -1, 1.5, True, "many"])
def test_an_invalid_number_of_components_is_rejected(name, n_components):
    if (name, n_components) == ("PCA", 0):
        pytest.skip("scikit-learn defines PCA with no components, as a noise model.")
    with pytest.raises(InputError, match="n_components"):
        REDUCERS[name](n_components=n_components).fit(X, Y)


@pytest.mark.parametrize("name", LINEAR)
def test_linear_reducers_are_affine_and_invertible(name):
    reducer = create_reducer(name).fit(X, Y)
    scores = reducer.transform(X)
    assert_allclose(reducer.transform((X[:1] + X) / 2), (scores[:1] + scores) / 2, atol=1e-10)
    assert_allclose(reducer.transform(reducer.inverse_transform(scores)), scores, atol=1e-8)


@pytest.mark.parametrize("name", ["TruncatedSVD", "RandomizedSVD", "PCA", "KernelPCA"])
def test_scale_removes_units_and_survives_clone_and_save(name, tmp_path):
    rescaled = X * [1e-3, 1, 1e3, 7]
    expected = REDUCERS[name](2).fit_transform(X / X.std(axis=0, ddof=1))
    clone(REDUCERS[name](2, scale=True)).fit(rescaled).save(tmp_path / "model")
    assert_allclose(saving.load(tmp_path / "model").transform(rescaled), expected, atol=1e-8)


def test_assigning_a_fitted_attribute_changes_the_transform():
    reducer = lsa.PCA(2).fit(X)
    expected = -reducer.transform(X)
    reducer.components_ = -reducer.components_
    assert_allclose(reducer.transform(X), expected)
