"""LinearizedRegressor and LinearizedClassifier."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skorch
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn

from skdrift import (
    GIClassifier,
    GIRegressor,
    JacobianKernel,
    LinearizedClassifier,
    LinearizedRegressor,
)
from skdrift._transfer import classifier, evidence, jacobian, priors, solvers

X = np.random.default_rng(0).normal(size=(400, 3))
NOISE = np.random.default_rng(1).normal(size=400)


def mlp(outputs=1):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 12), nn.Tanh(), nn.Linear(12, outputs))


def outputs(net, rows=X):
    return copy.deepcopy(net).double()(torch.tensor(rows)).detach().numpy()


NET = mlp()
F = outputs(NET)[:, 0]
Y = 2 * F + 0.2 * np.sin(X[:, 0]) + 0.05 * NOISE


def sectors(k, turn=0.0):
    """Logits of k sectors round the origin, and their labels after a turn."""
    angles = 2 * np.pi * np.arange(k) / k
    net = nn.Linear(3, k)
    net.weight.data = torch.tensor(
        4 * np.c_[np.cos(angles), np.sin(angles), 0 * angles]
    )
    net.bias.data = torch.zeros(k)
    return net, np.cos(np.arctan2(X[:, 1:2], X[:, :1]) - angles - turn).argmax(1)


class AnyWidth(nn.Linear):
    """A source for scikit-learn's checks, whose tables have many widths."""

    def forward(self, x):
        return super().forward(nn.functional.pad(x, (0, 10 - x.shape[1])))


class TwoClasses(LinearizedClassifier):
    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


torch.manual_seed(0)


