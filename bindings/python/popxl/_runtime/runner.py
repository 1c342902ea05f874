"""A compiled Ir, and the state that it has on the device."""

import functools
from collections.abc import Iterable, Mapping

from popart._devices import DeviceInfo
from popart._errors import popart_exception, poplar_application_runtime_error, translated
from popart._executable import make_executable
from popart._option_rules import Api, refuse_unsupported, warn_of_unmodelled
from popart._stepio import HostStream, Sink, Source
from popxl._graph import Ir, Tensor
from popxl._graph.emit import Array
from popxl._graph.weights import Weight
from popxl._runtime.lowering import Lowering
from popxl._runtime.options import set_convolution_hints
from tilestep import _core

_SCALE_OUT_OF_RANGE = "for a log2_scale in"  # How popxl::Pow2Scale names its look-up.


class Runner:
    def __init__(self, ir: Ir, device: DeviceInfo, name: str) -> None:
        refuse_unsupported(ir.options, Api.POPXL)
        needed = ir.ipus_per_replica() * ir.replicas
        if needed > device.numIpus:
            raise popart_exception(f"The Ir needs {needed} IPUs, but the device has {device.numIpus}")
        set_convolution_hints(ir)
        with translated():
            self._lowering = Lowering(ir)
            self.executable = make_executable(self._lowering.program, device, ir.options, name, ir.host_transfers)
        if self.executable.backend != "interp":
            warn_of_unmodelled(ir.options, Api.POPXL)
        ir.freeze()
        self.ir = ir
        self.replicas = ir.replicas
        self.inputs = ir.streams(loaded=True)
        self.outputs = ir.streams(loaded=False)
        self.is_stale = False
        """A run may have changed the variables since the host last fetched them."""
        self._variables = ir.variables()
        self._has_weights = False

    @property
    def read_only_variables(self) -> list[Tensor]:
        return [variable for variable in self._variables if variable.weight.is_read_only]

    def host_shape(self, item: Iterable[int]) -> tuple[int, ...]:
        return (*(size for size in (self.ir.host_transfers, self.replicas) if size > 1), *item)

    def host_stream(self, stream: Tensor) -> HostStream:
        return HostStream(stream.id, stream.spec.dtype, stream.spec.shape, self.ir.host_transfers, self.replicas)

    def run(self, inputs: Mapping[Tensor, Source], outputs: Mapping[Tensor, Sink], name: str = "") -> None:
        if not self._has_weights:
            self.upload_all()
        ids = self._lowering.streams
        sources = {ids[stream, True]: source for stream, source in inputs.items()}
        sinks = {ids[stream, False]: sink for stream, sink in outputs.items()}
        self._set_stale(True)
        self.executable.timing_notice.give()
        with translated():
            try:
                self.executable.run("main", sources, sinks, name)
            except _core.Error as error:
                if _SCALE_OUT_OF_RANGE in str(error):
                    raise poplar_application_runtime_error(str(error)) from None
                raise

    def set_on_host(self, weight: Weight, data: Array) -> None:
        """What a timing-only session writes may come from its outputs, so it never reaches a memory map's file."""
        weight.replace(data, in_file=not self.executable.timing_only)

    def upload_all(self) -> None:
        self._write(self._variables)
        self._has_weights = True
        self._set_stale(False)

    def upload(self, variables: Iterable[Tensor]) -> None:
        """Copies some variables to the device, where the others keep their values."""
        if not self._has_weights:
            self.upload_all()
            return
        self._run_phase("save")  # The load phase will reload every shard, so the buffers must be up to date.
        self._write(variables)

    def fetch_all(self) -> None:
        if read_only := self.read_only_variables:
            raise popart_exception(
                f"Cannot copy weights to the host, because variable '{read_only[0].id}' is a read-only memory map. "
                "Open it with mode 'r+' or 'c'."
            )
        if self._has_weights and not self.executable.timing_only:
            self._run_phase("save")
            with translated():
                for weight, variable in self._on_device(self._variables):
                    weight.gather(self.replicas, functools.partial(self.executable.read_variable, variable))
        self._set_stale(False)

    def _write(self, variables: Iterable[Tensor]) -> None:
        with translated():
            for weight, variable in self._on_device(variables):
                for first, *_ in weight.shard_groups(self.replicas) if self.executable.holds(variable) else []:
                    self.executable.write_variable(variable, weight.held_by(first), first)
        self._run_phase("load")

    def _on_device(self, variables: Iterable[Tensor]) -> list[tuple[Weight, int]]:
        """With their ids in the program, which lacks those that no op uses."""
        ids = self._lowering.variables
        return [(variable.weight, ids[variable]) for variable in variables if variable in ids]

    def _run_phase(self, entry: str) -> None:
        if entry in self._lowering.program.entries:
            with translated():
                self.executable.run(entry)

    def _set_stale(self, is_stale: bool) -> None:
        self.is_stale = is_stale
        for variable in self._variables:
            variable.weight.is_stale = is_stale
