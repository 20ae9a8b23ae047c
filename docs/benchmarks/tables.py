"""The benchmark tables, their splits and the peers, shared by the scripts here."""

import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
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


def read(data, name):
    table = pd.read_parquet(Path(data) / f"{name}.parquet")
    return table.drop(columns="target"), table["target"]


def suite(data):
    """Yield (name, is_classification, folds); a fold is (X, y, X_test, y_test)."""
    for name, spec in json.loads((Path(data) / "suite.json").read_text()).items():
        X, y = read(data, name)
        folds = []
        for a, b in zip(spec["cuts"], spec["cuts"][1:], strict=False):
            train, test = X["time"] <= a, (X["time"] > a) & (X["time"] <= b)
            folds.append((X[train], y[train], X[test], y[test]))
        yield name, spec["task"] == "classification", folds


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


def trees(classify, **params):
    kind = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    return make_pipeline(FunctionTransformer(for_peers), kind(random_state=0, **params))


def lightgbm(classify):
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind = LGBMClassifier if classify else LGBMRegressor
    model = kind(random_state=0, n_jobs=1, verbose=-1)
    return make_pipeline(FunctionTransformer(for_peers), model)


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
