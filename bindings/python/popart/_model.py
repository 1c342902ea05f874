"""Reading, walking and writing ONNX models."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from tilestep import _core
from tilestep._files import replacing

from ._errors import popart_exception
from ._tensor_info import Array, TensorInfo, from_onnx_type, to_onnx_type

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
    if not isinstance(source, bytes):
        _find_data_beside(model, Path(source).parent)
    return model


def _find_data_beside(model: onnx.ModelProto, folder: Path) -> None:
    """ONNX keeps external data beside the model, and PopART wherever the path leads from the working directory."""
    for tensor in initializers_of(model.graph):
        for entry in tensor.external_data:
            if entry.key == "location" and (folder / entry.value).is_file():
                entry.value = str(folder / entry.value)


def import_model(model: onnx.ModelProto, **options: Any) -> _core.ImportedModel:
    """Programs match the start of an error's message, so the node that it concerns is named at the end."""
    try:
        return _core.import_onnx(_core.OnnxModel.parse(model.SerializeToString(), _MODEL_NAME), **options)
    except _core.Error as error:
        found = _AT_NODE.fullmatch(str(error))
        raise popart_exception(f"{found['fault']}, in {found['node']}" if found else str(error)) from None


def write_file(path: str | os.PathLike[str], content: bytes) -> None:
    try:
        with replacing(Path(path)) as temporary:
            temporary.write_bytes(content)
    except OSError as error:
        raise popart_exception(f"Failed to open file {path}: {error.strerror or error}") from None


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


def info_of(tensor: onnx.TensorProto) -> TensorInfo:
    return TensorInfo(from_onnx_type(tensor.data_type), tensor.dims)


def fills_of(graph: onnx.GraphProto) -> dict[str, TensorInfo]:
    """The types of the inputs whose initializer is a scalar that stands for all of their elements."""
    scalars = {tensor.name for tensor in graph.initializer if not tensor.dims}
    declared = {value.name: declared_info(value) for value in graph.input if value.name in scalars}
    return {name: info for name, info in declared.items() if info and is_static(info) and info.nelms() > 1}


def is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL


def external_place(tensor: onnx.TensorProto) -> tuple[Path, int]:
    """The file that holds the tensor's bytes, and their offset in it."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    if not entries.get("location") or not entries.get("offset", "0").isdecimal():
        raise popart_exception(f"The external data of tensor '{tensor.name}' has no valid location and offset")
    return Path(entries["location"]), int(entries.get("offset", 0))


def set_external_place(tensor: onnx.TensorProto, path: str | os.PathLike[str], offset: int) -> None:
    place = {"location": os.fspath(path), "offset": offset, "length": info_of(tensor).nbytes()}
    entries = [onnx.StringStringEntryProto(key=key, value=str(value)) for key, value in place.items()]
    header = {"name": tensor.name, "data_type": tensor.data_type, "dims": tensor.dims}
    tensor.CopyFrom(onnx.TensorProto(**header, data_location=onnx.TensorProto.EXTERNAL, external_data=entries))


def array_of(tensor: onnx.TensorProto) -> Array:
    try:
        if is_external(tensor):
            path, offset = external_place(tensor)
            with path.open("rb") as file:
                file.seek(offset)
                content = file.read(info_of(tensor).nbytes())
            tensor = onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims, raw_data=content)
        return onnx.numpy_helper.to_array(tensor)
    except (OSError, ValueError, TypeError) as error:
        raise popart_exception(f"Failed to read the data of tensor '{tensor.name}': {error}") from None


def set_array(tensor: onnx.TensorProto, array: Array) -> None:
    tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))


def save_externally(graph: onnx.GraphProto, ids: list[str], filename: str | os.PathLike[str]) -> None:
    """Moves initializers' data to the end of a file."""
    initializers = {tensor.name: tensor for tensor in graph.initializer}
    for name in ids:
        if name not in initializers:
            raise popart_exception(f"Tensor '{name}' is not an initializer")
        if is_external(initializers[name]):
            raise popart_exception(f"Tensor '{name}' already has an external data_location")
    content = bytearray(Path(filename).read_bytes() if Path(filename).is_file() else b"")
    offsets = {}
    for name in dict.fromkeys(ids):
        offsets[name] = len(content)
        content += array_of(initializers[name]).tobytes()
    write_file(filename, bytes(content))
    for name, offset in offsets.items():
        set_external_place(initializers[name], filename, offset)
