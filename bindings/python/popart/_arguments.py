"""The argument checks and the overloading that PopART gets from its C++ bindings."""

import copy
import inspect
import numbers
import operator
import os
import typing
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from tilestep._names import did_you_mean

T = TypeVar("T")


def checked(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{what} must be of type {kind.__name__}, not {type(value).__name__}")
    return value


def integers(values: Iterable[Any]) -> list[int]:
    return [operator.index(value) for value in values]


def tensor_ids(ids: object, what: str) -> list[str]:
    """A copy of a collection of ids. A bare id is refused, since it would be taken for its letters."""
    if isinstance(ids, str) or not isinstance(ids, Iterable):
        raise TypeError(f"{what} must be a list of tensor ids, not {type(ids).__name__}")
    return [checked(tensor_id, str, f"each of {what}") for tensor_id in ids]


def call_overload(name: str, overloads: Iterable[Callable[..., T]], args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
    """Calls the first overload that takes the arguments. Only annotations that are plain classes are checked."""
    signatures = {overload: inspect.signature(overload) for overload in overloads}
    for overload, signature in signatures.items():
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError:
            continue
        if all(_fits(value, signature.parameters[key].annotation) for key, value in given.items()):
            return overload(*args, **kwargs)
    supported = " or ".join(f"({', '.join(signature.parameters)})" for signature in signatures.values())
    found = ", ".join(type(value).__name__ for value in (*args, *kwargs.values()))
    raise TypeError(f"{name}(): incompatible function arguments. It takes {supported}, but was given ({found})")


def _fits(value: object, annotation: object) -> bool:
    if annotation is int:
        return isinstance(value, numbers.Integral)
    if (
        annotation in (Any, inspect.Parameter.empty)
        or typing.get_origin(annotation)
        or not isinstance(annotation, type)
    ):
        return True
    return isinstance(value, annotation)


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
