import numpy as np
import pandas as pd
import polars as pl
import prince
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine
from statsmodels.multivariate.factor_rotation import rotate_factors

import lsa
from lsa.errors import InputError
from lsa.tabular import preprocessing


@pytest.fixture
def mixed():
    random = np.random.default_rng(0)
    land = random.choice(["France", "Germany", "Spain"], 200, p=[0.5, 0.3, 0.2])
    frame = pd.DataFrame(
        random.normal(size=(200, 3)) @ random.normal(size=(3, 3)), columns=[*"abc"]
    )
    return frame.assign(
        a=frame.a + (land == "Spain"), land=land, sex=np.where(frame.b > 0.5, "f", "m")
    )


@pytest.fixture
def wine():
    return load_wine(as_frame=True).data


def get_scores(result):
    return result.frame().select(result.names).to_numpy()


def test_mixed_columns_match_famd(mixed):
    result, famd = (
        lsa.reduce_table(mixed, n_components=4),
        prince.FAMD(n_components=4, engine="scipy").fit(mixed),
    )
    assert result.eigenvalues == pytest.approx(famd.eigenvalues_)
    scores = np.abs(get_scores(result)) * np.sqrt(200 / 199)
    assert scores == pytest.approx(np.abs(famd.row_coordinates(mixed).to_numpy()))
    contributions = result.compute_contributions().to_dict(as_series=False)
    expected = famd.column_contributions_.loc[contributions.pop("column")]
    assert pytest.approx(expected.to_numpy()) == np.array(list(contributions.values())).T


@pytest.mark.parametrize("method", ["pca", "kpca", "svd", "lda"])
def test_level_spelling_does_not_change_the_scores(mixed, method):
    options = {"target": "sex", "shrinkage": 0.5} if method == "lda" else {"n_components": 3}
    renamed = mixed.replace("Germany", "Deutschland")
    first, second = (
        get_scores(lsa.reduce_table(frame, method, **options)) for frame in (mixed, renamed)
    )
    assert first == pytest.approx(second, abs=1e-4)


def test_cloned_reducer_keeps_the_category_weights(mixed):
    result = lsa.reduce_table(mixed)
    X = pd.get_dummies(mixed, dtype=float)[result.features].to_numpy()
    assert clone(result.reducer).fit_transform(X) == pytest.approx(get_scores(result))


def test_sparse_encoding_of_many_levels_equals_the_dense_one(mixed, monkeypatch, tmp_path):
    mixed.loc[3, "land"] = None
    expected = lsa.reduce_table(mixed, n_components=2, diagnostics=True).frame().to_numpy()
    monkeypatch.setattr(preprocessing, "_MAX_DENSE_INDICATORS", 2)
    result = lsa.reduce_table(mixed, n_components=2, diagnostics=True)
    result.save(tmp_path / "model")
    assert result.data.is_sparse
    for output in result, lsa.apply_model(tmp_path / "model", mixed):
        assert output.frame().to_numpy() == pytest.approx(expected, abs=1e-3, nan_ok=True)


@pytest.mark.parametrize("method", ["pca", "kpca", "svd"])
def test_default_gives_no_more_components_than_columns(method):
    random = np.random.default_rng(0)
    frame = pl.DataFrame({name: random.choice([*"abcdefgh"], 300) for name in "xyz"})
    default, explicit = lsa.reduce_table(frame, method), lsa.reduce_table(frame, method, 0.95)
    assert len(default.names) == 3 < len(explicit.names)
    assert default.eigenvalues == pytest.approx(explicit.eigenvalues[:3], rel=1e-3)


def test_worded_scale_equals_its_numbers_even_where_a_column_skips_a_point():
    words = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"])
    codes = np.random.default_rng(0).integers(5, size=(60, 3))
    codes[codes[:, 0] == 1, 0] = 4
    expected = get_scores(lsa.reduce_table(codes + 1))
    assert get_scores(lsa.reduce_table(words[codes])) == pytest.approx(expected)


