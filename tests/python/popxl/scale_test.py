"""The examples, and what their profiles show."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import popxl
import tilestep
from popxl import ops
from popxl_support import assert_matches

EXAMPLES = Path(__file__).parents[3] / "examples"
train = runpy.run_path(str(EXAMPLES / "popxl_sharded_adam.py"))["train"]
streaming = runpy.run_path(str(EXAMPLES / "popxl_weight_streaming.py"))


@pytest.mark.usefixtures("backend")
def test_sharded_training_reaches_the_weights_of_unsharded_training(tmp_path):
    (whole, _), (sharded, losses) = (train(is_sharded, tmp_path, (5, 31, 3), 60) for is_sharded in (False, True))
    assert all(weight.size % 4 for weight in whole)
    assert_matches(sharded, whole)
    assert losses[-10:].mean() < 0.6 * losses[:10].mean()


def test_sharding_saves_tile_memory(tmp_path):
    def bytes_per_tile(is_sharded):
        train(is_sharded, tmp_path, (255, 255, 255, 255), 2)
        return tilestep.Profile(tmp_path / "fromIr").max_tile_bytes

    with tilestep.configure(timing_only=True):
        saving = bytes_per_tile(False) - bytes_per_tile(True)
    moments_per_tile = 2 * 3 * 255 * 255 * 4 / 16
    assert saving > 0.75 * moments_per_tile


@pytest.mark.usefixtures("backend")
@pytest.mark.parametrize("io_tiles", [0, 32])
def test_streamed_layers_match_numpy(io_tiles, tmp_path):
    weights, data = streaming["random_model"](layers=4, width=32, batch=8)
    expected = data.astype(np.float64)
    for weight in weights:
        expected = expected + np.tanh(expected @ weight)
    assert_matches(streaming["infer"](weights, data, io_tiles, tmp_path), expected, 1e-2)


def test_io_tiles_overlap_remote_loads_with_compute(tmp_path):
    model = streaming["random_model"](layers=8, width=512, batch=512)
    with tilestep.configure(timing_only=True):
        for io_tiles in (0, 32):
            streaming["infer"](*model, io_tiles, tmp_path / str(io_tiles))
    plain, overlapped = (tilestep.Profile(tmp_path / name / "fromIr") for name in ("0", "32"))
    assert plain.overlap == 0
    assert overlapped.overlap > 0.5
    assert overlapped.cycles < plain.cycles


def test_a_long_loop_is_as_small_a_program_as_a_short_one():
    def compiled(trips):
        ir = popxl.Ir()
        with ir.main_graph:
            x = popxl.variable(np.ones((8, 8)))
            ops.var_updates.copy_var_update_(x, *ops.repeat(ir.create_graph(lambda t: ops.tanh(t @ t), x), trips, x))
        compilation = popxl.Session(ir, "ipu_model")._pb_session.getReport().compilation
        return len(compilation.programs), [tile.memory.total.includingGaps for tile in compilation.tiles]

    assert compiled(100_000) == compiled(10)


def test_a_loop_updates_a_variable_where_it_is():
    def increment(t: popxl.TensorByRef):
        t += 1

    def bytes_per_tile(update):
        ir = popxl.Ir()
        with ir.main_graph:
            update(popxl.variable(np.ones((64, 64))))
        tiles = popxl.Session(ir, "ipu_model")._pb_session.getReport().compilation.tiles
        return [tile.memory.total.includingGaps for tile in tiles]

    looped = bytes_per_tile(lambda t: ops.repeat(t.ir.create_graph(increment, t), 3, t))
    assert looped == [size + 8 for size in bytes_per_tile(increment)]  # The loop's own control code.


def fullest_tile(build):
    ir = popxl.Ir()
    with ir.main_graph, popxl.in_sequence():
        build(ir)
    tiles = popxl.Session(ir, "ipu_model")._pb_session.getReport().compilation.tiles
    return max(tile.memory.total.includingGaps for tile in tiles)


def test_a_second_call_site_does_not_copy_a_variable_that_is_passed_by_reference():
    def increment(x: popxl.TensorByRef):
        x += 1

    def called(times):
        def build(ir):
            variable = popxl.variable(np.zeros(2**17, np.float32))  # 128 KiB on each of 4 tiles.
            graph = ir.create_graph(increment, variable)
            for _ in range(times):
                ops.call(graph, variable)

        return fullest_tile(build)

    assert called(3) - called(1) < 4096


def test_code_that_is_loaded_takes_memory_only_until_its_last_call():
    def chain(x, offset):
        for size in range(offset + 40, offset, -1):  # No two steps are alike.
            x = ops.tanh(x[:size] @ ops.transpose(x[:size]))
        return ops.sum(x, keepdims=True)

    def with_loads(loads):
        def build(ir):
            x = popxl.variable(np.ones((1, 1), np.float32))
            for offset in (0, 40):
                graph = ir.create_graph(lambda x, offset=offset: chain(x + np.zeros((offset + 40, 1), "f"), offset), x)
                if loads:
                    ops.remote_code_load(graph, "executable")
                ops.var_updates.copy_var_update_(x, ops.call(graph, x)[0])

        return fullest_tile(build)

    assert with_loads(True) < with_loads(False) - 4096
