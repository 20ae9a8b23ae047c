"""The calls of a model in service beside LightGBM's, and fits on many series.

python docs/benchmarks/serving.py DATA     # predict and adapt
python docs/benchmarks/serving.py --rows 1000000
"""

import argparse
import copy
import cProfile
import pickle
import pstats
import resource
import time
import timeit

import pandas as pd
import tables

from skdrift.datasets import make_store_sales
from skdrift.preprocessing import HistoryEncoder


def seconds(call, X, number):
    times = timeit.repeat(
        lambda: call(X), number=number, timer=time.process_time, repeat=3
    )
    return min(times) / number


def speed_ups(classify, X, y, X_test, y_test):
    """LightGBM's time over ours. Both start from the raw frame."""
    model = tables.skdrift(classify).fit(X, y)
    adapted = copy.copy(model).adapt(X_test[:500], y_test[:500])
    peer = tables.lightgbm(classify, len(X)).fit(X, y)
    found = {}
    for rows, number in (50_000, 1), (1, 50):
        batch = X_test.sample(rows, replace=True, random_state=0)
        theirs = seconds(peer.predict, batch, number)
        for name, ours in ("", model), (", adapted", adapted):
            found[f"{rows:,} row(s){name}"] = theirs / seconds(
                ours.predict, batch, number
            )
    return found


def many_series(n_rows):
    """Series of 100 days. The peak memory includes the libraries and the table."""
    X, y = make_store_sales(n_rows // 10_000, 100, 101, random_state=0)
    past, model = X["time"] < X["time"].max(), tables.skdrift(False)
    X, y, X_new, y_new = X[past], y[past], X[~past], y[~past]
    profile = cProfile.Profile(time.process_time)
    fit = tables.cpu_seconds(profile.runcall, model.fit, X, y)
    calls = pstats.Stats(profile).stats
    is_history = {call: "_history" in call[0] or "memory" in call[0] for call in calls}
    history = sum(
        timing[3]
        for call, (*_, callers) in calls.items()
        for caller, timing in callers.items()
        if is_history[call] and "skdrift" in caller[0] and not is_history[caller]
    )
    return {
        "fit, s": fit,
        "history, % of the fit": 100 * history / fit,
        "peak, GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        "pickle, MB": len(pickle.dumps(model)) / 1e6,
        "predict a day, s": tables.cpu_seconds(model.predict, X_new),
        "adapt to a day, s": tables.cpu_seconds(model.adapt, X_new, y_new),
        "HistoryEncoder, s": tables.cpu_seconds(HistoryEncoder().fit_transform, X, y),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?")
    parser.add_argument("--rows", type=int)
    args = parser.parse_args()
    if args.rows:
        print(pd.Series(many_series(args.rows)).round(2).to_markdown())
    else:
        suite = tables.suite(args.data, 11)
        results = pd.DataFrame({n: speed_ups(c, *folds[-1]) for n, c, folds in suite}).T
        results.loc["geometric mean"] = results.apply(tables.geometric_mean)
        print(results.round(1).to_markdown())
