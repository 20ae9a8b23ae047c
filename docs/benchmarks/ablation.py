"""What each part of the default model adds: take one away, or put one in.

python docs/benchmarks/ablation.py DATA [--changes default "no GI term" ...]
"""

import argparse
from functools import partial

import numpy as np
import smooth
import tables

PAPER = {  # Time2Vec at the first layer and a TReLU, in place of the ramps and flow.
    "module__ramps": False,
    "module__flow": False,
    "module__n_time": 8,
    "module__n_trelu": 1,
}
CHANGES = {
    "default": {},
    "no GI term": {"objective": "erm"},
    "always hold time": {"drift": "irregular", "extrapolation": 0.0},
    "always extrapolate": {"drift": "smooth", "extrapolation": 1.0},
    "no flow": {"module__flow": False},
    "no history": {"history": False},
    "no seasons": {"seasons": []},
    "no embedding": {"module__embed": False},
    "one member": {"module__members": 1},
    "no early stopping": {"early_stopping": False},
    "five ascent steps": {"delta_steps": 5},
    "the paper's layers": PAPER,
    "the paper's layers, no GI term": PAPER | {"objective": "erm"},
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--changes", nargs="+", choices=CHANGES, default=list(CHANGES))
    args = parser.parse_args()
    families = smooth.SMOOTH.values()
    reference = [smooth.error(smooth.trees, family, 2) for family in families]
    folds = [(c, folds[-1]) for _, c, folds in tables.suite(args.data, 11)]

    def errors_of(make):
        return np.array([tables.rmse(make(c).fit(*f[:2]), *f[2:]) for c, f in folds])

    trees = errors_of(tables.trees)
    for name in args.changes:
        make = partial(tables.skdrift, **CHANGES[name])
        real = tables.geometric_mean(errors_of(make) / trees)
        errors = [smooth.error(make, family, 2) for family in families]
        ratios = [f"{a / b:.2f}" for a, b in zip(errors, reference, strict=True)]
        print("|", " | ".join([name, f"{real:.3f}", *ratios]), "|", flush=True)
