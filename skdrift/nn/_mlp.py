"""The default network for tables."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ._inputs import Flow, PiecewiseLinear
from ._layers import PackedLinear, Ramps, Time2Vec, TReLU, side_by_side
from ._protocol import Hints

MAX_FLOW_COLUMNS = 64
VARYING_RATE = 0.05  # Slow, so that a real change of shape is learnt but noise is not.


class TimeMLP(nn.Module):
    """An ensemble of small networks ``F(x, t)``, trained side by side.

    Time enters as features τ: beside ``x`` at the first layer, through :class:`TReLU`
    activations, and as a gain and a level on the output. The GI estimators change some
    defaults to suit the drift that they find; ``module__*`` parameters overrule them.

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
        How many hidden layers, from the deepest up, use TReLU. The rest, Hardswish.
    tied : bool, default=True
        Whether each TReLU's offset is its threshold, or is learned.
    n_time : int, default=8
        The width of τ.
    ramps : bool, default=False
        Make τ a trend and ramps that rise one after another, not a :class:`Time2Vec`.
        The last layer's weights then also vary with τ, and the first layer does not
        see it.
    flow : bool, default=False
        Learn a linear flow that moves the numeric inputs with time. Only the first 64
        move.
    embed : bool, default=True
        If ``sample`` is given, half of the members also see each column by its
        quantile bins. They fit finer detail; the others carry over better.
    n_numeric : int, optional
        How many leading columns of ``x`` are numeric. By default, all.
    sample, times : Tensor, optional
        The ``x`` and ``t`` of some training rows, to place the bins and the ramps.

    Examples
    --------
    >>> import torch
    >>> net = TimeMLP(n_features=3, n_outputs=2)
    >>> net(torch.randn(5, 3), torch.rand(5, 1)).shape
    torch.Size([5, 2])
    """

    __module__ = "skdrift.nn"

    hints = Hints(
        lr=0.015,
        steps=800,
        small=True,
        time_features=True,
        head="head",
        drifts={
            "irregular": {"n_trelu": 0, "n_time": 9, "ramps": True},
            "smooth": {
                "n_trelu": 0,
                "n_time": 1,
                "flow": True,
                "embed": False,
                "members": 2,
            },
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
        ramps: bool = False,
        flow: bool = False,
        embed: bool = True,
        n_numeric: int | None = None,
        sample: Tensor | None = None,
        times: Tensor | None = None,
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
        n_numeric = n_features if n_numeric is None else n_numeric
        n_moving = min(n_numeric, MAX_FLOW_COLUMNS)
        self.time = Ramps(n_time, times) if ramps else Time2Vec(n_time)
        self.sees_time = not (ramps and n_features)
        self.flow = Flow(n_moving) if flow and n_moving else None
        self.embedding = None
        if embed and sample is not None:
            self.embedding = PiecewiseLinear(sample)
        widths = [n_features + self.sees_time * n_time, *hidden]
        self.fine = None
        if self.embedding is not None and hidden and len(self.embedding.column):
            n_bins = len(self.embedding.column)
            self.fine = PackedLinear((members + 1) // 2, n_bins, hidden[0])
        self.layers = nn.ModuleList(PackedLinear(members, *w) for w in pairwise(widths))
        self.activations = nn.ModuleList(
            TReLU(width, n_time, tied, members) if depth <= n_trelu else nn.Hardswish()
            for width, depth in zip(hidden, range(len(hidden), 0, -1), strict=True)
        )
        self.varying, self.varying_rate = None, VARYING_RATE
        if ramps:
            self.varying = PackedLinear(members, widths[-1], n_outputs * n_time, gain=0)
        self.gain_and_level = PackedLinear(members, n_time, 2 * n_outputs, gain=0)
        self.head = PackedLinear(members, widths[-1], n_outputs, gain=0.1)
        self.timeless = not (self.sees_time or n_trelu or self.flow)

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        """The members' mean, ``(n, n_outputs)``, for ``t`` of shape ``(n, 1)``."""
        return self.forward_members(x, t).mean(0)

    def forward_members(self, x: Tensor, t: Tensor) -> Tensor:
        """Each member's output, ``(members, n, n_outputs)``. Losses train on these.

        If the hidden layers are ``timeless``, ``t`` may stack several times for each
        row. Those layers then run once, which makes the GI loss nearly free.
        """
        return self._members(x, t)[0]

    def linearize(self, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The output, and the two factors of its Jacobian in ``head``, in one pass.

        Returns
        -------
        output : Tensor of shape (n, n_outputs)
            As from ``forward``.
        h : Tensor of shape (members, n, width)
            The head's input.
        factor : Tensor of shape (members, n, n_outputs)
            ``∂output[n, k] / ∂head.bias[m, 0, k] = factor[m, n, k]``, and
            ``∂output[n, k] / ∂head.weight[m, i, k] = factor[m, n, k]·h[m, n, i]``.
        """
        members, h, gain = self._members(x, t)
        size = members.shape[0]
        return members.mean(0), h.expand(size, -1, -1), (1 + gain) / size

    def _members(self, x: Tensor, t: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """``F = level(τ) + (1 + gain(τ))·head(h) + τ·varying(h)``, h and the gain."""
        head, varying = self.head, self.varying
        dtype = head.weight.dtype
        x, t = x.to(dtype), t.to(dtype).reshape(-1, 1)
        tau, copies = self.time(t), t.shape[0] // max(x.shape[0], 1)
        h = self._hidden(x, t, tau)
        gain, level = self.gain_and_level(tau).chunk(2, dim=-1)
        if varying is None:
            fixed, terms = head(h), None
        elif self.training and h.ndim == 3:  # A Jacobian needs each layer to be called.
            fixed, terms = side_by_side(h, head, varying)
        else:
            fixed, terms = head(h), varying(h)
        fixed = _repeat(fixed, copies)
        output = torch.addcmul(level + fixed, fixed, gain)
        if terms is not None:
            terms = _repeat(terms, copies).view(*output.shape, tau.shape[1])
            change = (terms * tau.unsqueeze(1)).sum(-1)
            output = output.add(change, alpha=self.varying_rate)
        return output, h, gain

    def _hidden(self, x: Tensor, t: Tensor, tau: Tensor) -> Tensor:
        embedding, fine = self.embedding, self.fine
        if self.flow is not None:
            x = self.flow(x, t)
        h = x if embedding is None else embedding.bounded(x)
        if self.sees_time:
            h = torch.cat([h, tau], dim=1)
        for layer, activation in zip(self.layers, self.activations, strict=True):
            h = layer(h)
            if fine is not None and embedding is not None:  # In the first layer only.
                h, fine = _add_to_first(h, fine(embedding.bins(x))), None
            h = activation(h, tau) if isinstance(activation, TReLU) else activation(h)
        return h


def _add_to_first(members: Tensor, values: Tensor) -> Tensor:
    """``members[: len(values)] += values``, whose own backward pass is slow."""
    count = values.shape[0]
    if torch.is_grad_enabled():
        return members.index_add(0, torch.arange(count, device=values.device), values)
    members[:count].add_(values)
    return members


def _repeat(values: Tensor, copies: int) -> Tensor:
    return values.repeat(1, copies, 1) if copies > 1 else values
