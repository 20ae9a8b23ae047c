"""What a fitted network knows of its own staleness, and how it catches up.

``basis`` picks the few directions in which the network may change; ``tracker`` follows
them at several ``speeds`` as each ``lesson`` arrives; ``noise`` and ``calibration``
make error bars of its errors; ``catchup`` tracks the last rows of the fit itself.
"""

from .basis import Basis
from .calibration import Bands, Temperature
from .catchup import LOOK_BACK, CatchUp
from .lesson import Guess, Lesson
from .noise import Noise
from .tracker import Tracker

__all__ = [
    "LOOK_BACK",
    "Bands",
    "Basis",
    "CatchUp",
    "Guess",
    "Lesson",
    "Noise",
    "Temperature",
    "Tracker",
]
