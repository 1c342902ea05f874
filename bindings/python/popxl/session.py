from __future__ import annotations

import math
import os
import reprlib
from collections.abc import Iterable, Mapping
from types import TracebackType
from typing import Any, TypeAlias

import numpy as np

import popart
import popxl._graph as _ir
from popxl import dtypes
from popxl._graph.emit import Array
from popxl._host_data import to_device, to_host
from popxl._runtime.session import IrSession
from popxl.ir import Ir
from popxl.streams import DeviceToHostStream, HostToDeviceStream, Stream
from popxl.tensor import Constant, HostScalarTensor, Tensor, Variable
from popxl.utils import to_numpy
from tilestep._names import did_you_mean

__all__ = ["Session", "d2hStreamBufferMaps", "h2dStreamBufferMaps"]

h2dStreamBufferMaps: TypeAlias = Mapping[HostToDeviceStream, HostScalarTensor]
d2hStreamBufferMaps: TypeAlias = Mapping[DeviceToHostStream, Array]

_MODEL_COMPUTE_TILES = 4


def _make_device(description: str, ir: Ir) -> popart.DeviceInfo:
    """A detached device with enough IPUs."""
    needed = ir._pb_ir.ipus_per_replica() * ir.instance_replication_factor
    ipus = 1 << (needed - 1).bit_length()
    manager = popart.DeviceManager()
    description = os.environ.get("POPXL_OFFLINE_DEVICE") or description
    if description == "cpu":
        if ipus > 1:
            raise ValueError(
                f"For a cpu device, multiple devices are not supported, but the Ir needs {needed}. Use 'ipu_model'."
            )
        device = manager.createCpuDevice()
    elif description == "ipu_model":
        tiles = _MODEL_COMPUTE_TILES + ir._pb_ir.options.numIOTiles
        device = manager.createIpuModelDevice({"numIPUs": ipus, "tilesPerIPU": tiles})
    elif description == "ipu_hw":
        device = manager.acquireAvailableDevice(ipus)
    else:
        try:
            device = manager.createOfflineIpuFromSystemString(str(description), ipus)
        except popart.popart_exception:
            hint = did_you_mean(str(description), ["cpu", "ipu_model", "ipu_hw", "ipu2", "ipu21"])
            raise ValueError(f"Incorrect device type provided: {description!r}{hint}") from None
    device.detach()
    return device


