"""The tiny models that are kept as files, and the answers that are kept beside them.

Run this file to write ``format_N`` for the present format. Once a format is released,
its files are never written again. ``format_1/more`` was written by version 0.1.0.
"""

import json
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import torch
from sklearn.base import is_classifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from torch import nn

from skdrift import (
    GIClassifier,
    GIRegressor,
    JacobianKernel,
    LinearizedClassifier,
    LinearizedRegressor,
    _base,
    baselines,
    ensemble,
    preprocessing,
)
from skdrift.model_selection import BacktestResult, ForwardSplit, backtest
from skdrift.nn import TimeConvNet, TimeMLP

FOLDER = Path(__file__).parent
TIMED = {"time_column": "date"}
TINY = {**TIMED, "max_epochs": 2, "random_state": 0}
SMALL = {**TINY, "module__hidden": (4, 4)}
LEAST = {**TINY, "module__hidden": (2,), "module__members": 1, "drift": "irregular"}


class Own(nn.Module):
    """A user's module."""

    def __init__(self, n_features, width=1, wrap=None):
        super().__init__()
        first = nn.Linear(n_features + 1, 3)
        self.layers = nn.Sequential(wrap(first) if wrap else first, nn.Tanh())
        self.head = nn.Linear(3, width)

    def forward(self, x, t):
        return self.head(self.layers(torch.cat([x, t], dim=1)))


class Doubled(TimeMLP):
    """A user's subclass of a built-in network."""

    def forward(self, x, t):
        return 2 * super().forward(x, t)


def rows(kind, start, n):
    """Rows from a formula, since random streams may change between versions."""
    i = np.arange(start, start + n)
    x = np.sin(np.outer(i, np.sqrt(np.arange(2, 66))))
    y = x[:, 0] * (1 + i / 200) - x[:, 1] + (i % 3 == 0)
    if "binary" in kind:
        y = y > 0.3
    elif "classes" in kind:
        y = i % 18
    elif "Classifier" in kind:
        y = np.array(["low", "mid", "high"])[np.digitize(y, [0, 0.8])]
    elif "targets" in kind:
        y = np.c_[y, np.maximum(x[:, 0], 0)]
    elif "poisson" in kind:
        y = np.exp(y).round()
    date = pd.to_datetime(np.datetime64("2024-01-01") + i)
    if ("Linearized" in kind or "Kernel" in kind) and "table" not in kind:
        return x[:, :3], y
    if "images" in kind:
        return pd.DataFrame(x).add_prefix("x").assign(date=date), y
    if "zone" in kind:
        date = date.tz_localize("Europe/Paris")
    if "text" in kind:
        date = date.strftime("%d/%m/%Y")
    if "panel" in kind:
        date = np.datetime64("2024-01-01") + i // 3
    amount = np.where(i % 11 == 0, np.nan, x[:, 1])
    town = np.array(["Ayr", "Bath", "Cork"])[i % 3]
    X = pd.DataFrame({"date": date, "a": x[:, 0], "b": amount, "town": town})
    return X.assign(shop=[f"s{k % 70}" for k in i]) if "shops" in kind else X, y


def answers(kind, model):
    """For six new rows, then long past, at the end of the fit, and far ahead."""
    if isinstance(model, BacktestResult):
        return model.summary()[["mean", "std"]].to_numpy()
    parts = [rows(kind, *part)[0] for part in [(140, 6), (30, 1), (117, 2), (400, 1)]]
    is_array = isinstance(parts[0], np.ndarray)
    X = np.vstack(parts) if is_array else pd.concat(parts, ignore_index=True)
    if isinstance(model, JacobianKernel):
        return model(X)
    if "Encoder" in kind:
        return model.transform(X).select_dtypes("number").to_numpy(float)
    if is_classifier(model):
        return model.predict_proba(X)
    if isinstance(model, GIRegressor):
        mean, std = model.predict(X, return_std=True)
        bands = *model.predict_interval(X), *model.predict_interval(X, 0.99)
        return np.c_[model.predict(X), *bands, mean, std]
    if isinstance(model, LinearizedRegressor):
        return np.c_[model.predict(X, return_std=True)]
    return model.predict(X)


def network(outputs):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, outputs))


def tied():
    module = nn.Sequential(*network(3), *network(3))
    module[3].weight = module[0].weight
    return module


def source(kind):
    model = GIClassifier if "Classifier" in kind else GIRegressor
    return model(**LEAST).fit(*rows(kind, 0, 120)).adapt(*rows(kind, 120, 10))


