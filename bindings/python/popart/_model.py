"""Reading and walking ONNX models."""

import copy
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError, EncodeError  # type: ignore[import-untyped]

from tilestep import _core

from ._errors import popart_exception
from ._external_data import change_entries, external_tensors, note_homes, readable_file
from ._tensor_info import TensorInfo, from_onnx_type, to_onnx_type

ModelSource = bytes | str | os.PathLike[str]

ONNX_DOMAINS = ("", "ai.onnx")
GRAPHCORE_DOMAIN = "ai.graphcore"

_MODEL_NAME = "Cannot use the model"
_AT_NODE = re.compile(rf"{_MODEL_NAME}: (?P<node>\w+( '.*?')?( \(.*?:\d+\))?): (?P<fault>.*)", re.DOTALL)


def load_model(source: ModelSource) -> onnx.ModelProto:
    """Takes serialised bytes or a file name. External data stays where it is."""
    if not isinstance(source, bytes | str | os.PathLike):
        raise TypeError(f"a model must be serialised bytes or a file name, not {type(source).__name__}")
    model = onnx.ModelProto()
    try:
        model.ParseFromString(source if isinstance(source, bytes) else Path(source).read_bytes())
        reason = "" if model.HasField("graph") else "it has no graph"
    except (OSError, ValueError, DecodeError) as error:
        reason = str(error)
    if reason:
        what = "the given bytes" if isinstance(source, bytes) else f"the string '{source}'"
        raise popart_exception(
            f"Failed to load a ModelProto from {what}: {reason}. Give the path of an ONNX file, or a serialised model."
        )
    note_homes(model, None if isinstance(source, bytes) else source)
    return model


def serialized(model: onnx.ModelProto) -> bytes:
    try:
        return bytes(model.SerializeToString())
    except EncodeError:
        raise popart_exception(
            "The model is over 2 GiB, which no ONNX model can be. Move its weights out with saveInitializersExternally."
        ) from None


def import_model(model: onnx.ModelProto, **options: Any) -> _core.ImportedModel:
    """Programs match the start of an error's message, so the node that it concerns is named at the end."""
    if external_tensors(model):  # The importer reads them one at a time, from the paths that are checked here.
        model = copy.deepcopy(model)
        for tensor in external_tensors(model):
            change_entries(tensor, location=readable_file(tensor))
    try:
        return _core.import_onnx(_core.OnnxModel.parse(serialized(model), _MODEL_NAME, "/"), as_popart=True, **options)
    except _core.Error as error:
        found = _AT_NODE.fullmatch(str(error))
        raise popart_exception(f"{found['fault']}, in {found['node']}" if found else str(error)) from None


def subgraphs_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph and all that are nested in it."""
    yield graph
    for node in graph.node:
        for subgraph in subgraphs_of(node):
            yield from graphs_in(subgraph)


def nodes_in(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    return (node for nested in graphs_in(graph) for node in nested.node)


def initializers_of(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    return (tensor for nested in graphs_in(graph) for tensor in nested.initializer)


def streamed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    initialized = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in initialized]


def tensor_ids_of(graph: onnx.GraphProto) -> set[str]:
    given = {value.name for value in (*graph.input, *graph.initializer)}
    return given | {name for node in graph.node for name in node.output if name}


def names_read_by(node: onnx.NodeProto) -> list[str]:
    """The node's inputs, and what its subgraphs take from the graphs around them."""
    names = [name for name in node.input if name]
    for graph in subgraphs_of(node):
        local = tensor_ids_of(graph)
        used = [name for inner in graph.node for name in names_read_by(inner)] + [value.name for value in graph.output]
        names += [name for name in used if name not in local]
    return names


def reads_only_shape(node: onnx.NodeProto) -> bool:
    return node.domain in ONNX_DOMAINS and node.op_type in ("Shape", "Size")


def find_attribute(node: onnx.NodeProto, name: str) -> onnx.AttributeProto | None:
    return next((attribute for attribute in node.attribute if attribute.name == name), None)


def keep_only(field: "Iterable[object]", wanted: Iterable[bool]) -> None:
    """Removes the unwanted elements of a repeated protobuf field."""
    for index, keep in reversed(list(enumerate(wanted))):
        if not keep:
            del field[index]  # type: ignore[attr-defined]


def declaration(name: str, info: TensorInfo) -> onnx.ValueInfoProto:
    """A negative size is left open."""
    shape = [size if size >= 0 else None for size in info.shape()]
    return onnx.helper.make_tensor_value_info(name, to_onnx_type(info.dataType()), shape)


def declared_info(value: onnx.ValueInfoProto) -> TensorInfo | None:
    """The declared type, if there is one, with -1 for each size that is symbolic or open."""
    tensor = value.type.tensor_type
    if not tensor.elem_type or not tensor.HasField("shape"):
        return None
    shape = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
    return TensorInfo(from_onnx_type(tensor.elem_type), shape)


def is_static(info: TensorInfo | None) -> bool:
    return info is not None and min(info.shape(), default=0) >= 0
