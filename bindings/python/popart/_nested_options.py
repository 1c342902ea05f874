"""The records that SessionOptions is made of."""

from dataclasses import InitVar, dataclass, field
from typing import Any

from ._arguments import call_overload
from ._enums import (
    AccumulateOuterFragmentSchedule,
    AutodiffStitchStrategy,
    BatchSerializationBatchSchedule,
    BatchSerializationMethod,
    BatchSerializationTransformContext,
    ExecutionPhaseIOSchedule,
    ExecutionPhaseSchedule,
    GradientTensorTrackingMethod,
    ReplicatedTensorSharding,
    TensorStorage,
    TileSet,
)
from ._record import Record
from ._replicas import CommGroup

__all__ = [
    "AccumulateOuterFragmentSettings",
    "AutodiffSettings",
    "AutomaticLossScalingSettings",
    "BatchSerializationSettings",
    "ExecutionPhaseSettings",
    "ExperimentalSettings",
    "ReplicatedCollectivesSettings",
    "TensorLocation",
    "TensorLocationSettings",
]


@dataclass(init=False)
class TensorLocation(Record):
    storage: TensorStorage = TensorStorage.OnChip
    loadTileSet: TileSet = TileSet.Compute
    storageTileSet: TileSet = TileSet.Compute
    replicatedTensorSharding: ReplicatedTensorSharding = ReplicatedTensorSharding.Off
    shardingDomain: CommGroup = field(default_factory=CommGroup)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        def with_tile_sets(
            storage: TensorStorage = TensorStorage.OnChip,
            loadTileSet: TileSet = TileSet.Compute,
            storageTileSet: TileSet = TileSet.Compute,
            replicatedTensorSharding: ReplicatedTensorSharding = ReplicatedTensorSharding.Off,
            shardingDomain: CommGroup | None = None,
        ) -> None:
            self.storage = storage
            self.loadTileSet = loadTileSet
            self.storageTileSet = storageTileSet
            self.replicatedTensorSharding = replicatedTensorSharding
            self.shardingDomain = shardingDomain or CommGroup()

        def on_compute_tiles(
            storage: TensorStorage,
            replicatedTensorSharding: ReplicatedTensorSharding,
            shardingDomain: CommGroup | None = None,
        ) -> None:
            with_tile_sets(storage, TileSet.Compute, TileSet.Compute, replicatedTensorSharding, shardingDomain)

        call_overload("TensorLocation", (with_tile_sets, on_compute_tiles), args, kwargs)

    def _serialize(self) -> list[int]:
        """The value of the node attribute `__output_tensor_location`."""
        kinds = (self.storage, self.loadTileSet, self.storageTileSet, self.replicatedTensorSharding)
        return [*map(int, kinds), int(self.shardingDomain.type), self.shardingDomain.replicaGroupSize]


@dataclass(init=False)
class TensorLocationSettings(Record):
    location: TensorLocation = field(default_factory=TensorLocation)
    minElementsForOffChip: int = 2
    minElementsForReplicatedTensorSharding: int = 8192

    def __init__(
        self,
        location: TensorLocation | TensorStorage = TensorStorage.OnChip,
        minElementsForOffChip: int = 2,
        minElementsForReplicatedTensorSharding: int = 8192,
        *,
        storage: TensorStorage | None = None,
    ) -> None:
        location = storage or location
        self.location = TensorLocation(location) if isinstance(location, TensorStorage) else location
        self.minElementsForOffChip = minElementsForOffChip
        self.minElementsForReplicatedTensorSharding = minElementsForReplicatedTensorSharding


@dataclass
class AccumulateOuterFragmentSettings(Record):
    schedule: AccumulateOuterFragmentSchedule = AccumulateOuterFragmentSchedule.Serial
    excludedVirtualGraphs: list[int] = field(default_factory=list)


@dataclass
class AutodiffSettings(Record):
    stitchStrategy: AutodiffStitchStrategy = AutodiffStitchStrategy.RecomputeAllNonInputs


@dataclass
class AutomaticLossScalingSettings(Record):
    enabled: bool = False
    toTrackTensors: list[str] | None = None
    binEdgeLocation: float = 0.125
    thresholdUpperCountProportion: float = 1e-7
    updatePeriod: int = 1
    gradientTensorTrackingMethod: GradientTensorTrackingMethod = (
        GradientTensorTrackingMethod.AllNonViewChangingGradientTensors
    )


@dataclass
class BatchSerializationSettings(Record):
    factor: int = 0
    concatOnVirtualGraphChange: bool = True
    concatOnExecutionPhaseChange: bool = True
    concatOnPipelineStageChange: bool = True
    transformContext: BatchSerializationTransformContext = BatchSerializationTransformContext.Fwd
    method: BatchSerializationMethod = BatchSerializationMethod.UnrollDynamic
    batchSchedule: BatchSerializationBatchSchedule = BatchSerializationBatchSchedule.Isomorphic


@dataclass
class ExecutionPhaseSettings(Record):
    phases: int = 0
    stages: int = 2
    weightIOSchedule: ExecutionPhaseIOSchedule = ExecutionPhaseIOSchedule.Preload
    activationIOSchedule: ExecutionPhaseIOSchedule = ExecutionPhaseIOSchedule.Preload
    optimizerStateIOSchedule: ExecutionPhaseIOSchedule = ExecutionPhaseIOSchedule.OnDemand
    accumulatorIOSchedule: ExecutionPhaseIOSchedule = ExecutionPhaseIOSchedule.Preload
    schedule: ExecutionPhaseSchedule = ExecutionPhaseSchedule.Interleaving
    optimizerSchedule: InitVar[ExecutionPhaseSchedule | None] = None
    """The constructor's keyword for `schedule`."""

    def __post_init__(self, optimizerSchedule: ExecutionPhaseSchedule | None) -> None:
        self.schedule = optimizerSchedule or self.schedule


@dataclass
class ExperimentalSettings(Record):
    createHostTransferableTensorWithOffset: bool = False
    customTransformApplierSettings: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class ReplicatedCollectivesSettings(Record):
    prepareScheduleForMergingCollectives: bool = False
    mergeAllReduceCollectives: bool = False
    mergeReduceScatterCollectives: bool = False
    mergeAllGatherCollectives: bool = False
