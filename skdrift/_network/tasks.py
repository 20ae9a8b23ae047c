"""Where regressors and classifiers differ: target coding, loss and output."""

from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.class_weight import compute_class_weight

from .._checks import check_number, check_option
from .._table import check_weights
from .._table.targets import read_labels, read_quantities
from .estimator import NetworkEstimator
from .parameters import declared
from .targets import LOSSES, Labels, Numbers


@declared
class NetworkRegressor(MultiOutputMixin, RegressorMixin, NetworkEstimator):
    """A network that predicts one or several numbers.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber"}, default="squared_error"
        Huber's loss turns from squared to absolute at one standard deviation of y.
    """

    loss: str = "squared_error"
    if TYPE_CHECKING:
        target_: Numbers = field(init=False)

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's target at its own time."""
        output = self._outputs(X).numpy()
        return self.target_.decode(output)

    def _read_target(self, y: Any) -> np.ndarray:
        return read_quantities(y)

    def _fit_target(self, y: Any, weight: np.ndarray) -> tuple[Numbers, np.ndarray]:
        check_option(self.loss, "loss", LOSSES)
        return Numbers.fit(y[weight > 0], weight[weight > 0], self.loss), weight


@declared
class NetworkClassifier(ClassifierMixin, NetworkEstimator):
    """A network that predicts one of two or more classes.

    Parameters
    ----------
    class_weight : dict, "balanced" or None, default=None
        Multiplies the weight of each class's rows.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of the columns of ``predict_proba``.
    """

    class_weight: dict | str | None = None
    if TYPE_CHECKING:
        target_: Labels = field(init=False)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, for each row at its own time."""
        output = self._outputs(X)
        return self.target_.probabilities(output).numpy()

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        codes = self.predict_proba(X).argmax(1)
        return self.classes_[codes]

    def _read_target(self, y: Any) -> np.ndarray:
        return read_labels(y)

    def _fit_target(self, y: Any, weight: np.ndarray) -> tuple[Labels, np.ndarray]:
        target = Labels.fit(y)
        self.classes_ = target.classes
        codes = np.searchsorted(target.classes, y)
        if self.class_weight is None:
            factors = np.ones(len(target.classes))
        elif isinstance(self.class_weight, dict):
            for label, factor in self.class_weight.items():
                check_number(factor, f"class_weight[{label!r}]", 0.0)
            factors = compute_class_weight(
                self.class_weight, classes=self.classes_, y=y
            )
        else:
            check_option(self.class_weight, "class_weight", ["balanced"])
            totals = np.bincount(codes, weight)
            factors = 1 / np.where(totals > 0, totals, 1)
        weighted = check_weights(weight * factors[codes], len(y))
        self.class_weight_ = factors * weight.sum() / weighted.sum()
        return target, weighted

    def _weighted(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return weight * self.class_weight_[np.searchsorted(self.classes_, y)]
