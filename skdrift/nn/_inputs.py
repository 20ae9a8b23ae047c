"""Two treatments of a table's inputs: bend them finely, or move them with time."""

import torch
from torch import Tensor, nn

TOTAL_BINS = 128  # Shared between the columns,
MOST_BINS = 16  # with at most this many for each.
FEW_VALUES = 64  # Up to this many distinct values, such as hours, each gets a knot.
MOST_BOOST = 4.0  # Of a rare indicator, whose weight would otherwise learn slowly.
TAYLOR_ORDER = 10
FLOW_RATE = 3.0  # Lets the flow learn faster than the layers could mimic it.


class PiecewiseLinear(nn.Module):
    """Appends ``clamp((x - left) / width, 0, 1)`` for each quantile bin of each column.

    A linear layer on top is a spline in every column. Like a tree, it goes flat
    outside the range of ``sample``. Rare indicators are scaled up.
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
        n_bins = min(TOTAL_BINS // max(len(columns), 1), MOST_BINS)
        quantiles = torch.linspace(0, len(sample) - 1, max(n_bins, 1) + 1).long()
        bins = []
        for j in columns:
            few = n_values[j] <= min(FEW_VALUES, 8 * n_bins)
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
        boost = (0.5 * variance.rsqrt()).clamp(1, MOST_BOOST)
        self.register_buffer("boost", boost.where(n_values == 2, 1.0))
        self.register_buffer("mean", self._ramps(sample).mean(0))

    def _ramps(self, x: Tensor) -> Tensor:
        return ((x.index_select(1, self.column) - self.left) / self.width).clamp(0, 1)

    def forward(self, x: Tensor) -> Tensor:
        ramps = (self._ramps(x) - self.mean) * self.scale
        return torch.cat([self.boost * x.clamp(self.low, self.high), ramps], dim=1)


class Flow(nn.Module):
    """Carries the first ``n_columns`` along ``dx/ds = Ax + v``, for ``s = 2t - 1``.

    A and v start at zero, which is the identity. A turning, stretching or travelling
    pattern stands still in the moved coordinates, so it extrapolates exactly.
    """

    def __init__(self, n_columns: int) -> None:
        super().__init__()
        self.velocity = nn.Parameter(torch.zeros(n_columns + 1, n_columns))  # [Aᵀ; v]

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        start, rest = x.tensor_split([self.velocity.shape[1]], dim=1)
        velocity, s = FLOW_RATE * self.velocity, 2 * t - 1
        transposed, v = velocity[:-1], velocity[-1]
        # x(s) = x + Σₖ sᵏ⁺¹Aᵏ(Ax + v) / (k + 1)!, by Horner's rule.
        series = first = torch.addmm(v, start, transposed)
        for k in range(TAYLOR_ORDER, 1, -1):
            series = torch.addmm(first, s * series, transposed, alpha=1 / k)
        return torch.cat([torch.addcmul(start, s, series), rest], dim=1)
