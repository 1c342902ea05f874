"""Finds in-place writes whose order against another use of the same storage is left open."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from popart._errors import popart_exception
from popxl._graph import Graph, Op, Roots, Tensor
from popxl._graph.compute import ComputeOp
from popxl._graph.emit import Array, scratch_builder


@dataclass(frozen=True)
class _Access:
    op: Op
    position: int
    tensor: Tensor
    writes: bool


class _Writes:
    """The writes so far to one piece of storage. A set of ops is an integer, with a bit for each position."""

    def __init__(self, root: Tensor, roots: Roots) -> None:
        self._root, self._roots = root, roots
        self._ops = 0
        self._accesses: list[_Access] = []
        self._elements: dict[Tensor, Array] = {}
        self._latest: Array | None = None
        """For each element, which of the first `_entered` accesses wrote it last. It is made only if it is needed."""
        self._entered = 0

    def add(self, access: _Access) -> None:
        self._ops |= 1 << access.position
        self._accesses.append(access)

    def unsettled(self, tensor: Tensor, settled: int) -> _Access | None:
        """A last write to an element of `tensor` that is not among the `settled` ops."""
        if not self._ops & ~settled:
            return None
        if self._latest is None:
            self._latest = np.full(self._root.spec.size, -1, np.int32)
        for number in range(self._entered, len(self._accesses)):
            self._latest[self._covered_by(self._accesses[number].tensor)] = number
        self._entered = len(self._accesses)
        writes = (self._accesses[number] for number in np.unique(self._latest[self._covered_by(tensor)]) if number >= 0)
        return next((write for write in writes if not settled >> write.position & 1), None)

    def _covered_by(self, tensor: Tensor) -> Array:
        pending = [tensor]  # A chain of views can be longer than the call stack allows.
        while tensor not in self._elements:
            named = pending[-1].aliased() if self._root in self._roots[pending[-1]] else []
            if unknown := [base for base in named if base not in self._elements]:
                pending += unknown
            else:
                done = pending.pop()
                self._elements[done] = self._elements_of(done)
        elements: Array = self._elements[tensor]
        return elements[elements >= 0]

    def _elements_of(self, tensor: Tensor) -> Array:
        """For each element of `tensor`, the element of the root that it is, or -1. Those of its bases are known."""
        nowhere = np.array(-1)
        if tensor is self._root:
            return np.arange(tensor.spec.size).reshape(tensor.spec.shape)
        if self._root not in self._roots[tensor]:
            return np.broadcast_to(nowhere, tensor.spec.shape)
        view = tensor.producer
        if not (isinstance(view, ComputeOp) and view.is_view):
            return self._elements[tensor.aliased()[0]]
        builder = scratch_builder()
        bases = [self._elements.get(base, np.broadcast_to(nowhere, base.spec.shape)) for base in view.getInputTensors()]
        builder.set_results(view.emit(builder, list(map(builder.constant, bases))))
        return builder.evaluate([])[0]


def check_unambiguous(graph: Graph) -> None:
    """Making a view reads nothing, and uses of disjoint parts of a tensor do not conflict.

    Order is transitive, so it is enough that each use of an element follows the last write and precedes the next.
    """
    roots = Roots()
    for _, ops in itertools.groupby(graph.schedule(), lambda op: op.settings.execution_context):
        phase = list(ops)
        afters: dict[Op, list[Op]] = {op: [] for op in phase}
        befores = {op: [before for before in graph.predecessors(op) if before in afters] for op in phase}
        for op in phase:
            for before in befores[op]:
                afters[before].append(op)
        _check_against_last_writes(phase, befores, roots)
        _check_against_last_writes(phase[::-1], afters, roots)


def _check_against_last_writes(ops: Sequence[Op], befores: Mapping[Op, Collection[Op]], roots: Roots) -> None:
    writes: dict[Tensor, _Writes] = {}
    for position, (op, settled) in enumerate(_with_settled_ops(ops, befores)):
        for index, tensor in op.inputs.items():
            if op.is_view or tensor.is_constant:
                continue
            access = _Access(op, position, tensor, op.modifiesIndex(index))
            for root in roots[tensor]:
                if root in writes and (write := writes[root].unsettled(tensor, settled)):
                    raise _ambiguity(access, write) if access.writes else _ambiguity(write, access)
                if access.writes:
                    writes.setdefault(root, _Writes(root, roots)).add(access)


def _with_settled_ops(ops: Sequence[Op], befores: Mapping[Op, Collection[Op]]) -> Iterator[tuple[Op, int]]:
    """Each op, and the set of itself and the ops that are sure to come before it. A set is kept until its last use."""
    readers = Counter(before for op in ops for before in befores[op])
    sets: dict[Op, int] = {}
    for position, op in enumerate(ops):
        settled = 1 << position
        for before in befores[op]:
            readers[before] -= 1
            settled |= sets[before] if readers[before] else sets.pop(before)
        if readers[op]:
            sets[op] = settled
        yield op, settled


def _ambiguity(write: _Access, other: _Access) -> popart_exception:
    return popart_exception(
        f"Inplacing ambiguity detected. {write.op} writes to '{write.tensor.id}' and {other.op} "
        f"{'writes to' if other.writes else 'reads'} '{other.tensor.id}', which shares its storage, but nothing says "
        "which comes first. Make both inside `with popxl.in_sequence():`, or use the tensor that the writer returns."
    )
