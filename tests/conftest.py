import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import settings

matplotlib.use("agg")
torch.set_num_threads(1)

settings.register_profile(
    "quick", max_examples=25, derandomize=True, deadline=None, database=None
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def table():
    """300 days of a shop, as ``(X, y)``. Tests must not change it."""
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((2, 300))
    town = rng.choice(["Ayr", "Bath", "Cork"], 300)
    date = pd.date_range("2024-01-01", periods=300)
    X = pd.DataFrame({"a": a, "date": date, "b": b, "town": town})
    return X, rng.normal(2 * a - b + (town == "Bath"), 0.1)


@pytest.fixture(scope="session")
def quick():
    """Parameters for a short fit that still learns ``table``."""
    return {
        "max_epochs": 5,
        "finetune_epochs": 1,
        "drift": "irregular",
        "gi_weight": 1.0,
        "max_delta": 0.1,
        "random_state": 0,
    }
