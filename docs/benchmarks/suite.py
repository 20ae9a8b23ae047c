"""Accuracy and fit time on the 23 real tables, beside the peers.

python docs/benchmarks/suite.py DATA [--models skdrift mlp ...] [--tables bike ...]
    [--last-fold] [--results FILE] [--picture FILE]
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd
import tables
from sklearn.exceptions import ConvergenceWarning

PEERS = ["trees", "lightgbm", "lightgbm_time_blind", "mlforecast"]
COLUMNS = ["table", "model", "fold", "rmse", "seconds"]


def make(model, classify, n_rows, series):
    if model.startswith("lightgbm"):
        return tables.lightgbm(classify, n_rows, series if "blind" in model else None)
    if model == "mlforecast":
        return tables.Recursive(series)
    return getattr(tables, model)(classify)


def run(data, models, names=None, last_fold=False):
    """Yield a row for each table, fold and model. Only peers are told the series."""
    for table, classify, folds in tables.suite(data, names):
        series = tables.specs(data)[table]["series"]
        for fold, (X, y, X_test, y_test) in [*enumerate(folds)][-last_fold:]:
            for name in models:
                if name != "mlforecast" or table in tables.PANELS:
                    model = make(name, classify, len(X), series)
                    seconds = tables.cpu_seconds(model.fit, X, y)
                    yield table, name, fold, tables.rmse(model, X_test, y_test), seconds


def summarise(results):
    """Each table's errors over its best peer's, their geometric mean, and fit times."""
    rmse, seconds = (
        results.pivot_table(value, "table", "model", how, sort=False)
        for value, how in (("rmse", "mean"), ("seconds", "last"))
    )
    ratios = rmse.div(rmse.filter(PEERS).min(axis=1), axis=0)
    totals = {
        "suite ratio": ratios.apply(lambda r: tables.geometric_mean(r.dropna())),
        "worst table": ratios.max(),
        "seconds a fit": seconds.apply(lambda s: tables.geometric_mean(s.dropna())),
    }
    return ratios, pd.DataFrame(totals).T


def draw(ratios, file):
    import matplotlib.pyplot as plt

    ratios = ratios.sort_values("stack", ascending=False)
    figure, ax = plt.subplots(figsize=(7.5, 6), layout="constrained")
    styles = {
        "lightgbm": ("LightGBM with a calendar", "#9ca3af", "|"),
        "skdrift": ("GI estimator", "#0072b2", "o"),
        "stack": ("forward stack", "#e66100", "D"),
    }
    for model, (label, colour, marker) in styles.items():
        label += f" ({tables.geometric_mean(ratios[model]):.2f})"
        ax.plot(ratios[model], ratios.index, marker, color=colour, label=label, mew=1.5)
    ax.axvline(1, color="#1f2937", linewidth=1)
    ax.set_xlabel("error over that of the table's best peer (lower is better)")
    ax.grid(axis="y", alpha=0.25)
    ax.spines[["top", "right"]].set_visible(False)
    ax.margins(y=0.03)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(file, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--models", nargs="*", default=["skdrift", "stack", *PEERS])
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--last-fold", action="store_true")
    parser.add_argument("--results", type=Path, default=Path("suite.csv"))
    parser.add_argument("--picture")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.filterwarnings("ignore", "Found null values")
    # Runs add to one file, so that they can go side by side. The latest counts.
    for row in run(args.data, args.models, args.tables, args.last_fold):
        with args.results.open("a") as file:
            print(*row, sep=",", file=file)
    results = pd.read_csv(args.results, names=COLUMNS)
    ratios, totals = summarise(results.drop_duplicates(COLUMNS[:3], keep="last"))
    print(pd.concat([ratios, totals]).round(3).to_markdown())
    if args.picture:
        draw(ratios, args.picture)
