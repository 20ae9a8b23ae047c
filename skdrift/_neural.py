"""The scikit-learn side of an estimator that is a network F(x, t) on a table.

It checks the arguments, and freezes the parameters. A function then maps those to a
fitted state, which the estimator keeps in ``state_`` and asks for every answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Self

import numpy as np
import torch
from scipy import special
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from ._base import ADAPTING, Estimator, atomic
from ._checks import check_option, check_share, draw_seed, unknown_name
from ._online.likelihood import LOSSES, Likelihood, all_logits
from ._table import check_table, check_targets, check_weights, take_rows
from ._training import Labels, Numbers, Target, Trainer, TrainingSettings, on_cpu

ROUTES = ("module__", "optimizer__", "callbacks__")


@dataclass(frozen=True)
class Data:
    """A checked table and its labels, without the rows of weight 0."""

    X: Any
    y: np.ndarray  # (n, outputs), as ``target`` encodes it
    weight: np.ndarray  # (n,)
    target: Target

    @classmethod
    def of(cls, X: Any, y: np.ndarray, weight: np.ndarray, target: Target) -> "Data":
        encoded, weight = target.encode(y), target.weigh(y, weight)
        if weight.all():
            return cls(X, encoded, weight, target)
        kept = np.flatnonzero(weight)
        return cls(take_rows(X, kept), encoded[kept], weight[kept], target)

    def trainer(self, settings: TrainingSettings, seed: int) -> Trainer:
        generator = torch.Generator().manual_seed(seed)
        return Trainer(settings, self.target, len(self.y), generator)


def fitted(path: str) -> Any:
    """A fitted attribute, which is a part of the fitted state."""
    part = attrgetter(path)
    return property(lambda self: part(self._state))


class TableEstimator(Estimator):
    """Reads tables and labels, and keeps what it has learnt in ``state_``."""

    _target_type: Any

    @property
    def _state(self) -> Any:
        if "state_" not in vars(self):
            check_is_fitted(self, "state_")
        return self.state_

    def _table(self, X: Any) -> Any:
        return check_table(self, X, reset=False)

    def _read(
        self, X: Any, y: Any, sample_weight: Any, *, reset: bool
    ) -> tuple[Any, np.ndarray, np.ndarray]:
        X, y = check_table(self, X, reset=reset), self._target_type.read(y)
        check_targets(y, X.shape[0])
        return X, y, check_weights(sample_weight, len(y))

    def _adapt(self, X: Any, y: Any, sample_weight: Any) -> Self:
        target = self._state.target
        data = Data.of(*self._read(X, y, sample_weight, reset=False), target)
        if len(data.y):
            with ADAPTING:
                self.state_ = self._state.adapted(data)
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags


class NetworkEstimator(TableEstimator):
    """Also takes skorch's ``module__*``, ``optimizer__*`` and ``callbacks__*``."""

    module_ = fitted("module")
    history_ = fitted("epochs")
    encoder_ = fitted("encoder")
    time_axis_ = fitted("encoder.time_")

    _unknown: Sequence[str] = ()

    @atomic
    @on_cpu()
    @torch.inference_mode(False)
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to a table with a time column.

        Parameters
        ----------
        X : pandas or polars frame, or array
            The rows, in any order.
        y : array-like
        sample_weight : array-like of shape (n,), optional
            Rows of weight 0 are ignored.
        """
        self._refuse_unknown()
        training = TrainingSettings(
            self.max_epochs,
            self.lr,
            self.batch_size,
            self.optimizer,
            self.callbacks,
            self.device,
            self.verbose,
            self._routed(),
        )
        X, y, weight = self._read(X, y, sample_weight, reset=True)
        data = Data.of(X, y, weight, self._fit_target(y, weight))
        with torch.autocast(torch.device(self.device).type, enabled=False):
            self.state_ = self._fit_state(data, training, draw_seed(self.random_state))
        return self

    def module_inputs(self, X: Any) -> tuple[Tensor, Tensor]:
        """The ``x`` and ``t`` that ``module_`` is given for the rows of a table."""
        with on_cpu():
            return self._state.module_inputs(self._table(X))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, the routed ones included."""
        return super().get_params(deep=False) | self._routed()

    def set_params(self, **params: Any) -> Self:
        """Set the parameters, the routed ones included."""
        routed = {k: params.pop(k) for k in list(params) if k.startswith(ROUTES)}
        super().set_params(**params)
        self._route(routed)
        return self

    def _fit_state(self, data: Data, training: TrainingSettings, seed: int) -> Any:
        raise NotImplementedError

    def _route(self, routed: dict[str, Any]) -> None:
        self.__dict__.update(routed)
        if unknown := [name for name in routed if not name.startswith(ROUTES)]:
            self._unknown = unknown  # scikit-learn wants errors left to fit.

    def _routed(self) -> dict[str, Any]:
        state = vars(self).items()
        return {k: v for k, v in state if k.startswith(ROUTES) or k in self._unknown}

    def _refuse_unknown(self) -> None:
        for name in self._unknown:
            argument = name.partition("_")[2].lstrip("_")  # As in module_width.
            known = [*self._get_param_names(), *(route + argument for route in ROUTES)]
            raise unknown_name(name, type(self).__name__, known)


class Regression(MultiOutputMixin, RegressorMixin):
    """Makes a network estimator predict one or several numbers."""

    _target_type = Numbers
    _state: Any
    _table: Any

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row's target at its own time."""
        state = self._state
        return state.target.decode(
            state.target.likelihood.mean(state.outputs(self._table(X)))
        )

    def _fit_target(self, y: np.ndarray, weight: np.ndarray) -> Numbers:
        check_option(self.loss, "loss", LOSSES)
        quantile = (
            check_share(self.quantile, "quantile") if self.loss == "quantile" else 0.5
        )
        return Numbers.fit(y, weight, Likelihood(self.loss, quantile))


class Classification(ClassifierMixin):
    """Makes a network estimator predict one of two or more classes."""

    _target_type = Labels
    _state: Any
    _table: Any
    classes_ = fitted("target.classes")

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, for each row at its own time."""
        return special.softmax(all_logits(self._logits(X)), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        codes = self.predict_proba(X).argmax(1)
        return self.classes_[codes]

    def _logits(self, X: Any) -> np.ndarray:
        return self._state.outputs(self._table(X))

    def _fit_target(self, y: np.ndarray, weight: np.ndarray) -> Labels:
        return Labels.fit(y, weight, self.class_weight)
