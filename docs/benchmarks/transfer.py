"""Few-shot transfer: sinusoids and GEFCom2012, beside Gaussian processes and tuning.

python docs/benchmarks/transfer.py DATA [--draws 10]
"""

import argparse
import copy
import time
import warnings
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from torch import nn

from skdrift import LinearizedRegressor

FIGURES = Path(__file__).parent / "figures"
SIZES = range(10, 31, 2)
OURS, PEER = "LinearizedRegressor", "RBF GP"
SCENARIOS = [(5, 2004), (1, 2006), (5, 2006)]
OTHER_ZONES = sorted(set(range(1, 21)) - {1, 5, 3, 7})  # 3 and 7 are copies of 2


def train(net, parameters, X, y, steps, lr):
    X, y = torch.tensor(X).float(), torch.tensor(y).float()
    optimizer = torch.optim.Adam(parameters, lr, fused=True)
    for _ in range(steps):
        optimizer.zero_grad()
        nn.functional.mse_loss(net(X)[:, 0], y).backward()
        optimizer.step()
    return net


def outputs(net, X):
    return net(torch.tensor(X).float()).detach().numpy()[:, 0]


class Source:
    """What each method takes from the source task, and how it predicts a new one."""

    def __init__(self, X, y, width, lr, seed, standardise=False):
        torch.manual_seed(seed)
        first, second = nn.Linear(X.shape[1], width), nn.Linear(width, width)
        layers = first, nn.Tanh(), second, nn.Tanh(), nn.Linear(width, 1)
        self.untrained, self.standardise = nn.Sequential(*layers), standardise
        self.net = copy.deepcopy(self.untrained)
        train(self.net, self.net.parameters(), X, y, 1000, lr)
        kernel = ConstantKernel() * RBF() + WhiteKernel(0.01, (1e-8, 10))
        gp = GaussianProcessRegressor(kernel, n_restarts_optimizer=2, random_state=0)
        self.kernel = gp.fit(X, y).kernel_
        self.noise = max(self.kernel.k2.noise_level, 1e-4)

    def methods(self):
        """By name, functions from (X, y, X_test) to a mean and a deviation."""
        peers = {
            PEER: self.rbf,
            "trained kernel": partial(self.plain, self.net),
            "untrained kernel": partial(self.plain, self.untrained),
            "tune last layer": partial(self.tune, slice(-1, None), 1e-2),
            "tune all layers": partial(self.tune, slice(None), 1e-3),
        }
        if self.standardise:
            peers = {name: partial(standardised, f) for name, f in peers.items()}
            peers["RBF GP, source units"] = self.rbf
        return {OURS: self.ours, "no adaptation": self.frozen, **peers}

    def ours(self, X, y, X_test):
        return LinearizedRegressor(self.net).fit(X, y).predict(X_test, return_std=True)

    def rbf(self, X, y, X_test):
        gp = GaussianProcessRegressor(self.kernel, optimizer=None)
        return gp.fit(X, y).predict(X_test, return_std=True)

    def plain(self, net, X, y, X_test):
        gp = LinearizedRegressor(net, prior="plain", noise=self.noise)
        return gp.fit(X, y).predict(X_test, return_std=True)

    def tune(self, layers, lr, X, y, X_test):
        net = copy.deepcopy(self.net)
        train(net, net[layers].parameters(), X, y, 100, lr)
        return outputs(net, X_test), np.nan

    def frozen(self, X, y, X_test):
        return outputs(self.net, X_test), np.nan


def standardised(method, X, y, X_test):
    mean, std = method(X, (y - y.mean()) / y.std(), X_test)
    return y.mean() + y.std() * mean, y.std() * std


def sinusoid(random, n, low, high, amplitude=1, frequency=1, phase=0, noise=0):
    """Rows to adapt on, and a noise-free grid within their range."""
    x = random.uniform(low, high, n)
    grid = np.linspace(x.min(), x.max(), 200)
    y, truth = (amplitude * np.sin(frequency * each + phase) for each in (x, grid))
    return x[:, None], random.normal(y, noise * amplitude), grid[:, None], truth


def random_sinusoids(seed):
    """Yields a case's name, its source, and its (X, y, X_test, y_test)."""
    random = np.random.default_rng([1, seed])
    shapes = random.uniform([0.1, 0.5, 0], [5, 2, 2 * np.pi], (6, 3))
    first, *others = (sinusoid(random, 10, -5, 5, *shape, 0.01) for shape in shapes)
    source = Source(*first[:2], 40, 1e-2, seed)
    for task in others:
        yield "random", source, task


def shifted_sinusoids(seed, sizes=SIZES):
    random = np.random.default_rng([2, seed])
    x = np.linspace(0, 10, 10)
    source = Source(x[:, None], np.sin(x), 40, 1e-2, seed)
    for quarters, name in enumerate(["π/4", "π/2", "3π/4", "π"], 1):
        for n in sizes:
            task = sinusoid(random, n, 0, 10, phase=-quarters * np.pi / 4)
            yield f"shift {name}", source, task


