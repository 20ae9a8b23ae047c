"""One view of pandas frames, polars frames and arrays: labels, and columns.

Other frames come in through narwhals. These two are read directly, because wrapping a
frame costs more than all the rest of reading one row.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_polars_dataframe, is_polars_series
from scipy.sparse import issparse
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

FEW_ROWS = 8  # Up to here, Python objects cost less than the calls that avoid them.

Column = Any  # A 1-D numpy array or, for text, categories and zones, a pandas array.


def as_table(X: Any) -> Any:
    """Return X as a pandas frame, a polars frame or a 2-D array, none of them empty."""
    if isinstance(X, pd.DataFrame) or is_polars_dataframe(X):
        if 0 in X.shape:
            check_array(np.empty(X.shape))  # Raises, in scikit-learn's words.
        return X
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biufO":
        return X
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first, as in X.collect().")
    if isinstance(frame, nw.DataFrame):
        return as_table(frame.to_pandas())
    if isinstance(X, Mapping) and not issparse(X):  # Columns, or one record.
        is_record = not any(map(pd.api.types.is_list_like, X.values()))
        return as_table(pd.DataFrame([dict(X)] if is_record else dict(X)))
    has_records = isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)
    if has_records or getattr(getattr(X, "dtype", None), "names", None):
        return as_table(pd.DataFrame(X))
    if np.ma.isMaskedArray(X):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    elif isinstance(X, list | tuple):
        # Left to numpy, one string would make every cell a string.
        X = np.array(X, dtype=object if np.asarray(X).dtype.kind == "U" else None)
    X = np.asarray(check_array(X, dtype=None, ensure_all_finite=False))
    return X.astype(str) if X.dtype.kind == "S" else X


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


def take_rows(X: Any, indices: Any) -> Any:
    """Select rows of a table or a target, by position, boolean mask or slice."""
    if not isinstance(indices, slice):
        indices = np.asarray(indices)
        is_mask = indices.dtype == bool
        indices = np.flatnonzero(indices) if is_mask else indices.astype(np.intp)
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.iloc[indices]
    if isinstance(X, list | tuple):
        return [X[i] for i in np.arange(len(X))[indices]]
    if isinstance(X, np.ndarray) or is_polars_dataframe(X) or is_polars_series(X):
        return X[indices]
    if isinstance(nw.from_native(X, pass_through=True), nw.DataFrame):
        return nw.from_native(X)[indices].to_native()
    return np.asarray(X)[indices]


def column_names(X: Any) -> list[str] | None:
    """The names of a table's columns, if they are all strings."""
    if isinstance(X, np.ndarray):
        return None
    names = _listed(X.columns) if isinstance(X, pd.DataFrame) else X.columns
    if not all(issubclass(kind, str) for kind in set(map(type, names))):
        return None
    if len(set(names)) < len(names):
        name = Counter(names).most_common(1)[0][0]
        raise ValueError(f"X has several columns named {name!r}. Rename or drop some.")
    return names


def _listed(index: pd.Index) -> list:
    if isinstance(index.dtype, pd.StringDtype) and index.dtype.storage == "pyarrow":
        return index.array.__arrow_array__().to_pylist()  # Twice as fast as tolist.
    return index.tolist()


def integer_labels(X: Any) -> tuple[int, ...]:
    """The names of a frame's columns, if they are distinct integers."""
    if isinstance(X, pd.DataFrame) and X.columns.inferred_type == "integer":
        return tuple(map(int, X.columns)) if X.columns.is_unique else ()
    return ()


