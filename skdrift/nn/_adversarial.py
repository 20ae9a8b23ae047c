"""CIDA's network: a code that predicts the target, and hides the time."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._images import Shape
from ._trunk import Trunk, per_channel

CODE = 32  # The width of z.
CRITIC = 64  # The width of the discriminator.
REACH = 0.5  # Time stops this far outside the data, in training spans.


class TimeShift(nn.BatchNorm1d):
    """Batch norm over all times alike, and then a shift that is linear in time."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.slope = nn.Parameter(torch.zeros(width))

    def forward(self, h: Tensor, t: Tensor) -> Tensor:  # type: ignore[override]
        state = self.running_mean, self.running_var, self.weight, self.bias
        h = functional.batch_norm(h, *state, self.training and len(h) > 1)
        return h + per_channel(3 * (2 * t - 1) * self.slope, h)


class CIDANet(nn.Module):
    """An encoder z = E(x, t), a predictor on z, and a discriminator that reads t off z.

    ``end`` is the last training time: 1, or 0 if there is only one.
    """

    def __init__(
        self, n_outputs: int, sample: Tensor, shape: Shape | None, end: float
    ) -> None:
        super().__init__()
        self.end = end
        self.trunk = Trunk(sample, shape, TimeShift)
        self.code = nn.Linear(self.trunk.width, CODE)
        self.predictor = nn.Sequential(nn.ReLU(), nn.Linear(CODE, n_outputs))
        self.discriminator = nn.Sequential(
            nn.Linear(CODE, CRITIC), nn.ReLU(), nn.Linear(CRITIC, 2)
        )

    def encode(self, x: Tensor, t: Tensor) -> Tensor:
        t = t.clamp(-REACH * self.end, (1 + REACH) * self.end)
        return self.code(self.trunk(x, t))

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        return self.predictor(self.encode(x, t))


def cida_loss(
    module: CIDANet,
    criterion: Callable[[Tensor, Tensor, Tensor], Tensor],
    batch: tuple[Tensor, ...],
    *,
    strength: float,
    probabilistic: bool,
) -> Tensor:
    """Its gradient is that of L_D in the discriminator, and of ℓ - λ·L_D elsewhere."""
    x, t, y, weight = batch
    z = module.encode(x, t)
    opposed = z.detach() - strength * (z - z.detach())  # z, with its gradient times -λ.
    # Normalised, so that the encoder cannot win by outgrowing the discriminator.
    opposed = functional.layer_norm(opposed, [CODE])
    mean, spread = module.discriminator(opposed).chunk(2, dim=1)
    miss = (mean + 0.5 - t).square()
    if probabilistic:  # Gaussian -log p, scaled to match at uniform time's variance.
        variance = functional.softplus(spread) + 0.01
        miss = (miss / variance + variance.log()) / 12
    return criterion(module.predictor(z), y, weight) + (weight * miss).mean()
