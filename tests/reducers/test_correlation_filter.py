import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from lsa import CorrelationFilter
from lsa.errors import InputError

A, B, C = np.random.default_rng(0).standard_normal((3, 500))


def test_drops_duplicates_of_either_sign_and_constants_first():
    X = np.column_stack([A, B, 1e9 - A + 0.1 * C, np.full(500, 0.1), 1e-9 * B, C])
    model = CorrelationFilter().fit(X)
    assert model.dropped_.tolist() == [3, 2, 4]
    assert model.ranking_.tolist() == [1, 1, 3, 4, 2, 1]
    assert model.duplicates_ == {2: 0, 4: 1}
    assert model.duplicate_correlations_ == pytest.approx({2: -0.995, 4: 1}, abs=1e-3)
    assert_allclose(model.correlations_[3], np.eye(6)[3])
    assert_allclose(model.transform(X), X[:, [0, 1, 5]])


def test_a_dropped_column_does_not_eliminate_later_columns():
    X = np.column_stack([A, A + 0.4 * B, A + 0.8 * B])
    assert CorrelationFilter().fit(X).duplicates_ == {1: 0}


def test_a_threshold_of_one_drops_exact_copies_only():
    X = np.column_stack([A, A + 1e-4 * B, 2.54 * A])
    assert CorrelationFilter(1).fit(X).duplicates_ == {2: 0}


@given(st.integers(3, 30), st.integers(2, 30), st.floats(0, 0.99), st.integers(0, 99))
def test_agrees_with_brute_force(row_count, column_count, threshold, seed):
    X = np.random.default_rng(seed).standard_normal((row_count, column_count))
    correlations, kept = np.corrcoef(X.T), []
    for column in range(column_count):
        if np.all(np.abs(correlations[column, kept]) <= threshold):
            kept.append(column)
    model = CorrelationFilter(threshold).fit(X + 1e4)
    assert model.get_support(indices=True).tolist() == kept
    assert_allclose(model.correlations_, correlations, atol=1e-9)


def test_a_very_wide_table_needs_no_square_matrix():
    X = np.random.default_rng(0).standard_normal((60, 5200))
    X[:, 5100], X[:, 301] = -X[:, 7], X[:, 300]
    model = CorrelationFilter().fit(X)
    assert (model.duplicates_, model.correlations_) == ({301: 300, 5100: 7}, None)


def test_kept_columns_keep_their_names_types_and_index():
    frame = pd.DataFrame({"a": A, "twice": 2 * A, "count": np.arange(500)}, np.arange(500) + 7)
    kept = CorrelationFilter().set_output(transform="pandas").fit_transform(frame)
    pd.testing.assert_frame_equal(kept, frame[["a", "count"]])


@pytest.mark.parametrize("threshold", [-0.1, 90, "high"])
def test_an_invalid_threshold_is_rejected(threshold):
    with pytest.raises(InputError, match="threshold"):
        CorrelationFilter(threshold).fit(np.eye(3))
