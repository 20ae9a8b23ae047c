"""False alarms, power and speed of drift_report, on generated tables.

Name any of alarms, power, relation, reference and speed to run only those. Evidently
joins the comparison if it is installed.
"""

import sys
import time
from importlib.util import find_spec

import numpy as np
import pandas as pd
from scipy import signal, stats

from skdrift.inspection import drift_report

# Each table's number of times, their spacing, and the rows at each.
LAYOUTS = {
    "5,000 hours": (5000, "h", 1),
    "13,000 hours (1.5 years)": (13_000, "h", 1),
    "1,100 days": (1100, "D", 1),
    "450 days, 10 rows each": (450, "D", 10),
    "104 weeks, 40 rows each": (104, "W", 40),
    "36 months, 100 rows each": (36, "MS", 100),
}
PHIS = 0, 0.5, 0.9, 0.99
FORMS = {
    "normal": lambda z, rng: z,
    "skewed": lambda z, rng: np.exp(z),
    "count": lambda z, rng: rng.poisson(np.exp(z / 2 - 1)),
    "category": lambda z, rng: np.array([*"abcd"])[np.digitize(z, [-0.5, 0.5, 1.8])],
}


def clock(n_times, spacing, rows):
    return pd.date_range("2021-03-07", periods=n_times, freq=spacing).repeat(rows)


def ar1(n, phi, rng):
    """A stationary AR(1) process with variance 1."""
    shocks = rng.normal(size=n) * np.r_[1, np.full(n - 1, np.sqrt(1 - phi**2))]
    return signal.lfilter([1], [1, -phi], shocks)


