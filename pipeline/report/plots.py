"""Histograms and curves as inline SVG. They hold no text but numbers, and the page's style colours them."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

import leather
from markupsafe import Markup

from sparsefx.schemas.figures import number

WIDTH, HEIGHT = 440, 220
COLOURS = 6
MOST_BINS = WIDTH // 2


class Plot(NamedTuple):
    caption: str
    svg: Markup


class _Outline(leather.Line):
    """A line in the colour of one series. The page has the legend."""

    def __init__(self, series: int, style: str = "outline") -> None:
        super().__init__("currentColor")
        self._class = f"{style} s{series % COLOURS}"

    def legend_to_svg(self, *_: Any) -> list[Any]:
        return []

    def to_svg(self, *arguments: Any) -> ElementTree.Element:
        group = super().to_svg(*arguments)
        group.set("class", self._class)
        return group


class _Dots(leather.Dots):
    def legend_to_svg(self, *_: Any) -> list[Any]:
        return []


def histogram(caption: str, counts: Sequence[Sequence[int]], edge: Callable[[int], str]) -> Plot:
    """Each split's counts as shares, one over the other. `edge(i)` names where bin `i` starts."""
    bins = max(map(len, counts))
    if (joined := -(-bins // MOST_BINS)) > 1:
        sums = [[sum(split[i : i + joined]) for i in range(0, len(split), joined)] for split in counts]
        return histogram(caption, sums, lambda i: edge(min(i * joined, bins)))
    shares = [[n / (sum(split) or 1) for n in split] + [0.0] * (bins - len(split)) for split in counts]
    top = max(map(max, shares))
    # Beside one tall bin, a linear scale would hide the tail.
    power = 0.5 if top > 0.6 else 1.0
    step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2) if top <= 5 * step or step == 0.2)
    levels = [0, 0.04, 0.2, 0.5, 1] if power < 1 else [step * i for i in range(math.ceil(top / step) + 1)]

    heights = {(level / (levels[-1] or 1)) ** power: f"{level:.0%}" for level in levels}
    stride = max(math.ceil(bins / (7 if len(edge(bins - 1)) <= 3 else 4)), 1)
    edges = {i / bins: edge(i) for i in range(0, bins + 1, stride)}
    if max(map(len, edges.values())) > 8:
        edges = {0.0: edge(0), bins // 2 / bins: edge(bins // 2)}
    chart = _chart(edges, heights)
    for series, split in enumerate(shares):
        tops = [min(share / (levels[-1] or 1), 1) ** power for share in split]
        steps = [((i + side) / bins, height) for i, height in enumerate(tops) for side in (0, 1)]
        chart.add_series(leather.Series([(0.0, 0.0), *steps, (1.0, 0.0)]), _Outline(series))
    return _plot(caption + ", on a square-root scale" * (power < 1), chart)


def against_diagonal(caption: str, points: Sequence[tuple[float, float]], low: float, high: float) -> Plot:
    """A curve beside the line on which both of its numbers are equal."""
    ticks = {part / 4: number(low + (high - low) * part / 4) for part in range(5)}
    chart, span = _chart(ticks, ticks), high - low or 1
    chart.add_series(leather.Series([(0.0, 0.0), (1.0, 1.0)]), _Outline(COLOURS - 1, "curve"))
    placed = [((x - low) / span, (y - low) / span) for x, y in points]
    chart.add_series(leather.Series(placed), _Outline(0, "curve"))
    chart.add_series(leather.Series(placed), _Dots("currentColor", 3))
    return _plot(caption, chart)


def _chart(across: dict[float, str], up: dict[float, str]) -> leather.Chart:
    """An empty chart with these ticks. Its axes run from 0 to 1, so that leather does not widen them."""
    chart = leather.Chart()
    chart.add_x_scale(0, 1)
    chart.add_y_scale(0, 1)
    chart.add_x_axis(list(across), lambda value, *_: across[value])
    chart.add_y_axis(list(up), lambda value, *_: up[value])
    return chart


def _plot(caption: str, chart: leather.Chart) -> Plot:
    root = ElementTree.Element(
        "svg", {"viewBox": f"0 0 {WIDTH} {HEIGHT}", "role": "img", "aria-label": caption}
    )
    root.append(chart.to_svg_group(WIDTH, HEIGHT))
    # leather computes in Decimal, and writes 28 digits.
    svg = re.sub(r"(\.\d\d)\d{8,}", r"\1", ElementTree.tostring(root, "unicode"))
    return Plot(caption, Markup(svg))
