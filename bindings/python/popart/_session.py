"""InferenceSession and TrainingSession."""

import copy
import dataclasses
import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

import pva
from tilestep import _core, _settings
from tilestep._executable import Executable
from tilestep._names import did_you_mean

from . import _reports
from ._arguments import call_overload, checked, integers
from ._checkpoints import Checkpoints, rename_velocities
from ._checks import check_before_compiling
from ._dataflow import DataFlow
from ._devices import DeviceInfo
from ._enums import DeviceConnectionType, IrSerializationFormat
from ._errors import OutOfMemoryException, popart_exception, popart_runtime_error, translated
from ._executable import make_executable
from ._export import export_program, load_program
from ._host_io import HostIO
from ._internal.from_ir import session_from_ir
from ._ir_listing import ir_as_json
from ._model import ModelSource, load_model
from ._optimizers import Optimizer
from ._options import SessionOptions
from ._patterns import Patterns
from ._request import Request
from ._step import build_step
from ._stepio import IStepIO, IWeightsIO
from ._tensor_info import Array, InputShapeInfo, TensorInfo
from ._warnings import warn_of_unmodelled_settings, warn_of_unused_settings
from ._weights import HostWeights

__all__ = ["InferenceSession", "TrainingSession"]

T = TypeVar("T")

_MAIN = "main"


def _copied(value: T | None, kind: type[T], what: str) -> T:
    return kind() if value is None else copy.deepcopy(checked(value, kind, what))


