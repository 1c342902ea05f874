"""What PopART refuses in a session's arguments. Programs depend on which of several faults is reported first."""

from tilestep import _core

from ._annotations import IPU
from ._enums import (
    AccumulateOuterFragmentSchedule,
    BatchSerializationMethod,
    BatchSerializationTransformContext,
    ExchangeStrategy,
    GradientTensorTrackingMethod,
    MergeVarUpdateType,
    ReductionType,
    VirtualGraphMode,
)
from ._errors import popart_exception
from ._model import declared_info, find_attribute, is_static, nodes_in, streamed_inputs
from ._option_rules import Api, refuse_unsupported
from ._prefixes import PREFIXES, split_state_id
from ._request import Request


def check_before_import(request: Request) -> None:
    inference = not request.is_training
    _refuse_if(inference and not request.anchors, "User must specify an anchor tensor when doing inference.")
    _check_ids(request)
    _check_input_shapes(request)
    _refuse_if(
        inference and request.options.enableGradientAccumulation, "Gradient Accumulation only available when training."
    )
    _check_option_values(request)
    refuse_unsupported(request.options, Api.POPART, request.patterns._enabled)


def check_after_import(request: Request, imported: _core.ImportedModel, sharding: _core.Sharding) -> None:
    _core.check_ipu_annotations(imported.program, imported.forward, sharding)
    if request.options.enablePipelining:
        _check_pipeline_device(request)
        _core.check_stage_annotations(imported.program, imported.forward, sharding)
    _check_forward_only_program(request)
    _check_schedule(request)
    _check_exchanges(request)
    _check_training(request)
    _check_serialisation(request)
    _check_loss_scaling(request)


def check_before_compiling(request: Request, program: _core.Program) -> None:
    ipus, replicas, needed = request.device.numIpus, request.options._replicas(), program.ipus_per_replica
    _refuse_if(
        request.pipelining == _core.Pipelining.Implicit and request.returns_every_n,
        "AnchorReturnType::EVERYN is not valid for pipelined models",
    )
    _refuse_if(
        request.options.virtualGraphMode is VirtualGraphMode.Off and ipus not in (1, replicas),
        f"If virtual graphs are disabled, the replicated graph count ({replicas}) needs to be equal to the number of "
        f"IPUs ({ipus})",
    )
    _refuse_if(ipus % replicas, f"The number of IPUs ({ipus}) must be a multiple of the {replicas} replicas")
    if needed > request.ipus_per_replica:
        tagged = ((node, find_attribute(node, IPU)) for node in nodes_in(request.model.graph))
        culprits = (node.name or node.op_type for node, tag in tagged if tag and tag.i == needed - 1)
        raise popart_exception(
            f"{next(culprits, 'An op')} has been assigned to an invalid virtual graph {needed - 1}. Each replica has "
            f"{request.ipus_per_replica} IPUs."
        )


def _refuse_if(condition: object, message: str) -> None:
    if condition:
        raise popart_exception(message)


def _check_ids(request: Request) -> None:
    """Optimizer state that an earlier session saved is the only thing that may have a reserved id."""
    graph = request.model.graph
    state = {tensor.name for tensor in graph.initializer if split_state_id(tensor.name)}
    for name in (value.name for value in (*graph.input, *graph.output) if value.name not in state):
        if prefix := next((prefix for prefix in PREFIXES.values() if prefix in name), None):
            raise popart_exception(f"Provided tensor {name} has an invalid name: clash with reserved prefix {prefix}")


def _check_input_shapes(request: Request) -> None:
    for value in streamed_inputs(request.model.graph):
        _refuse_if(
            not is_static(request.shapes.get(value.name) if request.shapes.has(value.name) else declared_info(value)),
            f"Input tensor '{value.name}' must be specified in InputShapeInfo, as it has unknown dimensions in the "
            "ONNX model.",
        )


def _check_option_values(request: Request) -> None:
    options = request.options
    _refuse_if(options._replicas() < 1, f"replicatedGraphCount is {options._replicas()}, but must be positive")
    _refuse_if(options._accumulation() < 1, f"accumulationFactor is {options._accumulation()}, but must be positive")
    depths = {name: getattr(options, name) for name in ("defaultBufferingDepth", "defaultPrefetchBufferingDepth")}
    for name, depth in (depths | options.prefetchBufferingDepthMap | options.bufferingDepthMap).items():
        _refuse_if(depth < 1, f"The buffering depth of '{name}' is {depth}, but must be at least 1")
    for name in request.anchors if options.rearrangeAnchorsOnHost else ():
        _refuse_if(
            options._buffering_depths().get(name, 1) > 1,
            f"Unable to support a buffering depth >1 for tensor {name}, because rearrangeAnchorsOnHost is on",
        )


def _check_pipeline_device(request: Request) -> None:
    if request.pipelining != _core.Pipelining.Implicit:
        return
    ipus, replicas = request.device.numIpus, request.options._replicas()
    _refuse_if(
        request.options.virtualGraphMode is VirtualGraphMode.Off or ipus == replicas,
        f"Pipelining requires more than 1 IPU (currently {request.ipus_per_replica} for each replica) and the "
        "'virtualGraphMode' session option to not be VirtualGraphMode::Off.",
    )
    _refuse_if(
        ipus % replicas,
        f"For replicated graphs, the number of IPUs must be divisible by the replication factor, but {ipus} is "
        f"not divisible by {replicas}.",
    )


def _check_forward_only_program(request: Request) -> None:
    if request.options.createImplicitPipeliningFwdOnlyProgram:
        message = "Implicit pipelining forward-only program is not supported "
        _refuse_if(request.pipelining == _core.Pipelining.Explicit, message + "with explicit pipelining.")
        _refuse_if(request.pipelining == _core.Pipelining.Off, message + "without implicit pipelining.")
        _refuse_if(not request.options.enableGradientAccumulation, message + "without gradient accumulation.")


