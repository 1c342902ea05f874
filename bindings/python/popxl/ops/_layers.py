"""Matrix products, normalisations and resampling."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from popart._internal.emit import chain, convert, graphcore, onnx
from popxl import dtypes
from popxl.ops._building import Fixed, compute, compute_all, on_reals
from popxl.ops._checks import check_choice
from popxl.ops._float8 import refuse_float8, scaled_product
from popxl.tensor import Tensor


def partials_hint(partials_type: Any) -> str | None:
    """Takes a dtype, or a name such as "half"."""
    if partials_type is None:
        return None
    names = {"half": "half", "float16": "half", "float": "float", "float32": "float"}
    name = str(getattr(partials_type, "name", partials_type)).lower()
    check_choice("partials type", name, names)
    return names[name]


def matmul(
    lhs: Tensor,
    rhs: Tensor,
    available_memory_proportion: float | None = None,
    output_type: dtypes.dtype | None = None,
    partials_type: dtypes.dtype | str | None = None,
) -> Tensor:
    """NumPy's matmul. Partial sums are float32 unless `partials_type` or the session's options say otherwise."""
    refuse_float8("matmul", lhs=lhs, rhs=rhs)
    product = onnx("MatMul")
    if output_type is not None and lhs.dtype is rhs.dtype:
        wide = np.promote_types(lhs.dtype._device, output_type._device)
        product = chain(convert(wide, wide), product, convert(output_type._device))
    hints = {"memory_proportion": available_memory_proportion, "partials": partials_hint(partials_type)}
    return compute("MatMul", product, {"lhs": lhs, "rhs": rhs}, hints=hints)


def matmul_pow2scaled(
    lhs: Tensor, rhs: Tensor, log2_scale: Tensor, available_memory_proportion: float | None = None
) -> Tensor:
    """The float16 product of two float8 tensors and two to the power of `log2_scale`."""
    hints: dict[str, object] = {"memory_proportion": available_memory_proportion}
    return scaled_product("MatMul", onnx("MatMul"), hints, lhs=lhs, rhs=rhs, log2_scale=log2_scale)


def softmax(t: Tensor, axis: int) -> Tensor:
    """Normalises over `axis` and all the later axes together."""
    return compute("Softmax", on_reals(onnx("Softmax", axis=axis), t), {"t": t})


def group_norm(t: Tensor, weight: Tensor, bias: Tensor, num_groups: int, eps: float = 1e-5) -> Tensor:
    """Normalises each sample's contiguous groups of channels, which are axis 1."""
    return compute_all(
        "GroupNormalization",
        graphcore("GroupNormalization", outputs=3, num_groups=num_groups, epsilon=float(eps)),
        {"t": t, "weight": weight, "bias": bias},
        ["group_norm_out", "group_norm_mean", "group_norm_inv_std"],
    )[0]


def layer_norm(t: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    """`group_norm` with one group: it covers all the axes but the first."""
    return group_norm(t, weight, bias, num_groups=1, eps=eps)


def batch_norm_inference(
    t: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, var: Tensor, epsilon: float = 1e-5, momentum: float = 0.9
) -> Tensor:
    operator = onnx("BatchNormalization", epsilon=float(epsilon), momentum=float(momentum))
    return compute("BatchNormalization", operator, {"t": t, "scale": scale, "bias": bias, "mean": mean, "var": var})


def interpolate(
    t: Tensor,
    scale_factor: Iterable[float] = (1.0, 1.0, 1.0, 1.0),
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
    coordinate_transformation_mode: str = "half_pixel",
) -> Tensor:
    """ONNX's Resize, with a factor for each axis. The nearest mode "pytorch" is that of PyTorch's `interpolate`."""
    if mode == "nearest" and nearest_mode == "pytorch":
        coordinate_transformation_mode = "asymmetric"
    operator = onnx(
        "Resize",
        mode=mode,
        nearest_mode="floor" if nearest_mode == "pytorch" else nearest_mode,
        coordinate_transformation_mode=coordinate_transformation_mode,
    )
    scales = Fixed(np.array(list(scale_factor), np.float32))
    return compute("Resize", operator, {"t": t, "roi": Fixed(None), "scale_factor": scales})


def roi_align(
    t: Tensor, rois: Tensor, batch_index: Tensor, output_size: Iterable[int], spatial_scale: float, sampling_ratio: int
) -> Tensor:
    """ONNX's RoiAlign, which averages."""
    height, width = output_size
    operator = onnx(
        "RoiAlign",
        output_height=height,
        output_width=width,
        spatial_scale=float(spatial_scale),
        sampling_ratio=sampling_ratio,
    )
    return compute("RoiAlign", operator, {"t": t, "rois": rois, "batch_index": batch_index})