class Session:
    """What both kinds of session share. The constructor transforms the graph, and `prepareDevice` compiles it."""

    def __init__(
        self,
        fnModel: ModelSource,
        dataFlow: DataFlow,
        deviceInfo: DeviceInfo,
        inputShapeInfo: InputShapeInfo | None,
        patterns: Patterns | None,
        userOptions: SessionOptions | None,
        name: str,
        loss: str = "",
        optimizer: Optimizer | None = None,
    ) -> None:
        if deviceInfo is None:
            raise popart_exception(f"Must pass a valid deviceInfo to {type(self).__name__}")
        self._device = checked(deviceInfo, DeviceInfo, "deviceInfo")
        # Setting every field again checks the dicts that were edited in place.
        self._options = dataclasses.replace(_copied(userOptions, SessionOptions, "userOptions"))
        self._request = Request(
            rename_velocities(load_model(fnModel), optimizer),
            copy.deepcopy(checked(dataFlow, DataFlow, "dataFlow")),
            deviceInfo,
            _copied(inputShapeInfo, InputShapeInfo, "inputShapeInfo"),
            _copied(patterns, Patterns, "patterns"),
            self._options,
            loss,
            copy.deepcopy(optimizer),
        )
        self._name = name
        self._build(weightless=bool(_settings.ambient().timing_only))
        self._types = self._step.types
        warn_of_unused_settings(self._request, self._step)
        self._host_io = HostIO(self._request, self._step)
        self._weights = HostWeights(self._request, self._step, is_lazy=self._is_weightless)
        self._checkpoints = Checkpoints(self._request.model, self._options)
        self._executable: Executable | None = None
        self._replay: _reports.Replay | None = None
        self._has_run = False
        self._seed = 0
        self._weights_uploaded = False
        self._host_weights_in_sync = True

    def _build(self, weightless: bool) -> None:
        self._is_weightless = weightless
        self._step = build_step(self._request, weightless=weightless)
        self._program = self._step.program
        self._reference: _core.Program | None = self._step.reference

    def _take_weights(self) -> None:
        """For a session that was made for timing alone, but turns out to need its values."""
        if self._is_weightless:
            self._build(weightless=False)
            self._weights.take_values(self._step)

    @property
    def dataFlow(self) -> DataFlow:
        return self._request.data_flow

    @property
    def accumulationFactor(self) -> int:
        return self._options._accumulation()

    @property
    def replicationFactor(self) -> int:
        return self._options._replicas()

    def getInfo(self, tensorId: str, /) -> TensorInfo:
        if checked(tensorId, str, "the tensor id") not in self._types:
            raise popart_runtime_error(
                f"TensorInfo for `{tensorId}' not set. The session has no tensor of that id"
                f"{did_you_mean(tensorId, self._types)}"
            )
        return TensorInfo(*self._types[tensorId])

    def initAnchorArrays(self) -> dict[str, Array]:
        """An array for each anchor, for `run` to fill."""
        return self._host_io.anchor_arrays()

    def _compile(self) -> Executable:
        executable = make_executable(
            self._program,
            self._device,
            self._options,
            self._name,
            self._request.data_flow.batchesPerStep(),
            self._options._accumulation(),
            self._reference,
        )
        if executable.backend != "interp":
            warn_of_unmodelled_settings(self._request)
        return executable

    def prepareDevice(self, loadEngine: bool = True) -> None:
        """Compiles the program and, unless `loadEngine` is false, attaches to the device."""
        if self._executable is None:
            if not _settings.ambient().timing_only:
                self._take_weights()
            check_before_compiling(self._request, self._program)
            if not self._options.compileEngine:
                return
            self._load(self._compile())
        if loadEngine and self._is_online:
            self.loadEngineAndConnectStreams()

    def _load(self, executable: Executable) -> None:
        try:
            executable.check_fits()
        except _core.OutOfMemory as error:
            raise OutOfMemoryException(error, _reports.profile_path(self._options, self._name)) from None
        with translated():
            self._upload_hyperparameters(executable)
            self._host_io.upload_synthetic_data(executable)
            self._weights.to_device(executable)
        self._executable = executable
        self._replay = _reports.Replay(self._compile) if executable.backend == "interp" else None

    def _upload_hyperparameters(self, executable: Executable) -> None:
        if self._request.optimizer:
            optimizer = self._request.optimizer._native()
            for each in self._step.hyper_parameters:
                executable.write_variable(
                    each.variable, np.array(optimizer.get(each.name, each.weight).value, np.float32)
                )

    @property
    def _is_online(self) -> bool:
        return self._device.connectionType is not DeviceConnectionType.Never

    def _check_online(self) -> None:
        if not self._is_online:
            raise popart_runtime_error("Offline IPU device is not configured for execution")

    @contextmanager
    def _on_device(self, method: str) -> Iterator[Executable]:
        """The loaded program, for one of the methods that need it."""
        self._check_online()
        if self._executable is None:
            raise popart_runtime_error(f"Devicex::prepare() must be called before {method}() is called.")
        if not self._device.attach():
            raise popart_runtime_error(f"Failed to attach to device {self._device.id}: another device holds its IPUs")
        with translated():
            yield self._executable

    def loadEngineAndConnectStreams(self) -> None:
        with self._on_device("loadEngineAndConnectStreams"):
            pass

    def run(self, *args: Any, **kwargs: Any) -> None:
        """`run(stepio, debugName="")` runs one step. A `programHandle` in front names another entry point."""

        def run_main(stepio: IStepIO, debugName: str = "") -> None:
            self._run(_MAIN, stepio, debugName)

        def run_named(programHandle: str, stepio: IStepIO, debugName: str = "") -> None:
            if programHandle not in self._program.entries:
                raise popart_runtime_error(
                    f"Program {programHandle} not found. This session has no such entry point"
                    f"{did_you_mean(programHandle, self._program.entries)}"
                )
            self._run(programHandle, stepio, debugName)

        call_overload("run", (run_main, run_named), args, kwargs)

    def _run(self, entry: str, stepio: IStepIO, name: str) -> None:
        self._check_online()
        if self._request.is_training and self._request.model.graph.initializer and not self._weights_uploaded:
            raise popart_runtime_error(
                "Must call weightsFromHost before run as the model has initializers and the session has been created "
                "in training mode"
            )
        with self._on_device("run") as executable:
            if not self._has_run:
                self._host_io.check_counts(stepio)
            sources, sinks = self._host_io.sources(stepio), self._host_io.sinks(stepio)
            self._host_weights_in_sync = False
            if self._options.enableStochasticRounding:
                self._seed_rounding(executable)
            executable.timing_notice.give()
            executable.run(entry, sources, sinks, name)
        self._has_run = True
        if self._replay:
            self._replay.note_run(entry, name)

    def _seed_rounding(self, executable: Executable) -> None:
        """Each run rounds by the seed that it starts with. Random ops move the seed on; without them, this does."""
        seed = self.getRandomSeed()
        executable.seed_rounding(seed)
        self._seed = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])

    def weightsFromHost(self) -> None:
        """Uploads the initial weights and optimizer state, or those last written or saved by `modelToHost`."""
        with self._on_device("weightsFromHost") as executable:
            self._weights.to_device(executable)
        self._weights_uploaded = True

    def weightsToHost(self) -> None:
        with self._on_device("weightsToHost") as executable:
            self._weights.from_device(executable)
        self._host_weights_in_sync = True

    def readWeights(self, weightsIo: IWeightsIO, /) -> None:
        """Fills the arrays with what `weightsToHost` last downloaded."""
        self._weights.read(checked(weightsIo, IWeightsIO, "weightsIo")._arrays)

    def _check_writable(self, method: str) -> None:
        if not self._request.has_variables:
            raise popart_runtime_error(f"Cannot call {method} when constantWeights is set")

    def writeWeights(self, weightsIo: IWeightsIO, /) -> None:
        """Changes what the next `weightsFromHost` uploads."""
        self._check_writable("writeWeights")
        self._weights.write(checked(weightsIo, IWeightsIO, "weightsIo")._arrays)

    def resetHostWeights(
        self, modelProtoOrFilename: ModelSource, ignoreWeightsInModelWithoutCorrespondingHostWeight: bool = False
    ) -> None:
        """Takes what the next `weightsFromHost` uploads from a model's initializers."""
        self._check_writable("resetHostWeights")
        model = rename_velocities(load_model(modelProtoOrFilename), self._request.optimizer)
        self._weights.reset(model, ignoreWeightsInModelWithoutCorrespondingHostWeight)
        self._weights_uploaded = False

    def modelToHost(self, fn: str | os.PathLike[str], /) -> None:
        """Saves the model with the device's weights and optimizer state. A session made from it resumes training.

        They are also what the next `weightsFromHost` uploads.
        """
        executable = self._executable
        timing_only = executable.timing_only if executable else bool(_settings.ambient().timing_only)
        if executable and self._is_online:
            self.weightsToHost()
        self._checkpoints.save(self._weights.downloaded(), fn, timing_only)
        if executable and self._is_online and not timing_only:
            self._weights.keep_downloaded()

    def updateExternallySavedTensorLocations(
        self, fromLocation: str | os.PathLike[str], toLocation: str | os.PathLike[str], /
    ) -> None:
        self._checkpoints.move_external_data(fromLocation, toLocation)

    def setRandomSeed(self, seedValue: int) -> None:
        seed = operator.index(seedValue) % 2**64
        if self._step.seed >= 0:
            with self._on_device("setRandomSeed") as executable:
                executable.write_variable(self._step.seed, np.array([seed], "<u8").view("<u4"))
        self._seed = seed

    def getRandomSeed(self) -> int:
        """The seed as it is now. Setting it again later repeats the draws from here on."""
        if self._step.seed < 0:
            return self._seed
        with self._on_device("getRandomSeed") as executable:
            return int(executable.read_variable(self._step.seed).view("<u8")[0])

    def _check_rng_option(self, verb: str) -> None:
        if not self._options.enableLoadAndOffloadRNGState:
            raise popart_runtime_error(
                f"Trying to {verb} the RNG state, but the session option enableLoadAndOffloadRNGState must be "
                "set to True."
            )

    def getRNGState(self) -> list[int]:
        """Random ops and stochastic rounding are functions of the seed alone, so the state is its two words."""
        self._check_rng_option("get")
        return list(divmod(self.getRandomSeed(), 2**32))

    def setRNGState(self, rngValue: list[int]) -> None:
        self._check_rng_option("set")
        words = integers(rngValue)
        if len(words) != 2:
            raise popart_runtime_error(f"setRNGState received {len(words)} values, but getRNGState gives 2")
        self.setRandomSeed(words[0] * 2**32 + words[1])

    def _timed(self) -> Executable:
        if self._executable is None:
            raise popart_runtime_error("Session must have been prepared before a report can be fetched")
        return self._replay.caught_up() if self._replay else self._executable

    def getCycleCount(self, id: str = "") -> int:
        """The length of the last run."""
        if not self._has_run:
            raise popart_runtime_error("Must call run before getCycleCount.")
        if not self._options.instrumentWithHardwareCycleCounter:
            raise popart_runtime_error(
                "SessionOption 'instrumentWithHardwareCycleCounter' must be set to true in order to measure cycle count"
            )
        if id:
            raise popart_runtime_error(f"Invalid id for cycle counter, '{id}'. Only the whole run is counted.")
        with translated():
            return self._timed().cycles

    def getReport(self) -> pva.Report:
        """The compilation and the runs so far."""
        with translated():
            return pva.Report(self._timed().profile())

    def getSummaryReport(self, resetProfile: bool = True) -> str:
        with translated():
            return _reports.summary(self._timed())

    def getSerializedGraph(self) -> bytes:
        self._take_weights()
        return bytes(self._program.serialize())

    def _serializeIr(self, format: IrSerializationFormat) -> str:
        checked(format, IrSerializationFormat, "format")
        return ir_as_json(self._program, self._request.model, self._options)

    def compileAndExport(self, filename: str | os.PathLike[str]) -> None:
        """Compiles the program, and writes it in Tilestep's own format to a file, or into a folder."""
        self.prepareDevice(loadEngine=False)
        self._take_weights()
        export_program(self._program, self._request.model, filename)

    def loadExecutable(self, filename: str | os.PathLike[str]) -> None:
        """Takes the program and the initial weights of a session like this one, for `prepareDevice` to compile."""
        self._program, self._reference = load_program(filename, like=self._program), None
        self._executable, self._is_weightless = None, False
        self._weights.take_initial_values(self._program)


