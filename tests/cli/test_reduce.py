import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.decomposition import KernelPCA

from lsa.tables.reader import read_text_rows

BIRDS = Path(__file__).parents[2] / "corpora/tables/birds.csv"
IRIS_PCA, IRIS_LDA = [0.72962, 0.22851, 0.03669, 0.00518], [0.99121, 0.00879]


@pytest.fixture
def iris(cli):
    data = load_iris()
    frame = pd.DataFrame(data.data, columns=list("abcd")).assign(
        kind=data.target_names[data.target]
    )
    frame.to_csv("iris.csv", index=False)
    return frame


@pytest.fixture
def get_ratios(cli):
    def get_ratios(*arguments):
        outcome = cli("reduce", *arguments, "--format", "json")
        assert outcome.code == 0, outcome.err
        return outcome.rows[0]["explained_variance_ratio"]

    return get_ratios


WRITERS = {
    "t.csv": lambda frame, path: frame.to_csv(path, sep=";", decimal=",", encoding="utf-16"),
    "t.data": lambda frame, path: frame.to_csv(path, header=False),
    "t.xlsx": lambda frame, path: frame.to_excel(path, startrow=2, startcol=1),
    "t.parquet": lambda frame, path: frame.reset_index().to_parquet(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_iris_gives_the_known_ratios_in_every_format(iris, get_ratios, name):
    if name == "t.parquet":
        pytest.importorskip("pyarrow")
    WRITERS[name](iris, name)
    assert get_ratios(name, "--target", 6, "-k", 4) == pytest.approx(IRIS_PCA, abs=1e-5)


def test_the_default_keeps_95_percent_of_the_variance(iris, get_ratios):
    assert get_ratios("iris.csv", "--drop", "KIND") == pytest.approx(IRIS_PCA[:2], abs=1e-5)


def test_lda_ignores_copies_constants_and_units(iris, get_ratios):
    iris.assign(copy=iris.a, same=3.0, b=iris.b * 1e6).to_csv("t.csv", index=False)
    actual = get_ratios("t.csv", "--method", "lda", "--target", "kind", "-k", 2)
    assert actual == pytest.approx(IRIS_LDA, abs=1e-5)


def test_lda_separates_fully_on_a_column_that_is_the_label(cli, iris):
    iris.assign(leak=iris.kind.factorize()[0]).to_csv("t.csv", index=False)
    cli("reduce", "t.csv", "--method", "lda", "--target", "kind", "-o", "out.csv")
    scores = pd.read_csv("out.csv").groupby("kind").LD1
    assert scores.std().max() < 1e-6 * np.diff(np.sort(scores.mean())).min()


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e4), (np.float64, 1e9)])
def test_an_offset_changes_no_variance(cli, dtype, offset):
    X = np.random.default_rng(0).normal(size=(500, 3)) * [3, 2, 1]
    np.save("t.npy", (X + offset).astype(dtype))
    cli("reduce", "t.npy", "--no-scale", "-k", 3, "-o", "out.npy")
    expected = np.linalg.eigvalsh(np.cov(X.T))[::-1]
    assert np.load("out.npy").var(axis=0, ddof=1) == pytest.approx(expected, rel=1e-3)


def test_whitening_nearly_low_rank_data_gives_unit_variances(cli):
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 2)) @ random.normal(size=(2, 5))
    np.save("t.npy", X + 1e-7 * random.normal(size=X.shape))
    cli("reduce", "t.npy", "--whiten", "-k", 5, "-o", "out.npy")
    assert np.load("out.npy").var(axis=0, ddof=1) == pytest.approx(np.ones(5), rel=1e-6)


def test_kernel_pca_standardises_and_the_svds_do_not_centre(cli, iris):
    X = iris[list("abcd")]
    kernel = KernelPCA(2, kernel="rbf", gamma=0.3).fit_transform((X - X.mean()) / X.std())
    left, values, _ = np.linalg.svd(X, full_matrices=False)
    svd = left[:, :2] * values[:2]
    for options, expected in (
        (["kpca", "--gamma", 0.3], kernel),
        (["svd"], svd),
        (["randomized"], svd),
    ):
        cli(
            "reduce", "iris.csv", "--target", "kind", "-k", 2, "-o", "out.npy", "--method", *options
        )
        assert np.abs(np.load("out.npy")) == pytest.approx(np.abs(expected), abs=1e-4)


def test_a_sigmoid_kernel_gives_finite_scores(cli, iris):
    cli(
        "reduce", "iris.csv", "--method", "kpca", "--kernel", "sigmoid", "--gamma", 2, "-o", "o.npy"
    )
    assert np.isfinite(np.load("o.npy")).all()


@pytest.mark.parametrize("method", ["pca", "lda"])
def test_loadings_are_correlations_with_the_components(cli, iris, method):
    options = "--method", method, "--target", "kind", "-k", 2
    cli("reduce", "iris.csv", *options, "-o", "out.npy", "--loadings", "loadings.csv")
    expected = np.corrcoef(iris[list("abcd")].T, np.load("out.npy").T)[:4, 4:]
    assert pd.read_csv("loadings.csv", index_col="column").to_numpy() == pytest.approx(expected)


