"""The editable graph behind PopXL. Methods in camel case are those that PopART's programs use."""

from popart._enums import CollectiveOperator, CommGroupType, DataType, InitType, ScatterReduction, TileSet
from popart._internal.ir import op, patterns
from popart._internal.ir._gradient_info import BwdGraphInfo, ExpectedConnection, ExpectedConnectionType
from popart._internal.ir._graph import Graph, GraphId, TopoCons
from popart._internal.ir._ir import Ir
from popart._internal.ir._op import ExecutionContext, Op, Settings
from popart._internal.ir._tensor import Place, Roots, Spec, Tensor, TensorType
from popart._replicas import CommGroup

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
    "Place",
    "Roots",
    "ScatterReduction",
    "Settings",
    "Spec",
    "Tensor",
    "TensorType",
    "TileSet",
    "TopoCons",
    "op",
    "patterns",
]
