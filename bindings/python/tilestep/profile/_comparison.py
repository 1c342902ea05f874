"""What changed from one run to another."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from tilestep import _core
from tilestep.profile import _figures


@dataclass(frozen=True)
class Difference:
    name: str
    before: float
    after: float
    unit: Literal["cycles", "bytes", "share"] = "cycles"

    @property
    def change(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Comparison:
    totals: list[Difference]
    kinds: list[Difference]  # These two are ranked, largest change first.
    operations: list[Difference]


def compare(before: _core.Summary, after: _core.Summary) -> Comparison:
    totals = [
        Difference("Fullest tile", before.memory.max_tile_bytes, after.memory.max_tile_bytes, "bytes"),
        Difference("Mean tile", before.memory.mean_tile_bytes, after.memory.mean_tile_bytes, "bytes"),
    ]
    if not (_figures.has_run(before) and _figures.has_run(after)):
        return Comparison(totals, [], [])
    timing = [
        Difference("Cycles", before.cycles, after.cycles),
        Difference("Overlap", before.overlap, after.overlap, "share"),
        Difference("Host time hidden", _figures.hidden_share(before), _figures.hidden_share(after), "share"),
    ]
    return Comparison(
        timing + totals,
        _ranked(_cycles_by_kind(before), _cycles_by_kind(after)),
        _ranked(_cycles_by_operation(before), _cycles_by_operation(after)),
    )


def _cycles_by_kind(summary: _core.Summary) -> Counter[str]:
    return Counter({_figures.KINDS[kind]: cycles for kind, cycles in _figures.breakdown(summary).items()})


def _cycles_by_operation(summary: _core.Summary) -> Counter[str]:
    """Ops are matched by name, type and phase, since their numbers change with the options."""
    cycles: Counter[str] = Counter()
    for cost in summary.operations:
        cycles[_figures.title(cost.operation)] += cost.cycles
    return cycles


def _ranked(before: Counter[str], after: Counter[str]) -> list[Difference]:
    changed = [Difference(name, before[name], after[name]) for name in {*before, *after} if before[name] != after[name]]
    return sorted(changed, key=lambda difference: (-abs(difference.change), difference.name))
