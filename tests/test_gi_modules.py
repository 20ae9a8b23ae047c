"""A user's own module inside the GI estimators."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

from skdrift import GIClassifier, GIRegressor
from skdrift.nn import TimeMLP

WIDTH = 5  # Of the encoded table: two numbers and three towns.


class Plain(nn.Module):
    def __init__(self, n_features, n_outputs, width=16, middle=nn.Identity):
        super().__init__()
        self.first = nn.Linear(n_features + 1, width)
        self.middle = middle(width)
        self.last = nn.Linear(width, n_outputs)

    def forward(self, x, t):
        return self.last(self.middle(self.first(torch.cat([x, t], 1))).tanh())


class Lazy(Plain):
    def __init__(self):
        super().__init__(1, 1)
        self.first = nn.LazyLinear(16)


class Flat(Plain):
    def forward(self, x, t):
        return super().forward(x, t)[:, 0]


class Blind(nn.Linear):
    def forward(self, x, t):
        return super().forward(x)


class InPlace(Plain):
    def forward(self, x, t):
        return super().forward(x.mul_(0.5), t)


class Shifted(TimeMLP):
    def forward(self, x, t):
        return super().forward(x, t) + 1


class Preset(TimeMLP):
    def __init__(self, n_features, n_outputs):
        super().__init__(n_features, n_outputs, hidden=(16,))


class Tied(Plain):
    def __init__(self, n_features, n_outputs):
        one, other = nn.Linear(16, 16), nn.Linear(16, 16)
        other.weight = one.weight
        super().__init__(n_features, n_outputs)
        self.middle = nn.Sequential(one, other)


class Attention(nn.TransformerEncoderLayer):
    def __init__(self, width):
        super().__init__(width // 2, 2, 8, dropout=0, batch_first=True)

    def forward(self, h):
        return super().forward(h.view(len(h), 2, -1)).flatten(1)


class Recurrent(nn.LSTM):
    def __init__(self, width):
        super().__init__(width, width, batch_first=True)

    def forward(self, h):
        return h + super().forward(h[:, None])[0][:, 0]


def wrapped(wrap):
    return lambda width: wrap(nn.Linear(width, width))


def built(recipe, *args, **kwargs):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return recipe(*args, **kwargs)


@pytest.fixture
def quick(quick):
    return quick | {"lr": 0.03}


@pytest.mark.parametrize(
    "module",
    [
        Plain,
        Lazy,
        Flat,
        Blind,
        InPlace,
        Shifted,
        Preset,
        pytest.param(lambda n_features: Plain(n_features, 1), id="function"),
        pytest.param(built(Lazy), id="lazy instance"),
        pytest.param(built(Plain, WIDTH, 1).double(), id="float64 instance"),
        pytest.param(built(Plain, WIDTH, 1, middle=nn.BatchNorm1d), id="batch norm"),
        pytest.param(
            built(Plain, WIDTH, 1, middle=lambda _: nn.Dropout(0.1)), id="drop"
        ),
        pytest.param(built(TimeMLP, WIDTH), id="TimeMLP instance"),
    ],
)
def test_a_module_learns_predicts_and_adapts(table, quick, module):
    X, y = table
    quick["lr"] = 0.1 if module is Blind else quick["lr"]
    model = GIRegressor(module, **quick).fit(X[:240], y[:240])
    X, y = X[240:], y[240:]
    assert model.score(X, y) > 0.85
    assert not model.module_.training
    np.testing.assert_allclose(model.predict(X[:1]), model.predict(X)[:1], atol=1e-5)
    low, high = model.predict_interval(X)
    assert ((low < y) & (y < high)).mean() > 0.6
    assert model.adapt(X[:40], y[:40] + 3).score(X[40:], y[40:] + 3) > 0.7


@pytest.mark.parametrize(
    "module, n_classes",
    [(Plain, 2), (Flat, 2), (built(Plain, WIDTH, 2), 2), (Plain, 3)],
    ids=["one logit", "flat", "two logits", "three classes"],
)
def test_a_module_classifies(table, quick, module, n_classes):
    X, y = table
    y = np.digitize(y, [-1, 1.5][: n_classes - 1])
    model = GIClassifier(module, **quick).fit(X[:240], y[:240])
    assert model.score(X[240:], y[240:]) > 0.7
    model.adapt(X[240:270], y[240:270])
    assert model.score(X[270:], y[270:]) > 0.7
    assert model.predict_proba(X).shape == (300, n_classes)


@pytest.mark.parametrize("objective", ["gi", "grad_reg", "time_perturb"])
def test_exact_derivatives_train_through_batch_norm(table, quick, objective):
    model = GIRegressor(
        Plain,
        module__middle=nn.BatchNorm1d,
        objective=objective,
        delta_steps=2,
        **quick,
    )
    X, y = table
    assert model.fit(X, np.c_[y, -y]).score(X, np.c_[y, -y]) > 0.85


@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
@pytest.mark.parametrize(
    "middle",
    [
        pytest.param(wrapped(nn.utils.spectral_norm), id="spectral hook"),
        pytest.param(wrapped(nn.utils.weight_norm), id="weight norm hook"),
        pytest.param(wrapped(parametrizations.spectral_norm), id="spectral"),
        pytest.param(wrapped(parametrizations.weight_norm), id="weight norm"),
        pytest.param(wrapped(parametrizations.orthogonal), id="orthogonal"),
        pytest.param(
            wrapped(partial(torch.compile, backend="aot_eager")), id="compiled"
        ),
        Attention,
        Recurrent,
    ],
)
def test_exact_derivatives_train_through_any_layer(table, quick, middle):
    module = built(Plain, WIDTH, 1, middle=middle)
    quick |= {"delta_steps": 1, "gi_weight": "auto", "max_epochs": 3}
    assert GIRegressor(module, **quick).fit(*table).score(*table) > 0.7


def test_a_compiled_module_trains_as_the_plain_one_and_stays_tied(table, quick):
    module, X = built(Tied, WIDTH, 1), table[0]
    plain, compiled = (
        GIRegressor(each, delta_steps=1, **quick).fit(*table)
        for each in (module, torch.compile(module, backend="aot_eager"))
    )
    np.testing.assert_array_equal(compiled.predict(X), plain.predict(X))
    one, other = compiled.module_.middle
    assert one.weight is other.weight and compiled.score(*table) > 0.8


def test_a_class_gets_the_widths_and_its_own_parameters(table, quick):
    X, y = table
    model = GIRegressor(Plain, module__width=7, **quick).fit(X, np.c_[y, y, y])
    assert model.module_.first.weight.shape == (7, WIDTH + 1)
    assert model.module_.last.weight.shape == (3, 7)


@pytest.mark.parametrize("drift", ["irregular", "smooth"])
def test_the_default_network_takes_parameters(table, quick, drift):
    given = {"module__hidden": (9, 9), "module__n_trelu": 2, "module__members": 3}
    model = GIRegressor(**quick | given | {"drift": drift}).fit(*table)
    assert (
        model.module_.forward_members(
            torch.ones(4, len(model.encoder_.names_)), torch.ones(4, 1)
        ).shape[0]
        == 3
    )
    assert model.score(*table) > 0.8


def test_an_instance_is_left_as_it_was(table, quick):
    module = built(Plain, WIDTH, 1, middle=nn.BatchNorm1d)
    before = copy.deepcopy(module.state_dict())
    model = GIRegressor(module, **quick).fit(*table).adapt(*table)
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert module.training and model.module is module
    assert all(weights.grad is None for weights in module.parameters())


@pytest.mark.parametrize("name", ["first", "last"])
def test_frozen_layers_stay_frozen(table, quick, name):
    module = built(Plain, WIDTH, 1)
    frozen = getattr(module, name).requires_grad_(False)
    model = GIRegressor(module, **quick).fit(*table).adapt(*table)
    assert getattr(model.module_, name).weight.equal(frozen.weight)
    assert model.score(*table) > 0.7


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"module": built(Plain, 9, 1)}, r"Plain failed.*\(n, 5\)"),
        ({"module": built(Plain, WIDTH, 2)}, r"returned \(5, 2\).*return \(n, 1\)"),
        ({"module": built(nn.Linear, WIDTH, 1)}, r"forward\(x, t\)"),
        (
            {"module": built(Plain, WIDTH, 1).requires_grad_(False)},
            "no weights to train",
        ),
        ({"module": nn.CosineSimilarity()}, "no weights to train"),
        ({"module": nn.Embedding}, "num_embeddings.*module__name"),
        ({"module": lambda: None}, "must be a torch module"),
        ({"module": "date"}, "time_column="),
        ({"module": Plain, "module__widht": 3}, "Did you mean 'module__width'"),
        ({"module": built(Plain, WIDTH, 1), "module__width": 3}, "Pass module=Plain"),
        ({"module__hidden": 64}, "hidden must list"),
    ],
)
def test_a_module_that_cannot_work_is_explained(table, quick, parameters, message):
    with pytest.raises(ValueError, match=message):
        GIRegressor(**quick | parameters).fit(*table)
