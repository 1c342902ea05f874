"""Operators as data, and the one function that turns a call such as `aiOnnx.conv(...)` into a node."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tilestep._names import did_you_mean

from ._arguments import integer, integers, tensor_ids, unchanged
from ._errors import popart_exception

if TYPE_CHECKING:
    from ._builder import Builder

REQUIRED: Any = object()
UNBOUNDED = 2**31 - 1

# Over its releases PopART has had all of these names for an op's last parameter.
_CONTEXT_KEYWORDS = ("debugContext", "debugName", "debugPrefix", "debug_context", "name")


@dataclass(frozen=True)
class Parameter:
    name: str
    convert: Callable[[Any], Any] = integers
    default: Any = None
    """None leaves the attribute unset."""
    attribute: str | None = None
    """The node's name for it, if that is another. Empty for a hint that the node does not keep."""


ARGS = Parameter("args", lambda ids: tensor_ids(ids, "args"), REQUIRED)
NUM_OUTPUTS = Parameter("num_outputs", integer, REQUIRED)
CONTEXT = Parameter("debugContext", unchanged)


@dataclass
class Node:
    """What one call asks for."""

    type: str
    domain: str
    inputs: list[str]
    outputs: int
    attributes: dict[str, Any] = field(default_factory=dict)
    context: Any = None


@dataclass(frozen=True)
class Operator:
    type: str
    parameters: tuple[Parameter, ...]
    """In the order of the call's arguments."""
    inputs: tuple[int, int] = (1, 1)
    """The fewest and the most."""
    outputs: int = 1
    """Unless the call has `num_outputs`."""
    most_outputs: int = UNBOUNDED
    returns_list: bool = False
    adjust: Callable[["Builder", Node], None] | None = None
    """Checks the node, or edits it where it is not simply the call's arguments."""

    def attribute_names(self) -> list[str]:
        kept = (each for each in self.parameters if each.attribute != "")
        return [
            each.attribute or each.name for each in kept if each.name not in (ARGS.name, NUM_OUTPUTS.name, CONTEXT.name)
        ]


def _bind(
    method: str, parameters: tuple[Parameter, ...], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> dict[str, Any]:
    """Python's own argument binding, which `inspect` cannot do for a parameter named `lambda`."""
    names = [parameter.name for parameter in parameters]
    usage = f"{method}({', '.join(names)})"
    if len(args) > len(names):
        raise TypeError(f"{usage} was given {len(args)} arguments")
    given = dict(zip(names, args, strict=False))
    for keyword, value in kwargs.items():
        name = CONTEXT.name if keyword in _CONTEXT_KEYWORDS else keyword
        if name not in names:
            raise TypeError(f"{usage} has no parameter '{keyword}'{did_you_mean(keyword, names)}")
        if name in given:
            raise TypeError(f"{usage} was given '{keyword}' twice")
        given[name] = value

    bound = {}
    for parameter in parameters:
        value = given.get(parameter.name, parameter.default)
        if value is REQUIRED or (value is None and parameter.default is REQUIRED):
            raise TypeError(f"{usage} lacks its argument '{parameter.name}'")
        try:
            converted = None if value is None else parameter.convert(value)
        except TypeError as error:
            raise TypeError(f"{usage}: incompatible function arguments, at '{parameter.name}': {error}") from None
        if converted is not None and parameter.attribute != "":
            bound[parameter.attribute or parameter.name] = converted
    return bound


class Opset:
    """The operators of one domain and version, as methods that add nodes to a builder."""

    def __init__(self, builder: "Builder", domain: str, version: int, operators: Mapping[str, Operator]) -> None:
        self._builder, self._domain, self._operators = builder, domain, operators
        self.version = version

    def __str__(self) -> str:
        return f"{'AiGraphcore' if self._domain else 'AiOnnx'}{self.version}"

    def __dir__(self) -> list[str]:
        return [*self._operators, "version"]

    def __getattr__(self, method: str) -> Callable[..., Any]:
        if method.startswith("_"):
            raise AttributeError(method)
        if method not in self._operators:
            opset = f"{self._domain or 'ai.onnx'} opset {self.version}"
            raise AttributeError(f"{opset} has no operator '{method}'{did_you_mean(method, self._operators)}")
        return lambda *args, **kwargs: self._call(method, args, kwargs)

    def _call(self, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | list[str]:
        op = self._operators[method]
        bound = _bind(method, op.parameters, args, kwargs)
        inputs, outputs = bound.pop(ARGS.name, []), bound.pop(NUM_OUTPUTS.name, op.outputs)
        node = Node(op.type, self._domain, inputs, outputs, bound, bound.pop(CONTEXT.name, None))
        fewest, most = op.inputs
        if not fewest <= len(inputs) <= most:
            allowed = f"at least {fewest}" if most == UNBOUNDED else f"between {fewest} and {most}"
            raise popart_exception(f"{op.type} has invalid number of inputs {len(inputs)}. Must be {allowed}")
        if outputs < op.outputs:
            raise popart_exception(f"{op.type} has invalid number of outputs {outputs}. Must be at least {op.outputs}")
        if outputs > op.most_outputs:
            raise popart_exception(
                f"{op.type} has an invalid number of outputs {outputs}. Must be at most {op.most_outputs}"
            )
        if op.adjust:
            op.adjust(self._builder, node)
        ids = self._builder._add_node(node)
        return ids if op.returns_list else ids[0] if ids else ""
