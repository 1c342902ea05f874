"""A study of any Python function, such as one that trains a model with PopART or PopXL."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
import numbers
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tilestep import _core, _watching
from tilestep._names import check_name
from tilestep._settings import configure
from tilestep._traffic import TrafficResults
from tilestep.profile._figures import figures
from tilestep.studies import _fingerprints
from tilestep.studies._study import OK, Cell, Outcome, Point, Study, cell, columns_of_run


class FunctionStudy(Study):
    """An axis is an argument of the function. Where it has none of that name, `target` or a target key is meant."""

    def __init__(self, function: Callable[..., object], axes: Mapping[str, Iterable[Any]]) -> None:
        self.function = function
        inner = getattr(function, "func", function)
        super().__init__(getattr(inner, "__name__", type(inner).__name__), axes)

        signature = inspect.signature(function)
        of_machine = ["target", *_core.target_keys()]
        self._machine_axes = [axis for axis in self.axes if axis in of_machine and axis not in signature.parameters]
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
            for axis in self.axes:
                check_name(f"argument of {self.name} or target key", axis, [*signature.parameters, *of_machine])
        try:
            signature.bind(**{axis: None for axis in self.axes if axis not in self._machine_axes})
        except TypeError as error:
            raise _core.Error(f"the axes do not suit {self.name}{signature}: {error}") from None
        self._code = _fingerprints.of_value(function)

    def constants(self) -> dict[str, Cell]:
        parameters = inspect.signature(self.function).parameters.values()
        return {p.name: cell(p.default) for p in parameters if p.default is not p.empty and p.name not in self.axes}

    def depends_on(self, point: Point) -> object:
        labels = {axis: cell(value) for axis, value in point.items()}
        return self._code, point, labels, [_fingerprints.of_file(file) for file in _files_among(point.values())]

    def files(self) -> list[str]:
        return _files_among(itertools.chain(*self.axes.values()))

    def measure(self, point: Point) -> Outcome:
        arguments = dict(point)
        machine = {axis: arguments.pop(axis) for axis in self._machine_axes}
        with configure(target=machine.pop("target", None), set=machine), _watching.latest_run() as latest:
            returned = self.function(**arguments)
        columns = (columns_of_run(figures(latest[0])) if latest else {}) | _columns_of(returned)
        taken = (*self.axes, "status")
        return Outcome(OK, {f"result.{name}" if name in taken else name: value for name, value in columns.items()})


def _files_among(values: Iterable[object]) -> list[str]:
    return [os.fspath(value) for value in values if isinstance(value, str | os.PathLike) and os.path.isfile(value)]


def _columns_of(returned: object, prefix: str = "") -> dict[str, Cell]:
    if returned is None:
        return {}
    if isinstance(returned, TrafficResults):
        return _columns_of(dataclasses.asdict(returned.points[-1]))
    if hasattr(returned, "figures"):
        return columns_of_run(returned.figures())
    if not isinstance(returned, Mapping):
        if not isinstance(cell(returned), numbers.Real) and not isinstance(returned, str):
            kind = type(returned).__name__
            raise _core.Error(f"a swept function returns a dict, a number, a Session, a Profile or None, not a {kind}")
        return {"result": cell(returned)}
    columns: dict[str, Cell] = {}
    for key, value in returned.items():
        name = f"{prefix}{key}"
        columns |= _columns_of(value, f"{name}.") if isinstance(value, Mapping) else {name: cell(value)}
    return columns
