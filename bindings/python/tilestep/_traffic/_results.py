from __future__ import annotations

import dataclasses
import html
from typing import Any

from tilestep._files import FilePath, check_destinations, replacing
from tilestep.profile import Profile


@dataclasses.dataclass(frozen=True)
class TrafficPoint:
    """What one size took."""

    size: int
    cycles: int
    seconds: float
    #: Of a collective, its size over its time; otherwise all the bytes that tiles hear.
    bytes_per_second: float
    #: No algorithm or schedule could beat this, for the ports and links alone.
    bound_cycles: float
    #: Of a collective, for each of its phases.
    algorithm: str = ""


@dataclasses.dataclass(frozen=True)
class TrafficResults:
    """What `tilestep.traffic` measured."""

    pattern: str
    machine: str
    clock_hz: float
    points: list[TrafficPoint]
    #: Of the largest size.
    profile: Profile

    @property
    def latency_seconds(self) -> float:
        """The time of the smallest size."""
        return self.points[0].seconds

    @property
    def bytes_per_second(self) -> float:
        """The highest of any size."""
        return max(point.bytes_per_second for point in self.points)

    def figures(self) -> dict[str, Any]:
        """What `tilestep traffic --json` prints."""
        names = ("pattern", "machine", "latency_seconds", "bytes_per_second")
        return {name: getattr(self, name) for name in names} | {"points": list(map(dataclasses.asdict, self.points))}

    def write_html(self, path: FilePath) -> None:
        """Plot time and bandwidth against size, with their bounds, as one page that works offline."""
        from plotly.subplots import make_subplots

        check_destinations([path])
        figure = make_subplots(cols=2, subplot_titles=["Time, in microseconds", "Bandwidth, in GB/s"])
        sizes, algorithms = [point.size for point in self.points], [point.algorithm for point in self.points]
        lines = (
            ("measured", "cycles", {"color": "#2563eb"}),
            ("bound", "bound_cycles", {"color": "grey", "dash": "dash"}),
        )
        for name, field, line in lines:
            seconds = [getattr(point, field) / self.clock_hz for point in self.points]
            rates = [p.bytes_per_second * p.seconds / time for p, time in zip(self.points, seconds, strict=True)]
            for column, values in enumerate(([s * 1e6 for s in seconds], [rate / 1e9 for rate in rates]), 1):
                shown = {"name": name, "legendgroup": name, "showlegend": column == 1, "line": line}
                figure.add_scatter(x=sizes, y=values, text=algorithms, row=1, col=column, **shown)
        figure.update_xaxes(type="log", title="size, in bytes")
        figure.update_yaxes(type="log", col=1)
        figure.update_layout(
            title=html.escape(f"{self.pattern} on {self.machine}", quote=False), template="plotly_white"
        )
        with replacing(path) as temporary:
            temporary.write_text(figure.to_html(config={"displaylogo": False}), encoding="utf-8")
