"""The Builder's methods that tag nodes with attributes."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import onnx

from ._ai_graphcore import COMM_GROUP
from ._arguments import checked, integer, integers, real, reals, tensor_ids, text
from ._enums import CommGroupType, RecomputeType
from ._errors import popart_exception
from ._model import find_attribute, keep_only
from ._nested_options import TensorLocation
from ._scope import Scope

__all__ = ["AttributeContextManager", "KeyValueContextManager", "NameContextManager"]

IPU = "__ipu_number"
STAGE = "__pipeline_stage"
PHASE = "__execution_phase"
RECOMPUTE = "__recompute_output_in_backward_pass"
LOCATION = "__output_tensor_location"
PARTIALS = "__partials_type"
EXCLUDED_PATTERNS = "__exclude_patterns"
MEMORY_PROPORTION = "__available_memory"
SOURCE_FILE, SOURCE_LINE = "__source_file", "__source_line"
_OUTLINE = "__outline"

Outputs = str | Iterable[str]
"""One node, by its only output or by all of its outputs."""

_NO_NODE: Any = object()
_SERIALISATIONS = ("input_channels", "reducing_dim", "output_channels", "none")


class AttributeContextManager:
    """Tags every node that is made inside a `with` block. It can be entered again, also while it is open."""

    def __init__(self, attributes: dict[str, Any], name: str, value: Any) -> None:
        self._attributes, self._name, self._value = attributes, name, value
        self._outer: list[Any] = []

    def _inner(self, outer: Any) -> Any:
        return self._value

    def __enter__(self) -> None:
        self._outer.append(self._attributes.get(self._name))
        self._attributes[self._name] = self._inner(self._outer[-1])

    def __exit__(self, *exception: object) -> None:
        self._attributes[self._name] = self._outer.pop()
        if self._attributes[self._name] is None:
            del self._attributes[self._name]


class KeyValueContextManager(AttributeContextManager):
    """Adds to a list instead of replacing it."""

    def _inner(self, outer: Any) -> Any:
        return [*(outer or []), *self._value]


class NameContextManager(KeyValueContextManager):
    """Opens a name scope."""


def make_attribute(name: str, value: Any) -> onnx.AttributeProto:
    """Takes NumPy's scalars and any sequence too."""
    if isinstance(value, numbers.Integral):
        value = int(value)
    elif isinstance(value, numbers.Real):
        value = float(value)
    elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
        value = list(value.tolist() if hasattr(value, "tolist") else value)
        if not value:
            return onnx.AttributeProto(name=name, type=onnx.AttributeProto.INTS)
    return onnx.helper.make_attribute(name, value)


