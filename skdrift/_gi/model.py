"""A fitted GI model, and the answers that it gives.

    link(E y) = offset + scale · (shift(t) + gain(t) · F(x, clock(t)) + correction)

The encoder gives x, and the offset and scale from the common level and the series'
history. ``residual`` holds the shift and gain: the level of what the network F left
unexplained. The correction is what the filters have learnt since the fit.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import special
from torch import Tensor, nn

from .._neural import Data
from .._online.calibration import Spread
from .._online.filters import FilterBank
from .._online.kalman import Observations
from .._online.level import Level
from .._online.likelihood import POWERS, Likelihood, all_logits
from .._training import forecast, threads
from .basis import Basis, jacobian_product
from .encoder import Encoded, Encoder
from .settings import Hyperparameters

MAX_OUTPUTS = 200  # That adapt takes.
BLOCK_OUTPUTS = 2**14  # Learnt at a time, which bounds the memory.


class Labelled(NamedTuple):
    rows: Encoded
    y: np.ndarray
    weight: np.ndarray

    def where(self, which: np.ndarray) -> "Labelled":
        rows = Encoded(*(part[which] for part in self.rows))
        return Labelled(rows, self.y[which], self.weight[which])


@dataclass(frozen=True)
class Clock:
    """The time that the network sees. Outside [0, end] it runs at ``speed``.

    Past ``reach`` it slows by degrees, and gains ``fade`` more in all.
    """

    end: float
    speed: float
    reach: float = 0.5
    fade: float = 0.25

    @classmethod
    def of(cls, t: Tensor, speed: float) -> "Clock":
        """From sorted times, bar a few late ones, about which little can be learnt."""
        late = min(len(t) // 100, 4)
        return cls(float(t[-1 - late] if t[-1] - t[-1 - late] > 0.1 else t[-1]), speed)

    def __call__(self, t: Any) -> Tensor:
        t = np.asarray(t, float).reshape(-1, 1)
        time = t.clip(0, self.end)
        if self.speed:
            near = (t - time).clip(-self.reach, self.reach)
            far = self.fade * np.tanh((t - time - near) / (self.fade or 1))
            time += self.speed * (near + far)
        return torch.from_numpy(time.astype(np.float32))


@dataclass(frozen=True)
class Forecaster:
    """A trained network with all that surrounds it, as a fit leaves them."""

    encoder: Encoder
    module: nn.Module
    clock: Clock
    residual: Level
    basis: Basis

    def run(self, rows: Encoded, basis: Basis | None = None) -> tuple[np.ndarray, Any]:
        """The network's adjusted outputs and, given a basis, their features in it."""
        inputs = torch.from_numpy(rows.x), self.clock(rows.t)
        shift, gain = self.residual.at(rows.t)
        if basis is None:
            return shift + gain * forecast(self.module, *inputs).numpy(), None
        raw, product = jacobian_product(
            self.module, basis.layer, *inputs, basis.directions
        )
        output = shift + gain * raw
        return output, basis.features(output, product)

    def observe(self, labelled: Labelled) -> Observations:
        """Labelled rows in units of their size."""
        rows, y, weight = labelled
        output, features = self.run(rows, self.basis)
        u = rows.widening * (base_of(rows, output) + output)
        y = widen(y / rows.size, output)
        weight = weight / rows.widening[:, 0] ** 2
        return Observations(rows.t - self.clock.end, u, features, y, weight)

    def spread(
        self,
        noise: nn.Module,
        rows: Encoded,
        u: np.ndarray,
        variance: np.ndarray,
        horizon: np.ndarray,
    ) -> Spread:
        """What is known of the errors of outputs u, in units of ``noise_unit``."""
        likelihood, output = self.encoder.likelihood, (u - rows.offset) / rows.scale
        x = torch.from_numpy(np.concatenate([rows.x, output], axis=1, dtype=np.float32))
        t = torch.from_numpy(rows.t.clip(0, self.clock.end))[:, None]
        quantiles = forecast(noise, x, t).numpy().reshape(*u.shape, -1)
        level = self.encoder.level.deviation(rows.t, horizon, u)
        if likelihood.link == "log":
            level = level * likelihood.mean(u)
        return Spread(quantiles, variance, level / noise_unit(likelihood, rows, u))


