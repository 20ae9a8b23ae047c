import math
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import map_coordinates, rotate

from skdrift import GIClassifier, GIRegressor
from skdrift.baselines import AdaGraphClassifier, CIDAClassifier
from skdrift.datasets import make_rotating_digits
from skdrift.nn import TimeConvNet, TReLU, time_derivative
from skdrift.nn._images import FLOW_RATE, Warp, sample

SMALL = {"channels": (4, 4), "hidden": 8}
shapes = st.tuples(st.integers(1, 3), st.integers(1, 40), st.integers(1, 40))


@given(shapes, st.integers(0, 99))
def test_sampling_matches_scipy(shape, seed):
    random = np.random.default_rng(seed)
    image, sides = random.random(shape), np.array(shape[1:])[:, None]
    offsets = random.uniform(-1, 1, (2, 50)) * sides
    expected = [
        map_coordinates(plane, offsets + (sides - 1) / 2, order=1, mode="grid-constant")
        for plane in image
    ]
    found = sample(torch.tensor(image)[None], *torch.tensor(offsets)[:, None])
    np.testing.assert_allclose(found[0], expected, atol=1e-12)


def test_the_flow_starts_at_the_identity_and_can_turn_a_wide_image():
    image = torch.rand(6, 9)
    warp = Warp((1, 6, 9), flow=True, jitter=0.1).eval().requires_grad_(False)
    x, t = image.view(1, -1), torch.tensor([[1.5]])
    torch.testing.assert_close(warp(x, t)[0, 0], image)
    turn = torch.tensor([[0.0, 1, 0], [-1, 0, 0]])
    warp.velocity += turn * math.radians(20) / FLOW_RATE
    expected = rotate(image, 40, reshape=False, order=1, mode="grid-constant")
    np.testing.assert_allclose(warp(x, t)[0, 0], expected, atol=1e-5)


@given(shapes, st.integers(0, 3), st.booleans())
def test_any_shape_and_depth_of_trelu(shape, n_trelu, flow):
    n = math.prod(shape)
    net = TimeConvNet(n, 2, image_shape=shape, n_trelu=n_trelu, flow=flow, **SMALL)
    assert net(torch.rand(3, n), torch.rand(3, 1)).shape == (3, 2)
    timed = [isinstance(activation, TReLU) for activation in net.activations]
    assert timed == [False] * (3 - n_trelu) + [True] * n_trelu


def test_the_time_derivative_and_its_gradient_pass_through_the_flow():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        net = TimeConvNet(36, 2, flow=True, n_trelu=3, **SMALL).double().eval()
        for weights in net.parameters():
            weights.data.normal_(0, 0.3)
        x, t = torch.rand(4, 36).double(), torch.rand(4, 1).double()

    def difference():
        return (net(x, t + 1e-7) - net(x, t - 1e-7)) / 2e-7

    slope, velocity = time_derivative(net, x, t)[1], net.warp.velocity
    torch.testing.assert_close(slope, difference(), atol=1e-5, rtol=1e-5)
    found, expected = (
        torch.autograd.grad(value.sum(), velocity) for value in (slope, difference())
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.fixture(scope="module")
def digits():
    X, y = make_rotating_digits(random_state=0)
    past = X["time"] < 4
    return X[past], y[past], X[~past], y[~past]


def test_gi_finds_the_turn_of_the_digits(digits):
    model = GIClassifier(
        TimeConvNet,
        time_column="time",
        max_epochs=10,
        module__channels=(16, 16),
        random_state=0,
    ).fit(*digits[:2])
    assert model.drift_ == "smooth"
    assert pickle.loads(pickle.dumps(model)).score(*digits[2:]) > 0.9
    velocity = FLOW_RATE * model.module_.warp.velocity.detach()
    degrees = math.degrees(velocity[1, 0] - velocity[0, 1])  # Over the training span.
    assert degrees == pytest.approx(45, abs=15)


@pytest.mark.parametrize("kind", [CIDAClassifier, AdaGraphClassifier])
def test_the_network_baselines_take_images(kind, digits):
    model = kind(time_column="time", image_shape=(8, 8), max_epochs=5, random_state=0)
    assert model.fit(*digits[:2]).score(*digits[2:]) > 0.6


def test_regression_on_colour_images_of_bytes():
    random = np.random.default_rng(0)
    red = random.integers(200, size=200)
    images = random.integers(50, size=(200, 3, 5, 7))
    images[:, 0] += red[:, None, None]
    X = np.c_[images.reshape(200, -1), np.arange(200)].astype(np.uint8)
    model = GIRegressor(
        TimeConvNet,
        time_column=-1,
        max_epochs=10,
        module__image_shape=(3, 5, 7),
        module__channels=[8],
        random_state=0,
    )
    assert model.fit(X[:150], red[:150]).score(X[150:], red[150:]) > 0.8


@pytest.mark.parametrize(
    ("change", "params", "message"),
    [
        ({"extra": 1.0}, {}, "65 column.* square image"),
        ({"camera": lambda X: X["time"].map("no. {}".format)}, {}, "only pixels"),
        ({}, {"module__image_shape": (8, 9)}, r"do not make the shape \(8, 9\)"),
        ({}, {"module__image_shape": 8}, r"must be \(height, width\)"),
        ({}, {"module__image_shape": (8, 8, 1)}, "channels last"),
        ({}, {"module__n_trelu": 6}, "n_trelu must be from 0 to 5"),
        ({}, {"module__channels": 8}, "channels must list"),
        ({}, {"module__jitter": 2}, "jitter"),
    ],
)
def test_mistakes_are_explained(change, params, message, digits):
    model = GIClassifier(TimeConvNet, time_column="time", **params)
    with pytest.raises(ValueError, match=message):
        model.fit(digits[0].assign(**change), digits[1])
