"""The values of a model's initializers: in the model itself, in a file beside it, or as a fill."""

import os
from pathlib import Path

import numpy as np
import onnx

from ._enums import DataType
from ._errors import popart_exception
from ._model import declared_info, external_entries, is_static, keep_only, write_file
from ._tensor_info import Array, TensorInfo, from_onnx_type


def info_of(tensor: onnx.TensorProto) -> TensorInfo:
    return TensorInfo(from_onnx_type(tensor.data_type), tensor.dims)


def holds_floats(tensor: onnx.TensorProto) -> bool:
    return from_onnx_type(tensor.data_type) in (DataType.FLOAT, DataType.FLOAT16, DataType.BFLOAT16, DataType.DOUBLE)


def fills_of(graph: onnx.GraphProto) -> dict[str, TensorInfo]:
    """The types of the inputs whose initializer is a scalar that stands for all of their elements."""
    scalars = {tensor.name for tensor in graph.initializer if not tensor.dims}
    declared = {value.name: declared_info(value) for value in graph.input if value.name in scalars}
    return {name: info for name, info in declared.items() if info and is_static(info) and info.nelms() > 1}


def is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == onnx.TensorProto.EXTERNAL


def external_place(tensor: onnx.TensorProto) -> tuple[Path, int]:
    """The file that holds the tensor's bytes, and their offset in it."""
    entries = external_entries(tensor)
    if not entries.get("location") or not entries.get("offset", "0").isdecimal():
        raise popart_exception(f"The external data of tensor '{tensor.name}' has no valid location and offset")
    return Path(entries.get("basepath", ""), entries["location"]), int(entries.get("offset", 0))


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


def make_constants(graph: onnx.GraphProto, ids: list[str]) -> None:
    """Replaces initializers by Constant nodes."""
    initializers, fills = {tensor.name: tensor for tensor in graph.initializer}, fills_of(graph)
    for name in ids:
        if name not in initializers:
            raise popart_exception(f"TensorId {name} not in the model initalizers")
    for name in reversed(dict.fromkeys(ids)):
        value = array_of(initializers[name])
        tensor = onnx.numpy_helper.from_array(np.full(fills[name].shape(), value) if name in fills else value, name)
        graph.node.insert(0, onnx.helper.make_node("Constant", [], [name], value=tensor))
    keep_only(graph.input, [value.name not in ids for value in graph.input])
    keep_only(graph.initializer, [tensor.name not in ids for tensor in graph.initializer])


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
