import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from skdrift.baselines import LastDomain, TimeAsFeature, TimeBlind
from skdrift.datasets import make_drifting_trend
from skdrift.model_selection import ForwardSplit


def folds(times, n_splits, **options):
    cv = ForwardSplit(n_splits, time_column="t", **options)
    split = cv.split(pd.DataFrame({"t": times}))
    return [(train.tolist(), test.tolist()) for train, test in split]


@given(st.lists(st.integers(0, 30), min_size=4).filter(lambda t: len(set(t)) > 3))
def test_each_fold_trains_on_exactly_the_earlier_rows(times):
    t, split = np.array(times), folds(times, 3)
    assert len(split) == 3
    for train, test in split:
        assert train == np.flatnonzero(t < t[test].min()).tolist()
    assert sorted(split[0][0] + sum((test for _, test in split), [])) == [
        *range(len(t))
    ]


def test_blocks_are_equal_without_ties():
    assert [len(test) for _, test in folds(np.arange(60) ** 2, 5)] == [10] * 5


@given(
    horizon=st.integers(1, 9),
    gap=st.integers(0, 9),
    window=st.integers(1, 30),
    n=st.integers(40, 90),
)
def test_durations_match_integer_arithmetic_in_any_unit(horizon, gap, window, n):
    t = np.random.default_rng(n).permutation(n)
    expected = [
        (
            np.flatnonzero((cut - gap - window < t) & (t <= cut - gap)).tolist(),
            np.flatnonzero((cut < t) & (t <= cut + horizon)).tolist(),
        )
        for cut in n - 1 - horizon * np.array([3, 2, 1])
    ]
    hours = pd.Timestamp("2024-02-28") + pd.to_timedelta(t, "h")
    for times, unit in (
        (t, int),
        (2020 + t / 10, lambda k: k / 10),
        (hours, "{}h".format),
    ):
        options = {
            "horizon": unit(horizon),
            "gap": unit(gap),
            "max_window": unit(window),
        }
        assert folds(times, 3, **options) == expected


@pytest.mark.parametrize("freq", ["MS", "ME", "BME", "BMS"])
@pytest.mark.parametrize("n", range(8, 20))
def test_months_are_calendar_months(freq, n):
    zone = "Australia/Sydney" if n % 2 else None
    months = pd.date_range("2023-01-01", periods=n, freq=freq, tz=zone)
    found = folds(months, 3, horizon="1 month", gap="1MS", max_window="1Q")
    assert found == folds(range(n), 3, horizon=1, gap=1, max_window=3)


def test_every_container_gives_the_same_folds():
    days = pd.date_range("2024-01-01", periods=20).repeat(2)[::-1]
    frame = pd.DataFrame({"t": days, "x": 1.0})
    for X in frame, frame.set_index("t"), pl.from_pandas(frame):
        split = ForwardSplit(2, horizon="3D").split(X)
        assert [test.tolist() for _, test in split] == [[*range(6, 12)], [*range(6)]]


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([1, 1, 2], {}, "3 distinct times"),
        ([1, 2, 3], {"gap": 5}, "No rows are left to train"),
        ([1, 2, 30], {"horizon": 2}, "has no rows"),
        ([1, 2, 3], {"gap": -1}, "gap must be"),
        ([1, 2, 3], {"horizon": "3D"}, "Invalid horizon.*plain numbers"),
        (pd.date_range("2024", periods=5), {"gap": 2}, "Invalid gap.*unit"),
    ],
)
def test_impossible_folds_are_explained(times, options, message):
    with pytest.raises(ValueError, match=message):
        folds(times, 2, **options)


def test_grid_search_swaps_methods():
    X, y = make_drifting_trend(600, random_state=0)
    wrappers = TimeBlind, TimeAsFeature, LastDomain
    models = [wrapper(Ridge(), time_column="time") for wrapper in wrappers]
    cv = ForwardSplit(3, time_column="time", horizon=1)
    search = GridSearchCV(Pipeline([("model", models[0])]), {"model": models}, cv=cv)
    assert isinstance(search.fit(X, y).best_params_["model"], LastDomain)


def test_days_are_local_days_when_the_clocks_change():
    days = pd.date_range("2024-03-24", periods=10, tz="Europe/Paris")
    assert folds(days, 3, horizon="2D") == folds(range(10), 3, horizon=2)
