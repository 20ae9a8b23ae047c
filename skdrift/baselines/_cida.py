"""Continuously indexed domain adaptation (Wang et al., 2020)."""

from functools import partial
from typing import Any

from .._network import (
    NetworkClassifier,
    NetworkRegressor,
    Trainer,
    check_number,
    declared,
)
from .._training import Net
from ..nn._adversarial import CIDANet, cida_loss
from ._neural import NeuralBaseline


@declared
class CIDA(NeuralBaseline):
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

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number(self.adversary_weight, "adversary_weight", 0.0)

    def _run_stages(self, trainer: Trainer) -> Net:
        net = self._net(trainer, CIDANet, end=float(trainer.rows.t[-1]))
        objective: Any = partial(
            cida_loss, strength=self.adversary_weight, probabilistic=self.probabilistic
        )
        train, valid = self._split(trainer.rows)
        net.run(
            "train", train, self._epochs(trainer, net), valid=valid, objective=objective
        )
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
