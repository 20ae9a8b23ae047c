"""GIRegressor and GIClassifier: each has its own way of saying how sure it is."""

from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from .._network import (
    NetworkClassifier,
    NetworkRegressor,
    Trainer,
    check_number,
    declared,
)
from .._tracking import Bands, Guess, Lesson, Noise, Temperature
from .._training import Batch, forecast
from .adaptive import AdaptiveEstimator, Inputs
from .trial import Outcome

NEAR_FLOOR = 0.25  # Of a band's width.
NOISE_ROWS = 8192  # That the noise's shape is learnt from.
# In deviations of y:
BENDS = {"huber": 1.0, "absolute_error": 0.05}  # where a robust loss turns linear,
MOST_MISS = 10  # and where it cuts a miss off.


@declared
class GIRegressor(AdaptiveEstimator, NetworkRegressor):
    """Learns how a relation drifts, and predicts numbers ahead of its training data.

    Examples
    --------
    >>> from skdrift.datasets import make_drifting_trend
    >>> X, y = make_drifting_trend(random_state=0)
    >>> past = X["time"] < 9
    >>> model = GIRegressor(time_column="time", random_state=0).fit(X[past], y[past])
    >>> model.drift_, model.score(X[~past], y[~past]) > 0.95
    ('smooth', True)
    """

    if TYPE_CHECKING:
        bands_: Bands = field(init=False)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict each row's target at its own time.

        Parameters
        ----------
        X : pandas or polars frame, or array
        return_std : bool, default=False
            Also return the standard deviation of each prediction's error.
        """
        if not return_std:
            return super().predict(X)
        output, noise, doubt = self._with_noise(X)
        deviation = self.target_.scale * self.bands_.deviation(noise, doubt)
        prediction = self.target_.decode(output)
        return prediction, deviation.reshape(prediction.shape)

    def predict_interval(
        self, X: Any, coverage: float = 0.9
    ) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper bounds that should hold a share of the targets.

        They follow each row's noise, and widen with the time since the last label.

        Parameters
        ----------
        X : pandas or polars frame, or array
        coverage : float, default=0.9
            The share, between 0 and 1.
        """
        check_number(coverage, "coverage", 0.0)
        if not 0 < coverage < 1:
            raise ValueError(
                f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}."
            )
        output, noise, doubt = self._with_noise(X)
        z = special.ndtri((1 + coverage) / 2)
        low, high = (output + self.bands_.quantiles(noise, doubt, s) for s in (-z, z))
        low, middle, high = map(self.target_.decode, (low, output, high))
        floor = self.target_.floor  # A band that just misses it would miss many rows.
        low = np.where(low - floor < NEAR_FLOOR * (high - low), floor, low)
        return np.minimum(low, middle), np.maximum(high, middle)

    def _with_noise(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The outputs, the quantiles of their noise, and the tracker's doubt."""
        inputs, t = self._timed_inputs(X)
        output = self._tracked(inputs, t)
        return output.numpy(), self._noise_at(inputs, t, output), self._doubt(t)

    def _learn(
        self, inputs: Inputs, t: np.ndarray, y: np.ndarray, weight: np.ndarray
    ) -> tuple[Lesson, Guess]:
        lesson, guess = super()._learn(inputs, t, y, weight)
        noise = self._noise_at(inputs, t, torch.from_numpy(guess.output))
        self.bands_ = self.bands_.learn(noise, lesson, guess, weight)
        return lesson, guess

    def _noise_at(self, inputs: Inputs, t: np.ndarray, output: Tensor) -> np.ndarray:
        time = torch.from_numpy(t)[:, None].clamp(0, self.end_)
        return self._noise(inputs[0], time, output)

    def _noise(self, x: Tensor, t: Tensor, output: Tensor) -> np.ndarray:
        with self._threads():
            x = torch.cat([x, output.to(x)], dim=1)
            quantiles = forecast(self.noise_, x, t)
        return quantiles.view(*output.shape, -1).numpy()

    def _noise_size(self, lesson: Lesson) -> np.ndarray:
        """The σ under which a weighted row gets its due: σ² = E[w²r²] / E[w]."""
        pull = lesson.weight * (lesson.y - lesson.output)
        return np.sqrt((pull**2).mean(0) / lesson.weight.mean(0)).clip(1e-3)

    def _robust(self, lesson: Lesson) -> Lesson:
        """Reweigh the rows so that least squares has the slope of a robust loss."""
        if self.target_.loss_name not in BENDS:
            return lesson
        miss = (lesson.y - lesson.output).clip(-MOST_MISS, MOST_MISS)
        bend = BENDS[self.target_.loss_name]
        weight = lesson.weight / np.maximum(abs(miss) / bend, 1)
        return lesson._replace(y=lesson.output + miss, weight=weight)

    def _calibrate(
        self, trainer: Trainer, trial: Outcome, lesson: Lesson, guess: Guess
    ) -> None:
        """The noise's shape comes from all the rows; its size, from forward errors."""
        x, t, y, weight = trainer.rows.thinned(NOISE_ROWS).take()
        output = forecast(self.module_, x, t).float()
        residuals = Batch(torch.cat([x, output], dim=1), t, y - output, weight)
        self.noise_ = Noise.fit(residuals, trainer.generator)
        x, t = trial.future[:2]
        noise = self._noise(x, torch.full_like(t, trial.end), trial.forecast)
        self.bands_ = Bands.fit(noise, lesson, self.tracker_.doubt(lesson.t), guess)


@declared
class GIClassifier(AdaptiveEstimator, NetworkClassifier):
    """Learns how a boundary drifts, and predicts classes ahead of its training data.

    Examples
    --------
    >>> from skdrift.datasets import make_rotating_moons
    >>> X, y = make_rotating_moons(random_state=0)
    >>> past = X["time"] <= 8
    >>> model = GIClassifier(time_column="time", random_state=0).fit(X[past], y[past])
    >>> model.score(X[~past], y[~past]) > 0.95
    True
    """

    def _outputs(self, X: Any) -> Tensor:
        inputs, t = self._timed_inputs(X)
        logits = self._tracked(inputs, t).numpy()
        return torch.from_numpy(self.temperature_.apply(logits, self._doubt(t)))

    def _noise_size(self, lesson: Lesson) -> np.ndarray:
        """A label says as much of a logit as a reading with variance 1 / p(1 - p)."""
        p = self.target_.probabilities(torch.from_numpy(lesson.output)).numpy()
        variance = max((p * (1 - p)).mean(), 1 / 16)
        return np.full(lesson.y.shape[1], variance**-0.5)

    def _calibrate(
        self, trainer: Trainer, trial: Outcome, lesson: Lesson, guess: Guess
    ) -> None:
        t, logits, y, weight = lesson
        self.temperature_ = Temperature.fit(logits, y, weight, self.tracker_.doubt(t))
