"""Edits of whole ONNX models."""

import os
from collections.abc import Iterable

import numpy as np
import onnx

from ._arguments import tensor_ids
from ._enums import DataType
from ._errors import popart_exception
from ._initializers import array_of, holds_floats, make_constants, set_array
from ._model import ModelSource, graphs_in, keep_only, load_model, names_read_by, nodes_in, serialized
from ._saving import save_externally
from ._tensor_info import Array, dtype_of, to_onnx_type

__all__ = ["GraphTransformer"]

_TYPE_ATTRIBUTES = ("to", "dtype", "data_type")


def _in_range(tensor: onnx.TensorProto, target: DataType, clip: bool) -> Array:
    values, dtype = array_of(tensor), dtype_of(target)
    if dtype.kind == "i" and values.dtype.itemsize > dtype.itemsize:
        clipped = np.clip(values, np.iinfo(dtype).min, np.iinfo(dtype).max)
        if not clip and not np.array_equal(clipped, values):
            raise popart_exception(
                f"In convertINT64ToINT32, cannot cast int64 to int32: '{tensor.name}' has a number that is too large. "
                "Pass clip=True to saturate it."
            )
        values = clipped
    return np.asarray(values, dtype)


class GraphTransformer:
    def __init__(self, modelProtoOrFilename: ModelSource) -> None:
        self._model = load_model(modelProtoOrFilename)

    def getModelProto(self) -> bytes:
        return serialized(self._model)

    def _convert(self, source: DataType, target: DataType, clip: bool = False) -> None:
        """Changes the type wherever the model names it."""
        old, new = to_onnx_type(source), to_onnx_type(target)
        graphs = list(graphs_in(self._model.graph))
        attributes = [attribute for node in nodes_in(self._model.graph) for attribute in node.attribute]
        tensors = [*(tensor for graph in graphs for tensor in graph.initializer), *(each.t for each in attributes)]
        converted = [(tensor, _in_range(tensor, target, clip)) for tensor in tensors if tensor.data_type == old]
        for tensor, values in converted:
            set_array(tensor, values)
        for value in (value for graph in graphs for value in (*graph.input, *graph.output, *graph.value_info)):
            if value.type.tensor_type.elem_type == old:
                value.type.tensor_type.elem_type = new
        for attribute in attributes:
            if attribute.name in _TYPE_ATTRIBUTES and attribute.i == old:
                attribute.i = new

    def convertFloatsToHalfs(self) -> None:
        self._convert(DataType.FLOAT, DataType.FLOAT16)

    def convertDoublesToFloats(self) -> None:
        self._convert(DataType.DOUBLE, DataType.FLOAT)

    def convertDoublesToHalfs(self) -> None:
        self._convert(DataType.DOUBLE, DataType.FLOAT16)

    def convertBFloats16ToFloat32(self) -> None:
        self._convert(DataType.BFLOAT16, DataType.FLOAT)

    def convertUINT8ToINT32(self) -> None:
        self._convert(DataType.UINT8, DataType.INT32)

    def convertUINT16ToINT32(self) -> None:
        self._convert(DataType.UINT16, DataType.INT32)

    def convertINT8ToINT32(self) -> None:
        self._convert(DataType.INT8, DataType.INT32)

    def convertINT16ToINT32(self) -> None:
        self._convert(DataType.INT16, DataType.INT32)

    def convertINT64ToINT32(self, clip: bool = False) -> None:
        self._convert(DataType.INT64, DataType.INT32, clip)

    def convertInitializersToConstants(self, ids: Iterable[str]) -> None:
        """Constants are not trained."""
        make_constants(self._model.graph, tensor_ids(ids, "ids"))

    def convertAllFixedPointInitializersToConstants(self) -> None:
        initializers = self._model.graph.initializer
        self.convertInitializersToConstants([tensor.name for tensor in initializers if not holds_floats(tensor)])

    def prepareNodesForTraining(self) -> None:
        """Gives batch normalisations the five outputs that make them use and track the batch's statistics."""
        for node in nodes_in(self._model.graph):
            if node.op_type == "BatchNormalization" and len(node.output) == 1:
                names = ("running_mean", "running_var", "saved_mean", "saved_var")
                node.output.extend([f"{node.output[0]}/{name}" for name in names])

    def removeUnusedInputs(self) -> None:
        graph = self._model.graph
        used = {name for node in graph.node for name in names_read_by(node)} | {value.name for value in graph.output}
        keep_only(graph.input, [value.name in used for value in graph.input])
        keep_only(graph.initializer, [tensor.name in used for tensor in graph.initializer])

    def saveInitializersExternally(self, ids: Iterable[str], filename: str | os.PathLike[str]) -> None:
        save_externally(self._model, tensor_ids(ids, "ids"), filename)
