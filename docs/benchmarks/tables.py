"""The benchmark tables, their splits and the peers, shared by the scripts here."""

import json
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.metrics import root_mean_squared_error
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

PANELS = [
    *("m5_hobbies", "m5_household", "stallion_beer", "avocado_price"),
    *("australia_tourism", "texas_home_sales", "garment_productivity"),
]


def read(data, name):
    table = pd.read_parquet(Path(data) / f"{name}.parquet")
    return table.drop(columns="target"), table["target"]


def specs(data):
    return json.loads((Path(data) / "suite.json").read_text())


def suite(data, names=None):
    """Yield (name, is_classification, folds); a fold is (X, y, X_test, y_test).

    ``names`` are those of some tables, or a count of the first ones.
    """
    every = specs(data)
    for name in [*every][:names] if not isinstance(names, list) else names:
        X, y = read(data, name)
        folds = []
        for a, b in pairwise(every[name]["cuts"]):
            train, test = X["time"] <= a, (X["time"] > a) & (X["time"] <= b)
            folds.append((X[train], y[train], X[test], y[test]))
        yield name, every[name]["task"] == "classification", folds


def forecast(model, X):
    """What the suite scores: a prediction, or the positive class's probability."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)[:, 1]
    return model.predict(X)


def rmse(model, X, y):
    return root_mean_squared_error(y, forecast(model, X))


def cpu_seconds(call, *args):
    start = time.process_time()
    call(*args)
    return time.process_time() - start


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))


def for_peers(X):
    """Time as a number and strings as categories."""
    strings = X.select_dtypes(["string", "object"]).columns
    return X.astype({"time": "int64", **dict.fromkeys(strings, "category")})


def skdrift(classify, seed=0, **params):
    from skdrift import GIClassifier, GIRegressor

    kind = GIClassifier if classify else GIRegressor
    return kind(time_column="time", random_state=seed, **params)


def stack(classify, seed=0):
    from skdrift.ensemble import ForwardStackingClassifier, ForwardStackingRegressor

    kind = ForwardStackingClassifier if classify else ForwardStackingRegressor
    return kind(time_column="time", random_state=seed)


class Categories(TransformerMixin, BaseEstimator):
    """Time as a number, and text and ``codes`` as up to ``limit`` categories."""

    def __init__(self, codes=(), limit=None):
        self.codes, self.limit = codes, limit

    def fit(self, X, y=None):
        names = {*X.select_dtypes(["string", "object"]), *self.codes}
        self.kept_ = {c: sorted(X[c].value_counts().index[: self.limit]) for c in names}
        return self

    def transform(self, X):
        columns = {
            c: pd.Categorical(X[c].where(X[c].isin(kept)), kept)
            for c, kept in self.kept_.items()
        }
        return X.assign(**columns).astype({"time": "int64"})


def with_calendar(X):
    if X["time"].dtype.kind != "M":
        return X
    time = X["time"].dt
    fields = "hour", "day_of_week", "day", "day_of_year"
    return X.assign(**{f"time_{name}": getattr(time, name) for name in fields})


def trees(classify, **params):
    kind = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    return make_pipeline(Categories(limit=250), kind(random_state=0, **params))


def booster(classify, n_rows):
    from lightgbm import LGBMClassifier, LGBMRegressor

    small = {"num_leaves": 8, "min_child_samples": 5} if n_rows < 3000 else {}
    return (LGBMClassifier if classify else LGBMRegressor)(
        n_estimators=400,
        learning_rate=0.04,
        colsample_bytree=0.6,
        subsample=0.8,
        subsample_freq=1,
        random_state=0,
        n_jobs=1,
        verbose=-1,
        **small,
    )


def lightgbm(classify, n_rows, series=None):
    """With calendar columns. Given the ``series`` columns, it does not see time."""
    blind = FunctionTransformer(
        lambda X: X if series is None else X.drop(columns="time")
    )
    return make_pipeline(
        FunctionTransformer(with_calendar),
        Categories(series or ()),
        blind,
        booster(classify, n_rows),
    )


class Recursive:
    """mlforecast's recursive LightGBM on lags, for a regular panel."""

    # By the days in a step: the frequency, the lags beside 1 to 4, and the calendar.
    GRIDS = {
        1: ("D", [7, 14, 21, 28, 364], ["dayofweek", "day", "month"]),
        7: ("7D", [52], ["week", "month"]),
        31: ("MS", [12], ["month"]),
        92: ("QS", [8], ["quarter"]),
    }

    def __init__(self, series):
        self.series = series

    def fit(self, X, y):
        from mlforecast import MLForecast
        from mlforecast.lag_transforms import RollingMean
        from mlforecast.target_transforms import LocalStandardScaler

        wide = pd.DataFrame({"ds": X["time"], "id": self._id(X), "y": y})
        wide = wide.pivot_table("y", "ds", "id")
        days = wide.index.diff().median().days
        self.step, lags, calendar = next(g for d, g in self.GRIDS.items() if days <= d)
        wide = wide.asfreq(self.step).ffill()
        self.end, self.mean = wide.index[-1], y.mean()
        self.model = MLForecast(
            {"trees": booster(False, len(X))},
            self.step,
            lags=[1, 2, 3, 4, *(lag for lag in lags if lag < len(wide))],
            lag_transforms={1: [RollingMean(n, 1) for n in (4, 13, 52)]},
            date_features=calendar,
            target_transforms=[LocalStandardScaler()],
        )
        long = wide.stack().dropna().rename("y").reset_index()
        self.model.fit(long, id_col="id", dropna=False)
        return self

    def predict(self, X):
        steps = len(pd.date_range(self.end, X["time"].max(), freq=self.step)) - 1
        made = self.model.predict(steps).set_index(["id", "ds"])["trees"]
        rows = pd.MultiIndex.from_arrays([self._id(X), X["time"]])
        return made.reindex(rows).fillna(self.mean).to_numpy()

    def _id(self, X):
        return X[self.series].astype(str).agg("|".join, axis=1)


def mlp(classify):
    encode = make_column_transformer(
        (
            OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            make_column_selector(dtype_include="category"),
        ),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    regressor = TransformedTargetRegressor(
        MLPRegressor(random_state=0), transformer=StandardScaler()
    )
    model = MLPClassifier(random_state=0) if classify else regressor
    return make_pipeline(FunctionTransformer(for_peers), encode, model)


def realmlp(classify):
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    kind = RealMLP_TD_Classifier if classify else RealMLP_TD_Regressor
    # RealMLP takes no missing numbers.
    prepare = FunctionTransformer(lambda X: for_peers(X).fillna(_zeros(X)))
    return make_pipeline(prepare, kind(random_state=0, n_threads=1, device="cpu"))


def _zeros(X):
    return dict.fromkeys(X.select_dtypes("number"), 0)
