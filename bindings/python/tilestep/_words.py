"""Figures as people read them."""

from tilestep import _core


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def size(number: float) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if number >= scale:
            return f"{number / scale:,.1f} {unit}"
    return f"{number:,.0f} B"


def share(part: float) -> str:
    """Rounding makes nothing of no part, and the whole of no other."""
    return "under 1%" if 0 < part < 0.005 else "over 99%" if 0.995 <= part < 1 else f"{part:.0%}"


def rate(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= scale:
            return f"{seconds / scale:,.2f} {unit}"
    return f"{seconds / 1e-6:,.2f} us"


def system(machine: _core.Machine) -> str:
    replicas = f"{machine.replicas} replicas of " if machine.replicas > 1 else ""
    io_tiles = f" ({machine.io_tiles:,} for IO)" if machine.io_tiles else ""
    tiles = count(machine.tiles_per_ipu, "tile") + io_tiles
    ipus = count(machine.ipus_per_replica, "IPU")
    return f"{machine.name}, {replicas}{ipus} with {tiles} at {machine.clock_hz / 1e9:.3g} GHz"
