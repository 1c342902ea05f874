from __future__ import annotations

from typing import Annotated

import typer

from tilestep import _core


def targets(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A preset, or a file to resolve.")] = None,
) -> None:
    """List the presets, or print one as TOML to edit."""
    if name is not None:
        print((_core.preset_text(name) if name in _core.preset_names() else _core.Target(name).to_toml()).rstrip())
        return
    print(f"{'target':<8}{'tiles':>6}{'KiB/tile':>10}{'MHz':>7}{'host GB/s':>11}")
    for target in map(_core.Target, _core.preset_names()):
        print(
            f"{target.name:<8}{target.tile_count:>6}{target.tile_memory_bytes / 1024:>10g}"
            f"{target.clock_hz / 1e6:>7g}{target.host_bytes_per_second / 1e9:>11g}"
        )
