"""Conversions to and from float8 on the host."""

from typing import Any

import numpy as np

from popxl import dtypes
from popxl._arguments import as_int
from popxl._graph.emit import Array

__all__ = ["host_fp8_mse_scale", "host_fp8_mse_scale_pb", "host_pow2scale_cast_from_fp8", "host_pow2scale_cast_to_fp8"]

_LOG2_SCALES = np.arange(-31, 32)
# The least exponent, the greatest, and the bits of the mantissa.
_FORMATS = {dtypes.float8_143: (-10, 7, 3), dtypes.float8_152: (-17, 15, 2)}
_LARGEST = {dtypes.float8_143: 240, dtypes.float8_152: 57344}


def _float8(dtype: Any) -> dtypes.dtype:
    found = dtypes.float8_143 if dtype is None else dtypes.dtype.as_dtype(dtype)
    if not found._is_float8:
        raise TypeError(f"dtype {found} is not a float8 type. Use popxl.float8_143 or popxl.float8_152.")
    return found


def host_pow2scale_cast_to_fp8(src: Any, dtype: Any = None, log2_scale: int = 0, nan_on_overflow: bool = True) -> Array:
    """Encodes `src * 2**log2_scale`. An overflow gives NaN, or else the largest value; infinity always gives NaN."""
    target = _float8(dtype)
    scaled = np.ldexp(np.asarray(src, np.float64), as_int("log2_scale", log2_scale))
    if not nan_on_overflow:
        largest = _LARGEST[target]
        scaled = np.where(np.isinf(scaled), scaled, np.clip(scaled, -largest, largest))
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(scaled).astype(target._device).view(target._host)


def host_pow2scale_cast_from_fp8(src: Array, dtype: Any = None, log2_scale: int = 0) -> Array:
    """Decodes `src` and multiplies it by `2**log2_scale`. The result is float32 unless `dtype` says otherwise."""
    target = dtypes.float32 if dtype is None else dtypes.dtype.as_dtype(dtype)
    if not target.is_floating_point or target._is_float8:
        raise TypeError(f"dtype {target} is not float16, float32 or float64")
    values = np.asarray(src).view(_float8(src)._device).astype(np.float64)
    return np.asarray(np.ldexp(values, as_int("log2_scale", log2_scale))).astype(target._host)


def host_fp8_mse_scale(src: Any, dtype: Any = None) -> tuple[float, int]:
    """An estimate of the least mean squared error of encoding `src`, and the `log2_scale` that gives it.

    It goes by binary exponents alone, so many scales may tie. It takes the middle one, or the lower of two.
    """
    values, target = np.asarray(src), _float8(dtype)
    least, greatest, mantissa_bits = _FORMATS[target]
    exponents, counts = np.unique(np.frexp(values[np.isfinite(values) & (values != 0)])[1] - 1, return_counts=True)
    scaled = exponents + _LOG2_SCALES[:, None]
    bits_lost = (10 if values.dtype == np.float16 else 23) - mantissa_bits
    share_lost = np.select([scaled < least, scaled > greatest], [1, 1 - 2.0 ** (greatest - scaled)], 2.0**-bits_lost)
    costs = (np.square(np.ldexp(share_lost, exponents)) * counts).sum(axis=1) / max(values.size, 1)
    cheapest = _LOG2_SCALES[costs == costs.min()]
    return float(costs.min()), int(cheapest[(len(cheapest) - 1) // 2])


def host_fp8_mse_scale_pb(src: Any, dtype: Any = None) -> int:
    """The scale of `host_fp8_mse_scale` alone."""
    return host_fp8_mse_scale(src, dtype)[1]
