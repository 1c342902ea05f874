"""What a user's operator is written with: values that have a type but no data yet, and ops on them."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, overload

import numpy as np

from tilestep import _core


@dataclasses.dataclass(eq=False)
class _Call:
    """One call of a user's function. Its builder is gone once that returns, so only an open call has one."""

    builder: _core.Builder | None


_current: contextvars.ContextVar[_Call | None] = contextvars.ContextVar("call", default=None)


@contextlib.contextmanager
def emitting_into(builder: _core.Builder) -> Iterator[None]:
    call = _Call(builder)
    token = _current.set(call)
    try:
        yield
    finally:
        call.builder = None
        _current.reset(token)


def _builder() -> _core.Builder:
    call = _current.get()
    if call is None or call.builder is None:
        raise _core.Error("ops can be used only inside the function or the gradient of a tilestep.operator")
    return call.builder


def _binary(name: str, *, reflected: bool = False) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        operands = [self, other if isinstance(other, Value) else _constant_beside(self, other)]
        return op(name, *(reversed(operands) if reflected else operands))

    return method


class Value:
    """A tensor inside an operator's definition. Python's operators are ONNX's, and broadcast as NumPy's do."""

    def __init__(self, index: int) -> None:
        self._call, self._index = _current.get(), index
        dtype, shape = _builder().type_of(index)
        self.dtype: np.dtype[Any] = dtype
        self.shape: tuple[int, ...] = tuple(shape)

    __add__, __radd__ = _binary("Add"), _binary("Add", reflected=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", reflected=True)
    __pow__, __rpow__ = _binary("Pow"), _binary("Pow", reflected=True)
    __matmul__, __rmatmul__ = _binary("MatMul"), _binary("MatMul", reflected=True)
    __and__, __or__ = _binary("And"), _binary("Or")
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __eq__ = _binary("Equal")  # type: ignore[assignment]
    __array_ufunc__ = None  # So that an array on the left leaves the arithmetic to this class.

    def __ne__(self, other: object) -> Value:  # type: ignore[override]
        return op("Not", self == other)

    def __neg__(self) -> Value:
        return op("Neg", self)

    def __abs__(self) -> Value:
        return op("Abs", self)

    def __invert__(self) -> Value:
        return op("Not", self)

    def astype(self, dtype: Any) -> Value:
        return Value(_builder().convert(index_of(self), np.dtype(dtype)))

    def __bool__(self) -> NoReturn:
        raise _core.Error(f"{self} has no data yet for Python to test; choose with tilestep.op('Where', ...)")

    def __array__(self, *_arguments: object, **_keywords: object) -> NoReturn:
        raise _core.Error(f"{self} has no data yet for NumPy to work on; use tilestep.op")

    def __repr__(self) -> str:
        return f"Value({self.dtype.name}[{','.join(map(str, self.shape))}])"


def index_of(value: Value) -> int:
    if value._call is not _current.get():
        raise _core.Error(f"{value} was kept from another call; pass it as an input instead")
    return value._index


def _constant_beside(value: Value, given: Any) -> Value:
    numbers = np.asarray(given)
    with np.errstate(all="ignore"):
        converted = numbers.astype(value.dtype)
    if numbers.dtype.kind in "OSU" or not (_is_float(value) or np.array_equal(converted, numbers)):
        raise _core.Error(f"{given!r} does not fit the dtype of {value}; convert that with astype")
    return Value(_builder().constant(converted))


def _is_float(value: Value) -> bool:
    return "float" in value.dtype.name


def _operand(given: Any, like: Value | None) -> Value:
    if isinstance(given, Value):
        return given
    array = np.asarray(given)
    if array.dtype.kind in "OSU":
        raise _core.Error(f"an input must be a value, a number, a list of numbers or an array, not {given!r}")
    if array.dtype.kind == "f" and not isinstance(given, np.ndarray | np.generic):
        array = array.astype(np.int64 if array.size == 0 else np.float32 if like is None else like.dtype)
    return Value(_builder().constant(array))


@overload
def op(name: str, /, *inputs: Any, outputs: None = None, opset: int = ..., **attributes: Any) -> Value: ...
@overload
def op(name: str, /, *inputs: Any, outputs: int, opset: int = ..., **attributes: Any) -> tuple[Value, ...]: ...
def op(
    name: str, /, *inputs: Any, outputs: int | None = None, opset: int = _core.default_opset, **attributes: Any
) -> Value | tuple[Value, ...]:
    """Emits one of ONNX's operators, or a registered one. Given `outputs`, it returns a tuple of so many.

    Python's integers become int64, and its floats take the dtype of the first float value. None omits an input or
    an attribute.
    """
    builder = _builder()
    like = next((each for each in inputs if isinstance(each, Value) and _is_float(each)), None)
    operands = [None if each is None else index_of(_operand(each, like)) for each in inputs]
    given = {key: value for key, value in attributes.items() if value is not None}
    results = tuple(
        map(Value, _core.apply_op(builder, name, operands, given, 1 if outputs is None else outputs, opset))
    )
    return results[0] if outputs is None else results
