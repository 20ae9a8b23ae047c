"""Few-shot transfer: a trained network, linearized, as the prior for a new task."""

from ._classifier import LinearizedClassifier
from ._kernel import JacobianKernel
from ._regressor import LinearizedRegressor

__all__ = ["JacobianKernel", "LinearizedClassifier", "LinearizedRegressor"]
