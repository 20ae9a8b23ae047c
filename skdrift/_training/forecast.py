"""Predict by direct calls: skorch's loader is 50 times slower."""

import torch
from torch import Tensor, nn

BLOCK_CELLS = 2**18  # Predictions are made in blocks of about this many inputs.


@torch.no_grad()
def forecast(module: nn.Module, x: Tensor, t: Tensor) -> Tensor:
    """The outputs of a module in eval mode, as ``(n, outputs)`` on the CPU."""
    weights = next(module.parameters())
    rows = min(max(BLOCK_CELLS // max(x.shape[1], 1), 16), 512)
    blocks = zip(x.split(rows), t.split(rows), strict=True)
    output = torch.cat([module(x.to(weights), t.to(weights)) for x, t in blocks])
    return output.reshape(len(t), -1).cpu()
