import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdrift import GIClassifier
from skdrift._training import Batch, Rows
from skdrift.baselines import (
    AdaGraphClassifier,
    AdaGraphRegressor,
    CIDAClassifier,
    CIDARegressor,
)
from skdrift.baselines._adagraph import PeriodBatches
from skdrift.datasets import make_rotating_moons
from skdrift.model_selection import ForwardSplit
from skdrift.nn._baselines import EPSILON, AdaGraphNet, CIDANet, PeriodNorm, cida_loss

CLASSIFIERS = [CIDAClassifier, AdaGraphClassifier]
REGRESSORS = [CIDARegressor, AdaGraphRegressor]


@parametrize_with_checks(
    [kind(time_column=0, max_epochs=10) for kind in CLASSIFIERS + REGRESSORS],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Repeats change the batches."
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture
def shop():
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=400),
            "price": np.where(random.random(400) < 0.1, np.nan, random.random(400)),
            "colour": random.choice(["red", "green", "blue", None], 400),
            "empty": np.nan,
        }
    )
    return X, np.where(X["colour"] == "green", "sold", "kept")


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_raw_tables_with_a_class_missing_from_the_last_periods(kind, shop):
    X, y = shop
    y[(X["colour"] == "red") & (X.index < 200)] = "lost"
    model = kind(max_epochs=10, random_state=0).fit(X, y)
    assert model.classes_.tolist() == ["kept", "lost", "sold"]
    assert model.score(X[:150], y[:150]) > 0.9
    new = X[250:].assign(day=X["day"] + pd.Timedelta(days=200))
    assert model.score(new, y[250:]) > 0.9

    shuffled = X.sample(frac=1, random_state=0)
    again = clone(model).fit(pl.from_pandas(shuffled), y[shuffled.index])
    again = pickle.loads(pickle.dumps(again))
    np.testing.assert_allclose(again.predict_proba(new), model.predict_proba(new))


@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_prediction_is_sane_far_ahead_and_uses_its_own_row_only(kind, shop):
    X, y = shop[0], shop[0].index / 400
    model = kind(max_epochs=3, random_state=0).fit(X, y)
    far = X.assign(day=pd.Timestamp("2200"))
    assert (abs(model.predict(far)) < 3).all()
    np.testing.assert_allclose(model.predict(X[:1]), model.predict(X)[:1])
    assert len(clone(model).fit(X[["day"]], y).predict(far[["day"]])) == len(X)


def test_they_swap_with_gi_in_one_search():
    X, y = make_rotating_moons(400, n_periods=4, random_state=0)
    common = {"time_column": "time", "max_epochs": 8, "random_state": 0}
    search = GridSearchCV(
        Pipeline([("model", GIClassifier(**common))]),
        [
            {"model__gi_weight": [1.0]},
            {"model": [CIDAClassifier(**common)], "model__probabilistic": [True]},
            {"model": [AdaGraphClassifier(**common)], "model__periods": [2]},
        ],
        cv=ForwardSplit(1, time_column="time", horizon=1),
        error_score="raise",
    )
    gi, cida, adagraph = search.fit(X, y).cv_results_["mean_test_score"]
    assert gi > 0.5 and min(cida, adagraph) > 0.7


@pytest.mark.parametrize(
    ("model", "most"),
    [
        (CIDAClassifier(), 0.158),
        (CIDAClassifier(probabilistic=True), 0.158),
        (AdaGraphClassifier(), 0.2),
    ],
    ids=str,
)
def test_moons_one_period_ahead(model, most):
    """A time-blind SVC misses 26% of these rows."""
    X, y = make_rotating_moons(random_state=0)
    new, labels = make_rotating_moons(11_000, random_state=1)
    past, future = X["time"] <= 8, new["time"] == 9
    model.set_params(time_column="time", random_state=0).fit(X[past], y[past])
    assert 1 - model.score(new[future], labels[future]) < most


