"""Host data and text tables."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from popxl import dtypes
from popxl._graph.emit import Array
from popxl.fp8_utils import host_pow2scale_cast_from_fp8, host_pow2scale_cast_to_fp8

__all__ = ["downcast_np_dtypes", "table_to_string", "to_numpy"]

_DOWNCASTS = {dtypes.int64: dtypes.int32, dtypes.uint64: dtypes.uint32, dtypes.float64: dtypes.float32}
downcast_np_dtypes = {wide._host: narrow._host for wide, narrow in _DOWNCASTS.items()}


def to_numpy(
    x: Any,
    dtype: dtypes.dtype | None = None,
    downcast: bool = True,
    copy: bool = True,
    log2_scale: int | None = None,
    nan_on_overflow: bool | None = None,
) -> Array:
    """A scalar, nested list, array or PyTorch tensor as a C-contiguous array.

    Without a `dtype`, 64-bit types become 32-bit ones if `downcast` is set. The last two arguments are for float8.
    """
    if hasattr(x, "detach") and hasattr(x, "numpy"):
        x = x.detach().cpu().numpy()
    array: Array = np.asanyarray(x)
    given = dtypes.dtype.as_dtype(array)
    target = (_DOWNCASTS.get(given, given) if downcast else given) if dtype is None else dtypes.dtype.as_dtype(dtype)
    if given._is_float8:
        keeps_bytes = target is given and not log2_scale
        array = array.view(given._host) if keeps_bytes else host_pow2scale_cast_from_fp8(array)
    if target._is_float8 and array.dtype != target._host:
        return host_pow2scale_cast_to_fp8(array, target, log2_scale or 0, nan_on_overflow is not False)
    if log2_scale and not target._is_float8:
        raise ValueError(f"log2_scale is for float8 types, but the dtype is {target}")
    return array.astype(target._host, order="C", subok=not copy, copy=copy)


def table_to_string(rows: Sequence[Sequence[Any]], delimiter: str = " | ", header: bool = True) -> str:
    """Aligns the columns, and underlines the first row if it is a `header`."""
    widths = [max(len(str(cell)) for cell in column) for column in zip_longest(*rows, fillvalue="")]
    lines = [delimiter.join(str(cell).ljust(width) for cell, width in zip(row, widths, strict=False)) for row in rows]
    if header and lines:
        lines.insert(1, "-" * max(map(len, lines)))
    return "\n".join(lines)
