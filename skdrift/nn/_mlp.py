"""The default network for tables."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ._hints import Hints
from ._inputs import Flow, PiecewiseLinear
from ._layers import PackedLinear, Time2Vec, TReLU

MOST_FLOW_COLUMNS = 64


class TimeMLP(nn.Module):
    """An ensemble of small networks ``F(x, t)``, trained side by side.

    Time enters as :class:`Time2Vec` features τ: beside ``x`` at the first layer,
    through :class:`TReLU` activations, and as a gain and a level on the output.

    Parameters
    ----------
    n_features : int
        The width of ``x``.
    n_outputs : int, default=1
    hidden : sequence of int, default=(64, 64)
        The width of each hidden layer.
    members : int, default=4
        How many networks are averaged.
    n_trelu : int, default=1
        How many hidden layers, from the deepest up, use TReLU. The rest use SiLU.
    tied : bool, default=True
        Whether each TReLU's offset is its threshold, or is learned.
    n_time : int, default=8
        The width of Time2Vec. With 1, it is linear in time.
    n_ramps : int, default=0
        Add to τ this many ramps, which rise one after another from t = 0 to 1.
    time_input : bool, default=True
        Whether the first layer sees τ.
    flow : bool, default=False
        Learn a linear flow that moves the numeric inputs with time. Only the first 64
        move.
    embed : bool, default=True
        Also feed each column in by its quantile bins, if ``sample`` is given.
    n_numeric : int, optional
        How many leading columns of ``x`` are numeric. By default, all.
    sample : Tensor of shape (n, n_features), optional
        Training rows, to take the bins from.

    Examples
    --------
    >>> net = TimeMLP(n_features=3, n_outputs=2)
    >>> net(torch.randn(5, 3), torch.rand(5, 1)).shape
    torch.Size([5, 2])
    """

    hints = Hints(
        lr=0.015,
        drifts={
            "irregular": {"n_trelu": 0, "n_time": 1, "n_ramps": 8, "time_input": False, "vary": 0.05},
            "smooth": {"n_trelu": 0, "n_time": 1, "flow": True, "embed": False, "members": 2},
        },
    )

    def __init__(
        self,
        n_features: int,
        n_outputs: int = 1,
        *,
        hidden: Sequence[int] = (64, 64),
        members: int = 4,
        n_trelu: int = 1,
        tied: bool = True,
        n_time: int = 8,
        n_ramps: int = 0,
        time_input: bool = True,
        flow: bool = False,
        embed: bool = True,
        n_numeric: int | None = None,
        sample: Tensor | None = None,
        times: Tensor | None = None,
        vary: float = 0.0,
    ) -> None:
        super().__init__()
        if not isinstance(hidden, Sequence) or min([*hidden, members, n_time]) < 1:
            raise ValueError(
                "hidden must list positive widths, such as (64, 64), and members and "
                f"n_time must be positive; got {hidden!r}, {members} and {n_time}."
            )
        if not 0 <= n_trelu <= len(hidden):
            raise ValueError(
                f"n_trelu must be from 0 to {len(hidden)}, the number of hidden "
                f"layers, not {n_trelu}."
            )
        n_moving = min(
            n_features if n_numeric is None else n_numeric, MOST_FLOW_COLUMNS
        )
        self.time, self.n_ramps = Time2Vec(n_time), n_ramps
        self.time_input = time_input or not n_features
        self.flow = Flow(n_moving) if flow and n_moving else None
        self.embedding = None
        if embed and sample is not None:
            self.embedding = PiecewiseLinear(sample)
        n_tau = n_time + n_ramps
        n_bins = 0 if self.embedding is None else len(self.embedding.column)
        widths = [n_features + n_bins + self.time_input * n_tau, *hidden]
        self.layers = nn.ModuleList(PackedLinear(members, *w) for w in pairwise(widths))
        self.activations = nn.ModuleList(
            TReLU(width, n_tau, tied, members) if depth <= n_trelu else nn.SiLU()
            for width, depth in zip(hidden, range(len(hidden), 0, -1), strict=True)
        )
        self.head = PackedLinear(members, widths[-1], n_outputs, gain=0.1)
        self.gain_and_level = PackedLinear(members, n_tau, 2 * n_outputs, gain=0)
        self.vary = vary
        self.varying = PackedLinear(members, widths[-1], n_tau * n_outputs, gain=0)
        levels = torch.linspace(0, 1, n_ramps + 1)
        if times is not None and len(times := times.unique()) > 1:
            levels = times.quantile(levels)
        self.register_buffer("knots", levels)
        self.timeless = not (self.time_input or n_trelu or self.flow)

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        """The members' mean, ``(n, n_outputs)``, for ``t`` of shape ``(n, 1)``."""
        return self.forward_members(x, t).mean(0)

    def forward_members(self, x: Tensor, t: Tensor) -> Tensor:
        """Each member's output, ``(members, n, n_outputs)``. Losses train on these.

        If time enters only at the output (``timeless``), ``t`` may stack several times
        for each row. The hidden layers run once, which makes the GI loss nearly free.
        """
        dtype = self.head.weight.dtype
        x, t = x.to(dtype), t.to(dtype).reshape(-1, 1)
        tau = self._tau(t)
        h = self._body(x, t, tau)
        output = self.head(h)
        if len(t) > len(x):
            output = output.repeat(1, len(t) // len(x), 1)
        if self.vary:
            v = self.varying(h).view(len(h), 1, len(x), -1, tau.shape[1])
            v = (v * tau.view(-1, len(x), 1, tau.shape[1])).sum(-1).flatten(1, 2)
            output = output + self.vary * v
        gain, level = self.gain_and_level(tau).chunk(2, dim=-1)
        return torch.addcmul(level, output, 1 + gain)

    def _tau(self, t: Tensor) -> Tensor:
        if not self.n_ramps:
            return self.time(t)
        ramps = ((t - self.knots[:-1]) / self.knots.diff()).clamp(0, 1) - 0.5
        return torch.cat([self.time(t), ramps], dim=1)

    def _body(self, x: Tensor, t: Tensor, tau: Tensor) -> Tensor:
        if self.flow is not None:
            x = self.flow(x, t)
        if self.embedding is not None:
            x = self.embedding(x)
        h = torch.cat([x, tau], dim=1) if self.time_input else x
        for layer, activation in zip(self.layers, self.activations, strict=True):
            h = layer(h)
            h = activation(h, tau) if isinstance(activation, TReLU) else activation(h)
        return h
