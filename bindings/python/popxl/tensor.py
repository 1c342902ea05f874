"""Tensors, variables and constants."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias, cast

import numpy as np

import popxl  # Its ops are built on this module, so they are looked up when an operator is used.
import popxl._graph as _ir
from popart._enums import TileSet
from popxl import dtypes
from popxl._graph.emit import Array
from popxl._graph.weights import Weight
from popxl._host_data import RetrievalMode, make_weight, to_device
from popxl._specs import TensorSpec, checked_spec
from popxl.context import get_current_context, get_current_graph
from popxl.errors import UndefinedValue
from popxl.tensor_location import ReplicatedTensorSharding, TensorLocation, TensorStorage
from popxl.utils import to_numpy

if TYPE_CHECKING:
    from popxl.ir import Ir
    from popxl.replica_grouping import ReplicaGrouping

__all__ = [
    "Constant",
    "HostScalarTensor",
    "HostTensor",
    "Tensor",
    "TensorByRef",
    "TensorLike",
    "TensorSpec",
    "Variable",
    "constant",
    "graph_input",
    "graph_output",
    "host_tensor_types",
    "variable",
]

HostTensor: TypeAlias = Array | Iterable[Any]
"""An array, a PyTorch tensor or nested lists."""
HostScalarTensor: TypeAlias = int | float | bool | HostTensor
host_tensor_types = (np.ndarray, Iterable)


class Tensor:
    """Names storage in one graph. After an in-place op, the old handle reads the new contents."""

    _pb_tensor: _ir.Tensor
    __array_ufunc__ = None  # So that `ndarray + tensor` reaches __radd__.

    def __init__(self) -> None:
        raise TypeError("Cannot create popxl.Tensor instances. Use popxl.variable, popxl.constant or an op.")

    @staticmethod
    def _from_pb_tensor(pb_tensor: _ir.Tensor) -> Tensor:
        if pb_tensor.facade is None:
            classes = {_ir.TensorType.Variable: Variable, _ir.TensorType.Const: Constant}
            pb_tensor.facade = object.__new__(classes.get(pb_tensor.kind, Tensor))
            pb_tensor.facade._pb_tensor = pb_tensor
        return cast(Tensor, pb_tensor.facade)

    @staticmethod
    def _from_pb_tensors(pb_tensors: Iterable[_ir.Tensor]) -> tuple[Tensor, ...]:
        return tuple(map(Tensor._from_pb_tensor, pb_tensors))

    @property
    def id(self) -> str:
        return self._pb_tensor.id

    @property
    def name(self) -> str:
        """The id without the graph's."""
        return self._pb_tensor.name

    @property
    def scope(self) -> str:
        """The id of its graph."""
        return str(self._pb_tensor.graph.id)

    @property
    def ir(self) -> Ir:
        return cast("Ir", self._pb_tensor.graph.ir.facade)

    @property
    def dtype(self) -> dtypes.dtype:
        return dtypes.dtype._by_numpy[self._pb_tensor.spec.dtype]

    @property
    def shape(self) -> tuple[int, ...]:
        return self._pb_tensor.spec.shape

    @property
    def meta_shape(self) -> tuple[int, ...]:
        """For a replica's shard, the shape of the whole tensor; otherwise empty."""
        return self._pb_tensor.spec.meta_shape

    @property
    def spec(self) -> TensorSpec:
        return TensorSpec(self.shape, self.dtype, self.meta_shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def nelms(self) -> int:
        return math.prod(self.shape)

    def strides(self, shape: Iterable[int] | None = None) -> tuple[int, ...]:
        """The row-major strides in bytes, of this tensor or of one of another shape."""
        sizes = self.shape if shape is None else tuple(shape)
        return tuple(self._pb_tensor.spec.dtype.itemsize * math.prod(sizes[i + 1 :]) for i in range(len(sizes)))

    @property
    def ipu(self) -> int:
        return self._place("IPU").ipu

    @property
    def tile_set(self) -> Literal["compute", "io"]:
        return "io" if self._place("tile set").tile_set is TileSet.IO else "compute"

    def _place(self, what: str) -> _ir.Place:
        place = self._pb_tensor.place()
        if place is None:
            raise UndefinedValue(f"The {what} of {self} is undefined, because no op produces or consumes it yet")
        return place

    @property
    def location_info(self) -> TensorLocation:
        slot = self._pb_tensor.weight.remote if isinstance(self, Variable) else None
        is_sharded = self.meta_shape or (slot and slot.shards > 1)
        return TensorLocation(
            TensorStorage.OffChip if slot else TensorStorage.OnChip,
            ReplicatedTensorSharding.On if is_sharded else ReplicatedTensorSharding.Off,
        )

    @property
    def in_sync_with_ipu(self) -> bool:
        """False for a variable that a run may have changed since the host last fetched it."""
        return not (isinstance(self, Variable) and self._pb_tensor.weight.is_stale)

    def transpose(self, permutation: Iterable[int] | None = None) -> Tensor:
        return popxl.ops.transpose(self, permutation)

    def transpose_(self, permutation: Iterable[int] | None = None) -> Tensor:
        return popxl.ops.transpose_(self, permutation)

    @property
    def T(self) -> Tensor:
        return self.transpose()

    @property
    def T_(self) -> Tensor:
        return self.transpose_()

    def reshape(self, shape: Iterable[int]) -> Tensor:
        return popxl.ops.reshape(self, shape)

    def reshape_(self, shape: Iterable[int]) -> Tensor:
        return popxl.ops.reshape_(self, shape)

    def flatten(self) -> Tensor:
        return popxl.ops.flatten(self)

    def flatten_(self) -> Tensor:
        return popxl.ops.flatten_(self)

    def detach(self) -> Tensor:
        return popxl.ops.detach(self)

    def detach_(self) -> Tensor:
        return popxl.ops.detach_(self)

    def diag(self) -> Tensor:
        """The diagonal of a matrix."""
        if self.rank != 2:
            raise ValueError(f"Only a tensor of rank 2 has a diagonal, but this is {self}")
        step = self.shape[1] + 1
        return self.flatten()[: min(self.shape) * step : step]

    def copy_to_ipu(self, destination: int, source: int | None = None) -> Tensor:
        return popxl.ops.ipu_copy(self, destination, source)

    def _ensure_tensor(self, value: TensorLike, dtype: dtypes.dtype | None = None) -> Tensor:
        return value if isinstance(value, Tensor) else constant(value, dtype or self.dtype)

    def __add__(self, value: TensorLike) -> Tensor:
        return popxl.ops.add(self, self._ensure_tensor(value))

    def __radd__(self, value: TensorLike) -> Tensor:
        return popxl.ops.add(self._ensure_tensor(value), self)

    def __iadd__(self, value: TensorLike) -> Tensor:
        """The only augmented assignment that is in place."""
        popxl.ops.add_(self, self._ensure_tensor(value))
        return self

    def __sub__(self, value: TensorLike) -> Tensor:
        return popxl.ops.sub(self, self._ensure_tensor(value))

    def __rsub__(self, value: TensorLike) -> Tensor:
        return popxl.ops.sub(self._ensure_tensor(value), self)

    def __mul__(self, value: TensorLike) -> Tensor:
        return popxl.ops.mul(self, self._ensure_tensor(value))

    def __rmul__(self, value: TensorLike) -> Tensor:
        return popxl.ops.mul(self._ensure_tensor(value), self)

    def __truediv__(self, value: TensorLike) -> Tensor:
        return popxl.ops.div(self, self._ensure_tensor(value))

    def __rtruediv__(self, value: TensorLike) -> Tensor:
        return popxl.ops.div(self._ensure_tensor(value), self)

    def __mod__(self, value: TensorLike) -> Tensor:
        return popxl.ops.fmod(self, self._ensure_tensor(value))

    def __rmod__(self, value: TensorLike) -> Tensor:
        return popxl.ops.fmod(self._ensure_tensor(value), self)

    def __pow__(self, value: TensorLike) -> Tensor:
        return popxl.ops.pow(self, self._ensure_tensor(value))

    def __rpow__(self, value: TensorLike) -> Tensor:
        return popxl.ops.pow(self._ensure_tensor(value), self)

    def __matmul__(self, value: TensorLike) -> Tensor:
        return popxl.ops.matmul(self, self._ensure_tensor(value))

    def __rmatmul__(self, value: TensorLike) -> Tensor:
        return popxl.ops.matmul(self._ensure_tensor(value), self)

    def __and__(self, value: TensorLike) -> Tensor:
        return popxl.ops.logical_and(self, self._ensure_tensor(value))

    def __rand__(self, value: TensorLike) -> Tensor:
        return popxl.ops.logical_and(self._ensure_tensor(value), self)

    def __or__(self, value: TensorLike) -> Tensor:
        return popxl.ops.logical_or(self, self._ensure_tensor(value))

    def __ror__(self, value: TensorLike) -> Tensor:
        return popxl.ops.logical_or(self._ensure_tensor(value), self)

    def __neg__(self) -> Tensor:
        return popxl.ops.negate(self)

    def __invert__(self) -> Tensor:
        return popxl.ops.logical_not(self)

    def __getitem__(self, key: Any) -> Tensor:
        """Copies. Integer tensors gather on axis 0, and boolean ones zero what they do not select."""
        return popxl.ops._indexing.subscript(self, key)

    def __len__(self) -> int:
        if not self.shape:
            raise ValueError(f"Tensor is a scalar and doesn't have a length: {self}")
        return self.shape[0]

    def __bool__(self) -> bool:
        """A handle is always true. Its contents are not known until the program runs: see `ops.conditional`."""
        return True

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"{self} has no contents until the program runs, so it cannot be used as host data. Use it in an op, or "
            "read it with ops.host_store or session.get_tensor_data."
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}[{self.id} {self.dtype} {self.shape}]"


