"""Category codes to a network's inputs: one-hot, and statistics of many categories."""

from dataclasses import dataclass
from itertools import chain

import numpy as np

from .categories import FEW_CATEGORIES, MISSING, UNSEEN

FOLDS = 5
SMOOTHING = 10  # A category's mean target is shrunk as if by this many average rows.
MAX_HOT, HOT_CELLS = 128, 12_800_000  # Long tables get fewer one-hot columns.
MIN_ROWS = 5  # Among many categories, a rarer one gets no column of its own.


@dataclass(frozen=True)
class CategoryEncoding:
    """The inputs for one category column.

    Attributes
    ----------
    hot : ndarray
        The codes that have a one-hot column.
    statistics : ndarray of shape (n_categories + 2, m)
        By code, the log-frequency and the mean of each target; m is 0 if they are few.
        The last two rows serve UNSEEN and MISSING.
    """

    hot: np.ndarray
    statistics: np.ndarray

    @property
    def width(self) -> int:
        return len(self.hot) + self.statistics.shape[1]

    def write(self, codes: np.ndarray, out: np.ndarray) -> None:
        out[:, : len(self.hot)] = codes[:, None] == self.hot
        if self.statistics.shape[1]:
            out[:, len(self.hot) :] = self.statistics[codes]

    def names(self, column: str, categories: list[str]) -> list[str]:
        names = [
            f"{column}={categories[c] if c >= 0 else '(missing)'}" for c in self.hot
        ]
        targets = [f"target {k}" for k in range(self.statistics.shape[1])]
        return names + [
            f"{column} {s}" for s in ["frequency", *targets][: len(targets)]
        ]


def time_folds(
    t: np.ndarray, digest: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Equal blocks of consecutive times. Ties go at random, whatever the rows' order.

    Rows of one order or one visit sit in one block, so that their category looks as new
    to them in training as the next order's will at predict.
    """
    shuffled = random.permutation(np.lexsort((digest, t)))
    folds = np.empty(len(t), dtype=np.intp)
    order = shuffled[np.argsort(t[shuffled], kind="stable")]
    folds[order] = np.arange(len(t)) * FOLDS // len(t)
    return folds


def frequent_codes(codes: np.ndarray, n_categories: int) -> tuple[np.ndarray, bool]:
    """The codes to one-hot, and whether other categories with repeats are left over."""
    known = np.r_[:n_categories, MISSING]
    counts = np.bincount(codes % (n_categories + 2), minlength=n_categories + 2)
    many = counts[UNSEEN] > 0 or np.count_nonzero(counts) > FEW_CATEGORIES
    most = np.clip(HOT_CELLS // len(codes), FEW_CATEGORIES, MAX_HOT)
    hot = known[np.argsort(-counts[known], kind="stable")[:most]]
    hot = hot[(counts[hot] >= (MIN_ROWS if many else 1)) & (counts[hot] < len(codes))]
    return hot, bool(many and np.count_nonzero(hot >= 0) < n_categories)


def category_statistics(
    codes: np.ndarray, n_categories: int, y: np.ndarray, folds: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each category's statistics, and each training row's from the other folds alone.

    A category's mean is Σ(y - the fold's mean) / (count + SMOOTHING): it has no trend.
    """
    size = n_categories + 2
    cells = folds * size + codes % size
    fold_rows = np.bincount(folds).clip(1)
    residuals = (v - (np.bincount(folds, v) / fold_rows)[folds] for v in y.T)
    totals = [np.bincount(cells, w, FOLDS * size) for w in chain([None], residuals)]
    sums = np.stack(totals, axis=-1, dtype=float).reshape(FOLDS, size, -1)
    sums[:, UNSEEN] = 0

    def summarise(sums: np.ndarray, share: float) -> np.ndarray:
        count, total = sums[..., :1], sums[..., 1:]
        both = np.log1p(count / share), total / (count + SMOOTHING)
        return np.concatenate(both, axis=-1)

    by_category = summarise(sums.sum(0), 1)
    by_fold = summarise(sums.sum(0) - sums, 1 - 1 / FOLDS)
    frequency = by_fold[folds, codes, 0]
    # The floor keeps a column of identifiers, whose frequencies barely vary, near zero.
    centre, scale = frequency.mean(), max(frequency.std(), 0.5)
    for statistics in by_category, by_fold:
        statistics[..., 0] = (statistics[..., 0] - centre) / scale
    return _rounded(by_category), _rounded(by_fold)[folds, codes]


def _rounded(values: np.ndarray) -> np.ndarray:
    """Without the last digits of a sum, or the sign of a zero: row order sets those."""
    return (np.rint(values * 2**24) / 2**24 + 0.0).astype(np.float32)
