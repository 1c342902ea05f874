"""Which storage of the editable graph is a variable of the program, and when that variable must be written."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from popxl._graph import Op, Roots, Tensor, TensorType
from popxl._graph.control_flow import LoopOp, SubgraphOp


def lasting_tensors(main_ops: Sequence[Op]) -> set[Tensor]:
    """The variables that are used, and the tensors that one phase of the main graph leaves for another."""
    roots = Roots()
    return {
        root
        for op in main_ops
        for tensor in op.inputs.values()
        for root in roots[tensor]
        if root.kind is TensorType.Variable
        or (root.producer and root.producer.settings.execution_context is not op.settings.execution_context)
    }


class Residence:
    """The plan for some ops of one graph. `homes` gives the variable of each tensor that lives in one.

    A graph with one call site borrows the variables that it is passed by reference: it reads and writes them itself,
    so that a training loop needs no second copy of its weights.
    """

    def __init__(self, ops: Sequence[Op], homes: Mapping[Tensor, Tensor]) -> None:
        self.homes = homes
        self.lent: dict[Op, dict[int, Tensor]] = {}
        """For each op, the inputs that its callee borrows, with the tensor that owns each."""
        self.written_after: defaultdict[Op, list[Tensor]] = defaultdict(list)
        self._roots = Roots()
        self._before_writes: dict[Tensor, Tensor] = {}

        unsaved: dict[Tensor, Op] = {}
        for op in ops:
            changed = Counter(root for i, t in op.inputs.items() if op.changes(i) for root in self._roots[t])
            self.lent[op] = self._loans(op, changed) if isinstance(op, SubgraphOp) else {}
            lent = set(self.lent[op].values())
            for output in () if op.is_view else op.outputs.values():
                if written := output.aliased():
                    self._before_writes[output] = self._first_name(written[0])
            for owner in (*op.outputs.values(), *changed):
                if owner in lent:
                    if owner in unsaved:
                        self.written_after[unsaved.pop(owner)].append(owner)
                elif owner in homes:
                    unsaved[owner] = op
        for owner, op in unsaved.items():
            self.written_after[op].append(owner)

    def _first_name(self, tensor: Tensor) -> Tensor:
        return self._before_writes.get(tensor) or tensor.before_writes()

    def _loans(self, op: SubgraphOp, changed: Counter[Tensor]) -> dict[int, Tensor]:
        if len(op.callees[0].call_sites) > 1:
            return {}
        carried = op.carried() if isinstance(op, LoopOp) else ()
        owners = {i: self._first_name(t) for i, t in op.inputs.items() if op.changes(i) and i not in carried}
        return {index: owner for index, owner in owners.items() if owner in self.homes and changed[owner] == 1}
