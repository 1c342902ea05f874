"""Gradient graphs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import popxl._graph as _ir
from popxl._arguments import check_type
from popxl._graph import ExpectedConnectionType
from popxl.graph import Graph
from popxl.ops.call import CallSiteInfo
from popxl.tensor import Tensor
from popxl.transforms._gradient_graph import differentiate

__all__ = ["ExpectedConnection", "ExpectedConnectionType", "GradGraphInfo", "autodiff"]


class ExpectedConnection:
    """An input or output of a gradient graph: the value, or the gradient, of a tensor of the forward graph."""

    _pb_ec: _ir.ExpectedConnection
    _forward_graph: Graph

    def __init__(self) -> None:
        raise TypeError("Cannot create ExpectedConnection instances. They come from popxl.transforms.autodiff.")

    @classmethod
    def _from_pb(cls, forward_graph: _ir.Graph, pb_ec: _ir.ExpectedConnection) -> ExpectedConnection:
        self = object.__new__(cls)
        self._forward_graph, self._pb_ec = Graph._from_pb(forward_graph), pb_ec
        return self

    @property
    def connection_type(self) -> ExpectedConnectionType:
        return self._pb_ec.type

    @property
    def fwd_tensor(self) -> Tensor:
        return self._forward_graph.get_tensor(self._pb_ec.fwdId)

    def __repr__(self) -> str:
        return f"ExpectedConnection({self.connection_type.name}, {self.fwd_tensor})"


class GradGraphInfo:
    """A gradient graph, and how to connect a call of it to a call of its forward graph."""

    _graph: Graph
    _forward_graph: Graph
    _expected_inputs: tuple[ExpectedConnection, ...]
    _expected_outputs: tuple[ExpectedConnection, ...]

    def __init__(self) -> None:
        raise TypeError("Cannot create GradGraphInfo instances. They come from popxl.transforms.autodiff.")

    @classmethod
    def _from_pb(cls, ir: _ir.Ir, forward_graph: _ir.Graph, info: _ir.BwdGraphInfo) -> GradGraphInfo:
        self = object.__new__(cls)
        self._graph, self._forward_graph = Graph._from_pb(ir.getGraph(info.bwdGraphId)), Graph._from_pb(forward_graph)
        self._expected_inputs = tuple(ExpectedConnection._from_pb(forward_graph, ec) for ec in info.expectedInputs)
        self._expected_outputs = tuple(ExpectedConnection._from_pb(forward_graph, ec) for ec in info.expectedOutputs)
        return self

    @property
    def _pb_bwd_info(self) -> _ir.BwdGraphInfo:
        inputs, outputs = ([ec._pb_ec for ec in ecs] for ecs in (self.expected_inputs, self.expected_outputs))
        return _ir.BwdGraphInfo(self.graph.id, inputs, outputs)

    @property
    def graph(self) -> Graph:
        return self._graph

    @property
    def forward_graph(self) -> Graph:
        return self._forward_graph

    @property
    def expected_inputs(self) -> tuple[ExpectedConnection, ...]:
        return self._expected_inputs

    @property
    def expected_outputs(self) -> tuple[ExpectedConnection, ...]:
        return self._expected_outputs

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        """The forward tensor of each input."""
        return tuple(connection.fwd_tensor for connection in self.expected_inputs)

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        """The forward tensor of each output."""
        return tuple(connection.fwd_tensor for connection in self.expected_outputs)

    def inputs_dict(self, fwd_call_info: CallSiteInfo) -> dict[Tensor, Tensor]:
        """The forward values that the gradient graph needs, from one call. Pass the seed gradients positionally."""
        return {
            graph_input: fwd_call_info.graph_to_parent(connection.fwd_tensor)
            for graph_input, connection in zip(self.graph.inputs, self.expected_inputs, strict=False)
            if connection.connection_type is ExpectedConnectionType.Fwd
        }

    def fwd_graph_ins_to_grad_parent_outs(self, grad_call_info: CallSiteInfo) -> dict[Tensor, Tensor]:
        """The gradients that one call of the gradient graph gives, by the forward graph's inputs."""
        if grad_call_info.called_graph is not self.graph:
            raise TypeError(f"The call is of {grad_call_info.called_graph}, not of the gradient graph {self.graph}")
        return dict(zip(self.outputs, grad_call_info.outputs, strict=False))

    def fwd_parent_ins_to_grad_parent_outs(
        self, fwd_call_info: CallSiteInfo, grad_call_info: CallSiteInfo
    ) -> dict[Tensor, Tensor]:
        """The same, by the tensors that were passed to the forward call."""
        gradients = self.fwd_graph_ins_to_grad_parent_outs(grad_call_info)
        return {fwd_call_info.graph_to_parent(tensor): gradient for tensor, gradient in gradients.items()}

    def __repr__(self) -> str:
        return f"GradGraphInfo({self.graph}, inputs={self.expected_inputs}, outputs={self.expected_outputs})"


def _among(name: str, tensors: Iterable[Tensor] | None, role: str, allowed: tuple[Tensor, ...]) -> list[_ir.Tensor]:
    chosen = allowed if tensors is None else tuple(tensors)
    known = set(allowed)
    for tensor in chosen:
        if tensor not in known:
            raise ValueError(f"`{name}` has {tensor}, which is not an {role} of the forward graph")
    return [tensor._pb_tensor for tensor in chosen]


def autodiff(
    graph: Graph,
    grads_provided: Iterable[Tensor] | None = None,
    grads_required: Iterable[Tensor] | None = None,
    called_graphs_grad_info: Mapping[Graph, GradGraphInfo] | None = None,
    return_all_grad_graphs: bool = False,
) -> Any:
    """Builds the graph that maps the gradients of some outputs of `graph` to those of some inputs; by default all.

    The values that it needs are appended to the outputs of `graph`, and of its call sites. Returns a GradGraphInfo, or
    with `return_all_grad_graphs` a dict that has one for `graph` and for each graph that it calls.
    """
    check_type("graph", graph, Graph)
    provided = _among("grads_provided", grads_provided, "output", graph.outputs)
    required = _among("grads_required", grads_required, "input", graph.inputs)
    given = {callee._pb_graph: info._pb_bwd_info for callee, info in (called_graphs_grad_info or {}).items()}
    infos = {
        Graph._from_pb(forward): GradGraphInfo._from_pb(forward.ir, forward, info)
        for forward, info in differentiate(graph._pb_graph, provided, required, given).items()
    }
    return infos if return_all_grad_graphs else infos[graph]
