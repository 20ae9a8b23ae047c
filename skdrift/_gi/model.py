"""A fitted GI model, and the answers that it gives."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import special
from torch import Tensor, nn

from .._neural import Data
from .._table import TableEncoder
from .._tracking import Basis, CatchUp, Lesson, Tracker
from .._training import Labels, forecast, threads
from .seasons import waves
from .settings import Hyperparameters

MAX_OUTPUTS = 200
BLOCK_ROWS = 16_384  # Learnt at a time, which bounds the memory.
BENDS = {"huber": 1.0, "absolute_error": 0.05}


@dataclass(frozen=True)
class Clock:
    """The time that the network sees: outside [0, end] it runs at ``speed``."""

    end: float
    speed: float
    reach: float = 0.5

    @classmethod
    def of(cls, t: Tensor, speed: float) -> "Clock":
        """From sorted times, bar a few late ones, about which little can be learnt."""
        late = min(len(t) // 100, 4)
        return cls(float(t[-1 - late] if t[-1] - t[-1 - late] > 0.1 else t[-1]), speed)

    def __call__(self, t: Tensor) -> Tensor:
        inside = t.clamp(0, self.end)
        return inside + self.speed * (t - inside).clamp(-self.reach, self.reach)


@dataclass(frozen=True)
class Model:
    """Everything that a prediction reads."""

    encoder: TableEncoder
    periods: np.ndarray
    target: Any
    module: nn.Module
    epochs: list[dict]
    hyperparameters: Hyperparameters
    clock: Clock
    catch_up: CatchUp
    basis: Basis
    tracker: Tracker
    noise: Any
    calibration: Any

    @property
    def seasons(self) -> list:
        lengths = (self.periods * self.encoder.time_.span).tolist()
        if self.encoder.time_.is_date:
            return [pd.Timedelta(seconds=length).round("ms") for length in lengths]
        return lengths

    def module_inputs(self, X: Any) -> tuple[Tensor, Tensor]:
        return self._inputs(*self.encoder.transform(X))

    def outputs(self, X: Any) -> np.ndarray:
        x, t = self.encoder.transform(X)
        output = self._tracked(self._inputs(x, t), t).numpy()
        if isinstance(self.target, Labels):
            doubt = self.tracker.doubt(t - self.clock.end)
            return self.calibration.apply(output, doubt)
        return output

    def mean_and_std(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        output, noise, doubt = self._with_noise(X)
        deviation = self.target.scale * self.calibration.deviation(noise, doubt)
        prediction = self.target.decode(output)
        return prediction, deviation.reshape(prediction.shape)

    def interval(self, X: Any, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        output, noise, doubt = self._with_noise(X)
        z, bands = special.ndtri((1 + coverage) / 2), self.calibration
        low, high = (output + bands.quantiles(noise, doubt, s) for s in (-z, z))
        low, middle, high = map(self.target.decode, (low, output, high))
        floor = self.target.floor  # A band that just misses it would miss many rows.
        low = np.where(low - floor < 0.25 * (high - low), floor, low)
        return np.minimum(low, middle), np.maximum(high, middle)

    def adapted(self, data: Data) -> "Model":
        if self.target.n_outputs > MAX_OUTPUTS:
            raise ValueError(
                f"adapt takes at most {MAX_OUTPUTS} classes or targets, and this "
                f"model has {self.target.n_outputs}. Call fit with all the rows."
            )
        x, t = self.encoder.transform(data.X)
        model, order = self, np.argsort(t, kind="stable")
        with threads(self.module):
            for start in range(0, len(order), BLOCK_ROWS):
                rows = order[start : start + BLOCK_ROWS]
                model = model._learn(x[rows], t[rows], data.y[rows], data.weight[rows])
        return model

    def _learn(self, x: Any, t: Any, y: Any, weight: Any) -> "Model":
        inputs = self._inputs(x, t)
        output = self._frozen(inputs, t)
        lesson = lesson_of(self.target, t - self.clock.end, output, y, weight)
        features = self.basis.features(self.module, *inputs, output)
        tracker, guess = self.tracker.learn(lesson, features)
        if self.noise is None:
            return replace(self, tracker=tracker)
        noise = self._noise(inputs, t, torch.from_numpy(guess.output))
        bands = self.calibration.learn(noise, lesson, guess, weight)
        return replace(self, tracker=tracker, calibration=bands)

    def _inputs(self, x: np.ndarray, t: np.ndarray) -> tuple[Tensor, Tensor]:
        time = self.clock(torch.from_numpy(t)[:, None])
        return torch.from_numpy(with_seasons(x, t, self.periods)), time.float()

    def _frozen(self, inputs: Any, t: np.ndarray) -> Tensor:
        output = forecast(self.module, *inputs).double().numpy()
        return torch.from_numpy(self.catch_up.apply(output, t - self.clock.end))

    def _tracked(self, inputs: Any, t: np.ndarray) -> Tensor:
        with threads(self.module):
            output, since = self._frozen(inputs, t), t - self.clock.end
            if not self.tracker.beliefs:
                return output
            for rows, features in self.basis.features(self.module, *inputs, output):
                change = self.tracker.correction(since[rows], features)
                output[rows] += torch.from_numpy(change)
        return output

    def _with_noise(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        x, t = self.encoder.transform(X)
        inputs = self._inputs(x, t)
        output, doubt = self._tracked(inputs, t), self.tracker.doubt(t - self.clock.end)
        return output.numpy(), self._noise(inputs, t, output), doubt

    def _noise(self, inputs: Any, t: np.ndarray, output: Tensor) -> np.ndarray:
        time = torch.from_numpy(t)[:, None].clamp(0, self.clock.end)
        with threads(self.module):
            return noise_of(self.noise, inputs[0], time, output)


def with_seasons(x: np.ndarray, t: np.ndarray, periods: np.ndarray) -> np.ndarray:
    if not len(periods):
        return x
    return np.concatenate([x, waves(t, periods)], axis=1, dtype=np.float32)


def noise_of(noise: nn.Module, x: Tensor, t: Tensor, output: Tensor) -> np.ndarray:
    quantiles = forecast(noise, torch.cat([x, output.to(x)], dim=1), t)
    return quantiles.view(*output.shape, -1).numpy()


def lesson_of(target: Any, t: Any, output: Any, y: Any, weight: Any) -> Lesson:
    t, output, y, weight = (np.asarray(v, float) for v in (t, output, y, weight))
    if y.shape[1] < output.shape[1]:  # Two logits, for one indicator.
        y = np.c_[1 - y, y]
    weight = np.broadcast_to(weight.reshape(-1, 1), y.shape)
    if bend := BENDS.get(getattr(target, "loss_name", "")):
        miss = (y - output).clip(-10, 10)
        y, weight = output + miss, weight / np.maximum(abs(miss) / bend, 1)
    return Lesson(t, output, y, weight)
