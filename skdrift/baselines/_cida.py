"""Continuously indexed domain adaptation (Wang et al., 2020)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from skdrift._network import (
    NetworkClassifier,
    NetworkEstimator,
    NetworkRegressor,
    Trainer,
    check_number,
    declared,
    is_auto,
)
from skdrift._training import Net, Rows
from skdrift.nn._adversarial import CIDANet, cida_loss
from skdrift.nn._images import shape_of

LR, STEPS = 0.01, 1000
FEWEST_TO_VALIDATE = 200


@declared
class BaselineNetwork(NetworkEstimator):
    """A baseline with a network of its own: dense for a table, convolutional for images.

    Parameters
    ----------
    image_shape : tuple of int, optional
        ``(height, width)`` or ``(channels, height, width)``, if the columns beside the
        time are the pixels of images.
    """

    image_shape: Sequence[int] | None = None

    def _reads_images(self) -> bool:
        return self.image_shape is not None

    def _net(self, trainer: Trainer, recipe: type, **offered: Any) -> Net:
        sample, shape = trainer.rows.thinned(8192).take().x, None
        if self._reads_images():
            n_numeric = self.encoder_.n_numeric_
            shape = shape_of(self.image_shape, sample.shape[1], n_numeric)
        module = trainer.build(recipe, sample=sample, shape=shape, **offered)
        return trainer.net(module, LR)

    def _epochs(self, trainer: Trainer) -> int:
        if not is_auto(self.max_epochs):
            return int(self.max_epochs)
        n = len(trainer.rows)
        steps = STEPS * max((n / 25_000) ** 0.5, min(0.2 + n / 2000, 1))
        return trainer.epochs(trainer.rows, steps)

    @staticmethod
    def _split(rows: Rows) -> tuple[Rows, Rows | None]:
        """Hold out a tenth, in short blocks all along the span, to stop early on."""
        if len(rows) < FEWEST_TO_VALIDATE:
            return rows, None
        held = torch.arange(len(rows)) * 200 // len(rows) % 10 == 4
        return rows.where(~held), rows.where(held).thinned(4096)


@declared
class CIDA(BaselineNetwork):
    """Trains encoder, predictor and discriminator at once, by reversing a gradient.

    Parameters
    ----------
    probabilistic : bool, default=False
        PCIDA: the discriminator gives a mean and a variance of the time, and is scored
        by their likelihood. Otherwise it is scored by squared error.
    adversary_weight : float, default=1.0
        λ, how hard the encoder works against the discriminator.
    """

    probabilistic: bool = False
    adversary_weight: float = 1.0

    def _train(self, trainer: Trainer) -> Net:
        check_number(self.adversary_weight, "adversary_weight", 0.0)
        net = self._net(trainer, CIDANet, end=float(trainer.rows.t[-1]))
        objective: Any = partial(
            cida_loss, strength=self.adversary_weight, probabilistic=self.probabilistic
        )
        train, valid = self._split(trainer.rows)
        net.run("train", train, self._epochs(trainer), valid=valid, objective=objective)
        net.module_.double()  # In float32, a row's last digits depend on the batch.
        return net


@declared
class CIDARegressor(CIDA, NetworkRegressor):
    """Predicts numbers from a code of each row that an adversary cannot date.

    The code is a function of the features and the time, which stops half a training
    span past the data. It suits features that move. A trend in the target itself dates
    the code, so the adversary works against learning one.

    Examples
    --------
    >>> from skdrift.datasets import make_drifting_trend
    >>> X, y = make_drifting_trend(1000, random_state=0)
    >>> past = X["time"] < 10
    >>> model = CIDARegressor(time_column="time", max_epochs=15, random_state=0)
    >>> model.fit(X[past], y[past]).score(X[~past], y[~past]) > 0.7
    True
    """


@declared
class CIDAClassifier(CIDA, NetworkClassifier):
    """Predicts classes from a code of each row that an adversary cannot date.

    The code is a function of the features and the time, which stops half a training
    span past the data. It suits features that move while the class shares stay.

    Examples
    --------
    >>> from skdrift.datasets import make_rotating_moons
    >>> X, y = make_rotating_moons(1000, n_periods=5, random_state=0)
    >>> past = X["time"] < 4
    >>> model = CIDAClassifier(time_column="time", max_epochs=15, random_state=0)
    >>> model.fit(X[past], y[past]).score(X[~past], y[~past]) > 0.85
    True
    """
