"""Builds gradient graphs, by joining the gradients of ops and of called graphs."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from popart._errors import popart_exception, translated
from popart._prefixes import PREFIXES
from popxl._graph import BwdGraphInfo, ExpectedConnection, ExpectedConnectionType, Graph, Op, Place, Settings, Tensor
from popxl._graph.compute import Computation, ComputeOp, GradOp, init_op
from popxl._graph.control_flow import CallOp, IfOp, LoopOp, SubgraphOp
from popxl._graph.copies import AllReduceOp
from popxl._graph.sums import sum_op
from popxl.transforms._gradient_rule import GradientRule

_FWD, _FWD_GRAD = ExpectedConnectionType.Fwd, ExpectedConnectionType.FwdGrad


def differentiate(
    graph: Graph, provided: Sequence[Tensor], required: Sequence[Tensor], given: Mapping[Graph, BwdGraphInfo]
) -> dict[Graph, BwdGraphInfo]:
    """The gradient graph of `graph`, and of each graph that it calls for which none is `given`."""
    shared = _Differentiation(given)
    with translated():
        gradient = _GradientGraph(graph, provided, required, shared)
    for tensor in required:
        if tensor not in gradient.gradients:
            graph.ir.remove_graph(gradient.graph)
            reason = f" (there is none through {', '.join(map(str, shared.blockers))})" if shared.blockers else ""
            raise popart_exception(
                f"[Autodiff] Unable to provide required gradient output for fwd input '{tensor.id}' of graph "
                f"'{graph.id}': no gradient reaches it{reason}. Leave it out of `grads_required`."
            )
    for op in shared.blockers:
        if not op.opType().startswith("Detach"):
            message = (
                f"{op.opType()} has no gradient, so those of graph '{graph.id}' leave out what depends on it. Use an "
                "op that has one, or detach its result to say that this is meant."
            )
            warnings.warn_explicit(message, UserWarning, op.settings.file, op.settings.line)
    return {**shared.infos, graph: gradient.finish(required)}


def _is_float(tensor: Tensor) -> bool:
    return tensor.spec.dtype.kind == "f"


def _passes_gradients(op: Op) -> bool:
    return op.computation.differentiable if isinstance(op, ComputeOp) else isinstance(op, CallOp | IfOp | AllReduceOp)


def _gradient_name(tensor: Tensor) -> str:
    return PREFIXES["Gradient"] + tensor.name


def _backward(settings: Settings) -> Settings:
    return replace(settings, is_gradient=True)


def _saves_values(graph: Graph) -> bool:
    """A branch or the body of a loop keeps its outputs, and its gradient graph computes the values again.

    A loop calls its body through a wrapper, so that body can gain outputs if it must.
    """
    if not all(isinstance(site, CallOp) for site in graph.call_sites):
        return False
    is_loop_body = any(isinstance(outer, LoopOp) for site in graph.call_sites for outer in site.graph.call_sites)
    return not is_loop_body or any(op.has_effects for op in graph.ops.values())


def _expose(tensor: Tensor) -> None:
    """Makes a tensor an output of its graph and of the graph's call sites, unless they have it already."""
    graph = tensor.graph
    if tensor in graph.inputs or tensor in graph.outputs:
        return
    graph.add_output(tensor)
    graph.saved_outputs.add(tensor)
    for site in graph.call_sites:
        site.connect_output(
            len(graph.outputs) - site.hidden_outputs - 1, site.graph.add_tensor(tensor.name, tensor.spec)
        )


class _Differentiation:
    """What the gradient graphs of one graph and of its callees share."""

    def __init__(self, given: Mapping[Graph, BwdGraphInfo]) -> None:
        self.infos = dict(given)
        self.blockers: list[Op] = []
        """The ops, of any of the graphs, that a gradient has reached and cannot pass."""
        for graph, info in given.items():
            for connection in info.expectedInputs:
                _expose(graph.getTensor(connection.fwdId))
        self._covered = {graph: {*graph.inputs, *graph.outputs} for graph in given}

    def callee_gradient(self, graph: Graph, needed: Collection[Tensor]) -> BwdGraphInfo:
        """A called graph has one gradient graph, which covers all its floats and whatever else a call site needs."""
        if graph.writes_own_gradient and graph not in self.infos:
            raise popart_exception(
                f"[Autodiff] The called graph '{graph.id}' is marked as unsafe to autodiff. Give its gradient graph "
                "in `called_graphs_grad_info`."
            )
        if graph not in self.infos or not self._covered[graph].issuperset(needed):
            floats = {t for t in (*graph.inputs, *graph.outputs) if _is_float(t) and t not in graph.saved_outputs}
            covered = self._covered[graph] = floats.union(needed, self._covered.get(graph, ()))
            provided = [tensor for tensor in graph.outputs if tensor in covered]
            wanted = [tensor for tensor in graph.inputs if tensor in covered]
            gradient = _GradientGraph(graph, provided, wanted, self)
            self.infos[graph] = gradient.finish([tensor for tensor in wanted if tensor in gradient.gradients])
        return self.infos[graph]


