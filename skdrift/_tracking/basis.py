"""The directions in which a fitted network is allowed to move."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy import linalg
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn

from .._training import forecast
from .._transfer.jacobian import sample
from .._transfer.network import LinearizedNetwork, snapshot

N_DIRECTIONS = 32
MOST_OUTPUTS = 16  # With more, only the levels and the gain move.
SAMPLE = 1024  # Outputs that the directions are taken from.
CHUNK_FLOATS = 2**22
TRACED_ROWS = 2048  # At once: a traced pass keeps every layer's values.


@dataclass(frozen=True)
class Basis:
    """Features Φ(x, t) of shape (outputs, d), each with a mean square of about 1.

    They are a level for each output, the output itself (a gain), and the leading
    principal components of the last layer's Jacobian once those two are taken out.
    """

    layer: list[str]  # The names of the last layer's parameters.
    centre: np.ndarray  # Of each output.
    mix: np.ndarray  # From [levels, output - centre, Jacobian] to the features.
    shares: np.ndarray  # Of the wandering, for each principal component.

    @classmethod
    def fit(cls, module: nn.Module, x: Tensor, t: Tensor) -> "Basis":
        k = forecast(module, x[:1], t[:1]).shape[1]
        rows = sample(len(x), max(SAMPLE // k, 16))
        outputs = forecast(module, x[rows], t[rows]).double().numpy()
        centre, gain = outputs.mean(0), 1 / spread_of(outputs)
        if k > MOST_OUTPUTS:
            return cls([], centre, np.array([[gain]]), np.empty(0))
        layer = _last_layer(module, k)
        plain = plain_features(outputs - centre).reshape(-1, k + 1)
        jacobian = _jacobian(_network(module, layer), x[rows], t[rows])
        explained = linalg.lstsq(plain, jacobian)[0]
        sizes, directions = _components(jacobian - plain @ explained)
        directions /= sizes
        mix = np.block(
            [
                [gain * np.eye(k + 1)[:, -1:], -explained @ directions],
                [np.zeros((len(directions), 1)), directions],
            ]
        )
        return cls(layer, centre, mix, sizes / max(sizes.sum(), 1e-30))

    def features(
        self, module: nn.Module, x: Tensor, t: Tensor, output: Tensor
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Consecutive rows, and their Φ of shape (n, outputs, d)."""
        k = len(self.centre)
        network = _network(module, self.layer) if self.layer else None
        step = max(CHUNK_FLOATS // (k * max(len(self.mix), k, x.shape[1])), 1)
        for start in range(0, len(x), step):
            rows = slice(start, start + step)
            columns = plain_features(output[rows].double().numpy() - self.centre)
            levels = columns[..., :k]
            if network is not None:
                jacobian = _jacobian(network, x[rows], t[rows])
                columns = np.dstack([columns, jacobian.reshape(len(columns), k, -1)])
            mixed = np.tensordot(columns[..., -len(self.mix) :], self.mix, 1)
            yield rows, np.dstack([levels, mixed])


def spread_of(outputs: np.ndarray) -> float:
    """What a gain is measured against. Outputs that barely vary get little gain."""
    return max(outputs.var(0).mean() ** 0.5, 0.1)


def plain_features(outputs: np.ndarray) -> np.ndarray:
    """A level for each output, then the output itself: (n, k, k + 1)."""
    n, k = outputs.shape
    return np.dstack([np.broadcast_to(np.eye(k), (n, k, k)), outputs])


def _components(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leading principal directions, and the root mean square along each."""
    _, sizes, directions = randomized_svd(
        matrix, N_DIRECTIONS, n_iter=2, random_state=0
    )
    real = sizes > 1e-4 * sizes[0] + 1e-8
    return sizes[real] / np.sqrt(len(matrix)), directions[real].T


def _last_layer(module: nn.Module, n_outputs: int) -> list[str]:
    """The last layer with a weight matrix as wide as the output, or else the last."""
    layers = [
        dict(layer.named_parameters(name, recurse=False))
        for name, layer in module.named_modules()
    ]
    layers = [layer for layer in layers if layer]
    heads = [
        layer
        for layer in layers
        for weight in layer.values()
        if weight.ndim > 1 and weight.shape[-1 if weight.ndim == 3 else 0] == n_outputs
    ]
    return list((heads or layers)[-1])


def _network(module: nn.Module, layer: list[str]) -> LinearizedNetwork:
    """Differentiable in that layer, in float64. It copies the module if it must."""
    is_ready = all(
        p.dtype == torch.float64 and p.requires_grad for p in module.parameters()
    )
    return LinearizedNetwork.of(module if is_ready else snapshot(module), layer)


def _jacobian(network: LinearizedNetwork, x: Tensor, t: Tensor) -> np.ndarray:
    blocks = zip(x.split(TRACED_ROWS), t.split(TRACED_ROWS), strict=True)
    return np.vstack(
        [network.factors((x.numpy(), t.numpy())).dense() for x, t in blocks]
    )
