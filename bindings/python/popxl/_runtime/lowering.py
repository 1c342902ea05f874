"""Translates the editable graph into a Tilestep program.

Ops are emitted on values that still name storage, with `popxl::Assign` for each write; `functionalize` then makes
the program pure.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from popart._errors import popart_exception
from popxl._graph import ExecutionContext, Graph, Ir, Op, Place, Spec, Tensor, TensorType, emit
from popxl._graph.compute import ComputeOp
from popxl._graph.control_flow import CallOp, IfOp, LoopOp, SubgraphOp
from popxl._graph.copies import AllReduceOp, CopyOp
from popxl._graph.emit import Value
from popxl._graph.exchange import ExchangeOp, RemoteBufferInfo
from popxl._graph.op import move_to
from popxl._runtime.residence import Residence, lasting_tensors
from tilestep import _core

ENTRIES = {
    ExecutionContext.WeightsFromHostFragment: "load",
    ExecutionContext.Normal: "main",
    ExecutionContext.WeightsToHostFragment: "save",
}


def _type(spec: Spec) -> _core.TensorType:
    return _core.TensorType(spec.dtype, spec.shape)


class Lowering:
    """The program for an Ir, and the ids that it gives to the Ir's variables, streams and remote buffers."""

    def __init__(self, ir: Ir) -> None:
        self._ir = ir
        self.program = _core.Program()
        self.program.replicas = ir.replicas
        self.variables: dict[Tensor, int] = {}
        self.streams: dict[tuple[Tensor, bool], int] = {}
        """By the stream, and whether it is loaded from."""
        self.buffers: dict[RemoteBufferInfo, int] = {
            buffer: self.program.add_remote_buffer(
                _core.RemoteBuffer(f"remote_buffer_{buffer.id}", _type(buffer.spec), buffer.entries)
            )
            for buffer in ir.remote_buffers
        }
        self._functions: dict[Graph, tuple[int, list[int]]] = {}

        schedule = ir.main_graph.schedule()
        homes = {tensor: tensor for tensor in lasting_tensors(schedule)}
        for phase, entry in ENTRIES.items():
            ops = [op for op in schedule if op.settings.execution_context is phase]
            if ops or phase is ExecutionContext.Normal:
                self.program.set_entry(entry, _GraphLowering(self, entry, ops, homes).finish([]))

    def function(self, graph: Graph, borrowed: Mapping[Tensor, Tensor]) -> tuple[int, list[int]]:
        """A called graph's id, and the inputs whose final contents it returns after its outputs."""
        if graph not in self._functions:
            own = {index: tensor for index, tensor in enumerate(graph.inputs) if tensor not in borrowed}
            returned = [index for index in own if any(site.changes(index) for site in graph.call_sites)]
            function = _GraphLowering(self, graph.id, graph.schedule(), borrowed)
            function.add_parameters(own.values())
            self._functions[graph] = function.finish([*graph.outputs, *(own[index] for index in returned)]), returned
        return self._functions[graph]

    def variable(self, tensor: Tensor) -> int:
        if tensor.kind is TensorType.Variable and tensor.weight.remote:
            raise popart_exception(
                f"The remote variable '{tensor.id}' is an operand of {tensor.uses[0][0]}, but it is only a handle for "
                "the session. Compute on what remote_load returns."
            )
        if tensor not in self.variables:
            variable = _core.Variable(tensor.id, _type(tensor.spec), np.zeros((), tensor.spec.dtype))
            self.variables[tensor] = self.program.add_variable(variable)
        return self.variables[tensor]

    def stream(self, tensor: Tensor, is_load: bool) -> int:
        if (tensor, is_load) not in self.streams:
            direction = _core.Direction.ToDevice if is_load else _core.Direction.ToHost
            depth = self._ir.options._prefetch_depth(tensor.id)
            stream = _core.Stream(tensor.id, _type(tensor.spec), direction, depth)
            self.streams[tensor, is_load] = self.program.add_stream(stream)
        return self.streams[tensor, is_load]


