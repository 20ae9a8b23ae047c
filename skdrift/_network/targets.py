"""Targets as a network sees them, and the loss on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor
from torch.nn import functional

MOST_INDICATORS = 500_000_000  # Rows times classes.

LOSSES: dict[str, Any] = {
    "squared_error": functional.mse_loss,
    "absolute_error": functional.l1_loss,
    "huber": functional.huber_loss,
}


@dataclass(frozen=True)
class Numbers:
    """Regression targets, as ``(y - centre) / scale``."""

    centre: np.ndarray
    scale: np.ndarray
    floor: np.ndarray  # A least value that often recurs, such as no sales; or -inf.
    loss_name: str
    flat: bool

    @classmethod
    def fit(cls, y: np.ndarray, weight: np.ndarray, loss_name: str) -> "Numbers":
        columns = y.reshape(len(y), -1)
        least = columns.min(0)
        floor = np.where((columns == least).sum(0) > len(y) / 100 + 2, least, -np.inf)
        if loss_name != "squared_error":  # Wild values must not set a robust scale.
            columns = columns.clip(*np.quantile(columns, [0.01, 0.99], axis=0))
        centre = np.average(columns, axis=0, weights=weight)
        extent = np.ptp(columns, axis=0)  # Dividing first keeps the squares in range.
        spread = (columns - centre) / np.where(extent > 0, extent, 1)
        scale = extent * np.sqrt(np.average(spread**2, axis=0, weights=weight))
        # A constant target is predicted as that constant.
        scale = np.where(scale > 0, scale, 1e-9 * np.maximum(abs(centre), 1e-9))
        return cls(centre, scale, floor, loss_name, y.ndim == 1)

    @property
    def n_outputs(self) -> int:
        return len(self.centre)

    def encode(self, y: np.ndarray) -> np.ndarray:
        columns = y.reshape(len(y), -1)
        if columns.shape[1] != self.n_outputs:
            raise ValueError(
                f"y has {columns.shape[1]} column(s), but had {self.n_outputs} at fit."
            )
        return ((columns - self.centre) / self.scale).clip(-1e15, 1e15)

    def decode(self, output: np.ndarray) -> np.ndarray:
        y = self.centre + self.scale * output
        return y[:, 0] if self.flat else y

    def loss(self, output: Tensor, y: Tensor, weight: Tensor) -> Tensor:
        each = LOSSES[self.loss_name](output, y.expand_as(output), reduction="none")
        return (weight * each).mean()

    def error(self, output: Tensor, y: Tensor, weight: Tensor) -> Tensor:
        """What forecasts are compared by."""
        return self.loss(output, y, weight)


@dataclass(frozen=True)
class Labels:
    """Classes, as indicators. Two classes share one indicator, and one logit."""

    classes: np.ndarray

    @classmethod
    def fit(cls, y: np.ndarray) -> "Labels":
        if len({isinstance(label, str) for label in pd.unique(y)}) > 1:
            raise ValueError("y mixes text and numbers. Give labels of one type.")
        classes = np.unique(y)
        if len(classes) < 2:
            raise ValueError(
                f"y has one class, {classes.tolist()[0]!r}. A classifier needs at "
                "least two: add rows of another class."
            )
        if len(classes) * len(y) > MOST_INDICATORS:
            raise ValueError(
                f"y has {len(classes):,} classes in {len(y):,} rows, and their product "
                f"may be at most {MOST_INDICATORS:,}. Merge rare classes."
            )
        return cls(classes)

    @property
    def n_outputs(self) -> int:
        return 1 if len(self.classes) == 2 else len(self.classes)

    def encode(self, y: np.ndarray) -> np.ndarray:
        codes = pd.Index(self.classes).get_indexer(pd.Index(y))
        if (codes < 0).any():
            raise ValueError(
                f"y holds {y[codes < 0].tolist()[0]!r}, which was not a class at fit. "
                "Drop those rows, or fit again with them."
            )
        return codes[:, None] == np.arange(len(self.classes))[-self.n_outputs :]

    def decode(self, indicators: np.ndarray) -> np.ndarray:
        codes = indicators.argmax(1) if self.n_outputs > 1 else indicators[:, 0]
        return self.classes[codes.astype(int)]

    def probabilities(self, output: Tensor) -> Tensor:
        """Of every class."""
        if output.shape[-1] == 1:
            output = functional.pad(output, (1, 0))
        return output.softmax(-1)

    def loss(self, output: Tensor, y: Tensor, weight: Tensor) -> Tensor:
        """Cross-entropy."""
        if self.n_outputs > 1:
            each = output.logsumexp(-1, True) - (y * output).sum(-1, keepdim=True)
        else:
            logit = output if output.shape[-1] == 1 else output.diff()
            each = functional.softplus(logit) - y * logit
        return (weight * each).mean()

    def error(self, output: Tensor, y: Tensor, weight: Tensor) -> Tensor:
        """Brier's score, which a few confident mistakes cannot dominate."""
        miss = self.probabilities(output)[:, -self.n_outputs :] - y
        return (weight * miss.square()).mean()


Target = Numbers | Labels
