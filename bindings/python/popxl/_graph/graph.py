"""A graph that can be inspected and edited until a session is made from it."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from popart._errors import popart_exception
from popxl._graph.emit import Array
from popxl._graph.op import Op
from popxl._graph.tensor import Ports, Spec, Tensor, TensorType
from tilestep._names import did_you_mean

if TYPE_CHECKING:
    from popxl._graph.control_flow import SubgraphOp
    from popxl._graph.ir import Ir

AnyOp = TypeVar("AnyOp", bound=Op)


class GraphId(str):
    def str(self) -> GraphId:
        return self


class TopoCons:
    """The orders between ops that data dependencies do not give."""

    def __init__(self) -> None:
        self._befores: defaultdict[Op, set[Op]] = defaultdict(set)
        self._afters: defaultdict[Op, set[Op]] = defaultdict(set)

    def insert(self, before: Op, after: Op, tied: bool = False) -> None:
        self._befores[after].add(before)
        self._afters[before].add(after)

    def contains(self, before: Op, after: Op) -> bool:
        return before in self._befores[after]

    def remove(self, op: Op) -> None:
        for before in self._befores.pop(op, ()):
            self._afters[before].remove(op)
        for after in self._afters.pop(op, ()):
            self._befores[after].remove(op)

    def transferToSubgraph(self, replacement: Op, remaps: Mapping[Op, Sequence[Op]], remove_old: bool = True) -> None:
        """`remaps` has some ops' clones in another graph, which `replacement` calls. They get those ops' orders."""
        for op, clones in remaps.items():
            for before in self.getBefores(op):
                if before in remaps:
                    for earlier, later in itertools.product(remaps[before], clones):
                        later.graph.constraints.insert(earlier, later)
                elif before is not replacement:
                    self.insert(before, replacement)
            for after in self.getAfters(op):
                if after not in remaps and after is not replacement:
                    self.insert(replacement, after)
        for op in remaps if remove_old else ():
            self.remove(op)

    def getBefores(self, op: Op) -> list[Op]:
        return sorted(self._befores[op], key=lambda other: other.id)

    def getAfters(self, op: Op) -> list[Op]:
        return sorted(self._afters[op], key=lambda other: other.id)


class Graph:
    def __init__(self, ir: Ir, graph_id: str) -> None:
        self.ir = ir
        self.id = GraphId(graph_id)
        self.tensors: dict[str, Tensor] = {}
        self.ops: dict[int, Op] = {}
        self.inputs = Ports()
        self.outputs = Ports()
        self.saved_outputs: set[Tensor] = set()
        """The outputs that autodiff added."""
        self.call_sites: list[SubgraphOp] = []
        self.constraints = TopoCons()
        self.writes_own_gradient = False
        """A graph that calls this one can be differentiated only if it is given this one's gradient graph."""
        self.facade: Any = None
        """The one PopXL object that stands for this graph."""

    def unique_id(self, name: str) -> str:
        wanted = tensor_id = f"{self.id}/{name}" if self.id else name
        while tensor_id in self.tensors:
            tensor_id = f"{wanted}__t{next(self.ir.clashes)}"
        return tensor_id

    def add_tensor(self, name: str, spec: Spec, kind: TensorType = TensorType.ActGrad) -> Tensor:
        return self.add_tensor_with_id(self.unique_id(name), spec, kind)

    def add_tensor_with_id(self, tensor_id: str, spec: Spec, kind: TensorType = TensorType.ActGrad) -> Tensor:
        self.ir.check_editable()
        if tensor_id in self.tensors:
            raise popart_exception(f"There is already a tensor {tensor_id}")
        tensor = self.tensors[tensor_id] = Tensor(self, tensor_id, spec, kind)
        return tensor

    def add_constant(self, name: str, data: Array) -> Tensor:
        tensor = self.add_tensor(name, Spec(data.dtype, data.shape), TensorType.Const)
        tensor.data = data
        return tensor

    def add_input(self, name: str, spec: Spec) -> Tensor:
        self.inputs.append(self.add_tensor(name, spec))
        return self.inputs[-1]

    def add_output(self, tensor: Tensor) -> None:
        self.ir.check_editable()
        self.outputs.append(tensor)

    def adopt(self, op: AnyOp) -> AnyOp:
        """Makes an op with no connections one of this graph's."""
        self.ir.check_editable()
        op.graph, op.inputs, op.outputs = self, {}, {}
        op.id = op.position = next(self.ir.op_ids)
        self.ops[op.id] = op
        for callee in op.callees:
            callee.call_sites.append(op)  # type: ignore[arg-type]  # Only a SubgraphOp has callees.
        return op

    def add_op(self, op: AnyOp, inputs: Mapping[int, Tensor] | Sequence[Tensor], names: Iterable[str]) -> AnyOp:
        """Adds an op, and an output for each name. If the op refuses its inputs the graph stays as it was."""
        self.adopt(op)
        for index, tensor in inputs.items() if isinstance(inputs, Mapping) else enumerate(inputs):
            op.connect_input(index, tensor)
        try:
            specs = op.infer()
        except BaseException:
            self.eraseOp(op.id)
            raise
        for index, (name, spec) in enumerate(zip(names, specs, strict=False)):
            op.connect_output(index, self.add_tensor(name, spec))
        return op

    def predecessors(self, op: Op) -> set[Op]:
        producers = {tensor.producer for tensor in op.inputs.values() if tensor.producer}
        return producers.union(self.constraints.getBefores(op))

    def schedule(self) -> list[Op]:
        """The ops by phase and then in the order of their making, as far as dependencies and constraints allow."""
        waiting = {op: self.predecessors(op) for op in self.ops.values()}
        successors = defaultdict(list)
        for op, predecessors in waiting.items():
            for predecessor in predecessors:
                successors[predecessor].append(op)

        def key(op: Op) -> tuple[int, int, int]:
            return op.settings.execution_context.value, op.position, op.id

        ready = sorted(key(op) for op, predecessors in waiting.items() if not predecessors)
        order = []
        while ready:
            order.append(self.ops[heapq.heappop(ready)[-1]])
            for successor in successors[order[-1]]:
                waiting[successor].remove(order[-1])
                if not waiting[successor]:
                    heapq.heappush(ready, key(successor))
        if stuck := [op for op, predecessors in waiting.items() if predecessors]:
            raise popart_exception(f"Graph '{self.id}' cannot be scheduled: {stuck[0]} waits for a cycle of ops")
        return order

    def callees(self) -> list[Graph]:
        return list(dict.fromkeys(callee for op in self.ops.values() for callee in op.callees))

    def _index_among(self, ports: Ports, tensor_id: str, role: str) -> int:
        if tensor_id not in self.tensors or self.tensors[tensor_id] not in ports:
            raise ValueError(f"'{tensor_id}' is not an {role} of graph '{self.id}'")
        return ports.indices(self.tensors[tensor_id])[0]

    def getIr(self) -> Ir:
        return self.ir

    def getOps(self) -> list[Op]:
        return list(self.ops.values())

    def getOpIds(self) -> list[int]:
        return list(self.ops)

    def getOp(self, op_id: int) -> Op:
        return self.ops[op_id]

    def getOpSchedule(self, requireOptimalSchedule: bool = True) -> list[Op]:
        return self.schedule()

    def getCalledGraphs(self) -> list[Graph]:
        return self.callees()

    def getTensor(self, tensor_id: str) -> Tensor:
        if tensor_id not in self.tensors:
            hint = did_you_mean(tensor_id, self.tensors)
            raise popart_exception(f"No Ir::Tensor with TensorId '{tensor_id}' in graph '{self.id}'{hint}")
        return self.tensors[tensor_id]

    def getTensors(self) -> list[Tensor]:
        return list(self.tensors.values())

    def getInputIds(self) -> list[str]:
        return [tensor.id for tensor in self.inputs]

    def getInputId(self, index: int) -> str:
        return self.inputs[index].id

    def getInputIndex(self, tensor_id: str) -> int:
        return self._index_among(self.inputs, tensor_id, "input")

    def getInputTensor(self, index: int) -> Tensor:
        return self.inputs[index]

    def getOutputIds(self) -> list[str]:
        return [tensor.id for tensor in self.outputs]

    def getOutputId(self, index: int) -> str:
        return self.outputs[index].id

    def getOutputIndex(self, tensor_id: str) -> int:
        return self._index_among(self.outputs, tensor_id, "output")

    def getOutputTensor(self, index: int) -> Tensor:
        return self.outputs[index]

    def topoCons(self) -> TopoCons:
        return self.constraints

    def eraseOp(self, op_id: int) -> None:
        self.ir.check_editable()
        op = self.ops.pop(op_id)
        op.disconnectAllInputs()
        op.disconnectAllOutputs()
        self.constraints.remove(op)
        for callee in op.callees:
            callee.call_sites.remove(op)  # type: ignore[arg-type]

    def setCanBeRecursivelyAutodiffed(self, value: bool) -> None:
        self.writes_own_gradient = not value

    def markAsOutput(self, tensor_id: str) -> None:
        """Leaves the call sites as they are."""
        self.add_output(self.getTensor(tensor_id))

    def removeOutput(self, output: int | str) -> None:
        """An index past the end means the last, as in PopART. popxl_addons removes trailing outputs so."""
        self.ir.check_editable()
        self.ir.rewirings += 1
        del self.outputs[self.getOutputIndex(output) if isinstance(output, str) else min(output, len(self.outputs) - 1)]

    def removeIsolatedTensors(self, *retain: bool) -> None:
        """Removes the activations and constants that are connected to nothing."""
        self.ir.check_editable()
        kept = {*self.inputs, *self.outputs}
        for tensor in self.getTensors():
            if tensor.kind in (TensorType.ActGrad, TensorType.Const) and not (
                tensor.producer or tensor.uses or tensor in kept
            ):
                del self.tensors[tensor.id]

    def __contains__(self, tensor_id: str) -> bool:
        return tensor_id in self.tensors

    def __repr__(self) -> str:
        return f"Graph[{self.id}]"
