"""Jacobians of a network, and Gaussian posteriors over changes to its weights."""

from .factors import Factors
from .jacobian import Jacobian, check_size, sample
from .network import Inputs, Network, snapshot
from .posterior import Gaussian, all_logits, class_probabilities, laplace, whitener
from .solvers import SOLVERS, choose_solver
from .wander import Wander, regress

__all__ = [
    "SOLVERS",
    "Factors",
    "Gaussian",
    "Inputs",
    "Jacobian",
    "Network",
    "Wander",
    "all_logits",
    "check_size",
    "choose_solver",
    "class_probabilities",
    "laplace",
    "regress",
    "sample",
    "snapshot",
    "whitener",
]
