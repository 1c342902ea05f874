"""Matching the arguments of `call`, `repeat` and `conditional` to a graph's inputs."""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

import numpy as np

from popxl.context import get_current_graph
from popxl.graph import Graph
from popxl.ops._checks import check_tensors
from popxl.tensor import Tensor, TensorLike

Argument: TypeAlias = TensorLike | Iterable[TensorLike]


def check_callable(graph: Graph) -> None:
    if not isinstance(graph, Graph):
        raise TypeError(f"Expected a popxl.Graph, but was given {graph!r}. Make one with ir.create_graph.")
    if graph.ir is not get_current_graph().ir or graph in (graph.main_graph, get_current_graph()):
        raise ValueError(f"{graph} cannot be called from {get_current_graph()}: it must be another subgraph of this Ir")


def bind(
    graph: Graph,
    inputs: Iterable[Argument],
    inputs_dict: Mapping[Tensor, TensorLike] | None,
    check_inputs: bool,
    role: str = "called",
) -> dict[int, Tensor]:
    """The tensor for each index of the graph's inputs. Numbers become constants."""
    check_callable(graph)
    parameters = {parameter: index for index, parameter in enumerate(graph.inputs)}
    given: dict[int, TensorLike] = dict(enumerate(item for argument in inputs for item in _flattened(argument)))
    named = inputs_dict or {}
    if len(given) > len(parameters):
        raise ValueError(f"Too many inputs have been provided: {len(given)} for the {len(parameters)} of {graph}")
    for parameter in named:
        if parameter not in parameters:
            raise ValueError(f"The graph input tensor {parameter} is not in the {role} graph's inputs, {graph.inputs}")
    for parameter, value in named.items():
        if parameters[parameter] in given:
            raise ValueError(f"Graph input tensor is specified twice: {parameter}, by position and in the dict")
        given[parameters[parameter]] = value
    missing = [parameter for parameter, index in parameters.items() if index not in given]
    if missing and check_inputs:
        raise ValueError(f"Not enough inputs have been provided for {graph}. Missing: {missing}")
    check_tensors(**{p.name: given[i] for p, i in parameters.items() if i in given and not _is_data(given[i])})
    return {index: p._ensure_tensor(given[index]) for p, index in parameters.items() if index in given}


def _is_data(value: object) -> bool:
    return isinstance(value, int | float | np.generic | np.ndarray)


def _flattened(argument: Argument) -> Iterable[TensorLike]:
    return argument if isinstance(argument, Iterable) and not _is_data(argument) else [argument]
