"""The session options that concern the ops of an Ir, and those that an Ir cannot have."""

from dataclasses import replace

from popart._enums import SyntheticDataMode
from popart._errors import unsupported
from popart._executable import convolution_memory_proportion, partials_are_half
from popart._options import SessionOptions
from popxl._graph import Ir

_CONVOLUTIONS = ("Conv", "ConvGrad", "ConvTranspose", "ConvTransposeGrad")


def check_supported(options: SessionOptions) -> None:
    """Refuses the options that would change a run's results or its arrays, were they obeyed."""
    refusals = [
        ("enableGradientAccumulation", options._accumulation() != 1, "Accumulate in an ops.repeat."),
        ("enablePipelining", options.enablePipelining, "Write the stages with popxl.ipu and ops.ipu_copy."),
        ("automaticLossScalingSettings", options.automaticLossScalingSettings.enabled, "Scale the seed gradient."),
        ("enableFloatingPointChecks", options.enableFloatingPointChecks, "Test the tensors with ops.isfinite."),
        ("groupNormStridedChannelGrouping", options.groupNormStridedChannelGrouping, "Reorder the channels."),
        ("syntheticDataMode", options.syntheticDataMode is not SyntheticDataMode.Off, "Use ops.init for the inputs."),
        (
            "enableDistributedReplicatedGraphs",
            options.getGlobalReplicationFactor() != options._replicas(),
            "Give the Ir all the replicas: one process emulates them.",
        ),
    ]
    for name, is_set, advice in refusals:
        if is_set:
            raise unsupported(f"The session option {name} in a PopXL program", advice)


def set_convolution_hints(ir: Ir) -> None:
    """A convolution with no hints of its own follows `convolutionOptions`, and never the options of matmuls."""
    half = partials_are_half(ir.options.convolutionOptions.get("partialsType", ""), "partialsType")
    hints: dict[str, str | float] = {"partials": "half" if half else "float"}
    if proportion := convolution_memory_proportion(ir.options):
        hints["memory_proportion"] = proportion
    for op in ir.all_ops():
        if op.opType() in _CONVOLUTIONS:
            op.settings = replace(op.settings, hints={**hints, **op.settings.hints})
