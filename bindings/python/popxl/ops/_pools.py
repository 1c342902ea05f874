"""Pools, with the channels first."""

from collections.abc import Sequence
from typing import Literal

from popart._errors import unsupported
from popxl._arguments import as_ints, check_choice
from popxl._graph.emit import onnx
from popxl.ops._building import compute
from popxl.ops._windows import PadType, Sizes, unless_all, window_attributes
from popxl.tensor import Tensor


def _pool(
    op_type: str,
    t: Tensor,
    kernel_size: Sequence[int],
    stride: Sizes,
    padding: Sizes,
    out_pads: Sizes,
    dilation: Sizes,
    in_dilations: Sizes,
    auto_pad: PadType,
    ceil_mode: bool,
) -> Tensor:
    window = window_attributes(stride, padding, dilation, auto_pad)
    kernel = as_ints("kernel_size", kernel_size)
    if unless_all(0, "out_pads", out_pads) or unless_all(1, "in_dilations", in_dilations):
        raise unsupported(f"{op_type} with out_pads or in_dilations", "Leave them at None.")
    return compute(op_type, onnx(op_type, opset=19, **window, kernel_shape=kernel, ceil_mode=ceil_mode), {"t": t})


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
    return _pool("AveragePool", t, kernel_size, stride, padding, out_pads, dilation, in_dilations, auto_pad, ceil_mode)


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
    return _pool("MaxPool", t, kernel_size, stride, padding, out_pads, dilation, in_dilations, auto_pad, ceil_mode)
