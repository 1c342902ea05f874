"""Adding ops to the current graph."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt

import popxl._graph as _ir
from popxl._arguments import as_float, check_choice
from popxl._graph.compute import COMPUTE_OPS, Computation
from popxl._graph.emit import Array, Emit, chain, convert
from popxl.context import get_current_context
from popxl.ops._checks import check_tensors, refuse_complex
from popxl.ops.utils import check_tensor_ipu_and_tile_set
from popxl.tensor import Tensor

_LONGEST_NAME = 256  # Or the names along a chain of updates would take quadratic room.


@dataclass(frozen=True)
class Fixed:
    """An operand that is part of its op rather than a tensor of the graph. None omits it."""

    value: Array | None


def factor(value: float | Tensor | None, dtype: npt.DTypeLike = np.float32) -> Tensor | Fixed:
    """An optional operand that may be a number or a scalar tensor."""
    return value if isinstance(value, Tensor) else Fixed(None if value is None else np.array(value, dtype))


def optional(value: Tensor | None) -> Tensor | Fixed:
    return Fixed(None) if value is None else value


def integers(values: int | Iterable[int]) -> Fixed:
    return Fixed(np.array(values, np.int64))


def planning_hints(memory_proportion: float | None, partials_type: Any = None) -> dict[str, Any]:
    """The hints that are given. The type of partial sums is a dtype, or a name such as "half"."""
    hints: dict[str, Any] = {}
    if memory_proportion is not None:
        hints["memory_proportion"] = as_float("available_memory_proportion", memory_proportion)
    if partials_type is not None:
        names = {"half": "half", "float16": "half", "float": "float", "float32": "float"}
        name = str(getattr(partials_type, "name", partials_type)).lower()
        check_choice("partials type", name, names)
        hints["partials"] = names[name]
    return hints


def settings() -> _ir.Settings:
    return get_current_context()._get_op_settings()


def add_op(op: _ir.Op, inputs: Mapping[int, Tensor] | Sequence[Tensor], names: Iterable[str]) -> tuple[Tensor, ...]:
    context = get_current_context()
    indexed = inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs)
    context.graph._pb_graph.add_op(op, {index: t._pb_tensor for index, t in indexed}, map(context._scoped, names))
    context._op_created(op)
    return Tensor._from_pb_tensors(op.getOutputTensors())


def compute_all(
    op_type: str,
    emit: Emit,
    operands: Mapping[str, Tensor | Fixed],
    names: Iterable[str],
    hints: Mapping[str, Any] | None = None,
    **computation: Any,
) -> tuple[Tensor, ...]:
    """Adds one op with an output for each name. Operands are keyed by the names that errors give them."""
    tensors = {name: operand for name, operand in operands.items() if not isinstance(operand, Fixed)}
    check_tensors(**tensors)
    if len(tensors) > 1:
        check_tensor_ipu_and_tile_set(**tensors)
    for tensor in tensors.values():
        refuse_complex(op_type, tensor.dtype)
    indexed = dict(enumerate(operands.values()))
    literals = {index: operand.value for index, operand in indexed.items() if isinstance(operand, Fixed)}
    op = COMPUTE_OPS[op_type](
        replace(settings(), hints=hints or {}), Computation(emit=emit, literals=literals, **computation)
    )
    return add_op(op, {index: t for index, t in indexed.items() if isinstance(t, Tensor)}, names)


def compute(
    op_type: str, emit: Emit, operands: Mapping[str, Tensor | Fixed], *, name: str | None = None, **options: Any
) -> Tensor:
    """Adds one op with one output. If its type ends in "Inplace" and it is no view, it writes its first operand.

    In `name`, "{}" stands for that operand's name. Programs sort tensors by name, so those are PopXL's.
    """
    if op_type.endswith("Inplace") and not options.get("is_view"):
        options["writes"] = 0
    first = next(iter(operands.values()), None)
    if name and isinstance(first, Tensor):
        name = name.replace("{}", first.name)[:_LONGEST_NAME]
    stem = re.sub("^Reduce|(Lhs)?Inplace$", "", op_type).lower()
    return compute_all(op_type, emit, operands, [name or f"{stem}_out"], **options)[0]


def elementwise(op_type: str, emit: Emit, name: str | None = None, /, **operands: Tensor | Fixed) -> Tensor:
    """An op that a shard can go through, keeping its meta shape."""
    return compute(op_type, emit, operands, name=name, meta_shape=None)


def on_reals(operator: Emit, t: Tensor) -> Emit:
    """Extends an operator of floats to an integer tensor, by truncating its result."""
    check_tensors(t=t)
    return chain(convert(np.float64), operator, convert(t.dtype._device)) if t.dtype.is_int else operator
