from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from popxl import _graph
from popxl.context import get_current_context
from popxl.tensor import Constant, Tensor, Variable

if TYPE_CHECKING:
    from popxl.ir import Ir

__all__ = ["Graph"]

_hook_handles = itertools.count()


class Graph:
    """The main graph or a subgraph. Inside `with graph:`, new ops and tensors are added to it."""

    _pb_graph: _graph.Graph
    _by_ref_inputs: set[Tensor]
    _hooks: dict[int, Callable[[_graph.Op], object]]

    def __init__(self) -> None:
        raise TypeError("Cannot create popxl.Graph instances. Use ir.main_graph or ir.create_graph.")

    @classmethod
    def _from_pb(cls, pb_graph: _graph.Graph) -> Graph:
        if pb_graph.facade is None:
            self = pb_graph.facade = object.__new__(cls)
            self._pb_graph, self._by_ref_inputs, self._hooks = pb_graph, set(), {}
        return cast(Graph, pb_graph.facade)

    @property
    def id(self) -> str:
        return str(self._pb_graph.id)

    @property
    def name(self) -> str:
        return self.id

    @property
    def ir(self) -> Ir:
        return cast("Ir", self._pb_graph.ir.facade)

    _ir = ir

    @property
    def main_graph(self) -> Graph:
        return self.ir.main_graph

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return Tensor._from_pb_tensors(self._pb_graph.inputs)

    @property
    def inputs_by_name(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in self.inputs}

    @property
    def outputs(self) -> tuple[Tensor, ...]:
        return Tensor._from_pb_tensors(self._pb_graph.outputs)

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return Tensor._from_pb_tensors(self._pb_graph.tensors.values())

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(tensor for tensor in self.tensors if isinstance(tensor, Variable))

    @property
    def constants(self) -> tuple[Constant, ...]:
        return tuple(tensor for tensor in self.tensors if isinstance(tensor, Constant))

    @property
    def called_graphs(self) -> tuple[Graph, ...]:
        return tuple(map(Graph._from_pb, self._pb_graph.callees()))

    def get_tensor(self, tensor_id: str) -> Tensor:
        return Tensor._from_pb_tensor(self._pb_graph.getTensor(tensor_id))

    def register_op_created_hook(self, fn: Callable[[_graph.Op], object]) -> int:
        """Calls `fn` with each op that is added to this graph. Returns a handle for `remove_op_created_hook`."""
        handle = next(_hook_handles)
        self._hooks[handle] = fn
        return handle

    def remove_op_created_hook(self, handle: int) -> None:
        self._hooks.pop(handle, None)

    def _by_ref_indices(self) -> frozenset[int]:
        return frozenset(index for index, tensor in enumerate(self.inputs) if tensor in self._by_ref_inputs)

    def _create_tensor_id(self, name: str | None = None) -> str:
        return self._pb_graph.unique_id(get_current_context()._scoped(name or "t"))

    def __enter__(self) -> Graph:
        graphs = get_current_context()._graphs
        if graphs and graphs[-1].ir is not self.ir:
            raise RuntimeError(
                "Trying to create a context with a Graph from a different Ir. Leave the other Ir's graph first."
            )
        graphs.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        get_current_context()._graphs.pop()

    def __contains__(self, value: object) -> bool:
        if not isinstance(value, Tensor):
            raise TypeError(f"A graph contains only tensors, but was asked for a {type(value).__name__}")
        return value._pb_tensor.graph is self._pb_graph

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Graph):
            raise TypeError(f"Value must be of type popxl.Graph. Type: {type(other)}")
        return self is other

    def __hash__(self) -> int:
        return hash(self._pb_graph)

    def __repr__(self) -> str:
        return f"Graph[id={self.id}]"
