"""Error on generated drift, beside boosted trees and the same model with time held.

python docs/benchmarks/smooth.py [--seeds 5]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
import tables

from skdrift import datasets


def make_jump(size, random_state):
    """A regression whose level and one slope jump by ``size`` at time 6."""
    rng = np.random.default_rng(random_state)
    x, t = rng.standard_normal((3000, 5)), rng.uniform(0, 11, 3000)
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + size * (t > 6) * (1 + x[:, 3])
    return pd.DataFrame(x).add_prefix("x").assign(time=t), rng.normal(y, 0.3)


SMOOTH = {
    "moons": partial(datasets.make_rotating_moons, 3000, continuous=True),
    "hyperplane": datasets.make_rotating_hyperplane,
    "trend": datasets.make_drifting_trend,
    "season": datasets.make_drifting_season,
}
OTHERS = {"no drift": partial(make_jump, 0), "one jump": partial(make_jump, 2)}


def error(make_model, family, seeds):
    """Train on t < 9 and test on 9.5 < t < 10.5: the mean error in %, or MAE."""
    errors = []
    for seed in range(1000, 1000 + seeds):
        X, y = family(random_state=seed)
        train, test = X["time"] < 9, X["time"].between(9.5, 10.5)
        classify = y.dtype.kind != "f"
        guess = make_model(classify).fit(X[train], y[train]).predict(X[test])
        errors.append(
            np.mean(100 * (guess != y[test]) if classify else abs(guess - y[test]))
        )
    return np.mean(errors)


def trees(classify):
    return tables.trees(classify)[-1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    seeds = parser.parse_args().seeds
    models = {
        "trees": trees,
        "skdrift": tables.skdrift,
        "time held": partial(tables.skdrift, drift="irregular", extrapolation=0.0),
    }
    results = pd.DataFrame(
        {
            model: {
                name: error(make, f, seeds) for name, f in (SMOOTH | OTHERS).items()
            }
            for model, make in models.items()
        }
    )
    results["skdrift / trees"] = results["skdrift"] / results["trees"]
    print(results.round(3).to_markdown())