class Table:
    """A user's table, column by column.

    Attributes
    ----------
    names : list of str or None
        The columns' names, where there are any.
    cells : ndarray or None
        The whole table as one array, where that is cheap.
    """

    def __init__(self, X: Any) -> None:
        self.native = X = as_table(X)
        self.n_rows, self.n_columns = X.shape
        self.names = column_names(X)
        self.cells = X if isinstance(X, np.ndarray) else None

    @classmethod
    def of(cls, X: Any, labels: tuple[int, ...] = ()) -> "Table":
        """Open X for reading in formats that are known, so that dtypes don't matter.

        Columns that are named by the integers ``labels`` are put in that order.
        """
        if isinstance(X, Table):
            return X
        if labels and sorted(integer_labels(X)) == sorted(labels):
            X = X[list(labels)]
        table = cls(X)
        if table.n_rows <= FEW_ROWS and isinstance(table.native, pd.DataFrame):
            table.cells = _cells(table.native)
        elif table.n_rows <= FEW_ROWS and table.cells is None:
            cells = np.fromiter(chain(*table.native.rows()), dtype=object)
            table.cells = cells.reshape(table.n_rows, -1)
        return table

    def label(self, position: int) -> str | int:
        return self.names[position] if self.names else position

    def column(self, position: int) -> Column:
        if self.cells is not None:
            return self.cells[:, position]
        return as_column(self._series(position))

    def block(self, positions: np.ndarray) -> np.ndarray | None:
        """Several columns as one array, where that is cheaper than each by itself."""
        if self.cells is not None:
            return self.cells[:, positions]
        if isinstance(self.native, pd.DataFrame) and self.n_rows < self.n_columns:
            return self.native.iloc[:, positions].to_numpy()
        return None

    def is_categorical(self, position: int) -> bool:
        """Whether the column's dtype declares it a category."""
        if isinstance(self.native, np.ndarray):
            return False
        dtype = str(self._series(position).dtype)
        return dtype.lower().startswith(("categor", "enum", "dictionary"))

    def _series(self, position: int) -> Any:
        if isinstance(self.native, pd.DataFrame):
            return self.native.iloc[:, position]
        return self.native.to_series(position)


def _cells(frame: pd.DataFrame) -> np.ndarray:
    if len(frame) == 1 and frame.shape[1] > 1:
        row = frame.iloc[0].to_numpy()  # Faster, but may round long integers.
        if row.dtype == object or (
            row.dtype.kind in "if" and not (abs(row) >= 2**53).any()
        ):
            return row[None]
    return frame.to_numpy(dtype=object)


def as_column(values: Any) -> Column:
    """Numbers, dates without a zone and durations as numpy's; the rest as objects."""
    if is_polars_series(values):
        if values.dtype.is_nested():
            return np.fromiter(values.to_list(), dtype=object)
        return _zoned(values.to_numpy(), getattr(values.dtype, "time_zone", None))
    if not isinstance(values, pd.Series | pd.Index):
        is_list = isinstance(values, list | tuple)
        return np.asarray(values, dtype=object if is_list else None)
    dtype, array = values.dtype, values.array
    if isinstance(dtype, np.dtype):
        return values.to_numpy()
    if isinstance(dtype, pd.DatetimeTZDtype):
        return array
    if isinstance(dtype, pd.PeriodDtype):
        return array.to_timestamp().to_numpy()
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind in "mM":
        zone = getattr(dtype.pyarrow_dtype, "tz", None)
        return _zoned(np.asarray(array.__arrow_array__()), zone)
    if dtype.kind in "biuf":
        has_gaps = array.isna().any()
        return values.to_numpy(float, na_value=np.nan) if has_gaps else np.array(array)
    return array


def _zoned(utc: np.ndarray, zone: str | None) -> Column:
    return pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).array if zone else utc


def distinct(column: Column, name: Any) -> tuple[list, np.ndarray]:
    """Return ``values, rows`` such that row i holds ``values[rows[i]]``.

    Text is slow to read, so each value is read once. Missing values become None.
    """
    if len(column) <= FEW_ROWS and column.dtype.kind not in "mM":
        values = [None if pd.isna(v) is True else v for v in column.tolist()]
        return values, np.arange(len(values))
    try:
        rows, values = pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise unreadable(
            next(filter(pd.api.types.is_list_like, column)), name
        ) from None
    values = list(pd.array(values)) if values.dtype.kind in "mM" else values.tolist()
    rows[rows < 0] = len(values)
    return [*values, None], rows


def unreadable(value: Any, name: Any) -> Exception:
    """The error for a cell that is no text, number or date."""
    if isinstance(value, complex):
        return ValueError(f"Complex data not supported: column {name!r} holds {value}.")
    return TypeError(
        f"Column {name!r} holds {value!r:.60}, but each cell of the argument must be "
        "a string, a number or a date. Drop the column, or spread it over several."
    )


def row_digest(*matrices: np.ndarray) -> np.ndarray:
    """A hash of each row's bits, to sort rows into an order of their own."""
    digest, random = np.zeros(len(matrices[0]), np.uint64), np.random.default_rng(0)
    for matrix in matrices:
        words = np.ascontiguousarray(matrix).view(np.uint32)
        factors = random.integers(2**64, size=words.shape[1], dtype=np.uint64)
        digest += np.einsum("ij,j->i", words, factors)
    return digest
