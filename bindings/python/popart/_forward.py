"""From a session's ONNX model to the graph of one micro-batch."""

import onnx

from tilestep import _core

from ._annotations import IPU, PARTIALS, PHASE
from ._enums import VirtualGraphMode
from ._executable import partials_are_half
from ._initializers import array_of, is_external, set_array
from ._model import (
    find_attribute,
    import_model,
    initializers_of,
    keep_only,
    nodes_in,
    tensor_ids_of,
)
from ._options import SessionOptions
from ._request import Request
from ._tensor_info import dtype_of


def _set_default(node: onnx.NodeProto, name: str, value: int | str) -> None:
    if find_attribute(node, name) is None:
        node.attribute.append(onnx.helper.make_attribute(name, value))


def _apply_node_options(graph: onnx.GraphProto, options: SessionOptions) -> None:
    """Writes the options that concern one kind of operator on its nodes."""
    half = partials_are_half(options.convolutionOptions.get("partialsType", ""), "partialsType")
    for node in nodes_in(graph):
        if node.op_type in ("Conv", "ConvTranspose", "MultiConv"):
            _set_default(node, PARTIALS, "half" if half else "float")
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


def _as_on_replica(graph: onnx.GraphProto, request: Request, replica: int) -> None:
    """Reads in external data, and keeps one replica's value of a variable that differs between groups."""
    for tensor in initializers_of(graph):
        if grouping := request.grouped_weights.get(tensor.name):
            settings = request.metadata.variable_settings(tensor.name)
            settings.shapeOnReplica(tensor.dims, grouping.getNumReplicas(), tensor.name)  # Checks the shape.
            set_array(tensor, array_of(tensor)[grouping.getGroupAt(replica), ...])
            keep_only(graph.input, [value.name != tensor.name for value in graph.input])
        elif is_external(tensor):
            set_array(tensor, array_of(tensor))


def import_forward(request: Request, replica: int) -> _core.ImportedModel:
    """The anchors and the loss become the model's outputs, so that they survive constant folding."""
    model, options = onnx.ModelProto(), request.options
    model.CopyFrom(request.model)
    graph = model.graph
    _as_on_replica(graph, request, replica)
    _apply_node_options(graph, options)
    if options.virtualGraphMode is VirtualGraphMode.ExecutionPhases:
        _place_phases(graph, max(1, min(request.ipus_per_replica, options.executionPhaseSettings.stages)))
    del graph.output[:]
    del graph.value_info[:]
    wanted = tensor_ids_of(graph) & {*request.anchors, request.loss}
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(wanted))
    supplied = {name: request.shapes.get(name) for name in request.inputs if request.shapes.has(name)}
    return import_model(
        model,
        input_types={name: (dtype_of(info.dataType()), info.shape()) for name, info in supplied.items()},
        initializers_as_variables=request.has_variables,
        narrow_integers=options.enableSupportedDataTypeCasting,
        training=request.is_training,
        seed_as_parameter=True,
        replicas=options._replicas(),
    )
