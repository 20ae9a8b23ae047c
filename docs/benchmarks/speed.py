"""The cost of the GI loss, beside the paper's algorithm written plainly on skorch.

python docs/benchmarks/speed.py DATA
"""

import argparse
import time
from functools import partial

import numpy as np
import tables
import torch
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNet
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from skdrift import GIClassifier
from skdrift.nn import TimeMLP, gi_loss

# The GI paper's network and settings for Elec2.
NETWORK = {"hidden": (128,), "members": 1, "n_trelu": 1, "n_time": 8, "embed": False}
LR, BATCH, EPOCHS, FINETUNE_EPOCHS = 5e-3, 1024, 30, 20
SEARCH = {"max_delta": 0.2, "delta_steps": 10, "delta_lr": 0.005}


def nested_gi_loss(module, x, t, y, max_delta, delta_steps, delta_lr):
    """The paper's loss, by nested autograd."""

    def interpolated(delta):
        shifted = t - delta
        value = module(x, shifted)
        (slope,) = torch.autograd.grad(value.sum(), shifted, create_graph=True)
        return cross_entropy(value + delta * slope, y)

    delta = (max_delta * (2 * torch.rand_like(t) - 1)).requires_grad_()
    for _ in range(delta_steps):
        (ascent,) = torch.autograd.grad(len(t) * interpolated(delta), delta)
        delta = (delta + delta_lr * ascent).detach().requires_grad_()
    worst = delta.clamp(-max_delta, max_delta)
    return cross_entropy(module(x, t), y) + interpolated(worst)


class StockGI(NeuralNet):
    def train_step_single(self, batch, **fit_params):
        inputs, y = batch
        loss = nested_gi_loss(self.module_, **inputs, y=y, **SEARCH)
        loss.backward()
        return {"loss": loss, "y_pred": None}


def stock_error(X, y, X_test, y_test):
    """Pre-train on everything and fine-tune on the last four weeks, with the loader."""
    scaler, start = StandardScaler().fit(X.drop(columns="time")), X["time"].min()

    def inputs(rows):
        t = (rows[["time"]] - start) / (X["time"].max() - start)
        x = scaler.transform(rows.drop(columns="time"))
        return {"x": x.astype("f"), "t": np.array(t, "f")}

    torch.manual_seed(0)
    module, target = TimeMLP(X.shape[1] - 1, **NETWORK), np.array(y, "f")[:, None]
    recent = (X["time"] > X["time"].max() - np.timedelta64(28, "D")).to_numpy()
    settings = {"criterion": nn.BCEWithLogitsLoss, "optimizer": torch.optim.Adam}
    settings |= {"batch_size": BATCH, "train_split": None, "verbose": 0}
    settings |= {"iterator_train__shuffle": True}
    NeuralNet(module, lr=LR, max_epochs=EPOCHS, **settings).fit(inputs(X), target)
    net = StockGI(module, lr=LR / 10, max_epochs=FINETUNE_EPOCHS, **settings)
    net.fit(inputs(X[recent]), target[recent])
    return np.mean((net.forward(inputs(X_test)).numpy()[:, 0] > 0) != y_test)


def skdrift_error(X, y, X_test, y_test, **params):
    network = {f"module__{name}": value for name, value in NETWORK.items()}
    model = GIClassifier(
        time_column="time", lr=LR, batch_size=BATCH, max_epochs=EPOCHS,
        finetune_epochs=FINETUNE_EPOCHS, finetune_window="28D", gi_weight=1.0,
        drift="irregular", extrapolation=1.0, seasons=[], early_stopping=False,
        random_state=0, module__ramps=False, **network, **params,
    )  # fmt: skip
    return 1 - model.fit(X, y).score(X_test, y_test)


def step_milliseconds(module, loss):
    optimizer = torch.optim.AdamW(module.parameters(), fused=True)
    seconds = []
    for _ in range(60):
        start = time.process_time()
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        seconds.append(time.process_time() - start)
    return 1000 * np.median(seconds)


def compare_steps():
    x, t, y = torch.randn(256, 12), torch.rand(256, 1), torch.rand(256, 1).round()

    def criterion(output, y):
        return cross_entropy(output, y.expand_as(output))

    forms = TimeMLP.hints.drifts | {"paper": {"hidden": (128, 128), "members": 1}}
    for name, form in forms.items():
        module = TimeMLP(12, sample=None if name == "paper" else x, **form)
        ours = step_milliseconds(module, partial(gi_loss, module, criterion, x, t, y))
        nested = partial(nested_gi_loss, module, x, t, y, 0.2, 5, 0.05)
        theirs = step_milliseconds(module, nested)
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {theirs / ours:.1f}x |")


def compare_fits(data):
    X, y = tables.read(data, "elec2")
    train = X["time"] < "1998-06-21"
    test = X["time"].between("1998-06-21", "1998-07-05", "left")
    split = X[train], y[train], X[test], y[test]
    fits = {
        "stock skorch": stock_error,
        "skdrift, ten ascent steps": partial(skdrift_error, **SEARCH),
        "skdrift, random δ": partial(skdrift_error, max_delta=SEARCH["max_delta"]),
    }
    for name, fit in fits.items():
        start = time.process_time()
        error = fit(*split)
        print(f"| {name} | {time.process_time() - start:.2f} | {100 * error:.1f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    compare_steps()
    compare_fits(parser.parse_args().data)
