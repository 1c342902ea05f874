"""The settings of inputs and variables, which a model keeps in its `metadata_props` as "<key>/<tensor id>"."""

import enum
from typing import SupportsIndex, TypeVar

import onnx

from ._dataflow import InputSettings
from ._enums import CommGroupType, ExchangeStrategy, ReplicatedStreamMode, TileSet, VariableRetrievalMode
from ._errors import popart_exception
from ._replicas import CommGroup, VariableSettings

E = TypeVar("E", bound=enum.Enum)

_TILE_SET, _STRATEGY, _STREAM_MODE = "__tile_set", "__exchange_strategy", "__replicated_stream_mode"
_GROUP_TYPE, _GROUP_SIZE, _GROUP_STRIDE = "__comm_group_type", "__comm_group_size", "__replica_grouping_stride"
_RETRIEVAL = "__variable_settings"


def _write(model: onnx.ModelProto, name: str, values: dict[str, SupportsIndex]) -> None:
    for key, value in values.items():
        model.metadata_props.add(key=f"{key}/{name}", value=str(int(value)))


def write_input_settings(model: onnx.ModelProto, name: str, settings: InputSettings) -> None:
    values = (settings.tileSet(), settings.exchangeStrategy(), settings.replicatedStreamMode())
    _write(model, name, dict(zip((_TILE_SET, _STRATEGY, _STREAM_MODE), values, strict=True)))


def write_variable_settings(model: onnx.ModelProto, name: str, settings: VariableSettings) -> None:
    values = (settings.getCommGroupType(), settings.getGroupSize(), settings.getRetrievalMode())
    _write(model, name, dict(zip((_GROUP_TYPE, _GROUP_SIZE, _RETRIEVAL), values, strict=True)))
    if not settings.isUsingCommGroup():
        _write(model, name, {_GROUP_STRIDE: settings.getStride()})


class Metadata:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._values = {entry.key: entry.value for entry in model.metadata_props}

    def _number(self, key: str, name: str, default: int) -> int:
        text = self._values.get(f"{key}/{name}", str(default))
        if not text.isdecimal():
            raise popart_exception(f"The model's metadata '{key}/{name}' is '{text}', but must be a whole number")
        return int(text)

    def _member(self, key: str, name: str, default: E) -> E:
        try:
            return type(default)(self._number(key, name, default.value))
        except ValueError as error:
            raise popart_exception(f"The model's metadata '{key}/{name}' is wrong: {error}") from None

    def input_settings(self, name: str) -> InputSettings:
        return InputSettings(
            self._member(_TILE_SET, name, TileSet.Compute),
            self._member(_STRATEGY, name, ExchangeStrategy.JustInTime),
            self._member(_STREAM_MODE, name, ReplicatedStreamMode.Replicate),
        )

    def variable_settings(self, name: str) -> VariableSettings:
        size = self._number(_GROUP_SIZE, name, 0)
        mode = self._member(_RETRIEVAL, name, VariableRetrievalMode.OnePerGroup)
        if stride := self._number(_GROUP_STRIDE, name, 0):
            return VariableSettings(stride, size, mode)
        return VariableSettings(CommGroup(self._member(_GROUP_TYPE, name, CommGroupType.All), size), mode)
