"""Arithmetic, comparisons and activations. Shapes broadcast as in NumPy, but dtypes are never promoted."""

import builtins
import math

import numpy as np

from popart._errors import popart_exception
from popxl import dtypes
from popxl._arguments import as_float
from popxl._graph import emit
from popxl._graph.emit import Emit, chain, convert, graphcore, onnx
from popxl.ops._building import Fixed, compute, elementwise, factor, on_reals
from popxl.ops._checks import check_tensors, numbered, refuse_complex
from popxl.tensor import Tensor


def _check_broadcast(op_type: str, *tensors: Tensor, same_dtype: bool = True) -> None:
    problem = "incompatible types" if same_dtype and len({t.dtype for t in tensors}) > 1 else None
    try:
        np.broadcast_shapes(*(t.shape for t in tensors))
    except ValueError:
        problem = "incompatible shapes"
    if problem:
        raise popart_exception(f"np broadcasting failed on '{op_type}': {problem} {' and '.join(map(str, tensors))}")


def _broadcasting(op_type: str, operator: Emit, /, **operands: Tensor) -> Tensor:
    check_tensors(**operands)
    _check_broadcast(op_type, *operands.values())
    return elementwise(op_type, operator, **operands)


def _real(op_type: str, operator: Emit, t: Tensor) -> Tensor:
    return elementwise(op_type, on_reals(operator, t), t=t)


def _as_bool(t: Tensor) -> Tensor:
    return cast(t, dtypes.bool) if isinstance(t, Tensor) and t.dtype is not dtypes.bool else t


def add(lhs: Tensor, rhs: Tensor) -> Tensor:
    return _broadcasting("Add", onnx("Add"), lhs=lhs, rhs=rhs)


def add_(lhs: Tensor, rhs: Tensor) -> Tensor:
    return _broadcasting("AddLhsInplace", onnx("Add"), lhs=lhs, rhs=rhs)


def sub(lhs: Tensor, rhs: Tensor) -> Tensor:
    return _broadcasting("Sub", onnx("Sub"), lhs=lhs, rhs=rhs)


def mul(lhs: Tensor, rhs: Tensor) -> Tensor:
    return _broadcasting("Mul", onnx("Mul"), lhs=lhs, rhs=rhs)


def div(lhs: Tensor, rhs: Tensor) -> Tensor:
    """Integers divide towards zero."""
    return _broadcasting("Div", onnx("Div"), lhs=lhs, rhs=rhs)


def fmod(lhs: Tensor, rhs: Tensor) -> Tensor:
    """The remainder with the sign of the dividend."""
    return _broadcasting("Fmod", graphcore("Fmod"), lhs=lhs, rhs=rhs)


def pow(t: Tensor, e: float | Tensor) -> Tensor:
    check_tensors(t=t)
    return _broadcasting("Pow", onnx("Pow"), t=t, e=t._ensure_tensor(e))


def maximum(*ts: Tensor) -> Tensor:
    return _broadcasting("Max", onnx("Max"), **numbered("ts", ts))


def equal(lhs: Tensor, rhs: Tensor) -> Tensor:
    return _broadcasting("Equal", onnx("Equal"), lhs=lhs, rhs=rhs)


def greater(input: Tensor, other: Tensor) -> Tensor:
    return _broadcasting("Greater", onnx("Greater"), input=input, other=other)


def logical_and(lhs: Tensor, rhs: Tensor) -> Tensor:
    return _broadcasting("And", onnx("And"), lhs=_as_bool(lhs), rhs=_as_bool(rhs))


def logical_or(lhs: Tensor, rhs: Tensor) -> Tensor:
    return _broadcasting("Or", onnx("Or"), lhs=_as_bool(lhs), rhs=_as_bool(rhs))


def logical_not(t: Tensor) -> Tensor:
    return elementwise("Not", onnx("Not"), t=_as_bool(t))


def where(condition: Tensor, lhs: Tensor, rhs: Tensor) -> Tensor:
    check_tensors(condition=condition, lhs=lhs, rhs=rhs)
    _check_broadcast("Where", lhs, rhs)
    _check_broadcast("Where", condition, lhs, rhs, same_dtype=False)
    return elementwise("Where", onnx("Where"), condition=_as_bool(condition), lhs=lhs, rhs=rhs)


def _scaled_add(op_type: str, X: Tensor, Y: Tensor, a: float | Tensor, b: float | Tensor) -> Tensor:
    check_tensors(X=X, Y=Y)
    _check_broadcast(op_type, X, Y, same_dtype=False)
    operator, wide = graphcore("ScaledAdd"), np.promote_types(X.dtype._device, np.float32)
    if X.dtype.is_int:  # The operator would work in float32, which rounds large integers.
        operator = chain(convert(wide, wide), operator, convert(X.dtype._device))
    return elementwise(op_type, operator, "scaled_add__{}", X=X, Y=Y, a=factor(a, wide), b=factor(b, wide))


def scaled_add(X: Tensor, Y: Tensor, a: float | Tensor = 1.0, b: float | Tensor = 1.0) -> Tensor:
    """a * X + b * Y, in the dtype of X."""
    return _scaled_add("ScaledAdd", X, Y, a, b)


def scaled_add_(X: Tensor, Y: Tensor, a: float | Tensor = 1.0, b: float | Tensor = 1.0) -> Tensor:
    return _scaled_add("ScaledAddLhsInplace", X, Y, a, b)


