"""
What drifted, and does it matter?
=================================

Three years of deliveries. The temperature has seasons and warm spells, which are no
drift. But the trips grow longer, a depot opens, a scale starts to fail, and from the
last spring the weight of a load costs more time than it did.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skdrift.inspection import drift_report

rng, n = np.random.default_rng(0), 6000
when = pd.date_range("2022-01-01", "2024-12-31", periods=n)
years = np.linspace(0, 3, n)
spells = pd.Series(rng.normal(0, 20, n)).ewm(span=60, adjust=False).mean()
weight = rng.gamma(9, 2, n)
opened = (when >= "2023-09-01") & (rng.random(n) < 0.2)
failing = (when >= "2024-06-01") & (rng.random(n) < 0.15)
X = pd.DataFrame(
    {
        "when": when,
        "temperature": 10 - 8 * np.cos(2 * np.pi * years) + spells,
        "distance": rng.normal(20 + 2 * years, 5),
        "depot": np.where(opened, "harbour", rng.choice(["north", "south"], n)),
        "weight": np.where(failing, np.nan, weight),
    }
)
minutes = X["distance"] + np.where(when >= "2024-03-01", 1.2, 0.4) * weight
minutes += rng.normal(0, 4, n)

report = drift_report(X, minutes, random_state=0)
print(report)
report.plot()
plt.show()
