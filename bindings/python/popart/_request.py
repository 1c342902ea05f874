"""What a session was asked to do."""

import functools
from dataclasses import dataclass

import onnx

from tilestep import _core

from ._dataflow import DataFlow
from ._devices import DeviceInfo
from ._enums import AnchorReturnTypeId
from ._metadata import Metadata
from ._model import streamed_inputs
from ._optimizers import Optimizer
from ._options import SessionOptions
from ._patterns import Patterns
from ._prefixes import split_state_id
from ._replicas import ReplicaGrouping, VariableSettings
from ._tensor_info import InputShapeInfo


@dataclass
class Request:
    """Copies of a session's arguments, and what follows from them alone."""

    model: onnx.ModelProto
    data_flow: DataFlow
    device: DeviceInfo
    shapes: InputShapeInfo
    patterns: Patterns
    options: SessionOptions
    loss: str = ""
    optimizer: Optimizer | None = None

    def __post_init__(self) -> None:
        metadata, graph = Metadata(self.model), self.model.graph
        self._variable_settings = functools.cache(metadata.variable_settings)
        self.inputs = {value.name: metadata.input_settings(value.name) for value in streamed_inputs(graph)}
        self.anchors = {name: self.data_flow.art(name) for name in self.data_flow.anchors()}

    @property
    def is_training(self) -> bool:
        return self.optimizer is not None

    @property
    def ipus_per_replica(self) -> int:
        return self.device.numIpus // self.options._replicas()

    @property
    def pipelining(self) -> _core.Pipelining:
        if not self.options.enablePipelining:
            return _core.Pipelining.Off
        explicit = self.options.useHostCopyOps and self.options.enableExplicitMainLoops
        return _core.Pipelining.Explicit if explicit else _core.Pipelining.Implicit

    def variable_settings(self, name: str) -> VariableSettings:
        """Optimizer state has those of its weight."""
        state = split_state_id(name)
        return self._variable_settings(state[1] if state else name)

    @functools.cached_property
    def grouped_weights(self) -> dict[str, ReplicaGrouping]:
        """The initializers that have a value for each of several groups of replicas."""
        groupings = {
            tensor.name: self.variable_settings(tensor.name).getReplicaGrouping(self.options._replicas())
            for tensor in self.model.graph.initializer
        }
        return {name: grouping for name, grouping in groupings.items() if grouping.getNumGroups() > 1}

    @property
    def has_variables(self) -> bool:
        """Otherwise the initializers are constants, which cannot differ between replicas."""
        return self.is_training or not self.options.constantWeights or bool(self.grouped_weights)

    @property
    def returns_every_n(self) -> bool:
        return any(anchor.id() is AnchorReturnTypeId.EveryN for anchor in self.anchors.values())
