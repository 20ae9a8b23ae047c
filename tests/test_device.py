import pickle

import numpy as np
import pytest
import torch
from sklearn.base import is_classifier

from skdrift import GIClassifier, GIRegressor, baselines, datasets
from skdrift.nn import TimeConvNet

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")

DIGITS = datasets.make_rotating_digits
MOONS, TREND = datasets.make_rotating_moons, datasets.make_drifting_trend


@pytest.mark.parametrize(
    ("model", "make"),
    [
        (GIRegressor(), TREND),
        (GIClassifier(), MOONS),
        (GIClassifier(TimeConvNet, delta_steps=1, max_epochs=15), DIGITS),
        (baselines.CIDARegressor(probabilistic=True), TREND),
        (baselines.CIDAClassifier(), MOONS),
        (baselines.AdaGraphRegressor(), TREND),
        (baselines.AdaGraphClassifier(), MOONS),
    ],
    ids=lambda value: getattr(value, "__name__", type(value).__name__),
)
def test_a_model_trained_on_a_gpu_lives_on_the_cpu(model, make):
    X, y = make(1000, random_state=0)
    model.set_params(time_column="time", device="cuda", random_state=0)
    state = torch.cuda.get_rng_state()
    torch.cuda.reset_peak_memory_stats()
    idle = torch.cuda.memory_allocated()
    model.fit(X[::2], y[::2])
    assert torch.cuda.max_memory_allocated() > idle
    assert torch.equal(torch.cuda.get_rng_state(), state)
    assert model.score(X[1::2], y[1::2]) > (0.85 if is_classifier(model) else 0.8)
    saved = pickle.dumps(model)
    assert b"cuda:0" not in saved
    np.testing.assert_array_equal(pickle.loads(saved).predict(X), model.predict(X))
