from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import onnx
import typer
from rich import box
from rich.console import Console
from rich.table import Table

from tilestep._check import check
from tilestep._core import OnnxModel
from tilestep._files import check_destinations, scratch_folder
from tilestep._options import CHOICES, RunOptions, files_read
from tilestep._session import Session
from tilestep.cli._terminal import progress_bar
from tilestep.profile._summary import print_gains

# Sized so that on a Mk2 the host link takes a large share of each batch, but no more than computing can hide.
_ROWS, _FEATURES, _HIDDEN, _LAYERS = 128, 128, 1024, 4
_IO_TILES = 64
_BASE = RunOptions(backend="emu", batches=8, inner_batches=4)


def demo(
    report: Annotated[Path, typer.Option(metavar="FILE.html", help="Where to write it.")] = Path("tilestep-demo.html"),
) -> None:
    """Run the built-in overlap study, and write its report."""
    console = Console(highlight=False, markup=False, soft_wrap=True)
    check_destinations([report], read=files_read(_BASE))
    model = OnnxModel.parse(_perceptron().SerializeToString(), "perceptron", None)
    console.print(
        f"Can IO tiles hide the host's transfers? The model is a {_LAYERS}-layer perceptron on {_ROWS} rows of "
        f"{_FEATURES} features.\n\n1. The emulator against the interpreter, op by op"
    )
    overlapped = {"io_tiles": _IO_TILES, "strategy": "overlap-loops", "batches": 2, "inner_batches": 2}
    with progress_bar("checking") as progress:
        result = check(model, None, _BASE.updated(overlapped), progress=progress)
    console.print(str(result))
    if not result.agrees:
        raise typer.Exit(1)

    console.print(f"\n2. {_BASE.batches} batches of {_BASE.inner_batches} inner batches, with {_IO_TILES} IO tiles")
    variants = {"no IO tiles": _BASE} | {
        strategy: _BASE.updated({"io_tiles": _IO_TILES, "strategy": strategy}) for strategy in CHOICES["strategy"]
    }
    with scratch_folder() as scratch:
        sessions = {
            name: Session(model, options, timing_only=True, profile=scratch / name)
            for name, options in variants.items()
        }
        for name, session in sessions.items():
            with progress_bar(name) as progress:
                session._run_quietly(progress=progress)
        console.print(_side_by_side({name: session.figures() for name, session in sessions.items()}))

        best = min(CHOICES["strategy"], key=lambda strategy: sessions[strategy].cycles)
        console.print(f"3. What limits {best} now?")
        print_gains(sessions[best].what_would_help(), console)
        sessions["no IO tiles"].what_would_help()
        sessions["no IO tiles"].profile().write_html(report, other=sessions[best].profile())
    console.print(f"\n4. {best} beside the run without IO tiles, cycle by cycle: {report.resolve().as_uri()}")


def _perceptron() -> onnx.ModelProto:
    random = np.random.default_rng(0)
    widths = [_FEATURES, *[_HIDDEN] * (_LAYERS - 1), _FEATURES // 4]
    nodes, weights, value = [], [], "x"
    for layer in range(_LAYERS):
        matrix = random.normal(0, (2 / widths[layer]) ** 0.5, widths[layer : layer + 2]).astype(np.float32)
        weights.append(onnx.numpy_helper.from_array(matrix, f"w{layer}"))
        nodes.append(onnx.helper.make_node("MatMul", [value, f"w{layer}"], [f"m{layer}"], f"layer{layer}/matmul"))
        value = f"h{layer}"
        nodes.append(onnx.helper.make_node("Relu", [f"m{layer}"], [value], f"layer{layer}/relu"))
    source, result = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [_ROWS, width])
        for name, width in (("x", widths[0]), (value, widths[-1]))
    )
    graph = onnx.helper.make_graph(nodes, "perceptron", [source], [result], weights)
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)])


def _side_by_side(runs: dict[str, dict[str, Any]]) -> Table:
    table = Table("strategy", box=box.SIMPLE_HEAD)
    for heading in ("cycles", "speed-up", "overlap", "host time hidden"):
        table.add_column(heading, justify="right")
    baseline = next(iter(runs.values()))["cycles"]
    for name, run in runs.items():
        hidden = run["host_time"]["hidden_share"]
        table.add_row(
            name, f"{run['cycles']:,}", f"{baseline / run['cycles']:.2f}x", f"{run['overlap']:.2f}", f"{hidden:.0%}"
        )
    return table
