"""Ops that run other graphs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from popxl._graph.op import Op, Settings
from popxl._graph.tensor import Place, Region, Spec, Tensor

if TYPE_CHECKING:
    from popxl._graph.graph import Graph


class SubgraphOp(Op):
    """Arguments are passed by value, and those whose indices are in `modified` are copied back."""

    reserved_inputs = 0
    """How many leading inputs of a callee the op leaves unconnected."""
    hidden_outputs = 0
    """How many leading outputs of a callee the op does not have."""

    def __init__(self, settings: Settings, *callees: Graph) -> None:
        super().__init__(settings)
        self.callees = callees
        self.modified: frozenset[int] = frozenset()
        self._unmodified: frozenset[int] = frozenset()
        """The inputs that were marked so. An input's first mark stands."""

    def parameters(self) -> dict[int, Tensor]:
        """The callees' inputs, by the index of the op's input that each receives."""
        return dict(enumerate((t for callee in self.callees for t in callee.inputs), self.first_input(0)))

    def first_input(self, callee: int) -> int:
        """The index of the op's input that a callee's first input receives."""
        return 0

    def argument_for(self, parameter: Tensor) -> Tensor | None:
        for number, callee in enumerate(self.callees):
            if parameter in callee.inputs:
                return self.inputs.get(self.first_input(number) + callee.inputs.indices(parameter)[0])
        return None

    def results(self, callee: Graph) -> list[Tensor]:
        """The callee's outputs, in the order of the op's."""
        return list(callee.outputs)[self.hidden_outputs :]

    def output_for(self, result: Tensor) -> Tensor | None:
        """The op's first output for an output of a callee."""
        indices = (index - self.hidden_outputs for callee in self.callees for index in callee.outputs.indices(result))
        return next((self.outputs[index] for index in indices if index >= 0), None)

    def parameter(self, index: int) -> Tensor | None:
        """One of the `parameters`."""
        for number, callee in enumerate(self.callees):
            if 0 <= (offset := index - self.first_input(number)) < len(callee.inputs):
                return callee.inputs[offset]
        return None

    def infer(self) -> list[Spec]:
        for index, parameter in self.parameters().items():
            if index in self.inputs and not self._accepts(self.inputs[index].spec, parameter.spec):
                raise self.refuse(
                    f"{self.op_type}Op input {index} ({self.inputs[index]}) does not match the graph's ({parameter})"
                )
        return [tensor.spec for tensor in self.results(self.callees[0])]

    def _accepts(self, argument: Spec, parameter: Spec) -> bool:
        return argument.has_type_of(parameter)

    @property
    def has_effects(self) -> bool:
        return bool(self.modified) or any(op.has_effects for callee in self.callees for op in callee.ops.values())

    def modifiesIndex(self, index: int) -> bool:
        return index in self.modified

    def changes(self, index: int) -> bool:
        return index in self.modified and self.callees[0].inputs[index].is_written()

    def input_place(self, index: int) -> Place | Tensor:
        return self.callees[0].inputs[index]

    def output_place(self, output: Tensor) -> Tensor:
        result = self.callees[0].outputs[self.hidden_outputs + output.output_index]
        return self.argument_for(result) or result

    def addModified(self, index: int, regions: Iterable[Region] | None = None) -> None:
        """If any region is not empty, the whole tensor is copied back."""
        self.graph.ir.check_editable()
        if regions is not None and all(region.is_empty for region in regions):
            self._unmodified |= {index}
        elif index not in self._unmodified:
            self.modified |= {index}

    def getCalledGraph(self) -> Graph:
        return self.callees[0]

    def subgraphInToOpInIndex(self, index: int) -> int:
        return index

    def opInToSubgraphInIndex(self, index: int) -> int:
        return index

    def subgraphOutToOpOutIndex(self, index: int) -> int:
        return index - self.hidden_outputs

    def opOutToSubgraphOutIndex(self, index: int) -> int:
        return index + self.hidden_outputs


class CallOp(SubgraphOp):
    op_type = "Call"

    def _accepts(self, argument: Spec, parameter: Spec) -> bool:
        return argument == parameter