# Each makes an estimator. The words of its name choose its rows.
FIRST = {
    "GIRegressor": lambda: GIRegressor(**SMALL),
    "GIRegressor_adapted": lambda: GIRegressor(**SMALL),
    "GIRegressor_smooth": lambda: GIRegressor(drift="smooth", extrapolation=1, **SMALL),
    "GIRegressor_trelu": lambda: GIRegressor(
        module__ramps=False, module__n_trelu=2, module__tied=False, **SMALL
    ),
    "GIClassifier": lambda: GIClassifier(**SMALL),
    "GIClassifier_adapted": lambda: GIClassifier(**SMALL),
    "GIClassifier_images": lambda: GIClassifier(
        TimeConvNet, drift="smooth", module__channels=(2, 2), module__hidden=4, **TINY
    ),
    "CIDARegressor": lambda: baselines.CIDARegressor(**TINY),
    "CIDAClassifier": lambda: baselines.CIDAClassifier(**TINY),
    "AdaGraphRegressor": lambda: baselines.AdaGraphRegressor(**TINY),
    "AdaGraphClassifier": lambda: baselines.AdaGraphClassifier(**TINY),
    "CDOTClassifier": lambda: baselines.CDOTClassifier(LogisticRegression(), **TIMED),
    "TimeBlind": lambda: baselines.TimeBlind(Ridge(), **TIMED),
    "TimeAsFeature": lambda: baselines.TimeAsFeature(Ridge(), **TIMED),
    "LastDomain": lambda: baselines.LastDomain(Ridge(), **TIMED),
    "RecencyWeighted": lambda: baselines.RecencyWeighted(Ridge(), **TIMED),
    "IncrementalFinetune": lambda: baselines.IncrementalFinetune(
        SGDRegressor(random_state=0), max_epochs=2, finetune_epochs=1, **TIMED
    ),
    "LinearizedRegressor": lambda: LinearizedRegressor(network(1)),
    "LinearizedClassifier": lambda: LinearizedClassifier(network(3)),
    "JacobianKernel": lambda: JacobianKernel(network(1)),
    "TimeEncoder": lambda: preprocessing.TimeEncoder(**TIMED),
}
MORE = {
    "GIRegressor_zone_adapted": lambda: GIRegressor(
        seasons=["1D", "7D"], extrapolation=0.5, **LEAST
    ),
    "GIRegressor_shops_text": lambda: GIRegressor(loss="huber", **LEAST),
    "GIRegressor_targets_adapted": lambda: GIRegressor(loss="absolute_error", **LEAST),
    "GIRegressor_own_adapted": lambda: GIRegressor(Own, **TINY),
    "GIRegressor_own_subclass": lambda: GIRegressor(Doubled, **LEAST),
    "GIClassifier_binary": lambda: GIClassifier(class_weight={True: 2}, **LEAST),
    "GIClassifier_own_binary_adapted": lambda: GIClassifier(
        Own, module__width=2, optimizer__weight_decay=0, **TINY
    ),
    "GIClassifier_classes_adapted": lambda: GIClassifier(**LEAST),
    "TimeBlind_trees_shops": lambda: baselines.TimeBlind(
        HistGradientBoostingRegressor(max_iter=3, max_bins=8), **TIMED
    ),
    "TimeAsFeature_trees_Classifier": lambda: baselines.TimeAsFeature(
        HistGradientBoostingClassifier(max_iter=2), **TIMED
    ),
    "TimeBlind_network": lambda: baselines.TimeBlind(GIRegressor(**LEAST), **TIMED),
    "LastDomain_network": lambda: baselines.LastDomain(GIRegressor(**LEAST), **TIMED),
    **{
        f"LinearizedRegressor_{solver}_{prior}": lambda solver=solver, prior=prior: (
            LinearizedRegressor(network(1), solver=solver, prior=prior)
        )
        for solver in ("function", "weight", "iterative")
        for prior in ("adaptive", "plain")
    },
    "LinearizedRegressor_table": lambda: LinearizedRegressor(source("")),
    "LinearizedClassifier_table": lambda: LinearizedClassifier(
        source("Classifier"), parameters="head"
    ),
    "JacobianKernel_table": lambda: JacobianKernel(source("")),
    "JacobianKernel_tied": lambda: JacobianKernel(tied(), parameters="3"),
    "Pipeline": lambda: make_pipeline(
        preprocessing.TimeEncoder(**TIMED), GIRegressor(**LEAST)
    ),
    "GridSearchCV": lambda: GridSearchCV(
        GIRegressor(**LEAST), {"lr": [0.01]}, cv=ForwardSplit(2, **TIMED)
    ),
    "BacktestResult": lambda: backtest(
        {"ridge": baselines.TimeBlind(Ridge(), **TIMED)}, *rows("", 0, 120), **TIMED
    ),
}
SINCE_FORMAT_2 = {
    "GIRegressor_panel_adapted": lambda: GIRegressor(entity_columns=["town"], **LEAST),
    "GIRegressor_poisson_adapted": lambda: GIRegressor(loss="poisson", **LEAST),
    "HistoryEncoder_panel": lambda: preprocessing.HistoryEncoder(
        entity_columns=["town"], random_state=0, **TIMED
    ),
    "BoostedTreesRegressor_panel_adapted": lambda: ensemble.BoostedTreesRegressor(
        with_time=False, entity_columns=["town"], random_state=0, **TIMED
    ),
    "BoostedTreesClassifier_binary": lambda: ensemble.BoostedTreesClassifier(
        random_state=0, **TIMED
    ),
    "ForwardStackingRegressor_adapted": lambda: ensemble.ForwardStackingRegressor(
        [("gi", GIRegressor(**LEAST)), ("ridge", baselines.TimeBlind(Ridge()))], **TIMED
    ),
    "ForwardStackingClassifier": lambda: ensemble.ForwardStackingClassifier(
        [(str(c), baselines.TimeBlind(LogisticRegression(C=c))) for c in (0.1, 10)],
        **TIMED,
    ),
}
RECIPES = FIRST | MORE | SINCE_FORMAT_2


def fitted(kind):
    model = RECIPES[kind]()
    if hasattr(model, "fit"):
        model.fit(*rows(kind, 0, 20 if "Linearized" in kind else 120))
    return model.adapt(*rows(kind, 120, 10)) if "adapted" in kind else model


def save(folder, kinds):
    folder.mkdir(exist_ok=True)
    expected = {}
    for kind in kinds:
        model = fitted(kind)
        expected[kind] = answers(kind, model).tolist()
        joblib.dump(model, folder / f"{kind}.joblib", compress=9)
    (folder / "answers.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    sys.path.insert(0, str(FOLDER))
    import recipes  # So that the files name its modules by it, and not by __main__.

    recipes.save(FOLDER / f"format_{_base.FORMAT_VERSION}", RECIPES)
