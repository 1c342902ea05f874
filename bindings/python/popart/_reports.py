"""What a session tells about its program and its runs."""

import contextvars
import functools
import io
import json
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import onnx

import tilestep
from pva._settings import profile_settings
from tilestep import _core
from tilestep._executable import Executable

from ._model import nodes_in, subgraphs_of
from ._options import SessionOptions
from ._tensor_info import TensorInfo

_POPART_TYPES = {"copy": "IpuCopy", "all_reduce": "ReplicatedAllReduce", "variable_write": "CopyVarUpdate"}


def profile_path(options: SessionOptions, engine: str) -> str:
    """Empty unless `autoReport` asks for a file."""
    folder = profile_settings(options.engineOptions, engine).folder
    return str(Path(folder, "profile.pop")) if folder else ""


class Replay:
    """Timing for a session on the interpreter, which has no clock: the emulator repeats its runs without their data.

    Nothing is compiled or run until someone asks.
    """

    def __init__(self, compile_program: Callable[[], Executable]) -> None:
        self._compile = compile_program
        self._context = contextvars.copy_context()  # It holds the machine that `tilestep.configure` chose.
        self._pending: deque[tuple[str, str]] = deque()

    def note_run(self, entry: str, name: str) -> None:
        self._pending.append((entry, name))

    @functools.cached_property
    def _executable(self) -> Executable:
        with tilestep.configure(backend="emu", timing_only=True):
            return self._compile()

    def caught_up(self) -> Executable:
        executable = self._context.run(lambda: self._executable)
        while self._pending:
            entry, name = self._pending.popleft()
            executable.run(entry, name=name)
        return executable


def summary(executable: Executable) -> str:
    from rich.console import Console  # Slow to import, and seldom needed.

    from tilestep.profile._summary import print_summary

    text, figures = io.StringIO(), executable._native.summary()
    assert figures is not None, "only the interpreter has no summary"
    print_summary(figures, Console(file=text, width=120))
    return text.getvalue()


def _tensors(values: list[_core.ListedValue | None]) -> list[dict[str, str]]:
    return [
        {
            "name": value.name,
            "index": str(index),
            "shape": f"[{' '.join(map(str, value.type.shape))}]",
            "data_type": TensorInfo(value.type.dtype, []).data_type(),
        }
        for index, value in enumerate(values)
        if value is not None
    ]


def ir_as_json(program: _core.Program, model: onnx.ModelProto, options: SessionOptions) -> str:
    """The ops in the layout of PopART's listing. As there, the loops of a step do not show, but only their bodies."""
    control_flow = {node.name or node.output[0] for node in nodes_in(model.graph) if node.output and subgraphs_of(node)}
    hidden = {"constant", "variable_read"} | (set() if options.useHostCopyOps else {"host_load", "host_store"})
    graphs: dict[str, list[dict[str, Any]]] = {}
    listed: set[int] = set()

    def ops_of(graph: int) -> Iterator[dict[str, Any]]:
        listed.add(graph)
        for op in _core.list_ops(program, graph):
            made_by_passes = op.graphs and _name_of(op) not in control_flow
            for callee in (callee for callee in op.graphs if callee not in listed):
                if made_by_passes:
                    yield from ops_of(callee)
                else:
                    graphs[f"{_core.graph_name(program, callee)}({callee})"] = list(ops_of(callee))
            if not made_by_passes and op.kind not in hidden:
                yield _described(op)

    main = list(ops_of(program.entries["main"]))
    return json.dumps({"maingraph": main, **graphs})


def _name_of(op: _core.ListedOp) -> str:
    return "/".join(filter(None, (op.origin_scope, op.origin_name)))


def _described(op: _core.ListedOp) -> dict[str, Any]:
    domain, _, composite = op.composite.rpartition("::")
    placement = {"__ipu_number": op.ipu, "__pipeline_stage": op.stage, "__phase": op.phase}
    return {
        "type": composite or _POPART_TYPES.get(op.kind, op.kind.title().replace("_", "")),
        "domain": (domain or "ai.onnx") if composite else "tilestep",
        "version": str(op.version),
        "name": _name_of(op),
        "inputs": _tensors(op.inputs),
        "outputs": _tensors(op.outputs),
        "attributes": {key: str(value) for key, value in (op.attributes | placement).items() if value is not None},
    }
