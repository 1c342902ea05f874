"""Streams between the host and the device."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

import popxl._graph as _ir
from popxl import dtypes
from popxl._specs import TensorSpec, checked_spec
from popxl.context import get_current_context, get_main_graph
from popxl.tensor import Tensor

__all__ = ["DeviceToHostStream", "HostToDeviceStream", "Stream", "d2h_stream", "h2d_stream"]

_AnyStream = TypeVar("_AnyStream", bound="Stream")


class Stream:
    """Its shape is that of one transfer on one replica."""

    _stream_tensor: Tensor

    def __init__(self) -> None:
        raise TypeError(f"Cannot create popxl.{type(self).__name__} instances. Use h2d_stream or d2h_stream.")

    @classmethod
    def _from_pb(cls: type[_AnyStream], pb_tensor: _ir.Tensor) -> _AnyStream:
        self = object.__new__(cls)
        self._stream_tensor = Tensor._from_pb_tensor(pb_tensor)
        return self

    @property
    def _pb_tensor(self) -> _ir.Tensor:
        return self._stream_tensor._pb_tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return self._stream_tensor.shape

    @property
    def dtype(self) -> dtypes.dtype:
        return self._stream_tensor.dtype

    @property
    def spec(self) -> TensorSpec:
        return self._stream_tensor.spec

    @property
    def tensor_id(self) -> str:
        return self._stream_tensor.id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._stream_tensor is other._stream_tensor

    def __hash__(self) -> int:
        return hash(self._stream_tensor)

    def __repr__(self) -> str:
        return f"{type(self).__name__}[{self.tensor_id} {self.dtype} {self.shape}]"


class HostToDeviceStream(Stream):
    """What `ops.host_load` reads."""


class DeviceToHostStream(Stream):
    """What `ops.host_store` writes."""


def _add_stream(shape: Iterable[int], dtype: dtypes.dtype, name: str) -> _ir.Tensor:
    graph = get_main_graph()._pb_graph
    return graph.add_tensor(get_current_context()._scoped(name), checked_spec(shape, dtype), _ir.TensorType.Stream)


def h2d_stream(shape: Iterable[int], dtype: dtypes.dtype, name: str | None = None) -> HostToDeviceStream:
    return HostToDeviceStream._from_pb(_add_stream(shape, dtype, name or "h2d_stream"))


def d2h_stream(shape: Iterable[int], dtype: dtypes.dtype, name: str | None = None) -> DeviceToHostStream:
    return DeviceToHostStream._from_pb(_add_stream(shape, dtype, name or "d2h_stream"))
