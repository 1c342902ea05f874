"""What changed from one run to another."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from tilestep import _core
from tilestep._settings import target_values
from tilestep.profile import _figures
from tilestep.profile._findings import misfit


@dataclass(frozen=True)
class Difference:
    name: str
    before: float
    after: float
    unit: Literal["cycles", "bytes", "share", "seconds", "rate"] = "cycles"

    @property
    def change(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Comparison:
    totals: list[Difference]
    kinds: list[Difference]  # These three are ranked, largest change first.
    types: list[Difference]
    operations: list[Difference]
    #: What must be known before the figures are read.
    notices: list[str]
    #: False if a side did not fit. Its memory is then only what lowering had reached, so no change is a saving.
    is_comparable: bool


def compare(before: _core.Summary, after: _core.Summary, names: tuple[str, str] = ("A", "B")) -> Comparison:
    sides = list(zip(names, (before, after), strict=True))
    notices = [f"{name} does not fit: {misfit(summary)}." for name, summary in sides if misfit(summary)]
    fit = not notices
    totals = [
        Difference("Fullest tile", before.memory.max_tile_bytes, after.memory.max_tile_bytes, "bytes"),
        Difference("Mean tile", before.memory.mean_tile_bytes, after.memory.mean_tile_bytes, "bytes"),
    ]
    if before.memory.off_chip_bytes or after.memory.off_chip_bytes:
        totals.append(Difference("Off the chip", before.memory.off_chip_bytes, after.memory.off_chip_bytes, "bytes"))
    if not (_figures.has_run(before) and _figures.has_run(after)):
        notices += [f"{name} has no run." for name, each in sides if not _figures.has_run(each) and not misfit(each)]
        return Comparison(totals, [], [], [], notices, fit)

    if before.machine.clock_hz != after.machine.clock_hz:
        notices.append("The clocks differ, so compare the times and not the cycles.")
    rates = _figures.batches_per_second(before), _figures.batches_per_second(after)
    timing = [
        Difference("Time", before.seconds, after.seconds, "seconds"),
        *([Difference("Batches a second", rates[0], rates[1], "rate")] if rates[0] and rates[1] else []),
        Difference("Cycles", before.cycles, after.cycles),
        Difference("Overlap", _overlap(before), _overlap(after), "share"),
        Difference("Host time hidden", _hidden_share(before), _hidden_share(after), "share"),
    ]
    return Comparison(
        timing + totals,
        _ranked(_cycles_by_kind(before), _cycles_by_kind(after)),
        _ranked(Counter(dict(_figures.cycles_by_type(before))), Counter(dict(_figures.cycles_by_type(after)))),
        _ranked(_cycles_by_operation(before), _cycles_by_operation(after)),
        notices,
        fit,
    )


def settings_that_differ(before: _core.Summary, after: _core.Summary) -> dict[str, list[str | None]]:
    """Options, and then keys of the target. None is for an option that was not set."""
    first, second = _settings(before), _settings(after)
    return {name: [first.get(name), second.get(name)] for name in first | second if first.get(name) != second.get(name)}


def _settings(summary: _core.Summary) -> dict[str, str]:
    machine = summary.machine
    replicas = machine.replicas // _figures.count_of(summary, "tensor_parallel")
    shape = {
        "target": machine.name,
        "ipus": machine.ipus_per_replica,
        "replicas": replicas,
        "io_tiles": machine.io_tiles,
    }
    target = {
        key: _text(value) for key, value in target_values(machine.description).items() if key not in ("name", "format")
    }
    return {name: str(value) for name, value in shape.items()} | summary.options | target


def _text(value: object) -> str:
    return (
        f"{value:.12g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else str(value)
    )


def _overlap(summary: _core.Summary) -> float:
    return summary.ipus[_figures.most_exposed_ipu(summary)].overlap


def _hidden_share(summary: _core.Summary) -> float:
    return _figures.hidden_share(_figures.host_time(summary))


def _cycles_by_kind(summary: _core.Summary) -> Counter[str]:
    return Counter({_figures.KINDS[kind]: cycles for kind, cycles in _figures.breakdown(summary.ipus[0]).items()})


def _cycles_by_operation(summary: _core.Summary) -> Counter[str]:
    """Ops are matched by name, type and phase, since their numbers change with the options."""
    cycles: Counter[str] = Counter()
    for cost in summary.operations:
        cycles[_figures.title(cost.operation)] += cost.cycles
    return cycles


def _ranked(before: Counter[str], after: Counter[str]) -> list[Difference]:
    changed = [Difference(name, before[name], after[name]) for name in {*before, *after} if before[name] != after[name]]
    return sorted(changed, key=lambda difference: (-abs(difference.change), difference.name))
