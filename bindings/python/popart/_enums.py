"""PopART's enumerations. Their numbers are stored in models, so they must not change."""

import enum

__all__ = [
    "AccumulateOuterFragmentSchedule",
    "AdamMode",
    "AdaptiveMode",
    "AnchorReturnTypeId",
    "AutodiffStitchStrategy",
    "BatchSerializationBatchSchedule",
    "BatchSerializationMethod",
    "BatchSerializationTransformContext",
    "CollectiveOperator",
    "CommGroupType",
    "DataType",
    "DeviceConnectionType",
    "DeviceSelectionCriterion",
    "DeviceType",
    "ExchangeStrategy",
    "ExecutionPhaseIOSchedule",
    "ExecutionPhaseSchedule",
    "GradientTensorTrackingMethod",
    "InitType",
    "Instrumentation",
    "IrSerializationFormat",
    "MeanReductionStrategy",
    "MergeVarUpdateType",
    "PatternsLevel",
    "RecomputationType",
    "RecomputeType",
    "RecoveryAction",
    "ReductionType",
    "ReplicatedStreamMode",
    "ReplicatedTensorSharding",
    "SGDAccumulatorAndMomentum",
    "ScatterReduction",
    "SubgraphCopyingStrategy",
    "SyncPattern",
    "SyntheticDataMode",
    "TensorRemapType",
    "TensorStorage",
    "TileSet",
    "VariableRetrievalMode",
    "VirtualGraphMode",
    "WeightDecayMode",
]


class Enum(enum.Enum):
    """Converts to an int, but is not one: members of different enumerations never compare equal."""

    def __index__(self) -> int:
        return int(self.value)


class AccumulateOuterFragmentSchedule(Enum):
    Scheduler = 0
    Serial = 1
    OverlapCycleOptimized = 2
    OverlapMemoryOptimized = 3


class AdamMode(Enum):
    Adam = 0
    AdamNoBias = 1
    Lamb = 2
    LambNoBias = 3
    AdaMax = 4


class AdaptiveMode(Enum):
    AdaGrad = 0
    RMSProp = 1
    CenteredRMSProp = 2
    AdaDelta = 3


class AnchorReturnTypeId(Enum):
    Final = 0
    EveryN = 1
    All = 2
    Sum = 3


class AutodiffStitchStrategy(Enum):
    RecomputeMinimal = 0
    RecomputeAllNonInputs = 1
    AddFwdOutputs = 2
    SafeAddFwdOutputs = 3


class BatchSerializationBatchSchedule(Enum):
    Scheduler = 0
    Isomorphic = 1
    OverlapOnIo = 2
    OverlapOnCompute = 3


class BatchSerializationMethod(Enum):
    UnrollDynamic = 0
    UnrollStatic = 1
    Loop = 2


class BatchSerializationTransformContext(Enum):
    Fwd = 0
    Bwd = 1
    Forward = 0
    Backward = 1


class CollectiveOperator(Enum):
    Add = 0
    Mean = 1
    Mul = 2
    Min = 3
    Max = 4
    LogicalAnd = 5
    LogicalOr = 6
    SquareAdd = 7
    Local = 8


class CommGroupType(Enum):
    All = 0
    Consecutive = 1
    Orthogonal = 2
    Ungrouped = 3


class DataType(Enum):
    UINT8 = 0
    INT8 = 1
    UINT16 = 2
    INT16 = 3
    INT32 = 4
    INT64 = 5
    UINT32 = 6
    UINT64 = 7
    BOOL = 8
    FLOAT = 9
    FLOAT16 = 10
    BFLOAT16 = 11
    FLOAT8_143 = 12
    FLOAT8_152 = 13
    DOUBLE = 14
    COMPLEX64 = 15
    COMPLEX128 = 16
    STRING = 17
    UNDEFINED = 18


class DeviceConnectionType(Enum):
    Always = 0
    OnDemand = 1
    Never = 2


class DeviceSelectionCriterion(Enum):
    First = 0
    Random = 1


class DeviceType(Enum):
    IpuModel = 0
    Cpu = 1
    Ipu = 2
    OfflineIpu = 3
    Sim = 4


class ExchangeStrategy(Enum):
    JustInTime = 0
    OverlapInnerLoop = 1
    OverlapLoops = 2
    OverlapStep = 3


class ExecutionPhaseIOSchedule(Enum):
    Preload = 0
    OnDemand = 1


class ExecutionPhaseSchedule(Enum):
    Interleaving = 0
    Batch = 1
    BatchClusteredIO = 2


class GradientTensorTrackingMethod(Enum):
    AllNonViewChangingGradientTensors = 0
    ConvAndMatmulGradients = 1
    GradientsOfUserSpecifiedTensors = 2


class InitType(Enum):
    NoInit = 0
    Zero = 1


class Instrumentation(Enum):
    Outer = 0
    Inner = 1


class IrSerializationFormat(Enum):
    JSON = 0


class MeanReductionStrategy(Enum):
    Running = 0
    Post = 1


class MergeVarUpdateType(Enum):
    Off = 0
    All = 1
    AutoLoose = 2
    AutoTight = 3


class PatternsLevel(Enum):
    NoPatterns = 0
    Minimal = 1
    Default = 2
    All = 3


class RecomputationType(Enum):
    NoRecompute = 0
    Standard = 1
    NormOnly = 2
    Pipeline = 3
    RecomputeAll = 4


class RecomputeType(Enum):
    Undefined = 0
    Checkpoint = 1
    Recompute = 2
    Recomputed = 3


class RecoveryAction(Enum):
    IPU_RESET = 0
    LINK_RESET = 1
    PARTITION_RESET = 2
    FULL_RESET = 3


class ReductionType(Enum):
    Sum = 0
    Mean = 1
    NoReduction = 2


class ReplicatedStreamMode(Enum):
    Broadcast = 0
    Replicate = 1


class ReplicatedTensorSharding(Enum):
    Off = 0
    On = 1


class SGDAccumulatorAndMomentum(Enum):
    Combined = 0
    Separate = 1


class ScatterReduction(Enum):
    Sum = 0
    Max = 1
    Min = 2
    Mul = 3
    NoReduction = 4


class SubgraphCopyingStrategy(Enum):
    OnEnterAndExit = 0
    JustInTime = 1


class SyncPattern(Enum):
    Full = 0
    SinglePipeline = 1
    ReplicaAndLadder = 2


class SyntheticDataMode(Enum):
    Off = 0
    Zeros = 1
    RandomNormal = 2
    RandomUniform = 3


class TensorRemapType(Enum):
    FwdBwdReverse = 0
    FwdBwd = 1
    Fwd = 2


class TensorStorage(Enum):
    OnChip = 0
    OffChip = 1


class TileSet(Enum):
    Compute = 0
    IO = 1


class VariableRetrievalMode(Enum):
    OnePerGroup = 0
    AllReduceReplicas = 1
    AllReplicas = 2


class VirtualGraphMode(Enum):
    Off = 0
    Manual = 1
    Auto = 2
    ExecutionPhases = 3


class WeightDecayMode(Enum):
    Decay = 0
    L2Regularization = 1