def test_contributions_and_cos2_match_prince(wine):
    result = lsa.reduce_table(wine, n_components=3)
    pca = prince.PCA(n_components=3, engine="scipy").fit(wine)
    for actual, expected in (
        (result.compute_contributions()[:, 1:], pca.column_contributions_),
        (result.compute_cos2()[:, 1:], pca.column_cosine_similarities_),
        (result.compute_contributions(rows=True), pca.row_contributions_),
        (result.compute_cos2(rows=True), pca.row_cosine_similarities(wine)),
    ):
        assert actual.to_numpy() == pytest.approx(expected.to_numpy())
    strongest = result.summary()["strongest_columns"][0][0]
    assert strongest == {"column": "flavanoids", "loading": pytest.approx(0.9175, abs=1e-4)}


def test_varimax_matches_statsmodels_and_survives_saving(wine, tmp_path):
    loadings = lsa.reduce_table(wine, n_components=3).loadings()[:, 1:].to_numpy()
    norms = np.linalg.norm(loadings, axis=1, keepdims=True)
    expected = rotate_factors(loadings / norms, "varimax")[0] * norms
    expected = expected[:, np.argsort(-(expected**2).sum(axis=0))]
    result = lsa.reduce_table(wine, n_components=3, rotation="varimax")
    actual = result.loadings()[:, 1:].to_numpy()
    assert np.abs(actual) == pytest.approx(np.abs(expected), abs=1e-4)
    assert np.corrcoef(wine.T, get_scores(result).T)[:13, 13:] == pytest.approx(actual)
    assert result.eigenvalues == pytest.approx((actual**2).sum(axis=0))
    result.save(tmp_path / "model")
    assert lsa.apply_model(tmp_path / "model", wine).frame().equals(result.frame())


@pytest.mark.parametrize(("row_count", "factor_count"), [(300, 3), (25, 2), (300, 0)])
def test_parallel_analysis_finds_the_number_of_factors(row_count, factor_count, caplog):
    random = np.random.default_rng(0)
    X = random.normal(size=(row_count, 30))
    if factor_count:
        X += 1.5 * random.normal(size=(row_count, factor_count)).repeat(30 // factor_count, axis=1)
    assert len(lsa.reduce_table(X, n_components="parallel").names) == max(factor_count, 1)
    assert ("stronger than chance" in caplog.text) == (factor_count == 0)


@pytest.mark.parametrize("options", [{}, {"whiten": True}, {"rotation": "varimax"}])
def test_diagnostics_are_hotelling_t2_and_the_squared_residual(wine, options):
    Z = ((wine - wine.mean()) / wine.std()).to_numpy()
    U, singular_values, _ = np.linalg.svd(Z, full_matrices=False)
    frame = lsa.reduce_table(wine, n_components=3, diagnostics=True, **options).frame()
    assert frame["T2"].to_numpy() == pytest.approx(177 * (U[:, :3] ** 2).sum(axis=1))
    assert frame["residual"].to_numpy() == pytest.approx(
        ((U * singular_values)[:, 3:] ** 2).sum(axis=1)
    )


@pytest.mark.parametrize("lines", [[4], [2, 9, 30], list(range(5, 178, 9))])
def test_rows_with_a_sentinel_are_reported_with_the_remedy(wine, caplog, lines):
    assert lsa.reduce_table(wine).dominant_rows == []
    wine.iloc[np.array(lines) - 1, :8] = -999
    found = lsa.reduce_table(wine).summary()["dominant_rows"][0]
    assert (found["component"], found["count"], found["lines"]) == ("PC1", len(lines), lines[:10])
    assert "`missing=-999`" in caplog.text
    assert lsa.reduce_table(wine, missing=-999).dominant_rows == []


@pytest.mark.parametrize("method", ["pca", "kpca", "correlation"])
@pytest.mark.parametrize("sentinel", [-99, 9999])
def test_sentinel_in_one_column_is_reported(wine, caplog, method, sentinel):
    fit_table = lsa.select_table if method == "correlation" else lsa.reduce_table
    wine["price"] = np.random.default_rng(0).integers(100, 999, len(wine))
    wine.loc[0, "price"] = 999  # A real maximum.
    wine.loc[::4, "hue"] = sentinel  # Too many rows to be dominant.
    fit_table(wine, method)
    assert caplog.messages == [
        f'{sentinel} is far from the other values of "hue". '
        f"If it marks a missing value, use `missing={sentinel}`."
    ]


def test_lda_on_noise_shrinks_and_reports_chance_accuracy():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(36, 28))).assign(group=[*"abc"] * 12)
    summary = lsa.reduce_table(frame, "lda", target="group").summary()
    assert summary["shrinkage"] > 0.5 > summary["cross_validated_accuracy"]
    assert summary["majority_class_share"] == pytest.approx(1 / 3)


