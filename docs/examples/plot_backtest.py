"""
Which model ages best?
======================

One call compares GI with boosted trees that treat time in four ways. The classes lie on
either side of a plane that turns, so errors grow with the time since training.
"""

import matplotlib.pyplot as plt
import pandas as pd

from skdrift.datasets import make_rotating_hyperplane
from skdrift.model_selection import ForwardSplit, backtest
from skdrift.plotting import BacktestDisplay

X, y = make_rotating_hyperplane(random_state=0)
X["time"] = pd.Timestamp("2022-01-01") + pd.to_timedelta(91 * X["time"], "D")

result = backtest(None, X, y, cv=ForwardSplit(3, horizon="6 months"), verbose=False)
print(result)
BacktestDisplay.from_result(result)
plt.show()
