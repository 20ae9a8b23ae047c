"""The one training loop: a skorch net that minimises any objective."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from sklearn.utils import Tags
from skorch import NeuralNet
from skorch.callbacks import EarlyStopping, EpochTimer, LRScheduler, PassthroughScoring
from skorch.callbacks.scoring import ScoringBase
from skorch.dataset import Dataset
from torch import Tensor, nn
from tqdm.auto import trange

from ..nn._protocol import evaluating, outputs
from .data import Batch, Batches, Rows
from .runtime import forecast, seeded
from .targets import Labels, Target, place

# (module, criterion, batch) -> loss, where criterion is (output, batch) -> loss.
Objective = Callable[[nn.Module, Callable[..., Tensor], Batch], Tensor]

WARM_UP = 20  # steps
PATIENCE = 0.25  # Of the planned epochs, without a better validation loss.
VALIDATION_BATCH = 1024
MEMORY = 50  # Of the weights' average, in steps. It starts shorter.


def plain_loss(module: nn.Module, criterion: Callable, batch: Batch) -> Tensor:
    return criterion(outputs(module, batch.x, batch.t), batch)


class Net(NeuralNet):
    """Trains a built module in place, in one or more calls of :meth:`run`.

    The rate warms up and then falls linearly to zero, unless a callback schedules it.
    The module ends with averaged weights: the best on the validation rows, if any.
    """

    def __init__(self, *args: Any, generator: torch.Generator, **kwargs: Any) -> None:
        super().__init__(*args, train_split=None, **kwargs)
        self.generator = generator

    def get_default_callbacks(self) -> list[tuple[str, Any]]:
        return [
            ("epoch_timer", EpochTimer()),
            ("train_loss", PassthroughScoring("train_loss", on_train=True)),
            ("valid_loss", PassthroughScoring("valid_loss")),
        ]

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
        train = batches(rows, self.batch_size, self.generator)
        self.objective_, self.average_ = objective, Average(self.module_)
        self.rate_, self.n_steps_, self.stopped_ = rate, epochs * len(train), False
        self.max_epochs = len(self.history) + epochs
        datasets = {"dataset_train": rows, "dataset_valid": valid}
        best_loss, best_epoch = math.inf, 0
        self.notify("on_train_begin", X=rows, y=None)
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
            loss = self.history[-1].get("valid_loss", -epoch)  # Or the latest is best.
            if loss < best_loss:
                best_loss, best_epoch = loss, epoch
                self.average_.keep()
            if self.stopped_ or epoch - best_epoch > max(PATIENCE * epochs, 1):
                break
        self.average_.apply_kept()
        self._check_finite(sum(weights.sum() for weights in self.average_.live))
        self.notify("on_train_end", X=rows, y=None)
        self.module_.eval()

    def get_all_learnable_params(self) -> Any:
        return self.module_.named_parameters()

    def train_step(self, batch: Any, **fit_params: Any) -> dict[str, Any]:
        groups = self.optimizer_.param_groups
        if not any(isinstance(cb, LRScheduler) for _, cb in self.callbacks_):
            done = self.average_.steps
            warm_up = min(1, (done + 1) / min(WARM_UP, self.n_steps_ / 4))
            rate = self.rate_ * warm_up * (1 - done / self.n_steps_)
            for group in groups:
                group["lr"] = rate * group.setdefault("initial_lr", group["lr"])
        step = super().train_step(batch)
        self.average_.update()
        return step

    def train_step_single(self, batch: Any, **fit_params: Any) -> dict[str, Any]:
        loss = self.objective_(self.module_, self.criterion_, self._unpack(batch))
        self._check_finite(loss)
        loss.backward()
        return {"loss": loss, "y_pred": None}

    @torch.no_grad()
    def validation_step(self, batch: Any, **fit_params: Any) -> dict[str, Any]:
        rows = self._unpack(batch)
        output = self.module_(rows.x, rows.t).reshape(len(rows.t), -1)
        return {"loss": self.criterion_(output, rows), "y_pred": output}

    def notify(self, method_name: str, **kwargs: Any) -> None:
        """skorch stops early by a KeyboardInterrupt. Any other one is a real Ctrl-C."""
        getattr(self, method_name)(self, **kwargs)
        unvalidated = method_name == "on_epoch_end" and kwargs["dataset_valid"] is None
        for _, callback in self.callbacks_:
            if unvalidated and self._lacks_score_for(callback):
                continue  # It watches validation rows, and this stage has none.
            try:
                getattr(callback, method_name)(self, **kwargs)
            except KeyboardInterrupt:
                if not isinstance(callback, EarlyStopping):
                    raise
                self.stopped_ = True

    def _validate(self, rows: Rows) -> None:
        self.module_.eval()
        batches = Batches(rows, VALIDATION_BATCH)
        self.run_single_epoch(batches, False, "valid", self.validation_step)

    def _lacks_score_for(self, callback: Any) -> bool:
        watched = getattr(callback, "monitor", None)
        return isinstance(watched, str) and watched not in self.history[-1]

    def _unpack(self, batch: Any) -> Batch:
        inputs, y = batch
        return Batch(*(part.to(self.device) for part in Batch(y=y, **inputs)))

    def _check_finite(self, value: Any) -> None:
        if not math.isfinite(value.item()):
            raise ValueError(
                f"Training diverged in epoch {len(self.history)}: the loss or the "
                f"weights are not finite. Lower lr (it is {self.lr:g}), or add "
                "skorch.callbacks.GradientNormClipping to callbacks."
            )


class ScoredNet(Net):
    """A net that scikit-learn's scorers take for a regressor or a classifier."""

    def __init__(self, *args: Any, target: Target, **kwargs: Any) -> None:
        super().__init__(*args, use_caching=False, **kwargs)
        self.target = target

    @property
    def classes_(self) -> np.ndarray | None:
        return getattr(self.target, "classes", None)

    def initialize_callbacks(self) -> "ScoredNet":
        super().initialize_callbacks()
        self.scorers_ = [c for _, c in self.callbacks_ if isinstance(c, ScoringBase)]
        for scorer in self.scorers_:
            scorer.target_extractor = self._decode
        return self

    def notify(self, method_name: str, **kwargs: Any) -> None:
        if method_name == "on_epoch_end" and self.scorers_:
            kwargs = {name: rows and Dataset(*rows[:]) for name, rows in kwargs.items()}
        super().notify(method_name, **kwargs)

    def predict(self, X: dict[str, Tensor]) -> np.ndarray:
        if isinstance(self.target, Labels):
            return self.target.classes[self.predict_proba(X).argmax(1)]
        return self._decode(self._outputs(X))

    def predict_proba(self, X: dict[str, Tensor]) -> np.ndarray:
        assert isinstance(self.target, Labels), "A regressor has no probabilities."
        return self.target.probabilities(self._outputs(X)).numpy()

    def _outputs(self, X: dict[str, Tensor]) -> Tensor:
        with evaluating(self.module_):
            return place(
                forecast(self.module_, X["x"], X["t"]), X["offset"], X["scale"]
            )

    def _decode(self, y: Tensor) -> np.ndarray:
        return self.target.decode(y.numpy())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_classifier = isinstance(self.target, Labels)
        tags.estimator_type = "classifier" if is_classifier else "regressor"
        return tags


class Average:
    """Follows the weights, and keeps the average that scored best."""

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
