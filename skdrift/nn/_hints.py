"""What a network tells the estimators about how to train it."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Hints:
    """Kept in a module class's attribute ``hints``. Others get these defaults."""

    lr: float = 0.003
    steps: int = 800  # Of pre-training, for 25,000 rows.
    images: bool = False  # Scale all columns alike.
    # The constructor's arguments for each kind of drift.
    drifts: dict[str, dict[str, Any]] = field(default_factory=dict)


def hints_of(module: Any) -> Hints:
    hints = getattr(module, "hints", None)
    return hints if isinstance(hints, Hints) else Hints()
