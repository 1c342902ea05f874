"""Matrix products, normalisations and resampling."""

from collections.abc import Iterable

import numpy as np

from popxl import dtypes
from popxl._arguments import as_float, as_int, as_ints
from popxl._graph.emit import chain, convert, graphcore, onnx
from popxl.ops._building import Fixed, compute, compute_all, on_reals, planning_hints
from popxl.ops._float8 import check_scaled_product, refuse_float8, scaled_product
from popxl.tensor import Tensor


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
        result = dtypes.dtype.as_dtype(output_type)._device
        wide = np.promote_types(lhs.dtype._device, result)
        product = chain(convert(wide, wide), product, convert(result))
    hints = planning_hints(available_memory_proportion, partials_type)
    return compute("MatMul", product, {"lhs": lhs, "rhs": rhs}, hints=hints)


def matmul_pow2scaled(
    lhs: Tensor, rhs: Tensor, log2_scale: Tensor, available_memory_proportion: float | None = None
) -> Tensor:
    """The float16 product of two float8 tensors and two to the power of `log2_scale`."""
    check_scaled_product("MatMul", lhs=lhs, rhs=rhs, log2_scale=log2_scale)
    hints = planning_hints(available_memory_proportion)
    return scaled_product("MatMul", onnx("MatMul"), hints, lhs=lhs, rhs=rhs, log2_scale=log2_scale)


def softmax(t: Tensor, axis: int) -> Tensor:
    """Normalises over `axis` and all the later axes together."""
    return compute("Softmax", on_reals(onnx("Softmax", axis=as_int("axis", axis)), t), {"t": t})


def group_norm(t: Tensor, weight: Tensor, bias: Tensor, num_groups: int, eps: float = 1e-5) -> Tensor:
    """Normalises each sample's contiguous groups of channels, which are axis 1."""
    return compute_all(
        "GroupNormalization",
        graphcore(
            "GroupNormalization", outputs=3, num_groups=as_int("num_groups", num_groups), epsilon=as_float("eps", eps)
        ),
        {"t": t, "weight": weight, "bias": bias},
        ["group_norm_out", "group_norm_mean", "group_norm_inv_std"],
    )[0]


def layer_norm(t: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
    """`group_norm` with one group: it covers all the axes but the first."""
    return group_norm(t, weight, bias, num_groups=1, eps=eps)


def batch_norm_inference(
    t: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, var: Tensor, epsilon: float = 1e-5, momentum: float = 0.9
) -> Tensor:
    """The statistics are only read, so `momentum` has no effect."""
    operator = onnx("BatchNormalization", epsilon=as_float("epsilon", epsilon))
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
    height, width = as_ints("output_size", output_size)
    operator = onnx(
        "RoiAlign",
        output_height=height,
        output_width=width,
        spatial_scale=as_float("spatial_scale", spatial_scale),
        sampling_ratio=as_int("sampling_ratio", sampling_ratio),
    )
    return compute("RoiAlign", operator, {"t": t, "rois": rois, "batch_index": batch_index})
