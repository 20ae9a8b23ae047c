"""Real seasons are found, and false ones are not."""

import numpy as np
import pandas as pd
import pytest

from skdrift import GIClassifier, GIRegressor
from skdrift._online.seasons import find_days
from skdrift.datasets import make_drifting_season

BRIEF = {
    "max_epochs": 1,
    "finetune_epochs": 0,
    "drift": "irregular",
    "batch_size": 2000,
}


def seasons(t, y, x=0.0, kind=GIRegressor, **settings):
    model = kind(
        time_column="t", module__hidden=(2,), random_state=0, **BRIEF | settings
    )
    return model.fit(pd.DataFrame({"t": t, "x": x}), y).seasons_


def draw(seed, n=1000):
    rng = np.random.default_rng(seed)
    return np.sort(rng.uniform(0, 100, n)), *rng.standard_normal((2, n))


def wave(t, period):
    return np.sin(2 * np.pi * t / period)


def test_a_season_is_found_and_goes_on(quick):
    X, y = make_drifting_season(1500, random_state=0)
    past = X["time"] < 9
    model = GIRegressor(time_column="time", **quick | {"max_epochs": 10})
    assert model.fit(X[past], y[past]).seasons_ == pytest.approx([2.5], rel=0.02)
    assert model.score(X[~past], y[~past]) > 0.85


@pytest.mark.parametrize("period", [1.7, 9.0, 27.0])
def test_a_season_of_the_level_or_of_a_slope(period):
    t, x, noise = draw(0)
    expected = pytest.approx([period], rel=0.03)
    assert seasons(t, wave(t, period) + 0.05 * t + noise, x) == expected
    assert seasons(t, x * wave(t, period) + noise, x) == expected
    assert seasons(t, wave(t, period) + noise > 0, x, GIClassifier) == expected


def test_two_seasons():
    t, x, noise = draw(1)
    found = seasons(t, wave(t, 3) + wave(t, 13) + noise, x)
    assert sorted(found) == pytest.approx([3, 13], rel=0.03)


@pytest.mark.parametrize(
    "level",
    [
        lambda t, x: 0 * t,
        lambda t, x: (t / 40) ** 3,
        lambda t, x: 4.0 * (t > 60),
        lambda t, x: 4.0 * (abs(t - 40) < 5),
        lambda t, x: 0.3 * x.cumsum(),
    ],
    ids=["noise", "curve", "jump", "bump", "random walk"],
)
def test_no_season_is_made_up(level):
    for seed in range(3):
        t, x, noise = draw(seed)
        assert seasons(t, level(t, x) + noise, x) == []


@pytest.mark.parametrize(
    "step, n, days",
    [
        ("h", 100, [1]),
        ("h", 500, [1, 7]),
        ("D", 800, [7]),
        ("MS", 60, []),
        ("MS", 80, [365.2425]),
    ],
)
def test_the_calendar_gives_the_seasons_that_the_times_resolve(step, n, days):
    found = seasons(pd.date_range("2020", periods=n, freq=step), draw(0, n)[1])
    assert [season / pd.Timedelta("1D") for season in found] == pytest.approx(days)


@pytest.mark.parametrize("of_a_slope", [False, True])
def test_a_year_that_repeats_is_kept(of_a_slope):
    (_, x, noise), day = draw(0, 1100), np.arange(1100)
    y = 2 * wave(day, 365.25) * (x if of_a_slope else 1) + noise
    found = seasons(pd.date_range("2020", periods=1100), y, x)
    assert [season.days for season in found] == [7, 365]


DAYS = pd.date_range("2019-01-01", "2021-12-31")


@pytest.mark.parametrize(
    "peak, found",
    [
        (0 * DAYS.day, ()),
        (DAYS == "2020-03-05", ()),
        (DAYS.day == 15, (("day", 15),)),
        (-1 * DAYS.is_month_end, (("day from end", -1),)),
        ((DAYS.month == 12) & (DAYS.day == 25), (("date", 1225),)),
    ],
    ids=["none", "once", "monthly", "month end", "yearly"],
)
def test_special_days_are_those_that_repeat(peak, found):
    y = 8 * np.asarray(peak) + 3 * (DAYS.day_of_week > 4) + draw(0, len(DAYS))[2]
    assert find_days(DAYS.to_numpy(), y) == found


def test_seasons_by_hand():
    t, _, noise = draw(0)
    y = wave(t, 9) + noise
    assert seasons(t, y, seasons=[]) == []
    assert seasons(t, y, seasons=[12]) == pytest.approx([12])
