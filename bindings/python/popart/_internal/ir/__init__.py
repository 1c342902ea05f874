"""PopXL's editable graph, under the names that PopART gives it."""

from popart._enums import CollectiveOperator, CommGroupType, DataType, InitType, ScatterReduction, TileSet
from popart._internal.ir import op, patterns, view
from popart._replicas import CommGroup, ReplicaGrouping
from popxl._graph.gradient_info import BwdGraphInfo, ExpectedConnection, ExpectedConnectionType
from popxl._graph.graph import Graph, GraphId, TopoCons
from popxl._graph.ir import Ir
from popxl._graph.op import ExecutionContext, Op, Settings
from popxl._graph.tensor import Tensor, TensorType

__all__ = [
    "BwdGraphInfo",
    "CollectiveOperator",
    "CommGroup",
    "CommGroupType",
    "DataType",
    "ExecutionContext",
    "ExpectedConnection",
    "ExpectedConnectionType",
    "Graph",
    "GraphId",
    "InitType",
    "Ir",
    "Op",
    "ReplicaGrouping",
    "ScatterReduction",
    "Settings",
    "Tensor",
    "TensorType",
    "TileSet",
    "TopoCons",
    "op",
    "patterns",
    "view",
]
