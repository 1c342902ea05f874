"""The window that a convolution or a pool slides. As in ONNX, padding is all the begins and then all the ends."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias, get_args

from popxl._arguments import as_ints, check_choice

PadType: TypeAlias = Literal["not_set", "same_upper", "same_lower", "valid"]
Sizes: TypeAlias = Sequence[int] | None


def unless_all(neutral: int, name: str, sizes: Sizes) -> list[int] | None:
    """Leaves out a setting that changes nothing, so that the defaults suit any number of spatial axes."""
    given = [] if sizes is None else as_ints(name, sizes)
    return None if all(size == neutral for size in given) else given


def window_attributes(stride: Sizes, padding: Sizes, dilation: Sizes, pad_type: PadType) -> dict[str, Any]:
    check_choice("pad type", pad_type, get_args(PadType))
    return {
        "strides": unless_all(1, "stride", stride),
        "dilations": unless_all(1, "dilation", dilation),
        "pads": unless_all(0, "padding", padding) if pad_type == "not_set" else None,
        "auto_pad": None if pad_type == "not_set" else pad_type.upper(),
    }
