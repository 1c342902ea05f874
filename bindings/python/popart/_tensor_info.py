"""Element types and shapes."""

import math
from collections.abc import Iterable
from typing import Any

import ml_dtypes
import numpy as np
import onnx
from numpy.typing import NDArray

from tilestep._names import did_you_mean

from ._arguments import checked, integers
from ._enums import DataType
from ._errors import popart_exception

__all__ = ["InputShapeInfo", "TensorInfo", "getTensorInfo"]

Array = NDArray[Any]

_DTYPES: dict[DataType, np.dtype[Any]] = {
    DataType.UINT8: np.dtype(np.uint8),
    DataType.INT8: np.dtype(np.int8),
    DataType.UINT16: np.dtype(np.uint16),
    DataType.INT16: np.dtype(np.int16),
    DataType.INT32: np.dtype(np.int32),
    DataType.INT64: np.dtype(np.int64),
    DataType.UINT32: np.dtype(np.uint32),
    DataType.UINT64: np.dtype(np.uint64),
    DataType.BOOL: np.dtype(np.bool_),
    DataType.FLOAT: np.dtype(np.float32),
    DataType.FLOAT16: np.dtype(np.float16),
    DataType.BFLOAT16: np.dtype(ml_dtypes.bfloat16),
    DataType.FLOAT8_143: np.dtype(ml_dtypes.float8_e4m3fnuz),
    DataType.FLOAT8_152: np.dtype(ml_dtypes.float8_e5m2fnuz),
    DataType.DOUBLE: np.dtype(np.float64),
    DataType.COMPLEX64: np.dtype(np.complex64),
    DataType.COMPLEX128: np.dtype(np.complex128),
    DataType.STRING: np.dtype(object),
}
_DATA_TYPES = {dtype: data_type for data_type, dtype in _DTYPES.items()}
_BY_NAME = {dtype.name.upper(): data_type for data_type, dtype in _DTYPES.items()} | dict(DataType.__members__)
_NOT_ON_DEVICE = {DataType.DOUBLE, DataType.COMPLEX64, DataType.COMPLEX128, DataType.STRING}


def data_type_of(given: Any) -> DataType:
    """Takes a DataType, a NumPy dtype, or the name of either in any case. So "float" is FLOAT, not NumPy's double."""
    if isinstance(given, DataType):
        return given
    if isinstance(given, str):
        found = _BY_NAME.get(given.upper())
    elif isinstance(given, np.dtype | type):
        found = _DATA_TYPES.get(np.dtype(given))
    else:
        raise TypeError(f"expected a data type, not {type(given).__name__}")
    if found is None:
        hint = did_you_mean(str(given), DataType.__members__)
        raise popart_exception(f"No string {given} registered in map to DataType{hint}")
    return found


def type_name(dtype: np.dtype[Any]) -> str:
    """PopART's name for it, if it has one."""
    return _DATA_TYPES[dtype].name if dtype in _DATA_TYPES else str(dtype)


def dtype_of(data_type: DataType) -> np.dtype[Any]:
    if data_type not in _DTYPES:
        raise popart_exception(f"The data type {data_type.name} has no elements")
    return _DTYPES[data_type]


def to_onnx_type(data_type: DataType) -> int:
    if data_type is DataType.UNDEFINED:
        return onnx.TensorProto.UNDEFINED
    return int(onnx.helper.np_dtype_to_tensor_dtype(dtype_of(data_type)))


def from_onnx_type(number: int) -> DataType:
    if number == onnx.TensorProto.UNDEFINED:
        return DataType.UNDEFINED
    return data_type_of(onnx.helper.tensor_dtype_to_np_dtype(number))


def device_array(value: Any) -> Array:
    """`value` as an array, if a device can hold its type."""
    array = np.asarray(value)
    if _DATA_TYPES.get(array.dtype, DataType.STRING) in _NOT_ON_DEVICE:
        raise popart_exception(
            f"No numpy type {array.dtype} registered in map to DataType. Convert the array to float32, float16, bool "
            "or an integer type."
        )
    return array


class TensorInfo:
    """A data type and a shape: `TensorInfo("FLOAT", [2, 3])`, or `TensorInfo(array)`."""

    def __init__(self, dataType: Any, shape: Iterable[int] | None = None, /) -> None:
        if shape is None:
            if not isinstance(dataType, np.ndarray | np.generic):
                raise TypeError("TensorInfo takes a data type and a shape, or one NumPy array")
            dataType, shape = dataType.dtype, dataType.shape
        self._data_type = data_type_of(dataType)
        self._shape = integers(shape)
        self._meta_shape: list[int] = []

    def set(self, dataType: Any, shape: Iterable[int] | None = None, metaShape: Iterable[int] | None = None) -> None:
        if isinstance(dataType, onnx.TensorProto):
            dataType, shape = from_onnx_type(dataType.data_type), dataType.dims
        self._data_type = data_type_of(dataType)
        if shape is not None:
            self._shape = integers(shape)
        if metaShape is not None:
            self._meta_shape = integers(metaShape)

    def dataType(self) -> DataType:
        return self._data_type

    def data_type(self) -> str:
        return self._data_type.name

    def data_type_lcase(self) -> str:
        """NumPy's name for the type."""
        return dtype_of(self._data_type).name

    def shape(self) -> list[int]:
        return list(self._shape)

    def metaShape(self) -> list[int]:
        return list(self._meta_shape)

    def rank(self) -> int:
        return len(self._shape)

    def dim(self, i: int) -> int:
        if not 0 <= i < self.rank():
            raise popart_exception(f"Invalid input dimension {i}, tensor of rank {self.rank()}")
        return self._shape[i]

    def nelms(self) -> int:
        return math.prod(self._shape)

    def nbytes(self) -> int:
        return self.nelms() * dtype_of(self._data_type).itemsize

    def strides(self, shape: Iterable[int] | None = None) -> list[int]:
        """Row-major strides in bytes."""
        sizes = self._shape if shape is None else integers(shape)
        return [math.prod(sizes[axis + 1 :]) * dtype_of(self._data_type).itemsize for axis in range(len(sizes))]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TensorInfo) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"TensorInfo({self.data_type()!r}, {self._shape})"


def getTensorInfo(array: Array, /) -> TensorInfo:
    return TensorInfo(array)


class InputShapeInfo:
    """The types of the inputs whose dimensions the model leaves symbolic."""

    def __init__(self) -> None:
        self._infos: dict[str, TensorInfo] = {}

    def add(self, tensor_id: str, info: TensorInfo, /) -> None:
        self._infos[checked(tensor_id, str, "the tensor id")] = checked(info, TensorInfo, "the tensor's info")

    def has(self, tensor_id: str, /) -> bool:
        return tensor_id in self._infos

    def get(self, tensor_id: str, /) -> TensorInfo:
        if not self.has(tensor_id):
            raise popart_exception(f"No TensorInfo for tensor '{tensor_id}' in InputShapeInfo")
        return self._infos[tensor_id]
