"""Digests that tell whether a saved point still holds."""

from __future__ import annotations

import contextlib
import dis
import enum
import functools
import hashlib
import inspect
import os
import sys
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
    try:
        return _Digester()(value)
    except RecursionError:  # What cannot be seen whole is taken to have changed.
        return os.urandom(32).hex()


class _Digester:
    def __init__(self) -> None:
        # Each value is kept, so that no other can take its id.
        self._seen: dict[int, tuple[object, str]] = {}

    def __call__(self, value: object) -> str:
        if value is None or isinstance(value, int | float | str | enum.Enum | np.generic | np.dtype):
            return repr(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "a value that holds itself"
            self._seen[id(value)] = value, hashlib.sha256(repr(self._describe(value)).encode()).hexdigest()
        return self._seen[id(value)][1]

    def _describe(self, value: Any) -> object:
        match value:
            case bytes():
                return hashlib.sha256(value).hexdigest()
            case os.PathLike():
                return os.fspath(value)
            case np.ndarray():
                return value.shape, value.dtype.name, self(value.tolist() if value.dtype.hasobject else value.tobytes())
            case Mapping():
                return sorted((self(key), self(item)) for key, item in value.items())
            case set() | frozenset():
                return sorted(map(self, value))
            case list() | tuple():
                return list(map(self, value))
            case types.MethodType():
                return self((value.__func__, value.__self__))
            case types.CodeType():
                return self((value.co_code, value.co_consts, value.co_names))
            case types.FunctionType():
                return self._function(value)
            case type():
                return value.__qualname__, None if _is_from_a_library(value) else self(_definitions(value))
            case property():
                return self(value.fget)
            case functools.cached_property():
                return self(value.func)
        if hasattr(value, "SerializeToString"):
            return self(value.SerializeToString(deterministic=True))
        return self((type(value), _state(value), getattr(value, "__wrapped__", None)))

    def _function(self, function: types.FunctionType) -> object:
        names = _global_names(function.__code__)
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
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


def _global_names(code: types.CodeType) -> Iterator[str]:
    yield from (each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _global_names(constant)


def _is_from_a_library(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None) or ""
    return kind.__module__.partition(".")[0] in sys.stdlib_module_names or "-packages/" in file


def _definitions(kind: type) -> object:
    """A class's bases, methods and constants, without what Python keeps in it."""
    own = {name: item for name, item in vars(kind).items() if not name.startswith("__") or inspect.isfunction(item)}
    return kind.__bases__, own


def _state(value: object) -> object:
    """What a pickle would hold. A module, a lock or an open file has none."""
    try:
        recipe = value.__reduce_ex__(4)
    except Exception:  # Each class refuses in its own way.
        return None
    if isinstance(recipe, str):
        return recipe
    _constructor, arguments, *rest = recipe
    return arguments, [list(part) if isinstance(part, Iterator) else part for part in rest]
