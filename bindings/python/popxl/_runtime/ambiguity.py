"""Refuses in-place writes whose order against another use of the same storage is left open."""

from collections.abc import Mapping, Sequence

from popart._errors import popart_exception
from popxl._graph import Op, Tensor
from popxl._graph.emit import Value
from tilestep import _core


def check_unambiguous(ops: Sequence[Op], builder: _core.Builder, values: Mapping[Tensor, Value]) -> None:
    """`builder` has emitted `ops`. It knows which `values` share storage, but not which orders the user asked for."""
    positions = {op: position for position, op in enumerate(ops)}
    befores = [[positions[other] for other in op.graph.predecessors(op) if other in positions] for op in ops]
    used = [[i for i, t in op.inputs.items() if t in values and not (op.is_view or t.is_constant)] for op in ops]
    accesses = [[(values[op.inputs[i]], op.modifiesIndex(i)) for i in used[at]] for op, at in positions.items()]
    if found := builder.find_ambiguity(accesses, befores):
        (writer, written), (other, index) = ((ops[at], used[at][access]) for at, access in found)
        raise popart_exception(
            f"Inplacing ambiguity detected. {writer} writes to '{writer.inId(written)}' and {other} "
            f"{'writes to' if other.modifiesIndex(index) else 'reads'} '{other.inId(index)}', which shares its "
            "storage, but nothing says which comes first. Make both inside `with popxl.in_sequence():`, or use the "
            "tensor that the writer returns."
        )
