import runpy
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.dates import ConciseDateFormatter
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from skdrift import GIRegressor
from skdrift._table import TimeAxis
from skdrift.baselines import LastDomain, TimeAsFeature, TimeBlind
from skdrift.datasets import make_rotating_moons
from skdrift.plotting import (
    BacktestDisplay,
    BoundaryDisplay,
    FeatureEffectDisplay,
    PredictionBandDisplay,
)

DAYS = pd.date_range("2024-01-01", periods=16)


@pytest.fixture(autouse=True)
def draw_and_close():
    yield
    for number in plt.get_fignums():
        plt.figure(number).draw_without_rendering()
    plt.close("all")


@pytest.fixture
def moons():
    X, y = make_rotating_moons(110, random_state=0)
    return X.assign(time=DAYS[X["time"]]), np.array(["in", "out"])[y]


@pytest.fixture
def shop():
    return pd.DataFrame({"day": DAYS, "x": np.arange(16.0), "size": [*"SSSL"] * 4})


class Known(RegressorMixin, BaseEstimator):
    """Predicts t (x + 8 if the size is L), within a band of ± coverage."""

    def fit(self, X, y=None):
        self.time_axis_ = TimeAxis.fit(X, None)
        return self

    def predict(self, X):
        return self.time_axis_.read(X) * np.asarray(X["x"] + 8 * (X["size"] == "L"))

    def predict_interval(self, X, coverage=0.9):
        return self.predict(X) - coverage, self.predict(X) + coverage


@pytest.mark.parametrize(
    ("convert", "time_column"),
    [
        (pd.DataFrame, "time"),
        (pl.from_pandas, "time"),
        (lambda X: X.to_numpy(), 2),
        (lambda X: X.set_index("time").rename_axis(None), None),
        (lambda X: X.astype({"time": str}), "time"),
    ],
)
def test_boundary_is_the_models_answer_at_each_time(moons, convert, time_column):
    X, y = moons
    model = TimeAsFeature(LogisticRegression(), time_column=time_column)
    model.fit(convert(X[:90]), y[:90])
    display = BoundaryDisplay.from_estimator(model, convert(X), y)
    assert (display.times == DAYS[[0, 4, 8, 9, 10]]).all()
    assert display.ax_[2].get_title() == "09 Jan 2024"
    assert display.ax_[3].get_title() == "10 Jan 2024 · future"

    row = X[-1:].assign(x0=display.grid[0][5], x1=display.grid[1][60])
    expected = model.predict_proba(convert(row))[0]
    np.testing.assert_allclose(display.probabilities[-1, 60, 5], expected)
    drawn = display.ax_[-1].collections[-1].get_offsets()
    rows = X[100:][y[100:] == "out"]
    assert sorted(drawn[:, 0]) == sorted(rows["x0"])


def test_boundary_of_chosen_features_times_and_axes(moons):
    X, y = moons[0].assign(size="S"), np.arange(110) % 3
    model = make_pipeline(TimeBlind(SVC())).fit(X, y)
    with pytest.raises(ValueError, match="two numeric columns"):
        BoundaryDisplay.from_estimator(model, X)
    figure, ax = plt.subplots()
    options = {"features": ("x1", 0), "times": ["1 March 2024"], "ax": ax}
    display = BoundaryDisplay.from_estimator(model, X[:2], y[:2], **options)
    assert display.figure_ is figure and ax.get_xlabel() == "x1"
    assert display.probabilities.shape[-1] == 3 and not len(display.points[0])


def test_effect_follows_a_known_rule(shop):
    model, t = Known().fit(shop[:11]), np.linspace(0, 1.5, 100)[:, None]
    numeric = FeatureEffectDisplay.from_estimator(model, shop, "x", values=[0, 1, 5])
    np.testing.assert_allclose(numeric.effects, t * [-2, -1, 3], atol=1e-9)
    sizes = FeatureEffectDisplay.from_estimator(model, shop, "size")
    np.testing.assert_allclose(sizes.effects, t * [-4, 4], atol=1e-9)
    assert sizes.values.tolist() == ["S", "L"]
    assert sizes.ax_.lines[-1].get_xdata()[0] == DAYS[10]
    assert isinstance(sizes.ax_.xaxis.get_major_formatter(), ConciseDateFormatter)


