from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import lsa
from lsa.errors import InputError
from lsa.reducers import saving

BIRDS = Path(__file__).parents[2] / "corpora/tables/birds.csv"
MEASUREMENTS = ["wing_mm", "tail_mm", "bill_depth_mm", "mass_g"]


@pytest.fixture
def measurements(tmp_path):
    pl.read_csv(BIRDS).select(MEASUREMENTS).write_csv(path := tmp_path / "measurements.csv")
    return path, pl.read_csv(path).to_numpy()


@pytest.mark.parametrize("method", ["pca", "kpca", "svd", "randomized"])
def test_a_tables_reducer_scales_its_input_as_the_table_was(measurements, tmp_path, method):
    path, X = measurements
    result = lsa.reduce_table(path, method, 2, scale=True)
    result.save(tmp_path / "model")
    for reducer in result.reducer, saving.load(tmp_path / "model"):
        np.testing.assert_allclose(reducer.transform(X), result.frame().to_numpy(), atol=1e-9)
    fresh = type(reducer)(**reducer.get_params())
    np.testing.assert_allclose(reducer.fit_transform(X), fresh.fit_transform(X))


def test_a_scaled_svd_is_of_the_scaled_columns_and_maps_back(measurements, tmp_path):
    path, X = measurements
    result, scaled = lsa.reduce_table(path, "svd", 4, scale=True), X / X.std(axis=0, ddof=1)
    reducer = result.reducer
    assert reducer.singular_values_ == pytest.approx(np.linalg.svd(scaled)[1])
    np.testing.assert_allclose(reducer.inverse_transform(reducer.transform(sparse.csr_array(X))), X)
    reducer.save(tmp_path / "model")
    np.testing.assert_allclose(saving.load(tmp_path / "model").transform(X), reducer.transform(X))


def test_an_svd_does_not_call_its_ratios_variance(cli, measurements):
    out = cli("reduce", measurements[0], "--method", "svd", "--scale").out
    assert "of scaled columns" in out and "of the sum of squares" in out


def test_a_selection_keeps_the_values_of_incomplete_rows_and_needs_only_its_own_columns(
    write, tmp_path
):
    rows = "1.5,3.0,9.5,x\n2.5,5.1,1.5,y\n3.5,7.0,7.5,y\n4.5,9.1,4.5,x\n5.5,,8.5,x\n,1.0,2.5,\n"
    write({"all.csv": f"a,b,c,kind\n{rows}", "new.csv": "kind,c,a\ny,1.25,2.25\n"})
    result = lsa.select_table(tmp_path / "all.csv", "correlation")
    assert result.kept == ["a", "c", "kind_y"]
    assert result.frame().rows()[-2:] == [(5.5, 8.5, 0), (None, 2.5, None)]
    result.save(tmp_path / "model")
    assert lsa.apply_model(tmp_path / "model", tmp_path / "all.csv").frame().equals(result.frame())
    applied = lsa.apply_model(tmp_path / "model", tmp_path / "new.csv")
    assert applied.frame().rows() == [(2.25, 1.25, 1)]


def test_matching_named_columns_by_position_logs_a_notice(measurements, tmp_path, caplog):
    lsa.PCA(2).fit(measurements[1]).save(tmp_path / "model")
    lsa.apply_model(tmp_path / "model", measurements[0])
    assert "matched by position" in caplog.text


def test_unsupported_argument_types_are_rejected(measurements):
    with pytest.raises(InputError, match="not a dict"):
        lsa.reduce_table({})
    with pytest.raises(InputError, match="not a Reduction"):
        lsa.apply_model(lsa.reduce_table(measurements[0]), measurements[0])
