"""Checks of the arguments that are not tensors. Each takes the parameter's name, for its error."""

import operator
from collections.abc import Iterable
from typing import Any


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    if value not in (choices := list(choices)):
        raise ValueError(f"Invalid {name}: {value!r}. It must be one of {choices}.")


def check_type(name: str, value: object, kind: type) -> None:
    if not isinstance(value, kind):
        raise TypeError(f"`{name}` must be a popxl.{kind.__name__}, but is {value!r}")


def as_int(name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise TypeError(f"`{name}` must be an integer, but is {value!r}") from None


def as_ints(name: str, values: Any) -> list[int]:
    try:
        return list(map(operator.index, values))
    except TypeError:
        raise TypeError(f"`{name}` must be a sequence of integers, but is {values!r}") from None


def as_float(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise TypeError(f"`{name}` must be a number, but is {value!r}") from None
