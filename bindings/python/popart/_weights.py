"""The host's two copies of a session's weights and optimizer state: one to upload, and one that was downloaded."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx

from tilestep import _core
from tilestep._executable import Executable
from tilestep._names import did_you_mean

from ._enums import VariableRetrievalMode
from ._errors import popart_runtime_error, unsupported
from ._external_data import is_external
from ._initializers import array_of, fills_of
from ._logging import getLogger
from ._model import initializers_of
from ._prefixes import PREFIXES
from ._replicas import VariableSettings
from ._request import Request
from ._step import build_step
from ._tensor_info import Array, TensorInfo


class _Weight:
    """Its values are read from the model only when they are first needed, which in a timing-only session is never."""

    def __init__(
        self, variable: int | None, load: Callable[[], Array], settings: VariableSettings, replicas: int
    ) -> None:
        if settings.getRetrievalMode() is VariableRetrievalMode.AllReduceReplicas:
            raise unsupported("VariableRetrievalMode.AllReduceReplicas", "Use AllReplicas, and reduce on the host.")
        self.variable = variable
        """None for a constant."""
        self.groups = settings.groups(replicas)
        """The replicas that share each value."""
        self.retrieves_all = settings.getRetrievalMode() is VariableRetrievalMode.AllReplicas
        self._load = functools.cache(load)

    @functools.cached_property
    def upload(self) -> Array:
        """One value for each group."""
        return self._load()

    @functools.cached_property
    def download(self) -> list[Array]:
        """One value for each replica. Those that are not retrieved repeat their group's."""
        return self.by_replica(self._load())

    def by_replica(self, per_group: Array) -> list[Array]:
        owners = sorted((replica, group) for group, members in enumerate(self.groups) for replica in members)
        return [per_group[group] for _, group in owners]

    def is_fill(self) -> bool:
        return self.upload[0].size > 1 and not any(self.upload.strides)

    def downloaded_groups(self) -> Array:
        firsts = [self.download[group[0]] for group in self.groups]
        return np.stack(firsts) if len(firsts) > 1 else firsts[0][np.newaxis]

    def on_host(self, per_group: Array) -> Array:
        """As a model holds it: without the groups' dimension if there is one group."""
        return per_group if len(self.groups) > 1 else per_group[0, ...]


def _viewed_like(held: Array, given: Array, name: str, action: str) -> Array:
    """A flat view of `given` with the type of `held`. An array of integers may stand for the bits of any type."""
    if given.nbytes != held.nbytes or (given.dtype != held.dtype and given.dtype.kind not in "iu"):
        raise popart_runtime_error(
            f"Cannot {action} tensor '{name}': it has {held.nbytes} bytes ({held.dtype}{list(held.shape)}), but the "
            f"array has {given.nbytes} ({given.dtype}{list(given.shape)})"
        )
    return given.reshape(-1).view(held.dtype)


def _value_in_model(request: Request, tensor: onnx.TensorProto, fill: TensorInfo | None, dtype: Any) -> Array:
    """For each group of replicas."""
    settings, replicas = request.variable_settings(tensor.name), request.options._replicas()
    shape = fill.shape() if fill else settings.shapeOnReplica(tensor.dims, replicas, tensor.name)
    value = array_of(tensor)
    return np.broadcast_to(value.astype(dtype or value.dtype, copy=False), [settings.getGroupCount(replicas), *shape])


