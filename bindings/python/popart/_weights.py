"""The host's two copies of a session's weights and optimizer state: one to upload, and one that was downloaded."""

import functools
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from tilestep import _core
from tilestep._executable import Executable

from ._enums import VariableRetrievalMode
from ._errors import popart_exception, popart_runtime_error, unsupported
from ._initializers import array_of, external_place, fills_of, is_external, set_array, set_external_place
from ._model import initializers_of, write_file
from ._prefixes import split_state_id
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
        return np.stack([self.download[group[0]] for group in self.groups])

    def on_host(self, per_group: Array) -> Array:
        """As a model holds it: without the groups' dimension if there is one group."""
        return per_group if len(self.groups) > 1 else per_group[0, ...]


def _same_bytes(name: str, given: Array, held: Array, action: str) -> Array:
    """A flat view of `given` with the type of `held`."""
    if given.nbytes != held.nbytes:
        raise popart_runtime_error(
            f"Cannot {action} tensor '{name}': it has {held.nbytes} bytes ({held.dtype}{list(held.shape)}), but the "
            f"array has {given.nbytes} ({given.dtype}{list(given.shape)})"
        )
    if given.dtype != held.dtype and given.dtype.itemsize == held.dtype.itemsize:
        return given.reshape(-1)
    return given.reshape(-1).view(held.dtype)


class HostWeights:
    def __init__(self, request: Request, step: _core.Step) -> None:
        self._model, self._options = request.model, request.options
        self._weights: dict[str, _Weight] = {}
        replicas, variables = self._options._replicas(), step.program.variables
        ids = {variable.name: index for index, variable in enumerate(variables)}
        initializers = {tensor.name: tensor for tensor in initializers_of(self._model.graph)}
        fills = fills_of(self._model.graph)
        variables_on = functools.cache(
            lambda replica: build_step(request, replica).program.variables if replica else variables
        )

        for name in [*initializers, *(variables[index].name for index in step.optimizer_state)]:
            state = split_state_id(name)
            settings = request.metadata.variable_settings(state[1] if state else name)
            if name in initializers:
                value = array_of(initializers[name])
                shape = fills[name].shape() if name in fills else settings.shapeOnReplica(value.shape, replicas, name)
            else:
                value, shape = variables[ids[name]].initial, variables[ids[name]].type.shape
                if value.any():  # It may follow from the weight, and so differ between groups.
                    initial = [variables_on(first)[ids[name]].initial for first, *_ in settings.groups(replicas)]
                    value = np.stack([np.broadcast_to(each, shape) for each in initial])
            if name in ids:
                value = value.astype(variables[ids[name]].type.dtype, copy=False)
            values = np.broadcast_to(value, [settings.getGroupCount(replicas), *shape])
            self._weights[name] = _Weight.of(ids.get(name), values, settings, replicas)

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
            if not self._options.enableVariablesCaching:
                weight.upload = weight.downloaded_groups()

    def read(self, arrays: dict[str, Array]) -> None:
        for name, weight in self._weights.items():
            if name in arrays:
                held = np.stack(weight.download) if weight.retrieves_all else weight.on_host(weight.downloaded_groups())
                _same_bytes(name, arrays[name], held, "read")[:] = held.reshape(-1)

    def write(self, arrays: dict[str, Array]) -> None:
        """Changes nothing unless every array fits."""
        uploads = {
            name: _same_bytes(name, arrays[name], weight.on_host(weight.upload), "write")
            for name, weight in self._weights.items()
            if name in arrays
        }
        for name, flat in uploads.items():
            weight = self._weights[name]
            weight.upload = flat.astype(weight.upload.dtype).reshape(weight.upload.shape)

    def reset(self, model: onnx.ModelProto, ignore_unknown: bool) -> None:
        arrays, fills = {}, fills_of(model.graph)
        for tensor in initializers_of(model.graph):
            if tensor.name not in self._weights:
                if ignore_unknown:
                    continue
                raise popart_runtime_error(f"resetWeights, no tensor '{tensor.name}' in tensors")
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

    def _is_saved(self, name: str) -> bool:
        state, options = split_state_id(name), self._options
        if state is None:
            return True
        accumulates = state[0] == "Accum"
        return not (
            options.disableGradAccumulationTensorStreams if accumulates else options.disableOptimizerStateTensorStreams
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model with the downloaded values. Those of external tensors go to their own files."""
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        tensors = {tensor.name: tensor for tensor in initializers_of(model.graph)}
        files: dict[Path, bytearray] = {}
        for name, weight in self._weights.items():
            if weight.variable is None or not self._is_saved(name):
                continue
            value = weight.on_host(weight.downloaded_groups())
            if name in tensors:
                value = value.astype(onnx.helper.tensor_dtype_to_np_dtype(tensors[name].data_type), copy=False)
            if name in tensors and is_external(tensors[name]):
                file, offset = external_place(tensors[name])
                if file not in files:
                    files[file] = bytearray(file.read_bytes())
                files[file][offset : offset + value.nbytes] = value.tobytes()
            else:
                set_array(tensors[name] if name in tensors else model.graph.initializer.add(name=name), value)
        model.ir_version = max(model.ir_version, 4)  # Before that, every initializer had to be an input too.
        for file, content in files.items():
            write_file(file, bytes(content))
        write_file(path, model.SerializeToString())

    def move_external_data(self, source: str | os.PathLike[str], destination: str | os.PathLike[str]) -> None:
        """Copies a file of external tensors, and saves them to the copy from now on."""
        if not Path(source).is_file():
            raise popart_exception(f"Tensor location '{source}' does not exist")
        if Path(destination).exists():
            raise popart_exception(f"Tensor location '{destination}' already exists")
        external = filter(is_external, initializers_of(self._model.graph))
        moved = [tensor for tensor in external if external_place(tensor)[0].resolve() == Path(source).resolve()]
        if not moved:
            raise popart_exception(
                f"No ONNX model initializers have external location set to 'fromLocation' '{source}'"
            )
        write_file(destination, Path(source).read_bytes())
        for tensor in moved:
            set_external_place(tensor, destination, external_place(tensor)[1])
