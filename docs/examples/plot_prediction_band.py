"""
A forecast with its band
========================

Daily sales grow, follow the week and answer to promotions. The model trains on two
years, and forecasts ten weeks with a band that should hold nine values in ten.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skdrift import GIRegressor
from skdrift.plotting import PredictionBandDisplay

random = np.random.default_rng(0)
day = np.arange(800)
X = pd.DataFrame(
    {
        "date": pd.date_range("2023-01-01", periods=len(day)),
        "promotion": day % 45 < 8,
    }
)
level = 100 + 0.08 * day + 12 * np.cos(2 * np.pi * day / 7) + 35 * X["promotion"]
y = pd.Series(random.normal(level, 5), name="sales")

model = GIRegressor(random_state=0).fit(X[:730], y[:730])
PredictionBandDisplay.from_estimator(model, X[690:], y[690:], coverage=0.9)
plt.show()
