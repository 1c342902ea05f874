"""Ops over whole axes. A reduction keeps the dtype, and by default covers all the axes."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np

from popxl._arguments import as_int
from popxl._graph import emit
from popxl._graph.emit import chain, convert, graphcore, onnx
from popxl.ops._building import compute, compute_all, integers, planning_hints
from popxl.ops._checks import check_tensors, normalize_axis
from popxl.tensor import Tensor

_Axes: TypeAlias = int | Iterable[int] | None


def _reduce(op_type: str, t: Tensor, axis: _Axes, keepdims: bool) -> Tensor:
    check_tensors(t=t)
    axes = None if axis is None else [normalize_axis(t, a) for a in (axis if isinstance(axis, Iterable) else [axis])]
    domain = graphcore if op_type == "ReduceMedian" else onnx
    if axes == []:  # NumPy reduces nothing then, and ONNX everything.
        return compute(op_type, chain(emit.reshape((1, *t.shape)), domain(op_type, axes=[0], keepdims=False)), {"t": t})
    return compute(op_type, domain(op_type, axes=axes, keepdims=bool(keepdims)), {"t": t})


def sum(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("ReduceSum", t, axis, keepdims)


def mean(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("ReduceMean", t, axis, keepdims)


def max(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("ReduceMax", t, axis, keepdims)


def min(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("ReduceMin", t, axis, keepdims)


def prod(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("ReduceProd", t, axis, keepdims)


def median(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    """Of two middle values, the lower."""
    return _reduce("ReduceMedian", t, axis, keepdims)


def l1(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("ReduceL1", t, axis, keepdims)


def l2(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("ReduceL2", t, axis, keepdims)


def sumsquare(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("ReduceSumSquare", t, axis, keepdims)


def logsum(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("ReduceLogSum", t, axis, keepdims)


def logsumexp(t: Tensor, axis: _Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce("ReduceLogSumExp", t, axis, keepdims)


def lamb_square(t: Tensor) -> Tensor:
    """The sum of the squares, as a float32 scalar."""
    return compute("LambSquare", chain(convert(np.float32), onnx("ReduceSumSquare", keepdims=False)), {"t": t})


def _position(op_type: str, t: Tensor, dim: int, keepdim: bool) -> Tensor:
    steps = chain(onnx(op_type, axis=as_int("dim", dim), keepdims=bool(keepdim)), convert(np.int32))
    return compute(op_type, steps, {"t": t}, differentiable=False)


def argmax(t: Tensor, dim: int = 0, keepdim: bool = False) -> Tensor:
    return _position("ArgMax", t, dim, keepdim)


def argmin(t: Tensor, dim: int = 0, keepdim: bool = False) -> Tensor:
    return _position("ArgMin", t, dim, keepdim)


def topk(
    t: Tensor, k: int, axis: int, largest: bool, sorted: bool, available_memory_proportion: float | None = None
) -> tuple[Tensor, Tensor]:
    """The values, and their int32 indices."""
    operator = onnx("TopK", outputs=2, axis=as_int("axis", axis), largest=bool(largest), sorted=bool(sorted))
    values, indices = compute_all(
        "TopK",
        chain(operator, convert(None, np.int32)),
        {"t": t, "k": integers([as_int("k", k)])},
        ["topk_values", "topk_indices"],
        planning_hints(available_memory_proportion),
    )
    return values, indices


def cumsum(t: Tensor, dim: int = 0) -> Tensor:
    return compute("CumSum", onnx("CumSum"), {"t": t, "dim": integers(as_int("dim", dim))})


def histogram(t: Tensor, levels: Iterable[float], absolute_of_input: bool) -> Tensor:
    """The uint32 counts of one more bin than there are levels. Each bin is closed on the left."""
    operator = emit.popxl("Histogram", levels=list(map(float, levels)), absolute=absolute_of_input)
    return compute("Histogram", operator, {"t": t}, differentiable=False)
