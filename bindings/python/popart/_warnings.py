"""Settings that a session accepts, as PopART does, although they do not do what their user may expect."""

from collections.abc import Collection

from tilestep._names import did_you_mean

from ._initializers import holds_floats
from ._logging import getLogger
from ._model import graphs_in, tensor_ids_of
from ._nested_options import TensorLocation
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


def warn_of_ignored_layout(request: Request) -> None:
    """These options leave the results alone, but on hardware they change the memory use and the cycles."""
    options = request.options
    kinds = ("activation", "weight", "optimizerState", "accumulator")
    locations = [getattr(options, f"{kind}TensorLocationSettings").location for kind in kinds]
    locations += options.tensorLocationSettingsOverride.values()
    ignored = {
        "off-chip and sharded tensor locations": any(location != TensorLocation() for location in locations),
        "execution phases": options.executionPhaseSettings.phases > 1,
        "batch serialisation": options.batchSerializationSettings.factor > 1,
    }
    for what in (what for what, is_asked in ignored.items() if is_asked):
        getLogger().warn(f"Tilestep does not model {what}: results are right, but memory and cycles leave it out")
