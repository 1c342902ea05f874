from popxl._graph.compute import COMPUTE_OPS
from popxl._graph.exchange import (
    ExchangeOp,
    HostLoadOp,
    HostStoreOp,
    MultiExchangeOp,
    RemoteBufferInfo,
    RemoteLoadInplaceOp,
    RemoteLoadOp,
    RemoteStoreOp,
)

__all__ = [
    "ExchangeOp",
    "HostLoadOp",
    "HostStoreOp",
    "MultiExchangeOp",
    "RemoteBufferInfo",
    "RemoteCodeLoadOp",
    "RemoteLoadInplaceOp",
    "RemoteLoadOp",
    "RemoteStoreOp",
]

RemoteCodeLoadOp = COMPUTE_OPS["RemoteCodeLoad"]
