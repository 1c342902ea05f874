"""What walks along a sequence is a nest of short loops, whatever the length."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx.reference import ReferenceEvaluator

import tilestep
from onnx_import.support import DEVICES, assert_same, onnx_runtime, parse, prepare, run, single
from tilestep import _core

RANDOM = np.random.default_rng(0)
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
every_device = pytest.mark.parametrize("device", DEVICES)


def normal(*shape):
    return (RANDOM.normal(size=shape) / 3).astype(np.float32)


def layer(op, steps, **attributes):
    width = 3 * GATES[op]
    operands = normal(steps, 2, 2), normal(2, width, 2), normal(2, width, 3), normal(2, 2 * width)
    lengths = np.int32([steps, (steps + 1) // 2])
    return single(op, 14, *operands, lengths, outputs=2, hidden_size=3, direction="bidirectional", **attributes)


@every_device
@pytest.mark.parametrize("steps", [1, 64, 67, 130, 64 * 67 + 1])
@pytest.mark.parametrize(
    ("op", "attributes"), [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]
)
def test_a_recurrent_layer_of_any_length_agrees_with_onnx_runtime(op, attributes, steps, device):
    model, feeds = layer(op, steps, **attributes)
    assert_same(prepare(model, device).run(feeds), onnx_runtime(model, feeds))


def test_a_layer_too_large_to_project_at_once_agrees_with_onnx_runtime():
    operands = normal(66, 4096, 1), normal(1, 64, 1), normal(1, 64, 16), normal(1, 128)  # Over 2^24 gate inputs.
    model, feeds = single("LSTM", 14, *operands, hidden_size=16)
    assert_same(prepare(model).run(feeds), onnx_runtime(model, feeds))


@every_device
def test_a_layer_of_no_steps_keeps_its_state(device):
    state = normal(1, 2, 3)
    model, feeds = single("RNN", 14, normal(0, 2, 2), normal(1, 3, 2), normal(1, 3, 3), None, None, state, outputs=2)
    y, last = prepare(model, device).run(feeds)
    assert y.shape == (0, 1, 2, 3)
    assert_array_equal(last, state)


@every_device
def test_long_linear_attention_agrees_with_the_reference(device):
    sequences = normal(2, 67, 4), normal(2, 67, 4), normal(2, 67, 12)
    operands = *sequences, normal(2, 4, 2, 3), -abs(normal(2, 67, 8)), abs(normal(2, 67, 1))
    model, feeds = single("LinearAttention", 29, *operands, outputs=3, q_num_heads=2, kv_num_heads=2, v_num_heads=4)
    assert_same(prepare(model, device).run(feeds), ReferenceEvaluator(model).run(None, feeds))


RUNNING_SUM = """g (float zero, float[N] x) => (float total, float[N] sums) {
    total, sums = Scan<num_scan_inputs = 1, body = b (float s, float e) => (float t, float u) {
        t = Add(s, e)  u = Identity(t) }>(zero, x) }"""


@every_device
def test_a_long_scan_visits_every_element_in_order(device):
    x = RANDOM.integers(0, 9, 64 * 67 + 5).astype(np.float32)
    total, sums = run(parse(RUNNING_SUM), np.float32(0), x, device=device)
    assert total == x.sum()
    assert_array_equal(sums, x.cumsum())


def test_no_loop_of_a_long_scan_makes_many_trips():
    model = _core.OnnxModel.parse(parse(RUNNING_SUM).SerializeToString())
    listing = str(_core.import_onnx(model, dimensions={"N": 200_000}).program)
    assert sorted(map(int, re.findall(r"trips ?= ?(\d+)", listing))) == [5, 25, 25, 64]


def test_cycles_for_each_step_do_not_grow_with_the_length():
    def cycles_per_step(steps):
        model, feeds = single("LSTM", 14, normal(steps, 1, 4), normal(1, 16, 4), normal(1, 16, 4))
        prepared = prepare(model, "IPU")
        prepared.run(feeds)
        return prepared.session.cycles / steps

    assert_allclose(cycles_per_step(10_000), cycles_per_step(200), rtol=0.1)


def test_a_step_of_a_recurrent_layer_does_not_fetch_the_whole_sequence():
    def bytes_moved(steps):
        inputs = f"float[{steps}, 16, 256] x, float[1, 1024, 256] w, float[1, 1024, 256] r"
        model = parse(f"g ({inputs}) => (float[{steps}, 1, 16, 256] y) {{ y = LSTM<hidden_size = 256>(x, w, r) }}")
        session = tilestep.Session(model, timing_only=True)
        session.run({})
        return sum(cost.bytes for cost in session._summary().operations)

    assert bytes_moved(64) < 2.1 * bytes_moved(32)


def test_a_recurrent_layer_rearranges_its_widened_weights_only_once():
    """Float16 is widened before the loop, so a step has the same work in either type."""

    def bytes_of_more_steps(dtype):
        moved = []
        for steps in (16, 32):
            inputs = f"{dtype}[{steps}, 1, 256] x, {dtype}[1, 1024, 256] w, {dtype}[1, 1024, 256] r"
            model = parse(f"g ({inputs}) => ({dtype}[{steps}, 1, 1, 256] y) {{ y = LSTM<hidden_size = 256>(x, w, r) }}")
            session = tilestep.Session(model, timing_only=True)
            session.run({})
            moved.append(sum(cost.bytes for cost in session._summary().operations))
        return moved[1] - moved[0]

    weights = 1024 * 256 * 4
    assert bytes_of_more_steps("float16") < bytes_of_more_steps("float") + 4 * weights
