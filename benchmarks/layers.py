"""The vendor library's benchmarks as ONNX models. A layer has its three passes: forward, and both gradients."""

from collections.abc import Callable, Mapping, Sequence

import onnx
import onnx.parser


def _model(body: str, inputs: Mapping[str, Sequence[int]], outputs: Sequence[str], bits: int) -> onnx.ModelProto:
    """`body` is in ONNX's text form."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> layer () => () {{ {body} }}')
    element = {16: onnx.TensorProto.FLOAT16, 32: onnx.TensorProto.FLOAT}[bits]
    model.graph.input.extend(onnx.helper.make_tensor_value_info(name, element, shape) for name, shape in inputs.items())
    model.graph.output.extend(onnx.helper.make_tensor_value_info(name, element, None) for name in outputs)
    return model


def matmul(m: int, k: int, n: int, bits: int = 16) -> onnx.ModelProto:
    return _model("product = MatMul(left, right)", {"left": [m, k], "right": [k, n]}, ["product"], bits)


def gemm(m: int, k: int, n: int, bits: int = 16) -> onnx.ModelProto:
    shapes = {"left": [m, k], "right": [k, n], "addend": [m, n]}
    return _model("total = Gemm(left, right, addend)", shapes, ["total"], bits)


def _layer(body: str, x: list[int], w: list[int], y: list[int], bits: int) -> onnx.ModelProto:
    return _model(body, {"x": x, "w": w, "y_grad": y}, ["y", "x_grad", "w_grad"], bits)


def fully_connected(batch: int, inputs: int, outputs: int, groups: int = 1, bits: int = 16) -> onnx.ModelProto:
    body = """
        y = Einsum <equation = "gbi,gio->gbo"> (x, w)
        x_grad = Einsum <equation = "gbo,gio->gbi"> (y_grad, w)
        w_grad = Einsum <equation = "gbi,gbo->gio"> (x, y_grad)
    """
    return _layer(body, [groups, batch, inputs], [groups, inputs, outputs], [groups, batch, outputs], bits)


def convolution(
    side: int, window: int, stride: int, inputs: int, outputs: int, batch: int, bits: int = 16
) -> onnx.ModelProto:
    """An odd window, padded so that a stride of 1 keeps the side."""
    result_side, unread = (side - 1) // stride + 1, (side - 1) % stride
    pads, strides = [window // 2] * 4, [stride] * 2
    # The weights' gradient convolves x with y's gradient, with batch and channels swapped.
    body = f"""
        y = Conv <pads = {pads}, strides = {strides}> (x, w)
        x_grad = ConvTranspose <pads = {pads}, strides = {strides}, output_padding = {[unread] * 2}> (y_grad, w)
        images = Transpose <perm = [1, 0, 2, 3]> (x)
        filters = Transpose <perm = [1, 0, 2, 3]> (y_grad)
        taps = Conv <pads = {pads}, dilations = {strides}> (images, filters)
        origin = Constant <value_ints = [0, 0, 0, 0]> ()
        extent = Constant <value_ints = {[inputs, outputs, window, window]}> ()
        in_window = Slice(taps, origin, extent)
        w_grad = Transpose <perm = [1, 0, 2, 3]> (in_window)
    """
    x, y = [batch, inputs, side, side], [batch, outputs, result_side, result_side]
    return _layer(body, x, [outputs, inputs, window, window], y, bits)


def reduction(op: str, shape: int | str, axes: int | str, bits: int = 16) -> onnx.ModelProto:
    """`shape` and `axes` are numbers joined by 'x'."""
    sizes, reduced = ([int(number) for number in str(text).split("x")] for text in (shape, axes))
    body = f"axes = Constant <value_ints = {reduced}> () y = Reduce{op} <keepdims = 0> (x, axes)"
    return _model(body, {"x": sizes}, ["y"], bits)


LAYERS: dict[str, Callable[..., onnx.ModelProto]] = {
    build.__name__: build for build in (matmul, gemm, fully_connected, convolution, reduction)
}
