"""
Eight rows from a new site
==========================

A network learns how one site's demand follows the temperature. A second site is larger
and cools harder, and has only eight readings. ``LinearizedRegressor`` keeps the shape
that the network learned, finds the new units, and says how sure it is.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch
from torch import nn

from skdrift import LinearizedRegressor

random = np.random.default_rng(0)


def demand(temperature, cooling):
    heating = np.logaddexp(0, -3 * temperature - 1)
    return (heating + cooling * np.logaddexp(0, 4 * temperature - 3))[:, 0]


X = random.uniform(-2, 2, (300, 1))
y = random.normal(demand(X, cooling=1), 0.2)
torch.manual_seed(0)
net = nn.Sequential(nn.Linear(1, 32), nn.Tanh(), nn.Linear(32, 1)).double()
optimizer = torch.optim.Adam(net.parameters(), lr=0.02)
for _ in range(400):
    optimizer.zero_grad()
    nn.functional.mse_loss(net(torch.tensor(X))[:, 0], torch.tensor(y)).backward()
    optimizer.step()

X_new = np.linspace(-1.5, 1.5, 8)[:, None]
y_new = 300 + 40 * random.normal(demand(X_new, cooling=1.5), 0.2)
model = LinearizedRegressor(net).fit(X_new, y_new)

grid = np.linspace(-2, 2, 200)[:, None]
mean, std = model.predict(grid, return_std=True)
_, (old, new) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
old.plot(X, y, ".", color="0.7", label="300 rows")
old.plot(grid, net(torch.tensor(grid)).detach(), label="network")
old.set(title="The first site", xlabel="temperature, standardised", ylabel="demand")
low, high = mean - 1.645 * std, mean + 1.645 * std
new.fill_between(grid[:, 0], low, high, alpha=0.2, label="90% band")
new.plot(grid, mean, label="adapted")
new.plot(grid, 300 + 40 * demand(grid, cooling=1.5), "k:", label="truth")
new.plot(X_new, y_new, "ko", label="8 rows")
new.set(title="The new site", xlabel="temperature, standardised")
for ax in old, new:
    ax.legend(frameon=False, loc="upper center")
    ax.spines[["top", "right"]].set_visible(False)
plt.show()
