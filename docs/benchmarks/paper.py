"""The two tables of the GI paper, and its ablation on the number of TReLU layers.

python docs/benchmarks/paper.py DATA [--sets Moons ...] [--methods GI ...] [--seeds 5]
    [--results paper.csv] [--device cuda] [--jobs 4]

Each fit is appended to the results file, and is not run again. With --seeds 0 the
tables are only printed. A cell is the mean ± deviation over seeds (published figure):
the error in %, or the MAE for House and M5. One set and one method run one cell.
"""

import argparse
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import tables
import torch
from joblib import Parallel, delayed
from scipy.ndimage import rotate
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from skdrift import GIClassifier, GIRegressor, baselines
from skdrift.nn import TimeConvNet, TimeMLP

COLUMNS = ["set", "method", "seed", "column", "score", "seconds"]


@dataclass(frozen=True)
class Split:
    """Train on start ≤ time < cut. Each test runs from the previous end to its own."""

    file: str
    classify: bool
    cut: object
    ends: dict
    start: object = None


SETS = {
    "Moons": Split("moons", True, 9, {"Moons": 10, "Moons, two ahead": 11}),
    "Rot-MNIST": Split("mnist", True, 4, {"Rot-MNIST": 5}),
    "ONP": Split("onp", True, "2014-09-10", {"ONP": "2015"}),
    "Shuttle": Split("shuttle", True, 56, {"Shuttle": 71}),
    "Elec2-29": Split("elec2", True, "1998-06-21", {"Elec2-29": "1998-07-05"}),
    "Elec2-40": Split("elec2", True, "1998-11-22", {"Elec2-40": "1999"}),
    "House": Split("house", False, "2019", {"House": "2020"}, start="2013"),
    "M5-Hob": Split("m5_hobbies", False, "2016", {"M5-Hob": "2016-02"}),
    "M5-House": Split("m5_household", False, "2016", {"M5-House": "2016-02"}),
}

# Nasery et al. (2021). Its other columns come from other samples or cuts than ours.
PUBLISHED = pd.DataFrame.from_dict(
    {
        "ERM": (22.4, 23.0, 11.0),
        "LastDomain": (14.9, 25.8, 10.3),
        "IncFinetune": (16.7, 27.3, 9.7),
        "CDOT": (9.3, 17.8, None),
        "CIDA": (10.8, 14.1, 9.7),
        "AdaGraph": (8.0, 20.1, 9.7),
        "Base-Time": (4.1, 18.5, None),
        "IncFinetune-Time": (6.9, 19.9, None),
        "Grad-Reg": (11.2, 26.3, None),
        "TimePerturb": (3.3, 17.3, None),
        "GI": (3.5, 16.9, 9.6),
    },
    orient="index",
    columns=["Moons", "Elec2-29", "House"],
)

# The ablation is on the paper's kind of network: time runs on, and there is no flow.
TRELU = {f"TReLU-{n}": n for n in range(6)}
HIDDEN_LAYERS = {"Moons": 2, "Rot-MNIST": 5}
NO_FLOW = {"drift": "smooth", "extrapolation": 1.0, "module__flow": False}

REPORTS = {
    "Against the baselines": [
        "Trees",
        "ERM, the paper's MLP",
        *PUBLISHED.index[:6],
        "GI",
    ],
    "Against the ablations": list(PUBLISHED.index[6:]),
    "Layers with TReLU, from the deepest up": list(TRELU),
}


class BlindMLP(TimeMLP):
    def forward_members(self, x, t):
        return super().forward_members(x, torch.zeros_like(t))


class BlindConvNet(TimeConvNet):
    def forward(self, x, t):
        return super().forward(x, torch.zeros_like(t))


