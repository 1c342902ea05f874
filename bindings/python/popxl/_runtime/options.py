"""The session options that concern the ops of an Ir."""

from dataclasses import replace

from popart._executable import convolution_memory_proportion, partials_are_half
from popxl._graph import Ir

_CONVOLUTIONS = ("Conv", "ConvGrad", "ConvTranspose", "ConvTransposeGrad")


def set_convolution_hints(ir: Ir) -> None:
    """A convolution with no hints of its own follows `convolutionOptions`, and never the options of matmuls."""
    half = partials_are_half(ir.options.convolutionOptions.get("partialsType", ""), "partialsType")
    hints: dict[str, str | float] = {"partials": "half" if half else "float"}
    if proportion := convolution_memory_proportion(ir.options):
        hints["memory_proportion"] = proportion
    for op in ir.all_ops():
        if op.opType() in _CONVOLUTIONS:
            op.settings = replace(op.settings, hints={**hints, **op.settings.hints})
