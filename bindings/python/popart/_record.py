"""The base of SessionOptions and of the other classes that only hold settings."""

import copy
import numbers
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tilestep._names import did_you_mean

from ._arguments import checked


class Record:
    """A base for dataclasses of settings. A field keeps the type of its default, and no field can be added."""

    def __setattr__(self, name: str, value: Any) -> None:
        fields = self.__dataclass_fields__
        if name not in fields:
            raise AttributeError(
                f"'{type(self).__name__}' object has no attribute '{name}'{did_you_mean(name, fields)}"
            )
        field = fields[name]
        default = field.default_factory() if callable(field.default_factory) else field.default
        object.__setattr__(self, name, _converted(value, default, f"{type(self).__name__}.{name}"))

    def __getattribute__(self, name: str) -> Any:
        value = object.__getattribute__(self, name)
        return copy.copy(value) if isinstance(value, list | set) else value


def _converted(value: Any, like: object, what: str) -> object:
    """A copy of `value` that has the type of `like`."""
    if like is None:
        return copy.deepcopy(value)
    if isinstance(like, bool) and (value is None or isinstance(value, numbers.Number | np.bool_)):
        return bool(value)
    if isinstance(like, int) and isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(like, float) and isinstance(value, numbers.Real):
        return float(value)
    if isinstance(like, str) and isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(like, list | set) and isinstance(value, Iterable) and not isinstance(value, str):
        return type(like)(value)
    if isinstance(like, dict) and isinstance(value, Mapping):
        return copy.deepcopy(dict(value))
    return copy.deepcopy(checked(value, type(like), what))
