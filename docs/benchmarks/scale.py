"""Time every public entry point on generated tables, beside its nearest peer.

OMP_NUM_THREADS=1 python docs/benchmarks/scale.py [CASE ...] [--rows N ...]
python docs/benchmarks/scale.py --threads
"""

import argparse
import copy
import multiprocessing
import os
import pickle
import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, lru_cache, partial
from typing import NamedTuple

import kernel
import numpy as np
import pandas as pd
import polars as pl
import torch
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.impute import SimpleImputer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import BayesianRidge, Ridge, SGDRegressor
from sklearn.model_selection import TimeSeriesSplit, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)
from threadpoolctl import threadpool_info, threadpool_limits

import skdrift
from skdrift import baselines
from skdrift.model_selection import ForwardSplit, backtest
from skdrift.preprocessing import TimeEncoder

SMALL, LARGE, HUGE = 1_000, 100_000, 1_000_000
CONTAINERS = "pandas", "polars", "array"
PROCESSES = multiprocessing.get_context("forkserver")


class Shape(NamedTuple):
    rows: int
    columns: int = 20
    classes: int = 0
    container: str = "pandas"

    def __str__(self):
        classes = f", {self.classes} classes" * bool(self.classes)
        return f"{self.rows:,} x {self.columns:,}{classes}, {self.container}"


@lru_cache(3)
def table(shape):
    """Numbers with gaps, text of 5 and of up to 2,000 levels, and last the dates."""
    random, n = np.random.default_rng(0), shape.rows
    t, x = np.sort(random.random(n)), random.normal(size=(shape.columns - 3, n))
    region, shop = random.integers(5, size=n), random.zipf(1.2, n) % 2000
    y = (1 + t) * x[0] + np.sin(2 * x[1]) + region / 4 + np.sin(shop) + t
    y += random.normal(0, 0.5, n)
    y = pd.qcut(y, shape.classes, labels=False) if shape.classes else y
    x[2:5][random.random((3, n)) < 0.1] = np.nan
    if shape.container == "array":
        return np.c_[x.T, region, shop, t], y
    X = pd.DataFrame(x.T, columns=[f"x{j}" for j in range(len(x))], copy=False)
    X["region"] = pd.Index([f"region {k}" for k in range(5)])[region]
    X["shop"] = pd.Index([f"shop {k}" for k in range(2000)])[shop]
    X["time"] = np.datetime64("2020-01-01") + (1e14 * t).astype("m8[us]")
    return pl.from_pandas(X) if shape.container == "polars" else X, y


def as_number(dates):
    return np.asarray(dates).astype(float)


def piped(shape, text_encoder, *steps):
    """A pipeline that reads a frame as ordinary scikit-learn code would."""
    reader = make_column_transformer(
        (text_encoder, ["region", "shop"]),
        (FunctionTransformer(as_number), ["time"]),
        remainder="passthrough",
    )
    return make_pipeline(*[reader] * (shape.container != "array"), *steps)


def trees(shape):
    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    if shape.classes:
        return piped(shape, codes, HistGradientBoostingClassifier(random_state=0))
    return piped(shape, codes, HistGradientBoostingRegressor(random_state=0))


def linear(shape, model=Ridge):
    hot = OneHotEncoder(max_categories=48, handle_unknown="ignore", sparse_output=False)
    return piped(shape, hot, SimpleImputer(), StandardScaler(), model())


def sgd(shape):
    """As many passes over the rows as IncrementalFinetune makes by default."""
    return linear(shape, partial(SGDRegressor, max_iter=32, tol=None))


def seconds(call, clock=time.process_time):
    """The least time of up to 20 calls, or of as many as take a tenth of a second."""
    times = []
    while len(times) < 20 and sum(times) < 0.1:
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def report(name, size, ours, peer, note=""):
    ours, peer = (seconds(each) if callable(each) else each for each in (ours, peer))
    figures = f"{ours:.3g} | {peer:.3g} | {ours / peer:.2g}"
    print(f"| {name} | {size} | {figures} | {note} |", flush=True)


def fit(model, shape):
    """The fitted model, the seconds that it took, and the process's peak in GB."""
    taken = seconds(partial(model.fit, *table(shape)))
    return model, taken, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-9


def is_large(shape):
    return shape.rows >= HUGE or max(shape.columns, shape.classes) >= 100


def fit_alone(model, shape):
    """A large fit gets a process of its own, for the sake of its peak."""
    if not is_large(shape):
        return fit(model, shape)
    with ProcessPoolExecutor(1, PROCESSES) as pool:
        return pool.submit(fit, model, shape).result()


@cache
def fit_peer(make, shape):
    return fit_alone(make(shape), shape)


def predicting(model, X):
    return partial(model.predict_proba if is_classifier(model) else model.predict, X)


