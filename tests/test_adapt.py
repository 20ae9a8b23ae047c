"""Keeping a fitted estimator current."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skdrift import GIClassifier, GIRegressor, JacobianKernel, LinearizedRegressor
from skdrift.model_selection import backtest


def stream(start, stop, n, seed=1):
    """Rows of a calm rule, as ``(X, y)``."""
    a, b, noise = np.random.default_rng(seed).standard_normal((3, n))
    X = pd.DataFrame({"a": a, "b": b, "t": np.linspace(start, stop, n)})
    return X, 2 * a - b + 0.3 * noise


TASKS = {
    "numbers": (GIRegressor, lambda y: y),
    "two classes": (GIClassifier, lambda y: np.where(y > 0, "up", "down")),
    "three classes": (GIClassifier, partial(np.digitize, bins=[-1, 1])),
}


@pytest.fixture(scope="module")
def models(quick):
    X, y = stream(0, 100, 1000, seed=0)
    return {
        task: kind(time_column="t", **quick).fit(X, label(y))
        for task, (kind, label) in TASKS.items()
    }


@pytest.fixture(params=TASKS)
def task(request, models):
    return copy.deepcopy(models[request.param]), TASKS[request.param][1]


@pytest.fixture
def model(models):
    return copy.deepcopy(models["numbers"])


def answers(model, X):
    if isinstance(model, GIClassifier):
        return model.predict_proba(X)
    return np.c_[model.predict(X, return_std=True)]


@settings(max_examples=5)
@given(st.lists(st.integers(1, 299), min_size=1, max_size=8, unique=True))
@pytest.mark.parametrize("name", TASKS)
@pytest.mark.parametrize(
    "stop, sign", [(110, 1), (100, -1)], ids=["spread", "tied flip"]
)
def test_one_call_equals_several(models, name, stop, sign, cuts):
    X, y = stream(100, stop, 300)
    y, later = TASKS[name][1](sign * y + X["b"].to_numpy()), stream(110, 115, 100)[0]
    whole, parts = copy.deepcopy(models[name]), copy.deepcopy(models[name])
    whole.adapt(X[::-1], y[::-1])
    for rows in np.split(np.arange(300), sorted(cuts)):
        assert parts.adapt(X.iloc[rows], y[rows]) is parts
    gap = abs(answers(parts, later) - answers(whole, later))
    assert gap.max() < 1e-8


@pytest.mark.parametrize("n", [3000, 10_000])
@pytest.mark.parametrize("name", TASKS)
def test_sorted_labels_of_one_time_may_come_in_any_calls(models, name, n):
    X, y = stream(101, 101, n)
    X, y = X.iloc[np.argsort(-y)], TASKS[name][1](np.sort(-y))
    whole, parts = copy.copy(models[name]).adapt(X, y), copy.copy(models[name])
    for rows in np.split(np.arange(n), 4):
        assert len(parts.adapt(X.iloc[rows], y[rows]).state_.filters.rows.t) <= 8192
    np.testing.assert_allclose(answers(parts, X), answers(whole, X), atol=1e-6)
    assert whole.score(X, y) > 0.85


def test_updates_from_several_threads_all_count(model):
    X, y = stream(101, 101, 400)
    y += np.linspace(0, 3, 400)
    whole = copy.copy(model).adapt(X, y)
    with ThreadPoolExecutor(4) as pool:
        parts = np.split(np.arange(400), 16)
        list(pool.map(lambda rows: model.adapt(X.iloc[rows], y[rows]), parts))
    np.testing.assert_allclose(model.predict(X), whole.predict(X), atol=1e-6)


def test_weights_are_on_the_scale_of_those_of_fit(model, quick):
    heavy = GIRegressor(time_column="t", **quick)
    heavy.fit(*stream(0, 100, 1000, seed=0), np.full(1000, 4096))
    X, y = stream(100, 110, 100)
    heavy.adapt(X, y + 1, np.full(100, 4096))
    np.testing.assert_allclose(answers(heavy, X), answers(model.adapt(X, y + 1), X))


@pytest.mark.parametrize("n", [1, 50])
def test_a_wild_label_does_no_harm(model, n):
    X, y = stream(100, 105, 300)
    model.adapt(X[:n], np.r_[y[: n - 1], 1e6])
    assert rmse(y[n:], model.predict(X[n:])) < 0.4


def late_over_frozen(seed, quick):
    shocks = lfilter([1], [1, -0.6], np.random.default_rng(seed).standard_normal(260))
    X, y = stream(0, 1, 2600)
    X["t"] = day = np.arange(2600) // 10
    y += shocks[day]
    model = GIRegressor(time_column="t", **quick).fit(X[:2000], y[:2000])
    frozen, adapted = model.predict(X[2070:]), []
    for d in range(200, 253):
        adapted += [*model.adapt(X[day == d], y[day == d]).predict(X[day == d + 7])]
    return rmse(y[2070:], adapted) / rmse(y[2070:], frozen)


def test_labels_that_arrive_after_their_shock_has_passed_do_no_harm(quick):
    assert np.mean([late_over_frozen(seed, quick) for seed in range(3)]) < 1.02


@pytest.mark.parametrize(
    "change",
    [lambda y: y, lambda y: y + 1.5, lambda y: -y],
    ids=["nothing", "shift", "flip"],
)
def test_a_change_after_a_calm_period_is_followed(task, change):
    model, label = task
    X, y = stream(100, 120, 600)
    calm, y = model.score(X, label(y)), label(change(y))
    for rows in np.split(np.arange(400), 4):
        model.adapt(X.iloc[rows], y[rows])
    assert model.score(X[400:], y[400:]) > calm - 0.06


@pytest.mark.parametrize("n_times", [1, 200])
def test_a_huge_shift_is_followed(model, n_times):
    X, y = stream(101, 101 + n_times / 20 - 0.05, 300)
    model.adapt(X[:200], y[:200] + 100)
    assert rmse(y[200:] + 100, model.predict(X[200:])) < 1


def test_a_weight_counts_as_so_many_rows(task):
    model, label = task
    X, y = stream(100, 110, 60)
    y, counts = label(y + 1), np.arange(60) % 3
    rows = np.repeat(np.arange(60), counts)
    repeated = copy.deepcopy(model).adapt(X.iloc[rows], y[rows])
    np.testing.assert_allclose(
        answers(model.adapt(X, y, counts), X), answers(repeated, X), atol=1e-6
    )


def test_late_rows_count_for_less_the_older_they_are(model):
    X, y = stream(120, 120, 50)
    before = model.adapt(X, y).predict(X)
    moves = [
        (copy.deepcopy(model).adapt(X.assign(t=t), y + 1).predict(X) - before).mean()
        for t in (120, 110, 0, -1e4)
    ]
    assert moves == sorted(moves, reverse=True) and moves[-1] > -0.01 and moves[1] > 0.1


def test_a_mistyped_time_is_refused_or_forgotten(model):
    X, y = stream(100, 120, 400)
    with pytest.raises(ValueError, match="10000"):
        model.adapt(X[:1].assign(t=10_000), y[:1])
    clean = copy.copy(model).adapt(X[:300], y[:300] + 2)
    model.adapt(X[:1].assign(t=170), y[:1]).adapt(X[:300], y[:300] + 2)
    np.testing.assert_allclose(model.predict(X[300:]), clean.predict(X[300:]))


def test_a_failed_call_changes_nothing(task):
    model, label = task
    X, y = stream(100, 110, 40)
    y = label(y)
    before = answers(model.adapt(X, y), X)
    last = X.index == 39
    for bad, message in [
        ((X.assign(t=X["t"].mask(last)), y), "time column 't' is missing"),
        ((X.assign(a=X["a"].mask(last, np.inf)), y), "'a' is infinite"),
        ((X.drop(columns="b"), y), "missing:\n- b"),
        ((X, y[:-1]), "40 rows but y has 39"),
        ((X, pd.Series(y).mask(last)), "y is missing"),
        ((X, y, -np.ones(40)), "sample_weight"),
        ((X, np.full(40, "odd")), "'odd'"),
        ((X, np.c_[y, y]), "2 column|1d array"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.adapt(*bad)
    np.testing.assert_array_equal(answers(model, X), before)
    with pytest.raises(NotFittedError):
        clone(model).adapt(X, y)


def test_rows_of_a_class_that_weighs_nothing_teach_nothing(quick):
    X, y = stream(0, 100, 100)
    y = np.digitize(y, [-1, 1])
    model = GIClassifier(time_column="t", class_weight={0: 0}, **quick).fit(X, y)
    before = model.predict_proba(X)
    np.testing.assert_array_equal(
        model.adapt(X[:3], [0, 0, 0]).predict_proba(X), before
    )


def test_an_adapted_model_pickles_at_a_bounded_size(task):
    model, label = task
    X, y = stream(100, 110, 3000)
    y = label(y + 1)
    saved = pickle.dumps(model.adapt(X[:1], y[:1]))
    loaded = pickle.loads(saved).adapt(X[1:], y[1:])
    np.testing.assert_allclose(
        answers(loaded, X), answers(model.adapt(X[1:], y[1:]), X)
    )
    assert len(pickle.dumps(loaded)) < 1.15 * len(saved)


def test_fit_starts_afresh(model):
    X, y = stream(0, 100, 1000, seed=0)
    before = answers(model, X)
    model.adapt(X, -y).fit(X, y)
    np.testing.assert_array_equal(answers(model, X), before)


def test_a_backtest_adapts_the_last_step_of_a_pipeline(model):
    X, y = stream(0, 100, 500)
    y += 3 * (X.index >= 400)
    pipeline = make_pipeline(FunctionTransformer(lambda X: X.eval("a = -a")), model)
    cv = [(np.arange(400), np.arange(400, 500))]
    result = backtest(
        {"m": pipeline}, X, y, time_column="t", cv=cv, blocks=4, verbose=False
    )

    by_hand, predictions = clone(pipeline).fit(X[:400], y[:400]), []
    frozen = rmse(y[400:], by_hand.predict(X[400:]))
    for rows in np.split(cv[0][1], 4):
        predictions += [*by_hand.predict(X.iloc[rows])]
        by_hand[-1].adapt(by_hand[:-1].transform(X.iloc[rows]), y[rows])
    assert rmse(y[400:], predictions) < 0.7 * frozen
    assert result.summary()["mean"]["m"] == pytest.approx(-rmse(y[400:], predictions))


def test_an_adapted_model_is_a_source_for_transfer(model):
    X, y = stream(100, 110, 200)
    gram = JacobianKernel(model)(X[:20])
    model.adapt(X[:100], y[:100] + 5)
    np.testing.assert_allclose(JacobianKernel(model)(X[:20]), gram)
    linearized = LinearizedRegressor(model).fit(X[100:105], y[100:105] + 5)
    assert linearized.score(X[105:], y[105:] + 5) > 0.85
    before = linearized.predict(X)
    model.adapt(X, -y)
    np.testing.assert_array_equal(linearized.predict(X), before)
