"""Choose hyperparameters by forecasting the newest training rows from the older."""

import copy
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor, nn

from .._training import Batch, Rows, forecast
from ..nn._protocol import hints_of
from .model import Clock
from .settings import SCHEDULES, Hyperparameters, unless_auto
from .stages import Stages

HOLDOUT_SHARE = 0.2
MIN_ROWS = 5  # On each side of the cut.
MIN_ROWS_TO_CHOOSE = 20  # In the holdout.
MAX_ROWS = 4096  # That a forecast is scored on.
STALE = 1.7  # A model is stale if its error grows so much beyond its data.
# One holdout is one draw of the future, so a bolder choice must cut the error clearly:
MARGIN = 0.85  # to this share for extrapolating, or for the other GI term;
SMOOTH_MARGIN = 0.55  # to this one for the smooth form,
TREND_GAIN = 0.9  # unless extrapolating has cut its own error to this share.


@dataclass(frozen=True)
class Candidate:
    """A module trained on the older rows, and its error on the holdout."""

    hyperparameters: Hyperparameters
    module: nn.Module
    clock: Clock
    error: float


def count_older(t: np.ndarray) -> int:
    """Cut sorted times with ties on one side, unless that leaves too few rows."""
    n, last = len(t), int((1 - HOLDOUT_SHARE) * (len(t) - 1))
    if n < 5 * MIN_ROWS:
        return n
    for cut in t.searchsorted(t[last], "right"), t.searchsorted(t[last]):
        if min(cut, n - cut) >= max(MIN_ROWS, n // 100):
            return int(cut)
    return last + 1


@dataclass(frozen=True)
class HoldoutSearch:
    """Trains briefly on the older rows, and scores on the holdout."""

    stages: Stages
    rows: Rows  # All of them, to build a module for.
    older: Rows
    holdout: Batch

    def run(self) -> Candidate:
        """Settle each parameter that is "auto". The cautious option comes first."""
        settings, hints = self.stages.settings, hints_of(self.stages.settings.factory)
        has_forms = hints.drifts and not isinstance(settings.factory, nn.Module)
        forms = hints.drifts if has_forms else ["irregular"]
        drifts = list(dict.fromkeys(unless_auto(settings.drift, d) for d in forms))
        hold, run = (unless_auto(settings.extrapolation, speed) for speed in (0.0, 1.0))
        cautious = self._options(drifts[0], hold)[0]
        if len(self.rows) == len(self.older):
            # An untrained module errs on the safe side.
            return self._score(cautious, self.stages.build(self.rows, cautious.drift))
        best = self._pretrained(cautious)
        if len(self.holdout.t) < MIN_ROWS_TO_CHOOSE or self.rows.t[-1] == 0:
            return best

        # Choose the form, and whether time runs on.
        if len(drifts) == 1:
            best = _better(best, self._extrapolated(best, run), MARGIN)
        elif hints.images or self._is_stale(best):
            held = self._pretrained(self._options("smooth", hold)[0])
            smooth = _better(held, self._extrapolated(held, run), 1.0)
            # A gain from extrapolating is itself evidence of a smooth trend.
            has_trend = smooth.error < TREND_GAIN * held.error
            best = _better(best, smooth, MARGIN if has_trend else SMOOTH_MARGIN)

        # Choose λ and Δ.
        chosen = best.hyperparameters
        usual, other = self._options(chosen.drift, chosen.extrapolation)
        if usual == other or settings.objective == "erm" or not settings.finetunes:
            return best
        return _better(self._tuned(best, usual), self._tuned(best, other), MARGIN)

    def _options(self, drift: str, extrapolation: float) -> list[Hyperparameters]:
        settings = self.stages.settings
        return [
            Hyperparameters(
                drift,
                extrapolation,
                unless_auto(settings.gi_weight, weight),
                unless_auto(settings.max_delta, delta),
            )
            for weight, delta in SCHEDULES[drift].gi_terms
        ]

    def _pretrained(self, option: Hyperparameters) -> Candidate:
        module = self.stages.build(self.rows, option.drift)
        self.stages.pretrain(self.stages.net(module), self.older, option)
        return self._score(option, module)

    def _tuned(self, start: Candidate, option: Hyperparameters) -> Candidate:
        module = copy.deepcopy(start.module)
        self.stages.finetune(self.stages.net(module), self.older, option)
        return self._score(option, module)

    def _extrapolated(self, start: Candidate, speed: float) -> Candidate:
        option = replace(start.hyperparameters, extrapolation=speed)
        return self._score(option, start.module)

    def _is_stale(self, candidate: Candidate) -> bool:
        """Whether the holdout is forecast much worse than unseen older rows are."""
        _, unseen = self.stages.split(self.older, candidate.hyperparameters)
        if unseen is None:
            return True
        rows = unseen.subsample(MAX_ROWS).take()
        output = forecast(candidate.module, rows.x, rows.t)
        return candidate.error > STALE * self._error(output, rows)

    def _score(self, option: Hyperparameters, module: nn.Module) -> Candidate:
        clock = Clock.of(self.older.t, option.extrapolation)
        output = forecast(module, self.holdout.x, clock(self.holdout.t))
        return Candidate(option, module, clock, self._error(output, self.holdout))

    def _error(self, output: Tensor, rows: Batch) -> float:
        return float(self.stages.trainer.target.error(output, rows))


def _better(usual: Candidate, other: Candidate, margin: float) -> Candidate:
    return other if other.error < margin * usual.error else usual
