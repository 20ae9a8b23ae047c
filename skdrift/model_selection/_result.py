"""The tables that a backtest returns."""

from dataclasses import dataclass

import pandas as pd


@dataclass(repr=False, eq=False)
class BacktestResult:
    """Tidy tables from :func:`backtest`. As in scikit-learn, a higher score is better.

    Attributes
    ----------
    scores : DataFrame
        One row per ``model`` and ``fold``: the ``score``; ``train_end``,
        ``test_start`` and ``test_end``; ``n_train`` and ``n_test``; and ``fit_time``,
        ``update_time`` and ``predict_time`` in seconds.
    by_period : DataFrame
        Each ``model``'s ``score`` on up to 20 stretches of the tested rows, with their
        median ``time`` and their number, ``n_test``. It is NaN where the scorer is
        undefined, as ROC AUC is on a single class.
    by_horizon : DataFrame
        The same for up to 10 ranges of ``horizon``, the time since the end of the
        fold's training rows, with the folds pooled.
    predictions : DataFrame
        One row per ``model`` and tested row: ``fold``, ``row`` (its position in X),
        ``time``, ``horizon``, ``y_true``, ``y_pred``, and ``proba_<class>`` where the
        model gives probabilities. Several targets are numbered: ``y_true_0``, ...
    scoring : str
        The name of the score.
    """

    scores: pd.DataFrame
    by_period: pd.DataFrame
    by_horizon: pd.DataFrame
    predictions: pd.DataFrame
    scoring: str

    def summary(self) -> pd.DataFrame:
        """Rank the models by their mean score, and show its spread over the folds.

        Returns
        -------
        DataFrame
            One row a model, best first: ``rank``; the ``mean``, ``std`` and ``worst``
            of its scores; ``wins``, the folds in which none did better; and its mean
            ``fit_time``.
        """
        best = self.scores.groupby("fold")["score"].transform("max")
        scores = self.scores.assign(won=self.scores["score"] == best)
        table = scores.groupby("model", sort=False).agg(
            mean=("score", "mean"),
            std=("score", "std"),
            worst=("score", "min"),
            wins=("won", "sum"),
            fit_time=("fit_time", "mean"),
        )
        rank = table["mean"].rank(method="min", ascending=False, na_option="bottom")
        table.insert(0, "rank", rank.astype(int))
        return table.sort_values("rank", kind="stable")

    def __repr__(self) -> str:
        table = self.summary().to_string(float_format="{:.4g}".format)
        return f"{self.scoring} by fold (higher is better)\n{table}"
