"""What becomes of each option of PopART and PopXL. `_option_rules` refuses and warns by this table alone.

docs/popart-options.md is made from it, and from the node annotations of ir/onnx/annotations.cc.
"""

from collections.abc import Callable
from dataclasses import dataclass

from tilestep._core import Treatment

from ._options import SessionOptions

Condition = Callable[[SessionOptions], object]


@dataclass(frozen=True)
class Rule:
    treatment: Treatment
    note: str = ""
    when: Condition | None = None
    """An option is refused or warned of if it is not at its default, and this holds too."""
    subject: str = ""
    """What a refusal begins with, if not the option's name."""


@dataclass(frozen=True)
class Row:
    names: str
    """Separated by white space. `a.b` is a nested field, and `a[b]` a key, in which `*` stands for any text.

    A record's row holds for those of its fields that have none. A key has the first row that matches.
    """
    popart: Rule
    popxl: Rule | None = None
    """None for the same."""


def _obeyed(note: str = "") -> Rule:
    return Rule(Treatment.Obeyed, note)


def _refused(advice: str, when: Condition | None = None, subject: str = "") -> Rule:
    return Rule(Treatment.Refused, advice, when, subject)


def _not_modelled(instead: str, when: Condition | None = None) -> Rule:
    return Rule(Treatment.NotModelled, instead, when)


def _meaningless(reason: str = "") -> Rule:
    return Rule(Treatment.Meaningless, reason)


_OBEYED = _obeyed()
# A PopXL program spells out its own training, loops, placement and transfers, which PopART's options would arrange.
_SPELT_OUT = _meaningless()

_RESULTS = [
    Row("enableReplicatedGraphs replicatedGraphCount", _OBEYED),
    Row(
        "enableDistributedReplicatedGraphs",
        _refused(
            "Turn enableDistributedReplicatedGraphs off, and ask for all the replicas in one process.",
            when=lambda options: options.getGlobalReplicationFactor() != options._replicas(),
            subject="Replication over several processes",
        ),
    ),
    Row("globalReplicationFactor globalReplicaOffset", _meaningless("There is one process.")),
    Row(
        "enableGradientAccumulation accumulationFactor",
        _OBEYED,
        _refused("Accumulate in an ops.repeat.", when=lambda options: options._accumulation() != 1),
    ),
    Row("accumulationAndReplicationReductionType meanAccumulationAndReplicationReductionStrategy", _OBEYED, _SPELT_OUT),
    Row("constantWeights enableSupportedDataTypeCasting enableVariablesCaching", _OBEYED, _SPELT_OUT),
    Row("disableGradAccumulationTensorStreams disableOptimizerStateTensorStreams", _OBEYED, _SPELT_OUT),
    Row("syntheticDataMode", _OBEYED, _refused("Use ops.init for the inputs.")),
    Row("groupNormStridedChannelGrouping", _OBEYED, _refused("Reorder the channels.")),
    Row("enableStochasticRounding partialsTypeMatMuls", _obeyed("On the emulator.")),
    Row(
        "automaticLossScalingSettings",
        _OBEYED,
        _refused(
            "Turn automaticLossScalingSettings off, and scale the loss by a value of your own.",
            when=lambda options: options.automaticLossScalingSettings.enabled,
            subject="Automatic loss scaling",
        ),
    ),
    Row("ensureFp32LossScaleTensor", _obeyed("The scale of a float16 loss may then pass 65,504."), _SPELT_OUT),
    Row("enableFloatingPointChecks", _obeyed("On IPU devices. The others warn, as in PopART.")),
    Row("throwIfLog2ScaleTensorNotInRange", _meaningless("Only PopXL's ops have such a scale."), _OBEYED),
    Row("enableInplaceAmbiguityChecking", _meaningless("An ONNX model has no in-place ops."), _OBEYED),
    Row(
        "enableNonStableSoftmax enableStableNorm", _meaningless("Softmax and the norms have one form, the stable one.")
    ),
    Row(
        "experimentalSettings.customTransformApplierSettings",
        _refused(
            "Apply the transforms to the ONNX model instead.",
            when=lambda options: any(options.experimentalSettings.customTransformApplierSettings.values()),
        ),
        _SPELT_OUT,
    ),
    Row("enableLoadAndOffloadRNGState", _OBEYED, _SPELT_OUT),
]

