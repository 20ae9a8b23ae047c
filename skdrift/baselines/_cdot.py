"""Continuous domain adaptation by optimal transport (Ortiz-Jiménez et al., 2020)."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn import config_context
from sklearn.base import is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier

from ._wrapper import Wrapper

_BATCH = 256  # The most points on either side of one coupling.
_SOLVES = 3


class CDOTClassifier(Wrapper):
    """Carry every old row forward to the last period, and train on them all.

    Rows hop from period to period by entropic optimal transport, each within its own
    class, and wait where their class is missing. They move in random batches of at
    most 256, so memory is linear in the rows; time grows with the rows times the
    periods. Needs POT, which the transport extra installs.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The time-blind classifier. ``None`` means histogram gradient boosting.
    time_column, periods
        As in :class:`LastDomain`.
    entropy : float, default=0.02
        Weight of the coupling's entropy, against a median cost of one. More blurs it.
    smoothness : float, default=0.5
        Weight of the penalty on moving far from where the previous hop ended.
    random_state : int, RandomState or None, default=None
        Seeds the batches and the default classifier.

    Examples
    --------
    >>> from sklearn.svm import SVC
    >>> from skdrift.datasets import make_rotating_moons
    >>> X, y = make_rotating_moons(600, n_periods=6, random_state=0)
    >>> past = X["time"] < 5
    >>> model = CDOTClassifier(SVC(), time_column="time", random_state=0)
    >>> model.fit(X[past], y[past]).score(X[~past], y[~past]) > 0.8
    True
    """

    __module__ = "skdrift.baselines"

    def __init__(
        self,
        estimator: Any = None,
        *,
        time_column: str | int | None = None,
        periods: Any = "auto",
        entropy: float = 0.02,
        smoothness: float = 0.5,
        random_state: Any = None,
    ) -> None:
        super().__init__(estimator, time_column=time_column)
        self.periods = periods
        self.entropy = entropy
        self.smoothness = smoothness
        self.random_state = random_state

    def _template(self) -> Any:
        if self.estimator is not None:
            return self.estimator
        with config_context(enable_metadata_routing=True):  # Out of the user's reach.
            return HistGradientBoostingClassifier().set_fit_request(sample_weight=True)

    def _boosters(self) -> list[Any]:
        return []  # Transport averages rows, and category codes have no average.

    def _train(self, x: Any, y: np.ndarray, t: np.ndarray, params: dict) -> None:
        if not is_classifier(self):
            raise TypeError(f"estimator must be a classifier, got {self.estimator!r}.")
        if not (self.entropy > 0 and self.smoothness >= 0):
            raise ValueError("entropy must be positive, and smoothness not negative.")
        random = self.random_state
        if not isinstance(random, np.random.RandomState):
            random = np.random.RandomState(random)
        if self.estimator is None:
            self.estimator_.set_params(random_state=random.randint(2**31))
        periods = self.time_axis_.periods(t, self.periods)
        for label in self.classes_:
            rows = np.flatnonzero(y == label)
            x[rows] = self._carry(x[rows], periods[rows], random)
        self._fit_rows(x, y, params, np.arange(len(y)))

    def _carry(
        self, x: np.ndarray, periods: np.ndarray, random: np.random.RandomState
    ) -> np.ndarray:
        """Move one class's points through each later period that has any."""
        moved = x.copy()
        stops = [np.flatnonzero(periods == period) for period in np.unique(periods)]
        for i, rows in enumerate(stops):
            n_batches = -(-len(rows) // _BATCH)
            for batch in np.array_split(random.permutation(rows), n_batches):
                for hop, stop in enumerate(stops[i + 1 :]):
                    target = x[random.choice(stop, min(len(stop), _BATCH), False)]
                    smoothness = self.smoothness if hop else 0.0
                    moved[batch] = _hop(moved[batch], target, self.entropy, smoothness)
        return moved


def _hop(z: np.ndarray, x: np.ndarray, entropy: float, smoothness: float) -> np.ndarray:
    """Return ΓX, where the coupling Γ of Z with X, its rows normalised, minimises

    ⟨Γ, C⟩ - entropy · H(Γ) + smoothness · ‖ΓX - Z‖² / m,   C = ‖z - x‖² / m,

    and m is the median squared distance. Z is the previous hop's own ΓX.
    """
    cost = cdist(z, x, "sqeuclidean")
    median = np.median(cost) or cost.max() or 1.0
    moved = z
    for step in range(_SOLVES if smoothness else 1):  # Conditional gradient.
        linearised = (cost + 2 * smoothness * (moved - z) @ x.T) / median
        solution = _sinkhorn(linearised, entropy) @ x
        moved = moved + (solution - moved) * 2 / (step + 2)
    return moved


def _sinkhorn(cost: np.ndarray, entropy: float) -> np.ndarray:
    """The entropic coupling of uniform masses, with rows that sum to one."""
    try:
        import ot
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "CDOTClassifier needs POT. Run: pip install POT"
        ) from error

    # Shifting a row or column changes no coupling, and keeps exp(-cost) from vanishing.
    cost = cost - cost.min(1, keepdims=True)
    cost = np.minimum((cost - cost.min(0)) / entropy, 100)
    masses = [np.full(n, 1 / n) for n in cost.shape]
    coupling = ot.sinkhorn(*masses, cost, 1.0, numItermax=100, stopThr=1e-3, warn=False)
    return coupling / coupling.sum(1, keepdims=True)
