from __future__ import annotations

import inspect
import os
import typing
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

import popdist
import popxl._graph as _ir
from popxl._arguments import as_int
from popxl._graph.dot import to_dot
from popxl.graph import Graph
from popxl.module import Module
from popxl.replica_grouping import ReplicaGrouping
from popxl.streams import DeviceToHostStream, HostToDeviceStream
from popxl.tensor import Tensor, TensorByRef, TensorSpec, graph_input, graph_output
from tilestep._files import replacing

__all__ = ["Ir"]


class Ir:
    """One program: a main graph, and the subgraphs that it calls. Every replica runs it."""

    def __init__(self, replication: int | Literal["popdist"] = 1) -> None:
        self._pb_ir = _ir.Ir()
        self._pb_ir.facade = self
        self.replication_factor = popdist.getNumTotalReplicas() if replication == "popdist" else replication

    @property
    def id(self) -> int:
        return self._pb_ir.id

    @property
    def main_graph(self) -> Graph:
        return Graph._from_pb(self._pb_ir.main_graph)

    @property
    def replication_factor(self) -> int:
        return self._pb_ir.replicas

    @replication_factor.setter
    def replication_factor(self, replicas: int) -> None:
        options = self._pb_ir.options
        options.replicatedGraphCount = self._checked_count("replication_factor", replicas)
        options.enableReplicatedGraphs = options.replicatedGraphCount > 1

    @property
    def instance_replication_factor(self) -> int:
        """The replicas of this process."""
        return self._pb_ir.local_replicas

    @property
    def num_host_transfers(self) -> int:
        """How many items of each stream the host's arrays hold. It adds no loop."""
        return self._pb_ir.host_transfers

    @num_host_transfers.setter
    def num_host_transfers(self, transfers: int) -> None:
        self._pb_ir.host_transfers = self._checked_count("num_host_transfers", transfers)

    def _checked_count(self, name: str, count: int) -> int:
        self._pb_ir.check_editable()
        if (count := as_int(name, count)) < 1:
            raise ValueError(f"{name} must be at least 1, but is {count}")
        return count

    def create_empty_graph(self, name: str | None = None) -> Graph:
        return Graph._from_pb(self._pb_ir.add_subgraph((name or "graph").replace(".<locals>", "")))

    def create_graph(self, fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Graph:
        """Runs a function or a Module once, in a new graph.

        Tensors and TensorSpecs among the arguments become its inputs, and what it returns becomes its outputs.
        """
        if isinstance(fn, Module):
            name, signature = type(fn).__qualname__, inspect.signature(fn.build)
        elif callable(fn) and hasattr(fn, "__qualname__"):
            name, signature = fn.__qualname__, inspect.signature(fn)
        else:
            raise TypeError(f"Callable `fn` must be either a function or a popxl.Module, but is {fn!r}")
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ValueError(
                f"The arguments, `args` and `kwargs`, do not match the signature {name}{signature}: {error}"
            ) from error
        bound.apply_defaults()

        with self.create_empty_graph(name) as graph:
            for key, value in bound.arguments.items():
                bound.arguments[key] = _as_graph_inputs(signature.parameters[key], value)
            for output in _as_outputs(fn(*bound.args, **bound.kwargs)):
                graph_output(output)
        return graph

    def replica_grouping(self, stride: int = 1, group_size: int | None = None) -> ReplicaGrouping:
        """Groups of `group_size` replicas that are `stride` apart. The default size is as large as can be."""
        return ReplicaGrouping._from_params(self, stride, group_size)

    def replica_grouping_from_assignments(self, assignment: Iterable[int]) -> ReplicaGrouping:
        return ReplicaGrouping._from_assignment(self, assignment)

    def get_all_h2d_streams(self) -> set[HostToDeviceStream]:
        """The streams that some `host_load` uses."""
        return set(map(HostToDeviceStream._from_pb, self._pb_ir.streams(loaded=True)))

    def get_all_d2h_streams(self) -> set[DeviceToHostStream]:
        """The streams that some `host_store` uses."""
        return set(map(DeviceToHostStream._from_pb, self._pb_ir.streams(loaded=False)))

    def dot_checkpoint(self, check: str, save_dir: str | os.PathLike[str] | None = None) -> None:
        """Writes the graphs as they are now to `<check>.dot`, for Graphviz."""
        folder = Path(save_dir or ".")
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(folder / f"{check}.dot") as path:
            path.write_text(to_dot(self._pb_ir))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ir):
            raise TypeError(f"Value must be of type popxl.Ir. Type: {type(other)}")
        return self is other

    def __hash__(self) -> int:
        return hash(self._pb_ir)

    def __repr__(self) -> str:
        return f"Ir[id={self.id}]"


def _as_graph_inputs(parameter: inspect.Parameter, value: Any) -> Any:
    """An argument with a new graph input in place of each tensor."""
    if isinstance(value, Tensor | TensorSpec):
        return _as_graph_input(parameter.name, value, parameter.annotation is TensorByRef)
    if parameter.kind is parameter.VAR_KEYWORD:
        items = value
    elif isinstance(value, list | tuple):
        items = {f"{parameter.name}_{index}": item for index, item in enumerate(value)}
    else:
        return value
    are_tensors = [isinstance(item, Tensor | TensorSpec) for item in items.values()]
    if not any(are_tensors):
        return value
    if not all(are_tensors):
        raise TypeError(f"The argument `{parameter.name}` cannot contain both tensors and other values")
    by_ref = any(hint is TensorByRef for hint in (parameter.annotation, *typing.get_args(parameter.annotation)))
    inputs = {name: _as_graph_input(name, item, by_ref) for name, item in items.items()}
    return inputs if parameter.kind is parameter.VAR_KEYWORD else list(inputs.values())


def _as_graph_input(name: str, like: Tensor | TensorSpec, by_ref: bool) -> Tensor:
    return graph_input(like.shape, like.dtype, name, by_ref, like.meta_shape)


def _as_outputs(returned: Any) -> list[Tensor]:
    outputs = [] if returned is None else list(returned) if isinstance(returned, Iterable) else [returned]
    if not all(isinstance(output, Tensor) for output in outputs):
        raise ValueError(f"Output of subgraph must be None, a Tensor or an iterable of Tensors, but is {returned!r}")
    return outputs
