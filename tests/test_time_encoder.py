import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdrift.preprocessing import TimeEncoder

X = pd.DataFrame({"a": [3, 1, 2], "day": pd.date_range("2024-01-01", periods=3)})
EXPECTED = [[3, 0], [1, 0.5], [2, 1]]


@parametrize_with_checks([TimeEncoder(time_column=0)])
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "table",
    [
        X,
        X.set_axis([7, 7, 5]),
        X.set_axis([0, 1], axis=1),
        X.set_index("day"),
        pl.DataFrame(X),
        X.to_numpy(),
    ],
)
def test_other_columns_pass_through(table):
    before = str(table)
    encoded = TimeEncoder().fit_transform(table)
    assert type(encoded) is type(table)
    assert np.asarray(encoded).tolist() == EXPECTED
    assert str(table) == before


def test_names():
    encoder = TimeEncoder().set_output(transform="pandas")
    assert list(encoder.fit_transform(X.set_index("day"))) == ["a", "day"]
    assert list(encoder.fit(X).transform(X[["day", "a"]])) == ["a", "day"]


@pytest.mark.parametrize(
    "encoder",
    [
        TimeEncoder(),
        make_column_transformer((TimeEncoder(), ["day"]), remainder="passthrough"),
    ],
)
def test_in_a_pipeline(encoder):
    model = make_pipeline(encoder, LinearRegression()).fit(X, X["a"] + [0, 10, 20])
    assert_allclose(model.predict(pd.DataFrame({"a": [5], "day": ["2024-01-05"]})), 45)
