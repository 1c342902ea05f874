"""A session's inputs and anchors, as the host serves them during a run."""

import numpy as np

from tilestep import _core
from tilestep._executable import Executable

from ._enums import AnchorReturnTypeId, ReplicatedStreamMode, SyntheticDataMode
from ._model import tensor_ids_of
from ._request import Request
from ._stepio import HostStream, IStepIO, Sink, Source
from ._tensor_info import Array


def _random_data(generator: np.random.Generator, mode: SyntheticDataMode, port: _core.Port) -> Array:
    if port.dtype.kind in "iu" and mode is SyntheticDataMode.RandomUniform:
        limits = np.iinfo(port.dtype)
        return np.asarray(generator.integers(limits.min, limits.max, port.shape, port.dtype, endpoint=True))
    if port.dtype.kind in "iub":  # Integers are often indices, so they are kept in any table's range.
        return generator.integers(0, 2, port.shape).astype(port.dtype)
    if mode is SyntheticDataMode.RandomNormal:
        return generator.standard_normal(port.shape).astype(port.dtype)
    return generator.uniform(-1, 1, port.shape).astype(port.dtype)


class HostIO:
    def __init__(self, request: Request, step: _core.Step) -> None:
        self._request, self._step = request, step
        self._replicas = request.options._replicas()
        self._inputs: dict[int, HostStream] = {}
        self._outputs: dict[int, HostStream] = {}
        if request.options.syntheticDataMode is SyntheticDataMode.Off:
            for name, port in step.inputs.items():
                broadcast = request.inputs[name].replicatedStreamMode() is ReplicatedStreamMode.Broadcast
                self._inputs[port.stream] = self._stream(name, port, broadcast)
            self._outputs = {port.stream: self._stream(name, port) for name, port in step.anchors.items()}

    def _stream(self, name: str, port: _core.Port, broadcast: bool = False) -> HostStream:
        return HostStream(name, port.dtype, tuple(port.shape), port.transfers, self._replicas, broadcast)

    def anchor_arrays(self) -> dict[str, Array]:
        arrays, ports = {}, self._step.anchors
        batches, accumulation = self._request.data_flow.batchesPerStep(), self._request.options._accumulation()
        for name, anchor in self._request.anchors.items():
            leading = [self._replicas]
            if anchor.id() in (AnchorReturnTypeId.All, AnchorReturnTypeId.EveryN):
                leading = [batches // (anchor._period or 1), accumulation, *leading]
            arrays[name] = np.zeros([size for size in leading if size > 1] + list(ports[name].shape), ports[name].dtype)
        return arrays

    def upload_synthetic_data(self, executable: Executable) -> None:
        """Every micro-batch sees the same data. `SyntheticDataMode.Zeros` needs none, since variables start so."""
        mode, generator = self._request.options.syntheticDataMode, np.random.default_rng(0)
        if mode in (SyntheticDataMode.RandomNormal, SyntheticDataMode.RandomUniform):
            for port in self._step.inputs.values():
                executable.write_variable(port.variable, _random_data(generator, mode, port))

    def check_counts(self, stepio: IStepIO) -> None:
        known = tensor_ids_of(self._request.model.graph) | {*self._step.types, *self._request.anchors}
        computed = {name for node in self._request.model.graph.node for name in node.output}
        stepio._check_counts(list(self._inputs.values()), list(self._outputs.values()), known, computed)

    def sources(self, stepio: IStepIO) -> dict[int, Source]:
        return {stream: stepio._source(host) for stream, host in self._inputs.items()}

    def sinks(self, stepio: IStepIO) -> dict[int, Sink]:
        return {stream: stepio._sink(host) for stream, host in self._outputs.items()}
