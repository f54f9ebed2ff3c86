"""The files in `saved` represent users' files of each format version. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.tree import DecisionTreeClassifier

from lsa import LDA, PCA, ImportanceSelector, KernelPCA
from lsa.errors import InputError, StorageError
from lsa.reducers import saving
from lsa.reducers.registry import REDUCERS
from lsa.storage.archive import read_archive, write_archive

SAVED = Path(__file__).with_name("saved")
X, Y = load_iris(return_X_y=True)


@pytest.mark.parametrize("path", sorted(SAVED.glob("*/*.model")), ids=lambda path: path.stem)
def test_files_of_every_format_version_reproduce_their_recorded_outputs(path):
    recorded = json.loads(path.with_name("outputs.json").read_text())
    reducer, extra = saving.load_with_extra(path)
    output = reducer.transform(pd.DataFrame(recorded["input"]))
    assert_allclose(output, recorded["outputs"][path.stem], rtol=1e-9, atol=1e-12)
    assert extra == {"name": path.stem}


@pytest.mark.parametrize("version", range(1, saving.VERSION + 1))
def test_every_reducer_has_a_file_in_each_format_version(version):
    paths = (SAVED / f"v{version}").glob("*.model")
    assert {type(saving.load(path)).__name__ for path in paths} == set(REDUCERS)


def test_partial_fit_continues_from_a_version_1_file():
    model = LDA.load(SAVED / "v1" / "lda-chunked.model")
    remaining = pd.DataFrame(X[100:], columns=model.feature_names_in_)
    model.partial_fit(remaining, ["virginica"] * 50)
    assert_allclose(model.explained_variance_ratio_, [0.99121, 0.00879], atol=5e-6)


def test_loading_as_another_class_names_the_saved_class(tmp_path):
    PCA().fit(X).save(tmp_path / "model")
    with pytest.raises(StorageError, match=r"use PCA\.load"):
        LDA.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "version", "message"),
    [
        ({}, saving.VERSION + 1, "newer lsa"),
        ({"reducer": "ICA"}, 1, "Upgrade"),
        ({"settings": {"unknown": 1}}, 1, "damaged"),
        ({"fitted": {}}, 1, "damaged"),
    ],
)
def test_an_unusable_file_reports_the_cause(tmp_path, change, version, message):
    PCA().fit(X).save(tmp_path / "model")
    content, arrays = read_archive(tmp_path / "model", saving.KIND, saving.VERSION)
    write_archive(tmp_path / "model", saving.KIND, version, content | change, arrays)
    with pytest.raises(StorageError, match=message):
        saving.load(tmp_path / "model")


@pytest.mark.parametrize(
    "reducer",
    [
        ImportanceSelector(np.int64(2), estimator=DecisionTreeClassifier()),
        KernelPCA(2, gamma=np.float32(0.1), random_state=np.random.RandomState(0)),
    ],
)
def test_parameters_that_are_not_json_do_not_prevent_saving(reducer, tmp_path):
    reducer.fit(X, Y).save(tmp_path / "model")
    assert_array_equal(saving.load(tmp_path / "model").transform(X), reducer.transform(X))


def test_a_subclass_is_not_saved_as_its_parent(tmp_path):
    with pytest.raises(InputError, match="cannot be saved"):
        type("Custom", (PCA,), {})().fit(X).save(tmp_path / "model")


@pytest.mark.parametrize("name", ["truncated-svd", "kernel-rbf"])
def test_version_1_table_scaling_becomes_the_scale_parameter(name, tmp_path):
    source = SAVED / "v1" / f"{name}.model"
    content, arrays = read_archive(source, saving.KIND, 1)
    shift, spread = np.arange(4.0) * (name == "kernel-rbf"), np.array([1, 2, 4, 0.5])
    extra = {"table": {"shift": shift.tolist(), "spread": spread.tolist()}}
    write_archive(tmp_path / "model", saving.KIND, 1, content | {"extra": extra}, arrays)
    unscaled, scaled = saving.load(source), saving.load(tmp_path / "model")
    rows = pd.DataFrame(X, columns=unscaled.feature_names_in_)
    assert scaled.get_params()["scale"] is True
    assert_array_equal(scaled.transform(rows), unscaled.transform((rows - shift) / spread))


def test_a_version_1_lda_predicts():
    reducer = LDA.load(SAVED / "v1" / "lda.model")
    predictions = reducer.predict(pd.DataFrame(X, columns=reducer.feature_names_in_))
    assert np.mean(predictions == reducer.classes_[Y]) > 0.95
