"""Small models, and the ways to run them."""

import functools
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from tilestep import backend

TEST_DATA = Path(onnx.__file__).parent / "backend/test/data"
DEVICES = ["CPU", "IPU"]


class Case(NamedTuple):
    """One of the onnx package's tests."""

    model: onnx.ModelProto
    inputs: list
    outputs: list


def _as_arrays(values):
    def convert(value):
        if isinstance(value, onnx.TensorProto):
            return numpy_helper.to_array(value)
        return np.asarray(value) if isinstance(value, np.generic | int | float) else value

    return [convert(value) for value in values]


@functools.cache
def node_cases():
    """By name. Callers share them, so change only a copy."""
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    return {
        case.name: Case(case.model, *map(_as_arrays, case.data_sets[0]))
        for case in sorted(cases, key=lambda case: case.name)
    }


def stored_case(folder):
    def tensors(role):
        return _as_arrays(map(onnx.load_tensor, sorted(folder.glob(f"test_data_set_0/{role}_*.pb"))))

    return Case(onnx.load(folder / "model.onnx"), tensors("input"), tensors("output"))


def prepare(model, device="CPU", tiles=7):
    """A few tiles, of a number that divides few shapes, keep the emulator quick and its edge cases in play."""
    return backend.prepare(model, device, **({"tiles": tiles} if device == "IPU" else {}))


def run(model, *inputs, device="CPU"):
    return prepare(model, device).run(inputs)


def parse(text, opset=18):
    """A model from a graph, and perhaps functions, in ONNX's text syntax."""
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>\n{text}')


def f32(values):
    return np.array(values, np.float32)


class Known:
    """Marks an operand that is an initializer rather than an input."""

    def __init__(self, values, dtype=None):
        self.array = np.array(values, dtype)


def single(op, opset, *operands, outputs=1, **attributes):
    """A model of one node, and its inputs. An operand that is None is omitted."""
    names = ["" if operand is None else f"x{i}" for i, operand in enumerate(operands)]
    given = {name: operand for name, operand in zip(names, operands, strict=True) if name}
    feeds = {name: np.asarray(operand) for name, operand in given.items() if not isinstance(operand, Known)}
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feeds.items()
        ],
        [onnx.ValueInfoProto(name=name) for name in results],
        [numpy_helper.from_array(operand.array, name) for name, operand in given.items() if name not in feeds],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)]), feeds


def evaluate(op, opset, *operands, device="CPU", **attributes):
    """The first result of one node."""
    model, feeds = single(op, opset, *operands, **attributes)
    return prepare(model, device).run(feeds)[0]


def onnx_runtime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"]).run(None, feeds)


def assert_same(actual, expected, rtol=1e-4, floor=1e-5):
    """Equal types, equal integers, and floats within `rtol` of their own size or `floor` of the largest."""
    assert len(actual) == len(expected)
    for found, wanted in zip(actual, expected, strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "biu":
            np.testing.assert_array_equal(found, wanted)
            continue
        tolerance = {"bfloat16": 2**-6, "float16": 2**-8}.get(wanted.dtype.name, rtol)
        exact = wanted.astype(np.float64)
        largest = np.abs(exact[np.isfinite(exact)]).max(initial=0)
        np.testing.assert_allclose(found.astype(np.float64), exact, rtol=tolerance, atol=1e-7 + floor * largest)
