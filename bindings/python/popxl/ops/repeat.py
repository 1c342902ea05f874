from __future__ import annotations

from collections.abc import Mapping

from popxl import dtypes
from popxl._arguments import as_int
from popxl._graph.control_flow import LoopOp
from popxl.graph import Graph
from popxl.ops._binding import Argument, bind, check_callable
from popxl.ops._building import add_op, settings
from popxl.ops.call import CallSiteInfo, call
from popxl.tensor import Tensor, TensorLike, graph_input, graph_output

__all__ = ["repeat", "repeat_with_info"]


def _loop_body(graph: Graph) -> Graph:
    """A graph that calls `graph`, with the inputs and the output that a loop's body begins with."""
    with graph.ir.create_empty_graph(f"{graph.id}__loop_wrapper") as body:
        graph_input((), dtypes.int32, "Iterator")
        keep_going = graph_input((), dtypes.bool, "LoopCond")
        inputs = [graph_input(**t.spec, name=t.name, by_ref=t in graph._by_ref_inputs) for t in graph.inputs]
        for output in (keep_going, *call(graph, inputs)):
            graph_output(output)
    return body


def repeat_with_info(
    graph: Graph,
    repeat_count: int,
    *inputs: Argument,
    inputs_dict: Mapping[Tensor, TensorLike] | None = None,
    check_inputs: bool = True,
) -> CallSiteInfo:
    """The info's graph is a wrapper of `graph` with two more inputs in front, and one more output."""
    check_callable(graph)
    if (repeat_count := as_int("repeat_count", repeat_count)) < 0:
        raise ValueError(f"Repeat count must be >= 0, but is {repeat_count}")
    if len(graph.inputs) < len(graph.outputs):
        raise ValueError(
            f"To repeat the subgraph, each output must have an input to be carried to, but {graph} has "
            f"{len(graph.inputs)} inputs and {len(graph.outputs)} outputs"
        )
    arguments = bind(graph, inputs, inputs_dict, check_inputs)
    body = _loop_body(graph)
    op = LoopOp(settings(), body._pb_graph, repeat_count)
    op.modified = body._by_ref_indices()
    add_op(op, {index + op.reserved_inputs: t for index, t in arguments.items()}, [t.name for t in graph.outputs])
    return CallSiteInfo(op)


def repeat(
    graph: Graph, repeat_count: int, *inputs: Argument, inputs_dict: Mapping[Tensor, TensorLike] | None = None
) -> tuple[Tensor, ...]:
    """Runs a graph in a loop, with output i carried to input i, and returns the last outputs.

    The other inputs are the same on every trip, unless they are by-reference.
    """
    return repeat_with_info(graph, repeat_count, *inputs, inputs_dict=inputs_dict).outputs
