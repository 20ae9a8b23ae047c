"""Models saved by each release go on loading, and predicting the same.

``tests/saved/format_N`` is written once, when format N is new, by running this file.
"""

import json
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor

from skdrift import (
    GIClassifier,
    GIRegressor,
    JacobianKernel,
    LinearizedClassifier,
    LinearizedRegressor,
    _base,
    baselines,
)
from skdrift.nn import TimeConvNet
from skdrift.preprocessing import TimeEncoder

FOLDER = Path(__file__).parent / "saved"
FILES = sorted(FOLDER.glob("format_*/*.joblib"))
TINY = {"time_column": "date", "max_epochs": 2, "random_state": 0}


def rows(kind, start, n):
    """Rows from a formula, since random streams may change between versions."""
    i = np.arange(start, start + n)
    x = np.sin(np.outer(i, np.sqrt(np.arange(2, 66))))
    y = x[:, 0] * (1 + i / 200) - x[:, 1] + (i % 3 == 0)
    if "Classifier" in kind:
        y = np.array(["low", "mid", "high"])[np.digitize(y, [0, 0.8])]
    date = np.datetime64("2024-01-01") + i
    if "Linearized" in kind or "Kernel" in kind:
        return x[:, :3], y
    if "images" in kind:
        return pd.DataFrame(x).add_prefix("x").assign(date=date), y
    amount = np.where(i % 11 == 0, np.nan, x[:, 1])
    town = np.array(["Ayr", "Bath", "Cork"])[i % 3]
    return pd.DataFrame({"date": date, "a": x[:, 0], "b": amount, "town": town}), y


def answers(kind, model):
    X, y = rows(kind, 140, 6)
    if isinstance(model, JacobianKernel):
        return model(X)
    if isinstance(model, TimeEncoder):
        return pd.DataFrame(model.transform(X)).select_dtypes("number").to_numpy(float)
    if is_classifier(model):
        return model.predict_proba(X)
    if isinstance(model, GIRegressor):
        return np.c_[model.predict(X), *model.predict_interval(X)]
    if isinstance(model, LinearizedRegressor):
        return np.c_[model.predict(X, return_std=True)]
    return model.predict(X)


def tiny_models():
    def network(outputs):
        torch.manual_seed(0)
        layers = torch.nn.Linear(3, 4), torch.nn.Tanh(), torch.nn.Linear(4, outputs)
        return torch.nn.Sequential(*layers)

    small, timed = {**TINY, "module__hidden": (4, 4)}, {"time_column": "date"}
    return {
        "GIRegressor": GIRegressor(**small),
        "GIRegressor_adapted": GIRegressor(**small),
        "GIRegressor_smooth": GIRegressor(drift="smooth", extrapolation=1, **small),
        "GIRegressor_trelu": GIRegressor(
            module__ramps=False, module__n_trelu=2, module__tied=False, **small
        ),
        "GIClassifier": GIClassifier(**small),
        "GIClassifier_adapted": GIClassifier(**small),
        "GIClassifier_images": GIClassifier(
            TimeConvNet,
            drift="smooth",
            module__channels=(2, 2),
            module__hidden=4,
            **TINY,
        ),
        "CIDARegressor": baselines.CIDARegressor(**TINY),
        "CIDAClassifier": baselines.CIDAClassifier(**TINY),
        "AdaGraphRegressor": baselines.AdaGraphRegressor(**TINY),
        "AdaGraphClassifier": baselines.AdaGraphClassifier(**TINY),
        "CDOTClassifier": baselines.CDOTClassifier(LogisticRegression(), **timed),
        "TimeBlind": baselines.TimeBlind(Ridge(), **timed),
        "TimeAsFeature": baselines.TimeAsFeature(Ridge(), **timed),
        "LastDomain": baselines.LastDomain(Ridge(), **timed),
        "RecencyWeighted": baselines.RecencyWeighted(Ridge(), **timed),
        "IncrementalFinetune": baselines.IncrementalFinetune(
            SGDRegressor(random_state=0), max_epochs=2, finetune_epochs=1, **timed
        ),
        "LinearizedRegressor": LinearizedRegressor(network(1)),
        "LinearizedClassifier": LinearizedClassifier(network(3)),
        "JacobianKernel": JacobianKernel(network(1)),
        "TimeEncoder": TimeEncoder(**timed),
    }


def save():
    folder, expected = FOLDER / f"format_{_base.FORMAT_VERSION}", {}
    folder.mkdir()  # The files of a released format are never written again.
    for kind, model in tiny_models().items():
        if hasattr(model, "fit"):
            model.fit(*rows(kind, 0, 20 if "Linearized" in kind else 120))
        if "adapted" in kind:
            model.adapt(*rows(kind, 120, 10))
        expected[kind] = answers(kind, model).tolist()
        joblib.dump(model, folder / f"{kind}.joblib", compress=9)
    (folder / "answers.json").write_text(json.dumps(expected) + "\n")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("file", FILES, ids=lambda f: f"{f.parent.name}/{f.stem}")
def test_a_saved_model_predicts_the_same(file):
    kind, model = file.stem, joblib.load(file)
    expected = json.loads((file.parent / "answers.json").read_text())[kind]
    np.testing.assert_allclose(answers(kind, model), expected, rtol=1e-4, atol=1e-5)
    if hasattr(model, "adapt"):
        changed = answers(kind, model.adapt(*rows(kind, 130, 10)))
        assert np.isfinite(changed).all() and not np.allclose(changed, expected)


def test_the_present_format_has_a_model_of_each_kind():
    folder = FOLDER / f"format_{_base.FORMAT_VERSION}"
    assert {file.stem for file in folder.glob("*.joblib")} == set(tiny_models())


@pytest.mark.parametrize("kind", ["GIRegressor", "LastDomain", "JacobianKernel"])
def test_a_newer_format_is_refused(kind, monkeypatch):
    model = joblib.load(FOLDER / f"format_{_base.FORMAT_VERSION}" / f"{kind}.joblib")
    with monkeypatch.context() as later:
        later.setattr(_base, "FORMAT_VERSION", _base.FORMAT_VERSION + 1)
        saved = pickle.dumps(model)
    saved = saved.replace(b"skdrift._table", b"skdrift._later")  # An unknown module.
    with pytest.raises(ValueError, match="Upgrade skdrift"):
        pickle.loads(saved)


if __name__ == "__main__":
    save()
