"""Jacobians of a network, and Gaussian posteriors over changes to its weights."""

from ._jacobian import Jacobian, check_size, sample
from ._network import Inputs, Network, snapshot
from ._posterior import Gaussian, class_probabilities, laplace, whitener
from ._solvers import SOLVERS, choose_solver

__all__ = [
    "SOLVERS",
    "Gaussian",
    "Inputs",
    "Jacobian",
    "Network",
    "check_size",
    "choose_solver",
    "class_probabilities",
    "laplace",
    "sample",
    "snapshot",
    "whitener",
]
