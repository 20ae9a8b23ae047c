import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator

from skdrift._table import TableEncoder, check_table, check_weights, reader, take_rows


def test_layout():
    X = pd.DataFrame(
        {
            "colour": ["red", "red", None, "blue"],
            "size": [1, np.nan, 3, np.nan],
            "t": [0, 1, 2, 4],
            "constant": 7,
            "country": "NZ",
            "flag": [True, True, False, False],
        }
    )
    before, encoder = X.copy(), TableEncoder("t")
    x, t = encoder.fit_transform(X)
    assert encoder.n_numeric_ == 3
    assert dict(zip(encoder.names_, x.T.tolist(), strict=True)) == {
        "size": [-1, 0, 1, 0],
        "constant": [0, 0, 0, 0],
        "flag": [1, 1, -1, -1],
        "size is missing": [0, 1, 0, 1],
        "colour=red": [1, 1, 0, 0],
        "colour=blue": [0, 0, 0, 1],
        "colour=(missing)": [0, 0, 1, 0],
    }
    assert_array_equal(t, [0, 0.25, 0.5, 1])
    later = X[:1].assign(colour="green", constant=9, flag=None)
    assert_array_equal(encoder.transform(later)[0], [[-1, 0, 0, 0, 0, 0, 0]])
    pd.testing.assert_frame_equal(X, before)


def test_no_feature_but_time():
    assert TableEncoder(0).fit_transform([[1], [2]])[0].shape == (2, 0)


@pytest.mark.parametrize("offset, unit", [(0, 1), (1e9, 1), (0, 1e-200), (0, 1e200)])
def test_scaling_follows_the_formula(offset, unit):
    v = np.r_[np.random.default_rng(0).standard_t(2, 999), 1e9, -40]
    z = (v - np.median(v)) / v.clip(*np.percentile(v, [1, 99])).std()
    tail = np.sign(z) * np.minimum(3 + np.log(np.maximum(abs(z), 3) - 2), 8)
    x, _ = TableEncoder(0).fit_transform(np.c_[np.ones(1001), offset + unit * v])
    assert_allclose(x[:, 0], np.where(abs(z) <= 3, z, tail), atol=1e-5)


def test_a_rare_flag_is_kept():
    x, _ = TableEncoder(0).fit_transform(np.c_[np.ones(500), np.arange(500) == 3])
    assert x[3, 0] > 3 and not x[4:].any()


def test_shared_scale_keeps_the_picture():
    pixels = np.random.default_rng(0).exponential(size=(50, 4)) ** 3 * [0, 1, 1, 9]
    encoder = TableEncoder(0, shared_scale=True)
    x, _ = encoder.fit_transform(np.c_[np.arange(50), pixels])
    centred = pixels - np.median(pixels)
    assert_allclose(x, centred * x.max() / centred.max(), rtol=1e-5)


@given(
    arrays(float, (12, 3), elements=st.floats(-1e300, 1e300) | st.just(np.nan)),
    st.lists(st.sampled_from(["a", "B", "b ", None]), min_size=12, max_size=12),
)
def test_output_is_bounded_and_rows_are_independent(numbers, words):
    X = pd.DataFrame(numbers, columns=list("abc")).assign(word=words, t=range(12))
    encoder = TableEncoder("t")
    x, _ = encoder.fit_transform(X)
    assert x.dtype == np.float32 and x.flags.c_contiguous and (abs(x) <= 8).all()
    rows = [encoder.transform(X[i : i + 1])[0] for i in range(12)]
    assert_array_equal(np.vstack(rows), x)