class _GradientGraph:
    def __init__(
        self, forward: Graph, provided: Sequence[Tensor], wanted: Sequence[Tensor], shared: _Differentiation
    ) -> None:
        schedule = forward.schedule()
        for op in schedule:
            if any(map(op.changes, op.inputs)):
                raise popart_exception(
                    f"The graph '{forward.id}' contains a modifying op, {op}, so it cannot be differentiated. Use the "
                    "op that is not in place."
                )
        self._forward = forward
        self._shared = shared
        self._saves_values = _saves_values(forward)
        self._active = self._dependants(schedule, wanted)
        self._values: dict[Tensor, Tensor] = {}
        self._terms: defaultdict[Tensor, list[Tensor]] = defaultdict(list)
        self.gradients: dict[Tensor, Tensor] = {}
        self.graph = forward.ir.add_graph(f"{forward.id}_bwd")
        self._connections = [ExpectedConnection(tensor.id, _FWD_GRAD) for tensor in provided]

        for tensor in provided:
            self._terms[tensor].append(self.graph.add_input(self._term_name(tensor), tensor.spec))
        for op in reversed(schedule):
            self._propagate(op)
        for tensor in wanted:
            self._sum_terms(tensor)

    def finish(self, required: Sequence[Tensor]) -> BwdGraphInfo:
        """Gives the gradient graph its outputs, and the forward graph those that it must now save."""
        for tensor in required:
            self.graph.add_output(self.gradients[tensor])
        for connection in self._connections:
            _expose(self._forward.tensors[connection.fwdId])
        outputs = [ExpectedConnection(tensor.id, _FWD_GRAD) for tensor in required]
        return BwdGraphInfo(self.graph.id, self._connections, outputs)

    @staticmethod
    def _dependants(schedule: Sequence[Op], sources: Sequence[Tensor]) -> set[Tensor]:
        """The tensors that vary with `sources`. An integer varies only with another integer."""
        active = set(sources)
        for op in schedule:
            if varying := [tensor for tensor in op.inputs.values() if tensor in active]:
                integers = not all(map(_is_float, varying))
                active.update(t for t in op.outputs.values() if _is_float(t) or (integers and t.spec.dtype != bool))
        return active

    def _value(self, tensor: Tensor) -> Tensor:
        """What stands for a forward tensor here: a constant, an input, or else the same ops once more."""
        pending = [tensor]  # A chain of ops to run again can be longer than the call stack allows.
        while pending:
            wanted = pending.pop()
            if wanted in self._values:
                continue
            if wanted.is_constant:
                self._values[wanted] = self.graph.add_constant(wanted.name, wanted.data)
            elif self._saves_values or wanted.producer is None or wanted in self._forward.outputs:
                self._values[wanted] = self.graph.add_input(wanted.name, wanted.spec)
                self._connections.append(ExpectedConnection(wanted.id, _FWD))
            elif missing := [t for t in wanted.producer.getInputTensors() if t not in self._values]:
                pending += [wanted, *reversed(missing)]
            else:
                self._recompute(wanted.producer)
        return self._values[tensor]

    def _recompute(self, op: Op) -> None:
        if op.has_effects:
            raise op.refuse(f"[Autodiff] A branch or loop body cannot save values, and {op.opType()} cannot run twice")
        again = op.cloneIntoGraph(self.graph)
        for index, tensor in op.inputs.items():
            again.connect_input(index, self._values[tensor])
        for index, tensor in op.outputs.items():
            again.connect_output(index, self.graph.add_tensor(tensor.name, tensor.spec))
            self._values.setdefault(tensor, again.outputs[index])

    def _term_name(self, tensor: Tensor) -> str:
        is_only_term = len(tensor.uses) + len(self._forward.outputs.indices(tensor)) == 1
        return _gradient_name(tensor) + ("" if is_only_term else f"_term{len(self._terms[tensor])}")

    def _sum_terms(self, tensor: Tensor) -> Tensor | None:
        terms = self._terms.pop(tensor, [])
        if len(terms) == 1 and terms[0].name == _gradient_name(tensor):
            self.gradients[tensor] = terms[0]
        elif terms:
            first = tensor.producer or (tensor.uses[0][0] if tensor.uses else None)
            settings = replace(first.settings if first else Settings(), place=tensor.place() or Place())
            total = self.graph.add_op(sum_op(_backward(settings)), terms, [_gradient_name(tensor)])
            self.gradients[tensor] = total.outputs[0]
        return self.gradients.get(tensor)

    def _propagate(self, op: Op) -> None:
        if not any(tensor in self._active for tensor in op.inputs.values()):
            return
        given = [self._sum_terms(tensor) if tensor in self._active else None for tensor in op.getOutputTensors()]
        if not any(given):
            return
        if not _passes_gradients(op):
            self._shared.blockers.append(op)
        elif isinstance(op, ComputeOp):
            self._through_computation(op, given)
        elif isinstance(op, AllReduceOp):
            operands = [self._gradient_or_zeros(op, output) for output in op.getOutputTensors()]
            self._add_terms(op.transposed(), operands, op.getInputTensors())
        elif isinstance(op, CallOp):
            info, arguments, targets = self._site(op, op.callees[0], 0)
            self._add_terms(CallOp(_backward(op.settings), self.graph.ir.graphs[info.bwdGraphId]), arguments, targets)
        elif isinstance(op, IfOp):
            self._through_branches(op)

    def _add_terms(self, op: Op, operands: Sequence[Tensor], targets: Sequence[Tensor]) -> None:
        """Adds an op whose outputs are terms of the gradients of `targets`."""
        self.graph.add_op(op, operands, map(self._term_name, targets))
        for target, term in zip(targets, op.getOutputTensors(), strict=True):
            term.spec = target.spec
            self._terms[target].append(term)

    def _gradient_or_zeros(self, op: Op, output: Tensor) -> Tensor:
        if output in self.gradients:
            return self.gradients[output]
        settings = replace(_backward(op.settings), place=output.place() or Place())
        return self.graph.add_op(init_op(settings, output.spec), [], [_gradient_name(output)]).outputs[0]

    def _through_computation(self, op: ComputeOp, given: Sequence[Tensor | None]) -> None:
        rule = GradientRule(op, given, [tensor in self._active for tensor in op.getInputTensors()])
        if rule.targets:
            operands = [tensor if tensor.graph is self.graph else self._value(tensor) for tensor in rule.operands]
            gradient = GradOp(_backward(op.settings), Computation(emit=rule.emit), op.opType())
            self._add_terms(gradient, operands, rule.targets)

    def _site(self, op: SubgraphOp, callee: Graph, first_input: int) -> tuple[BwdGraphInfo, list[Tensor], list[Tensor]]:
        """The callee's gradient graph, its arguments at this call site, and whose gradients it gives."""
        arguments = {tensor: op.inputs[first_input + index] for index, tensor in enumerate(callee.inputs)}
        needed = [callee.outputs[index] for index, tensor in op.outputs.items() if tensor in self.gradients]
        info = self._shared.callee_gradient(
            callee, needed + [t for t, argument in arguments.items() if argument in self._active]
        )

        results = defaultdict(list)
        for index, tensor in op.getOutputIndexMap().items():
            results[callee.outputs[index]].append(tensor)
        operands = []
        for connection in info.expectedInputs:
            tensor = callee.getTensor(connection.fwdId)
            if connection.type is _FWD:
                operands.append(self._value(arguments.get(tensor) or results[tensor][0]))
            else:  # A tensor that is an output twice has a gradient input for each time.
                operands.append(self._gradient_or_zeros(op, results[tensor][0]))
                results[tensor].append(results[tensor].pop(0))
        return info, operands, [arguments[callee.getTensor(output.fwdId)] for output in info.expectedOutputs]

    def _through_branches(self, op: IfOp) -> None:
        """Each branch gives the gradients of its own arguments, and zeros for the other's."""
        ir, settings = self.graph.ir, _backward(op.settings)
        sites = [self._site(op, callee, op.first_input(branch)) for branch, callee in enumerate(op.callees)]
        branches = []
        for taken, (info, operands, _) in enumerate(sites):
            branch, gradient = ir.add_graph(f"{info.bwdGraphId}_branch"), ir.graphs[info.bwdGraphId]
            inputs = [branch.add_input(operand.name, operand.spec) for operand in operands]
            for other, (_, _, targets) in enumerate(sites):
                names = [_gradient_name(target) for target in targets]
                if other == taken:
                    for output in branch.add_op(CallOp(settings, gradient), inputs, names).getOutputTensors():
                        branch.add_output(output)
                else:
                    for target, name in zip(targets, names, strict=True):
                        branch.add_output(branch.add_op(init_op(settings, target.spec), [], [name]).outputs[0])
            branches.append(branch)
        operands = [self._value(op.inputs[0]), *sites[0][1], *sites[1][1]]
        self._add_terms(IfOp(settings, *branches), operands, sites[0][2] + sites[1][2])
