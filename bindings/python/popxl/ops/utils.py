"""The checks that PopXL gives to the authors of ops."""

import itertools

from popxl.graph import Graph
from popxl.tensor import Constant, Tensor

__all__ = ["check_in_graph", "check_tensor_ipu_and_tile_set", "convert_optional_float"]


def convert_optional_float(value: float | None) -> float | None:
    return None if value is None else float(value)


def check_in_graph(graph: Graph, /, **tensors: object) -> None:
    for name, tensor in tensors.items():
        if not isinstance(tensor, Tensor):
            raise TypeError(f"The input `{name}` is not a Tensor, but {tensor!r}. Make one with popxl.constant.")
        if tensor not in graph:
            raise ValueError(
                f"The input tensor `{name}` is not in the current Graph, {graph}: it is {tensor}. A graph captures "
                "nothing, so pass the tensor to one of its inputs."
            )


def check_tensor_ipu_and_tile_set(**tensors: Tensor) -> None:
    """Constants are wherever they are needed, as are tensors that have no place yet."""
    places = {name: t._pb_tensor.place() for name, t in tensors.items() if not isinstance(t, Constant)}
    for (first, one), (second, other) in itertools.pairwise((n, p) for n, p in places.items() if p):
        subject = f"The input tensors `{first}` and `{second}` are located on different"
        if one.ipu != other.ipu:
            raise ValueError(f"{subject} IPUs, {one.ipu} and {other.ipu}. Move one with ops.ipu_copy.")
        if one.tile_set != other.tile_set:
            raise ValueError(f"{subject} tile sets. Move one with ops.io_tile_copy.")
