"""Generated tables whose rule drifts with time.

Each generator returns ``(X, y)``: a pandas frame, sorted by its ``"time"`` column, and
an array of targets.
"""

from numbers import Integral

import numpy as np
import pandas as pd
from scipy.ndimage import rotate
from sklearn.datasets import load_digits, make_moons
from sklearn.utils import check_random_state, check_scalar

__all__ = [
    "make_drifting_season",
    "make_drifting_trend",
    "make_rotating_digits",
    "make_rotating_hyperplane",
    "make_rotating_moons",
    "make_store_sales",
]

Seed = int | np.random.RandomState | None
Dataset = tuple[pd.DataFrame, np.ndarray]

_SPAN = 11  # continuous time is uniform on [0, 11)


def make_rotating_moons(
    n_samples: int = 2200,
    *,
    n_periods: int = 11,
    continuous: bool = False,
    noise: float = 0.1,
    random_state: Seed = None,
) -> Dataset:
    """Two interleaved half circles that turn by 18 degrees per unit of time.

    Parameters
    ----------
    n_samples : int, default=2200
        Number of rows, over all periods.
    n_periods : int, default=11
        Time takes the values ``0, 1, ..., n_periods - 1``, equally often.
    continuous : bool, default=False
        Draw time uniformly from ``[0, n_periods)`` instead.
    noise : float, default=0.1
        Standard deviation of the noise on both features.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    X : DataFrame with columns ``x0``, ``x1`` and ``time``
    y : ndarray of 0 and 1

    Examples
    --------
    >>> X, y = make_rotating_moons(random_state=0)
    >>> past = X["time"] <= 8
    >>> X[past].shape
    (1800, 3)
    """
    rng = _generator(random_state)
    t = _times(n_samples, n_periods, rng if continuous else None)
    x, y = make_moons(n_samples, noise=noise, random_state=rng)
    turned = (x[:, 0] + 1j * x[:, 1]) * np.exp(1j * np.radians(18 * t))
    return _frame([turned.real, turned.imag], t), y


def make_rotating_hyperplane(
    n_samples: int = 3000, *, random_state: Seed = None
) -> Dataset:
    """Two classes on either side of a plane that turns with time.

    The class is 1 where ``x0 cos(0.3t) + x1 sin(0.3t) + (1 - 0.15t) x2 + 0.3 x3 > 0``.
    The eight features are standard normal, and time is uniform on ``[0, 11)``.

    Parameters
    ----------
    n_samples : int, default=3000
        Number of rows.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    X : DataFrame with columns ``x0`` to ``x7`` and ``time``
    y : ndarray of 0 and 1
    """
    rng = _generator(random_state)
    t, x = _times(n_samples, _SPAN, rng), rng.standard_normal((8, n_samples))
    turning = x[0] * np.cos(0.3 * t) + x[1] * np.sin(0.3 * t)
    margin = turning + (1 - 0.15 * t) * x[2] + 0.3 * x[3]
    return _frame(x, t), (margin > 0).astype(int)


def make_drifting_trend(
    n_samples: int = 3000, *, noise: float = 0.3, random_state: Seed = None
) -> Dataset:
    """A regression whose level and slopes move linearly with time.

    The target is ``(1 + 0.3t) sin(x0) + (3 - 0.5t) x1 + 0.5t + x2 x3``, plus noise.
    The five features are standard normal, and time is uniform on ``[0, 11)``.

    Parameters
    ----------
    n_samples : int, default=3000
        Number of rows.
    noise : float, default=0.3
        Standard deviation of the noise on the target.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    X : DataFrame with columns ``x0`` to ``x4`` and ``time``
    y : ndarray of float
    """
    rng = _generator(random_state)
    t, x = _times(n_samples, _SPAN, rng), rng.standard_normal((5, n_samples))
    y = (1 + 0.3 * t) * np.sin(x[0]) + (3 - 0.5 * t) * x[1] + 0.5 * t + x[2] * x[3]
    return _frame(x, t), rng.normal(y, noise)


