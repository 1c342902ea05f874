"""Fuses transfers, so that they share one synchronisation with the host."""

from collections.abc import Sequence

from popxl._graph import Graph, Op, Roots, Tensor
from popxl._graph.compute import COMPUTE_OPS
from popxl._graph.exchange import ExchangeOp, MultiExchangeOp


def merge_exchanges(graph: Graph, ops: Sequence[Op]) -> None:
    """Merges the transfers among `ops`, which are in the order of their making, as far as that changes no value."""
    roots = Roots()  # Merging changes no tensor's storage.
    group = _Group(graph, roots)
    for op in ops:
        if not group.take(op):
            group.merge()
            group = _Group(graph, roots)
            group.take(op)
    group.merge()


class _Group:
    """Transfers that can run together. Each pure op between them ends up before them all or after them all."""

    def __init__(self, graph: Graph, roots: Roots) -> None:
        self._graph = graph
        self._roots = roots
        self._members: dict[ExchangeOp, None] = {}
        self._inits: dict[Op, None] = {}
        """Inits that `in_sequence` puts after a member. They read nothing, so they can go first all the same."""
        self._dependants: set[Op] = set()
        self._written: set[Tensor] = set()
        self._read: set[Tensor] = set()
        """By the members, and by the ops between them."""

    def _storage(self, op: Op, *, written: bool = False) -> set[Tensor]:
        return {root for i, t in op.inputs.items() if not written or op.modifiesIndex(i) for root in self._roots[t]}

    def take(self, op: Op) -> bool:
        """Whether the group can go on past `op`."""
        producers = {tensor.producer for tensor in op.inputs.values()}
        befores = set(self._graph.constraints.getBefores(op))
        depends = bool(self._members.keys() & producers or (producers | befores) & self._dependants)
        if isinstance(op, ExchangeOp):
            return self._take_transfer(op, depends)
        if not self._members:
            return True
        if op.has_effects or self._storage(op) & self._written:
            return False
        follows = any(before in self._members or before in self._inits for before in befores)
        if isinstance(op, COMPUTE_OPS["Init"]) and follows and not depends:
            self._inits[op] = None
        elif depends or follows:
            self._dependants.add(op)
        self._read |= self._storage(op)
        return True

    def _take_transfer(self, op: ExchangeOp, depends: bool) -> bool:
        written = self._storage(op, written=True)
        if self._members and (
            depends
            or written & self._read
            or self._storage(op) & self._written
            or op.settings.execution_context is not next(iter(self._members)).settings.execution_context
        ):
            return False
        self._members[op] = None
        self._read |= self._storage(op)
        self._written |= written
        return True

    def merge(self) -> None:
        if len(self._members) < 2:
            return
        graph, constraints = self._graph, self._graph.constraints
        first, *_, last = self._members
        inits = [init for init in self._inits if init.position < last.position]
        moved = [*self._members, *inits]
        befores = {other for op in moved for other in constraints.getBefores(op)}.difference(moved)
        afters = {other for op in moved for other in constraints.getAfters(op)}.difference(moved)
        inputs = [tensor for op in self._members for tensor in op.getInputTensors()]
        outputs = [tensor for op in self._members for tensor in op.getOutputTensors()]

        merged = graph.add_op(MultiExchangeOp(*(t for op in self._members for t in op.transfers)), inputs, [])
        merged.position = first.position
        for op in self._members:
            graph.eraseOp(op.id)
            op.replacement = merged
        for index, tensor in enumerate(outputs):
            merged.connect_output(index, tensor)
        for init in inits:
            constraints.remove(init)
        for before in befores.union(inits):
            constraints.insert(before, merged)
        for after in afters:
            constraints.insert(merged, after)
