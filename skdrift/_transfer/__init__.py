"""Few-shot transfer: a trained network, linearized, as the prior for a new task."""

from .classifier import LinearizedClassifier
from .kernel import JacobianKernel
from .regressor import LinearizedRegressor

__all__ = ["JacobianKernel", "LinearizedClassifier", "LinearizedRegressor"]
