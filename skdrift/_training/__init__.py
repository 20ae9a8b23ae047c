"""Runs an objective on tensors, through skorch."""

from ..nn._calls import evaluating, outputs
from .forecast import forecast
from .net import Net, Objective, plain_loss
from .rows import Batch, Batches, Rows
from .state import one_thread, seeded

__all__ = [
    "Batch",
    "Batches",
    "Net",
    "Objective",
    "Rows",
    "evaluating",
    "forecast",
    "one_thread",
    "outputs",
    "plain_loss",
    "seeded",
]