def test_rows_stay_in_order_and_carried_cells_as_they_were(cli):
    Path("t.csv").write_text(
        "id,PC1,x,y,class\n007,=A1,1,5,1.50\n12345678901234567890,b,,2,2\n0,c,4,1,\n-3,d,9,7,2\n"
    )
    outcome = cli("reduce", "t.csv", "--target", "class", "-k", 1, "-o", "-")
    header, *rows = (line.split(",") for line in outcome.out.splitlines())
    assert header == ["id", "PC1", "PC1_2", "class"]
    assert [[*row[:2], bool(row[2]), row[3]] for row in rows] == [
        ["007", "'=A1", True, "1.50"],
        ["12345678901234567890", "b", False, "2"],
        ["0", "c", True, ""],
        ["-3", "d", True, "2"],
    ]
    assert '1 of 4; column "x"' in outcome.err
    imputed = cli("reduce", "t.csv", "--impute", "--format", "json").rows[0]
    assert (imputed["incomplete_rows"], imputed["columns"][2]["missing"]) == (0, 1)


def test_the_summary_gives_the_role_of_each_column(cli):
    lines = cli("reduce", BIRDS, "--target", "species", "--drop", "mass_g").out.splitlines()
    roles = {line.split()[0]: line.split()[1] for line in lines[3:15]}
    assert [roles[name] for name in ("ring_id", "date", "habitat", "mass_g", "species")] == [
        "identifier",
        "date",
        "category",
        "dropped",
        "target",
    ]


def test_the_summary_lists_the_first_components_and_those_around_the_last_kept(cli):
    lines = cli(
        "reduce", BIRDS, "--method", "kpca", "-k", 0.95, "--target", "species"
    ).out.splitlines()
    listed = [int(line.split()[0][3:]) for line in lines if line.startswith("KPC")]
    assert listed == [*range(1, 11), 50, 51, 52]


def test_keyword_values_are_case_insensitive(iris, get_ratios):
    arguments = [
        "--method",
        "kpca",
        "--kernel",
        "poly",
        "--decimal",
        "point",
        "--date-order",
        "dmy",
    ]
    uppercase = [word if word.startswith("--") else word.upper() for word in arguments]
    assert get_ratios("iris.csv", *uppercase) == get_ratios("iris.csv", *arguments)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_names_that_look_like_patterns_are_names(cli, suffix):
    rows = "p,a,,1\nq,B,2.5,5\n,,,\nr,b,1.5,2\ns,a,7.5,4\nTotal,,,\n"
    Path("t.csv").write_text(f"^id$,^kind$,^x$,*\n{rows}")
    cli("select", "t.csv", "--method", "correlation", "--threshold", 1, "-o", f"out{suffix}")
    (frame,) = read_text_rows(f"out{suffix}")
    assert frame.columns == ["^id$", "^kind$_B", "^x$", "*"]
    assert frame.row(1) == ("q", "1", "2.5", "5")


@pytest.mark.parametrize("option", ["-o", "--loadings", "--save"])
def test_the_input_is_never_replaced(cli, iris, option):
    before = Path("iris.csv").read_bytes()
    os.link("iris.csv", "alias.csv")
    outcome = cli("reduce", "iris.csv", option, "alias.csv")
    assert (outcome.code, "replace the input" in outcome.err) == (2, True)
    assert Path("alias.csv").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--target", "knd"], 'did you mean "kind"?'),
        (["--drop", "9"], "1 to 5"),
        (["--method", "lda"], "--target"),
        (["--method", "lda", "--target", "a"], "too many distinct values"),
        (["--method", "umap"], "choose from"),
        (["--kernel", "rbf"], "applies to kpca"),
        (["--method", "kpca", "--loadings", "l.csv"], "no loadings"),
        (["--method", "kpca", "--degree", "2"], "rbf kernel has no --degree"),
        (["--method", "svd", "-k", "parallel"], "pca only"),
        (["--method", "svd", "--rotation", "varimax"], "applies to pca"),
        (["--columns", "z*"], 'matches "z*"'),
        (["--plot", "p.png", "--plot-components", "1,4"], "--components 4"),
        (["--sheet", "One"], "not a workbook"),
        (["--plot", "p.gif"], ".svg"),
        (["--plot", "p.png", "--plot-kind", "importances"], "no importances plot"),
        (["--plot", "p.png", "--plot-kind", "scatter3d", "-k", "2"], "--components 3"),
        (["--save", "out.csv"], "both name"),
        (["--save", "nowhere/m"], "no directory"),
        (["--save", "-"], "standard output"),
        (["--memory", "5MB"], "it needs --memory"),
        (
            ["--drop", "a", "--drop", "b", "--drop", "c", "--drop", "d", "--target", "5"],
            "no numbers",
        ),
    ],
)
def test_an_invalid_option_prints_one_line_and_writes_nothing(cli, iris, arguments, message):
    outcome = cli("reduce", "iris.csv", "-o", "out.csv", *arguments)
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
    assert os.listdir() == ["iris.csv"]


def test_apply_names_the_flags_of_the_fitting_command(cli, write):
    rows = "".join(f"{n * 0.7:.1f},{n * n % 7 + 0.5}\n" for n in range(20))
    write({"fit.csv": f"a,b\n{rows}", "new.csv": "a,b\n1.5,\n2.5,3.5\n"})
    assert cli("reduce", "fit.csv", "--save", "model.lsa").code == 0
    assert "Fit with --impute" in cli("apply", "model.lsa", "new.csv", "-o", "out.csv").err
