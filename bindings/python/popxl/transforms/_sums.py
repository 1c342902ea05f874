from popxl._arguments import check_type
from popxl._graph.sums import decompose_sums
from popxl.graph import Graph


def decompose_sum(graph: Graph) -> Graph:
    """Adds up the terms of each gradient as they are made, rather than all at once, so that fewer are live."""
    check_type("graph", graph, Graph)
    decompose_sums(graph._pb_graph)
    return graph
