"""How an op of the editable graph says what it computes: as a function that emits operators of the C++ IR."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tilestep import _core

Array: TypeAlias = npt.NDArray[Any]
Value: TypeAlias = int
Emit: TypeAlias = Callable[[_core.Builder, Sequence[Any]], list[Value]]
"""Takes the operands' values, with None for an omitted one, and returns the results'."""

_POPXL_OPSET = 11


def _composite(name: str, version: int, outputs: int, attributes: dict[str, Any]) -> Emit:
    given = {key: value for key, value in attributes.items() if value is not None}
    return lambda builder, operands: builder.composite(name, version, operands, given, outputs)


def onnx(name: str, /, *, opset: int = _POPXL_OPSET, outputs: int = 1, **attributes: Any) -> Emit:
    """One of ONNX's operators. As in the two functions below, an attribute that is None is left out."""
    return _composite(name, opset, outputs, attributes)


def graphcore(name: str, /, *, outputs: int = 1, **attributes: Any) -> Emit:
    return _composite(f"ai.graphcore::{name}", 1, outputs, attributes)


def popxl(name: str, /, *, outputs: int = 1, **attributes: Any) -> Emit:
    return _composite(f"popxl::{name}", 1, outputs, attributes)


identity = onnx("Identity")
"""A copy in storage of its own."""


def primitive(kind: str, /, **attributes: Any) -> Emit:
    return lambda builder, operands: builder.primitive(kind, operands, attributes)


def convert(*dtypes: npt.DTypeLike | None) -> Emit:
    """Converts operand i to `dtypes[i]`, and passes on the operands that have no dtype."""

    def emit(builder: _core.Builder, operands: Sequence[Any]) -> list[Value]:
        values = list(operands)
        for index, dtype in enumerate(dtypes):
            if dtype is not None:
                values[index] = builder.convert(values[index], np.dtype(dtype))
        return values

    return emit


def reshape(shape: Sequence[int]) -> Emit:
    """Reshapes the first operand, and passes on the others."""
    return lambda builder, operands: [builder.reshape(operands[0], shape), *operands[1:]]


def chain(*steps: Emit) -> Emit:
    """Each step's results are the operands of the next."""

    def emit(builder: _core.Builder, operands: Sequence[Any]) -> list[Value]:
        values = list(operands)
        for step in steps:
            values = step(builder, values)
        return values

    return emit


def scratch_builder(replicas: int = 1) -> _core.Builder:
    """A builder of a program of its own, for finding out what some ops would do."""
    program = _core.Program()
    program.replicas = replicas
    return _core.Builder(program, "scratch")
