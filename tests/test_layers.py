"""The layers of skdrift.nn, against their formulas."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from skdrift.nn import Time2Vec, TimeMLP, TReLU
from skdrift.nn._inputs import Flow, PiecewiseLinear


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def scrambled(module, size=0.5):
    for weights in module.parameters():
        torch.nn.init.normal_(weights, std=size)
    return module.double()


def draw(*shape):
    return torch.randn(*shape, dtype=torch.float64)


@given(st.integers(1, 12), st.data())
def test_time2vec_is_lines_then_sines(width, data):
    n_linear = data.draw(st.integers(0, width))
    layer, t = scrambled(Time2Vec(width, n_linear)), draw(7, 1)
    expected = layer.frequency * t + layer.phase
    expected[:, n_linear:] = expected[:, n_linear:].sin()
    assert_close(layer(t), expected)
    assert_close(layer(t[:, 0]), expected)


@pytest.mark.parametrize("tied", [True, False])
@pytest.mark.parametrize("shape", [(6, 3), (6, 3, 4, 5)], ids=["table", "image"])
def test_trelu_follows_its_formula(tied, shape):
    layer, x, tau = TReLU(3, 8, tied).double(), draw(*shape), draw(6, 8)
    assert_close(layer(x, tau), x.relu())
    scrambled(layer)
    g, h, v = (
        part(tau)[0].view(6, 3, *[1] * (x.ndim - 2))
        for part in (layer.threshold, layer.slope, layer.offset or layer.threshold)
    )
    assert_close(layer(x, tau), torch.where(x >= g, x, h * (x - g) + v))


@pytest.mark.parametrize("n_trelu", range(4))
def test_trelus_go_from_the_deepest_layer_up(n_trelu):
    net = TimeMLP(2, hidden=(4, 5, 6), n_trelu=n_trelu)
    found = [isinstance(activation, TReLU) for activation in net.activations]
    assert found == [False] * (3 - n_trelu) + [True] * n_trelu


FORMS = [{}, {"n_trelu": 2, "tied": False}, *TimeMLP.hints.drifts.values()]


@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("n_features, n_outputs", [(0, 1), (3, 1), (3, 4)])
def test_the_mlp_averages_members_row_by_row(form, n_features, n_outputs):
    x, t = torch.randn(50, n_features), torch.rand(50, 1)
    net = scrambled(TimeMLP(n_features, n_outputs, sample=x, times=t, **form), 0.1)
    output, members = net(x, t), net.forward_members(x, t)
    assert output.shape == (50, n_outputs)
    assert_close(output, members.mean(0))
    assert_close(net(x[7:8], t[7:8]), output[7:8])
    assert not torch.allclose(net(x, 1 - t), output)


@pytest.mark.parametrize("form", [*FORMS, {"hidden": (), "n_trelu": 0}], ids=str)
def test_linearize_factors_the_jacobian_in_the_head(form):
    x, t = torch.randn(20, 3), torch.rand(20, 1)
    net = scrambled(TimeMLP(3, 2, sample=x, times=t, **form), 0.1).eval()
    output, h, factor = net.linearize(x, t)
    assert_close(output, net(x, t))
    for n, k in (0, 0), (7, 1):
        head = net.head.weight, net.head.bias
        weight, bias = torch.autograd.grad(net(x, t)[n, k], head)
        chosen = factor[:, n, None] * (torch.arange(2) == k)
        assert_close(bias, chosen)
        assert_close(weight, h[:, n, :, None] * chosen)


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_the_padded_product_of_training_equals_the_separate_layers(n_outputs):
    net = scrambled(TimeMLP(3, n_outputs, **TimeMLP.hints.drifts["irregular"]), 0.1)
    x, t, found = draw(40, 3), draw(40, 1), []
    for training in True, False:
        output = net.train(training)(x, t)
        found.append([output, *torch.autograd.grad(output.sum(), net.parameters())])
    assert_close(*found)


def test_members_share_no_layer():
    net = scrambled(TimeMLP(3, members=3))
    net.forward_members(draw(5, 3), draw(5, 1))[1].sum().backward()
    for name, weights in net.named_parameters():
        if not name.startswith("time."):
            assert weights.grad[1].any() and not weights.grad[[0, 2]].any(), name


@given(st.integers(1, 4), st.integers(0, 2))
def test_the_flow_is_a_matrix_exponential(moving, still):
    flow, x = Flow(moving).double(), draw(9, moving + still)
    t = torch.linspace(0, 1.5, 9).double()[:, None]
    assert_close(flow(x, t), x)
    scrambled(flow, 0.05)
    # Read [Aᵀ; v] off the flow's own velocity at s = 0, where it is the identity.
    corners = torch.eye(moving + 1, moving).double()
    half = torch.full((moving + 1, 1), 0.5).double()
    velocity = (flow(corners, half + 1e-6) - flow(corners, half - 1e-6)) / 4e-6
    generator = torch.zeros(moving + 1, moving + 1).double()
    generator[:, :-1] = velocity
    generator[:-1, :-1] -= velocity[-1]
    start = torch.cat([x[:, :moving], torch.ones(9, 1)], 1)[:, None]
    moved = (start @ torch.matrix_exp((2 * t[:, None] - 1) * generator))[:, 0, :-1]
    assert_close(flow(x, t), torch.cat([moved, x[:, moving:]], 1), rtol=0, atol=1e-3)


def test_the_embedding_spans_any_function_of_few_values_and_ends_flat():
    hours = torch.arange(240.0)[:, None] % 24
    embedding = PiecewiseLinear(hours)
    design = torch.cat([embedding(hours), torch.ones(240, 1)], 1).double()
    y = draw(24, 1).repeat(10, 1)
    assert_close(design @ (design.pinverse(1e-6) @ y), y, rtol=0, atol=1e-4)
    assert_close(embedding(torch.tensor([[-9.0], [99.0]])), embedding(hours[[0, 23]]))


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: Time2Vec(4, n_linear=5), "n_linear must be from 0 to 4"),
        (lambda: TimeMLP(2, n_trelu=3), "n_trelu must be from 0 to 2"),
        (lambda: TimeMLP(2, hidden=(8, 0)), "positive widths"),
        (lambda: TimeMLP(2, members=0), "members"),
    ],
)
def test_bad_sizes_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()
