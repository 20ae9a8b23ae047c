"""Ways to call a module ``F(x, t)``, which may be an ensemble."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn


def outputs(module: Any, x: Tensor, t: Tensor) -> Tensor:
    """What a loss is taken on: each member's output, if the module is an ensemble."""
    value = (module.forward_members if _is_ensemble(module) else module)(x, t)
    return value[:, None] if value.ndim == 1 else value


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Eval mode for a while. Each part then goes back to the mode that it was in."""
    training = [part for part in module.modules() if part.training]
    for part in training:
        vars(part)["training"] = False  # Module.__setattr__ is slow for every step.
    try:
        yield
    finally:
        for part in training:
            vars(part)["training"] = True


def at_times(
    module: nn.Module, x: Tensor, t: Tensor, *others: Tensor
) -> tuple[Tensor, ...]:
    """The outputs at t, and in eval mode at other times, in few passes."""
    if _is_ensemble(module) and getattr(module, "timeless", False):
        return outputs(module, x, torch.cat([t, *others])).chunk(1 + len(others), -2)
    with evaluating(module):
        stacked = outputs(module, torch.cat([x] * len(others)), torch.cat(others))
    return outputs(module, x, t), *stacked.chunk(len(others), -2)


def _is_ensemble(module: nn.Module) -> bool:
    """Whether it has members, and no subclass has since overridden ``forward``."""
    methods = {"forward", "forward_members"}
    bodies = map(vars, type(module).__mro__)
    return "forward_members" in next(body for body in bodies if methods & body.keys())
