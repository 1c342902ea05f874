"""Convolutions and pools, as in ONNX: channels first, and padding as all the begins and then all the ends."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

from popart._errors import unsupported
from popart._internal.emit import Emit, onnx
from popxl.ops._float8 import refuse_float8, scaled_product
from popxl.ops._layers import partials_hint
from popxl.ops.utils import check_choice, check_tensors, compute
from popxl.tensor import Tensor

__all__ = [
    "PadType",
    "average_pool",
    "conv",
    "conv_pow2scaled",
    "conv_transpose",
    "conv_transpose_pow2scaled",
    "max_pool",
]

PadType: TypeAlias = Literal["not_set", "same_upper", "same_lower", "valid"]
_Sizes: TypeAlias = Sequence[int] | None


def _unless_all(neutral: int, sizes: _Sizes) -> list[int] | None:
    """Leaves out a setting that changes nothing, so that the defaults suit any number of spatial axes."""
    return None if sizes is None or all(size == neutral for size in sizes) else list(sizes)


def _window(stride: _Sizes, padding: _Sizes, dilation: _Sizes, pad_type: PadType) -> dict[str, Any]:
    check_choice("pad type", pad_type, get_args(PadType))
    return {
        "strides": _unless_all(1, stride),
        "dilations": _unless_all(1, dilation),
        "pads": _unless_all(0, padding) if pad_type == "not_set" else None,
        "auto_pad": None if pad_type == "not_set" else pad_type.upper(),
    }


def _hints(
    memory_proportions: Sequence[float] | None, partials_types: Sequence[Any] | None = None
) -> dict[str, object]:
    return {
        "memory_proportion": memory_proportions[0] if memory_proportions else None,
        "partials": partials_hint(partials_types[0]) if partials_types else None,
    }


def _transposed(window: dict[str, Any], groups: int, output_padding: _Sizes, output_shape: _Sizes, t: Tensor) -> Emit:
    """The output shape may have the batch and the channels in front."""
    check_tensors(t=t)
    spatial = list(output_shape[2 - t.rank :]) if output_shape else None
    return onnx(
        "ConvTranspose", **window, group=groups, output_padding=_unless_all(0, output_padding), output_shape=spatial
    )


def conv(
    t: Tensor,
    weight: Tensor,
    stride: _Sizes = (1, 1),
    padding: _Sizes = (0, 0, 0, 0),
    dilation: _Sizes = (1, 1),
    groups: int = 1,
    pad_type: PadType = "not_set",
    available_memory_proportions: Sequence[float] | None = None,
    partials_types: Sequence[Any] | None = None,
    enable_conv_dithering: Sequence[int] | None = None,
) -> Tensor:
    refuse_float8("conv", t=t, weight=weight)
    operator = onnx("Conv", **_window(stride, padding, dilation, pad_type), group=groups)
    hints = _hints(available_memory_proportions, partials_types)
    return compute("Conv", operator, {"t": t, "weight": weight}, hints=hints)


def conv_pow2scaled(
    t: Tensor,
    weight: Tensor,
    log2_scale: Tensor,
    stride: _Sizes = (1, 1),
    padding: _Sizes = (0, 0, 0, 0),
    dilation: _Sizes = (1, 1),
    groups: int = 1,
    pad_type: PadType = "not_set",
    available_memory_proportions: Sequence[float] | None = None,
    enable_conv_dithering: Sequence[int] | None = None,
) -> Tensor:
    """`conv` of float8 tensors, times two to the power of `log2_scale`, in float16."""
    operator = onnx("Conv", **_window(stride, padding, dilation, pad_type), group=groups)
    hints = _hints(available_memory_proportions)
    return scaled_product("Conv", operator, hints, t=t, weight=weight, log2_scale=log2_scale)


def conv_transpose(
    t: Tensor,
    weight: Tensor,
    stride: _Sizes = (1, 1),
    padding: _Sizes = (0, 0, 0, 0),
    dilation: _Sizes = (1, 1),
    groups: int = 1,
    pad_type: PadType = "not_set",
    output_padding: _Sizes = (),
    output_shape: _Sizes = (),
    available_memory_proportions: Sequence[float] | None = None,
    partials_types: Sequence[Any] | None = None,
    enable_conv_dithering: Sequence[int] | None = None,
) -> Tensor:
    refuse_float8("conv_transpose", t=t, weight=weight)
    operator = _transposed(_window(stride, padding, dilation, pad_type), groups, output_padding, output_shape, t)
    hints = _hints(available_memory_proportions, partials_types)
    return compute("ConvTranspose", operator, {"t": t, "weight": weight}, hints=hints)


def conv_transpose_pow2scaled(
    t: Tensor,
    weight: Tensor,
    log2_scale: Tensor,
    stride: _Sizes = (1, 1),
    padding: _Sizes = (0, 0, 0, 0),
    dilation: _Sizes = (1, 1),
    groups: int = 1,
    pad_type: PadType = "not_set",
    output_padding: _Sizes = (),
    output_shape: _Sizes = (),
    available_memory_proportions: Sequence[float] | None = None,
    enable_conv_dithering: Sequence[int] | None = None,
) -> Tensor:
    """`conv_transpose` of float8 tensors, times two to the power of `log2_scale`, in float16."""
    operator = _transposed(_window(stride, padding, dilation, pad_type), groups, output_padding, output_shape, t)
    hints = _hints(available_memory_proportions)
    return scaled_product("ConvTranspose", operator, hints, t=t, weight=weight, log2_scale=log2_scale)


def _pool(op_type: str, t: Tensor, out_pads: _Sizes, in_dilations: _Sizes, **attributes: Any) -> Tensor:
    if _unless_all(0, out_pads) or _unless_all(1, in_dilations):
        raise unsupported(f"{op_type} with out_pads or in_dilations", "Leave them at None.")
    return compute(op_type, onnx(op_type, opset=19, **attributes), {"t": t})


def average_pool(
    t: Tensor,
    kernel_size: Sequence[int],
    stride: _Sizes = None,
    padding: _Sizes = None,
    out_pads: _Sizes = None,
    dilation: _Sizes = None,
    in_dilations: _Sizes = None,
    auto_pad: PadType = "not_set",
    ceil_mode: bool = False,
) -> Tensor:
    """Padding is left out of the count."""
    window = _window(stride, padding, dilation, auto_pad)
    return _pool(
        "AveragePool", t, out_pads, in_dilations, **window, kernel_shape=list(kernel_size), ceil_mode=ceil_mode
    )


def max_pool(
    t: Tensor,
    kernel_size: Sequence[int],
    stride: _Sizes = None,
    padding: _Sizes = None,
    out_pads: _Sizes = None,
    dilation: _Sizes = None,
    in_dilations: _Sizes = None,
    auto_pad: PadType = "not_set",
    ceil_mode: bool = False,
    storage_order: Literal["row", "column"] = "row",
) -> Tensor:
    """The storage order is that of indices, which are not returned."""
    check_choice("storage order", storage_order, ("row", "column"))
    window = _window(stride, padding, dilation, auto_pad)
    return _pool("MaxPool", t, out_pads, in_dilations, **window, kernel_shape=list(kernel_size), ceil_mode=ceil_mode)
