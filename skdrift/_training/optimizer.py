"""AdamW (Loshchilov and Hutter, 2019), as one call of torch's fused kernel."""

from typing import Any

import torch
from torch import Tensor


class FusedAdamW:
    """The steps of ``torch.optim.AdamW(fused=True)``, for a loop that nothing watches.

    That class spends a tenth of a small network's step on hooks and bookkeeping, and a
    second on importing torch's compiler. Callbacks need it, and so they get it.
    """

    OPTIONS = frozenset({"lr", "betas", "weight_decay", "fused"})

    def __init__(
        self,
        weights: list[Tensor],
        lr: float,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.01,
    ) -> None:
        self.param_groups: list[dict[str, Any]] = [{"lr": lr}]
        self.weights, self.betas, self.weight_decay = weights, betas, weight_decay
        self.moments = [(torch.zeros_like(w), torch.zeros_like(w)) for w in weights]
        self.steps = torch.zeros((), dtype=torch.float32, device=weights[0].device)

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None

    def step(self) -> None:
        moving = [
            (weight, weight.grad, *moments, self.steps)
            for weight, moments in zip(self.weights, self.moments, strict=True)
            if weight.grad is not None
        ]
        weights, gradients, means, squares, steps = zip(*moving, strict=True)
        self.steps.add_(1)
        with torch.no_grad():
            torch._fused_adamw_(
                *(weights, gradients, means, squares, (), steps),
                lr=self.param_groups[0]["lr"],
                beta1=self.betas[0],
                beta2=self.betas[1],
                weight_decay=self.weight_decay,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
