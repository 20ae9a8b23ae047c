"""Trends, steps, seasons and wild labels: the level's model, and fits that use it."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import root_mean_squared_error as rmse

from skdrift import GIClassifier, GIRegressor
from skdrift._online.level import Sample, fit_level
from skdrift._online.likelihood import Likelihood
from skdrift._online.outliers import Hampel, is_wild
from skdrift._online.structural import Bins, Means, Posterior

T = np.linspace(0, 1, 400)
AHEAD = np.array([1.05, 1.3])


def noise(n=400, seed=0):
    return np.random.default_rng(seed).standard_normal(n)


def level_of(y, design=None, **options):
    none = np.empty((len(y), 0))
    rows = Sample(T, y[:, None], np.ones(400), none if design is None else design, none)
    return fit_level(rows, Likelihood("squared_error"), **options)


def ahead(y, **options):
    return level_of(y, **options).at(AHEAD)[0][:, 0]


def test_the_evidence_is_a_gaussian_density_at_its_peak():
    t, values = T[::10], noise(40).cumsum() + noise(40, 1)
    means = Means(Bins.of(t, None), values, np.full(40, 0.3), np.empty((40, 0)))
    fitted = Posterior.fit(means, {"noise": 0.1, "walk": 0.1})

    def density(white, walk):
        terms = 100 + white * np.eye(40) + walk * np.minimum.outer(t, t)
        covariance = means.scale**2 * terms + 0.3 * np.eye(40)
        return stats.multivariate_normal(np.full(40, means.centre), covariance).logpdf(
            values
        )

    white, walk = fitted.variances.values()
    peak = density(white, walk)
    assert fitted.evidence - 20 * np.log(2 * np.pi) == pytest.approx(peak, abs=1e-3)
    assert all(
        density(a * white, b * walk) < peak for a, b in [(3, 1), (1, 3), (1, 0.3)]
    )


@pytest.mark.parametrize(
    "truth",
    [
        lambda t: 0 * t,
        lambda t: 30 * t,
        lambda t: 30 * np.minimum(t, 0.7),
        lambda t: 8 * (t > 0.85),
        lambda t: 100 * (t > 0.99),
        lambda t: 8 * (abs(t - 0.7) < 0.03),
    ],
    ids=["flat", "line", "stopped line", "step", "late step", "episode"],
)
def test_the_level_goes_on_as_it_should_and_finds_no_year(truth):
    level = level_of(truth(T) + noise(), year=1 / 3)
    np.testing.assert_allclose(level.at(AHEAD)[0][:, 0], truth(AHEAD), atol=1.2)
    assert level.year is None


def test_a_late_dip_is_no_step_if_such_dips_have_passed_before():
    t = np.linspace(0, 1, 8000)
    y = noise(8000) - 3 * ((1 - t) % 0.3 < 0.003)
    none = np.empty((8000, 0))
    level = fit_level(
        Sample(t, y[:, None], np.ones(8000), none, none), Likelihood("squared_error")
    )
    np.testing.assert_allclose(level.at(AHEAD)[0], 0, atol=0.6)


def test_growth_compounds_only_where_it_has():
    for truth in lambda t: 10 * np.exp(3 * t), lambda t: 10 + 200 * t:
        y = truth(T) * (1 + 0.01 * noise())
        np.testing.assert_allclose(ahead(y, zero=np.zeros(1)), truth(AHEAD), rtol=0.04)


def test_a_random_walk_is_no_trend_and_its_variance_grows():
    walks = [noise(seed=seed).cumsum() for seed in range(12)]
    levels = [level_of(walk) for walk in walks]
    moves = [
        level.at(AHEAD)[0][1, 0] - w[-1] for level, w in zip(levels, walks, strict=True)
    ]
    spreads = [level.deviation(AHEAD, AHEAD - 1, 0)[:, 0] for level in levels]
    assert np.median(np.abs(moves)) < 0.25 * np.sqrt(120)
    np.testing.assert_allclose(np.median(spreads, 0), np.sqrt([20, 120]), rtol=0.3)


def test_what_a_slow_column_explains_is_not_the_levels():
    price = np.repeat([0, 2, -1, 1, -2, 0.5, -1, 2], 50)[:, None]
    y = 5 * price[:, 0] + noise()
    np.testing.assert_allclose(ahead(y, design=price), y.mean(), atol=0.5)


@pytest.mark.parametrize("speed", [0, 0.5, 1])
def test_extrapolation_is_the_speed_of_the_trend(speed):
    found = ahead(30 * T + noise(), speed=speed)
    np.testing.assert_allclose(found, 30 + 30 * speed * (AHEAD - 1), atol=0.5)


@pytest.mark.parametrize(
    "values, wild",
    [
        (noise(2000), []),
        (np.exp(2 * noise(2000)), []),
        (noise(2000) + 100 * (np.arange(2000) > 1996), []),
        (noise(2000) + 50 * np.isin(np.arange(2000), [0, 700, 1999]), [0, 700, 1999]),
    ],
    ids=["normal", "heavy tail", "jump", "typos"],
)
def test_only_isolated_values_are_wild(values, wild):
    assert np.flatnonzero(is_wild(values[:, None])).tolist() == wild
    cleaned = Hampel.fit(
        np.zeros(2000), np.arange(2000), values[:, None], np.arange(2000)
    )[1]
    assert np.flatnonzero(cleaned[:, 0] != values).tolist() == wild


def dated(n, freq, **options):
    return pd.DataFrame(
        {"date": pd.date_range("2021", periods=n, freq=freq, **options)}
    )


def forecast_error(X, y, n, truth=None, **settings):
    model = GIRegressor(**settings).fit(X[:n], y[:n])
    return rmse((y if truth is None else truth)[n:], model.predict(X[n:]))


def test_a_short_table_gives_a_trend_and_a_season(quick):
    month = np.arange(42)
    y = 100 + 2 * month + 15 * np.isin(month % 12, [6, 11]) + noise(42)
    assert forecast_error(dated(42, "MS"), y, 30, **quick) < 2.5


def test_month_ends_are_followed_and_a_typo_is_not(quick):
    X = dated(500, "D")
    truth = 50 + 30 * X["date"].dt.is_month_end.to_numpy()
    y = truth + noise(500) + 1e5 * (np.arange(500) == 398)
    assert forecast_error(X, y, 400, truth, **quick) < 0.7


def test_rare_peaks_are_kept_if_a_column_explains_them(quick):
    X = dated(2000, "h").assign(promotion=np.arange(2000) % 400 == 7)
    model = GIRegressor(**quick | {"max_epochs": 15}).fit(
        X, 20 * X["promotion"] + noise(2000)
    )
    assert model.predict(X[-1:].assign(promotion=True)) > 3


@pytest.mark.parametrize("n", [9, 12])
def test_a_tiny_table_survives_a_typo(quick, n):
    y = 20 + noise(n) + 20_000 * (np.arange(n) == 5)
    assert GIRegressor(**quick).fit(dated(n, "D"), y).predict(
        dated(20, "D")[-1:]
    ) == pytest.approx(20, abs=3)


def test_hours_follow_the_local_clock_when_it_changes(quick):
    X = dated(2400, "h", tz="Europe/London")[1400:]
    y = 10 * X["date"].dt.hour.between(8, 15).to_numpy() + 0.2 * noise(1000)
    assert forecast_error(X, y, 600, **quick | {"max_epochs": 15}) < 1


def test_a_band_far_ahead_holds_a_trend(quick):
    X, y = dated(800, "D"), np.arange(800) / 20 + noise(800)
    low, high = GIRegressor(**quick).fit(X[:400], y[:400]).predict_interval(X[700:])
    assert ((low < y[700:]) & (y[700:] < high)).mean() > 0.8
    assert (high - low).max() < 10


@pytest.mark.parametrize("start, trend", [(-5.5, 0), (-2, 3)], ids=["rare", "rising"])
def test_a_classifier_gets_the_true_rate(quick, start, trend):
    X = pd.DataFrame({"a": noise(12_000), "t": np.linspace(0, 1, 12_000)})
    chance = special.expit(start + X["a"] + trend * X["t"])
    y = np.random.default_rng(1).random(12_000) < chance
    model = GIClassifier(time_column="t", **quick | {"max_epochs": 2})
    found = model.fit(X[:9000], y[:9000]).predict_proba(X[11_000:])[:, 1].mean()
    rate = chance[11_000:].mean() if trend else y[:9000].mean()
    assert found == pytest.approx(rate, rel=0.15)


@pytest.mark.parametrize("loss", ["poisson", "gamma", "tweedie", "quantile"])
def test_each_loss_fits_adapts_and_covers(quick, loss):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": noise(3000), "t": np.arange(3000)})
    mean = np.exp(1 + 0.5 * X["a"].to_numpy()) * np.where(X["t"] < 2000, 1, 2)
    draws = {"poisson": rng.poisson(mean), "tweedie": rng.gamma(rng.poisson(mean), 1)}
    y = draws.get(loss, rng.gamma(4, mean / 4))
    truth = mean * (stats.gamma.ppf(0.9, 4) / 4 if loss == "quantile" else 1)
    model = GIRegressor(time_column="t", loss=loss, quantile=0.9, **quick)
    model.fit(X[:1600], y[:1600])
    for rows in slice(1600, 2000), slice(2700, None):
        low, high = model.predict_interval(X[rows])
        assert np.median(model.predict(X[rows]) / truth[rows]) == pytest.approx(
            1, abs=0.15
        )
        assert 0.82 < ((low <= y[rows]) & (y[rows] <= high)).mean() < 0.99
        model.adapt(X[1600:2700], y[1600:2700])


@pytest.mark.parametrize("loss, bad", [("poisson", -1), ("tweedie", -1), ("gamma", 0)])
def test_a_target_outside_a_losss_range_is_named(loss, bad):
    with pytest.raises(ValueError, match=f"loss='{loss}'.*position 2"):
        GIRegressor(loss=loss).fit(dated(4, "D"), [1, 2, bad, 3])