def steady(when, rows, phi, rng):
    """Daily, weekly and yearly seasons, AR(1) shared by a time's rows, and noise."""
    days = (when - when[0]) / pd.Timedelta("1D")
    z = ar1(len(when) // rows, phi, rng).repeat(rows)
    for length in 1, 7, 365.25:
        angle = 2 * np.pi * (days.to_numpy() / length + rng.random())
        is_seen = days[rows] < length < 2 * days[-1]
        z += (
            is_seen
            * rng.choice([0, 0.5, 1.5])
            * (np.sin(angle) + np.sin(2 * angle) / 4)
        )
    return z + rng.choice([0.1, 1]) * rng.normal(size=len(z))


def steady_table(layout, phi, rng, repeats):
    when = clock(*layout)
    columns = {
        f"{name} {k}": form(steady(when, layout[2], phi, rng), rng)
        for name, form in FORMS.items()
        for k in range(repeats)
    }
    return pd.DataFrame({"time": when, **columns})


def usual_alarm(first, second):
    """Kolmogorov-Smirnov at 5%, or chi-squared for categories."""
    if first.dtype.kind in "if":
        return stats.ks_2samp(first, second, method="asymp").pvalue < 0.05
    counts = pd.concat([first.value_counts(), second.value_counts()], axis=1).fillna(0)
    return stats.chi2_contingency(counts).pvalue < 0.05


def evidently_alarms(X):
    """Its default for each column, between the first half and the second."""
    if not find_spec("evidently"):
        return dict.fromkeys(X, np.nan)
    from evidently import Report
    from evidently.metrics import ValueDrift

    X = X.drop(columns="time")
    report = Report([ValueDrift(column=name) for name in X], include_tests=True)
    tests = report.run(X[len(X) // 2 :], X[: len(X) // 2]).dict()["tests"]
    return {name: test["status"] == "FAIL" for name, test in zip(X, tests, strict=True)}


def alarms(rng):
    results = []
    for name, layout in LAYOUTS.items():
        for phi in PHIS:
            X = steady_table(layout, phi, rng, 15)
            found = drift_report(X).columns["drifted"]
            peer = evidently_alarms(X)
            for column, ours in found.items():
                usual = usual_alarm(X[column][: len(X) // 2], X[column][len(X) // 2 :])
                results.append(
                    (name, phi, column.split()[0], ours, usual, peer[column])
                )
    methods = ["ours", "usual", "evidently"]
    table = pd.DataFrame(results, columns=["table", "phi", "form", *methods])
    print(table.pivot_table("ours", "table", "phi", sort=False).round(3))
    for key in "table", "phi", "form":
        print(table.groupby(key, sort=False)[methods].mean().round(3))
    print(table[methods].mean().round(3), len(table), "columns")


def power(rng, n=5000, repeats=50):
    u, when = np.arange(n) / n, clock(n, "h", 1)

    def noise():
        return rng.normal(size=n)

    def pick(k):
        return rng.integers(k, size=n).astype(str).astype(object) + "x"

    drifts = {
        "step of 0.5 sd": lambda after: noise() + 0.5 * after,
        "step of 0.25 sd": lambda after: noise() + 0.25 * after,
        "step of 1 sd, AR(1) 0.8": lambda after: ar1(n, 0.8, rng) + after,
        "step of 1 sd, seasons": lambda after: steady(when, 1, 0.5, rng) + 1.5 * after,
        "trend of 0.5 sd": lambda after: noise() + 0.5 * u,
        "trend of 1 sd": lambda after: noise() + u,
        "spread times 1.5": lambda after: noise() * (1 + after / 2),
        "gaps, 2% to 10%": lambda after: np.where(
            rng.random(n) < 0.02 + 0.08 * after, np.nan, noise()
        ),
        "a new category, 5%": lambda after: np.where(
            rng.random(n) < 0.05 * after, "new", pick(5)
        ),
        "new among 200, 10%": lambda after: np.where(
            rng.random(n) < 0.1 * after, pick(50) + "y", pick(200)
        ),
    }
    for name, drift in drifts.items():
        starts = rng.uniform(0.1, 0.9, repeats // (5 if "200" in name else 1))
        X = pd.DataFrame({f"x{k}": drift(u >= at) for k, at in enumerate(starts)})
        found = drift_report(X.assign(time=when)).columns.loc[X.columns]
        error = (found["since"] - when[0]) / (when[-1] - when[0])
        dated = abs(error - (0 if "trend" in name else starts)) <= 0.05
        kinds = found["kind"].value_counts().to_dict()
        print(
            f"{name:26} found {found['drifted'].mean():.2f}, dated {dated.mean():.2f}",
            kinds,
        )


RELATIONS = {
    "linear": lambda x: x[0] + x[1] - x[2] / 2,
    "curved": lambda x: x[0] ** 2 / 2 + np.sin(2 * x[1]) + x[2],
    "product": lambda x: x[0] * x[1] + abs(x[2]),
}


def relation(rng, n=4000, repeats=8):
    u, when = np.arange(n) / n, clock(n, "6h", 1)
    results = []
    for name, f in RELATIONS.items():
        for case in "inputs step", "inputs trend", "slope", "level", "product", "both":
            for k in range(repeats):
                x, after = rng.normal(size=(5, n)), u > rng.uniform(0.3, 0.7)
                size = (1, 3)[k % 2]
                x[0] += {"inputs step": size * after, "inputs trend": 2 * size * u}.get(
                    case, 0
                )
                x[0] += after * (case == "both")
                changes = {
                    "slope": x[1],
                    "level": 1,
                    "product": 2 * x[2] * x[3],
                    "both": x[1],
                }
                y = f(x) + after * changes.get(case, 0) / 2
                y += (0.1, 1)[k // 2 % 2] * rng.normal(size=n)
                y = y > np.median(y) if k % 4 == 2 else y
                X = pd.DataFrame(x.T, columns=[*"abcde"]).assign(time=when)
                report = drift_report(X, y, random_state=0)
                named = list(report.effects.index) == ["b"]
                inputs = report.columns["drifted"].any()
                results.append((name, case, report.relation_drifted, inputs, named))
    table = pd.DataFrame(
        results, columns=["f", "case", "relation", "inputs", "b named"]
    )
    print(table.pivot_table("relation", "case", "f", sort=False))
    print(table.drop(columns="f").groupby("case", sort=False).mean().round(2))


def reference(rng):
    for name, layout in LAYOUTS.items():
        rates = []
        for phi in PHIS:
            X = steady_table(layout, phi, rng, 5)
            cut = X["time"] < X["time"].quantile(0.93)
            rates.append(
                drift_report(X[~cut], reference=X[cut]).columns["drifted"].mean()
            )
        print(f"{name:26}", np.round(rates, 2))


def speed(rng):
    from skdrift import GIRegressor

    for n in 10_000, 100_000, 1_000_000:
        X = pd.DataFrame(rng.normal(size=(n, 16))).add_prefix("x")
        for k in range(4):
            X[f"c{k}"] = pd.Series(rng.integers(4 + 4 * k, size=n)).map("v{}".format)
        X["time"] = pd.date_range("2021", "2024", periods=n)
        y = X["x0"] * np.linspace(0, 2, n) + np.sin(X["x1"]) + rng.normal(size=n)
        calls = {"report": drift_report}
        if n == 100_000:
            calls["GI fit"] = GIRegressor(random_state=0).fit
        for name, call in calls.items():
            start = time.process_time()
            call(X, y)
            print(f"{n:>9,} rows, {name}: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    for part in alarms, power, relation, reference, speed:
        if part.__name__ in sys.argv or len(sys.argv) == 1:
            part(np.random.default_rng(0))
