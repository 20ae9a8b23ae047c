"""The hidden layers of the baseline networks, for a table or for images."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ._images import CHANNELS, HIDDEN, JITTER, Shape, Warp, image_layers
from ._inputs import FEW_VALUES, PiecewiseLinear

TABLE_WIDTHS = (64, 64)


class BinnedCodes(nn.Module):
    """Appends bins of the columns that take few values, such as the hour.

    Continuous columns stay plain: bins would go flat where their values drift to.
    """

    columns: Tensor

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        n_values = 1 + (sample.sort(0).values.diff(dim=0) > 0).sum(0)
        few = (n_values > 2) & (n_values <= FEW_VALUES)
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
