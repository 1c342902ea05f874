"""Operators that users register with Tilestep. PopXL itself has no such function."""

from collections.abc import Mapping
from typing import Any, TypeAlias, overload

from popxl._arguments import as_int
from popxl._graph import Graph, Settings
from popxl._graph.compute import Computation, ComputeOp, custom_op_class
from popxl._graph.emit import Emit
from popxl.ops._building import add_op, settings
from popxl.ops._checks import check_tensors, refuse_complex
from popxl.ops.utils import check_tensor_ipu_and_tile_set
from popxl.tensor import Tensor
from tilestep import _core

Ids: TypeAlias = Mapping[int, str]


def _registered(name: str, outputs: int, attributes: Mapping[str, Any]) -> Emit:
    given = {key: value for key, value in attributes.items() if value is not None}
    return lambda builder, operands: _core.apply_op(builder, name, operands, given, outputs, _core.default_opset)


def add_with_ids(
    op_type: str, computation: Computation, graph: Graph, inputs: Ids, outputs: Ids, settings: Settings
) -> ComputeOp:
    """Adds an op as PopART's bindings do: by the ids of its tensors, and leaving `_op_created` to the caller."""
    op = graph.adopt(custom_op_class(op_type)(settings, computation))
    try:
        for index, tensor_id in inputs.items():
            op.connectInTensor(index, tensor_id)
        specs = op.infer()
    except BaseException:
        graph.eraseOp(op.id)
        raise
    for index, tensor_id in outputs.items():
        op.connect_output(index, graph.add_tensor_with_id(tensor_id, specs[index]))
    return op


def custom_op_in_graph(
    name: str, graph: Graph, inputs: Ids, outputs: Ids, settings: Settings, /, **attributes: Any
) -> ComputeOp:
    """`custom_op` for a module that stands in for a compiled one, whose `createOpInGraph` has these arguments."""
    computation = Computation(emit=_registered(name, len(outputs), attributes))
    return add_with_ids(name.rpartition("::")[2], computation, graph, inputs, outputs, settings)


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
    omitted = {index: None for index, t in enumerate(inputs) if t is None}
    op = custom_op_class(op_type)(settings(), Computation(emit=_registered(name, count, attributes), literals=omitted))
    results = add_op(op, tensors, [f"{op_type.lower()}_out"] * count)
    return results[0] if outputs is None else results
