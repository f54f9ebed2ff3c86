import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from lsa import BackwardElimination
from lsa.errors import InputError


def make_regression(row_count=200, column_count=8, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, column_count)) + rng.standard_normal((row_count, 1)) + 1
    return X, 2 * X[:, 0] - X[:, 1] + rng.standard_normal(row_count)


def fit_ols(X, y, intercept):
    return sm.OLS(y, np.column_stack([X, np.ones(len(X))]) if intercept else X).fit()


@given(st.integers(15, 100), st.integers(2, 10), st.booleans(), st.integers(0, 99))
def test_every_step_agrees_with_statsmodels(row_count, column_count, intercept, seed):
    X, y = make_regression(row_count, column_count, seed)
    model, kept = BackwardElimination(fit_intercept=intercept).fit(X, y), list(range(column_count))
    fit = fit_ols(X, y, intercept)
    for step in model.history_:
        pvalues = fit.pvalues[: len(kept)]
        assert step.column == kept.pop(pvalues.argmax())
        assert step.pvalue == pytest.approx(pvalues.max())
        assert model.pvalues_[step.column] == step.pvalue > 0.05
        fit = fit_ols(X[:, kept], y, intercept)
        assert step.adjusted_r2 == pytest.approx(fit.rsquared_adj)
    assert_allclose(model.pvalues_[kept], fit.pvalues[: len(kept)], rtol=1e-6)
    assert_allclose(X @ model.coef_ + model.intercept_, fit.fittedvalues)
    assert model.pvalues_[kept].max() <= 0.05


def test_offsets_and_units_change_nothing():
    X, y = make_regression()
    reference = BackwardElimination().fit(X, y)
    shifted = BackwardElimination().fit((X + 1e9) * np.logspace(-12, 12, 8), y + 1e9)
    assert shifted.dropped_.tolist() == reference.dropped_.tolist()
    assert_allclose(shifted.pvalues_, reference.pvalues_, rtol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_constant_and_then_collinear_columns_are_dropped_first(dtype):
    X, y = make_regression()
    reference = BackwardElimination().fit(X, y)
    extended = np.column_stack([X, X[:, 0], X[:, 2] - 3 * X[:, 1] + 1e3, np.full(200, 0.1)])
    model = BackwardElimination().fit(extended.astype(dtype), y)
    assert model.dropped_.tolist() == [10, 8, 9, *reference.dropped_]
    assert_allclose(model.pvalues_, [*reference.pvalues_, 1, 1, 1], rtol=1e-3)


def test_a_column_of_ones_serves_as_the_intercept_when_there_is_none():
    X, y = make_regression()
    with_constants = np.column_stack([X, np.ones(200), np.zeros(200)])
    model = BackwardElimination(fit_intercept=False).fit(with_constants, y + 9)
    assert model.dropped_.tolist() == [9, *BackwardElimination().fit(X, y).dropped_]


def test_nearly_collinear_columns_stay_accurate():
    X, y = make_regression()
    X[:, 7] = X[:, 0] + 1e-9 * X[:, 7]
    first = BackwardElimination(alpha=1).fit(X, y)
    separated = np.column_stack([X[:, :7], (X[:, 7] - X[:, 0]) * 1e9])
    assert_allclose(first.pvalues_[1:], fit_ols(separated, y, True).pvalues[1:8], rtol=1e-4)
    model = BackwardElimination().fit(X, y)
    assert_allclose(
        model.pvalues_[model.get_support()], fit_ols(model.transform(X), y, True).pvalues[:-1], 1e-6
    )


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_exact_fit_keeps_just_its_terms(dtype, offset):
    X = make_regression(column_count=100)[0].astype(dtype)
    model = BackwardElimination().fit(X, X[:, 2].astype(float) - 3 * X[:, 5] + offset)
    assert model.get_support(indices=True).tolist() == [2, 5]


def test_two_labels_count_as_zero_and_one():
    X, y = make_regression()
    from_labels = BackwardElimination().fit(X, np.where(y > 1, "yes", "no"))
    assert_allclose(from_labels.pvalues_, BackwardElimination().fit(X, y > 1).pvalues_)


def test_every_column_can_be_dropped(caplog):
    X, _ = make_regression()
    model = BackwardElimination(1e-6).fit(X, np.random.default_rng(1).random(200))
    assert model.transform(X).shape == (200, 0)
    assert "Every column" in caplog.text
    assert BackwardElimination().fit(np.ones((9, 2)), np.arange(9)).dropped_.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (*make_regression(9, 8), "Only 9 rows for 8 columns"),
        (*make_regression(9, 80), "Only 9 rows for 80 columns"),
        (make_regression()[0], np.full(200, 0.1), "constant"),
        (make_regression()[0], np.resize(["a", "b", "c"], 200), "3 labels"),
    ],
)
def test_a_fit_with_no_p_values_is_rejected(X, y, message):
    with pytest.raises(InputError, match=message):
        BackwardElimination().fit(X, y)
