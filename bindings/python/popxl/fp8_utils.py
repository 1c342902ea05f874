"""Conversions to and from float8 on the host."""

from typing import Any

import numpy as np

from popxl import dtypes
from popxl._arguments import as_int
from popxl._graph.emit import Array

__all__ = ["host_fp8_mse_scale", "host_fp8_mse_scale_pb", "host_pow2scale_cast_from_fp8", "host_pow2scale_cast_to_fp8"]

_LOG2_SCALES = range(-32, 32)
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


def host_fp8_mse_scale(src: Any, dtype: Any = None) -> int:
    """The `log2_scale` at which `src` is encoded with the least squared error. Of equals, the one nearest to zero."""
    values = np.asarray(src, np.float64)

    def error(log2_scale: int) -> float:
        encoded = host_pow2scale_cast_to_fp8(values, dtype, log2_scale, nan_on_overflow=False)
        return float(np.nansum(np.square(host_pow2scale_cast_from_fp8(encoded, dtypes.float64, -log2_scale) - values)))

    return min(sorted(_LOG2_SCALES, key=abs), key=error)


host_fp8_mse_scale_pb = host_fp8_mse_scale
