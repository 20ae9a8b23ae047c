"""One fit's settings and randomness, applied to any module and rows."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from .._training import Net, Rows, seeded
from .modules import build, check_module
from .routing import check_routed, unknown_name
from .scoring import ScoredNet
from .targets import Target

ADAMW = {"optimizer__betas": (0.9, 0.95), "optimizer__weight_decay": 0.1}


@dataclass
class Trainer:
    """Builds modules and skorch nets for an estimator."""

    estimator: Any
    target: Target
    rows: Rows
    generator: torch.Generator

    @property
    def batch_size(self) -> int:
        """If automatic: 32 for 300 rows, 256 for 20,000, and 1024 for a million."""
        size = self.estimator.batch_size
        if size != "auto":
            return int(size)
        n = len(self.rows)
        return min(2 ** round(math.log2(min(2 * n**0.5, 7.5 * n**0.35))), 1024)

    def steps(self, typical: int) -> float:
        """The length of training, given that for 25,000 rows. It grows as √rows."""
        n = len(self.rows)
        return typical * max((n / 25_000) ** 0.5, min(0.25 + n / 800, 1))

    def build(self, recipe: Any, **offered: Any) -> nn.Module:
        """A new module, given the widths and whatever else it asks of ``offered``."""
        routed = self.estimator._routed_to("module__")
        offered["n_features"] = self.rows.table.x.shape[1]
        offered["n_outputs"] = self.target.n_outputs
        with seeded(self.generator, "cpu"):
            module = build(recipe, routed, offered).to("cpu", torch.float32)
            check_module(module, self.rows.take(slice(5)), self.target)
        return module

    def net(self, module: nn.Module, lr: float, *, trial: bool = False) -> Net:
        """A net that trains ``module`` in place. A trial runs no callbacks."""
        estimator = self.estimator
        settings = estimator._routed_to("optimizer__")
        optimizer = estimator.optimizer or torch.optim.AdamW
        check_routed(settings, optimizer)
        if estimator.optimizer is None:
            fused = {"optimizer__fused": "optimizer__foreach" not in settings}
            settings = ADAMW | fused | settings
        if not trial:
            settings |= estimator._routed_to("callbacks__")
            settings["callbacks"] = estimator.callbacks
        net = ScoredNet(
            module,
            target=self.target,
            criterion=lambda: self.target.loss,
            optimizer=optimizer,
            lr=lr if estimator.lr == "auto" else estimator.lr,
            batch_size=self.batch_size,
            device=estimator.device,
            verbose=estimator.verbose,
            generator=self.generator,
            trial=trial,
            **copy.deepcopy(settings),
        ).initialize()
        names = [f"callbacks__{name}" for name, _ in net.callbacks_]
        for name in [name for name in settings if name.startswith("callbacks__")]:
            owner = "__".join(name.split("__")[:2])
            if owner not in names and settings[name] is not None:
                raise unknown_name(owner, type(estimator).__name__, names)
        return net