class _GraphLowering:
    def __init__(self, lowering: Lowering, name: str, ops: Sequence[Op], homes: Mapping[Tensor, Tensor]) -> None:
        self.lowering = lowering
        self.builder = _core.Builder(lowering.program, name)
        self.ops = ops
        self.residence = Residence(ops, homes)
        self.values: dict[Tensor, Value] = {}

    def add_parameters(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            self.values[tensor] = self.builder.parameter(tensor.spec.dtype, tensor.spec.shape, tensor.id)

    def finish(self, results: Sequence[Tensor]) -> int:
        """Emits the ops, and returns the graph's id."""
        for op in self.ops:
            self.lower(op)
            for owner in self.residence.lent[op].values():
                if owner in self.values:
                    self.assign(owner, self.read_variable(owner))
            for owner in self.residence.written_after[op]:
                self.access_variable("variable_write", owner, [self.value(owner)])
        self.builder.set_results([self.value(tensor) for tensor in results])
        return self.builder.graph

    def access_variable(self, kind: str, owner: Tensor, operands: Sequence[Value]) -> list[Value]:
        home = self.residence.homes[owner]
        move_to(self.builder, home.place() or Place())
        return self.builder.primitive(kind, operands, {"variable": self.lowering.variable(home)})

    def read_variable(self, owner: Tensor) -> Value:
        (value,) = self.access_variable("variable_read", owner, [])
        self.builder.set_name(value, owner.id)
        return value

    def value(self, tensor: Tensor) -> Value:
        if tensor not in self.values:
            self.values[tensor] = self.materialise(tensor)
        return self.values[tensor]

    def materialise(self, tensor: Tensor) -> Value:
        """The value of a tensor that is neither a parameter nor the output of an op that has been lowered."""
        if tensor in self.residence.homes:
            return self.read_variable(tensor)
        if tensor.producer and tensor.producer.is_view:  # Like the next case, it is from an earlier phase.
            self.lower(tensor.producer)
            return self.values[tensor]
        if tensor.aliased():
            return self.value(tensor.before_writes())
        if not tensor.is_constant:
            raise popart_exception(f"Tensor '{tensor.id}' is used, but no op of its graph produces it")
        value = self.builder.constant(tensor.data)
        self.builder.set_name(value, tensor.id)
        return value

    def operands(self, op: Op, indices: Iterable[int]) -> list[Value]:
        """The values of some inputs. Leaves the builder in the op's settings."""
        values = []
        for index in indices:
            if index not in op.inputs:
                raise op.refuse(f"Input {index} is not connected")
            op.settings.apply(self.builder, op.opType())
            values.append(self.value(op.inputs[index]))
        op.settings.apply(self.builder, op.opType())
        return values

    def assign(self, target: Tensor, content: Value) -> Value:
        """Writes to a tensor, unless it is a constant, and returns a value for the storage written."""
        if target.is_constant:
            return content
        return emit.popxl("Assign")(self.builder, [self.value(target), content])[0]

    def define(self, op: Op, results: Sequence[Value]) -> None:
        for index, tensor in op.outputs.items():
            self.values[tensor] = results[index]
            self.builder.set_name(results[index], tensor.id)

    def lower(self, op: Op) -> None:
        match op:
            case ComputeOp():
                results = self._compute(op)
            case CopyOp():
                results = self.builder.primitive("copy", self.operands(op, [0]))
            case AllReduceOp():
                results = op.emit(self.builder, self.operands(op, range(len(op.ipus))))
            case ExchangeOp():
                results = self._exchange(op)
            case CallOp():
                results = self._call(op)
            case LoopOp():
                results = self._loop(op)
            case IfOp():
                results = self._branch(op)
            case _:
                raise op.refuse(f"{type(op).__name__} is not a kind of op that Tilestep can run")
        self.define(op, results)

    def _compute(self, op: ComputeOp) -> list[Value]:
        operands = self.operands(op, sorted(op.inputs))
        if op.is_view:
            operands = [
                emit.identity(self.builder, [value])[0] if tensor.is_constant else value
                for tensor, value in zip(op.getInputTensors(), operands, strict=True)
            ]
        results = self._in_own_storage(op.emit(self.builder, operands), operands)
        if op.computation.also_writes is not None:
            self.assign(op.inputs[op.computation.also_writes], results.pop())
        if op.computation.writes is not None:
            self.define(op, results)
            results[0] = self.assign(op.inputs[op.computation.writes], results[0])
        return results

    def _in_own_storage(self, results: Sequence[Value], operands: Sequence[Value]) -> list[Value]:
        """An op may give back an operand, or one value twice, where PopXL promises a copy."""
        taken, own = set(operands), []
        for result in results:
            own.append(emit.identity(self.builder, [result])[0] if result in taken else result)
            taken.add(result)
        return own

    def _exchange(self, op: ExchangeOp) -> list[Value]:
        """Operands come first and writes last, because merged transfers must be adjacent."""
        layout = list(op.layout())
        operands = [
            [self.builder.reshape(entry, []) for entry in self.operands(op, inputs[1:])]
            + self.operands(op, [] if transfer.is_load else inputs[:1])
            for transfer, inputs, _ in layout
        ]
        loaded = []
        for number, (transfer, _, _) in enumerate(layout):
            attributes = {"merged": 1} if number else {}
            if isinstance(transfer.port, Tensor):
                attributes["stream"] = self.lowering.stream(transfer.port, transfer.is_load)
            else:
                attributes["buffer"] = self.lowering.buffers[transfer.port]
            transfer.settings.apply(self.builder, transfer.op_type)
            loaded += self.builder.primitive(transfer.primitive, operands[number], attributes)
        for transfer, inputs, output in layout:
            if transfer.in_place and output is not None:
                transfer.settings.apply(self.builder, transfer.op_type)
                loaded[output] = self.assign(op.inputs[inputs[0]], loaded[output])
        return loaded

    def _borrowed(self, op: SubgraphOp) -> dict[Tensor, Tensor]:
        """The variable that each of some inputs of the callee lives in."""
        parameters = op.parameters()
        return {parameters[index]: self.residence.homes[owner] for index, owner in self.residence.lent[op].items()}

    def _call(self, op: CallOp) -> list[Value]:
        callee = op.callees[0]
        function, returned = self.lowering.function(callee, self._borrowed(op))
        passed = [index for index in op.parameters() if index not in self.residence.lent[op]]
        results = self.builder.primitive("call", self.operands(op, passed), {}, [function])
        for index, content in zip(returned, results[len(callee.outputs) :], strict=True):
            if op.modifiesIndex(index):
                self.assign(op.inputs[index], content)
        return results

    def _loop(self, op: LoopOp) -> list[Value]:
        """What is passed by reference is carried too. For a carried input, that is a second copy of it."""
        body = op.callees[0]
        others = [i for i in range(op.carried().stop, len(body.inputs)) if i not in self.residence.lent[op]]
        state = [index for index in others if op.changes(index)]
        fixed = [index for index in others if not op.changes(index)]
        copies = [index for index in op.carried() if op.changes(index)]
        carried, written = [*op.carried(), *state], state + copies

        inner = _GraphLowering(self.lowering, body.id, body.schedule(), self._borrowed(op))
        inner.add_parameters(body.inputs[index] for index in carried)
        for index in copies:
            inner.builder.parameter(body.inputs[index].spec.dtype, body.inputs[index].spec.shape)
        inner.add_parameters(body.inputs[index] for index in fixed)
        graph = inner.finish([*op.results(body), *(body.inputs[index] for index in written)])

        arguments = self.operands(op, carried + copies + fixed)
        results = self.builder.primitive("loop", arguments, {"trips": op.trips}, [graph])
        for index, content in zip(written, results[len(op.carried()) :], strict=True):
            self.assign(op.inputs[index], content)
        return results

    def _branch(self, op: IfOp) -> list[Value]:
        """Both branches take all the arguments, and pass their own on."""
        parameters = op.parameters()
        graphs = []
        for branch, callee in enumerate(op.callees):
            inner = _core.Builder(self.lowering.program, f"{callee.id}_branch")
            op.settings.apply(inner, op.opType())
            given = {index: inner.parameter(t.spec.dtype, t.spec.shape) for index, t in parameters.items()}
            own = [given[op.first_input(branch) + offset] for offset in range(len(callee.inputs))]
            results = inner.primitive("call", own, {}, [self.lowering.function(callee, {})[0]])
            inner.set_results([inner.reshape(results[index], t.spec.shape) for index, t in op.outputs.items()])
            graphs.append(inner.graph)
        return self.builder.primitive("if", self.operands(op, [0, *parameters]), {}, graphs)
