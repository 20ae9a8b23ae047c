"""A series' history, as the network's inputs and the starting point of its output."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._history import USUAL, History, Keys, Recalled
from .._online.outliers import Hampel, is_wild
from .._table.scaling import squash

MAX_ROWS = 20_000  # That the constants are estimated from.


class Start(NamedTuple):
    """For each row, ``offset + scale · F`` is to match its value."""

    features: np.ndarray
    offset: np.ndarray  # (n, k)
    scale: np.ndarray
    widening: np.ndarray  # (n, 1), of the scale, for a long gap or a new series


@dataclass(frozen=True)
class Memory:
    """The history of the labels without their common level, and how it is read.

    A series' usual value and size are shrunk towards the table's (empirical Bayes).
    The other means are given relative to those, so that all series look alike.
    """

    history: History
    hampel: Hampel
    link: str
    mean: np.ndarray  # (k,), of all the values,
    size: np.ndarray  # and of their absolute values.
    shrinkage: np.ndarray  # In labels.
    power: np.ndarray  # The noise grows as size to this power (Taylor's law).
    spread: np.ndarray  # Of the values round the usual one,
    new_spread: np.ndarray  # and of a new series' values, relative to that.
    limit: np.ndarray  # How far recent means have been from the usual one.
    growth: np.ndarray  # Of the log spread, with the gap.
    season_shrinkage: float = 0.5
    min_size: float = 0.01

    @classmethod
    def fit(
        cls,
        history: History,
        hampel: Hampel,
        link: str,
        keys: Keys,
        cutoff: np.ndarray,
        values: np.ndarray,
    ) -> "Memory":
        """Estimate the constants, from rows in time order that the history holds."""
        k, size = values.shape[1], np.maximum(abs(values).mean(0), 1e-9)
        one, shrunk = np.ones(k), shrinkage(keys.series, values)
        rows = np.random.default_rng(0).permutation(len(values))[:MAX_ROWS]
        seen = history.recall(keys.where(rows), cutoff[rows])
        constants = (
            values.mean(0),
            size,
            shrunk,
            one,
            one,
            one,
            np.inf * one,
            0 * one,
        )
        memory = cls(history, hampel, link, *constants)
        known = seen.n_labels > 0
        if known.sum() < 10:
            return memory
        usual, relative = memory._usual(seen)
        residual = (values[rows] - usual)[known]
        if link != "log":
            pairs = zip(residual.T, relative[known].T, strict=True)
            power = np.array([_power(*pair) for pair in pairs])
            memory = replace(memory, power=power * (link == "identity"))
        spread = root_mean_square(residual / relative[known] ** memory.power)
        scale = spread * relative[known] ** memory.power
        limit = np.quantile(abs(_recent(seen, usual)[known] / scale), 0.999, axis=0)
        new_spread = np.maximum(values.std(0) / spread, 1)
        memory = replace(
            memory, spread=spread, new_spread=new_spread, limit=limit + 0.1
        )
        # How a fast mean's error grows with the gap: one step of Poisson regression.
        change = (values[rows] - seen.means[:, 1])[known]
        sizes, gap = abs(change / scale).clip(0, 10), memory._relative(seen)[-1][known]
        gap = gap - gap.mean()
        growth = (gap * sizes).sum(0) / (sizes.mean(0) + 1e-9) / ((gap**2).sum() + 1)
        return replace(memory, growth=growth.clip(0, 3))

    def start(self, keys: Keys, cutoff: np.ndarray) -> Start:
        """From the labels before each row's cutoff."""
        seen = self.history.recall(keys, cutoff)
        (usual, scale, deviations, gap) = self._relative(seen)
        is_new = seen.n_labels == 0
        # Each column has a spread of about 1.
        columns = (
            deviations.reshape(len(usual), -1),
            np.arcsinh((usual - self.mean) * (3 / self.spread / self.new_spread)) / 2,
            np.log(scale),
            np.log1p(seen.n_labels[:, None]) / 2 - 1,
            3 * gap,
            is_new[:, None],
        )
        features = np.concatenate(columns, axis=1)
        squash(features)
        if self.link != "identity":
            offset = (
                np.log(usual / self.size + self.min_size)
                if self.link == "log"
                else 0 * usual
            )
            return Start(features, offset, np.ones_like(scale), np.ones_like(gap))
        widening = np.exp(gap * self.growth.mean())
        widening[is_new] = self.new_spread.mean()
        return Start(features, usual - self.mean, scale * widening, widening)

    def _relative(self, seen: Recalled) -> tuple[np.ndarray, ...]:
        """The usual value, the noise's scale, the means in those terms, and the gap."""
        usual, relative = self._usual(seen)
        scale = relative**self.power
        is_new = seen.n_labels == 0
        step = self.history.step
        # The network cannot follow a jump larger than any in training. The usual value
        # does, by James-Stein shrinkage, and the older means then matter no more.
        jump = _recent(seen, usual) * ~is_new[:, None]
        limit = self.limit * self.spread * scale
        kept = np.maximum(abs(jump) / limit, 1) ** -2
        means = (seen.means - usual[:, None]) * (kept * ~is_new[:, None])[:, None]
        usual = usual + (seen.means[:, 0] - usual) * (1 - kept)
        seasons = seen.seasons[..., 1:] / (
            seen.seasons[..., :1] + self.season_shrinkage
        )
        deviations = (
            np.concatenate([means, seasons], 1) / (scale * self.spread)[:, None]
        )
        # From about -2/3 for the next step, to 1/3 for the longest gap of training.
        gap = np.log1p(seen.gap[:, None] / step) / math.log(2 + 0.25 / step) - 2 / 3
        return usual, scale, deviations, np.minimum(gap, 1 / 3)

    @property
    def names(self) -> list[str]:
        outputs = (
            [f"_{j}" for j in range(len(self.mean))] if len(self.mean) > 1 else [""]
        )
        means = [
            name + j for name in (*self.history.names, "usual", "size") for j in outputs
        ]
        return [f"history_{name}" for name in (*means, "count", "gap", "is_new")]

    def _usual(self, seen: Recalled) -> tuple[np.ndarray, np.ndarray]:
        """Each row's usual value, and its series' size relative to the table's."""
        count = seen.n_labels[:, None]
        trust = count / (count + self.shrinkage)
        relative = 1 + trust * (seen.size / self.size - 1)
        return self.mean + trust * (
            seen.means[:, USUAL] - self.mean
        ), relative + self.min_size


