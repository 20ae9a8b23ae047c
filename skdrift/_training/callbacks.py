"""Shows skorch's callbacks the stages of a fit as one run of training."""

import copy
import inspect
import math
from collections.abc import MutableMapping, MutableSequence, MutableSet
from typing import Any

import numpy as np
from skorch import NeuralNet
from skorch.callbacks import (
    Callback,
    Checkpoint,
    EarlyStopping,
    LRScheduler,
    PassthroughScoring,
)
from skorch.history import History
from torch import Tensor

from .data import Rows

# What a callback may make for itself, and then change in place.
STATE = MutableSequence, MutableMapping, MutableSet, np.ndarray, Tensor


class StagedNet(NeuralNet):
    """Training begins and ends once, so a schedule runs on and a logger stays open.

    But the stages' losses cannot be compared, so whatever picks a best epoch, or stops
    early, does so within each stage.
    """

    history: History

    @property
    def is_watched(self) -> bool:
        """Whether the user has given or changed any callback."""
        return bool(self.callbacks or self.get_params_for("callbacks"))

    def begin_stage(self, rows: Rows) -> None:
        is_first = not hasattr(self, "rows_")
        self.rows_, self.stopped_ = rows, False
        self.savers_: list[Any] = []  # The callbacks that have saved in this stage.
        for _, callback in self.callbacks_:
            if isinstance(callback, PassthroughScoring):
                callback.initialize()
            if is_first or isinstance(callback, EarlyStopping):
                callback.on_train_begin(self, X=rows, y=None)
        self.scheduled_ = any(
            isinstance(callback, LRScheduler) and not _has_run_out(callback)
            for _, callback in self.callbacks_
        )

    def end_stage(self) -> None:
        """Take any best weights back, but not the history and rates of that epoch."""
        history = self.history
        rates = [group["lr"] for group in self.optimizer_.param_groups]
        for _, callback in self.callbacks_:
            # A file that this stage did not write is an earlier stage's, or fit's.
            has_saved = isinstance(callback, Checkpoint) and callback in self.savers_
            if has_saved or isinstance(callback, EarlyStopping):
                callback.on_train_end(self, X=self.rows_, y=None)
                self.history = history
        for group, rate in zip(self.optimizer_.param_groups, rates, strict=True):
            group["lr"] = rate

    def end(self) -> None:
        """After the last stage."""
        for _, callback in self.callbacks_ if self.history else []:
            if not isinstance(callback, Checkpoint | EarlyStopping):
                callback.on_train_end(self, X=self.rows_, y=None)

    def notify(self, method_name: str, **kwargs: Any) -> None:
        """skorch stops early by a KeyboardInterrupt. Any other one is a real Ctrl-C."""
        getattr(self, method_name)(self, **kwargs)
        unvalidated = method_name == "on_epoch_end" and kwargs["dataset_valid"] is None
        if unvalidated and self.is_watched:
            self.history.record("valid_loss_best", False)  # Some loggers expect it.
        for _, callback in self.callbacks_:
            if isinstance(callback, LRScheduler) and _has_run_out(callback):
                continue
            if unvalidated and self._lacks_score_for(callback):
                if isinstance(callback, Checkpoint) and callback.event_name:
                    self.history.record(callback.event_name, False)
                continue  # It watches validation rows, and this stage has none.
            self.saved_ = False
            try:
                getattr(callback, method_name)(self, **kwargs)
            except KeyboardInterrupt:
                if not isinstance(callback, EarlyStopping):
                    raise
                self.stopped_ = True
            if self.saved_:
                self.savers_.append(callback)

    def save_params(self, *args: Any, **kwargs: Any) -> None:
        super().save_params(*args, **kwargs)
        self.saved_ = True

    def _lacks_score_for(self, callback: Any) -> bool:
        watched = getattr(callback, "monitor", None)
        return isinstance(watched, str) and watched not in self.history[-1]


def _has_run_out(callback: LRScheduler) -> bool:
    """Whether a schedule of fixed length, such as OneCycleLR, has no rate left."""
    schedule = callback.lr_scheduler_
    return getattr(schedule, "last_epoch", 0) >= getattr(
        schedule, "total_steps", math.inf
    )


def copy_callbacks(given: dict[str, Any]) -> dict[str, Any]:
    """Copy ``callbacks`` and ``callbacks__*``, but not the objects given to them.

    So a logger writes to the user's own writer, and yet no fit leaves its state behind.
    """
    copies: dict[int, Any] = {}

    def copied(value: Any) -> Any:
        if isinstance(value, type) or not hasattr(value, "on_epoch_end"):
            return value
        if id(value) not in copies:
            twin = copies[id(value)] = copy.copy(value)
            arguments = inspect.signature(type(value)).parameters
            for name, part in vars(value).items():
                is_state = name.strip("_") not in arguments and isinstance(part, STATE)
                if is_state:
                    vars(twin)[name] = copy.deepcopy(part)
                elif isinstance(part, Callback):
                    vars(twin)[name] = copied(part)
        return copies[id(value)]

    callbacks = [
        (item[0], copied(item[1])) if isinstance(item, tuple | list) else copied(item)
        for item in given["callbacks"] or []
    ]
    return {name: copied(v) for name, v in given.items()} | {"callbacks": callbacks}
