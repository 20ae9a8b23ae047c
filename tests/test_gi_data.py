"""Targets, weights and awkward tables."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from skdrift import GIClassifier, GIRegressor


@pytest.fixture(scope="module")
def predictions(table, quick):
    return GIRegressor(**quick).fit(*table).predict(table[0])


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([-1, 7]),
        np.array([1.0, 2.0, 5.0]),
        np.array(["low", "mid", "high"]),
        np.array([b"no", b"yes"]),
        np.array(["2024-01-01", "2025-01-01"], "M8[D]"),
        pd.Series(["no", "yes"], dtype="string[pyarrow]"),
        pd.Series([3, 1], dtype="Int64"),
        pd.Series([False, True], dtype="boolean"),
        pd.Series(pd.Categorical(["S", "M", "L"], ["S", "M", "L", "XL"], ordered=True)),
        pl.Series(["no", "yes"], dtype=pl.Categorical),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_type(table, quick, labels):
    X, y = table
    y = labels[np.digitize(y, [-1, 1.5][: len(labels) - 1])]
    model = GIClassifier(**quick).fit(X, y).adapt(X[-5:], y[-5:])
    assert list(model.classes_) == sorted(labels)
    assert (model.predict(X) == np.asarray(y)).mean() > 0.85
    np.testing.assert_allclose(model.predict_proba(X).sum(1), 1)


def test_many_classes(table, quick):
    X, _ = table
    y = np.arange(300) % 40
    X = X.assign(town=[f"town {label}" for label in y])
    model = GIClassifier(**quick | {"max_epochs": 10}).fit(X[:240], y[:240])
    assert model.adapt(X[240:270], y[240:270]).score(X[270:], y[270:]) > 0.8


def test_a_class_seen_only_in_the_newest_rows(table, quick):
    X, y = table
    y = np.where((X.index > 250) & (X["town"] == "Ayr"), 2, y > 0)
    model = GIClassifier(**quick).fit(X, y)
    assert np.isfinite(model.predict_proba(X)).all()
    assert model.score(X[:200], y[:200]) > 0.8


@pytest.mark.parametrize("scale, shift", [(1e-20, 0), (1e20, 0), (1, 1e9), (1e200, 0)])
def test_the_scale_of_the_target_does_not_matter(
    table, quick, predictions, scale, shift
):
    X, y = table
    scaled = GIRegressor(**quick).fit(X, scale * y + shift).predict(X)
    np.testing.assert_allclose((scaled - shift) / scale, predictions, atol=1e-3)


@pytest.mark.parametrize("width", [1, 3, 20])
def test_several_targets(table, quick, width):
    X, y = table
    Y = pd.DataFrame(y[:, None] * (-10.0) ** np.arange(width))
    model = GIRegressor(**quick).fit(X[:250], Y[:250]).adapt(X[250:], Y[250:])
    for answer in *model.predict(X, return_std=True), *model.predict_interval(X):
        assert answer.shape == (300, width)
    assert model.score(X, Y) > 0.9


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_ignore_wild_targets(table, quick, loss):
    X, y = table
    wild = np.where(np.arange(300) % 140 == 9, 1e6, y)[:280]
    model = GIRegressor(loss=loss, **quick).fit(X[:280], wild)
    assert model.score(X, y) > 0.85
    assert model.adapt(X[280:], np.r_[1e6, y[281:]]).score(X, y) > 0.8


@pytest.mark.parametrize("loss, centre", [("squared_error", 2), ("absolute_error", 0)])
def test_the_loss_decides_between_mean_and_median(quick, loss, centre):
    t = np.arange(500)[:, None]
    y = 10 * (np.random.default_rng(0).permutation(500) < 100)
    model = GIRegressor(time_column=0, loss=loss, **quick).fit(t, y)
    assert model.predict(t).mean() == pytest.approx(centre, abs=0.5)


def test_rows_of_weight_zero_are_ignored(table, quick, predictions):
    X, y = table
    junk = X[:50].assign(a=1e6, date=pd.Timestamp("2050-01-01"), town="Oz")
    weight = np.r_[np.full(300, 7.0), np.zeros(50)]
    model = GIRegressor(**quick).fit(
        pd.concat([X, junk]), np.r_[y, y[:50] * 1e9], weight
    )
    np.testing.assert_allclose(model.predict(X), predictions, atol=1e-4)


def test_heavy_rows_count_for_more(table, quick):
    X, y = table
    twice, weight = pd.concat([X, X]), np.repeat([1, 9], 300)
    model = GIRegressor(**quick).fit(twice, np.r_[y, y + 2], weight)
    assert (model.predict(X) - y).mean() == pytest.approx(1.8, abs=0.2)


@pytest.mark.parametrize(
    "class_weight, share", [(None, 0.2), ("balanced", 0.5), ({True: 16}, 0.8)]
)
def test_class_weights_move_the_probabilities(quick, class_weight, share):
    t = np.arange(600)[:, None]
    y = np.random.default_rng(0).permutation(600) < 120
    model = GIClassifier(time_column=0, class_weight=class_weight, **quick)
    model.fit(t[:400], y[:400])
    assert model.predict_proba(t)[:, 1].mean() == pytest.approx(share, abs=0.1)
    model.adapt(t[400:], y[400:])
    assert model.predict_proba(t)[:, 1].mean() == pytest.approx(share, abs=0.15)


def test_a_bad_class_weight_is_named(table):
    X, y = table
    with pytest.raises(ValueError, match=r"class_weight\[True\]"):
        GIClassifier(class_weight={True: -2}).fit(X, y > 0)


def test_nearly_all_rows_at_the_last_time(quick):
    a = np.random.default_rng(0).standard_normal(10_000)
    X = np.c_[np.arange(10_000) >= 250, a]
    model = GIRegressor(time_column=0, **quick | {"max_epochs": 1}).fit(X, a)
    assert model.score(X, a) > 0.9


@pytest.mark.parametrize("n", [1, 2, 10, 30])
def test_tiny_tables(table, n):
    X, y = table
    model = GIRegressor(random_state=0).fit(X[:n], y[:n])
    assert np.abs(model.predict(X[:n]) - y[:n]).mean() < 0.5
    assert np.abs(model.predict(X)).max() < 20
    assert np.isfinite(
        model.adapt(X[n : n + 5], y[n : n + 5]).predict_interval(X)
    ).all()


@pytest.mark.parametrize("n", [2, 10, 30])
def test_tiny_tables_of_classes(table, n):
    X, y = table[0][:n], table[1][:n] > np.median(table[1][:n])
    model = GIClassifier(random_state=0).fit(X, y)
    assert model.score(X, y) > 0.85
    assert np.isfinite(model.adapt(X, y).predict_proba(table[0])).all()


@pytest.mark.parametrize(
    "times",
    [np.zeros(300), np.arange(300) // 150, np.arange(300) // 299, np.arange(300) > 0],
    ids=["one", "two", "one late row", "one early row"],
)
def test_very_few_times(table, times):
    X, y = table[0].assign(date=2020 + times), table[1]
    model = GIRegressor(time_column="date", max_epochs=5, random_state=0).fit(X, y)
    later = X.assign(date=2022)
    assert model.score(later, y) > 0.9
    low, high = model.predict_interval(later)
    assert 0.2 < np.median(high - low) < 4
    assert model.adapt(later[:50], y[:50] + 3).score(later, y + 3) > 0.85


def test_times_that_crowd_together(table, quick):
    X, y = table
    X = X.assign(date=np.r_[np.arange(20), 1_700_000_000 + 2 * np.arange(280)])
    assert GIRegressor(time_column="date", **quick).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("drift", ["irregular", "smooth"])
@pytest.mark.filterwarnings("error")
def test_no_feature_but_time(table, quick, drift):
    X, y = table[0][["date"]], np.linspace(0, 10, 300)
    model = GIRegressor(seasons=[], **quick | {"drift": drift, "max_epochs": 10}).fit(
        X, y
    )
    assert model.score(X, y) > 0.9
    assert np.isfinite(model.adapt(X, y).predict_interval(X)).all()


@pytest.mark.parametrize("value", [0.0, 42.0])
def test_a_constant_target(table, value):
    X, _ = table
    model = GIRegressor(max_epochs=2, random_state=0).fit(X, np.full(300, value))
    np.testing.assert_allclose(model.predict(X), value, atol=1e-6)
    np.testing.assert_allclose(model.predict_interval(X), value, atol=1e-6)


def test_gaps_wild_values_and_unseen_levels(table, quick):
    X, y = table
    X = X.assign(a=X["a"].mask(X.index % 50 == 0), empty=np.nan, one=1, flag=X["b"] > 0)
    X.loc[7, "b"] = 1e300
    model = GIRegressor(**quick).fit(X, y)
    assert model.score(X, y) > 0.85
    odd = X.assign(a=-1e300, b=np.nan, town="Oz", empty=5.0, one=-9)
    assert np.abs(model.predict_interval(odd)).max() < 50


@pytest.mark.parametrize(
    "kind, y, message",
    [
        (GIRegressor, [1.0, np.nan, 2.0], "y is missing.*position 1"),
        (GIRegressor, [1.0, 2.0, np.inf], "infinite in 1 row"),
        (GIRegressor, ["low", "high", "low"], "y"),
        (GIRegressor, [1.0, 2.0], "3 rows but y has 2"),
        (GIClassifier, ["a", None, "b"], "y is missing.*position 1"),
        (GIClassifier, ["a", np.nan, "b"], "y is missing.*position 1"),
        (GIClassifier, pd.Series([True, None, False], dtype="boolean"), "y is missing"),
        (GIClassifier, pd.Series(["a", 1, "b"]), "mixes text and numbers"),
        (GIClassifier, [0.5, 1.5, 2.5], "use a regressor"),
        (GIClassifier, [1, 1, 1], "one class"),
    ],
)
def test_a_bad_target_is_explained(table, kind, y, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(table[0][:3], y)
