"""The one training loop: a skorch net that minimises any objective."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from skorch.callbacks import EpochTimer, PassthroughScoring
from torch import Tensor, nn
from tqdm.auto import trange

from ..nn._protocol import outputs
from .average import Average
from .callbacks import StagedNet
from .data import Batch, Batches, Rows
from .modules import detach_attributes
from .optimizer import FusedAdamW
from .runtime import seeded

# (module, criterion, batch) -> loss, where criterion is (output, batch) -> loss.
Objective = Callable[[nn.Module, Callable[..., Tensor], Batch], Tensor]

WARM_UP = 20  # steps
PATIENCE = 0.25  # Of the planned epochs, without a better validation loss.
VALIDATION_BATCH = 1024


def plain_loss(module: nn.Module, criterion: Callable, batch: Batch) -> Tensor:
    return criterion(outputs(module, batch.x, batch.t), batch)


class Criterion(nn.Module):
    """A loss as a module, which is what a checkpoint can save and load."""

    def __init__(self, loss: Callable[[Tensor, Batch], Tensor]) -> None:
        super().__init__()
        self.loss = loss

    def forward(self, output: Tensor, batch: Batch) -> Tensor:
        return self.loss(output, batch)


class Net(StagedNet):
    """Trains a built module in place, in one or more calls of :meth:`run`.

    The rate warms up and then falls linearly to zero, unless a callback schedules it.
    The module ends with averaged weights: the best on the validation rows, if any.
    """

    prefixes_: list[str]

    def __init__(self, *args: Any, generator: torch.Generator, **kwargs: Any) -> None:
        super().__init__(*args, train_split=None, **kwargs)
        self.generator = generator
        self.tables_: tuple[Batch, Batch] | None = None  # As given, and on the device.

    def get_default_callbacks(self) -> list[tuple[str, Any]]:
        return [
            ("epoch_timer", EpochTimer()),
            ("train_loss", PassthroughScoring("train_loss", on_train=True)),
            ("valid_loss", PassthroughScoring("valid_loss")),
        ]

    def get_all_learnable_params(self) -> Any:
        return self.module_.named_parameters()

    def initialize_optimizer(self, *args: Any, **kwargs: Any) -> "Net":
        options = {"lr": self.lr} | self.get_params_for("optimizer")
        is_usual = self.optimizer is torch.optim.AdamW and options.get("fused")
        if self.is_watched or not is_usual or options.keys() - FusedAdamW.OPTIONS:
            return super().initialize_optimizer(*args, **kwargs)
        del options["fused"]
        self.prefixes_ = [
            *self.prefixes_,
            "optimizer",
        ]  # Or skorch refuses its options.
        self.optimizer_ = FusedAdamW(list(self.module_.parameters()), **options)
        return self

    def epochs(self, rows: Rows, steps: float) -> int:
        """How many passes over the rows take about so many steps."""
        return max(1, round(steps / len(Batches(rows, self.batch_size))))

    @torch.enable_grad()
    def run(
        self,
        stage: str,
        rows: Rows,
        epochs: int,
        *,
        valid: Rows | None = None,
        objective: Objective = plain_loss,
        rate: float = 1.0,
        batches: type[Batches] = Batches,
    ) -> None:
        """Train for up to ``epochs``, at ``rate`` times the optimizer's own rate."""
        train = batches(self._on_device(rows), self.batch_size, self.generator)
        self.max_epochs = len(self.history) + epochs
        self.begin_stage(rows)
        self.objective_, self.average_ = objective, Average(self.module_)
        self.rate_, self.n_steps_ = rate, epochs * len(train)
        datasets = {"dataset_train": rows, "dataset_valid": valid}
        best_loss, best_epoch = math.inf, 0
        for epoch in trange(epochs, desc=stage) if self.verbose else range(epochs):
            self.notify("on_epoch_begin", **datasets)
            self.history.record("stage", stage)
            self.module_.train()
            with seeded(self.generator, self.device):
                self.run_single_epoch(train, True, "train", self.train_step)
            with self.average_.applied():
                if valid is not None:
                    self._validate(valid)
                self.notify("on_epoch_end", **datasets)
            self._check_finite(self.history[-1].get("train_loss", 0))
            loss = self.history[-1].get("valid_loss", -epoch)  # Or the latest is best.
            if loss < best_loss:
                best_loss, best_epoch = loss, epoch
                self.average_.keep()
            if self.stopped_ or epoch - best_epoch > max(PATIENCE * epochs, 1):
                break
        self.average_.apply_kept()
        self._check_finite(sum(weights.sum() for weights in self.average_.live))
        self.end_stage()
        detach_attributes(self.module_.eval())

    def run_single_epoch(
        self, iterator: Any, training: bool, prefix: str, step_fn: Any, **_: Any
    ) -> None:
        """Without callbacks, record one mean loss: reading each would stall a GPU."""
        if self.is_watched:
            super().run_single_epoch(iterator, training, prefix, step_fn)
            return
        steps = [(step_fn(batch)["loss"].detach(), len(batch[1])) for batch in iterator]
        losses, sizes = zip(*steps, strict=True)
        total = torch.stack(losses).cpu().double() @ torch.tensor(sizes).double()
        self.history.new_batch()
        self.history.record_batch(f"{prefix}_loss", total.item() / sum(sizes))
        self.history.record_batch(f"{prefix}_batch_size", sum(sizes))
        self.history.record(f"{prefix}_batch_count", len(sizes))

    def train_step(self, batch: Any, **fit_params: Any) -> dict[str, Any]:
        if not self.scheduled_:
            done = self.average_.steps
            warm_up = min(1, (done + 1) / min(WARM_UP, self.n_steps_ / 4))
            rate = self.rate_ * warm_up * (1 - done / self.n_steps_)
            for group in self.optimizer_.param_groups:
                first = group.setdefault("initial_lr", group["lr"])
                group["lr"] = rate * group.get("max_lr", first)
        if isinstance(self.optimizer_, FusedAdamW):
            self.optimizer_.zero_grad()
            step = self.train_step_single(batch)
            self.optimizer_.step()
        else:
            step = super().train_step(batch)
        self.average_.update()
        return step

    def train_step_single(self, batch: Any, **fit_params: Any) -> dict[str, Any]:
        inputs, y = batch
        loss = self.objective_(self.module_, self.criterion_, Batch(y=y, **inputs))
        if loss.is_cpu:  # Elsewhere this would wait for the device at every step.
            self._check_finite(loss.item())
        loss.backward()
        return {"loss": loss, "y_pred": None}

    @torch.no_grad()
    def validation_step(self, batch: Any, **fit_params: Any) -> dict[str, Any]:
        inputs, y = batch
        rows = Batch(y=y, **inputs)
        output = self.module_(rows.x, rows.t).reshape(len(y), -1)
        return {"loss": self.criterion_(output, rows), "y_pred": output}

    def _validate(self, rows: Rows) -> None:
        self.module_.eval()
        batches = Batches(self._on_device(rows), VALIDATION_BATCH)
        self.run_single_epoch(batches, False, "valid", self.validation_step)

    def _on_device(self, rows: Rows) -> Rows:
        """The same rows, of a table that is moved once for all the stages."""
        if self.tables_ is None or self.tables_[0] is not rows.table:
            self.tables_ = rows.table, Batch(*(a.to(self.device) for a in rows.table))
        return replace(rows, table=self.tables_[1])

    def _check_finite(self, value: Any) -> None:
        if not math.isfinite(value):
            raise ValueError(
                f"Training diverged in epoch {len(self.history)}: the loss or the "
                f"weights are not finite. Lower lr (it is {self.lr:g}), or add "
                "skorch.callbacks.GradientNormClipping to callbacks."
            )
