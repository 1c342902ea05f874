"""From a session's request to the program of one step: PopART's options in the terms of ir/passes."""

from tilestep import _core

from ._annotations import EXCLUDED_PATTERNS
from ._checks import check_after_import, check_before_import
from ._dataflow import AnchorReturnType, InputSettings
from ._enums import (
    MeanReductionStrategy,
    RecomputationType,
    ReductionType,
    SyntheticDataMode,
    TileSet,
    VirtualGraphMode,
)
from ._errors import translated
from ._executable import io_tiles_of
from ._forward import import_forward
from ._memory_options import memory_options, update_options
from ._model import find_attribute, nodes_in
from ._nested_options import AutomaticLossScalingSettings
from ._optimizers import Optimizer
from ._options import SessionOptions
from ._patterns import pattern_key
from ._request import Request

_SHARDING = {
    VirtualGraphMode.Off: _core.Sharding.Off,
    VirtualGraphMode.Manual: _core.Sharding.Manual,
    VirtualGraphMode.Auto: _core.Sharding.Auto,
    VirtualGraphMode.ExecutionPhases: _core.Sharding.Phases,
}
_RECOMPUTATION = {
    RecomputationType.NoRecompute: _core.Recomputation.Off,
    RecomputationType.Standard: _core.Recomputation.Standard,
    RecomputationType.NormOnly: _core.Recomputation.NormOnly,
    RecomputationType.RecomputeAll: _core.Recomputation.All,
    RecomputationType.Pipeline: _core.Recomputation.Pipeline,
}


def build_step(request: Request, replica: int = 0, weightless: bool = False) -> _core.Step:
    """Raises the first error that PopART would.

    The variables start with the values that `replica` has, or if `weightless`, the large ones with zeros.
    """
    check_before_import(request)
    imported = import_forward(request, replica, weightless)
    with translated():
        check_after_import(request, imported, _SHARDING[request.options.virtualGraphMode])
        return _core.build_step(imported.program, imported.forward, _step_options(request, imported.takes_seed))


def _step_options(request: Request, takes_seed: bool) -> _core.StepOptions:
    options = request.options
    return _core.StepOptions(
        batches=request.data_flow.batchesPerStep(),
        inner_batches=options._accumulation(),
        replicas=options._replicas(),
        anchors=[_anchor(name, anchor, options) for name, anchor in request.anchors.items()],
        inputs={name: _exchange(name, settings, options) for name, settings in request.inputs.items()},
        host_io=options.syntheticDataMode is SyntheticDataMode.Off,
        merge_transfers=options.enableMergeExchange,
        takes_seed=takes_seed,
        sharding=_SHARDING[options.virtualGraphMode],
        ipus=max(1, _ipus(request)),
        split_ratios=options.virtualGraphSplitRatios,
        tiles_per_ipu=request.device.tilesPerIPU,
        pipelining=request.pipelining,
        training=_training(request, request.optimizer) if request.optimizer else None,
        weight_groups={name: (each.getGroupSize(), each.getStride()) for name, each in request.grouped_weights.items()},
        strict=True,
        **memory_options(options),
    )


def _ipus(request: Request) -> int:
    if request.options.virtualGraphMode is VirtualGraphMode.ExecutionPhases:
        return min(request.ipus_per_replica, request.options.executionPhaseSettings.stages)
    return request.ipus_per_replica


def _anchor(name: str, anchor: AnchorReturnType, options: SessionOptions) -> _core.Anchor:
    return _core.Anchor(name, _core.AnchorType[anchor.id().name], anchor._period or 1, _exchange(name, anchor, options))


def _exchange(name: str, transfer: InputSettings | AnchorReturnType, options: SessionOptions) -> _core.HostExchange:
    on_io_tiles = transfer.tileSet() is TileSet.IO and options.useHostCopyOps and io_tiles_of(options)
    return _core.HostExchange(
        tile_set=_core.TileSet.Io if on_io_tiles else _core.TileSet.Compute,
        strategy=_core.ExchangeStrategy[transfer.exchangeStrategy().name],
        prefetch_depth=options._prefetch_depth(name),
    )


def _training(request: Request, optimizer: Optimizer) -> _core.Training:
    options = request.options
    return _core.Training(
        loss=request.loss,
        optimizer=optimizer._native(),
        accumulate=options.enableGradientAccumulation,
        reduction=_gradient_reduction(options),
        recomputation=_RECOMPUTATION[options.autoRecomputation],
        fuse_softmax_nll=_applies(request, "SoftmaxGradDirect"),
        forward_only_entry=options.createImplicitPipeliningFwdOnlyProgram,
        has_wide_loss_scale=options.ensureFp32LossScaleTensor or options.automaticLossScalingSettings.enabled,
        automatic_loss_scaling=_loss_scaling(options.automaticLossScalingSettings),
        **update_options(options),
    )


def _loss_scaling(settings: AutomaticLossScalingSettings) -> _core.AutomaticLossScaling | None:
    if not settings.enabled:
        return None
    return _core.AutomaticLossScaling(
        tracking=_core.Tracking[settings.gradientTensorTrackingMethod.name],
        tracked=settings.toTrackTensors or [],
        bin_edge=settings.binEdgeLocation,
        threshold=settings.thresholdUpperCountProportion,
        period=settings.updatePeriod,
    )


def _applies(request: Request, pattern: str) -> bool:
    exclusions = filter(None, (find_attribute(node, EXCLUDED_PATTERNS) for node in nodes_in(request.model.graph)))
    excluded = (name.decode(errors="replace") for exclusion in exclusions for name in exclusion.strings)
    return request.patterns.isPatternEnabled(pattern) and pattern_key(pattern) not in map(pattern_key, excluded)


def _gradient_reduction(options: SessionOptions) -> _core.GradientReduction:
    if options.accumulationAndReplicationReductionType is ReductionType.Sum:
        return _core.GradientReduction.Sum
    running = options.meanAccumulationAndReplicationReductionStrategy is MeanReductionStrategy.Running
    return _core.GradientReduction.RunningMean if running else _core.GradientReduction.Mean