_SCHEDULE = [
    Row("virtualGraphMode numIOTiles", _OBEYED),
    Row("virtualGraphSplitRatios autoRecomputation", _OBEYED, _SPELT_OUT),
    Row("enablePipelining", _OBEYED, _refused("Write the stages with popxl.ipu and ops.ipu_copy.")),
    Row("createImplicitPipeliningFwdOnlyProgram", _OBEYED, _SPELT_OUT),
    Row("useHostCopyOps enableExplicitMainLoops enableMergeExchange", _OBEYED, _SPELT_OUT),
    Row("explicitRecomputation", _meaningless("Both kinds of recomputation give one program."), _SPELT_OUT),
    Row(
        """enablePrefetchDatastreams defaultBufferingDepth defaultPrefetchBufferingDepth bufferingDepthMap
        prefetchBufferingDepthMap""",
        _OBEYED,
    ),
    Row(
        """executionPhaseSettings activationTensorLocationSettings weightTensorLocationSettings
        optimizerStateTensorLocationSettings accumulatorTensorLocationSettings tensorLocationSettingsOverride
        batchSerializationSettings accumulateOuterFragmentSettings decomposeGradSum delayVarUpdates mergeVarUpdate
        mergeVarUpdateMemThreshold""",
        _obeyed("See [fitting.md](fitting.md)."),
        _SPELT_OUT,
    ),
    Row("batchSerializationSettings.method", _meaningless("Slices are unrolled, and share their code."), _SPELT_OUT),
    Row(
        "scheduleNonWeightUpdateGradientConsumersEarly",
        _meaningless("A gradient is always accumulated as soon as it exists."),
        _SPELT_OUT,
    ),
    Row("replicatedCollectivesSettings", _OBEYED, _not_modelled("Collectives are not merged.")),
    Row("stashAllTensorsInferencePipeline", _not_modelled("A pipeline stashes only what it must."), _SPELT_OUT),
    Row(
        "enableConstantFoldingOfMultipleConsumers",
        _not_modelled("Folding does not depend on how many ops read a constant."),
        _SPELT_OUT,
    ),
    Row("enableOutlining outlineThreshold", _obeyed("Equal steps share their code. That costs no cycles.")),
    Row("aliasZeroCopy", _meaningless("Tile memory is reused wherever a value is dead.")),
    Row(
        "subgraphCopyingStrategy",
        _meaningless("Calls are inlined."),
        _not_modelled("A call copies its arguments on entry, and its results on exit."),
    ),
    Row("groupHostSync", _not_modelled("Host transfers have one schedule.")),
    Row("rearrangeAnchorsOnHost rearrangeStreamsOnHost", _obeyed("The host takes time for each item.")),
    Row("instrumentWithHardwareCycleCounter", _OBEYED, _meaningless("Cycles are always counted.")),
    Row("hardwareInstrumentations", _meaningless("getCycleCount counts whole runs, and the profile has the rest.")),
    Row("compileEngine", _OBEYED, _meaningless("A session always compiles.")),
]

