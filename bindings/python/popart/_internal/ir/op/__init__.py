"""The classes of ops, for `isinstance`. Those of the ops that compute are looked up by name, such as `AddOp`."""

from popart._internal.ir._compute import COMPUTE_OPS, Computation, ComputeOp, GradOp, init_op
from popart._internal.ir._control_flow import CallOp, IfOp, LoopOp, SubgraphOp
from popart._internal.ir._copies import AllReduceOp, CopyOp, IoTileCopyOp, IpuCopyOp
from popart._internal.ir.op import collectives, exchange

__all__ = [
    "COMPUTE_OPS",
    "AllReduceOp",
    "CallOp",
    "Computation",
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
    "init_op",
]


def __getattr__(name: str) -> type[ComputeOp]:
    for op_class in COMPUTE_OPS.values():
        if op_class.__name__ == name:
            return op_class
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
