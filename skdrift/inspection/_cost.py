"""What a model loses as it ages, and what retraining and ``adapt`` win back.

The later half of the times is cut into blocks. A model is trained before each block and
predicts all the later ones, so that models of every age are compared on the same rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from .._compose import steps
from .._table import TimeAxis
from ..model_selection import backtest
from ._words import duration, number, percent

N_BLOCKS, N_UPDATES = 6, 18
MIN_ROWS = 200
TOLERANCE = 0.05  # The mean share of extra error that is put up with.
NEGLIGIBLE = 0.1  # Errors under this share of the target's spread are all as good.


@dataclass(frozen=True)
class Cost:
    """``errors[i, j]`` is that in block j of the model trained just before block i."""

    errors: np.ndarray
    adapted: np.ndarray | None  # By block, of the first model with updates.
    ages: np.ndarray  # Of the first model at each block's end, in spans.
    metric: str
    spread: float  # The error of each block's own mean, on average.

    @classmethod
    def measure(
        cls,
        model: Any,
        X: Any,
        y: np.ndarray,
        t: np.ndarray,
        time_column: Any,
        of_classes: bool,
    ) -> "Cost | None":
        times, rank = np.unique(t, return_inverse=True)
        half = len(times) // 2
        n_blocks = min(N_BLOCKS, len(times) - half)
        if len(t) < MIN_ROWS or n_blocks < 3 or (rank < half).sum() < MIN_ROWS / 10:
            return None
        block = (rank - half) * n_blocks // (len(times) - half)
        folds = [
            (np.flatnonzero(block < i), np.flatnonzero(block >= i))
            for i in range(n_blocks)
        ]

        def errors(cv: list, blocks: int | None) -> tuple[np.ndarray, ...]:
            """By fold and block: the model's error, and that of the block's mean."""
            options = {"time_column": time_column, "cv": cv, "blocks": blocks}
            predictions = backtest(
                {"model": model}, X, y, scoring=_unscored, verbose=False, **options
            ).predictions
            true, predicted = _as_numbers(predictions, is_classifier(model))
            groups = [predictions["fold"].to_numpy(), block[predictions["row"]]]
            squares = ((true - predicted) ** 2).groupby(groups).mean()
            return tuple(
                np.sqrt(part.sum(axis=1).unstack().to_numpy())
                for part in (squares, true.groupby(groups).var(ddof=0))
            )

        retrained, spread = errors(folds, None)
        adapted = errors(folds[:1], N_UPDATES)[0][0] if _will_adapt(model) else None
        ends = np.array([t[block == j].max() for j in range(n_blocks)])
        metric = "root Brier score" if of_classes else "root mean squared error"
        return cls(retrained, adapted, ends - times[half - 1], metric, spread[0].mean())

    def frame(self, axis: TimeAxis) -> pd.DataFrame:
        ages: Any = self.ages * axis.span
        if axis.is_date or axis.is_duration:
            ages = pd.to_timedelta(ages, "s").round("ms")
        errors = {"frozen": self.errors[0], "retrained": self.errors.diagonal()}
        errors |= {} if self.adapted is None else {"adapted": self.adapted}
        return pd.DataFrame(errors, pd.Index(ages, name="age"))

    def summary(self, axis: TimeAxis) -> str:
        frozen, step = self.errors[0], self.ages[-1] / len(self.ages)

        def gain(errors: np.ndarray) -> str:
            share = 1 - (errors.sum() + 1e-300) / (frozen.sum() + 1e-300)
            return f"{'cuts' if share >= 0 else 'raises'} it by {percent(abs(share))}"

        text = (
            f"Left alone for {duration(axis, self.ages[-1])}, the model averages a "
            f"{self.metric} of {number(frozen.mean())}. Retraining every "
            f"{duration(axis, step)} {gain(self.errors.diagonal())}."
        )
        if self.adapted is not None:
            text += f" Updating with adapt, and never retraining, {gain(self.adapted)}."
        return text

    def advice(self, axis: TimeAxis, random: np.random.Generator) -> str:
        """The longest interval within TOLERANCE, with a Bayesian bootstrap."""
        n, step = len(self.ages), self.ages[-1] / len(self.ages)
        weights = np.r_[np.ones((1, n)), random.exponential(size=(500, n))]
        errors = np.maximum(self.errors, NEGLIGIBLE * self.spread + 1e-300)
        by_age = [
            (weights[:, k:] @ errors.diagonal(k))
            / (weights * errors.diagonal())[:, k:].sum(1)
            for k in range(n)
        ]
        extra = np.cumsum(by_age, axis=0) / np.arange(1, n + 1)[:, None] - 1
        longest = np.cumprod(extra <= TOLERANCE, axis=0).sum(0)
        best = longest[0]
        (low, high) = np.quantile(longest, [0.05, 0.95], method="nearest")
        every, soon, late = (duration(axis, k * step) for k in (best, low, high))
        basis = f"Resampling the {n} test periods"
        if low == high:
            caveat = f"{basis} gives the same answer, but they are few"
        else:
            caveat = f"{basis} gives {soon} to {late}{' or more' * int(high == n)}"
        if best == 1:
            return (
                f"Retrain at least every {every}, the shortest interval tried: waiting "
                f"twice as long adds {percent(extra[1, 0])} to the error. {caveat}."
            )
        if best == n and self.errors.diagonal().mean() > self.spread:
            return (
                "Retraining does not cure this model: even then it does worse than "
                f"each of the {n} test periods' own average. Try another, with model=."
            )
        lead = f"Retrain about every {every}"
        if best == n:
            lead = f"Retraining every {every}, the longest interval tried, is enough"
        return (
            f"{lead}: that keeps the error within {percent(TOLERANCE)} of retraining "
            f"every {duration(axis, step)}. {caveat}."
        )


def _will_adapt(model: Any) -> bool:
    """Whether it will have a step with ``adapt`` once fitted, as a search may."""
    return any(
        _will_adapt(step.estimator)
        if hasattr(step, "refit")
        else hasattr(step, "adapt")
        for step in steps(model)
    )


def _unscored(model: Any, X: Any, y: Any) -> float:
    """The errors are taken from the predictions, by block."""
    return 0.0


def _as_numbers(
    predictions: pd.DataFrame, classifies: bool
) -> tuple[pd.DataFrame, np.ndarray]:
    """Targets and predictions, whose squared errors sum over columns to a row's."""
    true, predicted, chances = (
        predictions.filter(regex=f"^{name}") for name in ("y_true", "y_pred", "proba_")
    )
    share = 1 / true.shape[1]
    if classifies:
        true, share = pd.get_dummies(true.iloc[:, 0], "proba", dtype=float), 1 / 2
        if chances.empty:
            chances = pd.get_dummies(predicted.iloc[:, 0], "proba", dtype=float)
        true, predicted = true.align(chances, axis=1, fill_value=0.0)
    return true.astype(float) * share**0.5, predicted.to_numpy(float) * share**0.5