def many_levels(levels, y, seed=0):
    X = pd.DataFrame({"t": np.arange(len(y)) // 7, "v": [f"L{v}" for v in levels]})
    encoder = TableEncoder("t", random_state=seed)
    return X, encoder, encoder.fit_transform(X, y[:, None])[0]


def test_target_encoding_finds_the_effect_of_a_level():
    random = np.random.default_rng(0)
    levels, effects = random.integers(300, size=6000), random.normal(size=300)
    y = effects[levels] + random.normal(size=6000)
    X, encoder, x = many_levels(levels, y)
    assert encoder.names_[128:] == ["v frequency", "v target 0"]
    assert np.corrcoef(x[:, -1], effects[levels])[0, 1] > 0.9
    assert_array_equal(x, many_levels(levels, y)[2])

    residuals = pd.Series(y - y.mean()).groupby(levels)
    smoothed = residuals.transform("sum") / (residuals.transform("size") + 10)
    assert_allclose(encoder.transform(X)[0][:, -1], smoothed, atol=0.03)
    assert encoder.transform(X[:1].assign(v="new"))[0][0, -1] == 0


def test_target_encoding_does_not_leak():
    random = np.random.default_rng(0)
    y = random.normal(size=6000)
    x = many_levels(random.integers(2000, size=6000), y)[2]
    assert abs(np.corrcoef(x[:, -1], y)[0, 1]) < 0.05


def test_order_numbers_look_as_new_in_training_as_later():
    orders = np.arange(6000) // 3
    y = np.random.default_rng(0).normal(size=2000)[orders]
    X, encoder, x = many_levels(orders, y)
    later = encoder.transform(X[:1].assign(v="new"))[0]
    assert np.isclose(x, later).all(axis=1).mean() > 0.99


def test_identifiers_are_neither_encoded_nor_saved():
    _, encoder, x = many_levels(range(5000), np.ones(5000))
    assert x.shape == (5000, 0)
    assert len(pickle.dumps(encoder)) < 2000


def test_size_limit(monkeypatch):
    monkeypatch.setattr(reader, "MAX_CELLS", 500)
    with pytest.raises(ValueError, match="100 rows of 10 numbers, past the limit"):
        many_levels(np.arange(100) % 10, np.ones(100))


def test_check_table_matches_names():
    estimator, X = BaseEstimator(), pd.DataFrame({"a": [1], "b": ["x"]})
    assert check_table(estimator, X, reset=True) is X
    assert check_table(estimator, pl.DataFrame(X)["b", "a"], reset=False).columns == [
        "a",
        "b",
    ]
    with pytest.raises(ValueError, match="now missing:\n- b"):
        check_table(estimator, X[["a"]], reset=False)
    with pytest.warns(UserWarning, match="valid feature names"):
        assert check_table(estimator, [[1, "x"]], reset=False).tolist() == [[1, "x"]]


@pytest.mark.parametrize(
    "X, message",
    [
        (sparse.eye(3).tocsr(), "Sparse"),
        (np.ones((2, 2), complex), "Complex"),
        (np.ones(3), "Reshape your data"),
        (pd.Series([1, 2]), "2-dimensional"),
        (np.ones((2, 2, 2)), "dim 3"),
        (pd.DataFrame({"a": []}), "0 sample"),
        (pl.LazyFrame({"a": [1]}), "collect"),
    ],
)
def test_check_table_refuses(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check_table(BaseEstimator(), X, reset=True)


@pytest.mark.parametrize("rows", [[0, 2], [True, False, True], slice(0, None, 2)])
@pytest.mark.parametrize(
    "box", [list, np.array, pd.Series, pd.DataFrame, pl.Series, pl.DataFrame]
)
def test_take_rows(box, rows):
    taken = take_rows(box([5, 6, 7]), rows)
    assert type(taken) is type(box([5])) and np.ravel(taken).tolist() == [5, 7]


def test_weights():
    assert_array_equal(check_weights(None, 2), [1, 1])
    assert check_weights(pd.Series([0, 2]), 2).dtype == np.float64
    for bad in [1], [1, -1], [1, np.nan], [0, 0], ["a", "b"], [[1], [1]]:
        with pytest.raises(ValueError, match="sample.weight"):
            check_weights(bad, 2)
