"""The base of SessionOptions and of the other classes that only hold settings."""

import copy
import dataclasses
import numbers
import os
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tilestep._names import did_you_mean

from ._arguments import checked


class Record:
    """A base for dataclasses of settings. A field keeps its declared type, and no field can be added."""

    def __setattr__(self, name: str, value: Any) -> None:
        fields, owner = self.__dataclass_fields__, type(self).__name__
        if name not in fields or isinstance(fields[name].type, dataclasses.InitVar):
            raise AttributeError(f"'{owner}' object has no attribute '{name}'{did_you_mean(name, vars(self))}")
        object.__setattr__(self, name, _converted(value, fields[name].type, f"{owner}.{name}"))

    def __getattribute__(self, name: str) -> Any:
        """As in PopART, a dict can be edited in place, but a list or a set cannot."""
        value = object.__getattribute__(self, name)
        return copy.copy(value) if isinstance(value, list | set) else value


def _converted(value: Any, kind: Any, what: str) -> object:
    """A copy of `value` that has the type `kind`."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is types.UnionType:
        return None if value is None else _converted(value, parts[0], what)
    if origin in (list, set) and isinstance(value, Iterable) and not isinstance(value, str):
        return origin(_converted(each, parts[0], f"each of {what}") for each in value)
    if origin is dict and isinstance(value, Mapping):
        return {
            checked(key, str, f"each key of {what}"): _converted(
                str(each) if parts[1] is str else each, parts[1], f"{what}['{key}']"
            )
            for key, each in value.items()
        }
    if kind is bool and (value is None or isinstance(value, numbers.Number | np.bool_)):
        return bool(value)
    if kind is int and isinstance(value, numbers.Integral):
        return int(value)
    if kind is float and isinstance(value, numbers.Real):
        return float(value)
    if kind is str and isinstance(value, os.PathLike):
        return os.fspath(value)
    return copy.deepcopy(checked(value, origin or kind, what))
