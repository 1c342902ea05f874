"""Translates the editable graph into a Tilestep program.

Ops are emitted on values that still name storage, with `popxl::Assign` for each write, and with variables and
arguments `by_reference`. The passes in ir/passes/aliasing then make the program pure.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from popart._errors import popart_exception
from popxl._graph import ExecutionContext, Graph, Ir, Op, Place, Spec, Tensor, TensorType, emit
from popxl._graph.compute import ComputeOp
from popxl._graph.control_flow import CallOp, IfOp, LoopOp, SubgraphOp
from popxl._graph.copies import AllReduceOp, CopyOp
from popxl._graph.emit import Value
from popxl._graph.exchange import ExchangeOp, RemoteBufferInfo
from popxl._graph.op import move_to
from popxl._graph.weights import RemoteSlot, shard_size
from popxl._runtime.ambiguity import check_unambiguous
from popxl._runtime.phases import phases_of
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
        self.ir = ir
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
        self.lasting: list[Tensor] = []
        """The tensors that one phase of the main graph leaves for another."""
        self._functions: dict[tuple[Graph, bool], int] = {}

        schedule = ir.main_graph.schedule()
        phases = {}
        for phase, entry in ENTRIES.items():
            ops = [op for op in schedule if op.settings.execution_context is phase]
            if ops or phase is ExecutionContext.Normal:
                phases[phase] = _GraphLowering(self, entry)
                self.program.set_entry(entry, phases[phase].finish(ops, []))
        for tensor in dict.fromkeys(self.lasting):
            maker = phases[tensor.getProducer().settings.execution_context]
            maker.refer_to_variable("variable_write", tensor, [maker.values[tensor]])
        for tensor in ir.variables():
            if tensor.weight.remote:
                self._declare_remote(tensor, tensor.weight.remote)

    def function(self, graph: Graph, is_loop_body: bool = False) -> int:
        """A called graph's id."""
        if (graph, is_loop_body) not in self._functions:
            inputs, outputs = (LoopOp.reserved_inputs, LoopOp.hidden_outputs) if is_loop_body else (0, 0)
            function = _GraphLowering(self, graph.id, list(graph.inputs)[inputs:])
            self._functions[graph, is_loop_body] = function.finish(graph.schedule(), list(graph.outputs)[outputs:])
        return self._functions[graph, is_loop_body]

    def variable(self, tensor: Tensor) -> int:
        if tensor.kind is TensorType.Variable and tensor.weight.remote:
            raise popart_exception(
                f"The remote variable '{tensor.id}' is an operand of {tensor.uses[0][0]}, but it is only a handle for "
                "the session. Compute on what remote_load returns."
            )
        if tensor not in self.variables:
            self._declare(tensor, tensor.spec, _core.Location())
        return self.variables[tensor]

    def _declare(self, tensor: Tensor, held: Spec, location: _core.Location) -> None:
        variable = _core.Variable(tensor.id, _type(held), np.zeros((), held.dtype), location)
        self.variables[tensor] = self.program.add_variable(variable)

    def _declare_remote(self, tensor: Tensor, slot: RemoteSlot) -> None:
        held = slot.buffer.spec
        needed = shard_size(tensor.spec.shape, slot.shards)
        if held.dtype != tensor.spec.dtype or (held.size < needed if slot.shards > 1 else held.size != needed):
            raise popart_exception(
                f"The remote variable '{tensor.id}' does not match buffer {slot.buffer.id}. It is {tensor.spec}"
                f"{f', in {slot.shards} shards' if slot.shards > 1 else ''}, and a slot holds {held}."
            )
        is_whole = slot.shards == 1 and held.shape == tensor.spec.shape
        shards = None if is_whole else _core.Shards(tensor.spec.shape, tensor.weight.shard_groups(self.ir.replicas))
        self._declare(tensor, held, _core.Location(self.buffers[slot.buffer], slot.entry, shards))

    def stream(self, tensor: Tensor, is_load: bool) -> int:
        if (tensor, is_load) not in self.streams:
            direction = _core.Direction.ToDevice if is_load else _core.Direction.ToHost
            depth = self.ir.options._prefetch_depth(tensor.id)
            stream = _core.Stream(tensor.id, _type(tensor.spec), direction, depth)
            self.streams[tensor, is_load] = self.program.add_stream(stream)
        return self.streams[tensor, is_load]


