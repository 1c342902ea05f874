"""Rewrites of graphs."""

from popxl.transforms._exchange import io_tile_exchange, merge_exchange
from popxl.transforms._sums import decompose_sum
from popxl.transforms.autodiff import ExpectedConnection, ExpectedConnectionType, GradGraphInfo, autodiff

__all__ = [
    "ExpectedConnection",
    "ExpectedConnectionType",
    "GradGraphInfo",
    "autodiff",
    "decompose_sum",
    "io_tile_exchange",
    "merge_exchange",
]