def _check_schedule(request: Request) -> None:
    options = request.options
    _refuse_if(
        options.executionPhaseSettings.phases > 1 and options.virtualGraphMode is not VirtualGraphMode.ExecutionPhases,
        "> 1 execution phases requires VirtualGraphMode::ExecutionPhases",
    )
    if options.aliasZeroCopy:
        _refuse_if(
            request.pipelining == _core.Pipelining.Implicit,
            "Alias zero copy is not supported with implicit pipelining.",
        )
        _refuse_if(
            not options.explicitRecomputation,
            "Alias zero copy is currently not supported with implicit recomputation.",
        )
    _refuse_if(
        options.enableExplicitMainLoops and not options.useHostCopyOps,
        "enableExplicitMainLoops requires useHostCopyOps.",
    )
    _refuse_if(
        options.accumulationFactor > 1 and not options.enableGradientAccumulation,
        "enableGradientAccumulation is false, but accumulationFactor > 1.",
    )


def _check_exchanges(request: Request) -> None:
    options = request.options
    strategies = {transfer.exchangeStrategy() for transfer in (*request.inputs.values(), *request.anchors.values())}
    _refuse_if(ExchangeStrategy.OverlapStep in strategies, "ExchangeStrategy::OverlapStep is not yet supported.")
    can_overlap = options.enableExplicitMainLoops and options.virtualGraphMode is not VirtualGraphMode.Off
    _refuse_if(
        strategies - {ExchangeStrategy.JustInTime} and not can_overlap,
        "ExchangeStrategy::OverlapInnerLoop, ExchangeStrategy::OverlapLoops require "
        "SessionOptions::enableExplicitMainLoops, SessionOptions::useHostCopyOps and a virtual graph mode.",
    )
    _refuse_if(
        options.enableExplicitMainLoops and request.returns_every_n,
        "[MainLoops] AnchorReturnType::EveryN is unsupported when explicit main loops are enabled.",
    )


def _check_training(request: Request) -> None:
    if request.optimizer is None:
        return
    options = request.options
    _refuse_if(
        len(request.optimizer._clipping) > 1 and any(group._all_weights for group in request.optimizer._clipping),
        "Can not use multiple clip norm settings when one of them is clipAllWeights",
    )
    serial = options.accumulateOuterFragmentSettings.schedule is AccumulateOuterFragmentSchedule.Serial
    _refuse_if(
        request.optimizer._clipping and options.enablePipelining and serial,
        "Incompatible accumulateOuterFragmentSchedule used with gradient clipping. Set "
        "SessionOptions::accumulateOuterFragmentSettings.schedule to something other than Serial.",
    )
    _refuse_if(
        options.accumulationAndReplicationReductionType is ReductionType.NoReduction,
        "accumulationAndReplicationReductionType must be Sum or Mean",
    )
    _refuse_if(
        serial and options.replicatedCollectivesSettings.prepareScheduleForMergingCollectives,
        "Incompatible accumulateOuterFragmentSchedule used with session option prepareScheduleForMergingCollectives. "
        "Set SessionOptions::accumulateOuterFragmentSettings.schedule to something other than Serial.",
    )
    automatic = options.mergeVarUpdate in (MergeVarUpdateType.AutoLoose, MergeVarUpdateType.AutoTight)
    _refuse_if(
        automatic and options.mergeVarUpdateMemThreshold < 0,
        f"Negative memory {options.mergeVarUpdateMemThreshold} threshold detected: set mergeVarUpdateMemThreshold",
    )


def _check_serialisation(request: Request) -> None:
    slices = request.options.batchSerializationSettings
    is_forward = int(slices.transformContext) == int(BatchSerializationTransformContext.Fwd)
    _refuse_if(
        request.is_training and slices.factor > 1 and slices.method is BatchSerializationMethod.Loop and is_forward,
        "Batch serialisation with the method Loop needs the transform context Bwd in training",
    )


def _check_loss_scaling(request: Request) -> None:
    options, settings = request.options, request.options.automaticLossScalingSettings
    if not settings.enabled:
        return
    by_name = settings.gradientTensorTrackingMethod is GradientTensorTrackingMethod.GradientsOfUserSpecifiedTensors
    is_constant = request.optimizer and request.optimizer._native().get("lossScaling").is_constant
    faults = {
        "Only compatible when doing training": not request.is_training,
        "The optimizer must have non-const loss scaling": is_constant,
        "Automatic loss scaling is not currently supported when pipelining without gradient accumulation": (
            options.enablePipelining and not options.enableGradientAccumulation
        ),
        "toTrackTensors has been set, but gradientTensorTrackingMethod is not GradientsOfUserSpecifiedTensors": (
            settings.toTrackTensors is not None and not by_name
        ),
        "gradientTensorTrackingMethod set to GradientsOfUserSpecifiedTensors, but toTrackTensors is not set": (
            by_name and settings.toTrackTensors is None
        ),
        "Out of range value for 'binEdgeLocation': it must be from 0 to 1": not 0 <= settings.binEdgeLocation <= 1,
    }
    for message, is_at_fault in faults.items():
        _refuse_if(is_at_fault, f"[AutomaticLossScale transform] {message}")
    _refuse_if(
        not 0 <= settings.thresholdUpperCountProportion <= 1,
        "Out of range value for 'thresholdUpperCountProportion': it must be from 0 to 1",
    )
    _refuse_if(settings.toTrackTensors == [], "[PreAutomaticLossScale] An empty list was set as toTrackTensors")
