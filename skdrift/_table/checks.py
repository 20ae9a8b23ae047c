"""The checks that every estimator makes of its arguments."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from .frame import as_table, column_names


def check_table(estimator: Any, X: Any, *, reset: bool) -> Any:
    """Set or check ``n_features_in_`` and ``feature_names_in_``.

    Returns X as a pandas frame, a polars frame or a 2-D array, with its columns in
    the order that they had at fit.
    """
    X = as_table(X)
    names = column_names(X)
    if not reset:
        fitted = getattr(estimator, "feature_names_in_", None)
        fitted = None if fitted is None else fitted.tolist()
        if names == fitted and X.shape[1] == getattr(estimator, "n_features_in_", None):
            return X
        if names and fitted and set(names) == set(fitted):
            return X[fitted]
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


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
