import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm


@pytest.fixture
def table(cli):
    random = np.random.default_rng(3)
    frame = pd.DataFrame(random.normal(2, size=(200, 4)), columns=["a", "b", "noise", "more"])
    frame["rooms"] = random.integers(1, 6, 200)
    frame["land"] = random.choice(["France", "Germany", "Spain"], 200)
    signal = 2 * frame.a - frame.b + frame.rooms + 2 * (frame.land == "Germany")
    frame["y"] = 3 + signal + random.normal(size=200)
    frame.to_csv("t.csv", index_label="RowNumber")
    return frame


@pytest.mark.parametrize("intercept", [True, False])
def test_backward_elimination_follows_statsmodels(cli, table, intercept):
    X, dropped = pd.get_dummies(table.drop(columns="y"), drop_first=True, dtype=float), []
    while (
        p := sm.OLS(table.y, X.assign(c=1.0) if intercept else X).fit().pvalues[X.columns]
    ).max() > 0.05:
        dropped.append(p.idxmax())
        X = X.drop(columns=dropped[-1])
    options = ["--method", "backward", "--target", "y", "-o", "out.csv", "--format", "json"]
    (summary,) = cli("select", "t.csv", *options, *["--no-intercept"] * (not intercept)).rows
    assert (summary["dropped"], summary["kept"]) == (dropped, list(X))
    out = pd.read_csv("out.csv")
    assert list(out) == ["RowNumber", *X, "y"]
    assert out[list(X)].to_numpy() == pytest.approx(X.to_numpy())
    assert out.rooms.dtype == out.land_Germany.dtype == np.int64


def test_the_correlation_filter_names_what_a_column_duplicates(cli, table):
    table.assign(mirror=5 - 3 * table.b).to_csv("t.csv", index=False)
    (summary,) = cli("select", "t.csv", "--method", "correlation", "--format", "json").rows
    assert summary["dropped"] == ["mirror"]
    assert summary["evidence"][0] == pytest.approx(
        {"column": "mirror", "kept": False, "duplicate_of": "b", "correlation": -1}
    )


@pytest.mark.parametrize("method", [["correlation"], ["backward"], ["importance", "-k", "3"]])
def test_a_constant_column_is_dropped_first(cli, table, method):
    table.assign(same=7).to_csv("t.csv", index=False)
    outcome = cli("select", "t.csv", "--target", "y", "--method", *method)
    assert "same          dropped 1" in outcome.out
    assert "nan" not in outcome.out.lower()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["correlation", "-k", 2], "--components; it applies to importance"),
        (["correlation", "--no-intercept"], "--intercept; it applies to backward"),
        (["importance", "-k", 2, "--threshold", "median"], "choose one"),
    ],
)
def test_inapplicable_option_is_rejected(cli, table, arguments, message):
    outcome = cli("select", "t.csv", "--target", "y", "--method", *arguments)
    assert (outcome.code, message in outcome.err) == (2, True)


def test_least_squares_rejects_three_labels(cli, table):
    outcome = cli("select", "t.csv", "--method", "backward", "--target", "land")
    assert (outcome.code, '"land" has 3 labels' in outcome.err) == (2, True)


def test_importance_keeps_or_drops_a_category_whole(cli, table):
    options = "--method", "importance", "--target", "y", "--format", "json"
    for count, expected in (1, []), (4, ["land_France", "land_Germany", "land_Spain"]):
        (summary,) = cli("select", "t.csv", *options, "-k", count).rows
        assert [name for name in summary["kept"] if name.startswith("land")] == expected


def test_least_squares_on_possible_class_codes_logs_a_notice(cli, table):
    assert "class codes" in cli("select", "t.csv", "--method", "backward", "--target", "rooms").err
