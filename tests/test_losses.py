"""The losses of skdrift.nn, against the paper's definitions taken row by row."""

import copy

import pytest
import torch
from torch import nn
from torch.autograd.functional import jacobian
from torch.testing import assert_close

from skdrift.nn import (
    TimeMLP,
    gi_loss,
    grad_reg_loss,
    time_derivative,
    time_perturb_loss,
)

N, LIMIT = 6, 0.3


class Curved(nn.Module):
    def __init__(self, n_outputs, *middle):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(3, 8), *middle, nn.Tanh(), nn.Linear(8, n_outputs)
        ).double()

    def forward(self, x, t):
        return self.layers(torch.cat([x, 3 * t], 1))


class Straight(Curved):
    def forward(self, x, t):
        return super().forward(x, torch.zeros_like(t)) * (1 + 2 * t)


class Blind(Curved):
    def forward(self, x, t):
        return super().forward(x, torch.zeros_like(t))


@pytest.fixture(params=[1, 3], ids=["one output", "three"])
def batch(request):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield [torch.randn(N, width).double() for width in (2, 1, request.param)]


def squared(output, y):
    return (output - y).square().mean()


def seed():
    return torch.Generator().manual_seed(1)


def start(shared=False):
    return (
        LIMIT * (2 * torch.rand(1 if shared else N, 1, generator=seed()) - 1)
    ).double()


def slope(module, x, t):
    """∂F/∂t, from the diagonal of the full Jacobian."""
    full = jacobian(lambda t: module(x, t), t, create_graph=True)
    return full[..., 0].diagonal(0, 0, 2).T


def interpolated(module, x, t, y, delta):
    return squared(module(x, t - delta) + delta * slope(module, x, t - delta), y)


def perturbed(module, x, t, y, delta):
    return squared(module(x, t + delta), y)


def worst(loss, module, batch, steps, lr, shared):
    """A uniform start, steps of ascent, then one clamp."""
    groups, found = [slice(None)] if shared else [[i] for i in range(N)], []
    for rows, delta in zip(groups, start(shared), strict=True):
        for _ in range(steps):
            delta = delta.detach().requires_grad_()
            value = loss(module, *(part[rows] for part in batch), delta)
            delta = delta + lr * torch.autograd.grad(value, delta)[0]
        found.append(delta.detach().clamp(-LIMIT, LIMIT))
    return torch.stack(found)


