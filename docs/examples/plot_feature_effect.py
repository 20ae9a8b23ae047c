"""
An effect that reverses
=======================

The true slope of ``x1`` falls steadily, and changes sign in mid-2023. That of ``x4`` is
zero throughout. The model finds both, and carries the trend past its last training row.
"""

import matplotlib.pyplot as plt
import pandas as pd

from skdrift import GIRegressor
from skdrift.datasets import make_drifting_trend
from skdrift.plotting import FeatureEffectDisplay

X, y = make_drifting_trend(random_state=0)
X["time"] = pd.Timestamp("2022-01-01") + pd.to_timedelta(91 * X["time"], "D")
past = X["time"] < "2024-04-01"
model = GIRegressor(random_state=0).fit(X[past], y[past])

_, axes = plt.subplots(1, 2, figsize=(11, 3.8), sharey=True, layout="constrained")
for ax, feature in zip(axes, ["x1", "x4"], strict=True):
    FeatureEffectDisplay.from_estimator(model, X, feature, ax=ax)
plt.show()