class Annotations:
    """A part of `Builder`."""

    _scope: Scope
    _attributes: dict[str, Any]
    """What the open `with` blocks give to new nodes."""

    def _node(self, outputs: Outputs) -> onnx.NodeProto:
        names = {outputs} if isinstance(outputs, str) else set(tensor_ids(outputs, "nodeOutputNames"))
        node = self._scope.producers.get(min(names, default=""))
        if node is None or set(filter(None, node.output)) != names:
            raise popart_exception(
                f"Could not find a node with outputs {', '.join(sorted(names))}. Must specify all outputs of a node"
            )
        return node

    def addNodeAttribute(self, attributeName: str, attributeValue: Any, nodeOutputNames: Outputs) -> None:
        if self.nodeHasAttribute(attributeName, nodeOutputNames):
            raise popart_exception(f"Node already has attribute {attributeName}.")
        self._node(nodeOutputNames).attribute.append(make_attribute(attributeName, attributeValue))

    def nodeHasAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> bool:
        return find_attribute(self._node(nodeOutputNames), attributeName) is not None

    def removeNodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> None:
        if not self.nodeHasAttribute(attributeName, nodeOutputNames):
            raise popart_exception(f"Cannot remove attribute {attributeName} as it does not exist.")
        attributes = self._node(nodeOutputNames).attribute
        keep_only(attributes, [attribute.name != attributeName for attribute in attributes])

    def getAllNodeAttributeNames(self, nodeOutputNames: Outputs) -> list[str]:
        names = (attribute.name for attribute in self._node(nodeOutputNames).attribute)
        return [name for name in names if name not in (SOURCE_FILE, SOURCE_LINE)]

    def _read(self, name: str, outputs: Outputs, kind: int, described: str) -> onnx.AttributeProto:
        attribute = find_attribute(self._node(outputs), name)
        if attribute is None:
            raise popart_exception(f"Node does not have an attribute {name}.")
        if attribute.type != kind:
            raise popart_exception(f"Attribute {name} is not {described}.")
        return attribute

    def getInt64NodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> int:
        return self._read(attributeName, nodeOutputNames, onnx.AttributeProto.INT, "an integer").i

    def getInt64VectorNodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> list[int]:
        return list(self._read(attributeName, nodeOutputNames, onnx.AttributeProto.INTS, "an integer vector").ints)

    def getFloatNodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> float:
        return self._read(attributeName, nodeOutputNames, onnx.AttributeProto.FLOAT, "a float").f

    def getFloatVectorNodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> list[float]:
        return list(self._read(attributeName, nodeOutputNames, onnx.AttributeProto.FLOATS, "a float vector").floats)

    def getStringNodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> str:
        return self._read(attributeName, nodeOutputNames, onnx.AttributeProto.STRING, "a string").s.decode()

    def getStringVectorNodeAttribute(self, attributeName: str, nodeOutputNames: Outputs) -> list[str]:
        attribute = self._read(attributeName, nodeOutputNames, onnx.AttributeProto.STRINGS, "a string vector")
        return [value.decode() for value in attribute.strings]

    def _tag(self, name: str, outputs: Any, value: Any, convert: Any = integer) -> Any:
        """`f(outputs, value)` tags one node, and `with f(value):` all that are made inside."""
        if isinstance(outputs, Iterable):
            return self.addNodeAttribute(name, convert(value), outputs)
        return AttributeContextManager(self._attributes, name, convert(value if outputs is _NO_NODE else outputs))

    def _current(self, name: str) -> int:
        if name not in self._attributes:
            raise popart_exception(f"Attribute {name} has not been set")
        return int(self._attributes[name])

    def virtualGraph(self, nodeOutputNames: Outputs | int = _NO_NODE, value: int = 0) -> Any:
        return self._tag(IPU, nodeOutputNames, value)

    def hasVirtualGraph(self) -> bool:
        return IPU in self._attributes

    def getVirtualGraph(self, nodeOutputNames: Outputs | None = None) -> int:
        return self._current(IPU) if nodeOutputNames is None else self.getInt64NodeAttribute(IPU, nodeOutputNames)

    def pipelineStage(self, nodeOutputNames: Outputs | int = _NO_NODE, value: int = 0) -> Any:
        return self._tag(STAGE, nodeOutputNames, value)

    def hasPipelineStage(self) -> bool:
        return STAGE in self._attributes

    def getPipelineStage(self) -> int:
        return self._current(STAGE)

    def executionPhase(self, nodeOutputNames: Outputs | int = _NO_NODE, value: int = 0) -> Any:
        return self._tag(PHASE, nodeOutputNames, value)

    def hasExecutionPhase(self) -> bool:
        return PHASE in self._attributes

    def getExecutionPhase(self) -> int:
        return self._current(PHASE)

    def recomputeOutput(
        self, nodeOutputNames: Outputs | RecomputeType = _NO_NODE, value: RecomputeType = RecomputeType.Undefined
    ) -> Any:
        return self._tag(RECOMPUTE, nodeOutputNames, value)

    def recomputeOutputInBackwardPass(
        self,
        nodeOutputName: Outputs = (),
        value: RecomputeType = RecomputeType.Recompute,
        *,
        nodeOutputNames: Outputs = (),
    ) -> None:
        self.addNodeAttribute(RECOMPUTE, integer(value), nodeOutputName or nodeOutputNames)

    def getRecomputeOutputInBackwardPass(self, nodeOutputName: Outputs = (), *, nodeOutputNames: Outputs = ()) -> bool:
        attribute = find_attribute(self._node(nodeOutputName or nodeOutputNames), RECOMPUTE)
        return attribute is not None and attribute.i == RecomputeType.Recompute.value

    def outputTensorLocation(
        self, nodeOutputNames: Outputs | TensorLocation = _NO_NODE, value: TensorLocation | None = None
    ) -> Any:
        return self._tag(LOCATION, nodeOutputNames, value or TensorLocation(), TensorLocation._serialize)

    def schedulePriority(self, value: float) -> AttributeContextManager:
        return AttributeContextManager(self._attributes, "__schedule_priority", real(value))

    def outlineAttributes(self, attributes: Mapping[str, str], /) -> KeyValueContextManager:
        pairs = [str(part) for pair in checked(attributes, dict, "attributes").items() for part in pair]
        return KeyValueContextManager(self._attributes, _OUTLINE, pairs)

    def commGroup(self, type: CommGroupType | int = 0, groupSize: int = 0) -> AttributeContextManager:
        """The groups of the collectives that are made inside a `with` block."""
        return AttributeContextManager(self._attributes, COMM_GROUP, integers((type, groupSize)))

    def setPartialsType(self, nodeOutputName: Outputs, partialsType: str) -> None:
        if (op_type := self._node(nodeOutputName).op_type) not in ("Conv", "ConvTranspose", "Gemm", "MatMul"):
            raise popart_exception(f"Builder::setPartialsType should only be called on Conv and MatMul, not {op_type}")
        self.addNodeAttribute(PARTIALS, text(partialsType), nodeOutputName)

    def getPartialsType(self, nodeOutputName: Outputs) -> str:
        attribute = find_attribute(self._node(nodeOutputName), PARTIALS)
        return "FLOAT" if attribute is None else attribute.s.decode()

    def setAvailableMemoryProportion(
        self, nodeOutputName: Outputs = (), availableMemoryProportion: float = 0.0, *, nodeOutputNames: Outputs = ()
    ) -> None:
        proportion = real(availableMemoryProportion)
        if not 0 < proportion <= 1:
            raise popart_exception(f"availableMemoryProportion must be in (0,1], but is {proportion}")
        self.addNodeAttribute(MEMORY_PROPORTION, proportion, nodeOutputName or nodeOutputNames)

    def setEnableConvDithering(self, nodeOutputName: Outputs, enableConvDithering: int) -> None:
        if enableConvDithering not in (0, 1):
            raise popart_exception("enableConvDithering must be a bool value")
        self.addNodeAttribute("__enable_conv_dithering", int(enableConvDithering), nodeOutputName)

    def setSerializeMatMul(
        self, nodeOutputName: Outputs, mode: str, factor: int = 0, keep_precision: bool = False
    ) -> None:
        if mode not in _SERIALISATIONS:
            raise popart_exception(
                f"Unsupported mat mul serialization mode '{mode}'. Supported modes are {', '.join(_SERIALISATIONS)}"
            )
        for part, value in (("mode", mode), ("factor", integer(factor)), ("precision", int(keep_precision))):
            self.addNodeAttribute(f"__serialize_matmul_{part}", value, nodeOutputName)

    def excludePatterns(self, nodeOutputName: Outputs, patternNames: Iterable[str]) -> None:
        self.addNodeAttribute(EXCLUDED_PATTERNS, tensor_ids(patternNames, "patternNames"), nodeOutputName)

    def setInplacePreferences(self, nodeOutputName: Outputs, prefs: Mapping[str, float]) -> None:
        self.addNodeAttribute("__inplace_op_names", list(prefs), nodeOutputName)
        self.addNodeAttribute("__inplace_op_priorities", reals(prefs.values()), nodeOutputName)
