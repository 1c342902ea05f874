"""Digests that tell whether a saved point still holds."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import hashlib
import inspect
import os
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tilestep import _core


def of_file(path: str) -> str:
    status = os.stat(path)
    return _of_contents(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(maxsize=1024)
def _of_contents(path: str, *_version: int) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def of_emulator() -> str:
    """Another build may count other cycles."""
    return of_file(_core.__file__)


def of_value(value: object) -> str:
    """The same in every process, which a pickle is not. Code counts with the globals that it uses in its own module."""
    return hashlib.sha256(repr(_Describer()(value)).encode()).hexdigest()


class _Describer:
    def __init__(self) -> None:
        self._enclosing: set[int] = set()
        self._described_code: set[object] = set()

    def __call__(self, value: object) -> object:
        if id(value) in self._enclosing:
            return "..."
        self._enclosing.add(id(value))
        description = self._describe(value)
        self._enclosing.remove(id(value))
        return description

    def _describe(self, value: Any) -> object:
        match value:
            case None | int() | float() | str() | range() | enum.Enum() | np.generic() | np.dtype():
                return repr(value)
            case bytes():
                return hashlib.sha256(value).hexdigest()
            case os.PathLike():
                return os.fspath(value)
            case np.ndarray():
                return value.shape, value.dtype.name, self(value.tolist() if value.dtype.hasobject else value.tobytes())
            case Mapping():
                return sorted(repr((self(key), self(item))) for key, item in value.items())
            case set() | frozenset():
                return sorted(repr(self(item)) for item in value)
            case list() | tuple():
                return [self(item) for item in value]
            case functools.partial():
                return self((value.func, value.args, value.keywords))
            case types.MethodType():
                return self(value.__func__), self._with_attributes(value.__self__)
            case types.CodeType():
                return self((value.co_code, value.co_consts, value.co_names))
            case types.FunctionType() | type() if value in self._described_code:
                return value.__qualname__
            case types.FunctionType():
                return self._function(value)
            case type():
                self._described_code.add(value)
                methods = {name: item for name, item in vars(value).items() if inspect.isfunction(item)}
                return value.__qualname__, self(methods)
        if hasattr(value, "SerializeToString"):
            return self(value.SerializeToString(deterministic=True))
        if dataclasses.is_dataclass(value):
            return self({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
        if isinstance(value, types.SimpleNamespace) or type(value).__name__ == "Namespace":
            return self(vars(value))
        return self._with_attributes(value) if callable(value) else type(value).__qualname__

    def _with_attributes(self, value: object) -> object:
        return self((type(value), getattr(value, "__dict__", None)))

    def _function(self, function: types.FunctionType) -> object:
        self._described_code.add(function)
        used = {name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__}
        for name, variable in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                used[name] = variable.cell_contents
        wrapped = getattr(function, "__wrapped__", None)
        own = {
            name: used[name]
            for name in sorted(used)
            if not callable(used[name])
            or name in function.__code__.co_freevars
            or getattr(used[name], "__module__", None) in (function.__module__, "functools")
        }
        return self((function.__code__, function.__defaults__, function.__kwdefaults__, own, wrapped))


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
