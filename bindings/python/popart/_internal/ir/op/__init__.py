"""The classes of ops, for `isinstance`. Those of the ops that compute are looked up by name, such as `AddOp`."""

from popart._internal.ir.op import collectives, exchange
from popxl._graph.compute import COMPUTE_OPS, ComputeOp, GradOp
from popxl._graph.control_flow import CallOp, IfOp, LoopOp, SubgraphOp
from popxl._graph.copies import AllReduceOp, CopyOp, IoTileCopyOp, IpuCopyOp

__all__ = [
    "AllReduceOp",
    "CallOp",
    "ComputeOp",
    "CopyOp",
    "GradOp",
    "IfOp",
    "IoTileCopyOp",
    "IpuCopyOp",
    "LoopOp",
    "SubgraphOp",
    "collectives",
    "exchange",
]


def __getattr__(name: str) -> type[ComputeOp]:
    for op_class in COMPUTE_OPS.values():
        if op_class.__name__ == name:
            return op_class
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
