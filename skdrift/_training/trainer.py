"""One fit's training settings and randomness, applied to any module."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from .._checks import check_number, is_auto, unknown_name
from ..nn._protocol import hints_of
from .callbacks import copy_callbacks
from .data import Rows
from .modules import build, check_module, check_routed
from .net import Criterion, Net
from .runtime import seeded
from .scoring import ScoredNet
from .targets import Target

ADAMW = {"optimizer__betas": (0.9, 0.95), "optimizer__weight_decay": 0.1}
MAX_SAMPLE = 8192  # Rows that a module places its bins and ramps by.


@dataclass(frozen=True)
class TrainingSettings:
    """The parameters that every network estimator has, checked."""

    max_epochs: Any
    lr: Any
    batch_size: Any
    optimizer: Any
    callbacks: list | None
    device: str | torch.device
    verbose: int
    routed: dict[str, Any]  # module__*, optimizer__* and callbacks__*

    def __post_init__(self) -> None:
        check_number(self.max_epochs, "max_epochs", 1, auto=True)
        check_number(self.batch_size, "batch_size", 1, auto=True)
        check_number(self.lr, "lr", 1e-12, auto=True)
        if not (self.optimizer is None or callable(self.optimizer)):
            raise ValueError(
                "optimizer must be a class, such as torch.optim.SGD, not "
                f"{self.optimizer!r}."
            )
        if not (self.callbacks is None or _are_callbacks(self.callbacks)):
            raise ValueError(
                "callbacks must be a list of skorch callbacks, such as "
                f"[EarlyStopping()], not {self.callbacks!r}."
            )
        try:
            torch.empty(0, device=self.device)
        except (AssertionError, RuntimeError, TypeError) as error:
            raise ValueError(
                f"device={self.device!r} is not available ({error}). Use device='cpu'."
            ) from None

    def routed_to(self, route: str) -> dict[str, Any]:
        return {k: v for k, v in self.routed.items() if k.startswith(route)}


@dataclass(frozen=True)
class Trainer:
    """Builds modules for a table, and the skorch nets that train them."""

    settings: TrainingSettings
    target: Target
    n_rows: int
    generator: torch.Generator

    @property
    def batch_size(self) -> int:
        """If automatic: 32 for 300 rows, 256 for 20,000, and 1024 for a million."""
        if not is_auto(self.settings.batch_size):
            return int(self.settings.batch_size)
        n = self.n_rows
        return min(2 ** round(math.log2(min(2 * n**0.5, 7.5 * n**0.35))), 1024)

    def steps(self, module: Any) -> float:
        """The automatic length of training. It grows as the square root of the rows."""
        n = self.n_rows
        return hints_of(module).steps * max((n / 25_000) ** 0.5, min(0.25 + n / 800, 1))

    def build(self, factory: Any, rows: Rows, **offered: Any) -> nn.Module:
        """A new module, given the widths and whatever else it asks of ``offered``."""
        sample = rows.subsample(MAX_SAMPLE).take()
        offered |= {"sample": sample.x, "times": sample.t}
        offered |= {"n_features": sample.x.shape[1], "n_outputs": self.target.n_outputs}
        with seeded(self.generator, "cpu"):
            module = build(factory, self.settings.routed_to("module__"), offered)
            module.to("cpu", torch.float32)
            check_module(module, rows.take(slice(5)), self.target)
        return module

    def net(self, module: nn.Module, *, callbacks: bool = True) -> Net:
        """A net that trains ``module`` in place."""
        settings = self.settings
        options = copy.deepcopy(settings.routed_to("optimizer__"))
        optimizer = settings.optimizer or torch.optim.AdamW
        check_routed(options, optimizer)
        if settings.optimizer is None:
            fused = {"optimizer__fused": "optimizer__foreach" not in options}
            options = ADAMW | fused | options
        if callbacks:
            given = {"callbacks": settings.callbacks} | settings.routed_to(
                "callbacks__"
            )
            options |= copy_callbacks(given)
        net = ScoredNet(
            module,
            target=self.target,
            criterion=Criterion(self.target.loss),
            optimizer=optimizer,
            lr=hints_of(module).lr if is_auto(settings.lr) else settings.lr,
            batch_size=self.batch_size,
            device=settings.device,
            verbose=settings.verbose,
            generator=self.generator,
            **options,
        ).initialize()
        names = [f"callbacks__{name}" for name, _ in net.callbacks_]
        for name in [name for name in options if name.startswith("callbacks__")]:
            owner = "__".join(name.split("__")[:2])
            if owner not in names and options[name] is not None:
                raise unknown_name(owner, "the estimator", names)
        return net

    @staticmethod
    def finish(net: Net) -> tuple[nn.Module, list[dict]]:
        """The trained module, on the CPU, and the record of its epochs."""
        net.end()
        module = net.module_.cpu()
        module.zero_grad()
        if hints_of(module).small:
            module.double()  # In float32, a row's last digits depend on the batch.
        epochs = [{k: v for k, v in e.items() if k != "batches"} for e in net.history]
        return module, epochs


def _are_callbacks(items: Any) -> bool:
    """Each may be a class or an instance, alone or as ``(name, callback)``."""
    return isinstance(items, list) and all(
        hasattr(item[-1] if isinstance(item, tuple | list) else item, "on_epoch_end")
        for item in items
    )
