"""Predicted against published cycles, as an SVG with logarithmic axes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

_SIDE, _MARGIN = 400, 56
_COLOURS = ("#2a8a4a", "#8a4fb0", "#1f6fb2", "#c8621b")


class Point(NamedTuple):
    series: str
    published: float
    predicted: float
    sets_constant: bool


def _marker(x: float, y: float, colour: str, hollow: bool) -> str:
    fill = "none" if hollow else colour
    return f'<circle cx="{x:.1f}" cy="{y:.1f}" r="3" stroke="{colour}" fill="{fill}" fill-opacity="0.6"/>'


def scatter(points: Sequence[Point]) -> str:
    decades = [math.log10(cycles) for point in points for cycles in (point.published, point.predicted)]
    low, high = math.floor(min(decades)), math.floor(max(decades)) + 1

    def along(cycles: float) -> float:
        return round((math.log10(cycles) - low) / (high - low) * _SIDE, 1)

    marks = []
    for decade in range(low, high + 1):
        at, label = along(10**decade), f'10<tspan dy="-5" font-size="9">{decade}</tspan>'
        marks += [
            f'<path d="M{at} 0V{_SIDE}M0 {_SIDE - at:.1f}H{_SIDE}" stroke="#e2e2e2"/>',
            f'<text x="{at}" y="{_SIDE + 18}" text-anchor="middle">{label}</text>',
            f'<text x="-26" y="{_SIDE - at + 4:.1f}">{label}</text>',
        ]
    marks += [
        f'<path d="M0 {_SIDE}L{_SIDE} 0" stroke="#888"/>',
        f'<text x="{_SIDE // 2}" y="{_SIDE + 40}" text-anchor="middle">published cycles</text>',
        f'<text transform="translate(-38 {_SIDE // 2}) rotate(-90)" text-anchor="middle">predicted cycles</text>',
    ]

    colours = dict(zip(dict.fromkeys(point.series for point in points), _COLOURS, strict=False))
    for point in points:
        x, y = along(point.published), _SIDE - along(point.predicted)
        marks.append(_marker(x, y, colours[point.series], point.sets_constant))
    legend = [*((name, colour, False) for name, colour in colours.items()), ("Sets a constant", "#555", True)]
    for line, (name, colour, hollow) in enumerate(legend, 1):
        marks += [_marker(16, 18 * line, colour, hollow), f'<text x="26" y="{18 * line + 4}">{name}</text>']

    size = _SIDE + _MARGIN + 16
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{size}" height="{size}" font-family="sans-serif">',
            f'<rect width="{size}" height="{size}" fill="white"/>',
            f'<g transform="translate({_MARGIN} 16)" font-size="12">',
            *marks,
            "</g></svg>\n",
        ]
    )
