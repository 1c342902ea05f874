"""Tilestep as a standard ONNX backend: the device "CPU" is the interpreter, and "IPU" the emulator."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from tilestep import _core
from tilestep._models import load_model
from tilestep._session import Session

__all__ = ["Backend", "BackendRep", "is_compatible", "prepare", "run_model", "run_node", "supports_device"]

_BACKENDS = {"CPU": "interp", "IPU": "emu"}


def _backend_of(device: str) -> str | None:
    return _BACKENDS.get(device.partition(":")[0])


def _by_name(inputs: Any, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(inputs, Mapping):
        return dict(inputs)
    arrays = [inputs] if isinstance(inputs, np.ndarray | np.generic) else list(inputs)
    if len(arrays) != len(names):
        raise _core.Error(f"the model takes {len(names)} inputs ({', '.join(names)}), but was given {len(arrays)}")
    return dict(zip(names, arrays, strict=True))


class BackendRep(base.BackendRep):
    """A prepared model. It is compiled at its first run, and again only when an input changes a shape."""

    def __init__(self, session: Session) -> None:
        #: For the last run's `cycles`, `figures()` and `profile()`.
        self.session = session
        self._outputs = base.namedtupledict("Outputs", session.output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes the inputs in order or by name. The outputs are in order, and can be indexed by name too."""
        if kwargs:
            raise _core.Error(f"give the options {', '.join(kwargs)} to prepare(), not to run()")
        outputs = self.session.run(_by_name(inputs, self.session.input_names))
        return self._outputs(*(outputs[name] for name in self.session.output_names))


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return _backend_of(device) is not None

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether Tilestep has all the model's operators, and can hold its inputs and outputs."""
        try:
            load_model(model).check_supported()
        except _core.Error:
            return False
        return cls.supports_device(device)

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> BackendRep:
        """Keywords are the options of `tilestep.Session`, such as `tiles=64`. The model may also be a path."""
        backend = _backend_of(device)
        if backend is None:
            raise _core.Error(f"there is no device {device!r}: 'CPU' is the interpreter and 'IPU' the emulator")
        if "backend" in kwargs:
            raise _core.Error("the device chooses the backend: 'CPU' is the interpreter and 'IPU' the emulator")
        # ONNX's test runner passes on the tolerances that it compares with.
        options = {name: value for name, value in kwargs.items() if name not in ("rtol", "atol")}
        return BackendRep(Session(model, backend=backend, **options))

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        """Runs one node, as it is meant in the keyword `opset_version` or else in the newest opset."""
        opset = onnx.helper.make_opsetid("", kwargs.pop("opset_version", _core.newest_opset))
        arrays = _by_name(inputs, [name for name in node.input if name])
        graph = onnx.helper.make_graph(
            [node],
            node.op_type,
            [onnx.ValueInfoProto(name=name) for name in arrays],
            [onnx.ValueInfoProto(name=name) for name in node.output if name],
        )
        return cls.prepare(onnx.helper.make_model(graph, opset_imports=[opset]), device, **kwargs).run(arrays)


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
