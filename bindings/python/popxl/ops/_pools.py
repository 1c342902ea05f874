"""Pools, with the channels first."""

from collections.abc import Sequence
from typing import Any, Literal

from popart._errors import unsupported
from popart._internal.emit import onnx
from popxl._arguments import as_ints, check_choice
from popxl.ops._building import compute
from popxl.ops._windows import PadType, Sizes, unless_all, window_attributes
from popxl.tensor import Tensor


def _pool(op_type: str, t: Tensor, out_pads: Sizes, in_dilations: Sizes, **attributes: Any) -> Tensor:
    if unless_all(0, "out_pads", out_pads) or unless_all(1, "in_dilations", in_dilations):
        raise unsupported(f"{op_type} with out_pads or in_dilations", "Leave them at None.")
    return compute(op_type, onnx(op_type, opset=19, **attributes), {"t": t})


def average_pool(
    t: Tensor,
    kernel_size: Sequence[int],
    stride: Sizes = None,
    padding: Sizes = None,
    out_pads: Sizes = None,
    dilation: Sizes = None,
    in_dilations: Sizes = None,
    auto_pad: PadType = "not_set",
    ceil_mode: bool = False,
) -> Tensor:
    """Padding is left out of the count."""
    window = window_attributes(stride, padding, dilation, auto_pad)
    return _pool(
        "AveragePool",
        t,
        out_pads,
        in_dilations,
        **window,
        kernel_shape=as_ints("kernel_size", kernel_size),
        ceil_mode=ceil_mode,
    )


def max_pool(
    t: Tensor,
    kernel_size: Sequence[int],
    stride: Sizes = None,
    padding: Sizes = None,
    out_pads: Sizes = None,
    dilation: Sizes = None,
    in_dilations: Sizes = None,
    auto_pad: PadType = "not_set",
    ceil_mode: bool = False,
    storage_order: Literal["row", "column"] = "row",
) -> Tensor:
    """The storage order is that of indices, which are not returned."""
    check_choice("storage order", storage_order, ("row", "column"))
    window = window_attributes(stride, padding, dilation, auto_pad)
    return _pool(
        "MaxPool",
        t,
        out_pads,
        in_dilations,
        **window,
        kernel_shape=as_ints("kernel_size", kernel_size),
        ceil_mode=ceil_mode,
    )
