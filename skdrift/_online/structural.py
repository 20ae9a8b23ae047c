"""A structural time-series model (Harvey, 1989), written as a Gaussian process.

    value(t) = constant + random walk + passing shock + trend + year + step + noise

Each term has one variance, chosen by marginal likelihood on the whole history. There
are three models of the trend: none, a straight line, and a slope that wanders and
decays (a damped trend). They are averaged by their evidence. A yearly season, and one
step, are kept only where the evidence for them is strong.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import optimize, special
from scipy.linalg import lapack

N_BINS = 100  # Up to twice as many distinct times each get a bin of their own.
N_HARMONICS = 6
SHOCK_LIFE, SLOPE_LIFE = 0.03, 0.4  # In training spans.
TREND_ODDS, YEAR_ODDS = (
    2.5,
    4.0,
)  # The prior log odds against each.
STEP_ODDS = 4.0  # Likewise, before the choice of its time.
MIN_STEP_TIMES = 3  # After a step, to tell it from an odd day.
DIFFUSE = 100.0  # A prior variance that says nothing, for standardised values.


class Bins(NamedTuple):
    """Stretches of time, shorter towards the end, where a forecast starts from."""

    index: np.ndarray  # type: ignore[assignment]  # Each row's bin.
    t: np.ndarray  # Each bin's mean time,
    n_times: np.ndarray  # its number of distinct times,
    width: np.ndarray  # from the first of them to the last,
    harmonics: np.ndarray  # and its mean of the year's harmonics.

    @classmethod
    def of(cls, t: np.ndarray, year: float | None) -> "Bins":
        times, rows = np.unique(t, return_inverse=True)
        index = np.arange(len(times))
        if len(times) > 2 * N_BINS:
            age = (times[-1] - times) / np.ptp(times)
            rank = np.floor(age ** (2 / 3) * N_BINS) + np.minimum(index[::-1], 5)
            index = np.unique(-rank, return_inverse=True)[1]
        starts, n_times = np.flatnonzero(np.diff(index, prepend=-1)), np.bincount(index)
        means = np.add.reduceat(np.c_[times, harmonics(times, year)], starts)
        means /= n_times[:, None]
        width = times[starts + n_times - 1] - times[starts]
        return cls(index[rows], means[:, 0], n_times, width, means[:, 1:])


class Means(NamedTuple):
    """A value for each bin."""

    bins: Bins
    values: np.ndarray
    noise: np.ndarray  # (bins,), their sampling variance
    columns: np.ndarray  # (bins, p), which the values hold with standard normal weights
    may_step: np.ndarray | bool = True  # (bins,), where a step is credible

    @property
    def centre(self) -> float:
        return float(np.average(self.values, weights=1 / self.noise))

    @property
    def scale(self) -> float:
        spread = np.average((self.values - self.centre) ** 2, weights=1 / self.noise)
        return float(np.sqrt(spread + self.noise.min()))

    def covariance(self, term: str | float) -> np.ndarray:
        """Of the standardised values: "fixed", or one term's at a variance of 1."""
        bins = self.bins
        if term == "fixed":
            known = self.columns @ self.columns.T
            return (
                DIFFUSE
                + (known + np.diag(self.noise)) / self.scale**2
                + 1e-7 * np.eye(len(bins.t))
            )
        if term == "noise":
            return np.diag(bins.n_times.mean() / bins.n_times)
        if term == "year":
            return bins.harmonics @ bins.harmonics.T
        if isinstance(term, float):  # A step may come part of the way through its bin.
            return kernel(term, bins.t[:, None], bins.t) + np.diag(bins.t == term)
        # A random walk's mean over a bin varies less than its value does at one time.
        averaged = np.diag(bins.width * (1 + 1 / bins.n_times) / 6 * (term == "walk"))
        return kernel(term, bins.t[:, None], bins.t) - averaged


def harmonics(t: np.ndarray, year: float | None) -> np.ndarray:
    """Sines and cosines of the year, smaller the faster they are."""
    order = np.arange(1, 1 + (N_HARMONICS if year else 0))
    angle = (2 * np.pi * (t / (year or 1) % 1))[:, None] * order
    return np.hstack([np.sin(angle) / order**0.5, np.cos(angle) / order**0.5])


def kernel(term: str | float, s: np.ndarray, t: np.ndarray) -> np.ndarray:
    """The covariance of one term between two times, which broadcast.

    A number stands for a step just before that time.
    """
    if isinstance(term, float):
        return 1.0 * (np.minimum(s, t) >= term)
    if term == "walk":
        return np.minimum(s, t)
    if term == "shock":
        return np.exp(-abs(s - t) / SHOCK_LIFE)
    if term == "line":
        return (s - 0.5) * (t - 0.5)
    # The integral of an Ornstein-Uhlenbeck slope.
    s, t = s / SLOPE_LIFE, t / SLOPE_LIFE
    decays = np.exp(-s) + np.exp(-t) - np.exp(-abs(s - t))
    return SLOPE_LIFE**2 * (2 * np.minimum(s, t) + decays - 1)