def gefcom(table, targets, seed, sizes=SIZES, origin=(1, 2004), hour=10):
    table = table[table["time"].dt.hour == hour]

    def read(zone, year):
        columns = [*(f"temperature_{i}" for i in range(1, 12)), f"load_{zone}"]
        return (
            table.loc[table["time"].dt.year == year, columns].dropna().to_numpy(float)
        )

    first, random = read(*origin), np.random.default_rng([3, seed])
    centre, scale = first.mean(axis=0), first.std(axis=0)
    first = (first - centre) / scale
    source = Source(first[:, :-1], first[:, -1], 50, 1e-3, seed, standardise=True)
    for zone, year in targets:
        days = (random.permutation(read(zone, year)) - centre) / scale
        test, rest = days[:200], days[200:]
        for n in sizes:
            task = rest[:n, :-1], rest[:n, -1], test[:, :-1], test[:, -1]
            yield f"zone {zone}, {year}", source, task


def measure(experiment, draws, only=None):
    """One row for each draw, task and method."""
    rows = []
    for seed in range(draws):
        for case, source, (X, y, X_test, truth) in experiment(seed):
            for name, method in source.methods().items():
                if only and name not in only:
                    continue
                start = time.process_time()
                mean, std = method(X, y, X_test)
                seconds, miss = time.process_time() - start, abs(mean - truth)
                covered = np.mean(np.heaviside(1.645 * std - miss, 1))
                mse = np.mean(miss**2)
                scores = mse, mse / truth.var(), covered, 1000 * seconds
                rows.append((case, len(y), name, *scores))
    columns = ["case", "rows", "method", "MSE", "MSE / variance", "covered", "ms"]
    return pd.DataFrame(rows, columns=columns)


def report(results, score, how="mean", by="case"):
    table = results.pivot_table(score, "method", by, how, sort=False, margins=True)
    table = table.drop(index="All")
    print(f"\n{how} of {score}\n{table.to_string(float_format='{:.4g}'.format)}")
    return table


def save(figure, name):
    figure.savefig(FIGURES / f"transfer_{name}.png", dpi=80)


def plot_errors(results, score, name, **axis):
    cases = results.groupby("case", sort=False)
    figure, axes = plt.subplots(
        1, len(cases), figsize=(10, 3.8), sharey=True, layout="constrained"
    )
    for ax, (case, rows) in zip(axes, cases, strict=True):
        for method, curve in rows.groupby("method", sort=False):
            width = 2.5 if method == OURS else 1.2
            ax.plot(curve.groupby("rows")[score].mean(), label=method, lw=width)
        ax.set(title=case, xlabel="new rows", xticks=SIZES[::5], **axis)
    axes[0].set_ylabel(score)
    legend = axes[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=4, frameon=False)
    save(figure, name)


def plot_bands():
    """The first two random sinusoids, with 90% bands."""
    names = "trained kernel", "untrained kernel", PEER, OURS
    figure, axes = plt.subplots(
        2, 4, figsize=(10, 4.4), sharex=True, sharey="row", layout="constrained"
    )
    for row, (_, source, task) in zip(axes, random_sinusoids(0), strict=False):
        X, y, grid, truth = task
        for ax, name in zip(row, names, strict=True):
            mean, std = source.methods()[name](X, y, grid)
            ax.fill_between(
                grid[:, 0], mean - 1.645 * std, mean + 1.645 * std, alpha=0.25
            )
            ax.plot(grid, mean, "C0", grid, truth, "k:", X, y, "k.")
            ax.set_title(f"{name}, MSE {np.mean((mean - truth) ** 2):.2g}", size=9)
    save(figure, "bands")


def main(data, draws):
    FIGURES.mkdir(exist_ok=True)
    plot_bands()
    shifted = measure(shifted_sinusoids, draws)
    plot_errors(shifted, "MSE", "shifted", yscale="log")
    sinusoids = pd.concat([measure(random_sinusoids, draws), shifted])
    report(sinusoids, "MSE")
    report(sinusoids, "MSE", "median")
    report(shifted, "MSE", by="rows")

    table = pd.read_parquet(Path(data) / "gefcom2012_zones.parquet")
    load = measure(partial(gefcom, table, SCENARIOS), 2 * draws)
    plot_errors(load, "MSE / variance", "gefcom", ylim=(0.15, 0.7))
    for score in "MSE / variance", "covered", "ms":
        report(load, score)
    report(load, "MSE / variance", by="rows")
    report(load, "covered", by="rows")

    targets = [(zone, year) for zone in OTHER_ZONES for year in (2004, 2006)]
    experiment = partial(gefcom, table, targets, sizes=(10, 20, 30))
    others = measure(experiment, draws, only=(OURS, PEER))
    others["case"] = others["case"].str.split(",").str[0]
    errors = report(others, "MSE / variance")
    print((errors.loc[OURS] / errors.loc[PEER]).round(2).to_string())
    report(others, "covered", by="rows")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--draws", type=int, default=10)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore", ConvergenceWarning)
    main(**vars(parser.parse_args()))