class _GraphLowering:
    def __init__(self, lowering: Lowering, name: str, inputs: Sequence[Tensor] = ()) -> None:
        self.lowering = lowering
        self.builder = _core.Builder(lowering.program, name)
        self.values = {t: self.builder.parameter(t.spec.dtype, t.spec.shape, t.id) for t in inputs}
        self.phases: dict[Op, str] = {}

    def finish(self, ops: Sequence[Op], results: Sequence[Tensor]) -> int:
        """Emits the ops, and returns the graph's id."""
        self.phases = phases_of(ops)
        for op in ops:
            self.lower(op)
        self.builder.set_results([self.value(tensor) for tensor in results])
        if self.lowering.ir.options.enableInplaceAmbiguityChecking:
            check_unambiguous(ops, self.builder, self.values)
        return self.builder.graph

    def refer_to_variable(self, kind: str, tensor: Tensor, operands: Sequence[Value]) -> list[Value]:
        move_to(self.builder, tensor.place() or Place())
        return self.builder.primitive(kind, operands, {"variable": self.lowering.variable(tensor), "by_reference": 1})

    def value(self, tensor: Tensor) -> Value:
        if tensor not in self.values:
            self.values[tensor] = self.materialise(tensor)
        return self.values[tensor]

    def materialise(self, tensor: Tensor) -> Value:
        """The value of a tensor that is neither a parameter nor the output of an op that has been lowered."""
        if tensor.aliased():  # It is from another phase.
            if not tensor.getProducer().is_view:
                return self.value(tensor.before_writes())
            self.lower(tensor.getProducer())
            return self.values[tensor]
        if tensor.is_constant:
            value = self.builder.constant(tensor.data)
        elif tensor.producer or tensor.kind is TensorType.Variable:
            if tensor.producer:
                self.lowering.lasting.append(tensor)
            (value,) = self.refer_to_variable("variable_read", tensor, [])
        else:
            raise popart_exception(f"Tensor '{tensor.id}' is used, but no op of its graph produces it")
        self.builder.set_name(value, tensor.id)
        return value

    def operands(self, op: Op, indices: Iterable[int]) -> list[Value]:
        """The values of some inputs. Leaves the builder in the op's settings."""
        values = []
        for index in indices:
            if index not in op.inputs:
                raise op.refuse(f"Input {index} is not connected")
            op.settings.apply(self.builder, op.opType(), self.phases.get(op, ""))
            values.append(self.value(op.inputs[index]))
        op.settings.apply(self.builder, op.opType(), self.phases.get(op, ""))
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
                results = self._call(op, "call", self.lowering.function(op.callees[0]))
            case LoopOp():
                results = self._call(
                    op, "loop", self.lowering.function(op.callees[0], is_loop_body=True), trips=op.trips
                )
            case IfOp():
                results = self._branch(op)
            case _:
                raise op.refuse(f"{type(op).__name__} is not a kind of op that Tilestep can run")
        self.define(op, results)

    def _compute(self, op: ComputeOp) -> list[Value]:
        operands = self.operands(op, sorted(op.inputs))
        if op.is_view:
            operands = list(map(self._writable, op.getInputTensors()))
        results = self._in_own_storage(op.emit(self.builder, operands), operands)
        if op.computation.also_writes is not None:
            self.assign(op.inputs[op.computation.also_writes], results.pop())
        if op.computation.writes is not None:
            self.define(op, results)
            results[0] = self.assign(op.inputs[op.computation.writes], results[0])
        return results

    def _writable(self, tensor: Tensor) -> Value:
        """Nothing shares a constant's storage."""
        value = self.value(tensor)
        return emit.identity(self.builder, [value])[0] if tensor.is_constant else value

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

    def _call(self, op: SubgraphOp, kind: str, graph: int, **attributes: int) -> list[Value]:
        indices = list(op.parameters())[op.reserved_inputs :]
        operands = self.operands(op, indices)
        references = [position for position, index in enumerate(indices) if index in op.modified]
        for position in references:
            operands[position] = self._writable(op.inputs[indices[position]])
        return self.builder.primitive(kind, operands, {**attributes, "by_reference": references}, [graph])

    def _branch(self, op: IfOp) -> list[Value]:
        """Both branches take all the arguments, and pass their own on."""
        parameters = op.parameters()
        graphs = []
        for branch, callee in enumerate(op.callees):
            inner = _core.Builder(self.lowering.program, f"{callee.id}_branch")
            op.settings.apply(inner, op.opType())
            given = {index: inner.parameter(t.spec.dtype, t.spec.shape) for index, t in parameters.items()}
            own = [given[op.first_input(branch) + offset] for offset in range(len(callee.inputs))]
            results = inner.primitive("call", own, {}, [self.lowering.function(callee)])
            inner.set_results([inner.reshape(results[index], t.spec.shape) for index, t in op.outputs.items()])
            graphs.append(inner.graph)
        return self.builder.primitive("if", self.operands(op, [0, *parameters]), {}, graphs)