def test_effect_on_a_chosen_class(moons):
    model = TimeAsFeature(LogisticRegression()).fit(*moons)
    last = FeatureEffectDisplay.from_estimator(model, moons[0], "x0")
    first = FeatureEffectDisplay.from_estimator(model, moons[0], "x0", target="in")
    np.testing.assert_allclose(first.effects, -last.effects, atol=1e-9)
    assert first.ax_.get_ylabel() == "effect on P(in)"


@pytest.mark.parametrize("copies", [1, 2])
def test_band_is_in_time_order_and_counts_its_misses(shop, copies):
    model = make_pipeline(FunctionTransformer(), Known()).fit(shop[:11])
    X = pd.concat([shop[::-1]] * copies)
    y = model.predict(X) + (X["size"] == "L")
    display = PredictionBandDisplay.from_estimator(model, X, y, coverage=0.5)
    np.testing.assert_allclose(display.high, model.predict(shop).repeat(copies) + 0.5)
    assert (display.ax_.lines[2].get_xdata() == DAYS[3::4].repeat(copies)).all()
    labels = display.ax_.get_legend_handles_labels()[1]
    assert {"50% band", "outside the band (25%)"} <= set(labels)


def test_band_of_a_gi_regressor_spells_its_dates(shop):
    model = GIRegressor(max_epochs=1, random_state=0).fit(shop, np.sin(shop["x"]))
    display = PredictionBandDisplay.from_estimator(model, shop, coverage=0.8)
    bounds = model.predict_interval(shop, coverage=0.8)
    np.testing.assert_allclose([display.low, display.high], bounds)
    assert "01 Jan" in [label.get_text() for label in display.ax_.get_xticklabels()]


def test_without_matplotlib_the_error_names_the_cure(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ModuleNotFoundError, match="pip install matplotlib"):
        runpy.run_module("skdrift.plotting.__init__")


def test_backtest_shows_errors_and_days(moons):
    models = {"all": TimeBlind(SVC()), "last": LastDomain(SVC())}
    display = BacktestDisplay.from_estimator(models, *moons, cv=2, verbose=False)
    result = display.result
    for ax, table in zip(
        display.ax_, [result.by_period, result.by_horizon], strict=True
    ):
        (line,) = (line for line in ax.lines if line.get_label() == "last")
        scores = table.query("model == 'last'")["score"]
        np.testing.assert_allclose(line.get_ydata(), 100 - 100 * scores)
    assert line.get_xdata().tolist() == [1, 2, 3, 4]
    assert ax.get_xlabel() == "days since training"


def test_backtest_shows_any_of_its_scorers(moons):
    options = {"cv": 2, "scoring": ["f1_macro", "accuracy"], "verbose": False}
    first = BacktestDisplay.from_estimator(TimeBlind(SVC()), *moons, **options)
    assert first.ax_[0].get_ylabel() == "f1 macro"
    ax = BacktestDisplay.from_result(first.result, scoring="accuracy").ax_[0]
    errors = 100 - 100 * first.result.by_period["accuracy"]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), errors)
    with pytest.raises(ValueError, match="must be one of"):
        BacktestDisplay.from_result(first.result, scoring="r2")


def test_mistakes_are_explained(shop):
    model = TimeBlind(Ridge()).fit(shop, shop["x"])
    with pytest.raises(TypeError, match="no predict_interval"):
        PredictionBandDisplay.from_estimator(model, shop)
    with pytest.raises(TypeError, match="needs a classifier"):
        BoundaryDisplay.from_estimator(model, shop)
    with pytest.raises(TypeError, match="knows no time column"):
        FeatureEffectDisplay.from_estimator(model.estimator_, shop, "x")
    for feature, message in ("z", "no column 'z'"), ("day", "is the time column"):
        with pytest.raises(ValueError, match=message):
            FeatureEffectDisplay.from_estimator(model, shop, feature)
