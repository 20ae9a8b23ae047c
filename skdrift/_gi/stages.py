"""The two stages of gradient interpolation (Nasery et al., 2021), for one module."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._checks import is_auto
from .._table import TimeAxis
from .._training import Batch, Net, Rows, Trainer, plain_loss
from ..nn import gi_loss, grad_reg_loss, time_perturb_loss
from ..nn._protocol import hints_of
from .settings import Hyperparameters, Settings, unless_auto

FINETUNE_RATE = 0.2  # Of the pre-training rate.
FINETUNE_SHARE = 0.1  # Of the automatic number of steps.
SEARCH_FINETUNE = 0.35  # Of that, in the search.
SMOOTH_SEARCH_BATCH = 128  # Finding a flow takes many steps, but few rows.


@dataclass(frozen=True)
class Stages:
    """Pre-trains and fine-tunes: briefly and without callbacks, if ``searching``."""

    settings: Settings
    trainer: Trainer
    axis: TimeAxis
    n_numeric: int
    searching: bool = False

    def build(self, rows: Rows, drift: str) -> nn.Module:
        factory = self.settings.factory
        form = hints_of(factory).drifts.get(drift, {})
        return self.trainer.build(factory, rows, n_numeric=self.n_numeric, **form)

    def net(self, module: nn.Module) -> Net:
        return self.trainer.net(module, callbacks=not self.searching)

    def pretrain(self, net: Net, rows: Rows, chosen: Hyperparameters) -> None:
        """Minimise ℓ alone."""
        training, schedule = self.trainer.settings, chosen.schedule
        stage, share = "pretrain", schedule.final_share
        if self.searching:
            stage, share = "search", schedule.search_share
            if chosen.drift == "smooth" and is_auto(training.batch_size):
                net.batch_size = min(net.batch_size, SMOOTH_SEARCH_BATCH)
        train, valid = self.split(rows, chosen)
        train, epochs = self._budget(net, train, training.max_epochs, share, chosen)
        if not self.settings.incremental:
            net.run(stage, train, epochs, valid=valid)
            return
        periods = torch.from_numpy(self.axis.periods(rows.t.cpu().numpy()))
        for period in periods.unique():
            rate = FINETUNE_RATE if period else 1
            net.run(stage, rows.where(periods == period), epochs, rate=rate)

    def finetune(self, net: Net, rows: Rows, chosen: Hyperparameters) -> None:
        """Minimise the objective on the newest rows, the validation rows included."""
        if not self.settings.finetunes:
            return
        age = rows.t[-1] - rows.t
        # After a gap, the newest half of the span may hold very few rows.
        automatic = max(chosen.schedule.window, age[len(age) * 3 // 4])
        window = unless_auto(self.settings.finetune_window, automatic)
        recent = rows.where(age <= window + 1e-6)
        share = FINETUNE_SHARE * (SEARCH_FINETUNE if self.searching else 1)
        epochs = self.settings.finetune_epochs
        recent, epochs = self._budget(net, recent, epochs, share, chosen)
        objective = partial(self._objective, chosen)
        net.run("finetune", recent, epochs, objective=objective, rate=FINETUNE_RATE)

    def split(self, rows: Rows, chosen: Hyperparameters) -> tuple[Rows, Rows | None]:
        """The rows to pre-train on, and any to stop early on."""
        asked = self.settings.early_stopping and not self.settings.incremental
        return rows.split() if asked and chosen.schedule.stops_early else (rows, None)

    def _budget(
        self, net: Net, rows: Rows, epochs: Any, share: float, chosen: Hyperparameters
    ) -> tuple[Rows, int]:
        """The rows and epochs of a stage. Less than one pass takes a sample."""
        if not is_auto(epochs):
            share = chosen.schedule.search_share if self.searching else 1
            return rows, math.ceil(share * epochs)
        steps = share * self.trainer.steps(net.module_)
        if self.searching:
            steps = min(steps, hints_of(net.module_).steps)
        rows = rows.subsample(math.ceil(steps) * net.batch_size)
        return rows, net.epochs(rows, steps)

    def _objective(
        self, chosen: Hyperparameters, module: nn.Module, criterion: Any, batch: Batch
    ) -> Tensor:
        settings = self.settings
        if settings.objective == "erm" or chosen.gi_weight == 0:
            return plain_loss(module, criterion, batch)
        terms = module, lambda out, _: criterion(out, batch), batch.x, batch.t, batch.y
        if settings.objective == "grad_reg":
            return grad_reg_loss(*terms, weight=chosen.gi_weight)
        delta: dict[str, Any] = {
            "max_delta": chosen.max_delta,
            "delta_steps": settings.delta_steps,
            "delta_lr": settings.delta_lr,
            "shared_delta": settings.shared_delta,
            "generator": self.trainer.generator,
        }
        if settings.objective == "time_perturb":
            return time_perturb_loss(*terms, **delta)
        return gi_loss(*terms, weight=chosen.gi_weight, **delta)
