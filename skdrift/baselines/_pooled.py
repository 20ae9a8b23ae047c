"""Baselines that train on all rows alike."""

from ._wrapper import Wrapper


class TimeBlind(Wrapper):
    """Train on all rows, and ignore their time: the GI paper's ERM.

    Like every wrapper here it takes a raw table, with text, categories and gaps, and
    is a classifier or a regressor as ``estimator`` is. Histogram gradient boosting
    gets the numbers, gaps and categories as they are. Any other estimator gets a
    matrix: numbers standardised and softly clipped beyond three deviations, gaps
    filled and flagged, and categories one-hot or target encoded.

    Parameters
    ----------
    estimator : classifier or regressor
        Any scikit-learn estimator. It is cloned.
    time_column : str, int or None, default=None
        Name or position of the time column. ``None`` means the frame's only datetime
        column, or its ``DatetimeIndex``.

    Attributes
    ----------
    estimator_ : estimator
        The fitted clone.
    classes_ : ndarray
        For a classifier, every class of the training rows.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from skdrift.datasets import make_drifting_trend
    >>> X, y = make_drifting_trend(random_state=0)
    >>> TimeBlind(Ridge(), time_column="time").fit(X, y).estimator_.coef_.shape
    (5,)
    """


class TimeAsFeature(Wrapper):
    """Train on all rows, with time as one more number.

    Trees then treat all the future as they do the last training rows, and a linear
    model continues a trend.

    Parameters
    ----------
    estimator, time_column
        As in :class:`TimeBlind`.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.linear_model import LinearRegression
    >>> X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=4)})
    >>> model = TimeAsFeature(LinearRegression()).fit(X[:3], [10, 20, 30])
    >>> model.predict(X[3:]).round()
    array([40.])
    """

    def _shows_time(self) -> bool:
        return True
