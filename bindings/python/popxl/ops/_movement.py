"""Ops that rearrange elements. Those that end in an underscore are views, which alias their operands."""

import builtins
import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from popart._errors import popart_exception
from popxl._arguments import as_int, as_ints
from popxl._graph import emit
from popxl._graph.emit import graphcore, onnx, primitive
from popxl.ops._building import compute, compute_all
from popxl.ops._checks import check_tensors, normalize_axis, numbered
from popxl.tensor import Tensor

_Bounds: TypeAlias = int | Sequence[int | None] | None


def _move(op_type: str, as_view: bool, t: Tensor, **attributes: Any) -> Tensor:
    name = {"Reshape": "{}_reshaped", "Transpose": "{}_T"}.get(op_type)
    if as_view:
        view = emit.popxl(f"{op_type}View", **attributes)
        return compute(f"{op_type}Inplace", view, {"t": t}, name=name, is_view=True, differentiable=False)
    return compute(op_type, primitive(op_type.lower(), **attributes), {"t": t}, name=name)


def _reshape(t: Tensor, shape: Iterable[int], as_view: bool) -> Tensor:
    check_tensors(t=t)
    sizes = as_ints("shape", shape)
    if any(size == 0 or size < -1 for size in sizes):
        raise ValueError(f"Reshape value cannot be 0 or below -1, but the shape is {tuple(sizes)}")
    if sizes.count(-1) > 1:
        raise ValueError(f"Reshape shape can contain at most one '-1' value, but is {tuple(sizes)}")
    resolved = [t.nelms // -math.prod(sizes) if size == -1 else size for size in sizes]
    if math.prod(resolved) != t.nelms:
        raise popart_exception(f"Trying to reshape {t} to {tuple(sizes)}. The number of elements must stay the same.")
    return _move("Reshape", as_view, t, shape=resolved)


def reshape(t: Tensor, shape: Iterable[int]) -> Tensor:
    """One size may be -1."""
    return _reshape(t, shape, as_view=False)


def reshape_(t: Tensor, shape: Iterable[int]) -> Tensor:
    return _reshape(t, shape, as_view=True)


def flatten(t: Tensor) -> Tensor:
    return reshape(t, (-1,))


def flatten_(t: Tensor) -> Tensor:
    return reshape_(t, (-1,))


def squeeze(t: Tensor, axes: Iterable[int] | None = None) -> Tensor:
    """Removes some axes of size 1; by default all."""
    check_tensors(t=t)
    ones = [axis for axis, size in enumerate(t.shape) if size == 1]
    dropped = ones if axes is None else [normalize_axis(t, axis) for axis in as_ints("axes", axes)]
    if len(set(dropped)) < len(dropped):
        raise ValueError(f"Axes contains duplicates: {dropped}")
    if not set(dropped).issubset(ones):
        raise ValueError(f"Cannot squeeze the axes {dropped} of {t}: each must have size 1")
    return _move("Reshape", False, t, shape=[size for axis, size in enumerate(t.shape) if axis not in dropped])


def _transpose(t: Tensor, permutation: Iterable[int] | None, as_view: bool) -> Tensor:
    check_tensors(t=t)
    order = [normalize_axis(t, axis) for axis in (reversed(range(t.rank)) if permutation is None else permutation)]
    if sorted(order) != list(range(t.rank)):
        raise ValueError(f"The permutation {tuple(order)} must have each axis of {t} once")
    return _move("Transpose", as_view, t, permutation=order)


def transpose(t: Tensor, permutation: Iterable[int] | None = None) -> Tensor:
    """By default the axes are reversed."""
    return _transpose(t, permutation, as_view=False)


def transpose_(t: Tensor, permutation: Iterable[int] | None = None) -> Tensor:
    return _transpose(t, permutation, as_view=True)


def window(t: Tensor, slices: dict[int, builtins.slice], as_view: bool = False) -> Tensor:
    """Python's slices of some axes."""
    ranges = [range(*slices.get(axis, builtins.slice(None)).indices(size)) for axis, size in enumerate(t.shape)]
    starts = [picked.start if picked else 0 for picked in ranges]
    return _move("Slice", as_view, t, starts=starts, sizes=list(map(len, ranges)), steps=[r.step for r in ranges])


def _slice(t: Tensor, start: _Bounds, stop: _Bounds, step: _Bounds, axis: _Bounds, as_view: bool) -> Tensor:
    check_tensors(t=t)
    if start is None and stop is None and step is None:
        return t
    given = [list(x) if isinstance(x, Iterable) else None if x is None else [x] for x in (start, stop, step, axis)]
    counts = {len(values) for values in given if values is not None}
    if len(counts) > 1:
        raise ValueError(f"All inputs must have same length, but start, stop, step and axis are {given}")
    (count,) = counts
    starts, stops, steps, named = (values or [None] * count for values in given)
    axes = [normalize_axis(t, index if chosen is None else chosen) for index, chosen in enumerate(named)]
    if len(set(axes)) < count:
        raise ValueError(f"An axis cannot be sliced twice, but the axes are {axes}")
    if any(value not in (None, 1, -1) for value in steps):
        raise popart_exception(f"Invalid 'step' value in {steps}. It must be 1 or -1; ops.subsample takes strides.")
    return window(t, dict(zip(axes, map(builtins.slice, starts, stops, steps), strict=True)), as_view)


def slice(t: Tensor, start: _Bounds = None, stop: _Bounds = None, step: _Bounds = None, axis: _Bounds = None) -> Tensor:
    """Takes parallel lists, with steps of 1 or -1. With no bounds it returns `t` itself."""
    return _slice(t, start, stop, step, axis, as_view=False)


def slice_(
    t: Tensor, start: _Bounds = None, stop: _Bounds = None, step: _Bounds = None, axis: _Bounds = None
) -> Tensor:
    return _slice(t, start, stop, step, axis, as_view=True)


def subsample(t: Tensor, strides: int | Iterable[int]) -> Tensor:
    """One number is the stride of axis 0."""
    check_tensors(t=t)
    if not isinstance(strides, Iterable):
        strides = [strides, *[1] * (t.rank - 1)]
    return compute("Subsample", graphcore("Subsample", strides=as_ints("strides", strides)), {"t": t})


def _concat(ts: Iterable[Tensor], axis: int, as_view: bool) -> Tensor:
    parts = numbered("ts", ts)
    check_tensors(**parts)
    if not parts:
        raise ValueError("concat needs at least one tensor")
    if len({part.dtype for part in parts.values()}) > 1:
        raise TypeError(f"All inputs to a concat operation must have the same dtype, but they are {parts}")
    axis = normalize_axis(parts["ts[0]"], axis)
    if as_view:
        return compute("ConcatInplace", emit.popxl("ConcatView", axis=axis), parts, is_view=True)
    return compute("Concat", onnx("Concat", axis=axis), parts)


def concat(ts: Iterable[Tensor], axis: int = 0) -> Tensor:
    return _concat(ts, axis, as_view=False)


def concat_(ts: Iterable[Tensor], axis: int = 0) -> Tensor:
    return _concat(ts, axis, as_view=True)


def split(t: Tensor, splits: int | Iterable[int], axis: int = 0) -> list[Tensor]:
    """Into a number of equal parts, or into parts of the given sizes."""
    check_tensors(t=t)
    length = t.shape[normalize_axis(t, axis)]
    if isinstance(splits, Iterable):
        sizes = as_ints("splits", splits)
    elif as_int("splits", splits) > 0 and length % splits == 0:
        sizes = [length // splits] * splits
    else:
        raise ValueError(f"Split {splits} does not equally divide axis {axis} of {t}")
    operator = onnx("Split", outputs=len(sizes), axis=axis, split=sizes)
    return list(compute_all("Split", operator, {"t": t}, [f"{t.name}_split_{index}" for index in range(len(sizes))]))


def detach(t: Tensor) -> Tensor:
    """A copy that no gradient flows through."""
    return compute("Detach", graphcore("Detach"), {"t": t}, differentiable=False, meta_shape=None)


def detach_(t: Tensor) -> Tensor:
    check_tensors(t=t)
    view = emit.popxl("ReshapeView", shape=t.shape)
    return compute("DetachInplace", view, {"t": t}, is_view=True, differentiable=False, meta_shape=None)
