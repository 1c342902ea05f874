"""From a session's ONNX model to the graph of one micro-batch."""

import onnx

from tilestep import _core

from ._annotations import IPU, MEMORY_PROPORTION, PARTIALS, PHASE
from ._enums import VirtualGraphMode
from ._executable import convolution_memory_proportion, partials_are_half
from ._initializers import holds_floats, keep_slice, make_constants
from ._model import (
    declaration,
    find_attribute,
    import_model,
    initializers_of,
    keep_only,
    names_read_by,
    nodes_in,
    reads_only_shape,
    streamed_inputs,
    tensor_ids_of,
)
from ._options import SessionOptions
from ._request import Request
from ._tensor_info import InputShapeInfo

# The positions of the operands that must be known before a run. The reductions' axes are such operands too.
_SHAPE_OPERANDS = {
    "ConstantOfShape": (0,),
    "CumSum": (1,),
    "Expand": (1,),
    "Loop": (0,),
    "MaxUnpool": (2,),
    "OneHot": (1,),
    "Pad": (1, 3),
    "Range": (0, 1, 2),
    "Reshape": (1,),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
    "Split": (1,),
    "Squeeze": (1,),
    "Tile": (1,),
    "TopK": (1,),
    "Unsqueeze": (1,),
    "Upsample": (1,),
}


def _set_default(node: onnx.NodeProto, name: str, value: float | str) -> None:
    if find_attribute(node, name) is None:
        node.attribute.append(onnx.helper.make_attribute(name, value))


def _apply_node_options(graph: onnx.GraphProto, options: SessionOptions) -> None:
    """Writes the options that concern one kind of operator on its nodes."""
    half = partials_are_half(options.convolutionOptions.get("partialsType", ""), "partialsType")
    proportion = convolution_memory_proportion(options)
    for node in nodes_in(graph):
        if node.op_type in ("Conv", "ConvTranspose", "MultiConv"):
            _set_default(node, PARTIALS, "half" if half else "float")
            if proportion:
                _set_default(node, MEMORY_PROPORTION, proportion)
        if node.op_type == "GroupNormalization" and node.domain and options.groupNormStridedChannelGrouping:
            _set_default(node, "strided", 1)


def _place_phases(graph: onnx.GraphProto, ipus: int) -> None:
    """Execution phases take turns on the IPUs. A node with neither a phase nor an IPU follows the one before it."""
    ipu = 0
    for node in nodes_in(graph):
        if tag := find_attribute(node, IPU):
            ipu = tag.i
        elif phase := find_attribute(node, PHASE):
            ipu = phase.i % ipus
        _set_default(node, IPU, ipu)


def _declare_inputs(graph: onnx.GraphProto, shapes: InputShapeInfo) -> None:
    """An InputShapeInfo overrides whatever the model declares."""
    for value in streamed_inputs(graph):
        if shapes.has(value.name):
            value.CopyFrom(declaration(value.name, shapes.get(value.name)))


def _as_on_replica(graph: onnx.GraphProto, request: Request, replica: int) -> None:
    """Keeps one replica's value of a variable that differs between groups."""
    for tensor in initializers_of(graph):
        if grouping := request.grouped_weights.get(tensor.name):
            settings = request.variable_settings(tensor.name)
            shape = settings.shapeOnReplica(tensor.dims, grouping.getNumReplicas(), tensor.name)
            keep_slice(tensor, grouping.getGroupAt(replica), shape)
            keep_only(graph.input, [value.name != tensor.name for value in graph.input])


def _initializers_deciding_shapes(graph: onnx.GraphProto) -> list[str]:
    """A float counts only as such an operand itself: further back it may be a weight that only lends its type."""
    operands: set[str] = set()
    sources: set[str] = set()
    for node in reversed(list(nodes_in(graph))):
        positions = (1,) if node.op_type.startswith("Reduce") else _SHAPE_OPERANDS.get(node.op_type, ())
        operands.update(name for position, name in enumerate(node.input) if name and position in positions)
        if not reads_only_shape(node) and any(name in operands or name in sources for name in node.output):
            sources.update(names_read_by(node))
    return [
        tensor.name
        for tensor in graph.initializer
        if tensor.name in operands or (tensor.name in sources and not holds_floats(tensor))
    ]


def import_forward(request: Request, replica: int) -> _core.ImportedModel:
    """The anchors and the loss become the model's outputs, so that they survive constant folding."""
    model, options = onnx.ModelProto(), request.options
    model.CopyFrom(request.model)
    graph = model.graph
    _declare_inputs(graph, request.shapes)
    _as_on_replica(graph, request, replica)
    if request.has_variables:
        make_constants(graph, _initializers_deciding_shapes(graph))
    _apply_node_options(graph, options)
    if options.virtualGraphMode is VirtualGraphMode.ExecutionPhases:
        _place_phases(graph, max(1, min(request.ipus_per_replica, options.executionPhaseSettings.stages)))
    del graph.output[:]
    del graph.value_info[:]
    wanted = tensor_ids_of(graph) & {*request.anchors, request.loss}
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(wanted))
    return import_model(
        model,
        initializers_as_variables=request.has_variables,
        narrow_integers=options.enableSupportedDataTypeCasting,
        training=request.is_training,
        seed_as_parameter=True,
        replicas=options._replicas(),
    )
