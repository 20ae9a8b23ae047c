"""The network for images."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ._images import CHANNELS, HIDDEN, JITTER, Warp, image_layers, shape_of
from ._layers import Time2Vec, TReLU
from ._protocol import Hints


class TimeConvNet(nn.Module):
    """A small convolutional network ``F(x, t)``, for rows of flattened pixels.

    Time enters through :class:`TReLU` activations, one unit for each channel, as a
    level on the output, and through an optional flow that warps the image.

    Parameters
    ----------
    n_features : int
        The width of ``x``.
    n_outputs : int, default=1
    image_shape : tuple of int, optional
        ``(height, width)`` or ``(channels, height, width)``. By default, a square with
        one channel.
    channels : sequence of int, default=(16, 32, 32, 64)
        The width of each convolution. The first ones halve a large image.
    hidden : int, default=128
        The width of the dense layer that follows them.
    n_trelu : int, default=1
        How many layers, from the dense one up, use TReLU. The rest use ReLU.
    tied : bool, default=True
        Whether each TReLU's offset is its threshold, or is learned.
    n_time : int, default=8
        The width of the :class:`Time2Vec` features. With 1, they are linear in time.
    flow : bool, default=False
        Learn an affine warp ``exp(tA)``, which undoes a steady turn, zoom, shear or
        slide. The GI estimators turn it on if that forecasts better.
    jitter : float, default=0.06
        In training, distort each image by a random affine map of this relative size.
        Use 0 if the target depends on exact positions, sizes or angles.
    n_numeric : int, optional
        How many columns of ``x`` are numeric, to check that all are.

    Examples
    --------
    >>> import torch
    >>> net = TimeConvNet(3 * 12 * 16, 10, image_shape=(3, 12, 16))
    >>> net(torch.rand(5, 3 * 12 * 16), torch.rand(5, 1)).shape
    torch.Size([5, 10])
    """

    __module__ = "skdrift.nn"

    hints = Hints(
        images=True,
        lr=0.01,
        steps=1000,
        head="head",
        drifts={"irregular": {}, "smooth": {"flow": True, "n_time": 1}},
    )

    def __init__(
        self,
        n_features: int,
        n_outputs: int = 1,
        *,
        image_shape: Sequence[int] | None = None,
        channels: Sequence[int] = CHANNELS,
        hidden: int = HIDDEN,
        n_trelu: int = 1,
        tied: bool = True,
        n_time: int = 8,
        flow: bool = False,
        jitter: float = JITTER,
        n_numeric: int | None = None,
    ) -> None:
        super().__init__()
        shape = shape_of(image_shape, n_features, n_numeric)
        if not isinstance(channels, Sequence) or min([*channels, hidden, n_time]) < 1:
            raise ValueError(
                "channels must list positive widths, such as (16, 32), and hidden and "
                f"n_time must be positive; got {channels!r}, {hidden} and {n_time}."
            )
        widths = [*channels, hidden]
        if not 0 <= n_trelu <= len(widths):
            raise ValueError(
                f"n_trelu must be from 0 to {len(widths)}, the number of hidden "
                f"layers, not {n_trelu}."
            )
        if not 0 <= jitter <= 1:
            raise ValueError(f"jitter must be from 0 to 1, not {jitter}.")
        self.time = Time2Vec(n_time)
        self.warp = Warp(shape, flow, jitter)
        # One group is LayerNorm, less torch's wrong gradient of ∂F/∂t through it.
        norms = [*map(nn.BatchNorm2d, channels), nn.GroupNorm(1, hidden)]
        layers = image_layers(shape, channels, hidden)
        self.layers = nn.ModuleList(map(nn.Sequential, layers, norms))
        self.activations = nn.ModuleList(
            TReLU(width, n_time, tied) if depth <= n_trelu else nn.ReLU(True)
            for width, depth in zip(widths, range(len(widths), 0, -1), strict=True)
        )
        self.head = nn.Linear(hidden, n_outputs)
        self.level = nn.Parameter(torch.zeros(n_time, n_outputs))

    def forward(self, x: Tensor, t: Tensor) -> Tensor:
        """``(n, n_outputs)``, for rows of pixels ``x`` and times ``t``, ``(n, 1)``."""
        x, t = x.to(self.level), t.to(self.level).reshape(-1, 1)
        h, tau = self.warp(x, t), self.time(t)
        for layer, activation in zip(self.layers, self.activations, strict=True):
            h = layer(h)
            h = activation(h, tau) if isinstance(activation, TReLU) else activation(h)
        return torch.addmm(self.head(h), tau, self.level)
