"""Users' arrays as Tilestep holds them."""

from typing import Any, Literal, TypeAlias, get_args

import numpy as np

from popart._logging import getLogger
from popxl import dtypes
from popxl._arguments import check_choice, check_type
from popxl._graph.emit import Array
from popxl._graph.weights import Weight
from popxl.replica_grouping import ReplicaGrouping
from popxl.utils import to_numpy

RetrievalMode: TypeAlias = Literal["one_per_group", "all_replicas"]


def to_device(array: Array) -> Array:
    """A view of a host array with the dtype that Tilestep has for it."""
    device = dtypes.dtype.as_dtype(array)._device
    return array if array.dtype == device else array.view(device)


def to_host(array: Array) -> Array:
    host = dtypes.dtype.as_dtype(array)._host
    return array if array.dtype == host else array.view(host)


def shape_per_group(shape: tuple[int, ...], grouping: ReplicaGrouping | None) -> tuple[int, ...]:
    if grouping is None or grouping.num_groups == 1:
        return shape
    if shape[:1] != (grouping.num_groups,):
        raise ValueError(f"With {grouping.num_groups} replica groups, that must be the first size of the shape {shape}")
    return shape[1:]


def make_weight(
    data: Any,
    dtype: dtypes.dtype | None,
    downcast: bool,
    grouping: ReplicaGrouping | None,
    retrieval_mode: RetrievalMode | None,
    log2_scale: int | None,
    nan_on_overflow: bool | None,
) -> Weight:
    """The host's copy of a new variable, from the arguments that all kinds of variable take."""
    if retrieval_mode is not None:
        check_choice("retrieval_mode", retrieval_mode, get_args(RetrievalMode))
    if grouping is not None:
        check_type("replica_grouping", grouping, ReplicaGrouping)
    if isinstance(data, np.memmap) and grouping is not None and not grouping.is_const:
        getLogger().warn(f"A np.memmap is copied, and its file is never written, because {grouping} has no stride")
        data = np.asarray(data)
    if isinstance(data, np.memmap):
        _check_usable_in_place(data, dtype, log2_scale)
    else:
        data = to_numpy(data, dtype, downcast, True, log2_scale, nan_on_overflow)
    assignment = grouping.assignment if grouping else None
    return Weight(to_device(data), shape_per_group(data.shape, grouping), assignment, retrieval_mode == "all_replicas")


def _check_usable_in_place(mapped: Array, dtype: dtypes.dtype | None, log2_scale: int | None) -> None:
    own = dtypes.dtype.as_dtype(mapped)
    converts = log2_scale or (dtype is not None and dtypes.dtype.as_dtype(dtype) is not own)
    if converts or mapped.itemsize == 8 or not mapped.flags.c_contiguous:
        raise ValueError(
            "A np.memmap is used in place, so it must be C-contiguous, need no conversion and not be 64-bit. This one "
            f"holds {own}; convert it beforehand, or pass np.array(data) to copy it."
        )
