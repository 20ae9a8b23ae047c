"""
Sales of many stores and items
==============================

A raw table with integer codes goes in. The model finds the 60 series, forecasts four
weeks with bands, and then learns each day's sales as they arrive.
"""

import matplotlib.pyplot as plt
import numpy as np

from skdrift import GIRegressor
from skdrift.datasets import make_store_sales
from skdrift.plotting import PredictionBandDisplay

X, y = make_store_sales(random_state=0)
past = X["time"] < "2024-06-01"
model = GIRegressor(time_column="time", random_state=0).fit(X[past], y[past])
print("Series are named by", model.entity_columns_)

# %%
# A small and a large series each get a band of their own size.
_, axes = plt.subplots(2, figsize=(8.5, 6), layout="constrained")
sizes = X.assign(sales=y).groupby("item")["sales"].mean()
for ax, item in zip(axes, [sizes.idxmin(), sizes.idxmax()], strict=True):
    rows = (X["store"] == 1) & (X["item"] == item) & (X["time"] > "2024-05-10")
    PredictionBandDisplay.from_estimator(model, X[rows], y[rows], ax=ax)
    ax.set(xlabel="", ylabel=f"sales of item {item}")
plt.show()

# %%
# In service, each day is forecast and then learnt.
frozen, daily = model.predict(X[~past]), []
for _, day in X[~past].groupby("time"):
    daily += [*model.predict(day)]
    model.adapt(day, y[day.index])
for name, forecast in ("frozen", frozen), ("updated daily", daily):
    print(f"Mean absolute error, {name}: {np.abs(y[~past] - forecast).mean():.1f}")
