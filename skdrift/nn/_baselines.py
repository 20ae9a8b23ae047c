"""The networks of CIDA (Wang et al., 2020) and AdaGraph (Mancini et al., 2019)."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._images import CHANNELS, HIDDEN, JITTER, Shape, Warp, image_layers
from ._inputs import MAX_KNOTS, PiecewiseLinear
from ._protocol import Hints

TABLE_WIDTHS = (64, 64)
CODE = 32  # The width of z.
DISCRIMINATOR = 64  # Its width.
REACH = 0.5  # Time stops this far outside the data, in training spans.
BANDWIDTH = 0.5  # The kernel's deviation, in usual gaps between periods.
MOMENTUM = 0.2
EPSILON = 1e-2
SHIFT_RATE = 3.0  # Lets the shift in time learn faster than the layers.


def baseline_hints(images: bool) -> Hints:
    return Hints(lr=0.01, steps=1000, images=images, small=not images)


class BinnedCodes(nn.Module):
    """Appends bins of the columns that take few values, such as the hour.

    Continuous columns stay plain: bins would go flat where their values drift to.
    """

    columns: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        n_values = 1 + (sample.sort(0).values.diff(dim=0) > 0).sum(0)
        few = (n_values > 2) & (n_values <= MAX_KNOTS)
        self.register_buffer("columns", few.nonzero().flatten())
        self.bins = PiecewiseLinear(sample[:, self.columns])

    def forward(self, x: Tensor) -> Tensor:
        constant = x.new_ones(len(x), 1)  # An input, even for a table of only times.
        return torch.cat([x, self.bins(x[:, self.columns]), constant], dim=1)


class Trunk(nn.Module):
    """Layers, each followed by a module ``adapter(width)`` and a ReLU.

    The adapters bring time in: each is called as ``adapter(h, context)``.
    """

    def __init__(
        self, sample: Tensor, shape: Shape | None, adapter: Callable[[int], nn.Module]
    ) -> None:
        super().__init__()
        self.front: nn.Module
        widths: tuple[int, ...]
        if shape is None:
            self.front, widths = BinnedCodes(sample), TABLE_WIDTHS
            pairs = pairwise([self.front(sample[:1]).shape[1], *widths])
            self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairs)
        else:
            self.front, widths = Warp(shape, False, JITTER), (*CHANNELS, HIDDEN)
            self.layers = nn.ModuleList(image_layers(shape, CHANNELS, HIDDEN))
        self.adapters = nn.ModuleList(map(adapter, widths))
        self.width = widths[-1]

    def forward(self, x: Tensor, context: Any) -> Tensor:
        h = self.front(x)
        for layer, adapter in zip(self.layers, self.adapters, strict=True):
            h = adapter(layer(h), context).relu()
        return h


def per_channel(values: Tensor, h: Tensor) -> Tensor:
    """``(n, width)`` values, shaped to broadcast over the pixels of ``h``, if any."""
    return values.view(*values.shape, *[1] * (h.ndim - 2))


class TimeShift(nn.BatchNorm1d):
    """Batch norm over all times alike, and then a shift that is linear in time."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.slope = nn.Parameter(torch.zeros(width))
        self.rate = SHIFT_RATE

    def forward(self, h: Tensor, t: Tensor) -> Tensor:  # type: ignore[override]
        state = self.running_mean, self.running_var, self.weight, self.bias
        h = functional.batch_norm(h, *state, self.training and len(h) > 1)
        return h + per_channel(self.rate * (2 * t - 1) * self.slope, h)


class CIDANet(nn.Module):
    """An encoder z = E(x, t), a predictor on z, and a discriminator that reads t off z.

    ``end`` is the last training time: 1, or 0 if there is only one.
    """

    def __init__(
        self, n_outputs: int, sample: Tensor, shape: Shape | None, end: float
    ) -> None:
        super().__init__()
        self.hints = baseline_hints(shape is not None)
        self.end, self.reach = end, REACH
        self.trunk = Trunk(sample, shape, TimeShift)
        self.code = nn.Linear(self.trunk.width, CODE)
        self.predictor = nn.Sequential(nn.ReLU(), nn.Linear(CODE, n_outputs))
        self.discriminator = nn.Sequential(
            nn.Linear(CODE, DISCRIMINATOR), nn.ReLU(), nn.Linear(DISCRIMINATOR, 2)
        )

    def encode(self, x: Tensor, t: Tensor) -> Tensor:
        t = t.clamp(-self.reach * self.end, (1 + self.reach) * self.end)
        return self.code(self.trunk(x, t))

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        return self.predictor(self.encode(x, t))