def test_lda_on_enough_rows_does_not_shrink(wine):
    result = lsa.reduce_table(wine.assign(kind=load_wine().target), "lda", target="kind")
    assert result.summary()["shrinkage"] == 0 and result.cross_validated_accuracy > 0.95
    assert result.eigenvalues == pytest.approx([9.0817, 4.1285], abs=1e-4)
    with pytest.raises(InputError, match="continuous"):
        lsa.reduce_table(wine, "lda", target="proline")


def test_data_frames_give_the_result_of_their_file(mixed, tmp_path):
    mixed.loc[5, "a"] = np.nan
    mixed.index = pd.Index(np.arange(200) * 10, name="site")
    mixed.to_csv(path := tmp_path / "t.csv")
    expected = lsa.reduce_table(path, carry="site").frame().cast(pl.Float64)
    nullable = mixed.astype({"a": "Float64", "land": "category"})
    for frame, options in (mixed, {}), (nullable, {}), (pl.scan_csv(path), {"carry": "site"}):
        actual = lsa.reduce_table(frame, **options).frame()
        assert actual.columns == expected.columns
        assert actual.to_numpy() == pytest.approx(expected.to_numpy(), nan_ok=True)


def test_ordered_pandas_category_is_ordinal(mixed):
    land = pd.Categorical(mixed.land, ["Spain", "France", "Germany"], ordered=True)
    expected = get_scores(lsa.reduce_table(mixed.assign(land=land.codes)))
    assert get_scores(lsa.reduce_table(mixed.assign(land=land))) == pytest.approx(expected)


def test_transposed_file_gives_the_same_result(mixed, tmp_path):
    frame = mixed.head(30)[["land", "a", "b", "c"]].set_axis([f"s{n}" for n in range(30)])
    frame.T.to_csv(path := tmp_path / "t.csv", index_label="variable")
    result = lsa.reduce_table(path, transpose=True)
    assert result.frame()["name"].to_list() == list(frame.index)
    assert get_scores(result) == pytest.approx(get_scores(lsa.reduce_table(frame)))
    X = frame[[*"abc"]].to_numpy()
    assert lsa.reduce_table(X.T, transpose=True).frame().equals(lsa.reduce_table(X).frame())


def test_columns_selects_the_fitted_columns_and_drop_overrides_it(mixed):
    frame = mixed.assign(name=[f"site {n}" for n in range(200)])
    result = lsa.reduce_table(frame, columns="a:land", drop="l*")
    assert (result.features, result.frame().columns[0]) == ([*"abc"], "name")


def test_thousands_of_levels_are_sparse_in_pca_and_rejected_by_lda():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(random.normal(size=(6000, 2))).with_columns(
        city=pl.Series([f"c{index % 3000}" for index in range(6000)]),
        kind=pl.Series([*"ab"] * 3000),
    )
    result = lsa.reduce_table(frame, keep="city", target="kind")
    assert (result.data.is_sparse, len(result.features), len(result.names)) == (True, 3002, 3)
    with pytest.raises(InputError, match='2,000 category levels in all, and "city" has 3,000'):
        lsa.reduce_table(frame, "lda", keep="city", target="kind")
