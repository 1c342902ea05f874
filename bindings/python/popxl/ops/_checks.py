"""Checks of the arguments that many ops share."""

from collections.abc import Iterable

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
    if not -t.rank <= axis < t.rank:
        raise ValueError(f"Axis {axis} is out of range for {t}")
    return axis % t.rank


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    if value not in (choices := list(choices)):
        raise ValueError(f"Invalid {name}: {value!r}. It must be one of {choices}.")
