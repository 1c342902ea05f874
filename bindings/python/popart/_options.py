"""SessionOptions."""

from dataclasses import dataclass, field

from ._enums import (
    Instrumentation,
    MeanReductionStrategy,
    MergeVarUpdateType,
    RecomputationType,
    ReductionType,
    SubgraphCopyingStrategy,
    SyntheticDataMode,
    VirtualGraphMode,
)
from ._nested_options import (
    AccumulateOuterFragmentSettings,
    AutodiffSettings,
    AutomaticLossScalingSettings,
    BatchSerializationSettings,
    ExecutionPhaseSettings,
    ExperimentalSettings,
    ReplicatedCollectivesSettings,
    TensorLocation,
    TensorLocationSettings,
)
from ._record import Record

__all__ = ["NumIOTiles", "SessionOptions"]


class NumIOTiles(int):
    """The type of `SessionOptions.numIOTiles`, for which any int will do."""


@dataclass(kw_only=True)
class SessionOptions(Record):
    """How a session builds and runs its program. `_option_table` says what becomes of each field."""

    # Results and array shapes.
    enableGradientAccumulation: bool = False
    accumulationFactor: int = 1
    enableReplicatedGraphs: bool = False
    replicatedGraphCount: int = 1
    accumulationAndReplicationReductionType: ReductionType = ReductionType.Sum
    enablePipelining: bool = False
    constantWeights: bool = True
    syntheticDataMode: SyntheticDataMode = SyntheticDataMode.Off
    automaticLossScalingSettings: AutomaticLossScalingSettings = field(default_factory=AutomaticLossScalingSettings)
    groupNormStridedChannelGrouping: bool = False
    enableSupportedDataTypeCasting: bool = True
    enableFloatingPointChecks: bool = False
    enableDistributedReplicatedGraphs: bool = False
    globalReplicationFactor: int = 1
    globalReplicaOffset: int = 0
    enableVariablesCaching: bool = True
    disableGradAccumulationTensorStreams: bool = False
    disableOptimizerStateTensorStreams: bool = False

    # Rounding.
    enableStochasticRounding: bool = False
    partialsTypeMatMuls: str = ""
    convolutionOptions: dict[str, str] = field(default_factory=dict)
    meanAccumulationAndReplicationReductionStrategy: MeanReductionStrategy = MeanReductionStrategy.Post
    batchSerializationSettings: BatchSerializationSettings = field(default_factory=BatchSerializationSettings)

    # The schedule and the placement.
    virtualGraphMode: VirtualGraphMode = VirtualGraphMode.Off
    virtualGraphSplitRatios: list[float] = field(default_factory=list)
    autoRecomputation: RecomputationType = RecomputationType.NoRecompute
    explicitRecomputation: bool = False
    useHostCopyOps: bool = False
    enableExplicitMainLoops: bool = False
    numIOTiles: int = 0
    enableMergeExchange: bool = True
    executionPhaseSettings: ExecutionPhaseSettings = field(default_factory=ExecutionPhaseSettings)
    activationTensorLocationSettings: TensorLocationSettings = field(default_factory=TensorLocationSettings)
    weightTensorLocationSettings: TensorLocationSettings = field(default_factory=TensorLocationSettings)
    optimizerStateTensorLocationSettings: TensorLocationSettings = field(default_factory=TensorLocationSettings)
    accumulatorTensorLocationSettings: TensorLocationSettings = field(default_factory=TensorLocationSettings)
    tensorLocationSettingsOverride: dict[str, TensorLocation] = field(default_factory=dict)
    accumulateOuterFragmentSettings: AccumulateOuterFragmentSettings = field(
        default_factory=AccumulateOuterFragmentSettings
    )
    createImplicitPipeliningFwdOnlyProgram: bool = False
    aliasZeroCopy: bool = False
    compileEngine: bool = True

    # Timing and measurement.
    enablePrefetchDatastreams: bool = True
    defaultBufferingDepth: int = 1
    defaultPrefetchBufferingDepth: int = 1
    bufferingDepthMap: dict[str, int] = field(default_factory=dict)
    prefetchBufferingDepthMap: dict[str, int] = field(default_factory=dict)
    instrumentWithHardwareCycleCounter: bool = False
    enableLoadAndOffloadRNGState: bool = False
    engineOptions: dict[str, str] = field(default_factory=dict)

    # Hints for the compiler.
    autodiffSettings: AutodiffSettings = field(default_factory=AutodiffSettings)
    cachePath: str = "session_cache"
    customCodeletCompileFlags: str = ""
    customCodelets: list[str] = field(default_factory=list)
    decomposeGradSum: bool = False
    delayVarUpdates: bool = True
    dotChecks: set[str] = field(default_factory=set)
    dotOpNames: bool = False
    enableConstantFoldingOfMultipleConsumers: bool = True
    enableEfficientOverlapIOTopoCons: bool = False
    enableEngineCaching: bool = False
    enableFullyConnectedPass: bool = True
    enableInplaceAmbiguityChecking: bool = False
    enableNonStableSoftmax: bool = False
    enableOutlining: bool = True
    enableOutliningCopyCostPruning: bool = True
    enableStableNorm: bool = False
    ensureFp32LossScaleTensor: bool = False
    experimentalSettings: ExperimentalSettings = field(default_factory=ExperimentalSettings)
    exportPoplarComputationGraph: bool = False
    exportPoplarVertexGraph: bool = False
    finalDotOp: int = 10000
    firstDotOp: int = 0
    gclOptions: dict[str, str] = field(default_factory=dict)
    groupHostSync: bool = False
    hardwareInstrumentations: set[Instrumentation] = field(default_factory=lambda: {Instrumentation.Outer})
    kahnTieBreaker: str = "greedy"
    logDir: str = ""
    lstmOptions: dict[str, str] = field(default_factory=dict)
    matmulOptions: dict[str, str] = field(default_factory=dict)
    mergeVarUpdate: MergeVarUpdateType = MergeVarUpdateType.Off
    mergeVarUpdateMemThreshold: int = 1_000_000
    opxAliasChecking: bool = False
    opxModifyChecking: bool = False
    outlineSequenceBreakCost: float = 10000.0
    outlineThreshold: float = 1.0
    rearrangeAnchorsOnHost: bool = True
    rearrangeStreamsOnHost: bool = False
    replicatedCollectivesSettings: ReplicatedCollectivesSettings = field(default_factory=ReplicatedCollectivesSettings)
    reportOptions: dict[str, str] = field(default_factory=dict)
    scheduleNonWeightUpdateGradientConsumersEarly: bool = False
    separateCallOpPdfs: bool = True
    serializedPoprithmsAnnealGraphsDir: str = ""
    serializedPoprithmsShiftGraphsDir: str = ""
    stashAllTensorsInferencePipeline: bool = False
    strictOpVersions: bool = True
    subgraphCopyingStrategy: SubgraphCopyingStrategy = SubgraphCopyingStrategy.OnEnterAndExit
    swapLimitScheduler: int = 1_000_000_000
    throwIfLog2ScaleTensorNotInRange: bool = True
    timeLimitScheduler: float = 1e9
    transitiveClosureOptimizationThreshold: int = 100_000
    updatableNamedBuffers: list[str] = field(default_factory=list)
    useLoopCandidateCreator: bool = False

    def enableExplicitIR(self, enable: bool, /) -> None:
        self.useHostCopyOps = self.enableExplicitMainLoops = self.explicitRecomputation = enable

    def getGlobalReplicationFactor(self) -> int:
        return self.globalReplicationFactor if self.enableDistributedReplicatedGraphs else self._replicas()

    def _replicas(self) -> int:
        return self.replicatedGraphCount if self.enableReplicatedGraphs else 1

    def _accumulation(self) -> int:
        return self.accumulationFactor if self.enableGradientAccumulation else 1

    def _prefetch_depth(self, tensor_id: str) -> int:
        """How many host buffers an input stream keeps ready."""
        if not self.enablePrefetchDatastreams:
            return 0
        is_old_name_set = self.defaultPrefetchBufferingDepth != 1
        default = self.defaultPrefetchBufferingDepth if is_old_name_set else self.defaultBufferingDepth
        return self._buffering_depths().get(tensor_id, default)

    def _buffering_depths(self) -> dict[str, int]:
        """As in PopART, an option of the old name replaces that of the new."""
        return self.prefetchBufferingDepthMap or self.bufferingDepthMap
