"""Continuously indexed domain adaptation (Wang et al., 2020)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from .._checks import check_number
from .._neural import Classification, Data, NetworkEstimator, Regression
from .._training import TrainingSettings, threads
from ..nn._baselines import CIDANet, cida_loss
from ._neural import NetworkState, encode, n_epochs


class CIDA(NetworkEstimator):
    """Trains encoder, predictor and discriminator at once, by reversing a gradient."""

    def _fit_state(
        self, data: Data, training: TrainingSettings, seed: int
    ) -> NetworkState:
        check_number(self.adversary_weight, "adversary_weight", 0.0)
        encoder, _, rows, shape = encode(data, self.time_column, self.image_shape, seed)
        trainer = data.trainer(training, seed)
        module = trainer.build(CIDANet, rows, shape=shape, end=float(rows.t[-1]))
        net, (train, valid) = trainer.net(module), rows.split(whole_times=False)
        objective: Any = partial(
            cida_loss, strength=self.adversary_weight, probabilistic=self.probabilistic
        )
        with threads(module):
            epochs = n_epochs(trainer, net, rows)
            net.run("train", train, epochs, valid=valid, objective=objective)
        return NetworkState(encoder, data.target, *trainer.finish(net))


class CIDARegressor(Regression, CIDA):
    """Predicts numbers from a code of each row that an adversary cannot date.

    The code is a function of the features and the time, which stops half a training
    span past the data. It suits features that move. A trend in the target itself dates
    the code, so the adversary works against learning one.

    Parameters
    ----------
    probabilistic : bool, default=False
        PCIDA: the discriminator gives a mean and a variance of the time, and is scored
        by their likelihood. Otherwise it is scored by squared error.
    adversary_weight : float, default=1.0
        λ, how hard the encoder works against the discriminator.
    image_shape : tuple of int, optional
        ``(height, width)`` or ``(channels, height, width)``, if the columns beside the
        time are the pixels of images.
    time_column, loss, quantile, max_epochs, lr, batch_size, optimizer, callbacks, \
device, random_state, verbose
        As in :class:`~skdrift.GIRegressor`.

    Attributes
    ----------
    module_, history_, encoder_
        As in :class:`~skdrift.GIRegressor`.

    Examples
    --------
    >>> from skdrift.datasets import make_drifting_trend
    >>> X, y = make_drifting_trend(1000, random_state=0)
    >>> past = X["time"] < 10
    >>> model = CIDARegressor(time_column="time", max_epochs=15, random_state=0)
    >>> model.fit(X[past], y[past]).score(X[~past], y[~past]) > 0.7
    True
    """

    __module__ = "skdrift.baselines"

    def __init__(
        self,
        *,
        time_column: str | int | None = None,
        probabilistic: bool = False,
        adversary_weight: float = 1.0,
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
        self.probabilistic = probabilistic
        self.adversary_weight = adversary_weight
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


class CIDAClassifier(Classification, CIDA):
    """Predicts classes from a code of each row that an adversary cannot date.

    The code is a function of the features and the time, which stops half a training
    span past the data. It suits features that move while the class shares stay.

    Parameters
    ----------
    probabilistic, adversary_weight, image_shape
        As in :class:`CIDARegressor`.
    time_column, class_weight, max_epochs, lr, batch_size, optimizer, callbacks, \
device, random_state, verbose
        As in :class:`~skdrift.GIClassifier`.

    Examples
    --------
    >>> from skdrift.datasets import make_rotating_moons
    >>> X, y = make_rotating_moons(1000, n_periods=5, random_state=0)
    >>> past = X["time"] < 4
    >>> model = CIDAClassifier(time_column="time", max_epochs=15, random_state=0)
    >>> model.fit(X[past], y[past]).score(X[~past], y[~past]) > 0.85
    True
    """

    __module__ = "skdrift.baselines"

    def __init__(
        self,
        *,
        time_column: str | int | None = None,
        probabilistic: bool = False,
        adversary_weight: float = 1.0,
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
        self.probabilistic = probabilistic
        self.adversary_weight = adversary_weight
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
