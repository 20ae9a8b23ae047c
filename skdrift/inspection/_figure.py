"""A report as a matplotlib figure. This module is imported on first use."""

import textwrap
from typing import Any

from ..plotting._style import plt, tidy
from ._page import COLOURS, Entry

N_ACROSS = 3


def draw(verdict: str, entries: list[Entry]) -> Any:
    n_down = -(-len(entries) // N_ACROSS)
    figure = plt.figure(figsize=(11, 0.8 + 2.6 * n_down), layout="constrained")
    plain: Any = {"parse_math": False, "usetex": False}  # Names with a $ stay text.
    figure.suptitle(
        textwrap.fill(verdict, 110), fontsize="medium", weight="bold", **plain
    )
    for i, (title, _, picture) in enumerate(entries):
        assert picture is not None
        ax = figure.add_subplot(n_down, N_ACROSS, i + 1)
        for name, line in picture.lines.items():
            width = 1 if name == "observed" else 2
            ax.plot(picture.x, line, color=COLOURS[name], linewidth=width, label=name)
        tidy(ax, picture.x, "", "")
        ax.set_title(title[:40], loc="left", fontsize="medium", weight="bold", **plain)
        ax.set_ylabel(textwrap.fill(picture.label, 30), fontsize="small", **plain)
        ax.set_xticks(picture.x[[0, -1]], picture.ends)
        first, last = ax.get_xticklabels()
        first.set_horizontalalignment("left")
        last.set_horizontalalignment("right")
        if "observed" not in picture.lines:
            ax.legend(frameon=False, fontsize="small")
    return figure
