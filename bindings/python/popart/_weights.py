"""The host's two copies of a session's weights and optimizer state: one to upload, and one that was downloaded."""

import functools
from dataclasses import dataclass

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
from ._tensor_info import Array


@dataclass
class _Weight:
    variable: int | None
    """None for a constant."""
    groups: list[list[int]]
    """The replicas that share each value."""
    retrieves_all: bool
    upload: Array
    """One value for each group."""
    download: list[Array]
    """One value for each replica. Those that are not retrieved repeat their group's."""

    @classmethod
    def of(cls, variable: int | None, values: Array, settings: VariableSettings, replicas: int) -> "_Weight":
        if settings.getRetrievalMode() is VariableRetrievalMode.AllReduceReplicas:
            raise unsupported("VariableRetrievalMode.AllReduceReplicas", "Use AllReplicas, and reduce on the host.")
        grouping = settings.getReplicaGrouping(replicas)
        download = [values[grouping.getGroupAt(replica)] for replica in range(replicas)]
        retrieves_all = settings.getRetrievalMode() is VariableRetrievalMode.AllReplicas
        return cls(variable, settings.groups(replicas), retrieves_all, values, download)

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


def _values_in_model(request: Request) -> dict[str, Array]:
    """Each initializer's value for each group of replicas."""
    values, fills, replicas = {}, fills_of(request.model.graph), request.options._replicas()
    for tensor in initializers_of(request.model.graph):
        name, settings = tensor.name, request.variable_settings(tensor.name)
        shape = fills[name].shape() if name in fills else settings.shapeOnReplica(tensor.dims, replicas, name)
        values[name] = np.broadcast_to(array_of(tensor), [settings.getGroupCount(replicas), *shape])
    return values


def _initial_state(request: Request, step: _core.Step) -> dict[str, Array]:
    """The value that each of the optimizer's variables starts with, for each group of replicas."""

    @functools.cache
    def variables_on(replica: int) -> list[_core.Variable]:
        return (build_step(request, replica) if replica else step).program.variables

    values = {}
    for index in step.optimizer_state:
        variable = variables_on(0)[index]
        groups = request.variable_settings(variable.name).groups(request.options._replicas())
        value, shape = variable.initial, variable.type.shape
        if len(groups) > 1 and variable.name.startswith(PREFIXES["Accl"]):  # A velocity starts from its weight's decay.
            value = np.stack([np.broadcast_to(variables_on(first)[index].initial, shape) for first, *_ in groups])
        values[variable.name] = np.broadcast_to(value, [len(groups), *shape])
    return values


class HostWeights:
    def __init__(self, request: Request, step: _core.Step) -> None:
        self._keeps_upload = request.options.enableVariablesCaching
        self._external = {tensor.name for tensor in request.model.graph.initializer if is_external(tensor)}
        self._weights: dict[str, _Weight] = {}
        variables = {each.name: (index, each.type.dtype) for index, each in enumerate(step.program.variables)}
        for name, values in (_initial_state(request, step) | _values_in_model(request)).items():
            index, dtype = variables.get(name, (None, values.dtype))
            self._weights[name] = _Weight.of(
                index, values.astype(dtype, copy=False), request.variable_settings(name), request.options._replicas()
            )

    def to_device(self, executable: Executable) -> None:
        for weight in self._weights.values():
            # The program starts with its fills, and a timing-only run does not train them.
            if weight.variable is not None and not (executable.timing_only and weight.is_fill()):
                for group, replicas in enumerate(weight.groups):
                    for replica in replicas:
                        executable.write_variable(weight.variable, np.array(weight.upload[group]), replica)

    def from_device(self, executable: Executable) -> None:
        for weight in self._weights.values():
            if weight.variable is None:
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
                if ignore_unknown:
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
