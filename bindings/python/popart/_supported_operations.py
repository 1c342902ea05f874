"""Which operators a session can run."""

import functools
from dataclasses import dataclass

import onnx
from onnx.defs import OpSchema

from tilestep import _core

from . import _ai_graphcore, _ai_onnx
from ._enums import DataType
from ._model import GRAPHCORE_DOMAIN

__all__ = [
    "OpDefinition",
    "OperatorIdentifier",
    "getSupportedOperations",
    "getSupportedOperationsDefinition",
    "getUnsupportedOperations",
]

_ONNX_DOMAIN = "ai.onnx"


@dataclass(frozen=True, order=True)
class OperatorIdentifier:
    domain: str
    type: str
    version: int


@dataclass(frozen=True)
class OpDefinition:
    """An operator's operands and attributes. Only ONNX's operators name their operands."""

    @dataclass(frozen=True)
    class Output:
        name: str
        supportedTensors: list[DataType]

    @dataclass(frozen=True)
    class Input(Output):
        constant: bool = False

    @dataclass(frozen=True)
    class Attribute:
        supportedValuesRegex: str = "*"

    inputs: list[Input]
    outputs: list[Output]
    attributes: dict[str, Attribute]


def _identifier(schema: OpSchema) -> OperatorIdentifier:
    return OperatorIdentifier(_ONNX_DOMAIN, schema.name, schema.since_version)


def _data_types(parameter: OpSchema.FormalParameter) -> list[DataType]:
    return [each for each in DataType if f"tensor({each.name.lower()})" in parameter.types]


@functools.cache
def _definitions() -> dict[OperatorIdentifier, OpDefinition]:
    supported, definitions = _core.supported_operators(), {}
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain == "" and any(since <= schema.since_version for since in supported.get(schema.name, [])):
            definitions[_identifier(schema)] = OpDefinition(
                [OpDefinition.Input(each.name, _data_types(each)) for each in schema.inputs],
                [OpDefinition.Output(each.name, _data_types(each)) for each in schema.outputs],
                dict.fromkeys(schema.attributes, OpDefinition.Attribute()),
            )
    for op in _ai_graphcore.OPERATORS.values():
        if f"{GRAPHCORE_DOMAIN}::{op.type}" in supported:
            identifier = OperatorIdentifier(GRAPHCORE_DOMAIN, op.type, _ai_graphcore.VERSION)
            definitions[identifier] = OpDefinition(
                [], [], dict.fromkeys(op.attribute_names(), OpDefinition.Attribute())
            )
    return dict(sorted(definitions.items(), key=lambda entry: entry[0]))


def getSupportedOperationsDefinition(includeInternal: bool) -> dict[OperatorIdentifier, OpDefinition]:
    """Tilestep's internal ops are not operators of a model, so they are never included."""
    return dict(_definitions())


def getSupportedOperations(includeInternal: bool) -> list[OperatorIdentifier]:
    return list(_definitions())


def getUnsupportedOperations(opsetVersion: int) -> list[OperatorIdentifier]:
    return sorted(set(map(_identifier, _ai_onnx.schemas(opsetVersion).values())) - _definitions().keys())
