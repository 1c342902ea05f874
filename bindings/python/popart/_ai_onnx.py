"""`builder.aiOnnx`: the methods follow from ONNX's own schemas."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import onnx
from onnx.defs import OpSchema

from ._arguments import integer, integers, real, reals, text, texts, unchanged
from ._errors import popart_exception
from ._opset import ARGS, CONTEXT, NUM_OUTPUTS, REQUIRED, Node, Operator, Parameter
from ._tensor_info import data_type_of, device_array, to_onnx_type

if TYPE_CHECKING:
    from ._builder import Builder

VERSIONS = range(6, 12)

_PYTHON_KEYWORDS = ("And", "If", "Not", "Or", "Xor")
_ATTRIBUTES_LEFT_OUT = ("auto_pad", "consumed_inputs")


def tensor(value: Any) -> onnx.TensorProto:
    return onnx.numpy_helper.from_array(device_array(value))


def subgraph(builder: Any) -> "Builder":
    if not hasattr(builder, "_graph_for"):
        raise TypeError(f"a builder from createSubgraphBuilder() is expected, not {type(builder).__name__}")
    return builder  # type: ignore[no-any-return]


def type_number(name: Any) -> int:
    return to_onnx_type(data_type_of(name))


_CONVERSIONS: dict[OpSchema.AttrType, Callable[[Any], Any]] = {
    OpSchema.AttrType.INT: integer,
    OpSchema.AttrType.INTS: integers,
    OpSchema.AttrType.FLOAT: real,
    OpSchema.AttrType.FLOATS: reals,
    OpSchema.AttrType.STRING: text,
    OpSchema.AttrType.STRINGS: texts,
    OpSchema.AttrType.TENSOR: tensor,
    OpSchema.AttrType.GRAPH: subgraph,
}


def check_window_length(name: str, length: int, spatial: int) -> None:
    if name in ("pads", "outPads") and length not in (0, 2 * spatial):
        raise popart_exception(
            f"Padding vector (length {length}) does not have 2 values for each spatial dimension {spatial}"
        )
    if name not in ("pads", "outPads") and length not in (0, spatial):
        raise popart_exception(f"Length of {name} vector {length} != number of spatial dimensions {spatial}")


def _check_window(builder: "Builder", node: Node) -> None:
    """For convolutions and pools. Shapes that cannot be worked out yet are left for the session to report."""
    info = builder._known_info(node.inputs[0])
    if info is None:
        return
    spatial = info.rank() - 2
    if spatial < 1:
        raise popart_exception(f"Input tensor has no spatial dimensions: {node.inputs[0]} is {info.shape()}")
    for name in ("strides", "pads", "dilations"):
        check_window_length(name, len(node.attributes.get(name, ())), spatial)
    if node.type == "Conv" and (weights := builder._known_info(node.inputs[1])) and weights.rank() == info.rank():
        _check_kernel(node, info.shape()[2:], weights.shape()[2:])


def _check_kernel(node: Node, sizes: list[int], kernel: list[int]) -> None:
    if (stated := node.attributes.get("kernel_shape")) and stated != kernel:
        raise popart_exception(
            f"kernel_shape, {stated}, does not match that of the weights '{node.inputs[1]}', {kernel}"
        )
    pads = node.attributes.get("pads") or [0] * 2 * len(sizes)
    strides, dilations = (node.attributes.get(name) or [1] * len(sizes) for name in ("strides", "dilations"))
    for axis, size in enumerate(sizes):
        padded, extent = size + pads[axis] + pads[axis + len(sizes)], (kernel[axis] - 1) * dilations[axis] + 1
        if size > 0 and padded + strides[axis] < extent:
            raise popart_exception(
                f"Window parameter values combine to give an invalid spatial output shape: on axis {axis + 2}, the "
                f"window spans {extent} and the padded input {padded}"
            )


def _check_activations(builder: "Builder", node: Node) -> None:
    if node.attributes.get("activations") == []:
        raise popart_exception("RNN op only supports 1 activation for each direction, but was given none")


def _check_pads(builder: "Builder", node: Node) -> None:
    info, pads = builder._known_info(node.inputs[0]), node.attributes.get("pads")
    if info and pads is not None and len(pads) != 2 * info.rank():
        raise popart_exception(
            f"Padding vector (length {len(pads)}) doesn't have 2 entries per input dimension {info.rank()}"
        )


def _dense_constant(builder: "Builder", node: Node) -> None:
    sparse = node.attributes.pop("is_value_sparse", False)
    if isinstance(sparse, str):  # The name, in the place that it has in every earlier opset.
        node.context = sparse
    elif sparse:
        raise popart_exception("Attributes of type `sparse_value' are not supported in the Constant op")


def _attach_subgraphs(builder: "Builder", node: Node) -> None:
    """A branch takes no arguments, and a body one for each of the node's inputs."""
    count = 0 if node.type == "If" else len(node.inputs)
    for name in node.attributes.keys() & {"body", "then_branch", "else_branch"}:
        node.attributes[name] = node.attributes[name]._graph_for(count)


_ADJUSTMENTS = {
    "AveragePool": _check_window,
    "Conv": _check_window,
    "MaxPool": _check_window,
    "Pad": _check_pads,
    "RNN": _check_activations,
    "Constant": _dense_constant,
    "If": _attach_subgraphs,
    "Loop": _attach_subgraphs,
    "Scan": _attach_subgraphs,
}


def _attribute_parameters(schema: OpSchema) -> list[Parameter]:
    """The required attributes and then the others, each in alphabetical order."""
    if schema.name == "Cast":
        return [Parameter("to", type_number, REQUIRED)]
    if schema.name == "Constant":
        sparse = [Parameter("is_value_sparse", unchanged)] if "sparse_value" in schema.attributes else []
        return [Parameter("value", tensor, REQUIRED), *sparse]
    return [
        Parameter(attribute.name, _CONVERSIONS[attribute.type], REQUIRED if attribute.required else None)
        for attribute in sorted(schema.attributes.values(), key=lambda each: (not each.required, each.name))
        if attribute.name not in _ATTRIBUTES_LEFT_OUT and attribute.type in _CONVERSIONS
    ]


def _operator(schema: OpSchema) -> Operator:
    parameters = [ARGS] if schema.max_input else []
    if schema.min_output != schema.max_output:
        parameters.append(NUM_OUTPUTS)
    return Operator(
        schema.name,
        (*parameters, *_attribute_parameters(schema), CONTEXT),
        inputs=(schema.min_input, schema.max_input),
        outputs=max(schema.min_output, 1),
        most_outputs=schema.max_output,
        returns_list=schema.max_output > 1,
        adjust=_ADJUSTMENTS.get(schema.name),
    )


def schemas(version: int) -> dict[str, OpSchema]:
    """The definitions that are in force in an opset."""
    history = sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version)
    return {schema.name: schema for schema in history if schema.domain == "" and schema.since_version <= version}


@functools.cache
def operators(version: int) -> dict[str, Operator]:
    return {
        ("logical_" if name in _PYTHON_KEYWORDS else "") + name.lower(): _operator(schema)
        for name, schema in schemas(version).items()
    }