def _increment_mod(op_type: str, t: Tensor, increment: float, modulus: float) -> Tensor:
    increment, modulus = as_float("increment", increment), as_float("modulus", modulus)
    if modulus == 0:
        raise ValueError("The modulus of increment_mod cannot be 0")
    return elementwise(op_type, graphcore("IncrementMod", increment=increment, modulus=modulus), t=t)


def increment_mod(t: Tensor, increment: float, modulus: float) -> Tensor:
    return _increment_mod("IncrementMod", t, increment, modulus)


def increment_mod_(t: Tensor, increment: float, modulus: float) -> Tensor:
    return _increment_mod("IncrementModInplace", t, increment, modulus)


def cast(t: Tensor, data_type: dtypes.dtype) -> Tensor:
    data_type = dtypes.dtype.as_dtype(data_type)
    if data_type._is_float8:
        raise TypeError(f"Casting to {data_type} is not supported by ops.cast. Use ops.pow2scale_cast_to_fp8.")
    refuse_complex("Cast", data_type)
    return elementwise("Cast", convert(data_type._device), f"{{}}_{data_type.name}", t=t)


def clip(t: Tensor, min: float = float("-inf"), max: float = float("inf")) -> Tensor:
    check_tensors(t=t)

    def bound(name: str, value: float) -> Fixed:
        if math.isnan(as_float(name, value)):
            raise ValueError(f"`{name}` is NaN. Leave it out for no bound.")
        if t.dtype.is_int:
            limits = np.iinfo(t.dtype._device)
            value = builtins.min(builtins.max(value, limits.min), limits.max)
        with np.errstate(over="ignore"):
            return Fixed(np.array(value, t.dtype._device))

    return elementwise("Clip", onnx("Clip"), t=t, min=bound("min", min), max=bound("max", max))


def identity(t: Tensor, output_name: str | None = None) -> Tensor:
    """A copy."""
    return compute("Identity", emit.identity, {"t": t}, name=output_name, meta_shape=None)


def negate(t: Tensor) -> Tensor:
    return elementwise("Neg", onnx("Neg"), t=t)


def abs(t: Tensor) -> Tensor:
    return elementwise("Abs", onnx("Abs"), t=t)


def sign(t: Tensor) -> Tensor:
    return elementwise("Sign", onnx("Sign"), t=t)


def ceil(t: Tensor) -> Tensor:
    return _real("Ceil", onnx("Ceil"), t)


def floor(t: Tensor) -> Tensor:
    return _real("Floor", onnx("Floor"), t)


def sqrt(t: Tensor) -> Tensor:
    return _real("Sqrt", onnx("Sqrt"), t)


def exp(t: Tensor) -> Tensor:
    return _real("Exp", onnx("Exp"), t)


def exp_(t: Tensor) -> Tensor:
    return _real("ExpInplace", onnx("Exp"), t)


def log(t: Tensor) -> Tensor:
    return _real("Log", onnx("Log"), t)


def log2(t: Tensor) -> Tensor:
    check_tensors(t=t)
    wide = np.promote_types(t.dtype._device, np.float32)
    steps = chain(convert(wide), onnx("Log"), graphcore("Scale", scale=1 / math.log(2)), convert(t.dtype._device))
    return elementwise("Log2", steps, t=t)


def sin(t: Tensor) -> Tensor:
    return _real("Sin", onnx("Sin"), t)


def cos(t: Tensor) -> Tensor:
    return _real("Cos", onnx("Cos"), t)


def tanh(t: Tensor) -> Tensor:
    return _real("Tanh", onnx("Tanh"), t)


def _classify(op_type: str, test: Emit, t: Tensor) -> Tensor:
    check_tensors(t=t)
    return elementwise(op_type, test if t.dtype.is_floating_point else chain(convert(np.float32), test), t=t)


def isnan(t: Tensor) -> Tensor:
    return _classify("IsNaN", onnx("IsNaN"), t)


def isinf(t: Tensor) -> Tensor:
    return _classify("IsInf", onnx("IsInf"), t)


def isfinite(t: Tensor) -> Tensor:
    """A number less itself is NaN exactly when it is not finite."""
    steps = chain(lambda _, x: [*x, *x], onnx("Sub"), onnx("IsNaN"), onnx("Not"))
    return _classify("IsFinite", steps, t)


def relu(t: Tensor) -> Tensor:
    return elementwise("Relu", onnx("Relu"), t=t)


def relu_(t: Tensor) -> Tensor:
    return elementwise("ReluInplace", onnx("Relu"), t=t)


def gelu(t: Tensor) -> Tensor:
    """The approximation by tanh."""
    return _real("Gelu", graphcore("Gelu"), t)


def gelu_(t: Tensor) -> Tensor:
    return _real("GeluInplace", graphcore("Gelu"), t)


def geluerf(t: Tensor) -> Tensor:
    return _real("GeluErf", graphcore("GeluErf"), t)


def geluerf_(t: Tensor) -> Tensor:
    return _real("GeluErfInplace", graphcore("GeluErf"), t)


def swish(t: Tensor) -> Tensor:
    return _real("Swish", graphcore("Swish"), t)


def swish_(t: Tensor) -> Tensor:
    return _real("SwishInplace", graphcore("Swish"), t)
