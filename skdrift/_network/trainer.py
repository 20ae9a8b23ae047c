"""One fit's settings and randomness, applied to any module and rows."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from .._training import Net, Rows, seeded
from .modules import build, check_shapes
from .targets import Target

ADAMW = {"optimizer__betas": (0.9, 0.95), "optimizer__weight_decay": 0.1}
ADAMW |= {"optimizer__fused": True}


@dataclass
class Trainer:
    """Builds modules and skorch nets for an estimator."""

    estimator: Any
    target: Target
    rows: Rows
    generator: torch.Generator

    @property
    def batch_size(self) -> int:
        """If automatic: 32 for 300 rows, 256 for 20,000, and 1024 for 300,000."""
        size = self.estimator.batch_size
        if size != "auto":
            return int(size)
        return min(2 ** round(math.log2(2 * math.sqrt(len(self.rows)))), 1024)

    def epochs(self, rows: Rows, steps: float) -> int:
        """How many passes over the rows take about so many steps."""
        return max(1, round(steps / math.ceil(len(rows) / self.batch_size)))

    def build(self, recipe: Any, **offered: Any) -> nn.Module:
        """A new module, given the widths and whatever else it asks of ``offered``."""
        routed = self.estimator._routed_to("module__")
        given = {name.removeprefix("module__"): v for name, v in routed.items()}
        offered["n_features"] = self.rows.table.x.shape[1]
        offered["n_outputs"] = self.target.n_outputs
        with seeded(self.generator, "cpu"):
            module = build(recipe, given, offered).to("cpu", torch.float32)
            check_shapes(module, self.rows.take(slice(5)), self.target)
        return module

    def net(self, module: nn.Module, lr: float, *, trial: bool = False) -> Net:
        """A net that trains ``module`` in place. A trial runs no callbacks."""
        estimator = self.estimator
        settings = estimator._routed_to("optimizer__")
        if estimator.optimizer is None:
            settings = ADAMW | settings
        if not trial:
            settings |= estimator._routed_to("callbacks__")
            settings["callbacks"] = estimator.callbacks
        return Net(
            module,
            criterion=lambda: self.target.loss,
            optimizer=estimator.optimizer or torch.optim.AdamW,
            lr=lr if estimator.lr == "auto" else estimator.lr,
            batch_size=self.batch_size,
            device=estimator.device,
            verbose=estimator.verbose,
            generator=self.generator,
            trial=trial,
            **copy.deepcopy(settings),
        ).initialize()
