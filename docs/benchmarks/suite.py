"""Accuracy and fit time on the 11 real tables, beside the peers.

python docs/benchmarks/suite.py DATA [--models skdrift mlp ...] [--tables bike ...]
    [--last-fold] [--seeds 3]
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


def run(data, models, only=None, last_fold=False, seeds=1):
    """One row for each table, fold, model and seed. Only skdrift's seed varies."""
    rows = []
    for table, classify, folds in tables.suite(data):
        if only and table not in only:
            continue
        for X, y, X_test, y_test in folds[-1:] if last_fold else folds:
            for name, make in models.items():
                for seed in range(seeds if name == "skdrift" else 1):
                    model = make(classify, seed) if seed else make(classify)
                    seconds = tables.cpu_seconds(model.fit, X, y)
                    rmse = tables.rmse(model, X_test, y_test)
                    rows.append((table, name, seed, rmse, seconds))
                    print(*rows[-1], flush=True)
    return pd.DataFrame(rows, columns=["table", "model", "seed", "rmse", "seconds"])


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
    parser.add_argument("--models", nargs="+", default=["skdrift", "lightgbm"])
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--last-fold", action="store_true")
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    models = {name: MODELS[name] for name in ["trees", *args.models]}
    results = run(args.data, models, args.tables, args.last_fold, args.seeds)
    print(summarise(results).to_markdown())
