"""Layers, networks and losses that know about time. Plain torch, for any loop."""

from ._conv import TimeConvNet
from ._layers import Time2Vec, TReLU
from ._losses import gi_loss, grad_reg_loss, time_derivative, time_perturb_loss
from ._mlp import TimeMLP
from ._protocol import Hints

__all__ = [
    "Hints",
    "TReLU",
    "Time2Vec",
    "TimeConvNet",
    "TimeMLP",
    "gi_loss",
    "grad_reg_loss",
    "time_derivative",
    "time_perturb_loss",
]