@cache
def peer_predicts(make, shape, n):
    return seconds(predicting(fit_peer(make, shape)[0], table(shape)[0][-n:]))


def estimator(model, make_peer, shape):
    model = clone(model).set_params(time_column=-1)
    model, ours, peak = fit_alone(model, shape)
    _, peer, peer_peak = fit_peer(make_peer, shape)
    name, note = type(model).__name__, f"saved {len(pickle.dumps(model)) / 1e6:.2g} MB"
    note += f"; peak {peak:.2f} GB, peer {peer_peak:.2f}" * is_large(shape)
    report(f"{name}.fit", shape, ours, peer, note)
    for n in 1, shape.rows:
        X, y = (part[-n:] for part in table(shape))
        size, peer = f"{n:,} of {shape}", peer_predicts(make_peer, shape, n)
        report(f"{name}.predict", size, predicting(model, X), peer)
        if hasattr(model, "adapt"):
            upkeep(model, X, y, size, peer, fit_peer(make_peer, shape)[1])


def upkeep(model, X, y, size, peer, refit):
    """Trees have no intervals or updates: the peers are their predict, and a refit."""
    name = type(model).__name__
    if not is_classifier(model):
        report(
            f"{name}.predict_interval", size, lambda: model.predict_interval(X), peer
        )
    X, adapted = later(X), []
    ours = seconds(lambda: adapted.append(copy.copy(model).adapt(X, y)))
    report(f"{name}.adapt", size, ours, refit)
    if len(y) <= LARGE:
        report(f"{name}.predict, adapted", size, predicting(adapted[0], X), peer)
    if len(y) == 1 and not is_classifier(model):
        ours = partial(adapted[0].predict_interval, X)
        report(f"{name}.predict_interval, adapted", size, ours, peer)


def later(X):
    """The same rows, moved to a stretch of time after training, a fifth as long."""
    if isinstance(X, np.ndarray):
        return np.c_[X[:, :-1], 1 + X[:, -1] / 5]
    start, times = np.datetime64("2020-01-01"), X["time"].to_numpy()
    times = start + np.timedelta64(10**14, "us") + (times - start) // 5
    return (
        X.with_columns(time=times) if type(X) is pl.DataFrame else X.assign(time=times)
    )


def linearized(shape):
    """A network of 353 weights. Gaussian processes are the peers while they fit."""
    net, X, _ = kernel.problem(kernel.mlp, shape.columns, 16, rows=shape.rows)
    y = np.random.default_rng(1).normal(np.sin(X[:, 0]) + X[:, 1], 0.3)
    if shape.classes:
        model, y = skdrift.LinearizedClassifier(net), y > 0
        peer = GaussianProcessClassifier(optimizer=None)
    else:
        model, peer = skdrift.LinearizedRegressor(net), GaussianProcessRegressor()
        if shape.rows > 5 * SMALL:
            peer = make_pipeline(Nystroem(n_components=353), BayesianRidge())
    name = type(model).__name__
    report(f"{name}.fit", shape, partial(model.fit, X, y), partial(peer.fit, X, y))
    for n in 1, shape.rows:
        calls = predicting(model, X[:n]), predicting(peer, X[:n])
        report(f"{name}.predict", f"{n:,} of {shape}", *calls)


def gram(shape):
    net, X, _ = kernel.problem(kernel.mlp, shape.columns, 50, 50, rows=shape.rows)
    peer = partial(kernel.by_vmap, net, X, torch.float64)
    report("JacobianKernel", shape, lambda: skdrift.JacobianKernel(net)(X), peer)


def time_encoder(shape):
    X, _ = table(shape)
    peer = make_column_transformer((MinMaxScaler(), [-1]), remainder="passthrough")
    if shape.container != "array":
        peer.set_output(transform=shape.container)
    calls = (partial(each.fit_transform, X) for each in (TimeEncoder(-1), peer))
    report("TimeEncoder.fit_transform", shape, *calls)


def split(shape):
    X, _ = table(shape)
    ours, peer = ForwardSplit(time_column=-1), TimeSeriesSplit()
    report("ForwardSplit", shape, lambda: [*ours.split(X)], lambda: [*peer.split(X)])


def compare(shape):
    """The same model on the same folds, so the difference is backtest's own."""
    X, y = table(shape)
    model = baselines.TimeBlind(Ridge(), time_column=-1)
    cv = ForwardSplit(2, time_column=-1)
    ours = partial(backtest, {"ridge": model}, X, y, cv=cv, verbose=False)
    report("backtest", shape, ours, partial(cross_validate, model, X, y, cv=cv))


def imports():
    def in_a_new_process(code):
        before = sum(os.times()[2:4])
        subprocess.run([sys.executable, "-c", code], check=True)
        return sum(os.times()[2:4]) - before

    for ours, peer in {
        "import skdrift": "import sklearn",
        "from skdrift import GIRegressor": "from skorch import NeuralNetRegressor",
    }.items():
        report(ours, "", in_a_new_process(ours), in_a_new_process(peer), peer)