def cida_loss(
    module: CIDANet,
    criterion: Callable[[Tensor, Any], Tensor],
    batch: Any,
    *,
    strength: float,
    probabilistic: bool,
) -> Tensor:
    """Its gradient is that of L_D in the discriminator, and of ℓ - λ·L_D elsewhere."""
    x, t, weight = batch.x, batch.t, batch.weight
    z = module.encode(x, t)
    opposed = z.detach() - strength * (z - z.detach())  # z, with its gradient times -λ.
    # Normalised, so that the encoder cannot win by outgrowing the discriminator.
    opposed = functional.layer_norm(opposed, [CODE])
    mean, spread = module.discriminator(opposed).chunk(2, dim=1)
    error = (mean + 0.5 - t).square()
    if probabilistic:  # Gaussian -log p, scaled to match at uniform time's variance.
        variance = functional.softplus(spread) + 0.01
        error = (error / variance + variance.log()) / 12
    return criterion(module.predictor(z), batch) + (weight * error).mean()


class PeriodNorm(nn.Module):
    """Batch norm with a mean, variance, scale and shift for each period.

    The context is ``(mix, period)``. ``mix`` weighs the periods, for each row or for
    all. ``period`` is None, or the one whose statistics the batch is to update.
    """

    running_mean: Tensor
    running_var: Tensor

    def __init__(self, n_periods: int, width: int) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.zeros(n_periods, width))  # Less one.
        self.shift = nn.Parameter(torch.zeros(n_periods, width))
        self.register_buffer("running_mean", torch.zeros(n_periods, width))
        self.register_buffer("running_var", torch.ones(n_periods, width))
        self.momentum, self.eps = MOMENTUM, EPSILON

    def forward(self, h: Tensor, context: tuple[Tensor, int | None]) -> Tensor:
        mix, period = context
        scale, shift = 1 + mix @ self.scale, mix @ self.shift
        if period is not None:
            own = self.running_mean[period], self.running_var[period]
            return functional.batch_norm(
                h, *own, scale[0], shift[0], True, self.momentum, self.eps
            )
        gain = scale * (mix @ self.running_var + self.eps).rsqrt()
        level = shift - gain * (mix @ self.running_mean)
        return torch.addcmul(per_channel(level, h), per_channel(gain, h), h)


class AdaGraphNet(nn.Module):
    """In training a batch is of one period; in eval mode each row mixes the periods.

    ``centres`` holds each period's mean time, and ``starts`` its first.
    """

    centres: Tensor
    starts: Tensor

    def __init__(
        self,
        n_outputs: int,
        sample: Tensor,
        shape: Shape | None,
        centres: Tensor,
        starts: Tensor,
    ) -> None:
        super().__init__()
        self.hints = baseline_hints(shape is not None)
        self.trunk = Trunk(sample, shape, lambda n: PeriodNorm(len(centres), n))
        self.head = nn.Linear(self.trunk.width, n_outputs)
        self.register_buffer("centres", centres)
        self.register_buffer("starts", starts)
        gap = float(centres.diff().median()) if len(centres) > 1 else 1.0
        self.bandwidth, self.linked = BANDWIDTH * gap, False

    def link(self) -> None:
        """From now on train only scales and shifts, averaged over their neighbours."""
        self.linked = True
        self.requires_grad_(False)
        self.trunk.adapters.requires_grad_(True)

    def mix(self, t: Tensor) -> Tensor:
        """Weights ∝ exp(-(t - tₖ)² / 2b). Far ahead, the last period takes them all."""
        distance = (t.clamp(-10, 10) - self.centres) / self.bandwidth
        return (-distance.square() / 2).softmax(1)

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        if not self.training or len(x) == 1:  # One row has no statistics.
            return self.head(self.trunk(x, (self.mix(t), None)))
        period = int((self.starts <= t[0]).sum()) - 1
        centre = self.centres[period].view(1, 1)
        mix = self.mix(centre) if self.linked else (self.centres == centre).to(x)
        return self.head(self.trunk(x, (mix, period)))
