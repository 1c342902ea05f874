"""Runs the editable graph. It is what `InferenceSession.fromIr` returns, and what `popxl.Session` is built on."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from popart._devices import DeviceInfo
from popart._errors import popart_exception, translated
from popart._executable import make_executable
from popart._internal.ambiguity import check_unambiguous
from popart._internal.emit import Array
from popart._internal.ir import Ir, Tensor
from popart._internal.lowering import Lowering
from popart._stepio import HostStream, IStepIO, IWeightsIO, Sink, Source

if TYPE_CHECKING:
    import pva


class IrSession:
    def __init__(self, ir: Ir, deviceInfo: DeviceInfo, name: str = "fromIr") -> None:
        if ir.options.enableInplaceAmbiguityChecking:
            for graph in ir.reachable_graphs():
                check_unambiguous(graph)
        needed = ir.ipus_per_replica() * ir.replicas
        if needed > deviceInfo.numIpus:
            raise popart_exception(f"The Ir needs {needed} IPUs, but the device has {deviceInfo.numIpus}")
        with translated():
            self._lowering = Lowering(ir)
            self._executable = make_executable(self._lowering.program, deviceInfo, ir.options, name)
        ir.freeze()
        self._ir = ir
        self._replicas = ir.replicas
        self._has_weights = False
        self.is_stale = False
        """A run may have changed the variables since the host last fetched them."""
        self.inputs = ir.streams(loaded=True)
        self.outputs = ir.streams(loaded=False)

    def host_shape(self, stream: Tensor) -> tuple[int, ...]:
        return (*(size for size in (self._ir.host_transfers, self._replicas) if size > 1), *stream.spec.shape)

    def host_stream(self, stream: Tensor) -> HostStream:
        return HostStream(stream.id, stream.spec.dtype, stream.spec.shape, self._ir.host_transfers, self._replicas)

    def run_streams(self, inputs: Mapping[Tensor, Source], outputs: Mapping[Tensor, Sink], name: str = "") -> None:
        if not self._has_weights:
            self.weightsFromHost()
        ids = self._lowering.streams
        self._set_stale(True)
        with translated():
            self._executable.run(
                "main",
                {ids[stream, True]: source for stream, source in inputs.items()},
                {ids[stream, False]: sink for stream, sink in outputs.items()},
                name,
            )

    def upload(self, variables: Iterable[Tensor]) -> None:
        """Copies some variables to the device, where the others keep their values."""
        if not self._has_weights:
            self.weightsFromHost()
            return
        self._run_phase("save")
        self._write(variables)

    def _write(self, variables: Iterable[Tensor]) -> None:
        with translated():
            for variable in variables:
                slot = variable.weight.remote
                for replica, value in variable.weight.scatter(self._replicas):
                    if slot:
                        self._executable.write_remote(self._lowering.buffers[slot.buffer], slot.entry, value, replica)
                    elif variable in self._lowering.variables:
                        self._executable.write_variable(self._lowering.variables[variable], value, replica)
        self._run_phase("load")

    def _read(self, variable: Tensor, replica: int) -> Array:
        if slot := variable.weight.remote:
            return self._executable.read_remote(self._lowering.buffers[slot.buffer], slot.entry, replica)
        return self._executable.read_variable(self._lowering.variables[variable], replica)

    def _run_phase(self, entry: str) -> None:
        if entry in self._lowering.program.entries:
            with translated():
                self._executable.run(entry)

    def _set_stale(self, is_stale: bool) -> None:
        self.is_stale = is_stale
        for variable in self._ir.variables():
            variable.weight.is_stale = is_stale

    @property
    def read_only_variables(self) -> list[Tensor]:
        return [variable for variable in self._ir.variables() if variable.weight.is_read_only]

    def prepareDevice(self, loadEngine: bool = True) -> None:
        with translated():
            self._executable.check_fits()

    def initAnchorArrays(self) -> dict[str, Array]:
        return {stream.id: np.zeros(self.host_shape(stream), stream.spec.dtype) for stream in self.outputs}

    def run(self, stepio: IStepIO, debugName: str = "") -> None:
        inputs = {stream: stepio._source(self.host_stream(stream)) for stream in self.inputs}
        outputs = {stream: stepio._sink(self.host_stream(stream)) for stream in self.outputs}
        self.run_streams(inputs, outputs, debugName)

    def weightsFromHost(self) -> None:
        self._write(self._ir.variables())
        self._has_weights = True
        self._set_stale(False)

    def weightsToHost(self) -> None:
        if read_only := self.read_only_variables:
            raise popart_exception(
                f"Cannot copy weights to the host, because variable '{read_only[0].id}' is a read-only memory map. "
                "Open it with mode 'r+' or 'c'."
            )
        if self._has_weights and not self._executable.timing_only:
            self._run_phase("save")
            with translated():
                for variable in self._ir.variables():
                    if variable.weight.remote or variable in self._lowering.variables:
                        variable.weight.gather(self._replicas, functools.partial(self._read, variable))
        self._set_stale(False)

    def readWeights(self, weights: IWeightsIO) -> None:
        for tensor_id, array in weights._arrays.items():
            array[...] = self._variable(tensor_id).weight.retrieve(self._replicas).reshape(array.shape)

    def writeWeights(self, weights: IWeightsIO) -> None:
        for tensor_id, array in weights._arrays.items():
            weight = self._variable(tensor_id).weight
            weight.replace(array.astype(weight.data.dtype, casting="same_kind").reshape(weight.data.shape))

    def _variable(self, tensor_id: str) -> Tensor:
        tensor = self._ir.main_graph.getTensor(tensor_id)
        if tensor not in self._ir.variables():
            raise popart_exception(f"Tensor '{tensor_id}' is not a variable")
        return tensor

    def getCycleCount(self, id: str = "") -> int:
        """The length of the last run; 0 on the interpreter."""
        return self._executable.cycles

    def getReport(self) -> pva.Report:
        import pva

        with translated():
            return pva.Report(self._executable.profile())
