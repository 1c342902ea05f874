"""Settings that a session accepts, as PopART does, although they do not do what their user may expect."""

from collections.abc import Collection

import onnx

from tilestep import _core
from tilestep._names import did_you_mean

from ._initializers import holds_floats
from ._logging import getLogger
from ._model import graphs_in, serialized, tensor_ids_of
from ._option_rules import Api, warn_of_unmodelled
from ._request import Request


def warn_of_unused_settings(request: Request, made: Collection[str]) -> None:
    """`made` has the ids of the session's tensors."""
    options, graph = request.options, request.model.graph
    known = sorted(tensor_ids_of(graph).union(made))
    named: dict[str, Collection[str]] = {
        "insertSpecific": request.optimizer._specific if request.optimizer else {},
        "bufferingDepthMap": options.bufferingDepthMap,
        "prefetchBufferingDepthMap": options.prefetchBufferingDepthMap,
    }
    for setting, ids in named.items():
        for name in sorted(set(ids).difference(known)):
            getLogger().warn(f"{setting} has no effect on '{name}', which is no tensor{did_you_mean(name, known)}")
    if request.is_training:
        for tensor in (tensor for nested in list(graphs_in(graph))[1:] for tensor in nested.initializer):
            if holds_floats(tensor):
                getLogger().warn(
                    f"'{tensor.name}' is not trained, because it is an initializer of a subgraph. To train it, add it "
                    "to the main graph and pass it in."
                )


def warn_of_unmodelled_settings(request: Request) -> None:
    warn_of_unmodelled(request.options, Api.POPART, request.patterns._enabled)
    # The weights are left out, because they may be large.
    nodes = onnx.ModelProto(graph=onnx.GraphProto(node=request.model.graph.node), functions=request.model.functions)
    for warning in _core.OnnxModel.parse(serialized(nodes)).annotation_warnings():
        getLogger().warn(warning)
