"""Float32 models with random weights, one for each kind of network whose speed matters."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from .models import Workload, random_weight, saved


class _Builder:
    def __init__(self) -> None:
        self.graph, self.random = helper.make_graph([], "shape", [], []), np.random.default_rng(0)
        self.inputs: dict[str, np.ndarray] = {}

    def feed(self, *shape: int, below: int = 0) -> str:
        """Floats, or else indices below a limit."""
        name = f"input{len(self.inputs)}"
        array = self.random.integers(below, size=shape) if below else self.random.standard_normal(shape, np.float32)
        self.inputs[name] = array
        self.graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)
        )
        return name

    def weight(self, *shape: int) -> str:
        self.graph.initializer.append(random_weight(self.random, f"held{len(self.graph.initializer)}", list(shape)))
        return str(self.graph.initializer[-1].name)

    def held(self, values: object, dtype: type = np.int64) -> str:
        name = f"held{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def op(self, kind: str, *operands: str, **attributes: Any) -> str:
        result = f"{kind.lower()}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(kind, operands, [result], **attributes))
        return result

    def linear(self, x: str, fan_in: int, fan_out: int) -> str:
        return self.op("Gemm", x, self.weight(fan_out, fan_in), self.weight(fan_out), transB=1)

    def conv(self, x: str, fan_in: int, fan_out: int, window: int = 1, stride: int = 1, group: int = 1) -> str:
        filters, pads = self.weight(fan_out, fan_in // group, window, window), [window // 2] * 4
        return self.op("Conv", x, filters, self.weight(fan_out), strides=[stride, stride], pads=pads, group=group)


def _depthwise(net: _Builder) -> str:
    """The blocks of MobileNetV2."""

    def clipped(x: str) -> str:
        return net.op("Clip", x, net.held(0, np.float32), net.held(6, np.float32))

    x, width = clipped(net.conv(net.feed(1, 3, 224, 224), 3, 16, 3, 2)), 16
    for narrow, repeats, stride in ((24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)):
        for repeat in range(repeats):
            wide = 6 * width
            mixed = net.conv(clipped(net.conv(x, width, wide)), wide, wide, 3, 1 if repeat else stride, wide)
            projected = net.conv(clipped(mixed), wide, narrow)
            x, width = net.op("Add", x, projected) if repeat else projected, narrow
    return net.linear(net.op("Flatten", net.op("GlobalAveragePool", clipped(net.conv(x, width, 1280)))), 1280, 1000)


def _unet(net: _Builder) -> str:
    def twice(x: str, fan_in: int, width: int) -> str:
        return net.op("Relu", net.conv(net.op("Relu", net.conv(x, fan_in, width, 3)), width, width, 3))

    def level(x: str, fan_in: int, width: int) -> str:
        skip = twice(x, fan_in, width)
        if width == 256:
            return skip
        below = level(net.op("MaxPool", skip, kernel_shape=[2, 2], strides=[2, 2]), width, 2 * width)
        raised = net.op("ConvTranspose", below, net.weight(2 * width, width, 2, 2), strides=[2, 2])
        return twice(net.op("Concat", skip, raised, axis=1), 2 * width, width)

    return net.conv(level(net.feed(1, 3, 128, 128), 3, 32), 32, 2)


def _decoder(net: _Builder, hidden: int = 768, heads: int = 12, cached: int = 512) -> str:
    """One token through six layers, each with its cache as an input."""
    x, width = net.feed(1, hidden), hidden // heads

    def by_head(row: str) -> str:
        return net.op("Reshape", net.linear(row, hidden, hidden), net.held([heads, 1, width]))

    for _ in range(6):
        normal = net.op("LayerNormalization", x, net.weight(hidden))
        keys, values = (net.op("Concat", net.feed(heads, cached, width), by_head(normal), axis=1) for _ in "kv")
        logits = net.op("MatMul", by_head(normal), net.op("Transpose", keys, perm=[0, 2, 1]))
        shares = net.op("Softmax", net.op("Div", logits, net.held(math.sqrt(width), np.float32)))
        attended = net.op("Reshape", net.op("MatMul", shares, values), net.held([1, hidden]))
        x = net.op("Add", x, net.linear(attended, hidden, hidden))
        inner = net.op("Gelu", net.linear(net.op("LayerNormalization", x, net.weight(hidden)), hidden, 4 * hidden))
        x = net.op("Add", x, net.linear(inner, 4 * hidden, hidden))
    return x


def _recurrent(net: _Builder, width: int = 256) -> str:
    """Two LSTM layers over 64 steps of 16 sequences."""
    x = net.feed(64, 16, width)
    for _ in range(2):
        weights = (net.op("Unsqueeze", net.weight(4 * width, width), net.held([0])) for _ in "wr")
        x = net.op("Squeeze", net.op("LSTM", x, *weights, hidden_size=width), net.held([1]))
    return x


def _embeddings(net: _Builder, batch: int = 512) -> str:
    """Bags of 20 rows from each of eight tables, as in a recommender."""
    bags = [net.op("Gather", net.weight(50_000, 64), net.feed(batch, 20, below=50_000)) for _ in range(8)]
    x = net.op("Concat", *(net.op("ReduceSum", bag, net.held([1]), keepdims=0) for bag in bags), axis=1)
    return net.op("Sigmoid", net.linear(net.op("Relu", net.linear(x, 512, 512)), 512, 1))


def _perceptron(net: _Builder, rows: int = 512, width: int = 1024) -> str:
    x = net.feed(rows, width)
    for _ in range(4):
        x = net.op("Tanh", net.linear(x, width, width))
    return x


SHAPES: dict[str, Callable[[_Builder], str]] = {
    "depthwise": _depthwise,
    "U-Net": _unet,
    "decoder": _decoder,
    "LSTM": _recurrent,
    "embeddings": _embeddings,
    "wide perceptron": _perceptron,
}


def shape(name: str, folder: Path) -> Workload:
    net = _Builder()
    net.graph.output.append(helper.make_tensor_value_info(SHAPES[name](net), onnx.TensorProto.FLOAT, None))
    model = helper.make_model(net.graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    onnx.save(model, folder / f"{name}.onnx")
    return Workload(name, folder / f"{name}.onnx", saved(folder, name, net.inputs))
