"""Times one engine on one model. Each engine is imported only when it is used, so that its memory is its own."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Run = Callable[[dict[str, NDArray[Any]]], Any]

UNIT = "ONNX Runtime"
INTERPRETER, EMULATOR = "Tilestep, interpreter", "Tilestep, emulator"
ENGINES = (UNIT, "onnx.reference", INTERPRETER, EMULATOR)


def _prepare(engine: str, model: str, threads: int, tiles: int, precision: str) -> Run:
    """The result gives a list of outputs. The others' threads are set by the environment."""
    if engine == UNIT:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        runtime = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return lambda inputs: runtime.run(None, inputs)
    if engine in (INTERPRETER, EMULATOR):
        import tilestep

        backend = "emu" if engine == EMULATOR else "interp"
        options_given: dict[str, Any] = {"backend": backend, "tiles": tiles, "precision": precision}
        session = tilestep.Session(model, **options_given)
        return lambda inputs: list(session.run(inputs).values())
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(model)
    return lambda inputs: evaluator.run(None, inputs)


def time_runs(
    engine: str, model: str, inputs: str, threads_each: int, tiles: int, repeats: int, precision: str = "float32"
) -> dict[str, Any]:
    """The seconds up to the first result, the median seconds of a later run, and the first output."""
    arrays = dict(np.load(inputs))
    started = time.perf_counter()
    run = _prepare(engine, model, threads_each, tiles, precision)
    output = run(arrays)[0]
    ends = [time.perf_counter()]
    for _ in range(repeats):
        run(arrays)
        ends.append(time.perf_counter())
    return {"first": ends[0] - started, "warm": statistics.median(np.diff(ends)), "output": output.ravel().tolist()}
