"""Series: finding them, remembering them without a leak, and forecasting them."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdrift import GIClassifier, GIRegressor
from skdrift._history import history
from skdrift._history.records import Records
from skdrift.baselines import TimeBlind
from skdrift.datasets import make_store_sales
from skdrift.model_selection import backtest
from skdrift.preprocessing import HistoryEncoder

EVENTS = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 12), st.floats(-9, 9)),
    min_size=1,
    max_size=40,
)
X, Y = make_store_sales(4, 8, 90, random_state=0)
DAY = (X["time"] - X["time"][0]).dt.days.to_numpy()
PAST = DAY < 76


def added(frame):
    return pd.DataFrame(frame).filter(like="history_").to_numpy()


@given(EVENTS, st.integers(0, 40))
def test_records_equal_decayed_sums_in_any_order(events, cut):
    key, t, value = np.array(events, float).T
    records = Records.empty(np.array([0.5, 4]), 1)
    for part in np.split(np.arange(len(t)), [cut]):
        if len(part):
            records = records.add(key[part], t[part], value[part, None], 1 + t[part])
    for group in np.unique(key):
        rows = key == group
        weights = (1 + t[rows]) * 2 ** ((t[rows] - t[rows].max()) / [[0.5], [4]])
        found = records.sums[records.before(np.array([group]), np.array([99.0]))[0]]
        expected = np.c_[weights.sum(1), weights @ value[rows]]
        np.testing.assert_allclose(found, expected, atol=1e-9)


@given(EVENTS, st.integers(0, 12))
def test_no_row_sees_a_label_of_its_own_time_or_later(events, now):
    shop, day, y = np.array(events).T
    table = pd.DataFrame({"shop": shop, "day": pd.to_datetime(3 * day, unit="D")})

    def features(y):
        encoder = HistoryEncoder("day", ["shop"])
        seen = [encoder.fit_transform(table, y), encoder.transform(table)]
        seen.append(encoder.adapt(table, y).transform(table))
        return np.hstack([added(part)[day <= now] for part in seen])

    np.testing.assert_array_equal(features(y), features(y + 100 * (day >= now)))


def events(n=3000):
    rng = np.random.default_rng(0)
    customer, age = rng.integers(200, size=n), rng.integers(18, 80, n)
    table = pd.DataFrame({"time": rng.random(n), "age": age, "customer": customer})
    return (
        table,
        rng.normal(size=200)[customer],
        np.sin(age / 9) + rng.normal(0, 0.3, n),
    )


RANDOM = np.random.default_rng(0).integers(1000, size=len(X))


@pytest.mark.parametrize(
    "table, y, found",
    [
        (X, Y, ["store", "item"]),
        (X[RANDOM < 600], Y[RANDOM < 600], ["store", "item"]),
        (X.assign(visits=RANDOM, floor=X["store"] % 2), Y, ["store", "item"]),
        (X.assign(store=RANDOM % 4, item=RANDOM // 125), Y, []),
        (events()[0], events()[1] + events()[2], ["customer"]),
        (events()[0], events()[2], []),
    ],
    ids=["panel", "ragged", "decoys", "no series", "customers", "quantities"],
)
def test_the_columns_that_name_a_series_are_found(table, y, found):
    assert HistoryEncoder("time").fit(table, y).entity_columns_ == found


@parametrize_with_checks(
    [HistoryEncoder(0)],
    expected_failed_checks=lambda _: dict.fromkeys(
        [
            "check_transformer_general",
            "check_transformer_data_not_an_array",
            "check_sample_weight_equivalence_on_dense_data",
        ],
        "fit_transform draws gaps.",
    ),
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_the_encoder_passes_columns_through_however_they_are_spelt():
    encoder = HistoryEncoder().fit(X[PAST], Y[PAST])
    later = encoder.transform(X[~PAST])
    assert later.columns.tolist() == encoder.get_feature_names_out().tolist()
    pd.testing.assert_frame_equal(later[X.columns], X[~PAST])
    means = pd.Series(Y[PAST]).groupby([X["store"], X["item"]]).mean()
    np.testing.assert_allclose(later["history_all"][:32], means)
    text = encoder.transform(X[~PAST].astype({"store": float, "item": str}))
    polars = encoder.transform(pl.from_pandas(X[~PAST])).to_pandas()
    np.testing.assert_array_equal([added(text), added(polars)], 2 * [added(later)])
    assert encoder.transform(X[-1:].assign(store=99))["history_all"].isna().all()


def test_text_labels_give_a_share_for_each_class():
    labels = np.array(["a", "b", "c"])[X["store"] % 3]
    later = HistoryEncoder().fit(X[PAST], labels[PAST]).transform(X[~PAST])
    np.testing.assert_allclose(later["history_all_b"], labels[~PAST] == "b")


def test_the_state_is_bounded_and_forgets_a_mistyped_time():
    encoder = HistoryEncoder().fit(X[DAY < 45], Y[DAY < 45])
    typo = copy.copy(encoder).adapt(X[DAY == 85], 9 * Y[DAY == 85])
    for start in range(45, 76, 15):
        rows = (start <= DAY) & (start + 15 > DAY)
        size = len(pickle.dumps(encoder))
        encoder.adapt(X[rows], Y[rows])
    assert len(pickle.dumps(encoder)) == size
    typo.adapt(X[DAY >= 45], Y[DAY >= 45])
    later = X[-32:].assign(time=pd.Timestamp("2024-04-01"))
    means = (each.transform(later)["history_all"] for each in (typo, encoder))
    np.testing.assert_allclose(*means)


def test_too_many_series_are_refused(monkeypatch):
    monkeypatch.setattr(history, "MAX_SERIES", 31)
    with pytest.raises(ValueError, match="more than 31 series"):
        HistoryEncoder().fit(X, Y)


def test_a_replay_updates_the_encoder_of_a_pipeline():
    trees = HistGradientBoostingRegressor(max_iter=40)
    lags = make_pipeline(HistoryEncoder(), TimeBlind(trees))
    cv = [(np.flatnonzero(PAST), np.flatnonzero(~PAST))]
    result = backtest({"lags": lags}, X, Y, cv=cv, blocks=2, verbose=False)
    first, second = ~PAST & (DAY < 83), DAY >= 83
    lags.fit(X[PAST], Y[PAST])[0].adapt(X[first], Y[first])
    np.testing.assert_allclose(
        result.predictions["y_pred"][224:], lags.predict(X[second])
    )
    assert lags.score(X[second], Y[second]) > 0.8


@pytest.fixture(scope="module")
def fitted(quick):
    return GIRegressor(**quick | {"max_epochs": 15}).fit(X[PAST], Y[PAST])


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def test_small_and_large_series_get_forecasts_and_bands(model):
    assert model.entity_columns_ == ["store", "item"]
    assert len(model.encoder_.names_) == model.module_inputs(X)[0].shape[1]
    assert model.score(X[PAST], Y[PAST]) > 0.8
    size = pd.Series(Y).groupby([X["store"], X["item"]]).transform("mean")
    for part in size < size.quantile(0.25), size > size.quantile(0.75):
        rows = part & ~PAST
        low, high = model.predict_interval(X[rows])
        assert ((low <= Y[rows]) & (Y[rows] <= high)).mean() > 0.75
        assert model.predict(X[rows]).sum() == pytest.approx(Y[rows].sum(), rel=0.1)
        assert np.median((high - low) / size[rows]) < 1.5


def test_bands_grow_with_the_horizon_and_are_wide_for_a_new_series(model):
    def std(rows):
        return model.predict(rows, return_std=True)[1]

    soon = X[DAY == 77].assign(promotion=False)
    late = X[DAY == 84].assign(promotion=False)
    assert std(soon).mean() < std(late).mean() < 0.5 * std(soon.assign(store=9)).mean()


def test_adapt_moves_one_series_and_takes_in_a_new_one(model):
    new, last = ~PAST & (DAY < 88), X[DAY == 88]
    moved = ((X["store"] == 1) & (X["item"] == 101)).to_numpy()
    usual = copy.copy(model).adapt(X[new], Y[new]).predict(last)
    opened = X[new & moved].assign(store=9)
    model.adapt(pd.concat([X[new], opened]), np.r_[(Y * 4**moved)[new], Y[new & moved]])
    ratio = model.predict(last) / usual
    assert 2.5 < ratio[0] < 5 and abs(ratio[1:] - 1).mean() < 0.05
    assert model.predict(last[:1].assign(store=9)) == pytest.approx(usual[0], rel=0.3)


def test_a_series_shrugs_off_a_wild_label_in_any_calls(model):
    new, last = np.flatnonzero(~PAST & (DAY < 80)), X[DAY == 80]
    usual, wild = copy.copy(model).adapt(X.iloc[new], Y[new]), Y * 1.0
    wild[new[-1]] = 1e6
    whole = copy.copy(model).adapt(X.iloc[new], wild[new])
    for rows in np.array_split(new, 5):
        model.adapt(X.iloc[rows], wild[rows])
    np.testing.assert_allclose(model.predict(last), whole.predict(last), rtol=1e-5)
    np.testing.assert_allclose(model.predict(last), usual.predict(last), rtol=0.2)


def shops(days):
    table = pd.DataFrame(
        {"day": np.repeat(days, 10), "shop": np.tile(range(10), len(days))}
    )
    return table, np.random.default_rng(days[0]).normal(20 + 9 * table["shop"])


@pytest.mark.parametrize("jumping", [[0], range(10)], ids=["one", "all"])
def test_a_huge_jump_moves_its_own_series_once(quick, jumping):
    model = GIRegressor(time_column="day", **quick).fit(*shops(range(80)))
    for day in range(80, 88):
        table, y = shops([day])
        y += 300 * table["shop"].isin(jumping)
        error = model.predict(table) - y
        assert error.max() < 5
        model.adapt(table, y)
    assert error.min() > -5


def test_a_partly_loaded_last_day_is_no_step(quick):
    table, y = shops(range(80))
    model = GIRegressor(time_column="day", **quick)
    model.fit(table, np.where(table["day"] == 79, 0.4 * y, y))
    assert model.score(*shops(range(80, 87))) > 0.99


def test_an_index_may_name_the_series(quick):
    table, y = shops(range(60))
    table = table.assign(a=0).set_index(["shop", "day"])
    model = GIRegressor(time_column="day", **quick).fit(table[:500], y[:500])
    assert (
        model.entity_columns_ == ["shop"] and model.score(table[500:], y[500:]) > 0.99
    )


def test_a_row_ignores_the_others_and_later_labels(model):
    rows = X[DAY == 76]
    np.testing.assert_allclose(model.predict(rows[:1]), model.predict(rows)[:1])
    before = model.module_inputs(rows)[0]
    model.adapt(X[~PAST], 2 * Y[~PAST])
    np.testing.assert_array_equal(model.module_inputs(rows)[0], before)


def test_classes_counts_and_several_targets_have_a_history(quick):
    table, own, _ = events()
    old, new = table["time"] < 0.8, table["time"] >= 0.8
    settings = quick | {"time_column": "time"}
    classifier = GIClassifier(**settings).fit(table[old], own[old] > 0)
    assert classifier.score(table[new], own[new] > 0) > 0.95
    y = np.random.default_rng(0).poisson(20 * np.exp(np.c_[own, -own]))
    counts = GIRegressor(loss="poisson", **settings).fit(table[old], y[old])
    assert counts.score(table[new], y[new]) > 0.9


def test_the_history_can_be_named_or_turned_off(quick):
    brief = quick | {"max_epochs": 1}
    for settings, found in [
        ({"entity_columns": ["item"]}, ["item"]),
        ({"history": False}, []),
    ]:
        model = GIRegressor(**brief | settings).fit(X[DAY < 20], Y[DAY < 20])
        assert model.entity_columns_ == found
        assert ("history_last" in model.encoder_.names_) == bool(found)
