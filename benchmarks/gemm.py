"""One matrix product on Tilestep and on SCALE-Sim, which models a different machine: one systolic array."""

import sys
import tempfile
from pathlib import Path

import onnx

from .layers import matmul
from .processes import Finished, measure, median_run, python_with
from .tables import Tables, markdown

SIZE = 512
_PACKAGES = ("scalesim==3.0.0", "numpy<2")  # Tilestep's own environment has NumPy 2.
_WITHOUT_TRACES = """
import sys
from scalesim.scale_sim import scalesim
config, topology, layout, results = sys.argv[1:]
scalesim(True, False, config, topology, layout, input_type_gemm=True).run_scale(results)
"""


def on_scalesim(size: int, folder: Path) -> Finished:
    topology, layout = folder / "topology.csv", folder / "layout.csv"
    topology.write_text(f"layer, M, N, K,\ngemm, {size}, {size}, {size},\n")
    layout.write_text("layer,\n")
    config = Path(__file__).with_name("scalesim.cfg")
    return measure([python_with("scalesim", _PACKAGES), "-c", _WITHOUT_TRACES, config, topology, layout, folder])


def on_tilestep(size: int, folder: Path) -> Finished:
    onnx.save(matmul(size, size, size, bits=32), folder / "gemm.onnx")
    return median_run([sys.executable, "-m", "tilestep", "run", folder / "gemm.onnx", "--json"])


def table(tilestep: Finished, scalesim: Finished) -> str:
    runs = {"Tilestep: 1,472 tiles, values and cycles": tilestep, "SCALE-Sim: a 32 x 32 array, cycles": scalesim}
    lines = [
        [name, f"{run.seconds:.2f} s", f"{run.seconds / tilestep.seconds:.0f}", f"{run.peak_mib:,.0f} MiB"]
        for name, run in runs.items()
    ]
    return markdown(["simulator", ">whole process", ">ratio", ">peak memory"], lines)


def tables() -> Tables:
    with tempfile.TemporaryDirectory() as folder:
        yield "gemm", table(on_tilestep(SIZE, Path(folder)), on_scalesim(SIZE, Path(folder)))