def assert_same_loss(module, found, expected, tolerance=1e-9):
    """In value, and in the gradient of every weight."""
    weights = list(module.parameters())
    both = [
        [loss, *torch.autograd.grad(loss, weights, materialize_grads=True)]
        for loss in (found, expected)
    ]
    assert_close(*both, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("steps, lr", [(0, 0.0), (1, 0.05), (4, 0.05), (3, 2.0)])
def test_gi_and_time_perturb_search_as_the_paper_does(batch, steps, lr, shared):
    x, t, y = batch
    module = Curved(y.shape[1])
    search = {"delta_steps": steps, "delta_lr": lr, "shared_delta": shared}
    search["max_delta"] = LIMIT

    delta = worst(interpolated, module, batch, steps, lr, shared)
    expected = squared(module(x, t), y) + 2 * interpolated(module, *batch, delta)
    found = gi_loss(module, squared, *batch, weight=2, generator=seed(), **search)
    assert_same_loss(module, found, expected, 1e-9 if steps else 1e-3)

    delta = worst(perturbed, module, batch, steps, lr, shared)
    found = time_perturb_loss(module, squared, *batch, generator=seed(), **search)
    assert_same_loss(module, found, perturbed(module, *batch, delta))


def test_grad_reg(batch):
    x, t, y = batch
    module = Curved(y.shape[1])
    expected = squared(module(x, t), y) + 2 * slope(module, x, t).square().sum() / N
    assert_same_loss(module, grad_reg_loss(module, squared, *batch, weight=2), expected)


@pytest.mark.parametrize("steps", [0, 2])
@pytest.mark.parametrize("recipe", [Straight, Blind])
def test_gi_punishes_curvature_not_change(batch, recipe, steps):
    x, t, y = batch
    module = recipe(y.shape[1])
    found = gi_loss(module, squared, *batch, weight=2, delta_steps=steps)
    assert_same_loss(module, found, 3 * squared(module(x, t), y))


def test_the_derivative_is_right_under_dropout_and_batch_norm(batch):
    x, t, y = batch
    module = Curved(y.shape[1], nn.BatchNorm1d(8), nn.Dropout(), nn.Dropout().eval())
    modes, still = [m.training for m in module.modules()], copy.deepcopy(module).eval()
    with torch.no_grad():
        found = time_derivative(module, x, t)
    assert_close(found, (still(x, t), slope(still, x, t)))
    assert [m.training for m in module.modules()] == modes and not t.requires_grad


@pytest.mark.parametrize("steps", [0, 2])
def test_only_the_plain_term_trains_batch_norm(batch, steps):
    x, t, y = batch
    module = Curved(y.shape[1], nn.BatchNorm1d(8), nn.Dropout())

    def loss(weight):
        twin, search = copy.deepcopy(module), {"delta_steps": steps, "delta_lr": 0}
        torch.manual_seed(0)
        value = gi_loss(
            twin,
            squared,
            *batch,
            weight=weight,
            max_delta=LIMIT,
            generator=seed(),
            **search,
        )
        return value, twin

    value, twin = loss(1)
    assert twin.layers[1].num_batches_tracked == 1
    term = interpolated(copy.deepcopy(module).eval(), *batch, start())
    assert abs(value - loss(0)[0] - term) < 1e-3


@pytest.mark.parametrize(
    "loss",
    [
        lambda *terms: gi_loss(*terms, generator=seed()),
        lambda *terms: gi_loss(*terms, delta_steps=1, delta_lr=0, generator=seed()),
        grad_reg_loss,
    ],
    ids=["difference", "exact", "grad_reg"],
)
def test_the_gradient_under_batch_norm_is_that_of_the_loss(batch, loss):
    module = Curved(batch[2].shape[1], nn.BatchNorm1d(8, momentum=0.5))
    direction = torch.randn_like(module.layers[0].weight)

    def moved(step):
        twin = copy.deepcopy(module)
        twin.layers[0].weight.data += step * direction
        return loss(twin, squared, *batch), twin.layers[0].weight

    (gradient,) = torch.autograd.grad(*moved(0))
    assert_close(
        (gradient * direction).sum(), (moved(1e-6)[0] - moved(-1e-6)[0]) / 2e-6
    )


def test_the_timeless_shortcut_equals_the_plain_path(batch):
    x, t, y = batch
    module = TimeMLP(2, y.shape[1], **TimeMLP.hints.drifts["irregular"]).double()
    for weights in module.parameters():
        nn.init.normal_(weights, std=0.2)
    assert module.timeless
    fast = gi_loss(module, squared, x, t.sigmoid(), y, generator=seed())
    module.timeless = False
    slow = gi_loss(module, squared, x, t.sigmoid(), y, generator=seed())
    assert_same_loss(module, fast, slow)


def test_each_member_of_an_ensemble_has_its_own_derivative(batch):
    x, t, y = batch
    module = TimeMLP(2, y.shape[1], members=3).double()
    members = [
        slope(lambda x, t, i=i: module.forward_members(x, t)[i], x, t) for i in range(3)
    ]
    assert_close(time_derivative(module, x, t)[1], torch.stack(members))


def test_an_ascent_that_runs_away_stays_finite():
    class Steep(torch.nn.Module):
        def forward(self, x, t):
            return x * t**8

    x, t = torch.full((4, 1), 50.0), torch.ones(4, 1)
    search = {"max_delta": 0.4, "delta_steps": 5, "delta_lr": 1.0}
    generator = torch.Generator().manual_seed(0)
    squared = torch.nn.functional.mse_loss
    loss = gi_loss(Steep(), squared, x, t, x, generator=generator, **search)
    assert loss.isfinite()
