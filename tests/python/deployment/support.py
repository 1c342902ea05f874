"""Small models, and what they are held against."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import tilestep

f16, f32 = np.float16, np.float32
CACHE = {"present.*": "past_key_values.*"}


def model(graph, **weights):
    proto = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> g{graph}')
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(weights[name]), name) for name in weights)
    return proto


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, f32)


def feed_forward(rows=8, width=32):
    text = f"""(float[{rows},{width}] x) => (float[{rows},{width}] y)
        {{ [first] h = MatMul(x, up) a = Relu(h) [second] y = Gemm(a, down, bias) }}"""
    return model(text, up=noise(width, 4 * width) / 8, down=noise(4 * width, width) / 8, bias=noise(width))


def run(proto, inputs=None, **options):
    return tilestep.Session(proto, **{"tiles": 8} | options).run(inputs)


def figures(proto, **options):
    session = tilestep.Session(proto, **{"tiles": 8, "timing_only": True} | options)
    session.run()
    return session.figures()


def runtime(proto, inputs):
    """ONNX Runtime's outputs by name."""
    session = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, inputs), strict=True))


def program(proto, **options):
    """The IR after the last pass."""
    session = tilestep.Session(proto, **options)
    return tilestep._core.dump(session._model, {}, session._resolved, "simplify")
