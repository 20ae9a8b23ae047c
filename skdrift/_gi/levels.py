"""The two levels of a GI model: that of the labels, and that of the residuals."""

from dataclasses import replace

import numpy as np
import torch
from torch import nn

from .._online.level import MAX_OUTPUTS, Level, Sample, fit_level
from .._online.likelihood import Likelihood
from .._online.seasons import FIELDS
from .._table.calendar import field
from .._training import forecast
from .encoder import Encoder
from .memory import shrinkage
from .model import Clock, Labelled, base_of, widen
from .prepare import Prepared, sample

MAX_ROWS = 16_384
MAX_DESIGN = 64  # Columns of the level's linear model,
MAX_HINGES = 8  # and those of them that may also bend.
MAX_SHIFT = 6.0  # Of a trained network's logit or logarithm.
N_TIMES, N_PROBES = 33, 128  # Where, and on how many rows, a network's level is read.


def common_level(table: Prepared, n: int, speed: float) -> Level:
    """What moves all rows together, from the first n in time."""
    rows = table.order[:n]
    likelihood = table.encoder.likelihood
    zero = table.encoder.zero
    t, y, weight = table.columns.t[rows], table.y[rows], table.weight[rows]
    effects, proportional = np.empty((n, 0)), False
    if table.columns.keys and table.history and table.history.entities:
        # Series come and go, so take their own sizes or levels out first.
        proportional = bool(table.is_positive.all())
        effects = _series_effects(
            table.columns.keys.series[rows], t, y - zero, proportional
        )
        if proportional:
            y, weight = (y - zero) / effects + zero, weight * effects.mean(1)
            effects = effects[:, :0]
    few = sample(n, MAX_ROWS)
    design, days = _design(table, rows[few], y[few])
    return fit_level(
        Sample(t[few], y[few], weight[few], np.c_[design, effects[few]], days),
        likelihood if likelihood.name == "huber" else replace(likelihood, bend=0.1),
        year=table.year,
        speed=speed,
        zero=np.where(
            table.is_positive & (likelihood.link == "identity"), zero, -np.inf
        ),
        proportional=proportional,
    )


def residual_level(
    encoder: Encoder, module: nn.Module, clock: Clock, labelled: Labelled
) -> Level:
    """What to add to a trained network, so that its level is the structural model's.

    A network lags behind a late change, and follows noise where labels say little. So
    its own mean movement in time is taken out, and estimated again with the residuals.
    """
    rows, x = labelled.rows, torch.from_numpy(labelled.rows.x)
    output = forecast(module, x, clock(rows.t)).double().numpy()
    y, u = widen(labelled.y / rows.scale, output), base_of(rows, output) + output
    likelihood = working_likelihood(encoder, y - u)
    times, own = np.linspace(0, clock.end, N_TIMES), np.zeros((N_TIMES, u.shape[1]))
    # A network that runs on keeps its own movement.
    if not clock.speed and len(own.T) <= MAX_OUTPUTS:
        probes = np.linspace(0, len(x) - 1, N_PROBES).astype(int)
        inputs = x[probes].repeat(N_TIMES, 1), clock(times.repeat(N_PROBES))
        curves = (
            forecast(module, *inputs).double().numpy().reshape(N_TIMES, N_PROBES, -1)
        )
        weight = np.ones_like(u[probes])
        if likelihood.link != "identity":
            weight = likelihood.derivatives(u[probes], y[probes])[1] + 1e-12
        own = ((curves - curves[-1]) * weight).sum(1) / weight.sum(0)

    def own_at(t: np.ndarray) -> np.ndarray:
        return np.array([np.interp(t, times, curve) for curve in own.T])

    none, offset = u[:, :0], u - own_at(rows.t).T
    level = fit_level(
        Sample(rows.t, y, labelled.weight, none, none, offset), likelihood, trends=False
    )
    # Where a logit has saturated, the labels say too little to bound Newton's step.
    limit = np.inf if likelihood.link == "identity" else MAX_SHIFT
    return replace(level, trend=(level.trend - own_at(level.knots)).clip(-limit, limit))


def working_likelihood(encoder: Encoder, residual: np.ndarray) -> Likelihood:
    """The likelihood in units of a row's scale, smoothed where it has a corner."""
    likelihood = encoder.likelihood
    if likelihood.name == "huber":
        return replace(likelihood, bend=float(1 / encoder.unit.mean()))
    return replace(likelihood, bend=float(0.15 * np.median(abs(residual)) + 1e-3))


def _design(
    table: Prepared, rows: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The strongest columns, with bends, and the seasons but the year; special days."""
    seasons, x = table.encoder.seasons, table.columns.x[rows]
    x = x[:, np.ptp(x, axis=0) > 0]
    strength = abs((y - y.mean(0)).T.astype(np.float32) @ x).sum(0) / x.std(0)
    x = x[:, np.argsort(-strength.round(2), kind="stable")[:MAX_DESIGN]]
    bent = x[:, (x % 1 != 0).any(0)][:, :MAX_HINGES]
    columns = table.columns.seasons[rows]
    waves = columns[:, : 2 * len(seasons.lengths)]
    parts = [
        x,
        *(np.maximum(bent - knot, 0) for knot in (-0.7, 0.7)),
        waves[:, np.tile(seasons.lengths != table.year, 2)],
        *(np.eye(FIELDS[f][1])[field(table.local, f)[rows]] for f in seasons.fields),
    ]
    return np.hstack(parts), columns[:, columns.shape[1] - len(seasons.days) :]


def _series_effects(
    series: np.ndarray, t: np.ndarray, y: np.ndarray, proportional: bool
) -> np.ndarray:
    """Each row's effect in a two-way layout of series and time, by backfitting."""
    index, time = (np.unique(v, return_inverse=True)[1] for v in (series, t.round(2)))
    fit = _series_sizes if proportional else _series_levels
    pairs = zip(y.T, shrinkage(series, y), strict=True)
    return np.array([fit(index, time, *pair) for pair in pairs]).T


def _series_sizes(
    series: np.ndarray, time: np.ndarray, y: np.ndarray, prior: float
) -> np.ndarray:
    """y = size(series) · common(time). The sizes have a mean of 1."""
    size, prior = np.ones(len(y)), prior * y.mean() + 1e-9
    for _ in range(4):
        common = (np.bincount(time, y) / np.bincount(time, size))[time]
        sizes = (np.bincount(series, y) + prior) / (np.bincount(series, common) + prior)
        size = sizes[series] + 0.01
    return size / size.mean()


def _series_levels(
    series: np.ndarray, time: np.ndarray, y: np.ndarray, prior: float
) -> np.ndarray:
    """y = level(series) + common(time). A row's own label is left out."""
    level, count = np.zeros(len(y)), np.bincount(series)[series] + prior
    for _ in range(4):
        own = y - (np.bincount(time, y - level) / np.bincount(time))[time]
        level = np.bincount(series, own)[series] / count
    level = (level * count - own) / (count - 1)
    return level / (level.std() + 1e-9)
