"""Checks of the tensors that ops are given."""

from collections.abc import Iterable

from popart._errors import unsupported
from popxl import dtypes
from popxl._arguments import as_int
from popxl.context import get_current_graph
from popxl.ops.utils import check_in_graph
from popxl.tensor import Tensor


def check_tensors(**tensors: object) -> None:
    """Raises unless all are tensors of the current graph."""
    check_in_graph(get_current_graph(), **tensors)


def numbered(name: str, tensors: Iterable[Tensor]) -> dict[str, Tensor]:
    """The items of one argument, under the names that errors give them."""
    return {f"{name}[{index}]": tensor for index, tensor in enumerate(tensors)}


def normalize_axis(t: Tensor, axis: int) -> int:
    if not -t.rank <= as_int("axis", axis) < t.rank:
        raise ValueError(f"Axis {axis} is out of range for {t}")
    return axis % t.rank


def refuse_complex(op_type: str, dtype: dtypes.dtype) -> None:
    if dtype.is_complex:
        raise unsupported(f"{op_type} of {dtype}", "An IPU has no complex numbers.")
