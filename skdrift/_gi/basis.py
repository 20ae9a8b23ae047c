"""The few directions in which a fitted network may move when it adapts."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import linalg
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, nn

from .._training import forecast
from .._training.runtime import blocks
from .._transfer.network import LinearizedNetwork, snapshot
from ..nn._protocol import hints_of, offers

N_DIRECTIONS = 32
MAX_OUTPUTS = 16  # With more, only the levels and the gain move.
MAX_SAMPLE = 1024  # Outputs that the directions are taken from.


@dataclass(frozen=True)
class Basis:
    """Features of shape (rows, outputs, m), each with a mean square of about 1.

    The first is the output itself, for a gain. The others are the leading principal
    components of the last layer's Jacobian J, once levels and gain are taken out of it.
    """

    layer: list[str]  # The names of the last layer's parameters.
    centre: np.ndarray  # (k,), of the outputs
    gain: float
    directions: np.ndarray  # (parameters, components)
    explained: np.ndarray  # (k + 1, components): J·directions, by levels and gain
    shares: np.ndarray  # Of the process noise, for each component.

    @classmethod
    def fit(cls, module: nn.Module, x: Tensor, t: Tensor) -> "Basis":
        k = forecast(module, x[:1], t[:1]).shape[1]
        rows = np.sort(
            np.random.default_rng(0).permutation(len(x))[: max(MAX_SAMPLE // k, 16)]
        )
        x, t = x[rows], t[rows]
        outputs = forecast(module, x, t).double().numpy()
        # Outputs that barely vary get little gain.
        centre, gain = outputs.mean(0), 1 / max(outputs.var(0).mean() ** 0.5, 0.1)
        basis = cls(
            [], centre, gain, np.empty((0, 0)), np.empty((k + 1, 0)), np.empty(0)
        )
        if k > MAX_OUTPUTS:
            return basis
        layer = _last_layer(module, x[:2], t[:2])
        jacobian = jacobian_product(module, layer, x, t)[1].reshape(outputs.size, -1)
        plain = np.c_[np.tile(np.eye(k), (len(x), 1)), (outputs - centre).ravel()]
        explained = linalg.lstsq(plain, jacobian)[0]
        _, sizes, directions = randomized_svd(
            jacobian - plain @ explained, N_DIRECTIONS, n_iter=2, random_state=0
        )
        real = sizes > 1e-4 * sizes[0] + 1e-8
        sizes = sizes[real] / np.sqrt(len(jacobian))
        directions, shares = directions[real].T / sizes, sizes / max(sizes.sum(), 1e-30)
        return replace(
            basis,
            layer=layer,
            directions=directions,
            explained=explained @ directions,
            shares=shares,
        )

    def times(self, weights: np.ndarray) -> "Basis":
        """The basis of these combinations, (components, q), of our components."""
        return replace(
            self,
            directions=self.directions @ weights,
            explained=self.explained @ weights,
        )

    def features(self, output: np.ndarray, product: np.ndarray) -> np.ndarray:
        """From the model's outputs, and J·directions."""
        centred = (output - self.centre)[..., None]
        components = product - self.explained[:-1] - centred * self.explained[-1]
        return np.concatenate([self.gain * centred, components], axis=2)


@torch.no_grad()
def jacobian_product(
    module: nn.Module,
    layer: list[str],
    x: Tensor,
    t: Tensor,
    matrix: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The outputs, (n, k), and J·matrix, (n, k, q), for the last layer's J."""
    if layer and offers(module, "linearize"):
        parts = [_by_hand(module, *block, matrix) for block in blocks(module, x, t)]
        output, product = (
            torch.cat(part).cpu().double().numpy() for part in zip(*parts, strict=True)
        )
        return output, product
    output = forecast(module, x, t).double().numpy()
    if not layer:
        return output, np.zeros(
            (*output.shape, 0 if matrix is None else matrix.shape[1])
        )
    network, products = LinearizedNetwork.of(snapshot(module), layer), []
    for block in zip(x.split(2048), t.split(2048), strict=True):
        jacobian = network.factors(tuple(part.numpy() for part in block)).dense()
        products.append(jacobian if matrix is None else jacobian @ matrix)
    return output, np.vstack(products).reshape(*output.shape, -1)


def _by_hand(
    module: nn.Module, x: Tensor, t: Tensor, matrix: np.ndarray | None
) -> tuple[Tensor, Tensor]:
    """For a linear head, ∂output[k] / ∂weight[m, i, k] = factor[m, k] · h[m, i]."""
    output, h, factor = module.linearize(x, t)  # type: ignore[operator]
    (members, n, width), k = h.shape, output.shape[1]
    if matrix is None:
        bias = torch.diag_embed(factor).permute(1, 2, 0, 3)  # (n, k, members, k)
        weight = bias[:, :, :, None] * h.transpose(0, 1)[:, None, :, :, None]
        return output, torch.cat([weight.flatten(2), bias.flatten(2)], dim=2)
    weight, bias = torch.tensor(matrix).to(h).split([members * width * k, members * k])
    moved = torch.baddbmm(
        bias.reshape(members, 1, -1), h, weight.reshape(members, width, -1)
    )
    return output, (moved.view(members, n, k, -1) * factor[..., None]).sum(0)


def _last_layer(module: nn.Module, x: Tensor, t: Tensor) -> list[str]:
    """The parameters of the layer that the hints name, or of the last one to run."""
    names = {layer: name for name, layer in module.named_modules()}
    owners = [m for m in names if any(p.ndim > 1 for p in m.parameters(recurse=False))]
    ran: list[nn.Module] = []
    hooks = [m.register_forward_pre_hook(lambda m, _: ran.append(m)) for m in owners]
    forecast(module, x, t)
    for hook in hooks:
        hook.remove()
    head = hints_of(module).head or names[ran[-1] if ran else module]
    return [name for name, _ in module.get_submodule(head).named_parameters(head)]
