"""Tensors of the editable graph, and where they live."""

from __future__ import annotations

import enum
import math
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from popart._enums import TileSet
from popart._errors import popart_exception
from popart._tensor_info import TensorInfo
from popxl._graph.emit import Array

if TYPE_CHECKING:
    from popxl._graph.graph import Graph
    from popxl._graph.op import Op
    from popxl._graph.weights import Weight


class TensorType(enum.Enum):
    ActGrad = 0
    Const = 1
    Stream = 2
    Variable = 3


class Place(NamedTuple):
    ipu: int = 0
    tile_set: TileSet = TileSet.Compute


@dataclass(frozen=True)
class Spec:
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    meta_shape: tuple[int, ...] = ()
    """For a shard, the shape of the whole tensor."""

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def has_type_of(self, other: Spec) -> bool:
        return (self.dtype, self.shape) == (other.dtype, other.shape)

    def __str__(self) -> str:
        return f"{self.dtype.name} {self.shape}" + (f" (a shard of {self.meta_shape})" if self.meta_shape else "")


@dataclass(frozen=True)
class Region:
    """A part of a tensor. Tilestep tells only whether there is any of it."""

    is_empty: bool

    @staticmethod
    def getFull(shape: Iterable[int]) -> Region:
        return Region(is_empty=False)

    @staticmethod
    def getEmpty(rank: int) -> Region:
        return Region(is_empty=True)

    def isEmpty(self) -> bool:
        return self.is_empty


@dataclass(frozen=True)
class Consumers:
    ops: list[Op]

    def getOps(self) -> list[Op]:
        return self.ops


class Tensor:
    """Names storage rather than a value: an in-place op changes what all the tensors that alias it hold."""

    data: Array
    """Only a constant has this."""
    weight: Weight
    """Only a variable has this."""

    def __init__(self, graph: Graph, tensor_id: str, spec: Spec, kind: TensorType) -> None:
        self.graph = graph
        self.id = tensor_id
        self.spec = spec
        self.kind = kind
        self.producer: Op | None = None
        self.output_index = 0
        """Which of its producer's outputs it is."""
        self._known_source: tuple[int, Tensor | None] = 0, None
        self.uses: list[tuple[Op, int]] = []
        """Each consumer, with the index at which it takes this tensor."""
        self.facade: Any = None
        """The one PopXL object that stands for this tensor."""

    @property
    def name(self) -> str:
        return self.id.removeprefix(f"{self.graph.id}/") if self.graph.id else self.id

    @property
    def is_constant(self) -> bool:
        return self.kind is TensorType.Const

    def aliased(self) -> list[Tensor]:
        """The tensors whose storage this one names; none if it has its own. Nothing shares a constant's."""
        operands = self.producer.aliased_by(self) if self.producer else []
        return [operand for operand in operands if not operand.is_constant]

    def before_writes(self) -> Tensor:
        """The first tensor to name just this storage: the one that a chain of in-place ops began with."""
        tensor = self
        while tensor.producer and not tensor.producer.is_view and (written := tensor.aliased()):
            tensor = written[0]
        return tensor

    def is_written(self, by: Container[Op] | None = None) -> bool:
        """Whether an op, or one of some ops, changes this tensor, directly or through views of it."""
        pending = list(self.uses)
        while pending:
            op, index = pending.pop()
            if op.changes(index) and (by is None or op in by):
                return True
            if op.is_view:
                pending += op.outputs[0].uses
        return False

    def place(self) -> Place | None:
        """Where the producer puts it; else where a call site passes it from; else where a consumer wants it."""
        seen = set()
        # Clues are drawn one at a time, since the first of a tensor's many uses nearly always settles it.
        pending: list[Iterator[tuple[Place | Tensor, bool]]] = [iter([(self, False)])]
        while pending:
            clue, consumers_only = next(pending[-1], (None, False))
            if clue is None:
                pending.pop()
            elif isinstance(clue, Place):
                return clue
            elif (source := clue._source()) not in seen:
                seen.add(source)
                pending.append(source._place_clues(consumers_only and source is clue))
        return None

    def _source(self) -> Tensor:
        """The tensor that calls have only handed on as this one. It is remembered until an op is rewired."""
        now, tensor, passed = self.graph.ir.rewirings, self, set()
        while tensor.producer and isinstance(clue := tensor.producer.output_place(tensor), Tensor):
            if tensor in passed:  # A graph that calls itself is refused later.
                break
            passed.add(tensor)
            when, known = tensor._known_source
            tensor = known if known and when == now else clue
        for each in passed:
            each._known_source = now, tensor
        return tensor

    def _place_clues(self, consumers_only: bool) -> Iterator[tuple[Place | Tensor, bool]]:
        if self.producer:
            if self.producer.is_placed:
                yield self.producer.output_place(self), False
            return
        if not consumers_only and self in self.graph.inputs:
            for site in self.graph.call_sites:
                if argument := site.argument_for(self):
                    yield argument, False
        for op, index in self.uses:
            if op.is_placed:
                yield op.input_place(index), True

    @property
    def consumers(self) -> Consumers:
        return Consumers(list(dict.fromkeys(op for op, _ in self.uses)))

    @property
    def info(self) -> TensorInfo:
        return TensorInfo(self.spec.dtype, self.spec.shape)

    def modifiedRegionsByOps(self, ops: Iterable[Op]) -> list[Region]:
        return [Region.getFull(self.spec.shape)] if self.is_written(set(ops)) else []

    def hasTensorData(self) -> bool:
        return self.kind in (TensorType.Const, TensorType.Variable)

    def getGraph(self) -> Graph:
        return self.graph

    def tensorType(self) -> TensorType:
        return self.kind

    def hasProducer(self) -> bool:
        return self.producer is not None

    def getProducer(self) -> Op:
        if self.producer is None:
            raise popart_exception(f"No producer for tensor {self.id} to return")
        return self.producer

    def __repr__(self) -> str:
        return f"{self.id} {self.spec}"