@dataclass(frozen=True)
class Posterior:
    """One set of terms, fitted to the bins' values."""

    bins: Bins
    variances: dict[str | float, float]
    centre: float
    scale: float
    precision: np.ndarray  # K⁻¹, of the standardised values
    alpha: np.ndarray  # K⁻¹ times them
    evidence: float  # The log marginal likelihood.

    @classmethod
    def fit(cls, means: Means, start: dict[str | float, float]) -> "Posterior":
        """``start`` names the terms, each with the variance to start from."""
        bins, centre, scale = means.bins, means.centre, means.scale
        y, fixed = (means.values - centre) / scale, means.covariance("fixed")
        terms = np.array([means.covariance(term).ravel() for term in start])

        def solve(logs: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
            matrix = fixed + (np.exp(logs) @ terms).reshape(fixed.shape)
            root = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)[0]
            half_log_det = np.log(root.diagonal()).sum()
            lower = lapack.dpotri(root, lower=True, overwrite_c=True)[0]
            precision = lower + lower.T
            precision.flat[:: len(y) + 1] /= 2
            alpha = precision @ y
            return precision, alpha, y @ alpha / 2 + half_log_det

        def loss(logs: np.ndarray) -> tuple[float, np.ndarray]:
            """-log p(y), and its gradient tr((K⁻¹ - ααᵀ)·∂K) / 2."""
            precision, alpha, value = solve(logs)
            slope = terms @ (precision - np.outer(alpha, alpha)).ravel()
            # The constant makes the optimizer's relative tolerance an absolute one.
            return value + 1e3, slope * np.exp(logs) / 2

        logs = optimize.fmin_l_bfgs_b(
            loss, np.log([*start.values()]), bounds=[(-14, 8)] * len(start), factr=1e11
        )[0]
        precision, alpha, value = solve(logs)
        variances = dict(zip(start, np.exp(logs), strict=True))
        evidence = -value - len(y) * np.log(scale)
        return cls(bins, variances, centre, scale, precision, alpha, evidence)

    @property
    def season(self) -> np.ndarray:
        """The coefficients of the harmonics."""
        variance = self.scale * self.variances.get("year", 0)
        return variance * self.alpha @ self.bins.harmonics

    def likeliest_step(self, credible: np.ndarray | bool) -> float | None:
        """The time with the highest score (sᵀα)² / sᵀK⁻¹s, where s is a step there."""
        steps = np.triu(np.ones(self.precision.shape))
        scores = (steps @ self.alpha) ** 2 / (steps @ self.precision * steps).sum(1)
        scores[(steps @ self.bins.n_times < MIN_STEP_TIMES) | steps.all(1)] = 0
        scores *= credible
        return (
            float(self.bins.t[scores.argmax()])
            if scores.max() > 2 * STEP_ODDS
            else None
        )

    def predict(self, t: np.ndarray, omit: tuple = ()) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance at any times, without the season and the noise.

        The terms in ``omit`` are left out too.
        """
        cross, own = np.full((len(t), len(self.alpha)), DIFFUSE), DIFFUSE
        for term, variance in self.variances.items():
            name = "step" if isinstance(term, float) else term
            if name not in ("noise", "year", *omit):
                cross += variance * kernel(term, t[:, None], self.bins.t)
                own += variance * kernel(term, t, t)
        left = np.maximum(own - (cross @ self.precision * cross).sum(1), 0)
        return self.centre + self.scale * cross @ self.alpha, self.scale**2 * left


@dataclass(frozen=True)
class Average:
    """Models of the trend, each with its posterior probability."""

    models: list[Posterior]
    weights: np.ndarray
    evidence: float

    @classmethod
    def fit(cls, means: Means, trends: bool = True) -> "Average":
        start: dict = dict.fromkeys(["noise", "walk", "shock"], 0.1)
        models, odds = [Posterior.fit(means, start)], 0.0
        if means.bins.harmonics.size:
            yearly = Posterior.fit(means, start | {"year": 0.1})
            if yearly.evidence > models[0].evidence + YEAR_ODDS:
                models, odds = [yearly], YEAR_ODDS
        if step := models[0].likeliest_step(means.may_step):
            start = dict.fromkeys(models[0].variances, 0.01) | {step: 10.0}
            stepped = Posterior.fit(means, start)
            cost = STEP_ODDS + np.log(len(means.values))
            if stepped.evidence > models[0].evidence + cost:
                models, odds = [stepped], odds + cost
        for trend in ("line", "slope") if trends else ():
            plain = models[0].variances
            start = {k: max(v, 1e-4) for k, v in plain.items()} | {trend: 1.0}
            start["walk"] = max(plain["walk"] / 10, 1e-3)
            models.append(Posterior.fit(means, start))
        logs = np.array([model.evidence - odds - TREND_ODDS for model in models])
        logs[0] += TREND_ODDS
        return cls(models, special.softmax(logs), special.logsumexp(logs))

    @property
    def season(self) -> np.ndarray:
        return self.weights @ [model.season for model in self.models]

    @property
    def alpha(self) -> np.ndarray:
        """K⁻¹ times the centred values, in their own units."""
        return self.weights @ [model.alpha / model.scale for model in self.models]

    def predict(self, t: np.ndarray, omit: tuple = ()) -> tuple[np.ndarray, np.ndarray]:
        means, variances = np.stack(
            [model.predict(t, omit) for model in self.models], 1
        )
        mean = self.weights @ means
        return mean, self.weights @ (variances + (means - mean) ** 2)
