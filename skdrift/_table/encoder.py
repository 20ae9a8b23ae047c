"""The second stage: clean numbers and codes to a network's input."""

from typing import Any

import numpy as np

from .encodings import CategoryEncoding, category_statistics, frequent_codes, time_folds
from .frame import row_digest
from .reader import Reading, TableReader, check_size
from .scaling import centre_and_scale, squash

BLOCK_CELLS = 2**17  # Rows are encoded in blocks that stay in the processor's cache.


class TableEncoder:
    """Turns a raw table into a finite float32 matrix ``x``, and time ``t``.

    ``x`` holds the scaled numeric columns, then an indicator for each that had gaps
    at fit, then the inputs for each category column.

    Parameters
    ----------
    time_column : str, int or None
    shared_scale : bool
        Scale all numeric columns alike, without squashing, as suits pixels.
    random_state : int, RandomState, Generator or None
        Seeds the folds of the target encoding.

    Attributes
    ----------
    time_ : TimeAxis
    n_numeric_ : int
    names_ : list of str
        The names of the columns of ``x``.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"year": [2020, 2024], "kg": [1, 3], "size": ["S", "L"]})
    >>> encoder = TableEncoder("year")
    >>> x, t = encoder.fit_transform(X)
    >>> encoder.names_, x.tolist()
    (['kg', 'size=l', 'size=s'], [[-1.0, 0.0, 1.0], [1.0, 1.0, 0.0]])
    """

    def __init__(
        self, time_column: Any, *, shared_scale: bool = False, random_state: Any = None
    ) -> None:
        self.time_column = time_column
        self.shared_scale = shared_scale
        self.random_state = random_state

    def fit_transform(self, X: Any, y: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Fit, and encode the training rows without leaking ``y``, of shape (n, k)."""
        reader = TableReader(self.time_column).fit(X)
        reading = reader.read(X)
        return self.fit_encode(reader, reading, y), reading.t

    def fit_encode(
        self, reader: TableReader, reading: Reading, y: Any, unlabelled: Any = ()
    ) -> np.ndarray:
        """The same for rows already read. Columns at ``unlabelled`` do not see y."""
        self.reader_, self.time_ = reader, reader.time_
        self._fit_numbers(reading.numbers)
        cross_fitted = self._fit_categories(reading, y, unlabelled)
        x = self.encode(reading)
        for stop, statistics in cross_fitted.items():
            x[:, stop - statistics.shape[1] : stop] = statistics
        return x

    def transform(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        reading = self.reader_.read(X)
        return self.encode(reading), reading.t

    @property
    def names_(self) -> list[str]:
        reader = self.reader_
        names = reader.numeric_names_
        names += [f"{names[k]} is missing" for k in self.gaps_]
        for column, (_, categories), encoding in zip(
            reader.category_names_, reader.categories_, self.encodings_, strict=True
        ):
            names += encoding.names(column, list(categories.codes))
        return names

    def _fit_numbers(self, numbers: np.ndarray) -> None:
        self.n_numeric_ = numbers.shape[1]
        groups = [numbers.ravel("K")] if self.shared_scale else numbers.T
        fitted = np.array([centre_and_scale(values) for values in groups])
        self.centre_, self.scale_ = fitted.reshape(-1, 2).T.copy()
        if not self.shared_scale:
            # Nothing is learnt about a constant column, so it stays 0 if it moves.
            varies = np.fmin.reduce(numbers) < np.fmax.reduce(numbers)
            self.scale_[~varies] = np.inf
        missing = np.isnan(numbers)
        self.gaps_ = np.flatnonzero(missing.any(0) & ~missing.all(0))

    def _fit_categories(
        self, reading: Reading, y: Any, unlabelled: Any
    ) -> dict[int, np.ndarray]:
        """Return the training rows' statistics, by where they end in x."""
        n = len(reading.t)
        y = np.empty((n, 0)) if y is None else np.asarray(y, float).reshape(n, -1)
        self.encodings_: list[CategoryEncoding] = []
        self.width_ = self.n_numeric_ + len(self.gaps_)
        cross_fitted, folds = {}, None
        for codes, n_categories, (position, _) in zip(
            reading.codes.T,
            self.reader_.n_categories_,
            self.reader_.categories_,
            strict=True,
        ):
            hot, many = frequent_codes(codes, n_categories)
            targets = y[:, :0] if position in unlabelled else y
            self.width_ += len(hot) + many * (1 + targets.shape[1])
            check_size(n, self.width_)
            by_category = np.empty((0, 0), dtype=np.float32)
            if many:
                if folds is None:
                    digest = row_digest(*reading[:2], y.astype(np.float32))
                    folds = time_folds(reading.t, digest, self._generator())
                by_category, by_row = category_statistics(
                    codes, n_categories, targets, folds
                )
                cross_fitted[self.width_] = by_row
            self.encodings_.append(CategoryEncoding(hot, by_category))
        return cross_fitted

    def _generator(self) -> np.random.Generator:
        seed = self.random_state
        is_legacy = isinstance(seed, np.random.RandomState)
        return np.random.default_rng(seed.randint(2**31) if is_legacy else seed)

    def encode(self, reading: Reading) -> np.ndarray:
        n = len(reading.t)
        check_size(n, self.width_)
        x = np.empty((n, self.width_), dtype=np.float32)
        step = max(256, BLOCK_CELLS // max(self.width_, 1))
        for start in range(0, n, step):
            rows = slice(start, start + step)
            self._encode_block(reading.numbers[rows], reading.codes[rows], x[rows])
        return x

    def _encode_block(
        self, numbers: np.ndarray, codes: np.ndarray, out: np.ndarray
    ) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            z = (numbers - self.centre_) / self.scale_
        if self.shared_scale:
            z.clip(-1e30, 1e30, out=z)  # Finite in float32.
        else:
            squash(z)
        z[np.isnan(z)] = 0
        start = self.n_numeric_ + len(self.gaps_)
        out[:, : self.n_numeric_] = z
        out[:, self.n_numeric_ : start] = np.isnan(numbers[:, self.gaps_])
        for k, encoding in enumerate(self.encodings_):
            encoding.write(
                codes[:, k], out[:, start : (start := start + encoding.width)]
            )
