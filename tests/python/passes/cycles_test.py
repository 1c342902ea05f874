"""What pipelining and overlapped IO gain on the emulator. Nothing computes these gains: they come out of the run."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import tilestep


def dense_layers(count, rows, width):
    weight = np.eye(width, dtype=np.float32)
    names = [f"h{layer}" for layer in range(count + 1)]
    graph = helper.make_graph(
        [helper.make_node("MatMul", [names[i], f"w{i}"], [names[i + 1]]) for i in range(count)],
        "layers",
        [helper.make_tensor_value_info(names[0], TensorProto.FLOAT, [rows, width])],
        [helper.make_tensor_value_info(names[-1], TensorProto.FLOAT, [rows, width])],
        [numpy_helper.from_array(weight, f"w{i}") for i in range(count)],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def figures(model, **options):
    session = tilestep.Session(model, timing_only=True, **options)
    session.run()
    return session.figures()


def test_four_balanced_stages_take_under_40_percent_of_the_sharded_cycles():
    model, machine = dense_layers(32, 128, 512), {"tiles": 32, "ipus": 4, "batches": 32}
    sharded, pipelined = figures(model, **machine), figures(model, pipeline=True, **machine)
    assert 0.25 < pipelined["cycles"] / sharded["cycles"] < 0.4


BALANCED = dense_layers(16, 128, 256)


def test_overlap_hides_transfers_that_take_as_long_as_the_compute():
    plain = figures(BALANCED, batches=32)
    transfers = plain["breakdown"]["host_io"]
    assert 0.8 < transfers / (plain["cycles"] - transfers) < 1.25
    overlapped = figures(BALANCED, batches=32, io_tiles=64, strategy="overlap-inner-loop")
    assert overlapped["cycles"] < 0.65 * plain["cycles"]


def test_overlapping_both_loops_beats_overlapping_the_inner_one():
    loops = {"batches": 8, "inner_batches": 4, "io_tiles": 64}
    inner, both = (figures(BALANCED, strategy=name, **loops) for name in ("overlap-inner-loop", "overlap-loops"))
    assert both["cycles"] < inner["cycles"]