class Ports:
    """A graph's inputs or outputs, in order. Each can be found without a search."""

    def __init__(self) -> None:
        self._tensors: list[Tensor] = []
        self._indices: dict[Tensor, list[int]] = {}

    def append(self, tensor: Tensor) -> None:
        self._indices.setdefault(tensor, []).append(len(self._tensors))
        self._tensors.append(tensor)

    def indices(self, tensor: Tensor) -> list[int]:
        return self._indices.get(tensor, [])

    def insert(self, index: int, tensor: Tensor) -> None:
        self._become([*self._tensors[:index], tensor, *self._tensors[index:]])

    def __setitem__(self, index: int, tensor: Tensor) -> None:
        self._tensors[index] = tensor
        self._become(self._tensors)

    def __delitem__(self, index: int) -> None:
        del self._tensors[index]
        self._become(self._tensors)

    def _become(self, tensors: list[Tensor]) -> None:
        self._tensors, self._indices = [], {}
        for tensor in tensors:
            self.append(tensor)

    def __getitem__(self, index: int) -> Tensor:
        return self._tensors[index]

    def __contains__(self, tensor: Tensor) -> bool:
        return tensor in self._indices

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)


class Roots(dict[Tensor, tuple[Tensor, ...]]):
    """For each tensor, the owners of the storage that it names. Make a new one after editing the graph."""

    def __missing__(self, tensor: Tensor) -> tuple[Tensor, ...]:
        pending = [tensor]  # A chain of in-place ops can be longer than the call stack allows.
        while pending:
            operands = pending[-1].aliased()
            if unknown := [operand for operand in operands if operand not in self]:
                pending += unknown
            else:
                done = pending.pop()
                self[done] = tuple(dict.fromkeys(root for operand in operands for root in self[operand])) or (done,)
        return self[tensor]
