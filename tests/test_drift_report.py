"""drift_report finds real changes, and takes no season or wandering for one."""

import pickle
import subprocess
import sys
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import linalg, signal, special
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression

from skdrift.baselines import TimeBlind
from skdrift.datasets import make_rotating_moons
from skdrift.inspection import _changes, drift_report

N = 2000
WHEN = pd.date_range("2022-02-01", periods=N, freq="7h")  # 1.6 years
U = np.arange(N) / N
AFTER = U >= 0.6
NASTY = r"<img src=x>&amp; $\frac{$"


def ar1(rng, n, phi):
    shocks = rng.normal(size=n) * np.r_[1, np.full(n - 1, np.sqrt(1 - phi**2))]
    return signal.lfilter([1], [1, -phi], shocks)


def position(time):
    return (time - WHEN[0]) / (WHEN[-1] - WHEN[0])


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    noise, chance = rng.normal(size=(5, N)), rng.random((3, N))
    towns = rng.choice(["Ayr", "Bath", "Cork"], N)
    codes = rng.integers(60, size=N) + 60 * (chance[2] < 0.4 * AFTER)
    columns = {
        "steady": noise[0],
        "constant": 7,
        "step": 10 + noise[1] + AFTER,
        "trend": noise[2] + 2 * U,
        "spread": noise[3] * (1 + AFTER),
        "gaps": np.where(chance[0] < 0.02 + 0.3 * AFTER, np.nan, noise[4]),
        NASTY: np.where(chance[1] < 0.2 * AFTER, "<b>$x^$", towns),
        "many": [f"item {code}" for code in codes],
    }
    return pd.DataFrame({"when": WHEN, **columns})


@pytest.fixture(scope="module")
def report(table):
    return drift_report(table)


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *((kind, kind) for kind in ("step", "trend", "spread", "gaps")),
        *((name, "new categories") for name in (NASTY, "many")),
    ],
)
def test_each_kind_of_drift_is_named_and_dated(report, name, kind):
    row = report.columns.loc[name]
    assert row["drifted"] and row["kind"] == kind
    assert position(row["since"]) == pytest.approx(0.6 * (kind != "trend"), abs=0.05)


def test_the_worst_come_first_and_the_text_leads_with_the_verdict(report):
    columns = report.columns
    assert columns["drifted"].tolist() == [True] * 6 + [False] * 2
    assert columns["size"][:6].is_monotonic_decreasing
    assert columns["since"][6:].isna().all()
    assert columns.loc["step", "size"] == pytest.approx(1 / np.sqrt(1.24), abs=0.1)
    assert str(report).startswith("6 of 8 columns drifted")
    assert report.relation_drifted is None and report.cost is None
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


