"""Runs an objective on tensors, through skorch."""

from .net import Net, Objective, plain_loss
from .rows import Batch, Batches, Rows
from .state import one_thread, seeded

__all__ = [
    "Batch",
    "Batches",
    "Net",
    "Objective",
    "Rows",
    "one_thread",
    "plain_loss",
    "seeded",
]
