from __future__ import annotations

from collections.abc import Mapping

import popxl._graph as _ir
from popxl._graph.control_flow import CallOp, LoopOp, SubgraphOp
from popxl.graph import Graph
from popxl.ops._binding import Argument, bind
from popxl.ops._building import add_op, settings
from popxl.tensor import Tensor, TensorLike

__all__ = ["CallSiteInfo", "call", "call_with_info"]


class _SiteInfo:
    """A live view of an op that runs other graphs."""

    def __init__(self, op: SubgraphOp) -> None:
        self._op = op

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return Tensor._from_pb_tensors(self._op.getInputTensors())

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return Tensor._from_pb_tensors(self._op.getOutputTensors())

    def parent_input(self, idx: int) -> Tensor:
        return Tensor._from_pb_tensor(self._op.inTensor(idx))

    def parent_output(self, idx: int) -> Tensor:
        return Tensor._from_pb_tensor(self._op.outTensor(idx))

    def graph_to_parent(self, graph_tensor: Tensor) -> Tensor:
        """The caller's tensor for an input of a called graph, or else for an output."""
        tensor = graph_tensor._pb_tensor
        if found := self._op.argument_for(tensor) or self._op.output_for(tensor):
            return Tensor._from_pb_tensor(found)
        raise ValueError(f"{graph_tensor} is not an input or output of the graph that {self._op} calls")

    def parent_to_graph(self, parent_tensor: Tensor) -> Tensor:
        """The first graph input that the caller's tensor is passed to."""
        return Tensor._from_pb_tensor(self._parameters_given(parent_tensor)[0][1])

    def _parameters_given(self, parent_tensor: Tensor) -> list[tuple[int, _ir.Tensor]]:
        """Each index at which the op takes the tensor, and the graph's input that receives it."""
        indices = self._op.indices_of(parent_tensor._pb_tensor)
        found = [(index, parameter) for index in indices if (parameter := self._op.parameter(index))]
        if not found:
            raise ValueError(f"{parent_tensor} is not passed to the graph that {self._op} calls")
        return found


class CallSiteInfo(_SiteInfo):
    """A live view of a call or a loop."""

    @property
    def called_graph(self) -> Graph:
        return Graph._from_pb(self._op.getCalledGraph())

    def graph_to_parent_input_index(self, idx: int) -> int:
        return self._op.subgraphInToOpInIndex(idx)

    def parent_to_graph_input_index(self, idx: int) -> int:
        return self._op.opInToSubgraphInIndex(idx)

    def graph_to_parent_output_index(self, idx: int) -> int:
        return self._op.subgraphOutToOpOutIndex(idx)

    def parent_to_graph_output_index(self, idx: int) -> int:
        return self._op.opOutToSubgraphOutIndex(idx)

    def set_parent_input_modified(self, parent_tensor: Tensor, infer_modified_regions: bool = False) -> None:
        """Passes a tensor by reference at this site; with `infer_modified_regions`, only if the graph writes it."""
        for index, parameter in self._parameters_given(parent_tensor):
            if isinstance(self._op, LoopOp):  # Its body is a wrapper, which must pass the tensor on by reference.
                for inner, _ in parameter.uses:
                    if isinstance(inner, CallOp):
                        CallSiteInfo(inner).set_parent_input_modified(Tensor._from_pb_tensor(parameter), True)
            if not infer_modified_regions or parameter.is_written():
                self._op.addModified(index)


def call_with_info(
    graph: Graph,
    *inputs: Argument,
    inputs_dict: Mapping[Tensor, TensorLike] | None = None,
    check_inputs: bool = True,
) -> CallSiteInfo:
    arguments = bind(graph, inputs, inputs_dict, check_inputs)
    op = CallOp(settings(), graph._pb_graph)
    op.modified = graph._by_ref_indices()
    add_op(op, arguments, [output.name for output in graph.outputs])
    return CallSiteInfo(op)


def call(graph: Graph, *inputs: Argument, inputs_dict: Mapping[Tensor, TensorLike] | None = None) -> tuple[Tensor, ...]:
    """Runs a graph on `inputs`, in order, and on the tensors that `inputs_dict` gives for its other inputs.

    They are passed by value, except to by-reference inputs.
    """
    return call_with_info(graph, *inputs, inputs_dict=inputs_dict).outputs
