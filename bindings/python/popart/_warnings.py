"""Settings that a session accepts, as PopART does, although they do not do what their user may expect."""

from collections.abc import Collection

import onnx

from tilestep import _core
from tilestep._names import did_you_mean

from ._enums import VirtualGraphMode
from ._initializers import holds_floats
from ._logging import getLogger
from ._model import graphs_in, serialized, tensor_ids_of
from ._option_rules import Api, warn_of_unmodelled
from ._request import Request

# PopART's words for what the passes could not do as asked. The field is the first tensor that it concerns.
_WORDS = {
    "unshardable": "[StreamingMemory] Unable to shard tensor {} with one replica",
    "uneven_batch": "The batch of '{}' is no multiple of the batch serialization factor, so it runs in one piece",
}


def warn_of_unused_settings(request: Request, step: _core.Step) -> None:
    for kind, name in step.warnings.items():
        getLogger().warn(_WORDS[kind].format(name))
    is_phased = request.options.virtualGraphMode is VirtualGraphMode.ExecutionPhases
    if is_phased and (phases := request.options.executionPhaseSettings.phases) < 2:
        getLogger().warn(f"Phased execution was enabled but only {phases} phases were defined, so it is off")
    options, graph = request.options, request.model.graph
    known = sorted(tensor_ids_of(graph).union(step.types))
    named: dict[str, Collection[str]] = {
        "insertSpecific": request.optimizer._specific if request.optimizer else {},
        "tensorLocationSettingsOverride": options.tensorLocationSettingsOverride,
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