TensorLike: TypeAlias = Tensor | HostScalarTensor


class TensorByRef(Tensor):
    """As an annotation, makes a graph input by-reference: what the graph writes to it reaches the caller."""


class _HostSourced(Tensor):
    """A tensor that no op produces, so that its IPU may not be known."""

    def copy_to_ipu(self, dst: int, src: int | None = None) -> Tensor:
        return super().copy_to_ipu(dst, src)


class Constant(_HostSourced):
    """Data that never changes, not even by an in-place op."""


class Variable(_HostSourced):
    """State of the main graph that lasts from run to run."""

    @property
    def replica_grouping(self) -> ReplicaGrouping:
        assignment = self._pb_tensor.weight.assignment
        return self.ir.replica_grouping_from_assignments(assignment) if assignment else self.ir.replica_grouping()

    @property
    def retrieval_mode(self) -> RetrievalMode:
        return "all_replicas" if self._pb_tensor.weight.retrieves_all_replicas else "one_per_group"

    @property
    def _memmap_arr(self) -> Array | None:
        data = self._pb_tensor.weight.data
        return data if isinstance(data, np.memmap) else None

    @property
    def shape_on_replica(self) -> tuple[int, ...]:
        return self.shape

    @property
    def shape_on_host(self) -> tuple[int, ...]:
        """With a leading axis for the groups, if there are several."""
        return tuple(self._pb_tensor.weight.data.shape)


