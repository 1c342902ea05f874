"""Refusing a misspelt name."""

from __future__ import annotations

import difflib
from collections.abc import Collection

from tilestep._core import Error

_MOST_LISTED = 12


def did_you_mean(found: str, known: Collection[str]) -> str:
    """The end of a message: the known name that is nearest to `found`, or else a short list of them all."""
    by_lower_case = {name.lower(): name for name in known}
    if nearest := difflib.get_close_matches(found.lower(), by_lower_case, n=1):
        return f"; did you mean '{by_lower_case[nearest[0]]}'?"
    return f"; the choices are {', '.join(known)}" if 0 < len(known) <= _MOST_LISTED else ""


def check_name(what: str, found: str, known: Collection[str]) -> None:
    if found not in known:
        raise Error(f"unknown {what} '{found}'{did_you_mean(found, known)}")
