"""From a session's ONNX model to the graph of one micro-batch."""

from collections.abc import Iterable

import onnx

from tilestep import _core

from ._annotations import IPU, PARTIALS, PHASE
from ._enums import VirtualGraphMode
from ._errors import popart_exception
from ._executable import partials_are_half
from ._metadata import Metadata
from ._model import (
    array_of,
    declared_info,
    find_attribute,
    import_model,
    info_of,
    initializers_of,
    is_external,
    is_static,
    keep_only,
    nodes_in,
    set_array,
    tensor_ids_of,
)
from ._options import SessionOptions
from ._prefixes import PREFIXES, split_state_id
from ._tensor_info import InputShapeInfo, TensorInfo, dtype_of


def check_ids(graph: onnx.GraphProto) -> None:
    """Optimizer state that an earlier session saved is the only thing that may have a reserved id."""
    state = {tensor.name for tensor in graph.initializer if split_state_id(tensor.name)}
    for name in (value.name for value in (*graph.input, *graph.output) if value.name not in state):
        for prefix in (prefix for prefix in PREFIXES.values() if prefix in name):
            raise popart_exception(f"Provided tensor {name} has an invalid name: clash with reserved prefix {prefix}")


def streamed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    initialized = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in initialized]


def supplied_types(graph: onnx.GraphProto, shapes: InputShapeInfo) -> dict[str, TensorInfo]:
    """The types that `shapes` gives, which must cover every input that the model leaves open."""
    types = {}
    for value in streamed_inputs(graph):
        if shapes.has(value.name):
            types[value.name] = shapes.get(value.name)
        elif not is_static(declared_info(value)):
            raise popart_exception(
                f"Input tensor '{value.name}' must be specified in InputShapeInfo, as it has unknown dimensions in the "
                "ONNX model."
            )
    return types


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


def _as_on_replica(model: onnx.ModelProto, replica: int, replicas: int) -> None:
    """Reads in external data, and keeps one replica's value of a variable that differs between groups."""
    metadata = Metadata(model)
    for tensor in initializers_of(model.graph):
        settings = metadata.variable_settings(tensor.name)
        if settings.getGroupCount(replicas) > 1:
            settings.shapeOnReplica(info_of(tensor).shape(), replicas, tensor.name)
            set_array(tensor, array_of(tensor)[settings.getReplicaGrouping(replicas).getGroupAt(replica), ...])
            keep_only(model.graph.input, [value.name != tensor.name for value in model.graph.input])
        elif is_external(tensor):
            set_array(tensor, array_of(tensor))


def import_forward(
    original: onnx.ModelProto,
    options: SessionOptions,
    *,
    input_types: dict[str, TensorInfo],
    wanted: Iterable[str],
    replica: int,
    ipus: int,
    training: bool,
    variables: bool,
) -> _core.ImportedModel:
    """`wanted` ids that the model has survive constant folding. With `variables`, initializers are not constants."""
    model = onnx.ModelProto()
    model.CopyFrom(original)
    graph = model.graph
    _as_on_replica(model, replica, options._replicas())
    _apply_node_options(graph, options)
    if options.virtualGraphMode is VirtualGraphMode.ExecutionPhases:
        _place_phases(graph, max(1, min(ipus, options.executionPhaseSettings.stages)))
    del graph.output[:]
    del graph.value_info[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(tensor_ids_of(graph).intersection(wanted)))
    return import_model(
        model,
        input_types={name: (dtype_of(info.dataType()), info.shape()) for name, info in input_types.items()},
        initializers_as_variables=variables,
        narrow_integers=options.enableSupportedDataTypeCasting,
        training=training,
        seed_as_parameter=True,
        replicas=options._replicas(),
    )
