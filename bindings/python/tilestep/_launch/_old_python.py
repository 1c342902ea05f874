"""What Graphcore's applications use of the Python and the NumPy of their day."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np


@contextlib.contextmanager
def _defaults_hashable(cls: type) -> Iterator[None]:
    defaults = (value.default if isinstance(value, dataclasses.Field) else value for value in vars(cls).values())
    kinds = {type(value) for value in defaults if dataclasses.is_dataclass(type(value)) and value.__hash__ is None}
    for kind in kinds:
        kind.__hash__ = object.__hash__  # type: ignore[assignment]
    try:
        yield
    finally:
        for kind in kinds:
            kind.__hash__ = None  # type: ignore[assignment]


def allow_instances_as_defaults() -> None:
    """Since Python 3.11 a field's default must be hashable, which a nested configuration is not."""
    original: Callable[..., Any] = dataclasses.dataclass

    @functools.wraps(original)
    def dataclass(cls: type | None = None, /, **options: Any) -> Any:
        if cls is None:
            return functools.partial(dataclass, **options)
        with _defaults_hashable(cls):
            return original(cls, **options)

    dataclasses.dataclass = dataclass


def restore_numpy_aliases() -> None:
    """NumPy 1.24 removed `np.bool`, `np.float` and `np.int`, which were Python's own types."""
    for kind in (bool, float, int):
        vars(np).setdefault(kind.__name__, kind)
