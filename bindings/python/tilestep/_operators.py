"""Registering users' own operators."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import inspect
import os
import traceback
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from tilestep import _core
from tilestep._arguments import check_type
from tilestep._values import Value, emitting_into, index_of, op

Function = TypeVar("Function", bound=Callable[..., Any])
_Indices = Sequence[int | None]


class Operator:
    """What `tilestep.operator` makes of a function. Other operators may call it."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self._function = function
        self._gradient: Callable[..., Any] | None = None

    def gradient(self, function: Function) -> Function:
        """A decorator for `function(inputs, outputs, output_gradients)`, which returns a gradient for each input.

        It may also take any of the operator's attributes, as keyword-only parameters.
        """
        attributes = _attributes_of(self._function)
        try:
            own = _attributes_of(function)
            inspect.signature(function).bind((), (), (), **own)
            if unknown := own.keys() - attributes.keys():
                raise TypeError(f"the operator has no attribute '{min(unknown)}'")
        except TypeError as error:
            raise _core.Error(
                f"the gradient of {self.name} must take (inputs, outputs, output_gradients, *, attributes...): {error}"
            ) from None
        self._gradient = function
        self._register()
        return function

    def __call__(self, *inputs: Any, **attributes: Any) -> Any:
        return op(self.name, *inputs, **attributes)

    def __repr__(self) -> str:
        return f"<tilestep operator {self.name}>"

    def _register(self) -> None:
        function, gradient = self._function, self._gradient
        _core.register_operator(
            self.name,
            list(_attributes_of(function)),
            functools.partial(_answer, functools.partial(_outputs, function)),
            gradient and functools.partial(_answer, functools.partial(_gradients, function, gradient)),
        )
        _remember(self.name, self)


def operator(name: str) -> Callable[[Callable[..., Any]], Operator]:
    """A decorator that registers a function of simpler ops as the operator `name`, such as "com.example::Swish".

    The function's positional parameters are the inputs, and its keyword-only ones the attributes. It returns a value
    or a tuple of them. It replaces any earlier operator of that name, for all that is compiled from now on.
    """
    if not isinstance(name, str):
        raise _core.Error(f'an operator needs a name, as in @tilestep.operator("com.example::Swish"), not {name!r}')

    def register(function: Callable[..., Any]) -> Operator:
        made = Operator(name, function)
        made._register()
        return made

    return register


def _attributes_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Each with its default."""
    parameters = inspect.signature(function).parameters.values()
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        raise _core.Error(f"{function!r} takes any keyword; name each attribute, as in `def swish(x, *, beta=1.0)`")
    return {each.name: each.default for each in parameters if each.kind is each.KEYWORD_ONLY}


def _outputs(function: Callable[..., Any], attributes: Mapping[str, Any], inputs: Sequence[Value | None]) -> object:
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*inputs, **attributes)
    except TypeError as error:
        found = f"{len(inputs)} inputs and the attributes {sorted(attributes)}"
        raise _core.Error(f"it is given {found}, but its function takes {signature}: {error}") from None
    return function(*bound.args, **bound.kwargs)


def _gradients(
    function: Callable[..., Any],
    gradient: Callable[..., Any],
    attributes: Mapping[str, Any],
    *values: Sequence[Value | None],
) -> object:
    """The gradient sees the inputs and attributes as the function does, with its defaults."""
    inputs, outputs, output_gradients = values
    bound = inspect.signature(function).bind(*inputs, **attributes)
    bound.apply_defaults()
    return gradient(
        bound.args, outputs, output_gradients, **{name: bound.kwargs[name] for name in _attributes_of(gradient)}
    )


def _answer(
    work: Callable[..., object], builder: _core.Builder, attributes: Mapping[str, Any], *groups: _Indices
) -> _Indices | str:
    """What C++ calls. An error goes back as text, to which C++ adds the node and the model."""
    try:
        with emitting_into(builder):
            returned = work(attributes, *(tuple(None if i is None else Value(i) for i in group) for group in groups))
            results: Sequence[Any] = returned if isinstance(returned, tuple | list) else [returned]
            if not all(each is None or isinstance(each, Value) for each in results):
                raise _core.Error(f"it returns {returned!r}, but must return a tilestep.Value or a tuple of them")
            return [None if each is None else index_of(each) for each in results]
    except MemoryError:
        raise
    except Exception as error:
        return _described(error)


def _described(error: Exception) -> str:
    """With the line of the user's outermost function, which a traceback would have shown."""
    text = str(error) if isinstance(error, _core.Error) else f"{type(error).__name__}: {error}"
    frames = traceback.walk_tb(error.__traceback__)
    lines = (
        f"{frame.f_code.co_filename}:{line}"
        for frame, line in frames
        if frame.f_globals.get("__package__") != "tilestep"
    )
    line = next(lines, "")
    return (text if line in text else f"{text} (at {line})").encode(errors="backslashreplace").decode()


@dataclasses.dataclass(frozen=True)
class _Library:
    path: str
    digest: str
    holds_modules: bool

    @classmethod
    def at(cls, path: str, holds_modules: bool = False) -> _Library:
        return cls(path, hashlib.sha256(Path(path).read_bytes()).hexdigest(), holds_modules)

    def _register(self) -> None:
        # The system would hand back the copy that it has loaded, without a word.
        key = f"{self.path} {self.holds_modules}"
        if self != _Library.at(self.path, self.holds_modules) or self != _registered.get(key, self):
            raise _core.Error(f"{self.path} has changed since it was loaded; start Python again to use the new one")
        (_core.load_modules if self.holds_modules else _core.load_operators)(self.path)
        _remember(key, self)


def _existing(path: str | os.PathLike[str], what: str) -> str:
    check_type("path", path, "FilePath")
    if not os.path.isfile(path):
        raise _core.Error(f"there is no file of {what} at {os.fspath(path)}")
    return os.path.realpath(path)


def load_modules(path: str | os.PathLike[str]) -> None:
    """Registers a library's SystemC modules, algorithms and schedules, for targets to name. That runs its code."""
    _Library.at(_existing(path, "modules"), holds_modules=True)._register()


def load_operators(path: str | os.PathLike[str]) -> None:
    """Registers the operators of a shared library in C++, or of a Python file. Either runs the file's code."""
    file = _existing(path, "operators")
    if not os.fspath(path).endswith(".py"):
        _Library.at(file)._register()
        return
    try:
        exec(
            compile(Path(file).read_bytes(), file, "exec", dont_inherit=True),
            {"__name__": "<operators>", "__file__": file},
        )
    except Exception as error:
        raise _core.Error(f"cannot load operators from {os.fspath(path)}: {_described(error)}") from error


_registered: dict[str, Operator | _Library] = {}


def _remember(key: str, source: Operator | _Library) -> None:
    _registered.pop(key, None)
    _registered[key] = source


@dataclasses.dataclass(frozen=True)
class Registrations:
    """All that this process has registered, oldest first, for a sweep's workers to repeat."""

    sources: Sequence[Operator | _Library] = dataclasses.field(default_factory=lambda: list(_registered.values()))

    def functions(self) -> list[Callable[..., Any]]:
        return [source._function for source in self.sources if isinstance(source, Operator)]

    def repeat(self) -> None:
        for source in self.sources:
            source._register()
