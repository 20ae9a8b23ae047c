"""AdaGraph's network: shared weights, and a batch norm for each period."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._images import Shape
from ._trunk import Trunk, per_channel

BANDWIDTH = 0.5  # The kernel's deviation, in usual gaps between periods.
MOMENTUM = 0.2
EPSILON = 1e-2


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

    def forward(self, h: Tensor, context: tuple[Tensor, int | None]) -> Tensor:
        mix, period = context
        scale, shift = 1 + mix @ self.scale, mix @ self.shift
        if period is not None:
            own = self.running_mean[period], self.running_var[period]
            return functional.batch_norm(
                h, *own, scale[0], shift[0], True, MOMENTUM, EPSILON
            )
        gain = scale * (mix @ self.running_var + EPSILON).rsqrt()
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
