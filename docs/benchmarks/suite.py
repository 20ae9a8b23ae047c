"""Accuracy and fit time on the 11 real tables, beside the peers.

python docs/benchmarks/suite.py DATA [--models skdrift mlp ...] [--last-fold]
"""

import argparse
import warnings

import pandas as pd
import tables
from sklearn.exceptions import ConvergenceWarning


MODELS = {
    "trees": tables.trees,
    "skdrift": tables.skdrift,
    "lightgbm": tables.lightgbm,
    "mlp": tables.mlp,
    "realmlp": tables.realmlp,
}


def run(data, models, last_fold=False):
    """One row for each table, fold and model."""
    rows = []
    for table, classify, folds in tables.suite(data):
        for X, y, X_test, y_test in folds[-1:] if last_fold else folds:
            for name, make in models.items():
                model = make(classify)
                seconds = tables.cpu_seconds(model.fit, X, y)
                rows.append((table, name, tables.rmse(model, X_test, y_test), seconds))
                print(*rows[-1], flush=True)
    return pd.DataFrame(rows, columns=["table", "model", "rmse", "seconds"])


def summarise(results):
    """Each table's ratio to the trees, their geometric mean, and the fit time."""
    by_table = results.groupby(["table", "model"], sort=False)
    rmse = by_table["rmse"].mean().unstack(sort=False)
    ratios = rmse.div(rmse["trees"], axis=0)
    seconds = by_table["seconds"].last().unstack(sort=False)
    ratios.loc["suite ratio"] = ratios.apply(tables.geometric_mean)
    ratios.loc["seconds a fit"] = seconds.apply(tables.geometric_mean)
    return ratios.round(3)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--models", nargs="+", default=["skdrift", "lightgbm", "mlp"])
    parser.add_argument("--last-fold", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    models = {name: MODELS[name] for name in ["trees", *args.models]}
    print(summarise(run(args.data, models, args.last_fold)).to_string())
