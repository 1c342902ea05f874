"""Adding ops to the current graph."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import popart._internal.ir as _ir
from popart._errors import unsupported
from popart._internal.emit import Array, Emit, chain, convert
from popart._internal.ir.op import COMPUTE_OPS, Computation
from popxl.context import get_current_context
from popxl.graph import Graph
from popxl.tensor import Constant, Tensor

__all__ = ["check_in_graph", "check_tensor_ipu_and_tile_set", "convert_optional_float"]


@dataclass(frozen=True)
class Fixed:
    """An operand that is part of its op rather than a tensor of the graph. None omits it."""

    value: Array | None


def factor(value: float | Tensor | None) -> Tensor | Fixed:
    """An optional operand that may be a number or a scalar tensor."""
    return value if isinstance(value, Tensor) else Fixed(None if value is None else np.array(value, np.float32))


def optional(value: Tensor | None) -> Tensor | Fixed:
    return Fixed(None) if value is None else value


def integers(values: int | Iterable[int]) -> Fixed:
    return Fixed(np.array(values, np.int64))


def convert_optional_float(value: float | None) -> float | None:
    return None if value is None else float(value)


def check_tensors(**tensors: object) -> None:
    """Raises unless all are tensors of the current graph."""
    check_in_graph(get_current_context().graph, **tensors)


def check_in_graph(graph: Graph, /, **tensors: object) -> None:
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"The input `{name}` is not a Tensor, but {tensor!r}. Make one with popxl.constant.")
        if tensor not in graph:
            raise ValueError(
                f"The input tensor `{name}` is not in the current Graph, {graph}: it is {tensor}. A graph captures "
                "nothing, so pass the tensor to one of its inputs."
            )


def check_tensor_ipu_and_tile_set(**tensors: Tensor) -> None:
    """Constants are wherever they are needed, as are tensors that have no place yet."""
    places = {name: t._pb_tensor.place() for name, t in tensors.items() if not isinstance(t, Constant)}
    for (first, one), (second, other) in itertools.pairwise((n, p) for n, p in places.items() if p):
        subject = f"The input tensors `{first}` and `{second}` are located on different"
        if one.ipu != other.ipu:
            raise ValueError(f"{subject} IPUs, {one.ipu} and {other.ipu}. Move one with ops.ipu_copy.")
        if one.tile_set != other.tile_set:
            raise ValueError(f"{subject} tile sets. Move one with ops.io_tile_copy.")


def settings(**hints: Any) -> _ir.Settings:
    given = {name: hint for name, hint in hints.items() if hint is not None}
    return replace(get_current_context()._get_op_settings(), hints=given)


def add_op(op: _ir.Op, inputs: Mapping[int, Tensor] | Sequence[Tensor], names: Iterable[str]) -> tuple[Tensor, ...]:
    context = get_current_context()
    indexed = inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs)
    context.graph._pb_graph.add_op(op, {index: t._pb_tensor for index, t in indexed}, map(context.scoped, names))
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
        if tensor.dtype.is_complex:
            raise unsupported(f"{op_type} of {tensor.dtype}", "An IPU has no complex numbers.")
    indexed = dict(enumerate(operands.values()))
    literals = {index: operand.value for index, operand in indexed.items() if isinstance(operand, Fixed)}
    op = COMPUTE_OPS[op_type](settings(**(hints or {})), Computation(emit=emit, literals=literals, **computation))
    return add_op(op, {index: t for index, t in indexed.items() if isinstance(t, Tensor)}, names)


def compute(
    op_type: str, emit: Emit, operands: Mapping[str, Tensor | Fixed], *, name: str | None = None, **options: Any
) -> Tensor:
    """Adds one op with one output. If its type ends in "Inplace" and it is no view, it writes its first operand."""
    if op_type.endswith("Inplace") and not options.get("is_view"):
        options["writes"] = 0
    stem = re.sub("^Reduce|(Lhs)?Inplace$", "", op_type).lower()
    return compute_all(op_type, emit, operands, [name or f"{stem}_out"], **options)[0]


def elementwise(op_type: str, emit: Emit, /, **operands: Tensor | Fixed) -> Tensor:
    """An op that a shard can go through, keeping its meta shape."""
    return compute(op_type, emit, operands, meta_shape=None)


def on_reals(operator: Emit, t: Tensor) -> Emit:
    """Extends an operator of floats to an integer tensor, by truncating its result."""
    check_tensors(t=t)
    return chain(convert(np.float64), operator, convert(t.dtype._device)) if t.dtype.is_int else operator


def numbered(name: str, tensors: Iterable[Tensor]) -> dict[str, Tensor]:
    return {f"{name}[{index}]": tensor for index, tensor in enumerate(tensors)}


def normalize_axis(t: Tensor, axis: int) -> int:
    if not -t.rank <= axis < t.rank:
        raise ValueError(f"Axis {axis} is out of range for {t}")
    return axis % t.rank


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    if value not in (choices := list(choices)):
        raise ValueError(f"Invalid {name}: {value!r}. It must be one of {choices}.")
