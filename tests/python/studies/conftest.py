import itertools

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from browser_support import browser, page
from command_support import clean_surroundings, command, layer, model
from tilestep.studies import _cluster

__all__ = ["browser", "clean_surroundings", "command", "layer", "model", "page"]


@pytest.fixture
def measured(monkeypatch):
    """Measures points in this process, which spares a test Dask's start. The list gets each point's number."""
    seen = []

    def measure_all(study, numbers, finished, scheduler, workers):
        packed = _cluster._pack(study)
        for number in numbers:
            seen.append(number)
            finished(number, packed.measure(number))

    monkeypatch.setattr(_cluster, "measure_all", measure_all)
    return seen


@pytest.fixture
def perceptron(tmp_path):
    """Writes a model of MatMul and Relu layers, and gives its path."""

    def write(rows, widths, name="perceptron.onnx"):
        random, nodes, weights = np.random.default_rng(0), [], []
        for i, shape in enumerate(itertools.pairwise(widths)):
            weights.append(numpy_helper.from_array(random.normal(0, shape[0] ** -0.5, shape).astype("f"), f"w{i}"))
            nodes.append(helper.make_node("MatMul", [f"h{i}", f"w{i}"], [f"m{i}"]))
            nodes.append(helper.make_node("Relu", [f"m{i}"], [f"h{i + 1}"]))
        ends = [helper.make_tensor_value_info(f"h{i}", 1, [rows, widths[i]]) for i in (0, len(widths) - 1)]
        onnx.save(helper.make_model(helper.make_graph(nodes, "perceptron", ends[:1], ends[1:], weights)), name)
        return tmp_path / name

    return write
