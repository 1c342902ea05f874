"""Weights that are absent, streamed, or of a few bits."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import tilestep
from deployment.support import CACHE, f32, feed_forward, figures, model, noise, run, runtime

DECODING = {"dim": {"batch": 1, "new": 1, "past": 7}, "carry": CACHE, "batches": 3}


def without_data(proto, folder, **saving):
    onnx.save(
        onnx.ModelProto.FromString(proto.SerializeToString()),
        folder / "m.onnx",
        save_as_external_data=True,
        location="m.data",
        **saving,
    )
    (folder / "m.data").unlink()
    return folder / "m.onnx"


def chain(layers=12, width=256, rows=64):
    nodes = " ".join(f"m{i} = Gemm<transB = 1>(h{i}, w{i}, b) h{i + 1} = Tanh(m{i})" for i in range(layers))
    weights = {f"w{i}": noise(width, width, seed=i) / 16 for i in range(layers)}
    return model(
        f"(float[{rows},{width}] h0) => (float[{rows},{width}] h{layers}) {{ {nodes} }}", b=noise(width), **weights
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"precision": "float16"},
        {"precision": "float8"},
        {"tensor_parallel": 2, "stream_weights": True},
        {"train": "logits"},
    ],
    ids=str,
)
def test_timing_without_weights_is_that_with_values(decoder, tmp_path, options):
    timed = figures(without_data(decoder, tmp_path, size_threshold=200), **DECODING, **options)
    computed = figures(decoder, timing_only=False, **DECODING, **options)
    assert (timed["cycles"], timed["max_tile_bytes"]) == (computed["cycles"], computed["max_tile_bytes"])


def test_values_and_shapes_need_their_data(tmp_path):
    with pytest.raises(tilestep.Error, match="cannot read its data"):
        run(without_data(feed_forward(), tmp_path))
    reshaping = model("(float[6] x) => (float[2,3] y) { y = Reshape(x, shape) }", shape=[2, 3])
    with pytest.raises(tilestep.Error, match=r"'shape'.*even a timing-only run needs it"):
        figures(without_data(reshaping, tmp_path, size_threshold=0))


def test_absent_indices_are_timed_as_arbitrary_with_a_warning(tmp_path, caplog):
    text = "(float[512,4] x{}) => (float[256,4] y) {{ y = Gather(x, rows) }}"
    absent = figures(without_data(model(text.format(""), rows=np.arange(256)), tmp_path), no_host_io=True)
    assert "'rows', hold integers" in caplog.text
    assert absent["cycles"] > figures(model(text.format(""), rows=np.arange(256)), no_host_io=True)["cycles"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"io_tiles": 1},
        {"io_tiles": 2, "strategy": "overlap-loops"},
        {"io_tiles": 1, "ipus": 2, "pipeline": True},
        {"io_tiles": 1, "tensor_parallel": 2},
    ],
    ids=str,
)
def test_streamed_weights_need_not_fit(options):
    small, inputs = {"set": {"tile.memory_bytes": 150_000}, "batches": 3}, {"h0": noise(3, 64, 256)}
    with pytest.raises(tilestep.OutOfMemory):
        figures(chain(), **small, **options)
    y = run(chain(), inputs, backend="check", stream_weights=True, **small, **options)["h12"]
    np.testing.assert_allclose(y[2], runtime(chain(), {"h0": inputs["h0"][2]})["h12"], atol=1e-4)


def test_io_tiles_load_the_next_weight_while_this_one_is_used():
    proto = chain(rows=1024)
    plain, ahead = (figures(proto, tiles=72, io_tiles=n, stream_weights=True, no_host_io=True) for n in (0, 8))
    assert plain["host_time"]["hidden"] == 0
    assert ahead["host_time"]["hidden_share"] > 0.8
    assert ahead["cycles"] < plain["cycles"]


def test_only_the_rows_that_are_looked_up_are_loaded(backend):
    table = noise(50_000, 64)
    proto = model("(int64[3] ids) => (float[3,64] y) { y = Gather(table, ids) }", table=table)
    options = {"backend": backend, "stream_weights": True, "tiles": 2}
    np.testing.assert_array_equal(run(proto, {"ids": [7, -1, 7]}, **options)["y"], table[[7, -1, 7]])
    with pytest.raises(tilestep.Error, match="50000 is out of range"):
        run(proto, {"ids": [0, 50_000, 0]}, **options)


@pytest.mark.parametrize(("dtype", "bits"), [(np.int8, 8), (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4)])
def test_quantised_weights_stay_narrow_though_all_are_widened_at_the_top(dtype, bits):
    layers, width, random = 48, 128, np.random.default_rng(0)
    codes = {f"q{i}": random.integers(-8, 8, (width, width)).astype(dtype) for i in range(layers)}
    nodes = [f"w{i} = DequantizeLinear(q{i}, s)" for i in range(layers)] + [
        f"m{i} = MatMul(h{i}, w{i}) h{i + 1} = Sin(m{i})" for i in range(layers)
    ]
    proto = model(
        f"(float[1,{width}] h0) => (float[1,{width}] h1, float[1,{width}] h{layers}) {{ {' '.join(nodes)} }}",
        s=f32(2**-8),
        **codes,
    )
    x = noise(1, width)
    np.testing.assert_allclose(run(proto, {"h0": x})["h1"], np.sin(x @ codes["q0"].astype(f32) / 256), atol=1e-5)
    stored, one_widened = layers * width * width * bits // 8, 4 * width * width
    assert (
        stored
        < figures(proto, tiles=1, set={"tile.memory_bytes": 1 << 22})["max_tile_bytes"]
        < stored + 4 * one_widened
    )


def test_a_table_that_is_looked_up_once_stays_where_it_is():
    proto = model("(int64[1] ids) => (float[1,64] y) { y = Gather(table, ids) }", table=noise(8192, 64))
    assert figures(proto, tiles=16)["max_tile_bytes"] < 1.2 * 8192 * 64 * 4 / 16


def test_a_pipeline_is_cut_so_that_its_weights_fit():
    """The table takes no time, so a cut by time alone would put half of the layers beside it."""
    nodes = " ".join(f"h{i + 1} = MatMul(h{i}, w{i})" for i in range(4))
    weights = {f"w{i}": noise(256, 256, seed=i) for i in range(4)}
    proto = model(
        f"(int64[64] ids) => (float[64,256] h4) {{ h0 = Gather(t, ids) {nodes} }}", t=noise(1024, 256), **weights
    )
    assert figures(proto, ipus=2, pipeline=True, batches=4, set={"tile.memory_bytes": 200_000})["memory"]["fits"]


def test_only_the_rows_of_a_quantised_table_that_are_looked_up_are_widened(backend):
    codes = np.random.default_rng(0).integers(256, size=(8192, 64)).astype(np.uint8)
    text = "(int64[2] ids) => (float[2,64] y) { table = DequantizeLinear(codes, s, z) y = Gather(table, ids) }"
    proto = model(text, codes=codes, s=f32(0.5), z=np.uint8(3))
    np.testing.assert_array_equal(run(proto, {"ids": [5, -1]}, backend=backend)["y"], (codes[[5, -1]] - 3.0) / 2)
    assert figures(proto)["max_tile_bytes"] < 1.3 * codes.size / 8
