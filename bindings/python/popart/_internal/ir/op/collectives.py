from popxl._graph.compute import COMPUTE_OPS
from popxl._graph.copies import AllReduceOp

__all__ = [
    "AllReduceOp",
    "ReplicatedAllGatherOp",
    "ReplicatedAllReduceInplaceOp",
    "ReplicatedAllReduceOp",
    "ReplicatedReduceScatterOp",
]

ReplicatedAllGatherOp = COMPUTE_OPS["ReplicatedAllGather"]
ReplicatedAllReduceInplaceOp = COMPUTE_OPS["ReplicatedAllReduceInplace"]
ReplicatedAllReduceOp = COMPUTE_OPS["ReplicatedAllReduce"]
ReplicatedReduceScatterOp = COMPUTE_OPS["ReplicatedReduceScatter"]