def rotated_mnist(data):
    """Five shuffled blocks of 1,000 digits. Block i is turned by 15i degrees."""
    table = pd.read_csv(Path(data) / "mnist_5k.csv.gz", header=None).to_numpy()
    table = table[np.random.RandomState(0).permutation(len(table))]
    blocks = table[:, :-1].reshape(5, -1, 28, 28) / 255
    turned = [
        rotate(block, 15 * i, (1, 2), reshape=False, order=1)
        for i, block in enumerate(blocks)
    ]
    X = pd.DataFrame(np.reshape(turned, (len(table), -1))).add_prefix("x")
    return X.assign(time=np.arange(5).repeat(len(table) // 5)), pd.Series(table[:, -1])


def load(data, name):
    """The training rows (X, y), and the test rows of each column."""
    split = SETS[name]
    X, y = rotated_mnist(data) if name == "Rot-MNIST" else tables.read(data, split.file)

    def between(start, end):
        rows = (X["time"] >= start) & (X["time"] < end)
        return X[rows], y[rows]

    starts = [split.cut, *split.ends.values()]
    tests = dict(zip(split.ends, map(between, starts, starts[1:]), strict=True))
    return between(split.start or X["time"].min(), split.cut), tests


def methods(name, seed, device):
    """Every method that applies to a set, unfitted."""
    classify, images = SETS[name].classify, name == "Rot-MNIST"
    loss = {} if classify else {"loss": "absolute_error"}
    timed = {"time_column": "time"}
    common = {**timed, **loss, "random_state": seed, "device": device}
    task = "Classifier" if classify else "Regressor"
    kind = GIClassifier if classify else GIRegressor
    gi = partial(kind, TimeConvNet if images else None, **common)
    # The time-blind network is GI's own, shown one constant time.
    blind = partial(
        kind,
        BlindConvNet if images else BlindMLP,
        objective="erm",
        drift="irregular",
        extrapolation=0.0,
        seasons=[],
        finetune_epochs=0,
        **common,
    )
    shape = {"image_shape": (28, 28) if images else None}
    found = {
        "Trees": tables.trees(classify),
        "ERM": baselines.TimeBlind(blind(), **timed),
        "LastDomain": baselines.LastDomain(blind(), **timed),
        "IncFinetune": blind(incremental=True),
        "CIDA": getattr(baselines, f"CIDA{task}")(**shape, **common),
        "AdaGraph": getattr(baselines, f"AdaGraph{task}")(**shape, **common),
        "Base-Time": gi(objective="erm"),
        "IncFinetune-Time": gi(objective="erm", incremental=True),
        "Grad-Reg": gi(objective="grad_reg"),
        "TimePerturb": gi(objective="time_perturb"),
        "GI": gi(),
    }
    found["Trees"][-1].set_params(random_state=seed)
    if classify:
        found["CDOT"] = baselines.CDOTClassifier(blind(), random_state=seed, **timed)
    if name == "Moons":  # The paper's own time-blind network and settings.
        mlp = MLPClassifier(
            (50, 50), learning_rate_init=5e-3, max_iter=30, random_state=seed
        )
        found["ERM, the paper's MLP"] = baselines.TimeBlind(mlp, **timed)
    for method, n in TRELU.items():
        if n <= HIDDEN_LAYERS.get(name, -1):
            found[method] = gi(**NO_FLOW, module__n_trelu=n)
    return found


def run(data, name, method, seed, device):
    """One fit on one thread, and a row for each test: its error in %, or its MAE."""
    train, tests = load(data, name)
    model = methods(name, seed, device)[method]
    clock = time.process_time if device == "cpu" else time.perf_counter
    rows = []
    with threadpool_limits(1):
        start = clock()
        model.fit(*train)
        seconds = clock() - start
        for column, (X, y) in tests.items():
            guess = model.predict(X)
            miss = 100 * (guess != y) if SETS[name].classify else abs(guess - y)
            rows.append((name, method, seed, column, miss.mean(), seconds))
    return pd.DataFrame(rows, columns=COLUMNS)


def report(results, rows):
    """A Markdown table of the methods in ``rows``."""
    cells = pd.DataFrame(index=rows, dtype=object)
    chosen = results[results["method"].isin(rows)]
    for (method, column), scores in chosen.groupby(["method", "column"])["score"]:
        digits = 1 if scores.mean() >= 10 else 2
        cell = f"{scores.mean():.{digits}f}"
        cell += f" ± {scores.std():.{digits}f}" * (len(scores) > 1)
        published = PUBLISHED.get(column, {}).get(method)
        cells.loc[method, column] = cell + f" ({published})" * pd.notna(published)
    order = [column for split in SETS.values() for column in split.ends]
    return cells.filter(order).dropna(how="all").fillna("").to_markdown()


def main():
    every_method = list(dict.fromkeys(sum(REPORTS.values(), [])))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument(
        "--methods", nargs="+", choices=every_method, default=every_method
    )
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--results", type=Path, default=Path("paper.csv"))
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    if not args.results.exists():
        pd.DataFrame(columns=COLUMNS).to_csv(args.results, index=False)
    done = set(pd.read_csv(args.results).set_index(COLUMNS[:3]).index)
    fits = [
        delayed(run)(args.data, name, method, seed, args.device)
        for seed in range(args.seeds)
        for name in args.sets
        for method in methods(name, seed, args.device)
        if method in args.methods and (name, method, seed) not in done
    ]
    for rows in Parallel(args.jobs, return_as="generator_unordered")(fits):
        rows.to_csv(args.results, mode="a", header=False, index=False)
        print(rows.round(2).to_string(header=False, index=False), flush=True)
    results = pd.read_csv(args.results)
    for title, rows in REPORTS.items():
        if results["method"].isin(rows).any():
            print(f"\n## {title}\n\n{report(results, rows)}")


if __name__ == "__main__":
    main()
