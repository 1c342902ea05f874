"""Ops that bring tensors into being, or move them between the host, remote buffers, IPUs and tile sets."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, TypeAlias

import numpy as np

import popxl._graph as _ir
from popart._enums import TileSet
from popxl import dtypes
from popxl._arguments import as_int, check_choice, check_type
from popxl._graph import exchange
from popxl._graph.compute import init_op
from popxl._graph.copies import IoTileCopyOp, IpuCopyOp
from popxl._graph.emit import graphcore
from popxl._graph.exchange import Transfer
from popxl._specs import checked_spec
from popxl.context import _ipu_index, get_ir
from popxl.graph import Graph
from popxl.ops._building import add_op, compute, compute_all, settings
from popxl.ops._checks import check_tensors, refuse_complex
from popxl.remote_buffer import RemoteBuffer
from popxl.streams import DeviceToHostStream, HostToDeviceStream
from popxl.tensor import Tensor, constant

_Port: TypeAlias = HostToDeviceStream | DeviceToHostStream | RemoteBuffer


def init(
    shape: Iterable[int],
    dtype: dtypes.dtype,
    name: str | None = None,
    init_type: Literal["zero", "undef"] = "zero",
    meta_shape: Iterable[int] | None = None,
) -> Tensor:
    """Zeros, made afresh each time that the op runs."""
    check_choice("init_type", init_type, ("zero", "undef"))
    refuse_complex("Init", dtypes.dtype.as_dtype(dtype))
    return add_op(init_op(settings(), checked_spec(shape, dtype, meta_shape)), [], [name or "init_out"])[0]


def _check_port(name: str, port: _Port, kind: type[_Port]) -> None:
    check_type(name, port, kind)
    if (port._current_ir if isinstance(port, RemoteBuffer) else port._pb_tensor.graph.ir) is not get_ir()._pb_ir:
        raise ValueError(f"{port} belongs to another Ir than the current graph's")


def host_load(h2d_stream: HostToDeviceStream, name: str | None = None) -> Tensor:
    """The stream's next item."""
    _check_port("h2d_stream", h2d_stream, HostToDeviceStream)
    name = name or f"{h2d_stream.tensor_id}_hostload"
    space = init(h2d_stream.shape, h2d_stream.dtype, f"{name}_init", "undef")
    return add_op(exchange.HostLoadOp(Transfer(settings(), h2d_stream._pb_tensor, is_load=True)), [space], [name])[0]


def host_store(d2h_stream: DeviceToHostStream, t: Tensor) -> None:
    """Makes `t` the stream's next item."""
    _check_port("d2h_stream", d2h_stream, DeviceToHostStream)
    check_tensors(t=t)
    for what, expected, given in (("dtype", d2h_stream.dtype, t.dtype), ("shape", d2h_stream.shape, t.shape)):
        if expected != given:
            raise ValueError(f"{what} of stream {d2h_stream.tensor_id}, {expected}, does not match that of {t}")
    add_op(exchange.HostStoreOp(Transfer(settings(), d2h_stream._pb_tensor, is_load=False)), [t], [])


def _entry(offset: int | Tensor) -> Tensor:
    """An entry out of range is an error when the op runs."""
    if not isinstance(offset, Tensor):
        entry = as_int("offset", offset)
        return constant(entry, dtypes.uint32 if 0 <= entry <= np.iinfo(np.uint32).max else dtypes.int64, "offset")
    check_tensors(offset=offset)
    if not offset.dtype.is_int or offset.nelms != 1:
        raise TypeError(f"The offset into a remote buffer must be one integer, but is {offset}")
    return offset


def remote_load(remote_buffer: RemoteBuffer, offset: int | Tensor, name: str | None = None) -> Tensor:
    """The contents of a slot, in a new tensor."""
    _check_port("remote_buffer", remote_buffer, RemoteBuffer)
    entry = _entry(offset)
    name = name or f"remote_load_{remote_buffer.remote_buffer_id}"
    shape, dtype = remote_buffer.tensor_shape, remote_buffer.tensor_dtype
    space = init(shape, dtype, f"{name}_init", "undef", remote_buffer.meta_shape)
    transfer = Transfer(settings(), remote_buffer._info, is_load=True)
    return add_op(exchange.RemoteLoadOp(transfer), [space, entry], [f"{name}_remote_loaded"])[0]


