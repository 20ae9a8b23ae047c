"""What the networks for images share: their shape, a warp, and convolutions."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ._inputs import FLOW_RATE

Shape = tuple[int, int, int]  # (channels, height, width)

CHANNELS = (16, 32, 32, 64)
HIDDEN = 128
JITTER = 0.06
MAX_SIDE = 8  # A feature map with a longer side is halved,
MAX_LAST_SIDE = 4  # and the last is pooled to this side.


def shape_of(image_shape: Any, n_features: int, n_numeric: int | None) -> Shape:
    """Check ``image_shape`` against the columns. None means a one-channel square."""
    if n_numeric not in (None, n_features):
        raise ValueError(
            "X must hold only pixels and the time column, but it has text, categories "
            "or gaps. Drop the other columns, and fill in any missing pixels."
        )
    shape = [math.isqrt(n_features)] * 2 if image_shape is None else image_shape
    if not (
        isinstance(shape, Sequence)
        and len(shape) in (2, 3)
        and all(isinstance(size, Integral) and int(size) > 0 for size in shape)
    ):
        raise ValueError(
            "image_shape must be (height, width) or (channels, height, width), in "
            f"positive whole numbers, not {image_shape!r}."
        )
    channels, height, width = map(int, [1, *shape][-3:])
    if channels * height * width != n_features:
        wanted = "a square image" if image_shape is None else f"the shape {shape}"
        raise ValueError(
            f"X has {n_features} column(s) beside its time, which do not make {wanted}."
            " Drop any that are not pixels, or set image_shape (module__image_shape "
            "in a GI estimator) to (height, width) or (channels, height, width)."
        )
    if width <= 4 < channels:
        raise ValueError(
            f"image_shape={shape} seems to have its channels last. Flatten "
            f"images.transpose(0, 3, 1, 2), and pass {(width, channels, height)}."
        )
    return channels, height, width


class Warp(nn.Module):
    """Unflattens images, and reads pixel p from ``exp(sA)·[p; 1]``, for s = 2t - 1.

    A starts at zero, which is the identity, and is learned only with ``flow``. A scene
    that turns, zooms, shears or slides stands still in the warped image. In training,
    each image's map also gets normal noise of deviation ``jitter``.
    """

    pixels: Tensor

    def __init__(self, shape: Shape, flow: bool, jitter: float) -> None:
        super().__init__()
        self.shape, self.jitter, self.rate = shape, jitter, FLOW_RATE
        self.velocity = nn.Parameter(torch.zeros(2, 3)) if flow else None
        rows, columns = (torch.arange(side) - (side - 1) / 2 for side in shape[1:])
        # The last coordinate is a half side, so that all of A is in relative units.
        reach = torch.tensor([min(shape[1:]) / 2])
        self.register_buffer("pixels", torch.cartesian_prod(rows, columns, reach).T)

    def forward(self, x: Tensor, t: Tensor | None = None) -> Tensor:
        images = x.reshape(len(x), *self.shape)
        jittered = self.training and self.jitter > 0
        if self.velocity is not None and t is not None:
            generator = functional.pad(self.rate * self.velocity, (0, 0, 0, 1))
            maps = torch.linalg.matrix_exp((2 * t - 1)[:, None] * generator)[:, :2]
        elif jittered:
            maps = torch.eye(2, 3, dtype=x.dtype, device=x.device)
        else:
            return images
        if jittered:
            maps = maps + self.jitter * x.new_empty(len(x), 2, 3).normal_()
        return sample(images, *(maps @ self.pixels).unbind(1)).view_as(images)


def sample(images: Tensor, row: Tensor, column: Tensor) -> Tensor:
    """Bilinear values at ``(n, points)`` offsets from the centre, and 0 outside.

    ``grid_sample`` would do, but it lacks the second derivatives that GI needs.
    """
    _, channels, height, width = images.shape
    padded = functional.pad(images, (1, 2, 1, 2)).flatten(2)
    row = (row + (height + 1) / 2).clamp(0, height + 1)[:, None]
    column = (column + (width + 1) / 2).clamp(0, width + 1)[:, None]
    top, left = row.detach().floor(), column.detach().floor()
    corner = (top * (width + 3) + left).long().expand(-1, channels, -1)
    neighbours = 0, 1, width + 3, width + 4
    a, b, c, d = (padded[..., k:].gather(2, corner) for k in neighbours)
    right = column - left
    return torch.lerp(a.lerp(b, right), c.lerp(d, right), row - top)


def image_layers(shape: Shape, channels: Sequence[int], hidden: int) -> list[nn.Module]:
    """A convolution for each of ``channels``, then a dense layer. None has a bias."""
    layers: list[nn.Module] = []
    n_in, *sides = shape
    for depth, n_out in enumerate(channels, 1):
        limit = MAX_LAST_SIDE if depth == len(channels) else MAX_SIDE
        stride: Any = [1 + (side > limit) for side in sides]
        size = 5 if depth == 1 and max(stride) > 1 else 3
        layer: Any = nn.Conv2d(n_in, n_out, size, stride, size // 2, bias=False)
        layers.append(layer.to(memory_format=torch.channels_last))  # Faster on a CPU.
        n_in, sides = n_out, [-(-a // b) for a, b in zip(sides, stride, strict=True)]
    pooled: Any = [min(side, MAX_LAST_SIDE) for side in sides]
    pool = nn.Identity() if pooled == sides else nn.AdaptiveAvgPool2d(pooled)
    dense = nn.Linear(n_in * math.prod(pooled), hidden, bias=False)
    return [*layers, nn.Sequential(pool, nn.Flatten(), dense)]
