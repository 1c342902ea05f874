"""What `configure` and the TILESTEP_* variables ask for. No other module reads those variables."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from tilestep._arguments import check_type, plain
from tilestep._core import Error, Target
from tilestep._names import check_name

BACKENDS = ("emu", "interp", "check")
DEFAULT_TARGET = "mk2"
_LAUNCHED = "TILESTEP_LAUNCHED"
_BETWEEN_PAIRS = re.compile(r""",(?!\s*[][\d"'])""")  # Not the commas in a list of links.
_SWITCHES = {"1": True, "true": True, "on": True, "yes": True, "0": False, "false": False, "off": False, "no": False}


@dataclasses.dataclass(frozen=True)
class Settings:
    """A choice of machine and mode. None leaves a choice open."""

    backend: str | None = None
    target: str | None = None
    set: Mapping[str, object] = dataclasses.field(default_factory=dict)
    timing_only: bool | None = None

    def over(self, weaker: Settings) -> Settings:
        """These settings, with `weaker` making the choices that they leave open."""
        # Asking for timing alone is asking for the emulator, and asking for another backend is asking for values.
        backend = self.backend or ("emu" if self.timing_only else weaker.backend)
        timing_only = self.timing_only
        if timing_only is None and self.backend in (None, "emu"):
            timing_only = weaker.timing_only
        return Settings(backend, self.target or weaker.target, {**weaker.set, **self.set}, timing_only)

    def changes(self) -> dict[str, str]:
        return {key: str(plain(value)) for key, value in self.set.items()}  # A list prints as a TOML array.

    def load_target(self) -> Target:
        target = Target(self.target or DEFAULT_TARGET)
        for key, value in self.changes().items():
            target.set(key, value)
        return target


_configured: contextvars.ContextVar[Settings | None] = contextvars.ContextVar("tilestep.configure", default=None)


def parse_pairs(source: str, pairs: Iterable[str]) -> dict[str, str]:
    """Splits each of `pairs` at its first '='. `source` names them in messages."""
    result: dict[str, str] = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.partition("="))
        if not key or not value:
            raise Error(f"{source}: expected NAME=VALUE, not '{pair}'")
        result[key] = value
    return result


def _from_environment() -> Settings:
    backend, target, changes, timing_only = (
        os.environ.get(f"TILESTEP_{name}", "").strip() for name in ("BACKEND", "TARGET", "SET", "TIMING_ONLY")
    )
    if backend:
        check_name("TILESTEP_BACKEND", backend, BACKENDS)
    if timing_only:
        check_name("TILESTEP_TIMING_ONLY", timing_only.lower(), _SWITCHES)
    pairs = parse_pairs("TILESTEP_SET", filter(str.strip, _BETWEEN_PAIRS.split(changes)))
    return Settings(backend or None, target or None, pairs, _SWITCHES.get(timing_only.lower()))


def is_launched() -> bool:
    """Whether `tilestep launch` started this process, or one before it."""
    return os.environ.get(_LAUNCHED) == "1"


def launch_environment(settings: Settings) -> dict[str, str]:
    """This process's environment, changed so that a program's sessions have these settings."""
    chosen = settings.over(_from_environment())
    chosen.load_target()
    target = chosen.target and (os.path.abspath(chosen.target) if os.path.isfile(chosen.target) else chosen.target)
    return os.environ | {
        _LAUNCHED: "1",
        "TILESTEP_BACKEND": chosen.backend or "",
        "TILESTEP_TARGET": target or "",
        "TILESTEP_SET": ",".join(f"{key}={value}" for key, value in chosen.changes().items()),
        "TILESTEP_TIMING_ONLY": "1" if chosen.timing_only else "",
    }


def ambient() -> Settings:
    """The enclosing `configure` blocks, over the environment."""
    return (_configured.get() or Settings()).over(_from_environment())


@contextlib.contextmanager
def configure(
    *,
    backend: str | None = None,
    target: str | os.PathLike[str] | None = None,
    set: Mapping[str, object] | None = None,
    timing_only: bool | None = None,
) -> Iterator[None]:
    """Chooses the machine and the mode of the sessions that this thread prepares inside the `with` block.

    It overrides the TILESTEP_* variables, and the device that a PopART or PopXL program asks for.

    Args:
        backend: "emu", "interp", or "check", which runs both and raises `Disagreement` if they differ.
        target: A preset's name or a TOML file.
        set: Target keys to change, such as `{"tile.count": 64}`.
        timing_only: Count cycles without computing values.
    """
    check_type("backend", backend, "str | None")
    check_type("target", target, "FilePath | None")
    check_type("set", set, "Mapping[str, object] | None")
    check_type("timing_only", timing_only, "bool | None")
    if backend is not None:
        check_name("backend", backend, BACKENDS)
    settings = Settings(backend, None if target is None else os.fspath(target), dict(set or {}), timing_only)
    settings.load_target()  # A misspelt key is reported here, not at some later session.
    token = _configured.set(settings.over(_configured.get() or Settings()))
    try:
        yield
    finally:
        _configured.reset(token)


def for_device(backend: str | None, target: str, tiles: int | None) -> Settings:
    """The settings for a PopART or PopXL program that asked for this device. No `tiles` means the whole chip."""
    return ambient().over(Settings(backend, target, {"tile.count": tiles} if tiles else {}))


def resolve_target(target: str = DEFAULT_TARGET, tiles: int | None = None) -> Target:
    return for_device(None, target, tiles).load_target()


def target_values(toml: str) -> dict[str, Any]:
    """By key, as in "tile.count"."""
    try:
        tables = tomllib.loads(toml)
    except tomllib.TOMLDecodeError as error:
        raise Error(f"the description of a target is damaged: {error}") from None
    values = {name: value for name, value in tables.items() if not isinstance(value, dict)}
    return values | {
        f"{name}.{key}": table[key] for name, table in tables.items() if name not in values for key in table
    }
