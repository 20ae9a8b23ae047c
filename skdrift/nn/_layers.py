"""The layers that carry time into a network."""

import math

import torch
from torch import Tensor, nn

MIN_PRODUCT_WIDTH = 16


class PackedLinear(nn.Module):
    """One linear layer for each member of an ensemble, applied in one product.

    Maps ``(members, n, in)``, or a shared ``(n, in)``, to ``(members, n, out)``.
    """

    def __init__(self, members: int, n_in: int, n_out: int, gain: float = 1.0) -> None:
        super().__init__()
        bound = gain / math.sqrt(n_in)
        self.weight = nn.Parameter(bound * (2 * torch.rand(members, n_in, n_out) - 1))
        self.bias = nn.Parameter(bound * (2 * torch.rand(members, 1, n_out) - 1))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        if x.ndim == 2:
            x = x.expand(weight.shape[0], -1, -1)
        return torch.baddbmm(self.bias, x, weight)


def side_by_side(x: Tensor, *layers: PackedLinear) -> list[Tensor]:
    """Each layer's output on ``(members, n, in)``, from one padded product.

    BLAS is several times slower on fewer than ``MIN_PRODUCT_WIDTH`` outputs.
    """
    weights, biases = [a.weight for a in layers], [a.bias for a in layers]
    widths = [weight.shape[2] for weight in weights]
    spare = max(MIN_PRODUCT_WIDTH - sum(widths), 0)
    bias, weight = (
        torch.cat([*parts, x.new_zeros(*parts[0].shape[:2], spare)], dim=2)
        for parts in (biases, weights)
    )
    return list(torch.baddbmm(bias, x, weight).split([*widths, spare], dim=2)[:-1])


class Time2Vec(nn.Module):
    """Features of time: ``ωt + b`` for the first outputs, ``sin(ωt + b)`` for the rest.

    This is Time2Vec (Kazemi et al., 2019).

    Parameters
    ----------
    n_outputs : int, default=8
    n_linear : int, optional
        How many outputs are linear. By default a quarter, and at least one.
    cycles : float, default=1.0
        The sines start at even steps of frequency, up to this many cycles per unit of
        time. Frequencies and phases are learned.

    Examples
    --------
    >>> import torch
    >>> Time2Vec(8)(torch.rand(5, 1)).shape
    torch.Size([5, 8])
    """

    __module__ = "skdrift.nn"

    def __init__(
        self, n_outputs: int = 8, n_linear: int | None = None, cycles: float = 1.0
    ) -> None:
        super().__init__()
        self.n_linear = max(1, n_outputs // 4) if n_linear is None else n_linear
        if not 0 <= self.n_linear <= n_outputs:
            raise ValueError(f"n_linear must be from 0 to {n_outputs}, not {n_linear}.")
        n_sines = n_outputs - self.n_linear
        slopes = torch.full((self.n_linear,), 2.0)  # [0, 1] starts mapped to [-1, 1].
        waves = torch.linspace(0, 2 * math.pi * cycles, n_sines + 1)[1:]
        phases = 2 * math.pi * torch.rand(n_sines)
        self.frequency = nn.Parameter(torch.cat([slopes, waves]))
        self.phase = nn.Parameter(torch.cat([-slopes / 2, phases]))

    def forward(self, t: Tensor) -> Tensor:
        angle = torch.addcmul(self.phase, t.reshape(-1, 1), self.frequency)
        if self.n_linear == angle.shape[1]:
            return angle
        linear, periodic = angle.tensor_split([self.n_linear], dim=1)
        return torch.cat([linear, periodic.sin()], dim=1)


class Ramps(nn.Module):
    """Features of time: the trend ``2t - 1``, then successive ramps from -½ to ½.

    Each ramp takes an equal share of the distinct ``times``, so none lies in a gap.
    """

    slope: Tensor
    offset: Tensor
    limit: Tensor

    def __init__(self, n_outputs: int, times: Tensor | None = None) -> None:
        super().__init__()
        knots = torch.linspace(0, 1, n_outputs)
        if times is not None and len(times := times.unique()) > 1:
            knots = times.quantile(knots.to(times))
        slope = torch.cat([torch.tensor([2.0]), 1 / knots.diff().clamp(1e-6)])
        middle = torch.cat([torch.tensor([0.5]), (knots[1:] + knots[:-1]) / 2])
        self.register_buffer("slope", slope)
        self.register_buffer("offset", -slope * middle)
        self.register_buffer("limit", torch.tensor([1e30] + [0.5] * (n_outputs - 1)))

    def forward(self, t: Tensor) -> Tensor:
        limit = self.limit
        return torch.addcmul(self.offset, t, self.slope).clamp(-limit, limit)


class TReLU(nn.Module):
    """A ReLU whose threshold g, slope h and offset v are learned functions of time.

    The output is ``x`` where ``x ≥ g``, and ``h·(x - g) + v`` below. It starts as a
    plain ReLU. Call it as ``layer(x, tau)``, where ``x`` is ``(n, n_units)`` or, with
    one unit for each channel, ``(n, n_units, height, width)``.

    Parameters
    ----------
    n_units : int
    n_time : int, default=8
        The width of ``tau``, the output of a :class:`Time2Vec`.
    tied : bool, default=True
        Take ``v = g``, which keeps the output continuous. Otherwise v is learned.
    members : int, optional
        For a packed ensemble, where ``x`` is ``(members, n, n_units)``.

    Examples
    --------
    >>> import torch
    >>> TReLU(2)(torch.tensor([[-1.0, 2.0]]), torch.rand(1, 8)).tolist()
    [[0.0, 2.0]]
    """

    __module__ = "skdrift.nn"

    def __init__(
        self,
        n_units: int,
        n_time: int = 8,
        tied: bool = True,
        members: int | None = None,
    ) -> None:
        super().__init__()
        self.packed = members is not None
        sizes = members or 1, n_time, n_units
        self.threshold = PackedLinear(*sizes, gain=0)
        self.slope = PackedLinear(*sizes, gain=0)
        self.offset = None if tied else PackedLinear(*sizes, gain=0)

    def forward(self, x: Tensor, tau: Tensor) -> Tensor:
        def at(layer: nn.Module) -> Tensor:
            value = layer(tau)
            if self.packed:
                return value
            return value.view(*value.shape[1:], *[1] * (x.ndim - 2))

        g = at(self.threshold)
        below = torch.relu(g - x)  # Arithmetic is many times faster than torch.where.
        out = torch.addcmul(x + below, at(self.slope), below, value=-1)
        if self.offset is None:
            return out
        return torch.addcmul(out, at(self.offset) - g, below.sign())
