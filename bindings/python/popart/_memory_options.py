"""PopART's options that trade cycles for memory, in the terms of ir/passes/memory."""

from typing import Any

from tilestep import _core

from ._enums import (
    BatchSerializationBatchSchedule,
    BatchSerializationTransformContext,
    ExecutionPhaseIOSchedule,
    MergeVarUpdateType,
)
from ._executable import io_tiles_of
from ._nested_options import TensorLocationSettings
from ._options import SessionOptions

_OVERLAPPING = (BatchSerializationBatchSchedule.OverlapOnIo, BatchSerializationBatchSchedule.OverlapOnCompute)


def _settings(given: TensorLocationSettings, schedule: ExecutionPhaseIOSchedule) -> _core.LocationSettings:
    return _core.LocationSettings(
        location=_core.TensorLocation(given.location._serialize()),
        fewest_off_chip=given.minElementsForOffChip,
        fewest_sharded=given.minElementsForReplicatedTensorSharding,
        preloads=schedule is ExecutionPhaseIOSchedule.Preload,
    )


def memory_options(options: SessionOptions) -> dict[str, Any]:
    """Fields of StepOptions."""
    phases, slices = options.executionPhaseSettings, options.batchSerializationSettings
    merging, overrides = options.replicatedCollectivesSettings, options.tensorLocationSettingsOverride
    return {
        "locations": _core.Locations(
            activations=_settings(options.activationTensorLocationSettings, phases.activationIOSchedule),
            weights=_settings(options.weightTensorLocationSettings, phases.weightIOSchedule),
            optimizer_state=_settings(options.optimizerStateTensorLocationSettings, phases.optimizerStateIOSchedule),
            accumulators=_settings(options.accumulatorTensorLocationSettings, phases.accumulatorIOSchedule),
            overrides={name: _core.TensorLocation(location._serialize()) for name, location in overrides.items()},
            has_io_tiles=io_tiles_of(options) > 0,
        ),
        "phases": _core.ExecutionPhases(count=phases.phases, schedule=_core.PhaseSchedule[phases.schedule.name]),
        "batch_serialization": _core.BatchSerialization(
            factor=slices.factor,
            joins_at_ipus=slices.concatOnVirtualGraphChange,
            joins_at_phases=slices.concatOnExecutionPhaseChange,
            joins_at_stages=slices.concatOnPipelineStageChange,
            moves_slices=int(slices.transformContext) == int(BatchSerializationTransformContext.Bwd),
            overlaps=slices.batchSchedule in _OVERLAPPING and slices.factor > 1,
        ),
        "collectives": _core.CollectiveMerging(
            reorders=merging.prepareScheduleForMergingCollectives,
            all_reduces=merging.mergeAllReduceCollectives,
            reduce_scatters=merging.mergeReduceScatterCollectives,
            all_gathers=merging.mergeAllGatherCollectives,
        ),
    }


def update_options(options: SessionOptions) -> dict[str, Any]:
    """Fields of Training."""
    fragment = options.accumulateOuterFragmentSettings
    merged = {MergeVarUpdateType.Off: None, MergeVarUpdateType.All: 2**62}
    return {
        "delays_updates": options.delayVarUpdates,
        "splits_gradient_sums": options.decomposeGradSum,
        "merged_update_bytes": merged.get(options.mergeVarUpdate, options.mergeVarUpdateMemThreshold),
        "update_schedule": _core.UpdateSchedule[fragment.schedule.name],
        "unscheduled_ipus": fragment.excludedVirtualGraphs,
    }
