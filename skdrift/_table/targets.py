"""Targets and row weights as the user gave them, to checked arrays."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import column_or_1d

from .numbers import read_numbers


def read_quantities(y: Any) -> np.ndarray:
    values = _array(y)
    numbers = read_numbers(values.ravel(), "y").reshape(values.shape)
    _refuse(~np.isfinite(numbers), "missing (NaN) or infinite")
    return numbers


def read_labels(y: Any) -> np.ndarray:
    labels = _array(y)
    labels = labels if labels.ndim == 1 else column_or_1d(labels, warn=True)
    _refuse(pd.isna(labels), "missing (NaN)")
    if labels.dtype == object and not isinstance(labels[0], str):
        labels = pd.Series(labels).infer_objects().to_numpy()
    if labels.dtype.kind == "f":
        _refuse(np.isinf(labels), "infinite")
        if type_of_target(labels) == "continuous":
            raise ValueError(
                "Unknown label type: continuous. y should hold classes; to predict "
                "numbers, use a regressor."
            )
    return labels


def check_targets(y: np.ndarray, n_rows: int) -> None:
    if len(y) != n_rows:
        raise ValueError(
            f"X has {n_rows} rows but y has {len(y)}: inconsistent numbers of samples. "
            "Give one target for each row."
        )


def check_weights(sample_weight: Any, n: int) -> np.ndarray:
    """Return a new float64 array of n weights; None means equal weights."""
    if sample_weight is None:
        return np.ones(n)
    try:
        weights = np.asarray(sample_weight).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold numbers: {error}") from None
    if weights.ndim == 0:
        weights = np.full(n, weights)
    if weights.shape != (n,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}, but X has {n} rows. "
            "Give one weight for each row."
        )
    bad = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
    if len(bad):
        raise ValueError(
            f"sample_weight is {weights[bad[0]]} in row {bad[0]}. Weights must be "
            "finite and not negative; use 0 to ignore a row."
        )
    if not weights.any():
        raise ValueError("Every sample weight is zero. Make some of them positive.")
    return weights


def _array(y: Any) -> np.ndarray:
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None."
        )
    values = np.asarray(y)
    if values.dtype.kind == "U" and (values != np.asarray(y, object)).any():
        values = np.asarray(y, object)  # numpy turned a list's NaN or 1 into text.
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported in y. Give real numbers.")
    if values.ndim not in (1, 2) or not values.size:
        raise ValueError(f"y must have one value or row for each row of X, not {y!r}.")
    return values


def _refuse(bad: np.ndarray, problem: str) -> None:
    rows = np.flatnonzero(bad.reshape(len(bad), -1).any(1))
    if len(rows):
        raise ValueError(
            f"y is {problem} in {len(rows)} row(s), first at position {rows[0]}. Drop "
            "those rows, or fill in their targets."
        )