@pytest.mark.parametrize("probabilistic", [False, True])
def test_one_backward_pass_plays_both_sides_of_cida(probabilistic):
    x, t, y = torch.rand(3, 20, 1, generator=torch.Generator().manual_seed(0)).double()
    net = CIDANet(1, x, None, end=1.0).double().eval()

    def criterion(output, batch):
        return (output - batch.y).square().mean()

    code = net.encode(x, t)
    code = (code - code.mean(1, True)) / (code.var(1, False, True) + 1e-5).sqrt()
    mean, spread = net.discriminator(code).chunk(2, dim=1)
    variance = spread.exp().log1p() + 0.01 if probabilistic else 1 / 12 + 0 * spread
    guess = torch.distributions.Normal(mean + 0.5, variance.sqrt())
    dating = -guess.log_prob(t).mean() / 6
    batch = Batch.of(x, t, y, torch.ones_like(t))
    encoding = criterion(net(x, t), batch) - 0.7 * dating
    cida_loss(
        net, criterion, batch, strength=0.7, probabilistic=probabilistic
    ).backward()
    for name, weights in net.named_parameters():
        loss = dating if name.startswith("discriminator") else encoding
        (expected,) = torch.autograd.grad(loss, weights, retain_graph=True)
        torch.testing.assert_close(weights.grad, expected)


def test_a_new_time_gets_the_weighted_average_of_all_four_norms():
    norm, h = PeriodNorm(3, 2).requires_grad_(False), torch.randn(5, 2)
    parts = norm.running_mean, norm.running_var, norm.scale, norm.shift
    for part in parts:
        part.uniform_(0.5, 2)
    centres = torch.tensor([0, 0.5, 1])
    net = AdaGraphNet(1, h, None, centres, centres)
    kernel = torch.exp(-((1.2 - centres) ** 2) / (2 * net.bandwidth**2))
    mean, variance, scale, shift = (kernel @ part / kernel.sum() for part in parts)
    expected = (h - mean) / (variance + EPSILON).sqrt() * (1 + scale) + shift
    found = norm(h, (net.mix(torch.full((5, 1), 1.2)), None))
    torch.testing.assert_close(found, expected)


def test_a_batch_trains_its_own_period_and_once_linked_only_the_norms():
    x, centres = torch.randn(8, 2), torch.tensor([0, 0.5, 1])
    net = AdaGraphNet(1, x, None, centres, centres)
    norm = net.trunk.adapters[0]
    net(x, torch.full((8, 1), 0.6)).sum().backward()
    assert norm.running_mean.any(1).tolist() == [False, True, False]
    assert norm.shift.grad.any(1).tolist() == [False, True, False]
    net.zero_grad()
    net.link()
    net(x, torch.full((8, 1), 0.6)).sum().backward()
    assert norm.shift.grad.any(1).all()
    assert net.head.weight.grad is net.trunk.layers[0].weight.grad is None


@given(st.lists(st.integers(0, 9), min_size=1, max_size=60), st.integers(1, 20))
def test_period_batches_cover_each_row_once_and_never_mix_periods(times, size):
    t, index = torch.tensor(sorted(times))[:, None].float(), torch.arange(len(times))
    rows = Rows(Batch.of(index[:, None], t, t, t), index)
    starts = torch.tensor([0.0, 4, 8])
    batches = PeriodBatches(rows, size, torch.Generator(), starts=starts)
    inputs = [batch for batch, _ in batches]
    assert len(inputs) == len(batches)
    assert all(len((batch["t"] // 4).unique()) == 1 for batch in inputs)
    assert torch.cat([b["x"][:, 0] for b in inputs]).sort().values.equal(index)


@pytest.mark.parametrize(
    ("periods", "expected"), [("auto", 10), (3, 3), ("1QS", 5), ("1MS", 13), ("1D", 25)]
)
def test_periods_as_told_but_never_too_small(periods, expected, shop):
    model = AdaGraphClassifier(periods=periods, max_epochs=1).fit(*shop)
    assert len(model.period_starts_) == expected


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CIDAClassifier(adversary_weight=-1.0), "adversary_weight"),
        (CIDAClassifier(image_shape=(2, 2)), "only pixels"),
        (AdaGraphClassifier(periods=0), "periods must be positive"),
    ],
)
def test_mistakes_are_explained_and_leave_no_model(model, message, shop):
    with pytest.raises(ValueError, match=message):
        model.fit(*shop)
    assert not hasattr(model, "encoder_")


def test_too_many_periods_are_refused():
    t = np.arange(20_000.0)
    with pytest.raises(ValueError, match="1,250 periods, past the limit"):
        AdaGraphRegressor(time_column=0, periods=1.0).fit(t[:, None], t)
