"""From a session's ONNX model to the graph of one micro-batch."""

import numpy as np
import onnx

from tilestep import _core

from ._annotations import MEMORY_PROPORTION, PARTIALS
from ._executable import convolution_memory_proportion, partials_are_half
from ._initializers import holds_floats, info_of, keep_slice
from ._model import (
    declaration,
    find_attribute,
    import_model,
    initializers_of,
    keep_only,
    nodes_in,
    streamed_inputs,
    tensor_ids_of,
)
from ._options import SessionOptions
from ._request import Request
from ._tensor_info import InputShapeInfo, dtype_of

_MOST_ELEMENTS_READ = 256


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


def _without_weights(source: onnx.ModelProto, request: Request) -> onnx.ModelProto:
    """A copy in which each large variable is a fill of zeros. No shape depends on a float of that size."""
    model = onnx.ModelProto(**{field.name: value for field, value in source.ListFields() if field.name != "graph"})
    kept = {field.name: value for field, value in source.graph.ListFields() if field.name != "initializer"}
    model.graph.CopyFrom(onnx.GraphProto(**kept))
    fills = {}
    for tensor in source.graph.initializer:
        info = info_of(tensor)
        if holds_floats(tensor) and info.nelms() > _MOST_ELEMENTS_READ and tensor.name not in request.grouped_weights:
            fills[tensor.name] = declaration(tensor.name, info)
            tensor = onnx.numpy_helper.from_array(np.zeros((), dtype_of(info.dataType())), tensor.name)
        model.graph.initializer.append(tensor)
    keep_only(model.graph.input, [value.name not in fills for value in model.graph.input])
    model.graph.input.extend(fills.values())
    return model


def import_forward(request: Request, replica: int, weightless: bool) -> _core.ImportedModel:
    """The anchors and the loss become the model's outputs, so that they survive constant folding."""
    model, options = onnx.ModelProto(), request.options
    model.CopyFrom(_without_weights(request.model, request) if weightless and request.has_variables else request.model)
    graph = model.graph
    _declare_inputs(graph, request.shapes)
    _as_on_replica(graph, request, replica)
    _apply_node_options(graph, options)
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