@parametrize_with_checks(
    [LinearizedRegressor(AnyWidth(10, 1)), TwoClasses(AnyWidth(10, 1))],
    expected_failed_checks=lambda _: {
        "check_estimators_overwrite_params": "equal tensors hash differently",
        "check_regressor_multioutput": "the source has one output",
        "check_classifier_not_supporting_multiclass": "the source has two classes",
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("prior", ["adaptive", "plain"])
@pytest.mark.parametrize("solver", ["weight", "iterative"])
def test_the_solvers_agree(prior, solver):
    exact, other = (
        LinearizedRegressor(NET, prior=prior, solver=name)
        .fit(X[:30], Y[:30])
        .predict(X[25:40], return_cov=True)
        for name in ("function", solver)
    )
    assert_allclose(other[0], exact[0], atol=1e-5)
    assert_allclose(other[1], exact[1], atol=1e-8)


def test_auto_takes_the_smaller_space_or_iterates(monkeypatch):
    model = LinearizedRegressor(NET, prior="plain")  # 61 weights
    assert [model.fit(X[:n], Y[:n]).solver_ for n in (61, 62)] == ["function", "weight"]
    monkeypatch.setattr(solvers, "MAX_DIRECT", 50)
    assert model.fit(X, Y).solver_ == "iterative"


def test_the_plain_prior_is_the_kernels_gaussian_process():
    ours = LinearizedRegressor(NET, prior="plain", noise=0.1).fit(X[:20], Y[:20])
    gp = GaussianProcessRegressor(JacobianKernel(NET), alpha=0.1, optimizer=None)
    mean, std = gp.fit(X[:20], Y[:20]).predict(X, return_std=True)
    assert_allclose(ours.predict(X, return_std=True), (mean, np.hypot(std, 0.1**0.5)))


def test_the_adaptive_prior_is_the_documented_gaussian_process(monkeypatch):
    monkeypatch.setattr(jacobian, "CHUNK_ROWS", 7)
    model = LinearizedRegressor(NET).fit(X[:12], Y[:12])
    (p,) = model.priors_
    f = F[:30] - p.centre
    K = p.weight_std**2 * JacobianKernel(NET)(X[:30]) + p.noise * np.eye(30)
    K += p.level_std**2 + p.gain_std**2 * np.outer(f, f)
    K += p.rbf_variance * RBF(p.squared_length**0.5)(X[:30])
    prior, solved = p.level + p.gain * f, np.linalg.solve(K[:12, :12], K[:12, 12:]).T
    mean, cov = model.predict(X[12:30], return_cov=True)
    assert_allclose(mean, prior[12:] + solved @ (Y[:12] - prior[:12]))
    assert_allclose(cov, K[12:, 12:] - solved @ K[:12, 12:], atol=1e-10)
    assert_allclose(model.predict(X[12:30], return_std=True)[1] ** 2, cov.diagonal())


@pytest.mark.parametrize("noise", ["auto", 0.01])
def test_the_evidence_has_the_right_gradient(monkeypatch, noise):
    errors, minimize = [], optimize.minimize

    def checked(loss, start, centre, **options):
        point = evidence.NOISY + 0.3
        slope = optimize.approx_fprime(point, lambda logs: loss(logs, centre)[0], 1e-7)
        errors.append(abs(slope - loss(point, centre)[1]).max())
        return minimize(loss, start, centre, **options)

    monkeypatch.setattr(optimize, "minimize", checked)
    LinearizedRegressor(NET, noise=noise).fit(X[:10], Y[:10])
    assert max(errors) < 1e-4


@given(n=st.integers(4, 12), power=st.integers(-6, 6), level=st.floats(-100, 100))
def test_a_target_in_other_units_needs_no_tuning(n, power, level):
    y = 10.0**power * (F + level)
    assert LinearizedRegressor(NET).fit(X[:n], y[:n]).score(X, y) > 0.7


@pytest.mark.parametrize("scale", [1e-3, 1, 10, 1e3])
def test_two_rows_usually_find_the_units(scale):
    y, pairs = scale * (F + 3), np.arange(22).reshape(-1, 2)
    scores = [LinearizedRegressor(NET).fit(X[i], y[i]).score(X, y) for i in pairs]
    assert np.median(scores) > 0.5


def test_two_rows_that_the_source_cannot_tell_apart_do_not_explode():
    order = np.argsort(F)
    closest = np.diff(F[order]).argmin()
    pair, y = order[closest : closest + 2], F + 0.3 * F.std() * NOISE
    assert LinearizedRegressor(NET).fit(X[pair], y[pair]).score(X, y) > 0


@pytest.mark.parametrize(
    "rows, y",
    [(X[:1], [5]), (X[:9], [5] * 9), (X[[0] * 4], [5] * 4), (X[[0, 0]], [4, 6])],
)
def test_degenerate_rows_give_finite_answers(rows, y):
    mean, std = LinearizedRegressor(NET).fit(rows, y).predict(X, return_std=True)
    assert mean[0] == pytest.approx(5, abs=1e-3)
    assert np.isfinite(mean).all() and (std > 0).all()


def test_ten_rows_beat_a_line_through_the_source_and_the_bands_hold():
    errors, covered = [], []
    for rows in np.arange(200).reshape(20, 10):
        model = LinearizedRegressor(NET).fit(X[rows], Y[rows])
        mean, std = model.predict(X[200:], return_std=True)
        line = np.polyval(np.polyfit(F[rows], Y[rows], 1), F[200:])
        errors.append([np.mean((each - Y[200:]) ** 2) for each in (mean, line)])
        covered.append(abs(mean - Y[200:]) < 1.645 * std)
    assert np.divide(*np.mean(errors, axis=0)) < 0.8
    assert 0.85 < np.mean(covered) < 0.96


def test_an_exact_smooth_target_is_found_whatever_the_source():
    torch.manual_seed(0)
    x, grid = np.linspace(0, 10, 14)[:, None], np.linspace(0, 10, 99)[:, None]
    model = LinearizedRegressor(nn.Linear(1, 1)).fit(x, np.sin(x))
    assert_allclose(model.predict(grid), np.sin(grid), atol=0.01)


def test_more_rows_than_anchors_still_find_the_noise(monkeypatch):
    monkeypatch.setattr(priors, "MAX_EVIDENCE_ROWS", 60)
    model = LinearizedRegressor(NET).fit(X[:300], Y[:300])
    assert model.solver_ == "weight"
    assert model.noise_[0] == pytest.approx(0.05**2, rel=0.5)
    assert np.std(model.predict(X[300:]) - Y[300:]) < 0.06


def test_several_outputs_and_their_samples():
    net = mlp(2)
    y = outputs(net) * [1, 100] + NOISE[:, None] * [0.05, 5]
    model = LinearizedRegressor(net).fit(X[:15], y[:15])
    assert model.score(X, y) > 0.8
    mean, cov = model.predict(X[20:23], return_cov=True)
    draws = model.sample_y(X[20:23], 20_000)
    assert (cov.shape, draws.shape) == ((3, 3, 2), (3, 2, 20_000))
    for j in range(2):
        size = cov[..., j].max()
        assert_allclose(draws[:, j].mean(1), mean[:, j], atol=0.05 * size**0.5)
        assert_allclose(np.cov(draws[:, j]), cov[..., j], atol=0.05 * size)
    assert LinearizedRegressor(NET).fit(X[:5], Y[:5]).sample_y(X[:3], 2).shape == (3, 2)


@pytest.mark.parametrize("k", [2, 4])
def test_the_classifier_follows_a_turned_boundary(k):
    net, labels = sectors(k, turn=0.6)
    model = LinearizedClassifier(net).fit(X[:40], labels[:40])
    frozen = special.softmax(outputs(net), axis=1)
    assert model.score(X, labels) > np.mean(frozen.argmax(1) == labels) + 0.08
    assert log_loss(labels, model.predict_proba(X)) < 0.7 * log_loss(labels, frozen)


@pytest.mark.parametrize("k", [2, 3])
def test_a_class_that_the_new_rows_lack_is_still_predicted(k):
    net, labels = sectors(k)
    rows = np.flatnonzero(labels != 0)[:10]
    model = LinearizedClassifier(net).fit(X[rows], labels[rows])
    assert model.classes_.tolist() == list(range(k))
    assert np.mean(model.predict(X[labels == 0]) == 0) > 0.7


def test_the_classifier_is_laplace_in_weight_space(monkeypatch):
    monkeypatch.setattr(jacobian, "CHUNK_ROWS", 150)
    net, labels = nn.Linear(3, 1, bias=False), np.array([0, 1])
    f, size = outputs(net), np.mean(X[:2] ** 2) * 3
    level = np.full_like(f, 0.5)
    phi = np.hstack([0.2 * f, level, X * np.sqrt(5 / size)])

    def loss(w):
        logits = f[:2, 0] + phi[:2] @ w
        return w @ w / 2 + np.logaddexp(0, logits).sum() - labels @ logits

    logits = f[:, 0] + phi @ optimize.minimize(loss, np.zeros(5)).x
    p = special.expit(logits[:2])
    cov = np.linalg.inv(np.eye(5) + phi[:2].T * p * (1 - p) @ phi[:2])
    expected = special.expit(logits / np.sqrt(1 + np.pi / 8 * (phi @ cov * phi).sum(1)))
    model = LinearizedClassifier(net, variance=5).fit(X[:2], labels)
    assert_allclose(model.predict_proba(X)[:, 1], expected, atol=1e-4)


def test_more_logits_than_anchors(monkeypatch):
    net, labels = sectors(3, turn=0.5)
    exact = LinearizedClassifier(net, variance=4).fit(X, labels).predict_proba(X)
    monkeypatch.setattr(classifier, "MAX_ANCHOR_LOGITS", 60)
    monkeypatch.setattr(classifier, "MAX_EVIDENCE_LOGITS", 9)
    rough = LinearizedClassifier(net, variance=4).fit(X, labels).predict_proba(X)
    assert_allclose(rough, exact, atol=0.02)
    assert LinearizedClassifier(net).fit(X, labels).score(X, labels) > 0.9


@pytest.mark.parametrize(
    "k, squash", [(1, nn.Sigmoid()), (3, nn.Softmax(1)), (3, nn.LogSoftmax(1))]
)
def test_a_source_may_return_probabilities(k, squash):
    labels = sectors(max(k, 2))[1]
    raw, squashed = (
        LinearizedClassifier(net, variance=4).fit(X[:20], labels[:20]).predict_proba(X)
        for net in (mlp(k), mlp(k).append(squash))
    )
    assert_allclose(squashed, raw, atol=1e-6)


def test_labels_may_be_named_in_the_order_of_the_outputs():
    net, labels = sectors(3)
    names = np.array(["red", "amber", "green"])
    model = LinearizedClassifier(net, classes=names).fit(X[:2], names[labels[:2]])
    assert model.classes_.tolist() == ["amber", "green", "red"]
    assert model.score(X, names[labels]) > 0.85


def test_a_search_keeps_a_skorch_source_trained_and_untouched():
    labels = sectors(3)[1]
    net = skorch.NeuralNetClassifier(mlp(3).append(nn.Softmax(1)), lr=1, verbose=0)
    before = net.fit(X.astype("float32"), labels).predict_proba(X.astype("float32"))
    search = GridSearchCV(LinearizedClassifier(net), {"variance": [1e-3, 4]}, cv=2)
    assert search.fit(X[:20], labels[:20]).score(X, labels) > 0.8
    with pytest.raises(ValueError, match="already trained"):
        search.estimator.set_params(model__lr=0.1)
    assert_array_equal(net.predict_proba(X.astype("float32")), before)


@pytest.mark.parametrize(
    "kind, adapter, y",
    [
        (GIRegressor, LinearizedRegressor, 500 + 40 * X[:, 0]),
        (GIClassifier, LinearizedClassifier, np.where(X[:, 0] > 0, "up", "down")),
    ],
)
def test_a_gi_source_takes_its_own_tables(kind, adapter, y):
    table = pd.DataFrame(X, columns=["a", "b", "c"]).assign(
        date=pd.date_range("2024-01-01", periods=400), shop=["north", None] * 200
    )
    source = kind(max_epochs=2, random_state=0).fit(table[:300], y[:300])
    model = adapter(source).fit(table[300:330], y[300:330])
    assert model.score(table[330:], y[330:]) > 0.8
    before = model.predict(table)
    source.fit(table[:40], y[:40][::-1])
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(
        model.predict(pl.from_pandas(table[table.columns[::-1]])), before
    )


@pytest.mark.parametrize("adapter", [LinearizedRegressor, LinearizedClassifier])
def test_a_pickle_holds_no_jacobian(adapter):
    net = nn.Sequential(nn.Linear(3, 2000), nn.Tanh(), nn.Linear(2000, 1))
    model = adapter(net).fit(X[:40], (Y[:40] > Y.mean()).astype(int))
    model.predict(X)
    assert len(pickle.dumps(model)) < 7 * len(pickle.dumps(net))


def backbone_and_head(k, *last):
    torch.manual_seed(0)
    layers = nn.Linear(3, 40), nn.ReLU(), nn.Linear(40, 40), nn.Tanh()
    return nn.Sequential(nn.Sequential(*layers), nn.Linear(40, k), *last)


def answers(model, rows):
    if isinstance(model, LinearizedClassifier):
        return model.predict_proba(rows)
    return np.array(model.predict(rows, return_std=True))


@pytest.mark.parametrize(
    "adapter, k, y",
    [
        (LinearizedRegressor, 1, Y),
        (LinearizedRegressor, 2, np.c_[Y, X[:, 0] + NOISE]),
        (LinearizedClassifier, 3, sectors(3)[1]),
    ],
)
def test_frozen_layers_see_each_row_once_in_float32_without_a_graph(adapter, k, y):
    net, passes = backbone_and_head(k), []
    exact = adapter(copy.deepcopy(net).double(), parameters="1").fit(X[:30], y[:30])
    net[0].register_forward_hook(lambda layer, x, z: passes.append(z))
    model = adapter(net, parameters="1").fit(X[:30], y[:30])
    assert [len(z) for z in passes if len(z) > 3] == [30]  # the others are checks
    passes.clear()
    assert_allclose(answers(model, X), answers(exact, X), atol=1e-4)
    assert [(len(z), z.dtype, z.grad_fn) for z in passes] == [
        (len(X), torch.float32, None)
    ]


@pytest.mark.parametrize(
    "adapter, k, y",
    [
        (LinearizedRegressor, 2, np.c_[Y, X[:, 0] + NOISE]),
        (LinearizedClassifier, 3, sectors(3)[1]),
    ],
)
@pytest.mark.parametrize("floats", [500, 4000])
def test_batches_and_recomputed_factors_change_nothing(
    monkeypatch, adapter, k, y, floats
):
    model = adapter(backbone_and_head(k).double(), parameters="1")
    expected = answers(model.fit(X[:20], y[:20]), X[:30])
    monkeypatch.setattr(jacobian, "CHUNK_ROWS", 24)
    monkeypatch.setattr(jacobian, "CHUNK_FLOATS", floats)
    monkeypatch.setattr(jacobian, "MAX_SAVED_FLOATS", 0)
    assert_allclose(answers(model.fit(X[:20], y[:20]), X[:30]), expected, atol=1e-6)


@pytest.mark.parametrize("k, squash", [(1, nn.Sigmoid()), (3, nn.Softmax(1))])
def test_confident_probabilities_survive_float32(k, squash):
    raw, squashed = backbone_and_head(k), backbone_and_head(k, squash)
    raw[1].weight.data *= 50
    squashed[1].weight.data *= 50
    labels = sectors(max(k, 2))[1]
    models = (
        LinearizedClassifier(net, parameters="1", variance=4).fit(X[:20], labels[:20])
        for net in (raw, squashed)
    )
    assert_allclose(*(model.predict_proba(X) for model in models), atol=1e-3)


class Mapped(nn.Sequential):
    key = "logits"

    def forward(self, x):
        return {"hidden": x, self.key: super().forward(x)}


class Headless(Mapped):
    key = "pooled"


def test_logits_may_come_in_a_mapping():
    labels = sectors(3)[1]
    plain, mapped = (
        LinearizedClassifier(net).fit(X[:20], labels[:20]).predict_proba(X)
        for net in (mlp(3), Mapped(*mlp(3)))
    )
    assert_array_equal(mapped, plain)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_tokens_stay_integers(dtype):
    torch.manual_seed(0)
    bag = Mapped(nn.EmbeddingBag(1000, 8), nn.Linear(8, 2)).to(dtype)
    tokens = np.repeat([[998], [999]], 3, axis=1)  # equal in bfloat16
    model = LinearizedClassifier(bag, parameters="1")
    model.fit(np.tile(tokens, (10, 1)), ["a", "b"] * 10)
    assert model.predict(tokens).tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="fractions"):
        model.predict(tokens - 0.5)


@pytest.mark.parametrize("adapter", [LinearizedRegressor, LinearizedClassifier])
def test_the_default_device_is_ignored(adapter):
    model, y = adapter(mlp().append(nn.PReLU())), (Y[:9] > Y.mean()).astype(int)
    expected = answers(model.fit(X[:9], y), X[:20])
    torch.set_default_device("meta")
    try:
        actual = answers(model.fit(X[:9], y), X[:20])
    finally:
        torch.set_default_device(None)
    assert_array_equal(actual, expected)


DIVERGED = mlp()
DIVERGED[2].bias.data[:] = np.nan
MANY = np.zeros((30_000, 3))


@pytest.mark.parametrize(
    "model, rows, y, message",
    [
        (LinearizedRegressor(GIRegressor()), X, Y, "not fitted"),
        (LinearizedRegressor(NET), X[:, :2], Y, "cannot take X"),
        (LinearizedRegressor(NET), X, Y[:5], "400 rows but y has 5"),
        (LinearizedRegressor(NET), X, X, "3 column"),
        (LinearizedRegressor(DIVERGED), X, Y, "diverge"),
        (LinearizedRegressor(Headless(*NET)), X, Y, "no 'logits'"),
        (LinearizedRegressor(NET, noise=0), X, Y, "noise"),
        (LinearizedRegressor(NET, prior="flat"), X, Y, "prior"),
        (LinearizedRegressor(NET, solver="function"), MANY, MANY[:, 0], "7.2 GB"),
        (LinearizedClassifier(mlp(3)), X[:2], ["a", "b"], "has 3 classes"),
        (LinearizedClassifier(NET, classes=[1, 2]), X[:2], [1, 3], "y holds 3"),
        (LinearizedClassifier(NET, variance=-1), X[:2], [0, 1], "variance"),
        (LinearizedClassifier(mlp(9)), MANY, MANY[:, 0], "fewer rows"),
    ],
)
def test_bad_input_is_named_and_leaves_no_fit(model, rows, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(rows, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_covariance_too_large_is_refused():
    with pytest.raises(ValueError, match="Use return_std"):
        LinearizedRegressor(NET).fit(X[:5], Y[:5]).predict(MANY, return_cov=True)
