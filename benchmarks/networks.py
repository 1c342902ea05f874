"""Whole networks as float16 ONNX models, with the shapes of the published runs. They are for timing, not for values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

_HALF = TensorProto.FLOAT16
_HEAD_WIDTH = 64


class _Network:
    def __init__(self) -> None:
        self.model = helper.make_model(
            helper.make_graph([], "network", [], []), ir_version=9, opset_imports=[helper.make_opsetid("", 20)]
        )
        self.graph = self.model.graph

    def feed(self, name: str, shape: list[int], element: int = _HALF) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def held(self, array: np.ndarray) -> str:
        name = f"held{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def parameter(self, *shape: int, element: int = _HALF) -> str:
        """Its first bytes count the parameters, so that no two are alike and none can be shared."""
        array = np.zeros(shape, helper.tensor_dtype_to_np_dtype(element))
        array.reshape(-1).view(np.uint8)[:2] = divmod(len(self.graph.initializer), 64)
        return self.held(array)

    def op(self, kind: str, *operands: str | float, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.held(np.array(each, np.float16)) for each in operands]
        result = f"{kind.lower()}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(kind, names, [result], **attributes))
        return result

    def reshaped(self, x: str, *shape: int) -> str:
        return self.op("Reshape", x, self.held(np.array(shape, np.int64)))

    def linear(self, x: str, fan_in: int, fan_out: int) -> str:
        return self.op("Add", self.op("MatMul", x, self.parameter(fan_in, fan_out)), self.parameter(fan_out))

    def ending_in(self, result: str) -> onnx.ModelProto:
        self.graph.output.append(helper.make_tensor_value_info(result, _HALF, None))
        return self.model


def resnet50(batch: int, pixel_bits: int = 16, bits: int = 16) -> onnx.ModelProto:
    """Version 1.5 without its batch norms, which fold. With `bits` of 8, convolutions take float8 operands."""
    net = _Network()

    def convolve(x: str, fan_in: int, fan_out: int, window: int = 1, stride: int = 1) -> str:
        element = TensorProto.FLOAT8E4M3FNUZ if bits == 8 else _HALF
        filters = net.parameter(fan_out, fan_in, window, window, element=element)
        if bits == 8:
            x, filters = (
                net.op("Cast", each, to=_HALF) for each in (net.op("Cast", x, to=element, saturate=0), filters)
            )
        return net.op("Conv", x, filters, net.parameter(fan_out), strides=[stride, stride], pads=[window // 2] * 4)

    def bottleneck(x: str, fan_in: int, narrow: int, stride: int) -> str:
        squeezed = net.op("Relu", convolve(x, fan_in, narrow))
        mixed = net.op("Relu", convolve(squeezed, narrow, narrow, 3, stride))
        widened = convolve(mixed, narrow, 4 * narrow)
        shortcut = x if fan_in == 4 * narrow else convolve(x, fan_in, 4 * narrow, stride=stride)
        return net.op("Relu", net.op("Add", widened, shortcut))

    x = net.feed("images", [batch, 3, 224, 224], TensorProto.UINT8 if pixel_bits == 8 else _HALF)
    if pixel_bits == 8:
        centred = net.op("Sub", net.op("Cast", x, to=_HALF), net.parameter(3, 1, 1))
        x = net.op("Mul", centred, net.parameter(3, 1, 1))
    x = net.op("Relu", convolve(x, 3, 64, window=7, stride=2))
    x = net.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    for stage, depth in enumerate([3, 4, 6, 3]):
        narrow = 64 << stage
        x = bottleneck(x, 2 * narrow if stage else 64, narrow, stride=2 if stage else 1)
        for _ in range(depth - 1):
            x = bottleneck(x, 4 * narrow, narrow, stride=1)
    return net.ending_in(net.linear(net.reshaped(net.op("GlobalAveragePool", x), batch, 2048), 2048, 1000))


class _Encoder(_Network):
    """The parts of a transformer, on activations of [batch, tokens, hidden]."""

    def __init__(self, batch: int, tokens: int, hidden: int) -> None:
        super().__init__()
        self.batch, self.tokens, self.hidden = batch, tokens, hidden

    def normalised(self, x: str) -> str:
        return self.op("LayerNormalization", x, self.parameter(self.hidden), self.parameter(self.hidden))

    def attended(self, x: str, bias: str | None = None) -> str:
        def by_head(*order: int) -> str:
            projected = self.linear(x, self.hidden, self.hidden)
            return self.op("Transpose", self.reshaped(projected, self.batch, self.tokens, -1, _HEAD_WIDTH), perm=order)

        queries, keys, values = by_head(0, 2, 1, 3), by_head(0, 2, 3, 1), by_head(0, 2, 1, 3)
        logits = self.op("Mul", self.op("MatMul", queries, keys), 1 / math.sqrt(_HEAD_WIDTH))
        if bias:
            logits = self.op("Add", logits, bias)
        heads = self.op("Transpose", self.op("MatMul", self.op("Softmax", logits), values), perm=[0, 2, 1, 3])
        return self.linear(self.reshaped(heads, self.batch, self.tokens, self.hidden), self.hidden, self.hidden)

    def fed_forward(self, x: str, gelu: str) -> str:
        inner = self.op("Gelu", self.linear(x, self.hidden, 4 * self.hidden), approximate=gelu)
        return self.linear(inner, 4 * self.hidden, self.hidden)


def bert(batch: int, layers: int, hidden: int, tokens: int = 128) -> onnx.ModelProto:
    """For question answering, with the tanh form of GELU, into which PopRT is thought to rewrite it."""
    net = _Encoder(batch, tokens, hidden)
    ids, types, mask = (net.feed(name, [batch, tokens], TensorProto.INT32) for name in ("ids", "types", "mask"))
    ignored = net.op("Mul", net.op("Sub", net.op("Cast", mask, to=_HALF), 1.0), 1000.0)
    ignored = net.reshaped(ignored, batch, 1, 1, tokens)
    words, kinds = (
        net.op("Gather", net.parameter(30522, hidden), ids),
        net.op("Gather", net.parameter(2, hidden), types),
    )
    x = net.normalised(net.op("Sum", words, kinds, net.parameter(tokens, hidden)))
    for _ in range(layers):
        x = net.normalised(net.op("Add", net.attended(x, ignored), x))
        x = net.normalised(net.op("Add", net.fed_forward(x, "tanh"), x))
    return net.ending_in(net.linear(x, hidden, 2))


def vit(batch: int, layers: int = 12, hidden: int = 768, patch: int = 16) -> onnx.ModelProto:
    """ViT-B/16, with the exact GELU."""
    net = _Encoder(batch, 1 + (224 // patch) ** 2, hidden)
    images, filters = net.feed("images", [batch, 3, 224, 224]), net.parameter(hidden, 3, patch, patch)
    grid = net.op("Conv", images, filters, net.parameter(hidden), strides=[patch, patch])
    patches = net.op("Transpose", net.reshaped(grid, batch, hidden, net.tokens - 1), perm=[0, 2, 1])
    summary = net.op("Expand", net.parameter(hidden), net.held(np.array([batch, 1, hidden], np.int64)))
    x = net.op("Add", net.op("Concat", summary, patches, axis=1), net.parameter(net.tokens, hidden))
    for _ in range(layers):
        x = net.op("Add", net.attended(net.normalised(x)), x)
        x = net.op("Add", net.fed_forward(net.normalised(x), "none"), x)
    first = net.op("Gather", net.normalised(x), net.held(np.array(0, np.int64)), axis=1)
    return net.ending_in(net.linear(first, hidden, 1000))


def decoding(heads: int, tokens: int, width: int = 128) -> onnx.ModelProto:
    """One new token of each head attends to `tokens` earlier ones. The summed axis is last in both caches."""
    net = _Network()
    query = net.feed("query", [heads, 1, width])
    keys, values = net.feed("keys", [heads, tokens, width]), net.feed("values", [heads, width, tokens])
    logits = net.op("Mul", net.op("Einsum", query, keys, equation="hqw,htw->hqt"), 1 / math.sqrt(width))
    return net.ending_in(net.op("Einsum", net.op("Softmax", logits), values, equation="hqt,hwt->hqw"))


NETWORKS: dict[str, Callable[..., onnx.ModelProto]] = {
    build.__name__: build for build in (resnet50, bert, vit, decoding)
}
