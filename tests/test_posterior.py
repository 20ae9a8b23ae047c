"""The Gaussian algebra, against textbook formulas and quadrature."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, special
from torch import nn

from skdrift._transfer import solvers
from skdrift._transfer.gaussian import Gaussian, class_probabilities, laplace, whitener
from skdrift._transfer.jacobian import Jacobian
from skdrift._transfer.network import LinearizedNetwork, snapshot
from skdrift._transfer.solvers import SOLVERS


def linear_jacobians(*tables):
    network = LinearizedNetwork.of(
        snapshot(nn.Linear(tables[0].shape[1], 1, bias=False))
    )
    return [Jacobian(network, (X,)) for X in tables]  # J is X itself


@pytest.mark.parametrize("name", SOLVERS)
@given(n=st.integers(1, 12), p=st.integers(1, 12), noise=st.floats(0.01, 10))
def test_each_solver_is_bayesian_linear_regression(name, n, p, noise):
    random = np.random.default_rng(n + p)
    X, new, y = (random.normal(size=shape) for shape in [(n, p), (3, p), n])
    seen, unseen = linear_jacobians(X, new)
    posterior = SOLVERS[name](seen, y, noise)
    weights = np.linalg.inv(X.T @ X / noise + np.eye(p))
    expected = new @ weights @ new.T
    assert_allclose(posterior.mean, weights @ X.T @ y / noise, atol=1e-6)
    assert_allclose(posterior.covariance(unseen, True), expected, atol=1e-9)
    assert_allclose(posterior.covariance(unseen, False), expected.diagonal(), atol=1e-9)


def test_past_its_landmarks_the_iterative_mean_is_exact_and_its_bars_wider(monkeypatch):
    monkeypatch.setattr(solvers, "MAX_LANDMARKS", 10)
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 20)), random.normal(size=60)
    (seen,) = linear_jacobians(X)
    exact, rough = (SOLVERS[name](seen, y, 0.1) for name in ("weight", "iterative"))
    assert_allclose(rough.mean, exact.mean, atol=1e-4)
    assert (rough.covariance(seen, False) > exact.covariance(seen, False)).all()


def test_the_whitener_reproduces_a_singular_kernel():
    X = np.random.default_rng(0).normal(size=(8, 3))
    features = X @ X.T @ whitener(X @ X.T)
    assert features.shape == (8, 3)
    assert_allclose(features @ features.T, X @ X.T)


@given(k=st.sampled_from([1, 2, 4]), n=st.integers(1, 10), size=st.floats(0.1, 20))
def test_laplace_finds_the_mode_and_its_curvature(k, n, size):
    random = np.random.default_rng(n)
    features, offsets = random.normal(size=(n, k, 3)), random.normal(0, size, (n, k))
    labels = random.integers(max(k, 2), size=n)

    def loss(w):
        logits = np.pad(offsets + features @ w, [(0, 0), (int(k == 1), 0)])
        return w @ w / 4 - special.log_softmax(logits, 1)[range(n), labels].sum()

    def slope(w):
        return optimize.approx_fprime(w, loss, 1e-5)

    posterior, _ = laplace(Gaussian.isotropic(3, 2.0), features, offsets, labels)
    assert_allclose(slope(posterior.mean), 0, atol=1e-3)
    curvature = optimize.approx_fprime(posterior.mean, slope, 1e-3)
    assert_allclose(posterior.precision, curvature, atol=0.02)


def test_the_evidence_is_near_the_integral():
    x = np.random.default_rng(0).normal(size=30)
    labels = (x + np.sin(50 * x) > 0).astype(int)
    _, evidence = laplace(
        Gaussian.isotropic(1), x[:, None, None], 0 * x[:, None], labels
    )
    w, weights = special.roots_hermitenorm(100)
    likelihood = special.expit(np.outer(w, x * (2 * labels - 1))).prod(axis=1)
    assert evidence == pytest.approx(
        np.log(np.average(likelihood, 0, weights)), abs=0.05
    )


@pytest.mark.parametrize("k", [1, 2, 3, 8])
def test_class_probabilities_are_near_the_mean_softmax(k):
    random = np.random.default_rng(0)
    mean, root = random.normal(size=k), random.normal(size=(k, k))
    draws = mean + random.normal(size=(50_000, k)) @ root.T
    expected = special.softmax(np.pad(draws, [(0, 0), (int(k == 1), 0)]), 1).mean(0)
    actual = class_probabilities(mean[None], (root @ root.T)[None])
    assert_allclose(actual[0], expected, atol=0.03)
