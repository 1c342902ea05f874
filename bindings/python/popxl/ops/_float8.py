"""Conversions to and from float8, each with a scale of two to the power of a run-time int32 scalar in [-32, 32)."""

from collections.abc import Sequence

import numpy as np

from popxl import dtypes
from popxl._graph import emit
from popxl._graph.emit import Emit, Value, chain, convert
from popxl.ops._building import compute
from popxl.ops._checks import check_tensors
from popxl.tensor import Tensor
from tilestep import _core


def _scaling(log2_scale: Tensor) -> Emit:
    """Maps a tensor and this scale to their float32 product. The option is read late, since it may be set late."""
    if log2_scale.rank != 0:
        raise ValueError(f"Log2 scale must be a scalar, but is {log2_scale}")
    if log2_scale.dtype is not dtypes.int32:
        raise TypeError(f"Log2 scale must be of type popxl.int32, but is {log2_scale}")
    options = log2_scale.ir._pb_ir.options
    return lambda builder, values: emit.popxl("Pow2Scale", strict=options.throwIfLog2ScaleTensorNotInRange)(
        builder, values
    )


def _scaled_cast(op_type: str, t: Tensor, log2_scale: Tensor, data_type: dtypes.dtype, to_float8: bool) -> Tensor:
    check_tensors(t=t, log2_scale=log2_scale)
    data_type = dtypes.dtype.as_dtype(data_type)
    narrow, wide = (data_type, t.dtype) if to_float8 else (t.dtype, data_type)
    if not narrow._is_float8 or wide not in (dtypes.float16, dtypes.float32):
        direction = "float16 or float32 to float8" if to_float8 else "float8 to float16 or float32"
        raise TypeError(f"This op casts from {direction}, not from {t.dtype} to {data_type}")
    steps = chain(_scaling(log2_scale), convert(data_type._device))
    operands = {"t": t, "log2_scale": log2_scale}
    return compute(op_type, steps, operands, name=f"{{}}_{data_type.name}", differentiable=False, meta_shape=None)


def pow2scale_cast_to_fp8(t: Tensor, log2_scale: Tensor, data_type: dtypes.dtype) -> Tensor:
    """Scales, then casts. An overflow gives NaN."""
    return _scaled_cast("Pow2ScaleThenCast", t, log2_scale, data_type, to_float8=True)


def pow2scale_cast_from_fp8(t: Tensor, log2_scale: Tensor, data_type: dtypes.dtype) -> Tensor:
    """Casts, then scales."""
    return _scaled_cast("CastThenPow2Scale", t, log2_scale, data_type, to_float8=False)


def check_scaled_product(op_type: str, **operands: Tensor) -> None:
    check_tensors(**operands)
    *factors, log2_scale = operands.values()
    if not all(factor.dtype._is_float8 for factor in factors):
        raise TypeError(f"A scaled {op_type} takes two float8 operands, but was given {factors}")
    _scaling(log2_scale)


def scaled_product(op_type: str, product: Emit, hints: dict[str, object], **operands: Tensor) -> Tensor:
    """A matmul or convolution of two float8 operands, scaled by a third and rounded to float16.

    The hardware scales each term before it sums them in float16. Summing in float32 likewise cannot overflow early.
    """
    *_, log2_scale = operands.values()
    check_scaled_product(op_type, **operands)

    def multiply(builder: _core.Builder, values: Sequence[Value]) -> list[Value]:
        return [*product(builder, values[:2]), values[2]]

    steps = chain(convert(np.float32, np.float32), multiply, _scaling(log2_scale), convert(np.float16))
    return compute(op_type, steps, operands, hints=hints, differentiable=False)


def refuse_float8(function: str, **operands: Tensor) -> None:
    check_tensors(**operands)
    if any(operand.dtype._is_float8 for operand in operands.values()):
        raise TypeError(f"ops.{function} does not take float8 operands. Use ops.{function}_pow2scaled.")