class InferenceSession(Session):
    def __init__(
        self,
        fnModel: ModelSource,
        dataFlow: DataFlow,
        deviceInfo: DeviceInfo,
        inputShapeInfo: InputShapeInfo | None = None,
        patterns: Patterns | None = None,
        userOptions: SessionOptions | None = None,
        name: str = "inference",
    ) -> None:
        super().__init__(fnModel, dataFlow, deviceInfo, inputShapeInfo, patterns, userOptions, name)

    @classmethod
    def fromIr(cls, ir: Any, deviceInfo: DeviceInfo, name: str = "fromIr") -> Any:
        """A session for a program that was built with PopXL."""
        return session_from_ir(ir, deviceInfo, name)

    def getAllTensorIds(self) -> set[str]:
        return set(self._types)

    copyDeviceWeightsToHost = Session.weightsToHost

    def areHostWeightsInSync(self) -> bool:
        return self._host_weights_in_sync

    def markHostWeightsInSync(self) -> None:
        self._host_weights_in_sync = True

    def markHostWeightsOutOfSync(self) -> None:
        self._host_weights_in_sync = False

    def setEngineIsLoaded(self, isLoaded: bool) -> None:
        """Every session keeps its own device state, so none has to be loaded again after another has run."""

    def checkInplacingAmbiguity(self) -> None:
        """An ONNX model has no in-place ops, so it cannot be ambiguous."""


