"""What all ops of the editable graph have in common."""

from __future__ import annotations

import copy
import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from popart._enums import TileSet
from popart._errors import popart_exception
from popxl._graph.tensor import Place, Spec, Tensor
from tilestep import _core

if TYPE_CHECKING:
    from popxl._graph.graph import Graph


class ExecutionContext(enum.Enum):
    """The phase that an op of the main graph runs in: with each upload, with each run, or with each fetch."""

    WeightsFromHostFragment = 0
    Normal = 1
    WeightsToHostFragment = 2


@dataclass(frozen=True)
class Settings:
    """Everything about an op that does not change what it computes."""

    place: Place = field(default_factory=Place)
    names_ipu: bool = True
    """False under `popxl.ipu(None)`. The op then runs on IPU 0."""
    execution_context: ExecutionContext = ExecutionContext.Normal
    scope: str = ""
    file: str = ""
    line: int = 0
    is_gradient: bool = False
    hints: Mapping[str, Any] = field(default_factory=dict)

    @property
    def tileSet(self) -> TileSet:
        return self.place.tile_set

    @property
    def executionContext(self) -> ExecutionContext:
        return self.execution_context

    def apply(self, builder: _core.Builder, op_type: str, phase: str = "") -> None:
        """Gives these settings to the ops that `builder` makes from now on."""
        phase = phase or ("backward" if self.is_gradient else "forward")
        builder.set_origin(op_type, self.scope, self.file, self.line, phase, dict(self.hints))
        move_to(builder, self.place)


def move_to(builder: _core.Builder, place: Place) -> None:
    builder.set_place(place.ipu, place.tile_set is TileSet.IO)


class Op:
    op_type: ClassVar[str]
    graph: Graph
    id: int
    position: int
    """Of the ops that could run next, the one with the lowest position does."""
    inputs: dict[int, Tensor]
    outputs: dict[int, Tensor]
    callees: Sequence[Graph] = ()
    replacement: Op | None = None
    """The op that this one was merged into."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def infer(self) -> list[Spec]:
        """The outputs' specs. Raises if the inputs do not suit the op."""
        raise NotImplementedError

    @property
    def is_view(self) -> bool:
        return False

    @property
    def is_placed(self) -> bool:
        """Whether it says where its tensors are."""
        return self.settings.names_ipu or bool(self.callees)

    @property
    def has_effects(self) -> bool:
        """Whether running it matters for more than its outputs."""
        return any(map(self.modifiesIndex, self.inputs))

    def modifiesIndex(self, index: int) -> bool:
        """Whether the op counts as a writer of that input."""
        return False

    def changes(self, index: int) -> bool:
        """Whether it really writes there. A call need not, though it takes the input by reference."""
        return self.modifiesIndex(index)

    def aliased_by(self, output: Tensor) -> list[Tensor]:
        return []

    def input_place(self, index: int) -> Place | Tensor:
        """Where the op wants an input, or a tensor that is wanted in the same place."""
        return self.settings.place

    def output_place(self, output: Tensor) -> Place | Tensor:
        """Where the op puts an output, or a tensor that lives in the same place."""
        return self.settings.place

    def indices_of(self, tensor: Tensor) -> list[int]:
        """Where it takes a tensor. Either may have thousands of connections, so this reads the shorter list."""
        if len(tensor.uses) < len(self.inputs):
            return sorted(index for op, index in tensor.uses if op is self)
        return sorted(index for index, given in self.inputs.items() if given is tensor)

    def connect_input(self, index: int, tensor: Tensor) -> None:
        self.graph.ir.check_editable()
        if self.outputs:
            self.graph.ir.rewirings += 1
        if index in self.inputs:
            self.inputs[index].uses.remove((self, index))
        self.inputs[index] = tensor
        tensor.uses.append((self, index))

    def connect_output(self, index: int, tensor: Tensor) -> None:
        if tensor.producer or tensor.uses:
            self.graph.ir.rewirings += 1
        self.outputs[index] = tensor
        tensor.producer, tensor.output_index = self, index

    def refuse(self, reason: str) -> popart_exception:
        return popart_exception(f"{reason}, in {self}")

    def opType(self) -> str:
        return self.op_type

    def getGraph(self) -> Graph:
        return self.graph

    def getSettings(self) -> Settings:
        return self.settings

    def getCalledGraphs(self) -> list[Graph]:
        return list(self.callees)

    def getInputTensors(self) -> list[Tensor]:
        return [self.inputs[index] for index in sorted(self.inputs)]

    def getOutputTensors(self) -> list[Tensor]:
        return [self.outputs[index] for index in sorted(self.outputs)]

    def getInputIndexMap(self) -> dict[int, Tensor]:
        return dict(sorted(self.inputs.items()))

    def getOutputIndexMap(self) -> dict[int, Tensor]:
        return dict(sorted(self.outputs.items()))

    def inTensor(self, index: int) -> Tensor:
        if index not in self.inputs:
            raise IndexError(f"{self} has no input {index}")
        return self.inputs[index]

    def outTensor(self, index: int) -> Tensor:
        if index not in self.outputs:
            raise IndexError(f"{self} has no output {index}")
        return self.outputs[index]

    def inId(self, index: int) -> str:
        return self.inputs[index].id

    def outId(self, index: int) -> str:
        return self.outputs[index].id

    def hasInput(self, index: int) -> bool:
        return index in self.inputs

    def hasOutput(self, index: int) -> bool:
        return index in self.outputs

    def hasInputTensor(self, tensor: Tensor) -> bool:
        return bool(self.indices_of(tensor))

    def inIndex(self, tensor: Tensor) -> int:
        return min(self.indices_of(tensor))

    def hasVirtualGraphId(self) -> bool:
        return self.settings.names_ipu

    def getVirtualGraphId(self) -> int:
        return self.settings.place.ipu

    def setAvailableMemoryProportion(self, proportion: float) -> None:
        self.settings = replace(self.settings, hints={**self.settings.hints, "memory_proportion": float(proportion)})

    def cloneIntoGraph(self, graph: Graph) -> Op:
        """A copy with no connections: connect it, then call `setup`."""
        return graph.adopt(copy.copy(self))

    def connectInTensor(self, index: int, tensor_id: str) -> None:
        self.connect_input(index, self.graph.getTensor(tensor_id))

    def connectOutTensor(self, index: int, tensor_id: str) -> None:
        self.connect_output(index, self.graph.getTensor(tensor_id))

    def createAndConnectOutTensor(self, index: int, tensor_id: str) -> None:
        """The new tensor has no type until `setup` is called."""
        self.connect_output(index, self.graph.add_tensor_with_id(tensor_id, Spec(np.dtype(np.void), ())))

    def setup(self) -> None:
        specs = self.infer()
        for index, tensor in self.outputs.items():
            tensor.spec = specs[index]

    def disconnectAllInputs(self) -> None:
        self.graph.ir.rewirings += 1
        for index, tensor in self.inputs.items():
            tensor.uses.remove((self, index))
        self.inputs = {}

    def disconnectAllOutputs(self) -> None:
        self.graph.ir.rewirings += 1
        for tensor in self.outputs.values():
            if tensor.producer is self:
                tensor.producer = None
        self.outputs = {}

    def __repr__(self) -> str:
        return f"{self.opType()} ({self.settings.file}:{self.settings.line})"
