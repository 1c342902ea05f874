"""The editable graph behind PopXL. Methods in camel case are those that PopART's programs use."""

from popxl._graph.gradient_info import BwdGraphInfo, ExpectedConnection, ExpectedConnectionType
from popxl._graph.graph import Graph, GraphId, TopoCons
from popxl._graph.ir import Ir
from popxl._graph.op import ExecutionContext, Op, Settings
from popxl._graph.tensor import Place, Roots, Spec, Tensor, TensorType

__all__ = [
    "BwdGraphInfo",
    "ExecutionContext",
    "ExpectedConnection",
    "ExpectedConnectionType",
    "Graph",
    "GraphId",
    "Ir",
    "Op",
    "Place",
    "Roots",
    "Settings",
    "Spec",
    "Tensor",
    "TensorType",
    "TopoCons",
]
