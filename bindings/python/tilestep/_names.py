"""Refusing a misspelt name."""

from __future__ import annotations

from collections.abc import Collection

from tilestep import _core

_MOST_LISTED = 12


def did_you_mean(found: str, known: Collection[str]) -> str:
    """The end of a message: the known name that is nearest to `found`, or else a short list of them all."""
    if nearest := _core.did_you_mean(_as_utf8(found), list(map(_as_utf8, known))):
        return nearest
    return f"; the choices are {', '.join(known)}" if 0 < len(known) <= _MOST_LISTED else ""


def check_name(what: str, found: str, known: Collection[str]) -> None:
    if found not in known:
        raise _core.Error(f"unknown {what} '{found}'{did_you_mean(found, known)}")


def _as_utf8(name: object) -> str:
    return str(name).encode(errors="replace").decode()