class HostWeights:
    def __init__(self, request: Request, step: _core.Step, is_lazy: bool) -> None:
        self._request = request
        self._keeps_upload = request.options.enableVariablesCaching
        self._external = {tensor.name for tensor in request.model.graph.initializer if is_external(tensor)}
        self._weights: dict[str, _Weight] = {}
        self._in_model = {tensor.name: tensor for tensor in initializers_of(request.model.graph)}
        self._add_state(step)
        variables = {each.name: (index, each.type.dtype) for index, each in enumerate(step.program.variables)}
        fills = fills_of(request.model.graph)
        for name, tensor in self._in_model.items():
            index, dtype = variables.get(name, (None, None))
            self._add(name, index, functools.partial(_value_in_model, request, tensor, fills.get(name), dtype))
        if not is_lazy:
            self._read_all()

    def take_values(self, step: _core.Step) -> None:
        """Ends being lazy. `step` is the first one again, but with its weights."""
        self._add_state(step)
        self._read_all()

    def _read_all(self) -> None:
        """External files may change later."""
        for weight in self._weights.values():
            weight._load()

    def _add(self, name: str, variable: int | None, load: Callable[[], Array]) -> None:
        settings, replicas = self._request.variable_settings(name), self._request.options._replicas()
        self._weights[name] = _Weight(variable, load, settings, replicas)

    def _add_state(self, step: _core.Step) -> None:
        """That of the optimizer, unless the model has it or the user has written it."""
        request = self._request

        @functools.cache
        def variables_on(replica: int) -> list[_core.Variable]:
            return (build_step(request, replica) if replica else step).program.variables

        def initial(index: int) -> Array:
            variable = variables_on(0)[index]
            groups = request.variable_settings(variable.name).groups(request.options._replicas())
            value, shape = variable.initial, variable.whole_type.shape
            if len(groups) > 1 and variable.name.startswith(PREFIXES["Accl"]):  # It starts from its weight's decay.
                value = np.stack([np.broadcast_to(variables_on(first)[index].initial, shape) for first, *_ in groups])
            return np.broadcast_to(value, [len(groups), *shape])

        for index in step.optimizer_state:
            name = variables_on(0)[index].name
            if name not in self._in_model and not (name in self._weights and "upload" in vars(self._weights[name])):
                self._add(name, index, functools.partial(initial, index))

    def to_device(self, executable: Executable) -> None:
        for weight in self._weights.values():
            if weight.variable is None or not executable.holds(weight.variable):
                continue
            for group, replicas in enumerate(weight.groups):
                for replica in replicas:
                    executable.write_variable(weight.variable, np.array(weight.upload[group]), replica)

    def from_device(self, executable: Executable) -> None:
        for weight in self._weights.values():
            if weight.variable is None:
                continue
            if not executable.holds(weight.variable):  # A timing-only run leaves it as it was.
                weight.download = weight.by_replica(weight.upload)
                continue
            for first, *others in weight.groups:
                weight.download[first] = executable.read_variable(weight.variable, first)
                for replica in others:
                    own = weight.retrieves_all
                    weight.download[replica] = (
                        executable.read_variable(weight.variable, replica) if own else weight.download[first]
                    )
        if not self._keeps_upload:
            self.keep_downloaded()

    def keep_downloaded(self) -> None:
        """Makes the last download what is uploaded next."""
        for weight in self._weights.values():
            if weight.variable is not None:
                weight.upload = weight.downloaded_groups()

    def read(self, arrays: dict[str, Array]) -> None:
        for name, weight in self._weights.items():
            if name in arrays:
                held = np.stack(weight.download) if weight.retrieves_all else weight.on_host(weight.downloaded_groups())
                if not arrays[name].flags.writeable:
                    raise popart_runtime_error(f"Cannot read tensor '{name}' into an array that is read-only")
                _viewed_like(held, arrays[name], name, "read")[:] = held.reshape(-1)

    def write(self, arrays: dict[str, Array]) -> None:
        """Changes nothing unless every array fits."""
        uploads = {}
        for name, array in arrays.items():
            if name not in self._weights:
                getLogger().warn(f"writeWeights skips '{name}', which is no weight{did_you_mean(name, self._weights)}")
                continue
            weight = self._weights[name]
            flat = _viewed_like(weight.on_host(weight.upload), array, name, "write")
            uploads[name] = flat.reshape(weight.upload.shape).copy()
            if weight.variable is None and not np.array_equal(uploads[name], weight.upload):
                raise popart_runtime_error(
                    f"Cannot change tensor '{name}': it is a constant, because it decides a shape or belongs to a "
                    "subgraph. Make a new session from the changed model."
                )
        for name, upload in uploads.items():
            self._weights[name].upload = upload

    def reset(self, model: onnx.ModelProto, ignore_unknown: bool) -> None:
        arrays, fills = {}, fills_of(model.graph)
        for tensor in initializers_of(model.graph):
            if tensor.name not in self._weights:
                if ignore_unknown or tensor.name.startswith(PREFIXES["Accum"]):
                    continue
                raise popart_runtime_error(
                    f"resetWeights, no tensor '{tensor.name}' in tensors. To skip what this session does not have, "
                    "pass ignoreWeightsInModelWithoutCorrespondingHostWeight=True."
                )
            weight, value = self._weights[tensor.name], array_of(tensor)
            if tensor.name in fills:
                value = np.broadcast_to(value, fills[tensor.name].shape())
            held = weight.on_host(weight.upload)
            same_type = value.dtype == held.dtype or value.dtype.kind == held.dtype.kind != "f"
            if value.shape != held.shape or not same_type:
                raise popart_runtime_error(
                    f"trying to reset weights using tensor with non matching tensor info. Tensor ID: {tensor.name} is "
                    f"{held.dtype}{list(held.shape)}, but the model has {value.dtype}{list(value.shape)}"
                )
            arrays[tensor.name] = value.astype(held.dtype)
        self.write(arrays)

    def take_initial_values(self, program: _core.Program) -> None:
        """A program holds one value for each variable, so those that differ between groups keep the model's."""
        for variable in program.variables:
            weight = self._weights.get(variable.name)
            if weight and len(weight.groups) == 1:
                weight.upload = np.broadcast_to(variable.initial, weight.upload.shape)

    def downloaded(self) -> dict[str, Array]:
        """The variables as a model holds them, and the constants whose file may have gone or changed since."""
        return {
            name: weight.on_host(weight.downloaded_groups())
            for name, weight in self._weights.items()
            if weight.variable is not None or (name in self._external and not weight.is_fill())
        }