def _remote_operands(remote_buffer: RemoteBuffer, offset: int | Tensor, t: Tensor) -> list[Tensor]:
    _check_port("remote_buffer", remote_buffer, RemoteBuffer)
    check_tensors(t=t)
    remote_buffer.validate_tensor_matches_buffer(t)
    return [t, _entry(offset)]


def remote_load_(remote_buffer: RemoteBuffer, offset: int | Tensor, t: Tensor) -> Tensor:
    """Writes the contents of a slot to `t`."""
    operands = _remote_operands(remote_buffer, offset, t)
    transfer = Transfer(settings(), remote_buffer._info, is_load=True, in_place=True)
    return add_op(exchange.RemoteLoadInplaceOp(transfer), operands, [f"{t.name}_remote_loaded"])[0]


def remote_store(remote_buffer: RemoteBuffer, offset: int | Tensor, t: Tensor) -> None:
    operands = _remote_operands(remote_buffer, offset, t)
    add_op(exchange.RemoteStoreOp(Transfer(settings(), remote_buffer._info, is_load=False)), operands, [])


def remote_code_load(graph: Graph, destination: Literal["executable"]) -> None:
    """Brings a graph's code from streaming memory. It then takes tile memory only from here to the last call."""
    check_type("graph", graph, Graph)
    check_choice("destination", destination, ("executable",))
    compute_all("RemoteCodeLoad", lambda builder, _: builder.primitive("code_load", [], {"graph": graph.id}), {}, [])


def ipu_copy(t: Tensor, destination: int, source: int | None = None) -> Tensor:
    """A copy on another IPU. `source` is needed if no op has placed `t` yet."""
    check_tensors(t=t)
    here, known = settings(), t._pb_tensor.place()
    if source is None and known is None:
        raise ValueError(f"Could not infer the ipu of the Tensor to be copied, {t}. Specify `source`.")
    origin = known or here.place
    origin = origin if source is None else origin._replace(ipu=_ipu_index(source))
    op = IpuCopyOp(replace(here, names_ipu=True, place=here.place._replace(ipu=_ipu_index(destination))), origin)
    return add_op(op, [t], [f"{t.name}_c{destination}"])[0]


def io_tile_copy(t: Tensor) -> Tensor:
    """A copy on the tile set that `t` is not on; if no op has placed `t` yet, on the current one."""

    def across(place: _ir.Place) -> _ir.Place:
        return place._replace(tile_set=TileSet.Compute if place.tile_set is TileSet.IO else TileSet.IO)

    check_tensors(t=t)
    here = settings()
    origin = t._pb_tensor.place() or across(here.place)
    return add_op(IoTileCopyOp(replace(here, place=across(origin)), origin), [t], [f"{t.name}_iotilecopy"])[0]


def print_tensor(
    t: Tensor,
    title: str | None = None,
    print_self: bool = True,
    print_gradient: bool = False,
    summarise_threshold: int = 1000,
    edge_items: int = 3,
    max_line_width: int = 75,
    digits: int = 8,
    float_format: Literal["auto", "fixed", "scientific", "none"] = "auto",
    separator: str = " ",
    open_bracket: str = "[",
    close_bracket: str = "]",
) -> Tensor:
    """Prints `t` to standard error each time that the op runs, and returns a copy."""
    check_tensors(t=t)
    notations = ("auto", "fixed", "scientific", "none")
    check_choice("float_format", float_format, notations)
    operator = graphcore(
        "PrintTensor",
        title=title or t.name,
        print_self=print_self,
        print_gradient=print_gradient,
        summariseThreshold=summarise_threshold,
        edgeItems=edge_items,
        maxLineWidth=max_line_width,
        digits=digits,
        floatFormat=notations.index(float_format),
        separator=separator,
        openBracket=open_bracket,
        closeBracket=close_bracket,
    )
    return compute("PrintTensor", operator, {"t": t}, has_effects=print_self, meta_shape=None)
