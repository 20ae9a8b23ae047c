"""Trains a module on tensors. This is the only package that knows skorch."""

from .data import Batch, Batches, Rows
from .net import Net, Objective, plain_loss
from .runtime import blocks, forecast, on_cpu, seeded, threads
from .targets import Labels, Numbers, Target
from .trainer import Trainer, TrainingSettings

__all__ = [
    "Batch",
    "Batches",
    "Labels",
    "Net",
    "Numbers",
    "Objective",
    "Rows",
    "Target",
    "Trainer",
    "TrainingSettings",
    "blocks",
    "forecast",
    "on_cpu",
    "plain_loss",
    "seeded",
    "threads",
]
