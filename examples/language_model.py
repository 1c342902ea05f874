"""Writes a decoder of Llama's kind with random weights, with the inputs and outputs that exporters give one.

python examples/language_model.py small.onnx
python examples/language_model.py llama-7b.onnx --llama-7b    # shapes alone, for timing
"""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


@dataclass(frozen=True)
class Sizes:
    layers: int = 2
    heads: int = 4
    head_width: int = 16
    inner: int = 176
    words: int = 256


LLAMA_7B = Sizes(layers=32, heads=32, head_width=128, inner=11008, words=32000)


class Decoder:
    """Its cache holds the last `past` tokens. Until there have been so many, the first entries are masked."""

    def __init__(self, sizes: Sizes, has_weights: bool) -> None:
        self.sizes, self.width, self.has_weights = sizes, sizes.heads * sizes.head_width, has_weights
        graph = helper.make_graph([], "decoder", [], [])
        self.model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 23)])
        self.graph, self.random, self.scope = self.model.graph, np.random.default_rng(0), ""

    def op(self, kind: str, *operands: str | np.ndarray, result: str = "", **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.held(each) for each in operands]
        name = f"{self.scope}/{kind}_{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(kind, names, [result or name], name, **attributes))
        return result or name

    def held(self, array: np.ndarray, name: str = "") -> str:
        self.graph.initializer.append(numpy_helper.from_array(array, name or f"held{len(self.graph.initializer)}"))
        return self.graph.initializer[-1].name

    def weight(self, name: str, *shape: int) -> str:
        name = f"{self.scope}/{name}"
        if self.has_weights:
            noise = self.random.standard_normal(shape, np.float32)
            return self.held(noise / math.sqrt(shape[0]) if len(shape) > 1 else 1 + noise / 8, name)
        absent = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
        absent.external_data.add(key="location", value="absent.data")
        self.graph.initializer.append(absent)
        return name

    def normalised(self, x: str, name: str) -> str:
        return self.op("RMSNormalization", x, self.weight(name, self.width))

    def attention(self, x: str, layer: int, turns: tuple[str, str], mask: str) -> str:
        def by_heads(name: str) -> str:
            projected = self.op("MatMul", x, self.weight(name, self.width, self.width))
            heads = self.op("Reshape", projected, np.array([0, 0, self.sizes.heads, -1]))
            heads = self.op("Transpose", heads, perm=[0, 2, 1, 3])
            return heads if name == "value" else self.op("RotaryEmbedding", heads, *turns)

        def cached(name: str) -> str:
            past, present = f"past_key_values.{layer}.{name}", f"present.{layer}.{name}"
            shape: list[str | int] = ["batch", self.sizes.heads, "past", self.sizes.head_width]
            self.graph.input.append(helper.make_tensor_value_info(past, TensorProto.FLOAT, shape))
            self.graph.output.append(helper.make_tensor_value_info(present, TensorProto.FLOAT, None))
            return self.op("Concat", past, by_heads(name), axis=2, result=present)

        heads = self.op("Attention", by_heads("query"), cached("key"), cached("value"), mask)
        joined = self.op("Reshape", self.op("Transpose", heads, perm=[0, 2, 1, 3]), np.array([0, 0, -1]))
        return self.op("MatMul", joined, self.weight("out", self.width, self.width))

    def feed_forward(self, x: str) -> str:
        gate, up = (self.op("MatMul", x, self.weight(name, self.width, self.sizes.inner)) for name in ("gate", "up"))
        gated = self.op("Mul", self.op("Mul", gate, self.op("Sigmoid", gate)), up)
        return self.op("MatMul", gated, self.weight("down", self.sizes.inner, self.width))

    def turns_and_mask(self) -> tuple[tuple[str, str], str]:
        self.scope = "rotary"
        positions = self.op("Unsqueeze", "position_ids", np.array([2]))
        rates = 10000 ** -np.linspace(0, 1, self.sizes.head_width // 2, endpoint=False, dtype=np.float32)
        angles = self.op("Mul", self.op("Cast", positions, to=TensorProto.FLOAT), rates)
        turns = self.op("Cos", angles), self.op("Sin", angles)

        self.scope = "mask"
        past = self.op("Squeeze", self.op("Shape", "past_key_values.0.key", start=2, end=3))
        new = self.op("Squeeze", self.op("Shape", "input_ids", start=1))
        offsets = self.op("Range", self.op("Neg", past), new, np.array(1))
        keys = self.op("Add", self.op("Slice", positions, np.array([0]), np.array([1]), np.array([1])), offsets)
        seen = self.op("And", self.op("GreaterOrEqual", keys, np.array(0)), self.op("LessOrEqual", keys, positions))
        return turns, self.op("Unsqueeze", seen, np.array([1]))

    def build(self) -> onnx.ModelProto:
        for name in ("input_ids", "position_ids"):
            self.graph.input.append(helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "new"]))
        self.graph.output.append(helper.make_tensor_value_info("logits", TensorProto.FLOAT, None))
        turns, mask = self.turns_and_mask()
        self.scope = "embedding"
        x = self.op("Gather", self.weight("words", self.sizes.words, self.width), "input_ids")
        for layer in range(self.sizes.layers):
            self.scope = f"layers.{layer}/attention"
            x = self.op("Add", x, self.attention(self.normalised(x, "norm"), layer, turns, mask))
            self.scope = f"layers.{layer}/mlp"
            x = self.op("Add", x, self.feed_forward(self.normalised(x, "norm")))
        self.scope = "head"
        last = self.normalised(self.op("Gather", x, np.array(-1), axis=1), "norm")
        self.op("MatMul", last, self.weight("words", self.width, self.sizes.words), result="logits")
        return self.model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--llama-7b", action="store_true", help="the sizes of Llama 2 7B, with no weights")
    arguments = parser.parse_args()
    decoder = Decoder(LLAMA_7B if arguments.llama_7b else Sizes(), has_weights=not arguments.llama_7b)
    arguments.model.write_bytes(decoder.build().SerializeToString())
