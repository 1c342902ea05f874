"""The values of a model's initializers: in the model itself, in a file beside it, or as a fill."""

import numpy as np
import onnx

from ._enums import DataType
from ._errors import popart_exception
from ._external_data import change_entries, is_external, offset_of, readable_file
from ._model import declared_info, is_static, keep_only
from ._tensor_info import Array, TensorInfo, dtype_of, from_onnx_type


def info_of(tensor: onnx.TensorProto) -> TensorInfo:
    return TensorInfo(from_onnx_type(tensor.data_type), tensor.dims)


def holds_floats(tensor: onnx.TensorProto) -> bool:
    return from_onnx_type(tensor.data_type) in (DataType.FLOAT, DataType.FLOAT16, DataType.BFLOAT16, DataType.DOUBLE)


def fills_of(graph: onnx.GraphProto) -> dict[str, TensorInfo]:
    """The types of the inputs whose initializer is a scalar that stands for all of their elements."""
    scalars = {tensor.name for tensor in graph.initializer if not tensor.dims}
    declared = {value.name: declared_info(value) for value in graph.input if value.name in scalars}
    return {name: info for name, info in declared.items() if info and is_static(info) and info.nelms() > 1}


def array_of(tensor: onnx.TensorProto) -> Array:
    try:
        if not is_external(tensor):
            return onnx.numpy_helper.to_array(tensor)
        info, file, offset = info_of(tensor), readable_file(tensor), offset_of(tensor)
        if not file.is_file() or file.stat().st_size < offset + info.nbytes():
            raise ValueError(f"{file} is missing or cut short: {info.nbytes()} bytes are needed from offset {offset}")
        return np.fromfile(file, dtype_of(info.dataType()), info.nelms(), offset=offset).reshape(info.shape())
    except (OSError, ValueError, TypeError) as error:
        raise popart_exception(f"Failed to read the data of tensor '{tensor.name}': {error}") from None


def keep_slice(tensor: onnx.TensorProto, index: int, shape: list[int]) -> None:
    """Keeps one entry of the first dimension, in this shape. External data is not read."""
    if is_external(tensor):
        tensor.dims[:] = shape
        length = info_of(tensor).nbytes()
        change_entries(tensor, offset=offset_of(tensor) + index * length, length=length)
    else:
        set_array(tensor, array_of(tensor)[index].reshape(shape))


def set_array(tensor: onnx.TensorProto, array: Array) -> None:
    tensor.CopyFrom(onnx.numpy_helper.from_array(array, tensor.name))


def make_constants(graph: onnx.GraphProto, ids: list[str]) -> None:
    """Replaces initializers by Constant nodes."""
    initializers, fills = {tensor.name: tensor for tensor in graph.initializer}, fills_of(graph)
    for name in ids:
        if name not in initializers:
            raise popart_exception(f"TensorId {name} not in the model initalizers")
    for name in reversed(dict.fromkeys(ids)):
        tensor = initializers[name]
        if name in fills:
            tensor = onnx.numpy_helper.from_array(np.full(fills[name].shape(), array_of(tensor)), name)
        graph.node.insert(0, onnx.helper.make_node("Constant", [], [name], value=tensor))
    keep_only(graph.input, [value.name not in ids for value in graph.input])
    keep_only(graph.initializer, [tensor.name not in ids for tensor in graph.initializer])
