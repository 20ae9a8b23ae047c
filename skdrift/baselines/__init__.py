"""The usual answers to drift, to compare a model with. All take raw tables."""

from skdrift.baselines._cdot import CDOTClassifier
from skdrift.baselines._finetune import IncrementalFinetune
from skdrift.baselines._pooled import TimeAsFeature, TimeBlind
from skdrift.baselines._recent import LastDomain, RecencyWeighted

__all__ = [
    "CDOTClassifier",
    "IncrementalFinetune",
    "LastDomain",
    "RecencyWeighted",
    "TimeAsFeature",
    "TimeBlind",
]