class LoopOp(SubgraphOp):
    """The body's inputs begin with the iteration and a keep-going flag, and its outputs with that flag.

    The op leaves those two inputs unconnected. Its output i is carried to its input i + `reserved_inputs`.
    """

    op_type = "Loop"
    hidden_outputs = 1
    reserved_inputs = 2

    def __init__(self, settings: Settings, body: Graph, trips: int) -> None:
        super().__init__(settings, body)
        self.trips = trips

    def carried(self) -> range:
        """The indices of the inputs that the outputs replace."""
        return range(self.reserved_inputs, self.getNumExplicitInputs())

    def infer(self) -> list[Spec]:
        body = self.callees[0]
        for index, result in zip(self.carried(), self.results(body), strict=True):
            if not result.spec.has_type_of(body.inputs[index].spec):
                raise self.refuse(f"LoopOp output {result} cannot be carried to the input {body.inputs[index]}")
        return super().infer()

    def modifiesIndex(self, index: int) -> bool:
        return self.changes(index)

    def changes(self, index: int) -> bool:
        """Carrying an output to an input is a write to it."""
        return index in self.modified if index in self.carried() else super().changes(index)

    def addLoopInput(self, index: int, tensor_id: str, body_tensor_id: str, overwrite: bool) -> None:
        """Passes a tensor to a new input of the body. Unless that replaces one, the later ones move up."""
        body, tensor = self.callees[0], self.graph.getTensor(tensor_id)
        parameter = body.tensors.get(body_tensor_id) or body.add_tensor_with_id(body_tensor_id, tensor.spec)

        def moved(indices: Iterable[int]) -> frozenset[int]:
            return frozenset(indices) - {index} if overwrite else frozenset(i + (i >= index) for i in indices)

        self.modified, self._unmodified = moved(self.modified), moved(self._unmodified)
        if overwrite and index < len(body.inputs):
            body.inputs[index] = parameter
        else:
            body.inputs.insert(index, parameter)
            for later in sorted((i for i in self.inputs if i >= index), reverse=True):
                self.connect_input(later + 1, self.inputs[later])
        self.connect_input(index, tensor)

    def addLoopOutput(self, index: int, tensor_id: str, body_tensor_id: str, overwrite: bool) -> None:
        """Makes a tensor of the body an output. Unless that replaces one, the later ones move up."""
        self.graph.ir.check_editable()
        self.graph.ir.rewirings += 1
        body = self.callees[0]
        result = body.getTensor(body_tensor_id)
        output = self.graph.tensors.get(tensor_id) or self.graph.add_tensor_with_id(tensor_id, result.spec)
        if output.producer:
            del output.producer.outputs[output.output_index]
        if overwrite and index + self.hidden_outputs < len(body.outputs):
            body.outputs[index + self.hidden_outputs] = result
            if index in self.outputs:
                self.outputs[index].producer = None
        else:
            body.outputs.insert(index + self.hidden_outputs, result)
            for later in sorted((i for i in self.outputs if i >= index), reverse=True):
                self.connect_output(later + 1, self.outputs.pop(later))
        self.connect_output(index, output)

    def getTripCountValue(self) -> int:
        return self.trips

    def getNumExplicitInputs(self) -> int:
        return self.reserved_inputs + len(self.callees[0].outputs) - self.hidden_outputs


class IfOp(SubgraphOp):
    """Its inputs are the condition, then the first branch's arguments, then the second's."""

    op_type = "If"

    def first_input(self, callee: int) -> int:
        return 1 + callee * len(self.callees[0].inputs)

    def input_place(self, index: int) -> Place | Tensor:
        return self.parameter(index) or self.settings.place

    def infer(self) -> list[Spec]:
        condition = self.inputs[0]
        if condition.spec.dtype != bool or condition.spec.size != 1:
            raise self.refuse(f"The condition must be one bool, but is {condition}")
        first, second = self.callees
        if len(first.outputs) != len(second.outputs):
            raise ValueError(f"The branches have {len(first.outputs)} and {len(second.outputs)} outputs, in {self}")
        for one, other in zip(first.outputs, second.outputs, strict=True):
            if (one.spec.dtype, one.spec.size) != (other.spec.dtype, other.spec.size):
                raise self.refuse(f"The branches' outputs {one} and {other} differ")
        return super().infer()