def variable(
    data: HostScalarTensor,
    dtype: dtypes.dtype | None = None,
    name: str | None = None,
    downcast: bool = True,
    replica_grouping: ReplicaGrouping | None = None,
    retrieval_mode: RetrievalMode | None = None,
    log2_scale: int | None = None,
    nan_on_overflow: bool | None = None,
) -> Variable:
    """A variable that starts as a copy of `data`, or as `data[k]` in group k of several.

    A `np.memmap` is not copied: it is the host's copy of the variable, and is written when weights are fetched.
    """
    weight = make_weight(data, dtype, downcast, replica_grouping, retrieval_mode, log2_scale, nan_on_overflow)
    return _add_variable(weight, name)


def _add_variable(weight: Weight, name: str | None) -> Variable:
    graph = get_current_graph()
    if graph is not graph.main_graph:
        raise ValueError(
            "You cannot initialise a variable tensor within a graph other than the main graph. Make it there, and "
            "pass it to a graph input."
        )
    spec = _ir.Spec(weight.data.dtype, weight.shape)
    tensor = graph._pb_graph.add_tensor(get_current_context()._scoped(name or "t"), spec, _ir.TensorType.Variable)
    tensor.weight = weight
    return cast(Variable, Tensor._from_pb_tensor(tensor))


def constant(
    data: HostScalarTensor,
    dtype: dtypes.dtype | None = None,
    name: str | None = None,
    downcast: bool = True,
    log2_scale: int | None = None,
    nan_on_overflow: bool | None = None,
) -> Constant:
    """A constant of the current graph, holding a copy of `data`."""
    graph = get_current_graph()._pb_graph
    array = to_device(to_numpy(data, dtype, downcast, True, log2_scale, nan_on_overflow))
    return cast(Constant, Tensor._from_pb_tensor(graph.add_constant(get_current_context()._scoped(name or "t"), array)))


def graph_input(
    shape: Iterable[int],
    dtype: dtypes.dtype,
    name: str | None = None,
    by_ref: bool = False,
    meta_shape: Iterable[int] | None = None,
) -> Tensor:
    """Appends an input to the current graph."""
    graph = get_current_graph()
    scoped_name = get_current_context()._scoped(name or "t")
    tensor = Tensor._from_pb_tensor(graph._pb_graph.add_input(scoped_name, checked_spec(shape, dtype, meta_shape)))
    if by_ref:
        graph._by_ref_inputs.add(tensor)
    return tensor


def graph_output(t: Tensor) -> None:
    """Appends an output to the current graph."""
    graph = get_current_graph()
    popxl.ops.utils.check_in_graph(graph, t=t)
    graph._pb_graph.add_output(t._pb_tensor)
