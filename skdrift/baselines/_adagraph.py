"""AdaGraph: batch norms linked through a graph of periods (Mancini et al., 2019)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._neural import Classification, Data, NetworkEstimator, Regression
from .._table import TimeAxis
from .._training import Batches, TrainingSettings, threads
from ..nn._baselines import AdaGraphNet
from ._neural import NetworkState, encode, n_epochs

MIN_ROWS = 16  # In a period, for a variance.
MAX_PERIODS = 1000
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


def period_starts(axis: TimeAxis, t: np.ndarray, periods: Any) -> Tensor:
    """From times in float64: in float32, a midnight may fall in the day before."""
    t, cuts = np.sort(t), [0]
    for row in np.flatnonzero(np.diff(axis.periods(t, periods))) + 1:
        if min(row - cuts[-1], len(t) - row) >= MIN_ROWS:
            cuts.append(int(row))
    if len(cuts) > MAX_PERIODS:
        raise ValueError(
            f"periods={periods!r} makes {len(cuts):,} periods, past the limit "
            f"of {MAX_PERIODS:,}. Use longer ones, or give a count."
        )
    return torch.from_numpy(np.unique(t[cuts].astype(np.float32)))


class AdaGraph(NetworkEstimator):
    """Trains with each period's own batch norm, then with its neighbours' average."""

    @property
    def period_starts_(self) -> np.ndarray:
        return self.module_.starts.float().numpy()

    def _fit_state(
        self, data: Data, training: TrainingSettings, seed: int
    ) -> NetworkState:
        encoder, t, rows, shape = encode(data, self.time_column, self.image_shape, seed)
        starts = period_starts(encoder.time_, t, self.periods)
        times = rows.t.tensor_split(torch.searchsorted(rows.t, starts[1:]))
        centres = torch.stack([part.double().mean().float() for part in times])
        trainer = data.trainer(training, seed)
        module = trainer.build(
            AdaGraphNet, rows, shape=shape, centres=centres, starts=starts
        )
        net, (train, valid) = trainer.net(module), rows.split(whole_times=False)
        batches: Any = partial(PeriodBatches, starts=starts)
        with threads(module):
            epochs = n_epochs(trainer, net, rows)
            net.run("train", train, epochs, valid=valid, batches=batches)
            net.module_.link()
            epochs = max(1, round(LINK_SHARE * epochs))
            net.run("link", rows, epochs, rate=LINK_RATE, batches=batches)
        return NetworkState(encoder, data.target, *trainer.finish(net))


class AdaGraphRegressor(Regression, AdaGraph):
    """Predicts numbers with shared weights, and a batch norm for each period.

    A row is given the periods' norms averaged by nearness in time, so the future looks
    like the last period, learnt with help from the rest.

    Parameters
    ----------
    periods : "auto", int, float or duration, default="auto"
        How to group time: a count, or a length such as ``"1MS"``. "auto" takes each
        distinct time if there are at most 32, and otherwise 10 groups of equal size.
        A period of under 16 rows joins a neighbour, and at most 1000 may remain.
    image_shape : tuple of int, optional
        ``(height, width)`` or ``(channels, height, width)``, if the columns beside the
        time are the pixels of images.
    time_column, loss, quantile, max_epochs, lr, batch_size, optimizer, callbacks, \
device, random_state, verbose
        As in :class:`~skdrift.GIRegressor`.

    Attributes
    ----------
    period_starts_ : ndarray
        Each period's first time, on a scale from 0 to 1 over the training rows.
    module_, history_, encoder_
        As in :class:`~skdrift.GIRegressor`.

    Examples
    --------
    >>> from skdrift.datasets import make_drifting_trend
    >>> X, y = make_drifting_trend(1000, random_state=0)
    >>> past = X["time"] < 10
    >>> model = AdaGraphRegressor(time_column="time", max_epochs=15, random_state=0)
    >>> model.fit(X[past], y[past]).score(X[~past], y[~past]) > 0.7
    True
    """

    __module__ = "skdrift.baselines"

    def __init__(
        self,
        *,
        time_column: str | int | None = None,
        periods: Any = "auto",
        image_shape: Sequence[int] | None = None,
        loss: str = "squared_error",
        quantile: float = 0.5,
        max_epochs: int | str = "auto",
        lr: float | str = "auto",
        batch_size: int | str = "auto",
        optimizer: type[torch.optim.Optimizer] | None = None,
        callbacks: list | None = None,
        device: str | torch.device = "cpu",
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        **routed: Any,
    ) -> None:
        self.time_column = time_column
        self.periods = periods
        self.image_shape = image_shape
        self.loss = loss
        self.quantile = quantile
        self.max_epochs = max_epochs
        self.lr = lr
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose
        self._route(routed)


class AdaGraphClassifier(Classification, AdaGraph):
    """Predicts classes with shared weights, and a batch norm for each period.

    A row is given the periods' norms averaged by nearness in time, so the future looks
    like the last period, learnt with help from the rest.

    Parameters
    ----------
    periods, image_shape
        As in :class:`AdaGraphRegressor`.
    time_column, class_weight, max_epochs, lr, batch_size, optimizer, callbacks, \
device, random_state, verbose
        As in :class:`~skdrift.GIClassifier`.

    Examples
    --------
    >>> from skdrift.datasets import make_rotating_moons
    >>> X, y = make_rotating_moons(1000, n_periods=5, random_state=0)
    >>> past = X["time"] < 4
    >>> model = AdaGraphClassifier(time_column="time", max_epochs=15, random_state=0)
    >>> model.fit(X[past], y[past]).score(X[~past], y[~past]) > 0.8
    True
    """

    __module__ = "skdrift.baselines"

    def __init__(
        self,
        *,
        time_column: str | int | None = None,
        periods: Any = "auto",
        image_shape: Sequence[int] | None = None,
        class_weight: dict | str | None = None,
        max_epochs: int | str = "auto",
        lr: float | str = "auto",
        batch_size: int | str = "auto",
        optimizer: type[torch.optim.Optimizer] | None = None,
        callbacks: list | None = None,
        device: str | torch.device = "cpu",
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        **routed: Any,
    ) -> None:
        self.time_column = time_column
        self.periods = periods
        self.image_shape = image_shape
        self.class_weight = class_weight
        self.max_epochs = max_epochs
        self.lr = lr
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.callbacks = callbacks
        self.device = device
        self.random_state = random_state
        self.verbose = verbose
        self._route(routed)
