"""The choices that a GI estimator makes from the data, and what follows from them."""

from dataclasses import dataclass

from torch import Tensor

REACH = 0.5  # Time stops this far past the data, in training spans.


@dataclass(frozen=True)
class Regime:
    """How to train for one kind of drift."""

    trial_share: float  # Of the automatic number of steps, spent on the older rows,
    final_share: float  # and then on all of them.
    stops_early: bool
    window: float  # Of fine-tuning, in training spans.
    gi_terms: tuple[tuple[float, float], ...]  # (λ, Δ): the usual pair, and its rival.


REGIMES = {
    # A large Δ steadies the newest level, which rests on few rows.
    "irregular": Regime(
        trial_share=0.3,
        final_share=0.68,
        stops_early=True,
        window=0.5,
        gi_terms=((2.0, 0.35), (1.0, 0.05)),
    ),
    # A flow is found late, after a plateau; and a large Δ would straighten it.
    "smooth": Regime(
        trial_share=1.0,
        final_share=1.1,
        stops_early=False,
        window=1.0,
        gi_terms=((1.0, 0.1), (3.0, 0.4)),
    ),
}


@dataclass(frozen=True)
class Plan:
    """A value for each parameter that the trial may choose."""

    drift: str
    extrapolation: float
    gi_weight: float
    max_delta: float

    @property
    def regime(self) -> Regime:
        return REGIMES[self.drift]


def end_of(t: Tensor) -> float:
    """The last of sorted times, bar a few strays, about which little can be learnt."""
    strays = min(len(t) // 100, 4)
    return float(t[-1 - strays] if t[-1] - t[-1 - strays] > 0.1 else t[-1])


def damp(t: Tensor, end: float, extrapolation: float) -> Tensor:
    """Outside [0, end], let time run at a share of its speed, and not for ever."""
    inside = t.clamp(0, end)
    return inside + extrapolation * (t - inside).clamp(-REACH, REACH)
