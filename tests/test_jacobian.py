"""Both paths to the Jacobian, against a dense float64 one."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch import nn

from skdrift import JacobianKernel
from skdrift._transfer import jacobian
from skdrift._transfer.jacobian import Jacobian
from skdrift._transfer.network import LinearizedNetwork, snapshot
from skdrift.nn import TimeMLP


def dense(module, *inputs):
    """(n, k, p), one backward pass for each entry."""
    module = copy.deepcopy(module).double().eval().requires_grad_()
    outputs = module(*map(torch.tensor, inputs))
    weights = list(module.parameters())
    rows = [
        torch.autograd.grad(value, weights, retain_graph=True, materialize_grads=True)
        for value in outputs.flatten()
    ]
    flat = [torch.cat([part.to_dense().flatten() for part in row]) for row in rows]
    return torch.stack(flat).reshape(len(outputs), -1, len(flat[0])).detach().numpy()


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-11 * (1 + abs(expected).max()))


def check(module, *inputs):
    truth = dense(module, *inputs)
    flat = truth.reshape(-1, truth.shape[2])
    network = LinearizedNetwork.of(snapshot(module))
    whole = Jacobian(network, inputs)
    first = Jacobian(network, tuple(values[:1] for values in inputs))
    w, v = (np.random.default_rng(0).normal(size=n) for n in flat.shape[::-1])
    close(np.vstack([factors.dense() for _, factors in whole.chunks()]), flat)
    close(whole.gram(), flat @ flat.T)
    close(whole.gram(first), flat @ truth[0].T)
    close(whole.diagonal(), truth @ truth.mT)
    close(whole.dot(w), flat @ w)
    close(whole.transpose_dot(v), flat.T @ v)


class Wired(nn.Module):
    def __init__(self, wiring, *layers):
        super().__init__()
        self.wiring, self.layers = wiring, nn.ModuleList(layers)

    def forward(self, x):
        return self.wiring(x, *self.layers)


def tied():
    first, second = nn.Linear(4, 4), nn.Linear(4, 4)
    second.weight = first.weight
    return nn.Sequential(first, nn.Tanh(), second)


def normalised():
    net = nn.Sequential(
        nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Dropout(), nn.Linear(5, 2)
    )
    net(3 * torch.randn(20, 4))
    return net


def convolutional():
    layers = nn.Conv2d(1, 3, 2, padding=1), nn.GroupNorm(1, 3), nn.MaxPool2d(2)
    return nn.Sequential(
        nn.Unflatten(1, (1, 2, 2)), *layers, nn.Flatten(), nn.Linear(3, 2)
    )


def wired(wiring, *makers):
    return lambda: Wired(wiring, *(make() for make in makers))


def square():
    return nn.Linear(4, 4)


MODULES = {
    "tied": tied,
    "left in train mode": normalised,
    "convolution": convolutional,
    "prelu": lambda: nn.Sequential(square(), nn.PReLU()),
    "frozen": lambda: nn.Linear(4, 2).requires_grad_(False),
    "weight norm": lambda: nn.utils.parametrizations.weight_norm(square()),
    "spectral norm": lambda: nn.utils.parametrizations.spectral_norm(square()),
    "spectral norm hook": lambda: nn.utils.spectral_norm(square()),
    "orthogonal": lambda: nn.utils.parametrizations.orthogonal(square()),
    "in place": wired(lambda x, a, b: b(a(x.mul_(2).clone()).relu_()), square, square),
    "used twice": wired(lambda x, a: a(a(x).tanh()), square),
    "unused": wired(lambda x, a, b: a(x), square, square),
    "weight read": wired(lambda x, a: a(x) * a.weight.sum(), square),
    "reordered rows": wired(lambda x, a: a(x.flip(0)).flip(0), square),
    "residual": wired(
        lambda x, a, b, norm: norm(a(x) + b(x).sin()),
        square,
        square,
        lambda: nn.LayerNorm(4),
    ),
    "sequence": wired(
        lambda x, a: a(x[..., None]).tanh().sum(1), lambda: nn.Linear(1, 2)
    ),
    "embedding": wired(
        lambda x, table, a: a(table((x > 0).long()).flatten(1)),
        lambda: nn.Embedding(2, 1),
        square,
    ),
    "lstm": wired(
        lambda x, lstm, a: a(lstm(x[..., None])[0][:, -1]),
        lambda: nn.LSTM(1, 4, batch_first=True),
        square,
    ),
    "attention": wired(
        lambda x, block: block(x.reshape(-1, 2, 2)).mean(1),
        lambda: nn.TransformerEncoderLayer(2, 1, 3, batch_first=True),
    ),
}


@pytest.mark.parametrize("name", MODULES)
def test_awkward_modules_are_exact(name):
    torch.manual_seed(0)
    module, X = MODULES[name](), np.random.default_rng(0).normal(size=(5, 4))
    check(module, X)
    truth = dense(module, X)
    close(JacobianKernel(module)(X), np.einsum("akp,bkp->ab", truth, truth))


@pytest.mark.parametrize("name", MODULES)
def test_the_last_parameter_alone_in_the_modules_own_precision(name):
    torch.manual_seed(0)
    module, X = MODULES[name](), np.random.default_rng(0).normal(size=(3, 4))
    last, weight = list(module.named_parameters())[-1]
    network = LinearizedNetwork.of(snapshot(module, double=False), last)
    truth = dense(module, X)[..., -weight.numel() :].reshape(-1, weight.numel())
    assert_allclose(network.factors((X,)).dense(), truth, atol=1e-4)


def test_a_tied_weight_is_found_by_either_name():
    assert LinearizedNetwork.of(tied(), "2").names == ["0.weight", "2.bias"]


def test_compiled_modules_are_unwrapped_and_take_either_name():
    plain = nn.Sequential(square(), nn.Tanh(), square())
    head = torch.compile(plain[2], backend="eager")
    compiled = torch.compile(nn.Sequential(*plain[:2], head), backend="eager")
    X = np.random.default_rng(0).normal(size=(5, 4))
    for name in "2.weight", "_orig_mod.2._orig_mod.weight":
        kernel = pickle.loads(pickle.dumps(JacobianKernel(compiled, parameters=name)))
        close(kernel(X), JacobianKernel(plain, parameters="2.weight")(X))
    assert compiled._orig_mod[2] is head


def test_a_spectral_norm_hook_leaves_no_graph_behind():
    net, X = nn.utils.spectral_norm(square()), np.eye(4)
    net(torch.ones(1, 4))
    kernel = JacobianKernel(net)
    gram = kernel(X)
    close(pickle.loads(pickle.dumps(copy.deepcopy(kernel)))(X), gram)


@given(
    widths=st.lists(st.integers(1, 12), min_size=2, max_size=4),
    activation=st.sampled_from(
        [nn.Tanh, nn.GELU, nn.PReLU, lambda: nn.ELU(inplace=True)]
    ),
    bias=st.booleans(),
    general=st.booleans(),
    n=st.integers(1, 7),
)
def test_any_mlp_is_exact_on_either_path(widths, activation, bias, general, n):
    torch.manual_seed(n)
    net = nn.Sequential()
    for shape in zip(widths, widths[1:], strict=False):
        net.extend([nn.Linear(*shape, bias=bias), activation()])
    if general:  # a sequence of one step is no outer product to the trace
        net.insert(0, nn.Unflatten(1, (1, -1)))
    check(net, np.random.default_rng(n).normal(size=(n, widths[0])))


@pytest.mark.parametrize("flow", [False, True])
def test_the_packed_ensemble_is_exact(flow):
    torch.manual_seed(0)
    net = TimeMLP(3, 2, hidden=(9, 8), members=2, flow=flow, sample=torch.randn(50, 3))
    for weight in net.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    random = np.random.default_rng(0)
    check(net, random.normal(size=(4, 3)), random.uniform(size=(4, 1)))


@pytest.mark.parametrize("floats", [300, 2**25])
def test_chunks_join_up_whether_kept_or_recomputed(monkeypatch, floats):
    monkeypatch.setattr(jacobian, "CHUNK_ROWS", 6)
    monkeypatch.setattr(jacobian, "CHUNK_FLOATS", floats)
    check(convolutional(), np.random.default_rng(0).normal(size=(11, 4)))


def test_linear_layers_stay_factored_across_tiles():
    net = nn.Sequential(nn.Linear(20, 30), nn.Tanh(), nn.Linear(30, 1))
    X = np.random.default_rng(0).normal(size=(150, 20))
    weight = LinearizedNetwork.of(snapshot(net)).factors((X,)).blocks[0]
    assert (weight.left.shape, weight.right.shape) == ((150, 1, 30), (150, 1, 20))
    check(net, X)


@pytest.mark.parametrize(
    "layer",
    [
        nn.BatchNorm1d(4, track_running_stats=False),
        Wired(lambda x: nn.functional.dropout(x)),
    ],
)
def test_a_random_or_row_mixing_module_is_refused(layer):
    X = np.random.default_rng(0).normal(size=(5, 4))
    with pytest.raises(ValueError, match="random or depends on the other rows"):
        JacobianKernel(nn.Sequential(square(), layer))(X)


def test_float32_habits_and_inference_mode_do_no_harm():
    net = Wired(lambda x, a: a(x.float() @ torch.eye(4)), nn.Linear(4, 1))
    X = np.arange(8.0).reshape(2, 4)
    with torch.inference_mode():
        close(JacobianKernel(net)(X), X @ X.T + 1)
