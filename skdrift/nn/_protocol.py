"""What a network ``F(x, t)`` may tell the estimators, and how they then call it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Hints:
    """How to train a network. Keep one in its class attribute ``hints``.

    A subclass inherits them, and a module without any gets these defaults.

    Parameters
    ----------
    lr : float, default=0.003
        The peak learning rate.
    steps : int, default=800
        Steps of pre-training, for 25,000 rows.
    images : bool, default=False
        The columns are pixels, so all share one scale.
    small : bool, default=False
        The network is small and dense. It runs on one thread, and predicts in float64.
    time_features : bool, default=False
        Seasons, the calendar and the history join ``x`` without being asked for.
    head : str, optional
        The name of the layer that ``adapt`` moves. By default, the last one to run.
    drifts : dict, optional
        The constructor's arguments for ``"irregular"`` and for ``"smooth"`` drift.
    """

    __module__ = "skdrift.nn"

    lr: float = 0.003
    steps: int = 800
    images: bool = False
    small: bool = False
    time_features: bool = False
    head: str | None = None
    drifts: dict[str, dict[str, Any]] = field(default_factory=dict)


def hints_of(module: Any) -> Hints:
    hints = getattr(module, "hints", None)
    return hints if isinstance(hints, Hints) else Hints()


def offers(module: Any, method: str) -> bool:
    """Whether it has a shortcut, and no subclass has since changed the forward pass."""
    bodies = map(vars, type(module).__mro__)
    names = ("forward", "forward_members", method)
    return method in next(body for body in bodies if any(n in body for n in names))


def outputs(module: Any, x: Tensor, t: Tensor) -> Tensor:
    """What a loss is taken on: each member's output, if the module is an ensemble."""
    value = (module.forward_members if offers(module, "forward_members") else module)(
        x, t
    )
    return value[:, None] if value.ndim == 1 else value


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    """Eval mode for a while, in a way that a later backward pass can go through."""
    with ExitStack() as stack:
        for part in module.modules():
            if isinstance(part, nn.RNNBase):  # cuDNN has no backward in eval mode.
                stack.enter_context(torch.backends.cudnn.flags(enabled=False))
            if not part.training:
                continue
            vars(part)["training"] = False  # Module.__setattr__ is slow for every step.
            stack.callback(vars(part).update, training=True)
            # A training pass would overwrite buffers that the graph has saved.
            for name, buffer in part._buffers.items():
                if buffer is not None and not nn.parameter.is_lazy(buffer):
                    part._buffers[name] = buffer.clone()
                    stack.callback(part._buffers.update, {name: buffer})
        yield


def at_times(
    module: nn.Module, x: Tensor, t: Tensor, *others: Tensor
) -> tuple[Tensor, ...]:
    """The outputs at t, and in eval mode at other times, in few passes."""
    if offers(module, "forward_members") and getattr(module, "timeless", False):
        return outputs(module, x, torch.cat([t, *others])).chunk(1 + len(others), -2)
    with evaluating(module):
        stacked = outputs(module, torch.cat([x] * len(others)), torch.cat(others))
    return outputs(module, x, t), *stacked.chunk(len(others), -2)
