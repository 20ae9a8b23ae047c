"""Choose a plan by forecasting the newest training rows from the older ones."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from .._training import Batch, Rows, forecast
from .plan import REGIMES, Plan, damp, end_of
from .stages import Stages

FUTURE_SHARE = 0.2
FEWEST_ROWS = 5  # On each side of the cut.
FEWEST_TO_CHOOSE = 20  # Rows in the future.
MOST_ROWS = 4096  # That a forecast is scored on.
STALE = 1.7  # A model is stale if its error grows so much beyond its data.
# One holdout is one draw of the future, so a bolder plan must cut the error clearly:
MARGIN = 0.85  # to this share for the trend, or for the rival GI term;
SMOOTH_MARGIN = 0.55  # to this one for the smooth form.
TINY = 1e-12


@dataclass(frozen=True)
class Outcome:
    """The chosen plan, its module trained on the older rows, and how that forecast."""

    plan: Plan
    module: nn.Module
    end: float  # The last time of the older rows.
    future: Batch
    forecast: Tensor


def choose(estimator: Any, stages: Stages) -> Outcome:
    """Settle each parameter that is "auto". The first option is the cautious one."""

    def plans(drift: str, extrapolation: float) -> list[Plan]:
        return [
            Plan(drift, extrapolation, setting("gi_weight", w), setting("max_delta", d))
            for w, d in REGIMES[drift].gi_terms
        ]

    setting, rows = estimator._setting, stages.trainer.rows
    drifts = list(dict.fromkeys(setting("drift", drift) for drift in stages.drifts))
    hold, run = setting("extrapolation", 0.0), setting("extrapolation", 1.0)
    cautious = plans(drifts[0], hold)[0]
    if len(rows) < 5 * FEWEST_ROWS:  # An untrained module's errors are a safe guess.
        return Trial(stages, rows, rows).outcome(cautious, stages.build(cautious.drift))
    is_past = _is_past(rows.t)
    trial = Trial(stages, rows.where(is_past), rows.where(~is_past))
    best = trial.pretrained(cautious)
    if len(trial.future.t) < FEWEST_TO_CHOOSE or rows.t[0] == rows.t[-1]:
        return best

    # Choose the form, and whether time runs on.
    if len(drifts) == 1:
        best = trial.better(best, trial.extrapolated(best, run), MARGIN)
    elif stages.hints.images or trial.is_stale(best):
        held = trial.pretrained(plans("smooth", hold)[0])
        smooth = trial.better(held, trial.extrapolated(held, run), 1.0)
        # What the trend gains counts twice: a held form may win by a lucky level.
        gain = (trial.error(held) + TINY) / (trial.error(smooth) + TINY)
        best = trial.better(best, smooth, min(SMOOTH_MARGIN * gain, 1))

    # Choose λ and Δ.
    usual, rival = plans(best.plan.drift, best.plan.extrapolation)
    if usual == rival or estimator.objective == "erm" or not estimator._finetunes:
        return best
    return trial.better(trial.tuned(best, usual), trial.tuned(best, rival), MARGIN)


def _is_past(t: Tensor) -> Tensor:
    """Cut sorted times with ties on one side, unless that leaves too few rows."""
    last = int((1 - FUTURE_SHARE) * (len(t) - 1))
    for is_past in t <= t[last], t < t[last]:
        if min(is_past.sum(), (~is_past).sum()) >= max(FEWEST_ROWS, len(t) // 100):
            return is_past
    return torch.arange(len(t)) <= last


class Trial:
    """Trains briefly on the past, and scores on the future."""

    def __init__(self, stages: Stages, past: Rows, future: Rows) -> None:
        self.stages, self.past, self.score = stages, past, stages.trainer.target.error
        self.end, self.future = end_of(past.t), future.thinned(MOST_ROWS).take()

    def pretrained(self, plan: Plan) -> Outcome:
        module = self.stages.build(plan.drift)
        self.stages.pretrain(self.stages.net(module, trial=True), self.past, plan)
        return self.outcome(plan, module)

    def tuned(self, start: Outcome, plan: Plan) -> Outcome:
        module = copy.deepcopy(start.module)
        self.stages.finetune(self.stages.net(module, trial=True), self.past, plan)
        return self.outcome(plan, module)

    def extrapolated(self, start: Outcome, extrapolation: float) -> Outcome:
        plan = replace(start.plan, extrapolation=extrapolation)
        return self.outcome(plan, start.module)

    def is_stale(self, outcome: Outcome) -> bool:
        """Whether the future is forecast much worse than unseen rows of the past."""
        _, unseen = self.stages.split(self.past, outcome.plan)
        if unseen is None:
            return True
        x, t, y, weight = unseen.thinned(MOST_ROWS).take()
        usual = self.score(forecast(outcome.module, x, t), y, weight)
        return self.error(outcome) > STALE * float(usual)

    def better(self, usual: Outcome, other: Outcome, margin: float) -> Outcome:
        return other if self.error(other) < margin * self.error(usual) else usual

    def outcome(self, plan: Plan, module: nn.Module) -> Outcome:
        x, t = self.future[:2]
        output = forecast(module, x, damp(t, self.end, plan.extrapolation))
        return Outcome(plan, module, self.end, self.future, output)

    def error(self, outcome: Outcome) -> float:
        return float(self.score(outcome.forecast, self.future.y, self.future.weight))
