"""Batch norms linked through a graph of periods (Mancini et al., 2019)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._network import NetworkClassifier, NetworkRegressor, Trainer, declared
from .._training import Batches, Net
from ..nn._graph import AdaGraphNet
from ._neural import NeuralBaseline

FEWEST_ROWS = 16
MOST_PERIODS = 1000
LINK_SHARE, LINK_RATE = 0.2, 0.3  # Of the first stage's epochs and rate.


@dataclass(kw_only=True)
class PeriodBatches(Batches):
    """Batches of one period each, in random order."""

    starts: Tensor

    def __post_init__(self) -> None:
        period = torch.bucketize(self.rows.t, self.starts, right=True)
        self.parts = [
            Batches(self.rows.where(period == k), self.batch_size, self.generator)
            for k in period.unique()
        ]

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __iter__(self) -> Iterator[tuple[dict[str, Tensor], Tensor]]:
        streams = [iter(part) for part in self.parts]
        turns = torch.repeat_interleave(torch.tensor(list(map(len, self.parts))))
        order = torch.randperm(len(turns), generator=self.generator)
        return (next(streams[k]) for k in turns[order].tolist())


@declared
class AdaGraph(NeuralBaseline):
    """Trains with each period's own batch norm, then with its neighbours' average.

    Parameters
    ----------
    periods : "auto", int, float or duration, default="auto"
        How to group time: a count, or a length such as ``"1MS"``. "auto" takes each
        distinct time if there are at most 32, and otherwise 10 groups of equal size.
        A period of under 16 rows joins a neighbour, and at most 1000 may remain.

    Attributes
    ----------
    period_starts_ : ndarray
        Each period's first time, on a scale from 0 to 1 over the training rows.
    """

    periods: Any = "auto"

    def _fit_features(self, x: np.ndarray, t: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Find the periods now: in float32, a midnight may fall in the day before."""
        t, cuts = np.sort(t), [0]
        for row in (
            np.flatnonzero(np.diff(self.time_axis_.periods(t, self.periods))) + 1
        ):
            if min(row - cuts[-1], len(t) - row) >= FEWEST_ROWS:  # For a variance.
                cuts.append(int(row))
        if len(cuts) > MOST_PERIODS:
            raise ValueError(
                f"periods={self.periods!r} makes {len(cuts):,} periods, past the limit "
                f"of {MOST_PERIODS:,}. Use longer ones, or give a count."
            )
        self.period_starts_ = np.unique(t[cuts].astype(np.float32))
        return x

    def _run_stages(self, trainer: Trainer) -> Net:
        rows = trainer.rows
        starts = torch.tensor(self.period_starts_)
        times = rows.t.tensor_split(torch.searchsorted(rows.t, starts[1:]))
        centres = torch.stack([t.double().mean().float() for t in times])
        net = self._net(trainer, AdaGraphNet, centres=centres, starts=starts)
        batches: Any = partial(PeriodBatches, starts=starts)
        (train, valid), epochs = self._split(rows), self._epochs(trainer, net)
        net.run("train", train, epochs, valid=valid, batches=batches)
        net.module_.link()
        epochs = max(1, round(LINK_SHARE * epochs))
        net.run("link", rows, epochs, rate=LINK_RATE, batches=batches)
        return net


@declared
class AdaGraphRegressor(AdaGraph, NetworkRegressor):
    """Predicts numbers with shared weights, and a batch norm for each period.

    A row is given the periods' norms averaged by nearness in time, so the future looks
    like the last period, learnt with help from the rest.

    Examples
    --------
    >>> from skdrift.datasets import make_drifting_trend
    >>> X, y = make_drifting_trend(1000, random_state=0)
    >>> past = X["time"] < 10
    >>> model = AdaGraphRegressor(time_column="time", max_epochs=15, random_state=0)
    >>> model.fit(X[past], y[past]).score(X[~past], y[~past]) > 0.7
    True
    """


@declared
class AdaGraphClassifier(AdaGraph, NetworkClassifier):
    """Predicts classes with shared weights, and a batch norm for each period.

    A row is given the periods' norms averaged by nearness in time, so the future looks
    like the last period, learnt with help from the rest.

    Examples
    --------
    >>> from skdrift.datasets import make_rotating_moons
    >>> X, y = make_rotating_moons(1000, n_periods=5, random_state=0)
    >>> past = X["time"] < 4
    >>> model = AdaGraphClassifier(time_column="time", max_epochs=15, random_state=0)
    >>> model.fit(X[past], y[past]).score(X[~past], y[~past]) > 0.8
    True
    """
