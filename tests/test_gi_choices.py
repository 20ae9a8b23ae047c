"""What the GI estimators choose from the data, and setting it by hand."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import root_mean_squared_error as rmse
from skorch.callbacks import Callback
from torch import nn

from skdrift import GIClassifier, GIRegressor
from skdrift.datasets import make_drifting_trend, make_rotating_moons

SETTINGS = {"time_column": "time", "random_state": 0}


def split(X, y):
    past = X["time"] < 9
    return X[past], y[past], X[~past], y[~past]


@pytest.fixture(scope="module")
def trend():
    X, y, *future = split(*make_drifting_trend(random_state=1))
    return GIRegressor(**SETTINGS).fit(X, y), X, y, *future


def test_a_smooth_trend_is_extrapolated(trend):
    model, X, _, X_next, y_next = trend
    assert (model.drift_, model.seasons_) == ("smooth", [])
    assert model.extrapolation_ > 0.5
    held = model.predict(X_next.assign(time=X["time"].max()))
    assert rmse(y_next, model.predict(X_next)) < 0.8 * rmse(y_next, held)


def test_a_turning_boundary_is_extrapolated():
    X, y, X_next, y_next = split(*make_rotating_moons(1100, random_state=1))
    model = GIClassifier(**SETTINGS).fit(X, y)
    assert model.score(X_next, y_next) > 0.9
    assert np.isfinite(model.predict_proba(X.assign(time=1e12))).all()


@pytest.mark.parametrize("time", [30, 1e4, 1e300, -1e4])
def test_far_predictions_stay_sane(trend, time):
    model, X, y = trend[:3]
    assert np.abs(model.predict(X.assign(time=time))).max() < 3 * np.abs(y).max()


@pytest.mark.parametrize("jump_at", [np.inf, 7.8], ids=["no drift", "jump"])
def test_without_a_trend_time_is_held(jump_at):
    X, _ = make_drifting_trend(1200, random_state=2)
    noise = np.random.default_rng(0).normal(0, 0.3, 1200)
    truth = X["x0"] + np.sin(X["x1"]) + 3 * (X["time"] > jump_at)
    X, y, X_next, y_next = split(X, truth + noise)
    model = GIRegressor(**SETTINGS).fit(X, y)
    assert (model.extrapolation_, model.seasons_) == (0, [])
    assert rmse(y_next, model.predict(X_next)) < (1.2 if jump_at < 9 else 0.5)
    far = model.predict(X_next.assign(time=99))
    np.testing.assert_allclose(far, model.predict(X_next), atol=0.15)


def test_each_choice_can_be_set_by_hand(table, quick):
    chosen = {"drift": "smooth", "extrapolation": 0.5, "gi_weight": 0.25}
    by_hand = quick | chosen | {"max_delta": "30D", "seasons": ["10D"]}
    model = GIRegressor(**by_hand).fit(*table)
    assert {name: getattr(model, f"{name}_") for name in chosen} == chosen
    assert model.max_delta_ == pytest.approx(30 / 299)
    assert model.seasons_ == [pd.Timedelta("10D")]


@pytest.mark.parametrize("unit", ["D", "ns"])
def test_a_numpy_timedelta_is_a_duration_and_no_fraction(table, quick, unit):
    month = np.timedelta64(30, "D").astype(f"m8[{unit}]")
    model = GIRegressor(**quick | {"max_delta": month}, finetune_window=month)
    assert model.fit(*table).max_delta_ == pytest.approx(30 / 299)


@pytest.mark.parametrize("extrapolation", [0.0, 0.5, 1.0])
def test_extrapolation_is_the_speed_of_time(quick, extrapolation):
    t = np.linspace(0, 10, 300)
    by_hand = {"drift": "smooth", "extrapolation": extrapolation, "max_epochs": 15}
    model = GIRegressor(time_column=0, **quick | by_hand).fit(t[:, None], t)
    assert model.predict([[12]]) == pytest.approx(10 + 2 * extrapolation, abs=0.5)


class Curve(nn.Module):
    """F = a·t + b·t², which starts curved. Its slope and curvature can be read off."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(2, 1, bias=False)
        nn.init.ones_(self.head.weight)

    def forward(self, x, t):
        return x[:, :1] * self.head(torch.cat([t, t**2], 1))


@cache
def curve(**settings):
    """a and b after fine-tuning on y = x·(t + t²), in the network's units."""
    x = np.resize([1.0, -1.0], 400)
    t = np.arange(400) // 2 / 199
    by_hand = {"gi_weight": 10.0, "max_delta": 0.5, "finetune_window": 1.0} | settings
    model = GIRegressor(Curve, time_column=1, lr=0.3, max_epochs=10, random_state=0)
    model.set_params(extrapolation=0.0, finetune_epochs=10, **by_hand)
    return model.fit(np.c_[x, t], x * (t + t**2)).module_.head.weight[0].tolist()


@pytest.mark.parametrize("search", [{}, {"delta_steps": 2}, {"shared_delta": True}])
def test_the_gi_term_straightens_the_path_through_time(search):
    (_, curvature), plain = curve(**search), curve(objective="erm")
    assert plain[1] == pytest.approx(plain[0], rel=0.15)
    assert curvature < 0.75 * plain[1]


def test_a_larger_weight_or_delta_straightens_it_more():
    assert curve()[1] < curve(gi_weight=1.0)[1] < curve(objective="erm")[1]
    assert curve()[1] < curve(max_delta=0.15)[1]
    assert curve(gi_weight=0.0) == curve(objective="erm")


def test_grad_reg_and_time_perturb_flatten_it():
    rise = sum(curve(objective="erm"))
    assert sum(curve(objective="grad_reg")) < 0.3 * rise
    assert sum(curve(objective="time_perturb")) < 0.95 * rise


class Counter(Callback):
    """Records how many rows each epoch trains on."""

    def on_epoch_end(self, net, dataset_train, **kwargs):
        net.history.record("rows", len(dataset_train))


@pytest.mark.parametrize(
    "settings, rows",
    [
        ({"early_stopping": False}, [300, 150]),
        ({"early_stopping": False, "finetune_window": "30D"}, [300, 31]),
        ({"finetune_epochs": 0}, [pytest.approx(262, abs=3)]),
        ({"incremental": True, "finetune_epochs": 0}, 10 * [30]),
    ],
)
def test_the_settings_choose_the_rows_of_each_stage(table, quick, settings, rows):
    model = GIRegressor(callbacks=[Counter()], **quick | {"max_epochs": 1} | settings)
    assert [epoch["rows"] for epoch in model.fit(*table).history_] == rows


def test_a_jump_just_before_the_end_is_followed(quick):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.standard_normal(2400), "t": np.linspace(0, 120, 2400)})
    y = rng.normal(2 * X["a"] + 3 * (X["t"] > 97), 0.3)
    past, before = X["t"] < 100, X["t"] < 60
    miss = GIRegressor(time_column="t", **quick).fit(X[past], y[past]).predict(X) - y
    assert abs(miss[~past].mean()) < 0.6
    assert abs(miss[before].mean()) < 0.3