@dataclass(frozen=True)
class Model:
    """Everything that a prediction reads."""

    target: Any
    forecaster: Forecaster
    filters: FilterBank
    noise: Any  # A regressor's network for the quantiles of its noise.
    calibration: Any  # A regressor's Bands, or a classifier's Temperature.
    hyperparameters: Hyperparameters
    epochs: list[dict]
    mean_weight: float

    @property
    def encoder(self) -> Encoder:
        return self.forecaster.encoder

    @property
    def module(self) -> nn.Module:
        return self.forecaster.module

    def module_inputs(self, X: Any) -> tuple[Tensor, Tensor]:
        x, t = self.encoder.transform(X)
        return torch.from_numpy(x), self.forecaster.clock(t)

    def outputs(self, X: Any) -> np.ndarray:
        """The encoded prediction before its link: for a classifier, the logits."""
        with threads(self.module):
            rows = self.encoder.encode(self.encoder.read(X))
            u = self._outputs(rows)
        if self.noise is None:
            return self.calibration.apply(u, self.filters.variance(self._since(rows)))
        return u

    def mean_and_std(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        mean, unit, spread = self._with_spread(X)
        prediction = self.target.decode(mean)
        deviation = self.target.scale * unit * self.calibration.deviation(spread)
        return prediction, deviation.reshape(prediction.shape)

    def interval(self, X: Any, coverage: float) -> tuple[np.ndarray, np.ndarray]:
        mean, unit, spread = self._with_spread(X)
        z, bands = special.ndtri((1 + coverage) / 2), self.calibration
        low, high = (mean + unit * bands.quantile(spread, s) for s in (-z, z))
        low, middle, high = map(self.target.decode, (low, mean, high))
        floor = self.target.floor  # A band that just misses it would miss many rows.
        low = np.where(low - floor < bands.snap * (high - low), floor, low)
        return np.minimum(low, middle), np.maximum(high, middle)

    def adapted(self, data: Data) -> "Model":
        """The model after new labels. Each is forecast from those before it."""
        k = self.target.n_outputs
        if k > MAX_OUTPUTS:
            raise ValueError(
                f"adapt takes at most {MAX_OUTPUTS} classes or targets, and this "
                f"model has {k}. Call fit with all the rows."
            )
        columns, weight = self.encoder.read(data.X), data.weight / self.mean_weight
        newest = self.forecaster.clock.end + self.filters.time
        self.encoder.time_.check_new(columns.t, newest)
        order = np.argsort(columns.t, kind="stable")
        size = BLOCK_OUTPUTS // min(k, 16)
        model = replace(self, target=self.target.widened(data.y))
        if self.noise is not None:
            crossed = model.target.floor < self.target.floor
            model = replace(model, calibration=self.calibration.without_floor(crossed))
        with threads(self.module):
            encoder = self.encoder.learn(columns, data.y, weight)
            for start in range(0, len(order), size):
                block = order[start : start + size]
                rows = encoder.encode(columns.where(block))
                model = model._learn(rows, data.y[block], weight[block])
        forecaster = replace(self.forecaster, encoder=encoder.pruned())
        return replace(model, forecaster=forecaster)

    def _learn(self, rows: Encoded, y: np.ndarray, weight: np.ndarray) -> "Model":
        seen = self.forecaster.observe(Labelled(rows, y, weight))
        filters, forecast, variance = self.filters.learn(seen)
        if self.noise is None:
            return replace(self, filters=filters)
        u = rows.size * forecast
        spread = self.forecaster.spread(self.noise, rows, u, variance, 0 * variance)
        errors = noise_errors(self.target.likelihood, rows, u, y)
        bands = self.calibration.learn(spread, errors, seen.t, weight, filters.time)
        return replace(self, filters=filters, calibration=bands)

    @cached_property
    def _learnt_basis(self) -> Basis:
        """One component for each of the filters' lags, which saves most of the work."""
        k = len(self.filters.unit)
        return self.forecaster.basis.times(self.filters.means[:, k + 1 : -k - 1].T)

    def _outputs(self, rows: Encoded) -> np.ndarray:
        if self.filters.has_learnt:
            output, features = self.forecaster.run(rows, self._learnt_basis)
            gain, rest = features[..., 0], features[..., 1:]
            change = self.filters.correction(self._since(rows), gain, rest)
            output += change / rows.widening
        else:
            output, _ = self.forecaster.run(rows)
        return rows.scale * (base_of(rows, output) + output)

    def _with_spread(self, X: Any) -> tuple[np.ndarray, np.ndarray, Spread]:
        likelihood = self.target.likelihood
        with threads(self.module):
            rows = self.encoder.encode(self.encoder.read(X))
            u, t = self._outputs(rows), self._since(rows)
            ahead = self.filters.variance(t), self.filters.horizon(t)
            spread = self.forecaster.spread(self.noise, rows, u, *ahead)
        return likelihood.mean(u), noise_unit(likelihood, rows, u), spread

    def _since(self, rows: Encoded) -> np.ndarray:
        return rows.t - self.forecaster.clock.end


def base_of(rows: Encoded, output: np.ndarray) -> np.ndarray:
    """The offset over the scale. If two classes have a logit each, the second's."""
    base = rows.offset / rows.scale
    return all_logits(base) if output.shape[1] > base.shape[1] else base


def widen(y: np.ndarray, output: np.ndarray) -> np.ndarray:
    return np.c_[1 - y, y] if output.shape[1] > y.shape[1] else y


def noise_unit(likelihood: Likelihood, rows: Encoded, u: np.ndarray) -> np.ndarray:
    """How large each row's noise should be, by its scale or by its loss."""
    if likelihood.link == "log":
        return likelihood.mean(u) ** (POWERS[likelihood.name] / 2)
    return rows.scale


def noise_errors(
    likelihood: Likelihood, rows: Encoded, u: np.ndarray, y: np.ndarray
) -> np.ndarray:
    return (y - likelihood.mean(u)) / noise_unit(likelihood, rows, u)
