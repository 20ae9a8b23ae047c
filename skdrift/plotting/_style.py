"""The look that all displays share."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

GREY, INK = "#6b7280", "#1f2937"
# Told apart with the common kinds of colour blindness.
COLOURS = [
    *("#0072b2", "#e66100", "#009e73", "#cc79a7", "#e6b400"),
    *("#56b4e9", "#7b4ea3", "#882255", "#999933", "#555555"),
]
# For ticks a year, a month, a day, an hour, a minute and a second apart.
DATES: dict[str, Any] = {
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"],
    "zero_formats": ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
    "offset_formats": ["", "%Y", "%Y", "%d %b %Y", "%d %b %Y", "%d %b %Y %H:%M"],
}


def colour(i: int) -> str:
    return COLOURS[i % len(COLOURS)]


def panels(ax: Any, n: int, size: tuple[float, float], **options: Any) -> np.ndarray:
    """The caller's ``n`` axes, or those of a new figure."""
    if ax is None:
        ax = plt.subplots(1, n, figsize=size, layout="constrained", **options)[1]
    axes = np.ravel(ax)
    if len(axes) != n:
        raise ValueError(f"This display needs {n} axes in ax, but got {len(axes)}.")
    return axes


def tidy(ax: Any, x: np.ndarray, xlabel: str, ylabel: str) -> None:
    """Light rules, no box, and real dates where ``x`` holds them."""
    ax.set(xlabel=xlabel, ylabel=ylabel, axisbelow=True)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(GREY)
    ax.tick_params(color=GREY, labelcolor=INK, labelsize="small")
    ax.grid(axis="y", color=GREY, alpha=0.2, linewidth=0.6)
    if x.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=4, maxticks=9))
        ax.xaxis.get_offset_text().set(color=INK, fontsize="small")
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator, **DATES))


def legend_above(ax: Any, **options: Any) -> None:
    place = {"loc": "lower left", "bbox_to_anchor": (0, 1), "alignment": "left"}
    ax.legend(frameon=False, fontsize="small", ncols=5, **place, **options)


def mark_future(ax: Any, times: np.ndarray, train_end: Any) -> None:
    """Draw the end of training, and shade what follows, if it is in the picture."""
    ax.margins(x=0)
    if not times.min() <= train_end < times.max():
        return
    ax.axvspan(train_end, times.max(), color=GREY, alpha=0.09, linewidth=0, zorder=0)
    line = ax.axvline(train_end, color=GREY, linewidth=1, linestyle=(0, (4, 3)))
    ax.annotate(
        "end of training",
        (0, 1),
        (-4, -2),
        xycoords=line,
        textcoords="offset points",
        ha="right",
        va="top",
        color=GREY,
        fontsize="small",
    )


def captions(times: np.ndarray) -> list[str]:
    """The shortest spelling that tells the times apart."""
    if times.dtype.kind != "M":
        digits = 2 - int(np.log10(np.ptp(times) or 1))
        return [f"{time:.12g}" for time in times.round(max(digits, 1))]
    dates = pd.DatetimeIndex(times)
    daily = dates.normalize().nunique() == dates.nunique()
    return list(dates.strftime("%d %b %Y" if daily else "%d %b %Y %H:%M:%S"))
