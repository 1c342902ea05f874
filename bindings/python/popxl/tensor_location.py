from dataclasses import dataclass

from popart._enums import ReplicatedTensorSharding, TensorStorage, TileSet
from popxl._graph import ExecutionContext

__all__ = ["ExecutionContext", "ReplicatedTensorSharding", "TensorLocation", "TensorStorage", "TileSet"]


@dataclass(frozen=True)
class TensorLocation:
    """Whether a tensor is on the chip, and whether each replica has all of it."""

    storage: TensorStorage = TensorStorage.OnChip
    replicated_tensor_sharding: ReplicatedTensorSharding = ReplicatedTensorSharding.Off

    def isRemote(self) -> bool:
        return self.storage is TensorStorage.OffChip

    def isSharded(self) -> bool:
        return self.replicated_tensor_sharding is ReplicatedTensorSharding.On
