"""Refuses in-place writes whose order against another use of the same storage is left open."""

import warnings
from collections.abc import Mapping, Sequence

from popart._errors import popart_exception
from popxl._graph import Op, Tensor
from popxl._graph.emit import Value
from tilestep import _core


def _find(
    ops: Sequence[Op], builder: _core.Builder, values: Mapping[Tensor, Value], calls_write: bool
) -> tuple[Op, str] | None:
    """The writer of an ambiguous pair of ops, and a description of the two."""

    def writes(op: Op, index: int) -> bool:
        return op.modifiesIndex(index) and (calls_write or not op.callees)

    positions = {op: position for position, op in enumerate(ops)}
    befores = [[positions[other] for other in op.graph.predecessors(op) if other in positions] for op in ops]
    used = [[i for i, t in op.inputs.items() if t in values and not (op.is_view or t.is_constant)] for op in ops]
    accesses = [[(values[op.inputs[i]], writes(op, i)) for i in used[at]] for op, at in positions.items()]
    if not (found := builder.find_ambiguity(accesses, befores)):
        return None
    (writer, written), (other, index) = ((ops[at], used[at][access]) for at, access in found)
    return writer, (
        f"{writer} writes to '{writer.inId(written)}' and {other} "
        f"{'writes to' if other.modifiesIndex(index) else 'reads'} '{other.inId(index)}', which shares its storage, "
        "but nothing says which comes first."
    )


def check_unambiguous(ops: Sequence[Op], builder: _core.Builder, values: Mapping[Tensor, Value]) -> None:
    """`builder` has emitted `ops`. It knows which `values` share storage, but not which orders the user asked for.

    PopXL does not see what a call or a loop writes by reference, so programs rely on that being accepted.
    """
    if not (doubtful := _find(ops, builder, values, calls_write=True)):
        return
    remedy = "Make both inside `with popxl.in_sequence():`"
    if refused := _find(ops, builder, values, calls_write=False):
        raise popart_exception(
            f"Inplacing ambiguity detected. {refused[1]} {remedy}, or use the tensor that the writer returns."
        )
    writer, description = doubtful
    message = f"{description} They run in the order of their making, which PopXL does not promise. {remedy}."
    warnings.warn_explicit(message, UserWarning, writer.settings.file, writer.settings.line)
