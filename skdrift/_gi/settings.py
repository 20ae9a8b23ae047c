"""What the user asked of a GI estimator, and what is then chosen from the data."""

from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar
from torch import nn

from .._checks import check_number, check_option, is_auto
from .._table import TimeAxis
from ..nn import TimeMLP
from ..nn._protocol import hints_of

OBJECTIVES = ("gi", "erm", "grad_reg", "time_perturb")


@dataclass(frozen=True)
class Settings:
    """The GI estimators' own parameters, checked."""

    module: Any
    time_column: Any
    history: Any
    entity_columns: Any
    objective: str
    gi_weight: Any
    max_delta: Any
    delta_steps: int
    delta_lr: float
    shared_delta: bool
    drift: str
    extrapolation: Any
    seasons: Any
    early_stopping: bool
    incremental: bool
    finetune_epochs: Any
    finetune_window: Any

    @classmethod
    def of(cls, estimator: Any) -> "Settings":
        return cls(*(getattr(estimator, field.name) for field in fields(cls)))

    def __post_init__(self) -> None:
        check_option(self.objective, "objective", OBJECTIVES)
        check_option(self.drift, "drift", ["auto", *SCHEDULES])
        check_number(self.gi_weight, "gi_weight", 0.0, auto=True)
        check_number(self.extrapolation, "extrapolation", 0.0, 1.0, auto=True)
        check_number(self.delta_steps, "delta_steps", 0)
        check_number(self.delta_lr, "delta_lr", 0.0)
        check_number(self.finetune_epochs, "finetune_epochs", 0, auto=True)
        for name in "shared_delta", "early_stopping", "incremental":
            check_scalar(getattr(self, name), name, (bool, np.bool_))
        if not (is_auto(self.history) or isinstance(self.history, bool | np.bool_)):
            raise ValueError(
                f"history must be True, False or 'auto', not {self.history!r}."
            )
        if not (is_auto(self.seasons) or np.ndim(self.seasons) == 1):
            raise ValueError(
                "seasons must be 'auto' or a list, such as ['7D'] or [], not "
                f"{self.seasons!r}."
            )

    @property
    def factory(self) -> Any:
        """The module's class, or an instance to copy."""
        return TimeMLP if self.module is None else self.module

    @property
    def takes_time_features(self) -> bool:
        """A built module has a fixed width, and other classes may count on theirs."""
        is_built = isinstance(self.factory, nn.Module)
        return hints_of(self.factory).time_features and not is_built

    @property
    def remembers(self) -> bool:
        """Whether to look for series, and keep their history."""
        is_named = not (
            is_auto(self.entity_columns) or isinstance(self.factory, nn.Module)
        )
        return unless_auto(self.history, self.takes_time_features or is_named)

    @property
    def finetunes(self) -> bool:
        """By default not after incremental training, whose order that would undo."""
        epochs = self.finetune_epochs
        return not self.incremental if is_auto(epochs) else epochs != 0

    def on_axis(self, axis: TimeAxis) -> "Settings":
        """The same, with each duration as a fraction of the training span."""
        seasons = self.seasons
        if not is_auto(seasons):
            seasons = [axis.length(season) for season in seasons]
            if min(seasons, default=1) <= 0:
                raise ValueError(f"seasons must be positive, not {self.seasons!r}.")
        return replace(
            self,
            seasons=seasons,
            max_delta=_fraction(self.max_delta, "max_delta", axis),
            finetune_window=_fraction(self.finetune_window, "finetune_window", axis),
        )


@dataclass(frozen=True)
class Schedule:
    """How to train for one kind of drift."""

    search_share: float  # Of the automatic number of steps, spent on the older rows,
    final_share: float  # and then on all of them.
    stops_early: bool
    window: float  # Of fine-tuning, in training spans.
    gi_terms: tuple[tuple[float, float], ...]  # (λ, Δ): the usual pair, and another.


SCHEDULES = {
    # A large Δ steadies the newest level, which rests on few rows.
    "irregular": Schedule(
        search_share=0.3,
        final_share=0.68,
        stops_early=True,
        window=0.5,
        gi_terms=((2.0, 0.35), (1.0, 0.05)),
    ),
    # A flow is found late, after a plateau; and a large Δ would straighten it.
    "smooth": Schedule(
        search_share=1.0,
        final_share=1.1,
        stops_early=False,
        window=1.0,
        gi_terms=((1.0, 0.1), (3.0, 0.4)),
    ),
}


@dataclass(frozen=True)
class Hyperparameters:
    """A value for each parameter that the holdout search may choose."""

    drift: str
    extrapolation: float
    gi_weight: float
    max_delta: float

    @property
    def schedule(self) -> Schedule:
        return SCHEDULES[self.drift]


def unless_auto(value: Any, automatic: Any) -> Any:
    return automatic if is_auto(value) else value


def _fraction(value: Any, name: str, axis: TimeAxis) -> Any:
    if is_auto(value):
        return value
    if not isinstance(value, Real) or isinstance(value, np.timedelta64):
        try:
            value = axis.length(value)
        except ValueError as error:
            raise ValueError(
                f"{name} must be a fraction of the training span or, with dates, a "
                f"duration such as '90D', not {value!r}."
            ) from error
    check_number(value, name, 0.0)
    return float(value)
