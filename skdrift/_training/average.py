"""An exponential moving average of the weights (Polyak and Juditsky, 1992)."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

MEMORY = 50  # In steps. It starts shorter.


class Average:
    """Follows the weights, and keeps the average that scored best.

    torch's ``AveragedModel`` would copy the module, and walk it again at every step.
    """

    def __init__(self, module: nn.Module) -> None:
        statistics = [
            buffer
            for name, buffer in module.named_buffers()
            if name.rpartition(".")[2].startswith("running_")
        ]
        self.live = [tensor.detach() for tensor in (*module.parameters(), *statistics)]
        self.mean = self.best = _copy(self.live)
        self.steps = 0

    def update(self) -> None:
        rate = 1 / min(1 + self.steps / 4, MEMORY)
        torch._foreach_lerp_(self.mean, self.live, rate)
        self.steps += 1

    @contextmanager
    def applied(self) -> Iterator[None]:
        live = _copy(self.live)
        torch._foreach_copy_(self.live, self.mean)
        yield
        torch._foreach_copy_(self.live, live)

    def keep(self) -> None:
        self.best = _copy(self.mean)

    def apply_kept(self) -> None:
        torch._foreach_copy_(self.live, self.best)


def _copy(tensors: list[Tensor]) -> list[Tensor]:
    return [tensor.clone() for tensor in tensors]
