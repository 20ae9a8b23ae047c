"""Prediction intervals, and probabilities that hold on the future."""

import copy

import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

from skdrift import GIClassifier, GIRegressor


def rows(start, stop, n, seed):
    """Three targets: with even noise, noise that follows b, and skewed noise."""
    rng = np.random.default_rng(seed)
    a, b, noise = rng.standard_normal((3, n))
    X = pd.DataFrame({"a": a, "b": b, "t": np.linspace(start, stop, n)})
    uneven = np.where(b > 0, 1.5, 0.3) * rng.standard_normal(n)
    return X, np.c_[a + 0.5 * noise, 100 * (a + uneven), a + rng.exponential(1, n)]


@pytest.fixture(scope="module")
def model():
    return GIRegressor(time_column="t", random_state=0).fit(*rows(0, 100, 3000, 0))


@pytest.fixture(scope="module")
def future():
    return rows(100, 120, 3000, 1)


def covered(model, X, y, coverage=0.9):
    low, high = model.predict_interval(X, coverage)
    return (low <= y) & (y <= high)


def width(model, X):
    low, high = model.predict_interval(X)
    return (high - low).mean(0)


@pytest.mark.parametrize("coverage, slack", [(0.5, 0.1), (0.9, 0.07), (0.99, 0.03)])
def test_intervals_cover_as_asked(model, future, coverage, slack):
    shares = covered(model, *future, coverage).mean(0)
    assert shares == pytest.approx(coverage, abs=slack)


def test_the_deviation_is_that_of_the_errors(model, future):
    X, y = future
    prediction, deviation = model.predict(X, return_std=True)
    np.testing.assert_array_equal(prediction, model.predict(X))
    assert ((y - prediction) / deviation).std(0) == pytest.approx(1, abs=0.2)


def test_intervals_follow_the_noise_of_the_row(model, future):
    X, y = future
    calm, noisy = X["b"] < -0.3, X["b"] > 0.3
    even, uneven, _ = width(model, X[noisy]) / width(model, X[calm])
    assert even == pytest.approx(1, abs=0.3) and uneven > 3
    for part in calm, noisy:
        assert covered(model, X[part], y[part]).mean(0) == pytest.approx(0.88, abs=0.1)


def test_intervals_follow_the_skew(model, future):
    X, y = future
    low, high = model.predict_interval(X)
    even, _, skewed = (high - model.predict(X)).mean(0) / (model.predict(X) - low).mean(
        0
    )
    assert even == pytest.approx(1, abs=0.2) and skewed > 1.5
    assert (y > high).mean(0) == pytest.approx(0.06, abs=0.05)


def test_intervals_nest_round_the_prediction(model, future):
    X = future[0][:200]
    lows, highs = zip(
        *(model.predict_interval(X, c) for c in (0.01, 0.5, 0.9999)), strict=True
    )
    assert (np.diff([*lows[::-1], model.predict(X), *highs], axis=0) >= 0).all()


def test_intervals_widen_with_distance_and_narrow_after_adapt(model, future):
    X, y = future[0][:300], future[1][:300]
    widths = [width(model, X.assign(t=t)) for t in (100, 110, 150, 300)]
    assert (np.diff(widths, axis=0) > 0).all()
    X = X.assign(t=150)
    assert (width(copy.deepcopy(model).adapt(X, y), X) < widths[2]).all()


def test_intervals_cover_a_wandering_level_frozen_and_adapted():
    X, y = rows(0, 120, 2400, 2)
    y = y[:, 0] + 2 * np.sin(X["t"].to_numpy() / (10 / np.pi))  # A cycle a holdout.
    model = GIRegressor(time_column="t", seasons=[], drift="irregular", random_state=0)
    model.fit(X[:2000], y[:2000])
    frozen, hits = copy.deepcopy(model), []
    for part in np.split(np.arange(2000, 2400), 20):
        hits += [*covered(model, X.iloc[part], y[part])]
        model.adapt(X.iloc[part], y[part])
    assert np.mean(hits) == pytest.approx(0.9, abs=0.08)
    assert covered(frozen, X[2000:], y[2000:]).mean() > 0.7
    assert width(model, X[-20:]) < 0.7 * width(frozen, X[-20:])


def test_intervals_widen_when_adapt_meets_more_noise(model):
    X, y = rows(100, 130, 1500, 3)
    y[:, 0] += np.random.default_rng(0).normal(0, 2, 1500)
    adapted = copy.deepcopy(model).adapt(X[:1200], y[:1200])
    assert covered(adapted, X[1200:], y[1200:])[:, 0].mean() > 0.75


def test_counts_get_no_negative_bound(quick):
    X, _ = rows(0, 100, 600, 0)
    y = np.random.default_rng(0).poisson(np.exp(X["a"] - 1))
    model = GIRegressor(time_column="t", **quick).fit(X, y)
    low, high = model.predict_interval(X)
    assert low.shape == high.shape == (600,)
    assert low.min() >= 0 and model.predict(X.assign(a=-50)).min() >= 0
    assert covered(model, X, y).mean() > 0.8
    later, _ = rows(100, 140, 600, 1)
    y = np.random.default_rng(1).poisson(np.exp(later["a"] - 1))
    model.adapt(later[:300], y[:300])
    assert covered(model, later[300:], y[300:]).mean() > 0.85
    model.adapt(later[300:500], y[300:500] - 20)  # Now the labels show otherwise.
    assert model.predict(later[500:]).mean() == pytest.approx(-19.4, abs=1)
    assert covered(model, later[500:], y[500:] - 20).mean() > 0.75


@pytest.mark.parametrize("coverage", [0, 1, 90, -0.5, np.nan, "0.9"])
def test_a_bad_coverage_is_refused(model, future, coverage):
    with pytest.raises(ValueError, match="coverage"):
        model.predict_interval(future[0], coverage)


def test_an_unfitted_model_has_no_intervals(future):
    with pytest.raises(NotFittedError):
        GIRegressor().predict_interval(future[0])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_calibrated_on_the_future(n_classes):
    X, _ = rows(0, 150, 3000, 0)
    logits = 1.5 * np.c_[X["a"], -X["a"], X["b"]][:, :n_classes]
    y = np.random.default_rng(1).gumbel(logits).argmax(1)
    model = GIClassifier(time_column="t", random_state=0).fit(X[:2000], y[:2000])
    truth, found = special.softmax(logits[2000:], 1), model.predict_proba(X[2000:])
    assert np.abs(found - truth).mean() < 0.06
    assert log_loss(y[2000:], found) < log_loss(y[2000:], truth) + 0.04


def test_a_stale_classifier_grows_less_sure_until_it_adapts(quick):
    X, _ = rows(0, 130, 1300, 0)
    angle = np.sin(X["t"] / 12)
    y = X["a"] * np.cos(angle) + X["b"] * np.sin(angle) > 0
    model = GIClassifier(time_column="t", seasons=[], extrapolation=0.0, **quick)
    model.fit(X[:1000], y[:1000])

    def confidence(t):
        return model.predict_proba(X.assign(t=t)).max(1).mean()

    stale = confidence(130)
    assert confidence(100) > stale > confidence(1000)
    model.adapt(X[1000:], y[1000:])
    assert confidence(130) > stale
