"""How one candidate model is built and trained."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._network import Trainer, is_auto
from .._training import Batch, Net, Rows, plain_loss
from ..nn import gi_loss, grad_reg_loss, time_perturb_loss
from ..nn._hints import Hints, hints_of
from .plan import Plan

FINETUNE_RATE = 0.2  # Of the pre-training rate.
FINETUNE_SHARE = 0.1  # Of the automatic number of steps.
TRIAL_FINETUNE = 0.35  # Of that, in a trial.
SMOOTH_TRIAL_BATCH = 128  # Finding a flow takes many steps, but few rows.
FEWEST_TO_VALIDATE = 200  # Rows to train on.
MOST_VALIDATION = 8192  # Rows held out.
MOST_SAMPLE = 8192  # Rows that a module places its bins and ramps by.


@dataclass
class Stages:
    """Pre-training and fine-tuning, as the estimator's parameters ask."""

    estimator: Any
    trainer: Trainer

    @property
    def hints(self) -> Hints:
        return hints_of(self.estimator._recipe)

    @property
    def drifts(self) -> list[str]:
        """The forms that the module can be built in."""
        is_built = isinstance(self.estimator._recipe, nn.Module)
        return ["irregular"] if is_built else list(self.hints.drifts or ["irregular"])

    def build(self, drift: str) -> nn.Module:
        sample = self.trainer.rows.thinned(MOST_SAMPLE).take()
        return self.trainer.build(
            self.estimator._recipe,
            n_numeric=self.estimator.encoder_.n_numeric_,
            sample=sample.x,
            times=sample.t,
            **self.hints.drifts.get(drift, {}),
        )

    def net(self, module: nn.Module, *, trial: bool = False) -> Net:
        return self.trainer.net(module, self.hints.lr, trial=trial)

    def pretrain(self, net: Net, rows: Rows, plan: Plan) -> None:
        """Minimise ℓ alone."""
        share = plan.regime.trial_share if net.trial else plan.regime.final_share
        stage = "trial" if net.trial else "pretrain"
        if net.trial and plan.drift == "smooth" and is_auto(self.estimator.batch_size):
            net.batch_size = min(net.batch_size, SMOOTH_TRIAL_BATCH)
        train, valid = self.split(rows, plan)
        train, epochs = self._budget(net, train, self.estimator.max_epochs, share, plan)
        if not self.estimator.incremental:
            net.run(stage, train, epochs, valid=valid)
            return
        periods = torch.from_numpy(self.estimator.time_axis_.periods(rows.t.numpy()))
        for period in periods.unique():
            rate = FINETUNE_RATE if period else 1
            net.run(stage, rows.where(periods == period), epochs, rate=rate)

    def finetune(self, net: Net, rows: Rows, plan: Plan) -> None:
        """Minimise the objective on the newest rows, the validation rows included."""
        if not self.estimator._finetunes:
            return
        age = rows.t[-1] - rows.t
        # After a gap, the newest half of the span may hold very few rows.
        automatic = max(plan.regime.window, age[len(age) * 3 // 4])
        window = self.estimator._setting("finetune_window", automatic)
        recent = rows.where(age <= window + 1e-6)
        share = FINETUNE_SHARE * (TRIAL_FINETUNE if net.trial else 1)
        epochs = self.estimator.finetune_epochs
        recent, epochs = self._budget(net, recent, epochs, share, plan)
        objective = partial(self._objective, plan)
        net.run("finetune", recent, epochs, objective=objective, rate=FINETUNE_RATE)

    def split(self, rows: Rows, plan: Plan) -> tuple[Rows, Rows | None]:
        """Validate on short blocks all along the span: neighbours are too alike."""
        asked = self.estimator.early_stopping and not self.estimator.incremental
        if not (asked and plan.regime.stops_early and len(rows) >= FEWEST_TO_VALIDATE):
            return rows, None
        # Thirteen blocks, at the same rows in a trial and in the final training.
        n = len(self.trainer.rows)
        position = (torch.arange(len(rows), dtype=torch.float64) * 13 / n + 0.6) % 1
        held = position < min(1 / 8, MOST_VALIDATION / n)
        if not held.any():  # A trial's past may end before the first block.
            return rows, None
        held = _with_ties_together(held, rows.t)
        return rows.where(~held), rows.where(held)

    def _budget(
        self, net: Net, rows: Rows, epochs: Any, share: float, plan: Plan
    ) -> tuple[Rows, int]:
        """The rows and epochs of a stage. Less than one pass takes a sample."""
        if not is_auto(epochs):
            share = plan.regime.trial_share if net.trial else 1
            return rows, math.ceil(share * epochs)
        steps = share * self.trainer.steps(self.hints.steps)
        steps = min(steps, self.hints.steps) if net.trial else steps
        rows = rows.thinned(math.ceil(steps) * net.batch_size)
        return rows, net.epochs(rows, steps)

    def _objective(
        self, plan: Plan, module: nn.Module, criterion: Any, batch: Batch
    ) -> Tensor:
        estimator = self.estimator
        if estimator.objective == "erm" or plan.gi_weight == 0:
            return plain_loss(module, criterion, batch)
        x, t, y, weight = batch
        terms = module, partial(criterion, weight=weight), x, t, y
        if estimator.objective == "grad_reg":
            return grad_reg_loss(*terms, weight=plan.gi_weight)
        search = {
            "max_delta": plan.max_delta,
            "delta_steps": estimator.delta_steps,
            "delta_lr": estimator.delta_lr,
            "shared_delta": estimator.shared_delta,
            "generator": self.trainer.generator,
        }
        if estimator.objective == "time_perturb":
            return time_perturb_loss(*terms, **search)
        return gi_loss(*terms, weight=plan.gi_weight, **search)


def _with_ties_together(held: Tensor, t: Tensor) -> Tensor:
    """Rows of one time follow their middle row, unless that holds too few or many."""
    _, tie, size = t.unique_consecutive(return_inverse=True, return_counts=True)
    by_time = held[size.cumsum(0) - size // 2 - 1]
    by_time[-1] = False  # The newest time is always trained on.
    together = by_time[tie]
    return together if 0.3 < together.sum() / held.sum() < 1.7 else held
