"""Refusing a value of the wrong type, from a study file or a script that no type checker has seen."""

from __future__ import annotations

import numbers
import os
import re
from collections.abc import Mapping
from typing import Any

from tilestep._core import Error

_KINDS: dict[str, tuple[str, Any]] = {
    "int": ("a whole number", numbers.Integral),
    "float": ("a number", numbers.Real),
    "bool": ("true or false", bool),
    "str": ("text", str),
    "FilePath": ("a path", str | os.PathLike),
    "object": ("anything", object),
    "Sequence": ("a list", list | tuple),
    "Mapping": ("a table of names and values", Mapping),
}
# Surrogates stand for bytes that are not text, which the C++ library cannot take.
_PATH = re.compile("[^\0\ud800-\udfff]+")


def check_type(name: str, value: Any, annotation: str) -> None:
    """`annotation` is spelt as in the source: "int | None", or "Mapping[str, FilePath]"."""
    if value is None and annotation.endswith(" | None"):
        return
    kind, _, parameters = annotation.removesuffix(" | None").removesuffix("]").partition("[")
    description, expected = _KINDS[kind]
    if not isinstance(value, expected) or (kind == "int" and isinstance(value, bool)):
        raise Error(f"{name} must be {description}, not {value!r}")
    if kind == "int" and abs(value) >= 2**63:
        raise Error(f"{name} is {value}, which is far too large")
    if kind == "FilePath" and not _PATH.fullmatch(path := os.fsdecode(value)):
        raise Error(f"{name} must be a path, not {path!a}")
    if kind == "Sequence":
        for index, item in enumerate(value):
            check_type(f"{name}[{index}]", item, parameters)
    if kind == "Mapping":
        for key, item in value.items():
            check_type(f"a name in {name}", key, "str")
            check_type(f"{name}[{key}]", item, parameters.removeprefix("str, "))
