"""Ops whose indices are known only when the program runs."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from popart._enums import ScatterReduction
from popxl import dtypes
from popxl._arguments import as_int, as_ints, check_choice
from popxl._graph import emit
from popxl._graph.emit import Emit, graphcore, onnx
from popxl.ops._building import Fixed, compute, optional, planning_hints
from popxl.ops._checks import check_tensors, normalize_axis
from popxl.ops._elementwise import where
from popxl.ops._movement import squeeze, window
from popxl.tensor import Constant, Tensor, Variable, constant


def subscript(t: Tensor, key: Any) -> Tensor:
    """`t[key]`."""
    check_tensors(t=t)
    keys = key if isinstance(key, tuple) else (key,)
    if all(isinstance(k, slice | Integral) and not isinstance(k, bool) for k in keys):
        return _basic_subscript(t, keys)
    if isinstance(key, Iterable) and not isinstance(key, str | tuple):
        key = constant(key)
    if isinstance(key, Tensor) and key.dtype.is_int:
        return gather(t, key)
    if isinstance(key, Tensor) and key.dtype is dtypes.bool:
        return where(key, t, constant(0, t.dtype))
    raise TypeError(f"Only integers, slices (`:`), integer tensors and boolean tensors are valid indices, not {key!r}")


def _basic_subscript(t: Tensor, keys: Sequence[Any]) -> Tensor:
    if keys and t.rank == 0:  # An IndexError would end a `for` over it without a word.
        raise ValueError(f"Cannot index or iterate over the scalar {t}")
    if len(keys) > t.rank:
        raise IndexError(f"Too many indices for {t}: {len(keys)}")
    slices = dict(enumerate(keys))
    dropped = [axis for axis, key in slices.items() if not isinstance(key, slice)]
    for axis in dropped:
        if not -t.shape[axis] <= keys[axis] < t.shape[axis]:
            raise IndexError(f"Index {keys[axis]} is out of range for axis {axis} of {t}")
        start = keys[axis] % t.shape[axis]
        slices[axis] = slice(start, start + 1)
    picked = window(t, slices)
    return squeeze(picked, dropped) if dropped else picked


def _gather(op_type: str, operator: Emit, t: Tensor, indices: Tensor, memory_proportion: float | None) -> Tensor:
    return compute(op_type, operator, {"t": t, "indices": indices}, hints=planning_hints(memory_proportion))


def gather(
    t: Tensor, indices: Tensor, axis: int = 0, available_memory_proportion: float | None = None, zero_OOR: bool = False
) -> Tensor:
    """NumPy's take. An index out of range gives zeros; with `zero_OOR`, so does any negative one."""
    return _gather(
        "Gather",
        emit.popxl("Take", axis=as_int("axis", axis), wrap=not zero_OOR),
        t,
        indices,
        available_memory_proportion,
    )


def tied_gather(
    t: Tensor, indices: Tensor, axis: int = 0, available_memory_proportion: float | None = None, zero_OOR: bool = False
) -> Tensor:
    """`gather`, for a table that a matmul uses too."""
    operator = emit.popxl("Take", axis=as_int("axis", axis), wrap=not zero_OOR)
    return _gather("PopartTiedGather", operator, t, indices, available_memory_proportion)


def groupedgather(
    t: Tensor,
    indices: Tensor,
    axis: int = 0,
    group_size: int = 1,
    available_memory_proportion: float | None = None,
    zero_OOR: bool = False,
) -> Tensor:
    """A gather for each of the `group_size` elements of axis 0. An index out of range gives zeros."""
    operator = graphcore("GroupedGather", axis=as_int("axis", axis), group_size=as_int("group_size", group_size))
    return _gather("Gather", operator, t, indices, available_memory_proportion)


def scatter(
    t: Tensor, indices: Tensor, values: Tensor, axis: int = 0, available_memory_proportion: float | None = None
) -> Tensor:
    """NumPy's put_along_axis, on a copy."""
    operands = {"t": t, "indices": indices, "values": values}
    hints = planning_hints(available_memory_proportion)
    return compute("Scatter", onnx("ScatterElements", axis=as_int("axis", axis)), operands, hints=hints)


def scatter_reduce(
    data: Tensor,
    indices: Tensor,
    reduction: ScatterReduction | str,
    initial_values: Tensor | None = None,
    axis: int = 0,
    axis_size: int | None = None,
    enable_index_broadcast: bool = True,
    available_memory_proportion: float | None = None,
) -> Tensor:
    """Combines `data` at `indices` into `initial_values`, or else into a new axis whose untouched slots are zero."""
    check_tensors(data=data)
    name = reduction.name if isinstance(reduction, ScatterReduction) else str(reduction)
    name = name.lower().replace("noreduction", "none")
    check_choice("reduction", name, ("sum", "mul", "min", "max", "none"))
    axis = normalize_axis(data, axis)
    if initial_values is not None:
        check_tensors(initial_values=initial_values)
        size = initial_values.shape[normalize_axis(initial_values, axis)]
        if axis_size not in (None, size):
            raise ValueError(f"`axis_size` is {axis_size}, but axis {axis} of the initial values has size {size}")
    else:
        size = data.shape[axis] if axis_size is None else as_int("axis_size", axis_size)
    return compute(
        "ScatterReduce",
        graphcore(
            "ScatterReduce", axis=axis, axis_size=size, reduction=name, enable_index_broadcast=enable_index_broadcast
        ),
        {"data": data, "indices": indices, "initial_values": optional(initial_values)},
        hints=planning_hints(available_memory_proportion),
    )


def _dynamic(op_type: str, axes: Iterable[int], sizes: Iterable[int], no_overlap: bool, **operands: Tensor) -> Tensor:
    attributes: dict[str, Any] = {
        "axes": as_ints("axes", axes),
        "sizes": as_ints("sizes", sizes),
        "noOverlap": no_overlap,
    }
    return compute(op_type, graphcore(op_type.removesuffix("Inplace"), **attributes), operands)


def dynamic_slice(t: Tensor, index: Tensor, axes: Iterable[int], sizes: Iterable[int], no_overlap: bool) -> Tensor:
    """The window of `sizes` that starts at `index`, which has an offset for each of `axes`."""
    return _dynamic("DynamicSlice", axes, sizes, no_overlap, t=t, index=index)


def dynamic_update(
    t: Tensor, index: Tensor, t_update: Tensor, axes: Iterable[int], sizes: Iterable[int], no_overlap: bool
) -> Tensor:
    """A copy of `t` with such a window replaced."""
    return _dynamic("DynamicUpdate", axes, sizes, no_overlap, t=t, index=index, t_update=t_update)


def dynamic_update_(
    t: Tensor, index: Tensor, t_update: Tensor, axes: Iterable[int], sizes: Iterable[int], no_overlap: bool
) -> Tensor:
    return _dynamic("DynamicUpdateInplace", axes, sizes, no_overlap, t=t, index=index, t_update=t_update)


def onehot(t: Tensor, num_classes: Tensor, values: Tensor, axis: int) -> Tensor:
    """`values` is [off, on]. `num_classes` is read now, even if it is a variable."""
    check_tensors(num_classes=num_classes)
    if not isinstance(num_classes, Constant | Variable):
        raise ValueError(f"The input `num_classes` decides a shape, so it must be a constant, but is {num_classes}")
    known = num_classes._pb_tensor
    depth = Fixed(np.array(known.data if known.is_constant else known.weight.data, np.int64))
    return compute(
        "OneHot", onnx("OneHot", axis=as_int("axis", axis)), {"t": t, "num_classes": depth, "values": values}
    )