def make_drifting_season(
    n_samples: int = 3000, *, noise: float = 0.3, random_state: Seed = None
) -> Dataset:
    """A regression whose level and one slope repeat every 2.5 units of time.

    The target is ``2 x0 sin(2πt / 2.5) + x1 + cos(2πt / 2.5)``, plus noise.
    The five features are standard normal, and time is uniform on ``[0, 11)``.

    Parameters
    ----------
    n_samples : int, default=3000
        Number of rows.
    noise : float, default=0.3
        Standard deviation of the noise on the target.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    X : DataFrame with columns ``x0`` to ``x4`` and ``time``
    y : ndarray of float
    """
    rng = _generator(random_state)
    t, x = _times(n_samples, _SPAN, rng), rng.standard_normal((5, n_samples))
    phase = 2 * np.pi * t / 2.5
    y = 2 * x[0] * np.sin(phase) + x[1] + np.cos(phase)
    return _frame(x, t), rng.normal(y, noise)


def make_rotating_digits(
    n_samples: int = 1797, *, n_periods: int = 5, random_state: Seed = None
) -> Dataset:
    """Scikit-learn's 8 x 8 handwritten digits, turned by 15 degrees per period.

    Parameters
    ----------
    n_samples : int, default=1797
        Number of rows, over all periods. At most 1797: no image is used twice.
    n_periods : int, default=5
        Time takes the values ``0, 1, ..., n_periods - 1``, equally often.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    X : DataFrame with columns ``x0`` to ``x63`` (pixels in [0, 1], by row) and ``time``
    y : ndarray of 0 to 9
    """
    digits = load_digits()
    t = _times(n_samples, n_periods)
    check_scalar(n_samples, "n_samples", Integral, max_val=len(digits.images))
    rows = _generator(random_state).permutation(len(digits.images))[:n_samples]
    images = digits.images[rows] / 16
    for period in np.unique(t):
        now = t == period
        images[now] = rotate(
            images[now],
            15 * period,
            (1, 2),
            reshape=False,
            order=1,
            mode="grid-constant",
        )
    return _frame(images.reshape(n_samples, -1).T, t), digits.target[rows]


def make_store_sales(
    n_stores: int = 6,
    n_items: int = 10,
    n_days: int = 180,
    *,
    random_state: Seed = None,
) -> Dataset:
    """Daily unit sales of many series, as a shop's database would give them.

    Each pair of a store and an item has its own size, which wanders, and sizes differ
    about a hundredfold. Sales grow, rise at weekends and in promotions, and are Poisson
    counts. Stores and items are integer codes.

    Parameters
    ----------
    n_stores, n_items : int, default=6 and 10
    n_days : int, default=180
        Days from 1 January 2024. Every series has a row for each.
    random_state : int, RandomState or None, default=None
        Seed.

    Returns
    -------
    X : DataFrame with columns ``time``, ``store``, ``item`` and ``promotion``
    y : ndarray of int

    Examples
    --------
    >>> X, y = make_store_sales(2, 3, 10, random_state=0)
    >>> X.shape
    (60, 4)
    """
    for name, n in ("n_stores", n_stores), ("n_items", n_items), ("n_days", n_days):
        check_scalar(n, name, Integral, min_val=1)
    rng, shape = _generator(random_state), (n_days, n_stores, n_items)
    day, store, item = np.indices(shape)
    size = rng.normal(3.5, 0.5, (n_stores, 1)) + rng.normal(0, 1, n_items)
    walk = rng.normal(0, 0.025, shape).cumsum(0)
    promotion = rng.random_sample(shape) < 0.1
    weekend = (day % 7 > 4) * rng.uniform(0.1, 0.6, n_items)
    y = rng.poisson(np.exp(size + walk + day / 1000 + weekend + 0.4 * promotion))
    X = pd.DataFrame(
        {
            "time": pd.date_range("2024-01-01", periods=n_days)[day.ravel()],
            "store": store.ravel() + 1,
            "item": item.ravel() + 101,
            "promotion": promotion.ravel(),
        }
    )
    return X, y.ravel()


def _generator(seed: Seed) -> np.random.RandomState:
    """A generator that is never numpy's global one."""
    return np.random.RandomState() if seed is None else check_random_state(seed)


def _times(
    n: int, periods: int, rng: np.random.RandomState | None = None
) -> np.ndarray:
    """Sorted times below ``periods``: whole numbers, or uniform draws from ``rng``."""
    check_scalar(n, "n_samples", Integral, min_val=1)
    check_scalar(periods, "n_periods", Integral, min_val=1)
    if rng is None:
        return np.arange(n) * periods // n
    return np.sort(rng.uniform(0, periods, n))


def _frame(columns: np.ndarray | list[np.ndarray], t: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({f"x{i}": x for i, x in enumerate(columns)} | {"time": t})