class TrainingSession(Session):
    def __init__(
        self,
        fnModel: ModelSource,
        dataFlow: DataFlow,
        loss: str,
        optimizer: Optimizer,
        deviceInfo: DeviceInfo,
        inputShapeInfo: InputShapeInfo | None = None,
        patterns: Patterns | None = None,
        userOptions: SessionOptions | None = None,
        name: str = "training",
    ) -> None:
        checked(loss, str, "loss")
        checked(optimizer, Optimizer, "optimizer")
        super().__init__(fnModel, dataFlow, deviceInfo, inputShapeInfo, patterns, userOptions, name, loss, optimizer)

    def getTensorIds(self) -> set[str]:
        return set(self._types)

    def updateOptimizerFromHost(self, optimizer: Optimizer, /) -> None:
        """Changes the hyper-parameters that are not constant, for later runs. The optimizer's state is kept."""
        assert self._request.optimizer
        self._request.optimizer._check_replacement(checked(optimizer, Optimizer, "optimizer"))
        self._request.optimizer = copy.deepcopy(optimizer)
        if self._executable is not None:
            with self._on_device("updateOptimizerFromHost") as executable:
                self._upload_hyperparameters(executable)

    def broadcastWeights(self, rootRank: int = 0) -> None:
        """Sends this process's weights to the other processes of a distributed run. There are none."""
        if rootRank != 0:
            raise popart_runtime_error(f"There is one process, so the root rank must be 0, not {rootRank}")
