from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import lsa
from lsa.reducers.saving import load_with_extra

BIRDS = Path(__file__).parents[2] / "corpora/tables/birds.csv"
FIRST_FORMAT = Path(__file__).with_name("table-v1.model")


@pytest.fixture
def birds(cli):
    cli("reduce", BIRDS, "--target", "species", "-k", 2, "--save", "model", "-o", "first.csv")
    return pd.read_csv(BIRDS, dtype=str)


@pytest.mark.parametrize(
    "fit",
    [["reduce", "--method", method] for method in ("pca", "kpca", "lda", "svd")]
    + [["select", "--method", method] for method in ("correlation", "backward", "importance")],
)
def test_a_model_repeats_its_own_output(cli, fit):
    target = "fat_score" if "backward" in fit else "species"
    options = "--target", target, "--keep", "date", *["--alpha", 0.5] * ("backward" in fit)
    assert cli(*fit, BIRDS, *options, "--save", "model", "-o", "first.csv").code == 0
    assert cli("apply", "model", BIRDS, "-o", "again.csv").code == 0
    again = pd.read_csv("again.csv", dtype=str)
    again = again.drop(columns="predicted_species") if "lda" in fit else again
    assert again.equals(pd.read_csv("first.csv", dtype=str))


def test_one_row_in_another_layout_gets_the_same_scores(cli, birds):
    row = birds.iloc[[5], ::-1].drop(columns="species").assign(extra="x")
    row = row.replace(r"\.", ",", regex=True).assign(habitat=row.habitat.str.upper())
    row.rename(columns=str.upper).to_csv("new.csv", sep=";", index=False)
    assert cli("apply", "model", "new.csv", "-o", "out.csv", "--carry", "extra").code == 0
    out = pd.read_csv("out.csv", dtype={"RING_ID": str})
    assert list(out) == ["RING_ID", "DATE", "EXTRA", "PC1", "PC2"]
    assert out.RING_ID[0] == birds.ring_id[5]
    assert out.PC1[0] == pytest.approx(pd.read_csv("first.csv").PC1[5])


def test_missing_columns_are_all_named(cli, birds):
    birds.drop(columns=["habitat", "mass_g"]).to_csv("new.csv", index=False)
    outcome = cli("apply", "model", "new.csv")
    assert (outcome.code, '"habitat", "mass_g"' in outcome.err) == (2, True)


def test_an_unseen_category_is_reported_and_treated_as_missing(cli, birds):
    birds.loc[0, "habitat"] = "desert"
    birds.to_csv("new.csv", index=False)
    assert '"desert"' in cli("apply", "model", "new.csv", "-o", "out.csv").err
    assert pd.read_csv("out.csv").PC1.isna().tolist() == [True] + [False] * 239


def test_columns_without_names_are_matched_by_position(cli):
    X = np.random.default_rng(0).normal(size=(20, 4))
    for name, part in ("all", X), ("used", X[:, 1:3]), ("shifted", X[:, 1:]):
        np.save(name, part)
    cli("reduce", "all.npy", "--drop", 1, "--drop", 4, "--save", "model", "-o", "first.npy")
    cli("apply", "model", "used.npy", "-o", "again.npy")
    assert np.load("again.npy") == pytest.approx(np.load("first.npy"))
    assert "by position" in cli("apply", "model", "shifted.npy").err


def test_a_reducer_fitted_in_python_can_be_applied(cli):
    frame = pd.read_csv(BIRDS)[["mass_g", "wing_mm"]]
    (pca := lsa.PCA(1).fit(frame)).save("model")
    cli("apply", "model", BIRDS, "-o", "out.npy")
    assert np.load("out.npy") == pytest.approx(pca.transform(frame))


def test_a_model_of_the_first_format_still_gives_its_output(cli):
    """It is unscaled PCA, with imputation, of x = 0, 4, 0, 4 (in kg) and colour = a, b, a, b."""
    Path("new.csv").write_text("colour,x,name\nb,4 kg,Eve\nA,-999,Flo\n")
    assert cli("apply", FIRST_FORMAT, "new.csv", "-o", "out.csv").code == 0
    expected = {"name": ["Eve", "Flo"], "PC1": pytest.approx(np.array([8.5, -0.5]) / 17**0.5)}
    assert pd.read_csv("out.csv").to_dict("list") == expected


def test_a_newer_or_damaged_model_is_rejected(cli, birds):
    reducer, extra = load_with_extra("model")
    for change, message in ({"version": 99}, "newer lsa"), ({"columns": [{}]}, "damaged"):
        reducer.save("other", extra={"table": extra["table"] | change})
        assert message in cli("apply", "other", BIRDS).err
    assert cli("apply", BIRDS, BIRDS).code == 2
    assert "replace the input" in cli("apply", "model", BIRDS, "-o", "model").err


@pytest.mark.parametrize("labels", [["owl", "tit", "wren"], [7, 10, 2]])
def test_lda_model_predicts_the_class_as_scikit_learn_does(cli, labels):
    X, y = load_wine(return_X_y=True, as_frame=True)
    X.assign(kind=(y := np.array(labels)[y])).to_csv("t.csv", index=False)
    cli("reduce", "t.csv", "--method", "lda", "--target", "kind", "-k", 1, "--save", "model")
    expected = LinearDiscriminantAnalysis().fit(X, y).predict(new := X * 1.1)
    new.iloc[0, 0] = np.nan
    new.to_csv("new.csv", index=False)
    cli("apply", "model", "new.csv", "-o", "out.csv")
    predicted = pd.read_csv("out.csv", dtype=str, skip_blank_lines=False).predicted_kind
    assert pd.isna(predicted[0]) and predicted[1:].tolist() == list(map(str, expected[1:]))
