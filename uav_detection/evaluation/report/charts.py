"""Line charts in SVG."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np

from uav_detection.evaluation.report.markup import element

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00")  # told apart by the colour-blind
_LEFT, _TOP, _RIGHT, _BOTTOM = 46, 10, 14, 40
SHARES = {share: f"{share:g}" for share in (0, 0.25, 0.5, 0.75, 1)}


class Line(NamedTuple):
    label: str
    x: Sequence[float]
    y: Sequence[float]
    colour: int
    dashed: bool = False


class Axis(NamedTuple):
    label: str
    ticks: Mapping[float, str] = SHARES


def round_ticks(low: float, high: float) -> dict[float, str]:
    """About five round numbers that take in 0 and both values."""
    low, high = min(0, low), max(high, 0.001)
    power = 10 ** np.floor(np.log10((high - low) / 5))
    step = next(power * size for size in (1, 2, 5, 10) if power * size * 5 >= high - low)
    return {
        n * step: f"{n * step:g}"
        for n in range(int(np.floor(low / step)), int(np.ceil(high / step)) + 1)
    }


def legend(lines: Sequence[Line]) -> Element:
    keys = []
    for line in lines:
        stroke = f"3px {'dotted' if line.dashed else 'solid'} {COLOURS[line.colour % len(COLOURS)]}"
        keys.append(element("span", element("i", style=f"border-top:{stroke}"), line.label))
    return element("p", *keys, class_="legend")


def chart(
    title: str, lines: Sequence[Line], x_axis: Axis, y_axis: Axis, small: bool = False
) -> Element:
    """A small one has no legend, because it stands among others like it."""
    width, height = (260, 200) if small else (500, 320)
    right, bottom = width - _RIGHT, height - _BOTTOM

    def place(values: Sequence[float], axis: Axis, start: int, end: int) -> list[float]:
        ends = min(axis.ticks), max(axis.ticks)
        return list(np.interp(values, ends, (start, end)).round(1))

    parts = []
    for x, text in zip(
        place(list(x_axis.ticks), x_axis, _LEFT, right), x_axis.ticks.values(), strict=True
    ):
        parts += [
            element("line", x1=x, x2=x, y1=_TOP, y2=bottom),
            element("text", text, x=x, y=bottom + 16),
        ]
    for y, text in zip(
        place(list(y_axis.ticks), y_axis, bottom, _TOP), y_axis.ticks.values(), strict=True
    ):
        label = element("text", text, x=_LEFT - 5, y=y + 4, class_="end")
        parts += [element("line", x1=_LEFT, x2=right, y1=y, y2=y), label]
    parts.append(element("text", x_axis.label, x=(_LEFT + right) / 2, y=height - 6))
    parts.append(
        element("text", y_axis.label, x=-(_TOP + bottom) / 2, y=11, transform="rotate(-90)")
    )
    for line in lines:
        points = list(
            zip(
                place(line.x, x_axis, _LEFT, right),
                place(line.y, y_axis, bottom, _TOP),
                strict=True,
            )
        )
        parts.append(
            element(
                "polyline",
                element("title", line.label),
                points=" ".join(f"{x},{y}" for x, y in points[:1] + points),  # one point shows too
                stroke=COLOURS[line.colour % len(COLOURS)],
                stroke_dasharray="1 5" if line.dashed else "none",
            )
        )
    picture = element("svg", *parts, viewBox=f"0 0 {width} {height}", role="img", aria_label=title)
    keys = [] if small else [legend(lines)]
    return element("figure", element("figcaption", title), picture, *keys, class_="chart")
