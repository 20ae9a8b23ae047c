"""JacobianKernel among scikit-learn's kernel methods."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import skorch
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from torch import nn

from skdrift import GIRegressor, JacobianKernel
from skdrift._transfer.jacobian import Jacobian

pytestmark = pytest.mark.filterwarnings("ignore:The optimal value found")

X = np.random.default_rng(0).normal(size=(60, 3))
y = np.sin(X[:, 0]) + X[:, 1]


def mlp(outputs=1, seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, outputs))


def test_diag_cross_and_gradient_agree_with_the_gram_matrix():
    kernel = JacobianKernel(mlp(2), scale=3.0)
    gram, gradient = kernel(X, eval_gradient=True)
    assert_allclose(kernel.diag(X), gram.diagonal())
    assert_allclose(kernel(X[:5], X), gram[:5])
    nudged = kernel.clone_with_theta(kernel.theta + 1e-7)(X)
    assert_allclose(gradient[..., 0], (nudged - gram) / 1e-7, rtol=1e-4)
    fixed = JacobianKernel(mlp(), scale_bounds="fixed")
    assert fixed(X, eval_gradient=True)[1].shape == (60, 60, 0)


def test_parameters_and_outputs_split_the_kernel():
    net = mlp(2)
    whole = JacobianKernel(net)(X)
    parts = "0", ["2.weight", "2.bias"]
    assert_allclose(sum(JacobianKernel(net, parameters=p)(X) for p in parts), whole)
    assert_allclose(sum(JacobianKernel(net, output=j)(X) for j in (0, -1)), whole)
    assert_allclose(JacobianKernel(net, parameters="2.bias", output=0)(X), 1)


@pytest.mark.parametrize(
    "make, target",
    [
        (lambda k: GaussianProcessRegressor(k + WhiteKernel()), y),
        (lambda k: GaussianProcessRegressor(2.0 * k * RBF(5.0), alpha=1e-3), y),
        (lambda k: make_pipeline(StandardScaler(), KernelRidge(0.01, kernel=k)), y),
        (
            lambda k: make_pipeline(
                Nystroem(k, n_components=20, random_state=0), Ridge()
            ),
            y,
        ),
        (
            lambda k: GridSearchCV(KernelRidge(kernel=k), {"kernel__scale": [1e-3, 9]}),
            y,
        ),
        (GaussianProcessClassifier, y > 0),
        (lambda k: SVC(kernel=k, C=100), y > 0),
    ],
)
def test_kernel_methods_learn_and_pickle(make, target):
    model = clone(make(JacobianKernel(mlp()))).fit(X[:45], target[:45])
    assert model.score(X[45:], target[45:]) > 0.75
    assert_allclose(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_a_gaussian_process_tunes_the_scale_from_one_gram_matrix(monkeypatch):
    calls, gram = [], Jacobian.gram
    monkeypatch.setattr(Jacobian, "gram", lambda *args: calls.append(1) or gram(*args))
    gp = GaussianProcessRegressor(JacobianKernel(mlp()) + WhiteKernel()).fit(X, 30 * y)
    assert gp.kernel_.k1.scale > 100
    assert len(calls) == 1


def test_the_cache_is_never_stale_shared_or_pickled():
    kernel, rows = JacobianKernel(mlp()), X.copy()
    size, first = len(pickle.dumps(kernel)), kernel(rows).copy()
    kernel(rows)[:] = 0
    assert_array_equal(kernel(rows), first)
    assert len(pickle.dumps(kernel)) == size
    assert_allclose(clone(kernel).set_params(parameters="2.bias")(rows), 1)
    rows *= 2
    assert_array_equal(kernel(rows), JacobianKernel(mlp())(rows))
    kernel.set_params(model=mlp(seed=1))
    assert_array_equal(kernel(rows), JacobianKernel(mlp(seed=1))(rows))


def test_equality_and_repr():
    kernel = JacobianKernel(mlp(), output=0)
    assert kernel == clone(kernel) == pickle.loads(pickle.dumps(kernel))
    assert kernel != JacobianKernel(mlp(seed=1), output=0)
    assert repr(kernel) == "JacobianKernel(<Sequential, 81 weights>, scale=1, output=0)"


def test_the_source_and_the_random_state_are_untouched():
    net = mlp().append(nn.BatchNorm1d(1)).requires_grad_(False)
    before, state = copy.deepcopy(net.state_dict()), torch.get_rng_state()
    JacobianKernel(net)(X)
    torch.testing.assert_close(net.state_dict(), before, rtol=0, atol=0)
    assert net.training and not net[0].weight.requires_grad
    assert torch.get_rng_state().equal(state)


@pytest.mark.parametrize("wrap", [lambda net: net, FrozenEstimator])
def test_refitting_a_skorch_net_leaves_a_fitted_process_alone(wrap):
    net = skorch.NeuralNetRegressor(mlp(), max_epochs=2, train_split=None, verbose=0)
    rows = X.astype("float32"), y[:, None].astype("float32")
    kernel = JacobianKernel(wrap(net.fit(*rows)))
    assert_array_equal(kernel(X), JacobianKernel(net.module_)(X))
    gp = GaussianProcessRegressor(kernel, alpha=0.1).fit(X, y)
    before = gp.predict(X)
    net.partial_fit(*rows)
    assert_array_equal(gp.predict(X), before)


@pytest.mark.parametrize("shop", [["north", "south"], [0.0, 1.0]])
def test_a_gi_estimator_brings_its_dates_and_categories(shop):
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
        date=pd.date_range("2024-01-01", periods=60), shop=shop * 30
    )
    source = GIRegressor(max_epochs=2, random_state=0).fit(table, y)
    kernel = JacobianKernel(source)
    weights = list(source.module_.parameters())
    first, second = (
        torch.autograd.grad(value, weights, retain_graph=True, materialize_grads=True)
        for value in source.module_(*source.module_inputs(table[:2]))[:, 0]
    )
    expected = sum((a * b).sum().item() for a, b in zip(first, second, strict=True))
    assert kernel(table)[0, 1] == pytest.approx(expected)

    gp = GaussianProcessRegressor(kernel, alpha=0.1, optimizer=None)
    gp.fit(table.astype(object), y)
    source.fit(table, -y)
    dual = np.linalg.solve(kernel(table) + 0.1 * np.eye(60), y)
    assert_allclose(gp.predict(table.astype(object)), kernel(table) @ dual, atol=1e-8)


@pytest.mark.parametrize(
    "call, error, message",
    [
        (lambda: JacobianKernel(Ridge()), TypeError, "torch module"),
        (lambda: JacobianKernel(GIRegressor()), NotFittedError, "Fit it first"),
        (
            lambda: JacobianKernel(skorch.NeuralNetRegressor(mlp())),
            NotFittedError,
            "Fit",
        ),
        (lambda: JacobianKernel(mlp())(X[:, :2]), ValueError, r"shape \(60, 2\)"),
        (lambda: JacobianKernel(mlp())(X * np.nan), ValueError, "NaN"),
        (lambda: JacobianKernel(mlp(), -1)(X), ValueError, "`scale`"),
        (lambda: JacobianKernel(mlp(), output=1)(X), ValueError, "output"),
        (lambda: JacobianKernel(mlp(), parameters="1")(X), ValueError, "Choose among"),
        (lambda: JacobianKernel(mlp())(np.ones((10**5, 3))), ValueError, "80.0 GB"),
        (lambda: JacobianKernel(mlp())(X, X, True), ValueError, "Y is None"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
