"""Labels arriving in blocks, intervals and probabilities.

python docs/benchmarks/current.py DATA
"""

import argparse
import copy

import numpy as np
import pandas as pd
import tables
from sklearn.base import clone
from sklearn.metrics import log_loss, root_mean_squared_error

BLOCKS, COVERAGE = 20, 0.9


def blocks(time):
    """Positions of about equal numbers of rows, in time order. Ties stay together."""
    label = ((time.rank() - 0.5) * BLOCKS // len(time)).to_numpy()
    return [np.flatnonzero(label == k) for k in np.unique(label)]


def interval_scores(y, low, high):
    """The coverage in %, and the interval score of Gneiting and Raftery."""
    outside = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return 100 * np.mean(outside == 0), np.mean(
        high - low + outside * 2 / (1 - COVERAGE)
    )


def calibration_error(y, p):
    """The mean gap between probability and frequency, in ten bins of equal width."""
    return np.abs(np.bincount((10 * p).astype(int), y - p)).sum() / len(y)


def frozen_scores(model, trees, X, y, X_test, y_test):
    if hasattr(model, "predict_proba"):
        scores, positive = {}, (y_test == model.classes_[1]).to_numpy()
        for name, fitted in [("", model), (", trees", trees)]:
            p = tables.forecast(fitted, X_test)
            scores[f"log loss{name}"] = log_loss(positive, p)
            scores[f"calibration{name}"] = calibration_error(positive, p)
        return scores
    bounds = (
        tables.trees(False, loss="quantile", quantile=q).fit(X, y).predict(X_test)
        for q in ((1 - COVERAGE) / 2, (1 + COVERAGE) / 2)
    )
    peer_coverage, peer_score = interval_scores(y_test, *bounds)
    coverage, score = interval_scores(y_test, *model.predict_interval(X_test, COVERAGE))
    return {
        "coverage": coverage,
        "coverage, trees": peer_coverage,
        "score / trees": score / peer_score,
    }


def replay(model, trees, X, y, X_test, y_test):
    """Predict each block and then learn it, by adapting and by refitting the trees."""
    adapted, refitted, low, high = np.zeros((4, len(y_test)))
    seconds = []
    for rows in blocks(X_test["time"]):
        X_new, y_new = X_test.iloc[rows], y_test.iloc[rows]
        adapted[rows] = tables.forecast(model, X_new)
        refitted[rows] = tables.forecast(clone(trees).fit(X, y), X_new)
        if hasattr(model, "predict_interval"):
            low[rows], high[rows] = model.predict_interval(X_new, COVERAGE)
        seconds.append(tables.cpu_seconds(model.adapt, X_new, y_new))
        X, y = pd.concat([X, X_new]), pd.concat([y, y_new])
    errors = [root_mean_squared_error(y_test, guess) for guess in (adapted, refitted)]
    coverage = interval_scores(y_test, low, high)[0] if high.any() else np.nan
    return *errors, np.mean(seconds), coverage


def run(classify, fold, adapts):
    model, trees = tables.skdrift(classify), tables.trees(classify).fit(*fold[:2])
    fit_seconds = tables.cpu_seconds(model.fit, *fold[:2])
    frozen, scores = tables.rmse(model, *fold[2:]), frozen_scores(model, trees, *fold)
    if not adapts:
        return scores
    whole = tables.cpu_seconds(copy.copy(model).adapt, *fold[2:])
    adapted, refitted, seconds, coverage = replay(model, trees, *fold)
    return {
        "adapted / frozen": adapted / frozen,
        "adapted / refitted trees": adapted / refitted,
        "update, ms": 1000 * seconds,
        "update, % of a fit": 100 * seconds / fit_seconds,
        "whole window, % of a fit": 100 * whole / fit_seconds,
        **scores,
        "coverage, adapting": coverage,
    }


def report(results):
    """From a row for each table and fold."""
    updating = results.filter(regex="adapted|update|whole").dropna().droplevel(1)
    updating.loc["geometric mean"] = updating.apply(tables.geometric_mean)
    intervals = results.filter(regex="coverage|score").dropna(how="all")
    intervals.insert(1, "miss", (intervals["coverage"] - 100 * COVERAGE).abs())
    intervals = intervals.groupby(level=0, sort=False).mean()
    for name, group in ("first", updating.index), ("panels", tables.PANELS):
        part = intervals[intervals.index.isin(group)]
        intervals.loc[f"mean, {name}"] = part.mean()
        ratio = tables.geometric_mean(part["score / trees"])
        intervals.loc[f"mean, {name}", "score / trees"] = ratio
    classes = results.filter(regex="log loss|calibration").dropna()
    for table in updating, intervals, classes.groupby(level=0, sort=False).mean():
        print(table.round(3).to_markdown(), end="\n\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    data = parser.parse_args().data
    first = [*tables.specs(data)][:11]
    results = {
        (name, i): run(classify, fold, name in first and i == 2)
        for name, classify, folds in tables.suite(data, [*{*first, *tables.PANELS}])
        for i, fold in enumerate(folds)
    }
    report(pd.DataFrame(results).T.sort_index())
