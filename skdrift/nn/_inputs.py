"""Two treatments of a table's inputs: bend them finely, or move them with time."""

import torch
from torch import Tensor, nn

TOTAL_BINS = 128  # Shared between the columns,
MAX_BINS = 16  # with at most this many for each.
MAX_KNOTS = 64  # Up to this many distinct values, such as hours, each gets a knot.
MAX_BOOST = 4.0  # Of a rare indicator, whose weight would otherwise learn slowly.
TAYLOR_ORDER = 10
FLOW_RATE = 3.0  # Lets the flow learn faster than the layers could mimic it.


class PiecewiseLinear(nn.Module):
    """Appends ``clamp((x - left) / width, 0, 1)`` for each quantile bin of each column.

    A linear layer on top is a spline in every column. Like a tree, it goes flat
    outside the range of ``sample``. Rare indicators are scaled up. This is the
    piecewise linear encoding of Gorishniy et al. (2022).
    """

    low: Tensor
    high: Tensor
    boost: Tensor
    column: Tensor
    left: Tensor
    width: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        ordered = sample.T.contiguous().sort().values
        n_values = 1 + (ordered.diff() > 0).sum(1)
        columns = (n_values > 2).nonzero().flatten().tolist()
        n_bins = min(TOTAL_BINS // max(len(columns), 1), MAX_BINS)
        quantiles = torch.linspace(0, len(sample) - 1, max(n_bins, 1) + 1).long()
        bins = []
        for j in columns:
            few = n_values[j] <= min(MAX_KNOTS, 8 * n_bins)
            knots = (ordered[j] if few else ordered[j, quantiles]).unique().tolist()
            n = len(knots) - 1
            if n > 1:
                bins += [(j, knots[i], knots[i + 1], 2 / n**0.5) for i in range(n)]
        column, left, right, scale = torch.tensor(bins).view(-1, 4).T.clone()
        self.register_buffer("low", ordered[:, 0].clone())
        self.register_buffer("high", ordered[:, -1].clone())
        self.register_buffer("column", column.long())
        self.register_buffer("left", left.clone())
        self.register_buffer("width", right - left)
        self.register_buffer("scale", scale.clone())
        variance = (sample - sample.mean(0)).square().mean(0)
        boost = (0.5 * variance.rsqrt()).clamp(1, MAX_BOOST)
        self.register_buffer("boost", boost.where(n_values == 2, 1.0))
        self.register_buffer("mean", self._ramps(sample).mean(0))

    def _ramps(self, x: Tensor) -> Tensor:
        values = x.gather(1, self.column.expand(x.shape[0], -1))
        return values.sub_(self.left).div_(self.width).clamp(0, 1)

    def bins(self, x: Tensor) -> Tensor:
        return self._ramps(x).sub_(self.mean).mul_(self.scale)

    def bounded(self, x: Tensor) -> Tensor:
        return x.clamp(self.low, self.high).mul_(self.boost)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([self.bounded(x), self.bins(x)], dim=1)


class Flow(nn.Module):
    """Carries the first ``n_columns`` along ``dx/ds = Ax + v``, for ``s = 2t - 1``.

    A and v start at zero, which is the identity. A turning, stretching or travelling
    pattern stands still in the moved coordinates, so it extrapolates exactly.
    """

    def __init__(self, n_columns: int) -> None:
        super().__init__()
        self.velocity = nn.Parameter(torch.zeros(n_columns + 1, n_columns))  # [Aᵀ; v]
        self.rate, self.order = FLOW_RATE, TAYLOR_ORDER

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        n_columns = self.velocity.shape[1]
        start, rest = x.tensor_split([n_columns], dim=1)
        a, v = (self.rate * self.velocity).T.split([n_columns, 1], dim=1)
        # x(s) = x + Σₖ sᵏ/k! · Aᵏ⁻¹(Ax + v), for k from 1 to the order. Each row is a
        # column here, since products and sums are slow along a short last axis.
        terms = [torch.addmm(v, a, start.T)]
        for _ in range(self.order - 1):
            terms.append(a.mm(terms[-1]))
        k = torch.arange(1, self.order + 1, device=t.device).view(-1, 1, 1)
        factors = ((2 * t.T - 1) / k).cumprod(0)
        return torch.cat([start + (factors * torch.stack(terms)).sum(0).T, rest], dim=1)
