"""An Ir behind PopART's own API: what `InferenceSession.fromIr` returns, and a `popxl.Session`'s `_pb_session`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from popart._devices import DeviceInfo
from popart._errors import popart_exception, translated
from popart._internal.from_ir import session_from_ir
from popart._stepio import IStepIO, IWeightsIO
from popxl._graph import Ir, TensorType
from popxl._graph.emit import Array
from popxl._graph.weights import Weight
from popxl._runtime.runner import Runner

if TYPE_CHECKING:
    import pva


class IrSession:
    def __init__(self, ir: Ir, deviceInfo: DeviceInfo, name: str = "fromIr") -> None:
        if not isinstance(deviceInfo, DeviceInfo):
            raise TypeError(f"fromIr takes a device from popart.DeviceManager, but was given {deviceInfo!r}")
        self._runner = Runner(ir, deviceInfo, name)

    def prepareDevice(self, loadEngine: bool = True) -> None:
        with translated():
            self._runner.executable.check_fits()

    def setEngineIsLoaded(self, isLoaded: bool) -> None:
        """Every session keeps its own device state, so none has to be loaded again after another has run."""

    def initAnchorArrays(self) -> dict[str, Array]:
        runner = self._runner
        return {
            stream.id: np.zeros(runner.host_shape(stream.spec.shape), stream.spec.dtype) for stream in runner.outputs
        }

    def run(self, stepio: IStepIO, debugName: str = "") -> None:
        runner = self._runner
        inputs = {stream: stepio._source(runner.host_stream(stream)) for stream in runner.inputs}
        outputs = {stream: stepio._sink(runner.host_stream(stream)) for stream in runner.outputs}
        runner.run(inputs, outputs, debugName)

    def weightsFromHost(self) -> None:
        self._runner.upload_all()

    def weightsToHost(self) -> None:
        self._runner.fetch_all()

    def readWeights(self, weights: IWeightsIO) -> None:
        for tensor_id, array in weights._arrays.items():
            data = self._weight(tensor_id).retrieve(self._runner.replicas)
            _check_size(tensor_id, array, data.shape)
            array[...] = data.reshape(array.shape)

    def writeWeights(self, weights: IWeightsIO) -> None:
        for tensor_id, array in weights._arrays.items():
            weight = self._weight(tensor_id)
            _check_size(tensor_id, array, weight.data.shape)
            data = array.astype(weight.data.dtype, casting="same_kind").reshape(weight.data.shape)
            self._runner.set_on_host(weight, data)

    def _weight(self, tensor_id: str) -> Weight:
        tensor = self._runner.ir.main_graph.getTensor(tensor_id)
        if tensor.kind is not TensorType.Variable:
            raise popart_exception(f"Tensor '{tensor_id}' is not a variable")
        return tensor.weight

    def getCycleCount(self, id: str = "") -> int:
        """The length of the last run; 0 on the interpreter."""
        return self._runner.executable.cycles

    def getReport(self) -> pva.Report:
        import pva

        with translated():
            return pva.Report(self._runner.executable.profile())


session_from_ir.register(Ir, IrSession)


def _check_size(tensor_id: str, array: Array, shape: tuple[int, ...]) -> None:
    if array.size != math.prod(shape):
        raise popart_exception(f"The array for variable '{tensor_id}' has shape {array.shape}, but must hold {shape}")
