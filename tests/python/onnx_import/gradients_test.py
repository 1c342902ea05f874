"""Gradients of ONNX's operators at the edges of their domains and types, through PopART."""

import numpy as np
import pytest

from onnx_import.support import f32, parse
from popart_support import cpu, ipu_model, ready, run

pytestmark = pytest.mark.parametrize("device", [cpu, ipu_model])


def gradients(text, device, **inputs):
    """Of the sum of `y`, by each float input, as flat lists."""
    model = parse(text[:-1] + " loss = ReduceSum<keepdims = 0>(y) }", opset=23)
    names = [f"Gradient___{name}" for name, x in inputs.items() if x.dtype.kind == "f"]
    anchors = run(ready(model.SerializeToString(), names, loss="loss", device=device()), inputs)
    return [anchors[name].ravel().tolist() for name in names]


def test_a_query_that_sees_no_key_has_none(device):
    text = "g (float[1,1,2,1] q, float[1,1,2,1] v, bool[2,2] mask) => (float loss) { y = Attention(q, q, v, mask) }"
    q, v = f32([[[[0], [0]]]]), f32([[[[1], [3]]]])
    assert gradients(text, device, q=q, v=v, mask=np.bool_([[0, 0], [1, 1]])) == [[0, 0], [0.5, 0.5]]


def test_a_window_of_zeros_has_none(device):
    text = "g (float[1,1,4] x) => (float loss) { y = LpPool<kernel_shape = [2], strides = [2]>(x) }"
    np.testing.assert_allclose(gradients(text, device, x=f32([[[0, 0, 3, 4]]])), [[0, 0, 0.6, 0.8]], rtol=1e-6)


def test_a_small_loss_pulls_its_label_up_as_much_as_the_others_down(device):
    text = "g (float[1,2] x, int32[1] label) => (float loss) { y = SoftmaxCrossEntropyLoss(x, label) }"
    found = gradients(text, device, x=f32([[0, -40]]), label=np.int32([0]))
    np.testing.assert_allclose(found, [[-np.exp(-40), np.exp(-40)]], rtol=1e-6)


def test_the_copies_of_a_pixel_are_summed_before_rounding(device):
    """The sum of either row overflows float16."""
    text = """g (float16[1,1] x, int32[2,2] slopes) => (float16 loss) {
        sizes = Constant<value_ints = [2, 2]>()  copies = Resize(x, , , sizes)
        factors = Cast<to = 10>(slopes)  y = Mul(copies, factors) }"""
    slopes = np.int32([[40000, 40000], [-40000, -32000]])
    assert gradients(text, device, x=np.float16([[0]]), slopes=slopes) == [[8000]]
