"""The editable graph in Graphviz's DOT language."""

import json
from collections.abc import Iterator

from popxl._graph import Graph, Ir


def to_dot(ir: Ir) -> str:
    """One cluster for each graph, with ops as boxes and ordering constraints as dotted edges."""
    lines = [line for number, graph in enumerate(ir.graphs.values()) for line in _cluster(number, graph)]
    return "\n".join(["digraph ir {", *lines, "}", ""])


def _cluster(number: int, graph: Graph) -> Iterator[str]:
    quote = json.dumps
    yield f"subgraph cluster_{number} {{"
    yield f"  label={quote(graph.id or 'main graph')};"
    for tensor in graph.tensors.values():
        yield f"  {quote(tensor.id)} [label={quote(f'{tensor.name} {tensor.spec}')}];"
    for op in graph.schedule():
        yield f"  op{op.id} [shape=box, label={quote(' '.join([op.opType(), *(g.id for g in op.callees)]))}];"
        yield from (f"  {quote(tensor.id)} -> op{op.id};" for tensor in op.getInputTensors())
        yield from (f"  op{op.id} -> {quote(tensor.id)};" for tensor in op.getOutputTensors())
        yield from (f"  op{before.id} -> op{op.id} [style=dotted];" for before in graph.constraints.getBefores(op))
    yield "}"
