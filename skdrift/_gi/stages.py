"""How one candidate model is built, trained and carried into the future."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from .._network import Trainer, is_auto
from .._training import Batch, Net, Rows, plain_loss
from ..nn import gi_loss, grad_reg_loss, time_perturb_loss
from ..nn._hints import Hints, hints_of

REACH = 0.5  # Time stops this far past the data, in training spans.
FINETUNE_RATE = 0.2  # Of the pre-training rate.
FINETUNE_SHARE = 0.08  # Of its steps.
TRIAL_SHARE = {"irregular": 0.35, "smooth": 0.7}
FINAL_SHARE = {"irregular": 0.75, "smooth": 1.0}
SMOOTH_TRIAL, SMOOTH_BATCH = 600, 128
WINDOWS = {"irregular": 0.5, "smooth": 1.0}
FEWEST_TO_VALIDATE, MOST_VALIDATION = 200, 8192


@dataclass(frozen=True)
class Plan:
    """The choices that the estimator makes from the data."""

    drift: str
    extrapolation: float
    gi_weight: float
    max_delta: float


def damp(t: Tensor, end: float, extrapolation: float) -> Tensor:
    """Outside [0, end], let time run at a share of its speed, and not for ever."""
    inside = t.clamp(0, end)
    return inside + extrapolation * (t - inside).clamp(-REACH, REACH)


@dataclass
class Stages:
    """Pre-training and fine-tuning, as the estimator's parameters ask."""

    estimator: Any
    trainer: Trainer

    @property
    def hints(self) -> Hints:
        return hints_of(self.estimator._recipe)

    @property
    def steps(self) -> float:
        """The automatic length of pre-training, which grows as the rows' square root."""
        n = len(self.trainer.rows)
        return self.hints.steps * max((n / 25_000) ** 0.5, min(0.2 + n / 2000, 0.8))

    @property
    def drifts(self) -> list[str]:
        """The forms that the module can be built in."""
        is_built = isinstance(self.estimator._recipe, nn.Module)
        return ["irregular"] if is_built else list(self.hints.drifts or ["irregular"])

    def build(self, drift: str) -> nn.Module:
        return self.trainer.build(
            self.estimator._recipe,
            n_numeric=self.estimator.encoder_.n_numeric_,
            times=self.trainer.rows.thinned(8192).t,
            sample=self.trainer.rows.thinned(8192).take().x,
            **self.hints.drifts.get(drift, {}),
        )

    def net(self, module: nn.Module, *, trial: bool = False) -> Net:
        return self.trainer.net(module, self.hints.lr, trial=trial)

    def pretrain(self, net: Net, rows: Rows, plan: Plan) -> None:
        """Minimise ℓ alone."""
        train, valid = self.split(rows, plan)
        epochs = self.estimator.max_epochs
        if is_auto(epochs):
            steps = self.steps * (TRIAL_SHARE if net.trial else FINAL_SHARE)[plan.drift]
            if net.trial and plan.drift == "smooth":
                steps = min(steps, SMOOTH_TRIAL)
                net.batch_size = min(net.batch_size, SMOOTH_BATCH)
                train = train.thinned(8192)
                steps *= net.batch_size / self.trainer.batch_size
            elif net.trial:
                train = train.thinned(int(steps * self.trainer.batch_size))
            epochs = self.trainer.epochs(train, steps)
        if not self.estimator.incremental:
            net.run("trial" if net.trial else "pretrain", train, epochs, valid=valid)
            return
        periods = torch.from_numpy(self.estimator.time_axis_.periods(rows.t.numpy()))
        for period in periods.unique():
            rate = FINETUNE_RATE if period else 1
            net.run("pretrain", rows.where(periods == period), epochs, rate=rate)

    def finetune(self, net: Net, rows: Rows, plan: Plan) -> None:
        """Minimise the objective on the newest rows, the validation rows included."""
        estimator = self.estimator
        if estimator.finetune_epochs == 0:
            return
        if is_auto(estimator.finetune_window):
            window = WINDOWS[plan.drift]
        else:
            window = estimator._length("finetune_window")
        t = rows.t
        recent = rows.where(t >= t[-1] - window - 1e-6)
        epochs = estimator.finetune_epochs
        if is_auto(epochs):
            steps = FINETUNE_SHARE * self.steps * (0.4 if net.trial else 1)
            recent = recent.thinned(int(steps * self.trainer.batch_size))
            epochs = self.trainer.epochs(recent, steps)
        objective = partial(self._objective, plan)
        net.run("finetune", recent, epochs, objective=objective, rate=FINETUNE_RATE)

    def _objective(
        self, plan: Plan, module: nn.Module, criterion: Any, batch: Batch
    ) -> Tensor:
        estimator = self.estimator
        if estimator.objective == "erm" or plan.gi_weight == 0:
            return plain_loss(module, criterion, batch)
        terms = module, partial(criterion, weight=batch.weight), *batch[:3]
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

    def split(self, rows: Rows, plan: Plan) -> tuple[Rows, Rows | None]:
        """Validate on short blocks all along the span: neighbours are too alike.

        A flow is found late, after a plateau, so the smooth form never stops early.
        """
        stops_early = self.estimator.early_stopping and plan.drift != "smooth"
        if not stops_early or len(rows) < FEWEST_TO_VALIDATE:
            return rows, None
        # Thirteen blocks, at the same rows in a trial and in the final training.
        t = self.trainer.rows.t
        position = (torch.arange(len(t), dtype=torch.float64) * 13 / len(t) + 0.6) % 1
        held = position < min(1 / 8, MOST_VALIDATION / len(t))
        # Rows of one time are neighbours too. Keep them together, unless too many tie.
        _, group, size = t.unique_consecutive(return_inverse=True, return_counts=True)
        whole = held[size.cumsum(0) - size // 2 - 1][group][: len(rows)]
        held = held[: len(rows)]
        held = whole if 0.3 < whole.sum() / held.sum() < 2 else held
        return rows.where(~held), rows.where(held)
