"""Writes the model of study.toml: a small image encoder whose host transfers take about as long as its arithmetic."""

import itertools
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

IMAGES, SIDE = 16, 32
CHANNELS = [3, 32, 64, 64, 64]


def convnet() -> onnx.ModelProto:
    random = np.random.default_rng(0)
    nodes, kernels, value = [], [], "images"
    for i, (before, after) in enumerate(itertools.pairwise(CHANNELS)):
        kernel = random.normal(0, (2 / (9 * before)) ** 0.5, (after, before, 3, 3)).astype(np.float32)
        kernels.append(numpy_helper.from_array(kernel, f"kernel{i}"))
        nodes.append(helper.make_node("Conv", [value, f"kernel{i}"], [f"conv{i}"], f"block{i}/conv", pads=[1] * 4))
        value = f"relu{i}"
        nodes.append(helper.make_node("Relu", [f"conv{i}"], [value], f"block{i}/relu"))
    nodes.append(helper.make_node("GlobalAveragePool", [value], ["features"], "pool"))

    images = helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [IMAGES, CHANNELS[0], SIDE, SIDE])
    features = helper.make_tensor_value_info("features", onnx.TensorProto.FLOAT, [IMAGES, CHANNELS[-1], 1, 1])
    graph = helper.make_graph(nodes, "convnet", [images], [features], kernels)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


if __name__ == "__main__":
    path = Path(__file__).with_name("convnet.onnx")
    onnx.save(convnet(), path)
    print(f"Wrote {path}")
