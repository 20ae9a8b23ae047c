"""The Jacobian kernel's speed beside vmap(grad), and time and memory at scale.

python docs/benchmarks/kernel.py [--parts gram memory]
"""

import argparse
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from skdrift import JacobianKernel, LinearizedClassifier, LinearizedRegressor
from skdrift._transfer.network import snapshot


def mlp(*widths):
    net = nn.Sequential()
    for shape in pairwise([*widths, 1]):
        net.extend([nn.Linear(*shape), nn.Tanh()])
    return net[:-1], widths[:1]


def cnn():
    first = nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(8, 16, 3), nn.ReLU(), nn.MaxPool2d(2)
    head = nn.Flatten(), nn.Linear(400, 32), nn.ReLU(), nn.Linear(32, 1)
    return nn.Sequential(*first, *second, *head), (1, 28, 28)


def problem(make, *widths, rows):
    torch.manual_seed(0)
    net, shape = make(*widths)
    size = sum(weight.numel() for weight in net.parameters())
    X = np.random.default_rng(0).normal(size=(rows, *shape))
    return net, X, f"{make.__name__}, {size:,} weights, {rows:,} rows"


def by_vmap(net, X, dtype):
    """The usual recipe: each row's gradient, then a contraction."""
    net = snapshot(net).to(dtype).requires_grad_(False)

    def output(weights, x):
        return torch.func.functional_call(net, weights, x[None]).sum()

    gradients = torch.vmap(torch.func.grad(output), (None, 0))
    parts = gradients(dict(net.named_parameters()), torch.tensor(X, dtype=dtype))
    return sum(part.flatten(1) @ part.flatten(1).T for part in parts.values()).numpy()


def timed(function, *args, repeats=1):
    """The least CPU seconds, and the result."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*args)
        seconds.append(time.process_time() - start)
    return min(seconds), result


def gram():
    for net, X, name in (
        problem(mlp, 11, 50, 50, rows=30),
        problem(mlp, 11, 50, 50, rows=2000),
        problem(mlp, 32, 256, 256, 256, rows=1000),
        problem(cnn, rows=500),
    ):
        ours, K = timed(lambda net, X: JacobianKernel(net)(X), net, X, repeats=5)
        double, expected = timed(by_vmap, net, X, torch.float64, repeats=3)
        single, _ = timed(by_vmap, net, X, torch.float32, repeats=3)
        print(
            f"{name}: {ours:.3g} s; vmap {double:.3g} s ({double / ours:.1f}x), in "
            f"float32 {single:.3g} s ({single / ours:.1f}x); relative difference "
            f"{abs(K - expected).max() / K.max():.0e}",
            flush=True,
        )


def at_scale(task, widths, rows):
    """Fit, then predict 1,000 rows with their uncertainty."""
    torch.set_num_threads(1)
    net, X, name = problem(mlp, *widths, rows=rows)
    y = np.random.default_rng(1).normal(np.sin(X[:, 0]) + X[:, 1], 0.3)
    if task == "kernel":
        kernel = JacobianKernel(net)
        times = timed(kernel, X), timed(kernel, X[:1000], X)
    elif task == "classifier":
        model = LinearizedClassifier(net)
        times = timed(model.fit, X, y > 0), timed(model.predict_proba, X[:1000])
    else:
        model = LinearizedRegressor(net)
        times = timed(model.fit, X, y), timed(model.predict, X[:1000], True)
        task = f"regressor ({model.solver_})"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # on Linux
    return f"{task}, {name}: {times[0][0]:.2g} s, {times[1][0]:.2g} s, {peak:.2f} GB"


def memory():
    million, small = (20, 1000, 1000), (11, 50, 50)
    # Each case gets a new process, forked from a small one, for a peak of its own.
    context = multiprocessing.get_context("forkserver")
    for case in (
        ("kernel", million, 2000),
        ("regressor", million, 2000),
        ("classifier", million, 2000),
        ("regressor", small, 100_000),
        ("regressor", (11, 100, 100), 10_000),
    ):
        with ProcessPoolExecutor(1, context) as pool:
            print(pool.submit(at_scale, *case).result(), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=["gram", "memory"])
    torch.set_num_threads(1)
    for part in parser.parse_args().parts:
        {"gram": gram, "memory": memory}[part]()