def shapes(*rows, every=SMALL, classes=0):
    """In each container up to ``every`` rows, and beyond that in pandas alone."""
    return [
        Shape(n, 20, classes, container)
        for n in rows
        for container in (CONTAINERS if n <= every else CONTAINERS[:1])
    ]


def cases():
    """By name, a function and the shapes that it is given."""
    wide, many_classes = Shape(10_000, 1000), Shape(20_000, classes=100)
    everywhere = [*shapes(SMALL, LARGE, HUGE, every=HUGE), wide]
    against_trees = {
        skdrift.GIRegressor: [*shapes(SMALL, LARGE, HUGE), wide],
        skdrift.GIClassifier: [*shapes(SMALL, LARGE, classes=2), many_classes],
        baselines.CIDARegressor: shapes(SMALL, LARGE, every=0),
        baselines.CIDAClassifier: shapes(SMALL, every=0, classes=2),
        baselines.AdaGraphRegressor: shapes(SMALL, LARGE, every=0),
        baselines.AdaGraphClassifier: shapes(SMALL, every=0, classes=2),
        baselines.CDOTClassifier: shapes(SMALL, 10_000, every=0, classes=2),
    }
    models = [(kind(random_state=0), trees, on) for kind, on in against_trees.items()]
    models += [
        (baselines.TimeBlind(Ridge()), linear, everywhere),
        (baselines.TimeAsFeature(Ridge()), linear, shapes(SMALL, LARGE)),
        (baselines.LastDomain(Ridge()), linear, shapes(SMALL, LARGE)),
        (baselines.RecencyWeighted(Ridge()), linear, shapes(SMALL, LARGE)),
        (baselines.IncrementalFinetune(SGDRegressor()), sgd, shapes(SMALL, LARGE)),
    ]
    arrays = partial(Shape, container="array")
    return {
        type(model).__name__: (partial(estimator, model, peer), on)
        for model, peer, on in models
    } | {
        "LinearizedRegressor": (linearized, [arrays(SMALL), arrays(LARGE)]),
        "LinearizedClassifier": (linearized, [arrays(SMALL, classes=2)]),
        "JacobianKernel": (gram, [arrays(SMALL), arrays(SMALL, 1000)]),
        "TimeEncoder": (time_encoder, everywhere),
        "ForwardSplit": (split, everywhere),
        "backtest": (compare, shapes(SMALL, LARGE, HUGE)),
    }


def most_threads(*_):
    """As a scorer, the largest thread pool in the process that fitted the model."""
    return max(torch.get_num_threads(), *(p["num_threads"] for p in threadpool_info()))


def threads():
    """Wall seconds with two threads or jobs, beside one. Needs two idle cores."""
    shape, wall = Shape(10_000), partial(seconds, clock=time.perf_counter)
    (X, y), model = table(shape), skdrift.GIRegressor(random_state=0)
    new = later(X)
    for name, call in {
        "fit": partial(model.fit, X, y),
        "predict one row": partial(model.predict, X[:1]),
        "predict": partial(model.predict, X),
        "adapt": lambda: copy.copy(model).adapt(new, y),
    }.items():
        times = []
        for n in 2, 1:
            torch.set_num_threads(n)
            with threadpool_limits(n):
                times.append(wall(call))
        report(f"{name}, two threads", shape, *times)
    run = partial(cross_validate, model, cv=ForwardSplit(2), scoring=most_threads)
    found = run(X[:100], y[:100], n_jobs=2)["test_score"]  # This starts the workers.
    times = (wall(partial(run, X, y, n_jobs=n)) for n in (2, 1))
    report("cross_validate, two jobs", shape, *times, f"threads a job: {max(found):g}")


if __name__ == "__main__":
    known = cases()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=", ".join([*known, "import"]))
    parser.add_argument("--rows", nargs="+", type=int, help="in place of the usual")
    parser.add_argument("--threads", action="store_true", help=threads.__doc__)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*known, "import"}:
        parser.error(f"no such cases: {sorted(unknown)}")
    # The first fit of a process loads more of torch. Keep that out of the times.
    PROCESSES.set_forkserver_preload(
        ["skdrift._gi", "sklearn.ensemble", "torch._dynamo"]
    )
    skdrift.GIRegressor().fit(*table(Shape(20)))
    print("| Call | Table | Seconds | Peer | Ratio | |\n|---|---|---|---|---|---|")
    if arguments.threads:
        sys.exit(threads())
    for name in arguments.cases or [*known, "import"]:
        if name == "import":
            imports()
            continue
        run, usual = known[name]
        asked = [usual[0]._replace(rows=n) for n in arguments.rows or []]
        for shape in asked or usual:
            run(shape)
