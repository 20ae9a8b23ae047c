"""What each part of the default model adds: take one away, or put one in.

python docs/benchmarks/ablation.py DATA [--changes default "no GI term" ...]
    [--all-folds]
"""

import argparse
from functools import partial

import smooth
import suite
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
    parser.add_argument("--all-folds", action="store_true")
    args = parser.parse_args()
    families = smooth.SMOOTH.values()
    reference = [smooth.error(smooth.trees, family, 2) for family in families]
    for name in args.changes:
        make = partial(tables.skdrift, **CHANGES[name])
        models = {"trees": tables.trees, name: make}
        results = suite.run(args.data, models, last_fold=not args.all_folds)
        real = suite.summarise(results).loc["suite ratio", name]
        errors = [smooth.error(make, family, 2) for family in families]
        ratios = [f"{a / b:.2f}" for a, b in zip(errors, reference, strict=True)]
        print("|", " | ".join([name, f"{real:.3f}", *ratios]), "|", flush=True)
