"""What a fitted network knows of its own staleness, and how it catches up.

``basis`` picks the few directions in which the network may change; ``tracker`` follows
them as labels arrive; ``noise`` and ``calibration`` make error bars of its errors.
"""

from .basis import Basis
from .calibration import Bands, Temperature
from .noise import Noise
from .tracker import Guess, Lesson, Tracker

__all__ = ["Bands", "Basis", "Guess", "Lesson", "Noise", "Temperature", "Tracker"]
