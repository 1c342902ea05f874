"""Small models, and the ways to run them."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

from tilestep import backend

TEST_DATA = Path(onnx.__file__).parent / "backend/test/data"
DEVICES = ["CPU", "IPU"]


def read_tensors(folder, prefix):
    count = len(list(folder.glob(f"{prefix}_*.pb")))
    return [numpy_helper.to_array(onnx.load_tensor(folder / f"{prefix}_{i}.pb")) for i in range(count)]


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
