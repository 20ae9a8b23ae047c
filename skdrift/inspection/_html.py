"""A report as HTML with inline SVG: no script, and nothing to fetch."""

from html import escape

import numpy as np

from ._page import COLOURS, Entry, Picture, Section
from ._words import number

LEFT, RIGHT, TOP, BOTTOM = 62, 316, 8, 88  # The plot's edges, in a 320 by 108 picture.

STYLE = """
.skdrift{font:15px/1.45 system-ui,sans-serif;max-width:72em;margin:auto;
 overflow-wrap:anywhere}
.skdrift h1{font-size:1.3em;margin:.6em 0 .2em}
.skdrift h2{font-size:1.05em;margin:1.5em 0 .5em}
.skdrift h3{font-size:1em;margin:0}
.skdrift p{margin:.2em 0}
.skdrift .cards{display:grid;gap:.8em;
 grid-template-columns:repeat(auto-fill,minmax(min(19em,100%),1fr))}
.skdrift article{border:1px solid #8885;border-radius:6px;padding:.7em .9em;
 display:flex;flex-direction:column}
.skdrift article:only-child{grid-column:1/-1}
.skdrift figure{margin:auto 0 0;padding-top:.4em;max-width:26em}
.skdrift figcaption,.skdrift .quiet{opacity:.75;font-size:.85em}
.skdrift svg{overflow:visible}
.skdrift svg text{font-size:11px;fill:currentColor;opacity:.75}
"""


def page(content: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        '<meta name="color-scheme" content="light dark"><title>Drift report</title>'
        f'</head><body style="margin:1em">{content}</body></html>\n'
    )


def body(verdict: str, scope: str, sections: list[Section]) -> str:
    # The classes keep a notebook from reading the text between two $ as mathematics.
    return (
        f'<div class="skdrift tex2jax_ignore mathjax_ignore"><style>{STYLE}</style>'
        f'<h1>{_text(verdict)}</h1><p class="quiet">{_text(scope)}</p>'
        f"{''.join(map(_section, sections))}</div>"
    )


def _text(text: str) -> str:
    return escape(text).encode("utf-8", "replace").decode()


def _section(section: Section) -> str:
    title = f"<h2>{section.title}</h2>"
    if section.names:
        return f'{title}<p class="quiet">{_text(", ".join(section.names))}</p>'
    cards = "\n".join(map(_card, section.entries))
    return cards and f'{title}<div class="cards">{cards}</div>'


def _card(entry: Entry) -> str:
    figure = _figure(entry.picture) if entry.picture else ""
    text = f"<h3>{_text(entry.title)}</h3><p>{_text(entry.text)}</p>"
    return f"<article>{text}{figure}</article>"


def _figure(picture: Picture) -> str:
    values = np.concatenate([*picture.lines.values()])
    low, high = np.nanmin(values), np.nanmax(values)
    x = np.interp(picture.x, picture.x[[0, -1]], [LEFT, RIGHT])
    marks = [f'<path d="M{LEFT} {TOP}V{BOTTOM}H{RIGHT}" fill="none" stroke="#8888"/>']
    legend = ""
    for name, line in picture.lines.items():
        points = np.c_[x, np.interp(line, [low, high], [BOTTOM, TOP])][~np.isnan(line)]
        path = " ".join(f"{a:.1f},{b:.1f}" for a, b in points)
        marks.append(
            f'<polyline points="{path}" fill="none" stroke="{COLOURS[name]}" '
            f'stroke-width="{1 if name == "observed" else 2}"/>'
        )
        if "observed" not in picture.lines:
            legend += f' <b style="color:{COLOURS[name]}">{name}</b>'
    for left, top, anchor, text in (
        (LEFT - 5, TOP + 5, "end", number(high)),
        (LEFT - 5, BOTTOM, "end", number(low)),
        (LEFT, BOTTOM + 15, "start", picture.ends[0]),
        (RIGHT, BOTTOM + 15, "end", picture.ends[1]),
    ):
        place = f'x="{left}" y="{top}" text-anchor="{anchor}"'
        marks.append(f"<text {place}>{_text(text)}</text>")
    label = _text(picture.label)
    return (
        f"<figure><figcaption>{label}{legend and ':'}{legend}</figcaption>"
        f'<svg viewBox="0 0 320 108" role="img" aria-label="{label}">'
        f"{''.join(marks)}</svg></figure>"
    )
