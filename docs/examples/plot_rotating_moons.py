"""
A boundary that keeps turning
=============================

Two moons turn by 18 degrees a period. Both models train on periods 0 to 8. Boosted
trees keep their last boundary, while GI goes on turning it.
"""

import matplotlib.pyplot as plt
from sklearn.ensemble import HistGradientBoostingClassifier

from skdrift import GIClassifier
from skdrift.baselines import TimeAsFeature
from skdrift.datasets import make_rotating_moons
from skdrift.plotting import BoundaryDisplay

X, y = make_rotating_moons(random_state=0)
past = X["time"] <= 8
trees = HistGradientBoostingClassifier()
models = {
    "GIClassifier": GIClassifier(time_column="time", random_state=0),
    "Boosted trees": TimeAsFeature(trees, time_column="time"),
}

figure = plt.figure(figsize=(12.5, 6.2), layout="constrained")
for row, (name, model) in zip(figure.subfigures(2), models.items(), strict=True):
    model.fit(X[past], y[past])
    error = 1 - model.score(X[~past], y[~past])
    print(f"{name}: {error:.1%} error on the future")
    row.suptitle(name, weight="bold")
    BoundaryDisplay.from_estimator(model, X, y, ax=row.subplots(1, 5, sharey=True))
plt.show()
