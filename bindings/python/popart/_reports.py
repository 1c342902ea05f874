"""What a session tells about its program and its runs."""

import contextvars
import functools
import io
import json
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tilestep
from pva._settings import profile_settings
from tilestep import _core
from tilestep._executable import Executable

from ._options import SessionOptions
from ._tensor_info import TensorInfo

# The user's own control flow. Any other call or loop was made by the passes.
_MODEL_CONTROL_FLOW = ("Call", "If", "Loop", "Scan")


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


def _tensors(values: list[tuple[str, Any, list[int]] | None]) -> list[dict[str, str]]:
    return [
        {
            "name": value[0],
            "index": str(index),
            "shape": f"[{' '.join(map(str, value[2]))}]",
            "data_type": TensorInfo(value[1], []).data_type(),
        }
        for index, value in enumerate(values)
        if value is not None
    ]


def ir_as_json(program: _core.Program) -> str:
    """The ops in the layout of PopART's listing. As there, the loops of a step do not show, but only their bodies."""
    graphs: dict[str, list[dict[str, Any]]] = {}
    listed: set[int] = set()

    def ops_of(graph: int) -> Iterator[dict[str, Any]]:
        listed.add(graph)
        for op in program.ops(graph):
            is_structure = op.graphs and op.origin_type not in _MODEL_CONTROL_FLOW
            for callee in (callee for callee in op.graphs if callee not in listed):
                if is_structure:
                    yield from ops_of(callee)
                else:
                    graphs[f"{program.graph_name(callee)}({callee})"] = list(ops_of(callee))
            if not is_structure:
                yield _described(op)

    main = list(ops_of(program.entries["main"]))
    return json.dumps({"maingraph": main, **graphs})


def _described(op: Any) -> dict[str, Any]:
    domain, _, composite = op.composite.rpartition("::")
    placement = {"__ipu_number": op.ipu, "__pipeline_stage": op.stage, "__phase": op.phase}
    return {
        "type": composite or op.kind.title().replace("_", ""),
        "domain": (domain or "ai.onnx") if composite else "tilestep",
        "version": str(op.version),
        "name": "/".join(filter(None, (op.origin_scope, op.origin_name))),
        "inputs": _tensors(op.inputs),
        "outputs": _tensors(op.outputs),
        "attributes": {key: str(value) for key, value in (op.attributes | placement).items() if value is not None},
    }
