"""The scikit-learn contract of an estimator that is a network F(x, t) on a table."""

from .._checks import check_number, check_option, is_auto
from .estimator import NetworkEstimator
from .parameters import declared
from .tasks import NetworkClassifier, NetworkRegressor
from .trainer import Trainer

__all__ = [
    "NetworkClassifier",
    "NetworkEstimator",
    "NetworkRegressor",
    "Trainer",
    "check_number",
    "check_option",
    "declared",
    "is_auto",
]