class Session:
    """Compiles an Ir, which cannot be changed afterwards, and runs it inside `with session:`.

    The device "cpu" is the interpreter. "ipu_model" is the emulator with four compute tiles to an IPU, and "ipu_hw" is
    the emulator with whole chips.
    """

    def __init__(
        self, ir: Ir, device_desc: str | popart.DeviceInfo = "cpu", weights_to_host_on_exit: bool = True
    ) -> None:
        if not isinstance(ir, Ir):
            raise TypeError(f"A Session needs a popxl.Ir, but was given {ir!r}")
        if not ir._pb_ir.main_graph.ops:
            raise RuntimeError(f"The Ir {ir} has no graphs to run: its main graph has no ops")
        self._ir = ir
        self._owns_device = not isinstance(device_desc, popart.DeviceInfo)
        self._device = device_desc if isinstance(device_desc, popart.DeviceInfo) else _make_device(device_desc, ir)
        self.weights_to_host_on_exit = weights_to_host_on_exit
        self._was_attached_stack: list[bool] = []
        self._pb_session = IrSession(ir._pb_ir, self._device)
        self._pb_session.prepareDevice()
        self._runner = self._pb_session._runner

    @property
    def ir(self) -> Ir:
        return self._ir

    @property
    def is_attached(self) -> bool:
        return self._device.isAttached

    def __enter__(self) -> Session:
        """If detached, attaches and copies the variables to the device."""
        was_attached = self.is_attached
        if not was_attached:
            self._attach()
            try:
                self.weights_from_host()
            except BaseException:
                self._device.detach()
                raise
        self._was_attached_stack.append(was_attached)
        return self

    def __exit__(
        self, exc_type: type[BaseException] | None, exc_value: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if self._was_attached_stack.pop():
            return
        with self._device:
            if exc_type is None and self.weights_to_host_on_exit and not self._runner.read_only_variables:
                self.weights_to_host()

    def _attach(self) -> None:
        if self._device.attach():
            return
        if not self._owns_device:
            raise RuntimeError(f"Could not attach to {self._device}: another session holds one of its IPUs")
        self._device = popart.DeviceManager().acquireAvailableDevice(self._device.numIpus)

    def _set_device(self, device: popart.DeviceInfo) -> None:
        self._device = device

    def _check_attached(self, action: str) -> None:
        if not self.is_attached:
            raise ValueError(f"Must be attached to device before calling {action}. Use `with session:`.")

    def expected_inputs(self) -> set[HostToDeviceStream]:
        return set(map(HostToDeviceStream._from_pb, self._runner.inputs))

    def create_host_outputs(self) -> dict[DeviceToHostStream, Array]:
        return {
            stream: np.zeros(self._runner.host_shape(stream.shape), stream.dtype.as_numpy())
            for stream in map(DeviceToHostStream._from_pb, self._runner.outputs)
        }

    def run(
        self, inputs: h2dStreamBufferMaps | None = None, downcast_inputs: bool = True
    ) -> dict[DeviceToHostStream, Array]:
        """Runs the main graph once. Host arrays have axes for the transfers and the replicas, each only if above 1."""
        outputs = self.create_host_outputs()
        self.run_with_outputs(inputs, outputs, downcast_inputs)
        return outputs

    def run_with_outputs(
        self,
        inputs: h2dStreamBufferMaps | None = None,
        outputs: d2hStreamBufferMaps | None = None,
        downcast_inputs: bool = True,
    ) -> None:
        """Like `run`, but fills the given arrays."""
        self._check_attached("run")
        sources = self._validate_run_inputs(inputs or {}, downcast_inputs)
        self._runner.run(sources, self._validate_run_outputs(outputs or {}))

    def _validate_run_inputs(self, inputs: h2dStreamBufferMaps, downcast: bool = True) -> dict[_ir.Tensor, Array]:
        _check_streams("inputs", inputs, self.expected_inputs())
        return {stream._pb_tensor: self._source(stream, data, downcast) for stream, data in inputs.items()}

    def _validate_run_outputs(self, outputs: d2hStreamBufferMaps) -> dict[_ir.Tensor, Array]:
        _check_streams("outputs", outputs, map(DeviceToHostStream._from_pb, self._runner.outputs))
        return {stream._pb_tensor: self._sink(stream, array) for stream, array in outputs.items()}

    def _full_input_shape(self, shape: Iterable[int]) -> tuple[int, ...]:
        return self._runner.host_shape(shape)

    def _source(self, stream: HostToDeviceStream, data: HostScalarTensor, downcast: bool) -> Array:
        is_typed = hasattr(data, "dtype")
        has_other_type = is_typed and dtypes.dtype.as_dtype(data) is not stream.dtype
        array = to_device(to_numpy(data, None if has_other_type else stream.dtype, downcast, copy=False))
        if not is_typed and not stream.dtype.is_floating_point and not np.array_equal(array, np.asarray(data)):
            raise ValueError(f"The input for {stream} has numbers that its dtype cannot hold: {reprlib.repr(data)}")
        self._check_shape("input", stream, array.shape)
        return self._runner.host_stream(stream._pb_tensor).accept(array)

    def _sink(self, stream: DeviceToHostStream, array: Array) -> Array:
        if not isinstance(array, np.ndarray) or not array.flags.writeable:
            raise TypeError(f"The output for stream {stream.tensor_id} is filled in place: give a writable NumPy array")
        self._check_shape("output", stream, array.shape)
        return to_device(array)

    def _check_shape(self, role: str, stream: Stream, shape: tuple[int, ...]) -> None:
        transfers, replicas = self._ir.num_host_transfers, self._ir.replication_factor
        expected = self._runner.host_shape(stream.shape)
        leading = len(expected) - len(stream.shape)
        subject = f"{role} stream {stream.tensor_id}: the array has shape {shape}, but {expected} is expected"
        if transfers > 1 and shape[:1] < (transfers,):
            raise ValueError(f"Dimension 0 must be at least num_host_transfers = {transfers} for {subject}")
        if replicas > 1 and shape[leading - 1 : leading] != (replicas,):
            raise ValueError(f"Dimension {leading - 1} must be replication_factor = {replicas} for {subject}")
        if shape[leading:] != stream.shape and not math.prod(shape[leading:]) == math.prod(stream.shape) == 1:
            raise ValueError(f"Shape mismatch for {subject}")

    def weights_from_host(self) -> None:
        self._check_attached("weights_from_host")
        self._runner.upload_all()

    def weights_to_host(self) -> None:
        self._check_attached("weights_to_host")
        self._runner.fetch_all()

    def get_tensor_data(self, tensor: Variable | Constant) -> Array:
        return self.get_tensors_data([tensor])[tensor]

    def get_tensors_data(self, tensors: Iterable[Variable | Constant]) -> dict[Tensor, Array]:
        """The contents of variables and constants. While attached, variables are fetched if a run has happened."""
        tensors = list(tensors)
        for tensor in tensors:
            self._check_own(tensor, Variable, Constant)
        if self.is_attached and self._runner.is_stale and any(isinstance(t, Variable) for t in tensors):
            self.weights_to_host()
        return {tensor: to_host(self._host_copy(tensor)) for tensor in tensors}

    def _host_copy(self, tensor: Tensor) -> Array:
        if isinstance(tensor, Constant):
            return tensor._pb_tensor.data.copy()
        return tensor._pb_tensor.weight.retrieve(self._ir.replication_factor)

    def write_variable_data(self, tensor: Variable, data: HostScalarTensor) -> None:
        self.write_variables_data({tensor: data})

    def write_variables_data(self, tensors: Mapping[Variable, HostScalarTensor]) -> None:
        """Sets variables on the host and, while attached, on the device. If one is refused, none is set."""
        for tensor in tensors:
            self._check_own(tensor, Variable)
        arrays = {variable._pb_tensor: self._variable_data(variable, data) for variable, data in tensors.items()}
        for variable, array in arrays.items():
            self._runner.set_on_host(variable.weight, array)
        if self.is_attached:
            self._runner.upload(arrays)

    def _variable_data(self, variable: Variable, data: HostScalarTensor) -> Array:
        if variable.retrieval_mode == "all_replicas" and variable.replica_grouping.group_size > 1:
            raise NotImplementedError(
                f"{variable} retrieves all replicas and has groups of several, so it cannot be written"
            )
        if hasattr(data, "dtype") and dtypes.dtype.as_dtype(data) is not variable.dtype:
            raise TypeError(f"The dtype of the data, {dtypes.dtype.as_dtype(data)}, is not that of {variable}")
        array = to_numpy(data, variable.dtype)
        if array.shape != variable.shape_on_host:
            raise ValueError(f"The shape of the data is {array.shape}, but {variable} needs {variable.shape_on_host}")
        return to_device(array)

    def _check_own(self, tensor: Any, *kinds: type[Tensor]) -> None:
        if not isinstance(tensor, kinds):
            raise TypeError(f"Tensor {tensor!r} is not a {' or a '.join(kind.__name__ for kind in kinds)}")
        if tensor.ir is not self._ir:
            raise ValueError(f"Tensor {tensor!r} belongs to another Ir than this session's")


def _check_streams(role: str, given: Iterable[Stream], expected: Iterable[Stream]) -> None:
    given, expected = set(given), set(expected)
    if given != expected:
        unexpected, missing = sorted(map(repr, given - expected)), sorted(map(repr, expected - given))
        raise ValueError(f"Unexpected/Missing {role}.\n  Unexpected: {unexpected}\n  Missing: {missing}")
