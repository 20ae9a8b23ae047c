"""Keeping a fitted GI estimator current, without training it again."""

import copy
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from .._network import Trainer
from .._tracking import LOOK_BACK, Basis, CatchUp, Guess, Lesson, Tracker
from .._training import Rows, forecast
from .estimator import GIEstimator
from .plan import damp
from .trial import Outcome

MOST_OUTPUTS = 200
BLOCK_ROWS = 16_384  # Learnt at a time, which bounds the memory.
BASIS_ROWS = 1024
CATCH_UP_OUTPUTS = 4096

Inputs = tuple[Tensor, Tensor]  # The module's: x with its seasons, and damped time.


class AdaptiveEstimator(GIEstimator):
    """Adds a tracker to the frozen network, rehearsed on the holdout's future."""

    tracker_: Tracker

    def adapt(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from newly labelled rows, in closed form.

        The cost is bounded, however many rows came before. Late rows, older than those
        of an earlier call, count for less the older they are.

        Parameters
        ----------
        X : pandas or polars frame, or array
            The rows, in any order. Give each row once.
        y : array-like
        sample_weight : array-like of shape (n,), optional
            How many ordinary rows each one counts as.
        """
        check_is_fitted(self, "module_")
        if self.target_.n_outputs > MOST_OUTPUTS:
            raise ValueError(
                f"adapt takes at most {MOST_OUTPUTS} classes or targets, and this "
                f"model has {self.target_.n_outputs}. Call fit with all the rows."
            )
        X, y, weight = self._read(X, y, sample_weight, reset=False)
        encoded = self.target_.encode(y)
        weight = self._weighted(y, weight)
        x, t = self.encoder_.transform(X)
        order = np.flatnonzero(weight)
        order = order[np.argsort(t[order], kind="stable")]
        draft = copy.copy(self)  # A failure or a Ctrl-C must leave no trace.
        for start in range(0, len(order), BLOCK_ROWS):
            rows = order[start : start + BLOCK_ROWS]
            inputs = self._module_inputs(x[rows], t[rows])
            with self._threads():
                draft._learn(inputs, t[rows], encoded[rows], weight[rows])
        self.__dict__ = draft.__dict__
        return self

    def _learn(
        self, inputs: Inputs, t: np.ndarray, y: np.ndarray, weight: np.ndarray
    ) -> tuple[Lesson, Guess]:
        output = self._frozen(inputs, t)
        lesson = self._lesson(t - self.end_, output, y, weight)
        features = self.basis_.features(self.module_, *inputs, output)
        self.tracker_, guess = self.tracker_.learn(lesson, features)
        return lesson, guess

    def _outputs(self, X: Any) -> Tensor:
        return self._tracked(*self._timed_inputs(X))

    def _timed_inputs(self, X: Any) -> tuple[Inputs, np.ndarray]:
        """The module's arguments, and the rows' true times."""
        x, t = self._encode(X)
        return self._module_inputs(x, t), t

    def _tracked(self, inputs: Inputs, t: np.ndarray) -> Tensor:
        """The network's outputs, corrected by what ``adapt`` has learnt."""
        with self._threads():
            output = self._frozen(inputs, t)
            if not self.tracker_.beliefs:
                return output
            for rows, features in self.basis_.features(self.module_, *inputs, output):
                change = self.tracker_.correction(t[rows] - self.end_, features)
                output[rows] += torch.from_numpy(change)
        return output

    def _frozen(self, inputs: Inputs, t: np.ndarray) -> Tensor:
        """The outputs as ``fit`` left them."""
        output = forecast(self.module_, *inputs).double().numpy()
        return torch.from_numpy(self.catch_up_.apply(output, t - self.end_))

    def _doubt(self, t: np.ndarray) -> np.ndarray:
        return self.tracker_.doubt(t - self.end_)

    def _finish(self, trainer: Trainer, trial: Outcome) -> None:
        """Let the trial's network track its future, to see how fast things move."""
        x, t, y, weight = trial.future
        lesson = self._lesson(t[:, 0].numpy() - trial.end, trial.forecast, y, weight)
        unit = self._noise_size(lesson)
        time = damp(t, trial.end, trial.plan.extrapolation)
        basis = Basis.fit(trial.module, x, time)
        tracker = Tracker.start(unit, basis.shares, is_classifier(self))
        guess = Guess(lesson.output, np.zeros(len(t)))
        if basis.layer:  # With very many outputs, a rehearsal would take too long.
            features = basis.features(trial.module, x, time, trial.forecast)
            tracker, guess = tracker.learn(lesson, features)
            guess.doubt[:] = tracker.settled_doubt()
        x, t = trainer.rows.thinned(BASIS_ROWS).take()[:2]
        self.basis_ = Basis.fit(self.module_, x, torch.full_like(t, self.end_))
        self.tracker_ = tracker.restart(self.basis_.shares)
        self.catch_up_ = self._catch_up(trainer.rows)
        self._calibrate(trainer, trial, lesson, guess)

    def _catch_up(self, rows: Rows) -> CatchUp:
        """The last step of fine-tuning, in closed form."""
        k = len(self.basis_.centre)
        if not (self._finetunes and self.basis_.layer):
            return CatchUp.none(k)
        newest = rows.where((rows.t > self.end_ - LOOK_BACK) & (rows.t <= self.end_))
        x, t, y, weight = newest.thinned(CATCH_UP_OUTPUTS // k).take()
        output = forecast(self.module_, x, t)
        lesson = self._lesson(t[:, 0].numpy() - self.end_, output, y, weight)
        return CatchUp.fit(self.tracker_, lesson)

    def _lesson(self, t: np.ndarray, output: Tensor, y: Any, weight: Any) -> Lesson:
        t, frozen, y, weight = (np.asarray(v, float) for v in (t, output, y, weight))
        if y.shape[1] < frozen.shape[1]:  # Two logits, for one indicator.
            y = np.c_[1 - y, y]
        weight = np.broadcast_to(weight.reshape(-1, 1), y.shape)
        return self._robust(Lesson(t, frozen, y, weight))

    def _robust(self, lesson: Lesson) -> Lesson:
        """The lesson as the loss would weigh it."""
        return lesson

    def _noise_size(self, lesson: Lesson) -> np.ndarray:
        """The deviation of each output's noise: the unit of the tracker's speeds."""
        raise NotImplementedError

    def _calibrate(
        self, trainer: Trainer, trial: Outcome, lesson: Lesson, guess: Guess
    ) -> None:
        """Fit the error bars to the trial's forecast, and to its tracker's guess."""
        raise NotImplementedError