_COMPILER = [
    Row(
        "outlineSequenceBreakCost enableOutliningCopyCostPruning useLoopCandidateCreator",
        _meaningless("Sharing code copies no argument, and moves no transfer."),
    ),
    Row(
        """kahnTieBreaker swapLimitScheduler timeLimitScheduler transitiveClosureOptimizationThreshold
        enableEfficientOverlapIOTopoCons""",
        _meaningless("They steer PopART's search for a schedule. Here a graph's order is its schedule."),
    ),
    Row(
        "autodiffSettings enableFullyConnectedPass experimentalSettings.createHostTransferableTensorWithOffset",
        _meaningless("Tilestep's own passes and planner make these choices."),
    ),
    Row("strictOpVersions", _meaningless("An op always means what it does in its model's opset.")),
    Row("opxAliasChecking opxModifyChecking", _meaningless("They test PopART's own lowering.")),
    Row("customCodelets customCodeletCompileFlags", _meaningless("No Poplar vertex runs.")),
    Row("updatableNamedBuffers", _meaningless("There is no buffersFromHost.")),
    Row("enableEngineCaching cachePath", _meaningless("Every session compiles.")),
    Row(
        """logDir dotChecks dotOpNames firstDotOp finalDotOp separateCallOpPdfs exportPoplarComputationGraph
        exportPoplarVertexGraph serializedPoprithmsAnnealGraphsDir serializedPoprithmsShiftGraphsDir""",
        _meaningless("These files are not written."),
    ),
]

_POPLAR = [
    Row("engineOptions[autoReport.*]", _obeyed("[pva.md](pva.md#options) has the keys.")),
    Row(
        "engineOptions[debug.floatPointOpException] engineOptions[debug.nanOverflowMode]",
        _not_modelled("An overflow gives an infinity, and only enableFloatingPointChecks traps it."),
    ),
    Row("engineOptions[debug.*] engineOptions[profiler.*]", _meaningless("Profiling is exact and costs no cycles.")),
    Row("convolutionOptions[partialsType]", _obeyed("On the emulator.")),
    Row("matmulOptions[partialsType]", _not_modelled("Set partialsTypeMatMuls.")),
    Row(
        "matmulOptions[availableMemoryProportion] convolutionOptions[availableMemoryProportion]",
        _obeyed("An op's own proportion comes first."),
    ),
    Row(
        "engineOptions[*] matmulOptions[*] convolutionOptions[*] lstmOptions[*] gclOptions[*]",
        _not_modelled("Tilestep plans and runs the program in its own way."),
    ),
    Row("reportOptions[*]", _meaningless("The summary has one layout.")),
]

SESSION_OPTIONS = {
    "Results": _RESULTS,
    "Schedule, memory and timing": _SCHEDULE,
    "PopART's compiler": _COMPILER,
    "Poplar's dictionaries": _POPLAR,
}

PATTERNS = [
    Row("Patterns[SoftmaxGradDirect]", _OBEYED, _SPELT_OUT),
    Row(
        "Patterns[InitAccumulate] Patterns[SplitGather] Patterns[TiedGather] Patterns[TiedGatherAccumulate]",
        _meaningless("A gather's gradient is always accumulated row by row, and a tied weight term by term."),
        _SPELT_OUT,
    ),
    Row(
        "Patterns[DisableAttnDropoutBwd]",
        _refused("It makes the gradient of attention's dropout the identity. Leave it off."),
        _SPELT_OUT,
    ),
    Row(
        "Patterns[*]",
        _meaningless("Tilestep's own passes expand and simplify the ops, and no pattern is mandatory."),
        _SPELT_OUT,
    ),
]

# The simulator has the keys of the IPU model.
DEVICE_OPTIONS = [
    Row("IpuModel[numIPUs] IpuModel[tilesPerIPU] IpuModel[ipuVersion]", _OBEYED),
    Row("IpuModel[compileIPUCode]", _meaningless("No Poplar vertex runs.")),
    Row("OfflineIpu[numIPUs] OfflineIpu[tilesPerIPU] OfflineIpu[ipuVersion]", _OBEYED),
    Row(
        "OfflineIpu[syncPattern] OfflineIpu[gatewayMode] OfflineIpu[ipuLinkDomainSize]",
        _meaningless("The [target](machine.md) says how IPUs are joined."),
    ),
    Row("Ipu[numIpus] Ipu[tilesPerIpu] Ipu[connectionType] Ipu[selectionCriterion]", _OBEYED),
    Row("Ipu[pattern]", _meaningless("The [target](machine.md) says how IPUs are joined.")),
]
