"""Random ops. Each is a pure function of a uint32 seed tensor of shape (2,)."""

from collections.abc import Iterable
from typing import Any

from popart._tensor_info import data_type_of, to_onnx_type
from popxl import dtypes
from popxl._arguments import as_float, as_int
from popxl._graph import emit
from popxl._graph.emit import graphcore, onnx
from popxl._specs import checked_shape
from popxl.ops._building import compute
from popxl.tensor import Tensor, constant


def _draw(op_type: str, seed: Tensor, shape: Iterable[int], dtype: dtypes.dtype, **parameters: Any) -> Tensor:
    element = to_onnx_type(data_type_of(dtypes.dtype.as_dtype(dtype)._device))
    operator = onnx(op_type, shape=checked_shape(shape), dtype=element, **parameters)
    return compute(op_type, operator, {"seed_tensor": seed}, differentiable=False)


def random_uniform(
    seed_tensor: Tensor, shape: Iterable[int], low: float = 0.0, high: float = 1.0, dtype: dtypes.dtype = dtypes.float32
) -> Tensor:
    return _draw("RandomUniform", seed_tensor, shape, dtype, low=as_float("low", low), high=as_float("high", high))


def random_normal(
    seed_tensor: Tensor, shape: Iterable[int], mean: float = 0.0, std: float = 1.0, dtype: dtypes.dtype = dtypes.float32
) -> Tensor:
    return _draw("RandomNormal", seed_tensor, shape, dtype, mean=as_float("mean", mean), scale=as_float("std", std))


def dropout(t: Tensor, seed_tensor: Tensor, p: float) -> Tensor:
    """Zeroes each element with probability `p`, and divides the others by 1 - p. It is always active."""
    return compute("Dropout", graphcore("ShapedDropout", ratio=as_float("p", p)), {"t": t, "seed_tensor": seed_tensor})


def shaped_dropout(t: Tensor, seed_tensor: Tensor, shape: Iterable[int], ratio: float) -> Tensor:
    """`dropout` with a mask of `shape`, which is broadcast."""
    operator = graphcore("ShapedDropout", shape=checked_shape(shape), ratio=as_float("ratio", ratio))
    return compute("ShapedDropout", operator, {"t": t, "seed_tensor": seed_tensor})


def split_random_seed(seed: Tensor, n: int = 2) -> tuple[Tensor, ...]:
    """`n` independent seeds."""
    operands = ({"seed": seed, "modifier": constant(index, dtypes.uint32)} for index in range(as_int("n", n)))
    return tuple(compute("ModifyRandomSeed", emit.popxl("ModifySeed"), each, differentiable=False) for each in operands)
