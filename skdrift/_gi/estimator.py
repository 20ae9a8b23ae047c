"""The parameters of the GI estimators, and the order of their training."""

import copy
from dataclasses import field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils import check_scalar
from torch import Tensor

from .._network import (
    NetworkEstimator,
    Trainer,
    check_number,
    check_option,
    declared,
    is_auto,
)
from .._training import Net
from ..nn import TimeMLP
from ..nn._hints import hints_of
from .plan import damp, end_of
from .seasons import find_seasons, waves
from .stages import Stages
from .trial import Outcome, choose

OBJECTIVES = ("gi", "erm", "grad_reg", "time_perturb")


@declared
class GIEstimator(NetworkEstimator):
    """Chooses a plan on a forward holdout, pre-trains, then fine-tunes with GI.

    Parameters
    ----------
    module : torch module class or instance, optional
        A network with ``forward(x, t)``; by default :class:`~skdrift.nn.TimeMLP`. An
        instance is copied. A class is given ``n_features`` and ``n_outputs`` if it
        takes them, and any ``module__*`` parameters.
    objective : {"gi", "erm", "grad_reg", "time_perturb"}, default="gi"
        What fine-tuning minimises: the GI loss, or one of its ablations.
    gi_weight : float or "auto", default="auto"
        λ, the weight of the GI term, or of Grad-Reg's penalty.
    max_delta : float, duration or "auto", default="auto"
        Δ, how far GI looks along time: a fraction of the training span, or a duration
        such as ``"90D"``.
    delta_steps : int, default=0
        Steps of ascent towards the worst δ. With 0, δ is random.
    delta_lr : float, default=0.05
        The rate of that ascent.
    shared_delta : bool, default=False
        Use one δ for each batch, not one for each row.
    drift : {"auto", "irregular", "smooth"}, default="auto"
        The form of the built-in networks, and how any module is trained. "irregular"
        embeds each column finely and lets time wiggle; "smooth" moves the inputs along
        a learned flow.
    extrapolation : float or "auto", default="auto"
        How far to trust the trend: 0 holds time still after the last training row,
        and 1 lets it run. It stops half a training span ahead. Seasons always go on.
    seasons : "auto" or list, default="auto"
        Periods whose sine and cosine join the features: durations, or numbers in a
        numeric time column's unit. "auto" takes them from the calendar and the data,
        for the default network only.
    early_stopping : bool, default=True
        Hold short blocks of time out of pre-training, and keep the weights that do
        best on them. Not for smooth drift, nor with ``incremental``.
    incremental : bool, default=False
        Pre-train on one period after another, as the paper's IncFinetune-Time does.
    finetune_epochs : int or "auto", default="auto"
        Passes over the newest rows with the objective. "auto" is 0 if ``incremental``.
        Unless it is 0, the level and gain then catch up with the very last rows.
    finetune_window : float, duration or "auto", default="auto"
        How far back those rows go: a fraction of the training span, or a duration.
        "auto" is half the span, or all of it for smooth drift.

    Attributes
    ----------
    drift_ : str
    extrapolation_, gi_weight_ : float
    max_delta_ : float
        As a fraction of the training span.
    seasons_ : list
        The periods, as ``Timedelta`` or in a numeric time column's unit.
    """

    module: Any = field(default=None, kw_only=False)
    objective: str = "gi"
    gi_weight: float | str = "auto"
    max_delta: Any = "auto"
    delta_steps: int = 0
    delta_lr: float = 0.05
    shared_delta: bool = False
    drift: str = "auto"
    extrapolation: float | str = "auto"
    seasons: Any = "auto"
    early_stopping: bool = True
    incremental: bool = False
    finetune_epochs: int | str = "auto"
    finetune_window: Any = "auto"

    @property
    def seasons_(self) -> list:
        lengths = (self.periods_ * self.time_axis_.span).tolist()
        if self.time_axis_.is_date:
            return [pd.Timedelta(seconds=length).round("ms") for length in lengths]
        return lengths

    @property
    def _recipe(self) -> Any:
        return TimeMLP if self.module is None else self.module

    @property
    def _finetunes(self) -> bool:
        """By default not after incremental training, whose order that would undo."""
        epochs = self.finetune_epochs
        return not self.incremental if is_auto(epochs) else epochs != 0

    def _reads_images(self) -> bool:
        return hints_of(self._recipe).images

    def _is_small(self) -> bool:
        return self._recipe is TimeMLP

    def _fit_features(self, x: np.ndarray, t: np.ndarray, y: np.ndarray) -> np.ndarray:
        if not is_auto(self.seasons):
            self.periods_ = np.array([self.time_axis_.length(s) for s in self.seasons])
            if not (self.periods_ > 0).all():
                raise ValueError(f"seasons must be positive, not {self.seasons!r}.")
        elif self._recipe is TimeMLP:
            self.periods_ = find_seasons(self.time_axis_, x, t, y)
        else:
            self.periods_ = np.empty(0)
        return self._with_seasons(x, t)

    def _train(self, trainer: Trainer) -> Net:
        self._setting("finetune_window", None)  # Check it before training.
        stages = Stages(self, trainer)
        with self._threads():
            trial = choose(self, stages)
            plan, net = trial.plan, stages.net(copy.deepcopy(trial.module))
            stages.pretrain(net, trainer.rows, plan)
            stages.finetune(net, trainer.rows, plan)
            self.drift_, self.extrapolation_ = plan.drift, plan.extrapolation
            self.gi_weight_, self.max_delta_ = plan.gi_weight, plan.max_delta
            self.end_, self.module_ = end_of(trainer.rows.t), net.module_.cpu()
            if isinstance(self.module_, TimeMLP):
                self.module_.double()  # In float32, last digits depend on the batch.
            self._finish(trainer, trial)
        return net

    def _finish(self, trainer: Trainer, trial: Outcome) -> None:
        """Fit whatever rests on the trained module."""
        raise NotImplementedError

    def _module_inputs(self, x: np.ndarray, t: np.ndarray) -> tuple[Tensor, Tensor]:
        time = damp(torch.from_numpy(t)[:, None], self.end_, self.extrapolation_)
        return torch.from_numpy(self._with_seasons(x, t)), time.float()

    def _with_seasons(self, x: np.ndarray, t: np.ndarray) -> np.ndarray:
        if not len(self.periods_):
            return x
        return np.concatenate([x, waves(t, self.periods_)], axis=1, dtype=np.float32)

    def _setting(self, name: str, automatic: Any) -> Any:
        """A parameter's value, unless it is "auto". Durations become lengths of t."""
        value = getattr(self, name)
        if is_auto(value):
            return automatic
        if name not in ("max_delta", "finetune_window"):
            return value
        is_fraction = isinstance(value, Real) and not isinstance(value, np.timedelta64)
        try:
            length = value if is_fraction else self.time_axis_.length(value)
        except ValueError as error:
            raise ValueError(
                f"{name} must be a fraction of the training span or, with dates, a "
                f"duration such as '90D', not {value!r}."
            ) from error
        check_number(length, name, 0.0)
        return float(length)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_option(self.objective, "objective", OBJECTIVES)
        check_option(self.drift, "drift", ["auto", "irregular", "smooth"])
        check_number(self.gi_weight, "gi_weight", 0.0, auto=True)
        check_number(self.extrapolation, "extrapolation", 0.0, 1.0, auto=True)
        check_number(self.delta_steps, "delta_steps", 0)
        check_number(self.delta_lr, "delta_lr", 0.0)
        check_number(self.finetune_epochs, "finetune_epochs", 0, auto=True)
        for name in "shared_delta", "early_stopping", "incremental":
            check_scalar(getattr(self, name), name, (bool, np.bool_))
        if not (is_auto(self.seasons) or np.ndim(self.seasons) == 1):
            raise ValueError(
                "seasons must be 'auto' or a list, such as ['7D'] or [], not "
                f"{self.seasons!r}."
            )