def _recent(seen: Recalled, usual: np.ndarray) -> np.ndarray:
    """How far the two fastest means all are from the usual value, on one side."""
    fast = seen.means[:, :2] - usual[:, None]
    return fast.min(1).clip(0) + fast.max(1).clip(None, 0)


def shrinkage(series: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The variance within series over that between them, by analysis of variance."""
    _, index, counts = np.unique(series, return_inverse=True, return_counts=True)
    means = np.array([np.bincount(index, v) / counts for v in values.T]).T
    within = ((values - means[index]) ** 2).sum(0) / max(len(values) - len(counts), 1)
    total = values.var(0) + 1e-30
    return np.clip(within / np.maximum(total - within, 1e-9 * total), 1e-6, 10)


def root_mean_square(residuals: np.ndarray) -> np.ndarray:
    """Of each column, without its wild values."""
    tame = np.where(is_wild(residuals), 0, residuals)
    return np.maximum(np.sqrt((tame**2).mean(0)), 1e-3)


def _power(residual: np.ndarray, size: np.ndarray) -> float:
    """The slope of log noise on log size, over ten groups of rows. It leans to 1."""
    groups = np.array_split(np.argsort(size, kind="stable"), 10)
    x, y = np.log([(size[g].mean(), abs(residual[g]).mean() + 1e-9) for g in groups]).T
    x = x - x.mean()
    return float(np.clip((x @ y + 0.05) / (x @ x + 0.05), 0, 1))
