"""Element types."""

from __future__ import annotations

import builtins
from typing import Any, ClassVar

import ml_dtypes
import numpy as np

from tilestep._names import did_you_mean

__all__ = [
    "bool",
    "complex64",
    "complex128",
    "double",
    "dtype",
    "float",
    "float8_143",
    "float8_152",
    "float16",
    "float32",
    "float64",
    "half",
    "int8",
    "int16",
    "int32",
    "int64",
    "np_dtype_float8_143",
    "np_dtype_float8_152",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
]

np_dtype_float8_143 = np.dtype([("float8_143", "u1")])
np_dtype_float8_152 = np.dtype([("float8_152", "u1")])


class dtype:
    """An element type. There is one object for each."""

    _all: ClassVar[dict[str, dtype]] = {}
    _by_numpy: ClassVar[dict[np.dtype[Any], dtype]] = {}
    _name: str
    _host: np.dtype[Any]
    """Of the arrays that users see."""
    _device: np.dtype[Any]
    """Of the arrays that Tilestep sees. It differs for float8, and has the same bytes."""

    def __init__(self) -> None:
        raise TypeError("Cannot create popxl.dtype instances. Use popxl.float32 and the like.")

    @classmethod
    def _define(cls, name: str, host: Any = None, device: Any = None) -> dtype:
        self = cls._all[name] = object.__new__(cls)
        self._name = name
        self._host = np.dtype(name if host is None else host)
        self._device = np.dtype(name if device is None else device)
        cls._by_numpy |= {self._host: self, self._device: self}
        return self

    @property
    def name(self) -> str:
        return self._name

    @property
    def is_complex(self) -> builtins.bool:
        return self._host.kind == "c"

    @property
    def is_floating_point(self) -> builtins.bool:
        return self._name.startswith("float")

    @property
    def is_int(self) -> builtins.bool:
        return self._host.kind in "iu"

    @property
    def is_signed(self) -> builtins.bool:
        return self._host.kind not in "bu"

    @property
    def _is_float8(self) -> builtins.bool:
        return self._host.names is not None

    @classmethod
    def from_name(cls, name: str) -> dtype:
        name = {"half": "float16", "float": "float32", "double": "float64"}.get(name, name)
        if name not in cls._all:
            raise ValueError(
                f"There is not a `popxl.dtype` that is compatible with value: {name!r}{did_you_mean(name, cls._all)}"
            )
        return cls._all[name]

    @classmethod
    def as_dtype(cls, type_value: Any) -> dtype:
        """Takes a name, a NumPy or PyTorch dtype, an array of one, or one of Python's types of number."""
        if isinstance(type_value, dtype):
            return type_value
        if isinstance(type_value, str):
            return cls.from_name(type_value)
        if type_value is builtins.float:
            return cls.from_name("float32")
        if not isinstance(type_value, type) and hasattr(type_value, "dtype"):
            return cls.as_dtype(type_value.dtype)
        if type(type_value).__module__ == "torch":
            return cls.from_name(str(type_value).removeprefix("torch."))
        if isinstance(type_value, np.dtype | type):
            native = np.dtype(type_value).newbyteorder("=")
            if native in cls._by_numpy:
                return cls._by_numpy[native]
        raise ValueError(f"There is not a `popxl.dtype` that is compatible with value: {type_value!r}")

    def as_numpy(self) -> Any:
        return self._host if self._is_float8 else self._host.type

    def as_torch(self) -> Any:
        import torch

        if not hasattr(torch, self._device.name):
            raise TypeError(f"{self} has no counterpart in this version of PyTorch")
        return getattr(torch, self._device.name)

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype.from_name, (self._name,)

    def __repr__(self) -> str:
        return f"popxl.dtypes.{self._name}"


bool = dtype._define("bool")
int8 = dtype._define("int8")
int16 = dtype._define("int16")
int32 = dtype._define("int32")
int64 = dtype._define("int64")
uint8 = dtype._define("uint8")
uint16 = dtype._define("uint16")
uint32 = dtype._define("uint32")
uint64 = dtype._define("uint64")
float8_143 = dtype._define("float8_143", np_dtype_float8_143, ml_dtypes.float8_e4m3fnuz)
float8_152 = dtype._define("float8_152", np_dtype_float8_152, ml_dtypes.float8_e5m2fnuz)
float16 = half = dtype._define("float16")
float32 = float = dtype._define("float32")
float64 = double = dtype._define("float64")
complex64 = dtype._define("complex64")
complex128 = dtype._define("complex128")

_NP_TO_POPXL = {each._host: each for each in dtype._all.values()}


def __getattr__(name: str) -> dict[Any, dtype]:
    """`_PT_TO_POPXL` is made on demand, since PyTorch is optional and slow to import."""
    if name != "_PT_TO_POPXL":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    lacking = (uint16, uint32, uint64, float8_143, float8_152)
    return {each.as_torch(): each for each in dtype._all.values() if each not in lacking}
