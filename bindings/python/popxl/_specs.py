"""The shapes and dtypes that users give."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import popxl._graph as _ir
from popxl import dtypes
from popxl._arguments import as_ints


class TensorSpec(Mapping[str, Any]):
    """A tensor's shape, dtype and meta shape. It is a mapping of those names, so `graph_input(**t.spec)` works."""

    def __init__(self, shape: Iterable[int], dtype: dtypes.dtype, meta_shape: Iterable[int] = ()) -> None:
        self.shape = tuple(as_ints("shape", shape))
        self.dtype = dtypes.dtype.as_dtype(dtype)
        self.meta_shape = tuple(meta_shape or ())

    def to_dict(self) -> dict[str, Any]:
        return {"shape": self.shape, "dtype": self.dtype, "meta_shape": self.meta_shape}

    def to_tuple(self) -> tuple[tuple[int, ...], dtypes.dtype, tuple[int, ...]]:
        return self.shape, self.dtype, self.meta_shape

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self.to_dict())

    def __len__(self) -> int:
        return len(self.to_dict())

    def __hash__(self) -> int:
        return hash(self.to_tuple())

    def __repr__(self) -> str:
        return f"TensorSpec(shape={self.shape}, dtype={self.dtype}, meta_shape={self.meta_shape})"


def checked_shape(sizes: Iterable[int]) -> tuple[int, ...]:
    shape = tuple(as_ints("shape", sizes))
    if any(size < 0 for size in shape):
        raise ValueError(f"A shape cannot have a negative size, but is {shape}")
    return shape


def checked_spec(shape: Iterable[int], dtype: dtypes.dtype, meta_shape: Iterable[int] | None = None) -> _ir.Spec:
    return _ir.Spec(
        dtypes.dtype.as_dtype(dtype)._device,
        checked_shape(shape),
        checked_shape(() if meta_shape is None else meta_shape),
    )
