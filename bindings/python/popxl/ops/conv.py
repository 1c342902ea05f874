"""Convolutions, with the channels first."""

from collections.abc import Sequence
from typing import Any

from popxl._arguments import as_int, as_ints
from popxl._graph.emit import Emit, onnx
from popxl.ops._building import compute, planning_hints
from popxl.ops._checks import check_tensors
from popxl.ops._float8 import refuse_float8, scaled_product
from popxl.ops._windows import PadType, Sizes, unless_all, window_attributes
from popxl.tensor import Tensor

__all__ = ["PadType", "conv", "conv_pow2scaled", "conv_transpose", "conv_transpose_pow2scaled"]


def _first(name: str, values: Any) -> Any:
    """These settings are lists, with an item for each of the convolutions that one op of PopART can hold."""
    if not isinstance(values, list | tuple | None):
        raise TypeError(f"`{name}` must be a list, but is {values!r}")
    return values[0] if values else None


def _hints(memory_proportions: Sequence[float] | None, partials_types: Sequence[Any] | None = None) -> dict[str, Any]:
    return planning_hints(
        _first("available_memory_proportions", memory_proportions), _first("partials_types", partials_types)
    )


def _transposed(window: dict[str, Any], groups: int, output_padding: Sizes, output_shape: Sizes, t: Tensor) -> Emit:
    """The output shape may have the batch and the channels in front."""
    check_tensors(t=t)
    shape = [] if output_shape is None else as_ints("output_shape", output_shape)
    return onnx(
        "popart::ConvTranspose",
        **window,
        group=as_int("groups", groups),
        output_padding=unless_all(0, "output_padding", output_padding),
        output_shape=shape[2 - t.rank :] or None,
    )


def conv(
    t: Tensor,
    weight: Tensor,
    stride: Sizes = (1, 1),
    padding: Sizes = (0, 0, 0, 0),
    dilation: Sizes = (1, 1),
    groups: int = 1,
    pad_type: PadType = "not_set",
    available_memory_proportions: Sequence[float] | None = None,
    partials_types: Sequence[Any] | None = None,
    enable_conv_dithering: Sequence[int] | None = None,
) -> Tensor:
    refuse_float8("conv", t=t, weight=weight)
    operator = onnx("Conv", **window_attributes(stride, padding, dilation, pad_type), group=as_int("groups", groups))
    hints = _hints(available_memory_proportions, partials_types)
    return compute("Conv", operator, {"t": t, "weight": weight}, hints=hints)


def conv_pow2scaled(
    t: Tensor,
    weight: Tensor,
    log2_scale: Tensor,
    stride: Sizes = (1, 1),
    padding: Sizes = (0, 0, 0, 0),
    dilation: Sizes = (1, 1),
    groups: int = 1,
    pad_type: PadType = "not_set",
    available_memory_proportions: Sequence[float] | None = None,
    enable_conv_dithering: Sequence[int] | None = None,
) -> Tensor:
    """`conv` of float8 tensors, times two to the power of `log2_scale`, in float16."""
    operator = onnx("Conv", **window_attributes(stride, padding, dilation, pad_type), group=as_int("groups", groups))
    hints = _hints(available_memory_proportions)
    return scaled_product("Conv", operator, hints, t=t, weight=weight, log2_scale=log2_scale)


def conv_transpose(
    t: Tensor,
    weight: Tensor,
    stride: Sizes = (1, 1),
    padding: Sizes = (0, 0, 0, 0),
    dilation: Sizes = (1, 1),
    groups: int = 1,
    pad_type: PadType = "not_set",
    output_padding: Sizes = (),
    output_shape: Sizes = (),
    available_memory_proportions: Sequence[float] | None = None,
    partials_types: Sequence[Any] | None = None,
    enable_conv_dithering: Sequence[int] | None = None,
) -> Tensor:
    refuse_float8("conv_transpose", t=t, weight=weight)
    window = window_attributes(stride, padding, dilation, pad_type)
    operator = _transposed(window, groups, output_padding, output_shape, t)
    hints = _hints(available_memory_proportions, partials_types)
    return compute("ConvTranspose", operator, {"t": t, "weight": weight}, hints=hints)


def conv_transpose_pow2scaled(
    t: Tensor,
    weight: Tensor,
    log2_scale: Tensor,
    stride: Sizes = (1, 1),
    padding: Sizes = (0, 0, 0, 0),
    dilation: Sizes = (1, 1),
    groups: int = 1,
    pad_type: PadType = "not_set",
    output_padding: Sizes = (),
    output_shape: Sizes = (),
    available_memory_proportions: Sequence[float] | None = None,
    enable_conv_dithering: Sequence[int] | None = None,
) -> Tensor:
    """`conv_transpose` of float8 tensors, times two to the power of `log2_scale`, in float16."""
    window = window_attributes(stride, padding, dilation, pad_type)
    operator = _transposed(window, groups, output_padding, output_shape, t)
    hints = _hints(available_memory_proportions)
    return scaled_product("ConvTranspose", operator, hints, t=t, weight=weight, log2_scale=log2_scale)