def test_row_order_and_the_frame_library_do_not_matter(table, report):
    shuffled = pl.from_pandas(table.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(
        drift_report(shuffled).columns, report.columns, rtol=1e-4
    )


@pytest.mark.parametrize(("n_times", "rows", "freq"), [(N, 1, "7h"), (200, 10, "3D")])
def test_seasons_and_wandering_are_no_drift(n_times, rows, freq):
    rng = np.random.default_rng(1)
    when = pd.date_range("2022-02-01", periods=n_times, freq=freq).repeat(rows)
    days, X = ((when - when[0]) / pd.Timedelta("1D")).to_numpy(), {"when": when}
    for k in range(12):
        waves = sum(
            np.sin(2 * np.pi * (days / n + rng.random())) for n in (1, 7, 365.25)
        )
        z = ar1(rng, n_times, 1 - 30 / n_times).repeat(rows) + k % 2 * waves
        z += 0.3 * rng.normal(size=N)
        X |= {f"z{k}": z, f"skewed{k}": np.exp(z), f"rain{k}": (z - 1).clip(0)}
        X[f"category{k}"] = np.array([*"abc"])[np.digitize(z, [-1, 1])]
        X[f"runs{k}"] = rng.choice([*"abcd"], N)[rng.poisson(30 / N, N).cumsum()]
    X |= {"month": when.month, "weekday": when.day_name(), "day": when.day_of_year}
    drifted = drift_report(pd.DataFrame(X)).columns["drifted"]
    assert drifted.mean() <= 0.05
    assert not drifted[["month", "weekday", "day"]].any()


def test_the_bayes_factor_is_that_of_dense_gaussians():
    rng = np.random.default_rng(2)
    t = np.sort(rng.random(120))
    timeline = _changes.Timeline(t, None, np.arange(120) // 10, split=8)
    values = rng.normal(size=120) + (t > t[79])
    onto = linalg.helmert(12)
    y, step = onto @ timeline.means(values / values.std()), onto @ (np.arange(12) >= 8)
    noise, logs = np.eye(11) / 10, []
    for life in _changes.LIVES:
        wander = onto @ timeline._wandering(life) @ onto.T
        for ratio, prior in zip(_changes.RATIOS, _changes.RATIO_PRIOR, strict=True):
            null = noise + ratio * wander * noise.trace() / wander.trace()
            variance = _changes.G / (step @ np.linalg.solve(null, step))
            logs += [
                np.log(prior)
                - np.linalg.slogdet(K)[1] / 2
                - 5.5 * np.log(y @ np.linalg.solve(K, y))
                for K in (null, null + variance * np.outer(step, step))
            ]
    expected = special.logsumexp(logs[1::2]) - special.logsumexp(logs[::2])
    assert timeline.scan(values[:, None])[0].evidence == pytest.approx(
        expected, abs=0.01
    )


def test_the_covariance_of_bins_is_the_mean_of_their_times():
    t, index = np.linspace(0, 1, 1000), np.arange(1000) // 200
    dense = np.exp(-abs(t - t[:, None]) / 0.1).reshape(5, 200, 5, 200).mean((1, 3))
    covariance = _changes.Timeline(t, None, index)._wandering(0.1)
    np.testing.assert_allclose(covariance, dense, atol=0.005)


def test_one_wild_value_is_no_drift(table):
    X = table[["when", "steady"]].copy()
    X.loc[N - 1, "steady"] = 1e12
    assert not drift_report(X).columns["drifted"].any()


def test_since_is_written_like_the_time_column(table):
    zoned = table[["step"]].set_index(WHEN.tz_localize("UTC").tz_convert("Asia/Tokyo"))
    assert str(drift_report(zoned).columns["since"].dt.tz) == "Asia/Tokyo"
    array = np.c_[table["step"], np.arange(N)]
    assert drift_report(array, time_column=1).columns.loc[0, "since"] == 1200


@pytest.mark.parametrize("rows", [slice(1), slice(30), np.arange(300) % 3])
def test_a_short_table_says_so(table, rows):
    X = table.iloc[rows]
    report = drift_report(X, X["step"])
    assert "too short" in report.verdict and report.relation_drifted is None
    assert "no drift" not in f"{report} {report.to_html()}".lower()
    assert (report.columns["kind"] == "too short to judge").all()


def test_a_nearly_empty_column_is_not_cleared(table):
    X = table[["when", "steady"]].assign(rare=np.where(U * N % 100 < 1, U, np.nan))
    assert drift_report(X).columns.loc["rare", "kind"] == "too short to judge"


def inputs(shift=0.0):
    rng = np.random.default_rng(3)
    X = pd.DataFrame(rng.normal(size=(N, 3)), columns=[*"abc"]).assign(when=WHEN)
    X["a"] += shift * AFTER
    return X, 0.3 * rng.normal(size=N)


def test_inputs_on_new_ground_are_not_blamed_on_the_relation():
    X, noise = inputs(shift=3)
    report = drift_report(
        X, X["a"] ** 2 / 2 + np.sin(2 * X["b"]) + noise, random_state=0
    )
    assert report.columns.query("drifted").index.tolist() == ["a"]
    assert report.relation_drifted is False and report.effects.empty
    assert report.target["drifted"].to_dict() == {"target": True, "relation": False}


def test_a_changed_effect_is_named_and_costed_despite_a_row_number():
    X, noise = inputs()
    y = X["a"] + X["b"] * (1 - 2 * AFTER) + noise
    report = drift_report(X.assign(row=np.arange(N)), y, random_state=0)
    assert report.relation_drifted and report.effects.index.tolist() == ["b"]
    assert report.effects.loc["b", "change"] == pytest.approx(-2 / y.std(), rel=0.2)
    assert position(report.target.loc["relation", "since"]) == pytest.approx(
        0.6, abs=0.02
    )
    last = report.cost.iloc[-1]
    assert last["adapted"] < last["retrained"] < 0.7 * last["frozen"]
    assert report.advice.startswith("Retrain at least every 7 weeks")


def test_a_turning_boundary_is_found_in_few_periods():
    X, y = make_rotating_moons(random_state=0)
    assert drift_report(X, y, time_column="time", random_state=0).relation_drifted


def test_a_nearly_exact_model_needs_no_retraining():
    X = inputs()[0][::4]
    assert "is enough" in drift_report(X, X["a"], random_state=0).advice


class Mean(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.mean_ = np.mean(y)
        return self

    def adapt(self, X, y):
        return self.fit(X, y)

    def predict(self, X):
        return np.full(len(X), self.mean_)


def test_the_cost_is_that_of_the_users_model():
    X = pd.DataFrame({"day": np.arange(1080), "x": np.arange(1080) % 7})
    y, model = np.arange(1080.0), Mean()
    cost = drift_report(X, y, time_column="day", model=model).cost
    blocks, updates = y[540:].reshape(6, 90), y[540:].reshape(18, 30)
    forecasts = {
        "frozen": y[:540].mean(),
        "retrained": (blocks[:, :1] - 1) / 2,
        "adapted": np.r_[y[:540].mean(), updates[:-1].mean(1)]
        .repeat(30)
        .reshape(6, 90),
    }
    for name, forecast in forecasts.items():
        np.testing.assert_allclose(
            cost[name], np.sqrt(((blocks - forecast) ** 2).mean(1))
        )
    np.testing.assert_allclose(cost.index, 90 * np.arange(1, 7))
    assert not hasattr(model, "mean_")


def test_a_steady_classifier_needs_no_retraining():
    X, noise = inputs()
    y = np.where(X["a"] + 3 * noise > 0, "yes", "no")
    model = TimeBlind(LogisticRegression())
    report = drift_report(X, y, model=model, random_state=0)
    assert report.relation_drifted is False and "is enough" in report.advice
    assert report.cost.columns.tolist() == ["frozen", "retrained"]
    chance = model.fit(X[:1000], y[:1000]).predict_proba(X[1000:1167])[:, 1]
    brier = np.mean((chance - (y[1000:1167] == "yes")) ** 2)
    assert report.cost["frozen"].iloc[0] == pytest.approx(np.sqrt(brier))


@pytest.fixture(scope="module")
def flats():
    rng = np.random.default_rng(4)
    X = pd.DataFrame(
        {
            "sold": pd.date_range("2023-01-01", periods=N, freq="2h").normalize(),
            "town": rng.choice(["Ayr", "Bath", "Cork"], N),
            "area": rng.lognormal(4.4, 0.3, N),
            "built": rng.integers(1960, 2020, N),
            "buyer": [f"person {k}" for k in rng.integers(3000, size=N)],
        }
    )
    return X[:-200], X[-200:]


def first_row(name, value):
    return lambda X: X.assign(**{name: [value, *X[name][1:]]})


@pytest.mark.parametrize(
    ("spoil", "name", "kind"),
    [
        (first_row("town", "Derry"), "town", "new categories"),
        (lambda X: X.assign(town=None), "town", "gaps"),
        (lambda X: X.assign(area=np.nan), "area", "gaps"),
        (lambda X: X.assign(area=X["area"] * 10.76), "area", "scale"),
        (lambda X: X.assign(area=X["area"] / 10.76), "area", "scale"),
        (lambda X: X.assign(built=X["built"] + 12), "built", "step"),
        (first_row("built", 2203), "built", "out of range"),
        (first_row("area", np.inf), "area", "out of range"),
        (first_row("sold", pd.Timestamp("2203-06-01")), "sold", "out of range"),
        (lambda X: X.assign(sold=pd.Timestamp("2203-06-01")), "sold", "out of range"),
        (first_row("sold", pd.NaT), "sold", "unreadable"),
        (lambda X: X.drop(columns="sold"), "sold", "unreadable"),
        (lambda X: X.assign(area="large"), "area", "unreadable"),
        (lambda X: X.drop(columns="area"), "area", "missing column"),
        (lambda X: X.assign(floor=3), "floor", "new column"),
    ],
)
def test_a_fault_in_new_rows_is_the_one_finding(flats, spoil, name, kind):
    old, new = flats
    report = drift_report(spoil(new), reference=old)
    assert report.columns.query("drifted")["kind"].to_dict() == {name: kind}
    assert name in report.verdict and name in report.to_html()


def test_rows_like_the_reference_pass(flats):
    old, new = flats
    one_day = old.assign(sold=old["sold"].iloc[-1])
    for X, reference in (new.iloc[:, ::-1], old), (old[::9], old), (new, one_day):
        assert (
            drift_report(X, reference=reference).verdict
            == "No drift found in 4 columns."
        )


def test_a_constant_column_and_a_single_time_are_references_too(flats):
    old, new = flats
    reference = old.assign(sold=old["sold"].iloc[0], built=2000)
    X = new[:3].assign(sold=pd.Timestamp("2203-01-01"), built=2001)
    found = drift_report(X, reference=reference).columns.query("drifted")["kind"]
    assert found.to_dict() == {"sold": "out of range", "built": "out of range"}


def test_one_new_row_is_checked_but_not_cleared(flats):
    old, new = flats
    assert "no drift" not in str(drift_report(new[:1], reference=old)).lower()
    report = drift_report(new[:1].assign(town="Derry"), reference=old)
    assert report.columns.query("drifted").index.tolist() == ["town"]
    assert "'Derry'" in str(report)


def test_the_page_keeps_names_as_text_and_fetches_nothing(report, tmp_path):
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(
        (tag, dict(attributes))
    )
    parser.handle_data = texts.append
    report.to_html(tmp_path / "drift.html")
    parser.feed((tmp_path / "drift.html").read_text(encoding="utf-8"))
    assert NASTY in texts and "share of '<b>$x^$'" in texts
    assert [tag for tag, _ in tags].count("svg") == 6
    assert not [
        tag
        for tag, given in tags
        if tag in ("b", "script") or {"src", "href"} & {*given}
    ]


def test_the_figure_keeps_names_as_text(report):
    figure = report.plot()
    figure.draw_without_rendering()
    assert {ax.get_title("left") for ax in figure.axes} == {*report.columns.index[:6]}
    plt.close(figure)


def test_bad_arguments_are_refused(table):
    with pytest.raises(ValueError, match="model needs y"):
        drift_report(table, model=Mean())
    with pytest.raises(ValueError, match="without labels"):
        drift_report(table, U, reference=table)
    with pytest.raises(ValueError, match="2000 rows but y has 5"):
        drift_report(table, U[:5])
    with pytest.raises(ValueError, match="y is missing"):
        drift_report(table, table["gaps"])


def test_a_report_needs_neither_torch_nor_matplotlib():
    code = """
import sys, numpy as np
from skdrift.inspection import drift_report
X = np.random.default_rng(0).random((200, 2))
assert "<svg" in drift_report(X, X[:, 0], time_column=0).to_html()
assert not {"matplotlib", "torch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
