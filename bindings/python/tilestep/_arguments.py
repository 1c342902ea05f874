"""Refusing a value of the wrong type, from a study file or a script that no type checker has seen."""

from __future__ import annotations

import enum
import functools
import numbers
import os
import typing
from collections.abc import Mapping, Sequence
from types import NoneType, SimpleNamespace
from typing import Annotated, Any

import msgspec

from tilestep._core import Error

# What the names in an annotation stand for. The C++ library takes neither larger integers nor surrogates, which stand
# for bytes that are not text.
_TYPES = {
    "int": Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)],
    "FilePath": Annotated[str, msgspec.Meta(pattern="\\A[^\0\ud800-\udfff]+\\Z")],
    "object": Any,
    "Sequence": Sequence,
    "Mapping": Mapping,
}
_DESCRIPTIONS = {
    _TYPES["int"]: "a whole number",
    _TYPES["FilePath"]: "a path",
    float: "a number",
    bool: "true or false",
    str: "text",
    str | Sequence[str]: "text or a list of texts",
    Sequence: "a list",
    Mapping: "a table of names and values",
}


class WrongType(TypeError):
    def __init__(self, name: str, value: object, kind: Any) -> None:
        super().__init__(f"{name} must be of type {kind.__name__ if isinstance(kind, type) else kind}, not {value!r}")
        self.name, self.value, self.kind = name, value, kind


def converted(name: str, value: object, kind: Any) -> Any:
    """`value` as the type `kind`. Raises WrongType for it, or for the entry that is at fault."""
    try:
        # The hook is for classes that msgspec does not know. It checks that what the hook returns is an instance.
        return msgspec.convert(plain(value), kind, dec_hook=lambda _kind, given: given)
    except (msgspec.ValidationError, UnicodeError):
        pass
    if NoneType in typing.get_args(kind):
        kind = typing.get_args(kind)[0]
    if isinstance(value, Mapping) and typing.get_origin(kind) in (dict, Mapping):  # msgspec's message hides the key.
        for key, item in value.items():
            converted(f"a name in {name}", key, str)
            converted(f"{name}[{key!r}]", item, typing.get_args(kind)[1])
    if isinstance(value, list | tuple) and typing.get_origin(kind) in (list, Sequence):
        for index, item in enumerate(value):
            converted(f"{name}[{index}]", item, typing.get_args(kind)[0])
    raise WrongType(name, value, kind)


def check_type(name: str, value: object, annotation: str) -> None:
    """`annotation` is spelt as in the source: "int | None", or "Mapping[str, FilePath]"."""
    try:
        converted(name, value, _resolved(annotation))
    except WrongType as fault:
        if fault.kind == _TYPES["int"] and type(fault.value) is int:
            raise Error(f"{fault.name} is {fault.value}, which is far too large") from None
        description = _DESCRIPTIONS.get(fault.kind) or _DESCRIPTIONS[typing.get_origin(fault.kind)]
        name = fault.name.replace("['", "[").replace("']", "]")  # Study files and flags have no quotes there.
        raise Error(f"{name} must be {description}, not {fault.value!r}") from None


@functools.cache
def _resolved(annotation: str) -> Any:
    return typing.get_type_hints(SimpleNamespace(__annotations__={"": annotation}), _TYPES, include_extras=True)[""]


def plain(value: object) -> object:
    """With Python's own numbers and strings in place of NumPy's, of enumerations and of paths."""
    match value:
        case bool():
            return value
        case enum.Enum():
            return value.value
        case numbers.Integral():
            return int(value)
        case numbers.Real():
            return float(value)
        case str() | os.PathLike():
            return str(os.fsdecode(value))
        case Mapping():
            return {plain(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(plain, value))
    return value
