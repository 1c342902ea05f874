"""The models whose speed is measured."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnx.version_converter
from numpy.typing import NDArray


@dataclass(frozen=True)
class Workload:
    name: str
    model: Path
    inputs: Path
    """An .npz file."""
    dimensions: Mapping[str, int] = field(default_factory=dict)
    tiles: int = 1472


def saved(folder: Path, name: str, arrays: Mapping[str, NDArray[Any]]) -> Path:
    np.savez(folder / f"{name}.npz", allow_pickle=False, **arrays)
    return folder / f"{name}.npz"


def random_weight(random: np.random.Generator, name: str, shape: list[int]) -> onnx.TensorProto:
    """Scaled to keep activations near 1. Vectors are positive, since some are variances."""
    fan_in = math.prod(shape[1:])
    values = random.standard_normal(shape) / math.sqrt(fan_in) if len(shape) > 1 else 0.25 + random.random(shape) / 2
    return onnx.numpy_helper.from_array(values.astype(np.float32), name)


def resnet50(folder: Path) -> Workload:
    """The ONNX package ships it with fills for weights. They become random, so that no engine can fold them."""
    model = onnx.load(Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx")
    graph, random = model.graph, np.random.default_rng(0)
    for fill in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        (shape,) = (tensor for tensor in graph.initializer if tensor.name == fill.input[0])
        shape.CopyFrom(random_weight(random, fill.output[0], onnx.numpy_helper.to_array(shape).tolist()))
        graph.node.remove(fill)
    image = graph.node[0].input[0]
    for value in [value for value in graph.input if value.name != image]:
        graph.input.remove(value)
    model.ir_version = 4  # The first whose initializers need not be inputs.
    # At the file's own opset, onnx.reference runs batch normalisation as in training.
    onnx.save(onnx.version_converter.convert_version(model, 15), folder / "resnet50.onnx")
    inputs = {image: random.standard_normal((1, 3, 224, 224), np.float32)}
    return Workload("ResNet-50", folder / "resnet50.onnx", saved(folder, "resnet50", inputs))


def minilm(folder: Path) -> Workload:
    from huggingface_hub import hf_hub_download

    words = np.random.default_rng(0).integers(30522, size=(1, 128))
    inputs = {"input_ids": words, "attention_mask": np.ones_like(words), "token_type_ids": np.zeros_like(words)}
    model = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    return Workload("MiniLM", model, saved(folder, "minilm", inputs), {"batch_size": 1, "sequence_length": 128})


def perceptron(folder: Path, layers: int, width: int, tiles: int = 1472) -> Workload:
    """Square float32 layers with ReLU, on as many rows as they are wide."""
    name, random = f"perceptron{layers}", np.random.default_rng(0)
    body = " ".join(f"sum{i} = MatMul(x{i}, w{i}) x{i + 1} = Relu(sum{i})" for i in range(layers))
    signature = f"(float[{width}, {width}] x0) => (float[{width}, {width}] x{layers})"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {name} {signature} {{ {body} }}')
    model.graph.initializer.extend(random_weight(random, f"w{i}", [width, width]) for i in range(layers))
    onnx.save(model, folder / f"{name}.onnx")
    inputs = {"x0": random.standard_normal((width, width), np.float32)}
    return Workload(name, folder / f"{name}.onnx", saved(folder, name, inputs), tiles=tiles)
