"""The session options that concern the ops of an Ir."""

from dataclasses import replace

from popart._executable import partials_are_half
from popxl._graph import Ir

_CONVOLUTIONS = ("Conv", "ConvGrad", "ConvTranspose", "ConvTransposeGrad")


def set_convolution_partials(ir: Ir) -> None:
    """A convolution with no type of its own follows `convolutionOptions`, and never `partialsTypeMatMuls`."""
    half = partials_are_half(ir.options.convolutionOptions.get("partialsType", ""), "partialsType")
    for op in ir.all_ops():
        if op.opType() in _CONVOLUTIONS:
            op.settings = replace(op.settings, hints={"partials": "half" if half else "float", **op.settings.hints})
