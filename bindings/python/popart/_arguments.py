"""The argument checks and the overloading that PopART gets from its C++ bindings."""

import inspect
import numbers
import operator
import typing
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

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


def integer(value: Any) -> int:
    return int(value) if isinstance(value, np.bool_) else operator.index(value)


def real(value: Any) -> float:
    if isinstance(value, str):
        raise TypeError("a number is expected, not str")
    return float(value)


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"a str is expected, not {type(value).__name__}")
    return value


def unchanged(value: T) -> T:
    return value


def reals(values: Iterable[Any]) -> list[float]:
    return [real(value) for value in values]


def texts(values: Iterable[Any]) -> list[str]:
    if isinstance(values, str):
        raise TypeError("a list is expected, not str")
    return [text(value) for value in values]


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


def _fits(value: object, annotation: Any) -> bool:
    if annotation is int:
        return isinstance(value, numbers.Integral)
    is_class = isinstance(annotation, type) and annotation not in (Any, inspect.Parameter.empty)
    return not is_class or typing.get_origin(annotation) is not None or isinstance(value, annotation)
