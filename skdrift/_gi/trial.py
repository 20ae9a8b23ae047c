"""Choose a plan by forecasting the newest training rows from the older ones."""

import copy
from dataclasses import dataclass, replace
from typing import Any

from torch import nn

from .._network import is_auto
from .._network.trainer import forecast
from .._training import Rows
from .plan import Plan, Stages, damp

FUTURE_SHARE = 0.2
TRIAL_SHARE = 0.4  # Of the steps of the final training.
FEWEST_ROWS, MOST_ROWS = 20, 4096  # In the future.
MARGIN = 0.8  # A bolder plan must cut the error to this share.
EXTRAPOLATIONS = (0.0, 0.5, 1.0)
GI_WEIGHTS, MAX_DELTAS = (1.0,), (0.1, 0.4)
LOG = []


@dataclass(frozen=True)
class Holdout:
    """The training rows, cut in time. Tied times stay on one side."""

    past: Rows
    future: Rows

    @classmethod
    def of(cls, rows: Rows) -> "Holdout | None":
        t = rows.t
        cut = t[int((1 - FUTURE_SHARE) * (len(t) - 1))]
        is_past = t <= cut if cut < t[-1] else t < cut
        if min(is_past.sum(), (~is_past).sum()) < FEWEST_ROWS:
            return None
        return cls(rows.where(is_past), rows.where(~is_past))

    @property
    def end(self) -> float:
        return float(self.past.t[-1])


@dataclass(frozen=True)
class Outcome:
    """The chosen plan, and its module trained on the holdout's past, if it has one."""

    plan: Plan
    module: nn.Module
    holdout: Holdout | None


def choose(estimator: Any, stages: Stages) -> Outcome:
    """Settle each parameter that is "auto". The first option is the cautious one."""

    def options(name: str, automatic: Any) -> list:
        value = getattr(estimator, name)
        if is_auto(value):
            return list(automatic)
        return [estimator._length(name) if name == "max_delta" else value]

    drifts = options("drift", stages.drifts)
    reaches = options("extrapolation", EXTRAPOLATIONS)
    weights, deltas = options("gi_weight", GI_WEIGHTS), options("max_delta", MAX_DELTAS)
    plan = Plan(drifts[0], reaches[0], weights[0], deltas[0])
    holdout = Holdout.of(stages.trainer.rows)
    if holdout is None:
        return Outcome(plan, stages.build(plan.drift), None)
    x, t, y, weight = holdout.future.thinned(MOST_ROWS).take()

    def error(module: nn.Module, plan: Plan) -> float:
        output = forecast(module, x, damp(t, holdout.end, plan.extrapolation))
        return float(stages.trainer.target.error(output, y, weight))

    modules = {drift: stages.build(drift) for drift in drifts}
    errors = {}
    for drift, module in modules.items():
        stages.pretrain(stages.net(module, trial=True), holdout.past, TRIAL_SHARE)
        for reach in reaches:
            candidate = replace(plan, drift=drift, extrapolation=reach)
            errors[candidate] = error(module, candidate)
    LOG.append(errors)
    best = min(errors, key=errors.__getitem__)
    if errors[best] < MARGIN * errors[plan]:
        plan = best

    plans = [replace(plan, gi_weight=w, max_delta=d) for w in weights for d in deltas]
    if len(plans) > 1 and estimator.objective != "erm":

        def finetuned_error(plan: Plan) -> float:
            module = copy.deepcopy(modules[plan.drift])
            net = stages.net(module, trial=True)
            stages.finetune(net, holdout.past, plan, TRIAL_SHARE)
            return error(module, plan)

        plan = min(plans, key=finetuned_error)
    return Outcome(plan, modules[plan.drift], holdout)
