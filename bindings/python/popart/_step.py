"""A session's graph work: PopART's checks in their order, and its options in the terms of ir/passes."""

from dataclasses import dataclass

import onnx

from tilestep import _core

from . import _forward
from ._dataflow import AnchorReturnType, DataFlow, InputSettings
from ._devices import DeviceInfo
from ._enums import (
    AccumulateOuterFragmentSchedule,
    AnchorReturnTypeId,
    ExchangeStrategy,
    MeanReductionStrategy,
    RecomputationType,
    ReductionType,
    SyntheticDataMode,
    TileSet,
    VirtualGraphMode,
)
from ._errors import popart_exception, translated, unsupported
from ._executable import io_tiles_of
from ._logging import getLogger
from ._metadata import Metadata
from ._optimizers import Optimizer
from ._options import SessionOptions
from ._patterns import Patterns
from ._settings import TensorLocation
from ._tensor_info import InputShapeInfo

_SHARDING = {
    VirtualGraphMode.Off: _core.Sharding.Off,
    VirtualGraphMode.Manual: _core.Sharding.Manual,
    VirtualGraphMode.Auto: _core.Sharding.Auto,
    VirtualGraphMode.ExecutionPhases: _core.Sharding.Manual,
}
_RECOMPUTATION = {
    RecomputationType.NoRecompute: _core.Recomputation.Off,
    RecomputationType.Standard: _core.Recomputation.Standard,
    RecomputationType.NormOnly: _core.Recomputation.NormOnly,
    RecomputationType.RecomputeAll: _core.Recomputation.All,
    RecomputationType.Pipeline: _core.Recomputation.Pipeline,
}


def _refuse_if(condition: object, message: str) -> None:
    if condition:
        raise popart_exception(message)


