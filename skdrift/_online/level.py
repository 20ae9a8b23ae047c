"""The level of a target over time, told apart from what its features explain.

    link(E y) = design·β + level(t),   with level(t) from the structural model.

This linear mixed model is fitted by iteratively reweighted least squares. β comes from
the differences within each time bin. What they leave unknown, as for a column that
changes slowly, is integrated out of the structural model of the bins' means. Only the
level is kept: the network learns the rest.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage

from .likelihood import Likelihood
from .outliers import is_wild
from .structural import SHOCK_LIFE, Average, Bins, Means, harmonics

MAX_OUTPUTS = 16  # With more, each level is a constant.
N_ROUNDS = 5  # Of reweighting.
DESIGN_VARIANCE = 2.0  # Of design·β before any data, over that of the target.
DAY_VARIANCE = 1e3  # Likewise of a special day's effect, which is all but free.
AHEAD = np.geomspace(2e-3, 20, 80)  # Where the forecast is tabulated, in spans.
MAX_GROWTH = 10.0  # Of a logarithm, past the last row.
MAX_STEP = 3.0  # Of a logit or a logarithm, in one round.
MAX_REACH = 3.0  # The trend levels off towards this many spans' worth.


@dataclass(frozen=True)
class Level:
    """Moves an output u to ``origin + d·shift + (1 + d·gain)·u``.

    d = trend(t) + season(t) + special days. On a log scale, the first two compound.
    """

    end: float  # The last training time.
    knots: np.ndarray
    trend: np.ndarray  # (k, knots), interpolated between them
    variance: np.ndarray  # (k, knots), of the trend
    year: float | None
    season: np.ndarray  # (harmonics, k)
    days: np.ndarray  # (special days, k)
    log: np.ndarray  # (k,)
    origin: np.ndarray
    shift: np.ndarray
    gain: np.ndarray
    min_scale: float = 0.02  # What is left to the features once a level has died out.

    @classmethod
    def constant(cls, origin: np.ndarray) -> "Level":
        k = len(origin)
        flat, none, zero = np.zeros((k, 1)), np.zeros((0, k)), np.zeros(k)
        return cls(
            0.0, zero[:1], flat, flat, None, none, none, zero > 0, origin, zero, zero
        )

    def at(
        self, t: np.ndarray, days: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The offset and the scale of the output, each (n, k)."""
        d = self._interpolate(self.trend, t)
        if self.year:
            d += harmonics(t, self.year) @ self.season
        if self.log.any():
            d[:, self.log] = np.expm1(d[:, self.log])
        if days is not None and len(self.days):
            d += days @ self.days
        return self.origin + d * self.shift, np.maximum(
            1 + d * self.gain, self.min_scale
        )

    def deviation(
        self, t: np.ndarray, horizon: np.ndarray, u: np.ndarray
    ) -> np.ndarray:
        """The trend's standard deviation so long after a label, as it moves u."""
        offset, scale = self.at(t)
        variance = self._interpolate(self.variance, self.end + horizon.clip(0))
        growth = np.exp(self._interpolate(self.trend, t) * self.log)
        return (
            np.sqrt(variance)
            * growth
            * abs(self.shift + self.gain * (u - offset) / scale)
        )

    def _interpolate(self, table: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.array([np.interp(t, self.knots, row) for row in table]).T


class Sample(NamedTuple):
    """The rows that a level is fitted to, in time order."""

    t: np.ndarray
    y: np.ndarray  # (n, k)
    weight: np.ndarray  # (n,)
    design: np.ndarray  # (n, p), standardised
    days: np.ndarray  # (n, special days), indicators
    offset: np.ndarray | float = 0.0  # Added to the linear predictor.


class Regression(NamedTuple):
    """One output's bin means, net of the design, and what is left within the bins."""

    means: Means
    beta: np.ndarray
    root: np.ndarray  # Of β's covariance.
    effect: np.ndarray  # design·β for each row, less its bin's mean
    residual: np.ndarray
    weight: np.ndarray


def fit_level(
    rows: Sample,
    likelihood: Likelihood,
    *,
    year: float | None = None,
    speed: float = 1.0,
    trends: bool = True,
    zero: np.ndarray | None = None,
    proportional: bool = False,
) -> Level:
    """Fit the level of each output.

    Parameters
    ----------
    year : float, optional
        Its length, if a yearly season is possible.
    speed : float
        How fast time runs for the trend, after the last row.
    trends : bool
        Whether to consider a trend at all.
    zero : ndarray of shape (k,), optional
        The encoded value of 0, for a target that cannot fall below it and so may grow
        in proportion. Elsewhere it is -inf.
    proportional : bool
        Whether every row is known to move in proportion with such a target's level.
    """
    origin = likelihood.constant(rows.y, rows.weight) * np.isscalar(rows.offset)
    bins = Bins.of(rows.t, year)
    if len(bins.t) < 2 or len(origin) > MAX_OUTPUTS:
        return Level.constant(origin)
    end = rows.t[-1]
    knots = np.r_[bins.t[:-1], end, end + AHEAD]
    slowed = np.r_[
        bins.t[:-1], end, end + speed * AHEAD / (1 + (AHEAD / MAX_REACH) ** 4) ** 0.25
    ]
    # A linear model's logits are too crude to place a wandering level by.
    omit = ("walk", "shock", "step") if likelihood.link == "logit" and trends else ()
    sizes = np.full_like(origin, np.inf) if zero is None else origin - zero
    parts = []
    for fit, centre, size in zip(
        _reweigh(rows, likelihood, bins, origin), origin, sizes, strict=True
    ):
        model, slope = _best_scale(
            fit.means._replace(may_step=_may_step(fit, rows.t)),
            centre - size,
            size,
            trends,
        )
        log = not np.isscalar(slope)
        trend, unit = model.predict(slowed, omit)[0], size if log else 1.0
        trend = (
            np.minimum(trend, trend[len(bins.t) - 1] + MAX_GROWTH)
            if log
            else trend - centre
        )
        beta = fit.beta + fit.root @ (slope * model.alpha @ fit.means.columns)
        days = beta[rows.design.shape[1] :] / unit
        trend -= np.average(rows.days @ days, weights=rows.weight)
        gain = 0.0
        if 0 < size < np.inf:
            gain = unit / size * (1 if proportional else _elasticity(fit, centre, size))
        parts.append(
            (trend, model.predict(knots)[1], model.season, days, log, unit, gain)
        )
    trend, variance, season, days, logs, shifts, gains = map(
        np.array, zip(*parts, strict=True)
    )
    year = year if season.any() else None
    return Level(
        end, knots, trend, variance, year, season.T, days.T, logs, origin, shifts, gains
    )


def _reweigh(
    rows: Sample, likelihood: Likelihood, bins: Bins, origin: np.ndarray
) -> list[Regression]:
    """Each output's working regression, after some rounds with a guess at its level."""
    (n, k), p = rows.y.shape, rows.design.shape[1]
    design = np.c_[rows.design, rows.days]
    design = design - np.average(design, axis=0, weights=rows.weight)
    prior = np.r_[
        np.full(p, DESIGN_VARIANCE / max(p, 1)),
        np.full(rows.days.shape[1], DAY_VARIANCE),
    ]
    # All of a softmax's logits move at once, so each goes a little less far.
    damping = 1 - 1 / k if likelihood.link == "logit" and k > 1 else 1
    predictor = np.tile(origin, (n, 1))
    for i in range(2 if likelihood.name == "squared_error" else N_ROUNDS):
        slope, curvature = likelihood.derivatives(rows.offset + predictor, rows.y)
        curvature = np.maximum(curvature, 0.02 * curvature.mean(0) + 1e-12)
        working = predictor - damping * slope / curvature
        weight = rows.weight[:, None] * curvature
        if likelihood.link != "logit" and (i or not np.isscalar(rows.offset)):
            wild = is_wild(slope / np.sqrt(curvature))
            working[wild], weight[wild] = predictor[wild], 1e-6 * weight.mean()
        pairs = zip(working.T, weight.T, strict=True)
        fits = [_regress(bins, design, prior, *pair, rows.weight) for pair in pairs]
        left = np.array([fit.residual + _noise(fit.means)[bins.index] for fit in fits])
        limit = np.inf if likelihood.link == "identity" else MAX_STEP
        predictor = np.clip(working - left.T, predictor - limit, predictor + limit)
    return fits


def _may_step(fit: Regression, t: np.ndarray) -> np.ndarray:
    """Where a step is credible. A late one may be a holiday or a storm, which passes.

    It must be half as large again as every earlier departure that lasted as long.
    """
    bins = fit.means.bins
    values, age = fit.means.values[bins.index] + fit.residual, t[-1] - t
    lengths = age[bins.index.searchsorted(np.arange(len(bins.t)))]
    credible = lengths > SHOCK_LIFE
    for i in np.flatnonzero(~credible & (lengths > 0)):
        window = np.unique(
            np.ceil(age / lengths[i] - 1e-9).clip(1), return_inverse=True
        )[1]
        means = np.bincount(window, fit.weight * values) / np.bincount(
            window, fit.weight
        )
        departures = abs(means[1:] - ndimage.median_filter(means[1:], 5, mode="mirror"))
        credible[i] = abs(means[0] - np.median(means[1:6])) > 1.5 * departures.max()
    return credible


def _best_scale(
    means: Means, zero: float, size: float, trends: bool
) -> tuple[Average, np.ndarray | float]:
    """The model of the means or of their logs, and the slope of that transform."""
    plain = Average.fit(means, trends)
    if not (0 < size < np.inf and (means.values > zero).all()):
        return plain, 1.0
    slope = 1 / (means.values - zero)
    noise, columns = means.noise * slope**2, means.columns * slope[:, None]
    logged = Average.fit(
        means._replace(values=-np.log(slope * size), noise=noise, columns=columns),
        trends,
    )
    is_better = logged.evidence + np.log(slope).sum() > plain.evidence
    return (logged, slope) if is_better else (plain, 1.0)


def _regress(
    bins: Bins,
    design: np.ndarray,
    prior: np.ndarray,
    z: np.ndarray,
    weight: np.ndarray,
    importance: np.ndarray,
) -> Regression:
    """Bayesian regression within the bins. ``prior`` is β's variance over that of z.

    ``importance`` is the part of each weight that says nothing of the row's noise.
    """
    weight = weight / weight.mean()
    starts = np.flatnonzero(np.diff(bins.index, prepend=-1))
    both, totals = np.c_[design, z], np.add.reduceat(weight, starts)
    means = np.add.reduceat(both * weight[:, None], starts) / totals[:, None]
    within = both - means[bins.index]
    scaled = within * np.sqrt(weight)[:, None]
    gram, freedom = scaled.T @ scaled, len(z) - len(starts)
    spread = (
        np.average((z - np.average(z, weights=weight)) ** 2, weights=weight) + 1e-20
    )
    variance = total = gram[-1, -1] / max(freedom, 1) + 1e-8 * spread
    for _ in range(2):  # A row's variance, and β, in turn.
        precision = gram[:-1, :-1] / variance + np.diag(1 / (prior * spread))
        root = linalg.solve_triangular(linalg.cholesky(precision), np.eye(len(prior)))
        beta = root @ (root.T @ gram[:-1, -1]) / variance
        left = max(gram[-1, -1] - beta @ gram[:-1, -1], 0)
        variance = (left + total) / (max(freedom - len(prior), 0) + 1) + 1e-8 * spread
    values, effect = means[:, -1] - means[:, :-1] @ beta, within[:, :-1] @ beta
    # Uneven importance makes the rows count as fewer (Kish's design effect).
    noise = (
        variance * np.average(importance, weights=weight) / importance.mean() / totals
    )
    fitted = Means(bins, values, noise, means[:, :-1] @ root)
    return Regression(fitted, beta, root, effect, within[:, -1] - effect, weight)


def _noise(means: Means) -> np.ndarray:
    """Each mean's sampling error, if the rest is a random walk with some noise."""
    signal = max(1 - 1 / np.mean(1 / means.noise) / means.scale**2, 0.02)
    guess = means.covariance("walk") + 0.1 * np.eye(len(means.noise))
    matrix = means.covariance("fixed") + signal * guess
    return (
        means.noise
        * np.linalg.solve(matrix, means.values - means.centre)
        / means.scale**2
    )


def _elasticity(fit: Regression, origin: float, size: float) -> float:
    """How far the features' effects grow with the level: 0 adds, and 1 multiplies."""
    means, weight = fit.means, fit.weight
    growth = fit.effect * (means.values[means.bins.index] - origin) / size
    prior = 4 * np.mean(weight * fit.residual**2) + 1e-30
    share = (weight * growth) @ fit.residual / ((weight * growth) @ growth + prior)
    return float(np.clip(share, 0, 1))
