"""How time and memory grow with the size of a run."""

import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tilestep

from .models import perceptron
from .processes import call
from .tables import Tables, markdown

# What grows tenfold, and the smaller run.
GROWTH: dict[str, dict[str, Any]] = {
    "batches": {"layers": 4, "batches": 20},
    "layers": {"layers": 20, "batches": 4},
    "replicas": {"layers": 4, "batches": 4, "replicas": 4},
    "ipus": {"layers": 40, "batches": 80, "ipus": 4, "pipeline": True, "timing_only": True},
}


def time_session(model: str, options: Mapping[str, Any]) -> tuple[float, float]:
    """The CPU seconds to compile and run, and the MiB of the host's arrays."""
    started = time.process_time()
    session = tilestep.Session(model, **options)
    inputs = {} if options.get("timing_only") else session.with_random_inputs()
    outputs = session.run(inputs)
    return time.process_time() - started, sum(array.nbytes for array in (*inputs.values(), *outputs.values())) / 2**20


def growth_table(growth: Mapping[str, dict[str, Any]], folder: Path, width: int = 256, repeats: int = 3) -> str:
    def run(layers: int, **options: Any) -> tuple[float, float]:
        model = perceptron(folder, layers, width).model
        (seconds, array_mib), process = min(
            call(__name__, "time_session", model=model, options=options) for _ in range(repeats)
        )
        return seconds, process.peak_mib - array_mib

    lines = []
    for key, given in growth.items():
        (small, small_mib), (large, large_mib) = run(**given), run(**given | {key: 10 * given[key]})
        fixed = ", ".join(name if value is True else f"{name} {value}" for name, value in given.items() if name != key)
        times = [f"{small:.2f} s to {large:.2f} s", f"{large / small:.1f}"]
        lines.append(
            [f"{key} {given[key]} to {10 * given[key]}", fixed, *times, f"{small_mib:,.0f} to {large_mib:,.0f} MiB"]
        )
    return markdown(["growing", "fixed", ">CPU time", ">ratio", ">peak memory, less the host's arrays"], lines)


def tables() -> Tables:
    with tempfile.TemporaryDirectory() as folder:
        yield "growth", growth_table(GROWTH, Path(folder))