@dataclass
class StepRequest:
    """Copies of a session's arguments."""

    model: onnx.ModelProto
    data_flow: DataFlow
    device: DeviceInfo
    shapes: InputShapeInfo
    patterns: Patterns
    options: SessionOptions
    loss: str = ""
    optimizer: Optimizer | None = None

    def __post_init__(self) -> None:
        self.metadata = Metadata(self.model)
        self.inputs = {
            value.name: self.metadata.input_settings(value.name) for value in _forward.streamed_inputs(self.model.graph)
        }
        self.anchors = {name: self.data_flow.art(name) for name in self.data_flow.anchors()}

    @property
    def ipus_per_replica(self) -> int:
        return self.device.numIpus // self.options._replicas()

    @property
    def pipelining(self) -> _core.Pipelining:
        if not self.options.enablePipelining:
            return _core.Pipelining.Off
        explicit = self.options.useHostCopyOps and self.options.enableExplicitMainLoops
        return _core.Pipelining.Explicit if explicit else _core.Pipelining.Implicit

    @property
    def has_variables(self) -> bool:
        """Weights that differ between replicas cannot be constants."""
        settings = (self.metadata.variable_settings(tensor.name) for tensor in self.model.graph.initializer)
        differ = any(each.getGroupCount(self.options._replicas()) > 1 for each in settings)
        return self.optimizer is not None or not self.options.constantWeights or differ

    def returns_every_n(self) -> bool:
        return any(anchor.id() is AnchorReturnTypeId.EveryN for anchor in self.anchors.values())

    def build(self, replica: int = 0) -> _core.Step:
        """Raises the first error that PopART would. The variables start with the values that `replica` has."""
        options, training = self.options, self.optimizer is not None
        _refuse_if(not training and not self.anchors, "User must specify an anchor tensor when doing inference.")
        _forward.check_ids(self.model.graph)
        input_types = _forward.supplied_types(self.model.graph, self.shapes)
        _refuse_if(
            options.enableGradientAccumulation and not training, "Gradient Accumulation only available when training."
        )
        self._check_supported()
        imported = _forward.import_forward(
            self.model,
            options,
            input_types=input_types,
            wanted=[*self.anchors, self.loss],
            replica=replica,
            ipus=self.ipus_per_replica,
            training=training,
            variables=self.has_variables,
        )
        program, sharding = imported.program, _SHARDING[options.virtualGraphMode]
        with translated():
            _core.check_ipu_annotations(program, imported.forward, sharding)
            if options.enablePipelining:
                self._check_pipeline_device()
                _core.check_stage_annotations(program, imported.forward, sharding)
            self._check_forward_only_program()
            self._check_schedule()
            self._check_exchanges()
            return _core.build_step(program, imported.forward, self._step_options(imported.takes_seed))

    def warn_of_ignored_layout(self) -> None:
        """These options leave the results alone, but on hardware they change the memory use and the cycles."""
        options = self.options
        kinds = ("activation", "weight", "optimizerState", "accumulator")
        locations = [getattr(options, f"{kind}TensorLocationSettings").location for kind in kinds]
        locations += options.tensorLocationSettingsOverride.values()
        ignored = {
            "off-chip and sharded tensor locations": any(location != TensorLocation() for location in locations),
            "execution phases": options.executionPhaseSettings.phases > 1,
            "batch serialisation": options.batchSerializationSettings.factor > 1,
        }
        for what in (what for what, is_asked in ignored.items() if is_asked):
            getLogger().warn(f"Tilestep does not model {what}: results are right, but memory and cycles leave it out")

    def _check_supported(self) -> None:
        options = self.options
        _refuse_if(options._replicas() < 1, f"replicatedGraphCount is {options._replicas()}, but must be positive")
        _refuse_if(
            options._accumulation() < 1, f"accumulationFactor is {options._accumulation()}, but must be positive"
        )
        if options.automaticLossScalingSettings.enabled:
            raise unsupported("Automatic loss scaling", "Give the optimizer a lossScaling instead.")
        if options.enableFloatingPointChecks:
            raise unsupported("enableFloatingPointChecks", "Anchor the tensors in doubt and test them on the host.")
        if options.getGlobalReplicationFactor() != options._replicas():
            raise unsupported("Replication over several processes", "Use replicatedGraphCount in one process.")

    def _check_pipeline_device(self) -> None:
        if self.pipelining != _core.Pipelining.Implicit:
            return
        ipus, replicas = self.device.numIpus, self.options._replicas()
        _refuse_if(
            self.options.virtualGraphMode is VirtualGraphMode.Off or ipus == replicas,
            f"Pipelining requires more than 1 IPU (currently {self.ipus_per_replica} for each replica) and the "
            "'virtualGraphMode' session option to not be VirtualGraphMode::Off.",
        )
        _refuse_if(
            ipus % replicas,
            f"For replicated graphs, the number of IPUs must be divisible by the replication factor, but {ipus} is "
            f"not divisible by {replicas}.",
        )

    def _check_forward_only_program(self) -> None:
        if self.options.createImplicitPipeliningFwdOnlyProgram:
            message = "Implicit pipelining forward-only program is not supported "
            _refuse_if(self.pipelining == _core.Pipelining.Explicit, message + "with explicit pipelining.")
            _refuse_if(self.pipelining == _core.Pipelining.Off, message + "without implicit pipelining.")
            _refuse_if(not self.options.enableGradientAccumulation, message + "without gradient accumulation.")

    def _check_schedule(self) -> None:
        options = self.options
        _refuse_if(
            options.executionPhaseSettings.phases > 1
            and options.virtualGraphMode is not VirtualGraphMode.ExecutionPhases,
            "> 1 execution phases requires VirtualGraphMode::ExecutionPhases",
        )
        if options.aliasZeroCopy:
            _refuse_if(
                self.pipelining == _core.Pipelining.Implicit,
                "Alias zero copy is not supported with implicit pipelining.",
            )
            _refuse_if(
                options.autoRecomputation is not RecomputationType.NoRecompute and not options.explicitRecomputation,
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

    def _check_exchanges(self) -> None:
        options = self.options
        strategies = {transfer.exchangeStrategy() for transfer in (*self.inputs.values(), *self.anchors.values())}
        _refuse_if(ExchangeStrategy.OverlapStep in strategies, "ExchangeStrategy::OverlapStep is not yet supported.")
        can_overlap = options.enableExplicitMainLoops and options.virtualGraphMode is not VirtualGraphMode.Off
        _refuse_if(
            strategies - {ExchangeStrategy.JustInTime} and not can_overlap,
            "ExchangeStrategy::OverlapInnerLoop, ExchangeStrategy::OverlapLoops require "
            "SessionOptions::enableExplicitMainLoops, SessionOptions::useHostCopyOps and a virtual graph mode.",
        )
        _refuse_if(
            options.enableExplicitMainLoops and self.returns_every_n(),
            "[MainLoops] AnchorReturnType::EveryN is unsupported when explicit main loops are enabled.",
        )

    def _exchange(self, name: str, transfer: InputSettings | AnchorReturnType) -> _core.HostExchange:
        on_io_tiles = transfer.tileSet() is TileSet.IO and self.options.useHostCopyOps and io_tiles_of(self.options)
        return _core.HostExchange(
            tile_set=_core.TileSet.Io if on_io_tiles else _core.TileSet.Compute,
            strategy=_core.ExchangeStrategy[transfer.exchangeStrategy().name],
            prefetch_depth=self.options._prefetch_depth(name),
        )

    def _anchor(self, name: str, anchor: AnchorReturnType) -> _core.Anchor:
        period = anchor.rp() if anchor.id() is AnchorReturnTypeId.EveryN else 1
        return _core.Anchor(
            name=name, type=_core.AnchorType[anchor.id().name], period=period, exchange=self._exchange(name, anchor)
        )

    def _step_options(self, takes_seed: bool) -> _core.StepOptions:
        options = self.options
        return _core.StepOptions(
            batches=self.data_flow.batchesPerStep(),
            inner_batches=options._accumulation(),
            replicas=options._replicas(),
            anchors=[self._anchor(name, anchor) for name, anchor in self.anchors.items()],
            inputs={name: self._exchange(name, settings) for name, settings in self.inputs.items()},
            host_io=options.syntheticDataMode is SyntheticDataMode.Off,
            merge_transfers=options.enableMergeExchange,
            takes_seed=takes_seed,
            sharding=_SHARDING[options.virtualGraphMode],
            ipus=max(1, self.ipus_per_replica),
            split_ratios=options.virtualGraphSplitRatios,
            tiles_per_ipu=self.device.tilesPerIPU,
            pipelining=self.pipelining,
            training=self._training(self.optimizer) if self.optimizer else None,
            strict=True,
        )

    def _gradient_reduction(self) -> _core.GradientReduction:
        reduction = self.options.accumulationAndReplicationReductionType
        _refuse_if(
            reduction is ReductionType.NoReduction, "accumulationAndReplicationReductionType must be Sum or Mean"
        )
        if reduction is ReductionType.Sum:
            return _core.GradientReduction.Sum
        running = self.options.meanAccumulationAndReplicationReductionStrategy is MeanReductionStrategy.Running
        return _core.GradientReduction.RunningMean if running else _core.GradientReduction.Mean

    def _training(self, optimizer: Optimizer) -> _core.Training:
        options = self.options
        serial = options.accumulateOuterFragmentSettings.schedule is AccumulateOuterFragmentSchedule.Serial
        _refuse_if(
            optimizer._clipping and options.enablePipelining and serial,
            "Incompatible accumulateOuterFragmentSchedule used with gradient clipping. Set "
            "SessionOptions::accumulateOuterFragmentSettings.schedule to something other than Serial.",
        )
        groupings = {
            tensor.name: self.metadata.variable_settings(tensor.name).getReplicaGrouping(options._replicas())
            for tensor in self.model.graph.initializer
        }
        return _core.Training(
            loss=self.loss,
            optimizer=optimizer._native(),
            accumulate=options.enableGradientAccumulation,
            reduction=self._gradient_reduction(),
            recomputation=_RECOMPUTATION[options.autoRecomputation],
            fuse_softmax_nll=self.patterns.isPatternEnabled("SoftmaxGradDirect"),
            weight_groups={
                name: (grouping.getGroupSize(), grouping.getStride())
                for name, grouping in groupings.items()
                if grouping.getNumGroups() > 1
            },
            forward_only_entry=options.createImplicitPipeliningFwdOnlyProgram,
        )
