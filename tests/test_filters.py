"""The likelihoods and the Kalman filters, against slow and obvious ways."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize
from sklearn import metrics

from skdrift._online.filters import FilterBank
from skdrift._online.kalman import Observations
from skdrift._online.likelihood import Likelihood

METRICS = {
    "squared_error": metrics.mean_squared_error,
    "absolute_error": metrics.mean_absolute_error,
    "quantile": lambda y, p: 2 * metrics.mean_pinball_loss(y, p, alpha=0.8),
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "tweedie": lambda y, p: metrics.mean_tweedie_deviance(y, p, power=1.5),
}


def draw(name, k, n, seed):
    """A likelihood, and some labelled rows of one time."""
    rng = np.random.default_rng(seed)
    likelihood = Likelihood(name, 0.8 if name == "quantile" else 0.5, 1e-3)
    y = rng.gamma(3, 0.5, (n, k))
    if name == "log_loss":
        y = np.eye(max(k, 2))[rng.integers(max(k, 2), size=n)][:, :k]
    output, features = rng.normal(0, 0.5, (n, k)), rng.standard_normal((n, k, 3))
    return likelihood, Observations(
        np.zeros(n), output, features, y, rng.uniform(1, 2, n)
    )


def bank_for(likelihood, rows):
    bank = FilterBank.of(likelihood, rows, np.array([0.7, 0.3]))
    return replace(bank, bound=np.full_like(bank.bound, np.inf))


@pytest.mark.parametrize("name", METRICS)
def test_a_loss_is_scikit_learns(name):
    likelihood, rows = draw(name, 1, 50, 0)
    expected = METRICS[name](rows.y, likelihood.mean(rows.output))
    assert likelihood.loss(rows.output, rows.y).mean() == pytest.approx(expected)


@pytest.mark.parametrize("k", [1, 3])
@pytest.mark.parametrize("name", [*METRICS, "huber", "log_loss"])
def test_the_slope_is_autograds(name, k):
    likelihood, rows = draw(name, k, 20, 1)
    u = torch.tensor(rows.output, requires_grad=True)
    likelihood.loss(u, torch.tensor(rows.y), torch).sum().backward()
    np.testing.assert_allclose(likelihood.derivatives(rows.output, rows.y)[0], u.grad)


@settings(max_examples=10)
@given(st.integers(0, 99))
def test_each_filter_equals_a_dense_gaussian_process(seed):
    likelihood, rows = draw("squared_error", 1, 12, seed)
    t = np.sort(np.random.default_rng(seed).integers(0, 15, 12)) / 200
    start = bank_for(likelihood, rows)
    bank = start.learn(rows._replace(t=t))[0]

    plain = np.c_[np.ones(12), rows.features[:, 0]]
    design, first = bank.unit * np.c_[plain, plain[:, :2]], np.minimum.outer(t, t)
    noise = np.diag(bank.unit**2 * rows.weight.mean() / rows.weight)
    for f, (variances, rates) in enumerate(zip(start.start, start.rate, strict=True)):
        kernels = [v + r * first for v, r in zip(variances[:4], rates, strict=False)]
        kernels += [v * np.exp(-abs(t - t[:, None]) / bank.life) for v in variances[4:]]
        pairs = [*zip(design.T, kernels, strict=True)]
        gram = sum(np.outer(c, c) * kernel for c, kernel in pairs) + noise
        cross = np.array([c * kernel[-1] for c, kernel in pairs])
        solved = np.linalg.solve(gram, cross.T).T
        mean = solved @ (rows.y - rows.output)[:, 0]
        covariance = np.diag([kernel[-1, -1] for kernel in kernels]) - solved @ cross.T
        np.testing.assert_allclose(bank.belief.mean[f], mean, atol=1e-8)
        np.testing.assert_allclose(bank.belief.covariance[f], covariance, atol=1e-8)


@pytest.mark.parametrize(
    "name, k", [("log_loss", 1), ("log_loss", 3), ("poisson", 1), ("gamma", 2)]
)
def test_an_update_finds_the_posteriors_mode(name, k):
    likelihood, rows = draw(name, k, 60, 2)
    start = bank_for(likelihood, rows)

    def energy(w):
        z = w[: -k - 1] + np.r_[w[-k - 1 :], 0, 0]
        u = rows.output + start.unit * (z[:k] + rows.features @ z[k:])
        loss = rows.weight[:, None] * likelihood.loss(u, rows.y) / start.dispersion
        return loss.sum() + (w**2 / start.start[3]).sum() / 2

    mode = optimize.minimize(energy, 0 * start.start[3]).x
    np.testing.assert_allclose(start.learn(rows)[0].belief.mean[3], mode, atol=0.02)
