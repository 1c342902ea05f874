"""Sets the cycles of each ONNX operator, and of its gradient, against what its arithmetic and its bytes call for."""

import math
import sys
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

import popart
import tilestep
from tilestep._settings import resolve_target

from .operator_cases import CASES, Case, Input, Operand
from .tables import Tables, markdown

MK2 = tomllib.loads(resolve_target("mk2").to_toml())
TILES = MK2["tile"]["count"]
STEP_CYCLES = 300
"""About what an empty compute set or exchange takes."""
LIMIT = 20
ALSO_LISTED = 10
WITHOUT_GRADIENTS = {"Bernoulli", "Hardmax", "RandomNormalLike", "RandomUniformLike"}


@dataclass(frozen=True)
class Timing:
    name: str
    cycles: int
    steps: int
    compute_bound: float
    exchange_bound: float

    @property
    def ratio(self) -> float:
        return max(0, self.cycles - STEP_CYCLES * self.steps) / max(self.compute_bound, self.exchange_bound)


def model_of(case: Case, slopes: onnx.ValueInfoProto | None = None) -> bytes:
    """With `slopes`, there is also a loss whose gradient by the first result is that input."""
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands_of(case))]
    inputs, nodes = [], []
    for name, operand in zip(names, operands_of(case), strict=True):
        if isinstance(operand, Input):
            element = helper.np_dtype_to_tensor_dtype(np.dtype(operand.dtype))
            inputs.append(helper.make_tensor_value_info(name, element, operand.shape))
        elif operand is not None:
            nodes.append(helper.make_node("Constant", [], [name], value=onnx.numpy_helper.from_array(operand)))
    if first := case.source:
        between = [f"t{i}" for i in range(first.outputs)]
        nodes.append(helper.make_node(first.op, names[: len(first.operands)], between, **first.attributes))
        names[: len(first.operands)] = between
    nodes.append(helper.make_node(case.op, names, results_of(case), **case.attributes))
    if slopes is not None:
        inputs.append(slopes)
        nodes.append(helper.make_node("Mul", ["y0", slopes.name], ["terms"]))
        nodes.append(helper.make_node("ReduceSum", ["terms"], ["loss"], keepdims=0))
    graph = helper.make_graph(nodes, case.op, inputs, [])
    opset = helper.make_opsetid("", case.opset or onnx.defs.onnx_opset_version())
    return bytes(helper.make_model(graph, opset_imports=[opset]).SerializeToString())


def operands_of(case: Case) -> tuple[Operand, ...]:
    return (*case.source.operands, *case.operands) if case.source else case.operands


def results_of(case: Case) -> list[str]:
    return [f"y{i}" for i in range(case.outputs)]


def timed(
    model: bytes, anchors: Sequence[str], loss: str | None = None
) -> tuple[popart.InferenceSession | popart.TrainingSession, int, int]:
    """The session, its cycles and its steps, with the operands and results left on the tiles of a Mk2."""
    options = popart.SessionOptions()
    options.syntheticDataMode = popart.SyntheticDataMode.Zeros
    flow, device = (
        popart.DataFlow(1, list(anchors)),
        popart.DeviceManager().createIpuModelDevice({"tilesPerIPU": TILES}),
    )
    with tilestep.configure(backend="emu", target="mk2", timing_only=True):
        session = (
            popart.TrainingSession(model, flow, loss, popart.ConstSGD(1), device, userOptions=options)
            if loss
            else popart.InferenceSession(model, flow, device, userOptions=options)
        )
        session.prepareDevice()
        session.run(popart.PyStepIO({}, {}))
    execution = session.getReport().execution
    return session, execution.totalCycles.total, len(execution.runs[0].steps)


def timings_of(case: Case) -> Iterator[Timing]:
    """The gradient, if there is one, is by every float input, and includes as much of the operator as it needs."""
    session, cycles, steps = timed(model_of(case), results_of(case))
    inputs = {f"x{i}": x for i, x in enumerate(operands_of(case)) if isinstance(x, Input)}
    results = [Input(tuple(session.getInfo(y).shape()), session.getInfo(y).data_type_lcase()) for y in results_of(case)]
    read = list(inputs.values()) if case.reads_all else [results[0], *list(inputs.values())[1:]]

    def timing(name: str, cycles: int, steps: int, tensors: Sequence[Input], passes: int) -> Timing:
        largest = max(math.prod(x.shape) for x in (*read, *results))
        work = passes * (case.multiply_adds / MK2["amp"]["mixed_macs_per_cycle"] + case.rate * largest)
        size = sum(math.prod(x.shape) * np.dtype(x.dtype).itemsize for x in tensors)
        return Timing(name, cycles, steps, work / TILES, size / MK2["exchange"]["bytes_per_cycle"] / TILES)

    yield timing(case.name, cycles, steps, [*read, *results], 1)
    floats = {name: x for name, x in inputs.items() if x.dtype.startswith("float") and x.has_gradient}
    if not floats or not results[0].dtype.startswith("float") or case.op in WITHOUT_GRADIENTS:
        return
    slopes = helper.make_tensor_value_info(
        "slopes", helper.np_dtype_to_tensor_dtype(np.dtype(results[0].dtype)), results[0].shape
    )
    _, cycles, steps = timed(model_of(case, slopes), [f"Gradient___{name}" for name in floats], "loss")
    yield timing(f"{case.name}: gradient", cycles, steps, [*read, results[0], *floats.values()], min(len(floats), 2))


def worst_first(cases: Iterable[Case]) -> list[Timing]:
    return sorted((timing for case in cases for timing in timings_of(case)), key=lambda timing: -timing.ratio)


def table_of(timings: Iterable[Timing]) -> str:
    header = ["operator", ">cycles", ">steps", ">compute bound", ">exchange bound", ">ratio"]
    return markdown(
        header,
        (
            [t.name, f"{t.cycles:,}", t.steps, f"{t.compute_bound:,.0f}", f"{t.exchange_bound:,.0f}", f"{t.ratio:.1f}"]
            for t in timings
        ),
    )


def report(cases: Iterable[Case]) -> Tables:
    timings = worst_first(cases)
    over = [timing for timing in timings if timing.ratio > LIMIT]
    median = np.median([timing.ratio for timing in timings])
    yield (
        "operator summary",
        f"Of {len(timings)} cases, {len(over)} have a ratio over {LIMIT}. The median is {median:.1f}.",
    )
    yield "worst operators", table_of(timings[: len(over) + ALSO_LISTED])


def tables() -> Tables:
    return report(CASES)


if __name__ == "__main__":
    print(table_of(worst_first(case for case in CASES if case.op in sys.argv[1:] or len(sys.argv) == 1)))
