"""Operators that users register with Tilestep. PopXL itself has no such function."""

import functools
from collections.abc import Sequence
from typing import Any, overload

from popxl._arguments import as_int
from popxl._graph.compute import Computation, ComputeOp
from popxl._graph.emit import Value
from popxl.ops._building import add_op, settings
from popxl.ops._checks import check_tensors, refuse_complex
from popxl.ops.utils import check_tensor_ipu_and_tile_set
from popxl.tensor import Tensor
from tilestep import _core


@functools.cache
def _class_of(op_type: str) -> type[ComputeOp]:
    return type(f"{op_type}Op", (ComputeOp,), {"op_type": op_type})


@overload
def custom_op(name: str, /, *inputs: Tensor | None, outputs: None = None, **attributes: Any) -> Tensor: ...
@overload
def custom_op(name: str, /, *inputs: Tensor | None, outputs: int, **attributes: Any) -> tuple[Tensor, ...]: ...
def custom_op(
    name: str, /, *inputs: Tensor | None, outputs: int | None = None, **attributes: Any
) -> Tensor | tuple[Tensor, ...]:
    """Adds the operator that was registered as `name`. Given `outputs`, it returns a tuple of so many."""
    if not isinstance(name, str):
        raise TypeError(f'custom_op takes the name of an operator first, such as "com.example::Swish", not {name!r}')
    op_type, count = name.rpartition("::")[2], 1 if outputs is None else as_int("outputs", outputs)
    tensors = {index: t for index, t in enumerate(inputs) if t is not None}
    named = {f"inputs[{index}]": t for index, t in tensors.items()}
    check_tensors(**named)
    if len(named) > 1:
        check_tensor_ipu_and_tile_set(**named)
    for t in tensors.values():
        refuse_complex(op_type, t.dtype)
    given = {key: value for key, value in attributes.items() if value is not None}

    def emit(builder: _core.Builder, operands: Sequence[Value | None]) -> list[Value]:
        return _core.apply_op(builder, name, operands, given, count, _core.default_opset)

    omitted = {index: None for index, t in enumerate(inputs) if t is None}
    op = _class_of(op_type)(settings(), Computation(emit=emit, literals=omitted))
    results = add_op(op, tensors, [f"{op_type.lower()}_out"] * count)
    return results[0] if outputs is None else results
