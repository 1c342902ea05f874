import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import tilestep

X, Y = np.float32([[1, 2], [0.5, 4]]), np.float32([[5, 0], [8.5, 1.5]])
W = np.float32([[1, -1], [2, 0.5]])
every_backend = pytest.mark.parametrize("backend", ["interp", "emu", "check"])


@every_backend
def test_a_model_may_be_a_path_bytes_or_a_proto(layer, backend):
    for source in (layer, str(layer), layer.read_bytes(), onnx.load(layer)):
        assert_array_equal(tilestep.Session(source, backend=backend, tiles=4).run({"x": X})["y"], Y, strict=True)


@every_backend
def test_outputs_belong_to_the_caller(layer, backend):
    session = tilestep.Session(layer, backend=backend, tiles=4)
    first = session.run({"x": X})["y"]
    first += 1
    second = session.run({"x": X})["y"]
    del session
    assert_array_equal(first, Y + 1)
    assert_array_equal(second, Y)


@pytest.mark.parametrize(
    ("options", "leading"),
    [
        ({"batches": 3}, (3,)),
        ({"batches": 3, "inner_batches": 2, "replicas": 2}, (3, 2, 2)),
        ({"inner_batches": 4, "io_tiles": 2, "strategy": "overlap-inner-loop"}, (4,)),
        ({"batches": 3, "inner_batches": 2, "io_tiles": 2, "strategy": "overlap-loops"}, (3, 2)),
        ({"batches": 5, "ipus": 2, "pipeline": True}, (5,)),
        ({"batches": 3, "replicas": 2, "no_host_io": True}, (2,)),
    ],
)
@every_backend
def test_host_arrays_gain_the_leading_dimensions_above_one(layer, options, leading, backend):
    x = np.random.default_rng(0).integers(-9, 9, (*leading, 3, 2)).astype(np.float32)
    y = tilestep.Session(layer, backend=backend, tiles=6, **options).run({"x": x})["y"]
    assert_array_equal(y, np.maximum(x @ W, 0), strict=True)


@every_backend
def test_compiles_again_when_a_shape_changes(model, backend):
    reshape = model("g (float[N,2,2] x, int64[2] shape) => (float[?,?] y) { y = Reshape(x, shape) }")
    session = tilestep.Session(reshape, backend=backend, tiles=4)
    for rows, shape, expected in [(1, [-1, 4], (1, 4)), (3, [-1, 4], (3, 4)), (3, [2, -1], (2, 6))]:
        assert session.run({"x": np.zeros((rows, 2, 2), np.float32), "shape": shape})["y"].shape == expected
    with pytest.raises(tilestep.Error, match="Reshape"):
        session.run({"x": np.zeros((3, 2, 2), np.float32), "shape": [1, 4]})


def test_an_input_that_decides_a_shape_may_not_vary_between_batches(model):
    reshape = model("g (float[4] x, int64[2] shape) => (float[?,?] y) { y = Reshape(x, shape) }")
    with pytest.raises(tilestep.Error, match="'shape' decide a shape"):
        tilestep.Session(reshape, backend="interp", batches=2).run({"x": np.zeros((2, 4)), "shape": [[1, 4], [2, 2]]})


def test_inputs_may_be_changed_in_place_between_runs(model):
    reshape = model("g (float[4] x, int64[2] shape) => (float[?,?] y) { y = Reshape(x, shape) }")
    session, x, shape = tilestep.Session(reshape, backend="interp"), np.float32([1, 2, 3, 4]), np.int64([1, 4])
    first = session.run({"x": x, "shape": shape})["y"]
    x += 1
    shape[:] = 2
    assert session.run({"x": x, "shape": shape})["y"].tolist() == [[2, 3], [4, 5]]
    assert session.run({"x": x[::-1], "shape": shape})["y"].tolist() == [[5, 4], [3, 2]]
    assert first.tolist() == [[1, 2, 3, 4]]


def test_only_the_interpreter_runs_shapes_that_depend_on_data(model):
    nonzero, x = model("g (float[3] x) => (int64[1,?] y) { y = NonZero(x) }"), {"x": [0.0, 5, 7]}
    assert tilestep.Session(nonzero, backend="interp").run(x)["y"].tolist() == [[1, 2]]
    with pytest.raises(tilestep.Error, match="NonZero"):
        tilestep.Session(nonzero, tiles=4).run(x)


@every_backend
def test_outputs_may_be_inputs_constants_or_empty(model, backend):
    odd = model("""g (float[2] x, float[0] none) => (float[2] x, float[2] same, float c, float[0] empty) {
        same = Identity(x)
        c = Constant<value_float = 3.0>()
        empty = Neg(none)
    }""")
    outputs = tilestep.Session(odd, backend=backend, tiles=4).run({"x": [1, 2], "none": []})
    assert [(name, array.tolist()) for name, array in outputs.items()] == [
        ("x", [1, 2]),
        ("same", [1, 2]),
        ("c", 3),
        ("empty", []),
    ]


