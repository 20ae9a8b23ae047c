"""The hidden layers of the baseline networks, for a table or for images."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from torch import Tensor, nn

from ._images import CHANNELS, HIDDEN, JITTER, Shape, Warp, image_layers
from ._inputs import PiecewiseLinear

TABLE_WIDTHS = (64, 64)


class Trunk(nn.Module):
    """Layers, each followed by a module ``adapter(width)`` and a ReLU.

    The adapters bring time in: each is called as ``adapter(h, context)``.
    """

    def __init__(
        self, sample: Tensor, shape: Shape | None, adapter: Callable[[int], nn.Module]
    ) -> None:
        super().__init__()
        self.front: Warp | PiecewiseLinear
        if shape is None:
            self.front, widths = PiecewiseLinear(sample), TABLE_WIDTHS
            pairs = pairwise([self.front(sample[:1]).shape[1], *widths])
            self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairs)
        else:
            self.front, widths = Warp(shape, False, JITTER), (*CHANNELS, HIDDEN)
            self.layers = nn.ModuleList(image_layers(shape, CHANNELS, HIDDEN))
        self.adapters = nn.ModuleList(map(adapter, widths))
        self.width = widths[-1]

    def forward(self, x: Tensor, context: Any) -> Tensor:
        h = self.front(x, None) if isinstance(self.front, Warp) else self.front(x)
        for layer, adapter in zip(self.layers, self.adapters, strict=True):
            h = adapter(layer(h), context).relu()
        return h


def per_channel(values: Tensor, h: Tensor) -> Tensor:
    """``(n, width)`` values, shaped to broadcast over the pixels of ``h``, if any."""
    return values.view(*values.shape, *[1] * (h.ndim - 2))
