from popart._internal.ir._compute import COMPUTE_OPS
from popart._internal.ir._exchange import (
    ExchangeOp,
    HostLoadOp,
    HostStoreOp,
    MultiExchangeOp,
    RemoteBufferInfo,
    RemoteLoadInplaceOp,
    RemoteLoadOp,
    RemoteStoreOp,
    Transfer,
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
    "Transfer",
]

RemoteCodeLoadOp = COMPUTE_OPS["RemoteCodeLoad"]