def test_an_input_with_an_initializer_is_optional(model):
    add = model("g (float[1] x, float[1] b) => (float[1] y) <float[1] b = {10}> { y = Add(x, b) }")
    session = tilestep.Session(add, backend="interp")
    feeds = [{"x": [1]}, {"x": [1], "b": [20]}, {"x": [1]}]
    assert [session.run(inputs)["y"].item() for inputs in feeds] == [11, 21, 11]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"tokens": [1], "scale": [1.0], "token": [1]}, "did you mean 'tokens'"),
        ({"tokens": [1]}, "no data was given for the input 'scale'"),
        ({"tokens": [2**31], "scale": [1.0]}, "2147483648"),
        ({"tokens": [0.5], "scale": [1.0]}, "0.5"),
        ({"tokens": [1], "scale": [1e39]}, "float32"),
        ({"tokens": ["a"], "scale": [1.0]}, "'tokens' holds"),
        ([[1], [1.0]], "given by name"),
        ({"tokens": [[1], []], "scale": [1.0]}, "'tokens' is not an array|'tokens' holds object"),
        ({0: [1]}, "name must be text, not 0"),
    ],
)
def test_refuses_inputs_that_would_be_misread(model, inputs, message):
    graph = "g (int32[1] tokens, float[1] scale) => (int32[1] a, float[1] b) { a = Neg(tokens) b = Neg(scale) }"
    with pytest.raises(tilestep.Error, match=message):
        tilestep.Session(model(graph), backend="interp").run(inputs)


def test_random_inputs_follow_the_seed(layer):
    def drawn(seed):
        return tilestep.Session(layer, backend="interp", dim={"rows": 5000}, seed=seed).with_random_inputs()["x"]

    assert_array_equal(drawn(1), drawn(1))
    assert not np.array_equal(drawn(1), drawn(2))
    assert (drawn(1).mean(), drawn(1).std()) == pytest.approx((0, 1), abs=0.05)


def test_random_ops_draw_afresh_for_each_batch_and_seed(model):
    noise = model("g (float[8] x) => (float[8] y) { y = RandomUniformLike(x) }")
    first, again, other = (tilestep.Session(noise, backend="interp", batches=2, seed=s).run()["y"] for s in (1, 1, 2))
    assert_array_equal(first, again)
    assert not np.array_equal(first[0], first[1])
    assert not np.array_equal(first, other)


def test_the_profile_and_the_figures_tell_of_the_same_run(layer, tmp_path):
    session = tilestep.Session(layer, tiles=4, profile=tmp_path / "profile")
    session.run({"x": X})
    assert session.cycles == session.figures()["cycles"] == session.profile().cycles > 0


def test_an_interrupted_run_leaves_the_older_profile(layer):
    tilestep.Session(layer, tiles=4, profile="kept").run({"x": X})
    cycles = tilestep.Profile("kept").cycles
    endless = tilestep.Session(layer, tiles=4, batches=2**30, no_host_io=True, profile="kept")
    with pytest.raises(KeyboardInterrupt):
        endless.run({"x": X}, progress=lambda _done: signal.raise_signal(signal.SIGINT))
    assert tilestep.Profile("kept").cycles == cycles


@every_backend
def test_threads_may_share_a_session(layer, backend):
    session = tilestep.Session(layer, backend=backend, tiles=4)
    inputs = [np.full((1 + i % 3, 2), i, np.float32) for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(inputs, pool.map(lambda x: session.run({"x": x}), inputs), strict=True):
            assert_array_equal(outputs["y"], np.maximum(x @ W, 0))


@every_backend
def test_ctrl_c_stops_a_run_and_leaves_the_session_usable(layer, backend):
    session = tilestep.Session(layer, backend=backend, tiles=4, batches=2**30, no_host_io=True)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            session.run({"x": X}, progress=lambda _done: signal.raise_signal(signal.SIGINT))


def test_dropped_sessions_give_their_memory_back(model):
    # A session holds a quarter of a MiB in its input alone, so keeping any one copy of it would pass the limit.
    negate = model("g (float[65536] x) => (float[65536] y) { y = Neg(x) }").SerializeToString()
    x = np.ones(65536, np.float32)

    def resident_bytes_after(sessions):
        for _ in range(sessions):
            tilestep.Session(negate, tiles=4).run({"x": x})
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    settled = resident_bytes_after(100)
    assert resident_bytes_after(900) - settled < 50 * 2**20


def test_a_timing_only_session_says_so_once(layer, caplog):
    session = tilestep.Session(layer, tiles=4, dim={"rows": 1}, timing_only=True)
    assert session.run() == session.run() == {}
    assert ["not results" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("overlap", [{}, {"io_tiles": 2, "strategy": "overlap-inner-loop"}])
def test_a_long_timing_only_run_takes_as_many_cycles_as_its_batches_add_up_to(layer, overlap):
    def cycles(batches, **options):
        session = tilestep.Session(layer, dim={"rows": 2}, tiles=8, replicas=2, batches=batches, **overlap, **options)
        session.run(session.with_random_inputs() if batches < 100 else {})
        return session.cycles

    few, each = cycles(20), cycles(21) - cycles(20)
    assert cycles(1_000_020, timing_only=True) == few + 1_000_000 * each
