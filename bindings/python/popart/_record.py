"""The base of SessionOptions and of the other classes that only hold settings."""

import copy
import dataclasses
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tilestep._arguments import converted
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
    """A copy of `value` that has the type `kind`, as leniently as PopART's bindings make one."""
    if isinstance(kind, type) and kind not in (bool, int, float, str):
        return copy.deepcopy(checked(value, kind, what))
    if kind in (bool, int, float) and isinstance(value, bool | np.bool_):
        value = kind(value)
    elif kind is bool and (value is None or isinstance(value, numbers.Number)):
        value = bool(value)
    elif kind == dict[str, str] and isinstance(value, Mapping):
        value = {key: str(each) for key, each in value.items()}
    elif isinstance(value, Iterable) and not isinstance(value, str | Mapping):
        value = list(value)
    return copy.deepcopy(converted(what, value, kind))
