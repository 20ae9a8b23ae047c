"""Targets as a network sees them, and the loss on them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils.class_weight import compute_class_weight
from torch import Tensor
from torch.nn import functional

from .._checks import check_number, check_option
from .._online.likelihood import POWERS, ROBUST, Likelihood
from .._online.outliers import tail_bound
from .._table import check_weights
from .._table.targets import read_labels, read_quantities
from .data import Batch

MAX_INDICATORS = 500_000_000  # Rows times classes.


@dataclass(frozen=True)
class Numbers:
    """Regression targets, as ``(y - centre) / scale``."""

    centre: np.ndarray
    scale: np.ndarray
    least: np.ndarray  # 0 while no label has been negative, or else -inf.
    floor: np.ndarray  # A least value that often recurs, such as no sales; or -inf.
    likelihood: Likelihood
    flat: bool

    read = staticmethod(read_quantities)

    @classmethod
    def fit(
        cls, y: np.ndarray, weight: np.ndarray, likelihood: Likelihood
    ) -> "Numbers":
        columns, weight = y.reshape(len(y), -1)[weight > 0], weight[weight > 0]
        low = columns.min(0)
        floor = np.where((columns == low).sum(0) > len(columns) / 100 + 2, low, -np.inf)
        # Wild values must not set the scale.
        median = np.median(columns, axis=0)
        columns = np.where(
            abs(columns - median) > tail_bound(columns - median), median, columns
        )
        if likelihood.name in ROBUST:
            columns = columns.clip(*np.quantile(columns, [0.01, 0.99], axis=0))
        centre = np.average(columns, axis=0, weights=weight)
        extent = np.ptp(columns, axis=0)  # Dividing first keeps the squares in range.
        spread = (columns - centre) / np.where(extent > 0, extent, 1)
        scale = extent * np.sqrt(np.average(spread**2, axis=0, weights=weight))
        if likelihood.link == "log":
            centre, scale = 0 * centre, centre
        # A constant target is predicted as that constant.
        scale = np.where(scale > 0, scale, 1e-9 * np.where(centre, abs(centre), 1))
        least = np.where(low >= 0, 0, -np.inf)
        return cls(centre, scale, least, floor, likelihood, y.ndim == 1)

    def widened(self, y: np.ndarray) -> "Numbers":
        """Without the limits that some encoded labels have crossed."""
        low = y.min(0) + 1e-9
        least, floor = (
            np.where(low < (limit - self.centre) / self.scale, -np.inf, limit)
            for limit in (self.least, self.floor)
        )
        return replace(self, least=least, floor=floor)

    @property
    def n_outputs(self) -> int:
        return len(self.centre)

    def encode(self, y: np.ndarray) -> np.ndarray:
        columns = y.reshape(len(y), -1)
        if columns.shape[1] != self.n_outputs:
            raise ValueError(
                f"y has {columns.shape[1]} column(s), but had {self.n_outputs} at fit."
            )
        name = self.likelihood.name
        if name in POWERS:
            outside = columns <= 0 if name == "gamma" else columns < 0
            if outside.any():
                row = outside.any(1).argmax()
                need = "above 0" if name == "gamma" else "of 0 or more"
                raise ValueError(
                    f"loss={name!r} needs targets {need}, but y is {y[row]} at "
                    f"position {row}. Correct those rows, or choose another loss."
                )
        return ((columns - self.centre) / self.scale).clip(-1e15, 1e15)

    def decode(self, output: np.ndarray) -> np.ndarray:
        y = np.maximum(self.centre + self.scale * output, self.least)
        return y[:, 0] if self.flat else y

    def weigh(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return weight

    def loss(self, output: Tensor, rows: Batch) -> Tensor:
        output = place(output, rows.offset, rows.scale)
        return (rows.weight * self.likelihood.loss(output, rows.y, torch)).mean()

    error = loss  # What forecasts are compared by.


@dataclass(frozen=True)
class Labels:
    """Classes, as indicators. Two classes share one indicator, and one logit."""

    classes: np.ndarray
    class_weight: np.ndarray

    read = staticmethod(read_labels)
    likelihood = Likelihood("log_loss")

    @classmethod
    def fit(cls, y: np.ndarray, weight: np.ndarray, class_weight: Any) -> "Labels":
        if len({isinstance(label, str) for label in pd.unique(y)}) > 1:
            raise ValueError("y mixes text and numbers. Give labels of one type.")
        classes = np.unique(y)
        if len(classes) < 2:
            raise ValueError(
                f"y has one class, {classes.tolist()[0]!r}. A classifier needs at "
                "least two: add rows of another class."
            )
        if len(classes) * len(y) > MAX_INDICATORS:
            raise ValueError(
                f"y has {len(classes):,} classes in {len(y):,} rows, and their product "
                f"may be at most {MAX_INDICATORS:,}. Merge rare classes."
            )
        codes = np.searchsorted(classes, y)
        if isinstance(class_weight, dict):
            for label, factor in class_weight.items():
                check_number(factor, f"class_weight[{label!r}]", 0.0)
            factors = compute_class_weight(class_weight, classes=classes, y=y)
        elif class_weight is None:
            factors = np.ones(len(classes))
        else:
            check_option(class_weight, "class_weight", ["balanced"])
            totals = np.bincount(codes, weight)
            factors = 1 / np.where(totals > 0, totals, 1)
        weighted = check_weights(weight * factors[codes], len(y))
        return cls(classes, factors * weight.sum() / weighted.sum())

    def weigh(self, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
        return weight * self.class_weight[np.searchsorted(self.classes, y)]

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

    def widened(self, y: np.ndarray) -> "Labels":
        return self

    def probabilities(self, output: Tensor) -> Tensor:
        """Of every class."""
        if output.shape[-1] == 1:
            output = functional.pad(output, (1, 0))
        return output.softmax(-1)

    def loss(self, output: Tensor, rows: Batch) -> Tensor:
        """Cross-entropy."""
        output, y = place(output, rows.offset, rows.scale), rows.y
        if self.n_outputs > 1:
            each = output.logsumexp(-1, True) - (y * output).sum(-1, keepdim=True)
        else:
            logit = output if output.shape[-1] == 1 else output.diff()
            each = functional.softplus(logit) - y * logit
        return (rows.weight * each).mean()

    def error(self, output: Tensor, rows: Batch) -> Tensor:
        """Brier's score, which a few confident mistakes cannot dominate."""
        output, y = place(output, rows.offset, rows.scale), rows.y
        miss = self.probabilities(output)[:, -self.n_outputs :] - y
        return (rows.weight * miss.square()).mean()


Target = Numbers | Labels


def place(output: Tensor, offset: Tensor, scale: Tensor) -> Tensor:
    """offset + scale · output. If two classes have a logit each, the second moves."""
    if output.shape[-1] > offset.shape[-1]:
        offset = functional.pad(offset, (1, 0))
    return torch.addcmul(offset, scale, output)
